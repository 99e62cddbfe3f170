"""Conversions to and from floats of a byte or less, in ordinary arithmetic."""

import math
from typing import Any

import numpy as np

from simgpu.lowering.formulas import Term
from simgpu.machine.matrix import SCALE_TYPE
from simgpu.numerics.dtypes import FLOAT_DTYPES, finfo
from simgpu.program.types import F32, F64, I32, FloatType, IntegerType, Type, element_of, width_of

_TO_WHOLE = ("math.roundeven", "math.floor", "math.ceil", "math.trunc", "math.round")  # by arith's rounding modes
_DOWNWARD, _UPWARD, _TOWARD_ZERO = 1, 2, 3
_F32_FRACTION, _F32_BIAS, _F64_FRACTION, _F64_BIAS = 23, 127, 52, 1023  # the bits of the fraction; the exponent's bias


def is_narrow(type: Type) -> bool:
    return isinstance(element_of(type), FloatType) and width_of(type) <= 8


def _limits(element: Type) -> Any:
    return finfo(FLOAT_DTYPES[str(element)])


def _code(number: float, element: Type) -> int:
    """Its bits. For an infinity, those that an overflow gives."""
    with np.errstate(all="ignore"):
        return int(np.array(number).astype(FLOAT_DTYPES[str(element)]).view(np.uint8))


def decode(x: Term) -> Term:
    """As f32. The exponent and the fraction go into an f32's own fields, and a power of two corrects the bias."""
    code, limits, sign = x.bits.cast("extui", I32), _limits(x.element), 1 << x.width - 1
    if str(x.element) == SCALE_TYPE:
        value = (code << _F32_FRACTION).cast("bitcast", F32).maximum(float(limits.min))
    else:
        fields = (code & sign - 1) << _F32_FRACTION - limits.nmant | (code & sign) << 32 - x.width
        value = fields.cast("bitcast", F32) * 2.0 ** (_F32_BIAS - 1 + limits.minexp)
    with np.errstate(all="ignore"):
        numbers = np.arange(2 * sign, dtype=np.uint8).view(FLOAT_DTYPES[str(x.element)]).astype(float)
    for special in np.flatnonzero(~np.isfinite(numbers)):
        value = code.equals(int(special)).choose(float(numbers[special]), value)
    return value


def round_to(x: Term, element: Type, mode: int) -> Term:
    """An f64, rounded to the precision of a narrower format. It is past that format's range only if it overflows."""
    limits = _limits(element)
    power = (x.bits & 0x7FF << _F64_FRACTION).cast("bitcast", F64)
    power = power.maximum(2.0**limits.minexp).minimum(2.0**limits.maxexp) * 2.0**-limits.nmant
    inverse = ((2 * _F64_BIAS << _F64_FRACTION) - power.bits).cast("bitcast", F64)
    rounded = (x * inverse).op(_TO_WHOLE[mode]) * power
    if mode in (_DOWNWARD, _TOWARD_ZERO):
        rounded = (x < math.inf).choose(rounded.minimum(float(limits.max)), rounded)
    if mode in (_UPWARD, _TOWARD_ZERO):
        rounded = (x > -math.inf).choose(rounded.maximum(float(limits.min)), rounded)
    return rounded


def encode(x: Term, element: Type, mode: int) -> Term:
    """From f64: the reverse of `decode`, once it is rounded."""
    limits, width = _limits(element), width_of(element)
    if str(element) == SCALE_TYPE:  # it keeps the exponent alone, as in MLIR's own expansion
        code = ((abs(x).bits >> _F64_FRACTION) - (_F64_BIAS - _F32_BIAS)).maximum(0).minimum(255)
        return code.to(IntegerType(width)).cast("bitcast", element)
    size = abs(round_to(x, element, mode))
    fields = (size * 2.0 ** (1 - limits.minexp - _F64_BIAS)).bits >> _F64_FRACTION - limits.nmant
    code = (size > float(limits.max)).choose(_code(math.inf, element), fields.to(I32))
    signed = code | (x.bits >> 64 - width).to(I32) & 1 << width - 1
    code = signed if _code(-0.0, element) else code.equals(0).choose(code, signed)
    return x.is_nan.choose(_code(math.nan, element), code).to(IntegerType(width)).cast("bitcast", element)
