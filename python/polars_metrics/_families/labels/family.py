"""The family of label metrics. Its tally is the confusion matrix."""

from collections.abc import Mapping, Sequence
from typing import Any

import polars as pl

from polars_metrics._core.columns import Column
from polars_metrics._core.errors import DtypeError
from polars_metrics._core.options import Options
from polars_metrics._families.family import CountedFamily, Family
from polars_metrics._families.labels import expressions, paired, values
from polars_metrics._families.labels.cells import LabelTally, label_spec
from polars_metrics._families.labels.metric import LabelMetric
from polars_metrics._families.metric import Metric
from polars_metrics._families.multilabel.family import MULTILABEL
from polars_metrics._families.outcomes import Measured, Outcome, PairedOutcome
from polars_metrics._inputs.label_sets import is_multilabel
from polars_metrics._inputs.observations import Observations
from polars_metrics._inputs.unanswered import whole_answer
from polars_metrics._tally.tally import Spec, Tally


class Labels(CountedFamily[LabelMetric]):
    reads_labels = True

    def expression(
        self, metric: LabelMetric, columns: Mapping[str, Column], options: Options
    ) -> pl.Expr:
        if is_multilabel(columns):
            return MULTILABEL.expression(metric, columns, options)
        _require_single_labels(metric, columns["truth"])
        return expressions.of_labels(metric, columns, options)

    def for_input(self, observations: Observations) -> Family[Any]:
        return MULTILABEL if is_multilabel(observations.reading("predicted")) else self

    def options_read(self, metric: LabelMetric, observations: Observations) -> set[str]:
        is_decided = metric.average == "binary" or observations.options.threshold is not None
        names_scores = isinstance(
            observations.column(observations.main_role).dtype, pl.List | pl.Array
        )
        uses_labels = metric.uses_labels or (
            names_scores and not is_multilabel(self.inputs(observations))
        )
        read = {"positive": is_decided, "labels": uses_labels, "threshold": True}
        return {name for name, is_read in read.items() if is_read} | (
            set() if metric.of in ("cell", "cells") else {"zero_division"}
        )

    def spec(self, metrics: Sequence[LabelMetric], observations: Observations) -> Spec:
        for metric in metrics:
            _require_single_labels(metric, observations.column("truth"))
        return label_spec(observations)

    def needed(self, metric: Metric, observations: Observations) -> list[pl.Expr]:
        columns = self.inputs(observations)
        answer = [whole_answer(observations.column(observations.main_role)).expr]
        answer += [columns["threshold"].expr] if "threshold" in columns else []
        if metric.reads == "predicted" and observations.options.counts_unanswered:
            return [
                pl.coalesce(
                    pl.when(x.is_not_null()).then(True) for x in (columns["truth"].expr, answer[0])
                )
            ]
        if metric.reads == "truth" or observations.options.counts_unanswered:
            return [columns["truth"].expr]
        return answer if metric.reads == "predicted" else [columns["truth"].expr, *answer]

    def results(
        self, tally: Tally, metrics: Sequence[LabelMetric], observations: Observations
    ) -> Measured[Outcome]:
        return values.results(LabelTally(tally, observations.options), metrics, observations)

    def check(
        self, tally: Tally, metrics: Sequence[LabelMetric], observations: Observations
    ) -> None:
        labels = LabelTally(tally, observations.options)
        for two_class, chosen in values.by_route(labels, metrics, observations):
            values.cells_for(labels, chosen, two_class=two_class)

    def paired_spec(self, metrics: Sequence[LabelMetric], observations: Observations) -> Spec:
        return paired.spec(observations)

    def paired_results(
        self, tally: Tally, metrics: Sequence[LabelMetric], observations: Observations
    ) -> Measured[PairedOutcome]:
        return paired.results(tally, metrics, observations)


def _require_single_labels(metric: LabelMetric, truth: Column) -> None:
    if metric.average == "samples" or metric.of == "row":
        raise DtypeError(
            f"{metric.name} is for List columns of labels, but {truth.name} is {truth.dtype}."
        )


LABELS = Labels()
