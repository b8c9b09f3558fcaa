import os
from pathlib import Path

import pytest
import scipy.linalg  # noqa: F401  Loads its BLAS, so that `one_thread` can limit it.
from threadpoolctl import threadpool_limits

from auditor.engine.plugins.registry import Registry
from auditor.engine.running.workers import Workers
from reseed import shift_seeds

if "AUDITOR_RESEED" in os.environ:
    shift_seeds(int(os.environ["AUDITOR_RESEED"]))

os.environ.setdefault("QT_QPA_PLATFORM", "offscreen")


@pytest.fixture(scope="session", autouse=True)
def private_cache(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("AUDITOR_CACHE", str(tmp_path_factory.mktemp("cache")))
        patch.setenv("AUDITOR_CONFIG", str(tmp_path_factory.mktemp("config")))
        yield


@pytest.fixture(autouse=True)
def one_thread(monkeypatch):
    """As in a worker. Idle BLAS threads spin, which makes small problems many times slower."""
    monkeypatch.setenv("OMP_NUM_THREADS", "1")
    with threadpool_limits(1):
        yield


@pytest.fixture(scope="session")
def registry():
    return Registry()


@pytest.fixture(scope="session")
def workers(private_cache):
    """Warm worker processes, shared so that each test does not pay for starting them."""
    with Workers() as pool:
        yield pool


@pytest.fixture(scope="session")
def real_data():
    """The folder of public data sets that AUDITOR_DATA names."""
    folder = os.environ.get("AUDITOR_DATA")
    if not folder:
        pytest.skip("AUDITOR_DATA is not set")
    return Path(folder)
