"""Loads straight into LDS, and transposing loads."""

from simgpu.frontends.mlir.dialects.llvm.storage import check_size_was_given
from simgpu.frontends.mlir.dialects.rocdl.buffers import located
from simgpu.frontends.mlir.immediates import immediates
from simgpu.frontends.mlir.translator import Translator
from simgpu.hardware.lds import load_to_lds, transpose_from_global, transpose_from_lds
from simgpu.hardware.pointers import moved
from simgpu.ir.core import Op
from simgpu.ops.registry import operation
from simgpu.program.packing import bit_size
from simgpu.program.ssa import Value
from simgpu.program.types import IntegerType, VectorType
from simgpu.program.values import Datum, Pointer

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


@operation("rocdl.raw.ptr.buffer.load.lds", "rocdl.raw.ptr.buffer.load.async.lds", "rocdl.raw.buffer.load.lds")
def copy_through_descriptor(
    op: Op, build: Translator, descriptor: Datum, destination: Pointer, *operands: Value
) -> None:
    size, lane_offset, scalar_offset, offset = operands[:4]
    length, distance = immediates(op, (size, offset), "size", "offset")
    source = located(op, build, descriptor, build.emit("arith.addi", lane_offset, offset), scalar_offset)
    _copy(op, build, source, moved(build, destination, distance), length)


@operation(*_TRANSPOSING)
def transposing_load(op: Op, build: Translator, pointer: Pointer) -> Value:
    (load, width), type = _TRANSPOSING[op.name], op.result.type
    check_size_was_given(build, pointer)
    elements = VectorType((bit_size(type) // width,), IntegerType(width))
    return build.repack(load(build, pointer, elements), type)


def _copy(op: Op, build: Translator, source: Pointer, destination: Pointer, size: int) -> None:
    check_size_was_given(build, destination)
    load_to_lds(build, source, destination, size, asynchronous="async" in op.name)
