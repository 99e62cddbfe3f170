"""The arith dialect on floats, and its conversions."""

from functools import partial

from simgpu.fidelity import Level
from simgpu.frontends.mlir import expansions
from simgpu.frontends.mlir.flags import fast_math, fast_math_flags, flags_of
from simgpu.frontends.mlir.floats import float_step
from simgpu.frontends.mlir.fusions import note_conversion, note_rewrites
from simgpu.frontends.mlir.translator import Translator
from simgpu.hardware.conversions import narrowing_fidelity
from simgpu.ir.core import Op
from simgpu.ir.enumerations import FLOAT_PREDICATES
from simgpu.numerics import arithmetic, convert
from simgpu.numerics.formats import E8M0
from simgpu.numerics.rounding import Rounding
from simgpu.ops.registry import operation
from simgpu.program.arithmetic import float_format
from simgpu.program.builder import How
from simgpu.program.floats import FloatMode
from simgpu.program.opcodes import Opcode
from simgpu.program.poison import Flag
from simgpu.program.ssa import Value
from simgpu.program.types import BF16, F16, F32, F64, I1, element_of, width_of, with_element

_ROUNDED = {
    "arith.addf": Opcode.FADD,
    "arith.subf": Opcode.FSUB,
    "arith.mulf": Opcode.FMUL,
    "arith.divf": Opcode.FDIV,
    "math.fma": Opcode.FMA,
}
_EXACT = {
    "arith.remf": Opcode.FREM,
    "arith.maximumf": Opcode.FMAXIMUM,
    "arith.minimumf": Opcode.FMINIMUM,
    "arith.maxnumf": Opcode.FMAXNUM,
    "arith.minnumf": Opcode.FMINNUM,
    "arith.maximumnumf": Opcode.FMAXNUM,
    "arith.minimumnumf": Opcode.FMINNUM,
}
# The denormal mode does not touch these.
_ON_BITS: dict[str, How] = {
    "arith.negf": Opcode.FNEG,
    "arith.flush_denormals": arithmetic.flush,
    "math.absf": Opcode.FABS,
    "math.copysign": Opcode.COPYSIGN,
}


@operation("arith.addf", "arith.subf", "arith.mulf", "arith.divf")
def rounded(op: Op, build: Translator, *operands: Value) -> Value:
    opcode, rounding, element = _ROUNDED[op.name], _rounding(op), operands[0].element
    if opcode is Opcode.FMA and element not in (F16, F32, F64) and rounding is Rounding.NEAREST_EVEN:
        wide = [_through_f32(build, Opcode.FCONVERT, operand) for operand in operands]
        result = build.elementwise(Opcode.FCONVERT, float_step(op, build, opcode, *wide), type=operands[0].type)
    else:
        expanded = expansions.quotient(op, build, *operands) if opcode is Opcode.FDIV else None
        result = expanded or float_step(op, build, opcode, *operands, rounding=rounding)
    if opcode is Opcode.FDIV and fast_math(op, "arcp", "afn"):
        build.inexact(Level.APPROXIMATE)
    else:
        note_rewrites(op, build, opcode, *operands)
    return result


@operation(*_EXACT)
def exact(op: Op, build: Translator, a: Value, b: Value) -> Value:
    if op.name == "arith.remf":  # some versions of the backend take it from a rounded quotient
        build.inexact(Level.APPROXIMATE)
    elif fast_math(op, "nsz"):
        build.inexact(Level.ORDER_DEPENDENT)
    return float_step(op, build, _EXACT[op.name], a, b)


@operation("arith.negf", "arith.flush_denormals")
def on_bits(op: Op, build: Translator, *operands: Value) -> Value:
    float_format(*(operand.type for operand in operands))
    if op.name == "arith.negf" and fast_math(op, "nsz"):  # -(a - b) becomes b - a
        build.inexact(Level.ORDER_DEPENDENT)
    return build.elementwise(_ON_BITS[op.name], *operands, flags=fast_math_flags(op))


@operation("arith.cmpf")
def compare(op: Op, build: Translator, a: Value, b: Value) -> Value:
    predicate = FLOAT_PREDICATES[op.attributes["predicate"]]
    return float_step(op, build, Opcode.FCMP, a, b, type=with_element(a.type, I1), immediate=predicate)


@operation("arith.extf", "arith.truncf", "arith.convertf")
def resize(op: Op, build: Translator, value: Value) -> Value:
    type, rounding = op.result.type, _rounding(op)
    source, format = float_format(value.type), float_format(type)
    note_conversion(op, build, value)
    if op.name == "arith.truncf":
        build.inexact(narrowing_fidelity(build, format))
    if source is not format and {value.element, element_of(type)} <= {F16, F32, F64}:
        return float_step(op, build, Opcode.FCONVERT, value, type=type, rounding=rounding)
    if value.element == F64 and width_of(type) <= 8 and rounding is Rounding.NEAREST_EVEN:
        value = _through_f32(build, Opcode.FCONVERT, value)
    as_lowered = format is E8M0 and "roundingmode" not in op.attributes
    how = convert.exponent_of if as_lowered else Opcode.FCONVERT
    return build.elementwise(how, value, type=type, mode=FloatMode(rounding), flags=fast_math_flags(op))


@operation("arith.scaling_extf")
def scaling_widen(op: Op, build: Translator, value: Value, scale: Value) -> Value:
    """One rounding, as gfx950's instructions have."""
    compute = partial(convert.scale_up, dtype=float_format(op.result.type).dtype)
    if not build.target.has("scaled_conversions"):
        build.inexact(Level.ASSUMED)
    return build.elementwise(compute, value, scale, type=op.result.type, flags=fast_math_flags(op))


@operation("arith.scaling_truncf")
def scaling_narrow(op: Op, build: Translator, value: Value, scale: Value) -> Value:
    format = float_format(op.result.type)
    compute = partial(convert.scale_down, dtype=format.dtype, rounding=_rounding(op))
    build.inexact(narrowing_fidelity(build, format) if build.target.has("scaled_conversions") else Level.ASSUMED)
    return build.elementwise(compute, value, scale, type=op.result.type, flags=fast_math_flags(op))


@operation("arith.sitofp", "arith.uitofp")
def from_integer(op: Op, build: Translator, value: Value) -> Value:
    opcode = Opcode.SITOF if op.name == "arith.sitofp" else Opcode.UITOF
    flags = flags_of(op) & Flag.NNEG
    if element_of(op.result.type) == BF16 and not value.literal:  # a constant is folded, with one rounding
        opcode, value, flags = Opcode.FCONVERT, _through_f32(build, opcode, value, flags), Flag.NONE
    return build.elementwise(opcode, value, type=op.result.type, flags=flags)


@operation("arith.fptosi", "arith.fptoui")
def to_integer(op: Op, build: Translator, value: Value) -> Value:
    opcode = Opcode.FTOSI if op.name == "arith.fptosi" else Opcode.FTOUI
    return build.elementwise(opcode, value, type=op.result.type, flags=Flag.IN_RANGE)


@operation("arith.bitcast")
def bitcast(op: Op, build: Translator, value: Value) -> Value:
    return build.repack(value, op.result.type)


def _through_f32(build: Translator, opcode: Opcode, value: Value, flags: Flag = Flag.NONE) -> Value:
    """What the hardware has no instruction for is done in f32 and then narrowed, so it is rounded twice."""
    return build.elementwise(opcode, value, type=with_element(value.type, F32), flags=flags)


def _rounding(op: Op) -> Rounding:
    return Rounding(op.attributes.get("roundingmode", Rounding.NEAREST_EVEN))
