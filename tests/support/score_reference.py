"""Score and regression metrics by scikit-learn and SciPy."""

from itertools import product

import numpy as np
from scipy import stats
from sklearn import metrics as sk

from support.label_reference import quietly


def _held(w, *arrays):
    return arrays if w is None else [array[w > 0] for array in arrays]


def _both_classes(y, w):
    return len(set(_held(w, y)[0])) == 2


def _ks(y, s, w):
    if w is None:
        return quietly(stats.ks_2samp, s[y == 1], s[y == 0]).statistic
    fpr, tpr, _ = sk.roc_curve(y, s, sample_weight=w)
    return np.abs(tpr - fpr).max()


def calibration_error(y, s, w, bins=10):
    w = np.ones(len(y)) if w is None else w
    index = np.searchsorted(np.linspace(0, 1, bins + 1)[1:-1], s)
    return np.abs(np.bincount(index, w * (y - s))).sum() / w.sum()


def _operating_point(reported, limited, qualifies):
    """The best of one rate, over the thresholds at which another qualifies."""

    def reference(y, s, w):
        if not (_both_classes(y, w) if limited == "fpr" else _held(w, y)[0].any()):
            return None
        y, s, w = _held(w, y, s, np.ones(len(y)) if w is None else w)
        found = [0.0]
        for cut in set(s):
            tp, fp = (w[(s >= cut) & (y == label)].sum() for label in (1, 0))
            rates = {"precision": tp / (tp + fp), "recall": tp / w[y == 1].sum()}
            rates["fpr"] = fp and fp / w[y == 0].sum()
            found += [rates[reported]] * bool(qualifies(rates[limited]))
        return max(found)

    return reference


def _top_share(name, share):
    """The gains chart is a straight line between two thresholds."""

    def reference(y, s, w):
        w = np.ones(len(y)) if w is None else w
        cuts = sorted(set(s), reverse=True)
        rows, hits = ([0, *(m[s >= cut].sum() for cut in cuts)] for m in (w, w * y))
        found = np.interp(share * rows[-1], rows, hits)
        if name == "precision":
            return found / (share * rows[-1])
        return found / hits[-1] / (share if name == "lift" else 1) if hits[-1] else None

    return reference


def ndcg(y, s, w=None, k=None):
    """scikit-learn needs two rows, so one that is irrelevant is added at the bottom."""
    ranks = [*stats.rankdata(s), 0]
    return sk.ndcg_score([[*y, 0]], [ranks], k=k) if y.any() else None


def _reciprocal_rank(y, s, w):
    if not y.any():
        return None
    top = s[y == 1].max()
    above, tied, hits = (s > top).sum(), (s == top).sum(), y[s == top].sum()
    misses = np.arange(tied - hits + 1)
    return (stats.nhypergeom.pmf(misses, tied, tied - hits, 1) / (above + misses + 1)).sum()


def _average_precision_at_3(y, s, w):
    """The mean over every way in which the positive rows can fill the first three places."""
    if not y.any():
        return None
    scores, mean = np.sort(s)[::-1][:3], 0.0
    for hits in product([0, 1], repeat=len(scores)):
        chance, is_left = 1.0, np.ones(len(y), bool)
        for score, hit in zip(scores, hits, strict=True):
            tied = is_left & (s == score)
            chance *= (tied & (y == hit)).sum() / tied.sum()
            is_left[np.flatnonzero(tied & (y == hit))[:1]] = False
        mean += chance * (hits * np.cumsum(hits) / np.arange(1, len(hits) + 1)).sum()
    return mean / y.sum()


UNWEIGHTED = {
    "ndcg": ndcg,
    "reciprocal_rank": _reciprocal_rank,
    "average_precision_at": _average_precision_at_3,
}
SCORES = {
    **UNWEIGHTED,
    "gini": lambda y, s, w: (
        2 * sk.roc_auc_score(y, s, sample_weight=w) - 1 if _both_classes(y, w) else None
    ),
    "recall_at_fpr": _operating_point("recall", "fpr", lambda rate: rate <= 0.314159),
    "recall_at_precision": _operating_point("recall", "precision", lambda rate: rate >= 0.618033),
    "precision_at_recall": _operating_point("precision", "recall", lambda rate: rate >= 0.618033),
    "precision_at": _top_share("precision", 0.3),
    "recall_at": _top_share("recall", 0.3),
    "lift_at": _top_share("lift", 0.3),
    "roc_auc": lambda y, s, w: (
        sk.roc_auc_score(y, s, sample_weight=w) if _both_classes(y, w) else None
    ),
    "average_precision": lambda y, s, w: (
        sk.average_precision_score(y, s, sample_weight=w) if _held(w, y)[0].any() else None
    ),
    "ks": lambda y, s, w: _ks(y, s, w) if _both_classes(y, w) else None,
    "log_loss": lambda y, s, w: sk.log_loss(y, s, sample_weight=w, labels=[0, 1]),
    "brier": lambda y, s, w: sk.brier_score_loss(y, s, sample_weight=w, pos_label=1),
    "calibration_error": calibration_error,
}


def _weighted(function, **options):
    return lambda y, p, w: function(y, p, sample_weight=w, **options)


def _if_varying(function):
    return lambda y, p, w: function(y, p, sample_weight=w) if np.ptp(_held(w, y)[0]) else None


def _adjusted_r2(y, p, w):
    r2 = _if_varying(sk.r2_score)(y, p, w)
    return None if r2 is None or len(y) <= 3 else 1 - (1 - r2) * (len(y) - 1) / (len(y) - 3)


def _wape(y, p, w):
    size = np.average(np.abs(y), weights=w)
    return np.average(np.abs(p - y), weights=w) / size if size else None


def _smape(y, p, w):
    each = [2 * abs(b - a) / (abs(a) + abs(b)) if a or b else 0 for a, b in zip(y, p, strict=True)]
    return np.average(each, weights=w)


REGRESSION = {
    "mse": _weighted(sk.mean_squared_error),
    "rmse": _weighted(sk.root_mean_squared_error),
    "mae": _weighted(sk.mean_absolute_error),
    "r2": _if_varying(sk.r2_score),
    "adjusted_r2": _adjusted_r2,
    "explained_variance": _if_varying(sk.explained_variance_score),
    "mape": lambda y, p, w: (
        sk.mean_absolute_percentage_error(y, p, sample_weight=w) if _held(w, y)[0].all() else None
    ),
    "msle": _weighted(sk.mean_squared_log_error),
    "mean_error": lambda y, p, w: np.average(p - y, weights=w),
    "max_error": lambda y, p, w: sk.max_error(*_held(w, y, p)),
    "median_absolute_error": _weighted(sk.median_absolute_error),
    "pinball": _weighted(sk.mean_pinball_loss, alpha=0.9),
    "rmsle": _weighted(sk.root_mean_squared_log_error),
    "wape": _wape,
    "smape": _smape,
    "poisson_deviance": _weighted(sk.mean_poisson_deviance),
    "gamma_deviance": _weighted(sk.mean_gamma_deviance),
    "tweedie_deviance": _weighted(sk.mean_tweedie_deviance, power=1.5),
}
PARAMETERS = {
    # No ratio of the generated weights meets these limits exactly, where rounding would decide.
    "recall_at_fpr": {"fpr": 0.314159},
    "recall_at_precision": {"precision": 0.618033},
    "precision_at_recall": {"recall": 0.618033},
    "average_precision_at": {"k": 3},
    "precision_at": {"k": 0.3},
    "recall_at": {"k": 0.3},
    "lift_at": {"k": 0.3},
    "adjusted_r2": {"n_features": 2},
    "pinball": {"quantile": 0.9},
    "tweedie_deviance": {"power": 1.5},
}
