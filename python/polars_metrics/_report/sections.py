"""The detail below the first screen. Each section is bounded, and says what it leaves out."""

from collections.abc import Callable, Sequence
from typing import Any

import polars as pl

from polars_metrics import plot
from polars_metrics._core.errors import MetricsError
from polars_metrics._core.wording import advice
from polars_metrics._families.labels.counts import Counts
from polars_metrics._gates.failure import ROW, Row
from polars_metrics._report import chart_sections
from polars_metrics._report.findings import PASSED, Findings
from polars_metrics._report.markup import (
    LONG_TABLE,
    Html,
    Line,
    charts,
    folded,
    joined,
    remark,
    section,
    table,
    tag,
)
from polars_metrics._report.sentences import TONES, keys_of, rest_of
from polars_metrics._report.study import KEY, Study
from polars_metrics._report.weak_spots import FEWEST_ROWS, Spot
from polars_metrics._report.words import (
    clipped,
    conditions,
    count_of,
    figure,
    label,
    listing,
    meaning,
    p_text,
    percent,
    signed,
    span,
)

_TOP, _MOST_ROWS, _MOST_FAILING = 10, 200, 2000
_NARROW = 300
_ONE_CLASS = (
    "Each group has only one true class. So either its recall or its fpr is undefined, and its "
    "precision and f1 say nothing about the model."
)


def sections(found: Findings) -> Html:
    parts: dict[str, Callable[[Findings], list[str]]] = {
        "Against the baseline": _comparison,
        "Changes in the confusions": chart_sections.confusion_changes,
        "Over time": chart_sections.trend,
        "Weak spots": _weak_spots,
        "Classes": _classes,
        "Groups": _groups,
        "Worst units": _units,
        "Errors by predicted value": chart_sections.residuals,
        "Confusion matrices": chart_sections.matrices,
        "Curves": chart_sections.curves,
        "All metrics": _metrics,
    }
    return joined(section(heading, *_or_why_not(part, found)) for heading, part in parts.items())


def _or_why_not(part: Callable[[Findings], list[str]], found: Findings) -> list[str]:
    """Valid input can lack a section, as when an engine cannot give an exact curve."""
    try:
        return part(found) if len(found.study.table) else []
    except MetricsError as error:
        return [remark(f"Not shown: {str(error).replace(KEY, '')}")]


def _value(row: Row, name: str, text: Callable[[Any], str] = figure, ends: str = "") -> Html:
    """A number, with its interval and the error of its bins below it."""
    if row[name] is None:
        return tag("span", "undefined", kind="undefined")
    interval = span(*(row.get(f"{ends or name}_{end}") for end in ("low", "high")))
    error = row.get("max_error" if ends else f"{name}_max_error")
    below = [interval, f"bins ± {figure(error)}" if error else ""]
    return joined([text(row[name]), *(tag("small", line) for line in below if line)])


def _gate(study: Study, row: Row) -> list[str]:
    if not study.gates:
        return []
    passed = row[PASSED]
    word = "not gated" if passed is None else "passed" if passed else "failed"
    return [tag("span", word, kind="badge bad" if passed is False else "badge")]


def _labels(study: Study, row: Row, keys: Sequence[str]) -> list[str]:
    return [label(value) for value in keys_of(study, row, keys).values()]


def _cut(shown: int, total: int, what: str, verb: str) -> str:
    if shown >= total:
        return ""
    everything = advice(f"pm.{verb.replace('-', '_')}", f"The command {verb}")
    return f"{total - shown:,} of {total:,} {what} are left out. {everything} lists more."


def _ranges(study: Study) -> str:
    return f"Small figures are {study.level * 100:g}% confidence intervals."


def _comparison(found: Findings) -> list[str]:
    study = found.study
    if not study.is_comparison:
        return []
    several = study.table["model"].n_unique() > 1
    keys = study.keys if several else study.keys[:-1]
    baseline, candidate = label(study.options["baseline"]), label(study.table["model"][0])

    def listed(changes: pl.DataFrame) -> Html:
        lines = []
        for row in changes.to_dicts():
            cells = [*_labels(study, row, keys), row["metric"]]
            cells += [tag("span", row["verdict"], kind=f"badge {TONES[row['verdict']]}")]
            cells += [*_gate(study, row), _value(row, "difference", signed, "ci")]
            cells += [figure(row["baseline_value"]), figure(row["candidate_value"])]
            cells += [p_text(row["p_adjusted"]), figure(row["n"])]
            is_bad = row["verdict"] == "worse" or row[PASSED] is False
            lines.append(Line(cells, "bad" if is_bad else ""))
        names = [*map(clipped, keys), "metric", "verdict", *(["gate"] if study.gates else [])]
        numbers = ["difference", baseline, "candidate" if several else candidate]
        return table(names, [*numbers, "adjusted p", "n"], lines)

    fails, is_clear = pl.col(PASSED).eq_missing(False), pl.col("verdict") != "unclear"
    clear, others = (found.changes.filter(~fails, each) for each in (is_clear, ~is_clear))
    room = max(_MOST_ROWS, min(len(clear.filter(verdict="worse")), _MOST_FAILING))
    shown = pl.concat([found.changes.filter(fails).head(_MOST_FAILING), clear.head(room)])
    pairing = "The models are treated as independent samples."
    if {"on", "per"} & study.options.keys() or "model" not in study.options:
        pairing = "The models are compared on the same examples."
    count = len(shown) + len(others[:_MOST_ROWS])
    parts = [
        remark(
            f"A difference is the candidate's value minus that of {baseline}. {pairing}",
            _ranges(study),
            "Judge by the adjusted p, the chance that equal models would show such a difference "
            "in any of these comparisons.",
            _cut(count, len(found.changes), "comparisons", "compare"),
        ),
        listed(shown) if len(shown) else "",
    ]
    if len(others):
        what = count_of(len(others), "comparison")
        parts.append(folded(f"{what} with an unclear verdict", listed(others[:_MOST_ROWS])))
    # Metrics without bounds have scales of their own, and so each gets a chart of its own.
    apart = [[m] for m in study.headlines if m.range[1] - m.range[0] > 2]
    together = [m for m in study.metrics.values() if m.range[1] - m.range[0] <= 2]
    together = [m for m in together if m in study.headlines or not keys]
    drawn = (
        plot.comparison(
            study.table.filter(pl.col("metric").is_in([metric.name for metric in metrics])),
            max_rows=LONG_TABLE,
        ).properties(width=_NARROW)
        for metrics in filter(None, [together, *apart])
    )
    return [*parts, charts(drawn)]


def _weak_spots(found: Findings) -> list[str]:
    study, weak = found.study, found.weak_spots
    if not weak.significant and not weak.others:
        return []

    def listed(spots: Sequence[Spot]) -> Html:
        lines = []
        for spot in spots:
            place = joined([conditions(spot.where), tag("small", conditions(spot.within))])
            value = _value({"x": spot.value, "x_low": spot.low, "x_high": spot.high}, "x")
            rest = joined([figure(spot.rest), tag("small", clipped(rest_of(spot), 40))])
            cells = [place, spot.metric.name, value, rest, p_text(spot.p), figure(spot.n)]
            lines.append(Line(cells))
        return table(["where", "metric"], ["value", "against", "adjusted p", "n"], lines)

    # Each problem's worst case comes before the further cases of any.
    spots = [spots[0] for spots in weak.problems]
    spots += [spot for spots in weak.problems for spot in spots[1:]]
    has_peers, methods = {bool(spot.peers) for spot in (*spots, *weak.others)}, []
    if True in has_peers:
        methods.append(
            "A group is set against those that share all its keys but one, such as the other "
            "segments of its week. Their median is shown."
        )
    if False in has_peers:
        methods.append(
            f"A slice of {FEWEST_ROWS} {study.unit}s or more is tested against the rest of its "
            "group."
        )
    parts = [
        remark(
            *methods,
            f"The search is by {listing(weak.metrics)}, and the p-values allow for every test.",
            _cut(_MOST_ROWS, len(spots), "significant findings", "worst-slices"),
        ),
        listed(spots[:_MOST_ROWS]) if spots else "",
    ]
    if others := weak.others[:_TOP]:
        summary = (
            f"{len(others)} more that look worse, but"
            if others[1:]
            else "One more that looks worse, but"
        )
        parts.append(folded(f"{summary} may well be chance", listed(others)))
    return parts


def _classes(found: Findings) -> list[str]:
    classes, keys = found.classes, found.study.group_keys
    if classes is None or classes.ranked is None:
        return []
    names, measures = list(map(clipped, keys)), ["recall", "precision", "f1", "support"]

    def line(row: Row, *cells: str) -> Line:
        return Line([*(label(row[KEY + key]) for key in keys), *cells])

    def ranked(rows: pl.DataFrame) -> Html:
        lines = [
            line(row, label(row["label"]), *(_value(row, name) for name in measures))
            for row in rows.to_dicts()
        ]
        return table([*names, "class"], measures, lines)

    pair = [
        tag("div", tag("h3", "The worst classes, by recall"), ranked(classes.ranked.head(_TOP)))
    ]
    if classes.confusions is not None and len(classes.confusions):
        lines = [
            line(
                row,
                label(row["truth"]),
                "(no answer)" if row["predicted"] is None else label(row["predicted"]),
                figure(row["amount"]),
                percent(row["share"]),
            )
            for row in classes.confusions.head(_TOP).to_dicts()
        ]
        amount = "weight" if "weight" in classes.confusions.columns else "rows"
        listed = table([*names, "true class", "taken for"], [amount, "share of class"], lines)
        pair.insert(0, tag("div", tag("h3", "The most frequent confusions"), listed))
    order = (
        "The worst classes are those whose recall is surely low, and not by the luck of a few rows."
    )
    parts: list[str] = [remark(_ranges(found.study), order), tag("div", *pair, kind="pair")]
    if len(rest := classes.ranked.slice(_TOP, _MOST_ROWS)):
        cut = remark(_cut(_TOP + len(rest), len(classes.ranked), "classes", "per-class"))
        parts.append(
            folded(f"The next {count_of(len(rest), 'class', 'classes')}", cut, ranked(rest))
        )
    return parts


def _columns(study: Study) -> list[str]:
    """The headline metrics first.

    Of the defaults, it leaves out the four counts, which the matrices show, and what is undefined
    everywhere. A table of groups also goes without those that are 1 minus another.
    """
    names = list(dict.fromkeys([*(metric.name for metric in study.headlines), *study.metrics]))
    if not study.has_defaults:
        return names
    idle = [*Counts._fields, "fnr", "specificity"] if study.keys else Counts._fields
    return [n for n in names if n in study.ruled or (n not in idle and study.groups[n].count())]


def _groups(found: Findings) -> list[str]:
    study = found.study
    if study.is_comparison or not study.keys:
        return []
    groups, weak, places = study.groups, set(found.weak_groups), found.by_concern
    failing = set(found.judged.filter(~pl.col(PASSED))[ROW])
    marked = failing | weak
    places = places[: max(_MOST_ROWS, min(len(marked), _MOST_FAILING) + _MOST_ROWS // 2)]
    order = ""
    if len(places) < len(groups):
        order = "The failing and the worst groups come first."
    elif len(groups) > LONG_TABLE and marked:
        places = sorted(places, key=lambda place: (place not in marked, place))
        order = "The shaded groups come first."
    else:
        places = sorted(places)
    counts = ["n", *(n for n in ("n_missing", "n_clusters") if n in groups and groups[n].max())]
    if "n_scored" in groups and not groups["n_scored"].equals(groups["n"]):
        counts.append("n_scored")
    columns, lines = [*counts, *_columns(study)], []
    for row in found.judged[places].to_dicts():
        cells = [*_labels(study, row, study.keys), *_gate(study, row)]
        kinds = {"bad": row[ROW] in marked, "total": any(row[flag] for flag in study.flags)}
        kind = " ".join(name for name, applies in kinds.items() if applies)
        lines.append(Line([*cells, *(_value(row, name) for name in columns)], kind))
    reasons = {"fails a gate": failing, "is a weak spot": weak}
    shaded = " or ".join(reason for reason, some in reasons.items() if some)
    unlisted = len(failing - set(places))
    drawn = [] if study.time or len(groups) < 2 else found.charted
    return [
        remark(
            _ranges(study),
            f"A shaded group {shaded}." if shaded else "",
            _ONE_CLASS if study.has_one_class_each else "",
            order,
            _cut(len(places), len(groups), "groups", "evaluate"),
            f"{unlisted:,} of those fail too." if unlisted else "",
        ),
        table([*map(clipped, study.keys), *(["gate"] if study.gates else [])], columns, lines),
        charts(
            plot.metric(groups, metric, max_groups=LONG_TABLE).properties(width=_NARROW)
            for metric in drawn
        ),
    ]


def _units(found: Findings) -> list[str]:
    study = found.study
    metric = next((metric for metric in study.headlines if metric.better), None)
    if metric is None or (units := study.units) is None:
        return []
    keys, columns = study.group_keys, _columns(study)
    units = units.drop_nulls(metric.name)
    worst = units.sort(metric.name, descending=not metric.higher_is_better, maintain_order=True)
    lines = [
        Line(
            [label(row[name]) for name in (*(KEY + key for key in keys), "unit")]
            + [_value(row, name) for name in columns]
        )
        for row in worst.head(_TOP).to_dicts()
    ]
    text = (
        f"Each metric on this page is a mean over the values of {study.unit_name}. These are the "
        f"{len(lines)} worst of {len(units):,}, by {metric.name}."
    )
    return [remark(text), table([*map(clipped, keys), study.unit_name], columns, lines)]


def _metrics(found: Findings) -> list[str]:
    """Without keys it has the values too. With keys those are in the table of the groups."""
    study, lines = found.study, []
    if len(_columns(study)) <= len(study.headlines):
        return []
    row = None if study.keys else study.table.row(0, named=True)
    for name in _columns(study):
        text = "A count of rows." if name in Counts._fields else meaning(study.metrics[name])
        named = joined([tag("strong", name), tag("span", text, kind="about")])
        lines.append(Line([named, *([_value(row, name)] if row else [])]))
    listed = tag("div", table(["metric"], ["value"] if row else [], lines), kind="metrics")
    if row:
        return [remark(f"From {count_of(row['n'], study.unit)}.", _ranges(study)), listed]
    return [folded("What each metric means", listed)]
