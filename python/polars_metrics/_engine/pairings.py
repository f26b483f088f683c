"""The four ways in which `compare` sets a candidate's rows against the baseline's."""

from collections.abc import Sequence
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
from polars_metrics._engine.planning import count, count_pairs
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


class Compared(NamedTuple):
    keys: pl.DataFrame
    """A row for each group and candidate."""
    sides: dict[str, Samples] | dict[str, Pairs]
    sizes: dict[str, Sizes]
    """These two are by the metrics' names."""


def as_samples(call: Call, metrics: Sequence[Metric], baseline: object) -> Compared:
    counted = count(call, metrics, presence=True)
    groups = counted.presence[metrics[0].name].groups
    contrast = _contrast(call, groups, baseline)
    sizes = cache(lambda presence: sizes_of_samples(presence, contrast))
    return Compared(
        contrast.keys,
        samples(counted, groups, contrast),
        {metric.name: sizes(counted.presence[metric.name]) for metric in metrics},
    )


def sizes_of_samples(presence: Presence, contrast: Contrast) -> Sizes:
    old, new = _of_sides(presence.total("used"), contrast)
    rows, share = sum(_of_sides(presence.total("rows"), contrast)), presence.missing_share()
    larger = np.fmax(take(share, contrast.baseline), take(share, contrast.candidate))
    return Sizes(old + new, old * 0, old, new, rows - old - new, larger)


def by_row(call: Call, metrics: Sequence[Metric], baseline: object) -> Compared:
    """Each row has every model's prediction, so one pass gives the pairs and each model's rows."""
    assert call.models is not None
    pairs = replace(call, backend=call.models.paired(baseline, call.observations.columns))
    counted = count_pairs(_compared(pairs), metrics)
    measured = counted.paired()

    @cache
    def sizes(own: Presence) -> Sizes:
        return _sizes_of_pairs(own, own.total("baseline"), own.total("candidate"))

    places = np.arange(len(measured.groups))
    return Compared(
        measured.groups,
        {name: Pairs(outcome, places) for name, outcome in measured.outcomes.items()},
        {metric.name: sizes(counted.presence[metric.name]) for metric in metrics},
    )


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
    measured = counted.paired()
    places = call.groups.places(contrast.keys, measured.groups)

    @cache
    def sizes(alone: Presence, joined: Presence) -> Sizes:
        # The examples are the rows of both models, less the pairs, which would count twice.
        both = joined.take(contrast.keys, places).cells.drop("baseline", "candidate")
        cells = [both.with_columns(-pl.col("rows", "weight"))]
        for side in (contrast.baseline, contrast.candidate):
            own = alone.take(contrast.keys, side).cells
            cells.append(own.with_columns(pl.col("used", "used weight") * 0))
        examples = Presence(contrast.keys, pl.concat(cells, how="diagonal_relaxed"))
        return _sizes_of_pairs(examples, *_of_sides(alone.total("used"), contrast))

    return Compared(
        contrast.keys,
        {name: Pairs(outcome, places) for name, outcome in measured.outcomes.items()},
        {m.name: sizes(singly.presence[m.name], counted.presence[m.name]) for m in metrics},
    )


def by_unit(call: Call, metrics: Sequence[Metric], baseline: object) -> Compared:
    units = Units.of(call, metrics, to_pair=True)
    contrast = _contrast(call, units.numbered[0], baseline)
    paired = PairedUnits.of(units, contrast.baseline, contrast.candidate)
    every = sum(_of_sides(units.total(units.is_named), contrast)) - paired.total(paired.row >= 0)
    missing = np.maximum(*_of_sides(units.sizes["n_missing"].to_numpy(), contrast))
    sides, sizes = {}, {}
    for metric in metrics:
        (outcome, n), (lacking, lacking_share) = paired.outcome(metric), paired.lacking(metric)
        old, new = _of_sides(units.total(~np.isnan(units.values(metric))), contrast)
        own = units.missing_share(metric)
        shares = [take(own, contrast.baseline), take(own, contrast.candidate), lacking_share]
        share = np.fmax.reduce([*shares, (every - n) / every])
        sides[metric.name] = Pairs(outcome, np.arange(len(n)))
        sizes[metric.name] = Sizes(n, old + new - 2 * n, old, new, missing + lacking, share)
    return Compared(contrast.keys, sides, sizes)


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
    candidates = call.groups.without(key).each(
        groups, models.filter(~is_baseline), is_limited=False
    )
    baselines = candidates.with_columns(pl.lit(models.filter(is_baseline)[key]).first())
    return Contrast.of(call.groups, groups, candidates, baselines)
