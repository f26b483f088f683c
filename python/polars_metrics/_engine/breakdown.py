"""`compare(breakdown=)`: a comparison for each class, or for each kind of error."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import NamedTuple

import polars as pl

from polars_metrics._core.arrays import Array, distinct, np
from polars_metrics._core.errors import DtypeError, OptionError
from polars_metrics._core.groups import GROUP, Groups, ranked
from polars_metrics._core.limits import MOST_CLASS_ROWS
from polars_metrics._core.options import Breakdown
from polars_metrics._core.wording import option, setting
from polars_metrics._engine.call import Call
from polars_metrics._engine.contrasts import Pairs, Samples, Together
from polars_metrics._engine.pairings import Compared, Counting, Sizes
from polars_metrics._engine.presence import Presence
from polars_metrics._engine.selection import Wanted, listed, of_one_class, refuse_unused
from polars_metrics._families.labels import fourfold, paired, parts
from polars_metrics._families.labels.cells import Cells, LabelTally
from polars_metrics._families.labels.fourfold import ByCluster
from polars_metrics._families.labels.metric import LabelMetric
from polars_metrics._families.labels.parts import SAMPLE, Parts, PartTables, Pools
from polars_metrics._families.metric import Metric
from polars_metrics._families.outcomes import Clusters, Outcome
from polars_metrics._inputs.label_sets import is_multilabel
from polars_metrics._inputs.observations import UNIT
from polars_metrics._metrics.catalogue import label_metric
from polars_metrics._metrics.reports import CLASS_CHANGES, SHARE
from polars_metrics._tally.tally import Tally

_ROW, _LABEL = "contrast", "class"
_BY_ROW = Groups((_ROW,))
COUNTED_AS = label_metric("recall").using("worst")
"""A metric of every class that has no interval itself counts just what a breakdown needs."""


def metrics_of(
    call: Call, breakdown: Breakdown, metrics: Wanted, keywords: Mapping[str, object]
) -> list[Metric]:
    """`keywords` also has `average`. An option that has no meaning here is an error."""
    observations, given = call.observations, setting("breakdown", breakdown)
    idle = {
        "per": observations.columns.get(UNIT),
        "score": observations.columns.get("score") if not observations.is_stored else None,
        "bins": call.options.bins,
        "average": keywords["average"],
    }
    for name in (name for name, value in idle.items() if value is not None):
        raise OptionError(
            f"{option(name)} cannot apply with {given}, which counts each class's predicted labels "
            "over rows. Drop one of the two."
        )
    if is_multilabel(observations.reading("predicted")):
        raise DtypeError(f"{given} is for one label in each row, not for lists of labels.")
    call.options.refuse_lone_positive(given)
    if breakdown == "class":
        chosen = of_one_class(listed(metrics) or CLASS_CHANGES, keywords, scores=False)
    elif listed(metrics) in (None, [SHARE.name]):
        chosen = [SHARE]
    else:
        raise OptionError(f"{given} has the one metric share. Drop {option('metrics')}.")
    refuse_unused(observations, chosen, keywords, also=["labels"])
    return chosen


class BrokenDown(NamedTuple):
    compared: Compared
    """Its sides have further rows after those of its keys: see `Pools`."""
    together: Together
    names: list[str]
    """The keys that it adds."""
    order: list[pl.Expr]


def broken_down(
    call: Call, whole: Compared, together: Together, metrics: Sequence[Metric], breakdown: Breakdown
) -> BrokenDown:
    """`whole` compares the metric `COUNTED_AS`."""
    chosen = [metric for metric in metrics if isinstance(metric, LabelMetric)]
    assert whole.counting is not None
    cells, counting = _cells(call, whole.counting(COUNTED_AS))
    found = parts.classes(cells) if breakdown == "class" else parts.confusions(cells)
    classes = cells.slots.classes
    labels = classes["label"].extend_constant(None, 1)  # That null is at the place -1.
    keys = whole.keys[found.group].hstack(
        [labels.gather(places).alias(name) for name, places in found.labels.items()]
    )
    pools = _pools(found, labels, classes[GROUP].to_numpy(), together)
    tables = PartTables(cells, found, pools, len(counting.places))
    sizes = _sizes(counting, classes, found, whole.sizes[COUNTED_AS.name])
    compared = Compared(
        keys, lambda: _sides(call, tables, chosen), {m.name: sizes for m in metrics}
    )
    # As in a matrix, the unanswered rows come last.
    order = [
        key
        for label in map(pl.col, found.labels)
        for key in (label.is_null(), *cells.space.sort_keys(label))
    ]
    into, others = np.append(pools.kind, tables.other_kinds), np.ones(len(tables.other_kinds), bool)
    together = Together(into, np.append(together.is_group[found.group], others))
    return BrokenDown(compared, together, list(found.labels), order)


def _cells(call: Call, counting: Counting) -> tuple[Cells, Counting]:
    """The cells of each row of the contrast, and its usable rows by the same classes."""
    (tally,) = counting.counted.sources.values()
    assert isinstance(tally, Tally)
    if len(counting.places) == 1:
        labels = paired.sides_of(tally, call.options)
        cells = paired.joint(*(side.cells() for side in labels))
    else:
        labels = [LabelTally(tally, call.options)]
        cells = labels[0].cells()
    truth = labels[0].compared()[0][0]

    def with_labels(presence: Presence) -> Presence:
        named = presence.cells.with_columns(truth=_LABEL).with_columns(truth.alias(_LABEL))
        return replace(presence, cells=named.drop("truth"))

    counting = counting._replace(presences=list(map(with_labels, counting.presences)))
    rows = pl.DataFrame({_ROW: np.arange(len(counting.places[0]))})
    copies = pl.concat(
        rows.with_columns(pl.Series(GROUP, places, pl.Int64), pl.lit(sample).alias(SAMPLE))
        for sample, places in enumerate(counting.places)
    )
    frame = cells.frame.with_columns(pl.Series(GROUP, cells.numbered[1]))
    frame = frame.drop(cells.groups.keys).join(copies, on=GROUP).drop(GROUP)
    # A class that is listed, or whose rows are all left out, gets an empty cell and so a row.
    empty = [
        each.cells.select(pl.col(GROUP).alias(_ROW), truth=_LABEL) for each in counting.presences
    ]
    empty.append(rows.with_columns(truth=pl.lit(None, cells.space.dtype)))
    if cells.space.listed is not None:
        empty.append(_BY_ROW.each(rows, cells.space.listed.to_frame("truth"), MOST_CLASS_ROWS))
    zeros = pl.concat(empty).unique()
    zeros = zeros.with_columns(
        *(pl.col("truth").alias(name) for name in cells.answers),
        *(pl.lit(0, frame.schema[name]).alias(name) for name in (*cells.amounts, SAMPLE)),
    )
    frame = pl.concat([frame, zeros], how="diagonal", rechunk=True)
    return replace(cells, frame=frame, groups=_BY_ROW), counting


def _pools(found: Parts, labels: pl.Series, group_of_class: Array, together: Together) -> Pools:
    code, codes = ranked(labels)
    code = np.append(code[:-1], codes)  # To have no label is not the same as to have no answer.

    def numbered(group: Array, *places: Array) -> Array:
        """The same number for the same candidate and labels."""
        number = together.into[group]
        for place in places:
            number = distinct(number * (codes + 1) + code[place])[1]
        return number

    groups = np.arange(len(together.into))
    group = np.append(groups, group_of_class)
    pool = numbered(group, np.append(np.full(len(groups), -1), np.arange(len(group_of_class))))
    return Pools(pool, together.is_group[group], numbered(found.group, *found.labels.values()))


def _sizes(counting: Counting, classes: pl.DataFrame, found: Parts, of_groups: Sizes) -> Sizes:
    """A part counts the rows of its true class. Rows without a truth could be of any class, so its
    `missing_share` is at least its group's."""
    slots = classes.select(GROUP, pl.col("label").alias(_LABEL)).with_row_index("slot")

    def by_class(presence: Presence) -> Presence:
        cells = presence.cells.join(slots, on=[GROUP, _LABEL])
        return Presence(classes, cells.with_columns(pl.col("slot").cast(pl.Int64).alias(GROUP)))

    truth = next(iter(found.labels.values()))
    of_classes = counting.sizes(*map(by_class, counting.presences))
    own = Sizes(
        *(
            np.where(truth < 0, of_group[found.group], of_class[truth])
            for of_group, of_class in zip(of_groups, of_classes, strict=True)
        )
    )
    share = np.fmax(own.missing_share, of_groups.missing_share[found.group])
    return own._replace(missing_share=share)


def _sides(
    call: Call, parts: PartTables, metrics: Sequence[LabelMetric]
) -> dict[str, Samples] | dict[str, Pairs]:
    fill, samples = call.options.zero_division, range(parts.samples)
    tables, places = parts.tables(each_apart=call.observations.is_clustered)
    clusters = None
    if call.observations.is_clustered:
        clusters = _stacked([parts.by_cluster(sample) for sample in samples], len(places[0]))
    if parts.samples == 1:
        old, new = (fourfold.shown(metrics, side, fill) for side in fourfold.each_side(tables.mass))
        return {
            name: Pairs(replace(gap, baseline=old[name], candidate=new[name]), places[0])
            for name, gap in fourfold.differences(metrics, tables, clusters).items()
        }
    values = fourfold.shown(metrics, tables.mass, fill)
    return {
        name: Samples(Outcome(values[name], pl.Series(own.size), None, own, influence), *places)
        for name, (own, influence) in fourfold.estimates(metrics, tables, clusters).items()
    }


def _stacked(samples: Sequence[ByCluster], tables: int) -> ByCluster:
    """The clusters of several sets of so many tables, as those of one set."""
    moved = [
        own.clusters._replace(group=own.clusters.group + sample * tables)
        for sample, own in enumerate(samples)
    ]
    clusters = Clusters(*map(np.concatenate, zip(*moved, strict=True)))
    return ByCluster(clusters, np.concatenate([own.mass for own in samples]))
