"""The verbs `curve` and `calibration`."""

import polars as pl

from polars_metrics._core.columns import IntoColumn
from polars_metrics._core.options import Label, Options
from polars_metrics._core.scope import field, record
from polars_metrics._counts.bins import CALIBRATION_BINS, bin_edge
from polars_metrics._counts.classes import Counts
from polars_metrics._counts.ranking import counts_at, step_list
from polars_metrics._formulas.averages import defined
from polars_metrics._formulas.registry import METRICS
from polars_metrics._inputs.numbers import threshold_of
from polars_metrics._inputs.scores import read_scored
from polars_metrics._verbs.binned import bin_steps, is_binned
from polars_metrics._verbs.cells import drop_missing
from polars_metrics._verbs.opening import By, open_table
from polars_metrics._verbs.pushdown import refuse_engine
from polars_metrics._verbs.score_metrics import calibration_bins
from polars_metrics._verbs.signature import verb
from polars_metrics._verbs.table import Frame, Source


@verb
def curve(
    frame: Source,
    truth: IntoColumn | None = None,
    score: IntoColumn | None = None,
    *,
    by: By = None,
    bins: int | None = None,
    positive: Label | None = None,
    weight: IntoColumn | None = None,
) -> Frame:
    """One row for each group and threshold, from the highest down: the ROC and PR curves.

    The columns are the keys, `threshold, tp, fp, fn, tn, precision, recall, fpr`. The thresholds
    are the distinct scores or, with `bins=`, the lower edges of the bins that hold any.

    Examples
    --------
    >>> df = pl.DataFrame({"y": [1, 0, 1], "s": [0.9, 0.6, 0.6]})
    >>> pm.curve(df, "y", "s").select("threshold", "recall", "fpr").rows()
    [(0.9, 0.5, 0.0), (0.6, 1.0, 1.0)]
    """
    options = Options.of(positive=positive, weight=weight, bins=bins)
    table = open_table(frame, truth, score, by, options, metrics=["roc_auc"])
    columns = {name: pl.col(name) for name in ("threshold", *Counts._fields)}
    for name in ("precision", "recall", "fpr"):
        columns[name] = defined(METRICS[name].formula(Counts.read(pl.col)))
    if is_binned(table):
        steps, checks = bin_steps(table)
        steps = table.groups.check(steps, checks)
        steps = steps.filter(pl.col("tp_here") + pl.col("fp_here") > 0)
        return table.finish(steps, columns, [-pl.col("threshold")])
    rows = read_scored(table.columns, options, probability=False)
    threshold, _ = threshold_of(field("threshold"), rows.score.dtype)
    points = step_list(rows).list.eval(
        record({"threshold": threshold, **counts_at(field, lambda e: e)})
    )
    nested = table.groups.aggregate(table.rows, {"points": points}, rows.checks)
    return table.finish(nested, columns, explode="points")


@verb
def calibration(
    frame: Source,
    truth: IntoColumn,
    score: IntoColumn,
    *,
    by: By = None,
    bins: int = CALIBRATION_BINS,
    positive: Label | None = None,
    weight: IntoColumn | None = None,
) -> Frame:
    """One row for each group and bin that holds any rows: how often its scores come true.

    The columns are the keys, `bin_low, bin_high, n, mean_score, positive_rate`. As in
    scikit-learn, a score on an edge is in the lower bin.

    Examples
    --------
    >>> df = pl.DataFrame({"y": [1, 0, 0], "s": [0.75, 0.75, 0.25]})
    >>> pm.calibration(df, "y", "s", bins=2).rows()
    [(0.0, 0.5, 1, 0.25, 0.0), (0.5, 1.0, 2, 0.75, 0.5)]
    """
    options = Options.of(positive=positive, weight=weight, bins=bins)
    refuse_engine(frame, "calibration")
    table, index = open_table(frame, truth, score, by, options), pl.col("bin")
    bins = options.bins or CALIBRATION_BINS
    columns = {
        "bin_low": bin_edge(index, bins),
        "bin_high": bin_edge(index + 1, bins),
        "n": pl.col("count"),
        "mean_score": defined(pl.col("scores") / pl.col("mass")),
        "positive_rate": defined(pl.col("positives") / pl.col("mass")),
    }
    return table.finish(drop_missing(calibration_bins(table), "bin"), columns, [index])
