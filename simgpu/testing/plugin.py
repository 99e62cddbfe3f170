"""The pytest plugin. Every pytest run loads it, so it imports nothing heavy until a test asks for its fixture."""

from __future__ import annotations

import os
import re
from collections.abc import Generator
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING, Any

import pytest

from simgpu.drivers.options import VARIABLE, Options
from simgpu.errors import Error, InputError

if TYPE_CHECKING:
    from simgpu.machine.targets import Target

_MAX_KEPT_BYTES = 256 << 20  # of a launch's arguments, copied in case the test fails
_STARTS_RUNS = pytest.StashKey[bool]()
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
        "--simgpu-exec", action="store_true", help="Run all the tests with simgpu as their GPU, once for each target."
    )
    parser.addini("simgpu_exec", "As --simgpu-exec.", type="bool", default=False)
    parser.addini("simgpu_targets", "The targets, unless --simgpu-target gives them.", type="args", default=[])
    parser.addini(
        "simgpu_level", "With simgpu_exec, what to run of Triton's kernels: machine or llvm.", default="machine"
    )
    parser.addini("simgpu_suppress", "With simgpu_exec, a file that lists findings to waive.")
    group.addoption(
        "--simgpu-traces",
        metavar="DIR",
        help="Where the trace of a failed test's last launch is kept (default: simgpu-traces). "
        "With --simgpu-exec, every failing launch is kept there, if this is given.",
    )


@pytest.hookimpl(tryfirst=True)
def pytest_load_initial_conftests(early_config: pytest.Config, args: list[str]) -> None:
    """A process that only starts the real runs has no GPU, so it must import none of the user's files."""
    given = early_config.known_args_namespace
    is_wanted = given.simgpu_exec or early_config.getini("simgpu_exec")
    if is_wanted and VARIABLE not in os.environ and not given.help and not given.version:
        early_config.stash[_STARTS_RUNS] = given.noconftest = True
        args.clear()  # some may be options that those files add


@pytest.hookimpl(tryfirst=True)
def pytest_cmdline_main(config: pytest.Config) -> int | None:
    if _STARTS_RUNS not in config.stash:
        return None
    from simgpu.testing.runs import run_on_each

    if capture := config.pluginmanager.getplugin("capturemanager"):
        capture.stop_global_capturing()  # which gives standard input back, for --pdb
    targets = _targets(config, config.known_args_namespace.simgpu_target)
    return run_on_each(list(dict.fromkeys(each.sku.name if each.sku else each.name for each in targets)), config)


def pytest_configure(config: pytest.Config) -> None:
    if config.getoption("simgpu_target") or config.getini("simgpu_targets"):
        _chips(config)  # a mistyped name stops the run at once


def _targets(config: pytest.Config, option: list[str] | None) -> list[Target]:
    from simgpu.machine.targets import all_targets, find_target

    listed = [Options.inherited().target] if VARIABLE in os.environ else option or config.getini("simgpu_targets")
    given = [name.strip() for names in listed for name in names.rstrip(",").split(",")]
    try:
        return [find_target(name) for name in given] or [target for target in all_targets() if target.measured]
    except InputError as error:
        raise pytest.UsageError(f"{'--simgpu-target' if option else 'simgpu_targets'}: {error}") from None


def _chips(config: pytest.Config) -> list[str]:
    return list(dict.fromkeys(target.name for target in _targets(config, config.getoption("simgpu_target"))))


def pytest_generate_tests(metafunc: pytest.Metafunc) -> None:
    if "simgpu_target" in metafunc.fixturenames:
        metafunc.parametrize("simgpu_target", _chips(metafunc.config), indirect=True, scope="session")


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
    folder = item.config.invocation_params.dir / (item.config.getoption("simgpu_traces") or "simgpu-traces")
    path: Path = folder / (re.sub(r"[^\w.-]+", "_", item.nodeid).strip("_")[-200:] + ".trace")
    try:
        folder.mkdir(parents=True, exist_ok=True)
        path.unlink(missing_ok=True)
        kernel.launch(*arguments, **options | {"trace": path})
    except (Error, OSError) as error:
        if not path.exists():
            return f"The last launch could not be traced: {error}"
    return f"The last launch is traced. See it with: simgpu trace show {path}"
