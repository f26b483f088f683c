"""A few cells of the simulations in `benchmarks`, with fewer trials."""

import pytest

import simulate_gates
from simulate import Cell, misses, simulate, two_classes
from worlds import Amounts, Clusters, Labels, Scores

pytestmark = [pytest.mark.large, pytest.mark.slow]


@pytest.mark.parametrize(
    "cell",
    [
        Cell("one model", two_classes(0.3, 0.8), "recall f1 mcc", 100),
        Cell("paired", two_classes(0.3, 0.8, 0.99), "accuracy f1 cost", 1000),
        Cell("arms", two_classes(0.5, 0.98), "f1", 200, ratio=10),
        Cell("arms", two_classes(0.5, 0.9), "precision", 500, weights="class"),
        Cell("paired", two_classes(0.3, 0.8), "accuracy f1", Clusters(40, 6, 0.5)),
        Cell("paired", Labels((0.4, 0.3, 0.2, 0.1), 0.8), "f1_macro kappa_quadratic", 400),
        Cell("paired", Scores(0.2, 0.95, 0.99), "roc_auc log_loss", 600),
        Cell("paired", Scores(0.3, 0.85, 0.99), "ndcg", Clusters(100, 8, 0.1), per=True),
        Cell("arms", Amounts("normal"), "mae wape", 40, ratio=10),
    ],
    ids=str,
)
def test_figures_lie_within_their_bands(cell):
    assert misses(simulate(cell, 1000)).filter("clear").to_dicts() == []


@pytest.mark.parametrize(
    "cell",
    [
        simulate_gates.Gate("clusters across segments", 10, most=0.12),
        simulate_gates.Gate("mixes", 10, most=0.12),
        simulate_gates.Gate("pairs", 200, 0.01, least=0.97),
        simulate_gates.Search("accuracy", is_clustered=True, most=0.12),
        simulate_gates.Search("accuracy", is_planted=True, least=0.9),
    ],
    ids=str,
)
def test_gates_and_searches_find_a_loss_and_little_else(cell):
    assert simulate_gates.simulate(cell, 60)["within"]
