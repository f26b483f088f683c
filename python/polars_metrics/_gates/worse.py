"""`fail_if_worse` and `margin`: the tests of each group, and of all groups together.

Both tests are two-sided at the gate's level, and fail only on the worse side. So each spends half
of the level, and together they keep it.
"""

import math
from collections.abc import Iterator, Mapping
from typing import TypeAlias

import polars as pl

from polars_metrics._core.errors import OptionError
from polars_metrics._core.text import group_text
from polars_metrics._core.wording import advice, as_given, option
from polars_metrics._engine.result import Result, first_rows, verdicts
from polars_metrics._gates.failure import ROW, WORSE, Failure, Row
from polars_metrics._gates.rules import ROUNDING

Margin: TypeAlias = float | Mapping[str, float] | None
OVERALL = [
    f"overall_{name}" for name in ("baseline_value", "difference", "ci_low", "ci_high", "p_value")
]
_UNDEFINED = "the comparison is undefined"
_USE_MORE_BINS = "Use more bins, or exact scores"


def require_comparison(result: Result, margin: Margin, level: float | None) -> None:
    gate = option("fail_if_worse" if margin is None else "margin")
    if result.kind != "compare":
        raise OptionError(f"{gate} is for the result of compare.")
    result.require(["model", "p_value", "p_adjusted", "verdict", "level", *OVERALL], gate)
    if "max_error" in result.table.columns:
        result.require(["p_if_worst", "overall_p_if_worst"], gate)

    table, higher = result.table, result.higher_is_better
    # A verdict that goes against the known direction is of a user's metric with a built-in name.
    expected = verdicts(pl.col("difference"), pl.lit(0.0), pl.col("level"), higher)
    is_contrary = (pl.col("verdict") != "unclear") & (pl.col("verdict") != expected)
    for name in table.filter(higher.is_null() | is_contrary)["metric"].head(1):
        raise OptionError(
            f"a gate cannot tell whether {name} is worse: it knows no better direction. "
            + advice("Pass a metric of your own in metrics=, drop", "Drop")
            + " that metric, or use a rule on the difference."
        )
    names = table["metric"].unique(maintain_order=True).to_list()
    if isinstance(margin, Mapping) and names and set(margin) != set(names):
        raise OptionError(
            f"{option('margin')} names {', '.join(margin)}, but the metrics are "
            f"{', '.join(names)}. Give a margin for each of them, or one number for all."
        )
    if margin is not None and level is not None and (table["level"] != level).any():
        raise OptionError(
            f"{option('margin')} reads the result's intervals, which are not at "
            f"{as_given('interval', level)}. Give that level to compare instead."
        )


def judged_again(result: Result, is_gated: pl.Series, level: float | None) -> Result:
    """With Holm's adjustment among the gated rows, so that small groups cannot hide a loss."""
    p_adjusted = pl.col("p_adjusted")
    if not is_gated.all():
        among_gated = _holm(result.table["p_value"].set(~is_gated, None))
        p_adjusted = pl.when(is_gated).then(among_gated).otherwise(p_adjusted)
    elif level is None:
        return result
    return result.with_verdicts(level or pl.col("level"), p_adjusted)


def _holm(p: pl.Series) -> pl.Series:
    from polars_metrics._inference.tests import holm

    return pl.Series(p.name, holm(p.cast(pl.Float64).to_numpy()), nan_to_null=True)


def _with_terms(rows: pl.DataFrame, result: Result, margin: Margin) -> pl.DataFrame:
    """Add each row's `higher` (whether higher is better) and `margin`."""
    if isinstance(margin, Mapping):
        margins = pl.col("metric").replace_strict(margin, return_dtype=pl.Float64)
    else:
        margins = pl.lit(margin, pl.Float64)
    return rows.with_columns(higher=result.higher_is_better, margin=margins)


def _exceeds_margin(loss: pl.Expr) -> pl.Expr:
    return loss > pl.col("margin") * (1 + ROUNDING)


def worse_groups(
    rows: pl.DataFrame, result: Result, margin: Margin, level: float | None
) -> Iterator[Failure]:
    """The rows that show a loss, that cannot be tested, or whose bins could hide a loss."""
    rows = _with_terms(rows, result, margin)
    if "max_error" not in rows.columns:
        rows = rows.with_columns(max_error=0.0, p_if_worst=1.0)
    loss = pl.when("higher").then(-pl.col("difference")).otherwise("difference")
    is_binned, p_if_worst = pl.col("max_error").ne_missing(0), pl.col("p_if_worst")
    is_worse = pl.col("verdict") == "worse"
    may_be_worse = is_binned & (p_if_worst < 1 - (level or pl.col("level")))
    if margin is not None:
        is_worse &= _exceeds_margin(loss)
        may_be_worse &= _exceeds_margin(loss + pl.col("max_error"))
    is_undefined = pl.any_horizontal(pl.col("difference", "p_adjusted", "max_error").is_null())
    is_undefined |= is_binned & p_if_worst.is_null()
    rows = rows.with_columns(is_undefined=is_undefined, is_worse=is_worse)
    for row in rows.filter(is_undefined | is_worse | may_be_worse).to_dicts():
        if row["is_undefined"]:
            reason = _UNDEFINED
        elif row["is_worse"]:
            reason = _worse_by(row["difference"], row["p_adjusted"])
            if margin is not None:
                reason += f", which is more than the margin of {row['margin']:g}"
        else:
            reason = (
                "the bins are too coarse to rule out a loss. The difference is "
                f"{row['difference']:.4g} give or take {row['max_error']:.4g}, with p_if_worst "
                f"{row['p_if_worst']:.3g}. {_USE_MORE_BINS}"
            )
        yield Failure(reason, WORSE, row[ROW], row["difference"])


def _worse_by(difference: float, p_adjusted: float) -> str:
    return f"worse by {abs(difference):.4g}, with p_adjusted {p_adjusted:.3g}"


def overall_keys(result: Result) -> list[str]:
    """The keys of a test of all groups together. Those of the groups come before them."""
    return list(result.keys[result.keys.index("model") :])


def of_large_classes(result: Result, sizes: pl.Series, min_rows: int) -> pl.Series:
    """For a breakdown: whether each row's true class has `min_rows` in all groups together."""
    groups, of_class = result.keys[: result.keys.index("model")], ["model", result.breakdown[0]]
    counts = pl.Series(range(len(sizes))) == first_rows(result.table, [*groups, *of_class])
    for key in result.totals:
        counts &= ~result.table[f"{key}_total"]
    rows = pl.DataFrame({"class": first_rows(result.table, of_class), "n": sizes.set(~counts, 0)})
    return rows.select(pl.col("n").sum().over("class") >= min_rows).to_series()


def all_groups_together(result: Result, margin: Margin, level: float | None) -> pl.DataFrame:
    """A row for each of the `overall_keys`, with its `verdict`, `possible_loss` and `fault`."""
    table, keys = result.table, overall_keys(result)
    if "overall_p_if_worst" not in table.columns:
        table = table.with_columns(overall_p_if_worst=1.0, max_error=0.0)
    is_binned = pl.col("max_error").ne_missing(0).any().over(keys)
    p_if_worst = pl.when(is_binned).then("overall_p_if_worst").otherwise(1.0)
    tests = table.select(*keys, "level", *OVERALL, p_if_worst=p_if_worst)
    tests = _with_terms(tests.fill_nan(None).unique(maintain_order=True), result, margin)

    width = result.of_each_metric(lambda m: float(m.range[1] - m.range[0]), pl.Float64)
    low, high = pl.col("overall_ci_low"), pl.col("overall_ci_high")
    tests = tests.with_columns(
        p_adjusted=_holm(tests["overall_p_value"]),
        p_if_worst=_holm(tests["p_if_worst"]),
        possible_loss=pl.when("higher").then(-low).otherwise(high),
        has_range=width < math.inf,
    )
    loss, p, tested_at = pl.col("possible_loss"), pl.col("p_adjusted"), level or pl.col("level")
    verdict = verdicts(pl.col("overall_difference"), p, tested_at, pl.col("higher"))
    if margin is None:
        whole_value = pl.col("overall_baseline_value").abs()
        ruinous = pl.when("has_range").then(width / 2).otherwise(whole_value)
        faults = {
            "worse": verdict == "worse",
            "undefined": pl.any_horizontal(e.is_null() for e in (loss, p, pl.col("p_if_worst"))),
            "coarse": pl.col("p_if_worst") < 1 - tested_at,
            "thin": (loss > 0) & (loss >= ruinous),
        }
    else:
        faults = {"undefined": loss.is_null(), "margin": _exceeds_margin(loss)}
    first = pl.coalesce(pl.when(applies).then(pl.lit(name)) for name, applies in faults.items())
    return tests.with_columns(verdict=verdict, fault=first)


def worse_overall(tests: pl.DataFrame, result: Result) -> Iterator[Failure]:
    for row in tests.drop_nulls("fault").to_dicts():
        keys, who = {key: row[key] for key in overall_keys(result)}, _who(row, result)
        yield Failure(_why_overall(row), WORSE, None, row["overall_difference"], keys, who)


def _who(row: Row, result: Result) -> str:
    who = group_text({key: row[key] for key in overall_keys(result)})
    return who if result.keys[0] == "model" else f"all groups together, {who}"


def _why_overall(row: Row) -> str:
    if row["fault"] == "undefined":
        return _UNDEFINED
    if row["fault"] == "worse":
        return _worse_by(row["overall_difference"], row["p_adjusted"])
    if row["fault"] == "coarse":
        return (
            "the bins are too coarse to rule out a loss, with p_if_worst "
            f"{row['p_if_worst']:.3g}. {_USE_MORE_BINS}"
        )
    if row["fault"] == "margin":
        return f"{_allows(row)}, which is more than the margin of {row['margin']:g}"
    limit = "half the metric's range" if row["has_range"] else "the baseline's whole value"
    return f"the evidence is too thin: {_allows(row)}, which is at least {limit}"


def _allows(row: Row) -> str:
    interval = f"the {row['level'] * 100:g}% interval"
    if row["possible_loss"] <= 0:
        return f"{interval} allows no loss"
    return f"{interval} allows a loss of up to {row['possible_loss']:.4g}"


def possible_losses(tests: pl.DataFrame, result: Result) -> list[str]:
    """For a pass: how large a loss the data could not rule out. Of a breakdown, the largest."""
    passed = tests.filter(pl.col("fault").is_null())
    keys = [key for key in overall_keys(result) if key not in result.breakdown]
    largest = passed.filter(
        pl.col("possible_loss").rank("ordinal", descending=True).over(keys) == 1
    )
    return [f"{_who(row, result)}: {_allows(row)}." for row in largest.to_dicts()]
