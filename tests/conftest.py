import os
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
