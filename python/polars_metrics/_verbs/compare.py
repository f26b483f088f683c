"""The verb `compare`."""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from typing import TypeAlias

import polars as pl

from polars_metrics._core.checks import GroupCheck
from polars_metrics._core.columns import IntoColumn, to_expr
from polars_metrics._core.errors import DtypeError, OptionError
from polars_metrics._core.groups import Groups
from polars_metrics._core.options import (
    Average,
    Bins,
    Label,
    Options,
    Threshold,
    Unanswered,
)
from polars_metrics._core.scope import Fields, defined
from polars_metrics._core.wording import advice, as_given, option
from polars_metrics._engine.call import Call, Source
from polars_metrics._engine.contrasts import (
    Contrast,
    concluded,
    every_row,
    metric_order,
    missing_share,
    rows_used,
)
from polars_metrics._engine.model_columns import MODEL, Predictions
from polars_metrics._engine.opening import By, as_list, open_call
from polars_metrics._engine.planning import (
    family_of,
    is_clustered,
    metric_table,
    paired_table,
)
from polars_metrics._engine.result import Result
from polars_metrics._engine.selection import (
    Wanted,
    has_interval,
    select,
)
from polars_metrics._engine.totals import Totals
from polars_metrics._engine.units import UNIT, over_units
from polars_metrics._engine.verb import Plan, verb
from polars_metrics._families.family import Outcome, PairedOutcome
from polars_metrics._families.labels.counts import Counts
from polars_metrics._families.metric import Metric
from polars_metrics._families.units import UnitMean, lacking_examples, left_out
from polars_metrics._inference.clusters import clusters_moved
from polars_metrics._inference.conclusions import of_pairs, of_samples
from polars_metrics._inference.differences import SIDES
from polars_metrics._inference.distributions import normal_quantile
from polars_metrics._inference.estimate import Estimate
from polars_metrics._inference.tests import with_holm
from polars_metrics._inputs.label_sets import is_multilabel

_COLUMNS = (
    *("metric", "n", "n_unpaired", "baseline_value", "candidate_value", "difference"),
    *("ci_low", "ci_high", "p_value", "p_adjusted"),
    *("n_baseline", "n_candidate", "n_missing", "missing_share"),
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
    metrics: Wanted = None,
    score: Predictions | None = None,
    bins: Bins | None = None,
    interval: float = 0.95,
    positive: Label | None = None,
    threshold: Threshold | None = None,
    average: Average | None = None,
    labels: Iterable[Label] | None = None,
    weight: IntoColumn | None = None,
    count: IntoColumn | None = None,
    unanswered: Unanswered = "drop",
    zero_division: float | None = None,
) -> Plan:
    """One row for each group, candidate model and metric: does it differ from the baseline?

    The columns are the keys, `model, metric, n, n_unpaired, baseline_value, candidate_value,
    difference, ci_low, ci_high, p_value, p_adjusted, n_baseline, n_candidate, n_missing,
    missing_share`, and with binned scores `max_error, p_if_worst`. `difference` is candidate minus
    baseline. `p_adjusted` is Holm's, over all the rows of the result.

    The models are the values of `model`, or else the columns that `predicted` lists. Those are
    paired by row.

    Examples
    --------
    >>> df = pl.DataFrame({"m": ["old"] * 8 + ["new"] * 8, "id": [*range(8)] * 2, "y": 1})
    >>> df = df.with_columns(p=(pl.col("m") == "new") | (pl.col("id") < 2))
    >>> result = pm.compare(df, "y", "p", model="m", baseline="old", on="id", metrics=["recall"])
    >>> result.select("model", "difference", "p_value").rows()
    [('new', 0.75, 0.03125)]
    """
    options = Options.of(
        positive=positive,
        threshold=threshold,
        labels=labels,
        weight=weight,
        count=count,
        unanswered=unanswered,
        zero_division=zero_division,
        bins=bins,
        interval=interval,
    )
    if options.interval is None or baseline is None:
        raise OptionError(
            f"compare needs a {option('baseline')} and an {option('interval')} that are not None."
        )
    ids = _ids(on, options, is_stored=truth is None, has_units=per is not None)
    sides = [] if model is None else [to_expr(model, "model")]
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
    )
    call = _with_model_key(call, has_units=per is not None)
    if per is not None:
        chosen = select(call.observations, metrics, average, demands_intervals=False)
        chosen = [m for m in chosen if metrics or m.name not in Counts._fields]
    elif is_multilabel(call.observations.reading("predicted")):
        raise DtypeError("compare has no test for lists of labels. Compare one label at a time.")
    else:
        chosen = select(call.observations, metrics, average)
        chosen = [metric for metric in chosen if has_interval(call.observations, metric)]
    return Plan(call, lambda call: _compare(call, chosen, baseline), groups_are_apart=False)


def _compare(call: Call, chosen: list[Metric], baseline: object) -> Result:
    options, cluster = call.options, call.observations.columns.get("cluster")
    if UNIT in call.observations.columns:
        call, chosen = over_units(call, chosen, to_pair=True)
        call = replace(call, extras={UNIT: "the units"})
    compared = _by_id if call.extras else _as_samples if call.models is None else _by_row
    wide, rows = compared(call, chosen, baseline)
    further = ["n_clusters"] * (cluster is not None)
    z = normal_quantile(options.interval)
    result = concluded(wide, [*call.groups.keys, *further], dict(zip(chosen, rows, strict=True)), z)
    if any(family_of(metric, call.observations).is_approximate for metric in chosen):
        result, further = (
            with_holm(result, "p_worst", "p_if_worst"),
            [*further, "max_error", "p_if_worst"],
        )
    (key,) = call.sides
    names = {ours: name for ours, name in call.names.items() if ours != key} | {key: "model"}
    columns = {name: pl.col(name) for name in (*_COLUMNS, *further)}
    call = replace(call, names=names)
    table = call.finish(with_holm(result), columns, [metric_order(chosen)])
    return call.result("compare", table, "metric", metrics=chosen)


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


Compared: TypeAlias = tuple[pl.DataFrame, list[Fields]]
"""A row for each group and candidate, and for each metric the fields of its own result."""


def _as_samples(call: Call, metrics: Sequence[Metric], baseline: object) -> Compared:
    for metric in metrics:
        metric.require_rate()
    measured = metric_table(call, metrics)
    measured = measured._replace(table=(measured.table))
    wide = _contrast(call, measured.table, baseline).of_estimates(measured, metrics)
    rows = []
    for metric in metrics:
        base, other = (Estimate.read(metric.name, f" {side}") for side in SIDES)
        used, every = rows_used(metric), every_row()
        values = {f"{side}_value": Outcome.read(metric.name, f" {side}").shown for side in SIDES}
        sizes = {
            "n": used[0] + used[1],
            "n_unpaired": pl.lit(0, pl.Int64),
            "n_baseline": used[0],
            "n_candidate": used[1],
            "n_missing": every[0] + every[1] - used[0] - used[1],
            "missing_share": missing_share(metric),
        }
        rows.append(of_samples(metric.scale, base, other) | values | sizes)
    return wide, rows


def _by_row(call: Call, metrics: Sequence[Metric], baseline: object) -> Compared:
    """Each row has every model's prediction, so one pass gives the pairs and each model's rows."""
    assert call.models is not None
    pairs = replace(call, backend=call.models.paired(baseline, call.observations.columns))
    rows = []
    for metric in metrics:
        outcome = PairedOutcome.read(metric.name)
        used = [outcome.baseline_rows, outcome.candidate_rows]
        rows.append(_paired_row(call, metric, used, pl.col("joined")))
    return paired_table(pairs, metrics).table, rows


def _by_id(call: Call, metrics: Sequence[Metric], baseline: object) -> Compared:
    (key,) = call.sides
    call = replace(call, backend=call.backend.rereadable())
    # This also checks the rows that have no partner.
    sizes = metric_table(replace(call, observations=call.observations.without_estimates()), metrics)
    own = [Outcome.read(metric.name).used for metric in metrics]
    own += [left_out(metric) for metric in metrics if isinstance(metric, UnitMean)]
    by_model = sizes.table.select(*call.groups.keys, "n", "n_missing", *own)
    model_last = Groups((*(other for other in call.row_groups.keys if other != key), key))
    is_baseline = call.is_value(key, "baseline", baseline)
    pairs = call.backend.paired(model_last, list(call.extras), is_baseline, _repeated(call))
    wide = call.groups.join(
        _contrast(call, by_model, baseline).side_by_side(by_model),
        paired_table(replace(call, backend=pairs), metrics).table,
    )
    examples = pl.sum_horizontal(every_row()) - pl.col("joined").fill_null(0)
    return wide, [_paired_row(call, metric, rows_used(metric), examples) for metric in metrics]


def _paired_row(call: Call, metric: Metric, used: list[pl.Expr], examples: pl.Expr) -> Fields:
    outcome = PairedOutcome.read(metric.name)
    differing, exact_p = outcome.differing, outcome.exact_p
    if is_clustered(call.observations):
        # McNemar's test takes pairs to be independent.
        differing = pl.min_horizontal(differing, clusters_moved(metric.name).replace(0, None))
        exact_p = pl.lit(None, pl.Float64)
    n = outcome.pairs.fill_null(0)
    unpaired = used[0] + used[1] - 2 * n
    missing, share = examples - n - unpaired, defined((examples - n) / examples)
    if isinstance(metric, UnitMean):
        # A unit that is undefined for both models is skipped, as in `evaluate`. Rows are not.
        lacking, lacking_share = lacking_examples(metric)
        missing = lacking + pl.max_horizontal(f"n_missing {side}" for side in SIDES)
        shares = defined(unpaired / (n + unpaired)), missing_share(metric), lacking_share
        share = pl.max_horizontal(shares)
    return of_pairs(metric.scale, Estimate.read(metric.name), differing, exact_p) | {
        "baseline_value": outcome.baseline,
        "candidate_value": outcome.candidate,
        "n": n,
        "n_unpaired": unpaired,
        "n_baseline": used[0],
        "n_candidate": used[1],
        "n_missing": missing,
        "missing_share": share,
    }


def _repeated(call: Call) -> str:
    return (
        f"an id in {' and '.join(map(repr, call.extras.values()))} is repeated within a model. "
        + advice(
            "Drop the repeats, or name in on= all",
            "Leave the repeats out with --where, or name with --on all",
        )
        + " the columns that identify an example."
    )


def _contrast(call: Call, by_model: pl.DataFrame, baseline: object) -> Contrast:
    """Every candidate against the baseline in every group, also where one of them has no rows."""
    (key,) = call.sides
    model, name = pl.col(key), call.names[key]
    is_baseline = call.is_value(key, "baseline", baseline)
    text = model.cast(pl.String) if call.models is None else call.models.name_of(model)
    checks = [
        GroupCheck(model.is_null().any(), f"column {name!r} holds a null. Name each row's model."),
        GroupCheck(
            ~is_baseline.any(),
            f"{as_given('baseline', baseline)} is not a value of column {name!r}.",
            text.unique().sort().head(10).str.join(", "),
        ),
        GroupCheck(
            is_baseline.all(), f"column {name!r} has no model to compare with the baseline."
        ),
    ]
    models = {key: model.filter(~is_baseline).unique().implode()}
    models[f"{key} baseline"] = model.filter(is_baseline).first()
    grid = Groups(()).aggregate(by_model, models, () if call.is_rehearsal else checks).explode(key)
    if outer := [other for other in call.groups.keys if other != key]:
        grid = grid.join(by_model.select(outer).unique(), how="cross")
    return Contrast(call.groups, call.sides, grid)
