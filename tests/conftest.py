import gc
import os
import sys
from contextlib import nullcontext

import pytest
from hypothesis import HealthCheck, settings

from tests.native.both import both_tiers
from tests.support import SHARED

settings.register_profile(
    "seeded", derandomize=True, deadline=None, max_examples=30, database=None, suppress_health_check=list(HealthCheck)
)
settings.load_profile("seeded")

# The tests start hundreds of Pythons, and each would compile simgpu's source anew.
os.environ.pop("PYTHONDONTWRITEBYTECODE", None)
sys.dont_write_bytecode = False
gc.set_threshold(50_000)  # as the command line does


def pytest_addoption(parser):
    parser.addoption("--both-tiers", action="store_true", help="run every launch in both tiers, and compare them")


@pytest.fixture(autouse=True)
def _compare_tiers(request):
    with both_tiers() if request.config.getoption("--both-tiers") else nullcontext():
        yield


def pytest_collection_finish():
    gc.freeze()  # thousands of tests, which the collector need not search again and again


def pytest_runtest_setup(item):
    if item.get_closest_marker("conformance") and not SHARED.is_dir():
        pytest.skip("../shared is not there")


@pytest.fixture
def replace_meaning(monkeypatch):
    """Gives an operation another meaning for one test."""
    from simgpu.frontends.mlir import dialects
    from simgpu.ops import registry

    def replace(name, meaning):
        dialects.register_all()
        monkeypatch.setitem(registry._MEANINGS, name, meaning)
        registry.meaning_of.cache_clear()

    yield replace
    registry.meaning_of.cache_clear()
