"""The findings as plain sentences. Nothing here is markup."""

from collections import Counter
from collections.abc import Sequence
from typing import Literal, NamedTuple, TypeAlias

import polars as pl

from polars_metrics._core.totals import TOTAL
from polars_metrics._core.wording import option
from polars_metrics._report.findings import SIGNIFICANT, Change, Findings, Outcome, Row
from polars_metrics._report.study import KEY, Study
from polars_metrics._report.weak_spots import FEWEST_ROWS, Spot
from polars_metrics._report.words import (
    clipped,
    conditions,
    count_of,
    figure,
    label,
    listing,
    percent,
    signed,
    span,
    surety,
)

Tone: TypeAlias = Literal["bad", "good", ""]
TONES: dict[Outcome, Tone] = {"worse": "bad", "better": "good"}
_MOST_POINTS = 3


class Point(NamedTuple):
    text: str
    badge: str = ""
    tone: Tone = ""
    evidence: str = ""


class Statement(NamedTuple):
    topic: str
    lead: str
    points: Sequence[Point] = ()


def keys_of(study: Study, row: Row, keys: Sequence[str]) -> Row:
    """A row's keys, in which a total reads `(all)`."""
    return {k: TOTAL if k in study.totals and row.get(f"{k}_total") else row[k] for k in keys}


def interval_text(study: Study, low: float | None, high: float | None) -> str:
    return span(low, high) and f"{study.level * 100:g}% interval {span(low, high)}"


def statements(found: Findings) -> list[Statement]:
    parts = [_of_weak_spots(found), _of_classes(found)]
    if not found.weak_spots.significant:
        parts.reverse()
    said = [_of_changes(found), *parts, _of_left_out(found)]
    return [statement for statement in said if statement]


def _of_changes(found: Findings) -> Statement | None:
    study, changes = found.study, found.changes
    if not changes:
        return None
    models = [label(model) for model in study.table["model"].unique(maintain_order=True)]
    keys = study.keys if len(models) > 1 else study.keys[:-1]
    counts = Counter(change.outcome for change in changes)
    who = f"{models[0]} is" if len(models) == 1 else f"the {len(models):,} candidates are"
    whole = count_of(len(changes), "comparison" if keys else "metric")
    word = "in" if keys else "on"
    worse, better = (f"{counts[o]:,}" if counts[o] else "none" for o in ("worse", "better"))
    if counts["worse"]:
        summary = f"worse {word} {worse} of {whole}, and better {word} {better}"
    elif counts["better"]:
        summary = f"better {word} {better} of {whole}, and significantly worse {word} none"
    else:
        summary = f"not shown to be better or worse {word} any of {whole}"
    if len(changes) == 1:
        summary = {"worse": "worse", "better": "better"}.get(
            changes[0].outcome, "not shown to be better or worse"
        )
    lead = f"Against {label(study.options['baseline'])}, {who} {summary}."

    def name(change: Change) -> str:
        where = conditions({k: change.row[k] for k in keys if not change.row.get(f"{k}_total")})
        return str(change.row["metric"]) + (f" for {where}" if where else " overall" * bool(keys))

    def point(change: Change) -> Point:
        row = change.row
        verb = "rose from" if row["difference"] > 0 else "fell from"
        verb = verb if change.outcome in SIGNIFICANT else "went from"
        text = (
            f"{name(change)} {verb} {figure(row['baseline_value'])} to "
            f"{figure(row['candidate_value'])} ({signed(row['difference'])})."
        )
        interval = interval_text(study, row["ci_low"], row["ci_high"])
        facts = [interval.replace("interval", "interval of the change:"), surety(row["p_adjusted"])]
        outcome = change.outcome
        return Point(
            text, outcome.capitalize(), TONES.get(outcome, ""), "; ".join(filter(None, facts))
        )

    def together(some: Sequence[Change], ending: str = "") -> Point:
        names = listing([name(change) for change in some], 2 if keys else 8)
        outcome = some[0].outcome
        return Point(f"{names}.", outcome.capitalize(), TONES.get(outcome, ""), ending)

    points, room = list[Point](), _MOST_POINTS
    for outcome in SIGNIFICANT:
        some = [change for change in changes if change.outcome == outcome]
        shown = len(some) if len(some) <= room + 1 else room
        points += [*map(point, some[:shown]), *([together(some[shown:])] if some[shown:] else [])]
        room = max(0, room - shown)
    if unclear := [change for change in changes if change.outcome == "not distinguishable"]:
        caution = "That does not mean equal: the data cannot tell."
        if len(unclear) == 1:
            only = point(unclear[0])
            points.append(only._replace(evidence=f"{only.evidence}. {caution}"))
        else:
            points.append(together(unclear, caution))
    if untested := [change for change in changes if change.outcome == "not testable"]:
        points.append(together(untested, "A value is undefined, or there are too few rows."))
    return Statement("Comparison", lead, points)


def _of_weak_spots(found: Findings) -> Statement | None:
    study, weak = found.study, found.weak_spots
    parts: dict[str, list[list[Spot]]] = {}
    for spots in weak.problems:  # A part that is worse by several metrics is told once.
        parts.setdefault(repr([spots[0].where, spots[0].within.get("model")]), []).append(spots)
    points = [_problem(study, *problems) for problems in list(parts.values())[:_MOST_POINTS]]
    points += [Point(clipped(why, 400), "Not searched") for why in weak.obstacles[:2]]
    metrics, count = listing(weak.metrics), len(parts)
    has_slices = weak.metrics and (study.totals or study.feature_names) and study.unit == "row"
    if has_slices and study.options.get("unanswered") == "wrong":
        points.append(Point("", evidence="Slices leave out the rows that have no prediction."))
    sizes = _searched_sizes(study, weak.metrics)
    if weak.metrics and (small := int((sizes < FEWEST_ROWS).sum())):
        if small == len(sizes) and not weak.significant and not study.totals:
            return Statement("Weak spots", f"There are too few {study.unit}s to search.", points)
        few = f"Groups of under {FEWEST_ROWS} {study.unit}s, too small to judge: {small:,}."
        points.append(Point("", evidence=few))
    if count:
        lead = f"{count:,} parts of the data do" if count > 1 else "One part of the data does"
        lead += " significantly worse than the rest."
        lead += f" These are the {_MOST_POINTS} gravest." * (count > _MOST_POINTS)
    elif weak.metrics:
        lead = f"No part of the data is significantly worse than the rest, by {metrics}."
        searched = [*study.group_keys[study.has_models :], *study.feature_names]
        scope = (
            f"Searched: each part of {FEWEST_ROWS} {study.unit}s or more, by "
            f"{listing([clipped(name) for name in searched], 8)}."
        )
        points.insert(0, Point("", evidence=scope))
    elif weak.obstacles:
        lead = "The search could not be made."
    else:
        hint = f"No columns were searched. Name them in {option('by')} or {option('features')}."
        lead, points = "", [Point("", evidence=hint)]
    return Statement("Weak spots", lead, points)


def _searched_sizes(study: Study, metrics: Sequence[str]) -> pl.Series:
    """The size of each group. A unit counts only if the metrics are defined for it."""
    if study.units is None or not metrics:
        return study.without_totals(study.groups)["n"]
    by_group = study.units.group_by([KEY + key for key in study.group_keys] or None)
    return by_group.agg(size=pl.min_horizontal(pl.col(metrics).count()))["size"]


def rest_of(spot: Spot) -> str:
    """What a spot was set against."""
    if spot.peer:
        return f"for {conditions(spot.peer)}"
    if spot.peers:
        return f"for the typical other {clipped(next(iter(spot.where)))}"
    return "for the rest"


def _problem(study: Study, spots: Sequence[Spot], *others: Sequence[Spot]) -> Point:
    worst = spots[0]
    name, within = worst.metric.name, dict(worst.within)
    if study.is_comparison and study.table["model"].n_unique() == 1:
        name = f"{label(within.pop('model'))}'s {name}"
    values = f"{figure(worst.value)}, against {figure(worst.rest)} {rest_of(worst)}"
    if len(spots) == 1:
        text = f"{name} is {values}" + f", where {conditions(within)}" * bool(within)
    else:
        varying = [k for k in within if any(repr(s.within[k]) != repr(within[k]) for s in spots)]
        cases = f"in {len(spots):,} groups"
        if len(varying) == 1:
            every = study.without_totals(study.table)[varying[0]].unique(maintain_order=True)
            hit = {repr(spot.within[varying[0]]) for spot in spots}
            named = [label(value) for value in every.to_list() if repr(value) in hit]
            some = f"{len(spots):,} of {len(every):,} values of"
            cases = f"for {some if len(spots) < len(every) else 'every'} {clipped(varying[0])}"
            cases += f" ({listing(named)})" * (len(spots) < len(every) and len(spots) <= 4)
        text = f"{name} is worse {cases}. At {conditions(within)} it is {values}"
    if others:
        text += f". It is also worse by {listing([other[0].metric.name for other in others])}"
    facts = [
        count_of(worst.n, study.unit),
        interval_text(study, worst.low, worst.high),
        surety(worst.p),
    ]
    return Point(f"{text}.", conditions(worst.where), "bad", "; ".join(filter(None, facts)))


def _of_classes(found: Findings) -> Statement | None:
    classes, keys, points = found.classes, found.study.group_keys, []
    if classes is None or classes.ranked is None or classes.ranked.is_empty():
        return None

    def where(row: Row) -> str:
        return f", where {conditions({key: row[KEY + key] for key in keys})}" if keys else ""

    if classes.confusions is not None and len(classes.confusions):
        row = classes.confusions.row(0, named=True)
        taken = "got no answer"
        if row["predicted"] is not None:
            taken = f"were taken for class {label(row['predicted'])}"
        text = (
            f"{percent(row['share'])} of the rows of class {label(row['truth'])} {taken}"
            f"{where(row)}."
        )
        evidence = f"That is {count_of(row['count'], 'row')}."
        points.append(Point(text, "Commonest error", evidence=evidence))
    row = classes.ranked.row(0, named=True)
    if row["recall"] is not None and row["recall"] < 1:
        text = f"Class {label(row['label'])} has a recall of {figure(row['recall'])}{where(row)}."
        evidence = interval_text(found.study, row.get("recall_low"), row.get("recall_high"))
        points.append(Point(text, "Worst class", evidence=evidence))
    count = classes.ranked["label"].n_unique()
    return Statement(count_of(count, "class", "classes"), "", points) if points else None


def _of_left_out(found: Findings) -> Statement:
    return Statement("Rows left out", _rows_left_out(found), _undefined_units(found.study))


def _undefined_units(study: Study) -> list[Point]:
    """A mean over units skips those without a value, such as queries with nothing relevant."""
    if (units := study.units) is None:
        return []
    skipped: dict[int, list[str]] = {}
    for metric in study.headlines:
        skipped.setdefault(units[metric.name].null_count(), []).append(metric.name)
    each = ", counted once for each model" * study.has_models
    return [
        Point(
            f"For {listing(names)}, {count:,} of {count_of(len(units), 'unit')} have no defined "
            f"value{each}. The mean is over the others."
        )
        for count, names in skipped.items()
        if count
    ]


def _rows_left_out(found: Findings) -> str:
    study, groups = found.study, found.left_out
    if not groups:
        has_rows = len(study.table) and study.table["n"].max()
        return "None." if has_rows else "There are no rows to judge."
    missing, unpaired = sum(g.missing for g in groups), sum(g.unpaired for g in groups)
    said = [f"{count_of(missing, 'row')} with a missing value"] * bool(missing)
    example = "unit" if "per" in study.options else "example"
    said += [f"{count_of(unpaired, example)} that only one model scored"] * bool(unpaired)
    lead = " and ".join(said) or "Rows that lack a score"
    if study.has_models and study.table["model"].n_unique() > 1:
        lead += ", counted once for each model"
    keys = study.keys[: -1 if study.is_comparison and len(groups) == 1 else None]
    where, share = conditions(keys_of(study, groups[0].row, keys)), percent(groups[0].share)
    if not where:
        return f"{lead}: {share} of all."
    return f"{lead}. The largest share is {share}, where {where}."
