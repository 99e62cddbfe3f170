from functools import cache

import pytest

from tests.support import simgpu_command
from tests.trace.page import runs
from tests.trace.page.browser import BROWSERS, programs_of, start


@pytest.fixture(scope="package", params=BROWSERS)
def browser(request):
    if not all(programs_of(request.param)):
        pytest.skip(f"{request.param} or its WebDriver is not installed")
    browser = start(request.param)
    yield browser
    browser.driver.quit()


@pytest.fixture(scope="session")
def trace_of(tmp_path_factory):
    """By the name of its function in `runs`. Its page lies beside it."""

    @cache
    def made(name):
        path = tmp_path_factory.mktemp(name) / "run.trace"
        getattr(runs, name)(path)
        assert simgpu_command("trace", "html", path, "-o", path.with_suffix(".html")).status == 0
        return path

    return made


@pytest.fixture(scope="session")
def index(tmp_path_factory):
    return runs.program(tmp_path_factory.mktemp("program"))


@pytest.fixture
def open_page(browser, trace_of):
    """Tests of one page stand together, so that they can share it."""

    def opened(name, address=""):
        path = trace_of(name).with_suffix(".html")
        return browser.open(path, address) if address else browser.revisit(path)

    yield opened
    assert not any(browser.texts("#failure"))  # where the page owns up to an exception
