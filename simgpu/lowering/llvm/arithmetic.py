"""Turns `arith` and `math` into LLVM's operations, one for one. Their flags are dropped, which is always right."""

import numpy as np

from simgpu.ir.attributes import Bits, Dense, Float, Integer
from simgpu.ir.core import Op, Value
from simgpu.lowering.builder import Builder
from simgpu.lowering.intrinsics.narrow_floats import is_narrow
from simgpu.lowering.llvm.types import llvm_type
from simgpu.lowering.rewriter import Pattern
from simgpu.numerics.convert import convert
from simgpu.numerics.dtypes import FLOAT_DTYPES, bits_of
from simgpu.program.types import I1, I32, FloatType, Type, VectorType, element_of, width_of, with_element

NAMES = {
    "arith.addi": "add", "arith.subi": "sub", "arith.muli": "mul",
    "arith.divsi": "sdiv", "arith.divui": "udiv", "arith.remsi": "srem", "arith.remui": "urem",
    "arith.andi": "and", "arith.ori": "or", "arith.xori": "xor",
    "arith.shli": "shl", "arith.shrsi": "ashr", "arith.shrui": "lshr",
    "arith.maxsi": "intr.smax", "arith.minsi": "intr.smin", "arith.maxui": "intr.umax", "arith.minui": "intr.umin",
    "arith.addf": "fadd", "arith.subf": "fsub", "arith.mulf": "fmul", "arith.divf": "fdiv", "arith.remf": "frem",
    "arith.negf": "fneg", "arith.maximumf": "intr.maximum", "arith.minimumf": "intr.minimum",
    # LLVM's maxnum may give a NaN for a signalling one.
    "arith.maxnumf": "intr.maximumnum", "arith.minnumf": "intr.minimumnum",
    "arith.maximumnumf": "intr.maximumnum", "arith.minimumnumf": "intr.minimumnum",
    "arith.cmpi": "icmp", "arith.cmpf": "fcmp", "arith.select": "select",
    "arith.extsi": "sext", "arith.extui": "zext", "arith.trunci": "trunc", "arith.extf": "fpext",
    "arith.truncf": "fptrunc", "arith.sitofp": "sitofp", "arith.uitofp": "uitofp", "arith.fptosi": "fptosi",
    "arith.fptoui": "fptoui",
    "math.absf": "intr.fabs", "math.ctlz": "intr.ctlz", "math.cttz": "intr.cttz", "math.ctpop": "intr.ctpop",
    **{
        f"math.{name}": f"intr.{name}"
        for name in (
            "ceil", "floor", "round", "roundeven", "trunc", "copysign", "fma", "sqrt", "exp", "exp2", "log", "log2",
            "log10",
        )
    },
}  # fmt: skip


def rename(op: Op, build: Builder) -> Value:
    narrow = op.name != "arith.select" and any(is_narrow(value.type) for value in op.operands + op.results)
    if narrow or op.attributes.get("roundingmode"):
        raise op.error("LLVM has no such operation: run expand-arith first")
    attributes = {"predicate": op.attributes["predicate"]} if "predicate" in op.attributes else {}
    attributes |= {"is_zero_poison": False} if op.name in ("math.ctlz", "math.cttz") else {}
    return build.value(f"llvm.{NAMES[op.name]}", op.operands, op.result.type, **attributes)


def cast(op: Op, build: Builder) -> Value:
    (source,), type = op.operands, op.result.type
    if source.type == type:
        return source
    if llvm_type(source.type) == llvm_type(type):
        return build.value("llvm.bitcast", [source], type)
    extend = "zext" if op.name == "arith.index_castui" else "sext"
    name = "bitcast" if op.name == "arith.bitcast" else extend if width_of(source.type) < width_of(type) else "trunc"
    return build.value(f"llvm.{name}", [source], type)


def to_integer(op: Op, build: Builder) -> Value:
    """Through i32, or else LLVM 22 lets a byte that overflows spoil its neighbour in a vector."""
    type = op.result.type
    if width_of(type) >= 32 or is_narrow(op.operands[0].type):
        return rename(op, build)
    return build.value("llvm.trunc", [build.value("llvm.fptosi", op.operands, with_element(type, I32))], type)


PATTERNS: dict[str, Pattern] = {
    **dict.fromkeys(NAMES, rename),
    **dict.fromkeys(("arith.fptosi", "arith.fptoui"), to_integer),
    **dict.fromkeys(("arith.bitcast", "arith.index_cast", "arith.index_castui"), cast),
}


def bits_in(number: float, element: Type) -> int:
    """Of an element of a constant."""
    if isinstance(element, FloatType) and not isinstance(number, Bits):
        return int(bits_of(convert(np.array([number], np.float64), FLOAT_DTYPES[element.name]))[0])
    return int(number) % 2 ** width_of(element)


def convert_constant(op: Op) -> None:
    value, element, type = op.attributes["value"], element_of(op.result.type), llvm_type(op.result.type)
    numbers = value.elements if isinstance(value, Dense) else [value.value if isinstance(value, Float) else value]
    numbers = [bits_in(each, element) if is_narrow(element) else each for each in numbers]
    if isinstance(type, VectorType):
        value = Dense(tuple(numbers), type)
    elif isinstance(type, FloatType):
        value = Float(numbers[0], type)
    else:
        value = bool(numbers[0]) if type == I1 else Integer(int(numbers[0]), type)
    op.name, op.attributes = "llvm.mlir.constant", {"value": value}
