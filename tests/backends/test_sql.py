"""Polars expressions give the same values in DuckDB and Spark, and so does each backend step."""

import itertools
import math
from datetime import UTC, date, datetime
from decimal import Decimal

import duckdb
import numpy as np
import polars as pl
import pyarrow.parquet as pq
import pytest
from polars.testing import assert_frame_equal

import polars_metrics as pm
from polars_metrics._backends.sql import backend as sql_backend
from polars_metrics._backends.sql.backend import SqlBackend
from polars_metrics._backends.sql.dialects import DIALECTS
from polars_metrics._backends.sql.translate import Translator
from polars_metrics._core.checks import RowCheck
from polars_metrics._core.columns import Column
from polars_metrics._core.groups import Groups
from polars_metrics._inputs.bins import calibration_bin, score_bin
from polars_metrics._inputs.numbers import apply_threshold
from polars_metrics._inputs.rows import read_label
from polars_metrics._tally.measures import Aggregate, Count, in_polars
from polars_metrics._tally.spread import Spread
from polars_metrics._tally.tally import Spec

pytestmark = [
    pytest.mark.xdist_group("spark"),
    # PySpark 3.5 leaves the socket of each result for the garbage collector to close.
    pytest.mark.filterwarnings("ignore:unclosed <socket:ResourceWarning"),
]

INF, NAN, ODD = math.inf, math.nan, 'it\'s \\ "${x}" {} s0_1 é\n'
FLOATS = [
    None,
    NAN,
    INF,
    -INF,
    0.0,
    -0.0,
    1.0,
    -1.0,
    0.3,
    0.7,
    2.5,
    -3.5,
    1e3,
    1e-20,
    2.0**63,
    1e308,
]
INTEGERS = [None, 0, 1, -1, 7, -3, 300, 2**31 - 1, 2**53 + 1, 2**63 - 1, -(2**63)]
DECIMALS = [None, *map(Decimal, ["0", "1", "0.5", "1.5", "2.5", "-2.5", "-0.7", "300.01"])]


def cycled(values, hold=1):
    return [values[n // hold % len(values)] for n in range(len(FLOATS) ** 2)]


EDGES = pl.DataFrame(
    {
        "row": range(len(FLOATS) ** 2),
        "x": cycled(FLOATS),
        "y": cycled(FLOATS, len(FLOATS)),
        "i": cycled(INTEGERS),
        "j": cycled(INTEGERS, len(INTEGERS)),
        "p": cycled([None, True, False]),
        "q": cycled([None, True, False], 3),
        "t": cycled([None, "", "a", "A", ODD]),
        "d": pl.Series(cycled(DECIMALS), dtype=pl.Decimal(10, 2)),
        "day": cycled([None, date(2020, 1, 1), date(2021, 1, 1)]),
        "time": cycled([None, datetime(2020, 1, 1, 1), datetime(2021, 1, 1)]),
    }
).with_columns(f=pl.col("x").cast(pl.Float32), k=pl.col("j").cast(pl.Int32, strict=False))
x, y, i, j, p, q, t, d, f, k = map(pl.col, "xyijpqtdfk")
ENUM = pl.Enum(["a", ODD])


def column(name):
    return Column(pl.col(name), EDGES.schema[name], name)


EXACT = [
    *(x + y, x - y, x * y, x / y, x // y, x % y, -x, x / 10, x // 0.1, x % 0.1, 1 / x, x / 0),
    *(f + 0.1, f * f, f / 3, f * y, f * k, 1 - f, x * 536870913.0 - (x * 536870913.0 - x)),
    *(i + j, i - j, i * j, i / j, i // j, i % j, -i, k * k, k + 1, k // -2, k + p, p + q, i**2),
    *(x < y, x >= y, x == y, x != y, x.eq_missing(y), i.ne_missing(x), f >= 0.7, f == y, k > 0.5),
    *(p & q, p | q, p ^ q, ~p, p == q, pl.all_horizontal(p, q), pl.any_horizontal(p, q)),
    *(t == ODD, t < "a", t.fill_null(ODD), t.cast(ENUM, strict=False), t.is_in([ODD, "b"])),
    *(t.cast(ENUM, strict=False) == "a", t.is_in(["a", None], nulls_equal=True), t.is_in([])),
    *(i.is_in([1, 2**53 + 1, None]), x.is_in([0.0, NAN]), k.is_in([7, 2**40])),
    *(x.is_null(), x.is_not_null(), x.is_nan(), x.is_finite(), x.is_infinite(), i.is_finite()),
    *(x.is_between(0, 1), x.is_between(y, 1, closed="left"), f.is_between(0.3, 0.7, "right")),
    *(pl.when(p).then(x).when(q).then(i).otherwise(1), pl.when(p).then(f).otherwise(0.1)),
    *(pl.coalesce(x, i, 0), x.fill_nan(None), f.fill_nan(0.1), x.alias("other"), k.fill_null(0.5)),
    *(x.abs(), i.abs(), x.sign(), i.sign(), x.floor(), x.ceil(), x.round(), x.round(1), f.round(1)),
    *(x.clip(0, 1), x.clip(upper_bound=y), x.clip(y), k.clip(0, 9), f.clip(0.4, 0.6), i.floor()),
    *(pl.min_horizontal(x, y), pl.max_horizontal(x, y, 0), pl.max_horizontal(x, y), x.sqrt()),
    *(pl.max_horizontal(i, k), pl.sum_horizontal(x, y), pl.sum_horizontal(p, q), x**2, x**0.5),
    pl.sum_horizontal(x, k, ignore_nulls=False),
    *(x.cast(pl.UInt64, strict=False) > other for other in (-1, i)),
    *(e.cast(to, strict=False) for e in (x, i, d) for to in (pl.Int8, pl.Int64, pl.UInt64)),
    *(e.cast(to) for e in (x, i, d, p) for to in (pl.Boolean, pl.Float32, pl.Float64)),
    *(x.cast(pl.Int128, strict=False), i.cast(pl.String), p.cast(pl.String), d > 0.5, d == 1),
    *(i.cast(pl.Decimal(5, 1), strict=False), k.cast(pl.Int64), x.clip(0, 9).fill_nan(0).cast(int)),
    *map(pl.lit, [1, True, None, 2**70, 0.1, INF, -INF, NAN, ODD, date(2020, 1, 2)]),
    *(pl.lit(0.7, pl.Float32), pl.lit(None, pl.Int8), pl.lit(datetime(2020, 1, 1, 1, tzinfo=UTC))),
    *(pl.col("day") > date(2020, 6, 1), pl.col("time") == datetime(2020, 1, 1, 1)),
    *(bins(column(name), 10) for bins in (score_bin, calibration_bin) for name in "xf"),
    *(apply_threshold(column(n), cut)[0].expr for n in "fi" for cut in (0.7, INF, column("y"))),
    *(read_label(column(name))[1][-1].bad for name in "xfd"),
    *(((x / (1 - x)).log() * 64).floor(), x.log10().floor()),
    pl.when((x - y).abs() <= 1).then(0.5 * (x - y) ** 2).otherwise((x - y).abs() - 0.5),
]
CLOSE = [
    *(x**y, x**-1, x**1.5, 2**x, x.cbrt(), x.exp(), x.log(), x.log(2), x.log(y), x.log1p()),
    *(x.tanh(), x.cosh(), x.sinh(), i.log(), i.sqrt(), k**0.5, f.log(), f.exp(), f.log10()),
    2 * (pl.when(x > 0).then(x * (x / y).log()).otherwise(0) - x + y),
    2 * ((y / x).log() + x / y - 1),
    # Where the two are equal, the terms cancel and leave only the last bits of the powers.
    pl.when(x != y).then(2 * (x**0.5 / -0.25 - x * y**-0.5 / -0.5 + y**0.5 / 0.5)),
]


@pytest.fixture(
    params=["duckdb", pytest.param("spark", marks=[pytest.mark.large, pytest.mark.slow])]
)
def load(request, tmp_path):
    """Opens a Polars frame in an engine."""
    paths = (str(tmp_path / f"{n}.parquet") for n in itertools.count())
    spark = request.getfixturevalue("spark") if request.param == "spark" else None

    def load(rows):
        rows.write_parquet(path := next(paths))
        native = spark.read.parquet(path) if spark else duckdb.read_parquet(path)
        return SqlBackend.open(native, request.param, {name: name for name in rows.columns})

    return load


def rows_of(backend):
    return backend.aggregate({n: pl.col(n) for n in backend.schema}, {"n": Aggregate("count")})


def differences(backend):
    """The expressions whose dtype or values are not those of Polars."""
    exprs = {str(n): expr for n, expr in enumerate([*EXACT, *CLOSE])}
    found = backend.aggregate({"row": pl.col("row"), **exprs}, {}).sort("row")
    wrong = []
    for name, expr in exprs.items():
        ours, theirs = found[name], EDGES.with_columns(expr.alias(name))[name]
        same = ours.eq_missing(theirs)
        if int(name) >= len(EXACT):
            tolerance = 1e-6 if theirs.dtype == pl.Float32 else 1e-13
            same |= ours.is_close(theirs, rel_tol=tolerance).fill_null(False)
        if ours.dtype != theirs.dtype or not same.all():
            wrong.append(
                f"{expr}: {ours.filter(~same)[:3].to_list()} {theirs.filter(~same)[:3].to_list()}"
            )
    return wrong


def test_expressions_in_duckdb():
    native = duckdb.from_arrow(EDGES.to_arrow())
    assert differences(SqlBackend.open(native, "duckdb", {n: n for n in EDGES.columns})) == []


@pytest.mark.large
@pytest.mark.slow
@pytest.mark.parametrize("ansi", ["true", "false"])
def test_expressions_in_spark(spark, ansi, tmp_path):
    EDGES.write_parquet(path := str(tmp_path / "edges.parquet"))
    spark.conf.set("spark.sql.ansi.enabled", ansi)
    try:
        backend = SqlBackend.open(spark.read.parquet(path), "spark", {n: n for n in EDGES.columns})
        assert differences(backend) == []
    finally:
        spark.conf.unset("spark.sql.ansi.enabled")


@pytest.mark.parametrize(
    ("expr", "named"),
    [
        (x - x.mean(), "'mean'"),
        (x.shift(), "'shift'"),
        (pl.len(), "'len'"),
        (x.map_batches(abs), "'anonymous_function'"),
        (x + pl.Series([1.0]), "'series'"),
        (x.round(mode="half_away_from_zero"), "round"),
        (x.cast(pl.String), "Float64 to String"),
        (i.cast(pl.Int8, wrap_numerical=True), "wraps"),
        (i & j, "bitwise"),
        (d * d, "Decimal"),
        (t.cast(ENUM) < "a", "order of an Enum"),
    ],
)
def test_what_is_not_known_is_refused(expr, named):
    with pytest.raises(pm.OptionError, match=f"{named}.* cannot be pushed down to Spark"):
        Translator(EDGES.schema, DIALECTS["spark"]).value(expr)


def test_nested_guards_do_not_multiply_the_text():
    expr = x
    for _ in range(20):
        expr = (1 / expr).log().sqrt()
    translator = Translator(EDGES.schema, DIALECTS["spark"])
    assert len(str((translator.value(expr).sql, translator.stages))) < 20_000


def test_a_strict_cast_fails_as_in_polars(load):
    with pytest.raises(pl.exceptions.InvalidOperationError, match="strict cast"):
        load(EDGES).aggregate({"x": x.cast(pl.Int8)}, {})


@pytest.mark.parametrize("by", [{}, {"a key.`'": p, "two": pl.lit(2)}])
@pytest.mark.parametrize("rows", [EDGES, EDGES.clear()], ids=["edges", "empty"])
def test_aggregates(load, rows, by):
    small = pl.when(x.abs() < 9).then(x)
    aggregates = {
        "count": Aggregate("count", (q,)),
        **{f"sum {n}": Aggregate("sum", (e,)) for n, e in enumerate([small, x, q, d])},
        "wide": Aggregate("sum", (i.cast(pl.Int128).clip(0),)),
        **{f"{m} {e}": Aggregate(m, (e,)) for m in ("min", "max") for e in (x, f, k, t, q)},
        "variance": Aggregate("variance", (small,)),
        "not finite": Aggregate("variance", (x,)),
        "covariance": Aggregate("covariance", (small, k.clip(-9, 9).cast(pl.Float64))),
    }
    fields = {name: in_polars(aggregate) for name, aggregate in aggregates.items()}
    expected = rows.with_columns(**by).group_by(*by).agg(**fields) if by else rows.select(**fields)
    found = load(rows).aggregate(by, aggregates)
    assert_frame_equal(found.fill_nan(None), expected.fill_nan(None), check_row_order=False)


def test_a_weighted_spread_far_from_zero_takes_one_job(load, monkeypatch):
    rng = np.random.default_rng(0)
    values, weights = 1e9 + rng.normal(size=2000), rng.lognormal(0, 2, 2000)
    backend, jobs, fetch = load(pl.DataFrame({"x": values, "y": weights})), [], sql_backend._fetch
    monkeypatch.setattr(sql_backend, "_fetch", lambda query: jobs.append(query) or fetch(query))
    tally = backend.count(Groups(()), Spec(measures={"x": Spread(x, y)}))
    weight, mean, m2 = tally.frame.row(0)
    shift = np.average(values - 1e9, weights=weights)
    assert (weight, mean - 1e9) == pytest.approx((weights.sum(), shift), abs=1e-6)
    assert m2 == pytest.approx((weights * (values - 1e9 - shift) ** 2).sum(), rel=1e-6)
    assert len(jobs) == 1


def test_a_check_speaks_before_the_engine_can_fail(load):
    backend, checks = load(EDGES), [RowCheck(~x.is_finite(), "x is not finite")]
    spec = Spec({}, {"count": Count(), "a": Spread(x), "b": Spread(x, y)}, checks)
    with pytest.raises(pm.DataError, match="x is not finite"):
        backend.count(Groups(()), spec)


def test_duckdb_finds_nan_that_a_files_statistics_leave_out(tmp_path):
    rows = pl.DataFrame({"x": [0.1, NAN, 0.2]}).with_columns(f=x.cast(pl.Float32))
    pq.write_table(rows.to_arrow(), path := str(tmp_path / "rows.parquet"))
    backend = SqlBackend.open(duckdb.read_parquet(path), "duckdb", {"x": "x", "f": "f"})
    by = {"x": x > 1, "f": f.is_finite(), "label": x.cast(pl.Int64, strict=False)}
    cells = backend.aggregate(by, {}).sort("x")
    assert cells.rows() == [(False, True, 0), (True, False, None)]
    assert rows_of(backend.where(x > 1))["n"].to_list() == [1]


def test_where_and_stacked(load):
    backend = load(pl.DataFrame({"x": [1.0, 1.0, 4.0, -1.0, None]})).where(x.sqrt() < 3)
    stacked = backend.stacked([{"t": pl.lit("same")}, {"t": pl.lit(None), "x": 1 / x}])
    assert rows_of(stacked).sort("t", "x").rows() == [
        (0.25, None, 1),
        (1.0, None, 2),
        (1.0, "same", 2),
        (4.0, "same", 1),
    ]
    with pytest.raises(pm.OptionError, match="a median cannot be pushed down"):
        backend.rows("a median")


def test_paired(load):
    old = [("a", "old", 1, 10), (None, "old", 1, 20), ("a", "old", None, 30), ("a", "old", None, 0)]
    new = [("a", "new", 1, 1), (None, "new", 1, 2), ("a", "new", None, 3), ("a", "new", 2, 4)]
    rows = pl.DataFrame(old + new, ["g", "t", "id", "x"], orient="row")
    arguments = Groups(("g", "t")), ["id"], t == "old", "an id is repeated"
    pairs = rows_of(load(rows).paired(*arguments)).select("g", "x", "x baseline").sort("x")
    assert pairs.rows() == [("a", 1, 10), (None, 2, 20)]
    with pytest.raises(pm.DataError, match="an id is repeated"):
        load(pl.concat([rows, rows.tail(1)])).paired(*arguments)
    assert duckdb.sql("FROM duckdb_views() WHERE NOT internal").fetchall() == []


def test_columns_that_cannot_be_opened(load):
    with pytest.raises(pm.DtypeError, match=r"'tags' is List.*cannot be pushed down"):
        load(pl.DataFrame({"tags": [["a"]]}))
    native = duckdb.sql("SELECT INTERVAL 1 DAY AS span")
    with pytest.raises(pm.DtypeError, match="'span' is Duration"):
        SqlBackend.open(native, "duckdb", {"key": "span"})
    with pytest.raises(pl.exceptions.ColumnNotFoundError, match="Did you mean 'span'"):
        SqlBackend.open(native, "duckdb", {"key": "spam"})


def test_duckdb_keeps_enums_and_zones_and_drops_collations():
    with duckdb.connect(config={"autoinstall_known_extensions": False}) as session:
        session.execute("SET TimeZone = 'Asia/Kolkata'")
        native = session.sql(
            "SELECT unnest(['a', 'A']) COLLATE NOCASE AS t, 'low'::ENUM('low', 'high') AS e, "
            "TIMESTAMPTZ '2026-03-02' AS k"
        )
        cells = rows_of(SqlBackend.open(native, "duckdb", {n: n for n in "tek"}))
    assert cells.dtypes[1:3] == [pl.Enum(["low", "high"]), pl.Datetime("us", "Asia/Kolkata")]
    assert sorted(cells.select(t, pl.col("k").dt.hour()).rows()) == [("A", 0), ("a", 0)]


@pytest.mark.large
@pytest.mark.slow
def test_spark_keeps_zones_and_drops_collations(spark):
    collation = "" if spark.version.startswith("3.") else "COLLATE UTF8_LCASE"
    spark.conf.set("spark.sql.session.timeZone", "GMT+8")
    try:
        native = spark.sql("SELECT explode(array('a', 'A')) AS t, TIMESTAMP '2026-03-02' AS k")
        native = native.selectExpr(f"t {collation} AS t", "k")
        cells = rows_of(SqlBackend.open(native, "spark", {n: n for n in "tk"}))
    finally:
        spark.conf.unset("spark.sql.session.timeZone")
    assert cells["k"].dtype == pl.Datetime("us", "Etc/GMT-8")
    assert sorted(cells.select(t, pl.col("k").dt.hour()).rows()) == [("A", 0), ("a", 0)]
