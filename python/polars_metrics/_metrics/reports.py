"""The columns of the three tables, shared by expressions and verbs."""

from dataclasses import replace

import polars as pl

from polars_metrics._core.scope import Fields, Get, defined
from polars_metrics._families.labels.counts import Counts
from polars_metrics._metrics.catalogue import METRICS, label_metric

BINARY_REPORT = (
    *("accuracy", "precision", "recall", "specificity", "npv"),
    *("fpr", "fnr", "f1", "balanced_accuracy", "mcc"),
)
CLASS_REPORT = ("precision", "recall", "specificity", "f1")
CLASS_CHANGES = ("recall", "precision", "f1")
SHARE = replace(label_metric("recall"), stem="share", better="lower")
"""The part of a true class that is taken for another. Its table has those rows as `tp`."""


def class_report_fields(row: Get, zero_division: float | None) -> Fields:
    counts = Counts.read(row)
    values = {name: defined(METRICS[name].formula(counts), zero_division) for name in CLASS_REPORT}
    return {
        "label": row("label"),
        "support": row("tp") + row("fn"),
        **{name: row(name) for name in Counts._fields},
        **{name: pl.when(counts.total > 0).then(value) for name, value in values.items()},
    }
