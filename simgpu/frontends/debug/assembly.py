"""Assembly's `.loc` and `.file`. LLVM writes the calls that a `.loc` was inlined through in a comment after it."""

import re
from bisect import bisect_left
from functools import cached_property

from simgpu.frontends.debug.text import BUNDLE, Definitions, Text, joined
from simgpu.positions import MAX_FRAMES, Frames, Position

_STRING = r'"((?:[^"\\\n]++|\\.)*+)"'
_FILE = re.compile(r"^[ \t]*+\.file[ \t]++(\d++)[ \t]++", re.MULTILINE)
_NAMES = re.compile(rf"{_STRING}(?:[ \t]++{_STRING})?")
# A position holds until the next, but not past the end of its function, nor into the body of a macro.
_CHANGE = re.compile(
    r"^[ \t]*+(?:\.loc[ \t]++(\d++)[ \t]++(\d{1,10})([^\n]*+)|\.(?:size|macro|endm|endmacro)\b|\.Lfunc_end\d++:)",
    re.MULTILINE,
)
_ESCAPE = re.compile(rb"\\(?:([0-3][0-7]{2})|(.))")
_CALLER = re.compile(r"(.+?):(\d{1,10})(?::\d++)?[\s\]]*+")


class AssemblyLocations(Text):
    def __init__(self, text: str) -> None:
        super().__init__(text)
        self._files = Definitions(text, _FILE, BUNDLE)
        self._paths: dict[int, dict[str, str]] = {}

    def frames_at(self, line: int) -> Frames:
        end = self.start_of(line + 1)
        before = bisect_left(self._changes, end, key=re.Match.start)
        if not before or (directive := self._changes[before - 1])[1] is None:
            return ()
        paths = self._paths_of(self._files.part_at(directive.start()))
        frames = [Position(paths.get(directive[1], ""), int(directive[2]))]
        for caller in filter(None, map(_CALLER.fullmatch, directive[3].split(" @[ ")[1:MAX_FRAMES])):
            name = joined(caller[1])
            fitting = (path for path in paths.values() if f"/{path}".endswith(f"/{name.lstrip('./')}"))
            frames.append(Position(next(fitting, name), int(caller[2])))
        return tuple(frame for frame in frames if frame.path and frame.line)

    @cached_property
    def _changes(self) -> list[re.Match[str]]:
        return list(_CHANGE.finditer(self.text))

    def _paths_of(self, part: int) -> dict[str, str]:
        """By number. File 0, if there is one, has the folder that the compiler ran in."""
        if part not in self._paths:
            found = {number: _NAMES.match(self.text, start) for number, start in self._files.of_part(part).items()}
            names = {number: [*map(_unescaped, filter(None, each.groups()))] for number, each in found.items() if each}
            folder = names.get("0", [])[:-1]
            self._paths[part] = {number: joined(*folder, *each) for number, each in names.items() if each}
        return self._paths[part]


def _unescaped(text: str) -> str:
    """LLVM writes a byte that is not ASCII in octal."""
    data = _ESCAPE.sub(lambda found: found[2] or bytes([int(found[1], 8)]), text.encode(errors="replace"))
    return data.decode(errors="replace")
