import pytest
from hypothesis import HealthCheck, settings

from tests.support import SHARED

settings.register_profile(
    "seeded", derandomize=True, deadline=None, max_examples=30, database=None, suppress_health_check=list(HealthCheck)
)
settings.load_profile("seeded")


def pytest_runtest_setup(item):
    if item.get_closest_marker("conformance") and not SHARED.is_dir():
        pytest.skip("../shared is not there")
