"""Runs a whole pytest command under `simgpu exec`, once for each target.

Each target gets a process of its own, because test modules ask which GPU they have as they are imported.
"""

import sys
from collections.abc import Sequence
from pathlib import Path

import pytest

from simgpu.drivers.command import run_command
from simgpu.drivers.index import leave_index
from simgpu.drivers.options import read_rules, traces_folder
from simgpu.errors import InputError
from simgpu.terminal import plain

# After any other status, the next target would fare no better. A target may find that every module skips itself.
_GOING_ON = pytest.ExitCode.OK, pytest.ExitCode.TESTS_FAILED, pytest.ExitCode.NO_TESTS_COLLECTED


def run_on_each(targets: Sequence[str], config: pytest.Config) -> int:
    """Gives the first status that is not 0."""
    statuses = {}
    for target in targets:
        try:
            statuses[target] = _run_on(target, config)
        except InputError as error:
            raise pytest.UsageError(f"simgpu: {error}") from None
        if statuses[target] not in _GOING_ON:
            break
    print(f"simgpu: {', '.join(f'{name} failed' if bad else f'{name} passed' for name, bad in statuses.items())}")
    return next(filter(None, statuses.values()), 0)


def _run_on(target: str, config: pytest.Config) -> int:
    """It adds the target to the paths of `--junitxml` and `--simgpu-traces`."""
    given, rules, level = config.known_args_namespace, config.getini("simgpu_suppress"), config.getini("simgpu_level")
    if level not in ("machine", "llvm"):
        raise InputError(f"simgpu_level is machine or llvm, not {level!r}")
    suppress = read_rules(str(config.rootpath / rules)) if rules else ""
    traces = given.simgpu_traces and traces_folder(str(config.invocation_params.dir / given.simgpu_traces / target))
    command = [sys.executable, "-m", "pytest", *config.invocation_params.args]
    if reports := getattr(given, "xmlpath", None):
        command.append(f"--junitxml={Path(reports).with_suffix(f'.{target}.xml')}")
    print(f"simgpu: running the tests on {target}", flush=True)
    status, summary = run_command(command, target=target, traces=traces, suppress=suppress, level=level)
    lines = summary.lines() + ([leave_index(traces, command, summary)] if traces else [])
    print(plain("\n".join(lines)), flush=True)
    return status or int(summary.verdict != "right")
