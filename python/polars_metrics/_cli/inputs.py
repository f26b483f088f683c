"""The files of a command as one lazy frame, and what a first look at them shows."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import chain
from pathlib import PurePath

import polars as pl

from polars_metrics._cli.command import Command
from polars_metrics._cli.suspicions import (
    has_other_numbers,
    note_a_header_among_rows,
    note_pooled_models,
    refuse_a_column_against_itself,
    refuse_confidence,
    refuse_json_columns,
    refuse_other_labels,
    with_unused_counts,
)
from polars_metrics._cli.terminal import Terminal
from polars_metrics._core.checks import collect
from polars_metrics._core.columns import is_text
from polars_metrics._core.errors import DataError, FileError, MetricsError, OptionError
from polars_metrics._engine.result import Result
from polars_metrics._files.apostrophes import without_apostrophes
from polars_metrics._files.census import rows_where
from polars_metrics._files.joining import POSITION, Join, after_typing, with_truth
from polars_metrics._files.parts import FILE, PART, REPEATS, Sought, blamed_on, column
from polars_metrics._files.paths import File
from polars_metrics._files.reading import Censuses, typed
from polars_metrics._files.scratch import Scratch
from polars_metrics._files.sql import names_in, with_sql
from polars_metrics._files.sums import with_sums
from polars_metrics._files.table import FileTable, read_table
from polars_metrics._tally import stored

Query = Callable[[pl.LazyFrame], Result]
"""A call of a verb."""
CLASS_SCORES = "--class-score"
"""The column that holds them all. It is named after the flag, for the sake of messages."""


@dataclass(frozen=True, eq=False)
class Input:
    files: Sequence[File]
    table: FileTable
    labels: list[str]
    """The columns of the truth and the predictions."""
    columns: Mapping[str, object]
    """The verb's options that name a column which was made here."""
    size: int
    missing: int
    many_integers: bool
    """Whether the labels are numbers, and not just 0 and 1."""
    gaps: list[str]
    """The parts of the input that should have rows and have none, which fail any gate."""

    @property
    def rows(self) -> pl.LazyFrame:
        return self.table.rows

    def run(self, query: Query) -> Result:
        """Run a verb on the rows. If a value is bad, say in which file."""
        try:
            return query(self.rows)
        except DataError as error:
            raise FileError(f"{self._culprit(query, str(error))}: {error}") from None

    def doubts(self, listed: Sequence[object], note: Callable[[str], None]) -> list[str]:
        """A class of `--labels` that no row has may be a misspelling of a true class."""
        classes = self._classes()
        absent = [label for label in listed if not any(label in side for side in classes)]
        for label in absent:
            note(f"--labels has {label!r}, which is in no row. Check its spelling.")
        if not absent or not (unlisted := sorted(classes[0] - set(listed), key=str)):
            return []
        lacking = f"but lacks the true class {unlisted[0]!r}"
        return [f"--labels has {absent[0]!r}, which is in no row, {lacking}"]

    def _classes(self) -> list[set[object]]:
        """The labels that occur in the truth, and in the predictions."""
        found = []
        for name in self.labels:
            dtype, labels = self.rows.collect_schema()[name], column(name)
            if isinstance(dtype, pl.List):
                labels = labels.explode()
            elif dtype.is_nested() or (dtype.is_float() and name != self.labels[0]):
                continue
            found.append(set(collect(self.rows.select(labels).drop_nulls().unique()).to_series()))
        return found

    def _culprit(self, query: Query, message: str) -> str:
        """Halves the files until one is left that gives the same error by itself."""
        files = self.table.files

        def fails(some: Sequence[File]) -> bool:
            try:
                query(self.rows.filter(pl.col(FILE).is_in([f.location for f in some])))
            except MetricsError as error:
                return str(error) == message
            return False

        while len(files) > 1:
            halves = files[: len(files) // 2], files[len(files) // 2 :]
            if not (files := next(filter(fails, halves), [])):
                return self.name
        return files[0].name

    @property
    def name(self) -> str:
        more = len(self.files) - 1
        return f"{self.files[0].name} and {more:,} more" if more else self.files[0].name


def read_input(
    command: Command,
    files: Sequence[File],
    truth_files: Sequence[File],
    scratch: Scratch,
    terminal: Terminal,
) -> Input | None:
    """None if every file is empty."""
    refuse_a_column_against_itself(command)
    reading, sought = command.reading, _sought(command)
    if reading.header and not any(file.format in ("csv", "xlsx") for file in files):
        raise OptionError("--header names the columns of CSV files, but no input is one. Drop it.")
    terminal.stage = f"reading {len(files):,} of the input's files"
    if (table := read_table(files, sought, reading, scratch)) is None:
        return None
    is_counted = "count" in command.options
    may_be_tally = command.name == "drift" and not command.reads_a_tally
    if may_be_tally and stored.is_tally(table.names, is_counted=is_counted):
        options = {n: v for n, v in command.options.items() if n not in ("predicted", "score")}
        return read_input(replace(command, options=options), files, (), scratch, terminal)
    if command.reads_a_tally:
        table = without_apostrophes(table)
    gaps, parts = _gaps(files, table, reading.file_key, terminal), list(table.parts)
    made: dict[str, object] = {"on": [POSITION]} if command.join_by_row else {}
    try:
        if truth_files:
            plain = replace(reading, header=None, file_key=None)
            if (answers := read_table(truth_files, sought, plain, scratch)) is None:
                raise no_header(truth_files)
            gaps += _gaps(truth_files, answers, None, terminal)
            parts += answers.parts
            table, made["truth"] = with_truth(table, answers, _join(command, table, terminal, gaps))
        else:
            table = with_sql(table, command.column, command.where, reading)
        terminal.stage = "looking at the values"
        joined = replace(command, options={**command.options, **made})
        data = _typed(joined, files, table, scratch, terminal)
    except (pl.exceptions.PolarsError, OSError) as error:
        for part in parts:
            with blamed_on(part.files[0], reading.encoding):
                collect(part.rows.select(pl.all().null_count(), pl.all().last().name.suffix("\1")))
        sql = {"--column": command.column, "--where": command.where}
        flags = " or ".join(flag for flag, given in sql.items() if given)
        if isinstance(error, pl.exceptions.PolarsError) and flags:
            cause = str(error).partition("\n")[0]
            raise FileError(f"{files[0].name}: {flags} fails on a value: {cause}") from None
        raise
    return replace(data, columns={**made, **data.columns}, gaps=gaps)


def no_header(files: Sequence[File]) -> FileError:
    return FileError(f"{files[0].name}: it has no header and no rows. Check what wrote it.")


def _sought(command: Command) -> Sought:
    """Every name that could be a column which the command reads."""
    names = {*command.labels, *command.numbers, *command.keys}
    # A verb must see a count beside columns called truth and predicted, to refuse a tally as rows.
    names |= {"count", "bins"} if "truth" in command.labels else set()
    if command.name == "drift":  # Its flags do not tell whether the input is a tally.
        names |= {"truth", "predicted", "score", "count", "bins", stored.THRESHOLD}
    for text in command.class_score:
        names |= {text, text.rpartition("=")[2]}
    for sql in [*(sql for _, sql in command.column), *command.where]:
        names |= {*names_in(sql)}
    if not command.reads_a_tally:
        return Sought(names)
    return Sought(
        names | {*stored.COLUMNS, stored.N_PERIODS, stored.THRESHOLD},
        lambda found: [*command.sums(found), *chain(*stored.keys_with_totals(found).items())],
    )


def _gaps(
    files: Sequence[File], table: FileTable, file_key: str | None, terminal: Terminal
) -> list[str]:
    """A file without even a header was cut short. One with no rows may leave a group empty."""
    read = {file.name for file in table.files}
    filled = {f.name for part in table.parts for f in part.files if f not in part.empty}
    folders, gaps = {PurePath(name).parent for name in filled}, []
    for file in (file for file in files if filled and file.name not in filled):
        terminal.note(f"{file.name} is empty.")
        if file.partitions and (folder := PurePath(file.name).parent) not in folders:
            gaps.append(f"the partition {folder} has no rows")
        elif file_key or file.name not in read:
            gaps.append(f"the file {file.name} is empty")
    return list(dict.fromkeys(gaps))


def _class_scores(command: Command, table: FileTable) -> dict[str, str]:
    """The column of each class."""
    pairs = ((t, "", t) if t in table.names else t.rpartition("=") for t in command.class_score)
    return {label or name: name for label, _, name in pairs}


def _join(command: Command, table: FileTable, terminal: Terminal, gaps: list[str]) -> Join:
    counts_unanswered = command.options.get("unanswered", "drop") != "drop"
    return Join(
        truth=command.options["truth"],
        outputs=[*command.given("predicted", "score"), *_class_scores(command, table).values()],
        on=[POSITION] if command.join_by_row else command.given("on"),
        model=command.options.get("model"),
        groups=command.given("by", "group", *(["model"] if command.verb == "compare" else [])),
        per=command.given("per"),
        cluster=command.given("cluster"),
        columns=command.column,
        where=command.where,
        reading=command.reading,
        note=terminal.note,
        gap=gaps.append if command.is_gated else lambda gap: terminal.note(f"{gap}."),
        is_strict=command.is_gated or counts_unanswered,
    )


def _typed(
    command: Command, files: Sequence[File], table: FileTable, scratch: Scratch, terminal: Terminal
) -> Input:
    reading, is_tally, keys = command.reading, command.reads_a_tally, command.keys
    classes, made = _class_scores(command, table), {}
    inputs = [*command.labels, *command.numbers, *classes.values()]
    table.require(keys if is_tally else [*keys, *inputs])
    if sums := command.sums(table.names):
        table = with_sums(table, sums, reading, terminal.note)
    if is_tally:
        try:
            stored.require_tally(table.names)
        except OptionError as error:
            raise FileError(f"{files[0].name}: {error}") from None
        note_pooled_models(command, table, terminal.note)
    labels = [name for name in command.labels if name in table.names]
    numbers = [name for name in (*command.numbers, *classes.values()) if name in table.names]
    needs_rows = (
        is_tally or numbers or reading.label_separator or {"on", "bins"} & {*command.options}
    )
    if command.has_only_label_metrics and not needs_rows:
        read = [*keys, *labels, *{"count", "bins"} & {*table.names}]
        table = table.condensed(read, has_ids=bool(command.given("cluster", "per")))
        if REPEATS in table.rows.collect_schema():
            made["count"] = REPEATS
        table = with_unused_counts(table, [*keys, *labels], reading, scratch)
    table, found = typed(table, labels, numbers, reading, terminal.note)
    schema = table.rows.collect_schema()
    # An empty key is null in every format, as it must be in CSV.
    texts = [key for key in keys if key not in found and schema[key] == pl.String]
    rows = table.rows.with_columns(pl.when(column(key) != "").then(column(key)) for key in texts)
    for option in ("predicted", "score"):
        rows = _with_floats_alike(rows, command.given(option))
    if command.truth_from:
        rows = after_typing(rows, command.options["truth"], labels, command.given("count"))
    if classes:
        _check_class_scores(command, table, found, classes)
        fields = (column(name).cast(pl.Float64).alias(label) for label, name in classes.items())
        rows = rows.with_columns(pl.struct(fields).alias(CLASS_SCORES))
        made["score" if "predicted" in command.options else "predicted"] = CLASS_SCORES
    table = replace(table, rows=rows)
    size, missing = _sizes(command, table, found, terminal)
    for truth in command.given("truth"):
        if not command.where:
            refuse_json_columns(table, truth, size)
        if reading.header and all(is_text(schema[name]) for name in labels):
            note_a_header_among_rows(table, labels, found, terminal.note)
        refuse_other_labels(command, table, found)
        refuse_confidence(command, table, found)
    many = not set(labels) & set(numbers) and any(
        schema[name].is_numeric() and has_other_numbers(found[name]) for name in labels
    )
    return Input(files, table, labels, made, size, missing, many, [])


def _check_class_scores(
    command: Command, table: FileTable, found: Censuses, classes: Mapping[str, str]
) -> None:
    if command.has_model_columns:
        raise OptionError("--class-score gives the scores of one model. Name one --predicted.")
    if "score" in command.options or len(classes) < len(command.class_score):
        raise OptionError("give each class one --class-score, and leave out --score.")
    schema = table.rows.collect_schema()
    for truth in (name for name in command.given("truth") if is_text(schema[name])):
        for label in set(found[truth]["value"].drop_nulls()) - classes.keys():
            raise FileError(
                f"{table.where(truth, label)}, a class that has no score. Add "
                "--class-score CLASS=COLUMN for it, or leave its rows out with --where."
            )


def _with_floats_alike(rows: pl.LazyFrame, models: Sequence[str]) -> pl.LazyFrame:
    """A model whose numbers happen to be whole is read as integers. The verbs need one dtype."""
    schema = rows.collect_schema()
    if not any(schema[name] == pl.Float64 for name in models):
        return rows
    return rows.with_columns(column(n).cast(pl.Float64) for n in models if schema[n].is_integer())


def missing_in_words(command: Command, missing: int, size: int) -> str:
    # A tally counts a row once for each of its thresholds and model columns.
    counted = "tallied predictions" if command.reads_a_tally else "rows"
    return f"{missing:,} of {size:,} {counted} have a missing value"


def _sizes(
    command: Command, table: FileTable, found: Censuses, terminal: Terminal
) -> tuple[int, int]:
    """The rows, and those with a missing value, which it reports."""
    nulls = {name: rows_where(census, pl.col("missing")) for name, census in found.items()}
    size, missing = int(next(iter(found.values()))["rows"].sum()), max(nulls.values())
    units = command.given("per")  # A row without a unit is missing too.
    read = [*found, *units]
    counts = ["count"] if command.reads_a_tally else command.given("count")
    if counts or units or command.truth_from or missing < sum(nulls.values()):
        counts += [REPEATS] if REPEATS in table.rows.collect_schema() else []
        amount = column(counts[0]).cast(pl.Int64, strict=False) if counts else pl.lit(1)
        lacking = {n: pl.when(column(n).is_null()).then(amount).otherwise(0) for n in read}
        # The rows that a tally's sums left out are in its count, but not in theirs.
        for name in sorted({f"{stored.input_of(n)}_count" for n in command.sums(table.names)}):
            lacking[name] = (amount - pl.col(name).cast(pl.Int64, strict=False)).clip(0)
        every = pl.when(pl.col(PART).is_not_null()).then(amount)
        amounts = [every, pl.max_horizontal(lacking.values()), *lacking.values()]
        sums = (rows.cast(pl.Int64).sum().alias(str(n)) for n, rows in enumerate(amounts))
        size, missing, *each = collect(table.rows.select(sums)).row(0)
        nulls = dict(zip(lacking, each, strict=True))
    if missing:
        listed = ", ".join(
            f"{count:,} {'in' if name in read else 'left out of'} {name!r}"
            for name, count in nulls.items()
            if count
        )
        effect = "A metric leaves out the rows that lack one of its inputs."
        if command.options.get("unanswered") == "wrong":
            effect = "Those with a truth and no prediction count as wrong."
        terminal.note(f"{missing_in_words(command, missing, size)} ({listed}). {effect}")
    if not size:
        terminal.note("no row meets --where." if command.where else "the input has no rows.")
    return size, missing
