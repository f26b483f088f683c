"""The verb `compare`."""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from numbers import Real

import polars as pl

from polars_metrics._core.checks import GroupCheck
from polars_metrics._core.columns import IntoColumn, is_number, is_text, to_expr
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
from polars_metrics._core.scope import Fields, record
from polars_metrics._core.wording import advice, as_given, option
from polars_metrics._families.family import Outcome, PairedOutcome
from polars_metrics._families.metric import Metric
from polars_metrics._inference.conclusions import of_pairs, of_samples, with_conclusions
from polars_metrics._inference.differences import SIDES
from polars_metrics._inference.distributions import normal_quantile
from polars_metrics._inference.estimate import Estimate
from polars_metrics._inference.tests import with_holm
from polars_metrics._inputs.label_sets import is_multilabel
from polars_metrics._verbs.call import Call, Frame, Source
from polars_metrics._verbs.opening import By, as_list, open_call
from polars_metrics._verbs.planning import (
    family_of,
    metric_table,
    paired_table,
)
from polars_metrics._verbs.selection import (
    Wanted,
    has_interval,
    select,
)
from polars_metrics._verbs.signature import verb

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
    metrics: Wanted = None,
    score: IntoColumn | None = None,
    bins: Bins | None = None,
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
    call = open_call(
        frame, truth, predicted, [*as_list(by, "by"), to_expr(model, "model")], options, score, on
    )
    observations = call.observations
    if is_multilabel(observations.reading("predicted")):
        raise DtypeError("compare has no test for lists of labels. Compare one label at a time.")
    chosen = [m for m in select(observations, metrics, average) if has_interval(observations, m)]

    is_baseline, z = _is_baseline(call, baseline), normal_quantile(options.interval)
    if call.extras:
        call = replace(call, backend=call.backend.rereadable())
        sizes = _sizes(call, chosen)
        pairs = call.backend.paired(call.groups, list(call.extras), is_baseline, _repeated(call))
        wide = _side_by_side(call, sizes, is_baseline, baseline)
        wide = call.groups.join(wide, paired_table(replace(call, backend=pairs), chosen))
        rows = [_paired_row(metric) for metric in chosen]
    else:
        by_model = call.backend.once(metric_table(call, chosen))
        wide = _side_by_side(call, by_model, is_baseline, baseline)
        rows = [_independent_row(metric) for metric in chosen]
    binned = any(family_of(metric, observations).is_approximate for metric in chosen)
    names = [*_COLUMNS, *["max_error", "p_if_worst"] * binned]
    *keys, model_key = call.groups.keys
    outer = replace(
        call,
        observations=replace(observations, groups=Groups(tuple(keys))),
        key_names=call.key_names[:-1],
    )
    place = pl.col("metric").cast(pl.Enum([metric.name for metric in chosen]))
    columns = {"model": pl.col(model_key)} | {name: pl.col(name) for name in names}
    result = _concluded(call, wide, dict(zip(chosen, rows, strict=True)), z)
    if binned:
        result = with_holm(result, "p_worst", "p_if_worst")
    return outer.finish(with_holm(result), columns, [pl.col(model_key), place])


def _sizes(call: Call, metrics: Sequence[Metric]) -> pl.LazyFrame:
    """How many rows each model has, and how many each metric can use. It checks every row."""
    table = metric_table(replace(call, observations=call.observations.without_estimates()), metrics)
    used = (Outcome.read(metric.name).used for metric in metrics)
    return call.backend.once(table.select(*call.groups.keys, "n", "n_missing", *used))


def _repeated(call: Call) -> str:
    return (
        f"an id in {' and '.join(map(repr, call.extras.values()))} is repeated within a model. "
        + advice(
            "Drop the repeats, or name in on= all",
            "Leave the repeats out with --where, or name with --on all",
        )
        + " the columns that identify an example."
    )


def _rows_of_sides(metric: Metric) -> tuple[list[pl.Expr], list[pl.Expr]]:
    """For the baseline and the candidate: the rows that the metric can use, and all rows."""
    used = [Outcome.read(metric.name, f" {side}").used.fill_null(0) for side in SIDES]
    every = [(pl.col(f"n {side}") + pl.col(f"n_missing {side}")).fill_null(0) for side in SIDES]
    return used, every


def _paired_row(metric: Metric) -> Fields:
    outcome = PairedOutcome.read(metric.name)
    found = of_pairs(metric.scale, Estimate.read(metric.name), outcome.differing, outcome.exact_p)
    (base, other), every = _rows_of_sides(metric)
    n = outcome.pairs.fill_null(0)
    examples, unpaired = every[0] + every[1] - pl.col("joined").fill_null(0), base + other - 2 * n
    return found | {
        "baseline_value": outcome.baseline,
        "candidate_value": outcome.candidate,
        "n": n,
        "n_unpaired": unpaired,
        "n_baseline": base,
        "n_candidate": other,
        "n_missing": examples - n - unpaired,
        "missing_share": ((examples - n) / examples).fill_nan(None),
    }


def _independent_row(metric: Metric) -> Fields:
    used, every = _rows_of_sides(metric)
    missing = (((a - b) / a).fill_nan(None) for a, b in zip(every, used, strict=True))
    base, other = (Estimate.read(metric.name, f" {side}") for side in SIDES)
    return of_samples(metric.scale, base, other) | {
        **{f"{side}_value": Outcome.read(metric.name, f" {side}").shown for side in SIDES},
        "n": used[0] + used[1],
        "n_unpaired": pl.lit(0, pl.Int64),
        "n_baseline": used[0],
        "n_candidate": used[1],
        "n_missing": every[0] + every[1] - used[0] - used[1],
        "missing_share": pl.max_horizontal(missing),
    }


def _is_baseline(call: Call, baseline: object) -> pl.Expr:
    key = call.groups.keys[-1]
    dtype = call.backend.schema[key]
    if is_text(dtype) != isinstance(baseline, str) or (
        is_number(dtype) and not isinstance(baseline, Real)
    ):
        raise DtypeError(
            f"column {call.key_names[-1]!r} is {dtype}, so {as_given('baseline', baseline)} "
            "cannot be one of its values. Write it as the column does."
        )
    return pl.col(key) == pl.lit(baseline)


def _side_by_side(
    call: Call, by_model: pl.LazyFrame, is_baseline: pl.Expr, baseline: object
) -> pl.LazyFrame:
    """One row for each group and candidate. Each column of `by_model` is there for both sides."""
    *keys, model = call.groups.keys
    outer, name = Groups(tuple(keys)), call.key_names[-1]
    found = pl.col(model).cast(pl.String).unique().sort().head(10).str.join(", ")
    checks = [
        GroupCheck(
            pl.col(model).is_null().any(), f"column {name!r} holds a null. Name each row's model."
        ),
        GroupCheck(
            ~is_baseline.any(),
            f"{as_given('baseline', baseline)} is not a value of column {name!r}.",
            found,
        ),
        GroupCheck(
            is_baseline.all(), f"column {name!r} has no model to compare with the baseline."
        ),
    ]
    candidates = {model: pl.col(model).filter(~is_baseline).unique().implode()}
    grid = Groups(()).aggregate(by_model, candidates, checks).explode(model)
    if keys:
        grid = grid.join(by_model.select(keys).unique(), how="cross")
    values = pl.exclude(call.groups.keys)
    grid = call.groups.join(
        grid, by_model.select(*call.groups.keys, values.name.suffix(" candidate"))
    )
    return outer.join(
        grid, by_model.filter(is_baseline).select(*keys, values.name.suffix(" baseline"))
    )


def _concluded(
    call: Call, wide: pl.LazyFrame, rows: dict[Metric, Fields], z: float
) -> pl.LazyFrame:
    """One row for each metric, from columns for each, with its bounds and p-values."""
    records = (
        record(
            row | {"metric": pl.lit(metric.name), "is higher": pl.lit(metric.better == "higher")}
        )
        for metric, row in rows.items()
    )
    long = wide.select(*call.groups.keys, row=pl.list(records)).explode("row").unnest("row")
    long = long.with_columns(difference=pl.col("candidate_value") - pl.col("baseline_value"))
    return with_conclusions(long, [metric.scale for metric in rows], z, pl.col("is higher"))
