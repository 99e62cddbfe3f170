"""Loads straight into LDS, transposing loads, and counters in LDS."""

from simgpu.frontends.mlir.dialects.llvm.layout import LDS, address_space
from simgpu.frontends.mlir.dialects.llvm.storage import check_size_was_given
from simgpu.frontends.mlir.dialects.rocdl.buffers import located, spellings
from simgpu.frontends.mlir.immediates import immediates
from simgpu.frontends.mlir.translator import Translator
from simgpu.hardware.atomics import update
from simgpu.hardware.lanes import read_first_lane, uniform
from simgpu.hardware.lds import load_to_lds, transpose_from_global, transpose_from_lds
from simgpu.hardware.pointers import moved
from simgpu.ir.core import Op
from simgpu.ops.registry import operation
from simgpu.program.packing import bit_size
from simgpu.program.ssa import Value
from simgpu.program.types import I32, IntegerType, VectorType
from simgpu.program.values import Datum, Pointer, map_values

# By name: what it does, and the bits in the elements that it transposes.
_TRANSPOSING = {
    "rocdl.ds.read.tr4.b64": (transpose_from_lds, 4),
    "rocdl.ds.read.tr6.b96": (transpose_from_lds, 6),
    "rocdl.ds.read.tr8.b64": (transpose_from_lds, 8),
    "rocdl.ds.read.tr16.b64": (transpose_from_lds, 16),
    "rocdl.global.load.tr.b64": (transpose_from_global, 8),
    "rocdl.global.load.tr.b128": (transpose_from_global, 16),
}


@operation("rocdl.global.load.lds", "rocdl.global.load.async.lds", "rocdl.load.to.lds", "rocdl.load.async.to.lds")
def copy(op: Op, build: Translator, source: Pointer, destination: Pointer, *trailing: Value) -> None:
    """The instruction's offset moves both ends."""
    size, offset, _ = immediates(op, trailing, "size", "offset", "aux", default=0)
    _copy(op, build, moved(build, source, offset), moved(build, destination, offset), size)


@operation(*spellings("buffer.load.lds", "buffer.load.async.lds"))
def copy_through_descriptor(
    op: Op, build: Translator, descriptor: Datum, destination: Pointer, size: Value, *operands: Value
) -> None:
    count = 4 if ".struct." in op.name else 3
    if len(operands) < count:
        raise op.error(f"it needs {count} i32 after its size")
    *index, lane_offset, scalar_offset, offset = operands[:count]
    length, distance = immediates(op, (size, offset), "size", "offset")
    place = descriptor, *index, build.emit("arith.addi", lane_offset, offset), scalar_offset
    _copy(op, build, located(op, build, place, length), moved(build, destination, distance), length)


@operation("rocdl.ds.append", "rocdl.ds.consume")
def append(op: Op, build: Translator, counter: Pointer, is_volatile: Value) -> Value:
    if address_space(op.operands[0].type) != LDS:
        raise op.error("it is modelled only on LDS")
    check_size_was_given(build, counter)
    counter = map_values(lambda part: uniform(build, part), counter)
    old = update(build, counter, "add" if op.name.endswith("append") else "sub", build.constant(1, I32))
    return read_first_lane(build, old)


@operation(*_TRANSPOSING)
def transposing_load(op: Op, build: Translator, pointer: Pointer) -> Value:
    (load, width), type = _TRANSPOSING[op.name], op.result.type
    check_size_was_given(build, pointer)
    elements = VectorType((bit_size(type) // width,), IntegerType(width))
    return build.repack(load(build, pointer, elements), type)


def _copy(op: Op, build: Translator, source: Pointer, destination: Pointer, size: int) -> None:
    check_size_was_given(build, destination)
    load_to_lds(build, source, destination, size, asynchronous="async" in op.name)
