"""The family of ranking metrics on binned probabilities. Its tally has a cell for each bin."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

import polars as pl

from polars_metrics._core.columns import Column
from polars_metrics._core.errors import DtypeError
from polars_metrics._core.options import Options
from polars_metrics._core.scope import Fields, total
from polars_metrics._families.family import CountedFamily
from polars_metrics._families.labels.binary import mass_name
from polars_metrics._families.outcomes import Measured, Outcome
from polars_metrics._families.ranking.metric import RankingMetric
from polars_metrics._families.ranking.steps import Steps, counts_at
from polars_metrics._inputs.bins import holds_one_score, recorded_bins, score_bin, stored_bin
from polars_metrics._inputs.numbers import read_probability
from polars_metrics._inputs.observations import Observations
from polars_metrics._inputs.rows import read_label, read_optional_weight, where_weighted
from polars_metrics._inputs.scores import has_class_scores, many_classes_advice
from polars_metrics._inputs.two_class import read_flags
from polars_metrics._tally.measures import Count, Setting, Sum
from polars_metrics._tally.stored import AMOUNTS
from polars_metrics._tally.tally import Spec, Tally, row_measures

_BIN = pl.col("bin")
_USABLE = (pl.col("tp_count") + pl.col("fp_count")).cast(pl.Int64)
_LAST_RANK = 2**31 - 1


class BinnedRanking(CountedFamily[RankingMetric]):
    reads_scores = is_approximate = True

    def expression(
        self, metric: RankingMetric, columns: Mapping[str, Column], options: Options
    ) -> pl.Expr:
        """Only verbs have bins."""
        return metric.family.expression(metric, columns, options)

    def options_read(self, metric: RankingMetric, observations: Observations) -> set[str]:
        return {"positive", "bins"}

    def spec(self, metrics: Sequence[RankingMetric], observations: Observations) -> Spec:
        columns, bins = self.inputs(observations), observations.options.bins
        if has_class_scores(score := columns["predicted"]):
            raise DtypeError(
                f"bins are for two classes, but {score.name} has a score for each class."
            )
        for metric in metrics:
            metric.require_binnable()
            metric.require_fitting(score, weighted=observations.weighted)
        truth, checks = read_label(columns["truth"])
        weight, weight_checks = read_optional_weight(columns)
        if observations.is_stored or bins is None:
            index, check = stored_bin(observations.column("score"), observations.column("bins"))
            checks.append(check)
        else:
            score, score_checks = read_probability(score)
            index, checks = score_bin(score, bins), [*checks, *score_checks]
        measures = row_measures(weight, squares=observations.wants_estimates)
        measures["bins"] = Setting(None if bins is None else recorded_bins(bins))
        truth, checks = where_weighted(truth, weight), [*checks, *weight_checks]
        bin_ = Column(index, pl.Int32(), score.name)
        # The stored format has the labels, and so must the cells that `positive=` is checked on.
        # So must the cells of the rows that count without a score.
        options = observations.options
        needs_labels = options.positive is not None or options.counts_unanswered
        if not metrics or observations.is_stored or needs_labels:
            return Spec({"truth": truth, "bin": bin_}, measures, checks)
        # Otherwise each class has its own sums. That halves the cells, and spares merging them.
        flags = read_flags([truth], None, many_classes_advice())
        positive = flags.columns[0].expr
        measures["tp_count"] = Count(positive)
        for name, measure in list(measures.items()):
            if isinstance(measure, Sum):
                measures[f"tp_{name}"] = Sum(pl.when(positive).then(measure.amount))
                measures[f"fp_{name}"] = Sum(pl.when(~positive).then(measure.amount))
        known = replace(bin_, expr=pl.when(positive.is_not_null()).then(index))
        return Spec({"known bin": known}, measures, [*checks, *flags.row_checks])

    def results(
        self, tally: Tally, metrics: Sequence[RankingMetric], observations: Observations
    ) -> Measured[Outcome]:
        frame = self.steps(tally, observations.options)
        steps = replace(
            Steps.read(pl.col, is_retrieved=_BIN.is_not_null()),
            fn=pl.col("fn"),
            tn=pl.col("tn"),
            is_tied=holds_one_score(_BIN),
        )
        fields = {"n": _USABLE.sum(), "n_missing": (pl.col("count") - _USABLE).sum()}
        for metric in metrics:
            value = metric.apply(steps).fill_nan(None)
            error = pl.when(value.is_not_null()).then(metric.error_bound(steps))
            fields |= {f"value {metric.name}": value, f"error {metric.name}": error}
        table = tally.groups.sort(tally.groups.aggregate(frame, fields))
        outcomes = {
            m.name: Outcome(table[f"value {m.name}"], table["n"], table[f"error {m.name}"])
            for m in metrics
        }
        return Measured(table[[*tally.groups.keys, "n", "n_missing"]], outcomes)

    def steps(self, tally: Tally, options: Options) -> pl.DataFrame:
        """One row for each group and bin.

        It has `count`, `bins`, the fields that `Steps.read` reads, and a bin's own mass as
        `tp_here` and `fp_here`. Missing rows are in a null bin, which comes last. Its only mass is
        that of the rows that count as never retrieved.
        """
        groups = tally.groups
        rank, here = (
            (-_BIN).fill_null(_LAST_RANK),
            dict(zip(("tp", "fp"), (pl.col("tp_here"), pl.col("fp_here")), strict=True)),
        )
        steps = _by_bin(tally, options).with_columns(rank=rank, **_masses(tally))
        running = {s: groups.window(m.cum_sum(), order_by=pl.col("rank")) for s, m in here.items()}
        above = {f"{side}_above": pl.col(side) - mass for side, mass in here.items()}
        steps = steps.with_columns(**running)
        return steps.with_columns(**above, **counts_at(pl.col, groups.window))


def _masses(tally: Tally) -> Fields:
    return {f"{side}_here": pl.col(f"{side}_{mass_name(tally.weighted)}") for side in ("tp", "fp")}


def _by_bin(tally: Tally, options: Options) -> pl.DataFrame:
    """One row for each group and bin, with each amount of each class, as `tp_count` and so on."""
    amounts = [name for name in AMOUNTS if name in tally.measures]
    if "truth" not in tally.dimensions:
        frame = tally.frame.rename({"known bin": "bin"})
        frame = frame.with_columns(fp_count=pl.col("count") - pl.col("tp_count"))
        names = [f"{side}_{name}" for side in ("tp", "fp") for name in amounts]
        return frame.with_columns(pl.when(_BIN.is_not_null()).then(pl.col(names)).otherwise(0))
    flags = read_flags([tally.dimensions["truth"]], options.positive, many_classes_advice())
    positive = flags.columns[0].expr
    if not options.counts_unanswered:
        positive = pl.when(_BIN.is_not_null()).then(positive)
    sums = {"count": pl.col("count").sum(), "bins": pl.col("bins").max()}
    for name in amounts:
        sums[f"tp_{name}"] = total(pl.col("positive"), pl.col(name))
        sums[f"fp_{name}"] = total(~pl.col("positive"), pl.col(name))
    tally.groups.check(tally.frame, flags.checks(show=True))
    cells = tally.frame.with_columns(
        positive=positive, bin=pl.when(positive.is_not_null()).then(_BIN)
    )
    return tally.groups.also("bin").aggregate(cells, sums)


BINNED_RANKING = BinnedRanking()
