"""From a file or a string to a kernel."""

import os
import re

from simgpu.api.entries import find_entry, kernels_in, name_of
from simgpu.api.executable import Executable, Source
from simgpu.api.kernel import Kernel
from simgpu.api.logs import Log
from simgpu.api.stated import stated_in
from simgpu.errors import InputError
from simgpu.ir.core import Op
from simgpu.ir.dumps import Dump, select_dump, split_dumps
from simgpu.ir.llvm import looks_like_llvm, read_llvm
from simgpu.ir.mlir import read_mlir
from simgpu.ir.source import plain_lines, read_text
from simgpu.machine.targets import Target, find_target


def load(
    path: str | os.PathLike[str], *, target: str | None = None, entry: str | None = None, stage: str | int | None = None
) -> Kernel:
    """Reads a kernel from MLIR, LLVM IR or a pass log, gzip'd or not.

    `target` is needed unless the file names one. `entry` picks a function, and `stage` a dump by pass name or number.
    """
    return Kernel(executable_of(source_at(path), target, entry, stage))


def parse(text: str, *, target: str | None = None, entry: str | None = None, stage: str | int | None = None) -> Kernel:
    """As `load`, from a string."""
    if not isinstance(text, str):
        raise InputError(f"parse takes a str, not {type(text).__name__}; load takes a path")
    return Kernel(executable_of(Source(None, plain_lines(text)), target, entry, stage))


def source_at(path: str | os.PathLike[str]) -> Source:
    if not isinstance(path, str | os.PathLike) or re.search("[\n\0]", str(path)):
        raise InputError(f"{path!r:.60} is not a path; simgpu.parse takes the IR itself")
    return Source("<stdin>" if path == "-" else os.fspath(path), read_text(path))


def executable_of(source: Source, target: str | None, entry: str | None, stage: str | int | None) -> Executable:
    chosen = None if target is None else find_target(target)
    with source.named_in_errors():
        dumps = split_dumps(source.text)
        if len(dumps) > 1 and (log := Log(source, dumps)).functions:
            return log.executable(log.version(entry, stage), chosen)
        module = _module_in(source.text, dumps, stage)
        function = _entry_for(module, entry, chosen)
        stated = stated_in(module, function)
        if chosen is None and stated.target is None:
            raise InputError("the file names no target, and none is ever guessed: give one (--target)")
        return Executable(source, module, function, chosen or find_target(str(stated.target)), stated)


def _entry_for(module: Op, entry: str | None, target: Target | None) -> Op:
    """A file that was compiled for several targets has a kernel of each name for each."""
    kernels = kernels_in(module)
    if entry is not None:
        kernels = [kernel for kernel in kernels if name_of(kernel) == entry.lstrip("@")]
    if len(kernels) < 2 or len(set(map(name_of, kernels))) > 1:
        return find_entry(module, entry)
    variants = {stated_in(module, kernel).target: kernel for kernel in kernels}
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
    return read_mlir(dump.text, dump.line)
