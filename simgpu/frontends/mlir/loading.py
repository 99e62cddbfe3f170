"""Finds the kernel that the user means in MLIR, LLVM IR or a pass log."""

from simgpu.errors import InputError
from simgpu.frontends.mlir.frontend import MlirFrontend
from simgpu.frontends.mlir.logs import Log
from simgpu.frontends.mlir.metadata import metadata_of
from simgpu.frontends.mlir.symbols import entry_symbol, find_entry, kernels_in, name_of
from simgpu.frontends.mlir.validity import verify_kernel
from simgpu.frontends.source import Source
from simgpu.ir.core import Op
from simgpu.ir.dumps import Dump, select_dump, split_dumps
from simgpu.ir.languages import refuse_other_languages
from simgpu.ir.llvm import looks_like_llvm, read_llvm
from simgpu.ir.mlir import read_mlir
from simgpu.machine.targets import Target, find_target


def read_kernel(source: Source, target: Target | None, entry: str | None, stage: str | int | None) -> MlirFrontend:
    refuse_other_languages(source.text, source.name, target.name if target else None)
    dumps = split_dumps(source.text)
    if len(dumps) > 1 and (log := Log(source, dumps)).functions:
        return log.kernel(log.version(entry, stage), target)
    return kernel_of(source, _module_in(source.text, dumps, stage), target, entry)


def kernel_of(source: Source, module: Op, target: Target | None, entry: str | None) -> MlirFrontend:
    function = _entry_for(module, entry, target)
    verify_kernel(module, function)
    metadata = metadata_of(module, function)
    if target is None and metadata.target is None:
        raise InputError("the file names no target, and none is ever guessed: give one (--target)")
    return MlirFrontend(source, module, function, target or find_target(str(metadata.target)), metadata)


def _entry_for(module: Op, entry: str | None, target: Target | None) -> Op:
    """A file that was compiled for several targets has a kernel of each name for each."""
    kernels = kernels_in(module)
    if entry is not None:
        symbol = entry_symbol(module, entry)
        kernels = [kernel for kernel in kernels if name_of(kernel) == symbol]
    if len(kernels) < 2 or len(set(map(name_of, kernels))) > 1:
        return find_entry(module, entry)
    for kernel in kernels:
        verify_kernel(module, kernel)
    variants = {metadata_of(module, kernel).target: kernel for kernel in kernels}
    if len(variants) < len(kernels):
        lines = ", ".join(str(kernel.line) for kernel in kernels[:8])
        raise InputError(f"there are several kernels called {name_of(kernels[0])}, on lines {lines}: keep one")
    if target is None or target.name not in variants:
        raise InputError(f"the kernel is there for {', '.join(map(str, variants))}: choose one (--target)")
    return variants[target.name]


def _module_in(text: str, dumps: list[Dump], stage: str | int | None) -> Op:
    if stage is None and looks_like_llvm(text):
        return read_llvm(text)
    dump = dumps[-1] if stage is None else select_dump(dumps, stage)
    return read_mlir(dump.text, dump.line, dump.resources)
