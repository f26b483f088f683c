"""`--truth-from`: joins predictions to labels that were stored apart from them.

Each model owes an answer for every id of the truth. An id that it skipped becomes a missing row,
which has that model's name and the values of the truth's file, and nothing else.
"""

import re
from collections.abc import Callable, Collection, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cache
from itertools import combinations

import polars as pl

from polars_metrics._core.columns import is_text
from polars_metrics._core.errors import FileError
from polars_metrics._files.dtypes import as_common_text, merges_safely
from polars_metrics._files.parts import FILE, PART, ROW, Reading, column
from polars_metrics._files.sql import names_in, with_sql
from polars_metrics._files.table import FileTable

POSITION = "--join-by-row"
"""The id of rows that are paired by position. It is named after the flag, for messages."""
MOST_UNNAMED_MODELS = 100
MOST_SKIPPED = 50_000_000
_SKIPPED, _KNOWN = "\1skipped", "\1known"
"""Columns that are true where only the truth has the id, and where the truth has it at all."""

Formulas = Sequence[tuple[str, str]]


@dataclass(frozen=True, kw_only=True)
class Join:
    """The columns and the SQL that a command names."""

    truth: str
    outputs: Sequence[str]
    """The predictions and the scores, which never stand in for each other across the files."""
    on: Sequence[str]
    model: str | None
    """An empty name says that there is one model."""
    groups: Sequence[str]
    """The keys of the result."""
    per: Sequence[str]
    cluster: Sequence[str]
    columns: Formulas
    where: Sequence[str]
    reading: Reading
    note: Callable[[str], None]
    gap: Callable[[str], None]
    """Reports what leaves the groups in doubt, and so fails any gate."""
    is_strict: bool
    """Whether a skipped id would change a verdict or a value, and not only `n_missing`."""

    @property
    def allows_repeats(self) -> bool:
        return {*self.on} <= {*self.per, *self.cluster}

    def grades_the_unjudged(self, name: str, sql: str) -> bool:
        """In a search, a truth made with COALESCE also grades the results that nobody judged."""
        return name == self.truth and bool(self.per) and "coalesce" in sql.lower()


def with_truth(table: FileTable, answers: FileTable, join: Join) -> tuple[FileTable, str]:
    """The joined rows after `--column` and `--where`, and the name that the truth has there."""
    if join.on == [POSITION]:
        table, answers = table.numbered(), answers.numbered()
    table, answers, later = _with_own_columns(table, answers, join)
    if join.on == [POSITION]:
        table, answers = _with_positions(table, answers, join.model)
    table.require([*join.on, *([join.model] if join.model else [])])
    source = join.truth
    if source in dict(later):  # The truth is made of both files' columns, after the join.
        source = next((n for n in names_in(dict(later)[source]) if n in answers.names), source)
    answers.require([*join.on, source])
    truth = join.truth
    if source in join.outputs:  # As in a solution and a submission, both sides have one name.
        truth = f"{source} (truth)"
        answers = _renamed(answers, source, truth)
    table = replace(table, rows=table.rows.drop(_all({source} - {*join.outputs})))
    return _joined(table, answers, later, replace(join, truth=truth)), truth


def after_typing(
    rows: pl.LazyFrame, truth: str, labels: Sequence[str], counts: Sequence[str]
) -> pl.LazyFrame:
    """An id without a partner stands for one row, and what it lacks is no empty list of labels."""
    skipped, known, schema = pl.col(_SKIPPED), pl.col(_KNOWN).is_not_null(), rows.collect_schema()
    lists = [name for name in labels if isinstance(schema[name], pl.List)]
    return rows.with_columns(
        *(pl.when(known if name == truth else ~skipped).then(column(name)) for name in lists),
        *(column(name).fill_null(pl.when(skipped | ~known).then(1)) for name in counts),
    )


def _all(names: Collection[str]) -> pl.selectors.Selector:
    return pl.selectors.by_name(*names, require_all=False)


def _renamed(table: FileTable, old: str, new: str) -> FileTable:
    untyped = frozenset(new if name == old else name for name in table.untyped)
    return replace(table, rows=table.rows.rename({old: new}), untyped=untyped)


def _with_own_columns(
    table: FileTable, answers: FileTable, join: Join
) -> tuple[FileTable, FileTable, Formulas]:
    """Add each `--column` to the file that it is made of. The rest must wait for the join."""
    for_answers = {join.truth, *join.on} - {*join.outputs}
    for name, sql in reversed(join.columns):
        for_answers |= set(names_in(sql)) if name in for_answers else set()
    later: list[tuple[str, str]] = []
    for name, sql in join.columns:
        uses = set(names_in(sql)) & {*table.names, *answers.names, *dict(later)}
        waits = any(other in {name, *uses} or name in names_in(text) for other, text in later)
        is_ours = uses <= {*table.names} and (name != join.truth or name in join.outputs)
        is_theirs = uses <= {*answers.names} and name not in join.outputs
        is_of_id = uses <= {*join.on} and name not in (*for_answers, join.model)
        if waits or is_of_id or join.grades_the_unjudged(name, sql) or not (is_ours or is_theirs):
            later.append((name, sql))
            continue
        means_the_same = not uses & {join.truth, *join.outputs}
        if is_theirs and (name in for_answers or not is_ours or means_the_same):
            answers = with_sql(answers, [(name, sql)], (), join.reading)
        if is_ours:
            table = with_sql(table, [(name, sql)], (), join.reading)
        else:
            table = replace(table, rows=table.rows.drop(_all([name])))
    return table, answers, later


def _with_positions(
    table: FileTable, answers: FileTable, model: str | None
) -> tuple[FileTable, FileTable]:
    """Positions run through all the predictions, or else start again with each model or file."""
    table.require([model] if model else [])
    rows, labels = (side.rows.collect().rename({ROW: POSITION}) for side in (table, answers))
    if len(rows) != len(labels):
        each = column(model or FILE)
        sizes = rows.group_by(each, maintain_order=True).agg(pl.len().alias(ROW)).rows()
        for value, size in sizes or [(None, 0)]:
            if size != len(labels):
                names = {file.location: file.name for file in table.files}
                who = f"the model {value!r}" if model else names.get(value, table.files[0].name)
                raise FileError(
                    f"{who} has {size:,} rows, and {answers.files[0].name} has {len(labels):,}. "
                    "--join-by-row needs as many of each. Join by an id with --on, or name the "
                    "column of several models with --model."
                )
        position = pl.int_range(pl.len(), dtype=pl.UInt32).over(each)
        rows = rows.with_columns(position.alias(POSITION))
    return replace(table, rows=rows.lazy()), replace(answers, rows=labels.lazy())


def _joined(table: FileTable, answers: FileTable, later: Formulas, join: Join) -> FileTable:
    on = join.on
    rows, labels = _alike(table.rows.collect(), answers.rows.drop(FILE, PART).collect(), on)
    _check_ids(table, answers, rows, labels, join)
    borrowed = [name for name in answers.names if name not in rows.columns]
    untyped = {n for n in table.untyped if n in rows.columns} | (answers.untyped & {*borrowed})
    files, parts = [*table.files, *answers.files], [*table.parts, *answers.parts]
    theirs = labels.select(*map(column, [*on, *borrowed]), pl.lit(True).alias(_KNOWN))
    answered = rows.join(theirs, on=on, how="left").with_columns(pl.lit(False).alias(_SKIPPED))

    def completed(frame: pl.DataFrame, lacking: Collection[str]) -> tuple[FileTable, set[str]]:
        joined = replace(table, parts=parts, files=files, rows=frame.lazy())
        joined = replace(joined, untyped=frozenset(untyped))
        return _with_later(joined, later, join, {*lacking}, {*borrowed})

    ids, models = rows.drop_nulls(on), [join.model] if join.model else []
    if _distinct(ids, on) < len(ids):
        kept = with_sql(completed(answered, ())[0], (), join.where, join.reading).rows.collect()
        _refuse_repeats(table, kept.drop_nulls(on), join)
        groups = [*join.groups]  # A key that is made of both files' columns may hold a model.
        for name, sql in reversed(later):
            groups += names_in(sql) if name in groups else []
        models, ids = _models(ids, kept, replace(join, groups=groups))
    labels = labels.drop(_all({*join.outputs, *models} - {*borrowed, *on}))
    skipped = _skipped(ids, labels, on, [name for name in models if name not in on])
    if skipped.is_empty():
        return with_sql(completed(answered, ())[0], (), join.where, join.reading)

    # A column that both files have gives a skipped id the truth's value.
    shared = [name for name in skipped.columns if name not in (*on, *models, *borrowed)]
    mixed = [n for n in shared if not merges_safely([rows.schema[n], skipped.schema[n]])]
    untyped |= {name for name in mixed if not is_text(rows.schema[name])}
    answered, skipped = _alike(answered, skipped, mixed)
    lacking = [name for name in table.names if name not in skipped.columns]
    marks = {FILE: pl.lit(files[0].location), PART: pl.lit(0, pl.Int32)}
    skipped = skipped.with_columns(**marks, **{_SKIPPED: pl.lit(True), _KNOWN: pl.lit(True)})
    joined, unknown = completed(pl.concat([answered, skipped], how="diagonal_relaxed"), lacking)
    # A condition on what a skipped id lacks, such as its prediction, cannot rule it out.
    conditions = [part for sql in join.where for part in _conjuncts(sql)]
    known = [sql for sql in conditions if not unknown & {*names_in(sql)}]
    chosen = [
        with_sql(joined, (), join.where, join.reading).rows.filter(~pl.col(_SKIPPED)),
        with_sql(joined, (), known, join.reading).rows.filter(_SKIPPED),
    ]
    for key in [key for key in join.groups if key in unknown][:1]:
        if size := chosen[1].select(pl.len()).collect().item():
            join.gap(
                f"the {size:,} skipped ids are missing from unknown groups, since only the "
                f"predictions have {key!r}. Put that column in the truth's file"
            )
    return replace(joined, rows=pl.concat(chosen))


def _with_later(
    table: FileTable, later: Formulas, join: Join, ours: set[str], theirs: set[str]
) -> tuple[FileTable, set[str]]:
    """Add the columns that waited for the join. Also gives the columns that a skipped id lacks.

    A skipped id lacks `ours`, and an id without a truth lacks `theirs`. A formula such as
    CASE ... ELSE 0 must not make up a value for either.
    """
    for name, sql in later:
        table, uses = with_sql(table, [(name, sql)], (), join.reading), {*names_in(sql)}
        value = column(name)
        if uses & ours or name in join.outputs:
            ours, value = ours | {name}, pl.when(~pl.col(_SKIPPED)).then(value)
        else:
            ours = ours - {name}
        if (uses & theirs or name == join.truth) and not join.grades_the_unjudged(name, sql):
            theirs, value = theirs | {name}, pl.when(_KNOWN).then(value)
        else:
            theirs = theirs - {name}
        table = replace(table, rows=table.rows.with_columns(value))
    return table, ours


def _conjuncts(sql: str) -> list[str]:
    """The conditions that AND joins. Polars confirms each cut, so BETWEEN and OR stay whole."""
    for word in reversed(list(re.finditer(r"(?i)\band\b", sql))):
        left, right = sql[: word.start()], sql[word.end() :]
        with suppress(pl.exceptions.PolarsError):
            if pl.sql_expr(f"({left}\n) AND ({right}\n)").meta.eq(pl.sql_expr(sql)):
                pl.sql_expr([left, right])  # Neither may have half of a pair of brackets.
                return [*_conjuncts(left), right]
    return [sql]


def _distinct(rows: pl.DataFrame, names: Sequence[str]) -> int:
    return rows.select(map(column, dict.fromkeys(names))).n_unique()


def _models(ids: pl.DataFrame, kept: pl.DataFrame, join: Join) -> tuple[list[str], pl.DataFrame]:
    """Where ids repeat: the columns that name a model, and the predictions of the models in use.

    They are `--model`, and the fewest other keys that tell an id's rows apart. `kept` are the rows
    that meet `--where`. A column that has one value there counts as a key, as in model = 'b'.
    """
    on, named = join.on, [join.model] if join.model else []
    mentioned = [name for sql in join.where for name in names_in(sql) if name in ids.columns]
    fixed = [name for name in mentioned if _distinct(kept, [name]) == 1]

    @cache
    def told_apart(*keys: str) -> int:
        return _distinct(ids, [*on, *keys])

    keys = [
        key
        for key in dict.fromkeys([*join.groups, *fixed])
        if key in ids.columns and key not in join.outputs
        if told_apart(*named, key) > told_apart(*named) and join.model != ""
    ]
    if join.model is None and "model" in keys:
        join, named = replace(join, model="model"), ["model"]
        keys = [k for k in keys if k != "model" and told_apart("model", k) > told_apart("model")]

    def in_use(chosen: Sequence[str]) -> pl.DataFrame:
        pinned = [key for key in chosen if key in fixed]
        return ids.filter(True, *(column(k).eq_missing(kept[k].head(1).first()) for k in pinned))

    for number in () if join.allows_repeats else range(1, len(keys) + 1):
        sets = [s for s in combinations(keys, number) if told_apart(*named, *s) == len(ids)]
        if sizes := {each: _distinct(in_use(each), each) for each in sets}:
            fewest = min(sizes, key=sizes.__getitem__)
            if sizes[fewest] <= MOST_UNNAMED_MODELS:
                return [*named, *fewest], in_use(fewest)

    # No keys explain the repeats. One that differs among them may name models, or describe answers.
    for key in keys if join.model is None else ():
        rows = in_use([key])
        owed = _distinct(ids, [*on, *named]) * _distinct(rows, [key])
        if _distinct(rows, [*on, *named, key]) == owed:
            ids, named = rows, [*named, key]  # Each value has every id, so both readings agree.
            continue
        doubt = (
            f"not every id has a prediction for each value of {key!r}. If that column names "
            f"models, which then skipped those ids, pass --model {key}. If not, pass --model ''."
        )
        if join.is_strict:
            raise FileError(doubt)
        join.note(doubt)
    return named, ids


def _skipped(
    ids: pl.DataFrame, labels: pl.DataFrame, on: Sequence[str], models: Sequence[str]
) -> pl.DataFrame:
    """The truth's row for each id and each model that has no prediction for it."""
    if models and len(ids):
        names = ids.select(map(column, models)).unique()
        if (size := len(names) * len(labels) - len(ids)) > MOST_SKIPPED:
            raise FileError(
                f"the {len(names):,} models in {', '.join(map(repr, models))} skipped {size:,} "
                f"ids, which is over the limit of {MOST_SKIPPED:,}. Check --model."
            )
        labels, on = labels.join(names, how="cross"), [*on, *models]
    return labels.join(ids, on=on, how="anti", nulls_equal=True)


def _alike(
    left: pl.DataFrame, right: pl.DataFrame, names: Sequence[str]
) -> tuple[pl.DataFrame, pl.DataFrame]:
    """Both frames, with one dtype for each of these columns."""
    for name in names:
        dtypes = [left.schema[name], right.schema[name]]
        if dtypes[0] == dtypes[1] or any(dtype.is_nested() for dtype in dtypes):
            continue
        are_whole = all(dtype.is_integer() for dtype in dtypes)
        left, right = (
            side.with_columns(
                column(name).cast(pl.Int128)
                if are_whole
                else as_common_text(column(name), side.schema[name], dtypes)
            )
            for side in (left, right)
        )
    return left, right


def _first_repeat(rows: pl.DataFrame, names: Sequence[str]) -> pl.DataFrame:
    chosen = rows.select(map(column, dict.fromkeys(names)))
    return chosen.filter(chosen.is_duplicated()).head(1)


def _refuse_repeats(table: FileTable, kept: pl.DataFrame, join: Join) -> None:
    keys = [name for name in (*join.groups, *join.per, *join.cluster) if name in kept.columns]
    for row in () if join.allows_repeats else _first_repeat(kept, [*join.on, *keys]).rows():
        raise FileError(
            f"{table.where(join.on[0], str(row[0]))}, an id with several predictions, which would "
            "count it several times. Drop the repeats, or name the column that tells them apart "
            "with --by. If they are samples of one answer, name the id with --per or --cluster."
        )


def _check_ids(
    table: FileTable, answers: FileTable, rows: pl.DataFrame, labels: pl.DataFrame, join: Join
) -> None:
    on = join.on
    ours, theirs = (side.select(map(column, on)).drop_nulls() for side in (rows, labels))
    for row in _first_repeat(theirs, on).rows():
        raise FileError(
            f"{answers.where(on[0], str(row[0]))}, an id that is repeated. The truth needs one row "
            "for each id: drop the repeats, or name every column of the id with --on."
        )
    hint = _spelled_apart(ours, theirs)
    if len(rows) and len(theirs) and ours.join(theirs, on=on, how="semi").is_empty():
        one, other = (", ".join(map(str, side.select(on).row(0))) for side in (theirs, rows))
        raise FileError(
            f"{answers.files[0].name}: it has no id in common with {table.files[0].name}. Its "
            f"first is {one!r}, and theirs is {other!r}. {hint or 'Check --on.'}"
        )
    if hint:
        join.note(f"some ids have no partner. {hint}")


def _spelled_apart(ours: pl.DataFrame, theirs: pl.DataFrame) -> str:
    """The mend for ids that lack a partner only because of leading zeros or a trailing .0."""
    for name in (name for name, dtype in ours.schema.items() if dtype == pl.String):
        number = column(name).str.extract(r"^0*([0-9]+)(\.0+)?$").alias("\1number")
        one, other = (
            a.join(b, on=name, how="anti").select(column(name), number).unique("\1number")
            for a, b in ((ours, theirs), (theirs, ours))
        )
        for first, _, second in one.join(other, on="\1number").head(1).rows():
            return (
                f"If {first!r} and {second!r} are one id, pass "
                f'--column "{name}=CAST({name} AS BIGINT)".'
            )
    return ""
