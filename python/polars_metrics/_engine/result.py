"""A verb's result, with what its readers need to know of it."""

from dataclasses import dataclass

import polars as pl

from polars_metrics._families.metric import Metric


@dataclass(frozen=True, eq=False)
class Result:
    table: pl.DataFrame
    kind: str
    """The name of the verb that made it."""
    keys: tuple[str, ...]
    """The columns that name a row, among them `label`, `model` or `metric` where it has those."""
    metrics: tuple[Metric, ...] = ()
