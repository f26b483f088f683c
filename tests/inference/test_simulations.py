"""The hardest cells of `benchmarks/simulate.py`, with fewer trials.

The limits are the promised ones, widened by two standard errors of these few trials.
"""

import polars as pl
import pytest

from simulate import (
    AUC_86,
    AUC_99,
    UNEVEN,
    Cell,
    Clustered,
    clustered_slice_alarms,
    run,
    slice_rates,
)
from worlds import Amounts, Clusters, Labels, Scores, two_classes, zipf

pytestmark = [pytest.mark.large, pytest.mark.slow]
BUDGET = 200_000


def noise(share, trials):
    return 2 * (share * (1 - share) / pl.col(trials)).sqrt()


@pytest.mark.parametrize(
    "cell",
    [
        Cell(two_classes(0.5, 0.99), 10),
        Cell(two_classes(0.001, 0.99), 1000),
        Cell(two_classes(0.01, 0.773), 200),
        Cell(two_classes(0.1, 0.773), 200, "skewed"),
        Cell(Labels("3 classes", UNEVEN, 0.788), 50, "skewed"),
        Cell(zipf(0.99, listed=True), 200),
        Cell(zipf(0.99, listed=False), 1000),
        Cell(zipf(0.788, listed=True), 200, "mild"),
        Cell(Scores(0.01, AUC_99), 1000),
        Cell(Scores(0.001, AUC_86), 1000),
        Cell(Scores(0.1, AUC_86), 200, "skewed"),
        Cell(Amounts("Laplace"), 200),
    ],
    ids=str,
)
def test_intervals_cover(cell):
    found = run("coverage", [cell], BUDGET)
    assert found.filter(pl.col("coverage") < 0.92 - noise(0.92, "given")).to_dicts() == []
    assert found["given"].min() > 100


@pytest.mark.parametrize(
    ("study", "cell"),
    [
        ("paired", Cell(two_classes(0.5, 0.773), 50)),
        ("paired", Cell(Scores(0.01, AUC_86), 200)),
        ("paired", Cell(Amounts("lognormal"), 50)),
        ("independent", Cell(two_classes(0.01, 0.773), 400, None, 1)),
        ("independent", Cell(two_classes(0.1, 0.99), 5000, None, 99)),
        ("independent", Cell(Scores(0.1, AUC_86), 400, None, 19)),
        ("independent", Cell(Amounts("lognormal"), 400, None, 19)),
        ("gate", Cell(two_classes(0.5, 0.99), 2000, None, 19)),
        ("gate", Cell(two_classes(0.001, 0.99), 400, None, 19)),
        ("gate", Cell(two_classes(0.01, 0.773), 400, None, 19)),
    ],
    ids=str,
)
def test_equal_models_are_seldom_told_apart(study, cell):
    found = run(study, [cell], BUDGET)
    assert found.filter(pl.col("false alarms") > 0.06 + noise(0.06, "trials")).to_dicts() == []


@pytest.mark.parametrize(
    "cell",
    [
        Clustered(two_classes(0.1, 0.773), Clusters(20, 10, 0.5, uneven=True), "one model"),
        Clustered(two_classes(0.1, 0.773), Clusters(20, 10, 0.9, uneven=True), "paired"),
        Clustered(two_classes(0.5, 0.99), Clusters(20, 10, 0.9), "paired", per="unit"),
        Clustered(two_classes(0.5, 0.99), Clusters(50, 1, 0), "paired", per="cluster"),
        Clustered(Amounts("normal"), Clusters(50, 4, 0.9), "shared"),
    ],
    ids=str,
)
def test_clusters_and_units_keep_both_promises(cell):
    found = run("clusters", [cell], BUDGET)
    assert found.filter(pl.col("coverage") < 0.92 - noise(0.92, "given")).to_dicts() == []
    if cell.design != "one model":
        assert found.filter(pl.col("false alarms") > 0.06 + noise(0.06, "trials")).to_dicts() == []


def test_clustered_noise_gives_no_slices():
    clusters = Clusters(50, 10, 0.9, uneven=True)
    assert clustered_slice_alarms(two_classes(0.5, 0.773), "accuracy", clusters, 100) <= 0.06


def test_a_worse_model_is_found():
    assert run("paired", [Cell(two_classes(0.5, 0.773), 1000)], BUDGET)["power"].min() > 0.95


def test_planted_slices_are_found_and_noise_is_not():
    found, on_noise = slice_rates("recall", 40)
    assert found == 1
    assert on_noise <= 0.06
