"""Where a thread is in its launch, and the packets that describe the launch."""

import struct

import numpy as np

from simgpu.engine.buffers import Buffer, Space
from simgpu.engine.decoder import Code
from simgpu.engine.values import Pointer, Register
from simgpu.ir.core import Op
from simgpu.ir.types import INDEX
from simgpu.ops.llvm.pointers import resized
from simgpu.ops.registry import operation

AXES = "xyz"

_AS_GPU = {
    "workitem.id": "gpu.thread_id",
    "workgroup.id": "gpu.block_id",
    "workgroup.dim": "gpu.block_dim",
    "grid.dim": "gpu.grid_dim",
}
_DISPATCH_PACKET_BYTES, _IMPLICIT_ARGUMENT_BYTES = 64, 256


@operation(*(f"rocdl.{stem}.{axis}" for stem in _AS_GPU for axis in AXES))
def position(op: Op, code: Code) -> Register:
    stem, _, axis = op.name.removeprefix("rocdl.").rpartition(".")
    promise = {}
    if (
        stem.endswith("id")
        and "range" in op.attributes
        and (end := int(op.attributes["range"].body.split(",")[-1])) > 0
    ):
        promise["upper_bound"] = end
    index = code.emit(_AS_GPU[stem], type=INDEX, dimension=AXES.index(axis), **promise)
    return resized(code, index, op.result.type)


@operation("rocdl.wavefrontsize")
def wave_size(op: Op, code: Code) -> Register:
    return code.constant(code.wave, op.result.type)


@operation("rocdl.wave.id")
def wave_id(op: Op, code: Code) -> Register:
    return resized(code, code.emit("gpu.subgroup_id", type=INDEX), op.result.type)


@operation("rocdl.dispatch.ptr")
def dispatch_packet(op: Op, code: Code) -> Pointer:
    """The start of HSA's packet: a header, the number of dimensions, the block, and the grid in threads."""
    grid, block = code.geometry.grid, code.geometry.block
    threads = [count * size % 2**32 for count, size in zip(grid, block)]
    fields = struct.pack("<2xH3H2x3I", _dimensions(code), *block, *threads)
    return _packet(code, "the dispatch packet", _DISPATCH_PACKET_BYTES, fields)


@operation("rocdl.implicitarg.ptr")
def implicit_arguments(op: Op, code: Code) -> Pointer:
    """Of code objects 5 and 6: the grid, the block, remainders and global offsets of zero, the number of dimensions."""
    fields = struct.pack("<3I3H46xH", *code.geometry.grid, *code.geometry.block, _dimensions(code))
    return _packet(code, "the implicit arguments", _IMPLICIT_ARGUMENT_BYTES, fields)


def _dimensions(code: Code) -> int:
    spans = zip(code.geometry.grid, code.geometry.block)
    return max((axis + 1 for axis, sizes in enumerate(spans) if max(sizes) > 1), default=1)


def _packet(code: Code, name: str, size: int, fields: bytes) -> Pointer:
    """A load from past its fields is refused."""
    if name not in code.memo:
        contents = np.frombuffer(fields, np.uint8)
        code.memo[name] = code.allocate(Buffer(name, Space.GLOBAL, size, read_only=True, contents=contents))
    return code.memo[name]
