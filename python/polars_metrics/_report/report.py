"""`pm.report`. Altair is imported only when a report is made."""

from collections.abc import Iterable, Iterator, Mapping
from typing import Any

from polars_metrics._backends.arrow import as_reader
from polars_metrics._backends.kinds import kind_of
from polars_metrics._core.columns import IntoColumn
from polars_metrics._core.errors import OptionError
from polars_metrics._core.options import Average, Bins, Label, Threshold, Unanswered
from polars_metrics._core.wording import option
from polars_metrics._engine.call import Source
from polars_metrics._engine.model_columns import Predictions
from polars_metrics._engine.opening import By, as_list
from polars_metrics._engine.selection import Wanted
from polars_metrics._engine.totals import Totals
from polars_metrics._gates.rules import parse_rule
from polars_metrics._gates.verdict import Gates
from polars_metrics._report.finished import Report

TITLE = "Model evaluation"


def report(
    frame: Source,
    truth: IntoColumn | None = None,
    predicted: Predictions | None = None,
    *,
    model: IntoColumn | None = None,
    baseline: object = None,
    on: By = None,
    by: By = None,
    totals: Totals = None,
    features: By = None,
    per: IntoColumn | None = None,
    cluster: IntoColumn | None = None,
    metrics: Wanted = None,
    score: Predictions | None = None,
    bins: Bins | None = None,
    interval: float | None = None,
    positive: Label | None = None,
    threshold: Threshold | None = None,
    average: Average | None = None,
    labels: Iterable[Label] | None = None,
    weight: IntoColumn | None = None,
    count: IntoColumn | None = None,
    unanswered: Unanswered = "drop",
    zero_division: float | None = None,
    fp_cost: float | IntoColumn | None = None,
    fn_cost: float | IntoColumn | None = None,
    n_features: int | None = None,
    require: str | Iterable[str] = (),
    fail_if_worse: bool = False,
    margin: float | Mapping[str, float] | None = None,
    allow_missing: float = 0,
    min_rows: int = 0,
    title: str = TITLE,
) -> Report:
    """One page that gives the gates' verdict, what is better or worse, and where it is weak.

    It takes the options of `evaluate` or, with `baseline=`, those of `compare`. Intervals are at
    95% unless `interval=` says otherwise. It runs at once, also on a LazyFrame, and needs the
    extra `plot`. A failed gate raises nothing: read `verdict.passed`.

    Parameters
    ----------
    features
        Columns to search for weak slices, within each group.
    require
        Rules as in `pm.check`. They apply to the result of `evaluate`, as in `"recall_low>=0.9"`,
        or with `baseline=` to that of `compare`, as in `"ci_low>=-0.01"`.
    fail_if_worse, margin, allow_missing, min_rows
        As in `pm.check`.
    title
        The page's heading.

    Examples
    --------
    >>> df = pl.DataFrame({"y": [1, 1, 1, 0], "p": [1, 1, 0, 0]})
    >>> page = pm.report(df, "y", "p", metrics=["recall"], require="recall>=0.9")
    >>> page.verdict.messages
    ['all rows: recall is 0.6667, which fails recall>=0.9']
    """
    given: dict[str, Any] = {
        **{"truth": truth, "predicted": predicted, "score": score, "weight": weight},
        **{"model": model, "baseline": baseline, "on": on, "by": by, "totals": totals},
        **{"per": per, "cluster": cluster, "metrics": metrics, "bins": bins, "interval": interval},
        **{"positive": positive, "threshold": threshold, "average": average, "labels": labels},
        **{"unanswered": unanswered, "zero_division": zero_division, "count": count},
        **{"fp_cost": fp_cost, "fn_cost": fn_cost, "n_features": n_features},
    }
    # Several verbs read the options, so an iterator must not be used up by the first.
    options = {n: list(v) if isinstance(v, Iterator) else v for n, v in given.items()}
    options = {name: value for name, value in options.items() if value is not None}
    refuse_idle(options | {"fail_if_worse": fail_if_worse or None, "margin": margin})
    rules = require if isinstance(require, Iterable) and not isinstance(require, str) else [require]
    gates = Gates(list(map(parse_rule, rules)), allow_missing, min_rows, fail_if_worse, margin)
    if not gates and (allow_missing or min_rows):
        idle = option("allow_missing" if allow_missing else "min_rows")
        gated = f"{option('require')} or {option('fail_if_worse')}"
        raise OptionError(f"{idle} loosens {gated}. Add one, or drop it.")
    if not isinstance(title, str):
        raise OptionError(f"{option('title')} is text, not {type(title).__name__}.")

    from polars_metrics._report.page import build

    columns = as_list(features, f"each of {option('features')}")
    rows: Any = frame
    if kind_of(frame) == "reader":  # It gives its rows once, and several verbs need them.
        rows = as_reader(rows).read_all()
    return build(rows, options, gates, features=columns, title=title, has_defaults=metrics is None)


def refuse_idle(options: Mapping[str, object]) -> None:
    """A report is of `compare` if it has a baseline, and otherwise of `evaluate`."""
    if isinstance(cut := options.get("threshold"), Iterable) and not isinstance(cut, str):
        raise OptionError(
            f"a report takes one {option('threshold')}. Its curves show what others would give."
        )
    given = [name for name, value in options.items() if value is not None]
    for name in given:
        if "baseline" not in given and name in ("model", "on", "fail_if_worse", "margin"):
            raise OptionError(
                f"{option(name)} is for comparing models. Name the {option('baseline')} too, or "
                "drop it."
            )
