"""Runs the verbs for a report: the table that the gates judge, and one tally for the detail."""

import inspect
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, NamedTuple, TypeAlias

import polars as pl

from polars_metrics._backends.kinds import ENGINES, kind_of
from polars_metrics._core.columns import works_row_by_row
from polars_metrics._core.errors import MetricsError, OptionError
from polars_metrics._core.options import PRICES, Options
from polars_metrics._core.wording import option
from polars_metrics._engine.opening import as_list, open_call
from polars_metrics._engine.result import Result
from polars_metrics._engine.selection import IntervalsOptional, listed
from polars_metrics._engine.verb import VERBS
from polars_metrics._families.labels.counts import Counts
from polars_metrics._families.labels.metric import LabelMetric
from polars_metrics._families.labels.prices import with_prices
from polars_metrics._families.losses.metric import Loss
from polars_metrics._families.metric import Metric
from polars_metrics._gates.verdict import Gates
from polars_metrics._inputs.label_sets import is_multilabel
from polars_metrics._metrics.names import resolve
from polars_metrics.plot._time import seconds_of

Run: TypeAlias = Callable[[Callable[[Any], Result]], Result]
"""Calls a verb on the user's rows."""
KEY = "key:"
"""Keys and features get this prefix, so that none can collide with a column of a verb's own."""
_MISSING_SHARE = "missing_share"
_KEYWORDS = ("fp_cost", "fn_cost", "n_features")
_TELLING = ("recall", "precision", "fpr", "roc_auc", "accuracy", "f1")
"""Of the default metrics, those that lead the page."""
_OF_BOTH_CLASSES = ("precision", "npv", "f1", "average_precision")
_MOST_HEADLINES = 4


class Source(NamedTuple):
    """Rows or a tally, and what a verb needs to read them."""

    run: Run
    options: Mapping[str, Any]
    columns: Mapping[str, pl.Expr]
    """Each key and feature under its prefixed name. A column for each model has no entry."""

    def call(self, verb: str, by: Sequence[str], **more: Any) -> pl.DataFrame:
        """Run a verb with those of the options that it takes. Every key comes back prefixed."""
        taken = inspect.signature(VERBS[verb]).parameters
        given = {n: v for n, v in {**self.options, **more}.items() if n in taken and v is not None}
        given["by"] = [self.columns[key] for key in by if key in self.columns]
        if verb == "evaluate":
            given["metrics"] = IntervalsOptional(given["metrics"])
        result = self.run(lambda rows: VERBS[verb].result(rows, **given)).table
        is_added = "model" in by and "model" not in self.columns
        return result.rename({"model": KEY + "model"}) if is_added else result


@dataclass(eq=False)
class Study:
    rows: Any
    """A frame that can be read more than once."""
    options: Mapping[str, Any]
    """Those of `compare` if there is a baseline, and otherwise those of `evaluate`."""
    features: Sequence[pl.Expr]
    gates: Gates
    has_defaults: bool
    """Whether the metrics are the defaults, and not the user's choice."""
    runner: Run | None = None
    """Calls each verb, if the caller has something to add to its errors."""

    def __post_init__(self) -> None:
        self.kind = kind_of(self.rows)
        self.is_comparison = "baseline" in self.options
        self.level: float = self.options.get("interval", 0.95)
        result = self._result()
        self.totals = result.totals if self.options.get("totals") is not None else []
        self.flags = [f"{key}_total" for key in self.totals]
        self.keys = [key for key in result.keys if key not in self.flags]
        if "threshold" in self.keys and not {"predicted", "score"} & self.options.keys():
            raise OptionError(
                "the tally has the key 'threshold', and a report takes one. Keep the rows of one "
                "threshold, and drop that column."
            )
        if self.is_comparison:
            self.keys.remove("metric")
            self._require_ruled_columns(result)
        self.has_models = self.is_comparison or (
            self.keys[:1] == ["model"] and "model" not in self._named(as_list(self.by, "by"))
        )
        self.metrics = self._metrics(result)
        table = _in_reading_order(result.table, self.keys, self.totals)
        self.verdict = self.gates.judge(replace(result, table=table))
        self.table = self.verdict.result.table
        """The page shows what the gate judged, so the two cannot disagree."""

    def run(self, query: Callable[[Any], Result]) -> Result:
        return self.runner(query) if self.runner else query(self.rows)

    @property
    def by(self) -> Any:
        return self.options.get("by")

    @property
    def unit(self) -> str:
        """What `n` counts."""
        return "unit" if "per" in self.options else "row"

    @property
    def unit_name(self) -> str:
        return as_list(self.options["per"], "per")[0].meta.output_name()

    def _result(self) -> Result:
        options = self.options
        if self.is_comparison:
            return self.run(lambda rows: VERBS["compare"].result(rows, **options))
        metrics: list[Any] = listed(options.get("metrics")) or []
        if self.gates.allow_missing and _MISSING_SHARE not in metrics:
            metrics.append(_MISSING_SHARE)

        def evaluated(level: float | None) -> Result:
            given = {**options, "interval": level, "metrics": IntervalsOptional(metrics)}
            return self.run(lambda rows: VERBS["evaluate"].result(rows, **given))

        try:
            return evaluated(self.level)
        except OptionError:  # A tally may lack the sums for intervals, which nobody asked for.
            if "interval" in options or "cluster" in options or "truth" in options:
                raise
            return evaluated(None)

    def _metrics(self, result: Result) -> dict[str, Metric]:
        """As a verb takes them. With `per=`, the result's own are means over units."""
        keywords = {name: self.options.get(name) for name in _KEYWORDS}
        asked = [m for m in listed(self.options.get("metrics")) or [] if m != _MISSING_SHARE]
        found = (resolve(each, self.options.get("average"), keywords) for each in asked)
        named = {metric.name: metric for metric in found}
        return {
            m.name: named.get(m.name) or resolve(m.name, None, keywords) for m in result.metrics
        }

    def _require_ruled_columns(self, comparison: Result) -> None:
        for rule in self.gates.rules:
            if rule.column not in comparison.table.columns:
                raise OptionError(
                    f"with {option('baseline')}, a rule applies to each row of the comparison, "
                    f"which has no column {rule.column!r}. Name the metric in {option('metrics')}, "
                    "and write a rule on a column such as candidate_value, difference or ci_low."
                )

    @property
    def ruled(self) -> set[str]:
        """The names of the metrics on which, or on whose bounds, there is a rule."""
        return {rule.column.removesuffix("_low").removesuffix("_high") for rule in self.gates.rules}

    @cached_property
    def headlines(self) -> list[Metric]:
        """The gated metrics, then the user's choice or else the most telling of the defaults."""
        metrics = [m for m in self.metrics.values() if m.name not in Counts._fields]
        gated = [metric for metric in metrics if metric.name in self.ruled]
        if self.has_defaults:
            stems = _TELLING if "recall" in self.metrics else ("accuracy", *_TELLING)
            telling = [m for stem in stems for m in metrics if m.stem == stem]
            metrics = [*(m for m in metrics if not m.is_built_in), *telling, *metrics]
            metrics.sort(key=self._says_nothing)
        return list(dict.fromkeys([*gated, *metrics]))[:_MOST_HEADLINES]

    def _says_nothing(self, metric: Metric) -> bool:
        """Whether it is undefined everywhere, or misleads because each group has one class."""
        if self.has_one_class_each and metric.stem in _OF_BOTH_CLASSES:
            return True
        return set(self.groups[metric.name].drop_nulls().unique().head(3)) in (set(), {0, 1})

    @cached_property
    def has_one_class_each(self) -> bool:
        """Whether no group has both positive and negative rows, as far as the metrics show."""
        groups = self.without_totals(self.groups)
        if not {"recall", "fpr"} <= set(groups.columns) or not groups["n"].max():
            return False
        return groups.drop_nulls(["recall", "fpr"]).is_empty()

    @cached_property
    def groups(self) -> pl.DataFrame:
        """What `evaluate` gives for each model and group."""
        if not self.is_comparison:
            return self.table
        metrics, keys = list(self.metrics.values()), self.group_keys
        source = self.source_for(metrics)
        totals = [KEY + key for key in self.totals] or None
        found = source.call("evaluate", keys, metrics=metrics, totals=totals)
        return _in_reading_order(found.rename(lambda n: n.removeprefix(KEY)), keys, self.totals)

    @property
    def group_keys(self) -> list[str]:
        """The keys of `groups`."""
        return ["model", *self.keys[:-1]] if self.is_comparison else self.keys

    @cached_property
    def time(self) -> str | None:
        """The key of dates or times that has the most values, if it has several."""
        sizes = {key: self.table[key].drop_nulls().n_unique() for key in self.keys}
        times = [k for k in self.keys if sizes[k] > 1 and seconds_of(self.table[k]) is not None]
        times = [key for key in times if not (self.has_models and key == "model")]
        return max(times, key=sizes.__getitem__, default=None)

    def without_totals(self, table: pl.DataFrame) -> pl.DataFrame:
        return table.filter(~pl.any_horizontal(self.flags)) if self.flags else table

    def _named(self, exprs: Sequence[pl.Expr]) -> dict[str, pl.Expr]:
        """The expression for each column that these give."""
        named = {}
        for expr in exprs:
            if not expr.meta.has_multiple_outputs():
                named[expr.meta.output_name()] = expr
                continue
            named |= {name: pl.col(name) for name in self._no_rows().select(expr).columns}
        return named

    def _no_rows(self) -> pl.DataFrame:
        """The frame's columns, for a selector to choose from."""
        if self.kind in ENGINES:
            raise OptionError(f"{ENGINES[self.kind]} cannot run a selector. Name each column.")
        if self.kind == "pandas":
            return pl.DataFrame(self.rows.head(1)).clear()
        if isinstance(self.rows, pl.DataFrame | pl.LazyFrame):
            return self.rows.collect_schema().to_frame()
        return pl.DataFrame(self.rows.schema.empty_table())

    def model_columns(self, role: str) -> list[str]:
        """The columns of `predicted` or `score`, in order, where there is one for each model."""
        if not self.has_models or "model" in self.options or role not in self.options:
            return []
        read = [self.options.get(n) for n in ("truth", "by", "weight", "count", "cluster", "per")]
        taken = {name for each in read for e in as_list(each, role) for name in e.meta.root_names()}
        given = self.options[role]
        if isinstance(given, list | tuple):
            return list(given)
        return [name for name in self._named([given]) if name not in taken]

    @cached_property
    def _columns(self) -> dict[str, pl.Expr]:
        named = self._named(self.features) | self._named(as_list(self.by, "by"))
        if "model" in self.options:
            named["model"] = as_list(self.options["model"], "model")[0]
        return {name: expr.alias(KEY + name) for name, expr in named.items()}

    @property
    def feature_names(self) -> list[str]:
        return [name for name in self._columns if name not in self.keys]

    @property
    def has_aggregates(self) -> bool:
        """Whether an input, such as a median as the threshold, changes with the grouping."""
        inputs = [
            self.options.get(n) for n in ("truth", "predicted", "score", "threshold", "weight")
        ]
        exprs = [e for e in inputs if isinstance(e, pl.Expr) and not e.meta.is_column_selection()]
        return not all(map(works_row_by_row, exprs))

    def rows_for(self, metrics: Sequence[Metric]) -> Source:
        """The user's rows, with just the options that these metrics read."""
        read = {"truth", "predicted", "cluster", "per", "weight", "count"}
        for metric in metrics:
            read |= set(metric.options) - {"average", "labels"}
            if with_prices(metric) is not metric:
                read |= set(PRICES)
            if not isinstance(metric, LabelMetric) or metric.uses_labels:
                read |= {"labels"} & set(metric.options)
            if metric.family.reads_scores:
                read |= {"score"} if isinstance(metric, Loss) else {"score", "bins"}
        options = {name: value for name, value in self.options.items() if name in read}
        options |= {
            r: names
            for r in ("predicted", "score")
            if r in read and (names := self.model_columns(r))
        }
        return Source(self.run, options | {"interval": self.level}, self._columns)

    @cached_property
    def _tallied(self) -> list[Metric]:
        metrics = self.metrics.values()
        if any(with_prices(metric) is not metric for metric in metrics):
            return []  # A tally has no price for each row.
        of_labels = [m for m in metrics if isinstance(m, LabelMetric)]
        return [*of_labels, *(m for m in metrics if isinstance(m, Loss) and m.method)]

    @cached_property
    def tally(self) -> pl.DataFrame | None:
        """The labels and mean losses by every key and feature. Lists of labels have none."""
        if not self._tallied or "per" in self.options:
            return None
        try:
            return self._finest("tally", self._tallied)
        except MetricsError:
            return None

    @cached_property
    def has_lists(self) -> bool:
        """Whether a row has a list of labels, and so no cell of a matrix."""
        if self.tally is not None or not any(isinstance(m, LabelMetric) for m in self._tallied):
            return False
        call = open_call(
            self.rows, self.options.get("truth"), self.options.get("predicted"), None, Options.of()
        )
        return is_multilabel(call.observations.reading("predicted"))

    @cached_property
    def units(self) -> pl.DataFrame | None:
        """With `per=`, the metrics of each unit, such as a query."""
        if "per" not in self.options:
            return None
        return self._finest("evaluate", list(self.metrics.values())).drop_nulls("unit")

    def _finest(self, verb: str, metrics: Sequence[Metric]) -> pl.DataFrame:
        """A verb by every key and feature, and by the columns `cluster` and `unit` if asked."""
        rows, roles = self.rows_for(metrics), {"per": "unit"}
        keys = self.group_keys
        if not self.has_aggregates:
            keys, roles = [*keys, *self.feature_names], roles | {"cluster": "cluster"}
        more = {
            f"\1{name}": as_list(self.options[role], role)[0].alias(name)
            for role, name in roles.items()
            if role in self.options
        }
        rows = rows._replace(columns={**rows.columns, **more})
        # `per=` stays, so that each unit has the value that it has in the mean.
        return rows.call(verb, [*keys, *more], metrics=metrics, cluster=None, interval=None)

    def source_for(self, metrics: Sequence[Metric]) -> Source:
        """The tally if it holds these metrics, and otherwise the rows."""
        rows, tally = self.rows_for(metrics), self.tally
        if tally is None or not set(metrics) <= set(self._tallied):
            return rows
        kept = ("labels", "unanswered", "zero_division", "interval")
        options = {name: value for name, value in rows.options.items() if name in kept}
        if not any(isinstance(metric, LabelMetric) for metric in metrics):
            options.pop("labels", None)
        if "cluster" in tally.columns:
            options["cluster"] = "cluster"
        return source_of(tally, options)


def source_of(frame: pl.DataFrame, options: Mapping[str, Any]) -> Source:
    """For a frame of our own, whose keys are prefixed already."""
    columns = {n.removeprefix(KEY): pl.col(n) for n in frame.columns if n.startswith(KEY)}
    return Source(lambda query: query(frame), options, columns)


def _in_reading_order(
    table: pl.DataFrame, keys: Sequence[str], totals: Sequence[str]
) -> pl.DataFrame:
    """Text that holds times or numbers is in their order. Totals stay last."""
    order = []
    for key in keys:
        if key in totals:
            order.append(table[f"{key}_total"])
        if (values := table[key]).dtype == pl.String:
            seconds = seconds_of(values)
            order.append(values.cast(pl.Float64, strict=False) if seconds is None else seconds)
        order.append(values)
    by = [pl.lit(series.alias(str(place))) for place, series in enumerate(order)]
    return table.sort(by, maintain_order=True) if by and len(table) > 1 else table
