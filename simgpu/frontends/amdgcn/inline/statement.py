"""Assembles a statement's text, once its operands have been given registers."""

import re
from collections.abc import Iterator, Sequence
from functools import lru_cache
from typing import TypeAlias

from simgpu.errors import InputError
from simgpu.frontends.amdgcn.assembly.file import AssemblyFile
from simgpu.frontends.amdgcn.assembly.operands import Registers
from simgpu.frontends.amdgcn.inline.constraints import Constraints, names_in
from simgpu.frontends.amdgcn.instruction import Instruction, Register
from simgpu.frontends.amdgcn.module import Located
from simgpu.frontends.amdgcn.registers import Name
from simgpu.frontends.source import Source
from simgpu.machine.targets import Target

Wish: TypeAlias = int | str  # of an operand: how many registers it needs, or the text of an immediate
Placed: TypeAlias = Registers | str

_START, _END = "simgpu.start", "simgpu.end"
_ESCAPE = re.compile(r"\$(?:(\d{1,9})|\{(\d{0,9})(?::(\w*))?\}|\(.*?\$\)|.?)", re.DOTALL)
_SPECIALS = {"uid": "0", "comment": ";", "private": ".L"}  # each statement is assembled alone, so one id serves
_NAMES_REGISTERS = re.compile(r"\b(?:[vsa]|acc)(?:\d|\s*\[|\\)")
_FILE_SIZES = {"v": 256, "a": 256, "s": 102}
_WIDEST_ALIGNMENT = 4


class Statement(AssemblyFile):
    """Its code runs from `start` to `end`, where an `s_endpgm` stands for the rest of the program."""

    def __init__(self, text: str, places: Sequence[Placed], target: Target, wave: int) -> None:
        self.places = places  # by operand
        source = Source(None, f"{_START}:\n{_substituted(text, places)}\n.text\n{_END}: s_endpgm")
        try:
            super().__init__(source, target)
            self.start, self.end = self.symbols[_START].address, self.symbols[_END].address
            self.instructions = list(self._in_order(wave))
        except InputError as error:
            line = source.line(error.line or 0)
            raise InputError(f"{error.cause}, in `{line[:100]}`" if line else error.cause) from None

    def instruction_at(self, address: int, wave: int) -> Located:
        located = super().instruction_at(address, wave)
        if (name := located.instruction.mnemonic).endswith(("pc_b64", "call_b64")):
            raise InputError(f"{name} needs the address of the code, which IR does not have", located.line)
        return located

    def _in_order(self, wave: int) -> Iterator[Instruction]:
        address = self.start
        while address < self.end:
            yield (instruction := self.instruction_at(address, wave).instruction)
            address += instruction.size


@lru_cache(maxsize=1024)
def assemble(text: str, constraints: Constraints, wishes: tuple[Wish, ...], target: Target, wave: int) -> Statement:
    """No operand shares a register with another, unless they are tied, or with one that the text names."""
    taken = set(constraints.clobbers)
    for constraint, wish in zip(constraints.operands, wishes):
        if constraint.fixed is not None and isinstance(wish, int):
            taken.update(names_in(Registers(constraint.file, constraint.fixed, wish)))

    def placed(first: int = 0) -> Statement:
        return Statement(text, _allocated(constraints, wishes, taken, first), target, wave)

    if _NAMES_REGISTERS.search(text):
        # Macros and expressions may spell them. They are the ones that stay where they are as the operands move.
        for one, other in zip(_registers_of(placed()), _registers_of(placed(_WIDEST_ALIGNMENT))):
            taken.update(names_in(one) if one == other else ())
    return placed()


def _registers_of(statement: Statement) -> Iterator[Registers]:
    for instruction in statement.instructions:
        for operand in (*instruction.operands, *(instruction.second.operands if instruction.second else ())):
            if isinstance(operand, Register):
                yield Registers(operand.file, operand.number, operand.count)


def _allocated(constraints: Constraints, wishes: Sequence[Wish], taken: set[Name], first: int) -> list[Placed]:
    places, free = list[Placed](), dict.fromkeys(_FILE_SIZES, first)
    for constraint, wish in zip(constraints.operands, wishes):
        if isinstance(wish, str):
            places.append(wish)
        elif constraint.tied is not None:
            if wish != wishes[constraint.tied]:
                raise InputError(f"${len(places)} is tied to ${constraint.tied}, which has another size")
            places.append(places[constraint.tied])
        elif constraint.fixed is not None:
            places.append(Registers(constraint.file, constraint.fixed, wish))
        else:
            places.append(registers := _first_free(constraint.file, free[constraint.file], wish, taken, first))
            free[constraint.file] = registers.number + wish
    return places


def _first_free(file: str, start: int, count: int, taken: set[Name], shift: int) -> Registers:
    alignment = count if count <= 2 else _WIDEST_ALIGNMENT
    for number in range(start + -start % alignment, _FILE_SIZES[file] - count + 1, alignment):
        if taken.isdisjoint(names_in(Registers(file, number - shift, count))):
            return Registers(file, number, count)
    raise InputError(f"its operands need more {file.upper()}GPRs than there are")


def _substituted(text: str, places: Sequence[Placed]) -> str:
    def replacement(found: re.Match[str]) -> str:
        escape, number, modifier = found[0], found[1] or found[2], found[3] or ""
        if escape == "$$":
            return "$"
        if escape.startswith("$(") and escape.endswith("$)"):  # a choice among dialects, of which AMDGPU has one
            return _substituted(escape[2:-2].partition("$|")[0], places)
        if not number and modifier in _SPECIALS:
            return _SPECIALS[modifier]
        if not number or int(number) >= len(places):
            raise InputError(f"{escape[:20]} in its text is no operand; `$$` stands for a dollar sign")
        place = places[int(number)]
        if modifier in ("", "r") or (modifier == "c" and isinstance(place, str)):
            return str(place)
        if modifier == "n" and isinstance(place, str):
            return str(-int(place))
        raise InputError(f"{escape[:20]} in its text has a modifier that the operand does not take")

    return _ESCAPE.sub(replacement, text)
