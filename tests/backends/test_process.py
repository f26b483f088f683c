"""The library leaves the user's process as it was, apart from one setting for lazy results."""

import os
import re
import subprocess
import sys

import pytest

pytestmark = pytest.mark.large

VARIABLE = "POLARS_MAX_HOT_TABLE_SIZE"
# To need few rows, these programs give us a limit below Polars' own. A table that outgrows it
# shows that ours does not apply.
OURS = 8192
START = f"""
import os, subprocess, sys
import polars as pl, polars_metrics as pm, pyarrow.dataset as ds
from polars_metrics._backends import hot_table

hot_table._SLOTS = {OURS}
rows = pl.select(g=pl.int_range(500_000).hash() % 15_000, y=True)
dataset = ds.dataset(rows.to_arrow())

def step(name):
    print("step:", name, file=sys.stderr, flush=True)

def own_query(name):
    step(name)
    rows.lazy().group_by("g").len().collect(engine="streaming")
    step("other")
"""


def python(code, **variables):
    environment = {name: value for name, value in os.environ.items() if name != VARIABLE}
    done = subprocess.run(
        [sys.executable, "-c", code], env=environment | variables, capture_output=True, text=True
    )
    assert done.returncode == 0, done.stderr[-2000:]
    return done


def slots(code, **variables):
    """The size that Polars says its table grew to, in each step of a program."""
    log = python(START + code, POLARS_VERBOSE="1", POLARS_MAX_THREADS="1", **variables).stderr
    steps = (part.partition("\n") for part in log.split("step: ")[1:])
    return {
        name: max(map(int, re.findall(r"hot table \d+ -> (\d+) slots", text)), default=0)
        for name, _, text in steps
    }


def test_the_limit_is_raised_only_while_it_is_needed():
    found = slots("""
step("a dataset")
pm.tally(dataset, "y", "y", by="g")
own_query("after a dataset")
try:
    pm.evaluate(dataset, "y", "g", metrics=["recall"], average="binary")
except pm.DataError:
    own_query("after an error")
lazy = pm.tally(rows.lazy(), "y", "y", by="g")
pm.tally(ds.dataset(rows.head().to_arrow()), "y", "y")
step("a lazy result")
lazy.collect(engine="streaming")
with pl.Config(tbl_rows=3):
    own_query("inside Config")
own_query("after Config")
pm.tally(rows.lazy(), "y", "y")
own_query("after the next lazy verb")
pl.Config.reload_env_vars()
own_query("after a reload")
""")
    for name in ("a dataset", "a lazy result", "inside Config", "after the next lazy verb"):
        assert found[name] <= OURS, name
    for name in ("after a dataset", "after an error", "after Config", "after a reload"):
        assert found[name] > OURS, name


def test_the_users_own_limit_wins():
    code = """
step("a dataset")
pm.tally(dataset, "y", "y", by="g")
pm.tally(rows.lazy(), "y", "y")
own_query("after a lazy verb")
"""
    code += f"assert os.environ[{VARIABLE!r}] == '65536'"
    found = slots(code, **{VARIABLE: "65536"})
    assert [found[name] > OURS for name in ("a dataset", "after a lazy verb")] == [True, True]


def test_no_other_trace_is_left_and_a_child_inherits_nothing():
    python("""
import csv, os, random, signal, subprocess, sys, warnings
import altair, polars as pl, pyarrow.dataset as ds

def state():
    child = subprocess.check_output([sys.executable, "-c", "import os; print(os.environ)"])
    return (
        *(dict(os.environ), child, pl.Config.state(), csv.field_size_limit(), os.getcwd()),
        *(list(warnings.filters), random.getstate(), signal.getsignal(signal.SIGTERM)),
        *(altair.theme.active, altair.data_transformers.active, sys.getrecursionlimit()),
    )

rows = pl.DataFrame({"y": [0, 1]})
frames = [rows, rows.lazy(), ds.dataset(rows.to_arrow()), rows.to_arrow().to_reader()]
before = state()
import polars_metrics as pm
for frame in frames:
    pm.plot.confusion(pm.confusion(frame, "y", "y")).to_dict()
assert state() == before
""")
