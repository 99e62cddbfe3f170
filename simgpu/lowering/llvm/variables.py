"""Tiles in LDS and constant tensors, as LLVM's global variables. Each is an array of bytes."""

import math

import numpy as np

from simgpu.ir.attributes import UNIT, Bits, Dense, Opaque
from simgpu.ir.core import Op, Region
from simgpu.ir.types import ArrayType, MemRefType, PointerType
from simgpu.lowering.builder import i32
from simgpu.lowering.llvm.types import GLOBAL, stored_bits
from simgpu.lowering.rewriter import replace_op
from simgpu.numerics.convert import convert
from simgpu.numerics.dtypes import FLOAT_DTYPES, bits_of
from simgpu.program.types import I8, FloatType, width_of

_ALIGNMENT = 16


def variable_of(name: str, type: MemRefType, pointer: PointerType, line: int) -> Op:
    attributes = {
        "sym_name": name,
        "global_type": ArrayType(-(-_count(type) * stored_bits(type) // 8), I8),
        "linkage": Opaque("llvm.linkage", "internal"),
        "addr_space": i32(pointer.space),
        "alignment": _ALIGNMENT,
    }
    return Op("llvm.mlir.global", attributes=attributes, regions=[Region()], line=line)


def convert_constants(module: Op) -> None:
    for op in [op for op in module.walk() if op.name == "memref.global"]:
        type, contents = op.attributes["type"], op.attributes.get("initial_value")
        if "constant" not in op.attributes or not isinstance(contents, Dense) or type.layout or type.space:
            raise op.error("only a row-major constant in global memory is converted, as `bufferize` leaves one")
        variable = variable_of(op.attributes["sym_name"], type, GLOBAL, op.line)
        variable.attributes |= {"constant": UNIT, "value": _bytes_of(contents, type).decode(errors="surrogateescape")}
        replace_op(module, op, [variable])


def _count(type: MemRefType) -> int:
    return math.prod(size or 0 for size in type.shape)


def _bytes_of(contents: Dense, type: MemRefType) -> bytes:
    numbers, width = contents.elements, width_of(type)
    if isinstance(type.element, FloatType):
        decimals = np.array([0 if isinstance(each, Bits) else each for each in numbers], np.float64)
        rounded = bits_of(convert(decimals, FLOAT_DTYPES[type.element.name])).tolist()
        numbers = tuple(each if isinstance(each, Bits) else bits for each, bits in zip(numbers, rounded))
    words = np.resize(np.array([int(each) % 2**width for each in numbers], "<u8"), (_count(type), 1))
    bits = np.unpackbits(words.view(np.uint8), axis=1, count=stored_bits(type), bitorder="little")
    return np.packbits(bits, bitorder="little").tobytes()
