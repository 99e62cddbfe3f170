"""When the result of a step has no defined value. It is worked out only for programs that somebody observes."""

import enum
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from simgpu.numerics.convert import outside_integers, widen
from simgpu.numerics.dtypes import Array
from simgpu.numerics.formats import FORMATS
from simgpu.numerics.integers import product_overflows, signed
from simgpu.program.arithmetic import SHIFTS, is_signed, on_integers
from simgpu.program.opcodes import Compute, Opcode
from simgpu.program.ssa import Value
from simgpu.program.types import Type, element_of, width_of


class Flag(enum.Flag):
    """Each makes a result poison where it does not hold. All but the last are LLVM's flags of those names."""

    NONE = 0
    NSW = enum.auto()
    NUW = enum.auto()
    EXACT = enum.auto()
    DISJOINT = enum.auto()
    NNEG = enum.auto()
    SAMESIGN = enum.auto()
    NNAN = enum.auto()
    NINF = enum.auto()
    IN_RANGE = enum.auto()  # a divisor is not zero, a shift is by less than the width, a quotient or a float fits


class Undefined(NamedTuple):
    """One way for a step's result to be undefined."""

    where: Compute  # takes the operands' arrays; gives booleans that broadcast to the result, axis for axis
    reason: str  # completes "the value is undefined because ..."
    kind: str = "poison"  # of the finding, should the value come to matter
    flag: Flag = Flag.NONE  # if it is one of the step's that is broken


def cases(opcode: Opcode, flags: Flag, operands: Sequence[Value], type: Type, compute: Compute) -> Iterator[Undefined]:
    """The ways in which an elementwise step can break its flags, the most telling first."""
    for flag in sorted(flags, key=lambda flag: flag is not Flag.IN_RANGE):
        yield from (case._replace(flag=flag) for case in _breaking(flag, opcode, operands, type, compute))


def _breaking(
    flag: Flag, opcode: Opcode, operands: Sequence[Value], type: Type, compute: Compute
) -> Iterator[Undefined]:
    width = width_of(operands[0].type)
    match flag:
        case Flag.IN_RANGE:
            yield from _out_of_range(opcode, operands, width, type)
        case Flag.NSW | Flag.NUW:
            where = _overflow(opcode, compute, width, width_of(type), as_signed=flag is Flag.NSW)
            kind, word = ("a signed", "nsw") if flag is Flag.NSW else ("an unsigned", "nuw")
            yield Undefined(where, f"it overflows as {kind} {element_of(type)}, despite `{word}`")
        case Flag.EXACT:
            yield _inexact(opcode, width)
        case Flag.DISJOINT:
            yield Undefined(lambda a, b: (a & b) != 0, "the operands of a `disjoint` or share a set bit")
        case Flag.NNEG:
            yield Undefined(lambda values: signed(values, width) < 0, "an operand marked `nneg` is negative")
        case Flag.SAMESIGN:
            yield Undefined(lambda a, b: signed(a ^ b, width) < 0, "its operands differ in sign, despite `samesign`")
        case Flag.NNAN:
            yield Undefined(_anywhere(np.isnan, compute), "an operand or the result is a NaN, despite `nnan`")
        case Flag.NINF:
            yield Undefined(_anywhere(np.isinf, compute), "an operand or the result is infinite, despite `ninf`")


def _out_of_range(opcode: Opcode, operands: Sequence[Value], width: int, type: Type) -> Iterator[Undefined]:
    last = operands[-1].constant
    if opcode in (Opcode.FTOSI, Opcode.FTOUI):
        bits, as_signed = width_of(type), opcode is Opcode.FTOSI
        reason = f"the float does not fit in {'a signed' if as_signed else 'an unsigned'} i{bits}"
        yield Undefined(lambda values: outside_integers(values, bits, as_signed), reason)
    elif opcode in SHIFTS:
        if last is None or (last >= width).any():
            yield Undefined(lambda _, n: n >= width, f"it is a shift of {width} bits by {width} or more")
    else:
        if last is None or not last.all():
            yield Undefined(lambda _, b: b == 0, "it is a division by zero")
        least, minus_one = 1 << width - 1, (1 << width) - 1
        if is_signed(opcode) and opcode is not Opcode.FLOOR_MOD and (last is None or (last == minus_one).any()):
            yield Undefined(lambda a, b: (a == least) & (b == minus_one), "the signed division overflows")


def _overflow(opcode: Opcode, compute: Compute, width: int, new_width: int, *, as_signed: bool) -> Compute:
    if opcode is Opcode.MUL:
        return lambda a, b: product_overflows(a, b, width, as_signed)
    if opcode is Opcode.SHL:
        left, right = on_integers(opcode, width), on_integers(Opcode.ASHR if as_signed else Opcode.LSHR, width)
        return lambda value, amount: right(left(value, amount), amount) != value
    if opcode is Opcode.TRUNC:
        if as_signed:
            return lambda values: signed(compute(values), new_width) != signed(values, width)
        return lambda values: compute(values) != values
    adds = opcode is Opcode.ADD

    def overflows(a: Array, b: Array) -> Array:
        if not as_signed:
            return compute(a, b) < b if adds else a < b
        result = compute(a, b)
        return signed((a ^ result) & (b ^ (result if adds else a)), width) < 0

    return overflows


def _inexact(opcode: Opcode, width: int) -> Undefined:
    if opcode in SHIFTS:
        left, right = on_integers(Opcode.SHL, width), on_integers(Opcode.LSHR, width)
        return Undefined(lambda a, n: left(right(a, n), n) != a, "an `exact` shift drops a set bit")
    remainder = on_integers(Opcode.SREM if is_signed(opcode) else Opcode.UREM, width)
    return Undefined(lambda a, b: remainder(a, b) != 0, "an `exact` division leaves a remainder")


def _anywhere(test: Compute, compute: Compute) -> Compute:
    def where(*operands: Array) -> Array:
        found: np.bool_ | Array = np.False_
        for values in (*operands, compute(*operands)):
            found = found | (values.dtype in FORMATS and test(widen(values)))
        return np.asarray(found)

    return where
