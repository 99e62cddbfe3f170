"""Formulas on integers and bits. `program.arithmetic` says what each opcode must give."""

from collections.abc import Callable
from functools import partial

from llvmlite import ir

from simgpu.engine.native.routines.elementwise import short
from simgpu.numerics.simd import F64, I1, I64, Value, where
from simgpu.program.opcodes import Opcode


@short
def integer(*operands_and_opcode: Value | Opcode) -> Value:
    *operands, opcode = operands_and_opcode
    assert isinstance(opcode, Opcode)
    return FORMULAS[opcode](*operands)


@short
def copy(value: Value) -> Value:
    return value


@short
def invert(value: Value) -> Value:
    return ~value


@short
def select(chosen: Value, otherwise: Value, mask: Value) -> Value:
    return where(mask, chosen, otherwise)


@short
def compare(a: Value, b: Value, predicate: str) -> Value:
    return a.compare(predicate, b)


@short
def resize(value: Value, width: int, is_signed: bool) -> Value:
    return value.to(ir.IntType(width)) if is_signed else value.unsigned_to(ir.IntType(width))


@short
def field(value: Value, start: int, bits: int, width: int) -> Value:
    part = (value.shifted_down(start) if start else value).unsigned_to(ir.IntType(width))
    return part & (1 << bits) - 1 if bits < width else part


def join(*parts_and_sizes: Value | int) -> Value:
    """Of parts of so many bits, the lowest first, into that width."""
    *parts, bits, width = parts_and_sizes
    first, *others = (part.unsigned_to(ir.IntType(width)) for part in parts if isinstance(part, Value))
    for position, part in enumerate(others, 1):
        first |= part << bits * position
    return first


def _wrapped(amount: Value) -> Value:
    return amount & amount.element.width - 1


def _high_half(a: Value, b: Value, is_signed: bool) -> Value:
    width = a.element.width
    return (resize(a, 2 * width, is_signed) * resize(b, 2 * width, is_signed)).shifted_down(width).to(a.element)


def _quotient(a: Value, b: Value, is_signed: bool) -> Value:
    """Towards zero. By zero it is zero, and it wraps. No host divides integers in vectors, but f64 is exact here."""
    is_negation = b.equals(-1) if is_signed else b.differs(b)
    divisor = where(b.equals(0) | is_negation, 1, b)
    if a.element == I64:
        quotient = a / divisor if is_signed else a.unsigned_quotient(divisor)
    elif is_signed:
        quotient = (a.to(F64) / divisor.to(F64)).to(a.element)
    else:
        half = 1 << a.element.width - 1
        quotient = ((a.unsigned_to(F64) / divisor.unsigned_to(F64)).call("floor") - half).to(a.element) ^ half
    return where(b.equals(0), 0, where(is_negation, 0 - a, quotient))


def remainder(a: Value, b: Value, is_signed: bool) -> Value:
    return where(b.equals(0), 0, a - _quotient(a, b, is_signed) * b)


def _was_raised(a: Value, b: Value) -> Value:
    """Whether the signed quotient is inexact and negative."""
    return remainder(a, b, True).differs(0) & (a ^ b < 0)


def _bit_field(down: Callable[[Value, Value], Value], value: Value, offset: Value, length: Value) -> Value:
    offset, length = (_wrapped(each.unsigned_to(value.element)) for each in (offset, length))
    spare = _wrapped(0 - length)
    return where(length.equals(0), 0, down(down(value, offset) << spare, spare))


def _count(name: str, value: Value) -> Value:
    return value.call(name, value.new(I1(0)))


FORMULAS: dict[Opcode, Callable[..., Value]] = {
    Opcode.ADD: Value.__add__,
    Opcode.SUB: Value.__sub__,
    Opcode.MUL: Value.__mul__,
    Opcode.AND: Value.__and__,
    Opcode.OR: lambda a, b: a | b,
    Opcode.XOR: Value.__xor__,
    Opcode.UMULH: lambda a, b: _high_half(a, b, False),
    Opcode.SMULH: lambda a, b: _high_half(a, b, True),
    Opcode.UMIN: lambda a, b: a.call("umin", b),
    Opcode.UMAX: lambda a, b: a.call("umax", b),
    Opcode.SMIN: lambda a, b: a.call("smin", b),
    Opcode.SMAX: lambda a, b: a.call("smax", b),
    Opcode.UDIV: lambda a, b: _quotient(a, b, False),
    Opcode.UREM: lambda a, b: remainder(a, b, False),
    Opcode.SDIV: lambda a, b: _quotient(a, b, True),
    Opcode.SREM: lambda a, b: remainder(a, b, True),
    Opcode.FLOOR_DIV: lambda a, b: _quotient(a, b, True) + _was_raised(a, b).to(a.element),
    Opcode.FLOOR_MOD: lambda a, b: remainder(a, b, True) + where(_was_raised(a, b), b, b.like(0)),
    Opcode.SHL: lambda value, amount: value << _wrapped(amount),
    Opcode.LSHR: lambda value, amount: value.shifted_down(_wrapped(amount)),
    Opcode.ASHR: lambda value, amount: value >> _wrapped(amount),
    Opcode.UBFE: partial(_bit_field, Value.shifted_down),
    Opcode.SBFE: partial(_bit_field, Value.__rshift__),
    Opcode.BFI: lambda old, new, mask: old & ~mask | new & mask,
    Opcode.CTPOP: lambda value: value.call("ctpop"),
    Opcode.CTLZ: lambda value: _count("ctlz", value),
    Opcode.CTTZ: lambda value: _count("cttz", value),
    Opcode.KEEP: lambda old, _: old,
    Opcode.EXCHANGE: lambda _, new: new,
    Opcode.COMPARE_EXCHANGE: lambda old, new, expected: where(old.equals(expected), new, old),
}
