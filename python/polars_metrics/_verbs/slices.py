"""The verb `worst_slices`."""

from collections.abc import Iterable

import polars as pl

from polars_metrics._core.arrays import Array
from polars_metrics._core.columns import Column, IntoColumn, is_text
from polars_metrics._core.errors import DtypeError, OptionError
from polars_metrics._core.groups import GROUP
from polars_metrics._core.limits import require_small_search
from polars_metrics._core.options import Label, Options, Threshold, whole
from polars_metrics._core.scope import field
from polars_metrics._core.wording import advice, as_given, option
from polars_metrics._engine.call import Call, Source
from polars_metrics._engine.model_columns import Predictions
from polars_metrics._engine.opening import By, as_list, open_call
from polars_metrics._engine.planning import family_of
from polars_metrics._engine.result import Result
from polars_metrics._engine.selection import has_interval, select
from polars_metrics._engine.verb import Plan, verb
from polars_metrics._families.family import CountedFamily
from polars_metrics._families.labels.metric import LabelMetric
from polars_metrics._families.losses.metric import StatisticMetric
from polars_metrics._families.losses.statistics import Mean, RowCount
from polars_metrics._families.metric import Metric
from polars_metrics._inputs.aligning import in_group
from polars_metrics._inputs.observations import CLUSTER
from polars_metrics._metrics.names import metric_named, resolve
from polars_metrics._metrics.signatures import IntoMetric
from polars_metrics._tally.measures import Count, Sum
from polars_metrics._tally.tally import Spec, Tally
from polars_metrics._verbs.slice_cells import Slices, sliced
from polars_metrics._verbs.slice_tests import Search

_COLUMNS = ("n", "value", "ci_low", "ci_high", "rest_value", "p_value", "p_adjusted", "n_clusters")


@verb
def worst_slices(
    frame: Source,
    truth: IntoColumn | None = None,
    predicted: Predictions | None = None,
    *,
    features: By,
    metric: IntoMetric = "recall",
    depth: int = 2,
    min_rows: int = 30,
    top: int = 10,
    by: By = None,
    interval: float = 0.95,
    cluster: IntoColumn | None = None,
    positive: Label | None = None,
    threshold: Threshold | None = None,
    labels: Iterable[Label] | None = None,
    weight: IntoColumn | None = None,
    count: IntoColumn | None = None,
) -> Plan:
    """The slices where a metric is worst, by evidence: up to `top` rows for each group.

    The columns are the keys, `slice, conditions, n, value, ci_low, ci_high, rest_value, p_value,
    p_adjusted`. Each slice is tested against the rest of its group, and `p_adjusted` covers every
    slice searched. A slice that says nothing beyond a broader one is left out.

    Examples
    --------
    >>> df = pl.DataFrame({"phone": ["old", "new"] * 40, "y": 1})
    >>> df = df.with_columns(p=pl.col("phone") == "new")
    >>> pm.worst_slices(df, "y", "p", features=["phone"]).select("slice", "value").rows()
    [('phone = old', 0.0)]
    """
    depth, min_rows, top = (
        whole("depth", depth, 1),
        whole("min_rows", min_rows),
        whole("top", top, 1),
    )
    options = Options.of(
        positive=positive,
        threshold=threshold,
        labels=labels,
        weight=weight,
        count=count,
        interval=interval,
    )
    keys = as_list(by, "by")
    features = [
        in_group(feature, keys) for feature in as_list(features, f"each of {option('features')}")
    ]
    call = open_call(frame, truth, predicted, keys, options, extras=features, cluster=cluster)
    if not call.extras or options.interval is None:
        raise OptionError(
            advice(
                "worst_slices needs one or more features=, and an interval=.",
                "worst-slices needs one or more --feature, and an --interval.",
            )
        )
    chosen, depth = _metric(call, metric), min(depth, len(call.extras))
    require_small_search(len(call.extras), depth)
    return Plan(
        call, lambda call: _search(call, chosen, depth, min_rows, top), groups_are_apart=False
    )


def _search(call: Call, chosen: Metric, depth: int, min_rows: int, top: int) -> Result:
    family, observations = chosen.family, call.observations
    assert isinstance(family, CountedFamily)
    tally = _count(call, family.spec([chosen], observations), chosen)
    tally = tally.only(name for name, m in tally.measures.items() if isinstance(m, Count | Sum))
    # This checks each group's labels, also those that lie in no slice that is large enough.
    of_groups = tally.keeping(*(n for n in tally.dimensions if n not in (*call.extras, CLUSTER)))
    family.results(of_groups, [chosen], observations.without_estimates())

    slices = sliced(tally, call.extras, depth, min_rows)
    worse = Search(slices, chosen, observations).worse(min_rows)
    worse = worse.with_columns(pl.Series(GROUP, slices.group[worse["slice"].to_numpy()]))
    ranked = worse.sort(-pl.col("evidence"), -pl.col("gap"), "slice")
    ranked = ranked.filter(pl.int_range(pl.len()).over(GROUP) < top)
    columns = _described(slices, ranked["slice"].to_numpy())
    columns |= {name: ranked[name] for name in _COLUMNS if name in ranked}
    groups = pl.DataFrame([key.gather(ranked[GROUP]) for key in slices.groups])
    table = call.table(groups, columns, [pl.int_range(len(ranked), eager=True)])
    return call.result("worst_slices", table, "slice", metrics=[chosen])


def _metric(call: Call, wanted: IntoMetric) -> Metric:
    observations = call.observations
    declared = metric_named(wanted) if isinstance(wanted, str) else None
    metric = declared if declared and declared.interval is None else resolve(wanted)
    is_counted = (
        isinstance(metric.family, CountedFamily)
        and family_of(metric, observations) is metric.family
    )
    # The rest of a group is the whole less the slice, which only sums allow.
    is_summed = not isinstance(metric, StatisticMetric) or all(
        isinstance(statistic, Mean | RowCount) for statistic in metric.statistics()
    )
    if not (is_counted and is_summed and has_interval(observations, metric) and metric.better):
        raise OptionError(
            f"{as_given('metric', metric.name)} must be a metric of labels or a mean loss that has "
            "an interval and a better direction, such as "
            + advice('"recall", "f1_macro" or "mae".', "recall, f1_macro or mae.")
        )
    truth, needs_two = (
        observations.column("truth"),
        isinstance(metric, LabelMetric) and metric.needs_two_classes,
    )
    if needs_two and call.options.positive is None and is_text(truth.dtype):
        raise DtypeError(
            f"{truth.name} holds text labels, so {metric.name} needs "
            f"{option('positive')}. For many classes, search by a metric such as "
            + advice('"accuracy" or "recall_macro".', "accuracy or recall_macro.")
        )
    metric.require_rate()
    return select(observations, [metric])[0]


def _count(call: Call, spec: Spec, metric: Metric) -> Tally:
    """The one pass over the rows, with every feature as a dimension."""
    schema = call.backend.schema
    for key, name in call.extras.items():
        if schema[key].is_nested():
            raise DtypeError(
                f"the feature {name!r} is {schema[key]}. "
                + advice(
                    "Use one value for each row.",
                    "Derive one value for each row, as with --column 'NAME=tags[1]'.",
                )
            )
    features = {key: Column(pl.col(key), schema[key], name) for key, name in call.extras.items()}
    if CLUSTER in call.observations.columns:
        features[CLUSTER] = call.observations.columns[CLUSTER]
    return call.count(Spec(features) | spec, metric.name)


def _described(slices: Slices, chosen: Array) -> dict[str, pl.Series]:
    values = slices.values.select(pl.struct("feature", "value")).to_series()
    places = [pl.Series(each).replace(-1, None) for each in slices.conditions[chosen].T]
    frame = pl.DataFrame({str(n): values.gather(each) for n, each in enumerate(places)})
    conditions = pl.list(frame.columns).list.drop_nulls()
    text = field("feature") + (" = " + field("value")).fill_null(" is null")
    named = frame.select(slice=conditions.list.eval(text).list.join(" & "), conditions=conditions)
    return named.to_dict()
