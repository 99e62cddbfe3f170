"""Files of machine code: a code object, an offload bundle, or a HIP executable or library. Any may be gzip'd."""

import gzip
import os
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from typing import IO

from simgpu.errors import InputError
from simgpu.frontends.amdgcn.binary import bundles, elf
from simgpu.frontends.amdgcn.binary.code_object import CodeObject, processor_of
from simgpu.frontends.amdgcn.binary.elf import Elf, damaged
from simgpu.frontends.amdgcn.binary.listing import Listing
from simgpu.frontends.amdgcn.module import IMAGE_BASE
from simgpu.frontends.amdgcn.processors import not_for, only_target, runs_on, target_for
from simgpu.machine.targets import Target

MAGICS = (elf.MAGIC, bundles.MAGIC, bundles.COMPRESSED)


def modules_in(
    data: bytes, target: Target | None = None, name: str | None = None, base: int = IMAGE_BASE
) -> list[CodeObject]:
    """The code objects for one target, which may be left out if there is no choice. They share one listing."""
    modules: list[CodeObject] = []
    listing = Listing(name, lambda: (section for module in modules for section in module.code))
    with listing.named_in_errors():
        chosen, files = _files_for(data, target)
        modules += (CodeObject(file, chosen, listing, base) for file in files)
    return modules


def _files_for(data: bytes, target: Target | None) -> tuple[Target, list[Elf]]:
    if not data.startswith(MAGICS):
        raise InputError("it is not a code object, an offload bundle, or a HIP executable or library")
    if data.startswith(elf.MAGIC):
        file = Elf(data)
        if file.header.e_machine == "EM_AMDGPU":
            return target_for(processor_of(file), target), [file]
        data = _fat_binary(file)
    processors: dict[str, None] = {}
    files = []
    for bundle in bundles.bundles_in(data):
        processors |= dict.fromkeys(name.partition(":")[0] for name in bundle)
        wanted = target.name if target else next((name for each in processors for name in runs_on(each)), None)
        # As the runtime does by default: the chip's own code before generic code, and XNACK off.
        fitting = [name for name in bundle if wanted in runs_on(name.partition(":")[0])]
        if fitting:
            files.append(bytes(bundle[min(fitting, key=lambda name: ("generic" in name, "xnack+" in name))]))
    chosen = target or only_target(list(processors))
    if not files:
        raise not_for(chosen, list(processors))
    return chosen, [_bundled(file, chosen) for file in files]


def _fat_binary(file: Elf) -> bytes:
    for section in file.sections:
        if section.name == ".hip_fatbin" and section.type != "SHT_NOBITS" and section.size:
            return file.contents(section)
    if any(section.name.startswith((bundles.MAGIC.decode(), ".llvm.offloading")) for section in file.sections):
        raise InputError("its device code is not linked yet, as with -fgpu-rdc; give the executable or library")
    raise InputError("it is a program for the host, with no GPU code in it (it has no .hip_fatbin, or an empty one)")


def _bundled(data: bytes, target: Target) -> Elf:
    if not data.startswith(elf.MAGIC):
        raise InputError(f"its entry for {target.name} is not a code object; it may be bitcode, as with -fgpu-rdc")
    file = Elf(data)
    if file.header.e_machine != "EM_AMDGPU" or target.name not in runs_on(processor_of(file)):
        raise damaged(f"its entry for {target.name} holds code for something else")
    return file


def is_binary(path: str | os.PathLike[str]) -> bool:
    """Whether a file starts as machine code does. A pipe is not looked into, since that would use it up."""
    if not os.path.isfile(path):
        return False
    with _opened(path) as stream:
        return stream.read(len(bundles.MAGIC)).startswith(MAGICS)


def read_binary(path: str | os.PathLike[str], target: Target | None = None) -> list[CodeObject]:
    with _opened(path) as stream:
        chunks, size = [stream.read(len(bundles.MAGIC))], 0
        while chunks[0].startswith(MAGICS) and (chunk := stream.read(2**24)):
            chunks.append(chunk)
            if (size := size + len(chunk)) > bundles.MAX_BYTES:
                raise InputError(
                    f"it holds more than {bundles.MAX_BYTES >> 30} GiB, which is the limit", file=str(path)
                )
    data = b"".join(chunks)
    chunks.clear()
    return modules_in(data, target, "<stdin>" if path == "-" else os.fspath(path))


@contextmanager
def _opened(path: str | os.PathLike[str]) -> Iterator[IO[bytes] | gzip.GzipFile]:
    try:
        with open(0 if path == "-" else path, "rb", closefd=path != "-") as stream:
            yield gzip.GzipFile(fileobj=stream) if stream.peek(2).startswith(b"\x1f\x8b") else stream
    except (EOFError, zlib.error, gzip.BadGzipFile):
        raise InputError("its gzip data is damaged or cut short", file=os.fspath(path)) from None
    except OSError as error:
        raise InputError(f"cannot read it: {error.strerror or error}", file=os.fspath(path)) from None
