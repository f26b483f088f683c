"""When the machine is at fault, nothing is left behind and the exit code is still right."""

import os
import shlex
import signal
import subprocess
import sys
from pathlib import Path

import pytest

from conftest import need

pytestmark = pytest.mark.skipif(os.name != "posix", reason="needs POSIX signals and limits")

FLAGS = shlex.split("--truth y --predicted p --metric accuracy --input-format csv --format csv")
COMMAND = [sys.executable, "-B", "-m", "polars_metrics", "evaluate", *FLAGS]
# The row with a missing value makes the program write a note on standard error.
ROWS = b"y,p\n1,1\n0,1\n1,\n"
RESULT = b"n,n_missing,accuracy\n2,1,0.5\n"
# This is more than a pipe holds.
MANY_ROWS = b"y,p\n" + b"1,1\n" * 500_000


@pytest.fixture(autouse=True)
def temporary(tmp_path, monkeypatch):
    """The folder that TMPDIR names, beside the input a.csv."""
    folder = tmp_path / "scratch"
    folder.mkdir()
    monkeypatch.setenv("TMPDIR", str(folder))
    monkeypatch.chdir(tmp_path)
    Path("a.csv").write_bytes(ROWS)
    return folder


def launch(*arguments, before="", redirect="", content=b""):
    """Run the program through a shell, which sets its limits and redirections."""
    script = f'{before}\nexec "$@" {redirect}'
    return subprocess.run(
        ["sh", "-c", script, "sh", *COMMAND, *arguments],
        input=content,
        capture_output=True,
        timeout=60,
    )


def left_in(folder):
    """Everything in the folder, apart from the empty folders that Polars makes for itself."""
    own = {path for path in folder.glob("polars-*") if not path.name.startswith("polars-metrics")}
    return [
        path
        for path in folder.rglob("*")
        if path.is_file() or not own.intersection([path, *path.parents])
    ]


def test_sigterm_while_copying_standard_input(temporary):
    with subprocess.Popen([*COMMAND, "-"], stdin=subprocess.PIPE, bufsize=0) as child:
        try:
            # The write returns only once the child is reading, and the open pipe keeps it there.
            assert child.stdin.write(MANY_ROWS) == len(MANY_ROWS), "the input was not read"
            child.send_signal(signal.SIGTERM)
            assert child.wait(timeout=30) == 143
        finally:
            child.kill()
    assert left_in(temporary) == []


def test_a_finished_run_leaves_no_copy(temporary):
    done = launch("-", content=ROWS)
    assert (done.returncode, done.stdout) == (0, RESULT), done.stderr
    assert left_in(temporary) == []


def test_a_full_temporary_folder_is_blamed(temporary):
    # `ulimit -f` sets RLIMIT_FSIZE. One block lets Python find that the folder is writable.
    done = launch("-", before="ulimit -f 1", content=MANY_ROWS)
    assert (done.returncode, done.stdout) == (2, b"")
    assert b"TMPDIR" in done.stderr
    assert b"Traceback" not in done.stderr
    assert left_in(temporary) == []


def test_a_plain_csv_needs_no_copy(temporary):
    done = launch("a.csv", before="ulimit -f 0")
    assert (done.returncode, done.stdout) == (0, RESULT), done.stderr
    assert left_in(temporary) == []


FAILED = b"n,n_missing,accuracy,passed\n2,1,0.5,false\n"


@pytest.mark.parametrize("redirect", ["", "2>&-", "2>/dev/full"], ids=["open", "closed", "full"])
@pytest.mark.parametrize(
    ("arguments", "code", "output"),
    [
        (["a.csv"], 0, RESULT),
        (["a.csv", "--require", "accuracy>=0.9"], 1, FAILED),
        (["absent.csv"], 2, b""),
        (["a.csv", "--no-such-flag"], 2, b""),
    ],
    ids=["done", "a failed gate", "bad input", "bad usage"],
)
def test_the_outcome_does_not_depend_on_standard_error(redirect, arguments, code, output):
    if "/dev/full" in redirect:
        need("/dev/full", Path("/dev/full").exists())
    done = launch(*arguments, redirect=redirect)
    assert (done.returncode, done.stdout) == (code, output)
