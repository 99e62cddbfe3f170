"""Assembly's `.loc` and `.file`. The inlined calls come from `.debug_info`, whose entries LLVM names in comments."""

import re
from bisect import bisect_left
from functools import cache, cached_property
from typing import NamedTuple

from simgpu.frontends.debug.text import BUNDLE, Definitions, Text, joined
from simgpu.positions import MAX_FRAMES, Frames, Position

_STRING = r'"((?:[^"\\\n]++|\\.)*+)"'
_FILE = re.compile(r"^[ \t]*+\.file[ \t]++(\d++)[ \t]++", re.MULTILINE)
_NAMES = re.compile(rf"{_STRING}(?:[ \t]++{_STRING})?")
# A position holds until the next, but not past the end of its function, nor into the body of a macro.
_CHANGE = re.compile(
    r"^[ \t]*+(?:\.loc[ \t]++(\d++)[ \t]++(\d{1,10})|\.(?:size|macro|endm|endmacro)\b|\.Lfunc_end\d++:)",
    re.MULTILINE,
)
_ESCAPE = re.compile(rb"\\(?:([0-3][0-7]{2})|(.))")
_LOCAL = r"\.L\w++"
_LABEL = re.compile(rf"^({_LOCAL}):", re.MULTILINE)
_INLINED = re.compile(r"DW_TAG_inlined_subroutine\n((?:[^\n]*?DW_AT_\w++\n)++)")
_ATTRIBUTE = re.compile(r"(\S++)[ \t]++; DW_AT_(\w++)")
_LIST = re.compile(r"(?:\n[ \t]++\.(?:byte|quad|uleb128)[^\n]*+)*+")
# A bound is a label's distance from a base. A range may also be given by its length, which names both bounds.
_BOUND = re.compile(rf"({_LOCAL})-({_LOCAL})([ \t]++;\s++length)?|({_LOCAL})(?=\n)")


class _Call(NamedTuple):
    """One that was inlined."""

    spans: list[range]  # of the text
    position: Position


class AssemblyLocations(Text):
    def __init__(self, text: str) -> None:
        super().__init__(text)
        self._files, self._labels = Definitions(text, _FILE, BUNDLE), Definitions(text, _LABEL, BUNDLE)
        self._paths_of, self._calls_of = cache(self._find_paths), cache(self._find_calls)

    def frames_at(self, line: int) -> Frames:
        end = self.start_of(line + 1)
        before = bisect_left(self._changes, end, key=re.Match.start)
        if not before or (directive := self._changes[before - 1])[1] is None:
            return ()
        part = self._files.part_at(directive.start())
        own = Position(self._paths_of(part).get(directive[1], ""), int(directive[2]))
        callers = [call.position for call in self._calls_of(part) if any(end - 1 in span for span in call.spans)]
        return tuple(frame for frame in (own, *reversed(callers)) if frame.path and frame.line)[:MAX_FRAMES]

    def _find_calls(self, part: int) -> list[_Call]:
        """Each comes before those inside it."""
        calls, labels = [], self._labels.of_part(part)
        for entry in _INLINED.finditer(self.text, *self._labels.bounds_of(part)):
            attributes = {name: value for value, name in _ATTRIBUTE.findall(entry[1])}
            bounds = [labels.get(name, 0) for name in self._bounds(attributes, labels)]
            path, line = self._paths_of(part).get(attributes.get("call_file", ""), ""), attributes.get("call_line", "")
            if re.fullmatch(r"\d{1,10}", line):
                calls.append(_Call([*map(range, bounds[::2], bounds[1::2])], Position(path, int(line))))
        return calls

    def _bounds(self, attributes: dict[str, str], labels: dict[str, int]) -> list[str]:
        """The labels at which each range of an entry's code starts and ends."""
        if "ranges" not in attributes:
            return attributes.get("high_pc", "").split("-")[::-1]
        name = attributes["ranges"]  # in DWARF 5, the list's number
        start = labels.get(f".Ldebug_ranges{name}" if name.isdecimal() else name)
        entries = _LIST.match(self.text, start) if start else None
        found = _BOUND.findall(f"{entries[0]}\n") if entries else []
        has_base = any(label for label, *_ in found)
        return [
            bound
            for label, base, is_length, alone in found
            for bound in ([base, label] if is_length else [label] if label else [] if has_base else [alone])
        ]

    @cached_property
    def _changes(self) -> list[re.Match[str]]:
        return list(_CHANGE.finditer(self.text))

    def _find_paths(self, part: int) -> dict[str, str]:
        """By number. File 0, if there is one, has the folder that the compiler ran in."""
        found = {number: _NAMES.match(self.text, start) for number, start in self._files.of_part(part).items()}
        names = {number: [*map(_unescaped, filter(None, each.groups()))] for number, each in found.items() if each}
        folder = names.get("0", [])[:-1]
        return {number: joined(*folder, *each) for number, each in names.items() if each}


def _unescaped(text: str) -> str:
    """LLVM writes a byte that is not ASCII in octal."""
    data = _ESCAPE.sub(lambda found: found[2] or bytes([int(found[1], 8)]), text.encode(errors="replace"))
    return data.decode(errors="replace")
