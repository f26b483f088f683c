"""`window=` gives what a plain filter of the rows gives for each window."""

import json
from datetime import UTC, date, datetime, timedelta
from zoneinfo import ZoneInfo

import polars as pl
import pytest
from polars.testing import assert_frame_equal

import polars_metrics as pm
from polars_metrics._engine import windows
from support.commands import assert_refused, records, save
from support.sources import make_rows

ROWS = make_rows(300).with_columns(
    user=pl.row_index() % 13,
    tags=pl.concat_list("topic", "m"),
    guessed_tags=pl.concat_list(pl.col("guess").fill_null("cat"), "m"),
)
DAYS = pl.date_range(ROWS["day"].min(), ROWS["day"].max(), eager=True)
SCORES = ["roc_auc", "log_loss", "calibration_error", "f1", "missing_share"]
CALLS = {
    "two classes": (pm.evaluate, "y", "p", {"interval": 0.95}),
    "classes": (pm.evaluate, "topic", "guess", {"weight": "w", "interval": 0.9}),
    "clusters": (pm.evaluate, "y", "p", {"cluster": "user", "interval": 0.95}),
    "sums": (pm.evaluate, "cut", "s", {"metrics": ["r2", "max_error", "rmse"], "weight": "w"}),
    "clustered sums": (
        pm.evaluate,
        "cut",
        "s",
        {"metrics": ["mae", "r2"], "cluster": "user", "interval": 0.95},
    ),
    "bins": (pm.evaluate, "y", "p", {"score": "s", "bins": 8, "metrics": SCORES}),
    "binned intervals": (pm.evaluate, "y", "p", {"score": "s", "bins": 8, "interval": 0.9}),
    "lists": (pm.evaluate, "tags", "guessed_tags", {"metrics": ["f1_macro", "missing_share"]}),
    "list intervals": (pm.evaluate, "tags", "guessed_tags", {"interval": 0.95}),
    "models": (pm.evaluate, "y", ["s", "cut"], {"threshold": 0.4}),
    "per class": (pm.per_class, "topic", "guess", {"cluster": "user", "interval": 0.95}),
    "per label": (pm.per_class, "tags", "guessed_tags", {}),
    "a matrix": (pm.confusion, "topic", "guess", {"normalize": "truth", "weight": "w"}),
}


@pytest.mark.parametrize(
    ("call", "length"), [*((call, 3) for call in CALLS), ("sums", 1), ("sums", 6), ("sums", 99)]
)
def test_each_window_equals_its_rows(call, length):
    verb, truth, predicted, options = CALLS[call]
    options = options | {"by": ["g", "day"], "totals": "g"}
    found = verb(ROWS, truth, predicted, window={"day": f"{length}d"}, **options)
    copies = pl.concat(
        ROWS.filter(pl.col("day").is_between(day - timedelta(length - 1), day)).with_columns(
            day=day, seen="day"
        )
        for day in DAYS
    )
    expected = verb(copies, truth, predicted, **options)
    assert_frame_equal(found.filter(pl.col("n_periods") > 0).drop("n_periods"), expected)

    periods = found.select("g", "g_total", "day", "n_periods").unique()
    assert len(periods) == (ROWS["g"].n_unique() + 1) * len(DAYS)
    assert_frame_equal(
        periods.filter(~pl.col("g_total"), pl.col("n_periods") > 0).drop("g_total"),
        copies.group_by("g", "day").agg(n_periods=pl.col("seen").n_unique().cast(pl.Int64)),
        check_row_order=False,
    )
    empty = found.filter(n_periods=0)
    assert len(empty) or length > 3
    sizes = pl.selectors.by_name("n", "n_missing", "n_clusters", "count", require_all=False)
    assert empty.select(pl.all_horizontal(sizes.fill_null(0) == 0).all()).item()
    if verb is not pm.confusion:
        for column in empty.select(pl.selectors.float() - pl.selectors.matches("^[tf][pn]")):
            assert column.is_null().all(), column.name


def test_a_tally_gives_what_its_rows_give():
    options = {"by": "day", "window": {"day": "2w"}, "interval": 0.95}
    metrics = ["f1", "roc_auc", "brier"]
    read = {"score": "s", "bins": 10, "metrics": metrics}
    tally = pm.tally(ROWS, "y", "p", by=["g", "day"], **read)
    assert_frame_equal(
        pm.evaluate(tally, metrics=metrics, **options),
        pm.evaluate(ROWS, "y", "p", **read, **options),
    )


def sizes(key, length):
    rows = pl.DataFrame({"t": key}).with_columns(y=True)
    found = pm.evaluate(rows, "y", "y", by="t", window={"t": length}, metrics=["recall"])
    deferred = pm.evaluate(rows.lazy(), "y", "y", by="t", window={"t": length}, metrics=["recall"])
    assert_frame_equal(deferred.collect(), found)
    return found.select("t", "n").rows()


@pytest.mark.parametrize(
    ("key", "length", "expected"),
    [
        (pl.Series([-1, 2, 2], dtype=pl.Int8), "2i", {-1: 1, 0: 1, 1: 0, 2: 2}),
        (["1", "3", "03"], "2i", {"1": 1, "2": 1, "3": 2}),
        (
            [date(1969, 12, 28), date(1969, 12, 29)],
            "2w",
            {date(1969, 12, 22): 1, date(1969, 12, 29): 2},
        ),
        (
            [date(1969, 12, 31), date(1970, 1, 31)],
            "1mo",
            {date(1969, 12, 1): 1, date(1970, 1, 1): 1},
        ),
        (
            [datetime(2026, 3, 31, 5), datetime(2026, 4, 1)],
            "2q",
            {datetime(2026, 1, 1): 1, datetime(2026, 4, 1): 2},
        ),
        (
            ["2026-02-28", "2026-03-02 23:10:05-08:00"],
            "2d",
            {"2026-02-28": 1, "2026-03-01": 1, "2026-03-02": 1},
        ),
        (["2026-W53", "2027-01-04"], "2w", {"2026-W53": 1, "2027-W01": 2}),
        (
            pl.Series(["2025-12", "2026-1"], dtype=pl.Categorical),
            "2mo",
            {"2025-12": 1, "2026-01": 2},
        ),
        (["2025-Q4", "2026-02"], "1q", {"2025-Q4": 1, "2026-Q1": 1}),
        (["2025", "2026-Q2"], "3y", {"2025": 1, "2026": 2}),
        (
            ["2026-03-02T10:59", "2026-03-02 11:00:00.5"],
            "2h",
            {"2026-03-02T10:00:00": 1, "2026-03-02T11:00:00": 2},
        ),
        (["2026-03-02T10:59+01:00", "2026-03-02T09:01:02Z"], "2h", {"2026-03-02T09:00:00Z": 2}),
        ([None, date(2026, 1, 1), None], "7d", {None: 2, date(2026, 1, 1): 1}),
        (pl.Series([None], dtype=pl.String), "7d", {None: 1}),
        ([None], "7d", {None: 1}),
        (pl.Series(dtype=pl.Date), "7d", {}),
    ],
)
def test_periods(key, length, expected):
    assert sizes(key, length) == list(expected.items())


@pytest.mark.parametrize(
    ("zone", "start", "hours"),
    [
        ("Europe/Berlin", datetime(2026, 3, 28), [24, 23, 24]),
        ("Europe/Berlin", datetime(2026, 10, 24), [24, 25, 24]),
        ("America/Sao_Paulo", datetime(2017, 10, 14), [24, 23, 24]),  # It skipped midnight.
        ("Asia/Kolkata", datetime(2026, 1, 1), [24, 24]),
    ],
)
def test_days_are_local_and_hours_are_elapsed(zone, start, hours):
    first = start.replace(tzinfo=ZoneInfo(zone)).astimezone(UTC)
    times = [first + timedelta(hours=hour) for hour in range(sum(hours))]
    key = (pl.Series(times) + timedelta(minutes=45)).dt.convert_time_zone(zone)
    starts = [times[sum(hours[:day])] for day in range(len(hours))]
    assert [(t.astimezone(UTC), n) for t, n in sizes(key, "1d")] == list(
        zip(starts, hours, strict=True)
    )
    assert [(t.astimezone(UTC), n) for t, n in sizes(key, "2h")] == [
        (time, 1 if time == first else 2) for time in times
    ]


def test_a_lazy_filter_changes_neither_the_windows_nor_their_range():
    rows = ROWS.filter((pl.col("g") == "b") | (pl.col("day") < DAYS[5]))
    options = {"by": ["g", "day"], "window": {"day": "7d"}}
    wanted = (pl.col("g") == "a") & (pl.col("day") > DAYS[2])
    assert_frame_equal(
        pm.evaluate(rows.lazy(), "y", "p", **options).filter(wanted).collect(),
        pm.evaluate(rows, "y", "p", **options).filter(wanted),
    )


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"window": "7d"}, "one key and its length"),
        ({"window": {"g": "7d"}}, "must name a key of by="),
        ({"window": {"day": "0d"}}, "a whole number and one unit"),
        ({"window": {"day": "1d12h"}}, "a whole number and one unit"),
        ({"window": {"day": "7h"}}, "cannot be counted in hours"),
        ({"by": "user", "window": {"user": "7d"}}, "cannot be counted in days"),
        ({"by": "s", "window": {"s": "7i"}}, "is Float64"),
        ({"by": "m", "window": {"m": "7d"}}, "holds 'new'"),
        ({"by": pl.col("day").dt.strftime("%Y-%m")}, "holds '2026-02'"),
        ({"totals": "day"}, "Windows overlap"),
        ({"per": "user"}, "cannot be combined with per="),
        ({"score": "s"}, "needs each row's own value, but window="),
        ({"by": "day", "window": {"day": 7}}, "a whole number and one unit"),
        ({"by": pl.col("user") * 10**9, "window": {"user": "2i"}}, "over the limit"),
    ],
)
def test_errors(options, message):
    with pytest.raises(pm.MetricsError, match=message):
        pm.evaluate(ROWS, "y", "p", **{"by": "day", "window": {"day": "7d"}} | options)


def test_the_limit_on_cells_counts_those_that_would_be_made(monkeypatch):
    options = {"by": ["g", "day"], "window": {"day": "5d"}}
    rows = ROWS.drop_nulls("guess")
    cells = pm.confusion(rows, "topic", "guess", **options).filter(pl.col("count") > 0).height
    monkeypatch.setattr(windows, "MOST_WINDOW_CELLS", cells - 1)
    with pytest.raises(pm.OptionError, match=f"hold {cells:,} cells"):
        pm.confusion(rows, "topic", "guess", **options)


LOG = pl.DataFrame(
    {"day": [date(2026, 3, d) for d in (1, 1, 2, 5)], "y": list("abaa"), "p": list("abba")}
)


def test_a_windowed_matrix_has_a_grid_but_is_no_tally():
    cells = pm.confusion(LOG, "y", "p", by="day", window={"day": "2d"})
    assert cells.filter(n_periods=0).rows() == [(date(2026, 3, 4), None, None, 0, 0)]
    square = pm.grid(cells)
    assert square.columns == ["day", "truth", "a", "b"]
    assert square["a"].to_list() == [1, 0, 1, 0, 0, 0, 0, 0, 1, 0]
    assert "no answer" not in pm.plot.confusion(cells).to_json()
    for frame in (cells, cells.to_arrow()):
        with pytest.raises(pm.OptionError, match="several windows"):
            pm.evaluate(frame)


@pytest.mark.parametrize("verb", [pm.evaluate, pm.per_class])
def test_a_day_without_data_fails_a_gate_and_is_a_gap(verb):
    result = verb(LOG.with_columns(y=1, p=1), "y", "p", by="day", window={"day": "2d"})
    with pytest.raises(pm.GateError, match="2026-03-04"):
        pm.check(result, "recall>=0")
    (points,) = json.loads(pm.plot.trend(result, "recall").to_json())["datasets"].values()
    assert [point["value"] for point in points] == [1, 1, 1, None, 1]


def test_the_command(run):
    save("log.csv", "day,y,p / 2026-03-01,a,a / 2026-03-02,b,a / 2026-03-05,b,b / ,a,a")
    flags = "log.csv --truth y --predicted p --by day --window day=2d"
    found = records(run(f"evaluate {flags} --metric accuracy --format json"))
    assert [(row["day"], row["accuracy"], row["n_periods"]) for row in found] == [
        (None, 1, None),
        *zip(
            (f"2026-03-0{d}" for d in range(1, 6)),
            (1, 0.5, 0, None, 1),
            (1, 2, 1, 0, 1),
            strict=True,
        ),
    ]
    assert run(f"evaluate {flags} --require n_periods>=1").code == 1
    assert "no rows" in run(f"confusion {flags}").out
    assert run(f"per-class {flags}").code == 0
    assert run(f"confusion {flags} -o cells.csv").code == 0
    assert_refused(run("evaluate cells.csv"), "--window")
    assert_refused(run(f"evaluate {flags.replace('day=', '')}"), "day=7d")
    assert run(f"report {flags} -o page.html").code == 2
