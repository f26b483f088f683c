"""The verb `tally`."""

from dataclasses import replace

import polars as pl

from polars_metrics._core.columns import IntoColumn
from polars_metrics._core.errors import OptionError
from polars_metrics._core.options import Label, Options, Threshold
from polars_metrics._core.wording import option
from polars_metrics._counts.bins import bin_edge
from polars_metrics._verbs.binned import binned_labels
from polars_metrics._verbs.cells import Labelled
from polars_metrics._verbs.opening import By, open_table
from polars_metrics._verbs.signature import verb
from polars_metrics._verbs.stored import SETTINGS, refuse_reserved_keys
from polars_metrics._verbs.table import Frame, Source


@verb
def tally(
    frame: Source,
    truth: IntoColumn | None = None,
    predicted: IntoColumn | None = None,
    *,
    by: By = None,
    score: IntoColumn | None = None,
    bins: int | None = None,
    positive: Label | None = None,
    threshold: Threshold | None = None,
    weight: IntoColumn | None = None,
) -> Frame:
    """The stored form: one row for each group and cell, missing ones included.

    The columns are the keys, `truth`, `predicted` and `count`; with weights also `weight` and
    `weight_sq`. Concatenating tallies merges them, and every label verb reads one in place of
    rows. With `positive=` the labels are true and false, and a `positive` column records it.
    With `bins=` there is a `score` column, the lower edge of each bin, and a `bins` column.

    Examples
    --------
    >>> df = pl.DataFrame({"y": [1, 1, 1], "p": [1, 1, None]})
    >>> counts = pm.tally(df, "y", "p")
    >>> counts.rows()
    [(1, None, 1), (1, 1, 2)]
    >>> pm.evaluate(pl.concat([counts, counts]), metrics=["recall"]).rows()
    [(4, 2, 1.0)]
    """
    if score is not None and bins is None:
        raise OptionError(
            f"a tally stores scores in bins. Pass {option('bins')} with {option('score')}, such "
            "as 1024."
        )
    options = Options.of(positive=positive, threshold=threshold, weight=weight, bins=bins)
    table = open_table(frame, truth, predicted, by, options, score)
    refuse_reserved_keys(table.key_names)
    binned = bins is not None or "bins" in table.columns
    # Without a threshold or a score of its own, a binned `predicted` is the score alone.
    has_labels = not binned or (
        "predicted" in table.columns and ("score" in table.columns or threshold is not None)
    )
    labelled = Labelled.of(table) if has_labels else binned_labels(table)
    if binned and has_labels:
        scores = binned_labels(table)
        labelled = replace(
            labelled, checks=[*labelled.checks, *scores.checks], details=scores.details
        )

    recorded = {name: pl.col(name) for name in SETTINGS if name in table.columns}
    cells = replace(labelled, details=labelled.details | recorded).cells(scored=binned)
    columns = {name: pl.col(name) for name in ("truth", "predicted")[: 1 + has_labels]}
    order = cells.space.sort_keys(*columns.values())
    if table.options.positive is not None:
        recorded["positive"] = pl.lit(str(table.options.positive))
    if table.options.bins is not None:
        recorded["bins"] = pl.lit(table.options.bins, pl.Int64)
    if binned:
        columns["score"] = bin_edge(pl.col("bin"), recorded["bins"])
        order.append(pl.col("bin"))
    columns |= {name: pl.col(name) for name in cells.amounts}
    columns |= {name: recorded[name] for name in SETTINGS if name in recorded}
    return table.finish(cells.frame, columns, order)
