"""The family of ranking metrics on binned probabilities. Its tally has a cell for each bin."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

import polars as pl

from polars_metrics._core.arrays import np
from polars_metrics._core.checks import for_group
from polars_metrics._core.columns import Column
from polars_metrics._core.errors import DtypeError
from polars_metrics._core.groups import Groups
from polars_metrics._core.options import Options
from polars_metrics._core.scope import total
from polars_metrics._families.family import CountedFamily
from polars_metrics._families.labels.binary import mass_name
from polars_metrics._families.outcomes import Measured, Outcome, floats
from polars_metrics._families.ranking.estimates import measure
from polars_metrics._families.ranking.metric import RankingMetric
from polars_metrics._families.ranking.rows import Rows
from polars_metrics._families.ranking.steps import Steps, counts_at
from polars_metrics._inputs.bins import holds_one_score, recorded_bins, score_bin, stored_bin
from polars_metrics._inputs.numbers import read_probability
from polars_metrics._inputs.observations import CLUSTER, Observations
from polars_metrics._inputs.rows import read_label, read_optional_weight, where_weighted
from polars_metrics._inputs.scores import has_class_scores, many_classes_advice
from polars_metrics._inputs.two_class import read_flags
from polars_metrics._tally.measures import Setting
from polars_metrics._tally.tally import Spec, Tally, row_measures

_BIN, _POSITIVE = pl.col("bin"), pl.col("positive")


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
        return Spec({"truth": truth, "bin": bin_}, measures, checks)

    def results(
        self, tally: Tally, metrics: Sequence[RankingMetric], observations: Observations
    ) -> Measured[Outcome]:
        cells, groups = _cells(tally, observations.options), observations.groups
        keys, group = groups.numbered(cells)
        is_usable = cells["positive"].is_not_null().to_numpy()
        sums = np.zeros(2 * len(keys), np.int64)
        np.add.at(sums, 2 * group + is_usable, cells["count"].cast(pl.Int64).to_numpy())
        counts = keys.with_columns(n=sums[1::2], n_missing=sums[0::2])
        mass = floats(cells[mass_name(tally.weighted)])
        kept = np.flatnonzero(is_usable & (mass > 0))
        estimated, group = self.estimated(metrics, observations), group[kept]
        squares = floats(cells["weight_sq"]) if estimated and tally.weighted else mass
        rows = Rows(
            sizes=np.bincount(group, minlength=len(keys)),
            group=group,
            truth=cells["positive"].fill_null(False).to_numpy()[kept],
            scores=[floats(cells["bin"])[kept]],
            weight=mass[kept],
            squares=squares[kept],
        )
        clusters = cells[CLUSTER].gather(kept) if CLUSTER in cells else None
        steps = replace(Steps.counted(), is_tied=holds_one_score(pl.col("score")))
        found = measure(rows, metrics, estimated, clusters, lambda m: m.error_bound(steps))
        return Measured(counts, {each.metric.name: each.outcome(counts["n"]) for each in found})

    def steps(self, tally: Tally, options: Options) -> pl.DataFrame:
        """The four counts at each `bin` that has any weight, and the tally's `bins`."""
        groups, mass = tally.groups, pl.col(mass_name(tally.weighted))
        cells = _cells(tally, options).filter(_POSITIVE.is_not_null() & (mass > 0))
        sums = {"tp": total(_POSITIVE, mass), "fp": total(~_POSITIVE, mass)}
        steps = groups.also("bin").aggregate(cells, sums | {"bins": pl.col("bins").max()})
        running = {name: groups.window(pl.col(name).cum_sum(), order_by=-_BIN) for name in sums}
        return steps.with_columns(**running).with_columns(**counts_at(pl.col, groups.window))


def _cells(tally: Tally, options: Options) -> pl.DataFrame:
    """With the column `positive`, which is null where the cell's rows are missing."""
    flags = read_flags([tally.dimensions["truth"]], options.positive, many_classes_advice())
    Groups(()).check(tally.frame, for_group(flags.row_checks, show=True))
    tally.groups.check(tally.frame, flags.group_checks)
    positive = flags.columns[0].expr
    if not options.counts_unanswered:
        positive = pl.when(_BIN.is_not_null()).then(positive)
    return tally.frame.with_columns(positive=positive)


BINNED_RANKING = BinnedRanking()
