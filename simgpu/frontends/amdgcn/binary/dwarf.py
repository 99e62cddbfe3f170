"""Source positions from a code object's DWARF. Only the compilation unit that is asked about is decoded."""

import io
from bisect import bisect_right
from collections.abc import Iterator
from functools import cached_property
from inspect import signature
from itertools import pairwise
from operator import itemgetter
from typing import Any

from elftools.dwarf.dwarfinfo import DebugSectionDescriptor, DwarfConfig, DWARFInfo

from simgpu.frontends.amdgcn.binary.image import Image
from simgpu.frontends.debug.text import joined
from simgpu.positions import MAX_FRAMES, Frames, Position

_SECTIONS = ("info", "abbrev", "str", "str_offsets", "addr", "line", "line_str", "ranges", "rnglists", "loclists")
_HAVE_CODE = ("DW_TAG_subprogram", "DW_TAG_inlined_subroutine", "DW_TAG_lexical_block")


class Dwarf:
    def __init__(self, image: Image) -> None:
        self._image = image

    def frames_at(self, address: int) -> Frames:
        try:
            return next((unit.frames_at(address) for unit in self._units if unit.root.covers(address)), ())
        except Exception:  # damage makes pyelftools raise anything, and the kernel runs without its debug information
            return ()

    @cached_property
    def _units(self) -> list["_Unit"]:
        sections: dict[str, Any] = dict.fromkeys(list(signature(DWARFInfo).parameters)[1:])
        for name in _SECTIONS:
            if data := self._image.debug_section(f".debug_{name}"):
                sections[f"debug_{name}_sec"] = DebugSectionDescriptor(io.BytesIO(data), name, 0, len(data), 0)
        info = DWARFInfo(DwarfConfig(True, "AMDGPU", 8), **sections)
        return [_Unit(unit, self._image.is_linked) for unit in info.iter_CUs()]


class _Unit:
    def __init__(self, unit: Any, is_linked: bool) -> None:
        self._unit = unit
        self.lowest = int(is_linked)  # a linker puts the functions that it drops at 0
        self.root = _Scope(unit.get_top_DIE(), self)

    def frames_at(self, address: int) -> Frames:
        before = bisect_right(self._rows, address, key=itemgetter(0))
        if not before or address >= self._rows[before - 1][1]:
            return ()
        places = [self._rows[before - 1][2:], *reversed(list(self.root.calls_around(address)))]
        return tuple(Position(self._paths[file], line) for file, line in places[:MAX_FRAMES] if line)

    @cached_property
    def _program(self) -> Any:
        return self._unit.dwarfinfo.line_program_for_CU(self._unit)

    @cached_property
    def _rows(self) -> list[tuple[int, int, int, int]]:
        """The start, end, file and line of each."""
        rows, is_first, is_dropped = [], True, False
        for row, following in pairwise(entry.state for entry in self._program.get_entries() if entry.state):
            is_dropped = row.address < self.lowest if is_first else is_dropped
            is_first = row.end_sequence
            if not (row.end_sequence or is_dropped) and row.address < following.address:
                rows.append((row.address, following.address, row.file, row.line))
        return sorted(rows)

    @cached_property
    def _paths(self) -> dict[int, str]:
        """Before version 5, files and folders count from 1, and folder 0 is the one that the compiler ran in."""
        header, first = self._program.header, int(self._program.header.version < 5)
        home = _text(self.root.value("DW_AT_comp_dir", b""))
        folders = [""] * first + [*map(_text, header.include_directory)]
        return {
            number: joined(home, folders[file.dir_index] if file.dir_index else "", _text(file.name))
            for number, file in enumerate(header.file_entry, first)
        }


class _Scope:
    """A unit, a function, an inlined call, or anything else that may hold those."""

    def __init__(self, entry: Any, unit: _Unit) -> None:
        self._entry, self._unit = entry, unit

    def value(self, name: str, default: Any = None) -> Any:
        return self._entry.attributes[name].value if name in self._entry.attributes else default

    def covers(self, address: int) -> bool:
        return any(address in each for each in self._ranges if each.start >= self._unit.lowest)

    def calls_around(self, address: int) -> Iterator[tuple[int, int]]:
        """The file and line of each, outermost first."""
        for scope in self._children:
            if scope.covers(address):
                if scope._entry.tag == "DW_TAG_inlined_subroutine":
                    yield scope.value("DW_AT_call_file", 0), scope.value("DW_AT_call_line", 0)
                yield from scope.calls_around(address)
                return

    @cached_property
    def _children(self) -> list["_Scope"]:
        """Those with code, which may lie inside namespaces, classes and abstract functions."""
        children = []
        for entry in self._entry.iter_children():
            scope = _Scope(entry, self._unit)
            children += [scope] if entry.tag in _HAVE_CODE and scope._ranges else scope._children
        return children

    @cached_property
    def _ranges(self) -> list[range]:
        entry, low, high = self._entry, self.value("DW_AT_low_pc"), self.value("DW_AT_high_pc")
        if low is not None and high is not None:
            return [range(low, high if "addr" in entry.attributes["DW_AT_high_pc"].form else low + high)]
        if (offset := self.value("DW_AT_ranges")) is None:
            return []
        ranges, base = [], self._unit.root.value("DW_AT_low_pc", 0)
        for each in entry.dwarfinfo.range_lists().get_range_list_at_offset(offset, entry.cu):
            if hasattr(each, "base_address"):
                base = each.base_address
            else:
                start = 0 if each.is_absolute else base
                ranges.append(range(start + each.begin_offset, start + each.end_offset))
        return ranges


def _text(name: bytes) -> str:
    return name.decode(errors="replace")
