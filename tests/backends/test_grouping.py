"""Counting into arrays gives the cells of Polars' own `group_by`, and reads the rows once."""

import math
from datetime import date, datetime, time, timedelta
from decimal import Decimal

import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from polars.io.plugins import register_io_source
from polars.testing import assert_frame_equal

from polars_metrics._backends import grouping
from polars_metrics._backends.dense import axes, counter, grid
from polars_metrics._backends.dense.counter import Counter
from polars_metrics._backends.layers import Layers
from polars_metrics._tally.measures import Aggregate

LONG = "a text that is too long to be inlined"
KEYS = [
    pl.Series([True, False]),
    pl.Series([0, 1, 2, 3, 7, 20, 300, 70_000]),
    pl.Series([-3, -1, 0, 2, -130, 2**32, 2**32 + 2]),
    pl.Series([-(2**63), 1 - 2**63, 0, 2**63 - 2, 2**63 - 1]),
    pl.Series([2**63 - 9, 2**63 - 2, 2**63 - 1]),
    pl.Series([-(2**63), 3 - 2**63, 9 - 2**63]),
    pl.Series([2**64 - 1, 2**64 - 9, 2**63, 0], dtype=pl.UInt64),
    pl.Series([-128, -100, 0, 127], dtype=pl.Int8),
    pl.Series([0, 200, 255], dtype=pl.UInt8),
    pl.Series([2**100, -5, 0], dtype=pl.Int128),
    pl.Series([0.0, -0.0, math.nan, -math.nan, math.inf, 0.1]),
    pl.Series(["", "a", "A", "é", LONG, LONG + "!"]),
    pl.Series(["b", "a", "c"], dtype=pl.Categorical),
    pl.Series(["b", "a"], dtype=pl.Enum(["a", "unused", "b"])),
    pl.Series([date(1969, 12, 31), date(2024, 1, 1), date(2024, 1, 3)]),
    pl.Series([datetime(2024, 1, day) for day in (1, 2, 9)]).dt.replace_time_zone("Asia/Kolkata"),
    pl.Series([timedelta(0), timedelta(days=-1)]),
    pl.Series([time(0), time(23, 59)]),
    pl.Series([Decimal("1.50"), Decimal("-2.25")]),
    pl.Series([b"", b"\0"]),
    pl.Series([[1], [], [1, 2]]),
    pl.Series([None]),
]
AMOUNTS = {
    "flag": pl.Series([True, False]),
    "whole": pl.Series([2**53 + 1, -1, 0, 3]),
    "real": pl.Series([0.5, -2.25, 0.0, 1e6]),
    "small": pl.Series([-128, 0, 127], dtype=pl.Int8),
    "odd real": pl.Series([1.0, 2.0, -1.0, 0.5, 4.0, math.nan, math.inf], dtype=pl.Float32),
    "odd whole": pl.Series([1, 2, 3, 4, 5, 2**63 - 1, -(2**63)]),
}
AGGREGATES = {
    "rows": Aggregate("count"),
    "flagged": Aggregate("count", (pl.col("flag"),)),
    **{f"sum of {name}": Aggregate("sum", (pl.col(name),)) for name in ("whole", "real", "small")},
    **{
        f"{function} of {name}": Aggregate(function, (pl.col(name),))
        for function in ("min", "max")
        for name in ("real", "small", "odd real", "odd whole")
    },
}


def streamed(batches):
    """A source that gives these batches, and only once."""
    waiting = [batches]

    def read(columns, *_):
        return (batch.select(columns or batch.columns) for batch in waiting.pop())

    return register_io_source(read, schema=batches[0].schema)


def counted(rows, keys, aggregates):
    return grouping.aggregate(Layers(rows), {key: pl.col(key) for key in keys}, aggregates, None)


def assert_as_group_by(batches, keys, aggregates):
    by = {key: pl.col(key) for key in keys}
    found = counted(streamed(batches), keys, aggregates)
    expected = grouping.plainly(Layers(pl.concat(batches).lazy()), by, aggregates).collect()
    assert_frame_equal(found.sort(keys), expected.sort(keys), check_exact=True)
    # Again, with the first batch as the sample by which Polars finds the slots.
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(
            grouping, "_sample", lambda rows, _: rows.frame.head(len(batches[0])).collect()
        )
        source = register_io_source(lambda *_: iter(batches), schema=batches[0].schema)
        found = counted(source.map_batches(lambda batch: batch, streamable=True), keys, aggregates)
    assert_frame_equal(found.sort(keys), expected.sort(keys), check_exact=True)


@pytest.fixture
def taken(monkeypatch):
    """Lets the smallest batch into the arrays, and notes whether they took each."""
    answers, add = [], Counter.add

    def noted(self, batch):
        answers.append(add(self, batch))
        return answers[-1]

    monkeypatch.setattr(grouping, "BATCH_ROWS", 1)
    monkeypatch.setattr(counter, "FEW_CELLS", 0)
    monkeypatch.setattr(Counter, "add", noted)
    return answers


@settings(max_examples=100)
@given(st.data(), st.randoms(use_true_random=True))
def test_any_batches_give_the_cells_of_group_by(data, random):
    pools = data.draw(st.lists(st.sampled_from(range(len(KEYS))), min_size=1, max_size=3))
    keys = {f"key {place}": KEYS[pool] for place, pool in enumerate(pools)}
    names = data.draw(st.sets(st.sampled_from(list(AGGREGATES)), min_size=1, max_size=4))

    def column(pool, rows):
        places = random.choices([*range(len(pool)), None], k=random.randint(1, 4))
        return pool.gather(pl.Series(random.choices(places, k=rows), dtype=pl.UInt32))

    batches = [
        pl.DataFrame({name: column(pool, rows) for name, pool in (keys | AMOUNTS).items()})
        for rows in random.choices([0, 1, 5, 40], k=random.randint(1, 8))
    ]
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(grouping, "BATCH_ROWS", random.choice([1, 1, 8]))
        patch.setattr(grouping, "MOST_SLOTS", random.choice([16, 200, 2**18]))
        patch.setattr(counter, "FEW_CELLS", random.choice([0, 0, 8]))
        patch.setattr(grid, "MOST_NARROW_COUNT", random.choice([0, 30, 2**32 - 1]))
        patch.setattr(grid, "SORTED_AT_ONCE", random.choice([1, 100]))
        patch.setattr(counter, "MOST_SPARSE_CELLS", random.choice([0, 2**62, 2**62]))
        patch.setattr(axes, "_MOST_LISTED", random.choice([3, 100, 100]))
        assert_as_group_by(batches, list(keys), {name: AGGREGATES[name] for name in sorted(names)})


@pytest.mark.parametrize("values", KEYS[:-2], ids=lambda values: str(values.dtype)[:12])
def test_the_arrays_take_keys_that_first_appear_in_a_late_batch(values, taken):
    values = values.clone().extend_constant(None, 1)
    batches = [
        pl.DataFrame({"key": values[:end], "real": 0.5}) for end in range(1, len(values) + 1)
    ]
    assert_as_group_by(batches, ["key"], {n: AGGREGATES[n] for n in ("rows", "sum of real")})
    assert set(taken) == {True}


@pytest.mark.parametrize(("step", "answers"), [(1, {True}), (1000, {True}), (2**40, {True, False})])
def test_cells_too_sparse_for_an_array_are_sorted_or_go_on_to_group_by(taken, step, answers):
    few, many = (pl.select(a=pl.int_range(n) * step, real=0.5) for n in (10, 100_000))
    batches = [rows.with_columns(b=-pl.col("a")) for rows in [few] * 5 + [many, few, many]]
    assert_as_group_by(batches, ["a", "b"], {n: AGGREGATES[n] for n in ("rows", "max of real")})
    assert set(taken) == answers


def test_many_texts_are_told_apart_though_their_hashes_start_alike(taken):
    rows = pl.select(key=pl.format("text {}", pl.int_range(60_000) % 20_000))
    assert_as_group_by([rows, rows], ["key"], {"rows": Aggregate("count")})
    assert set(taken) == {True}


def test_texts_with_the_same_hash_are_not_merged(taken, monkeypatch):
    monkeypatch.setattr(pl.Series, "hash", lambda s: pl.zeros(len(s), pl.UInt64, eager=True))
    batches = [pl.DataFrame({"key": keys}) for keys in (["a"], ["b"], ["a", "b", "c"])]
    assert_as_group_by(batches, ["key"], {"rows": Aggregate("count")})


@pytest.mark.parametrize("source", ["memory", "parquet"])
def test_polars_finds_the_slots_of_keys_like_those_of_the_sample(source, tmp_path, monkeypatch):
    rows = pl.select(a=pl.int_range(100_000) % 7 - 3, b=pl.int_range(100_000) % 3)
    rows = rows.with_columns(pl.when(pl.col("b") > 0).then("b"))
    rows.write_parquet(tmp_path / "rows.parquet")
    monkeypatch.delattr(axes.Slots, "of")
    frame = rows.lazy() if source == "memory" else pl.scan_parquet(tmp_path / "rows.parquet")
    by, height = {key: pl.col(key) for key in "ab"}, len(rows) if source == "memory" else None
    found = grouping.aggregate(Layers(frame), by, {"len": Aggregate("count")}, height)
    expected = rows.group_by("a", "b").len()
    assert_frame_equal(found, expected, check_row_order=False, check_dtypes=False)


def test_counts_do_not_wrap_around():
    schema = pl.Schema({"key": pl.Int64(), "flagged": pl.Int64(), grid.ROWS: pl.Int64()})
    arrays = Counter(schema, {"flagged": "count"}, 10)
    arrays.add(pl.DataFrame([(1, 2**32 - 1, 2**32 - 1)], schema, orient="row"))
    arrays.add(pl.DataFrame({"key": [1, 1], "flagged": [1, 1]}))
    assert [cells.rows() for cells in arrays.finish()] == [[(1, 2**32 + 1, 2**32 + 1)]]


def test_a_long_sum_does_not_drift():
    rows = pl.select(key=pl.int_range(4_000_000) // 4_000_000, real=pl.lit(0.1)).lazy()
    found = counted(rows, ["key"], {"sum": AGGREGATES["sum of real"]})
    assert found["sum"].item() == pytest.approx(400_000, rel=1e-11)


def test_text_from_parquet_is_counted_outside_the_global_categories(tmp_path, taken):
    for name, keys in {"a": ["secret", None], "b": ["late", "secret"]}.items():
        pl.DataFrame({"key": keys}).write_parquet(tmp_path / f"{name}.parquet")
    held = pl.Series(["held"], dtype=pl.Categorical)
    found = counted(pl.scan_parquet(tmp_path), ["key"], {"n": Aggregate("count")})
    assert dict(found.rows()) == {"secret": 2, "late": 1, None: 1}
    assert set(taken) == {True}
    assert "secret" not in held.dtype.categories.to_series().to_list()


def test_a_sample_computes_no_other_rows():
    seen = []

    def counting(values):
        seen.append(len(values))
        return values

    rows = pl.select(key=pl.int_range(1_000_000)).lazy()
    rows = rows.select(pl.col("key").map_batches(counting, pl.Int64, is_elementwise=True))
    sample = grouping._sample(Layers(rows), 1_000_000)
    assert sample["key"].gather([0, -1]).to_list() == [0, 999_999]
    assert sum(seen) == len(sample)
