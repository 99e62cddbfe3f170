"""A file's statements, without their comments."""

import re
from typing import NamedTuple

from simgpu.errors import InputError
from simgpu.frontends.amdgcn.assembly.tokens import STRING

MAX_LINE = 2**20  # characters

# A quote that is never closed takes the rest of its line, so that no line is searched twice.
_COMMENT = re.compile(
    rf"""({STRING}?|'[^'\n]*+'?)|(?:;|//|(?<![^\n])[ \t]*+#(?![a-z]))[^\n]*+|(/\*(?s:.*?)(?:\*/|\Z))"""
)
_PREPROCESSOR = re.compile(r"#(?:include\s*[<\"]|define\s+\w|if(?:n?def)?\s)")


class Line(NamedTuple):
    text: str
    number: int  # in the user's file. A line of an included file has that of the line that led to it
    foreign: str = ""  # its own place, if it is of an included file


def lines_in(text: str, included: str = "") -> list[Line]:
    """Those that hold something, with their indentation, which matters in the metadata."""
    lines = []
    for number, line in enumerate(_without_comments(text).split("\n"), 1):
        statement = line.strip()
        if len(statement) > MAX_LINE:
            raise InputError(f"a line has more than {MAX_LINE:,} characters, which is the limit", number)
        if statement and statement[0] != "#":
            lines.append(Line(line.rstrip(), number, included and f"{included}:{number}"))
        elif _PREPROCESSOR.match(statement):
            raise InputError("it needs the C preprocessor: give what `clang -E -x assembler-with-cpp` prints", number)
    return lines


def _without_comments(text: str) -> str:
    """A statement that goes on after a comment of several lines is joined, and no other line moves."""
    pieces, at, owed = list[str](), 0, 0
    for found in _COMMENT.finditer(f"{text}\n;"):
        before, at = found.string[at : found.start()], found.end()
        if owed and "\n" in before:
            before, owed = before.replace("\n", "\n" * (owed + 1), 1), 0
        pieces += before, found[1] or ""
        if block := found[2]:
            if len(block) < 4 or not block.endswith("*/"):
                raise InputError("this comment is never closed", text.count("\n", 0, found.start()) + 1)
            pieces.append(" ")
            owed += block.count("\n")
    return "".join(pieces)
