"""A verb's result with its type. Gates, charts, the report and the command line all read this."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import takewhile

import polars as pl

from polars_metrics._core.errors import OptionError
from polars_metrics._core.totals import with_totals_named
from polars_metrics._families.metric import Metric
from polars_metrics._metrics.names import metric_named, resolve
from polars_metrics._metrics.reports import SHARE

MATRIX = "confusion_matrix"
_MARKS: dict[str, tuple[str, ...]] = {
    "per_class": ("support", "label"),
    "drift": ("n", "n_baseline", "psi", "distance"),
    "evaluate": ("n", "n_missing"),
    "worst_slices": ("n", "slice", "rest_value"),
    "calibration": ("n", "bin_low", "mean_score", "positive_rate"),
    "curve": ("tp", "threshold", "precision", "recall", "fpr"),
    "confusion": ("count", "truth", "predicted"),
}
"""A verb's table is known by having all of these columns. Its keys come before the first."""
_CONTRASTS: dict[str, tuple[str, ...]] = {
    "disparity": ("n_reference", "reference", "ratio", "ratio_low", "ratio_high"),
    "compare": ("baseline_value", "candidate_value", "difference", "ci_low", "ci_high"),
}
"""These two have `metric` and `n`, and are known by any of these columns after them."""
_NOT_NUMBERS = ("verdict", "reference", "reference_named")


def verdicts(
    difference: pl.Expr, p_adjusted: pl.Expr, level: float | pl.Expr, higher_is_better: pl.Expr
) -> pl.Expr:
    """`better` or `worse` where a difference is significant and has a direction, else `unclear`."""
    gain = pl.when(higher_is_better).then(difference).when(~higher_is_better).then(-difference)
    is_significant = p_adjusted < 1 - level
    return (
        pl.when(is_significant & (gain > 0))
        .then(pl.lit("better"))
        .when(is_significant & (gain < 0))
        .then(pl.lit("worse"))
        .otherwise(pl.lit("unclear"))
    )


@dataclass(frozen=True, eq=False)
class Result:
    table: pl.DataFrame
    kind: str
    """The name of the verb."""
    keys: Sequence[str]
    """The columns that name a row: the groups' keys, and such as `label`, `model` and `metric`."""
    metrics: Sequence[Metric] = ()
    """The metrics that made it. Built-in ones may be left out, since their names tell."""

    @classmethod
    def of(cls, table: object, metrics: Iterable[object] = ()) -> "Result":
        """From a user's table, which may have been filtered, or written and read back."""
        if isinstance(table, pl.LazyFrame):
            table = table.collect()
        if not isinstance(table, pl.DataFrame):
            raise OptionError(
                f"this takes a verb's result as a Polars frame, not {type(table).__name__}."
            )
        kind, keys = _kind_and_keys(table)
        values = [table[name] for name in table.columns[len(keys) :] if name not in _NOT_NUMBERS]
        if kind == "worst_slices":
            keys = [key for key in keys if key != "conditions"]  # `slice` says the same.
        own = [resolve(metric) for metric in metrics]
        return cls(table.with_columns(map(_as_numbers, values)), kind, keys, own)

    @cached_property
    def totals(self) -> list[str]:
        """The keys that have totals. In a total the key is null, and `<key>_total` is true."""
        table = self.table
        return [
            key
            for key in self.keys
            if table.schema.get(f"{key}_total") == pl.Boolean
            and not table[f"{key}_total"].has_nulls()
            and table[key].filter(table[f"{key}_total"]).is_null().all()
        ]

    @property
    def breakdown(self) -> list[str]:
        """For `compare`: the keys that `breakdown=` has added. They come after the model."""
        if self.kind != "compare" or "model" not in self.keys:
            return []
        later = self.keys[self.keys.index("model") :]
        return [key for key in later if key in ("label", "truth", "predicted")]

    def readable(self) -> "Result":
        """For people to read: the key of a total is `(all)`, and needs no flag."""
        table = with_totals_named(self.table, self.totals)
        return replace(self, table=table, keys=[key for key in self.keys if key in table.columns])

    def cells(self) -> "Result":
        """A result of `confusion`, from that or from any table with a column of matrices."""
        if self.kind == "confusion":
            return self
        dtype = self.table.schema.get(MATRIX)
        if not isinstance(dtype, pl.List) or not isinstance(dtype.inner, pl.Struct):
            raise OptionError(
                f"this takes a result of confusion, or a frame with the column {MATRIX!r}, "
                f"but the columns are {', '.join(self.table.columns)}."
            )
        groups = pl.DataFrame([self.table[key] for key in self.keys])
        if len(self.table) > 1 and (not self.keys or groups.is_duplicated().any()):
            raise OptionError(
                f"a group has several rows in the column {MATRIX!r}. Keep one row for each group, "
                "with its keys first."
            )
        if taken := [field.name for field in dtype.inner.fields if field.name in self.keys]:
            raise OptionError(f"the key {taken[0]!r} is also a field of the matrix. Rename it.")
        nested = pl.DataFrame([*groups, self.table[MATRIX]])
        cells = nested.explode(MATRIX, empty_as_null=False, keep_nulls=False).unnest(MATRIX)
        return Result(cells, "confusion", [*self.keys, "truth", "predicted"])

    def require(self, columns: Iterable[str], reader: str) -> None:
        for name in columns:
            if name not in self.table.columns:
                raise OptionError(
                    f"{reader} needs the column {name!r}, which this result lacks. Keep all the "
                    "columns that the verb gave."
                )

    def metric(self, name: str) -> Metric | None:
        """The metric of exactly this name. A user's `cost_weighted` is not the built-in `cost`."""
        if own := next((metric for metric in self.metrics if metric.name == name), None):
            return own
        if name == SHARE.name and self.kind == "compare" and {"truth", "predicted"} & {*self.keys}:
            return SHARE
        if known := metric_named(name):
            averaged = (replace(known, average=average) for average in known.averages)
            return next((metric for metric in averaged if metric.name == name), None)
        return None

    def of_each_metric(self, fact: Callable[[Metric], object], dtype: type[pl.DataType]) -> pl.Expr:
        """For `compare` and `disparity`: a fact about each row's metric. Null if it is unknown."""
        known = {name: self.metric(name) for name in self.table["metric"].unique()}
        facts = {name: fact(metric) if metric else None for name, metric in known.items()}
        return pl.col("metric").replace_strict(facts, default=None, return_dtype=dtype)

    @property
    def higher_is_better(self) -> pl.Expr:
        return self.of_each_metric(lambda metric: metric.higher_is_better, pl.Boolean)

    def with_verdicts(self, level: float | pl.Expr, p_adjusted: pl.Expr) -> "Result":
        """A result of `compare`, judged again at another level or with other p-values."""
        verdict = verdicts(pl.col("difference"), p_adjusted, level, self.higher_is_better)
        return replace(self, table=self.table.with_columns(p_adjusted=p_adjusted, verdict=verdict))


def first_rows(table: pl.DataFrame, keys: Sequence[str]) -> pl.Series:
    """For each row, the place of the first row with the same keys. That numbers the groups."""
    if not keys:
        return pl.zeros(len(table), pl.UInt32, eager=True)
    numbered = pl.DataFrame([table[key].alias(str(place)) for place, key in enumerate(keys)])
    return numbered.with_row_index().select(pl.col("index").min().over(numbered.columns))["index"]


def _kind_and_keys(table: pl.DataFrame) -> tuple[str, list[str]]:
    columns = table.columns
    if {"metric", "n"} <= set(columns):
        place = columns.index("n")
        for kind, marks in _CONTRASTS.items():
            if set(marks) & set(columns[place:]):
                return kind, columns[:place]
    for kind, marks in _MARKS.items():
        if set(marks) <= set(columns):
            return kind, columns[: columns.index(marks[0])]

    # What is left of a result of `evaluate`, or what expressions gave.
    def is_value(column: pl.Series) -> bool:
        is_metric = column.dtype.is_float() and metric_named(column.name) is not None
        return is_metric or column.name in ("n", MATRIX)

    first = next((place for place, column in enumerate(table) if is_value(column)), None)
    if first is None:
        return "evaluate", list(takewhile(lambda name: not table[name].dtype.is_numeric(), columns))
    return "evaluate", columns[:first]


def _as_numbers(column: pl.Series) -> pl.Series:
    """Read from a text file, a column of numbers is text if its first rows are all null."""
    if column.dtype not in (pl.String, pl.Null):
        return column
    numbers = column.cast(pl.Float64, strict=False)
    return numbers if numbers.null_count() == column.null_count() else column
