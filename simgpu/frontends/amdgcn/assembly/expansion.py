"""Decides which statements are assembled: macros, repetition, conditions and included files."""

import operator
import re
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TypeVar

from simgpu.errors import InputError
from simgpu.frontends.amdgcn.assembly.expressions import Reader
from simgpu.frontends.amdgcn.assembly.includes import included_file
from simgpu.frontends.amdgcn.assembly.lines import Line, lines_in
from simgpu.frontends.amdgcn.assembly.macros import Macro, arguments_in, macro_of, substituted, unquoted
from simgpu.frontends.amdgcn.assembly.symbols import Symbols
from simgpu.frontends.amdgcn.assembly.tokens import NAME
from simgpu.ir.source import read_text

MAX_NESTING = 100  # of macros, repetitions and included files
MAX_LINES = 500_000  # that those add to a file
MAX_CHARACTERS = 2**25  # likewise
MAX_RECURSIONS = 2048  # calls of a macro that one call of it leads to

T = TypeVar("T")

_FIRST_WORD = re.compile(rf"\s*+({NAME}|)\s*+")
_REPETITIONS = (".rept", ".rep", ".irp", ".irpc")
_MACRO_ENDS = (".endm", ".endmacro")
_TESTS = {".if": operator.ne} | {f".if{name}": getattr(operator, name) for name in ("eq", "ne", "lt", "le", "gt", "ge")}
# Each of these has an opposite, with an `n`.
_QUESTIONS = {".ifdef": ".ifndef", ".ifb": ".ifnb", ".ifc": ".ifnc", ".ifeqs": ".ifnes"}
_OPPOSITES = {opposite: name for name, opposite in _QUESTIONS.items()} | {".ifnotdef": ".ifdef"}
_OPENERS = {*_TESTS, *_QUESTIONS, *_OPPOSITES}
_CONDITIONALS = {*_OPENERS, ".elseif", ".else", ".endif"}


@dataclass
class _Frame:
    lines: Iterator[Line]
    caller: Line | None = None
    macro: str = ""
    conditions: int = 0  # how many were open as it began
    recursions: int = 0


@dataclass
class _Condition:
    line: Line
    holds: bool
    is_settled: bool  # no later branch is taken
    has_else: bool = False


def first_word(text: str) -> tuple[str, str]:
    """And the rest."""
    found = _FIRST_WORD.match(text)
    assert found
    return found[1], text[found.end() :]


class Expansion:
    def __init__(self, lines: Iterable[Line], symbols: Symbols, folder: Path | None) -> None:
        self.line = Line("", 0)  # the latest
        self._symbols, self._folder = symbols, folder
        self._frames = [_Frame(iter(lines))]
        self._conditions: list[_Condition] = []
        self._macros: dict[str, Macro] = {}
        self._files: dict[str, list[Line]] = {}
        self._calls = self._lines = self._characters = 0
        self._is_alternate = False

    def __iter__(self) -> Iterator[Line]:
        """The lines that conditions leave in. What `expand` is given comes next."""
        while self._frames:
            line = next(self._frames[-1].lines, None)
            if line is None:
                self._frames.pop()
                continue
            self.line = line
            if (".if" in (start := line.text.lstrip()[:3].lower()) or start in (".el", ".en")) and self._branch(line):
                continue
            if not self._conditions or self._conditions[-1].holds:
                yield line
        if self._conditions:
            self.line = self._conditions[-1].line
            raise InputError("this condition has no .endif")

    def located(self, error: InputError) -> InputError:
        """At the latest line, with what led to it."""
        notes = [f"at {self.line.foreign}"] if self.line.foreign else []
        calls = [frame for frame in self._frames if frame.macro]
        if calls and calls[0].caller:
            notes.append(f"in the macro {calls[-1].macro[:80]}, reached from line {calls[0].caller.number}")
        return InputError(f"{error.cause} ({', '.join(notes)})" if notes else error.cause, self.line.number)

    def expand(self, word: str, rest: str) -> bool:
        """Whether the statement is one of those that this class carries out."""
        if word in self._macros:
            self._call(self._macros[word], rest)
            return True
        if not word.startswith("."):
            return False
        match name := word.lower():
            case ".macro":
                macro = macro_of(rest, self.block((".macro",), _MACRO_ENDS))
                if self._macros.setdefault(macro.name, macro) is not macro:
                    raise InputError(f"the macro {macro.name[:80]} is already defined")
            case ".purgem":
                if not self._macros.pop(rest, None):
                    raise InputError(f"there is no macro {rest[:80]}")
            case ".exitm" if len(self._frames) > 1:
                del self._conditions[self._frames.pop().conditions :]
            case ".altmacro" | ".noaltmacro":
                self._is_alternate = name == ".altmacro"
            case _ if name in _REPETITIONS:
                self._repeat(name, rest)
            case ".include":
                self._include(self._whole(rest, Reader.string).decode(errors="replace"))
            case ".end":
                self._frames.clear()
            case ".exitm" | ".endr" | ".endm" | ".endmacro":
                raise InputError(f"this {name} ends nothing")
            case _ if name in _CONDITIONALS:  # after a label
                self._branch(self.line._replace(text=f"{name} {rest}"))
            case _:
                return False
        return True

    def block(self, openers: Sequence[str], closers: Sequence[str]) -> list[Line]:
        """Takes the lines up to the closer that matches the latest line."""
        lines, depth = list[Line](), 0
        for line in self._frames[-1].lines:
            word = first_word(line.text)[0].lower()
            depth += (word in openers) - (word in closers)
            if depth < 0:
                return lines
            lines.append(line)
        raise InputError(f"this has no {closers[0]}")

    def _call(self, macro: Macro, text: str) -> None:
        if outermost := next((frame for frame in self._frames if frame.macro == macro.name), None):
            outermost.recursions += 1
            if outermost.recursions > MAX_RECURSIONS:
                raise InputError(f"a macro calls itself more than {MAX_RECURSIONS:,} times, which is the limit")
        values = macro.bound(text, self._integer if self._is_alternate else None)
        values |= {"@": str(self._calls), "+": str(macro.uses)}
        self._calls, macro.uses = self._calls + 1, macro.uses + 1
        self._enter(macro.body, 1, [values], macro.name)

    def _repeat(self, name: str, text: str) -> None:
        if name in (".rept", ".rep"):
            count = self._integer(text)
            if count < 0:
                raise InputError(f"it cannot be repeated {count} times")
            rounds: Iterable[Mapping[str, str]] = ({"+": str(index)} for index in range(count))
        else:
            parameter, rest = first_word(text)
            if not parameter or not rest.startswith(","):
                raise InputError(f"{name} takes a name, a comma and its values")
            items = [unquoted(each.text) for each in arguments_in(rest[1:].strip())]
            items = list("".join(items)) if name == ".irpc" else items
            count, rounds = len(items), ({parameter: item, "@": str(self._calls)} for item in items)
        self._enter(self.block(_REPETITIONS, (".endr",)), count, rounds)

    def _include(self, name: str) -> None:
        if name not in self._files:
            path = included_file(name, self._folder)
            try:
                self._files[name] = lines_in(read_text(path), name)
            except InputError as error:
                raise InputError(str(InputError(error.cause, error.line, name))) from None
        self._enter(self._files[name], 1, [{}])

    def _enter(self, body: Sequence[Line], count: int, rounds: Iterable[Mapping[str, str]], macro: str = "") -> None:
        """The lines are counted first, so that too many are refused before any is assembled."""
        if len(self._frames) > MAX_NESTING:
            raise InputError(
                f"macros, repetitions and files are nested more than {MAX_NESTING} deep, which is the limit"
            )
        self._lines += count * len(body)
        if self._lines > MAX_LINES:
            raise InputError(f"macros, repetitions and files add more than {MAX_LINES:,} lines, which is the limit")
        if body:
            lines = self._expanded(body, rounds, self.line.number, bare=self._is_alternate)
            self._frames.append(_Frame(lines, self.line, macro, len(self._conditions)))

    def _expanded(
        self, body: Sequence[Line], rounds: Iterable[Mapping[str, str]], caller: int, *, bare: bool
    ) -> Iterator[Line]:
        for values in rounds:
            for text, number, foreign in body:
                text = substituted(text, values, bare=bare) if values else text
                self._characters += len(text)
                if self._characters > MAX_CHARACTERS:
                    raise InputError(f"expansion adds more than {MAX_CHARACTERS >> 20} MiB of text, which is the limit")
                yield Line(text, caller if foreign else number, foreign)

    def _branch(self, line: Line) -> bool:
        """Whether the line is a conditional directive."""
        word, rest = first_word(line.text)
        name, conditions = word.lower(), self._conditions
        if name in _OPENERS:
            is_reached = not conditions or conditions[-1].holds
            holds = is_reached and self._holds(name, rest)
            conditions.append(_Condition(line, holds, holds or not is_reached))
        elif name not in _CONDITIONALS:
            return False
        elif not conditions or (conditions[-1].has_else and name != ".endif"):
            raise InputError(f"this {name} follows no .if")
        elif name == ".endif":
            conditions.pop()
        else:
            latest = conditions[-1]
            if name == ".else" and rest:
                raise InputError("nothing may follow .else; .elseif takes a condition")
            latest.holds = not latest.is_settled and (name == ".else" or self._holds(".if", rest))
            latest.is_settled, latest.has_else = latest.is_settled or latest.holds, name == ".else"
        return True

    def _holds(self, name: str, text: str) -> bool:
        if name in _TESTS:
            return bool(_TESTS[name](self._integer(text), 0))
        if name in _OPPOSITES:
            return not self._holds(_OPPOSITES[name], text)
        if name == ".ifb":
            return not text.strip()
        if name == ".ifdef":
            return self._symbols.is_defined(self._whole(text, Reader.name))
        first, comma, second = text.partition(",")
        if not comma:
            raise InputError("it takes two strings to compare, with a comma between them")
        return first.strip() == second.strip()

    def _integer(self, text: str) -> int:
        return self._whole(text, Reader.integer)

    def _whole(self, text: str, read: Callable[[Reader], T]) -> T:
        reader = Reader(text, self._symbols)
        value = read(reader)
        reader.end()
        return value
