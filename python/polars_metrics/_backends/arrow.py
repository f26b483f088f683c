"""Reads Arrow data and pandas frames as Polars frames. Only the columns in use are converted."""

import re
import weakref
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from datetime import timedelta
from itertools import chain
from typing import Any, NamedTuple

import polars as pl
from polars.io.plugins import register_io_source

from polars_metrics._backends.names import require_columns
from polars_metrics._core.columns import is_text
from polars_metrics._core.errors import DtypeError, OptionError
from polars_metrics._tally.stored import is_obsolete, keys_with_totals, may_be_stored


class Wanted(NamedTuple):
    """The columns that a call reads."""

    named: Collection[str]
    is_optional: Callable[[str], bool] | None
    """Whether to read a column if it is there. None if a selector could match any."""
    is_tally: bool = False

    def among(self, present: Sequence[str]) -> list[str]:
        if self.is_optional is None:
            return list(present)
        named = {*self.named, *(chain(*keys_with_totals(present).items()) if self.is_tally else ())}
        kept = [name for name in present if name in named or self.is_optional(name)]
        require_columns(present, [*self.named, *kept])
        return kept


_consumed: "weakref.WeakSet[Any]" = weakref.WeakSet()
_READ_ALREADY = (
    "this RecordBatchReader was read already, and a reader gives its rows only once. "
    "Open a new one, or make a tally and evaluate that as often as you like."
)


def from_table(table: Any, wanted: Wanted) -> pl.DataFrame:
    return _as_frame(table.select(wanted.among(table.schema.names)))


def _as_frame(table: Any) -> pl.DataFrame:
    for place, name in enumerate(table.schema.names):
        table = table.set_column(place, name, readable(table.column(place)))
    return pl.DataFrame(table)


def readable(array: Any) -> Any:
    """The same values in a type that Polars knows."""
    import pyarrow as pa

    if isinstance(array.type, pa.Bool8Type):
        return array.cast(pa.int8()).cast(pa.bool_())
    # Polars has no zone for an offset such as +05:30. The local time is as exact, and unlike
    # UTC it has the right date.
    if offset := re.fullmatch(r"([-+])(\d\d):?(?!00)(\d\d)", getattr(array.type, "tz", "") or ""):
        import pyarrow.compute as pc

        shift = int(f"{offset[1]}1") * timedelta(hours=int(offset[2]), minutes=int(offset[3]))
        unit = array.type.unit
        return pc.add(array.cast(pa.timestamp(unit)), pa.scalar(shift, pa.duration(unit)))
    return array


def from_pandas(frame: Any, wanted: Wanted) -> pl.DataFrame:
    """NaN means missing. A named index level is a column, and an ordered category an Enum."""
    levels = [name for name in frame.index.names if name is not None and name not in frame.columns]
    found = [*frame.items(), *((name, frame.index.get_level_values(name)) for name in levels)]
    kept = wanted.among([str(name) for name, _ in found])
    return pl.DataFrame([_series(str(name), v) for name, v in found if str(name) in kept])


def _series(name: str, values: Any) -> pl.Series:
    import pyarrow as pa

    try:
        array = pa.array(values, from_pandas=True)
    except (pa.ArrowException, OverflowError, TypeError) as error:
        raise DtypeError(
            f"column {name!r} mixes types, or has one that Arrow lacks ({error}). "
            "Give it a plain one, as with astype."
        ) from None
    if isinstance(getattr(array.type, "value_type", array.type), pa.BaseExtensionType):
        # Periods, the intervals of pd.cut and UUIDs mean nothing to Polars, but their text does.
        codes, distinct = values.factorize()
        texts = pa.array([str(value) for value in distinct], pa.string())
        array = texts.take(pa.array(codes, mask=codes < 0))
    series = pl.Series(name, readable(array))
    if is_text(series.dtype) and getattr(values.dtype, "ordered", False):
        return series.cast(pl.Enum([str(category) for category in values.dtype.categories]))
    return series.fill_nan(None) if series.dtype.is_float() else series


def scan_dataset(dataset: Any, wanted: Wanted) -> pl.LazyFrame:
    if wanted.is_tally:
        _require_same_columns(dataset)
    # Left to its threads, Arrow reads gigabytes ahead of the counting.
    in_step = {"use_threads": False, "batch_readahead": 0, "fragment_readahead": 0}
    return _scan(dataset.schema, wanted, lambda names: dataset.to_batches(columns=names, **in_step))


def _require_same_columns(dataset: Any) -> None:
    """A dataset hides any column that its first file lacks, and casts the others to that file's."""

    def kinds(schema: Any) -> dict[str, object]:
        dtypes = from_table(schema.empty_table(), Wanted((), may_be_stored)).schema
        return {n: "text" if is_text(t) else t.is_integer() or t for n, t in dtypes.items()}

    shown = kinds(dataset.schema)
    for path in getattr(dataset, "files", ()):
        for name, kind in kinds(dataset.format.inspect(path, dataset.filesystem)).items():
            if (name not in shown or shown[name] != kind) and not is_obsolete(name):
                raise OptionError(
                    f"the tally in {path} has a column {name!r} that the dataset lacks, or has in "
                    "another dtype. Tallies made in different ways cannot be merged."
                )


def as_reader(stream: Any) -> Any:
    """A RecordBatchReader of anything that has `__arrow_c_stream__`."""
    import pyarrow as pa

    if isinstance(stream, pa.RecordBatchReader):
        return stream
    try:
        return pa.RecordBatchReader.from_stream(stream)
    except pa.ArrowInvalid as error:
        raise OptionError(
            f"frame is a {type(stream).__name__}, which gives no table of named columns: {error}"
        ) from None


def scan_reader(stream: Any, wanted: Wanted) -> pl.LazyFrame:
    reader = as_reader(stream)
    if reader in _consumed:
        raise OptionError(_READ_ALREADY)

    def batches(names: list[str]) -> Iterator[Any]:
        if reader in _consumed:
            raise OptionError(_READ_ALREADY)
        _consumed.add(reader)
        return (batch.select(names) for batch in reader)

    return _scan(reader.schema, wanted, batches)


def _scan(
    schema: Any, wanted: Wanted, batches: Callable[[list[str]], Iterable[Any]]
) -> pl.LazyFrame:
    dtypes = from_table(schema.empty_table(), wanted).schema

    def frames(
        names: Sequence[str] | None, predicate: pl.Expr | None, limit: int | None, _: int | None
    ) -> Iterator[pl.DataFrame]:
        for batch in batches(list(names or dtypes)):
            frame = _as_frame(batch)
            if limit is not None:
                frame, limit = frame.head(limit), max(0, limit - len(frame))
            yield frame if predicate is None else frame.filter(predicate)

    return register_io_source(frames, schema=dtypes)


def scan_stream_file(path: str) -> pl.LazyFrame:
    """An Arrow IPC file in the streaming format, which Polars cannot scan."""
    import pyarrow as pa

    def batches(names: list[str]) -> Iterator[Any]:
        with pa.OSFile(path) as file:
            yield from (batch.select(names) for batch in pa.ipc.open_stream(file))

    with pa.OSFile(path) as file:
        return _scan(pa.ipc.open_stream(file).schema, Wanted((), None), batches)
