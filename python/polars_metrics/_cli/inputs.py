"""The files of a command as one lazy frame, and what a first look at them shows."""

from argparse import Namespace
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass
from pathlib import Path

import polars as pl

from polars_metrics._cli.terminal import Terminal
from polars_metrics._errors import DataError, FileError, OptionError
from polars_metrics._files.paths import File
from polars_metrics._files.reading import Reading, typed_parts
from polars_metrics._files.scanning import Part, blamed_on, scan_file
from polars_metrics._inputs.checks import collect
from polars_metrics._inputs.columns import is_text
from polars_metrics._sources.local import Wanted
from polars_metrics._verbs import stored

_LIKE_MISSING = ("NA", "N/A", "n/a", "NULL", "null", "None", "NaN", "nan")


@dataclass(frozen=True, eq=False)
class Input:
    parts: Sequence[Part]
    rows: pl.LazyFrame
    labels: list[str]
    """The columns of the truth and the predictions."""
    size: int
    missing: int
    many_integers: bool
    """Whether the labels are numbers, and not just 0 and 1."""
    empty_partitions: list[Path]

    def run(self, query: Callable[[pl.LazyFrame], pl.LazyFrame]) -> pl.DataFrame:
        """Collect a query of the rows. If a value is bad, say in which file."""
        try:
            return _collect(query(self.rows))
        except DataError as error:
            raise FileError(f"{self._culprit(query, str(error))}: {error}") from None

    def absent(self, listed: Sequence[object]) -> list[object]:
        """The listed classes that no row has, as when one is misspelt."""
        seen: set[object] = set()
        for name in self.labels:
            column = pl.col(name)
            if isinstance(dtype := self.rows.collect_schema()[name], pl.List):
                column = column.explode()
            elif dtype.is_nested():
                return []
            if not dtype.is_float() or name == self.labels[0]:
                seen.update(_collect(self.rows.select(column).unique()).to_series())
        return [label for label in listed if label not in seen]

    def _culprit(self, query: Callable[[pl.LazyFrame], pl.LazyFrame], message: str) -> str:
        for part in self.parts if len(self.parts) > 1 else ():
            try:
                _collect(query(part.rows))
            except DataError as error:
                if str(error) == message:
                    return str(part.path)
        return self.name

    @property
    def name(self) -> str:
        more = len(self.parts) - 1
        return str(self.parts[0].path) + f" and {more:,} more" * (more > 0)


def _collect(query: pl.LazyFrame) -> pl.DataFrame:
    # Files are cheap to scan again, and a shared scan would keep their rows.
    return collect(query, pl.QueryOptFlags(comm_subplan_elim=False))


def _given(args: Namespace, *options: str) -> list[str]:
    values = [getattr(args, option, None) for option in options]
    listed = [value if isinstance(value, list) else [value] for value in values]
    return list(dict.fromkeys(name for names in listed for name in names if isinstance(name, str)))


def read_input(
    args: Namespace, files: Sequence[File], scratch: Path, terminal: Terminal
) -> Input | None:
    """None if every file is empty."""
    labels, numbers = (
        _given(args, "truth", "predicted"),
        _given(args, "score", "weight", "threshold"),
    )
    keys, is_tally = _given(args, "by", "model", "on", "features"), not labels
    if not is_tally and (args.truth is None or not _given(args, "predicted", "score")):
        raise OptionError("name both --truth and --predicted, or neither to read a tally.")
    if getattr(args, "threshold", None) is not None:
        numbers += _given(args, "predicted")
    if is_tally:
        labels, numbers = ["truth", "predicted"], ["score", "bins", *stored.AMOUNTS]
    named = keys if is_tally else [*keys, *labels, *numbers]
    # A verb must see a count beside columns called truth and predicted, to refuse a tally as rows.
    watched = ["count", "bins"] if "truth" in labels else []
    wanted = Wanted(named, stored.COLUMNS if is_tally else watched)

    parts = []
    for place, file in enumerate(files):
        stage = terminal.stage = f"reading file {place + 1:,} of {len(files):,}"

        def report(rows: int, stage: str = stage) -> None:
            terminal.stage = f"{stage}, {rows:,} rows"

        if part := scan_file(file, wanted, args.encoding, scratch / str(place), report):
            parts.append(part)
    if not parts:
        return None
    if is_tally:
        with blamed_on(files[0], args.encoding):
            stored.require_tally(parts[0].rows.collect_schema())
    terminal.stage = "looking at the values"
    parts = typed_parts(
        parts, Reading(labels, numbers, args.missing, args.decimal, args.text_labels)
    )
    rows = pl.concat([part.rows for part in parts], how="vertical_relaxed")
    schema = rows.collect_schema()
    inputs = [name for name in dict.fromkeys([*labels, *numbers]) if name in schema]
    labels = [name for name in labels if name in schema]
    try:
        size, missing, many = _look(rows, inputs, labels, parts[0].untyped, is_tally, terminal)
    except (pl.exceptions.PolarsError, OSError):
        for part in parts:
            with blamed_on(next(file for file in files if file.path == part.path), args.encoding):
                _collect(part.rows.select(pl.all().null_count(), pl.all().last().name.suffix("\1")))
        raise
    filled = {part.path for part in parts if _collect(part.rows.select(pl.len())).item()}
    empty = [file for file in files if file.path not in filled]
    for file in empty if size else ():
        terminal.note(f"{file.path} is empty.")
    bare = {f.path.parent for f in empty if f.partitions} - {path.parent for path in filled}
    many = many and not set(labels) & set(numbers)
    return Input(parts, rows, labels, size, missing, many, sorted(bare))


def _look(
    rows: pl.LazyFrame,
    inputs: list[str],
    labels: list[str],
    untyped: Collection[str],
    is_tally: bool,
    terminal: Terminal,
) -> tuple[int, int, bool]:
    """The rows, the missing ones, which it reports, and whether there are many integers."""
    schema = rows.collect_schema()
    size = pl.col("count").cast(pl.Int64, strict=False) if is_tally else pl.lit(1, pl.Int8)

    def rows_where(condition: pl.Expr) -> pl.Expr:
        return pl.when(condition).then(size).otherwise(0).sum()

    nulls = [pl.col(name).is_null() for name in inputs]
    numeric = [pl.col(name) for name in labels if schema[name].is_numeric()]
    texts = [pl.col(name) for name in labels if name in untyped and is_text(schema[name])]
    found = _collect(
        rows.select(
            *(rows_where(null).alias(str(place)) for place, null in enumerate(nulls)),
            size=rows_where(nulls[0] | ~nulls[0]),
            missing=rows_where(pl.any_horizontal(nulls)),
            many=pl.any_horizontal(False, *(((c != 0) & (c != 1)).any() for c in numeric)),
            **{
                word: pl.any_horizontal(False, *((t == word).any() for t in texts))
                for word in _LIKE_MISSING
            },
        )
    ).row(0, named=True)
    if found["missing"]:
        each = (f"{found[str(n)]:,} in {name!r}" for n, name in enumerate(inputs) if found[str(n)])
        terminal.note(
            f"{found['missing']:,} of {found['size']:,} rows have a missing value "
            f"({', '.join(each)}). A metric leaves out the rows that lack one of its inputs."
        )
    for word in _LIKE_MISSING:
        if found[word]:
            terminal.note(
                f"{word!r} is read as a class. If it means missing, pass --missing {word}."
            )
    if not found["size"]:
        terminal.note("the input has no rows.")
    return found["size"], found["missing"], found["many"]
