"""Dot products within a lane. Those with `c` or `acc` in their names add to their destination."""

from dataclasses import replace

from simgpu.errors import InputError
from simgpu.frontends.amdgcn.constants import inline_constants
from simgpu.frontends.amdgcn.floats import Float, element_type
from simgpu.frontends.amdgcn.instruction import Constant, Operand
from simgpu.frontends.amdgcn.lifter import Lifter
from simgpu.frontends.amdgcn.meanings.vector.forms import each, with_operands
from simgpu.frontends.amdgcn.meanings.vector.operands import Operands
from simgpu.frontends.amdgcn.terms import Term, Unsigned
from simgpu.hardware import dots
from simgpu.program.ssa import Value
from simgpu.program.types import F32, I32, Type


@with_operands(
    *each("v_dot2{}", "_i32_i16 _u32_u16 c_i32_i16"),
    *each("v_dot4{}", "_i32_i8 _u32_u8 _i32_iu8 c_i32_i8"),
    *each("v_dot8{}", "_i32_i4 _u32_u4 _i32_iu4 c_i32_i4"),
)
def integer_dot(build: Lifter, operands: Operands) -> None:
    """In the `iu` forms, `neg_lo` says which factors are signed."""
    mnemonic, (a, b, c, *_) = operands.instruction.mnemonic, operands.sources + operands.results
    count, letters = int(mnemonic[5]), mnemonic.rpartition("_")[2].rstrip("0123456789")
    signs = {"u": None, "i": (True, True), "iu": [bool(operands.flag("neg_lo", at)) for at in (0, 1)]}[letters]
    if letters != "iu" and (operands.instruction.modifier("neg_lo") or operands.instruction.modifier("neg_hi")):
        raise InputError("its neg_lo and neg_hi are not modelled")
    x, y = (
        _pair(operands, Unsigned, replace(each, type="pk_b16")) if count == 2 else operands.read(each, I32)
        for each in (a, b)
    )
    clamp = bool(operands.instruction.modifier("clamp"))
    operands.write(operands.results[0], dots.integer_dot(build, x, y, operands.read(c, I32), count, signs, clamp))


@with_operands(
    *each("v_dot2{}_f32_f16", "c acc"),
    *each("v_dot2{}_f32_bf16", "c acc"),
    *each("v_dot2_{}", "f32_f16 f32_bf16 f16_f16 bf16_bf16"),
)
def float_dot(build: Lifter, operands: Operands) -> None:
    a, b, *_ = operands.sources
    total = element_type(operands.results[0])
    x, y, c = _pair(operands, Float, a), _pair(operands, Float, b), _addend(operands, total)
    operands.give(
        operands.results[0], Float(build, dots.float_dot(build, x, y, c, element_type(a), total, clamp=False))
    )


@with_operands(*each("v_dot4_f32_{}", "fp8_fp8 fp8_bf8 bf8_fp8 bf8_bf8"))
def small_float_dot(build: Lifter, operands: Operands) -> None:
    a, b = (operands.read(source, I32) for source in operands.sources[:2])
    formats = operands.instruction.mnemonic.split("_")[3:]
    operands.write(operands.results[0], dots.small_float_dot(build, a, b, _addend(operands, F32), formats))


def _pair(operands: Operands, kind: type[Term], operand: Operand) -> Value:
    return operands.build.concatenate([operands.half(kind, operand, half).value for half in (0, 1)], I32)


def _addend(operands: Operands, type: Type) -> Value:
    """In VOP3P, its `neg_hi` is `abs`."""
    c = (operands.sources + operands.results)[2]
    if operands.instruction.family == "VOP3P":
        c = replace(c, neg=bool(operands.flag("neg_lo", 2)), abs=bool(operands.flag("neg_hi", 2)))
    if isinstance(c, Constant) and not c.literal and c.type.startswith("pk_"):
        c = replace(c, bits=_as_f32(c))
    return operands.read(c, type)


def _as_f32(constant: Constant) -> int:
    """LLVM types some addends as it does the factors, but an inline float there is an f32."""
    codes = {bits: code for code, bits in inline_constants(constant.type).items()}
    return inline_constants("f32")[codes[constant.bits]]
