"""rocdl's loads straight into LDS, and its transposing loads."""

from simgpu.engine.decoder import Code
from simgpu.engine.packing import bit_size
from simgpu.engine.values import Datum, Pointer, Register
from simgpu.ir.core import Op
from simgpu.ir.types import I8, IntegerType, VectorType
from simgpu.ops.instructions import immediates
from simgpu.ops.lds import load_to_lds
from simgpu.ops.llvm.pointers import moved
from simgpu.ops.llvm.resources import located
from simgpu.ops.llvm.storage import check_size_was_given
from simgpu.ops.registry import operation
from simgpu.ops.views import View

# By name: the operation that it is, and the bits in the elements that it transposes.
_TRANSPOSING = {
    "rocdl.ds.read.tr4.b64": ("amdgpu.transpose_load", 4),
    "rocdl.ds.read.tr6.b96": ("amdgpu.transpose_load", 6),
    "rocdl.ds.read.tr8.b64": ("amdgpu.transpose_load", 8),
    "rocdl.ds.read.tr16.b64": ("amdgpu.transpose_load", 16),
    "rocdl.global.load.tr.b64": ("amdgpu.global_transpose_load", 8),
    "rocdl.global.load.tr.b128": ("amdgpu.global_transpose_load", 16),
}


@operation("rocdl.global.load.lds", "rocdl.global.load.async.lds", "rocdl.load.to.lds", "rocdl.load.async.to.lds")
def copy(op: Op, code: Code, source: Pointer, destination: Pointer, *trailing: Register) -> None:
    """The instruction's offset moves both ends."""
    size, offset, _ = immediates(op, trailing, "size", "offset", "aux", default=0)
    _copy(op, code, moved(code, source, offset), moved(code, destination, offset), size)


@operation("rocdl.raw.ptr.buffer.load.lds", "rocdl.raw.ptr.buffer.load.async.lds", "rocdl.raw.buffer.load.lds")
def copy_from_resource(op: Op, code: Code, resource: Datum, destination: Pointer, *operands: Register) -> None:
    size, lane_offset, scalar_offset, offset = operands[:4]
    length, distance = immediates(op, (size, offset), "size", "offset")
    source = located(op, code, resource, code.emit("arith.addi", lane_offset, offset), scalar_offset)
    _copy(op, code, source, moved(code, destination, distance), length)


@operation(*_TRANSPOSING)
def transposing_load(op: Op, code: Code, pointer: Pointer) -> Register:
    (name, width), type = _TRANSPOSING[op.name], op.result.type
    check_size_was_given(code, pointer)
    elements = VectorType((bit_size(type) // width,), IntegerType(width))
    return code.repack(code.emit(name, View(pointer, code[0], (), (), I8), type=elements), type)


def _copy(op: Op, code: Code, source: Pointer, destination: Pointer, size: int) -> None:
    check_size_was_given(code, destination)
    load_to_lds(code, source, destination, size, asynchronous="async" in op.name)
