"""The public surface: namespaces, names, keys and type hints."""

import inspect
import re
import subprocess
import sys

import polars as pl
import pytest

import polars_metrics as pm
from polars_metrics import example
from polars_metrics._engine.verb import VERBS
from polars_metrics._metrics import FUNCTIONS
from support import stub


@pytest.mark.parametrize(
    ("subject", "functions"),
    [(pl.col("y"), FUNCTIONS), (pl.DataFrame(), VERBS), (pl.LazyFrame(), VERBS)],
)
def test_methods_are_the_functions(subject, functions):
    for name in functions:
        function, method = getattr(pm, name), getattr(subject.metrics, name)
        assert method.__doc__ == function.__doc__
        assert "Parameters\n" in function.__doc__
        parameters = list(inspect.signature(function).parameters.values())
        assert list(inspect.signature(method).parameters.values()) == parameters[1:]
        assert all(p.kind is p.KEYWORD_ONLY for p in parameters[3 if functions is VERBS else 2 :])


@pytest.mark.parametrize(
    ("expr", "name"),
    [
        (pm.recall("y", "p"), "recall"),
        (pm.f1("y", "p", average="macro"), "f1_macro"),
        (pm.fbeta("y", "p", beta=2.0), "fbeta_2"),
        (pm.fbeta("y", "p", beta=0.5, average="worst"), "fbeta_0.5_worst"),
        (pm.kappa("y", "p", weighting="linear"), "kappa_linear"),
        (pm.cost("y", "p", fp_cost=1, fn_cost=2), "cost"),
    ],
)
def test_output_names(expr, name):
    assert expr.meta.output_name() == name


def test_expressions_compose_on_the_example_table():
    y = pl.col("malignant").metrics
    result = example.load().lazy().group_by("model_version", "segment")
    result = result.agg(y.confusion_matrix("flagged"), y.recall("flagged"), pl.len()).collect()
    assert result.shape == (4, 5)
    counted = result["confusion_matrix"].list.agg(pl.element().struct["count"].sum())
    assert counted.to_list() == result["len"].to_list()


def test_default_metrics_of_many_classes():
    frame = pl.DataFrame({"y": ["a", "b"], "p": ["a", "a"]})
    assert frame.metrics.evaluate("y", "p", average="weighted").columns == [
        *("n", "n_missing", "accuracy", "balanced_accuracy"),
        *("precision_weighted", "recall_weighted", "f1_weighted", "mcc", "kappa"),
    ]
    assert "f1_macro" in frame.lazy().metrics.evaluate("y", "p").collect()


def test_labels_narrow_averages_alone():
    frame = pl.DataFrame({"y": [0, 0, 1, 1], "p": [0, 1, 1, 1]})
    names = ["recall", "recall_macro", "accuracy", "balanced_accuracy"]
    assert pm.evaluate(frame, "y", "p", labels=[0], metrics=names).row(0) == (
        4,
        0,
        1,
        0.5,
        0.75,
        0.75,
    )


@pytest.mark.parametrize("key", ["label", "count", "key_0", "truth", "passed", "a.b c", "y"])
def test_keys_may_have_any_name_that_is_not_an_output(key):
    frame = pl.DataFrame({key: ["z", None, "a"], "y": ["z", None, "a"], "p": ["a", "a", "a"]})
    result = pm.evaluate(frame, "y", "p", by=key)
    assert result.select(key, "accuracy").rows() == [(None, None), ("a", 1), ("z", 0)]


def test_keys_may_be_expressions_and_selectors():
    frame = pl.DataFrame({"a": [1, 2, 3], "k": "x", "y": True, "p": [True, False, True]})
    result = pm.evaluate(frame, "y", "p", by=[pl.selectors.string(), pl.col("a") % 2])
    assert result.select("k", "a", "recall").rows() == [("x", 0, 0), ("x", 1, 1)]


def test_import_loads_nothing_but_polars():
    code = "import polars, sys; old = set(sys.modules); import polars_metrics;"
    code += "print(*set(sys.modules) - old)"
    loaded = subprocess.check_output([sys.executable, "-c", code], text=True).split()
    assert {name.split(".")[0] for name in loaded} - sys.stdlib_module_names == {"polars_metrics"}


def test_the_stub_is_current():
    assert stub.PATH.read_text(encoding="utf-8") == stub.text(), f"run: python {stub.__file__}"


TYPED = """
from typing import assert_type
import polars as pl
import polars_metrics as pm

@pm.loss
def huber(truth: pl.Expr, predicted: pl.Expr, *, delta: float = 1.0) -> pl.Expr:
    return (truth - predicted).abs().clip(upper_bound=delta)

assert_type(pm.recall("y", "p", average="macro"), pl.Expr)
assert_type(pm.fbeta("y", "p", beta=2, threshold=0.5), pl.Expr)
assert_type(pm.roc_auc("y", score="s", average="ovo"), pl.Expr)
assert_type(huber("y", "p", delta=2, weight="w"), pl.Expr)
assert_type(pm.evaluate(pl.LazyFrame(), "y", "p", by="g"), pl.LazyFrame)
assert_type(pm.tally(pl.DataFrame(), "y", "p"), pl.DataFrame)
pm.evaluate(pl.DataFrame(), "y", "p", metrics=[pm.f1, pm.fbeta.using("macro", beta=2), huber])
pm.recall("y", "p", treshold=0.5)  # wrong
pm.recall("y", "p", average="ovo")  # wrong
pm.recall("y", "p", beta=2)  # wrong
pm.fbeta("y", "p")  # wrong
pm.fbeta("y", "p", beta="2")  # wrong
pm.fbeta.using(betta=2)  # wrong
pm.mcc("y", "p", average="macro")  # wrong
pm.kappa("y", "p", weighting="cubic")  # wrong
pm.mae("y", "p", positive=1)  # wrong
pm.ndcg("y", "s", weight="w")  # wrong
pm.confusion_matrix("y", "p", treshold=0.5)  # wrong
"""


@pytest.mark.slow
@pytest.mark.parametrize(
    "checker", ["mypy --strict", f"pyright --pythonpath {sys.executable}"], ids=["mypy", "pyright"]
)
def test_type_checkers_flag_each_wrong_call_and_no_other(checker, tmp_path):
    pytest.importorskip(checker.split()[0])
    (tmp_path / "program.py").write_text(TYPED)
    command = [sys.executable, "-m", *checker.split(maxsplit=2), "program.py"]
    report = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True).stdout
    flagged = {int(line) for line in re.findall(r"program\.py:(\d+):.*error:", report)}
    lines = enumerate(TYPED.splitlines(), start=1)
    assert flagged == {number for number, line in lines if line.endswith("# wrong")}, report
