"""Scores beside true labels: one score for two classes, or one for each class."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace

import polars as pl

from polars_metrics._core.checks import GroupCheck, RowCheck, for_group
from polars_metrics._core.columns import Column
from polars_metrics._core.errors import DtypeError
from polars_metrics._core.options import Options
from polars_metrics._core.wording import advice, option, setting
from polars_metrics._inputs.class_scores import ClassScores
from polars_metrics._inputs.labels import read_label_space
from polars_metrics._inputs.numbers import read_probability, read_score
from polars_metrics._inputs.rows import read_label, read_optional_weight, where_weighted
from polars_metrics._inputs.score_layouts import from_list, from_struct
from polars_metrics._inputs.spellings import spelling_hint
from polars_metrics._inputs.two_class import read_flags
from polars_metrics._tally.tally import Spec, as_counted

_SUM_TOLERANCE = 0.01
"""More than 16-bit floats can move a sum of 1."""


def many_classes_advice() -> str:
    return advice(
        "For more classes, pass a struct with a score for each class.",
        "For more classes, repeat --class-score with a column for each class.",
    )


def has_class_scores(column: Column) -> bool:
    return isinstance(column.dtype, pl.Struct | pl.Array | pl.List)


@dataclass(frozen=True, eq=False)
class Checks:
    """The checks of scores or amounts, for an expression or for a count."""

    of_rows: Sequence[RowCheck] = ()
    labels: Mapping[str, Column] = field(default_factory=dict)
    of_labels: Callable[..., list[GroupCheck]] = lambda: []
    """Takes the `labels`, and gives checks of a group that run on rows and on cells alike."""

    def for_group(self) -> list[GroupCheck]:
        return [*for_group(self.of_rows), *self.of_labels(*self.labels.values())]

    def spec(self) -> Spec:
        """The labels become dimensions only where they have to be checked."""
        on_cells = self.of_labels(*as_counted(self.labels).values())
        return Spec(self.labels if on_cells else {}, {}, self.of_rows, on_cells)


@dataclass(frozen=True, eq=False)
class Scored:
    positive: pl.Expr
    """Whether the row is truly positive. Null if its label or weight is missing."""
    score: Column
    weight: pl.Expr | None
    checks: Checks = Checks()

    @classmethod
    def stored(cls) -> "Scored":
        """Stands in for the rows of a stored tally, whose sums are found by their names."""
        return cls(pl.lit(None, pl.Boolean), Column(pl.lit(None), pl.Float64(), "the score"), None)

    @property
    def complete(self) -> pl.Expr:
        return self.positive.is_not_null() & self.score.expr.is_not_null()


def require_fitting_scores(name: str, score: Column, *, many: bool, averages: bool = False) -> None:
    """`many` says whether the metric needs a score for each class, or one score."""
    if many == has_class_scores(score):
        return
    if many:
        problem = advice(
            "needs a score for each class: a struct, or an Array or List with labels=",
            "needs a score for each class: repeat --class-score with a column for each",
        )
    else:
        problem = "is for two classes. Pass the positive class's score alone"
        if averages:
            problem += f", or it needs an average, such as {setting('average', 'macro')}"
    raise DtypeError(f"{score.name} is {score.dtype}, and {name} {problem}.")


def refuse_labels_of_one_score(score: Column, options: Options) -> None:
    if options.labels is not None and not has_class_scores(score):
        raise DtypeError(
            f"{option('labels')} cannot apply to {score.name}, which is one score. Drop it."
        )


def score_options(score: Column) -> set[str]:
    """The options that apply to this score."""
    return {"positive", "labels"} if has_class_scores(score) else {"positive"}


def read_scored(
    columns: Mapping[str, Column], options: Options, *, probability: bool, many: str | None = None
) -> Scored:
    """`many` tells the user what to do if the truth has more than two values."""
    if has_class_scores(columns["predicted"]):
        raise DtypeError(
            f"this call is for two classes, but {columns['predicted'].name} has a score for each "
            "class. Pass the positive class's score alone."
        )
    truth, truth_checks = read_label(columns["truth"])
    score, score_checks = (read_probability if probability else read_score)(columns["predicted"])
    weight, weight_checks = read_optional_weight(columns)
    truth, many = where_weighted(truth, weight), many or many_classes_advice()
    flags = read_flags([truth], options.positive, many)
    checks = Checks(
        [*truth_checks, *score_checks, *weight_checks, *flags.row_checks],
        {"truth": truth},
        lambda column: read_flags([column], options.positive, many).group_checks,
    )
    return Scored(flags.columns[0].expr, score, weight, checks)


@dataclass(frozen=True, eq=False)
class ClassScored:
    index: pl.Expr
    """The place of the true class among the scores. Null if anything in the row is missing."""
    by_class: ClassScores
    of_truth: pl.Expr
    """The score that the true class got."""
    ahead: pl.Expr
    """How many classes are ranked ahead of the true one."""
    covered: list[int]
    """The places of the classes that averages cover."""
    weight: pl.Expr | None
    checks: Checks

    @property
    def complete(self) -> pl.Expr:
        return self.index.is_not_null()

    @property
    def scores(self) -> pl.Expr:
        return self.by_class.as_list()

    @property
    def size(self) -> int:
        return len(self.by_class.labels)


def read_class_scored(
    columns: Mapping[str, Column], options: Options, *, probability: bool
) -> ClassScored:
    column = columns["predicted"]
    if options.positive is not None:
        raise DtypeError(
            f"{option('positive')} cannot apply to {column.name}, which has a score for each "
            "class. Drop it, or pass the positive class's score alone."
        )
    truth, checks = read_label(columns["truth"])
    weight, weight_checks = read_optional_weight(columns)
    if isinstance(column.dtype, pl.Struct):
        scores = from_struct(column, column.dtype, truth)
    else:
        scores, size_checks = from_list(column, options.labels)
        checks += size_checks
    labels = scores.labels
    if len(labels) < 2:
        raise DtypeError(f"{column.name} needs a score for each of two or more classes.")
    places = {label: place for place, label in enumerate(labels)}
    if lacking := [label for label in options.labels or () if label not in places]:
        raise DtypeError(
            (f"{option('labels')} has {lacking[0]!r}, which is not a field of {column.name}.")
            + spelling_hint(lacking[0], labels)
        )

    checks += _score_checks(scores, column.name, probability=probability)
    truth, space = where_weighted(truth, weight), read_label_space([truth], labels)
    index, in_order = space.position(space.cast(truth)), read_label_space([truth], sorted(labels))
    unscored = f"{truth.name} holds a label that has no score in {column.name}. " + advice(
        "Add a score for every class, or filter those rows out.",
        "Give every class a --class-score, or leave those rows out with --where.",
    )

    def label_checks(truth: Column) -> list[GroupCheck]:
        misspelt = [] if options.labels is None else space.spelling_checks([truth])
        has_no_score = truth.expr.is_not_null() & space.position(space.cast(truth)).is_null()
        return [*misspelt, GroupCheck(has_no_score.any(), unscored)]

    if probability:
        checks.append(_distribution_check(scores, column.name))
    of_truth = scores.at(index)
    return ClassScored(
        pl.when(scores.total(pl.Expr.is_not_null) == len(labels)).then(index),
        scores,
        of_truth,
        scores.ahead_of(of_truth, in_order.position(in_order.cast(truth))),
        [places[label] for label in options.labels or labels],
        weight,
        Checks([*checks, *weight_checks], {"truth": truth}, label_checks),
    )


def _score_checks(scores: ClassScores, name: str, *, probability: bool) -> list[RowCheck]:
    """The checks of one score, applied to that of every class."""

    def checks(score: pl.Expr) -> list[RowCheck]:
        read = read_probability if probability else read_score
        return read(Column(score, pl.Float64(), name))[1]

    def failures(number: int) -> pl.Expr:
        return scores.total(lambda score: checks(score)[number].bad)

    return [RowCheck(failures(n) > 0, c.message) for n, c in enumerate(checks(pl.element()))]


def _distribution_check(scores: ClassScores, name: str) -> RowCheck:
    """Probabilities of the classes sum to 1, give or take what rounding can explain."""
    size, of_row = len(scores.labels), replace(scores, expr=pl.element())
    row = score = pl.element()  # A row's list, and inside that list one score.
    # The most that rounding to 2, 3 or 4 decimals moved a score, if it looks rounded to those.
    moved = pl.coalesce(
        *(pl.when((score - score.round(d)).abs() < 1e-7).then(0.5 / 10**d) for d in (2, 3, 4)), 0.0
    )
    excess = row.list.sum() - 1
    # A score of 0 may have been rounded down, but not up.
    rounded = pl.when(excess > 0).then(row.list.eval(score > 0).list.sum()).otherwise(size)
    unexplained = excess.abs() > _SUM_TOLERANCE + row.list.eval(moved).list.min() * rounded
    # Few rows pass this filter, so the others are spared the work and the widening. It leaves
    # room for the error of a sum in Float32.
    is_doubtful = (of_row.total(lambda s: s) - 1).abs() > _SUM_TOLERANCE - size * 2**-23
    doubtful = pl.list(scores.expr).list.filter(is_doubtful)
    doubtful = doubtful.list.eval(of_row.as_list().list.eval(score.cast(pl.Float64)))
    complete = row.list.drop_nulls().list.len() == size
    return RowCheck(
        doubtful.list.eval(complete & unexplained).list.first(),
        f"{name} holds a row whose scores do not sum to 1, by more than rounding can explain, so "
        "they are no probabilities of the classes. Give a score for every class, and apply a "
        "softmax or divide each row by its sum.",
    )
