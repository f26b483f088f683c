"""Refuses inputs that are valid, but almost surely not what the user meant."""

from argparse import Namespace
from collections.abc import Callable, Sequence

import polars as pl

from polars_metrics._cli.roles import given
from polars_metrics._core.columns import is_number, is_text
from polars_metrics._core.errors import FileError
from polars_metrics._families.labels.metric import LabelMetric
from polars_metrics._files.census import rows_where
from polars_metrics._files.labels import refuse_disjoint
from polars_metrics._files.reading import Censuses
from polars_metrics._files.table import FileTable, column

_FEWEST_TO_LOOK_REVERSED = 10


def refuse_other_labels(args: Namespace, table: FileTable, found: Censuses) -> None:
    """The truth and each model's predictions must have a label in common."""
    for predicted in given(args, "predicted"):
        _refuse_other_labels(args, table, found, [args.truth, predicted])


def _refuse_other_labels(
    args: Namespace, table: FileTable, found: Censuses, pair: Sequence[str]
) -> None:
    schema = table.rows.collect_schema()
    if args.text_labels or args.threshold is not None or not set(pair) <= found.keys():
        return
    censuses = {name: found[name] for name in pair}
    if len(censuses) == 2 and all(is_text(schema[name]) for name in pair):
        refuse_disjoint(table, censuses)
    metrics = [
        args.defined.named(name) for name in given(args, "metrics", "metric") or ["accuracy"]
    ]
    are_labels = all(isinstance(metric, LabelMetric) for metric in metrics)
    if len(censuses) == 2 and are_labels and all(schema[name].is_integer() for name in pair):
        number = pl.col("value").cast(pl.Float64, strict=False).cast(pl.Int64, strict=False)
        # Long numbers are not all in a census.
        if all(
            c.select((number.abs() < 10**6).fill_null(pl.col("missing")).all()).item()
            for c in censuses.values()
        ):
            refuse_disjoint(
                table, {n: c.with_columns(number.cast(pl.String)) for n, c in censuses.items()}
            )


def refuse_confidence(args: Namespace, table: FileTable, found: Censuses) -> None:
    """A score must be that of the positive class, not of whichever class was predicted."""
    labels, scores = given(args, "predicted"), given(args, "score")
    if len(labels) == len(scores):  # Otherwise there is no pair, or the verb refuses the lists.
        for names in zip(labels, scores, strict=True):
            _refuse_confidence(args, table, found, names)


def _refuse_confidence(
    args: Namespace, table: FileTable, found: Censuses, names: tuple[str, str]
) -> None:
    schema = table.rows.collect_schema()
    if (
        not set(names) <= found.keys()
        or names[1] in dict(args.column)
        or args.threshold is not None
    ):
        return
    classes = found[names[0]].filter(~pl.col("missing"))["value"].n_unique()
    label, score = map(column, names)
    if classes < 2 or not is_number(schema[names[1]]) or schema[names[0]].is_nested():
        return
    if is_text(schema[names[0]]):
        is_positive = label.cast(pl.String) == (args.positive or "")
    else:
        positive = {"true": "1", "false": "0"}.get(
            (args.positive or "1").lower(), args.positive or "1"
        )
        is_positive = label.cast(pl.Int64, strict=False).cast(pl.String) == positive
    ends = {
        f"{side} {end}": getattr(pl.when(where).then(score.cast(pl.Float64)), end)()
        for side, where in (("yes", is_positive), ("no", ~is_positive))
        for end in ("min", "max")
    }
    yes_min, yes_max, no_min, no_max, rows = (
        table.rows.select(**ends, n=score.count()).collect().row(0)
    )
    if None in (yes_min, no_min):
        return
    is_confidence = min(yes_min, no_min) >= 0.5 and max(yes_max, no_max) <= 1 and no_max > yes_min
    is_reversed = yes_max < no_min and rows >= _FEWEST_TO_LOOK_REVERSED
    if is_confidence or is_reversed:
        label_sql, score_sql = (_quoted(name) for name in names)
        value = "'" + (args.positive or "").replace("'", "''") + "'"
        if not is_text(schema[names[0]]):
            label_sql, value = f"CAST({label_sql} AS INTEGER)", positive
        sql = f"CASE WHEN {label_sql} = {value} THEN {score_sql} ELSE 1 - {score_sql} END"
        reading = "the confidence in the predicted label: it is never below 0.5"
        if not is_confidence:
            sql, reading = f"1 - {score_sql}", "the score of the negative class"
        raise FileError(
            f"{table.files[0].name}: column {names[1]!r} looks like {reading}. --score needs the "
            f'positive class\'s. Make it with --column "probability={sql}" --score probability. '
            f'If it is that already, say so with --column "probability={score_sql}".'
        )


def refuse_json_columns(table: FileTable, truth: str, size: int) -> None:
    """JSON that holds whole columns, as pandas saves by default, would be one row of lists."""
    file, *others = table.files
    is_one_object = file.format == "json" and not others and size == 1
    if is_one_object and table.parts[0].rows.collect_schema().get(truth, pl.Null()).is_nested():
        raise FileError(
            f"{file.name}: it is one object, whose {truth!r} looks like a whole column. Save an "
            "object for each row, or pass --input-format jsonl if it is one row."
        )


def note_pooled_models(args: Namespace, table: FileTable, note: Callable[[str], None]) -> None:
    """A tally of a column for each model has every row once for each model."""
    is_read = "model" in table.names or vars(args).get("model") is not None
    if not is_read and any("model" in part.columns for part in table.parts):
        note("the tally has a key 'model', whose values are pooled. To part them, pass --by model.")


def note_a_header_among_rows(
    table: FileTable, labels: Sequence[str], found: Censuses, note: Callable[[str], None]
) -> None:
    """With `--header`, a file's own header is a row, whose labels no other row has."""
    part = table.parts[0]
    if len(labels) < 2 or not set(labels) <= set(part.untyped):
        return
    values = pl.concat(found[name].select("value", "rows") for name in labels)
    for first in part.rows.select(map(column, labels)).head(1).collect().rows():
        if all(rows_where(values, pl.col("value") == pl.lit(label)) == 1 for label in first):
            note(
                f"the first row of {part.files[0].name} has the labels {first[0]!r} and "
                f"{first[1]!r}, which no other row has. If it is a header, leave out --header."
            )


def _quoted(name: str) -> str:
    """For SQL inside a shell's double quotes."""
    return name if name.isidentifier() else '\\"' + name.replace('"', '\\"\\"') + '\\"'
