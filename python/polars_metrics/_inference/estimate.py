"""What a family knows of a metric's sampling error. Intervals and tests read nothing else."""

import math
from dataclasses import dataclass, fields, replace
from typing import Literal, Self, TypeAlias

from polars_metrics._core.arrays import Array, np, take

Method: TypeAlias = Literal["proportion", "f1", "jackknife", "auc", "logit", "mean", "root mean"]
"""Which interval a metric gets. "jackknife" is for any variance that has no better method."""
Range: TypeAlias = tuple[float, float]
Figure: TypeAlias = "Array | float"
"""An element for each group, or one number for all."""


@dataclass(frozen=True, eq=False, kw_only=True)
class _OfGroups:
    range: Range
    """The metric's lowest and highest possible value."""
    value: Array
    variance: Array
    size: Array
    """The number of rows that the value rests on, or with weights Kish's effective number."""
    degrees_of_freedom: Figure = math.inf
    max_error: Figure = 0.0
    """A bound on the distance from the value to the exact one, where scores were binned."""

    @property
    def span(self) -> float:
        return self.range[1] - self.range[0]

    def take(self, groups: Array) -> Self:
        """For these groups. The group -1 is absent, and so undefined."""
        found = {field.name: getattr(self, field.name) for field in fields(self)}
        taken = {n: take(x, groups) for n, x in found.items() if isinstance(x, np.ndarray)}
        return replace(self, **taken)  # type: ignore[arg-type]


@dataclass(frozen=True, eq=False, kw_only=True)
class Estimate(_OfGroups):
    """One model's metric. For a "root mean", the value and the variance are those of the mean."""

    method: Method
    effective_size: Array
    """The size of a plain sample that would be as precise. For "f1" it is that of the Jaccard
    index, and for "auc" and "logit" that of the positive rows."""
    negatives: Figure = math.nan
    """For "auc": the effective size of the negative rows."""
    skewness: Figure = 0.0
    """For a mean: that of its sampling distribution, so the rows' own over the root of `size`."""
    bias: Figure = 0.0
    """How far the value lies above the population's, on average. A mean has none."""

    @property
    def metric_value(self) -> Array:
        return np.sqrt(self.value) if self.method == "root mean" else self.value


@dataclass(frozen=True, eq=False, kw_only=True)
class Difference(_OfGroups):
    """The candidate's metric less the baseline's, on the same examples."""

    baseline: Array
    wins: Array
    losses: Array
    """The pairs that raise and that lower the value. Unless it is of proportions, these only have
    to be right where there is no variance, and the sign test needs them."""
    is_of_proportions: bool = False
    """Whether the value is `(wins - losses) / size`."""
    is_of_roots: bool = False
    """Whether the metric is the square root of the mean that `value` and `baseline` are of."""

    @classmethod
    def of(
        cls,
        range: Range,
        baseline: Array,
        value: Array,
        variance: Array,
        size: Array,
        differing: Array,
        degrees_of_freedom: Figure = math.inf,
    ) -> "Difference":
        """For any metric but a proportion. `differing` counts the pairs where the models differ."""
        # Two equal metrics can differ in their last bits, which a sign test would believe.
        value = np.where(np.abs(value) <= 1e-14 * np.abs(baseline), 0.0, value)
        return cls(
            range=range,
            baseline=baseline,
            value=value,
            variance=variance,
            size=size,
            wins=differing * (value > 0),
            losses=differing * (value < 0),
            degrees_of_freedom=degrees_of_freedom,
        )
