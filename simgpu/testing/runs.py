"""Runs a whole pytest command under `simgpu exec`, once for each target.

Each target gets a process of its own, because test modules ask which GPU they have as they are imported.
"""

import sys
from collections.abc import Sequence
from pathlib import Path

import pytest

from simgpu.drivers.command import run_command
from simgpu.drivers.options import read_rules
from simgpu.errors import InputError
from simgpu.terminal import plain


def run_on_each(targets: Sequence[str], config: pytest.Config) -> int:
    """Gives the first status that is not 0. Each run adds its target to the path of `--junitxml`."""
    given, rules = config.known_args_namespace, config.getini("simgpu_suppress")
    reports, level = getattr(given, "xmlpath", None), config.getini("simgpu_level")
    if level not in ("machine", "llvm"):
        raise pytest.UsageError(f"simgpu_level is machine or llvm, not {level!r}")
    try:
        suppress = read_rules(str(config.rootpath / rules)) if rules else ""
    except InputError as error:
        raise pytest.UsageError(f"simgpu_suppress: {error}") from None
    statuses = {}
    for target in targets:
        print(f"simgpu: running the tests on {target}", flush=True)
        report = [f"--junitxml={Path(reports).with_suffix(f'.{target}.xml')}"] if reports else []
        status, summary = run_command(
            [sys.executable, "-m", "pytest", *config.invocation_params.args, *report],
            target=target,
            traces=given.simgpu_traces and str(config.invocation_params.dir / given.simgpu_traces),
            suppress=suppress,
            level=level,
        )
        print(plain("\n".join(summary.lines())), flush=True)
        statuses[target] = status or int(summary.verdict != "right")
        if status not in (pytest.ExitCode.OK, pytest.ExitCode.TESTS_FAILED):
            break
    print(f"simgpu: {', '.join(f'{name} failed' if bad else f'{name} passed' for name, bad in statuses.items())}")
    return next(filter(None, statuses.values()), 0)
