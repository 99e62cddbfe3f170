"""An ELF file's headers and tables, checked against its size, so that nothing later can read past its end."""

import io
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from elftools.common.exceptions import ELFError
from elftools.common.utils import struct_parse
from elftools.elf.elffile import ELFFile

from simgpu.errors import InputError
from simgpu.numerics.dtypes import Array

MAGIC = b"\x7fELF"

# A library has tens of thousands of these, which is too many to parse one by one.
SYMBOL = np.dtype(
    [("name", "<u4"), ("info", "u1"), ("other", "u1"), ("section", "<u2"), ("value", "<u8"), ("size", "<u8")]
)
RELOCATION = np.dtype([("offset", "<u8"), ("type", "<u4"), ("symbol", "<u4"), ("addend", "<i8")])


class Section(NamedTuple):
    name: str
    type: str | int
    flags: int
    address: int
    offset: int
    size: int
    link: int
    info: int
    alignment: int

    @property
    def is_writable(self) -> bool:
        return bool(self.flags & 1)

    @property
    def is_loaded(self) -> bool:
        return bool(self.flags & 2)

    @property
    def is_code(self) -> bool:
        return bool(self.flags & 4)


def damaged(cause: str) -> InputError:
    return InputError(f"it is damaged or cut short: {cause}")


class Elf:
    def __init__(self, data: bytes) -> None:
        self.data = data
        try:
            file = ELFFile(io.BytesIO(data))
            self.header = file.header
            if file.elfclass != 64 or not file.little_endian:
                raise InputError("it is an ELF file, but not one of 64 bits and little-endian")
            layout, start, count = file.structs.Elf_Shdr, file["e_shoff"], file.num_sections()
            self._check("the table of sections", start, count * layout.sizeof())
            headers = [struct_parse(layout, file.stream, start + index * layout.sizeof()) for index in range(count)]
            names_at = file.get_shstrndx()
        except (ELFError, OverflowError, ValueError):
            raise damaged("its ELF header or its table of sections cannot be read") from None
        if not names_at < count:
            raise damaged("it has no table of sections, or none of their names")
        self.sections = [
            Section(
                "",
                *(
                    header[f"sh_{key}"]
                    for key in ("type", "flags", "addr", "offset", "size", "link", "info", "addralign")
                ),
            )
            for header in headers
        ]
        names = self.contents(self.sections[names_at])
        self.sections = [
            each._replace(name=string_at(names, header.sh_name)) for each, header in zip(self.sections, headers)
        ]

    def contents(self, section: Section) -> bytes:
        self._check(f"the section {section.name or 'of names'}", section.offset, section.size)
        return self.data[section.offset : section.offset + section.size]

    def table(self, section: Section, entry: np.dtype) -> Array:
        if section.size % entry.itemsize:
            raise damaged(f"the section {section.name} ends in the middle of an entry")
        return np.frombuffer(self.contents(section), entry)

    def section(self, index: int) -> Section:
        if index >= len(self.sections):
            raise damaged(f"it refers to section {index}, and has {len(self.sections)}")
        return self.sections[index]

    def of_type(self, type: str) -> list[Section]:
        return [section for section in self.sections if section.type == type]

    def notes(self) -> Iterator[tuple[bytes, int, bytes]]:
        """The owner, the type and the contents of each."""
        for section in self.of_type("SHT_NOTE"):
            data, at = self.contents(section), 0
            while at + 12 <= len(data):
                owner_size, size, type = np.frombuffer(data, "<u4", 3, at).tolist()
                start = at + 12 + owner_size + -owner_size % 4
                if start + size > len(data):
                    raise damaged(f"a note runs past the end of {section.name}")
                yield data[at + 12 : at + 12 + owner_size].rstrip(b"\0"), type, data[start : start + size]
                at = start + size + -size % 4

    def _check(self, what: str, offset: int, size: int) -> None:
        if offset + size > len(self.data):
            raise damaged(f"{what} ends at byte {offset + size:,}, and there are {len(self.data):,}")


def string_at(table: bytes, offset: int) -> str:
    end = table.find(b"\0", offset)
    if end < 0:
        raise damaged("a name lies outside its table of strings")
    return table[offset:end].decode(errors="replace")
