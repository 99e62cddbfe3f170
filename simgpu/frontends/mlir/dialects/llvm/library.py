"""The functions of ROCm's device libraries that a module declares and leaves to the linker."""

import re

from simgpu.errors import InputError
from simgpu.fidelity import Level
from simgpu.frontends.mlir.floats import float_step
from simgpu.frontends.mlir.translator import Translator
from simgpu.hardware import ids
from simgpu.ir import core as ir
from simgpu.ir.core import Op
from simgpu.ir.verifier import verify
from simgpu.program import indices
from simgpu.program.opcodes import Opcode
from simgpu.program.ssa import Value
from simgpu.program.types import I1, I32, INDEX, FloatType, IntegerType, Type, element_of, with_element
from simgpu.program.values import Datum

_NAMED_ALIKE = (
    "exp exp2 expm1 log log2 log10 log1p cbrt sqrt rsqrt sin cos tan sinh cosh tanh asin acos atan atan2 asinh acosh "
    "atanh erf erfc floor ceil trunc round fma copysign isnan isinf isfinite isnormal"
)
_MATH = {name: f"math.{name}" for name in _NAMED_ALIKE.split()} | {
    "fabs": "math.absf",
    "pow": "math.powf",
    "pown": "math.fpowi",
    "rint": "math.roundeven",
    "nearbyint": "math.roundeven",
    "fmax": "arith.maxnumf",
    "fmin": "arith.minnumf",
    "fmod": "arith.remf",
    "exp10": "llvm.intr.exp10",
    "ldexp": "llvm.intr.ldexp",
    "scalbn": "llvm.intr.ldexp",
    "fmuladd": "llvm.intr.fmuladd",
}
_INTEGER = {"mul_hi": "llvm.intr.{}mulh", "popcount": "math.ctpop", "clz": "math.ctlz", "ctz": "math.cttz"}
_POSITIONS = {
    "local_id": "gpu.thread_id",
    "group_id": "gpu.block_id",
    "global_id": "gpu.global_id",
    "local_size": "gpu.block_dim",
    "enqueued_local_size": "gpu.block_dim",
    "num_groups": "gpu.grid_dim",
}
_OCML = re.compile(r"__ocml_(native_)?(\w+)_2?f(?:16|32|64)")
_OCKL = re.compile(r"__ockl_(\w+)_([iu])(?:32|64)")
# OpenCL's own names for these are mangled.
_POSITION = re.compile(rf"(?:__ockl_|_Z\d+)get_({'|'.join(_POSITIONS)}|global_size|global_offset)j?")


def call(op: Op, build: Translator, name: str, *arguments: Datum) -> Value:
    if len(op.results) != 1 or not isinstance(element_of(op.result.type), IntegerType | FloatType):
        raise _not_modelled(op, name)
    if (
        (found := _OCML.fullmatch(name))
        and found[2] == "powr"
        and [each.type for each in op.operands] == [op.result.type] * 2
    ):
        build.inexact(Level.APPROXIMATE)
        return float_step(op, build, Opcode.FUNCTION, *arguments, immediate="powr")
    if found and found[2] in _MATH:
        if found[1]:
            build.inexact(Level.APPROXIMATE)
        if found[2].startswith("is"):  # true is 1 in a scalar, and -1 in a vector
            holds = _as(op, build, _MATH[found[2]], with_element(op.result.type, I1))
            return indices.resize(build, holds, op.result.type, is_signed=bool(holds.shape))
        return _as(op, build, _MATH[found[2]], op.result.type)
    if (found := _OCKL.fullmatch(name)) and found[1] in _INTEGER:
        return _as(op, build, _INTEGER[found[1]].format("s" if found[2] == "i" else "u"), op.result.type)
    if (found := _POSITION.fullmatch(name)) and [value.type for value in op.operands] == [I32]:
        (axis,) = arguments
        if axis.integer in range(3):
            return _position(build, found[1], axis.integer, op.result.type)
        result = build.constant(int(found[1].endswith(("size", "groups"))), op.result.type)  # past the last axis
        for other in range(3):
            chosen = build.emit("arith.cmpi", axis, build.constant(other, I32), predicate=0)
            result = build.emit("llvm.select", chosen, _position(build, found[1], other, result.type), result)
        return result
    if name == "__ockl_lane_u32":
        return build.lane_ids(I32)
    raise _not_modelled(op, name)


def _not_modelled(op: Op, name: str) -> InputError:
    return op.error(f"@{name} is only declared here, and is not modelled: link its definition in")


def _as(call: Op, build: Translator, name: str, type: Type) -> Value:
    """The operation of that name on the call's operands, which a declaration lets be of any type."""
    verify([Op(name, call.operands, [ir.Value(type)], line=call.line)])
    return build.emit(name, *build.each(call.operands), type=type)


def _position(build: Translator, what: str, axis: int, type: Type) -> Value:
    if what in _POSITIONS:
        return indices.resize(build, build.emit(_POSITIONS[what], type=INDEX, dimension=axis), type)
    if what == "global_size":
        return indices.resize(
            build, indices.multiply(build, ids.grid_size(build, axis), build.workgroup.block[axis]), type
        )
    return build.constant(0, type)
