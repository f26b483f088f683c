"""`--truth-from`: joins predictions to labels that were stored apart from them."""

from collections.abc import Sequence
from dataclasses import replace

import polars as pl

from polars_metrics._cli.files.parts import FILE, PART
from polars_metrics._cli.files.sql import UNPARTNERED
from polars_metrics._cli.files.table import FileTable, as_common_text, column, merges_safely
from polars_metrics._core.errors import FileError


def with_truth(
    table: FileTable,
    answers: FileTable,
    truth: tuple[str, str],
    on: Sequence[str],
    keys: Sequence[str],
) -> FileTable:
    """Every row of both tables. An id without a partner has a null truth, or a null prediction.

    `truth` is that column's name in `answers`, and the name that it gets. Other columns come from
    `answers` where `table` lacks them. Those of `keys` under which ids repeat, such as a model's
    name, each owe a prediction for every id.
    """
    theirs, ours = truth
    borrowed = [name for name in answers.names if name not in (*table.names, theirs)]
    left, right = (
        table.rows,
        answers.rows.select(*map(column, [*on, *borrowed]), column(theirs).alias(ours)),
    )
    for name in on:
        dtypes = [side.collect_schema()[name] for side in (left, right)]
        if dtypes[0] != dtypes[1]:
            safe = merges_safely(dtypes) and dtypes[0].is_integer() and dtypes[1].is_integer()
            left, right = (
                side.with_columns(
                    column(name).cast(pl.Int128)
                    if safe
                    else as_common_text(column(name), dtype, dtypes)
                )
                for side, dtype in zip((left, right), dtypes, strict=True)
            )
    labels = right.collect()
    known = labels.drop_nulls(on)
    for row in known.filter(known.select(on).is_duplicated()).select(on).head(1).rows():
        raise FileError(
            f"{answers.where(on[0], str(row[0]))}, an id that is repeated. The truth needs one row "
            "for each id: drop the repeats, or name every column of the id with --on."
        )
    rows = left.drop(ours, strict=False).collect()
    if len(rows) and len(known) and rows.join(known, on=on, how="semi").is_empty():
        raise FileError(
            f"{answers.files[0].name}: it has no id in common with {table.files[0].name}. Its "
            f"first is {known.select(on).row(0)!r}, and theirs is {rows.select(on).row(0)!r}. "
            "Check --on."
        )
    keys = [key for key in dict.fromkeys(keys) if key in rows.columns and key not in on]
    ids = rows.drop_nulls(on).select(on).n_unique()
    models = [key for key in keys if rows.drop_nulls(on).select(*on, key).n_unique() > ids]
    models = models or [key for key in keys if rows[key].n_unique() == 1]
    owed = labels.join(rows.select(models).unique(), how="cross") if models else labels
    unanswered = owed.join(rows.drop_nulls(on), on=[*on, *models], how="anti", nulls_equal=True)
    first = {
        FILE: pl.lit(table.files[0].location),
        PART: pl.lit(0, pl.Int32),
        UNPARTNERED: pl.lit(True),
    }
    joined = pl.concat(
        [
            rows.join(labels, on=on, how="left").with_columns(pl.lit(False).alias(UNPARTNERED)),
            unanswered.with_columns(**first),
        ],
        how="diagonal",
    )
    untyped = table.untyped - {ours} | (answers.untyped & set(borrowed))
    untyped |= {ours} if theirs in answers.untyped else set()
    return replace(table, parts=[*table.parts, *answers.parts], rows=joined.lazy(), untyped=untyped)
