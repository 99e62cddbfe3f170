"""Conversions to and from packed small floats."""

from simgpu.frontends.mlir.translator import Translator
from simgpu.hardware import conversions
from simgpu.hardware.conversions import PLAIN, SCALED
from simgpu.ir.core import Op
from simgpu.ops.registry import operation
from simgpu.program.ssa import Value
from simgpu.program.types import element_of, width_of


@operation("amdgpu.ext_packed_fp8", "amdgpu.scaled_ext_packed")
def ext_packed(op: Op, build: Translator, source: Value, scale: Value | None = None) -> Value:
    conversions.check_type(build, source.element, SCALED if scale else PLAIN)
    word = conversions.padded(build, source, 32 // width_of(source.type))
    return conversions.widen(build, word, op.attributes["index"], op.result.type, scale)


@operation("amdgpu.packed_trunc_2xfp8")
def packed_trunc(op: Op, build: Translator, *operands: Value) -> Value:
    element = conversions.check_type(build, element_of(op.result.type), PLAIN)
    pair = conversions.padded(
        build, conversions.join(build, *(operand for operand in operands if not operand.shape)), 2
    )
    existing = _existing(op, build, operands[-1] if operands[-1].shape else None)
    return conversions.place(build, existing, conversions.narrow(build, pair, element), op.attributes["wordIndex"])


@operation("amdgpu.packed_stoch_round_fp8")
def packed_stoch_round(op: Op, build: Translator, value: Value, seed: Value, old: Value | None = None) -> Value:
    byte = conversions.narrow(
        build,
        conversions.join(build, value),
        conversions.check_type(build, element_of(op.result.type), PLAIN),
        seed=seed,
    )
    return conversions.place(build, _existing(op, build, old), byte, op.attributes["storeIndex"])


@operation("amdgpu.packed_scaled_trunc")
def packed_scaled_trunc(op: Op, build: Translator, values: Value, scale: Value, old: Value | None = None) -> Value:
    pair = conversions.narrow(
        build,
        conversions.padded(build, values, 2),
        conversions.check_type(build, element_of(op.result.type), SCALED),
        scale,
    )
    return conversions.place(build, _existing(op, build, old), pair, op.attributes["index"])


def _existing(op: Op, build: Translator, old: Value | None) -> Value:
    return old or build.undef(op.result.type, "the conversion was given no existing value for it")
