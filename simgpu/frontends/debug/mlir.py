"""MLIR's `loc(...)`, which follows an operation and its regions."""

import re
from contextlib import suppress

from simgpu.frontends.debug.text import Definitions, Text
from simgpu.ir.mlir.scanner import MAX_NESTING, STRING, Mismatch, Scanner
from simgpu.ir.mlir.unread import OP_START
from simgpu.positions import MAX_FRAMES, Frames, Position

_ALIAS = re.compile(r"#[A-Za-z_][\w$.]*+", re.ASCII)
_DEFINITION = re.compile(rf"^[ \t]*+({_ALIAS.pattern})\s*+=\s*+loc\(", re.ASCII | re.MULTILINE)
_SEPARATOR = re.compile(r"// (?:-----|\*\*\* IR Dump)")
_TOKEN = re.compile(rf"{STRING}|//[^\n]*+|(?<![\w$.])loc\(|[()\[\]{{}}\n]")
_NEXT_OPERATION = re.compile(rf"\s*+(?://[^\n]*+\s*+)*+(?:[}}^#]|{OP_START.pattern})", re.ASCII)
_LINE_AND_COLUMNS = re.compile(r":\s*+(\d{1,10})(?:\s*+:\s*+\d++(?:\s++to\s*+\d*+:\d++)?)?")


class MlirLocations(Text):
    def __init__(self, text: str) -> None:
        super().__init__(text)
        self._aliases = Definitions(text, _DEFINITION, _SEPARATOR)
        self._known: dict[tuple[int, int], Frames] = {}

    def frames_at(self, line: int) -> Frames:
        start = self.start_of(line)
        opening = self._location_after(start)
        return () if opening is None else self._frames(opening, self._aliases.part_at(start), 0)

    def _location_after(self, start: int) -> int | None:
        """That of the operation which starts there."""
        depth = 0
        for found in _TOKEN.finditer(self.text, start):
            token = found[0]
            if token == "loc(" and not depth:
                return found.end()
            depth += (token in ("loc(", "(", "[", "{")) - (token in (")", "]", "}"))
            if depth < 0 or (token == "\n" and not depth and _NEXT_OPERATION.match(self.text, found.end())):
                break
        return None

    def _frames(self, start: int, part: int, depth: int) -> Frames:
        if (start, part) not in self._known:
            self._known[start, part] = ()  # which is what an alias that refers to itself gets
            with suppress(Mismatch):
                self._known[start, part] = self._read(Scanner(self.text, start), part, depth)
        return self._known[start, part]

    def _read(self, scanner: Scanner, part: int, depth: int) -> Frames:
        def inner() -> Frames:
            return self._read(scanner, part, depth + 1)

        if depth > 2 * MAX_NESTING:
            raise scanner.fail("locations are nested too deep")
        if alias := scanner.match(_ALIAS):
            start = self._aliases.of_part(part).get(alias[0]) or self._aliases.anywhere.get(alias[0])
            return () if start is None else self._frames(start, part, depth + 1)
        if scanner.accept_word("callsite"):
            scanner.expect("(")
            callee = inner()
            scanner.expect_word("at")
            frames = callee + inner()
            scanner.expect(")")
            return frames[-MAX_FRAMES:]
        if scanner.accept_word("fused"):
            if scanner.at("<"):
                scanner.group("<")
            return next(filter(None, scanner.enclosed("[", inner)), ())
        if scanner.accept_word("unknown"):
            return ()
        name = scanner.string()
        if place := scanner.match(_LINE_AND_COLUMNS):
            return (Position(name, int(place[1])),) if int(place[1]) else ()
        return next(iter(scanner.enclosed("(", inner)), ()) if scanner.at("(") else ()
