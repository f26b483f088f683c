"""What a command line asks for: its verb, its gates, and the columns that it reads."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

from polars_metrics._cli.definitions import Definitions
from polars_metrics._core.options import PRICES
from polars_metrics._families.labels.metric import LabelMetric
from polars_metrics._files.parts import Reading
from polars_metrics._gates.rules import Rule
from polars_metrics._report.report import TITLE
from polars_metrics._tally import stored


@dataclass(frozen=True, kw_only=True)
class Command:
    """A flag is a field of this class or of `Reading`, or else one of the verb's `options`."""

    name: str
    inputs: Sequence[str]
    options: Mapping[str, Any]
    """Only those that were given. A value of a column, such as `positive`, is still text."""
    class_score: Sequence[str] = ()
    define: Sequence[tuple[str, str]] = ()

    reading: Reading = field(default_factory=Reading)
    input_format: str | None = None
    where: Sequence[str] = ()
    column: Sequence[tuple[str, str]] = ()
    truth_from: str | None = None
    join_by_row: bool = False

    output: str | None = None
    format: str | None = None
    title: str = TITLE

    require: Sequence[Rule] = ()
    fail_if_worse: bool = False
    margin: float | Mapping[str, float] | None = None
    fail_if_missing: bool = False
    allow_missing: float | None = None
    gated_rows: int | None = None

    @property
    def verb(self) -> str:
        """A report reads its flags as the verb behind it does, so the verdict is the same."""
        if self.name == "report":
            return "compare" if "baseline" in self.options else "evaluate"
        return self.name.replace("-", "_")

    @cached_property
    def defined(self) -> Definitions:
        return Definitions(self.define)

    @property
    def judges_worse(self) -> bool:
        return self.fail_if_worse or self.margin is not None

    @property
    def has_rules(self) -> bool:
        """Whether a gate judges the result, and not only the input."""
        return bool(self.require) or self.judges_worse

    @property
    def is_gated(self) -> bool:
        return self.has_rules or self.fail_if_missing

    @property
    def input_gates(self) -> list[str]:
        """What is required of the input as a whole, in words."""
        return ["no row has a missing value"] if self.fail_if_missing else []

    def given(self, *options: str) -> list[str]:
        """The names, of columns or of metrics, that these options hold."""
        values = [self.options.get(option) for option in options]
        names = [n for value in values for n in (value if isinstance(value, list) else [value])]
        return list(dict.fromkeys(name for name in names if isinstance(name, str) and name))

    @property
    def has_model_columns(self) -> bool:
        """Whether `--predicted` or `--score` is repeated, to give a column for each model."""
        return any(isinstance(self.options.get(role), list) for role in ("predicted", "score"))

    @property
    def reads_a_tally(self) -> bool:
        return not self.given("truth", "predicted", "score") and not self.class_score

    @property
    def keys(self) -> list[str]:
        """The columns that are read as they were written."""
        return self.given("by", "model", "on", "features", "group", "period", "cluster", "per")

    @property
    def labels(self) -> list[str]:
        """The columns of the truth and the predictions, which may be labels or amounts."""
        return ["truth", "predicted"] if self.reads_a_tally else self.given("truth", "predicted")

    @property
    def numbers(self) -> list[str]:
        """The columns that must hold numbers."""
        if self.reads_a_tally:
            return ["score", "bins", *stored.AMOUNTS]
        scores = self.given("predicted") if "threshold" in self.options else []
        return [*self.given("score", "weight", "count", "threshold", *PRICES), *scores]

    def sums(self, columns: Sequence[str]) -> list[str]:
        """Those of these columns that are named like the sums of a tally."""
        others = [name for name in columns if name not in self.keys]
        return stored.sum_columns(others) if self.reads_a_tally else []

    @property
    def has_only_label_metrics(self) -> bool:
        """Whether each metric that a flag or a rule names is one of labels, as the defaults are."""
        names = [*self.given("metrics", "metric"), *(split(r.column)[0] for r in self.require)]
        metrics = filter(None, map(self.defined.named, names))
        return all(isinstance(metric, LabelMetric) for metric in metrics)


def split(column: str) -> tuple[str, str]:
    """A metric's name, and the ending that makes it the name of a bound."""
    end = next(filter(column.endswith, ("_low", "_high", "_max_error")), "")
    return column.removesuffix(end), end
