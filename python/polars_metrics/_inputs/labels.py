"""Makes true and predicted labels comparable, for any number of classes."""

from collections.abc import Sequence
from dataclasses import dataclass

import polars as pl

from polars_metrics._core.checks import GroupCheck, RowCheck
from polars_metrics._core.columns import Column, is_text
from polars_metrics._core.errors import DtypeError
from polars_metrics._core.wording import advice, option
from polars_metrics._inputs.spellings import misspelt_labels


@dataclass(frozen=True, eq=False)
class LabelSpace:
    """The dtype in which labels are compared, and what is known of the classes."""

    dtype: pl.DataType
    listed: pl.Series | None = None
    """The classes of `labels=`."""
    enums: tuple[pl.Enum, ...] = ()
    """The distinct Enum dtypes among the inputs."""

    def cast(self, column: Column) -> pl.Expr:
        return column.expr if column.dtype == self.dtype else column.expr.cast(self.dtype)

    def order(self) -> pl.Series | None:
        """The declared order of the classes, if there is one."""
        if self.listed is not None or not self.enums:
            return self.listed
        categories = pl.concat([enum.categories for enum in self.enums])
        return categories.unique(maintain_order=True).cast(self.dtype)

    def position(self, label: pl.Expr) -> pl.Expr:
        """A label's place in the declared order, or null if it has none."""
        if self.listed is None and isinstance(self.dtype, pl.Enum):
            return label.to_physical().cast(pl.Int64)
        order = self.order()
        assert order is not None
        if order.dtype.is_integer() and order.to_list() == list(range(len(order))):
            place = label.cast(pl.Int64, strict=False)
            return pl.when(place.is_between(0, len(order) - 1)).then(place)
        as_enum = label.cast(pl.String).cast(pl.Enum(order.cast(pl.String)), strict=False)
        return as_enum.to_physical().cast(pl.Int64)

    def sort_keys(self, *labels: pl.Expr) -> list[pl.Expr]:
        """What to sort by: the declared order, and after it undeclared labels by value."""
        if self.listed is None and (not self.enums or isinstance(self.dtype, pl.Enum)):
            return list(labels)
        last = 2**62
        return [key for label in labels for key in (self.position(label).fill_null(last), label)]

    def is_listed(self, label: pl.Expr) -> pl.Expr:
        order = self.order()
        assert order is not None
        return label.is_in(order.implode())

    @property
    def lists_text(self) -> bool:
        return self.listed is not None and is_text(self.dtype)

    def unlisted(self, column: Column) -> pl.Expr:
        """The label as text, or null if it is listed."""
        label = self.cast(column)
        return pl.when(~self.is_listed(label)).then(label).cast(pl.String)

    def spelling_checks(self, columns: Sequence[Column]) -> list[GroupCheck]:
        """Checks of each group, for a label that `labels=` spells slightly differently."""
        if self.listed is None or not self.lists_text:
            return []
        return [misspelt_labels(self.listed, self.unlisted(c), c.name) for c in columns]

    def closed_checks(self, columns: Sequence[Column], *, scale: bool = False) -> list[RowCheck]:
        """For results that need every label to be a declared class."""
        if scale and self.listed is None and len(self.enums) != 1:
            raise DtypeError(
                f"weighted kappa needs the order of the classes, which {columns[0].name} and "
                f"{columns[1].name} do not fix. "
                + advice(
                    "Pass labels=, or cast both to one Enum.", "List them in order with --labels."
                )
            )
        if self.listed is None and (not scale or isinstance(self.dtype, pl.Enum)):
            return []
        source = "the Enum" if self.listed is None else option("labels")
        return [
            RowCheck(
                ~self.is_listed(self.cast(column)),
                f"{column.name} holds a label that {source} does not list. A matrix, mcc and kappa "
                "need every class: "
                + advice(
                    "list it, or filter those rows out. ",
                    "list it, or leave those rows out with --where. ",
                )
                + f"Averages do not: ask for them alone with {option('metrics')}.",
                column.expr,
            )
            for column in columns
        ]


def require_same_kind(columns: Sequence[Column], values: Sequence[str | int], name: str) -> None:
    """Text never meets numbers, in the columns or in an option's values."""
    typed = [column for column in columns if column.dtype != pl.Null]
    for column in typed:
        if is_text(column.dtype) != is_text(typed[0].dtype):
            raise DtypeError(
                f"{typed[0].name} is {typed[0].dtype} and {column.name} is {column.dtype}: text "
                "cannot be compared with numbers or Booleans. "
                + advice(
                    "Cast one to the other's dtype, or pass threshold= if the prediction is a "
                    "score.",
                    "Name text that means missing with --missing, read both as text with "
                    "--text-labels, or convert one with --column 'NAME=label::text'. If the "
                    "prediction is a score, pass --threshold.",
                )
            )
        if values and isinstance(values[0], str) != is_text(column.dtype):
            kind = "text" if is_text(column.dtype) else "a number or Boolean"
            raise DtypeError(
                f"{column.name} is {column.dtype}, but {option(name)} has {values[0]!r}. "
                f"Write it as {kind}."
            )


def _fits(labels: Sequence[str | int], dtype: pl.DataType) -> bool:
    if isinstance(dtype, pl.Enum):
        return set(labels) <= set(dtype.categories)
    if dtype == pl.Boolean:
        return set(labels) <= {0, 1}
    return pl.Series(labels, dtype=pl.Int128).cast(dtype, strict=False).null_count() == 0


def _common_dtype(dtypes: Sequence[pl.DataType], labels: Sequence[str | int]) -> pl.DataType:
    if not dtypes:
        dtypes = [pl.String() if labels and isinstance(labels[0], str) else pl.Boolean()]
    first = dtypes[0]
    same = all(dtype == first for dtype in dtypes)
    if is_text(first) and not (same and isinstance(first, pl.Enum)):
        return pl.String()
    if same and (not labels or _fits(labels, first)):
        return first
    if is_text(first):
        return pl.String()
    wide = any(dtype in (pl.UInt64, pl.Int128, pl.UInt128) for dtype in dtypes)
    return pl.Int128() if wide or not _fits(labels, pl.Int64()) else pl.Int64()


def read_label_space(columns: Sequence[Column], labels: Sequence[str | int] | None) -> LabelSpace:
    require_same_kind(columns, labels or (), "labels")
    dtypes = [column.dtype for column in columns if column.dtype != pl.Null]
    dtype = _common_dtype(dtypes, labels or ())
    enums: list[pl.Enum] = []
    for each in dtypes:
        if isinstance(each, pl.Enum) and each not in enums:
            enums.append(each)
    listed = None
    if labels is not None:
        listed = pl.Series("label", labels, pl.String if is_text(dtype) else pl.Int128).cast(dtype)
    return LabelSpace(dtype, listed, tuple(enums))
