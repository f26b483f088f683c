"""Finds the groups and slices that do significantly worse than the rest.

Any key may be a model, so no slice spans the values of a key unless `totals=` names it. Each key is
tested with the other keys held fixed, and features are tested within each group. Models that are
known as such are never tested against each other here.
"""

import math
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from statistics import median
from typing import Any

import polars as pl

from polars_metrics._core.errors import MetricsError, OptionError
from polars_metrics._core.limits import MOST_FEATURE_VALUES
from polars_metrics._core.text import group_text
from polars_metrics._core.wording import option
from polars_metrics._families.labels.metric import LabelMetric
from polars_metrics._families.losses.metric import Loss
from polars_metrics._families.metric import Metric
from polars_metrics._metrics.declare import loss
from polars_metrics._metrics.names import resolve
from polars_metrics._report.study import KEY, Source, Study, source_of

FEWEST_ROWS = 30
_MOST_METRICS, _MOST_SLICES = 3, 10


@dataclass(frozen=True, eq=False)
class Spot:
    metric: Metric
    where: dict[str, Any]
    """What sets it apart from the rest."""
    within: dict[str, Any]
    """The keys that it shares with the rest."""
    n: int
    value: float
    low: float | None
    high: float | None
    rest: float
    p: float
    peers: int = 0
    """If it is a group: the number of other groups, of whose values `rest` is the median."""
    peer: dict[str, Any] = field(default_factory=dict)
    """The other group, if there is just one."""

    @property
    def identity(self) -> tuple[str, frozenset[tuple[str, str]]]:
        keys = self.within | self.where
        return self.metric.name, frozenset((key, repr(value)) for key, value in keys.items())

    @property
    def severity(self) -> float:
        """How far the kinder end of its interval is from the rest, on a scale for any metric."""
        end = self.high if self.metric.higher_is_better else self.low
        end = self.value if end is None else end
        width = self.metric.range[1] - self.metric.range[0]
        scale = width if math.isfinite(width) else max(abs(end), abs(self.rest))
        return _shortfall(self.metric, end, self.rest) / (scale or 1)


@dataclass(frozen=True, eq=False)
class WeakSpots:
    metrics: list[str]
    """Those that were searched."""
    significant: list[Spot]
    others: list[Spot]
    obstacles: list[str]
    """Why a search could not be made."""

    @cached_property
    def problems(self) -> list[list[Spot]]:
        """The significant spots, gathered by what they have in common, the gravest first.

        A segment that is bad in four weeks is one problem, and not four bad weeks as well.
        """
        alike = defaultdict(list)
        for spot in self.significant:
            alike[spot.metric.name, repr(spot.where), repr(spot.within.get("model"))].append(spot)
        found, covered = [], set[object]()
        for spots in sorted(alike.values(), key=lambda spots: -len(spots)):
            if not covered >= {spot.identity for spot in spots}:
                found.append(spots)
                covered |= {spot.identity for spot in spots}
        return sorted(found, key=lambda spots: -spots[0].severity)

    def table(self) -> pl.DataFrame:
        rows = []
        for s in (spot for spots in self.problems for spot in spots):
            place = group_text(s.where), group_text(s.within), s.metric.name
            rows.append((*place, s.n, s.value, s.low, s.high, s.rest, s.p))
        texts = dict.fromkeys(("slice", "within", "metric"), pl.String)
        numbers = dict.fromkeys(
            ("value", "ci_low", "ci_high", "rest_value", "p_adjusted"), pl.Float64
        )
        return pl.DataFrame(rows, {**texts, "n": pl.Int64, **numbers}, orient="row")


def find_weak_spots(study: Study) -> WeakSpots:
    keys = [key for key in study.group_keys[study.has_models :] if key not in study.totals]
    sliced = [*study.totals, *study.feature_names]
    if not (keys or sliced) or study.groups.is_empty():
        return WeakSpots([], [], [], [])
    metrics, spots, obstacles, searched = _searchable(study), [], [], []
    if study.has_aggregates:
        metrics, obstacles = [], ["an input aggregates over its group. Add it as a column first."]
    elif not metrics:
        obstacles = ["no metric here has both an interval and a better direction."]
    searches = [_Search(study, metric) for metric in metrics]
    runs = [(s.metric, partial(s.of_key, key)) for s in searches for key in keys]
    for search in searches if sliced else ():
        if search.is_sliceable:
            runs.append((search.metric, partial(search.of_slices, sliced)))
        else:
            runs += [(search.metric, partial(search.of_key, key)) for key in study.totals]
    if study.feature_names and searches and not any(s.is_sliceable for s in searches):
        obstacles.append(f"{option('features')} needs a metric of single labels, or a mean loss.")
    for metric, run in runs:
        try:
            spots += list(run())
            searched.append(metric.name)
        except MetricsError as error:
            obstacles.append(str(error).replace(KEY, ""))
    if study.is_comparison:
        candidates = set(study.table["model"].to_list())
        spots = [spot for spot in spots if spot.within["model"] in candidates]
    # Each search has made Holm's adjustment. Bonferroni's covers the several searches.
    spots = [replace(spot, p=min(1.0, spot.p * len(searched))) for spot in spots]
    alpha = 1 - study.level
    return WeakSpots(
        list(dict.fromkeys(searched)),
        sorted((spot for spot in spots if spot.p < alpha), key=lambda spot: -spot.severity),
        sorted((s for s in spots if s.p >= alpha), key=lambda spot: (spot.p, -spot.severity)),
        list(dict.fromkeys(obstacles)),
    )


def _searchable(study: Study) -> list[Metric]:
    metrics = [
        metric
        for metric in dict.fromkeys([*study.headlines, *study.metrics.values()])
        if metric.better and f"{metric.name}_low" in study.groups.columns and not metric.is_total
    ]
    if study.has_defaults:
        # Precision and F1 also fall where positives are rare, which is no fault of the model.
        steady = ("recall", "fpr") if "recall" in study.metrics else ("accuracy",)
        wanted = {*steady, *study.ruled}
        metrics = [m for m in metrics if m.name in wanted or not m.is_built_in] or metrics
    return metrics[:_MOST_METRICS]


def _shortfall(metric: Metric, value: float, rest: float) -> float:
    return rest - value if metric.higher_is_better else value - rest


def _keys_of(row: dict[str, Any], keys: Sequence[str]) -> dict[str, Any]:
    return {key: row[KEY + key] for key in keys}


@dataclass(frozen=True, eq=False)
class _Search:
    study: Study
    metric: Metric

    @property
    def is_sliceable(self) -> bool:
        if "per" in self.study.options:
            return True
        return isinstance(self.metric, LabelMetric | Loss) and not self.study.has_lists

    def _source(self) -> tuple[Source, Metric]:
        """What to test, and by which metric. With `per=` that is the mean of the units' values."""
        study, metric = self.study, self.metric
        if (units := study.units) is None:
            return study.source_for([metric]), metric
        if units.select(*(KEY + key for key in study.group_keys), "unit").is_duplicated().any():
            raise OptionError(f"a feature or cluster varies within a unit of {option('per')}.")
        options = {"truth": metric.name, "predicted": metric.name, "interval": study.level}
        options |= {"cluster": "cluster"} if "cluster" in study.options else {}

        @loss(better=metric.better, range=metric.range)
        def mean(_: pl.Expr, value: pl.Expr) -> pl.Expr:
            return value

        return source_of(units.drop("n"), options), resolve(mean)

    def _slices(self, features: Sequence[str], held: Sequence[str], top: int) -> pl.DataFrame:
        source, metric = self._source()
        columns = [source.columns[name] for name in features]
        return source.call(
            "worst_slices", held, features=columns, metric=metric, min_rows=FEWEST_ROWS, top=top
        )

    def of_slices(self, features: Sequence[str]) -> Iterator[Spot]:
        held = [key for key in self.study.group_keys if key not in features]
        for row in self._slices(features, held, _MOST_SLICES).iter_rows(named=True):
            where = {c["feature"].removeprefix(KEY): c["value"] for c in row["conditions"]}
            facts = (
                row[n] for n in ("n", "value", "ci_low", "ci_high", "rest_value", "p_adjusted")
            )
            yield Spot(self.metric, where, _keys_of(row, held), *facts)

    def of_key(self, key: str) -> Iterator[Spot]:
        """Each group against those that differ from it in this key alone."""
        values = self.study.without_totals(self.study.groups)[key].unique()
        is_plain = not values.dtype.is_nested() and values.dtype not in (pl.Duration, pl.Binary)
        is_plain &= len(values) <= MOST_FEATURE_VALUES
        if not (self.is_sliceable and is_plain) or self.study.options.get("unanswered") == "wrong":
            yield from self._against_largest(key)
            return
        held, peers = [other for other in self.study.group_keys if other != key], self._peers(key)
        value_of = dict(zip(values.cast(pl.String), values.to_list(), strict=True))
        for row in self._slices([key], held, MOST_FEATURE_VALUES).iter_rows(named=True):
            within, own = _keys_of(row, held), value_of[row["conditions"][0]["value"]]
            others = [g for g in peers[repr(within)] if repr(g[key]) != repr(own)]
            rest = median([group[self.metric.name] for group in others] or [row["value"]])
            if _shortfall(self.metric, row["value"], rest) > 0:
                peer = {key: others[0][key]} if len(others) == 1 else {}
                (group,) = (g for g in peers[repr(within)] if repr(g[key]) == repr(own))
                facts = [
                    row["n"],
                    *(group[self.metric.name + end] for end in ("", "_low", "_high")),
                ]
                facts += [rest, row["p_adjusted"], len(others), peer]
                yield Spot(self.metric, {key: own}, within, *facts)

    def _peers(self, key: str) -> dict[str, list[dict[str, Any]]]:
        """The groups whose value is defined, under the text of their other keys."""
        study, found = self.study, defaultdict(list)
        for row in study.without_totals(study.groups).drop_nulls(self.metric.name).to_dicts():
            found[repr({k: row[k] for k in study.group_keys if k != key})].append(row)
        return found

    def _against_largest(self, key: str) -> Iterator[Spot]:
        """For what `worst_slices` does not take: a ranking, many groups, unanswered rows."""
        source, metric = self._source()
        held, name = [other for other in self.study.group_keys if other != key], self.metric.name
        tested = source.call("disparity", held, group=source.columns[key], metrics=[metric])
        groups = {
            (within, repr(group[key])): group
            for within, peers in self._peers(key).items()
            for group in peers
        }
        seen = set()
        for row in tested.drop_nulls("p_adjusted").sort("p_value").iter_rows(named=True):
            within = _keys_of(row, held)
            sides = [(repr(within), repr(row[side])) for side in (KEY + key, "reference")]
            if _shortfall(self.metric, row["value"], row["reference_value"]) < 0:
                sides.reverse()
            if row["difference"] and sides[0] not in seen and set(sides) <= groups.keys():
                seen.add(sides[0])
                worse, better = (groups[side] for side in sides)
                facts = [worse[column] for column in ("n", name, f"{name}_low", f"{name}_high")]
                facts += [better[name], row["p_adjusted"], 1, {key: better[key]}]
                yield Spot(self.metric, {key: worse[key]}, within, *facts)
