"""Formulas that find where a kernel breaks a promise: a flag of an instruction, an alignment, the end of a row."""

from llvmlite import ir

from simgpu.engine.native.routines import integers
from simgpu.engine.native.routines.conversions import widen
from simgpu.engine.native.routines.elementwise import Unless
from simgpu.numerics.formats import Format
from simgpu.numerics.simd import F64, Value, where
from simgpu.program.arithmetic import SHIFTS
from simgpu.program.opcodes import Opcode
from simgpu.program.poison import Flag

SIGNED_DIVISIONS = (Opcode.SDIV, Opcode.SREM, Opcode.FLOOR_DIV, Opcode.FLOOR_MOD, Opcode.CEIL_SDIV)


def breaks_flag(a: Value, b: Value, result: Value, flag: Flag, opcode: Opcode) -> Value:
    """The twin of `poison.cases`, for integers. With one operand, both are that one."""
    width, is_signed = a.element.width, flag is Flag.NSW
    match flag, opcode:
        case Flag.DISJOINT, _:
            return (a & b).differs(0)
        case Flag.NNEG, _:
            return a < 0
        case Flag.SAMESIGN, _:
            return a ^ b < 0
        case Flag.IN_RANGE, _ if opcode in SHIFTS:
            return ~b.below(width)
        case Flag.IN_RANGE, _:
            return (
                b.equals(0) | (a.equals(1 << width - 1) & b.equals(-1)) if opcode in SIGNED_DIVISIONS else b.equals(0)
            )
        case Flag.EXACT, _ if opcode in SHIFTS:
            return ~b.below(width) | (result << (b & width - 1)).differs(a)
        case Flag.EXACT, _:
            return integers.remainder(a, b, opcode in SIGNED_DIVISIONS).differs(0)
        case _, Opcode.ADD:
            return (a ^ result) & (b ^ result) < 0 if is_signed else result.below(b)
        case _, Opcode.SUB:
            return (a ^ result) & (b ^ a) < 0 if is_signed else a.below(b)
        case _, Opcode.MUL:
            high = integers.FORMULAS[Opcode.SMULH if is_signed else Opcode.UMULH](a, b)
            return high.differs(result >> width - 1 if is_signed else 0)
        case _, Opcode.SHL:
            back = integers.FORMULAS[Opcode.ASHR if is_signed else Opcode.LSHR](result, b)
            return ~b.below(width) | back.differs(a)
    return integers.resize(result, width, is_signed).differs(a)


def is_special(bits: Value, format: Format, flag: Flag) -> Value:
    magnitude = bits & format.magnitude_mask
    return magnitude > format.overflow if flag is Flag.NNAN else magnitude.equals(format.overflow)


def does_not_fit(bits: Value, format: Format, width: int, is_signed: bool) -> Value:
    whole = widen(bits, format).to(F64).call("trunc")
    low, end = (-(2.0 ** (width - 1)), 2.0 ** (width - 1)) if is_signed else (0, 2.0**width)
    return ~((whole >= low) & (whole < end))


def is_aligned(offset: Value, alignment: int) -> Unless:
    return Unless(None, (offset >= 0) & (offset & alignment - 1).differs(0))


def stays_in_row(index: Value, size: Value, position: Value, length: int) -> Unless:
    index, size = (each.unsigned_to(ir.IntType(64)) for each in (index, size))
    return Unless(None, (position >= 0) & ~index.below(where(size < length, 0, size - (length - 1))))
