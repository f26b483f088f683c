"""Rankings from binned probabilities, which stream and merge."""

from collections.abc import Callable
from dataclasses import replace

import polars as pl

from polars_metrics._core.checks import Check
from polars_metrics._core.columns import Column
from polars_metrics._core.errors import DtypeError, OptionError
from polars_metrics._core.wording import option
from polars_metrics._counts.binary import mass_name
from polars_metrics._counts.bins import bin_edge, score_bin
from polars_metrics._counts.ranking import counts_at
from polars_metrics._inputs.numbers import read_probability
from polars_metrics._inputs.rows import read_label, read_optional_weight, where_weighted
from polars_metrics._inputs.scores import has_class_scores, many_classes_advice
from polars_metrics._inputs.two_class import read_flags
from polars_metrics._verbs.cells import Labelled
from polars_metrics._verbs.counting import count_by
from polars_metrics._verbs.stored import stored_bin
from polars_metrics._verbs.table import Table

_SIDES = ("tp", "fp")


def is_binned(table: Table) -> bool:
    return table.is_counted or table.options.bins is not None


def binned_labels(table: Table) -> Labelled:
    """The truth alone, with the number of the score's bin as the detail `bin`."""
    if "bins" in table.columns:
        index, check = stored_bin(table.columns)
        return _with_bin(table, index, [check])
    if table.is_tally or table.options.bins is None:
        raise OptionError(
            "this tally holds no binned scores: it lacks the columns score and bins. Make it "
            f"with {option('bins')}, or evaluate the rows."
        )
    return probability_labels(table, score_bin, table.options.bins)


def probability_labels(
    table: Table, binning: Callable[[Column, int], pl.Expr], bins: int
) -> Labelled:
    score = table.columns[table.score_role]
    if has_class_scores(score):
        raise DtypeError(f"bins are for two classes, but {score.name} has a score for each class.")
    score, checks = read_probability(score)
    return _with_bin(table, binning(score, bins), checks)


def _with_bin(table: Table, index: pl.Expr, score_checks: list[Check]) -> Labelled:
    truth, truth_checks = read_label(table.columns["truth"])
    weight, weight_checks = read_optional_weight(table.columns)
    checks = [*truth_checks, *score_checks, *weight_checks]
    labelled = Labelled.of_rows(table, [where_weighted(truth, weight)], weight, checks)
    return replace(labelled, details={"bin": index})


def bin_steps(table: Table) -> tuple[pl.LazyFrame, list[Check]]:
    """One row for each group and bin, and the checks that the next aggregation must run.

    It has the fields that `Steps.read` reads, `threshold` and `count`. Missing rows are in a null
    bin, which has no mass.
    """
    labelled, groups = binned_labels(table), table.groups
    bins = pl.col("bins") if "bins" in table.columns else pl.lit(table.options.bins)
    stored = {"bins": bins} if "bins" in table.columns else {}
    if table.options.positive is not None:
        # The other label must be the same in every bin of a group, so labels are counted first.
        labelled = replace(labelled, details=labelled.details | stored).cells().labelled(["bin"])
    flags = read_flags(labelled.columns, None, many_classes_advice())
    positive, checks = flags.columns[0].expr, [*labelled.checks, *flags.row_checks]

    # With so many cells an aggregation for each check is slow, so a fault is a negative bin.
    faults = [pl.when(check.bad).then(-code) for code, check in enumerate(checks, 1)]
    index = pl.coalesce(*faults, pl.when(positive.is_not_null()).then(labelled.details["bin"]))
    amounts = {"count": labelled.amounts["count"]}
    for name, amount in labelled.amounts.items():
        if name != "count" or not labelled.weighted:
            one = pl.lit(1, pl.Int8) if amount is None else amount
            amounts[f"tp_{name}"] = pl.when(positive).then(one).otherwise(0)
            amounts[f"fp_{name}"] = pl.when(~positive).then(one).otherwise(0)
    amounts.pop("fp_count", None)  # It follows from the other two.
    steps = count_by(
        labelled.frame, groups, {"bin": index, **stored}, amounts, (), in_memory=labelled.in_memory
    )
    if not labelled.weighted:
        steps = steps.with_columns(fp_count=pl.col("count") - pl.col("tp_count"))

    index, mass = pl.col("bin"), mass_name(labelled.weighted)
    steps = steps.with_columns(
        rank=-index.fill_null(-1),
        threshold=bin_edge(index, bins),
        **{
            f"{side}_here": pl.when(index >= 0).then(f"{side}_{mass}").otherwise(0)
            for side in _SIDES
        },
    )
    running = {
        s: groups.window(pl.col(f"{s}_here").cum_sum(), order_by=pl.col("rank")) for s in _SIDES
    }
    above = {f"{side}_above": pl.col(side) - pl.col(f"{side}_here") for side in _SIDES}
    pending = [Check((index == -code).any(), check.message) for code, check in enumerate(checks, 1)]
    steps = steps.with_columns(**running).with_columns(**above, **counts_at(pl.col, groups.window))
    return steps, pending
