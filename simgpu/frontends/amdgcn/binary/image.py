"""A code object's sections, laid out in memory with their relocations applied. It need not have been linked."""

import zlib
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from simgpu.errors import InputError
from simgpu.frontends.amdgcn.binary.elf import RELOCATION, SYMBOL, Elf, Section, damaged, string_at
from simgpu.frontends.amdgcn.module import IMAGE_BASE, Segment

MAX_BYTES = 2**30  # of code, constants and variables

_UNDEFINED, _RESERVED = 0, 0xFF00  # as a symbol's section; from the second on, its value is no address
_COMPRESSED = 0x800  # among a section's flags
_PAGE, _LARGE = 4096, 2**20


class _Relocation(NamedTuple):
    size: int
    shift: int = 0
    is_relative: bool = False  # to its own address
    to_slot: bool = False  # not to the symbol, but to a slot that holds its address


_ABS64, _RELATIVE64, _REL16 = 3, 13, 14
_RELOCATIONS = {
    1: _Relocation(4),  # R_AMDGPU_ABS32_LO
    2: _Relocation(4, 32),  # ABS32_HI
    _ABS64: _Relocation(8),
    4: _Relocation(4, 0, True),  # REL32
    5: _Relocation(8, 0, True),  # REL64
    6: _Relocation(4),  # ABS32
    7: _Relocation(4, 0, True, True),  # GOTPCREL
    8: _Relocation(4, 0, True, True),  # GOTPCREL32_LO
    9: _Relocation(4, 32, True, True),  # GOTPCREL32_HI
    10: _Relocation(4, 0, True),  # REL32_LO
    11: _Relocation(4, 32, True),  # REL32_HI
    _RELATIVE64: _Relocation(8),
    _REL16: _Relocation(2, 2, True),  # a branch
}


class ElfSymbol(NamedTuple):
    name: str
    type: int
    section: int
    address: int
    size: int

    @property
    def is_function(self) -> bool:
        return self.type == 2

    @property
    def is_label(self) -> bool:
        return self.type == 0

    @property
    def is_placed(self) -> bool:
        """Whether it names a place in a section. Types from 3 on name sections and files."""
        return _UNDEFINED < self.section < _RESERVED and self.type < 3 and bool(self.name)


class Image:
    def __init__(self, elf: Elf, base: int = IMAGE_BASE) -> None:
        self._elf, self.base = elf, base
        self.is_linked = elf.header.e_type != "ET_REL"
        loaded = {index: section for index, section in enumerate(elf.sections) if section.is_loaded and section.size}
        self.sections = loaded if self.is_linked else _laid_out(loaded)
        self._end = max((section.address + section.size for section in self.sections.values()), default=0)
        if max(self._end, sum(section.size for section in loaded.values())) > MAX_BYTES:
            raise InputError(f"it claims more than {MAX_BYTES >> 30} GiB of code and data, which is the limit")
        tables = elf.of_type("SHT_SYMTAB") or elf.of_type("SHT_DYNSYM")
        self.symbols = [symbol for table in tables[:1] for symbol in self._symbols(table) if symbol.is_placed]

    def segments(self) -> tuple[Segment, ...]:
        """Neighbouring sections with the same rights make one, as a linker would have it."""
        memory, slots = np.zeros(self._end, np.uint8).data, dict[int, int]()  # pages never written cost nothing
        for section in self.sections.values():
            if section.type != "SHT_NOBITS":
                memory[section.address : section.address + section.size] = self._elf.contents(section)
        for table in self._elf.of_type("SHT_RELA"):
            if table.is_loaded if self.is_linked else table.info in self.sections:
                self._relocate(memory, table, slots)
        segments = []
        for run in self._runs():
            start, end = run[0].address, run[-1].address + run[-1].size
            data = bytes(end - start) if _is_large_and_blank(run[0]) else bytes(memory[start:end])
            segments.append(Segment(self.base + start, data, run[0].is_writable, run[0].is_code))
        if slots:
            segments.append(Segment(min(slots.values()), np.array(list(slots), "<u8").tobytes()))
        return tuple(segments)

    def debug_section(self, name: str) -> bytes:
        """Relocated to the addresses of the listing. It is empty if there is none."""
        for index, section in enumerate(self._elf.sections):
            if section.name == name:
                data = bytearray(
                    _inflated(self._elf.contents(section))
                    if section.flags & _COMPRESSED
                    else self._elf.contents(section)
                )
                for table in self._elf.of_type("SHT_RELA"):
                    if table.info == index and not self.is_linked:
                        symbols = self._symbols(self._elf.section(table.link))
                        for place, type, symbol, addend in self._elf.table(table, RELOCATION).tolist():
                            size = _RELOCATIONS[type].size
                            data[place : place + size] = (symbols[symbol].address + addend).to_bytes(size, "little")
                return bytes(data)
        return b""

    def _runs(self) -> list[list[Section]]:
        ordered = sorted(self.sections.values(), key=lambda section: section.address)
        runs = [ordered[:1]] if ordered else []
        for last, section in pairwise(ordered):
            gap = section.address - last.address - last.size
            if gap < 0:
                raise damaged(f"the section {section.name} overlaps another")
            is_alike = (last.is_writable, last.is_code) == (section.is_writable, section.is_code)
            if is_alike and gap < _LARGE and not (_is_large_and_blank(last) or _is_large_and_blank(section)):
                runs[-1].append(section)
            else:
                runs.append([section])
        return runs

    def _symbols(self, table: Section) -> list[ElfSymbol]:
        names = self._elf.contents(self._elf.section(table.link))
        bases = {} if self.is_linked else {index: section.address for index, section in self.sections.items()}
        return [
            ElfSymbol(string_at(names, name), info & 15, section, value + bases.get(section, 0), size)
            for name, info, _, section, value, size in self._elf.table(table, SYMBOL).tolist()
        ]

    def _relocate(self, memory: memoryview, table: Section, slots: dict[int, int]) -> None:
        symbols = self._symbols(self._elf.section(table.link)) if table.link else []
        base = 0 if self.is_linked else self.sections[table.info].address
        for offset, type, index, addend in self._elf.table(table, RELOCATION).tolist():
            if not type:
                continue
            if type not in _RELOCATIONS:
                raise InputError(f"it has a relocation of type {type}, which is not read")
            kind, place = _RELOCATIONS[type], base + offset
            if place + kind.size > self._end or (index and index >= len(symbols)):
                raise damaged(f"a relocation of {table.name} is for a place or a symbol that does not exist")
            value = self.base if type == _RELATIVE64 else _value(symbols[index], self.base) if index else 0
            if kind.to_slot:
                value = slots.setdefault(value % 2**64, self.base + self._end + -self._end % _PAGE + 8 * len(slots))
            value += addend - (self.base + place) * kind.is_relative - 4 * (type == _REL16)
            memory[place : place + kind.size] = ((value >> kind.shift) % 256**kind.size).to_bytes(kind.size, "little")


def _inflated(section: bytes) -> bytes:
    """A header of 24 bytes says how it is compressed."""
    if section[0] == 1:
        return zlib.decompressobj().decompress(section[24:], MAX_BYTES)
    from zstandard import ZstdDecompressor

    return ZstdDecompressor().stream_reader(section[24:]).read(min(int.from_bytes(section[8:16], "little"), MAX_BYTES))


def _is_large_and_blank(section: Section) -> bool:
    return section.type == "SHT_NOBITS" and section.size >= _LARGE


def _value(symbol: ElfSymbol, base: int) -> int:
    if symbol.section == _UNDEFINED or _RESERVED <= symbol.section != 0xFFF1:  # which is an absolute value
        raise InputError(f"it uses {symbol.name[:200]}, and does not define it; link it with the code that does")
    return symbol.address + base * (symbol.section < _RESERVED)


def _laid_out(sections: dict[int, Section]) -> dict[int, Section]:
    """Code comes first, so that its addresses are those that other tools list."""
    placed, address = {}, 0
    for index, section in sorted(sections.items(), key=lambda item: (not item[1].is_code, item[1].is_writable)):
        address += -address % max(section.alignment, 4)
        placed[index] = section._replace(address=address)
        address += section.size
    return placed
