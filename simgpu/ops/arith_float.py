"""The arith dialect on floats, and its conversions."""

from functools import partial

import numpy as np

from simgpu.engine.decoder import Code
from simgpu.engine.steps import Compute, Undefined
from simgpu.engine.values import Register, dtype_of
from simgpu.fidelity import Level
from simgpu.ir.core import Op
from simgpu.ir.types import F16, F32, F64, I1, Type, element_of, with_element
from simgpu.numerics import arithmetic
from simgpu.numerics import convert as conversions
from simgpu.numerics.convert import convert, widen
from simgpu.numerics.formats import E8M0, FORMATS, Format, Specials
from simgpu.numerics.integers import signed
from simgpu.numerics.rounding import Rounding
from simgpu.ops.arith_integer import integer_width, not_negative
from simgpu.ops.float_rules import broken_fast_math, fast_math, float_step, note_fusions
from simgpu.ops.registry import operation

_ROUNDED: dict[str, Compute] = {
    "arith.addf": arithmetic.add,
    "arith.subf": arithmetic.subtract,
    "arith.mulf": arithmetic.multiply,
    "arith.divf": arithmetic.divide,
    "math.fma": arithmetic.fma,
}
_EXACT: dict[str, Compute] = {
    "arith.remf": arithmetic.remainder,
    "arith.maximumf": arithmetic.maximum,
    "arith.minimumf": arithmetic.minimum,
    "arith.maxnumf": arithmetic.maximum_number,
    "arith.minnumf": arithmetic.minimum_number,
    "arith.maximumnumf": arithmetic.maximum_number,
    "arith.minimumnumf": arithmetic.minimum_number,
}
# The denormal mode does not touch these.
_ON_BITS: dict[str, Compute] = {
    "arith.negf": arithmetic.negate,
    "arith.flush_denormals": arithmetic.flush,
    "math.absf": arithmetic.absolute,
    "math.copysign": arithmetic.copy_sign,
}
# In the order of MLIR's numbering.
PREDICATES: dict[str, Compute] = {
    "false": lambda a, b: np.zeros_like(a == b),
    "oeq": np.equal,
    "ogt": np.greater,
    "oge": np.greater_equal,
    "olt": np.less,
    "ole": np.less_equal,
    "one": lambda a, b: (a < b) | (a > b),
    "ord": lambda a, b: (a == a) & (b == b),
    "ueq": lambda a, b: ~((a < b) | (a > b)),
    "ugt": lambda a, b: ~(a <= b),
    "uge": lambda a, b: ~(a < b),
    "ult": lambda a, b: ~(a >= b),
    "ule": lambda a, b: ~(a > b),
    "une": np.not_equal,
    "uno": lambda a, b: (a != a) | (b != b),
    "true": lambda a, b: np.ones_like(a == b),
}


@operation(*_ROUNDED)
def rounded(op: Op, code: Code, *operands: Register) -> Register:
    function, rounding = _ROUNDED[op.name], _rounding(op)
    if rounding is not Rounding.NEAREST_EVEN:
        function = partial(arithmetic.rounded, function, rounding)
    result = float_step(op, code, function, *operands)
    if op.name in ("arith.addf", "arith.subf"):
        note_fusions(code, *operands)
    if op.name == "arith.divf" and fast_math(op, "arcp", "afn"):
        code.inexact(Level.APPROXIMATE)
    elif fast_math(op, "reassoc"):
        code.inexact(Level.ORDER_DEPENDENT)
    return result


@operation(*_EXACT)
def exact(op: Op, code: Code, a: Register, b: Register) -> Register:
    if op.name == "arith.remf":  # some versions of the backend take it from a rounded quotient
        code.inexact(Level.APPROXIMATE)
    return float_step(op, code, _EXACT[op.name], a, b)


@operation(*_ON_BITS)
def on_bits(op: Op, code: Code, *operands: Register) -> Register:
    compute = _ON_BITS[op.name]
    _format(op, operands[0].type)
    return code.elementwise(compute, *operands, type=operands[0].type, undefined=broken_fast_math(op, compute))


@operation("arith.cmpf")
def compare(op: Op, code: Code, a: Register, b: Register) -> Register:
    holds = list(PREDICATES.values())[op.attributes["predicate"]]
    return float_step(op, code, lambda a, b: holds(widen(a), widen(b)), a, b, type=with_element(a.type, I1))


@operation("arith.extf", "arith.truncf", "arith.convertf")
def resize(op: Op, code: Code, value: Register) -> Register:
    type, rounding = op.result.type, _rounding(op)
    source, format = _format(op, value.type), _format(op, type)
    dtype = format.dtype
    compute: Compute = lambda values: convert(values, dtype, rounding)  # noqa: E731
    if format is E8M0 and "roundingmode" not in op.attributes:
        compute = conversions.exponent_of  # as it is lowered
    elif element_of(type) == F32 and source.dtype.itemsize < 4:
        compute = widen
    if op.name == "arith.truncf":
        note_fusions(code, value)
        code.inexact(narrowing_fidelity(code, format))
    if source is not format and {value.element, element_of(type)} <= {F16, F32, F64}:
        return float_step(op, code, compute, value, type=type)
    return code.elementwise(compute, value, type=type, undefined=broken_fast_math(op, compute))


@operation("arith.scaling_extf")
def scaling_widen(op: Op, code: Code, value: Register, scale: Register) -> Register:
    """One rounding, as gfx950's instructions have."""
    compute = partial(conversions.scale_up, dtype=_format(op, op.result.type).dtype)
    if not code.target.has("scaled_conversions"):
        code.inexact(Level.ASSUMED)
    return code.elementwise(compute, value, scale, type=op.result.type, undefined=broken_fast_math(op, compute))


@operation("arith.scaling_truncf")
def scaling_narrow(op: Op, code: Code, value: Register, scale: Register) -> Register:
    format = _format(op, op.result.type)
    compute = partial(conversions.scale_down, dtype=format.dtype, rounding=_rounding(op))
    code.inexact(narrowing_fidelity(code, format) if code.target.has("scaled_conversions") else Level.ASSUMED)
    return code.elementwise(compute, value, scale, type=op.result.type, undefined=broken_fast_math(op, compute))


@operation("arith.sitofp", "arith.uitofp")
def from_integer(op: Op, code: Code, value: Register) -> Register:
    width, dtype = integer_width(op, value.type), _format(op, op.result.type).dtype
    is_signed = op.name == "arith.sitofp"
    return code.elementwise(
        lambda values: convert(signed(values, width) if is_signed else values, dtype),
        value,
        type=op.result.type,
        undefined=not_negative(op, width),
    )


@operation("arith.fptosi", "arith.fptoui")
def to_integer(op: Op, code: Code, value: Register) -> Register:
    _format(op, value.type)
    width, is_signed = integer_width(op, op.result.type), op.name == "arith.fptosi"
    outside = Undefined(
        lambda values: conversions.outside_integers(values, width, is_signed),
        f"the float does not fit in {'a signed' if is_signed else 'an unsigned'} i{width}",
    )
    compute = partial(conversions.to_integer, width=width, signed=is_signed)
    return code.elementwise(compute, value, type=op.result.type, undefined=outside)


@operation("arith.bitcast")
def bitcast(op: Op, code: Code, value: Register) -> Register:
    return code.repack(value, op.result.type)


def narrowing_fidelity(code: Code, format: Format) -> Level:
    """Below 16 bits, only the OCP 8-bit formats have had their overflow measured, on chips that convert to them."""
    measured = format.name in (code.target.fp8, code.target.bf8) and format.specials is not Specials.UNSIGNED_ZERO
    return Level.EXACT if measured or format.dtype.itemsize > 1 or format is E8M0 else Level.ASSUMED


def _format(op: Op, type: Type) -> Format:
    if dtype_of(type) not in FORMATS:
        raise op.error(f"it needs a float type, not {type}")
    return FORMATS[dtype_of(type)]


def _rounding(op: Op) -> Rounding:
    return Rounding(op.attributes.get("roundingmode", Rounding.NEAREST_EVEN))
