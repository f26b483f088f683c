"""The family of label metrics where each row has lists. Its tally has a cell for each label."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

import polars as pl

from polars_metrics._core.checks import guarded, guarded_rows
from polars_metrics._core.columns import Column
from polars_metrics._core.errors import DtypeError
from polars_metrics._core.options import Options
from polars_metrics._core.scope import defined, field
from polars_metrics._core.wording import advice, option
from polars_metrics._families.family import CountedFamily
from polars_metrics._families.labels.averages import class_fill, label_value
from polars_metrics._families.labels.cells import covering, with_shared
from polars_metrics._families.labels.counts import Counts
from polars_metrics._families.labels.metric import LabelMetric
from polars_metrics._families.multilabel.entries import (
    NOTHING,
    WHOLE_ROW,
    CountedSets,
    class_rows,
    entries,
    entry_amounts,
    exact_match,
    of_each_row,
    true_negatives,
)
from polars_metrics._families.outcomes import (
    Clusters,
    Measured,
    Outcome,
    floats,
    measured,
    value_column,
    with_estimates,
)
from polars_metrics._inference.variances import of_proportion
from polars_metrics._inputs.label_sets import LabelSets, read_label_sets
from polars_metrics._inputs.labels import LabelSpace
from polars_metrics._inputs.observations import CLUSTER, Observations
from polars_metrics._inputs.two_class import ask_for_average
from polars_metrics._tally.measures import Count, Measure, Sum
from polars_metrics._tally.tally import Spec, Tally

_PART = pl.col("part")


class Multilabel(CountedFamily[LabelMetric]):
    reads_labels = True

    def expression(
        self, metric: LabelMetric, columns: Mapping[str, Column], options: Options
    ) -> pl.Expr:
        rows = CountedSets.read(columns, options)
        sets = rows.sets
        if not _is_mean_of_rows(metric):
            value = label_value(metric, class_rows(field, sets.space), options.zero_division)
            return guarded(rows.class_list().list.agg(value), rows.checks)
        each = _of_each_row(metric, sets, options)
        mean = each.mean()
        if (mass := rows.mass) is not None:
            mean = (each * mass).sum() / pl.when(each.is_not_null()).then(mass).sum()
        return guarded(defined(mean), rows.checks)

    def has_interval(self, metric: LabelMetric) -> bool:
        return metric.of == "agreement"

    def true_class(self, observations: Observations) -> None:
        return None

    def options_read(self, metric: LabelMetric, observations: Observations) -> set[str]:
        return metric.family.options_read(metric, observations)

    def spec(self, metrics: Sequence[LabelMetric], observations: Observations) -> Spec:
        """Each row is entered under each of its labels, and once under a null label for itself."""
        if observations.is_stored:
            raise DtypeError("a tally holds one label on each side, not lists. Evaluate the rows.")
        sets = read_label_sets(self.inputs(observations), observations.options)
        weight = None if sets.weight is None else pl.col("row weight")
        amounts = entry_amounts(_PART, weight)
        if weight is not None and observations.wants_estimates:
            amounts |= {f"{name}_sq": a for name, a in entry_amounts(_PART, weight**2).items()}
        measures: dict[str, Measure] = {name: Sum(amount) for name, amount in amounts.items()}
        measures["n_missing"] = Count(_PART == NOTHING)
        if weight is not None:  # Without weights it equals `size`, and each measure costs time.
            measures["n"] = Count(_PART == WHOLE_ROW)
        for name, sign in sets.signs.items():
            measures[name] = replace(sign, amount=pl.when(_PART >= WHOLE_ROW).then(name))
        # The lists become columns first, because each is read several times.
        named = replace(sets, truth=pl.col("true set"), predicted=pl.col("predicted set"))
        of_rows = {name: sign.amount for name, sign in sets.signs.items()}
        of_rows |= {} if sets.weight is None else {"row weight": sets.weight}
        for metric in filter(_is_mean_of_rows, metrics):
            of_rows[metric.name + " each"] = _of_each_row(metric, named, observations.options)
            each = pl.when(_PART == WHOLE_ROW).then(pl.col(metric.name + " each"))
            mass = pl.when(each.is_not_null()).then(pl.lit(1.0) if weight is None else weight)
            sums = {"sum": mass * each, "mass": mass, "sq_sum": mass**2 * each, "sq": mass**2}
            measures |= {f"{metric.name} {part}": Sum(amount) for part, amount in sums.items()}

        def reshape(rows: pl.LazyFrame) -> pl.LazyFrame:
            rows = rows.with_columns(**{"true set": sets.truth, "predicted set": sets.predicted})
            repeats = pl.selectors.by_name("repeats", require_all=False)
            entry = guarded_rows(entries(named), sets.checks)
            rows = rows.select(*observations.groups.keys, repeats, entry=entry, **of_rows)
            return rows.explode("entry").unnest("entry")

        label = Column(pl.col("label"), sets.space.dtype, "the label")
        checks = sets.group_checks(lambda name: measures[name].merged(name)[name])
        return Spec({"label": label}, measures, (), checks, reshape)

    def results(
        self, tally: Tally, metrics: Sequence[LabelMetric], observations: Observations
    ) -> Measured[Outcome]:
        groups, within = tally.groups, observations.compared_within
        classes, space = self.classes(tally.keeping("label"), observations)
        if is_compared := within is not None and space.listed is None:
            classes = with_shared(classes, Counts.read(pl.col).support, groups, within)
        fields = {"n": pl.col("n").sum(), "n_missing": pl.col("n_missing").sum()}
        for metric in metrics:
            if _is_mean_of_rows(metric):
                sums = [f"{metric.name} {part}" for part in ("sum", "mass", "sq_sum", "sq")]
                fields |= {name: pl.sum(name) for name in sums}
                value = defined(pl.sum(sums[0]) / pl.sum(sums[1]))
            else:
                rows = covering(class_rows(pl.col, space), metric, is_compared=is_compared)
                value = label_value(metric, rows, observations.options.zero_division)
            fields[value_column(metric)] = value
        table, found = groups.sort(groups.aggregate(classes, fields)), {}
        for name in (metric.name for metric in self.estimated(metrics, observations)):
            hits, mass, hit_squares, squares = (
                floats(table[f"{name} {part}"]) for part in ("sum", "mass", "sq_sum", "sq")
            )
            share, influence = (
                of_proportion(hits, mass - hits, hit_squares, squares - hit_squares),
                None,
            )
            if observations.is_clustered:
                cells = _with_n(tally).filter(pl.col("n") > 0)
                clusters = Clusters.of(groups.places(cells, table), cells[CLUSTER])
                own = floats(cells[f"{name} sum"]), floats(cells[f"{name} mass"])
                influence = clusters.influence(
                    clusters.change_of_mean(*own, len(table)), share.value
                )
            found[name] = share, influence
        return with_estimates(measured(groups, table, metrics), found)

    def classes(self, tally: Tally, observations: Observations) -> tuple[pl.DataFrame, LabelSpace]:
        """The four counts of each label, and where the tally has them those of squared weights."""
        window, weighted = tally.groups.window, observations.weighted
        fields = {"tn": true_negatives(pl.col, window, weighted)}
        if "tp_sq" in tally.measures:
            fields["tn_sq"] = true_negatives(lambda name: pl.col(f"{name}_sq"), window, weighted)
        sets = read_label_sets(self.inputs(observations), observations.options)
        return _with_n(tally).with_columns(**fields), sets.space


def _with_n(tally: Tally) -> pl.DataFrame:
    """The cells with their count of rows, which is counted apart only under weights."""
    return tally.frame if "n" in tally.measures else tally.frame.with_columns(n="size")


def _is_mean_of_rows(metric: LabelMetric) -> bool:
    """Whether a metric of lists is a mean over rows, and not over classes."""
    if metric.of in ("agreement", "row") or metric.average == "samples":
        return True
    if metric.of != "class":
        raise DtypeError(f"{metric.name} is not defined for lists of labels.")
    if metric.average == "binary":
        raise DtypeError(
            f"for lists of labels {metric.name} needs an average: "
            + advice(
                'pass average=, such as "macro", "micro" or "samples".', f"{ask_for_average()}."
            )
        )
    return False


def _of_each_row(metric: LabelMetric, sets: LabelSets, options: Options) -> pl.Expr:
    """Null for a row that does not count."""
    if metric.of == "agreement":
        return exact_match(sets).cast(pl.Float64)
    if sets.space.listed is None and "tn" in metric.apply(Counts.read(pl.col)).meta.root_names():
        raise DtypeError(
            f"{metric.name} counts a row's true negatives, so it needs {option('labels')}."
        )
    fill = class_fill(metric, options.zero_division)
    value = of_each_row(sets, lambda counts: defined(metric.apply(counts), fill))
    if sets.unanswered is not None:
        # Read as an empty list, no answer would be the right one for an empty truth.
        worst = metric.range[metric.better == "lower"]
        value = pl.when(sets.unanswered).then(float(worst)).otherwise(value)
    return pl.when(sets.complete).then(value)


MULTILABEL = Multilabel()
