"""Hands a file to the front end that reads its language. Machine code's is imported only if it is needed."""

import os

from simgpu.errors import InputError
from simgpu.frontends.mlir.frontend import MlirFrontend
from simgpu.frontends.mlir.loading import read_kernel
from simgpu.frontends.protocol import Frontend
from simgpu.frontends.source import Source, source_at
from simgpu.ir.languages import is_assembly
from simgpu.ir.source import MACHINE_CODE_MAGICS, read_bytes, text_of
from simgpu.machine.targets import find_target
from simgpu.runtime.executable import Executable


def executable_at(
    path: str | os.PathLike[str], target: str | None, entry: str | None, stage: str | int | None
) -> Executable[Frontend]:
    """Of any file that simgpu reads."""
    if isinstance(path, str | os.PathLike) and (path == "-" or (os.path.exists(path) and not os.path.isfile(path))):
        return _from_pipe(path, target, entry, stage)
    try:
        source = source_at(path)
    except InputError:  # a binary is refused as text at its first bytes
        from simgpu.frontends.amdgcn.binary.files import is_binary, read_binary

        if not isinstance(path, str | os.PathLike) or not is_binary(path):
            raise
    else:
        return executable_in(source, target, entry, stage)
    from simgpu.frontends.amdgcn.loading import kernel_in

    chosen = None if target is None else find_target(target)
    with Source(os.fspath(path), "").named_in_errors():
        return Executable(kernel_in(read_binary(path, chosen), entry, stage))


def _from_pipe(
    path: str | os.PathLike[str], target: str | None, entry: str | None, stage: str | int | None
) -> Executable[Frontend]:
    """It can be read only once."""
    data, name = read_bytes(path, MACHINE_CODE_MAGICS), "<stdin>" if path == "-" else os.fspath(path)
    if not data.startswith(MACHINE_CODE_MAGICS):
        return executable_in(Source(name, text_of(data)), target, entry, stage)
    from simgpu.frontends.amdgcn.binary.files import modules_in
    from simgpu.frontends.amdgcn.loading import kernel_in

    chosen = None if target is None else find_target(target)
    with Source(name, "").named_in_errors():
        return Executable(kernel_in(modules_in(data, chosen, name), entry, stage))


def executable_in(
    source: Source, target: str | None, entry: str | None, stage: str | int | None
) -> Executable[Frontend]:
    """Of any text."""
    if not is_assembly(source.text):
        return executable_of(source, target, entry, stage)
    from simgpu.frontends.amdgcn.assembly.file import AssemblyFile
    from simgpu.frontends.amdgcn.loading import kernel_in

    chosen = None if target is None else find_target(target)
    with source.named_in_errors():
        return Executable(kernel_in([AssemblyFile(source, chosen)], entry, stage))


def executable_of(
    source: Source, target: str | None, entry: str | None, stage: str | int | None
) -> Executable[MlirFrontend]:
    """Of IR."""
    chosen = None if target is None else find_target(target)
    with source.named_in_errors():
        return Executable(read_kernel(source, chosen, entry, stage))
