"""The findings as plain sentences. Nothing here is markup."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import polars as pl

from polars_metrics._core.totals import TOTAL
from polars_metrics._core.wording import option
from polars_metrics._gates.failure import Row
from polars_metrics._gates.worse import all_groups_together
from polars_metrics._report.findings import LEFT_OUT, SHARE, Findings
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

TONES = {"worse": "bad", "better": "good", "unclear": ""}
_MOST_POINTS = 3


class Point(NamedTuple):
    text: str
    badge: str = ""
    tone: str = ""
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
    changes = [_of_changes(found), _of_class_changes(found)]
    if found.class_losses:
        changes.reverse()
    said = [*changes, *parts, _of_left_out(found)]
    return [statement for statement in said if statement]


def _of_changes(found: Findings) -> Statement | None:
    study = found.study
    if not study.is_comparison or study.table.is_empty():
        return None
    changes = found.changes
    keys = study.keys if changes["model"].n_unique() > 1 else study.keys[:-1]

    def name(row: Row) -> str:
        if where := conditions({key: row[key] for key in keys if not row.get(f"{key}_total")}):
            return f"{row['metric']} for {where}"
        return f"{row['metric']} overall" if keys else str(row["metric"])

    def point(row: Row, remark: str = "") -> Point:
        verdict, verb = row["verdict"], "rose" if row["difference"] > 0 else "fell"
        text = (
            f"{name(row)} {'went' if verdict == 'unclear' else verb} from "
            f"{figure(row['baseline_value'])} to {figure(row['candidate_value'])} "
            f"({signed(row['difference'])})."
        )
        interval = interval_text(study, row["ci_low"], row["ci_high"])
        facts = [interval.replace("interval", "interval of the change:"), surety(row["p_adjusted"])]
        evidence = ". ".join(filter(None, ["; ".join(filter(None, facts)), remark]))
        return Point(text, verdict.capitalize(), TONES[verdict], evidence)

    def together(rows: pl.DataFrame, remark: str = "") -> Point:
        shown, verdict = rows.head(2 if keys else 8), rows["verdict"][0]
        names = listing(list(map(name, shown.to_dicts())), len(shown), len(rows))
        return Point(f"{names}.", verdict.capitalize(), TONES[verdict], remark)

    points, room = list[Point](), _MOST_POINTS
    for verdict in ("worse", "better"):
        rows = changes.filter(verdict=verdict)
        shown = len(rows) if len(rows) <= room + 1 else room
        points += map(point, rows.head(shown).to_dicts())
        if shown < len(rows):
            points.append(together(rows[shown:]))
        room = max(0, room - shown)
    unclear = changes.filter(verdict="unclear")
    is_tested = pl.col("p_adjusted").is_not_null() & pl.col("difference").is_not_null()
    differs = pl.col("p_adjusted") < 1 - study.level
    for rows, why in (
        (unclear.filter(is_tested, differs), "It differs, but neither direction is better."),
        (unclear.filter(is_tested, ~differs), "That does not mean equal: the data cannot tell."),
    ):
        if len(rows):
            points.append(together(rows, why) if len(rows) > 1 else point(rows.to_dicts()[0], why))
    if len(rows := unclear.filter(~is_tested)):
        points.append(together(rows, "A value is undefined, or there are too few rows."))
    lead = _lead_of_changes(study, has_keys=bool(keys))
    if found.class_losses:
        lead += f" These cover all classes at once, and {found.class_losses}."
    return Statement("Comparison", lead, points)


def _of_class_changes(found: Findings) -> Statement | None:
    study, changes = found.study, found.class_changes
    if changes is None:
        return None

    def point(row: Row, badge: str, text: str, number: Callable[[float], str]) -> Point:
        whose = f" for {label(row['model'])}" if study.table["model"].n_unique() > 1 else ""
        values = f"from {number(row['baseline_value'])} to {number(row['candidate_value'])}"
        interval = interval_text(study, row["ci_low"], row["ci_high"])
        facts = [interval.replace("interval", "interval of the change:"), surety(row["p_adjusted"])]
        return Point(f"{text} {values}{whose}.", badge, "bad", "; ".join(filter(None, facts)))

    def taken(row: Row) -> str:
        if row["predicted"] is None:
            return f"{label(row['truth'])} with no answer"
        return f"{label(row['truth'])} taken for {label(row['predicted'])}"

    fallen, grown, points = changes.fallen, changes.grown, []
    for row in fallen.head(_MOST_POINTS).to_dicts():
        points.append(point(row, "Class fell", f"The recall of {label(row['label'])} fell", figure))
    if len(others := fallen["label"][_MOST_POINTS:]):
        names = listing([label(each) for each in others.head(8)], 8, len(others))
        points.append(Point(f"{names}.", "Class fell", "bad"))
    for row in grown.head(_MOST_POINTS).to_dicts():
        points.append(point(row, "Confusion grew", f"The share of {taken(row)} rose", percent))
    if len(rest := grown[_MOST_POINTS:]):
        names = listing(list(map(taken, rest.head(4).to_dicts())), 4, len(rest))
        points.append(Point(f"{names}.", "Confusion grew", "bad"))
    classes = count_of(changes.recalls["label"].drop_nulls().n_unique(), "class", "classes")
    lead = (
        f"Recall fell significantly in {fallen['label'].n_unique() or 'none'} of {classes}, and "
        f"{count_of(len(grown), 'confusion') if len(grown) else 'no confusion'} grew."
    )
    return Statement("By class", lead, points)


def _lead_of_changes(study: Study, *, has_keys: bool) -> str:
    table = study.table
    models = table["model"].unique(maintain_order=True)
    worse, better = (len(table.filter(verdict=verdict)) for verdict in ("worse", "better"))
    whole, word = count_of(len(table), "comparison"), "in"
    if not has_keys:
        whole, word = count_of(len(table), "metric"), "on"
    if len(table) == 1:
        summary = table["verdict"].item() if worse or better else "not shown to be better or worse"
    elif worse:
        summary = f"worse {word} {worse:,} of {whole}, and better {word} "
        summary += f"{better:,}" if better else "none"
    elif better:
        summary = f"better {word} {better:,} of {whole}, and significantly worse {word} none"
    else:
        summary = f"not shown to be better or worse {word} any of {whole}"
    who = f"{label(models[0])} is" if len(models) == 1 else f"the {len(models):,} candidates are"
    lead = f"Against {label(study.options['baseline'])}, {who} {summary}."
    if study.keys == ["model"]:
        return lead

    # A small loss in every group shows only here.
    overall, said = all_groups_together(study.verdict.result, None, None), []
    for verdict in ("worse", "better"):
        names = [
            row["metric"] if len(models) == 1 else f"{label(row['model'])}'s {row['metric']}"
            for row in overall.filter(verdict=verdict).to_dicts()
        ]
        if names:
            said.append(f"{verdict} on {listing(names)}")
    return f"{lead} All groups together: {'; '.join(said) or 'unclear'}."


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
        if count > _MOST_POINTS:
            lead += f" These are the {_MOST_POINTS} gravest."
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
        text = f"{name} is {values}"
        if within:
            text += f", where {conditions(within)}"
    else:
        varying = [k for k in within if any(repr(s.within[k]) != repr(within[k]) for s in spots)]
        cases = f"in {len(spots):,} groups"
        if len(varying) == 1:
            every = study.without_totals(study.table)[varying[0]].unique(maintain_order=True)
            hit = {repr(spot.within[varying[0]]) for spot in spots}
            named = [label(value) for value in every.to_list() if repr(value) in hit]
            some = f"{len(spots):,} of {len(every):,} values of"
            cases = f"for {some if len(spots) < len(every) else 'every'} {clipped(varying[0])}"
            if len(spots) < len(every) and len(spots) <= 4:
                cases += f" ({listing(named)})"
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
    each = ", counted once for each model" if study.has_models else ""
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
    if groups.is_empty():
        has_rows = len(study.table) and study.table["n"].max()
        return "None." if has_rows else "There are no rows to judge."
    said, example = [], "unit" if "per" in study.options else "example"
    if missing := int(groups[LEFT_OUT].sum()):
        said.append(f"{count_of(missing, 'row')} with a missing value")
    if study.is_comparison and (unpaired := int(groups["n_unpaired"].sum())):
        said.append(f"{count_of(unpaired, example)} that only one model scored")
    lead = " and ".join(said) or "Rows that lack a score, or units without a value"
    if study.has_models and study.table["model"].n_unique() > 1:
        lead += ", counted once for each model"
    keys = study.keys[: -1 if study.is_comparison and len(groups) == 1 else None]
    largest = groups.row(0, named=True)
    where, share = conditions(keys_of(study, largest, keys)), percent(largest[SHARE])
    if not where:
        return f"{lead}: {share} of all."
    return f"{lead}. The largest share is {share}, where {where}."
