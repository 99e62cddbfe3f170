"""A code object, of version 4 to 6, as a module."""

from bisect import bisect_right
from collections.abc import Iterator, Mapping
from functools import cached_property

import msgpack

from simgpu.errors import InputError
from simgpu.frontends.amdgcn import descriptor
from simgpu.frontends.amdgcn.binary.dwarf import Dwarf
from simgpu.frontends.amdgcn.binary.elf import Elf, damaged
from simgpu.frontends.amdgcn.binary.image import Image
from simgpu.frontends.amdgcn.binary.listing import Listing, SectionListing
from simgpu.frontends.amdgcn.decoder import decode
from simgpu.frontends.amdgcn.metadata import Entry, kernel_entries, kernel_of
from simgpu.frontends.amdgcn.module import IMAGE_BASE, Kernel, Located, Module, Symbol
from simgpu.machine import isa
from simgpu.machine.targets import Target
from simgpu.positions import Frames

_AMDHSA = 64  # as the ELF header's OS ABI
_METADATA = b"AMDGPU", 32  # its note's owner and type
_FEATURES = {"xnack": 8, "sramecc": 10}  # the two bits of each in e_flags, which hold 2 for off and 3 for on


def processor_of(elf: Elf) -> str:
    """What the code object was built for, which may be a generic target or one that is not modelled."""
    machine = elf.header.e_flags & 0xFF
    for name, number in isa.read("code-objects")["machines"].items():
        if number == machine:
            return name
    documents = [document for document in _metadata(elf) if isinstance(document, dict)]
    stated = str(documents[0].get("amdhsa.target", "")) if documents else ""
    _, gfx, name = stated.partition(":")[0].partition("-gfx")
    return (
        f"gfx{name[:20]}"
        if gfx and f"gfx{name}" not in isa.read("code-objects")["machines"]
        else f"machine {machine:#x}"
    )


def _metadata(elf: Elf) -> Iterator[object]:
    for owner, type, contents in elf.notes():
        if (owner, type) == _METADATA:
            try:
                yield msgpack.unpackb(contents, unicode_errors="replace")
            except (ValueError, TypeError):
                raise damaged("its metadata is not valid MessagePack") from None


class CodeObject(Module):
    source: Listing

    def __init__(self, elf: Elf, target: Target, listing: Listing, base: int = IMAGE_BASE) -> None:
        (system, version), flags = elf.data[7:9], elf.header.e_flags
        if system != _AMDHSA:
            raise InputError("it is a code object for a graphics driver, and only those for amdhsa are read")
        version += 2
        if version not in (4, 5, 6):
            raise InputError(f"it is a code object of version {version}, and versions 4 to 6 are read")
        self.elf, self.base, self._image = elf, base, Image(elf, base)
        features = {name: bool(flags >> low & 1) for name, low in _FEATURES.items() if flags >> low & 2}
        symbols = {
            each.name: Symbol(self.base + each.address, each.size, each.is_function) for each in self._image.symbols
        }
        super().__init__(listing, target, features, version, self._image.segments(), symbols, _Kernels(self, symbols))

    @property
    def producers(self) -> str:
        comments = (self.elf.contents(each) for each in self.elf.sections if each.name == ".comment")
        return b"".join(comments).decode(errors="replace")

    def instruction_at(self, address: int, wave: int) -> Located:
        line = self._line_of(address)
        segment = next(segment for segment in self.segments if address in segment.addresses)
        try:
            return Located(decode(segment.data, self.target, wave, address - segment.address), line)
        except InputError as error:
            raise InputError(error.cause, line) from None

    def lines_of(self, kernel: Kernel) -> range:
        first = self._line_of(kernel.entry)
        section_end = self.base + self._section_at(kernel.entry).addresses.stop
        functions = [each for each in self.symbols.values() if each.is_function and each.address >= kernel.entry]
        ends = [each.address + each.size if each.address == kernel.entry else each.address for each in functions]
        return range(
            first - 1, self._line_of(min([section_end, *(end for end in ends if end > kernel.entry + 3)]) - 4 & ~3) + 1
        )

    def _line_of(self, address: int) -> int:
        section = self._section_at(address)
        return self._first_lines[section] + section.line_of(address - self.base)

    def _section_at(self, address: int) -> SectionListing:
        for section in self.code:
            if address - self.base in section.addresses[::4]:
                return section
        raise InputError(f"there is no instruction at {address - self.base:#x}")

    @cached_property
    def _first_lines(self) -> dict[SectionListing, int]:
        return self.source.first_lines(self.code)

    @cached_property
    def code(self) -> list[SectionListing]:
        symbols: dict[int, list] = {index: [] for index in self._image.sections}
        for symbol in self._image.symbols:
            symbols.get(symbol.section, []).append(symbol)
        return [
            SectionListing(
                each.name,
                each.address,
                self.elf.contents(each),
                symbols[index],
                self.target,
                self._wave_at,
                self._frames_at,
            )
            for index, each in sorted(self._image.sections.items())
            if each.is_code and each.size >= 4 and each.type != "SHT_NOBITS"
        ]

    def _frames_at(self, address: int) -> Frames:
        return self._dwarf.frames_at(address) if self._dwarf else ()

    @cached_property
    def _dwarf(self) -> Dwarf | None:
        return Dwarf(self._image) if any(each.name == ".debug_line" for each in self.elf.sections) else None

    def _wave_at(self, address: int) -> int:
        """That of the kernel there, or of the nearest: a function does not say."""
        entries, waves = self._waves
        return waves[max(bisect_right(entries, self.base + address) - 1, 0)] if waves else self.target.default_wave

    @cached_property
    def _waves(self) -> tuple[list[int], list[int]]:
        if len(self.target.wave_sizes) == 1:
            return [], []
        kernels = sorted((entry, each.wave) for entry, each in map(self.entry_and_descriptor, self.kernels))
        return [entry for entry, _ in kernels], [wave for _, wave in kernels]

    def entry_and_descriptor(self, kernel: str) -> tuple[int, descriptor.Descriptor]:
        address = self.symbols[f"{kernel}.kd"].address
        try:
            found = descriptor.Descriptor.unpack(self.read(address, descriptor.SIZE))
        except InputError:
            raise damaged(f"the descriptor of {kernel[:200]} lies outside its sections") from None
        return address + found.entry_offset, found


class _Kernels(Mapping[str, Kernel]):
    """Each is read when it is asked for."""

    def __init__(self, module: CodeObject, symbols: Mapping[str, Symbol]) -> None:
        self._module = module
        self._names = dict.fromkeys(name.removesuffix(".kd") for name in symbols if name.endswith(".kd"))

    def __iter__(self) -> Iterator[str]:
        return iter(self._names)

    def __len__(self) -> int:
        return len(self._names)

    def __contains__(self, name: object) -> bool:
        return name in self._names

    def __getitem__(self, name: str) -> Kernel:
        return kernel_of(name, *self._module.entry_and_descriptor(name), self._entries.get(name))

    @cached_property
    def _entries(self) -> dict[str, Entry]:
        """Objects that are linked together keep a note each."""
        documents = _metadata(self._module.elf)
        return {name: entry for document in documents for name, entry in kernel_entries(document).items()}
