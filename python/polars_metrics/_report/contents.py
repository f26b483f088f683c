"""What a report shows, from the verbs. Its options are those of `evaluate`."""

import inspect
from collections.abc import Callable, Sequence
from typing import Any

import polars as pl

from polars_metrics import plot
from polars_metrics._backends.kinds import Scan
from polars_metrics._core.errors import MetricsError
from polars_metrics._core.options import AVERAGES
from polars_metrics._families.labels.counts import Counts
from polars_metrics._families.labels.metric import LabelMetric
from polars_metrics._families.metric import Metric
from polars_metrics._metrics.names import metric_named
from polars_metrics._report import markup
from polars_metrics._verbs.evaluate import evaluation
from polars_metrics._verbs.signature import VERBS

Query = Callable[[Scan], object]


class Report:
    def __init__(
        self,
        run: Callable[[Query], pl.DataFrame],
        schema: pl.Schema,
        options: dict[str, Any],
        features: Sequence[str],
        *,
        has_defaults: bool = False,
    ) -> None:
        """It `has_defaults` if its metrics are not the user's choice, but added to the defaults."""
        self._is_chosen = "metrics" in options and not has_defaults
        given = {m.name: m for m in options.get("metrics", ()) if isinstance(m, Metric)}
        self._own = {
            n: m for n, m in given.items() if not m.is_built_in and n not in Counts._fields
        }
        self._run, self._features = run, features
        self._options = options | {"interval": options.get("interval", 0.95)}
        self._has_lists = isinstance(schema.get(options.get("truth", "truth")), pl.List)
        self._by: list[str] = options.get("by", [])
        self.by_group = run(lambda rows: evaluation(rows, demands_intervals=False, **self._options))
        self._metrics: dict[str, Metric] = {
            name: metric
            for name in self.by_group.columns[len(self._by) :]
            if not name.endswith(("_low", "_high"))
            and (metric := self._own.get(name) or metric_named(name))
        }

    def _call(self, verb: str, options: dict[str, Any]) -> pl.DataFrame:
        """Run a verb with those of the options that it takes."""
        taken = inspect.signature(VERBS[verb]).parameters
        given = {name: value for name, value in options.items() if name in taken}
        return self._run(lambda rows: VERBS[verb](rows, **given))

    def page(
        self, title: str, about: Sequence[str], by_group: pl.DataFrame, notes: Sequence[str]
    ) -> str:
        """`by_group` is this report's own, in the order to show."""
        level = f"Ranges are {self._options['interval'] * 100:g}% confidence intervals."
        # No figure spans groups: they may be models that scored the same examples.
        heading = "By group" if self._by else "Overall"
        sections = {
            heading: markup.paragraph(level) + self._figures(by_group),
            "By class": _or_why_not(self._classes),
            "Confusion matrices": _or_why_not(self._matrices),
            "Curves": _or_why_not(self._curves),
            "Worst slices": _or_why_not(self._slices),
        }
        return markup.document(title, about, notes, sections)

    def _of_labels(self) -> dict[str, LabelMetric]:
        return {n: metric for n, metric in self._metrics.items() if isinstance(metric, LabelMetric)}

    def _main(self, names: Sequence[str]) -> list[str]:
        """The metrics that the user named, or else the most telling of the defaults."""
        if self._is_chosen:
            return list(names)
        telling = [n for n in names if n.startswith(("recall", "precision", "roc_auc"))]
        return list(dict.fromkeys([*self._own, *telling]))

    def _figures(self, by_group: pl.DataFrame) -> str:
        if not self._by:
            return markup.tiles(by_group)
        drawn = [plot.metric(by_group, name) for name in self._main(list(self._metrics))[:4]]
        return markup.table(by_group, self._by) + markup.charts(*drawn)

    def _classes(self) -> str:
        if not any(name.endswith(AVERAGES) for name in self._of_labels()):
            return ""
        classes = self._call("per_class", self._options).drop("tp", "fp", "fn", "tn")
        return markup.table(classes, [*self._by, "label"])

    def _matrices(self) -> str:
        if self._has_lists or not self._of_labels():
            return ""
        # A list of classes for averages need not cover the matrix.
        cells = self._call("confusion", self._options | {"labels": None})
        return markup.charts(plot.confusion(cells))

    def _curves(self) -> str:
        options = self._options
        if (
            not any(metric.family.reads_scores for metric in self._metrics.values())
            and "threshold" not in options
        ):
            return ""
        options = options | {"score": options.get("score", options.get("predicted"))}
        points = self._call("curve", options)
        drawn = [plot.roc(points), plot.precision_recall(points)]
        if "truth" in options and points["threshold"].is_between(0, 1).all():
            drawn.append(plot.calibration(self._call("calibration", options | {"bins": 10})))
        return markup.charts(*drawn)

    def _slices(self) -> str:
        bounded = [n for n in self._of_labels() if f"{n}_low" in self.by_group.columns]
        names = [name for name in bounded if self._metrics[name].higher_is_better is not None]
        if self._has_lists or not names:
            why_not = "Slices need one label for each row, and a metric of labels with an interval."
            return markup.paragraph(why_not, "note") if self._features else ""
        if not self._features:
            return markup.paragraph("Name columns with --feature to search them for weak slices.")
        name = names[0]
        if not self._is_chosen:
            name = next(n for n in (*self._own, "recall", "accuracy", name) if n in names)
        options = self._options | {"metric": self._own.get(name, name), "features": self._features}
        if self._metrics[name].stem == name and not self._of_labels()[name].takes_labels:
            options["labels"] = None
        found = self._call("worst_slices", options).drop("conditions")
        if found.is_empty():
            return markup.paragraph(
                f"No slice of 30 rows or more has a worse {name} than the rest."
            )
        shown = {"value": name, "ci_low": f"{name}_low", "ci_high": f"{name}_high"}
        advice = (
            f"Where {name} is worst. Some slice is always last: believe it if p_adjusted is small."
        )
        return markup.paragraph(advice) + markup.table(found.rename(shown), [*self._by, "slice"])


def _or_why_not(section: Callable[[], str]) -> str:
    """Valid input can lack a section: a feature may have too many values to slice by."""
    try:
        return section()
    except MetricsError as error:
        return markup.paragraph(f"Not shown: {error}", "note")
