"""A statement's constraints, in LLVM's syntax: which operand goes in which kind of register, and what it clobbers."""

import re
from contextlib import suppress
from functools import lru_cache
from typing import NamedTuple

from simgpu.errors import InputError
from simgpu.frontends.amdgcn.assembly.expressions import Reader
from simgpu.frontends.amdgcn.assembly.operands import Registers, read_operand
from simgpu.frontends.amdgcn.assembly.predefined import predefined_symbols
from simgpu.frontends.amdgcn.registers import Name
from simgpu.machine.targets import Target

_CONSTRAINT = re.compile(r"(=?)([&%*]*)((?:\{[^}]*\}|[\w^|])+)")
_CODE = re.compile(r"\{[^}]*\}|\d{1,9}|\^\w\w|\w")
_FILES = {"v": "v", "s": "s", "r": "s", "a": "a", "^VA": "v"}
_IMMEDIATES = {"i", "n", "I", "J", "A", "B", "C", "^DA", "^DB", "E", "F", "X"}


class Constraint(NamedTuple):
    is_output: bool
    is_early_clobber: bool = False
    file: str = ""  # of the register that it takes, if it takes one
    fixed: int | None = None  # the register's number, if it names one
    tied: int | None = None  # the output whose register it shares
    takes_immediate: bool = False


class Constraints(NamedTuple):
    operands: tuple[Constraint, ...]  # as the text numbers them: the outputs, then the inputs
    clobbers: frozenset[Name]

    @property
    def outputs(self) -> int:
        return sum(each.is_output for each in self.operands)


@lru_cache(maxsize=256)
def read_constraints(text: str, target: Target) -> Constraints:
    operands, clobbers = list[Constraint](), set[Name]()
    for each in filter(None, text.replace(" ", "").split(",")):
        if not each.startswith("~"):
            operands.append(_constraint(each, target))
            continue
        with suppress(InputError):  # as in LLVM, what is no register is passed over: `memory`, `cc`, `dirflag`
            clobbers.update(names_in(_registers(each[1:], target)))
    read = Constraints(tuple(operands), frozenset(clobbers))
    if any(each.is_output for each in operands[read.outputs :]):
        raise InputError("its constraints must list the outputs before the inputs")
    if any(each.tied is not None and (each.is_output or each.tied >= read.outputs) for each in operands):
        raise InputError("a number among its constraints must tie an input to an output")
    return read


def names_in(registers: Registers) -> list[Name]:
    return [Name(registers.file, registers.number + each) for each in range(max(registers.count, 1))]


def _constraint(text: str, target: Target) -> Constraint:
    """Of several alternatives, it takes an immediate if it can, and else the first register."""
    found = _CONSTRAINT.fullmatch(text)
    codes = _CODE.findall(found[3]) if found and "*" not in found[2] else []
    is_output = text.startswith("=")
    constraint = Constraint(is_output, "&" in text, takes_immediate=not is_output and bool(_IMMEDIATES & {*codes}))
    for code in codes:
        if code in _FILES:
            return constraint._replace(file=_FILES[code])
        if code.isdigit():
            return constraint._replace(tied=int(code))
        if code.startswith("{"):
            registers = _registers(code, target)
            return constraint._replace(file=registers.file, fixed=registers.number)
    if not constraint.takes_immediate:
        raise InputError(f"the constraint {text[:40]!r} is not modelled: only registers and immediates are")
    return constraint


def _registers(braced: str, target: Target) -> Registers:
    name = re.sub(r"^([vsa])gpr", r"\1", braced.strip("{}").lower())
    with suppress(InputError):
        reader = Reader(name, predefined_symbols(target))
        if isinstance(registers := read_operand(reader, target).value, Registers) and not reader.next:
            return registers
    raise InputError(f"the constraint {braced[:40]!r} names no register")
