"""Finds the LLVM IR and the machine code that a compiler has left in a folder or a log."""

import json
import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from functools import cache, partial
from pathlib import Path
from typing import Any

from simgpu.errors import InputError
from simgpu.frontends.source import Source
from simgpu.ir.dumps import Dump
from simgpu.runtime.executable import Executable
from simgpu.runtime.loading import executable_at, executable_in
from simgpu.verify.compiled import Compiled

# Triton's and IREE's, in the order in which they are made.
_KINDS = ((".llir", ".optimized.ll"), (".amdgcn", ".rocmasm"), (".hsaco",))
_BINARY = re.compile(r'hal\.executable\.binary [^\n]{0,200}?data = dense<"0x((?:[0-9A-Fa-f]{2})*+)"')
_TRITONS_ASSEMBLY = re.compile(r"// -----// AMDGCN Dump //----- //\n(.*?\.end_amdgpu_metadata)", re.DOTALL)
_ELF = re.compile(rb"\x7fELF\x02\x01\x01\x40")  # of 64 bits, for amdhsa


def files_in(folder: str, entry: str | None) -> list[str]:
    """Those of one kernel. Triton gives each compilation a folder of its own, which may be one level down."""
    own = list(_files(Path(folder)))
    kinds = own if any(own) else list(_files(Path(folder), "*/"))
    if not any(kinds):
        raise InputError("it holds no LLVM IR or machine code of Triton's or IREE's", file=folder)
    if entry and max(map(len, kinds)) > 1:
        stems = {_stem(path) for path in next(filter(None, kinds)) if _holds(path, entry)}
        kinds = [[path for path in paths if _stem(path) in stems] for paths in kinds]
        if not stems:
            raise InputError(f"it holds no kernel called {entry!r:.80}", file=folder)
    if len(most := max(kinds, key=len)) > 1:
        listed = ", ".join(str(path.relative_to(folder)) for path in most[:8]) + ", ..." * (len(most) > 8)
        raise InputError(f"it holds several kernels: choose an entry, or give one's own files: {listed}", file=folder)
    return [str(path) for paths in kinds for path in paths]


def _files(folder: Path, within: str = "") -> Iterator[list[Path]]:
    for suffixes in _KINDS:
        yield sorted(path for suffix in suffixes for path in folder.glob(f"{within}*{suffix}") if path.is_file())


def _stem(path: Path) -> Path:
    return path.with_name(path.stem.removesuffix(".optimized"))


def _holds(path: Path, entry: str) -> bool:
    return re.search(rb'[@\0\s"]%b(?:\.kd\b|"?\()' % re.escape(entry.encode()), path.read_bytes()) is not None


def tritons_record(file: str) -> dict[str, Any]:
    """What Triton's cache says of the launch. Its dump folder says nothing."""
    with suppress(OSError, ValueError, RecursionError):
        path = Path(file).with_suffix(".json")
        record = json.loads(path.read_bytes()) if path.is_file() else None
        if isinstance(record, dict):
            return record
    return {}


def stages_in(paths: Sequence[str], target: str | None, entry: str | None) -> list[Compiled]:
    """Of files and folders."""
    files = [file for path in paths for file in (files_in(path, entry) if Path(path).is_dir() else [path])]
    return [Compiled(file, cache(partial(executable_at, file, target, entry, None))) for file in files]


class LoggedCode:
    """The code objects that IREE prints once it has serialized them, or the assembly that Triton prints."""

    def __init__(self, source: Source, dumps: Sequence[Dump]) -> None:
        self._source = source
        serialized = [dump for dump in dumps if "Serialize" in dump.pass_name and not dump.before]
        digits = {found[1] for dump in serialized for found in _BINARY.finditer(dump.log, *dump.span)}
        binaries = map(bytes.fromhex, sorted(digits))
        self._objects = [data[found.start() :] for data in binaries for found in _ELF.finditer(data)]
        self._assemblies = [] if serialized else list(_TRITONS_ASSEMBLY.finditer(source.text))

    def __call__(self, target: str, name: str) -> list[Compiled]:
        objects = [data for data in self._objects if f"\0{name}.kd\0".encode() in data]
        texts = [found for found in self._assemblies if f".amdhsa_kernel {name}\n" in found[1]]
        loaders = [partial(_of_object, data, target, name) for data in objects]
        loaders += [partial(self._of_assembly, found, target, name) for found in texts[-1:]]
        return [Compiled("machine code", load) for load in loaders[:1]]

    def _of_assembly(self, found: re.Match[str], target: str, name: str) -> Executable:
        """Its lines keep their numbers in the log."""
        text = "\n" * self._source.text.count("\n", 0, found.start(1)) + found[1]
        return executable_in(Source(self._source.name, text), target, name, None)


def _of_object(data: bytes, target: str, name: str) -> Executable:
    from simgpu.frontends.amdgcn.binary.files import modules_in
    from simgpu.frontends.amdgcn.loading import kernel_in
    from simgpu.machine.targets import find_target

    return Executable(kernel_in(modules_in(data, find_target(target)), name, None))
