"""Macros' parameters and arguments, and putting the one for the other."""

import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from simgpu.errors import InputError
from simgpu.frontends.amdgcn.assembly.lines import MAX_LINE, Line
from simgpu.frontends.amdgcn.assembly.tokens import NAME, STRING, is_string

_PARAMETER = re.compile(rf"({NAME})(?::(req|vararg))?(?:=(.*))?")
_KEYWORD = re.compile(rf"({NAME})=(?!=)(.*)")
_PIECE = re.compile(rf"{STRING}?|\s*+[-+~/*=|^&!<>]++\s*+|\s*+,\s*+|\s++|[()]|[^-+~/*=|^&!<>\s,()\"]++")
_USE = re.compile(r"\\(?:\(\)|([@+]|[\w.$]++))")
_BARE_USE = re.compile(r"\\(?:\(\)|([@+]|[\w.$]++))|([\w.$]++)&?")


class Parameter(NamedTuple):
    name: str
    qualifier: str | None  # req or vararg
    default: str


class Argument(NamedTuple):
    text: str
    start: int  # in the text of them all


@dataclass
class Macro:
    name: str
    parameters: Sequence[Parameter]
    body: Sequence[Line]
    uses: int = 0

    def bound(self, text: str, alternate: Callable[[str], int] | None) -> dict[str, str]:
        """Each parameter's value. After `.altmacro`, `alternate` evaluates what follows a `%`."""
        given, names = {}, [each.name for each in self.parameters]
        for position, argument in enumerate(arguments_in(text)):
            if (keyword := _KEYWORD.fullmatch(argument.text)) and keyword[1] in names:
                given[keyword[1]] = _value(keyword[2], alternate)
            elif keyword or position >= len(names):
                cause = f"has no parameter {keyword[1][:40]}" if keyword else f"takes only {len(names)} arguments"
                raise InputError(f"the macro {self.name[:80]} {cause}")
            elif self.parameters[position].qualifier == "vararg":
                given[names[position]] = text[argument.start :]
                break
            else:
                given[names[position]] = _value(argument.text, alternate)
        for name, qualifier, _ in self.parameters:
            if qualifier == "req" and not given.get(name):
                raise InputError(f"the macro {self.name[:80]} needs its argument {name[:40]}")
        return {name: given.get(name) or default for name, _, default in self.parameters}


def macro_of(heading: str, body: Sequence[Line]) -> Macro:
    found = re.match(rf"({NAME})[\s,]*", heading)
    if not found:
        raise InputError("a macro needs a name")
    parameters = []
    for text, _ in arguments_in(heading[found.end() :]):
        if not (parts := _PARAMETER.fullmatch(text)):
            raise InputError(f"{text[:40]!r} is not a macro's parameter")
        parameters.append(Parameter(parts[1], parts[2], unquoted(parts[3] or "")))
    return Macro(found[1], parameters, body)


def arguments_in(text: str) -> list[Argument]:
    """Commas part them, and so do spaces, unless they are beside an operator or inside parentheses."""
    arguments, pieces, start, depth = [], list[str](), 0, 0
    for found in _PIECE.finditer(text):
        piece = found[0] if depth else found[0].strip()
        depth = max(depth + (piece == "(") - (piece == ")"), 0)
        if piece in ("", ",") and not depth:
            arguments.append(Argument("".join(pieces), start))
            pieces, start = [], found.end()
        else:
            pieces.append(piece)
    return [*arguments, Argument("".join(pieces), start)] if pieces else arguments


def unquoted(text: str) -> str:
    return text[1:-1] if is_string(text) and text.endswith('"') else text


def _value(text: str, alternate: Callable[[str], int] | None) -> str:
    if alternate and text.startswith("%"):
        return str(alternate(text[1:]))
    return text[1:-1] if alternate and text.startswith("<") and text.endswith(">") else unquoted(text)


def substituted(text: str, values: Mapping[str, str], *, bare: bool) -> str:
    """With `bare`, as after `.altmacro`, a parameter needs no backslash."""
    room = MAX_LINE - len(text)

    def value(found: re.Match[str]) -> str:
        nonlocal room
        result = values.get(found[found.lastindex], found[0]) if found.lastindex else ""
        room -= len(result) - len(found[0])
        if room < 0:
            raise InputError(f"a line expands to more than {MAX_LINE:,} characters, which is the limit")
        return result

    return (_BARE_USE if bare else _USE).sub(value, text) if bare or "\\" in text else text
