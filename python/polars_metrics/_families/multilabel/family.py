"""The family of label metrics where each row has lists.

Its tally has a cell for each label. Where a jackknife needs to know which labels share a row, and
for pairs, it has one for each pattern of lists instead.
"""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import partial

import polars as pl

from polars_metrics._core.checks import guarded, guarded_rows
from polars_metrics._core.columns import Column
from polars_metrics._core.errors import DtypeError
from polars_metrics._core.limits import MOST_CLASS_ROWS
from polars_metrics._core.options import Options
from polars_metrics._core.scope import defined, field
from polars_metrics._families.family import CountedFamily
from polars_metrics._families.labels.averages import label_value
from polars_metrics._families.labels.cells import covering, with_shared
from polars_metrics._families.labels.counts import Counts
from polars_metrics._families.labels.metric import LabelMetric
from polars_metrics._families.losses.estimates import Summed
from polars_metrics._families.multilabel import means, patterns
from polars_metrics._families.multilabel.entries import (
    FALSE_POSITIVE,
    NOTHING,
    WHOLE_ROW,
    CountedSets,
    class_rows,
    entry_amounts,
    label_entries,
    row_part,
    true_negatives,
)
from polars_metrics._families.multilabel.patterns import TRUE_SET, Patterns
from polars_metrics._families.outcomes import (
    Measured,
    Outcome,
    PairedOutcome,
    measured,
    value_column,
    with_estimates,
)
from polars_metrics._inputs.label_sets import LabelSets, read_label_sets
from polars_metrics._inputs.labels import LabelSpace
from polars_metrics._inputs.observations import BASELINE, CLUSTER, Observations
from polars_metrics._tally.measures import Count, Measure, Sum
from polars_metrics._tally.tally import Spec, Tally

_PART, _LABEL, _WEIGHT = pl.col("part"), pl.col("label"), pl.col("row weight")
_ALONE, _PAIRED = ["predicted set"], ["baseline", "candidate"]


class Multilabel(CountedFamily[LabelMetric]):
    reads_labels = counts_presence = True

    def expression(
        self, metric: LabelMetric, columns: Mapping[str, Column], options: Options
    ) -> pl.Expr:
        rows = CountedSets.read(columns, options)
        sets = rows.sets
        if not means.is_mean_of_rows(metric):
            value = label_value(metric, class_rows(field, sets.space), options.zero_division)
            return guarded(rows.class_list().list.agg(value), rows.checks)
        each = means.row_value(metric, sets, options)
        mean = each.mean()
        if (mass := rows.mass) is not None:
            mean = (each * mass).sum() / pl.when(each.is_not_null()).then(mass).sum()
        return guarded(defined(mean), rows.checks)

    def has_interval(self, metric: LabelMetric) -> bool:
        return metric.of in ("agreement", "row", "class") and metric.average not in (
            "worst",
            "best",
        )

    def true_class(self, observations: Observations) -> None:
        return None

    def options_read(self, metric: LabelMetric, observations: Observations) -> set[str]:
        return metric.family.options_read(metric, observations)

    def _sets(self, observations: Observations) -> LabelSets:
        return read_label_sets(self.inputs(observations), observations.options, keeps_truth=True)

    def spec(self, metrics: Sequence[LabelMetric], observations: Observations) -> Spec:
        if observations.is_stored:
            raise DtypeError("a tally holds one label on each side, not lists. Evaluate the rows.")
        sets, (of_rows, averages) = self._sets(observations), _split(metrics)
        if self.estimated(averages, observations):
            return _by_pattern({_ALONE[0]: sets}, of_rows, [observations])
        return _by_label(sets, of_rows, observations)

    def paired_spec(self, metrics: Sequence[LabelMetric], observations: Observations) -> Spec:
        sides = [observations.suffixed(BASELINE), observations]
        sets = dict(zip(_PAIRED, map(self._sets, sides), strict=True))
        return _by_pattern(sets, _split(metrics)[0], sides)

    def presence(self, tally: Tally) -> pl.DataFrame:
        if TRUE_SET in tally.dimensions:
            return patterns.presence(tally, _ALONE if _ALONE[0] in tally.dimensions else _PAIRED)
        used, lost = pl.sum_horizontal("size", "tp", "fn"), pl.col("n_missing") * _LABEL.is_null()
        if "missing weight" in tally.measures:
            used, lost = pl.col("n"), pl.col("missing weight")
        weights = {"weight": pl.col("size") + lost, "used weight": pl.col("size")}
        amounts = {"class": _LABEL, "rows": used + pl.col("n_missing"), "used": used} | weights
        return tally.frame.select(*tally.groups.keys, **amounts)

    def results(
        self, tally: Tally, metrics: Sequence[LabelMetric], observations: Observations
    ) -> Measured[Outcome]:
        (of_rows, averages), space = _split(metrics), self._sets(observations).space
        if TRUE_SET in tally.dimensions:
            cells = Patterns.of(tally, _ALONE, space, observations)
            found = _of_classes(cells.class_table(1), space, averages, observations)
            if estimated := self.estimated(averages, observations):
                found = with_estimates(found, cells.estimates(estimated))
        else:
            classes, _ = self.classes(tally.keeping("label"), observations)
            found = _of_classes(classes, space, averages, observations)
        if of_rows:
            summed = Summed.of(tally, observations)
            found.outcomes.update({m.name: means.outcome(m, summed, observations) for m in of_rows})
        return found

    def paired_results(
        self, tally: Tally, metrics: Sequence[LabelMetric], observations: Observations
    ) -> Measured[PairedOutcome]:
        (of_rows, averages), summed = _split(metrics), Summed.of(tally, observations)
        outcomes = {m.name: means.paired_outcome(m, summed, observations) for m in of_rows}
        if averages:
            cells = Patterns.of(tally, _PAIRED, self._sets(observations).space, observations)
            old, new = (
                _of_classes(cells.class_table(side), cells.space, averages, observations).outcomes
                for side in (1, 2)
            )
            for name, found in cells.differences(averages).items():
                outcomes[name] = PairedOutcome(old[name].value, new[name].value, *found)
        return Measured(tally.groups.keys_of(summed.groups), outcomes)

    def classes(
        self, tally: Tally, observations: Observations, *, every_listed: bool = False
    ) -> tuple[pl.DataFrame, LabelSpace]:
        """The four counts of each label, and where the tally has them those of squared weights.

        Each group also has a row with a null label, for its `n`, `n_missing` and `size`.
        """
        space, weighted = self._sets(observations).space, observations.weighted
        # A label that only missing rows have is no class.
        is_seen = pl.col("entries") > 0 if weighted else pl.sum_horizontal("tp", "fp", "fn") > 0
        tally = replace(tally, frame=tally.frame.filter(_LABEL.is_null() | is_seen))
        if every_listed and space.listed is not None:
            zeros = tally.groups.each(tally.frame, space.listed.to_frame("label"), MOST_CLASS_ROWS)
            tally = replace(tally, frame=pl.concat([tally.frame, zeros], how="diagonal"))
            tally = tally.regroup(tally.groups, tally.dimensions)
        window = tally.groups.window
        fields = {"tn": true_negatives(pl.col, window, weighted)}
        if "tp_sq" in tally.measures:
            fields["tn_sq"] = true_negatives(lambda name: pl.col(f"{name}_sq"), window, weighted)
        fields["n"] = pl.col("n") * _LABEL.is_null() if weighted else pl.col("size")
        fields["n_missing"] = pl.col("n_missing") * _LABEL.is_null()
        return tally.frame.with_columns(**fields), space


def _split(metrics: Sequence[LabelMetric]) -> tuple[list[LabelMetric], list[LabelMetric]]:
    """The means over rows, and the averages over classes."""
    of_rows = list(filter(means.is_mean_of_rows, metrics))
    return of_rows, [metric for metric in metrics if metric not in of_rows]


def _by_label(sets: LabelSets, of_rows: Sequence[LabelMetric], observations: Observations) -> Spec:
    """Each row is entered under each of its labels, and once under a null label for itself.

    A missing row is entered too. So under a label, `n` and `n_missing` count its true rows.
    """
    weight, wants_estimates = None if sets.weight is None else _WEIGHT, observations.wants_estimates
    amounts = entry_amounts(_PART, weight)
    if weight is not None and wants_estimates:
        amounts |= {f"{name}_sq": a for name, a in entry_amounts(_PART, weight**2).items()}
    measures: dict[str, Measure] = {name: Sum(amount) for name, amount in amounts.items()}
    measures["n_missing"] = Count(_PART == NOTHING)
    if weight is not None:  # Without weights these follow from the others, and each costs time.
        measures["entries"] = Count(_PART != NOTHING)
        measures["n"] = Count((_PART != NOTHING) & (_PART != FALSE_POSITIVE))
        measures["missing weight"] = Sum(pl.when(_PART == NOTHING, _LABEL.is_null()).then(weight))
    for name, sign in sets.signs.items():
        measures[name] = replace(sign, amount=pl.col(name))
    # The lists become columns first, because each is read several times.
    named = replace(sets, truth=pl.col(TRUE_SET), predicted=pl.col("predicted set"))
    columns = {name: sign.amount for name, sign in sets.signs.items()}
    columns["part"] = guarded_rows(row_part(sets), sets.checks)
    shared = {"counts": sets.complete} | (
        {} if sets.weight is None else {"row weight": sets.weight}
    )
    for metric in of_rows:
        columns[f"{metric.name} each"] = means.row_value(metric, named, observations.options)
        each = pl.when(_PART == WHOLE_ROW).then(pl.col(f"{metric.name} each"))
        measures |= means.measures(metric, [each], weight, for_estimates=wants_estimates)

    def reshape(rows: pl.LazyFrame) -> pl.LazyFrame:
        rows = rows.with_columns(**{TRUE_SET: sets.truth, "predicted set": sets.predicted})
        others = pl.selectors.by_name("repeats", CLUSTER, require_all=False)
        lists = named.truth, named.predicted
        rows = rows.select(*observations.groups.keys, others, *lists, **shared, **columns)
        enter = partial(_entries, of_row=list(columns))
        rows = rows.map_batches(
            enter,
            schema=enter(rows.collect_schema().to_frame()).schema,
            streamable=True,
            predicate_pushdown=False,
            projection_pushdown=False,
        )
        return rows.with_columns(part=pl.when("counts").then(_PART).otherwise(NOTHING))

    checks = sets.group_checks(lambda name: measures[name].merged(name)[name])
    label = Column(_LABEL, sets.space.dtype, "the label")
    measures = {name: measure.repeated(pl.col("times")) for name, measure in measures.items()}
    return Spec({"label": label}, measures, (), checks, reshape)


def _entries(rows: pl.DataFrame, of_row: list[str]) -> pl.DataFrame:
    """The entries of a batch of rows. Only a row's own entry has the columns `of_row`."""
    own = rows.drop(TRUE_SET, "predicted set")
    labels = label_entries(rows[TRUE_SET], rows["predicted set"], own.drop(of_row))
    return pl.concat([labels, own.with_columns(times=pl.lit(1, pl.Int64))], how="diagonal")


def _by_pattern(
    sets: Mapping[str, LabelSets], of_rows: Sequence[LabelMetric], sides: Sequence[Observations]
) -> Spec:
    spec = patterns.spec(sets, sides[0].column("truth").expr.is_not_null())
    *_, last = sets.values()
    for metric in of_rows:
        values = [means.row_value(metric, each, sides[0].options) for each in sets.values()]
        spec |= Spec({}, means.measures(metric, values, last.weight, for_estimates=True))
    return spec


def _of_classes(
    classes: pl.DataFrame,
    space: LabelSpace,
    averages: Sequence[LabelMetric],
    observations: Observations,
) -> Measured[Outcome]:
    groups, within = observations.groups, observations.compared_within
    if is_compared := within is not None and space.listed is None:
        classes = with_shared(classes, Counts.read(pl.col).support.fill_null(0), groups, within)
    fields = {"n": pl.col("n").sum(), "n_missing": pl.col("n_missing").sum()}
    for metric in averages:
        rows = covering(class_rows(pl.col, space), metric, is_compared=is_compared)
        fields[value_column(metric)] = label_value(metric, rows, observations.options.zero_division)
    return measured(groups, groups.sort(groups.aggregate(classes, fields)), averages)


MULTILABEL = Multilabel()
