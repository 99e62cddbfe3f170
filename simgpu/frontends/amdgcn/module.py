"""What a code object or a `.s` file gives the lifter."""

import re
from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, NamedTuple

from simgpu.errors import InputError
from simgpu.frontends.amdgcn.descriptor import Descriptor
from simgpu.frontends.amdgcn.instruction import Instruction
from simgpu.frontends.names import listed, symbol_called
from simgpu.frontends.source import Source
from simgpu.machine.targets import Target

# Where an image is loaded: below 2^47, since kernels mask pointers to 48 bits, and far from where a host allocates.
# Each address of a `Module` includes it.
IMAGE_BASE = 1 << 43
IMAGE_BASES = range(IMAGE_BASE, 2 * IMAGE_BASE, 1 << 31)  # for a program that loads several


class Segment(NamedTuple):
    address: int
    data: bytes  # with relocations applied, and zeros for .bss
    writable: bool = False
    executable: bool = False

    @property
    def addresses(self) -> range:
        return range(self.address, self.address + len(self.data))


class Symbol(NamedTuple):
    address: int
    size: int  # 0 if it is not known, as in most hand-written code
    is_function: bool


class Argument(NamedTuple):
    """An entry of the metadata's `.args`."""

    kind: str  # its `.value_kind`: global_buffer, by_value, dynamic_shared_pointer, hidden_block_count_x...
    offset: int
    size: int
    name: str | None = None
    type_name: str | None = None
    address_space: str | None = None
    read_only: bool = False

    @property
    def is_hidden(self) -> bool:
        return self.kind.startswith("hidden_")


@dataclass(frozen=True)
class Kernel:
    name: str
    entry: int  # the address of its code, before any skipping for preloaded arguments
    descriptor: Descriptor
    arguments: tuple[Argument, ...] | None = None  # None if the file has no metadata for it
    required_block: tuple[int, ...] | None = None
    max_threads: int | None = None
    metadata: Mapping[str, Any] = field(default_factory=dict)  # its whole entry of `amdhsa.kernels`


class Located(NamedTuple):
    instruction: Instruction
    line: int  # of the module's source


@dataclass
class Module(ABC):
    source: Source  # a binary's is its listing, whose `text` decodes everything: ask for single lines
    target: Target
    features: Mapping[str, bool]  # xnack and sramecc, where the file says on or off
    version: int  # of the code object: 4, 5 or 6
    segments: tuple[Segment, ...]
    symbols: Mapping[str, Symbol]
    kernels: Mapping[str, Kernel]

    @property
    @abstractmethod
    def producers(self) -> str:
        """What its `.ident` directives, or its `.comment` section, say made it."""

    @property
    def llvm_version(self) -> int | None:
        found = re.search(r"(?:clang|LLVM) version (\d{1,4})", self.producers)
        return int(found[1]) if found else None

    @abstractmethod
    def instruction_at(self, address: int, wave: int) -> Located:
        """Raises `InputError` if there is none. The wave's size decides how wide masks and some matrices are."""

    @abstractmethod
    def lines_of(self, kernel: Kernel) -> range:
        """From its label to its last instruction."""

    @cached_property
    def variables(self) -> dict[str, Symbol]:
        sized = {name: each for name, each in self.symbols.items() if each.size and not each.is_function}
        return {name: each for name, each in sized.items() if not name.endswith(".kd") and not name.startswith(".L")}

    def read(self, address: int, size: int) -> bytes:
        for segment in self.segments:
            start = address - segment.address
            if 0 <= start <= len(segment.data) - size:
                return segment.data[start : start + size]
        raise InputError(f"nothing is loaded at {(address - IMAGE_BASE) % IMAGE_BASES.step:#x}")


def find_kernel(modules: Sequence[Module], entry: str | None) -> tuple[Module, Kernel]:
    """Several code objects of a library may each have a copy of a template. The first one's counts."""
    homes = {name: module for module in reversed(modules) for name in module.kernels}
    if not homes:
        raise InputError(
            "it is machine code with no kernel descriptor to say how a wave starts. Give the compiler's whole file, or "
            "add an `.amdhsa_kernel NAME` block, and an `.amdgpu_metadata` block that lists the arguments"
        )
    if entry is None and len(homes) > 1:
        raise InputError(f"it has several kernels, so choose one (--entry): {listed(list(homes))}")
    name = next(iter(homes)) if entry is None else symbol_called(entry, homes)
    if name is None:
        raise InputError(f"it has no kernel called {entry!r:.80}, only {listed(list(homes))}")
    return homes[name], homes[name].kernels[name]
