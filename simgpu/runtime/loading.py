"""Hands a file to the front end that reads its language."""

from simgpu.frontends.mlir.frontend import MlirFrontend
from simgpu.frontends.mlir.loading import read_kernel
from simgpu.frontends.source import Source
from simgpu.machine.targets import find_target
from simgpu.runtime.executable import Executable


def executable_of(
    source: Source, target: str | None, entry: str | None, stage: str | int | None
) -> Executable[MlirFrontend]:
    chosen = None if target is None else find_target(target)
    with source.named_in_errors():
        return Executable(read_kernel(source, chosen, entry, stage))
