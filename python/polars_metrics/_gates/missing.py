"""The rows that a gate could not judge, and how large a group would be with them."""

import math
from collections.abc import Collection, Iterator

import polars as pl

from polars_metrics._core.errors import OptionError
from polars_metrics._core.wording import option, setting
from polars_metrics._gates.failure import MISSING, ROW, Failure, Row
from polars_metrics._gates.rules import Rule

_SHARE = "missing_share"


def require_counts(rows: pl.DataFrame, allow_missing: float, min_rows: int) -> None:
    """Refuse a result that does not say enough of its missing rows."""
    has_counts = {"n", "n_missing"} <= set(rows.columns)
    if {"n", _SHARE} <= set(rows.columns) or (allow_missing == 1 and not min_rows):
        return
    if not has_counts:
        raise OptionError(
            "the result does not say how many rows are missing, so a gate cannot judge it. "
            "Keep its columns n, n_missing and missing_share. To judge it anyway, set "
            f"{option('allow_missing')} to 1."
        )
    if 0 < allow_missing < 1 and rows.select(left_out(rows.columns).sum()).item():
        raise OptionError(
            f"{option('allow_missing')} limits missing_share, which this result lacks. Its missing "
            'rows may be most of a rare class, or of the weight. Add "missing_share" to the '
            f"{option('metrics')} of evaluate."
        )


def left_out(columns: Collection[str]) -> pl.Expr:
    """In a result of `evaluate`: the rows that lack a value or a score."""
    n = pl.col("n")
    judged = pl.min_horizontal(n, pl.col("n_scored").fill_null(0)) if "n_scored" in columns else n
    return n + pl.col("n_missing") - judged


def full_size(columns: Collection[str]) -> pl.Expr:
    """What `n` would be with nothing missing, so that no model can shrink a group by abstaining.

    Each of two estimates may be too large: `n` may count units where `n_missing` counts rows, and
    `missing_share` may be that of a class. So it is the smaller.
    """
    sizes = []
    if "n_missing" in columns:
        sizes.append(pl.sum_horizontal(c for c in ("n", "n_missing", "n_unpaired") if c in columns))
    if _SHARE in columns:
        share = pl.col(_SHARE).fill_null(0)
        scaled = (pl.col("n").fill_null(0) / (1 - share)).round()
        sizes.append(pl.when(share < 1).then(scaled).otherwise(math.inf))
    return pl.min_horizontal(sizes)


def beyond_allowance(rows: pl.DataFrame, allow_missing: float) -> Iterator[Failure]:
    if allow_missing == 1:
        return
    if _SHARE not in rows.columns:
        every = (pl.col("n") + pl.col("n_missing")).clip(lower_bound=1)
        rows = rows.with_columns((left_out(rows.columns) / every).alias(_SHARE))
    allowed = Rule(_SHARE, "<=", allow_missing * 100, "")
    limit = setting("allow_missing", float(allow_missing))
    for row in rows.filter(~allowed.holds(pl.col(_SHARE) * 100).fill_null(False)).to_dicts():
        reason = "the share of missing rows is undefined"
        if row[_SHARE] is not None:
            percent = allowed.digits(row[_SHARE] * 100.0)
            reason = f"{percent}% of the {_what_is_missing(row)}, which is more than {limit}"
        yield Failure(reason, MISSING, row[ROW])


def _what_is_missing(row: Row) -> str:
    if "n_reference" in row:
        return "data of the group or its reference is missing (missing_share)"
    if "psi" in row and "n_baseline" in row:
        return "rows of the period or of its baseline are missing (missing_share)"
    if "n_unpaired" in row:
        return "data is missing or unpaired (missing_share)"
    every = row["n"] + row.get("n_missing", 0)
    judged = min(row["n"], row.get("n_scored", row["n"]) or 0)
    if math.isclose(row[_SHARE] * every, every - judged) and every:
        lacking = "score" if judged < row["n"] else "value"
        return f"rows ({every - judged:,} of {every:,}) have a missing {lacking}"
    return "data is missing, by rows, weight, units or true classes (missing_share)"
