"""The float intrinsics that arith and math do not have. The device library's functions are made of them."""

from functools import partial

import numpy as np

from simgpu.fidelity import Level
from simgpu.frontends.mlir import expansions
from simgpu.frontends.mlir.dialects.llvm.arithmetic import in_arith
from simgpu.frontends.mlir.floats import float_step
from simgpu.frontends.mlir.translator import Translator
from simgpu.hardware.mode import float_mode
from simgpu.ir.core import Op
from simgpu.ir.types import StructType
from simgpu.numerics import arithmetic
from simgpu.numerics.convert import to_integer
from simgpu.numerics.rounding import Rounding
from simgpu.ops.registry import operation
from simgpu.program import indices
from simgpu.program.opcodes import Opcode
from simgpu.program.ssa import Value
from simgpu.program.types import I1, width_of, with_element

_ROUNDINGS = {
    "round.tonearest": Rounding.NEAREST_EVEN,
    "round.towardzero": Rounding.TOWARD_ZERO,
    "round.upward": Rounding.UPWARD,
    "round.downward": Rounding.DOWNWARD,
}


@operation("llvm.intr.fmuladd")
def multiply_add(op: Op, build: Translator, *operands: Value) -> Value:
    """The backend may or may not fuse it. On these targets it usually does."""
    build.inexact(Level.ORDER_DEPENDENT)
    return build.emit("math.fma", *operands, **in_arith(op))


@operation("llvm.intr.canonicalize")
def canonicalize(op: Op, build: Translator, value: Value) -> Value:
    return float_step(op, build, partial(arithmetic.apply, np.positive), value)


@operation("llvm.intr.exp10")
def power_of_ten(op: Op, build: Translator, value: Value) -> Value:
    expanded = expansions.function(Op(op.name, attributes=in_arith(op)), build, "exp10", value)
    return expanded or build.emit("math.powf", build.constant(10.0, value.type), value, **in_arith(op))


@operation("llvm.intr.powi")
def power_by_integer(op: Op, build: Translator, base: Value, exponent: Value) -> Value:
    return build.emit("math.fpowi", base, indices.spread(build, exponent, base.shape))


@operation("llvm.intr.sincos")
def sine_and_cosine(op: Op, build: Translator, value: Value) -> tuple[Value, Value]:
    return build.emit("math.sin", value, **in_arith(op)), build.emit("math.cos", value, **in_arith(op))


@operation("llvm.intr.lround", "llvm.intr.llround", "llvm.intr.lrint", "llvm.intr.llrint")
def round_to_integer(op: Op, build: Translator, value: Value) -> Value:
    whole = build.emit("math.round" if op.name.endswith("round") else "math.roundeven", value)
    return build.emit("llvm.intr.fptosi.sat", whole, type=op.result.type)


@operation("llvm.intr.fptosi.sat", "llvm.intr.fptoui.sat")
def to_integer_saturating(op: Op, build: Translator, value: Value) -> Value:
    compute = partial(to_integer, width=width_of(op.result.type), signed="fptosi" in op.name)
    return build.elementwise(compute, value, type=op.result.type)


@operation("llvm.intr.fptrunc.round")
def narrow(op: Op, build: Translator, value: Value) -> Value:
    return build.emit("arith.truncf", value, type=op.result.type, roundingmode=_ROUNDINGS[op.attributes["rounding"]])


@operation("llvm.intr.is.fpclass")
def is_of_class(op: Op, build: Translator, value: Value, mask: Value | None = None) -> Value:
    mask = indices.spread(build, mask or build.constant(int(op.attributes["bit"])), value.shape)
    return build.elementwise(Opcode.FCLASS, value, mask, type=with_element(value.type, I1))


@operation("llvm.intr.ldexp")
def scale(op: Op, build: Translator, value: Value, exponent: Value) -> Value:
    mode = float_mode(build, value.type, value.type)
    return build.elementwise(Opcode.LDEXP, value, indices.spread(build, exponent, value.shape), mode=mode)


@operation("llvm.intr.frexp")
def split(op: Op, build: Translator, value: Value) -> tuple[Value, Value]:
    assert isinstance(op.result.type, StructType)
    return build.emit("rocdl.frexp.mant", value), build.emit("rocdl.frexp.exp", value, type=op.result.type.fields[1])


@operation("llvm.intr.modf")
def whole_and_fraction(op: Op, build: Translator, value: Value) -> tuple[Value, Value]:
    fraction = float_step(op, build, partial(arithmetic.apply, lambda wide: np.modf(wide)[0]), value)
    return fraction, build.emit("math.trunc", value)
