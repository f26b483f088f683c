"""The verbs `curve` and `calibration`."""

from dataclasses import replace
from typing import Literal

import polars as pl

from polars_metrics._core.arrays import np
from polars_metrics._core.columns import Column, IntoColumn
from polars_metrics._core.errors import DataError
from polars_metrics._core.limits import MOST_CELLS
from polars_metrics._core.options import Bins, Label, Options, one_of
from polars_metrics._core.quantiles import bins_of, quantiles
from polars_metrics._core.scope import defined, field, record
from polars_metrics._core.wording import option, setting
from polars_metrics._core.workarounds import exact_quotient
from polars_metrics._engine.call import Call, Source
from polars_metrics._engine.model_columns import Predictions
from polars_metrics._engine.opening import By, open_call
from polars_metrics._engine.result import Result
from polars_metrics._engine.verb import Plan, verb
from polars_metrics._families.calibration import (
    BIN,
    BINS,
    CALIBRATION,
    BinSums,
    number_of_bins,
    require_equal_bins,
)
from polars_metrics._families.labels.counts import Counts
from polars_metrics._families.ranking.binned import BINNED_RANKING
from polars_metrics._families.ranking.steps import counts_at, step_list
from polars_metrics._inputs.bins import lowest_score
from polars_metrics._inputs.numbers import threshold_of
from polars_metrics._inputs.scores import read_scored
from polars_metrics._metrics.catalogue import METRICS
from polars_metrics._tally.tally import Spec


@verb
def curve(
    frame: Source,
    truth: IntoColumn | None = None,
    score: Predictions | None = None,
    *,
    by: By = None,
    bins: Bins | None = None,
    positive: Label | None = None,
    weight: IntoColumn | None = None,
    count: IntoColumn | None = None,
) -> Plan:
    """One row for each group and threshold, from the highest down: the ROC and PR curves.

    The columns are the keys, `threshold, tp, fp, fn, tn, precision, recall, fpr`. The thresholds
    are the distinct scores or, with `bins=`, the lower edges of the bins that hold any.

    Examples
    --------
    >>> df = pl.DataFrame({"y": [1, 0, 1], "s": [0.9, 0.6, 0.6]})
    >>> pm.curve(df, "y", "s").select("threshold", "recall", "fpr").rows()
    [(0.9, 0.5, 0.0), (0.6, 1.0, 1.0)]
    """
    options = Options.of(positive=positive, weight=weight, count=count, bins=bins)
    call = open_call(frame, truth, score, by, options)
    return Plan(call, _curve)


def _curve(call: Call) -> Result:
    observations, groups, options = call.observations, call.groups, call.options
    columns = {name: pl.col(name) for name in ("threshold", *Counts._fields)}
    for name in ("precision", "recall", "fpr"):
        columns[name] = defined(METRICS[name].apply(Counts.read(pl.col)))
    if observations.is_stored or options.bins is not None:
        tally = call.count(BINNED_RANKING.spec([], observations), "a curve")
        steps = BINNED_RANKING.steps(tally, call.options)
        columns["threshold"] = lowest_score(pl.col("bin"), pl.col("bins"))
        return call.result("curve", call.finish(steps, columns, [-pl.col("bin")]), "threshold")
    rows = call.rows(f"a curve without bins, such as {setting('bins', 'logit')},")
    scored = read_scored(observations.columns, options, probability=False)
    threshold, _ = threshold_of(field("threshold"), scored.score.dtype)
    points = step_list(scored).list.eval(
        record({"threshold": threshold, **counts_at(field, lambda e: e)})
    )
    nested = groups.aggregate(rows, {"points": points}, scored.checks.for_group())
    return call.result("curve", call.finish(nested, columns, explode="points"), "threshold")


@verb
def calibration(
    frame: Source,
    truth: IntoColumn | None = None,
    score: Predictions | None = None,
    *,
    by: By = None,
    bins: int | None = None,
    strategy: Literal["uniform", "quantile"] = "uniform",
    positive: Label | None = None,
    weight: IntoColumn | None = None,
    count: IntoColumn | None = None,
) -> Plan:
    """One row for each group and bin that holds any rows: how often its scores come true.

    The columns are the keys, `bin_low, bin_high, n, mean_score, positive_rate`. As in
    scikit-learn, a score on an edge is in the lower bin. There are 10 bins by default. A tally
    that was made for `calibration_error` will do in place of the rows.

    With `strategy="quantile"` the edges are each group's quantiles, so that the bins hold about as
    many rows each. That needs the rows.

    Examples
    --------
    >>> df = pl.DataFrame({"y": [1, 0, 0], "s": [0.75, 0.75, 0.25]})
    >>> pm.calibration(df, "y", "s", bins=2).rows()
    [(0.0, 0.5, 1, 0.25, 0.0), (0.5, 1.0, 2, 0.75, 0.5)]
    """
    options = Options.of(positive=positive, weight=weight, count=count, bins=bins)
    require_equal_bins(options)
    call = open_call(frame, truth, score, by, options)
    one_of("strategy", strategy, ("uniform", "quantile"))
    if strategy == "quantile" and call.observations.is_stored:
        call.rows(setting("strategy", strategy))
    return Plan(call, _calibration if strategy == "uniform" else _by_quantiles)


def _calibration(call: Call) -> Result:
    tally = call.count(CALIBRATION.spec([], call.observations), "calibration").keeping(BIN)
    low, high = (exact_quotient(pl.col(BIN) + step, pl.col(BINS)) for step in (0, 1))
    return _calibration_table(call, tally.frame.drop_nulls(BIN), low, high)


def _by_quantiles(call: Call) -> Result:
    """The rows are counted by their exact scores, which are then merged into bins."""
    spec = CALIBRATION.spec([], call.observations)
    scored = read_scored(CALIBRATION.inputs(call.observations), call.options, probability=True)
    exact = pl.when(scored.complete).then(scored.score.expr.cast(pl.Float64))
    by_score = Spec({BIN: Column(exact, pl.Float64(), scored.score.name)})
    tally = call.count(spec | by_score, "calibration").keeping(BIN)
    cells = tally.frame.drop_nulls(BIN).sort(*call.groups.keys, BIN)
    (groups, group), score = call.groups.numbered(cells), cells[BIN].to_numpy()
    bins = number_of_bins(call.options)
    if len(groups) * bins > MOST_CELLS:
        raise DataError(f"{option('bins')} times the groups is over the limit of {MOST_CELLS:,}.")
    shares = np.linspace(0, 1, bins + 1) * 100 / 100  # scikit-learn rounds them so, as percentiles.
    edges = quantiles(group, score, cells["count"].to_numpy(), shares, len(groups))
    place = bins_of(group, score, edges[:, 1:-1])
    found = {BIN: place, "low": edges[group, place], "high": edges[group, place + 1]}
    cells = cells.with_columns(pl.Series(name, values) for name, values in found.items())
    merged = replace(tally, frame=cells).regroup(call.groups.also(*found), {})
    return _calibration_table(call, merged.frame, pl.col("low"), pl.col("high"))


def _calibration_table(call: Call, bins: pl.DataFrame, low: pl.Expr, high: pl.Expr) -> Result:
    sums = BinSums.read(pl.col)
    columns = {
        "bin_low": low,
        "bin_high": high,
        "n": pl.col("count"),
        "mean_score": defined(sums.scores / sums.mass),
        "positive_rate": defined(sums.positives / sums.mass),
    }
    return call.result(
        "calibration", call.finish(bins, columns, [pl.col(BIN)]), "bin_low", "bin_high"
    )
