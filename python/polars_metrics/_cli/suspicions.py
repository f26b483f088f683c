"""Refuses inputs that are valid, but almost surely not what the user meant."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from itertools import product

import polars as pl

from polars_metrics._cli.command import Command
from polars_metrics._core.columns import is_number, is_text
from polars_metrics._core.errors import FileError, OptionError
from polars_metrics._engine.counts_as_rows import may_be_counts
from polars_metrics._families.labels.metric import LabelMetric
from polars_metrics._files.census import rows_where
from polars_metrics._files.header import folded
from polars_metrics._files.labels import refuse_disjoint
from polars_metrics._files.parts import REPEATS, Reading, Sought, column
from polars_metrics._files.reading import Censuses
from polars_metrics._files.scratch import Scratch
from polars_metrics._files.table import FileTable, read_table

_FEWEST_TO_LOOK_REVERSED = 10


def refuse_a_column_against_itself(command: Command) -> None:
    """It would be right on every row. Only a metric that reads one side has a use for that."""
    truth, others = command.options.get("truth"), command.given("predicted", "score")
    if truth is None or command.truth_from or folded(truth) not in map(folded, others):
        return
    metrics = [command.defined.named(name) for name in command.given("metrics") or [""]]
    if not all(isinstance(metric, LabelMetric) and metric.reads != "both" for metric in metrics):
        raise OptionError(
            f"the truth and the predictions are both the column {truth!r}. If the truth is in "
            "a file of its own, name that file with --truth-from, and the id with --on."
        )


def has_other_numbers(census: pl.DataFrame) -> bool:
    """Whether a column of numbers has any but 0 and 1."""
    value = pl.col("value").str.strip_chars()
    is_flag = pl.col("boolean") | value.str.contains(r"^[-+]?0*[01]([.,]0*)?$")
    return rows_where(census, ~pl.col("missing") & ~is_flag) > 0


def refuse_other_labels(command: Command, table: FileTable, found: Censuses) -> None:
    """The truth and each model's predictions must be labels, and have one in common."""
    for pair in product(command.given("truth"), command.given("predicted")):
        if "threshold" not in command.options and len(found.keys() & pair) == 2:
            _refuse_numeric_answers(command, table, found, pair)
            if not command.reading.text_labels:
                _refuse_disjoint(command, table, {name: found[name] for name in pair})


def _refuse_numeric_answers(
    command: Command, table: FileTable, found: Censuses, pair: Sequence[str]
) -> None:
    """Beside a truth of many numbers, a fraction is no score, and 29.00 is the answer 29."""
    schema = table.rows.collect_schema()
    numbers = [found[name]["value"].cast(pl.Float64, strict=False) for name in pair]
    if (
        command.has_only_label_metrics
        and command.verb != "tally"
        and not {"positive", "bins"} & command.options.keys()
        and all(schema[name].is_numeric() for name in pair)
        and any((values % 1 > 0).any() for values in numbers)
        and (numbers[0].drop_nulls().n_unique() > 2 or (numbers[0] % 1 > 0).any())
    ):
        truth, predicted = map(_quoted, pair)
        raise FileError(
            f"{table.files[0].name}: the columns {pair[0]!r} and {pair[1]!r} hold numbers with "
            "fractions, which are not labels. For the share of answers that equal the truth, pass "
            f'--column "expected={truth} = {truth}" --column "correct={truth} = {predicted}" '
            "--truth expected --predicted correct --metric accuracy. For how far off they are, "
            "name a metric such as mae."
        )


def _refuse_disjoint(command: Command, table: FileTable, censuses: Censuses) -> None:
    dtypes = [table.rows.collect_schema()[name] for name in censuses]
    if command.has_only_label_metrics and all(dtype.is_integer() for dtype in dtypes):
        number = pl.col("value").cast(pl.Float64, strict=False).cast(pl.Int64, strict=False)
        is_listed = (number.abs() < 10**6).fill_null(pl.col("missing"))  # Long numbers are not.
        if all(census.select(is_listed.all()).item() for census in censuses.values()):
            as_text = number.cast(pl.String)
            refuse_disjoint(table, {n: c.with_columns(as_text) for n, c in censuses.items()})
    elif all(map(is_text, dtypes)):
        refuse_disjoint(table, censuses)


def refuse_confidence(command: Command, table: FileTable, found: Censuses) -> None:
    """A score must be that of the positive class, not of whichever class was predicted."""
    labels, scores = command.given("predicted"), command.given("score")
    if len(labels) == len(scores):  # Otherwise there is no pair, or the verb refuses the lists.
        for names in zip(labels, scores, strict=True):
            _refuse_confidence(command, table, found, names)


def _refuse_confidence(
    command: Command, table: FileTable, found: Censuses, names: tuple[str, str]
) -> None:
    schema = table.rows.collect_schema()
    # The message below offers a plain copy of that name as the way to vouch for a column.
    copies = [spelling for name in table.names for spelling in (name, f'"{name}"')]
    is_vouched = names[1] == "probability" and dict(command.column).get(names[1]) in copies
    if not set(names) <= found.keys() or is_vouched or "threshold" in command.options:
        return
    named = command.options.get("positive")
    classes = found[names[0]].filter(~pl.col("missing"))["value"].n_unique()
    label, score = map(column, names)
    if classes < 2 or not is_number(schema[names[1]]) or schema[names[0]].is_nested():
        return
    if is_text(schema[names[0]]):
        is_positive = label.cast(pl.String) == (named or "")
    else:
        positive = {"true": "1", "false": "0"}.get((named or "1").lower(), named or "1")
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
        value = "'" + (named or "").replace("'", "''") + "'"
        if not is_text(schema[names[0]]):
            label_sql, value = f"CAST({label_sql} AS INTEGER)", positive
        sql = f"CASE WHEN {label_sql} = {value} THEN {score_sql} ELSE 1 - {score_sql} END"
        reading = "the confidence in the predicted label: it is never below 0.5"
        if not is_confidence:
            sql, reading = f"1 - {score_sql}", "the score of the negative class"
        raise FileError(
            f"{table.files[0].name}: column {names[1]!r} looks like {reading}. --score needs the "
            f'positive class\'s. Make it with --column "probability={sql}" --score probability. '
            f'If it is that already, say so with --column "probability={score_sql}" '
            "--score probability."
        )


def with_unused_counts(
    table: FileTable, used: Sequence[str], reading: Reading, scratch: Scratch
) -> FileTable:
    """Show the verb an integer column such as `n`, so that it can refuse a table of counts.

    The verb needs only its name. It is read apart, and only where no row is known to repeat.
    """
    part, has_repeats = table.parts[0], REPEATS in table.rows.collect_schema()
    names = [name for name in part.columns if may_be_counts(name) and name not in used]
    if not names or (has_repeats and (table.rows.select(REPEATS).collect()[REPEATS] > 1).any()):
        return table
    apart = read_table(part.files[:1], Sought({*names, *table.names}), reading, scratch) or table
    texts = apart.rows.select(pl.selectors.by_name(names) - pl.selectors.nested()).cast(pl.String)
    whole = texts.select(pl.all().str.contains(r"^\s*\d+\s*$").all()).collect()
    return replace(table, rows=table.rows.with_columns(**{c.name: 1 for c in whole if c.item()}))


def refuse_json_columns(table: FileTable, truth: str, size: int) -> None:
    """JSON that holds whole columns, as pandas saves by default, would be one row of lists."""
    file, *others = table.files
    is_one_object = file.format == "json" and not others and size == 1
    if is_one_object and table.parts[0].rows.collect_schema().get(truth, pl.Null()).is_nested():
        raise FileError(
            f"{file.name}: it is one object, whose {truth!r} looks like a whole column. Save an "
            "object for each row, or pass --input-format jsonl if it is one row."
        )


def note_pooled_models(command: Command, table: FileTable, note: Callable[[str], None]) -> None:
    """A tally of a column for each model has every row once for each model."""
    is_read = "model" in table.names or "model" in command.options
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
