"""For a comparison on many classes: those whose recall fell, and the confusions that grew."""

from dataclasses import dataclass

import polars as pl

from polars_metrics._engine.verb import VERBS
from polars_metrics._gates.worse import all_groups_together
from polars_metrics._report.classes import Classes
from polars_metrics._report.study import Study

_OPTIONS = (
    *("truth", "predicted", "model", "baseline", "on", "cluster"),
    *("threshold", "labels", "weight", "count", "unanswered"),
)


@dataclass(frozen=True, eq=False)
class ClassChanges:
    """Each table has a row for each candidate and class or confusion, over all groups together.

    Its columns are named as those of `compare`, and the surest changes come first.
    """

    recalls: pl.DataFrame
    confusions: pl.DataFrame

    @property
    def fallen(self) -> pl.DataFrame:
        return self.recalls.filter(verdict="worse")

    @property
    def grown(self) -> pl.DataFrame:
        return self.confusions.filter(verdict="worse")


def find_class_changes(study: Study, classes: Classes | None) -> ClassChanges | None:
    if not study.is_comparison or classes is None or classes.confusions is None:
        return None
    options = {name: study.options[name] for name in _OPTIONS if name in study.options}
    if models := study.model_columns("predicted"):
        options["predicted"] = models
    # Under its prefixed name, no key can collide with `label` or `truth`.
    keys = study.rows_for([]).columns
    options |= {"by": [keys[key] for key in study.keys[:-1]], "interval": study.level}

    def together(**more: str) -> pl.DataFrame:
        result = study.run(lambda rows: VERBS["compare"].result(rows, **options, **more))
        tests = all_groups_together(result, None, None)
        tests = tests.rename(lambda name: name.removeprefix("overall_"))
        after = pl.col("baseline_value") + pl.col("difference")
        return tests.with_columns(candidate_value=after.round(12)).sort(
            "p_value", -pl.col("difference").abs(), nulls_last=True, maintain_order=True
        )

    return ClassChanges(
        together(breakdown="class", metrics="recall"), together(breakdown="confusion")
    )
