"""From what a user asks for, a name or a declared function, to a `Metric`."""

import difflib
import re
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import replace
from typing import Any

from polars_metrics._core.errors import OptionError
from polars_metrics._core.options import EVERY_AVERAGE
from polars_metrics._core.wording import advice, option
from polars_metrics._families.labels.counts import Counts
from polars_metrics._families.labels.family import LABELS
from polars_metrics._families.labels.metric import LabelMetric
from polars_metrics._families.metric import Metric
from polars_metrics._metrics.catalogue import METRICS


def _cell(name: str) -> LabelMetric:
    return LabelMetric(
        formula=lambda c: getattr(c, name), family=LABELS, stem=name, of="cell", interval=None
    )


_CELLS = {name: _cell(name) for name in Counts._fields}
_CELLS["confusion_matrix"] = replace(
    _CELLS["tp"], stem="confusion_matrix", of="cells", takes_labels=True
)
"""The four counts and the matrix are no metrics, but `metrics=` may ask for them."""
# Nearness in spelling would send these to another metric: "tpr" is one letter from "fpr".
_OTHER_NAMES = {
    "sensitivity": "recall",
    "tpr": "recall",
    "tnr": "specificity",
    "ppv": "precision",
    "iou": "jaccard",
    "auc": "roc_auc",
    "roc_auc_max_error": "roc_auc",
    "pr_auc": "average_precision",
    "map": "average_precision",
    "mrr": "reciprocal_rank",
    "mean_reciprocal_rank": "reciprocal_rank",
    "tpr_at_fpr": "recall_at_fpr",
    "ece": "calibration_error",
    "mean_squared_error": "mse",
    "root_mean_squared_error": "rmse",
    "mean_absolute_error": "mae",
    "mean_absolute_percentage_error": "mape",
    "mean_squared_log_error": "msle",
    "root_mean_squared_log_error": "rmsle",
}


def resolve(
    wanted: object, average: str | None = None, keywords: Mapping[str, object] | None = None
) -> Metric:
    """`average` is for a metric without its own. `keywords` are parameters that no name holds."""
    if isinstance(wanted, Metric):
        return wanted
    if isinstance(wanted, str):
        stem, suffix = _split_average(wanted)
        metric, named = _find(stem, wanted)
    elif isinstance(declared := getattr(wanted, "metric", None), Metric):
        metric, suffix, named = declared, "", {}
    else:
        raise OptionError(
            f"{option('metrics')} must list one or more names, such as "
            + advice(
                '["recall", "f1_macro"], or functions declared with pm.metric or pm.loss.',
                "recall,f1_macro.",
            )
        )
    takes_average = len(metric.averages) > 1
    if suffix and not takes_average:
        raise OptionError(f"{stem} takes no average. Ask for {stem!r} instead of {wanted!r}.")
    chosen = suffix or (average if takes_average else None) or "binary"
    taken = {name: value for name, value in (keywords or {}).items() if name in metric.parameters}
    return metric.using(chosen, **taken, **named)


def metric_named(name: str) -> Metric | None:
    """The built-in metric behind an output name, without its average."""
    try:
        metric, named = _find(_split_average(name)[0], name)
        return None if name in _CELLS else metric if not named else metric.using("binary", **named)
    except OptionError:
        return None


def _split_average(name: str) -> tuple[str, str]:
    stem, _, suffix = name.rpartition("_")
    return (stem, suffix) if suffix in EVERY_AVERAGE else (name, "")


def _find(stem: str, name: str) -> tuple[Metric, dict[str, object]]:
    if metric := METRICS.get(stem) or _CELLS.get(stem):
        if metric.pattern is not None:
            first, parameter = next(iter(metric.parameters.items()))
            if parameter.default is parameter.empty:
                spelling = metric.pattern.format(f"<{first}>")
                raise OptionError(f"{name!r} needs its parameter: write {spelling}.")
        return metric, {}
    # The longest pattern first, since one may begin with another.
    for metric in sorted(METRICS.values(), key=lambda metric: -len(metric.pattern or "")):
        if metric.pattern and (match := re.fullmatch(metric.pattern.format("([^_]+)"), stem)):
            value: Any = match[1]
            with suppress(ValueError):
                value = int(value) if value.isdigit() else float(value)
            return metric, {next(iter(metric.parameters)): value}
    raise OptionError(
        f"unknown metric {name!r}.{_hint(stem)} The metrics are: {', '.join(METRICS)}."
    )


def _hint(stem: str) -> str:
    """The nearest name. A number at the end, as in "ndcg@10", is kept as its parameter."""
    known = {other: other for other in METRICS} | _OTHER_NAMES
    text = stem.lower().removesuffix("_score").replace("@", "_at_")
    start, _, number = text.rpartition("_")
    if re.fullmatch(r"[\d.]+", number):
        patterns = {other: p for other, meant in known.items() if (p := METRICS[meant].pattern)}
        if nearest := difflib.get_close_matches(start, patterns, n=1):
            return f" Did you mean {patterns[nearest[0]].format(number)!r}?"
    nearest = difflib.get_close_matches(text, known, n=1)
    return f" Did you mean {known[nearest[0]]!r}?" if nearest else ""
