"""The verb `compare`."""

from collections.abc import Iterable
from dataclasses import replace
from numbers import Real

import polars as pl

from polars_metrics._counts.scope import record
from polars_metrics._errors import DtypeError, OptionError
from polars_metrics._formulas.intervals import (
    normal_quantile,
)
from polars_metrics._formulas.registry import Request
from polars_metrics._formulas.significance import (
    SIDES,
    Test,
    with_holm,
)
from polars_metrics._inputs.checks import Check
from polars_metrics._inputs.columns import IntoColumn, is_number, is_text, to_expr
from polars_metrics._inputs.label_sets import is_multilabel
from polars_metrics._inputs.options import Average, Label, Options, Threshold
from polars_metrics._verbs.groups import Groups
from polars_metrics._verbs.independent import independent_test
from polars_metrics._verbs.metric_table import metric_table
from polars_metrics._verbs.opening import By, as_list, open_table
from polars_metrics._verbs.paired import paired_tests
from polars_metrics._verbs.pairs import Pairs, rows_by_model
from polars_metrics._verbs.pushdown import refuse_engine
from polars_metrics._verbs.selection import has_interval, names_of, requests_of, select
from polars_metrics._verbs.signature import verb
from polars_metrics._verbs.table import Frame, Source, Table

_COLUMNS = (
    *("metric", "n", "n_unpaired", "baseline_value", "candidate_value", "difference"),
    *("ci_low", "ci_high", "p_value", "p_adjusted"),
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
    interval: float = 0.95,
    positive: Label | None = None,
    threshold: Threshold | None = None,
    average: Average | None = None,
    labels: Iterable[Label] | None = None,
    weight: IntoColumn | None = None,
    zero_division: float | None = None,
) -> Frame:
    """One row for each group, candidate model and metric: does it differ from the baseline?

    The columns are the keys, `model, metric, n, n_unpaired, baseline_value, candidate_value,
    difference, ci_low, ci_high, p_value, p_adjusted`. `difference` is candidate minus baseline.
    `p_adjusted` is Holm's, over all the rows of the result.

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
        zero_division=zero_division,
        interval=interval,
    )
    if options.interval is None or baseline is None:
        raise OptionError("compare needs a baseline= and an interval= that are not None.")
    if on is not None:
        if not (on := as_list(on, "on")):
            raise OptionError(
                "on= is empty. Name the id, or leave on= out for independent samples."
            )
        if truth is None:
            raise OptionError(
                "on= pairs rows, which a tally lacks. Pass the rows, or leave on= out."
            )
        refuse_engine(frame, "pairing rows with on=")
    keys = [*as_list(by, "by"), to_expr(model, "model")]
    metrics = names_of(metrics)
    table = open_table(frame, truth, predicted, keys, options, score, on, metrics)
    if is_multilabel(table.columns):
        raise DtypeError("compare has no test for lists of labels. Compare one label at a time.")
    requests = [
        r for r in requests_of(select(table, metrics, average, {})) if has_interval(table, r)
    ]
    if not requests:
        raise OptionError("none of these metrics has a test. Name others with metrics=.")

    is_baseline, z = _is_baseline(table, baseline), normal_quantile(options.interval)
    if table.extras:
        if table.kind == "reader":  # Pairs hold their rows anyway.
            table = replace(table, rows=table.shared(table.rows))
        by_model = table.shared(rows_by_model(table, requests))
        wide = _side_by_side(table, by_model, is_baseline, baseline)
        wide, tests = paired_tests(table, requests, wide, Pairs.of(table, is_baseline, by_model), z)
    else:
        by_model = table.shared(
            metric_table(table, {request.name: request for request in requests})
        )
        wide = _side_by_side(table, by_model, is_baseline, baseline)
        tests = {request: independent_test(request, z) for request in requests}
    *keys_alone, model_key = table.groups.keys
    outer = replace(table, groups=Groups(tuple(keys_alone)), key_names=table.key_names[:-1])
    place = pl.col("metric").cast(pl.Enum([request.name for request in requests]))
    columns = {"model": pl.col(model_key)} | {name: pl.col(name) for name in _COLUMNS}
    return outer.finish(with_holm(_long(table, wide, tests)), columns, [pl.col(model_key), place])


def _is_baseline(table: Table, baseline: object) -> pl.Expr:
    key = table.groups.keys[-1]
    dtype = table.rows.collect_schema()[key]
    if is_text(dtype) != isinstance(baseline, str) or (
        is_number(dtype) and not isinstance(baseline, Real)
    ):
        raise DtypeError(
            f"column {table.key_names[-1]!r} is {dtype}, so baseline={baseline!r} cannot be one "
            "of its values. Write it as the column does."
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
            ~is_baseline.any(), f"baseline={baseline!r} is not a value of column {name!r}.", found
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


def _long(table: Table, wide: pl.LazyFrame, tests: dict[Request, Test]) -> pl.LazyFrame:
    """One row for each metric, from a column for each."""
    records = []
    for request, test in tests.items():
        base, other = (pl.col(f"{request.name} {side}") for side in SIDES)
        known, (low, high) = pl.when((other - base).is_not_null()), request.metric.range
        row = {
            "metric": pl.lit(request.name),
            "n": test.n,
            "n_unpaired": test.n_unpaired,
            "baseline_value": base,
            "candidate_value": other,
            "difference": other - base,
            "ci_low": known.then((other - base - test.below).clip(lower_bound=low - high)),
            "ci_high": known.then((other - base + test.above).clip(upper_bound=high - low)),
            "p_value": known.then(test.p),
        }
        records.append(record(row))
    return wide.select(*table.groups.keys, row=pl.list(records)).explode("row").unnest("row")
