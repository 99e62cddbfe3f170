"""The pytest plugin. Every pytest run loads it, so it imports nothing heavy until a test asks for its fixture."""

from __future__ import annotations

import re
from collections.abc import Generator
from contextlib import suppress
from pathlib import Path
from typing import Any

import pytest

from simgpu.errors import Error, InputError

_MAX_KEPT_BYTES = 256 << 20  # of a launch's arguments, copied in case the test fails
_LAST_LAUNCH = pytest.StashKey[tuple[Any, list[Any], dict[str, Any]] | None]()


def pytest_addoption(parser: pytest.Parser) -> None:
    group = parser.getgroup("simgpu")
    group.addoption(
        "--simgpu-target",
        action="append",
        metavar="NAME",
        help="Run tests that use simgpu_target on this chip or product; repeat it or use commas. "
        "By default, one chip of each generation.",
    )
    group.addoption(
        "--simgpu-traces",
        default="simgpu-traces",
        metavar="DIR",
        help="Where the trace of a failed test's last launch is kept (default: %(default)s).",
    )


def pytest_configure(config: pytest.Config) -> None:
    if config.getoption("simgpu_target"):
        _targets(config)  # a mistyped name stops the run at once


def _targets(config: pytest.Config) -> list[str]:
    from simgpu.machine.targets import all_targets, find_target

    given = [name.strip() for names in config.getoption("simgpu_target") or () for name in names.split(",")]
    try:
        chosen = [find_target(name) for name in given] or [target for target in all_targets() if target.measured]
    except InputError as error:
        raise pytest.UsageError(f"--simgpu-target: {error}") from None
    return list(dict.fromkeys(target.name for target in chosen))


def pytest_generate_tests(metafunc: pytest.Metafunc) -> None:
    if "simgpu_target" in metafunc.fixturenames:
        metafunc.parametrize("simgpu_target", _targets(metafunc.config), indirect=True, scope="session")


@pytest.fixture(scope="session")
def simgpu_target(request: pytest.FixtureRequest) -> str:
    """Each target's name in turn. If the test fails, its last launch is run again and its trace is kept."""
    return str(request.param)


@pytest.hookimpl(wrapper=True)
def pytest_runtest_call(item: pytest.Item) -> Generator[None]:
    if "simgpu_target" not in getattr(item, "fixturenames", ()):
        return (yield)
    import numpy as np

    from simgpu.api.kernel import Kernel
    from simgpu.runtime.dlpack import as_numpy

    launch = Kernel.launch

    def remembering(kernel: Kernel, *arguments: Any, **options: Any) -> Any:
        item.stash[_LAST_LAUNCH] = None
        with suppress(BufferError, RuntimeError, TypeError, ValueError):  # the launch itself says what is wrong
            shared = [
                as_numpy(a) if hasattr(a, "__dlpack__") and not isinstance(a, np.ndarray) else a for a in arguments
            ]
            if sum(getattr(each, "nbytes", 0) for each in shared) <= _MAX_KEPT_BYTES:
                item.stash[_LAST_LAUNCH] = (
                    kernel,
                    [a.copy() if isinstance(a, np.ndarray) else a for a in shared],
                    options,
                )
        return launch(kernel, *arguments, **options)

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(Kernel, "launch", remembering)
        return (yield)


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport(item: pytest.Item) -> Generator[None, pytest.TestReport, pytest.TestReport]:
    report = yield
    if last := item.stash.get(_LAST_LAUNCH, None):
        del item.stash[_LAST_LAUNCH]
        if report.failed:
            report.sections.append(("simgpu trace", _keep_trace(item, *last)))
    return report


def _keep_trace(item: pytest.Item, kernel: Any, arguments: list[Any], options: dict[str, Any]) -> str:
    folder = item.config.invocation_params.dir / item.config.getoption("simgpu_traces")
    path: Path = folder / (re.sub(r"[^\w.-]+", "_", item.nodeid).strip("_")[-200:] + ".trace")
    try:
        folder.mkdir(parents=True, exist_ok=True)
        path.unlink(missing_ok=True)
        kernel.launch(*arguments, **options | {"trace": path})
    except (Error, OSError) as error:
        if not path.exists():
            return f"The last launch could not be traced: {error}"
    return f"The last launch is traced. See it with: simgpu trace show {path}"
