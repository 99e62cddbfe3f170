"""The dot instructions."""

from itertools import product

from simgpu.frontends.mlir.immediates import flag, immediates, split_immediates
from simgpu.frontends.mlir.translator import Translator
from simgpu.hardware import dots
from simgpu.ir.core import Op
from simgpu.ops.registry import operation
from simgpu.program.ssa import Value
from simgpu.program.types import BF16, F16, F32, Type

# Name: how many products there are, and whether they are signed (None if attributes say).
_INTEGER = {
    f"rocdl.{prefix}dot{count}": (count, is_signed)
    for prefix, is_signed, counts in (("s", True, (2, 4, 8)), ("u", False, (2, 4, 8)), ("su", None, (4, 8)))
    for count in counts
}
# Name: the types of the factors and of the sum.
FLOAT_DOTS: dict[str, tuple[Type, Type]] = {
    "rocdl.fdot2": (F16, F32),
    "rocdl.fdot2.f16.f16": (F16, F16),
    "rocdl.fdot2.f32.bf16": (BF16, F32),
    "rocdl.fdot2c.f32.bf16": (BF16, F32),
    "rocdl.fdot2.bf16.bf16": (BF16, BF16),
}
_EIGHT_BITS = {f"rocdl.dot4.f32.{a}.{b}": (a, b) for a, b in product(("fp8", "bf8"), repeat=2)}


@operation(*_INTEGER)
def integer_dot(op: Op, build: Translator, *operands: Value) -> Value:
    build.target.require(_feature(op))
    count, is_signed = _INTEGER[op.name]
    op, (a, b, c) = split_immediates(op, operands, "signA _ signB _ _ clamp" if is_signed is None else "_ _ _ clamp")
    signs = [flag(op, "signA"), flag(op, "signB")] if is_signed is None else [True, True] if is_signed else None
    return dots.integer_dot(build, a, b, c, count, signs, flag(op, "clamp"))


@operation(*FLOAT_DOTS)
def float_dot(op: Op, build: Translator, a: Value, b: Value, c: Value, *trailing: Value) -> Value:
    build.target.require(_feature(op))
    (clamp,) = immediates(op, trailing, "clamp", default=0)
    return dots.float_dot(build, a, b, c, *FLOAT_DOTS[op.name], clamp=bool(clamp))


@operation(*_EIGHT_BITS)
def small_float_dot(op: Op, build: Translator, a: Value, b: Value, c: Value) -> Value:
    return dots.small_float_dot(build, a, b, c, _EIGHT_BITS[op.name])


def _feature(op: Op) -> str:
    return op.name.removeprefix("rocdl.").replace(".", "_")
