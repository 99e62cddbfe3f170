"""A code object's sections, laid out in memory with their relocations applied. It need not have been linked."""

from typing import NamedTuple

from simgpu.errors import InputError
from simgpu.frontends.amdgcn.binary.elf import RELOCATION, SYMBOL, Elf, Section, damaged, string_at
from simgpu.frontends.amdgcn.module import IMAGE_BASE, Segment

MAX_BYTES = 2**30  # of code, constants and variables

_UNDEFINED, _RESERVED = 0, 0xFF00  # as a symbol's section; from the second on, its value is no address
_PAGE = 4096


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
    def __init__(self, elf: Elf) -> None:
        self._elf = elf
        self._is_linked = elf.header.e_type != "ET_REL"
        loaded = {index: section for index, section in enumerate(elf.sections) if section.is_loaded and section.size}
        self.sections = loaded if self._is_linked else _laid_out(loaded)
        self._end = max((section.address + section.size for section in self.sections.values()), default=0)
        if max(self._end, sum(section.size for section in loaded.values())) > MAX_BYTES:
            raise InputError(f"it claims more than {MAX_BYTES >> 30} GiB of code and data, which is the limit")
        tables = elf.of_type("SHT_SYMTAB") or elf.of_type("SHT_DYNSYM")
        self.symbols = [symbol for table in tables[:1] for symbol in self._symbols(table) if symbol.is_placed]

    def segments(self) -> tuple[Segment, ...]:
        """Neighbouring sections with the same rights make one, as a linker would have it."""
        memory = bytearray(self._end + -self._end % _PAGE)
        for section in self.sections.values():
            if section.type != "SHT_NOBITS":
                memory[section.address : section.address + section.size] = self._elf.contents(section)
        slots_at = len(memory)
        for table in self._elf.of_type("SHT_RELA"):
            if table.is_loaded if self._is_linked else table.info in self.sections:
                self._relocate(memory, table)
        spans: list[tuple[int, int, tuple[bool, bool]]] = []
        for section in sorted(self.sections.values(), key=lambda section: section.address):
            start, end, rights = section.address, section.address + section.size, (section.is_writable, section.is_code)
            if spans and start < spans[-1][1]:
                raise damaged(f"the section {section.name} overlaps another")
            if spans and spans[-1][2] == rights:
                start = spans.pop()[0]
            spans.append((start, end, rights))
        spans += [(slots_at, len(memory), (False, False))] * (len(memory) > slots_at)
        view = memoryview(memory)
        return tuple(Segment(IMAGE_BASE + start, bytes(view[start:end]), *rights) for start, end, rights in spans)

    def _symbols(self, table: Section) -> list[ElfSymbol]:
        names = self._elf.contents(self._elf.section(table.link))
        bases = {} if self._is_linked else {index: section.address for index, section in self.sections.items()}
        return [
            ElfSymbol(string_at(names, name), info & 15, section, value + bases.get(section, 0), size)
            for name, info, _, section, value, size in self._elf.table(table, SYMBOL).tolist()
        ]

    def _relocate(self, memory: bytearray, table: Section) -> None:
        symbols = self._symbols(self._elf.section(table.link)) if table.link else []
        base = 0 if self._is_linked else self.sections[table.info].address
        slots: dict[int, int] = {}
        for offset, type, index, addend in self._elf.table(table, RELOCATION).tolist():
            if not type:
                continue
            if type not in _RELOCATIONS:
                raise InputError(f"it has a relocation of type {type}, which is not read")
            kind, place = _RELOCATIONS[type], base + offset
            if place + kind.size > self._end or (index and index >= len(symbols)):
                raise damaged(f"a relocation of {table.name} is for a place or a symbol that does not exist")
            value = IMAGE_BASE if type == _RELATIVE64 else _value(symbols[index]) if index else 0
            if kind.to_slot:
                if value not in slots:
                    slots[value] = IMAGE_BASE + len(memory)
                    memory += (value % 2**64).to_bytes(8, "little")
                value = slots[value]
            value += addend - (IMAGE_BASE + place) * kind.is_relative - 4 * (type == _REL16)
            memory[place : place + kind.size] = ((value >> kind.shift) % 256**kind.size).to_bytes(kind.size, "little")


def _value(symbol: ElfSymbol) -> int:
    if symbol.section == _UNDEFINED or _RESERVED <= symbol.section != 0xFFF1:  # which is an absolute value
        raise InputError(f"it uses {symbol.name[:200]}, and does not define it; link it with the code that does")
    return symbol.address + IMAGE_BASE * (symbol.section < _RESERVED)


def _laid_out(sections: dict[int, Section]) -> dict[int, Section]:
    """Code comes first, so that its addresses are those that other tools list."""
    placed, address = {}, 0
    for index, section in sorted(sections.items(), key=lambda item: (not item[1].is_code, item[1].is_writable)):
        address += -address % max(section.alignment, 4)
        placed[index] = section._replace(address=address)
        address += section.size
    return placed
