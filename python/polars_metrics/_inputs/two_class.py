"""Reads labels as positive or negative, and checks that there are only two classes."""

from collections.abc import Sequence
from dataclasses import dataclass

import polars as pl

from polars_metrics._core.checks import GroupCheck, RowCheck, for_group
from polars_metrics._core.columns import Column, is_text
from polars_metrics._core.errors import DtypeError
from polars_metrics._core.wording import advice, as_given, has_option, option, setting
from polars_metrics._inputs.labels import read_label_space, require_same_kind
from polars_metrics._inputs.spellings import misspelt_positive, spelling_hint


@dataclass(frozen=True, eq=False)
class Flags:
    columns: list[Column]
    """Boolean columns, true where the label is the positive one."""
    row_checks: list[RowCheck]
    group_checks: list[GroupCheck]

    def checks(self, *, show: bool = False) -> list[GroupCheck]:
        """Every check, as an aggregation."""
        return [*for_group(self.row_checks, show=show), *self.group_checks]


def is_two_class(columns: Sequence[Column], positive: str | int | None) -> bool:
    """Whether two classes are certain before any value is seen."""
    return (
        positive is not None
        or any(column.decided for column in columns)
        or all(column.dtype == pl.Boolean for column in columns)
    )


def ask_for_average() -> str:
    if has_option("average"):
        return f"pass {option('average')}, such as {setting('average', 'macro')}"
    if has_option("metric") or has_option("metrics"):
        return f"pass a {option('metric')} such as recall_macro"
    return "use evaluate with an average, or per-class"


def read_flags(
    columns: Sequence[Column],
    positive: str | int | None,
    many: str | None = None,
) -> Flags:
    """`many` tells the user what to do if the labels turn out to have more classes."""
    undecided = [column for column in columns if not column.decided and column.dtype != pl.Null]
    if any(column.decided for column in columns):
        many = "A threshold makes only two classes."
    many = many or f"For more than two classes, {ask_for_average()}."
    require_same_kind(undecided, () if positive is None else (positive,), "positive")
    flags, row_checks = [], []
    for column in columns:
        if column not in undecided:
            flag = column.expr.cast(pl.Boolean)
        elif positive is not None:
            flag = _equals(column, positive)
        elif column.dtype == pl.Boolean:
            flag = column.expr
        elif is_text(column.dtype):
            raise DtypeError(
                f"{column.name} holds text labels, and the positive one is never guessed. For two "
                f"classes, pass {option('positive')}. {many}"
            )
        else:
            flag = column.expr == 1
            message = (
                f"{column.name} holds a label other than 0 and 1. For two classes, "
                f"name the positive one with {option('positive')}. {many}"
            )
            row_checks.append(RowCheck(~flag & (column.expr != 0), message, column.expr))
        flags.append(Column(flag, pl.Boolean(), column.name, decided=True))
    group_checks = [] if positive is None else _one_other_label(undecided, positive, many)
    return Flags(flags, row_checks, group_checks)


def _equals(column: Column, positive: str | int) -> pl.Expr:
    dtype = column.dtype
    if dtype == pl.Boolean and positive in (0, 1):
        return column.expr if positive else ~column.expr
    if dtype == pl.Boolean or (isinstance(dtype, pl.Enum) and positive not in dtype.categories):
        known = dtype.categories.to_list() if isinstance(dtype, pl.Enum) else []
        raise DtypeError(
            f"{as_given('positive', positive)} is not a value of {column.name}, which is "
            f"{dtype}. Check its spelling.{spelling_hint(positive, known)}"
        )
    if is_text(dtype):
        return column.expr == pl.lit(positive)
    space = read_label_space([column], [positive])
    return space.cast(column) == pl.lit(positive, space.dtype)


def _one_other_label(columns: Sequence[Column], positive: str | int, many: str) -> list[GroupCheck]:
    dtype = read_label_space(columns, None).dtype
    if dtype == pl.Boolean or (isinstance(dtype, pl.Enum) and len(dtype.categories) <= 2):
        return []
    dtype = pl.String() if is_text(dtype) else dtype
    others = [pl.when(~_equals(c, positive)).then(c.expr.cast(dtype)) for c in columns]
    # A minimum and a maximum stream in constant memory, which a set of labels would not.
    least = pl.min_horizontal(other.min() for other in others)
    most = pl.max_horizontal(other.max() for other in others)
    names = " and ".join(column.name for column in columns)
    message = (
        f"a group has two different labels besides {as_given('positive', positive)} in "
        f"{names}: there are more than two classes, or {option('positive')} is misspelt. "
        f"{many} For one class against the rest, "
        + advice("compare the labels with it, as in pl.col(name) == label.", "use per-class.")
    )
    checks = [GroupCheck(least != most, message, pl.format("{} and {}", least, most))]
    if isinstance(positive, str) and columns:
        # One other label is enough to look at: if there are two, the first check names both.
        seen = pl.any_horizontal(_equals(column, positive).any() for column in columns)
        checks.append(misspelt_positive(positive, seen, least, names))
    return checks
