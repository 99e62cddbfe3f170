"""The hardware's own integer instructions."""

import numpy as np

from simgpu.frontends.mlir.dialects.llvm import integers
from simgpu.frontends.mlir.dialects.llvm.elements import rearrange
from simgpu.frontends.mlir.translator import Translator
from simgpu.ir.core import Op
from simgpu.numerics.dtypes import Array
from simgpu.ops.registry import operation
from simgpu.program import indices
from simgpu.program.opcodes import Opcode
from simgpu.program.ssa import Value
from simgpu.program.types import I8, I16, I32, I64, IntegerType, VectorType

_PERMUTE_ZERO = 12  # v_perm selects one of 8 bytes, one of 4 signs, zero or, from 13, all ones
operation("rocdl.alignbit")(integers.funnel_shift)


@operation("rocdl.alignbyte")
def align_bytes(op: Op, build: Translator, high: Value, low: Value, amount: Value) -> Value:
    return build.emit("llvm.intr.fshr", high, low, build.emit("arith.shli", amount, build.constant(3, I32)))


@operation("rocdl.mul.i24", "rocdl.mul.u24", "rocdl.mulhi.i24", "rocdl.mulhi.u24")
def multiply_24_bits(op: Op, build: Translator, a: Value, b: Value) -> Value:
    extend = "arith.extsi" if op.name.endswith("i24") else "arith.extui"
    product = build.emit(
        "arith.muli", *(build.emit(extend, indices.resize(build, x, IntegerType(24)), type=I64) for x in (a, b))
    )
    if "mulhi" in op.name:
        product = build.emit("arith.shrui", product, build.constant(32, I64))
    return indices.resize(build, product, op.result.type)


@operation("rocdl.ubfe", "rocdl.sbfe")
def extract_field(op: Op, build: Translator, value: Value, offset: Value, length: Value) -> Value:
    return build.elementwise(Opcode.SBFE if op.name == "rocdl.sbfe" else Opcode.UBFE, value, offset, length)


@operation("rocdl.perm")
def permute_bytes(op: Op, build: Translator, high: Value, low: Value, selectors: Value) -> Value:
    octets = VectorType((4,), I8)
    high, low, selectors = (build.repack(word, octets) for word in (high, low, selectors))
    both = rearrange(build, range(8), low, high)
    signs = build.emit("arith.shrsi", rearrange(build, range(1, 8, 2), both), build.constant(7, octets))
    choices = rearrange(build, range(_PERMUTE_ZERO + 2), both, signs, build.constant(0, I8), build.constant(-1, I8))

    def compute(choices: Array, selectors: Array) -> Array:
        return np.take_along_axis(choices, np.minimum(selectors, _PERMUTE_ZERO + 1), axis=-1)

    return build.repack(build.move(compute, choices, type=octets, controls=(selectors,)), I32)


@operation("rocdl.sad.u8", "rocdl.sad.hi.u8", "rocdl.msad.u8", "rocdl.sad.u16")
def sum_of_differences(op: Op, build: Translator, a: Value, b: Value, total: Value) -> Value:
    """`msad` leaves out the bytes that are zero in b; `hi` adds to the upper half of the total."""
    parts = VectorType((2,), I16) if op.name.endswith("u16") else VectorType((4,), I8)
    masked, shift = "msad" in op.name, 16 if ".hi." in op.name else 0

    def compute(a: Array, b: Array, total: Array) -> Array:
        differences = (np.maximum(a, b) - np.minimum(a, b)) * (b != 0 if masked else True)
        return total + (differences.sum(axis=-1, dtype=np.uint32) << shift)

    return build.reduce(compute, build.repack(a, parts), build.repack(b, parts), total, type=I32)
