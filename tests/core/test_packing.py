import math

import polars as pl
import pytest
from polars.testing import assert_frame_equal

from polars_metrics._core.packing import packed, unpacked

EXTREMES = {
    pl.Float64: [-math.inf, -5e-324, math.nan, math.inf],
    pl.Int64: [-(2**63), -1, 0, 2**63 - 1],
    pl.UInt64: [2**64 - 1, 0, 1, 2**63],
}


@pytest.mark.parametrize("first", EXTREMES)
@pytest.mark.parametrize("second", EXTREMES)
def test_every_bit_of_both_numbers_comes_back(first, second):
    rows = pl.DataFrame({"a": EXTREMES[first]}, {"a": first}).join(
        pl.DataFrame({"b": EXTREMES[second]}, {"b": second}), how="cross"
    )
    a, b = unpacked(packed(pl.col("a"), pl.col("b")), first, second)
    assert_frame_equal(rows.select(a=a, b=b), rows, check_exact=True)
