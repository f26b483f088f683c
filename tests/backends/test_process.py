"""The library leaves the user's process as it was."""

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
rows = rows.with_columns(g=pl.struct("g"))  # No array can take such a key.
dataset = ds.dataset(rows.to_arrow())

def step(name):
    print("step:", name, file=sys.stderr, flush=True)

def own_query(name):
    step(name)
    rows.lazy().unnest("g").group_by("g").len().collect(engine="streaming")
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
    pm.evaluate(dataset, "y", "y", weight=pl.col("y") - 2.0)
except pm.DataError:
    own_query("after an error")
lazy = pm.tally(rows.lazy().filter("y"), "y", "y", by="g")
own_query("before a collect")
step("a lazy result")
lazy.collect()
own_query("after a collect")
""")
    for name in ("a dataset", "a lazy result"):
        assert found[name] <= OURS, name
    for name in ("after a dataset", "after an error", "before a collect", "after a collect"):
        assert found[name] > OURS, name


def test_the_users_own_limit_wins():
    code = """
step("a dataset")
pm.tally(dataset, "y", "y", by="g")
own_query("afterwards")
"""
    code += f"assert os.environ[{VARIABLE!r}] == '65536'"
    found = slots(code, **{VARIABLE: "65536"})
    assert [found[name] > OURS for name in ("a dataset", "afterwards")] == [True, True]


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


@pytest.mark.parametrize("threads", ["1", "4"])
@pytest.mark.parametrize(
    "run", ["pm.tally.result(*call, by='g')", "pm.tally(*call, by='g').collect()"]
)
def test_ctrl_c_ends_a_count_into_arrays(run, threads):
    python(
        f"""
import itertools, os, signal, time
import polars as pl, polars_metrics as pm
from polars.io.plugins import register_io_source
from polars_metrics._backends import hot_table

batch, read = pl.select(g=pl.int_range(50_000) % 100, y=True), itertools.count()

def endless(*_):
    while True:
        if next(read) == 20:
            os.kill(os.getpid(), signal.SIGINT)
        yield batch

signal.alarm(60)
call = register_io_source(endless, schema=batch.schema), "y", "y"
try:
    try:
        {run}
    finally:
        time.sleep(0.01)  # After Polars' own KeyboardInterrupt, Python may raise a second one.
except KeyboardInterrupt:
    assert pm.tally(batch, "y", "y")["count"].item() == len(batch)
    while hot_table._running:  # Until the count has ended, and the setting is as it was.
        time.sleep(0.1)
""",
        POLARS_MAX_THREADS=threads,
    )
