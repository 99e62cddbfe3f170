"""The hardware's own integer instructions."""

from simgpu.frontends.mlir.dialects.llvm import integers
from simgpu.frontends.mlir.translator import Translator
from simgpu.hardware import octets
from simgpu.ir.core import Op
from simgpu.ops.registry import operation
from simgpu.program import indices
from simgpu.program.opcodes import Opcode
from simgpu.program.ssa import Value
from simgpu.program.types import I32, I64, IntegerType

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
    return octets.permute(build, high, low, selectors)


@operation("rocdl.sad.u8", "rocdl.sad.hi.u8", "rocdl.msad.u8", "rocdl.sad.u16")
def sum_of_differences(op: Op, build: Translator, a: Value, b: Value, total: Value) -> Value:
    """`msad` leaves out the bytes that are zero in b; `hi` adds to the upper half of the total."""
    differences = octets.sum_of_differences(build, a, b, 16 if op.name.endswith("u16") else 8, masked="msad" in op.name)
    if ".hi." in op.name:
        differences = build.elementwise(Opcode.SHL, differences, build.constant(16, I32))
    return build.elementwise(Opcode.ADD, total, differences)
