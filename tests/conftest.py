import os
import shutil
import sys
from pathlib import Path

import pytest
from hypothesis import HealthCheck, settings

settings.register_profile(
    "quick",
    max_examples=int(os.environ.get("POLARS_METRICS_EXAMPLES", "12")),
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


@pytest.fixture(scope="session")
def spark(tmp_path_factory):
    """A cluster of two executor processes, on loopback. `.ci/run` forbids skipping it."""
    if not os.environ.get("POLARS_METRICS_NO_SKIPS"):
        pytest.importorskip("pyspark")
        if not (shutil.which("java") or os.environ.get("JAVA_HOME")):
            pytest.skip("Spark needs Java")
    import pyspark
    from pyspark.sql import SparkSession

    scratch = tmp_path_factory.mktemp("spark")
    os.environ.update(
        SPARK_HOME=pyspark.__path__[0],
        SPARK_SCALA_VERSION="2.13",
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
