"""NDCG at 10 over many queries, beside pytrec_eval and, where it is installed, ranx."""

from collections.abc import Iterator
from importlib.util import find_spec

import numpy as np
import polars as pl
import pytrec_eval

import polars_metrics as pm
from harness import Data, Race

RESULTS = 100
"""The rows of each query."""


def search_log(queries: int) -> pl.DataFrame:
    """Each query has a relevant document, and no tied scores: the peers treat both otherwise."""
    random, row = np.random.default_rng(0), np.arange(queries * RESULTS)
    relevance = random.choice(4, len(row), p=[0.9, 0.05, 0.03, 0.02])
    relevance[::RESULTS] = 1
    order = (relevance + random.normal(size=len(row))).reshape(queries, RESULTS)
    frame = pl.DataFrame(
        {
            "query": row // RESULTS,
            "document": row % RESULTS,
            "relevance": relevance,
            "score": order.argsort().argsort().ravel() / RESULTS,
        }
    )
    return frame.with_columns(
        query=pl.format("q{}", "query"), document=pl.format("d{}", "document")
    )


def nested(frame: pl.DataFrame, column: str) -> dict[str, dict[str, float]]:
    """The dictionaries that both peers read."""
    lists = frame.group_by("query").agg("document", column)
    return {query: dict(zip(*pair, strict=True)) for query, *pair in lists.iter_rows()}


def races(data: Data) -> Iterator[Race]:
    frame = search_log(data.rows // RESULTS)

    def ours() -> float:
        result = pm.evaluate(frame, "relevance", "score", per="query", metrics=["ndcg_10"])
        return result["ndcg_10"].item()

    def judgements() -> dict[str, dict[str, float]]:
        return nested(frame.filter(pl.col("relevance") > 0), "relevance")

    def with_pytrec_eval() -> float:
        evaluator = pytrec_eval.RelevanceEvaluator(judgements(), {"ndcg_cut.10"})
        values = evaluator.evaluate(nested(frame, "score")).values()
        return float(np.mean([value["ndcg_cut_10"] for value in values]))

    def with_ranx() -> float:
        import ranx

        return ranx.evaluate(ranx.Qrels(judgements()), ranx.Run(nested(frame, "score")), "ndcg@10")

    peers = {"pytrec_eval": with_pytrec_eval} | ({"ranx": with_ranx} if find_spec("ranx") else {})
    yield Race(
        f"NDCG at 10 over {data.rows // RESULTS:,} queries",
        ours,
        peers,
        lambda ours, theirs, peer: np.testing.assert_allclose(ours, theirs, atol=1e-9),
        dict.fromkeys(peers, 1 / 3),
    )
