"""For `disparity` without a named reference: a rule must hold against every group.

Otherwise the verdict would depend on which group happens to be the largest. The result has each
group against that one. The other pairs follow from each side's own interval, by the same method.
"""

from collections.abc import Iterator, Sequence

import polars as pl

from polars_metrics._core.errors import OptionError
from polars_metrics._core.text import group_text
from polars_metrics._core.wording import option
from polars_metrics._engine.result import Result, first_rows
from polars_metrics._gates.failure import ROW, Failure
from polars_metrics._gates.rules import UNDEFINED, Rule, breaking, why_broken

MOST_PAIRS = 5_000_000
_AS_REFERENCE = {
    "n": "n_reference",
    "value": "reference_value",
    "value_low": "reference_value_low",
    "value_high": "reference_value_high",
}
_ENDS = ("", "_low", "_high")
_OF_PAIRS = {
    *_AS_REFERENCE,
    *_AS_REFERENCE.values(),
    *(measure + end for measure in ("difference", "ratio") for end in _ENDS),
}


def against_other_references(
    rules: Sequence[Rule], rows: pl.DataFrame, result: Result
) -> Iterator[Failure]:
    """For each group and rule, the failure against the reference that is the worst for it."""
    result.require(["reference", "reference_named"], "a gate on a disparity")
    rows = rows.filter(~pl.col("reference_named").cast(pl.Boolean))
    if rows.is_empty():
        return
    result.require([*_AS_REFERENCE, *_AS_REFERENCE.values()], "a gate on a disparity")
    compared = _compared_keys(result)
    # Groups are compared within a set: those that share the other keys and the metric.
    shared = [key for key in result.keys if key not in compared]
    rows = rows.with_columns(set=first_rows(result.table, shared).gather(rows[ROW]))
    if rows["set"].is_duplicated().any():
        _refuse_tests(rules)
    if not (rules := [rule for rule in rules if rule.column in _OF_PAIRS]):
        return

    def keys_of(row: int | None, set_row: int) -> dict[str, object]:
        """The default reference has no row of its own."""
        found = result.table.row(set_row if row is None else row, named=True)
        if row is None:
            reference = found["reference"]
            found |= reference if len(compared) > 1 else {compared[0]: reference}
        return {key: found[key] for key in result.keys}

    pairs = _other_pairs(rows)
    for rule in rules:
        distance = (pl.col(rule.column) - rule.limit).abs() * ~rule.holds(pl.col(rule.column))
        broken = breaking(rule, pairs, result).sort(distance, descending=True, nulls_last=True)
        worst = broken.unique(["set", ROW], keep="first").sort("set", ROW)
        for pair in worst.to_dicts():
            other = keys_of(pair["reference_row"], pair["set"])
            reason = f"with {group_text({key: other[key] for key in compared})} as the reference, "
            measure, _, end = rule.column.partition("_")
            if measure in ("ratio", "difference") and end and not pair[UNDEFINED]:
                reason += f"the {measure} is {pair[measure]:.4g} and "
            place = pair["reference_row"] if pair[ROW] is None else pair[ROW]
            keys = keys_of(pair[ROW], pair["set"])
            yield Failure(
                reason + why_broken(rule, pair), rule.text, place, pair[rule.column], keys
            )


def _compared_keys(result: Result) -> list[str]:
    """The keys of `group=`, which come just before `metric`. Several make `reference` a struct."""
    keys, dtype = [key for key in result.keys if key != "metric"], result.table["reference"].dtype
    if not keys:
        raise OptionError("a gate on a disparity needs the columns of its groups. Keep them.")
    fields = [field.name for field in dtype.fields] if isinstance(dtype, pl.Struct) else []
    return fields if len(fields) > 1 and fields == keys[-len(fields) :] else keys[-1:]


def _refuse_tests(rules: Sequence[Rule]) -> None:
    """With two groups there is one test, whichever is the reference. With more there are others."""
    for rule in rules:
        if rule.column in ("p_value", "p_adjusted"):
            raise OptionError(
                f"the rule {rule.text!r} must hold against every group, but only the tests against "
                f"the largest were made. Name the {option('reference')}, or write a rule on a "
                "bound, such as ratio_low."
            )


def _other_pairs(rows: pl.DataFrame) -> pl.DataFrame:
    """Each group, the default reference included, against each other group that has a row."""
    from polars_metrics._inference.intervals import mover_difference, mover_ratio

    # A row's max_error bounds its two sides together, so a sum of them bounds any pair.
    error = pl.col("max_error") if "max_error" in rows.columns else pl.lit(0.0)
    own = rows.select("set", ROW, "metric", *_AS_REFERENCE, error=error)
    defaults = rows.unique("set", keep="first").select("set", "metric", **_AS_REFERENCE)
    sides = pl.concat([own, defaults.with_columns(error=0.0)], how="diagonal_relaxed")
    # A group without a value has failed in its own row.
    sides, own = sides.drop_nulls("value"), own.drop_nulls("value")
    if (count := (own["set"].unique_counts().cast(pl.Int64) ** 2).sum()) > MOST_PAIRS:
        raise OptionError(
            f"a rule must hold against every group, which makes {count:,} pairs, over the limit "
            f"of {MOST_PAIRS:,}. Name the {option('reference')}, or raise {option('min_rows')}."
        )
    renamed = _AS_REFERENCE | {ROW: "reference_row", "error": "reference_error"}
    pairs = sides.join(own.drop("metric").rename(renamed), on="set", maintain_order="left_right")
    pairs = pairs.filter(pl.col(ROW).ne_missing(pl.col("reference_row")))

    columns = [side + end for side in ("value", "reference_value") for end in _ENDS]
    arrays = [pairs[name].cast(pl.Float64).to_numpy() for name in columns]
    for measure, mover in (("difference", mover_difference), ("ratio", mover_ratio)):
        low, high = mover(*arrays)
        pairs = pairs.with_columns(
            pl.Series(f"{measure}_low", low), pl.Series(f"{measure}_high", high)
        )
    a, b = pl.col("value"), pl.col("reference_value")
    pairs = pairs.with_columns(
        difference=a - b,
        ratio=pl.when(b != 0).then(a / b),
        max_error=pl.col("error") + pl.col("reference_error"),
    )
    return pairs.with_columns(pl.when(b != 0).then(pl.col("ratio_low", "ratio_high"))).fill_nan(
        None
    )
