"""Messages name flags on the command line, and Python in the library."""

import ast
import re
from pathlib import Path

import polars as pl
import pytest

import polars_metrics as pm
from polars_metrics._core.wording import advice, as_given, on_command_line, option, setting

PACKAGE = Path(pm.__file__).parent
PYTHON = re.compile(r"\b[a-z_]+=|pl\.|\(\)|Cast|struct|frame|fill_nan")
ROWS = pl.DataFrame(
    {
        "flag": [0, 1, 1],
        "digit": [0, 1, 2],
        "animal": ["cat", "dog", "eel"],
        "chance": [0.1, 0.5, 0.9],
        "gap": [0.1, float("nan"), 0.9],
        "answers": [["cat"], ["dog"], ["cat", "eel"]],
        "holes": [["cat"], [None], ["eel"]],
        "bits": [[0, 1, 0]] * 3,
        "answer": [{"label": "cat"}] * 3,
        "n": [1.0, 1.0, 2.0],
    }
)
WIDE = pl.DataFrame({"flag": [0, 1] * 200, "age": range(400)})


def evaluating(*columns, **options):
    return lambda: pm.evaluate(ROWS, *columns, **options)


@pytest.mark.parametrize(
    ("call", "mend"),
    [
        (evaluating("animal", "animal", metrics=["recall"]), "--average macro"),
        (evaluating("animal", "animal", positive="cat"), "--positive 'cat'"),
        (evaluating("animal", "answers"), "--column 'NAME=answers[1]'"),
        (evaluating("answers", "animal"), "--label-separator"),
        (evaluating("animal", "answer"), "--column"),
        (evaluating("animal", "digit"), "--text-labels"),
        (evaluating("animal", "chance", metrics=["roc_auc"]), "--class-score"),
        (evaluating("digit", "chance", metrics=["roc_auc_macro"]), "--class-score"),
        (evaluating("chance", "animal", metrics=["rmse"]), "--column"),
        (evaluating("chance", "gap", metrics=["rmse"]), "--missing NaN"),
        (evaluating("flag", "gap", threshold=0.5), "--missing NaN"),
        (evaluating("flag", "chance", metrics=["recall"]), "--threshold"),
        (evaluating("answers", "holes"), "null inside a list"),
        (evaluating("bits", "bits"), "--labels 0,1"),
        (evaluating("digit", "digit", labels=[0, 1], metrics=["mcc"]), "--where"),
        (evaluating("flag", "flag", by="n"), "--column"),
        (evaluating("flag", "flag", zero_division=2), "--zero-division 2"),
        (evaluating("flag", "flag", metrics=["f1", "f1"]), "--metric asks"),
        (evaluating(), "--truth and --predicted"),
        (lambda: pm.worst_slices(WIDE, "flag", "flag", features=["age"]), "--column"),
    ],
)
def test_the_command_line_hears_of_flags(call, mend):
    with on_command_line({"average", "metrics"}), pytest.raises(pm.MetricsError) as raised:
        call()
    assert mend in str(raised.value)
    assert not PYTHON.search(str(raised.value))
    with pytest.raises(pm.MetricsError) as raised:
        call()
    assert "--" not in str(raised.value)


def test_a_subcommand_without_average_is_advised_a_metric():
    with on_command_line({"metric"}), pytest.raises(pm.MetricsError) as raised:
        pm.worst_slices(ROWS, "digit", "digit", features=["animal"], metric="recall")
    assert "--metric such as recall_macro" in str(raised.value)
    assert "--average" not in str(raised.value)


def test_each_interface_has_its_spelling():
    def words():
        return option("features"), setting("average", "macro"), as_given("on", 1), advice("a", "b")

    with on_command_line(set()):
        assert words() == ("--feature", "--average macro", "--on 1", "b")
    assert words() == ("features=", 'average="macro"', "on=1", "a")


def library_trees():
    """The library's modules, without those that only hold documentation or the wording itself."""
    for path in sorted(PACKAGE.rglob("*.py")):
        if not {"_cli", "_files", "wording.py", "docstrings.py"} & set(path.parts):
            yield path, ast.parse(path.read_text(encoding="utf-8"))


def shared_strings(node):
    """The strings that both interfaces see: no docstring, and no argument of `advice`."""
    if isinstance(node, ast.Expr) and isinstance(node.value, ast.Constant):
        return
    if isinstance(node, ast.Call) and getattr(node.func, "id", None) == "advice":
        return
    if isinstance(node, ast.JoinedStr):
        yield "".join(part.value if isinstance(part, ast.Constant) else "x" for part in node.values)
    elif isinstance(node, ast.Constant) and isinstance(node.value, str):
        yield node.value
    else:
        for child in ast.iter_child_nodes(node):
            yield from shared_strings(child)


def test_no_message_spells_an_option_by_hand():
    by_hand = [
        (path.name, text)
        for path, tree in library_trees()
        for text in shared_strings(tree)
        # A message has several words, and is no HTML.
        if " " in text and not text.startswith("<") and re.search(r"\w=(?!=)", text)
    ]
    assert by_hand == []


def test_the_advised_sql_runs():
    advised = {
        sql
        for _, tree in library_trees()
        for node in ast.walk(tree)
        if isinstance(node, ast.Constant) and isinstance(node.value, str)
        for sql in re.findall(r"'NAME=(.*?)'", node.value)
    }
    rows = ROWS.with_columns(label=1, value=pl.lit("1.5"), day=pl.date(2020, 1, 1), age=37)
    rows = rows.with_columns(tags="answers")
    assert "answers[1]" in advised
    for sql in advised:
        assert not rows.select(pl.sql_expr(sql)).dtypes[0].is_nested()
