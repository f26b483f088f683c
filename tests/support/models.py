"""Two models' predictions of every kind, and short ways to ask for their intervals and tests."""

import numpy as np
import polars as pl
from scipy import special

import polars_metrics as pm

METRICS = {
    "two classes": ["accuracy", "recall", "precision", "f1", "mcc", "balanced_accuracy"],
    "many classes": ["accuracy", "f1_macro", "precision_weighted", "mcc", "kappa_quadratic"],
    "label sets": ["accuracy", "f1_macro", "f1_micro", "f1_samples"],
    "scores": ["roc_auc", "average_precision", "log_loss", "brier", "recall_at_fpr_0.2"],
    "class scores": ["roc_auc_macro", "log_loss", "top_2_accuracy"],
    "amounts": ["mae", "rmse", "mean_error", "r2", "wape"],
}


def predictions(kind, rows=150, seed=0):
    """The truth `y`, the models `old` and `new`, weights `w`, and uneven clusters `c`."""
    random = np.random.default_rng(seed)
    cluster = (random.random(rows) ** 1.5 * (rows // 5)).astype(int)

    def noise(*more):
        return 0.6 * random.normal(size=(rows, *more))[cluster] + random.normal(size=(rows, *more))

    if kind == "two classes":
        y = random.random(rows) < 0.45
        columns = y, y ^ (noise() > 0.8), y ^ (noise() > 0.5)
    elif kind == "many classes":
        y = random.choice(3, rows, p=[0.4, 0.3, 0.3])
        columns = (
            y,
            *((y + (noise() > cut) * random.integers(1, 3, rows)) % 3 for cut in (0.8, 0.5)),
        )
    elif kind == "label sets":
        y = random.random((rows, 3)) < 0.5
        flags = y, y ^ (noise(3) > 1), y ^ (noise(3) > 0.8)
        columns = ([(2 + np.flatnonzero(row)).tolist() for row in each] for each in flags)
    elif kind == "scores":
        y = random.random(rows) < 0.45
        columns = y, *(special.expit(gap * (y - 0.5) + noise()).round(2) for gap in (1.6, 1.2))
    elif kind == "class scores":
        y = random.choice(3, rows)
        scores = (special.softmax(gap * np.eye(3)[y] + noise(3), axis=1) for gap in (1.6, 1.2))
        columns = y, *(pl.Series(each) for each in scores)
    else:
        y = random.normal(10, 3, rows)
        columns = y, y + noise(), y + 1.2 * noise() + 0.2
    frame = pl.DataFrame(dict(zip(("y", "old", "new"), columns, strict=True)))
    return frame.with_columns(w=random.uniform(0.3, 3, rows), c=cluster, row=np.arange(rows))


def options_for(kind):
    labels = {"labels": [0, 1, 2]} if kind in ("many classes", "class scores") else {}
    return {"metrics": METRICS[kind], **labels}


def arrays(frame, *names):
    return [frame[name].to_numpy() for name in names]


def from_counts(*, tp=0, fp=0, fn=0, tn=0):
    cells = {"y": [1, 0, 1, 0], "p": [1, 1, 0, 0]}
    return pl.DataFrame({name: np.repeat(x, [tp, fp, fn, tn]) for name, x in cells.items()})


def interval(frame, metric, predicted="new", **options):
    """The value and its two bounds."""
    result = pm.evaluate(frame, "y", predicted, metrics=[metric], **{"interval": 0.95, **options})
    return list(result.select(metric, f"{metric}_low", f"{metric}_high").row(0))


def paired(frame, metric, **options):
    """The two bounds of the difference, and the p-value."""
    result = pm.compare(frame, "y", ["old", "new"], baseline="old", metrics=[metric], **options)
    return list(result.select("ci_low", "ci_high", "p_value").row(0))


def unpaired(old, new, metric, predicted="new", **options):
    log = pl.concat([old.with_columns(arm=0), new.with_columns(arm=1)])
    result = pm.compare(log, "y", predicted, model="arm", baseline=0, metrics=[metric], **options)
    return list(result.select("ci_low", "ci_high", "p_value").row(0))
