"""The verb `compare`."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from typing import get_args

import polars as pl

from polars_metrics._core.arrays import Array, np, sum_by
from polars_metrics._core.columns import IntoColumn, to_expr
from polars_metrics._core.errors import OptionError
from polars_metrics._core.groups import Groups
from polars_metrics._core.options import (
    Average,
    Bins,
    Breakdown,
    Label,
    Options,
    Thresholds,
    Unanswered,
    one_of,
)
from polars_metrics._core.wording import option, setting
from polars_metrics._engine import pairings
from polars_metrics._engine.breakdown import COUNTED_AS, broken_down, metrics_of
from polars_metrics._engine.call import Call, Source
from polars_metrics._engine.contrasts import Pairs, Samples, Together, by_metric
from polars_metrics._engine.model_columns import MODEL, Predictions
from polars_metrics._engine.opening import By, as_list, open_call
from polars_metrics._engine.planning import family_of
from polars_metrics._engine.result import MATRIX, Result, verdicts
from polars_metrics._engine.selection import (
    Wanted,
    has_interval,
    in_a_list,
    listed,
    needs_truth,
    select,
)
from polars_metrics._engine.thresholds import THRESHOLD
from polars_metrics._engine.totals import Totals, flag_of
from polars_metrics._engine.verb import Plan, verb
from polars_metrics._families.labels.counts import Counts
from polars_metrics._families.metric import Metric
from polars_metrics._families.outcomes import as_column, floats
from polars_metrics._inference.conclusions import Conclusion
from polars_metrics._inference.tests import holm
from polars_metrics._inputs.observations import UNIT
from polars_metrics._tally import stored

_COLUMNS = (
    *("metric", "n", "n_unpaired", "baseline_value", "candidate_value", "difference"),
    *("ci_low", "ci_high", "p_value", "p_adjusted"),
    *("n_baseline", "n_candidate", "n_missing", "missing_share"),
)
_OVERALL = tuple(
    f"overall_{name}" for name in ("baseline_value", "difference", "ci_low", "ci_high", "p_value")
)


@verb
def compare(
    frame: Source,
    truth: IntoColumn | None = None,
    predicted: Predictions | None = None,
    *,
    model: IntoColumn | None = None,
    baseline: object,
    on: By = None,
    by: By = None,
    totals: Totals = None,
    per: IntoColumn | None = None,
    cluster: IntoColumn | None = None,
    breakdown: Breakdown | None = None,
    metrics: Wanted = None,
    score: Predictions | None = None,
    bins: Bins | None = None,
    interval: float = 0.95,
    positive: Label | None = None,
    threshold: Thresholds | None = None,
    average: Average | None = None,
    labels: Iterable[Label] | None = None,
    weight: IntoColumn | None = None,
    count: IntoColumn | None = None,
    unanswered: Unanswered = "drop",
    zero_division: float | None = None,
    fp_cost: float | IntoColumn | None = None,
    fn_cost: float | IntoColumn | None = None,
    n_features: int | None = None,
) -> Plan:
    """One row for each group, candidate model and metric: does it differ from the baseline?

    The columns are the keys, `model, metric, n, n_unpaired, baseline_value, candidate_value,
    difference, ci_low, ci_high, p_value, p_adjusted, n_baseline, n_candidate, n_missing,
    missing_share`, and with binned scores `max_error, p_if_worst`. `difference` is candidate minus
    baseline. `p_adjusted` is Holm's, over all the rows of the result.

    `verdict` is "better" or "worse" where `p_adjusted` is significant at the `level`, and otherwise
    "unclear". The columns `overall_baseline_value`, `overall_difference`, `overall_ci_low`,
    `overall_ci_high` and `overall_p_value` test all groups together, for the gate.

    `breakdown="class"` adds the key `label` after `model`, and compares each class against the
    rest: by default its `recall`, `precision` and `f1`. `breakdown="confusion"` adds `truth` and
    `predicted` for each kind of error that either model makes, and compares its `share` of the true
    class. `n` then counts the rows of the true class, and `labels=` chooses the true classes.

    The models are the values of `model`, or else the columns that `predicted` lists. Those are
    paired by row.

    Examples
    --------
    >>> df = pl.DataFrame({"m": ["old"] * 8 + ["new"] * 8, "id": [*range(8)] * 2, "y": 1})
    >>> df = df.with_columns(p=(pl.col("m") == "new") | (pl.col("id") < 2))
    >>> result = pm.compare(df, "y", "p", model="m", baseline="old", on="id", metrics=["recall"])
    >>> result.select("model", "difference", "verdict").rows()
    [('new', 0.75, 'better')]
    """
    options = Options.of(
        positive=positive,
        thresholds=threshold,
        labels=labels,
        weight=weight,
        count=count,
        unanswered=unanswered,
        zero_division=zero_division,
        bins=bins,
        interval=interval,
        prices={"fp_cost": fp_cost, "fn_cost": fn_cost},
    )
    if options.interval is None or baseline is None:
        raise OptionError(
            f"compare needs a {option('baseline')} and an {option('interval')} that are not None."
        )
    one_of("breakdown", breakdown, (None, *get_args(Breakdown)))
    is_stored = predicted is None and score is None
    ids = _ids(on, options, is_stored=is_stored, has_units=per is not None)
    sides = [] if model is None else [to_expr(model, "model")]
    metrics = in_a_list(metrics)
    call = open_call(
        frame,
        truth,
        predicted,
        by,
        options,
        score,
        extras=ids,
        sides=sides,
        totals=totals,
        cluster=cluster,
        per=per,
        needs_truth=needs_truth(metrics),
    )
    call = _with_model_key(call, has_units=per is not None)
    keywords = {"fp_cost": fp_cost, "fn_cost": fn_cost, "n_features": n_features}
    chosen: Sequence[Metric]
    if breakdown is not None:
        chosen = metrics_of(call, breakdown, metrics, {"average": average, **keywords})
    elif per is not None:
        chosen = select(call.observations, metrics, average, keywords, demands_intervals=False)
        chosen = [m for m in chosen if metrics or m.name not in Counts._fields]
    else:
        chosen = select(call.observations, metrics, average, keywords)
        chosen = [metric for metric in chosen if has_interval(call.observations, metric)]
    if MATRIX in (listed(metrics) or ()):
        raise OptionError(f"{MATRIX} has no test. See {setting('breakdown', 'confusion')}.")
    for metric in chosen if _pairing(call) is pairings.as_samples else ():
        metric.require_rate()
    return Plan(
        call, lambda call: _compare(call, chosen, baseline, breakdown), groups_are_apart=False
    )


def _compare(
    call: Call, metrics: Sequence[Metric], baseline: object, breakdown: Breakdown | None
) -> Result:
    level, (key,) = call.options.interval, call.sides
    assert level is not None
    compared = _pairing(call)(call, [COUNTED_AS] if breakdown else metrics, baseline)
    is_group = np.ones(len(compared.keys), bool)
    candidates = Groups((key,))
    if THRESHOLD in call.names or call.observations.is_stored:
        # Each threshold has all the rows, so they are no groups that could be tested together.
        candidates = candidates.also(*(k for k in call.names if call.names[k] == stored.THRESHOLD))
    for total in call.totals:
        is_group &= ~compared.keys[flag_of(total)].to_numpy()
    together = Together(candidates.numbered(compared.keys)[1], is_group)
    own_keys, order = list[str](), list[pl.Expr]()
    if breakdown is not None:
        compared, together, own_keys, order = broken_down(
            call, compared, together, metrics, breakdown
        )
    keys, sides = compared.keys, compared.sides()
    columns = {
        m: _columns(m, sides[m.name], level, together, len(keys)) | compared.sizes[m.name]._asdict()
        for m in metrics
    }
    table = by_metric(keys, columns)
    table = table.with_columns(
        p_adjusted=as_column(holm(floats(table["p_value"]))),
        p_if_worst=as_column(holm(floats(table["p_if_worst"]))),
        level=level,
    )
    judged = pl.col("difference"), pl.col("p_adjusted"), level, pl.col("higher is better")
    is_binned = any(family_of(metric, call.observations).is_approximate for metric in metrics)
    names = [*own_keys, *_COLUMNS, *(["n_clusters"] if call.observations.is_clustered else [])]
    names += [*(["max_error", "p_if_worst"] if is_binned else []), "verdict", "level", *_OVERALL]
    names += ["overall_p_if_worst"] if is_binned else []
    outer = {ours: name for ours, name in call.names.items() if ours not in candidates.keys}
    last = {ours: call.names[ours] for ours in candidates.keys} | {key: "model"}
    call = replace(call, names=outer | last)
    shown = {name: pl.col(name) for name in names} | {"verdict": verdicts(*judged)}
    finished = call.finish(table, shown, [*order, pl.col("metric's place")])
    return call.result("compare", finished, *own_keys, "metric", metrics=metrics)


def _pairing(call: Call) -> Callable[[Call, Sequence[Metric], object], pairings.Compared]:
    if UNIT in call.observations.columns:
        return pairings.by_unit
    if call.extras:
        return pairings.by_id
    return pairings.as_samples if call.models is None else pairings.by_row


def _columns(
    metric: Metric, sides: Samples | Pairs, level: float, together: Together, rows: int
) -> dict[str, Array]:
    """One metric's columns, for the first `rows` of the sides."""
    (old, new), (own, clusters) = sides.values, sides.concluded(level)
    into, results = together.into, int(together.into.max(initial=-1)) + 1
    # A total is no further group, and a group without a test has nothing to add.
    is_in = together.is_group & ~np.isnan(own.p_value)
    groups = sum_by(into, is_in, results)
    overall = [sum_by(into[is_in], part[is_in], results) / groups for part in own]
    if (groups > 1).any():
        overall = list(np.where(groups > 1, sides.overall(level, into, is_in, results), overall))
    whole = Conclusion(*(part[into] for part in overall))
    found = {"baseline_value": old, "candidate_value": new, "difference": new - old}
    found |= {
        "ci_low": own.low,
        "ci_high": own.high,
        "p_value": own.p_value,
        "max_error": own.max_error,
    }
    found |= dict(zip(_OVERALL, whole, strict=False))
    for name, each in (("p_if_worst", own), ("overall_p_if_worst", whole)):
        found[name] = each.p_if_lowest if metric.higher_is_better else each.p_if_highest
    if clusters is not None:
        found["n_clusters"] = clusters
    return {name: values[:rows] for name, values in found.items()}


def _ids(on: By, options: Options, *, is_stored: bool, has_units: bool) -> list[pl.Expr]:
    if on is None:
        return []
    problem = None
    if not (ids := as_list(on, "on")):
        problem = "is empty. Name the id, or leave it out for independent samples"
    elif has_units:
        problem = f"cannot apply with {option('per')}, which pairs the models by unit. Drop it"
    elif is_stored:
        problem = "pairs rows, which a tally lacks. Pass the rows, or leave it out"
    if problem:
        raise OptionError(f"{option('on')} {problem}.")
    return ids


def _with_model_key(call: Call, *, has_units: bool) -> Call:
    """The call, with the one key that names the model as its side."""
    if len(call.sides) + (call.models is not None) != 1 or (call.models and call.extras):
        raise OptionError(
            f"compare needs either {option('model')}, one column that names each row's model, or "
            f"a column for each model in {option('predicted')}. Those are paired by row, and so "
            f"take no {option('on')}."
        )
    if call.options.bins is not None and (call.extras or call.models) and not has_units:
        raise OptionError(
            f"{option('bins')} cannot apply to paired rows, as with {option('on')}, whose exact "
            "scores are ranked. Drop it."
        )
    return replace(call, sides=(MODEL,)) if call.models else call
