"""From a file or a string to a kernel."""

import os

from simgpu.api.kernel import Kernel
from simgpu.errors import InputError, owning_bugs
from simgpu.frontends.source import Source, source_at
from simgpu.ir.source import plain_lines
from simgpu.runtime.loading import executable_of


@owning_bugs()
def load(
    path: str | os.PathLike[str], *, target: str | None = None, entry: str | None = None, stage: str | int | None = None
) -> Kernel:
    """Reads a kernel from MLIR, LLVM IR or a pass log, gzip'd or not.

    `target` is needed unless the file names one. `entry` picks a function, and `stage` a dump by pass name or number.
    """
    return Kernel(executable_of(source_at(path), target, entry, stage))


@owning_bugs()
def parse(text: str, *, target: str | None = None, entry: str | None = None, stage: str | int | None = None) -> Kernel:
    """As `load`, from a string."""
    if not isinstance(text, str):
        raise InputError(f"parse takes a str, not {type(text).__name__}; load takes a path")
    return Kernel(executable_of(Source(None, plain_lines(text)), target, entry, stage))
