"""Applies a set of gates to every row of a result."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from typing import NamedTuple

import polars as pl

from polars_metrics._core.errors import OptionError
from polars_metrics._core.text import group_text
from polars_metrics._core.totals import readable_keys
from polars_metrics._core.wording import option
from polars_metrics._families.metric import Metric
from polars_metrics._gates.rules import (
    Row,
    Rule,
    counts_missing,
    rows_in_group,
    why_broken,
    why_unjudged,
    why_worse,
)
from polars_metrics._inference.tests import with_holm
from polars_metrics._verbs.row_counts import MISSING as LEFT_OUT
from polars_metrics._verbs.row_counts import USED, groups_without_rows, row_counts_of

MISSING, WORSE, INPUT = "missing rows", "not worse", "input"
"""What a failure names as its rule, where that is not one of the user's own."""


class Failure(NamedTuple):
    reason: str
    rule: str = INPUT
    row: int | None = None
    """Its place in the result. None for a failure of the input as a whole."""
    who: str = ""
    value: float | None = None

    @property
    def message(self) -> str:
        return f"{self.who}: {self.reason}" if self.who else self.reason


@dataclass(frozen=True, eq=False)
class Verdict:
    failures: list[Failure]
    rows: list[bool | None] = field(default_factory=list)
    """Whether each row of the result passed. None for one whose group is too small to be gated."""

    @property
    def passed(self) -> bool:
        return not self.failures

    @property
    def messages(self) -> list[str]:
        """Each once, although a group's missing rows fail every row of that group."""
        return list(dict.fromkeys(failure.message for failure in self.failures))

    def also(self, reasons: Sequence[str]) -> "Verdict":
        """With further failures of the input as a whole."""
        return replace(self, failures=[*self.failures, *map(Failure, reasons)])


@dataclass(frozen=True)
class Gates:
    rules: Sequence[Rule] = ()
    allow_missing: float = 0
    min_rows: int = 0
    worse_at: float | None = None
    """For `compare`: the confidence level at which a candidate that is worse fails."""

    def __bool__(self) -> bool:
        return bool(self.rules) or self.worse_at is not None

    def judge(
        self,
        result: pl.DataFrame,
        keys: Sequence[str],
        used: Sequence[Metric] = (),
        sizes: pl.DataFrame | None = None,
    ) -> Verdict:
        """`keys` name the result's rows. `used` are the metrics that made it, if not built in.

        `sizes` has the groups' counts of rows, for a result that lacks them: see `row_counts_of`.
        """
        if not self:
            return Verdict([])
        counts = self._counts(result, keys, sizes)
        named, keys = readable_keys(result, keys)
        self._require_columns(named, keys)
        is_gated = [not count or rows_in_group(count) >= self.min_rows for count in counts]
        if self.worse_at is not None and "p_value" in named and not all(is_gated):
            named = _adjusted_among(named, is_gated)
        failures: list[Failure] = []
        rows: list[bool | None] = []
        for place, (row, count) in enumerate(zip(named.iter_rows(named=True), counts, strict=True)):
            if not is_gated[place]:
                rows.append(None)
                continue
            values = {
                name: value for name, value in row.items() if name not in keys or name == "metric"
            }
            who = {key: row[key] for key in keys}
            found = [f._replace(who=_who(who)) for f in self._of_row(values, used)]
            if count and (reason := why_unjudged(count, self.allow_missing)):
                group = {k: v for k, v in who.items() if sizes is None or k in sizes.columns}
                found.append(Failure(reason, MISSING, who=_who(group)))
            failures += (failure._replace(row=place) for failure in found)
            rows.append(not found)
        if sizes is not None:
            failures += self._of_absent(groups_without_rows(result, sizes))
        if not rows:
            failures.append(Failure("no row has the values that the gate needs"))
        elif all(passed is None for passed in rows):
            failures.append(
                Failure(f"no group has the {self.min_rows:,} rows of {option('min_rows')}")
            )
        return Verdict(failures, rows)

    def _of_row(self, row: Row, used: Sequence[Metric]) -> Iterator[Failure]:
        for rule in self.rules:
            if reason := why_broken(rule, row, used):
                yield Failure(reason, rule.text, value=row[rule.column])
        if self.worse_at is not None and (reason := why_worse(row, self.worse_at, used)):
            yield Failure(reason, WORSE, value=row["difference"])

    def _of_absent(self, sizes: pl.DataFrame) -> Iterator[Failure]:
        named, keys = readable_keys(sizes, [n for n in sizes.columns if n not in (USED, LEFT_OUT)])
        for row in named.iter_rows(named=True):
            count = {"n": row[USED], "n_missing": row[LEFT_OUT]}
            reason = why_unjudged(count, self.allow_missing)
            if reason and rows_in_group(count) >= self.min_rows:
                yield Failure(reason, MISSING, who=_who({key: row[key] for key in keys}))

    def _require_columns(self, result: pl.DataFrame, keys: Sequence[str]) -> None:
        numbers = [name for name, dtype in result.schema.items() if dtype.is_numeric()]
        columns = [name for name in numbers if name not in (*keys, "reference")]
        for rule in self.rules:
            if rule.column not in columns:
                is_bound = rule.column.removesuffix("_low").removesuffix("_high") in columns
                raise OptionError(
                    f"the rule {rule.text!r} names no column of the result. "
                    + f"A bound needs {option('interval')}. " * is_bound
                    + f"Use one of {', '.join(columns)}."
                )
        is_comparison = {"metric", "difference", "p_adjusted"} <= set(result.columns)
        if self.worse_at is not None and (not is_comparison or "reference" in result.columns):
            raise OptionError(f"{option('fail_if_worse')} is for the result of compare.")

    def _counts(
        self, result: pl.DataFrame, keys: Sequence[str], sizes: pl.DataFrame | None
    ) -> list[Row]:
        """For each row of the result, what it says of its group's rows."""
        if sizes is not None:
            return row_counts_of(result, sizes).to_dicts()
        columns = [name for name in result.columns if name not in keys]
        if counts_missing(columns):
            return result.select(map(pl.selectors.by_name, columns)).to_dicts()
        if self.allow_missing < 1 or self.min_rows:
            raise OptionError(
                "the result does not say how many rows are missing, so a gate cannot judge it. "
                "Check the verb's own result, or keep its columns n and n_missing, or "
                f"missing_share. To judge it anyway, set {option('allow_missing')} to 1."
            )
        return [{}] * len(result)


def _adjusted_among(result: pl.DataFrame, is_gated: Sequence[bool]) -> pl.DataFrame:
    """`p_adjusted` over the gated rows alone, so that many small groups cannot hide a loss."""
    tested = result.select(p_value=pl.when(pl.Series(is_gated)).then("p_value")).with_row_index()
    adjusted = with_holm(tested).sort("index")
    return result.with_columns(adjusted["p_adjusted"])


def _who(keys: Row) -> str:
    return group_text(keys) or "all rows"
