"""The dot instructions of amdgpu and rocdl, which work within a lane."""

from functools import partial
from itertools import product

from simgpu.fidelity import Level
from simgpu.frontends.mlir.dialects.arith_integer import is_set
from simgpu.frontends.mlir.dialects.instructions import flavour_of, immediates, small_float
from simgpu.frontends.mlir.translator import Translator
from simgpu.ir.core import Op
from simgpu.machine.matrix import select_instruction
from simgpu.numerics import arithmetic, dots
from simgpu.numerics.dtypes import Array
from simgpu.numerics.integers import signed
from simgpu.ops.registry import operation
from simgpu.program.opcodes import Compute
from simgpu.program.ssa import Value
from simgpu.program.types import BF16, F16, F32, FloatType, IntegerType, Type, VectorType

# Name: how many products there are, and whether they are signed (None if attributes say).
_INTEGER = {
    f"rocdl.{prefix}dot{count}": (count, is_signed)
    for prefix, is_signed, counts in (("s", True, (2, 4, 8)), ("u", False, (2, 4, 8)), ("su", None, (4, 8)))
    for count in counts
}
# Name: the types of the factors and of the sum.
_FLOAT: dict[str, tuple[Type, Type]] = {
    "rocdl.fdot2": (F16, F32),
    "rocdl.fdot2.f16.f16": (F16, F16),
    "rocdl.fdot2.f32.bf16": (BF16, F32),
    "rocdl.fdot2.bf16.bf16": (BF16, BF16),
}
_EIGHT_BITS = {f"rocdl.dot4.f32.{a}.{b}": (a, b) for a, b in product(("fp8", "bf8"), repeat=2)}


@operation("amdgpu.dot")
def dot(op: Op, build: Translator, a: Value, b: Value, c: Value) -> Value:
    (count,), clamp = a.shape, is_set(op, "clamp")
    if not isinstance(a.element, FloatType):
        signs = not is_set(op, "unsignedA"), not is_set(op, "unsignedB")
        name = f"rocdl.{'s' * any(signs)}{'u' * (not all(signs))}dot{count}"
        return build.emit(name, a, b, c, type=c.type, signA=signs[0], signB=signs[1], clamp=clamp)
    if count == 4:
        name = f"rocdl.dot4.f32.{flavour_of(op, build, a.element)}.{flavour_of(op, build, b.element)}"
        return build.emit(name, a, b, c, type=c.type)
    for name, types in _FLOAT.items():
        if types == (a.element, c.type):
            return build.emit(name, a, b, c, type=c.type, clamp=clamp)
    raise op.error(f"no instruction adds products of {a.element} to {c.type}")


@operation(*_INTEGER)
def integer_dot(op: Op, build: Translator, *operands: Value) -> Value:
    build.target.require(_feature(op))
    count, is_signed = _INTEGER[op.name]
    if is_signed is None and len(operands) > 3:  # in LLVM IR, a sign comes before each factor
        operands = tuple(operands[place] for place in (1, 3, 4, 0, 2, 5))
    a, b, c, *trailing = operands
    names = ("signA", "signB", "clamp") if is_signed is None else ("clamp",)
    *signs, clamp = immediates(op, trailing, *names, default=0)
    signs = signs or [bool(is_signed)] * 2
    width = 32 // count

    def compute(a: Array, b: Array, c: Array) -> Array:
        x, y = (signed(factor, width) if sign else factor for factor, sign in zip((a, b), signs))
        return dots.integer_dot(x, y, c if is_signed is False else signed(c, 32), bool(clamp))

    factors = VectorType((count,), IntegerType(width))
    return build.reduce(compute, build.repack(a, factors), build.repack(b, factors), c, type=c.type)


@operation(*_FLOAT)
def float_dot(op: Op, build: Translator, a: Value, b: Value, c: Value, *trailing: Value) -> Value:
    build.target.require(_feature(op))
    (clamp,) = immediates(op, trailing, "clamp", default=0)
    factor, total = _FLOAT[op.name]
    compute: Compute = dots.exact_dot
    level = Level.ASSUMED
    if build.target.generation == "rdna3":
        instruction = select_instruction("wmma", (16, 16, 16), (str(factor), str(factor), str(total)), build.target)
        compute = partial(dots.matrix_step, instruction)
        level = Level.EXACT if op.name == "rocdl.fdot2" and build.target.measured and not clamp else level
    elif build.target.generation == "cdna2":
        compute = _flushing_dot
    build.inexact(level)

    pair = VectorType((2,), factor)
    result = build.reduce(compute, build.repack(a, pair), build.repack(b, pair), build.repack(c, total), type=total)
    if clamp:
        result = build.emit("arith.maxnumf", result, build.constant(0.0, total))
        result = build.emit("arith.minnumf", result, build.constant(1.0, total))
    return build.repack(result, c.type)


@operation(*_EIGHT_BITS)
def small_float_dot(op: Op, build: Translator, a: Value, b: Value, c: Value) -> Value:
    types = [VectorType((4,), small_float(op, build, name, "dot4_f32_fp8")) for name in _EIGHT_BITS[op.name]]
    build.inexact(Level.ASSUMED)
    return build.reduce(dots.exact_dot, *map(build.repack, (a, b), types), c, type=c.type)


def _feature(op: Op) -> str:
    return op.name.removeprefix("rocdl.").replace(".", "_")


def _flushing_dot(a: Array, b: Array, c: Array) -> Array:
    return dots.exact_dot(arithmetic.flush(a), arithmetic.flush(b), c)
