"""The verb `compare`."""

import math
from collections.abc import Iterable
from dataclasses import replace
from numbers import Real

import polars as pl

from polars_metrics._core.checks import Check
from polars_metrics._core.columns import IntoColumn, is_number, is_text, to_expr
from polars_metrics._core.errors import DtypeError, OptionError
from polars_metrics._core.groups import Groups
from polars_metrics._core.options import Average, Label, Options, Threshold, Unanswered
from polars_metrics._core.scope import Fields, record
from polars_metrics._core.wording import as_given, option
from polars_metrics._formulas.registry import Request
from polars_metrics._inference.differences import (
    SIDES,
    Difference,
    conclusions,
    independent_estimate,
    of_estimate,
    of_proportions,
)
from polars_metrics._inference.distributions import normal_quantile
from polars_metrics._inference.estimate import Estimate
from polars_metrics._inference.tests import with_holm
from polars_metrics._inputs.label_sets import is_multilabel
from polars_metrics._verbs.binned import is_binned
from polars_metrics._verbs.metric_table import metric_table, with_answers_checked
from polars_metrics._verbs.opening import By, as_list, open_table
from polars_metrics._verbs.paired import with_paired_estimates
from polars_metrics._verbs.pairs import Pairs, rows_by_model
from polars_metrics._verbs.pushdown import refuse_engine
from polars_metrics._verbs.selection import has_interval, names_of, requests_of, select
from polars_metrics._verbs.signature import verb
from polars_metrics._verbs.table import Frame, Source, Table

_COLUMNS = (
    *("metric", "n", "n_unpaired", "baseline_value", "candidate_value", "difference"),
    *("ci_low", "ci_high", "p_value", "p_adjusted"),
    *("n_baseline", "n_candidate", "n_missing", "missing_share"),
)


@verb
def compare(
    frame: Source,
    truth: IntoColumn | None = None,
    predicted: IntoColumn | None = None,
    *,
    model: IntoColumn,
    baseline: object,
    on: By = None,
    by: By = None,
    metrics: Iterable[str] | None = None,
    score: IntoColumn | None = None,
    bins: int | None = None,
    interval: float = 0.95,
    positive: Label | None = None,
    threshold: Threshold | None = None,
    average: Average | None = None,
    labels: Iterable[Label] | None = None,
    weight: IntoColumn | None = None,
    unanswered: Unanswered = "drop",
    zero_division: float | None = None,
) -> Frame:
    """One row for each group, candidate model and metric: does it differ from the baseline?

    The columns are the keys, `model, metric, n, n_unpaired, baseline_value, candidate_value,
    difference, ci_low, ci_high, p_value, p_adjusted, n_baseline, n_candidate, n_missing,
    missing_share`, and with binned scores `max_error, p_if_worst`. `difference` is candidate minus
    baseline. `p_adjusted` is Holm's, over all the rows of the result.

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
        unanswered=unanswered,
        zero_division=zero_division,
        bins=bins,
        interval=interval,
    )
    if options.interval is None or baseline is None:
        raise OptionError(
            f"compare needs a {option('baseline')} and an {option('interval')} that are not None."
        )
    if on is not None:
        if not (on := as_list(on, "on")):
            raise OptionError(
                f"{option('on')} is empty. Name the id, "
                f"or leave {option('on')} out for independent samples."
            )
        if truth is None:
            raise OptionError(
                f"{option('on')} pairs rows, which a tally lacks. Pass the rows, or leave "
                f"{option('on')} out."
            )
        if bins is not None:
            raise OptionError(
                f"{option('bins')} cannot apply with {option('on')}, which ranks the exact scores. "
                "Drop it."
            )
        refuse_engine(frame, f"pairing rows with {option('on')}")
    keys = [*as_list(by, "by"), to_expr(model, "model")]
    metrics = names_of(metrics)
    table = open_table(frame, truth, predicted, keys, options, score, on, metrics)
    if is_multilabel(table.columns):
        raise DtypeError("compare has no test for lists of labels. Compare one label at a time.")
    requests = [
        r for r in requests_of(select(table, metrics, average, {})) if has_interval(table, r)
    ]
    if not requests:
        raise OptionError(
            f"none of these metrics has a test. Name others with {option('metrics')}."
        )

    is_baseline, z = _is_baseline(table, baseline), normal_quantile(options.interval)
    if table.extras:
        if table.kind == "reader":  # Pairs hold their rows anyway.
            table = replace(table, rows=table.shared(table.rows))
        by_model = table.shared(rows_by_model(with_answers_checked(table, requests), requests))
        wide = _side_by_side(table, by_model, is_baseline, baseline)
        wide = with_paired_estimates(wide, Pairs.of(table, is_baseline, by_model), requests)
        rows = [_paired_row(request, z) for request in requests]
    else:
        by_model = metric_table(table, {request.name: request for request in requests})
        by_model = table.shared(by_model)
        wide = _side_by_side(table, by_model, is_baseline, baseline)
        for request in requests:
            wide = wide.with_columns(**independent_estimate(request).stored(request.name))
        rows = [_independent_row(request, z) for request in requests]
    binned = is_binned(table) and any(request.metric.kind == "ranking" for request in requests)
    names = [*_COLUMNS, *["max_error", "p_if_worst"] * binned]
    *keys_alone, model_key = table.groups.keys
    outer = replace(table, groups=Groups(tuple(keys_alone)), key_names=table.key_names[:-1])
    place = pl.col("metric").cast(pl.Enum([request.name for request in requests]))
    columns = {"model": pl.col(model_key)} | {name: pl.col(name) for name in names}
    result = _concluded(table, wide, dict(zip(requests, rows, strict=True)))
    if binned:
        result = with_holm(result, "p_worst", "p_if_worst")
    return outer.finish(with_holm(result), columns, [pl.col(model_key), place])


def _paired_row(request: Request, z: float) -> Fields:
    name = request.name
    found = of_estimate(request, Estimate.read(name), pl.col(f"{name} differing"), z)
    if request.by_mcnemar:
        found = found._replace(exact_p=pl.col(f"{name} mcnemar"))
    n = pl.col(f"{name} n").fill_null(0)
    base, other = (pl.col(f"{name} rows {side}").fill_null(0) for side in SIDES)
    every = pl.sum_horizontal(f"all rows {side}" for side in SIDES)
    examples, unpaired = every - pl.col("joined").fill_null(0), base + other - 2 * n
    return found._asdict() | {
        "n": n,
        "n_unpaired": unpaired,
        "n_baseline": base,
        "n_candidate": other,
        "n_missing": examples - n - unpaired,
        "missing_share": ((examples - n) / examples).fill_nan(None),
    }


def _independent_row(request: Request, z: float) -> Fields:
    used = [pl.col(f"{request.name} rows {side}").fill_null(0) for side in SIDES]
    every = [(pl.col(f"n {side}") + pl.col(f"n_missing {side}")).fill_null(0) for side in SIDES]
    shares = (((a - b) / a).fill_nan(None) for a, b in zip(every, used, strict=True))
    if request.interval == "wilson":
        found = of_proportions(request, z)
    else:
        estimate = Estimate.read(request.name)
        # With no variance, the evidence is no more than that every row points the same way.
        is_flat = (estimate.variance == 0) & (request.metric.kind == "regression")
        differing = pl.when(is_flat).then(estimate.size).otherwise(math.inf)
        found = of_estimate(request, estimate, differing, z)
    return found._asdict() | {
        "n": used[0] + used[1],
        "n_unpaired": pl.lit(0, pl.Int64),
        "n_baseline": used[0],
        "n_candidate": used[1],
        "n_missing": every[0] + every[1] - used[0] - used[1],
        "missing_share": pl.max_horizontal(shares),
    }


def _is_baseline(table: Table, baseline: object) -> pl.Expr:
    key = table.groups.keys[-1]
    dtype = table.rows.collect_schema()[key]
    if is_text(dtype) != isinstance(baseline, str) or (
        is_number(dtype) and not isinstance(baseline, Real)
    ):
        raise DtypeError(
            f"column {table.key_names[-1]!r} is {dtype}, so {as_given('baseline', baseline)} "
            "cannot be one of its values. Write it as the column does."
        )
    return pl.col(key) == pl.lit(baseline)


def _side_by_side(
    table: Table, by_model: pl.LazyFrame, is_baseline: pl.Expr, baseline: object
) -> pl.LazyFrame:
    """One row for each group and candidate. Each column of `by_model` is there for both sides."""
    *keys, model = table.groups.keys
    outer, name = Groups(tuple(keys)), table.key_names[-1]
    found = pl.col(model).cast(pl.String).unique().sort().head(10).str.join(", ")
    checks = [
        Check(
            pl.col(model).is_null().any(), f"column {name!r} holds a null. Name each row's model."
        ),
        Check(
            ~is_baseline.any(),
            f"{as_given('baseline', baseline)} is not a value of column {name!r}.",
            found,
        ),
        Check(is_baseline.all(), f"column {name!r} has no model to compare with the baseline."),
    ]
    candidates = {model: pl.col(model).filter(~is_baseline).unique().implode()}
    grid = Groups(()).aggregate(by_model, candidates, checks).explode(model)
    if keys:
        grid = grid.join(by_model.select(keys).unique(), how="cross")
    values = pl.exclude(table.groups.keys)
    grid = table.groups.join(
        grid, by_model.select(*table.groups.keys, values.name.suffix(" candidate"))
    )
    return outer.join(
        grid, by_model.filter(is_baseline).select(*keys, values.name.suffix(" baseline"))
    )


def _concluded(table: Table, wide: pl.LazyFrame, rows: dict[Request, Fields]) -> pl.LazyFrame:
    """One row for each metric, from columns for each, with its bounds and p-values."""
    records = []
    for request, row in rows.items():
        base, other = (pl.col(f"{request.name} {side}") for side in SIDES)
        low, high = request.metric.range
        facts = {
            "metric": pl.lit(request.name),
            "baseline_value": base,
            "candidate_value": other,
            "difference": other - base,
            "span": pl.lit(high - low, pl.Float64),
            "higher is better": pl.lit(bool(request.metric.higher_is_better)),
        }
        records.append(record(row | facts))
    long = wide.select(*table.groups.keys, row=pl.list(records)).explode("row").unnest("row")
    long = long.with_columns(**conclusions(Difference.read(), pl.col("higher is better")))
    return long.with_columns(pl.col("ci_low", "ci_high").clip(-pl.col("span"), pl.col("span")))
