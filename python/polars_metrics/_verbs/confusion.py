"""The verb `confusion`."""

from collections.abc import Iterable, Mapping

import polars as pl

from polars_metrics._core.columns import IntoColumn
from polars_metrics._core.options import Label, Normalize, Options, Thresholds, Unanswered
from polars_metrics._engine.call import Call, Source
from polars_metrics._engine.model_columns import Predictions
from polars_metrics._engine.opening import By, open_call, with_window
from polars_metrics._engine.result import Result
from polars_metrics._engine.totals import Totals
from polars_metrics._engine.verb import Plan, verb
from polars_metrics._families.labels.cells import LabelTally, label_spec
from polars_metrics._families.labels.matrix_table import matrix_cells, matrix_fields, matrix_order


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
    threshold: Thresholds | None = None,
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
        thresholds=threshold,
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
    judged = matrix_cells(cells)
    if call.window is not None:  # A window with nothing to judge has a row without labels.
        keys = call.groups.keys
        empty = cells.numbered[0].join(judged, on=keys, how="anti", nulls_equal=True)
        zeros = {name: pl.lit(0, judged.schema[name]) for name in cells.amounts}
        judged = pl.concat([judged, empty.with_columns(**zeros)], how="diagonal")
    table = call.finish(
        judged,
        matrix_fields(pl.col, call.groups.window, cells.weighted, options.normalize),
        matrix_order(pl.col, cells.space),
    )
    return call.result("confusion", table, "truth", "predicted")
