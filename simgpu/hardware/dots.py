"""The dot instructions, which work within a lane. Their factors come in whatever types carry their bits."""

from collections.abc import Sequence
from functools import partial

from simgpu.fidelity import Level
from simgpu.hardware.conversions import small_float
from simgpu.hardware.mode import float_mode
from simgpu.machine.matrix import select_instruction
from simgpu.numerics import arithmetic, dots
from simgpu.numerics.dtypes import Array
from simgpu.numerics.integers import signed
from simgpu.program.builder import Builder
from simgpu.program.opcodes import Compute, Opcode
from simgpu.program.ssa import Value
from simgpu.program.types import BF16, F16, F32, IntegerType, Type, VectorType


def integer_dot(
    build: Builder, a: Value, b: Value, c: Value, count: int, signs: Sequence[bool] | None, clamp: bool
) -> Value:
    """`signs` says which factors are signed. With None, neither is, and nor is the sum."""
    width = 32 // count

    def compute(a: Array, b: Array, c: Array) -> Array:
        x, y = (signed(factor, width) if sign else factor for factor, sign in zip((a, b), signs or (False, False)))
        return dots.integer_dot(x, y, c if signs is None else signed(c, 32), clamp)

    factors = VectorType((count,), IntegerType(width))
    return build.reduce(compute, build.repack(a, factors), build.repack(b, factors), c, type=c.type)


def float_dot(build: Builder, a: Value, b: Value, c: Value, factor: Type, total: Type, *, clamp: bool) -> Value:
    compute: Compute = dots.exact_dot
    level = Level.ASSUMED
    if build.target.generation == "rdna3":
        instruction = select_instruction("wmma", (16, 16, 16), (str(factor), str(factor), str(total)), build.target)
        compute = partial(dots.matrix_step, instruction)
        level = Level.EXACT if (factor, total) == (F16, F32) and build.target.measured and not clamp else level
    elif total == BF16:
        compute = dots.truncated_dot
    elif build.target.generation == "cdna2":
        compute = _flushing_dot
    build.inexact(level)

    pair = VectorType((2,), factor)
    result = build.reduce(compute, build.repack(a, pair), build.repack(b, pair), build.repack(c, total), type=total)
    if clamp:
        for opcode, limit in ((Opcode.FMAXNUM, 0.0), (Opcode.FMINNUM, 1.0)):
            result = build.elementwise(
                opcode, result, build.constant(limit, total), mode=float_mode(build, total, total)
            )
    return build.repack(result, c.type)


def small_float_dot(build: Builder, a: Value, b: Value, c: Value, formats: Sequence[str]) -> Value:
    types = [VectorType((4,), small_float(build, name, "dot4_f32_fp8")) for name in formats]
    build.inexact(Level.ASSUMED)
    return build.reduce(dots.exact_dot, *map(build.repack, (a, b), types), c, type=c.type)


def _flushing_dot(a: Array, b: Array, c: Array) -> Array:
    return dots.exact_dot(arithmetic.flush(a), arithmetic.flush(b), c)
