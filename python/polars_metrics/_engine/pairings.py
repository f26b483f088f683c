"""The four ways in which `compare` sets a candidate's rows against the baseline's."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import cache
from typing import NamedTuple

import polars as pl

from polars_metrics._core.arrays import Array, np, take
from polars_metrics._core.checks import GroupCheck
from polars_metrics._core.groups import Groups
from polars_metrics._core.wording import advice, as_given
from polars_metrics._engine.call import Call
from polars_metrics._engine.contrasts import Contrast, Pairs, Samples, samples
from polars_metrics._engine.planning import Counted, count, count_pairs
from polars_metrics._engine.presence import Presence
from polars_metrics._engine.units import PairedUnits, Units
from polars_metrics._families.metric import Metric


class Sizes(NamedTuple):
    """The columns of `compare` that count rows, or units."""

    n: Array
    n_unpaired: Array
    n_baseline: Array
    n_candidate: Array
    n_missing: Array
    missing_share: Array


class Counting(NamedTuple):
    """What a comparison of rows rests on, for a breakdown to take apart."""

    counted: Counted
    places: Sequence[Array]
    """For each row of the keys, its place among the counted groups: that of its pairs, or those of
    its two samples."""
    presences: Sequence[Presence]
    sizes: Callable[..., Sizes]
    """It takes the `presences`, which have a group for each row of the keys."""


class Compared(NamedTuple):
    keys: pl.DataFrame
    """A row for each group and candidate."""
    sides: Callable[[], dict[str, Samples] | dict[str, Pairs]]
    sizes: dict[str, Sizes]
    """These two are by the metrics' names."""
    counting: Callable[[Metric], Counting] | None = None


def as_samples(call: Call, metrics: Sequence[Metric], baseline: object) -> Compared:
    counted = count(call, metrics, presence=True)
    groups = counted.presence[metrics[0].name].groups
    contrast = _contrast(call, groups, baseline)
    sizes = cache(lambda presence: sizes_of_samples(presence, contrast))

    def counting(metric: Metric) -> Counting:
        presences = _each_side(counted.presence[metric.name], contrast)
        return Counting(counted, contrast[1:], presences, _sizes_of_samples)

    return Compared(
        contrast.keys,
        lambda: samples(counted, groups, contrast),
        {metric.name: sizes(counted.presence[metric.name]) for metric in metrics},
        counting,
    )


def sizes_of_samples(presence: Presence, contrast: Contrast) -> Sizes:
    return _sizes_of_samples(*_each_side(presence, contrast))


def _sizes_of_samples(base: Presence, other: Presence) -> Sizes:
    old, new = base.total("used"), other.total("used")
    missing = base.total("rows") + other.total("rows") - old - new
    larger = np.fmax(base.missing_share(), other.missing_share())
    return Sizes(old + new, old * 0, old, new, missing, larger)


def _each_side(presence: Presence, contrast: Contrast) -> list[Presence]:
    return [presence.take(contrast.keys, side) for side in (contrast.baseline, contrast.candidate)]


def by_row(call: Call, metrics: Sequence[Metric], baseline: object) -> Compared:
    """Each row has every model's prediction, so one pass gives the pairs and each model's rows."""
    assert call.models is not None
    pairs = replace(call, backend=call.models.paired(baseline, call.observations.columns))
    counted = count_pairs(_compared(pairs), metrics)
    keys = counted.presence[metrics[0].name].groups
    sizes, places = cache(_sizes_by_row), np.arange(len(keys))
    return Compared(
        keys,
        lambda: _pairs(counted, places),
        {metric.name: sizes(counted.presence[metric.name]) for metric in metrics},
        lambda metric: Counting(counted, [places], [counted.presence[metric.name]], _sizes_by_row),
    )


def _sizes_by_row(own: Presence) -> Sizes:
    return _sizes_of_pairs(own, own.total("baseline"), own.total("candidate"))


def _pairs(counted: Counted, places: Array) -> dict[str, Pairs]:
    return {name: Pairs(outcome, places) for name, outcome in counted.paired().outcomes.items()}


def by_id(call: Call, metrics: Sequence[Metric], baseline: object) -> Compared:
    (key,) = call.sides
    call = replace(call, backend=call.backend.rereadable())
    # The first pass counts and checks every row, also those that have no partner.
    plain = replace(call, observations=call.observations.without_estimates())
    singly = count(plain, metrics, presence=True, only_checks=True)
    singly.check()
    contrast = _contrast(call, singly.presence[metrics[0].name].groups, baseline)
    model_last = call.row_groups.without(key).also(key)
    is_baseline = call.is_value(key, "baseline", baseline)
    pairs = call.backend.paired(model_last, list(call.extras), is_baseline, _repeated(call))
    counted = count_pairs(_compared(replace(call, backend=pairs)), metrics)
    places = call.groups.places(contrast.keys, counted.presence[metrics[0].name].groups)

    def presences(alone: Presence, joined: Presence) -> list[Presence]:
        return [*_each_side(alone, contrast), joined.take(contrast.keys, places)]

    def counting(metric: Metric) -> Counting:
        own = presences(singly.presence[metric.name], counted.presence[metric.name])
        return Counting(counted, [places], own, _sizes_by_id)

    sizes = cache(lambda alone, joined: _sizes_by_id(*presences(alone, joined)))
    return Compared(
        contrast.keys,
        lambda: _pairs(counted, places),
        {m.name: sizes(singly.presence[m.name], counted.presence[m.name]) for m in metrics},
        counting,
    )


def _sizes_by_id(base: Presence, other: Presence, joined: Presence) -> Sizes:
    """The examples are the rows of both models, less the pairs, which would count twice."""
    cells = [joined.cells.drop("baseline", "candidate").with_columns(-pl.col("rows", "weight"))]
    cells += [own.cells.with_columns(pl.col("used", "used weight") * 0) for own in (base, other)]
    examples = Presence(joined.groups, pl.concat(cells, how="diagonal_relaxed"))
    return _sizes_of_pairs(examples, base.total("used"), other.total("used"))


def by_unit(call: Call, metrics: Sequence[Metric], baseline: object) -> Compared:
    units = Units.of(call, metrics, to_pair=True)
    contrast = _contrast(call, units.numbered[0], baseline)
    paired = PairedUnits.of(units, contrast.baseline, contrast.candidate)
    every = sum(_of_sides(units.total(units.is_named), contrast)) - paired.total(paired.row >= 0)
    missing = np.maximum(*_of_sides(units.sizes["n_missing"].to_numpy(), contrast))
    sides, sizes = {}, {}
    for metric in metrics:
        sides[metric.name], n = paired.sides(metric)
        lacking, lacking_share = paired.lacking(metric)
        old, new = _of_sides(units.total(~np.isnan(units.values(metric))), contrast)
        own = units.missing_share(metric)
        shares = [take(own, contrast.baseline), take(own, contrast.candidate), lacking_share]
        share = np.fmax.reduce([*shares, (every - n) / every])
        sizes[metric.name] = Sizes(n, old + new - 2 * n, old, new, missing + lacking, share)
    return Compared(contrast.keys, lambda: sides, sizes)


def _compared(pairs: Call) -> Call:
    """Both models have the same true classes, and averages cover those."""
    return replace(pairs, observations=replace(pairs.observations, compared_within=pairs.groups))


def _of_sides(counts: Array, contrast: Contrast) -> tuple[Array, Array]:
    return take(counts, contrast.baseline, 0), take(counts, contrast.candidate, 0)


def _sizes_of_pairs(examples: Presence, old: Array, new: Array) -> Sizes:
    """`old` and `new` are the rows that each model can use."""
    n = examples.total("used")
    unpaired = old + new - 2 * n
    missing = examples.total("rows") - n - unpaired
    return Sizes(n, unpaired, old, new, missing, examples.missing_share())


def _repeated(call: Call) -> str:
    return (
        f"an id in {' and '.join(map(repr, call.extras.values()))} is repeated within a model. "
        + advice(
            "Drop the repeats, or name in on= all",
            "Leave the repeats out with --where, or name with --on all",
        )
        + " the columns that identify an example."
    )


def _contrast(call: Call, groups: pl.DataFrame, baseline: object) -> Contrast:
    """Every candidate against the baseline in every group, also where one of them has no rows."""
    (key,) = call.sides
    model, name = pl.col(key), call.names[key]
    is_baseline = call.is_value(key, "baseline", baseline)
    text = model.cast(pl.String) if call.models is None else call.models.name_of(model)
    checks = [
        GroupCheck(model.is_null().any(), f"column {name!r} holds a null. Name each row's model."),
        GroupCheck(
            ~is_baseline.any(),
            f"{as_given('baseline', baseline)} is not a value of column {name!r}.",
            text.sort().head(10).str.join(", "),
        ),
        GroupCheck(
            is_baseline.all(), f"column {name!r} has no model to compare with the baseline."
        ),
    ]
    models = groups.select(model.unique())
    if not call.is_rehearsal:
        Groups(()).check(models, checks)
    candidates = call.groups.without(key).each(groups, models.filter(~is_baseline), most=None)
    baselines = candidates.with_columns(pl.lit(models.filter(is_baseline)[key]).first())
    return Contrast.of(call.groups, groups, candidates, baselines)
