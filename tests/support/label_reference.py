"""Label metrics by scikit-learn, or from its matrix where it lacks the metric."""

import math
import warnings
from fractions import Fraction

import numpy as np
from sklearn import metrics as sk

from polars_metrics._metrics.catalogue import METRICS

PARAMETERS = {"fbeta": {"beta": 2}, "cost": {"fp_cost": 2, "fn_cost": 7}}


def _of(metric):
    return getattr(metric, "of", None)


AVERAGED = [name for name, metric in METRICS.items() if _of(metric) == "class"]
TWO_CLASS = [name for name, metric in METRICS.items() if _of(metric) == "two classes"]
WHOLE = [
    name
    for name, metric in METRICS.items()
    if _of(metric) in ("agreement", "matrix") and metric.truth == "needed"
]

FROM_COUNTS = {
    "precision": lambda tp, fp, fn, tn: tp / (tp + fp),
    "recall": lambda tp, fp, fn, tn: tp / (tp + fn),
    "specificity": lambda tp, fp, fn, tn: tn / (tn + fp),
    "npv": lambda tp, fp, fn, tn: tn / (tn + fn),
    "fpr": lambda tp, fp, fn, tn: 1 - tn / (tn + fp),
    "fnr": lambda tp, fp, fn, tn: 1 - tp / (tp + fn),
    "fdr": lambda tp, fp, fn, tn: 1 - tp / (tp + fp),
    "false_omission_rate": lambda tp, fp, fn, tn: 1 - tn / (tn + fn),
    "f1": lambda tp, fp, fn, tn: tp / (tp + (fp + fn) / 2),
    "fbeta": lambda tp, fp, fn, tn: tp / (tp + (fp + 4 * fn) / 5),
    "jaccard": lambda tp, fp, fn, tn: tp / (tp + fp + fn),
    "informedness": lambda tp, fp, fn, tn: (tp * tn - fp * fn) / ((tp + fn) * (tn + fp)),
    "markedness": lambda tp, fp, fn, tn: (tp * tn - fp * fn) / ((tp + fp) * (tn + fn)),
    "prevalence": lambda tp, fp, fn, tn: (tp + fn) / (tp + fp + fn + tn),
    "selection_rate": lambda tp, fp, fn, tn: (tp + fp) / (tp + fp + fn + tn),
    "positive_likelihood_ratio": lambda tp, fp, fn, tn: tp * (fp + tn) / (fp * (tp + fn)),
    "negative_likelihood_ratio": lambda tp, fp, fn, tn: fn * (fp + tn) / (tn * (tp + fn)),
    "diagnostic_odds_ratio": lambda tp, fp, fn, tn: tp * tn / (fp * fn),
    "cost": lambda tp, fp, fn, tn: (2 * fp + 7 * fn) / (tp + fp + fn + tn),
}
ERROR_RATES = {"fpr", "fnr", "fdr", "false_omission_rate"}
IN_SKLEARN = {
    "precision": sk.precision_score,
    "recall": sk.recall_score,
    "f1": sk.f1_score,
    "fbeta": lambda *args, **options: sk.fbeta_score(*args, beta=2, **options),
    "jaccard": sk.jaccard_score,
}


def quietly(function, *args, **options):
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        return function(*args, **options)


def class_counts(y, p, w, label):
    """Exact fractions, so that the reference has no rounding noise."""
    every = np.ones(len(y), bool)
    cells = [(True, True), (False, True), (True, False), (False, False)]
    return [
        Fraction(
            sk.confusion_matrix(every, hit, labels=[True, False], sample_weight=w)[0, 0].item()
        )
        for hit in (((y == label) == a) & ((p == label) == b) for a, b in cells)
    ]


def from_counts(name, counts, fill=None):
    try:
        return float(FROM_COUNTS[name](*counts))
    except ZeroDivisionError:
        return None if fill is None or math.isnan(fill) else fill


def average_of_counts(name, counts, average, zero_division):
    if average == "micro":
        return from_counts(name, [sum(cell) for cell in zip(*counts, strict=True)], zero_division)
    if average in ("worst", "best"):
        values = [v for c in counts if (v := from_counts(name, c, zero_division)) is not None]
        return (min if (average == "worst") != (name in ERROR_RATES) else max)(values, default=None)
    fill = float(name in ERROR_RATES) if zero_division is None else zero_division
    kept = [
        (v, float(c[0] + c[2])) for c in counts if (v := from_counts(name, c, fill)) is not None
    ]
    if not kept:
        return None
    values, support = zip(*kept, strict=True)
    return float(
        np.average(values, weights=support if average == "weighted" and any(support) else None)
    )


def label_reference(name, y, p, w, average="binary", labels=None, zero_division=None, **options):
    if name in WHOLE:
        value = _whole(name, y, p, w, labels, **options)
        return value if value is not None or zero_division not in (0, 1) else zero_division
    if average == "binary":
        value = from_counts(name, class_counts(y, p, w, 1), zero_division)
    else:
        counts = [class_counts(y, p, w, label) for label in labels or np.union1d(y, p)]
        value = average_of_counts(name, counts, average, zero_division)
    fill = 0.0 if zero_division is None else zero_division
    comparable = average not in ("worst", "best") and (name != "jaccard" or fill in (0, 1))
    if value is not None and name in IN_SKLEARN and comparable:
        theirs = quietly(
            IN_SKLEARN[name],
            y,
            p,
            average=average,
            labels=labels,
            sample_weight=w,
            zero_division=fill,
        )
        assert math.isclose(value, theirs, abs_tol=1e-9)
        return float(theirs)
    return value


def _whole(name, y, p, w, labels, weighting=None):
    held = np.ones(len(y), bool) if w is None else w > 0
    true_classes, predicted_classes = set(y[held]), set(p[held])
    if name == "accuracy":
        return float(sk.accuracy_score(y, p, sample_weight=w))
    if name == "balanced_accuracy" and len(true_classes) > 1:
        return float(quietly(sk.balanced_accuracy_score, y, p, sample_weight=w))
    if name == "mcc" and min(len(true_classes), len(predicted_classes)) > 1:
        return float(sk.matthews_corrcoef(y, p, sample_weight=w))
    if name == "kappa" and len(true_classes | predicted_classes) > 1:
        return float(sk.cohen_kappa_score(y, p, labels=labels, weights=weighting, sample_weight=w))
    return None
