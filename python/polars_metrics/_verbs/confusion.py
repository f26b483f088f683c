"""The verb `confusion`."""

from collections.abc import Iterable, Mapping

import polars as pl

from polars_metrics._core.columns import IntoColumn
from polars_metrics._core.limits import MOST_CELLS
from polars_metrics._core.options import Label, Normalize, Options, Threshold, Unanswered
from polars_metrics._engine.call import Call, Source
from polars_metrics._engine.model_columns import Predictions
from polars_metrics._engine.opening import By, open_call, with_window
from polars_metrics._engine.result import Result
from polars_metrics._engine.totals import Totals
from polars_metrics._engine.verb import Plan, verb
from polars_metrics._families.labels.cells import PREDICTED, TRUTH, LabelTally, label_spec
from polars_metrics._families.labels.lists import zero_cells
from polars_metrics._inputs.unanswered import is_judged
from polars_metrics._metrics.reports import (
    matrix_fields,
    matrix_order,
)


@verb
def confusion(
    frame: Source,
    truth: IntoColumn | None = None,
    predicted: Predictions | None = None,
    *,
    by: By = None,
    totals: Totals = None,
    window: Mapping[str, str] | None = None,
    positive: Label | None = None,
    threshold: Threshold | None = None,
    labels: Iterable[Label] | None = None,
    weight: IntoColumn | None = None,
    count: IntoColumn | None = None,
    unanswered: Unanswered = "drop",
    normalize: Normalize | None = None,
) -> Plan:
    """One row for each group and cell: the keys, then the fields of `confusion_matrix`.

    Examples
    --------
    >>> df = pl.DataFrame({"y": ["cat", "cat", "dog"], "p": ["cat", "dog", "dog"]})
    >>> pm.confusion(df, "y", "p", normalize="truth").rows()
    [('cat', 'cat', 1, 0.5), ('cat', 'dog', 1, 0.5), ('dog', 'dog', 1, 1.0)]
    """
    options = Options.of(
        positive=positive,
        threshold=threshold,
        labels=labels,
        weight=weight,
        count=count,
        unanswered=unanswered,
        normalize=normalize,
    )
    call = open_call(frame, truth, predicted, by, options, totals=totals)
    return Plan(with_window(call, window), _confusion)


def _confusion(call: Call) -> Result:
    options = call.options
    tally = call.count(label_spec(call.observations), "labels")
    cells = LabelTally(tally, call.options).cells(closed=True)
    if options.labels is not None or cells.space.dtype == pl.Boolean:
        cells = cells.with_zeros(zero_cells(cells.space, cells.weighted), MOST_CELLS)
    counts = cells.frame
    if len(counts) > len(tally.frame) or cells.misses:  # Then a pair of labels has several cells.
        sums = {name: pl.col(name).sum() for name in cells.amounts}
        counts = call.groups.also("truth", "predicted").aggregate(counts, sums)
    judged = counts.filter(is_judged(TRUTH, PREDICTED, cells.misses))
    if call.window is not None:  # A window with nothing to judge has a row without labels.
        keys = call.groups.keys
        empty = counts.select(keys).unique().join(judged, on=keys, how="anti", nulls_equal=True)
        zeros = {name: pl.lit(0, counts.schema[name]) for name in cells.amounts}
        judged = pl.concat([judged, empty.with_columns(**zeros)], how="diagonal")
    table = call.finish(
        judged,
        matrix_fields(pl.col, call.groups.window, cells.weighted, options.normalize),
        matrix_order(pl.col, cells.space),
    )
    return call.result("confusion", table, "truth", "predicted")
