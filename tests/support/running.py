"""Every way to get one value for each group `g`, and how to compare the results."""

import math

import polars as pl
import pytest


def _select(frame, expr, finish):
    return {g: finish(part, expr).to_series().to_list()[0] for (g,), part in frame.group_by("g")}


def _pairs(frame):
    return dict(zip(frame["g"], frame[:, -1].to_list(), strict=True))


def _sorted(frame):
    return frame.sort("g").with_columns(tick=pl.col("g").rank("dense").fill_null(0).cast(pl.Int64))


def _dynamic(frame, expr):
    return _sorted(frame).lazy().group_by_dynamic("tick", every="1i").agg(pl.col("g").first(), expr)


def _rolling(frame, expr):
    return _sorted(frame).lazy().rolling("tick", period="1i").agg(pl.col("g").first(), expr)


QUERIES = {
    "agg": lambda frame, expr: frame.lazy().group_by("g").agg(expr),
    "over": lambda frame, expr: frame.lazy().select("g", expr.over("g")),
    "dynamic": _dynamic,
    "rolling": _rolling,
}

CONTEXTS = {
    "eager agg": lambda frame, expr: _pairs(frame.group_by("g").agg(expr)),
    "eager over": lambda frame, expr: _pairs(frame.select("g", expr.over("g"))),
    "eager select": lambda frame, expr: _select(frame, expr, pl.DataFrame.select),
}
for _engine in ("streaming", "in-memory"):
    CONTEXTS[f"{_engine} select"] = lambda frame, expr, engine=_engine: _select(
        frame, expr, lambda part, e: part.lazy().select(e).collect(engine=engine)
    )
    for _name, _query in QUERIES.items():
        CONTEXTS[f"{_engine} {_name}"] = lambda frame, expr, query=_query, engine=_engine: _pairs(
            query(frame, expr).collect(engine=engine)
        )


def by_group(frame, expr):
    return CONTEXTS["streaming agg"](frame, expr)


def column_by_group(result, name):
    return dict(zip(result["g"], result[name].to_list(), strict=True))


def assert_same(actual, expected, where="", tolerance=1e-9):
    """Equal within the tolerance, through lists and structs. Null is never NaN or 0."""
    if isinstance(expected, dict):
        assert isinstance(actual, dict), (where, actual, expected)
        assert actual.keys() == expected.keys(), (where, actual, expected)
        for key in expected:
            assert_same(actual[key], expected[key], f"{where} {key}", tolerance)
    elif isinstance(expected, list | tuple):
        assert len(actual) == len(expected), (where, actual, expected)
        for place, pair in enumerate(zip(actual, expected, strict=True)):
            assert_same(*pair, f"{where} [{place}]", tolerance)
    elif isinstance(expected, float):
        assert not math.isnan(expected), where
        assert actual == pytest.approx(expected, rel=tolerance, abs=tolerance), (
            where,
            actual,
            expected,
        )
    else:
        assert actual == expected, (where, actual, expected)


def assert_everywhere(frame, expr, expected, tolerance=1e-9):
    for name, run in CONTEXTS.items():
        assert_same(run(frame, expr), expected, name, tolerance)


def physical_plan(query):
    return query.show_graph(engine="streaming", plan_stage="physical", raw_output=True)
