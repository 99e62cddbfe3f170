"""From a file or a string to a kernel."""

import os

from simgpu.api.kernel import Kernel
from simgpu.errors import InputError, owning_bugs
from simgpu.frontends.source import Source
from simgpu.ir.source import plain_lines
from simgpu.runtime.loading import executable_at, executable_in


@owning_bugs()
def load(
    path: str | os.PathLike[str], *, target: str | None = None, entry: str | None = None, stage: str | int | None = None
) -> Kernel:
    """Reads a kernel from MLIR, LLVM IR, a pass log or machine code, gzip'd or not.

    `target` is needed unless the file names one. `entry` picks a function, and `stage` a dump by pass name or number.
    """
    return Kernel(executable_at(path, target, entry, stage))


@owning_bugs()
def parse(text: str, *, target: str | None = None, entry: str | None = None, stage: str | int | None = None) -> Kernel:
    """As `load`, from a string."""
    if not isinstance(text, str):
        raise InputError(f"parse takes a str, not {type(text).__name__}; load takes a path")
    return Kernel(executable_in(Source(None, plain_lines(text)), target, entry, stage))
