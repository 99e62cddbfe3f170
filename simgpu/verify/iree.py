"""Verifies IREE: compiles a source with the installed `iree-compile`, and bisects its log."""

import os
import re
import shutil
import subprocess
from collections.abc import Sequence

from simgpu.errors import InputError
from simgpu.frontends.source import Source
from simgpu.ir.dumps import split_dumps
from simgpu.machine.targets import Target, find_target
from simgpu.runtime.executable import Settings
from simgpu.verify.bisection import bisect
from simgpu.verify.report import History

_ERROR_LINES = 8
_COMPLAINT = re.compile(r"error:|iree-compile:|LLVM ERROR|Assertion ")
_TARGET_FLAGS = ("--iree-rocm-target", "--iree-hip-target")  # today's, and that of earlier releases


def verify_iree(
    text: str, target: Target, flags: Sequence[str], entry: str | None, seed: int, settings: Settings
) -> list[History]:
    log = Source(None, pass_log(text, target, flags))
    return bisect(log, target.name, entry, seed=seed, settings=settings)[1]


def pass_log(text: str, target: Target, flags: Sequence[str]) -> str:
    """The host code that follows the executables is not compiled."""
    given = dict(flag.partition("=")[::2] for flag in flags)
    chip = next(filter(None, map(given.get, _TARGET_FLAGS)), None)
    if chip and find_target(chip) != target:
        raise InputError(f"the flags compile for {chip}, but the target is {target}")
    defaults = {"--compile-to": "executable-targets", "--mlir-print-ir-after-all": "", "--mlir-disable-threading": ""}
    if "--iree-hal-target-backends" not in given:
        defaults["--iree-hal-target-device"] = "hip"
    own = [f"{name}={value}".removesuffix("=") for name, value in defaults.items() if name not in given]
    for flag in _TARGET_FLAGS:
        named = [] if chip else [f"{flag}={target.sku.name if target.sku else target.name}"]
        command = [_iree_compile(), "-", *own, *named, *flags, "-o", os.devnull]
        done = subprocess.run(command, input=text, capture_output=True, encoding="utf-8", errors="replace")
        if chip or f"Unknown command line argument '{flag}" not in done.stderr[:200]:
            break
    if done.returncode:
        last = split_dumps(done.stderr)[-1]
        where = f" after {last.pass_name}" * bool(last.pass_name)
        lines = done.stderr.splitlines()
        errors = [line[:300] for line in lines if _COMPLAINT.search(line)][:_ERROR_LINES] or lines[-1:] * (not where)
        raise InputError("\n".join([f"iree-compile failed{where}, with status {done.returncode}", *errors]))
    return done.stderr


def _iree_compile() -> str:
    """A build of the user's own, on the path, comes before the package's."""
    if found := shutil.which("iree-compile"):
        return found
    try:
        from iree.compiler.tools.binaries import find_tool
    except ImportError:
        raise InputError("put iree-compile on the path, or pip install '.[iree]' in simgpu's folder") from None
    return str(find_tool("iree-compile"))
