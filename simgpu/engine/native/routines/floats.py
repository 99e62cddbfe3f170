"""Formulas on floats, which take and give their bits. `numerics` says what each must give, NaN payloads included.

A formula rounds to nearest even. It computes as the host does, and takes care only where a NaN or the like turns up.
"""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

from llvmlite import ir

from simgpu.engine.native.routines import division
from simgpu.engine.native.routines.conversions import flush, narrow, widen
from simgpu.engine.native.routines.elementwise import Usually, careful
from simgpu.engine.native.routines.nans import settled, settled_sum
from simgpu.numerics import formats
from simgpu.numerics.formats import Format
from simgpu.numerics.rounding import Rounding
from simgpu.numerics.simd import F32, F64, I32, Value, maximum, minimum, where
from simgpu.program.floats import FloatMode
from simgpu.program.opcodes import Opcode

_WHOLE = {
    Rounding.NEAREST_EVEN: "rint",
    Rounding.DOWNWARD: "floor",
    Rounding.UPWARD: "ceil",
    Rounding.TOWARD_ZERO: "trunc",
    Rounding.NEAREST_AWAY: "round",
}


class Operation(NamedTuple):
    opcode: Opcode
    operands: tuple[Format | None, ...]  # None is an integer
    result: Format | int  # or an integer's width
    immediate: Any
    mode: FloatMode


def floating(*operands_and_operation: Any) -> Value | Usually:
    *operands, operation = operands_and_operation
    flushing, format = operation.mode.flushing, operation.result
    if flushing.operands:
        operands = [flush(each, own) if own else each for each, own in zip(operands, operation.operands)]
    outcome = FORMULAS[operation.opcode](operation, *operands)
    if not flushing.results or not isinstance(format, Format):
        return outcome
    return _then(outcome, lambda bits: flush(_unless_tiny(operation, operands, bits), format))


def _unless_tiny(operation: Operation, operands: Sequence[Value], bits: Value) -> Value:
    """A product is subnormal if it would be with no limit on its exponent. Twice the product tells."""
    format = operation.result
    if operation.opcode not in (Opcode.FMUL, Opcode.FMA) or not isinstance(format, Format):
        return bits
    a, b, *addends = operands
    a, *addends = (narrow(widen(each, format) * 2, format) for each in (a, *addends))
    doubled = widen(careful(FORMULAS[operation.opcode](operation, a, b, *addends)), format)
    return where(abs(doubled) < 2.0 ** (format.least_exponent + 1), bits & format.sign_bit, bits)


def _then(outcome: Value | Usually, finish: Callable[[Value], Value]) -> Value | Usually:
    if isinstance(outcome, Value):
        return finish(outcome)
    return Usually(finish(outcome.result), outcome.is_unusual, lambda: finish(outcome.carefully()))


def _widened(formula: Callable[..., Value | Usually]) -> Callable[..., Value | Usually]:
    """Makes a formula on bits of one that takes and gives f32 or f64."""

    def on_bits(operation: Operation, *operands: Value) -> Value | Usually:
        wide = [widen(each, own) if own else each for each, own in zip(operands, operation.operands)]
        outcome, format = formula(operation, *wide), operation.result
        return _then(outcome, lambda value: narrow(value, format)) if isinstance(format, Format) else outcome

    return on_bits


def _rounded(function: Callable[..., Value]) -> Callable[..., Value | Usually]:
    return _widened(lambda _, *operands: _plainly(function(*operands), *operands))


def _plainly(result: Value, *operands: Value) -> Usually:
    return Usually(result, result.is_nan(), lambda: settled(result, *operands))


def _fma(operation: Operation, a: Value, b: Value, c: Value) -> Usually:
    if operation.result in (formats.F32, formats.F64):
        result = a.call("fma", b, c)
    else:  # rounded to odd, so that the narrow format can round it again
        exact = division.fma_to_odd(a, b, c)
        nearest = exact.to(F32)
        result = division.to_odd(nearest, exact - nearest.to(F64))
    return Usually(result, result.is_nan(), lambda: settled_sum(result, a, b, c))


def _extreme(operation: Operation, first: Value, second: Value) -> Usually:
    format, rules = operation.result, operation.mode.nans
    assert isinstance(format, Format)
    a, b = widen(first, format), widen(second, format)
    is_greatest = operation.opcode in (Opcode.FMAXIMUM, Opcode.FMAXNUM)
    # Of two zeros, each order gives another one, and together they give the right sign.
    picks = [(maximum if is_greatest else minimum)(*pair).bits for pair in ((a, b), (b, a))]
    result = (picks[0] & picks[1] if is_greatest else picks[0] | picks[1]).view(a.element)

    def carefully() -> Value:
        if operation.opcode in (Opcode.FMAXIMUM, Opcode.FMINIMUM):
            return narrow(settled(where(a.is_nan(), a, where(b.is_nan(), b, result)), a, b), format)
        bits = narrow(settled(where(a.is_nan(), b, where(b.is_nan(), a, result)), a, b), format)
        if any(rules):
            bits = where(a.is_nan() & b.is_nan(), second if rules.last_wins else first, bits)
        for own, value in ((second, b), (first, a)) if rules.signalling_wins else ():
            bits = where(value.is_nan() & (own & format.quiet_bit).equals(0), own | format.quiet_bit, bits)
        return bits

    return Usually(narrow(result, format), a.compare("uno", b), carefully)


def _with_sign(operation: Operation, bits: Value, signs: Value) -> Value:
    format = operation.result
    assert isinstance(format, Format)
    return bits & format.magnitude_mask | signs & format.sign_bit


def _convert(operation: Operation, bits: Value) -> Value:
    source, format = operation.operands[0], operation.result
    assert source and isinstance(format, Format)
    if source is format:
        return bits
    return narrow(widen(bits, source).to(F64 if format is formats.F64 else F32), format)


def _from_integer(operation: Operation, number: Value) -> Value:
    element = F64 if operation.result is formats.F64 else F32
    return number.to(element) if operation.opcode is Opcode.SITOF else number.unsigned_to(element)


def _to_integer(operation: Operation, value: Value) -> Usually:
    """Hosts saturate one lane at a time."""
    element, is_signed = ir.IntType(operation.result), operation.opcode is Opcode.FTOSI
    fits = (value < 2.0 ** (element.width - 1)) & (value > (-(2.0 ** (element.width - 1)) if is_signed else -1))
    name = "fptosi.sat" if is_signed else "fptoui.sat"
    return Usually(where(fits, value, value.like(0)).to(element), ~fits, lambda: value.call(name, element=element))


def _scale(_: Operation, value: Value, power: Value) -> Usually:
    power = power.to(I32) if power.element.width <= I32.width else maximum(minimum(power, 999), -999).to(I32)
    result = value * (power + formats.F32.bias << formats.F32.fraction_bits).view(F32)
    is_far = ~(power + formats.F32.bias - 1).below(2 * formats.F32.bias)
    return Usually(result, is_far | value.is_nan(), lambda: settled(division.scaled(value, power), value))


def _is_of_class(operation: Operation, bits: Value, mask: Value) -> Value:
    format = operation.operands[0]
    assert format
    magnitude, kind = bits & format.magnitude_mask, bits.like(0)
    for start in (1, 1 << format.fraction_bits, format.overflow):  # subnormals, normals, infinities
        kind = kind - (magnitude >= start).to(bits.element)
    position = where(bits < 0, 5 - kind, kind + 6)
    position = where(magnitude > format.overflow, (bits & format.quiet_bit).call("umin", 1), position)
    return (mask.unsigned_to(I32).shifted_down(position.to(I32)) & 1).differs(0)


FORMULAS: dict[Opcode, Callable[..., Value | Usually]] = {
    Opcode.FADD: _rounded(Value.__add__),
    Opcode.FSUB: _rounded(Value.__sub__),
    Opcode.FMUL: _rounded(Value.__mul__),
    Opcode.FDIV: _rounded(Value.__truediv__),
    Opcode.FSQRT: _rounded(lambda value: value.call("sqrt")),
    Opcode.FROUND: _widened(lambda operation, value: _plainly(value.call(_WHOLE[operation.immediate]), value)),
    Opcode.FMA: _widened(_fma),
    **dict.fromkeys((Opcode.FMAXIMUM, Opcode.FMINIMUM, Opcode.FMAXNUM, Opcode.FMINNUM), _extreme),
    Opcode.FNEG: lambda operation, bits: _with_sign(operation, bits, ~bits),
    Opcode.FABS: lambda operation, bits: _with_sign(operation, bits, bits.like(0)),
    Opcode.COPYSIGN: _with_sign,
    Opcode.FCMP: _widened(lambda operation, a, b: a.compare(operation.immediate, b)),
    Opcode.FCONVERT: _convert,
    **dict.fromkeys((Opcode.SITOF, Opcode.UITOF), _widened(_from_integer)),
    **dict.fromkeys((Opcode.FTOSI, Opcode.FTOUI), _widened(_to_integer)),
    Opcode.FCLASS: _is_of_class,
    Opcode.LDEXP: _widened(_scale),
    Opcode.DIV_SCALE: _widened(lambda _, *operands: division.prescale(*operands)),
    Opcode.DIV_FLAG: _widened(lambda _, *operands: division.needs_postscale(*operands)),
    Opcode.DIV_FMAS: _widened(lambda _, *operands: division.fma_and_postscale(*operands)),
    Opcode.DIV_FIXUP: _widened(lambda _, *operands: division.fix_up(*operands)),
}
ONLY_F32 = frozenset({Opcode.LDEXP, Opcode.DIV_SCALE, Opcode.DIV_FLAG, Opcode.DIV_FMAS, Opcode.DIV_FIXUP})
