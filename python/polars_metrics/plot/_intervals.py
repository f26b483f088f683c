"""Points with intervals: a metric by group, and a comparison's differences."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import replace
from typing import Any

import polars as pl

from polars_metrics._core.options import number, whole
from polars_metrics._metrics.names import resolve
from polars_metrics._metrics.signatures import IntoMetric
from polars_metrics.plot._shared import (
    COLOURS,
    GREY,
    Table,
    alt,
    chart_of,
    left_out,
    name_of,
    opened,
    opened_at,
    row_axis,
    shortened,
    titled,
)

_VERDICTS = {
    "better": (COLOURS[0], "triangle-up"),
    "worse": (COLOURS[1], "triangle-down"),
    "unclear": (GREY, "circle"),
}


def metric(result: Table, name: IntoMetric, *, max_groups: int = 40) -> alt.LayerChart:
    """One metric for each row of a result of `evaluate` or `per_class`, the worst first.

    It draws the intervals if the result has them, and keeps the worst groups. For a metric of your
    own, pass the metric and not its name, so that the chart knows which direction is better.
    """
    groups, name, better = opened_at(result, name)
    groups = groups.readable()
    frame, keys, size = groups.table, groups.keys, "support" if groups.kind == "per_class" else "n"
    defined = frame.drop_nulls(name)
    kept = defined.sort(name, descending=not better, maintain_order=True)
    kept = kept.head(whole("max_groups", max_groups, 1))
    extreme = "highest" if better is None else "worst"
    notes = left_out(f"The {len(kept)} {extreme}", len(kept), len(defined), "groups")
    notes += _undefined(len(frame) - len(defined))
    records = [
        {"value": row[name], "low": row.get(f"{name}_low"), "high": row.get(f"{name}_high")}
        | {"full": name_of(row[key] for key in keys), "n": row.get(size)}
        for row in kept.iter_rows(named=True)
    ]
    base = _rows(records, notes, name_of(keys) if keys else None, "n:Q")
    x = alt.X("value:Q", title=name_of([name])).scale(zero=False, nice=False, padding=10)
    points = base.mark_point(filled=True, size=60, opacity=1, color=COLOURS[0]).encode(x=x)
    bars = base.mark_rule(color=COLOURS[0]).encode(x="low:Q", x2="high:Q")
    layers = [points, bars] if f"{name}_low" in frame.columns else [points]
    return alt.LayerChart(layer=layers, width=420, title=titled(name, notes))


def comparison(
    result: Table,
    *,
    max_rows: int = 40,
    alpha: float | None = None,
    metrics: Iterable[IntoMetric] = (),
) -> alt.LayerChart:
    """The differences in a result of `compare`, each marked with its `verdict`.

    It keeps the rows with the strongest evidence. `alpha` judges them again, by whether
    `p_adjusted` is below it. That needs your own metrics in `metrics`, for their direction.
    """
    compared = opened(result, "compare", ["difference", "ci_low", "ci_high", "verdict", "level"])
    compared.require(["p_value", "p_adjusted"], "this chart")
    if alpha is None:
        alphas = sorted(1 - compared.table["level"].unique())
    else:
        alphas = [number("alpha", alpha, 0, 1)]
        compared = replace(compared, metrics=[resolve(own) for own in metrics])
        compared = compared.with_verdicts(1 - alphas[0], pl.col("p_adjusted"))
    frame, keys = compared.table, compared.keys
    defined = frame.drop_nulls("difference")
    rank = pl.col("p_value").fill_null(2).rank("ordinal")
    kept = defined.filter(rank <= whole("max_rows", max_rows, 1))
    notes = left_out(f"The {len(kept)} clearest", len(kept), len(defined), "comparisons")
    notes += _undefined(len(frame) - len(defined))
    records = [
        {"value": row["difference"], "low": row["ci_low"], "high": row["ci_high"]}
        | {"full": name_of(row[key] for key in keys), "p_adjusted": row["p_adjusted"]}
        | {"verdict": row["verdict"]}
        for row in kept.iter_rows(named=True)
    ]
    verdicts = [v for v in _VERDICTS if any(record["verdict"] == v for record in records)]
    colours, shapes = ([_VERDICTS[verdict][part] for verdict in verdicts] for part in (0, 1))
    limits = " or ".join(f"{limit:g}" for limit in alphas)
    legend = alt.Legend(title=f"at p_adjusted < {limits}", orient="bottom")
    base = _rows(records, notes, name_of(keys), "p_adjusted:Q")
    colour = alt.Color("verdict:N", legend=legend).scale(domain=verdicts, range=colours)
    points = base.mark_point(filled=True, size=80, opacity=1).encode(
        x=alt.X("value:Q", title="candidate minus baseline").scale(padding=10),
        color=colour,
        shape=alt.Shape("verdict:N", legend=legend).scale(domain=verdicts, range=shapes),
    )
    bars = base.mark_rule(color=GREY).encode(x="low:Q", x2="high:Q")
    zero = chart_of([{"value": 0}]).mark_rule(strokeDash=[4, 3]).encode(x="value:Q")
    title = titled("Difference from the baseline", notes)
    return alt.LayerChart(layer=[zero, bars, points], width=420, title=title)


def _undefined(count: int) -> list[str]:
    return [f"{count:,} with no defined value left out."] if count else []


def _rows(
    records: Sequence[dict[str, Any]], notes: list[str], title: str | None, extra: str
) -> alt.Chart:
    names = shortened([record["full"] for record in records], 48)
    if unbounded := sum(record["high"] == math.inf for record in records):
        notes.append(f"{unbounded:,} unbounded intervals are not drawn.")
    chart = chart_of(record | {"name": name} for record, name in zip(records, names, strict=True))
    return chart.encode(
        y=row_axis(title, names),
        tooltip=[alt.Tooltip("full:N", title="group"), "value:Q", "low:Q", "high:Q", extra],
    )
