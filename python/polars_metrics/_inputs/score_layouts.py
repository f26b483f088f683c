"""Reads a struct or a list that has a score for each class, and finds each row's highest."""

from collections.abc import Sequence
from decimal import Decimal, InvalidOperation

import polars as pl

from polars_metrics._core.checks import RowCheck
from polars_metrics._core.columns import Column, is_text, item_of
from polars_metrics._core.errors import DtypeError
from polars_metrics._core.options import Options
from polars_metrics._core.wording import advice, option
from polars_metrics._inputs.class_scores import ClassScores, ScoreFields, ScoreList
from polars_metrics._inputs.numbers import nan_message, require_number


def is_scored_by_class(column: Column, options: Options) -> bool:
    """Where labels are expected. A List of anything but floats would hold labels itself."""
    if isinstance(column.dtype, pl.List):
        return item_of(column).dtype.is_float() and options.labels is not None
    return isinstance(column.dtype, pl.Struct | pl.Array)


def highest_class(
    column: Column, truth: Column, listed: Sequence[str | int] | None
) -> tuple[Column, list[RowCheck]]:
    """The class with the highest score, and the first of a tie. Null if any score is."""
    checks: list[RowCheck] = []
    if isinstance(column.dtype, pl.Struct):
        scores = from_struct(column, column.dtype, truth, in_order=True)
    else:
        scores, checks = from_list(column, listed)
    checks.append(RowCheck(scores.total(pl.Expr.is_nan) > 0, nan_message(column.name)))
    is_whole = scores.total(pl.Expr.is_not_null) == len(scores.labels)
    place, labels = (
        pl.when(is_whole).then(scores.as_list().list.arg_max()),
        pl.Series(scores.labels),
    )
    label = place.replace_strict(range(len(labels)), labels, return_dtype=labels.dtype)
    return Column(label, labels.dtype, column.name), checks


def from_struct(
    column: Column, dtype: pl.Struct, truth: Column, *, in_order: bool = False
) -> ClassScores:
    """The classes are sorted, unless they are to stay `in_order` of the fields."""
    # The fields are renamed, since Polars would read a class such as "*" as a pattern.
    fields = {
        _label_of(field.name, column, truth): pl.Field(str(place), field.dtype)
        for place, field in enumerate(dtype.fields)
    }
    if len(fields) < len(dtype.fields):
        raise DtypeError(f"two fields of {column.name} name the same class. Drop one.")
    for field in dtype.fields:
        name = f"the field {field.name!r} of {column.name}"
        require_number(Column(column.expr, field.dtype, name), "a score")  # type: ignore[arg-type]
    labels = list(fields) if in_order else sorted(fields)
    renamed = column.expr.struct.rename_fields([field.name for field in fields.values()])
    return ScoreFields(renamed, labels, [fields[label] for label in labels])


def _label_of(name: str, column: Column, truth: Column) -> str | int:
    if is_text(truth.dtype) or truth.dtype == pl.Null:
        return name
    try:
        number = Decimal({"false": "0", "true": "1"}.get(name.lower(), name))
        if number.is_finite() and number == int(number):
            return int(number)
    except InvalidOperation:
        pass
    raise DtypeError(
        f"{column.name} has the field {name!r}, but the labels of {truth.name} are numbers. "
        + advice(
            "Name each field after its class, such as '0'.",
            "Name each score's class, as in --class-score 0=COLUMN.",
        )
    )


def from_list(
    column: Column, listed: Sequence[str | int] | None
) -> tuple[ClassScores, list[RowCheck]]:
    if listed is None:
        raise DtypeError(
            f"{column.name} is {column.dtype}: "
            + advice(
                "pass labels= to say which class each score is for.",
                "pass --labels to say which class each score is for. If it holds labels, take "
                "the first with --column 'NAME=answers[1]'.",
            )
        )
    assert isinstance(column.dtype, pl.List | pl.Array)
    require_number(item_of(column), "each score")
    message = (
        f"{column.name} does not hold one score for each of the {len(listed)} {option('labels')}."
    )
    if isinstance(column.dtype, pl.Array) and column.dtype.size != len(listed):
        raise DtypeError(message)
    items = column.expr.arr.to_list() if isinstance(column.dtype, pl.Array) else column.expr
    checks = [RowCheck(items.list.len() != len(listed), message)]
    if column.dtype.inner not in (pl.Float32, pl.Float64):
        items = items.list.eval(pl.element().cast(pl.Float64))
    return ScoreList(items, listed), checks
