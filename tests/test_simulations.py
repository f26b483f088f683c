"""The seeded simulations of `benchmarks/simulate.py`, with fewer trials.

The limits are the promised ones, widened by two standard errors of these few trials.
"""

import math

import pytest

from simulate import World, coverage, false_alarms, slice_rates

pytestmark = pytest.mark.large


def noise(trials):
    return 2 * math.sqrt(0.05 * 0.95 / trials)


@pytest.mark.parametrize("rare", [False, True])
@pytest.mark.parametrize(("size", "trials"), [(200, 4000), (5000, 600)])
def test_intervals_cover(size, trials, rare):
    shares = coverage(World(rare), size, trials, population=2_000_000)
    assert {k: v for k, v in shares.items() if not 0.93 - noise(trials) <= v <= 0.98} == {}


@pytest.mark.parametrize("paired", [True, False])
def test_equal_models_are_seldom_told_apart(paired):
    shares = false_alarms(World(rare=True), 200, 2000, paired)
    assert {k: v for k, v in shares.items() if v > 0.06 + noise(2000)} == {}


def test_planted_slices_are_found_and_noise_is_not():
    found, on_noise = slice_rates("recall", 40)
    assert found == 1
    assert on_noise <= 0.06
