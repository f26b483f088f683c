"""For regression: the errors in each tenth of the predictions, from the lowest to the highest."""

import polars as pl

from polars_metrics._backends.kinds import ENGINES
from polars_metrics._engine.opening import as_list
from polars_metrics._families.losses.metric import StatisticMetric
from polars_metrics._report.study import KEY, Study, source_of

LEVEL = "predicted value"
ERRORS = ("mean_error", "mae")
_PART = "\1part"
_PARTS, _DIGITS = 10, 4


def errors_by_prediction(study: Study) -> pl.DataFrame | None:
    """`evaluate` by the prefixed keys and `LEVEL`. None for a tally, or in an engine."""
    options, keys = study.options, study.group_keys
    metrics = [m for m in study.metrics.values() if isinstance(m, StatisticMetric)]
    metrics = [metric for metric in metrics if metric.of == "amounts"]
    if not metrics or "predicted" not in options or "per" in options or study.has_aggregates:
        return None
    if study.kind in ENGINES:
        return None
    rows, tallies = study.rows_for(metrics), []
    more = {}
    if "cluster" in options:
        more["\1cluster"] = as_list(options["cluster"], "cluster")[0].alias("cluster")
    models = study.model_columns("predicted")
    for predicted in models or [options["predicted"]]:
        # Rounding makes the cells few, whatever the scale, with no pass to find that scale.
        rounded = as_list(predicted, "predicted")[0].cast(pl.Float64).round_sig_figs(_DIGITS)
        columns = {**rows.columns, **more, "\1level": rounded.alias(LEVEL)}
        by = [*keys[bool(models) :], *more, "\1level"]
        tally = rows._replace(columns=columns).call(
            "tally", by, predicted=predicted, metrics=ERRORS
        )
        tallies.append(
            tally.with_columns(pl.lit(predicted).alias(KEY + "model")) if models else tally
        )

    level, count = pl.col(LEVEL), pl.col("count")
    cells = pl.concat(tallies).drop_nulls(LEVEL).sort(LEVEL)
    if cells[LEVEL].n_unique() < 2:
        return None
    cells = cells.with_columns((count.cum_sum() - count).alias(_PART))
    cells = cells.with_columns(pl.col(_PART).min().over(LEVEL) * _PARTS // count.sum())
    mean = ((level * count).sum() / count.sum()).over(_PART)
    cells = cells.with_columns(mean.round_sig_figs(_DIGITS))
    source = source_of(cells, {"interval": study.level, "cluster": "cluster" if more else None})
    source = source._replace(columns={**source.columns, "\1level": level})
    return source.call("evaluate", [*keys, "\1level"], metrics=ERRORS)
