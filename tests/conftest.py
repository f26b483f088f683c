import os
import shlex
import shutil
import sys
from importlib.util import find_spec
from pathlib import Path
from types import SimpleNamespace

import pytest
from hypothesis import HealthCheck, settings

from polars_metrics._cli.main import main

settings.register_profile(
    "quick",
    max_examples=int(os.environ.get("POLARS_METRICS_EXAMPLES", "5")),
    derandomize=True,
    deadline=None,
    database=None,
    suppress_health_check=list(HealthCheck),
)
settings.load_profile("quick")


@pytest.fixture(scope="session")
def data():
    """The folder of real prediction tables, which are not part of the project."""
    folder = os.environ.get("POLARS_METRICS_DATA")
    if not folder:
        pytest.skip("POLARS_METRICS_DATA is not set")
    return Path(folder)


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    """Whatever starts a cluster or a browser is slow."""
    for item in items:
        parameters = getattr(getattr(item, "callspec", None), "params", {}).values()
        in_spark = any(
            value in ("spark", "engines.md") for value in parameters if type(value) is str
        )
        if in_spark or {"spark", "chromium"} & set(item.fixturenames):
            item.add_marker(pytest.mark.slow)


def need(name, found):
    if not found:
        (pytest.fail if os.environ.get("POLARS_METRICS_NO_SKIPS") else pytest.skip)(f"needs {name}")
    return found


@pytest.fixture(scope="session")
def chromium():
    return need("Chromium", shutil.which("chromium") or shutil.which("chromium-browser"))


@pytest.fixture
def run(capsys, tmp_path, monkeypatch):
    """Runs a command line in a scratch folder."""
    monkeypatch.chdir(tmp_path)

    def run(line):
        try:
            code = main(shlex.split(line))
        except SystemExit as stop:
            code = stop.code
        out, err = capsys.readouterr()
        return SimpleNamespace(code=code, out=out, err=err)

    return run


@pytest.fixture(scope="session")
def spark(tmp_path_factory):
    """A cluster of two executor processes, on loopback."""
    need("PySpark", find_spec("pyspark"))
    need("Java", shutil.which("java") or os.environ.get("JAVA_HOME"))
    import pyspark
    from pyspark.sql import SparkSession

    scratch = tmp_path_factory.mktemp("spark")
    os.environ.update(
        SPARK_HOME=pyspark.__path__[0],
        SPARK_SCALA_VERSION="2.12" if pyspark.__version__.startswith("3.") else "2.13",
        SPARK_LOCAL_IP="127.0.0.1",
        SPARK_LOCAL_HOSTNAME="127.0.0.1",
        PYSPARK_PYTHON=sys.executable,
    )
    settings = {
        "spark.driver.host": "127.0.0.1",
        "spark.driver.bindAddress": "127.0.0.1",
        "spark.ui.enabled": "false",
        "spark.ui.showConsoleProgress": "false",
        "spark.sql.shuffle.partitions": "2",
        "spark.sql.warehouse.dir": str(scratch),
        "spark.scheduler.minRegisteredResourcesRatio": "1",
    }
    session = (
        SparkSession.builder.master("local-cluster[2,1,1024]").config(map=settings).getOrCreate()
    )
    yield session
    session.stop()
