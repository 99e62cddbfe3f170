"""Links one relocatable ELF object into a shared object, so that no linker has to be installed.

Each address equals its offset in the file, but for the zeros at the end. Sections that are not loaded are dropped.
"""

import struct
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

_HEADER = struct.Struct("<16sHHIQQQIHHHHHH")
_SEGMENT, _SECTION = struct.Struct("<IIQQQQQQ"), struct.Struct("<IIQQQQIIQQ")
_SYMBOL, _RELA, _VERSION = struct.Struct("<IBBHQQ"), struct.Struct("<QIIq"), struct.Struct("<HHHHIIIII")
_PAGE = 4096

# The ELF specification's numbers, by its names.
_ET_DYN = 3
_PROGBITS, _SYMTAB, _STRTAB, _SHT_RELA, _HASH, _DYNAMIC, _NOTE, _NOBITS, _DYNSYM = 1, 2, 3, 4, 5, 6, 7, 8, 11
_VERDEF, _VERSYM = 0x6FFFFFFD, 0x6FFFFFFF
_WRITE, _ALLOC, _EXECUTE = 1, 2, 4
_PT_LOAD, _PT_DYNAMIC, _PT_NOTE, _PT_GNU_STACK = 1, 2, 4, 0x6474E551
_PERMISSIONS = {0: 4, _EXECUTE: 5, _WRITE: 6}  # of a segment, by its sections' flags
_SHN_ABS, _STV_HIDDEN = 0xFFF1, 2
DT_NEEDED, DT_INIT, DT_FINI, DT_SONAME, DT_FLAGS_1 = 1, 12, 13, 14, 0x6FFFFFFB
_DT_HASH, _DT_STRTAB, _DT_SYMTAB, _DT_RELA, _DT_RELASZ, _DT_RELAENT, _DT_STRSZ, _DT_SYMENT = range(4, 12)
_DT_VERSYM, _DT_VERDEF, _DT_VERDEFNUM = 0x6FFFFFF0, 0x6FFFFFFC, 0x6FFFFFFD


class Relative(NamedTuple):
    """A relocation that gives a distance from its own place."""

    size: int = 4
    shift: int = 0
    to_slot: bool = False  # not to the symbol, but to a slot of the GOT that holds its address


class Machine(NamedTuple):
    """Its types of relocation."""

    distances: Mapping[int, Relative]
    absolute: int  # a symbol's 64-bit address
    rebased: int  # the object's own address, plus an addend


@dataclass(eq=False)
class _Section:
    name: str
    type: int
    flags: int
    data: bytearray
    alignment: int = 8
    entry_size: int = 0
    link: "_Section | None" = None
    info: int = 0
    address: int = 0


@dataclass(eq=False)
class _Symbol:
    name: str
    info: int
    visibility: int
    section: _Section | None
    value: int
    size: int
    is_defined: bool

    @property
    def address(self) -> int:
        return self.value + (self.section.address if self.section else 0)


class _Relocation(NamedTuple):
    section: _Section
    offset: int
    type: int
    symbol: _Symbol
    addend: int


@dataclass
class _Strings:
    data: bytearray = field(default_factory=lambda: bytearray(1))
    _offsets: dict[str, int] = field(default_factory=dict)

    def __getitem__(self, text: str) -> int:
        if text not in self._offsets:
            self._offsets[text] = len(self.data)
            self.data += text.encode() + b"\0"
        return self._offsets[text]


def link(
    data: bytes,
    machine: Machine,
    tags: Sequence[tuple[int, int | str]] = (),
    versions: Mapping[str, str] | None = None,
) -> bytes:
    """The object must be a compiler's, since nothing in it is checked. Its undefined symbols are left to the loader.

    `tags` add to the dynamic section: `DT_INIT` and `DT_FINI` name symbols, and other text stays text. `versions` are
    those of the exported symbols, by name.
    """
    header = list(_HEADER.unpack_from(data))
    sections, symbols, relocations = _read(data, header)
    shared = [each for each in symbols if each.info >> 4 and each.visibility != _STV_HIDDEN]
    got, slots = _Section(".got", _PROGBITS, _ALLOC | _WRITE, bytearray()), dict[_Symbol, _Symbol]()
    distances = [each for each in relocations if each.type != machine.absolute]
    addresses = [each for each in relocations if each.type == machine.absolute]
    for symbol in dict.fromkeys(each.symbol for each in distances if machine.distances[each.type].to_slot):
        slots[symbol] = _Symbol("", 0, 0, got, len(got.data), 8, True)
        addresses.append(_Relocation(got, len(got.data), machine.absolute, symbol, 0))
        got.data += bytes(8)

    tables = _Tables(shared, len(addresses), tags, versions or {})
    sections = sorted([*tables.sections, got, *sections], key=lambda each: (_access(each), each.type == _NOBITS))
    sections = [each for each in sections if each.data or any(symbol.section is each for symbol in shared)]
    segments = _lay_out(sections)
    for section, offset, type, symbol, addend in distances:
        size, shift, to_slot = machine.distances[type]
        distance = (slots[symbol] if to_slot else symbol).address + addend - section.address - offset
        section.data[offset : offset + size] = ((distance >> shift) % 256**size).to_bytes(size, "little")
    tables.fill(sections, symbols, addresses, machine)
    return _written(header, segments, sections)


def _read(data: bytes, header: list) -> tuple[list[_Section], list[_Symbol], list[_Relocation]]:
    headers = list(_SECTION.iter_unpack(data[header[6] :][: header[12] * _SECTION.size]))
    contents = [bytes(size) if type == _NOBITS else data[at : at + size] for _, type, _, _, at, size, *_ in headers]

    def text(table: int, offset: int) -> str:
        return contents[table][offset : contents[table].index(0, offset)].decode()

    sections = {
        index: _Section(text(header[13], name), type, flags & 7, bytearray(contents[index]), max(alignment, 1))
        for index, (name, type, flags, *_, alignment, _) in enumerate(headers)
        if flags & _ALLOC
    }
    table = next(index for index, each in enumerate(headers) if each[1] == _SYMTAB)
    symbols = [
        _Symbol(text(headers[table][6], name), info, other, sections.get(home), value, size, bool(home))
        for name, info, other, home, value, size in _SYMBOL.iter_unpack(contents[table])
    ]
    relocations = [
        _Relocation(sections[each[7]], offset, type, symbols[symbol], addend)
        for index, each in enumerate(headers)
        if each[1] == _SHT_RELA and each[7] in sections
        for offset, type, symbol, addend in _RELA.iter_unpack(contents[index])
    ]
    return list(sections.values()), symbols, relocations


class _Tables:
    """What the loader reads. Each has its size at once, and its contents once the addresses are known."""

    def __init__(
        self,
        shared: list[_Symbol],
        relocations: int,
        tags: Sequence[tuple[int, int | str]],
        versions: Mapping[str, str],
    ) -> None:
        self._shared, self._strings = shared, _Strings()
        self._tags = [
            (tag, self._strings[value] if isinstance(value, str) and tag not in (DT_INIT, DT_FINI) else value)
            for tag, value in tags
        ]
        for symbol in shared:
            self._strings[symbol.name]
        names = _Section(".dynstr", _STRTAB, _ALLOC, self._strings.data)
        size = _SYMBOL.size * (len(shared) + 1)
        self._symbols = _Section(".dynsym", _DYNSYM, _ALLOC, bytearray(size), 8, _SYMBOL.size, names, 1)
        size = _RELA.size * relocations
        self._relocations = _Section(".rela.dyn", _SHT_RELA, _ALLOC, bytearray(size), 8, _RELA.size, self._symbols)
        hashes = _Section(".hash", _HASH, _ALLOC, _hash_table(shared), 4, 4, self._symbols)
        self._located = {_DT_SYMTAB: self._symbols, _DT_STRTAB: names, _DT_HASH: hashes}
        if versions:
            self._add_versions(versions, str(dict(tags).get(DT_SONAME, "")), names)
        if relocations:
            self._located[_DT_RELA] = self._relocations
            self._tags += [(_DT_RELASZ, size), (_DT_RELAENT, _RELA.size)]
        self._tags += [(_DT_STRSZ, len(names.data)), (_DT_SYMENT, _SYMBOL.size), (0, 0)]
        size = 16 * (len(self._located) + len(self._tags))
        self._dynamic = _Section(".dynamic", _DYNAMIC, _ALLOC | _WRITE, bytearray(size), 8, 16, names)
        self.sections = [*self._located.values(), self._dynamic]

    def _add_versions(self, versions: Mapping[str, str], base: str, names: _Section) -> None:
        numbers = {name: number for number, name in enumerate(dict.fromkeys([base, *versions.values()]), 1)}
        definitions = bytearray()
        for name, number in numbers.items():
            following = _VERSION.size * (number < len(numbers))
            definitions += _VERSION.pack(1, number == 1, number, 1, _hash(name), 20, following, self._strings[name], 0)
        own = [numbers[versions.get(symbol.name, base)] for symbol in self._shared]
        table = bytearray(struct.pack(f"<2x{len(own)}H", *own))
        self._located[_DT_VERSYM] = _Section(".gnu.version", _VERSYM, _ALLOC, table, 2, 2, self._symbols)
        self._located[_DT_VERDEF] = _Section(".gnu.version_d", _VERDEF, _ALLOC, definitions, 4, 0, names, len(numbers))
        self._tags.append((_DT_VERDEFNUM, len(numbers)))

    def fill(
        self, sections: list[_Section], symbols: list[_Symbol], addresses: list[_Relocation], machine: Machine
    ) -> None:
        for number, each in enumerate(self._shared, 1):
            home = sections.index(each.section) + 1 if each.section else _SHN_ABS * each.is_defined
            fields = self._strings[each.name], each.info, each.visibility, home, each.address, each.size
            _SYMBOL.pack_into(self._symbols.data, number * _SYMBOL.size, *fields)
        for number, (section, offset, _, symbol, addend) in enumerate(addresses):
            if symbol.is_defined:
                rest = machine.rebased, 0, symbol.address + addend
            else:
                rest = machine.absolute, self._shared.index(symbol) + 1, addend
            _RELA.pack_into(self._relocations.data, number * _RELA.size, section.address + offset, *rest)
        by_name = {symbol.name: symbol.address for symbol in symbols}
        tags = [(tag, section.address) for tag, section in self._located.items()]
        tags += [(tag, by_name[value] if isinstance(value, str) else value) for tag, value in self._tags]
        self._dynamic.data[:] = b"".join(struct.pack("<qQ", *each) for each in tags)


def _hash_table(symbols: list[_Symbol]) -> bytearray:
    buckets, chains = [0] * (len(symbols) + 1), [0]
    for number, symbol in enumerate(symbols, 1):
        bucket = _hash(symbol.name) % len(buckets)
        chains.append(buckets[bucket])
        buckets[bucket] = number
    return bytearray(struct.pack(f"<{2 + 2 * len(chains)}I", len(buckets), len(chains), *buckets, *chains))


def _hash(name: str) -> int:
    value = 0
    for octet in name.encode():
        value = (value << 4) + octet
        value = (value ^ value >> 24 & 0xF0) & 0x0FFFFFFF
    return value


def _access(section: _Section) -> int:
    """Sorts sections into constants, code and data."""
    return list(_PERMISSIONS).index(section.flags & ~_ALLOC)


def _lay_out(sections: list[_Section]) -> list[bytes]:
    """Gives each its address. Returns the program headers."""

    def segment(type: int, members: list[_Section], start: int, alignment: int) -> bytes:
        ends = [(each.address + len(each.data), each.type) for each in members]
        stored = max([start, *(end for end, kind in ends if kind != _NOBITS)]) - start
        permissions = _PERMISSIONS[members[0].flags & ~_ALLOC]
        return _SEGMENT.pack(type, permissions, start, start, start, stored, ends[-1][0] - start, alignment)

    kinds = {_DYNAMIC: _PT_DYNAMIC, _NOTE: _PT_NOTE}
    groups = [group for access in range(3) if (group := [each for each in sections if _access(each) == access])]
    special = [each for each in sections if each.type in kinds]
    address, segments = _HEADER.size + _SEGMENT.size * (len(groups) + len(special) + 1), list[bytes]()
    for group in groups:
        start = address + -address % _PAGE if segments else 0
        address = max(address, start)
        for section in group:
            section.address = address + -address % section.alignment
            address = section.address + len(section.data)
        segments.append(segment(_PT_LOAD, group, start, _PAGE))
    segments += [segment(kinds[each.type], [each], each.address, each.alignment) for each in special]
    return [*segments, _SEGMENT.pack(_PT_GNU_STACK, _PERMISSIONS[_WRITE], 0, 0, 0, 0, 0, 0)]


def _written(header: list, segments: list[bytes], sections: list[_Section]) -> bytes:
    file, names, headers = bytearray(_HEADER.size) + b"".join(segments), _Strings(), [bytes(_SECTION.size)]
    for each in sections:
        if each.type != _NOBITS:
            file += bytes(each.address - len(file)) + each.data
        link = sections.index(each.link) + 1 if each.link else 0
        place = each.address, min(each.address, len(file)), len(each.data)
        rest = link, each.info, each.alignment, each.entry_size
        headers.append(_SECTION.pack(names[each.name], each.type, each.flags, *place, *rest))
    headers.append(_SECTION.pack(names[".shstrtab"], _STRTAB, 0, 0, len(file), len(names.data), 0, 0, 1, 0))
    file += names.data + bytes(-(len(file) + len(names.data)) % 8)
    identity, _, machine, version, *_, flags = header[:8]
    tables = _HEADER.size, len(file), flags, _HEADER.size, _SEGMENT.size, len(segments), _SECTION.size, len(headers)
    _HEADER.pack_into(file, 0, identity, _ET_DYN, machine, version, 0, *tables, len(headers) - 1)
    return bytes(file) + b"".join(headers)
