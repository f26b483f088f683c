"""The figure on the card of each headline metric."""

from typing import NamedTuple

from polars_metrics._families.metric import Metric
from polars_metrics._report.sentences import interval_text, keys_of
from polars_metrics._report.study import Study
from polars_metrics._report.words import count_of, figure, label, signed


class Headline(NamedTuple):
    figure: str
    evidence: str


def headline(study: Study, metric: Metric) -> Headline:
    """One figure if there is one that covers everything, and otherwise the groups' range."""
    table, column = study.table, metric.name
    if study.is_comparison:
        table, column = table.filter(metric=metric.name), "difference"
    is_whole = len(study.totals) == len(study.keys) - study.has_models
    overall = table.filter(*study.flags) if study.flags and is_whole else None
    table = study.without_totals(table) if overall is None else overall
    defined = table.drop_nulls(column).sort(column, descending=metric.better == "lower")
    if defined.is_empty():
        why = f"It has no value where {metric.undefined}." if metric.is_built_in else ""
        return Headline("undefined", why)
    worst, best = defined.row(0, named=True), defined.row(-1, named=True)
    scope = "" if overall is None else "All groups together. "
    if len(table) == 1 and study.is_comparison:
        values = f"{figure(worst['baseline_value'])} → {figure(worst['candidate_value'])}"
        models = f"{label(study.options['baseline'])} → {label(worst['model'])}"
        return Headline(values, f"{scope}{models}: {worst['verdict']}.")
    if len(table) == 1:
        ends = (worst.get(f"{column}_{end}") for end in ("low", "high"))
        error = worst.get(f"{column}_max_error")
        binned = f" Within {figure(error)} of the exact value." if error else ""
        return Headline(figure(worst[column]), scope + interval_text(study, *ends) + binned)
    text = signed if study.is_comparison else figure
    values = " to ".join(dict.fromkeys(map(text, sorted([worst[column], best[column]]))))
    what = (
        f"Change from {label(study.options['baseline'])}"
        if study.is_comparison
        else "Lowest to highest"
    )
    over = count_of(len(defined), "comparison" if study.is_comparison else "group")
    varying = [key for key in study.keys if table[key].n_unique() > 1]
    name = " / ".join(map(label, keys_of(study, worst, varying).values()))
    extreme = "Worst" if metric.better else "Lowest"
    if len(defined) < len(table):
        over += " where it is defined"
    if len(defined) == 1:
        return Headline(values, f"{what} over {over}.")
    if ties := int((defined[column] == worst[column]).sum()) - 1:
        name += f", and {ties:,} more"
    return Headline(values, f"{what} over {over}.\n{extreme}: {name}.")
