"""The files of a command as one lazy frame, and what a first look at them shows."""

from argparse import Namespace
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from pathlib import PurePath
from typing import cast

import polars as pl

from polars_metrics._cli.roles import (
    Roles,
    given,
    has_model_columns,
    reads_only_labels,
    refuse_a_column_against_itself,
    sought,
)
from polars_metrics._cli.suspicions import (
    note_a_header_among_rows,
    note_pooled_models,
    refuse_confidence,
    refuse_json_columns,
    refuse_other_labels,
)
from polars_metrics._cli.terminal import Terminal
from polars_metrics._core.checks import collect
from polars_metrics._core.columns import is_text
from polars_metrics._core.errors import DataError, FileError, MetricsError, OptionError
from polars_metrics._files.census import rows_where
from polars_metrics._files.joining import with_truth
from polars_metrics._files.parts import FILE, PART, REPEATS, Reading, blamed_on
from polars_metrics._files.paths import File
from polars_metrics._files.reading import Censuses, typed
from polars_metrics._files.scratch import Scratch
from polars_metrics._files.sql import UNPARTNERED, names_in, with_sql
from polars_metrics._files.sums import with_sums
from polars_metrics._files.table import FileTable, column, read_table
from polars_metrics._tally import stored

Query = Callable[[pl.LazyFrame], object]
"""A call of a verb."""
CLASS_SCORES = "--class-score"
"""The column that holds them all. It is named after the flag, for the sake of messages."""


@dataclass(frozen=True, eq=False)
class Input:
    files: Sequence[File]
    table: FileTable
    labels: list[str]
    """The columns of the truth and the predictions."""
    size: int
    missing: int
    many_integers: bool
    """Whether the labels are numbers, and not just 0 and 1."""
    empty_partitions: list[str]

    @property
    def rows(self) -> pl.LazyFrame:
        return self.table.rows

    def run(self, query: Query) -> pl.DataFrame:
        """Run a verb on the rows. If a value is bad, say in which file."""
        try:
            return cast(pl.DataFrame, query(self.rows))
        except DataError as error:
            raise FileError(f"{self._culprit(query, str(error))}: {error}") from None

    def classes(self) -> list[set[object]]:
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

        def fails(some: list[File]) -> bool:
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
        return self.files[0].name + f" and {more:,} more" * (more > 0)


def read_input(
    args: Namespace,
    files: Sequence[File],
    truth_files: Sequence[File],
    scratch: Scratch,
    terminal: Terminal,
) -> Input | None:
    """None if every file is empty. `args` gets the names of the columns that are made here."""
    refuse_a_column_against_itself(args)
    if args.header and not any(file.format in ("csv", "xlsx") for file in files):
        raise OptionError("--header names the columns of CSV files, but no input is one. Drop it.")
    if given(args, "class_score") and has_model_columns(args):
        raise OptionError("--class-score gives the scores of one model. Name one --predicted.")
    roles = Roles.of(args)
    reading = Reading(
        args.encoding,
        args.header,
        args.missing,
        args.decimal,
        args.text_labels,
        args.label_separator,
    )
    terminal.stage = f"reading {len(files):,} file{'s' * (len(files) > 1)}"
    if (table := read_table(files, sought(args, roles), reading, scratch)) is None:
        return None
    filled = {f.name for part in table.parts for f in part.files if f not in part.empty}
    try:
        if truth_files:
            table = _with_truth(args, table, truth_files, reading, scratch, terminal)
        table = with_sql(table, () if truth_files else args.column, args.where, reading)
        terminal.stage = "looking at the values"
        data = _typed(args, files, table, reading, terminal)
    except (pl.exceptions.PolarsError, OSError) as error:
        for part in table.parts:
            with blamed_on(part.files[0], args.encoding):
                collect(part.rows.select(pl.all().null_count(), pl.all().last().name.suffix("\1")))
        if isinstance(error, pl.exceptions.PolarsError) and (args.column or args.where):
            flags = " or ".join(["--column"] * bool(args.column) + ["--where"] * bool(args.where))
            cause = str(error).partition("\n")[0]
            raise FileError(f"{files[0].name}: {flags} fails on a value: {cause}") from None
        raise
    empty = [file for file in files if file.name not in filled]
    for file in empty if filled else ():
        terminal.note(f"{file.name} is empty.")
    bare = {str(PurePath(file.name).parent) for file in empty if file.partitions}
    return replace(data, empty_partitions=sorted(bare - {str(PurePath(n).parent) for n in filled}))


def _with_truth(
    args: Namespace,
    table: FileTable,
    files: Sequence[File],
    reading: Reading,
    scratch: Scratch,
    terminal: Terminal,
) -> FileTable:
    """The predictions joined to the truth, with every `--column`."""
    if not args.on or args.truth is None:
        raise OptionError("--truth-from needs --truth, and the id to join by in --on.")
    roles = Roles.of(args)
    answers = read_table(files, sought(args, roles), replace(reading, header=None), scratch)
    if answers is None:
        raise FileError(f"{files[0].name}: it has no header and no rows. Check what wrote it.")
    table, answers, later = _with_own_columns(args, table, answers, reading)
    table.require(args.on)
    source, derived = args.truth, dict(later)
    if source in derived:  # The truth is made of both files' columns, after the join.
        source = next((name for name in names_in(derived[source]) if name in answers.names), source)
    answers.require([*args.on, source])
    name = source
    if source in given(args, "predicted", "score"):
        name = args.truth = f"{source} (truth)"
    keys = [*roles.keys, *(name for sql in args.where for name in names_in(sql))]
    table = with_truth(table, answers, (source, name), args.on, keys, terminal.note)
    table = with_sql(table, later, (), reading)
    # A formula such as CASE ... ELSE 0 must not make up a value for an id without a partner.
    made = derived.keys() & given(args, "truth", "predicted", "score")
    made -= {name for name, sql in later if _grades_the_unjudged(args, name, sql)}
    kept = (pl.when(~pl.col(UNPARTNERED)).then(column(name)) for name in made)
    return replace(table, rows=table.rows.with_columns(kept))


def _grades_the_unjudged(args: Namespace, name: str, sql: str) -> bool:
    """In a search, a truth made with COALESCE also grades the results that nobody judged."""
    return name == args.truth and bool(given(args, "per")) and "coalesce" in sql.lower()


def _with_own_columns(
    args: Namespace, table: FileTable, answers: FileTable, reading: Reading
) -> tuple[FileTable, FileTable, list[tuple[str, str]]]:
    """Add each `--column` to the file that it is made of. The rest must wait for the join."""
    outputs = given(args, "predicted", "score")
    for_answers = {args.truth, *args.on} - {*outputs}
    for name, sql in reversed(args.column):
        for_answers |= set(names_in(sql)) if name in for_answers else set()
    later: list[tuple[str, str]] = []
    for name, sql in args.column:
        uses = set(names_in(sql)) & {*table.names, *answers.names, *dict(later)}
        waits = any(other in {name, *uses} or name in names_in(text) for other, text in later)
        is_ours = uses <= {*table.names} and (name != args.truth or name in outputs)
        is_theirs = uses <= {*answers.names} and name not in outputs
        is_of_id = uses <= {*args.on} and name not in for_answers
        waits |= _grades_the_unjudged(args, name, sql)
        if waits or is_of_id or not (is_ours or is_theirs):
            later.append((name, sql))
            continue
        if is_theirs and (name in for_answers or not is_ours):
            answers = with_sql(answers, [(name, sql)], (), reading)
        if is_ours:
            table = with_sql(table, [(name, sql)], (), reading)
        else:
            table = replace(table, rows=table.rows.drop(name, strict=False))
    return table, answers, later


def _typed(
    args: Namespace, files: Sequence[File], table: FileTable, reading: Reading, terminal: Terminal
) -> Input:
    roles = Roles.of(args)
    classes = {}
    for text in given(args, "class_score"):
        label, _, name = (text, "", text) if text in table.names else text.rpartition("=")
        classes[label or name] = name
    inputs = [*roles.labels, *roles.numbers, *classes.values()]
    table.require([*roles.keys, *([] if roles.is_tally else inputs)])
    if sums := roles.sums(table.names):
        table = with_sums(table, sums, reading, terminal.note)
    if roles.is_tally:
        try:
            stored.require_tally(table.names)
        except OptionError as error:
            raise FileError(f"{files[0].name}: {error}") from None
        note_pooled_models(args, table, terminal.note)
    labels = [name for name in roles.labels if name in table.names]
    numbers = [name for name in (*roles.numbers, *classes.values()) if name in table.names]
    if not roles.is_tally and not numbers and reads_only_labels(args):
        read = [*roles.keys, *labels, *{"count", "bins"} & {*table.names}]
        table = table.condensed(read, has_ids=bool(given(args, "cluster", "per")))
    table, found = typed(table, labels, numbers, reading, terminal.note)
    schema = table.rows.collect_schema()
    # An empty key is null in every format, as it must be in CSV.
    texts = [key for key in roles.keys if key not in found and schema[key] == pl.String]
    rows = table.rows.with_columns(pl.when(column(key) != "").then(column(key)) for key in texts)
    for option in ("predicted", "score"):
        rows = _with_floats_alike(rows, given(args, option))
    if classes:
        if args.score is not None or len(classes) < len(args.class_score):
            raise OptionError("give each class one --class-score, and leave out --score.")
        if is_text(schema[args.truth]):
            for label in set(found[args.truth]["value"].drop_nulls()) - classes.keys():
                raise FileError(
                    f"{table.where(args.truth, label)}, a class that has no score. Add "
                    "--class-score CLASS=COLUMN for it, or leave its rows out with --where."
                )
        fields = (column(name).cast(pl.Float64).alias(label) for label, name in classes.items())
        rows = rows.with_columns(pl.struct(fields).alias(CLASS_SCORES))
        setattr(args, "score" if args.predicted else "predicted", CLASS_SCORES)
    table = replace(table, rows=rows)
    size, missing = _sizes(table, found, roles, args, terminal)
    if not roles.is_tally:
        if not args.where:
            refuse_json_columns(table, args.truth, size)
        if args.header and all(is_text(schema[name]) for name in labels):
            note_a_header_among_rows(table, labels, found, terminal.note)
        refuse_other_labels(args, table, found)
        refuse_confidence(args, table, found)
    many = not set(labels) & set(numbers) and any(
        schema[name].is_numeric() and _has_other_numbers(found[name]) for name in labels
    )
    return Input(files, table, labels, size, missing, many, [])


def _with_floats_alike(rows: pl.LazyFrame, models: Sequence[str]) -> pl.LazyFrame:
    """A model whose numbers happen to be whole is read as integers. The verbs need one dtype."""
    schema = rows.collect_schema()
    if not any(schema[name] == pl.Float64 for name in models):
        return rows
    return rows.with_columns(column(n).cast(pl.Float64) for n in models if schema[n].is_integer())


def _has_other_numbers(census: pl.DataFrame) -> bool:
    value = pl.col("value").str.strip_chars()
    is_flag = pl.col("boolean") | value.str.contains(r"^[-+]?0*[01]([.,]0*)?$")
    return rows_where(census, ~pl.col("missing") & ~is_flag) > 0


def _sizes(
    table: FileTable, found: Censuses, roles: Roles, args: Namespace, terminal: Terminal
) -> tuple[int, int]:
    """The rows, and those with a missing value, which it reports."""
    nulls = {name: rows_where(census, pl.col("missing")) for name, census in found.items()}
    size, missing = int(next(iter(found.values()))["rows"].sum()), max(nulls.values())
    units = given(args, "per")  # A row without a unit is missing too.
    read = [*found, *units]
    if roles.is_tally or units or missing < sum(nulls.values()):
        amount = pl.col("count").cast(pl.Int64, strict=False) if roles.is_tally else pl.lit(1)
        amount = pl.col(REPEATS) if REPEATS in table.rows.collect_schema() else amount
        lacking = {n: pl.when(column(n).is_null()).then(amount).otherwise(0) for n in read}
        # The rows that a tally's sums left out are in its count, but not in theirs.
        for name in sorted({f"{stored.input_of(n)}_count" for n in roles.sums(table.names)}):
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
        if getattr(args, "unanswered", None) == "wrong":
            effect = "Those with a truth and no prediction count as wrong."
        terminal.note(f"{missing:,} of {size:,} rows have a missing value ({listed}). {effect}")
    if not size:
        terminal.note("no row meets --where." if args.where else "the input has no rows.")
    return size, missing
