"""The bytes that a file assembles to, and where they are loaded."""

from bisect import bisect_right
from collections.abc import Iterable
from dataclasses import dataclass, field
from itertools import groupby
from typing import NamedTuple

from simgpu.errors import InputError
from simgpu.frontends.amdgcn.module import IMAGE_BASE, Segment

MAX_BYTES = 2**28  # of code, constants and variables
_PAGE = 4096
_FLAGS = {".text": "ax", ".rodata": "a", ".data": "aw", ".bss": "aw", ".init_array": "aw", ".fini_array": "aw"}


class Origin(NamedTuple):
    """Of the bytes from `offset` on."""

    offset: int
    line: int
    waves: tuple[int, ...]  # the sizes of wave that an instruction is written for; none for data


@dataclass(eq=False)
class Section:
    name: str
    flags: str  # a: loaded, w: writable, x: executable
    data: bytearray = field(default_factory=bytearray)
    origins: list[Origin] = field(default_factory=list)
    alignment: int = 4
    address: int | None = None  # until it is laid out

    def origin_at(self, offset: int) -> tuple[Origin, int]:
        """And where its bytes end."""
        index = bisect_right(self.origins, offset, key=lambda origin: origin.offset)
        return self.origins[index - 1], self.origins[index].offset if index < len(self.origins) else len(self.data)


@dataclass(frozen=True, slots=True)
class Place:
    """The value of a label."""

    section: Section
    offset: int

    @property
    def address(self) -> int:
        if self.section.address is None:
            raise InputError(f"it needs an address in {self.section.name[:40]}, which is not known here")
        return self.section.address + self.offset


class Sections:
    def __init__(self) -> None:
        self._named: dict[str, Section] = {}
        self._size = 0
        self.current = self.previous = self.named(".text")

    @property
    def here(self) -> Place:
        return Place(self.current, len(self.current.data))

    @property
    def code(self) -> list[Section]:
        return [section for section in self._named.values() if "x" in section.flags and section.data]

    def named(self, name: str, flags: str = "") -> Section:
        """Names such as `.text.main` imply flags."""
        if name not in self._named:
            self._named[name] = Section(name, flags + _FLAGS.get(".".join(name.split(".")[:2]), ""))
        return self._named[name]

    def switch_to(self, section: Section) -> None:
        self.previous, self.current = self.current, section

    def emit(self, data: bytes, line: int, *, times: int = 1, waves: tuple[int, ...] = ()) -> None:
        self._size += len(data) * times
        if self._size > MAX_BYTES:
            raise InputError(f"it makes more than {MAX_BYTES >> 20} MiB of code and data, which is the limit")
        if data and times:
            self.current.origins.append(Origin(len(self.current.data), line, waves))
            self.current.data += data * times

    def lay_out(self) -> None:
        address = IMAGE_BASE
        for _, sections in self._by_rights():
            address += -address % _PAGE
            for section in sections:
                section.address = address + -address % section.alignment
                address = section.address + len(section.data)
        if address - IMAGE_BASE > 2 * MAX_BYTES:
            raise InputError(f"its sections are aligned so that they span more than {MAX_BYTES >> 19} MiB")

    def segments(self) -> tuple[Segment, ...]:
        """Sections with the same rights make one, as a linker would have it."""
        segments = []
        for (is_data, is_writable), group in self._by_rights():
            if filled := [(Place(section, 0).address, section.data) for section in group if section.data]:
                start, memory = filled[0][0], bytearray()
                for address, data in filled:
                    memory += bytes(address - start - len(memory)) + data
                segments.append(Segment(start, bytes(memory), is_writable, not is_data))
        return tuple(segments)

    def _by_rights(self) -> Iterable[tuple[tuple[bool, bool], Iterable[Section]]]:
        def rights(section: Section) -> tuple[bool, bool]:
            return "x" not in section.flags, "w" in section.flags

        return groupby(sorted((each for each in self._named.values() if "a" in each.flags), key=rights), rights)
