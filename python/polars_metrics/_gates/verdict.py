"""Applies a set of gates to a result. `pm.check`, the report and the command all come here."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace

import polars as pl

from polars_metrics._core.errors import OptionError
from polars_metrics._core.groups import Groups
from polars_metrics._core.options import number, whole
from polars_metrics._core.text import group_text
from polars_metrics._core.totals import keys_with_totals_named
from polars_metrics._core.wording import option, setting
from polars_metrics._engine.result import Result
from polars_metrics._gates import missing, worse
from polars_metrics._gates.failure import MISSING, ROW, WORSE, Failure
from polars_metrics._gates.references import against_other_references
from polars_metrics._gates.rules import Rule, breaking, why_broken


@dataclass(frozen=True, eq=False)
class Verdict:
    result: Result = field(repr=False)
    """What was judged. Its `p_adjusted` and `verdict` are those that the gate went by."""
    failures: Sequence[Failure] = ()
    rows: pl.Series = field(default_factory=lambda: pl.Series(dtype=pl.Boolean), repr=False)
    """Whether each row of the result passed. Null if its group is too small to be gated."""
    ungated: Sequence[str] = ()
    """A sentence on the rows that were not gated, if there are any."""
    possible_losses: Sequence[str] = ()
    """For each candidate and metric that passed, a sentence on the loss that remains possible."""

    @property
    def passed(self) -> bool:
        return not self.failures

    @property
    def messages(self) -> list[str]:
        """Each once, although a group's missing rows fail every row of that group."""
        return list(dict.fromkeys(failure.message for failure in self.failures))

    @property
    def notes(self) -> list[str]:
        """What the verdict does not show, lest it be taken for more than it is."""
        return [*self.ungated, *self.possible_losses] if self.passed else [*self.ungated]

    def also(self, reasons: Sequence[str]) -> "Verdict":
        """With further failures of the input as a whole."""
        return replace(self, failures=[*self.failures, *map(Failure, reasons)])


@dataclass(frozen=True)
class Gates:
    rules: Sequence[Rule] = ()
    allow_missing: float = 0
    min_rows: int = 0
    fail_if_worse: bool = False
    margin: worse.Margin = None
    level: float | None = None
    """The confidence level of the tests, if it is not the result's own."""

    def __post_init__(self) -> None:
        number("allow_missing", self.allow_missing, 0, 1)
        whole("min_rows", self.min_rows)
        if isinstance(self.margin, Mapping):
            margins = {str(name): number("margin", value) for name, value in self.margin.items()}
            object.__setattr__(self, "margin", margins)
        elif self.margin is not None:
            object.__setattr__(self, "margin", number("margin", self.margin))

    def __bool__(self) -> bool:
        return bool(self.rules) or self.compares

    @property
    def compares(self) -> bool:
        """Whether a candidate that is worse than the baseline fails."""
        return bool(self.fail_if_worse) or self.margin is not None

    @property
    def requirements(self) -> list[str]:
        said = [rule.text for rule in self.rules]
        if isinstance(self.margin, Mapping):
            margins = ", ".join(f"{value:g} in {name}" for name, value in self.margin.items())
            said.append(f"evidence that no candidate loses more than {margins}")
        elif self.margin is not None:
            said.append(f"evidence that no candidate loses more than {self.margin:g}")
        elif self.fail_if_worse:
            said.append("no candidate is significantly worse, and the evidence is not too thin")
        if self.allow_missing:
            said.append(f"at most {self.allow_missing * 100:g}% of each group's data is missing")
        return said

    def judge(self, result: Result) -> Verdict:
        if not self:
            return Verdict(result)
        rows = _values(result)
        self._require_columns(rows)
        if self.compares:
            worse.require_comparison(result, self.margin, self.level)
        missing.require_counts(rows, self.allow_missing, self.min_rows)
        is_gated = pl.repeat(True, len(rows), eager=True)
        if self.min_rows:
            is_gated = rows.select(missing.full_size(rows.columns) >= self.min_rows).to_series()
        if self.compares:
            result = worse.judged_again(result, is_gated, self.level)

        failures = _named(self._of_rows(_values(result).filter(is_gated), result), result)
        passed = pl.repeat(True, len(rows), eager=True)
        passed = passed.scatter(sorted({f.row for f in failures if f.row is not None}), False)
        losses = []
        if self.compares:
            tests = worse.all_groups_together(self._gated_overall(result), self.margin, self.level)
            losses = worse.possible_losses(tests, result)
            # Without groups the one row is all groups together, and needs to fail only once.
            told = {failure.who for failure in failures if failure.rule == WORSE}
            overall = worse.worse_overall(tests, result)
            failures += [failure for failure in overall if failure.who not in told]
            keys = Groups(tuple(worse.overall_keys(result)))
            passed &= pl.Series(
                keys.places(result.table, tests.drop_nulls("fault").unique(keys.keys)) < 0
            )

        ungated = []
        if rows.is_empty():
            failures.append(Failure("no row has the values that the gate needs"))
        elif not is_gated.any():
            reason = f"no group has the {self.min_rows:,} rows of {option('min_rows')}"
            failures.append(Failure(reason))
        if not is_gated.all():
            ungated.append(
                f"{(~is_gated).sum():,} of the result's {len(rows):,} rows are not gated, because "
                f"their groups are smaller than {setting('min_rows', self.min_rows)}."
            )
        return Verdict(result, failures, passed.set(~is_gated, None), ungated, losses)

    def _gated_overall(self, result: Result) -> Result:
        """`min_rows` exempts a class that is rare even in all groups together."""
        if not (self.min_rows and result.breakdown):
            return result
        rows = _values(result)
        sizes = rows.select(missing.full_size(rows.columns)).to_series()
        is_gated = (sizes >= self.min_rows) | worse.of_large_classes(result, sizes, self.min_rows)
        return replace(result, table=result.table.filter(is_gated))

    def _of_rows(self, rows: pl.DataFrame, result: Result) -> list[Failure]:
        failures = [
            Failure(why_broken(rule, row), rule.text, row[ROW], row[rule.column])
            for rule in self.rules
            for row in breaking(rule, rows, result).to_dicts()
        ]
        if result.kind == "disparity":
            failures += against_other_references(self.rules, rows, result)
        if self.compares:
            failures += worse.worse_groups(rows, result, self.margin, self.level)
        failures += missing.beyond_allowance(rows, self.allow_missing)
        return sorted(failures, key=lambda failure: failure.row or 0)

    def _require_columns(self, rows: pl.DataFrame) -> None:
        numbers = [name for name, dtype in rows.schema.items() if dtype.is_numeric()]
        columns = [name for name in numbers if name not in (ROW, "reference")]
        for rule in self.rules:
            if rule.column not in columns:
                mend = f"Use one of {', '.join(columns)}."
                if rule.column.removesuffix("_low").removesuffix("_high") in columns:
                    mend = f"A bound needs {option('interval')}. {mend}"
                raise OptionError(f"the rule {rule.text!r} names no column of the result. {mend}")


def _values(result: Result) -> pl.DataFrame:
    """The result without its groups' keys, whose names could be taken for values."""
    kept = ["metric"] if result.kind in ("compare", "disparity") else []
    values = [c for c in result.table if c.name in kept or c.name not in result.keys]
    return pl.DataFrame(values).fill_nan(None).with_row_index(ROW)


def _named(failures: Sequence[Failure], result: Result) -> list[Failure]:
    """Each failure with the keys of its row, and those in words."""
    places = pl.Series([failure.row for failure in failures], dtype=pl.UInt32)
    columns = {key: result.table[key].alias("").gather(places).to_list() for key in result.keys}
    named = []
    for place, failure in enumerate(failures):
        keys = failure.keys or {key: values[place] for key, values in columns.items()}
        shown = keys_with_totals_named(keys, result.totals)
        if failure.rule == MISSING and result.kind == "per_class":
            del shown["label"]  # The rows are missing from its whole group.
        named.append(failure._replace(keys=keys, who=group_text(shown) or "all rows"))
    return named
