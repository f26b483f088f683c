"""`--truth-from`: joins predictions to labels that were stored apart from them."""

from collections.abc import Callable, Sequence
from dataclasses import replace

import polars as pl

from polars_metrics._core.errors import FileError
from polars_metrics._files.parts import FILE, PART
from polars_metrics._files.sql import UNPARTNERED
from polars_metrics._files.table import FileTable, as_common_text, column, merges_safely


def with_truth(
    table: FileTable,
    answers: FileTable,
    truth: tuple[str, str],
    on: Sequence[str],
    keys: Sequence[str],
    note: Callable[[str], None],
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
    ids = rows.drop_nulls(on)
    hint = _spelled_apart(ids.select(on), known.select(on))
    if len(rows) and len(known) and rows.join(known, on=on, how="semi").is_empty():
        one, other = (", ".join(map(str, side.select(on).row(0))) for side in (known, rows))
        raise FileError(
            f"{answers.files[0].name}: it has no id in common with {table.files[0].name}. Its "
            f"first is {one!r}, and theirs is {other!r}. {hint or 'Check --on.'}"
        )
    if hint:
        note(f"some ids have no partner. {hint}")
    keys = [key for key in dict.fromkeys(keys) if key in rows.columns and key not in on]
    models = _models(ids, on, keys)
    if repeats := len(ids) - ids.select(*map(column, [*on, *keys])).n_unique():
        note(
            f"{repeats:,} of {len(rows):,} predictions repeat an id, and each counts as a row. If "
            "they are of several models or runs, name that column with --by."
        )
    owed = labels.join(rows.select(models).unique(), how="cross") if models else labels
    unanswered = owed.join(rows.drop_nulls(on), on=[*on, *models], how="anti", nulls_equal=True)
    first = {
        FILE: pl.lit(table.files[0].location),
        PART: pl.lit(0, pl.Int32),
        UNPARTNERED: pl.lit(True),
    }
    joined = pl.concat(
        [
            rows.join(labels.with_columns(pl.lit(False).alias(UNPARTNERED)), on=on, how="left"),
            unanswered.with_columns(**first),
        ],
        how="diagonal",
    )
    untyped = table.untyped - {ours} | (answers.untyped & set(borrowed))
    untyped |= {ours} if theirs in answers.untyped else set()
    return replace(table, parts=[*table.parts, *answers.parts], rows=joined.lazy(), untyped=untyped)


def _models(rows: pl.DataFrame, on: Sequence[str], keys: Sequence[str]) -> list[str]:
    """The keys that tell an id's rows apart, and those that follow from them.

    A latency may differ between an id's rows too, so keys whose values have the most ids go first.
    """

    def distinct(*names: str) -> int:
        return rows.select(map(column, names)).n_unique() if names else 1

    models: list[str] = []
    for key in sorted(keys, key=lambda key: -distinct(*on, key) / max(distinct(key), 1)):
        tells_apart = distinct(*on, *models, key) > distinct(*on, *models)
        if tells_apart or distinct(*models, key) == distinct(*models):
            models.append(key)
    return models


def _spelled_apart(ours: pl.DataFrame, theirs: pl.DataFrame) -> str:
    """The mend for ids that lack a partner only because of leading zeros or a trailing .0."""
    for name in (name for name, dtype in ours.schema.items() if dtype == pl.String):
        number = column(name).str.extract(r"^0*([0-9]+)(\.0+)?$").alias("\1number")
        one, other = (
            a.join(b, on=name, how="anti").select(column(name), number)
            for a, b in ((ours, theirs), (theirs, ours))
        )
        for first, _, second in one.join(other, on="\1number").head(1).rows():
            return (
                f"If {first!r} and {second!r} are one id, pass "
                f'--column "{name}=CAST({name} AS BIGINT)".'
            )
    return ""
