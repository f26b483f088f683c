"""Brings a column that files store in different dtypes to one, without changing a value."""

from collections.abc import Collection

import polars as pl

from polars_metrics._core.columns import is_text


def merges_safely(dtypes: Collection[pl.DataType]) -> bool:
    """Whether a common dtype changes no value. A float can round an integer, or another float."""
    kinds = {"text" if is_text(t) else t.is_integer() or t.is_nested() or t for t in dtypes}
    return len(kinds - {pl.Null()}) <= 1


def as_common_text(value: pl.Expr, dtype: pl.DataType, dtypes: Collection[pl.DataType]) -> pl.Expr:
    """Text that is the same for the same value, whichever of these dtypes it was stored in."""
    text = value.cast(pl.String)
    if dtype.is_float():  # Whole floats are written out, as integers are.
        whole = value.cast(pl.Int128, strict=False)
        return pl.when(whole == value).then(whole.cast(pl.String)).otherwise(text)
    if pl.Datetime in dtypes and (is_text(dtype) or dtype.is_temporal()):
        moment = text.str.replace(r"^(\d{4}-\d\d-\d\d)T", "$1 ").str.replace(r"\.0+($|[+Z])", "$1")
        return moment.str.replace("Z$", "+00:00").str.strip_suffix(" 00:00:00")
    if pl.Boolean in dtypes:
        flags = {"true": "true", "false": "false", "1": "true", "0": "false"}
        return text.str.to_lowercase().replace_strict(flags, default=text)
    if is_text(dtype) and any(other.is_numeric() for other in dtypes):
        return text.str.replace(r"^(-?\d+)\.0*$|^(-?\d+\.\d*[1-9])0+$", "$1$2")
    return text
