"""Where a thread is in its launch, and the packets that describe the launch."""

import struct

import numpy as np

from simgpu.frontends.mlir.dialects.llvm.pointers import resize
from simgpu.frontends.mlir.translator import Translator
from simgpu.hardware import ids
from simgpu.ir.core import Op
from simgpu.ops.registry import operation
from simgpu.program import indices
from simgpu.program.buffers import Buffer, Space
from simgpu.program.ssa import Value
from simgpu.program.types import I16, I32, INDEX
from simgpu.program.values import Pointer

AXES = "xyz"

_AS_GPU = {
    "workitem.id": "gpu.thread_id",
    "workgroup.id": "gpu.block_id",
    "workgroup.dim": "gpu.block_dim",
    "grid.dim": "gpu.grid_dim",
}
_DISPATCH_PACKET_BYTES, _IMPLICIT_ARGUMENT_BYTES = 64, 256


@operation(*(f"rocdl.{stem}.{axis}" for stem in _AS_GPU for axis in AXES))
def position(op: Op, build: Translator) -> Value:
    stem, _, axis = op.name.removeprefix("rocdl.").rpartition(".")
    promise = {}
    if (
        stem.endswith("id")
        and "range" in op.attributes
        and (end := int(op.attributes["range"].body.split(",")[-1])) > 0
    ):
        promise["upper_bound"] = end
    index = build.emit(_AS_GPU[stem], type=INDEX, dimension=AXES.index(axis), **promise)
    return resize(build, index, op.result.type)


@operation("rocdl.wavefrontsize")
def wave_size(op: Op, build: Translator) -> Value:
    return build.constant(build.wave, op.result.type)


@operation("rocdl.wave.id")
def wave_id(op: Op, build: Translator) -> Value:
    return resize(build, build.emit("gpu.subgroup_id", type=INDEX), op.result.type)


@operation("rocdl.dispatch.ptr")
def dispatch_packet(op: Op, build: Translator) -> Pointer:
    """The start of HSA's packet: a header, the number of dimensions, the block, and the grid in threads."""
    block = build.workgroup.block
    threads = [indices.multiply(build, ids.grid_size(build, axis), size) for axis, size in enumerate(block)]
    fields = {2: _dimensions(build)} | {12 + 4 * axis: resize(build, size, I32) for axis, size in enumerate(threads)}
    return _packet(build, "the dispatch packet", _DISPATCH_PACKET_BYTES, struct.pack("<4x3H14x", *block), fields)


@operation("rocdl.implicitarg.ptr")
def implicit_arguments(op: Op, build: Translator) -> Pointer:
    """Of code objects 5 and 6: the grid, the block, remainders and global offsets of zero, the number of dimensions."""
    fields = {4 * axis: resize(build, ids.grid_size(build, axis), I32) for axis in range(3)} | {64: _dimensions(build)}
    contents = struct.pack("<12x3H48x", *build.workgroup.block)
    return _packet(build, "the implicit arguments", _IMPLICIT_ARGUMENT_BYTES, contents, fields)


def _dimensions(build: Translator) -> Value:
    count = build.constant(1, I16)
    for axis in (1, 2):
        threads = indices.multiply(build, ids.grid_size(build, axis), build.workgroup.block[axis])
        count = indices.select(build, indices.compare(build, "ugt", threads, 1), build.constant(axis + 1, I16), count)
    return count


def _packet(build: Translator, name: str, size: int, contents: bytes, fields: dict[int, Value]) -> Pointer:
    """A load from past its contents is refused."""
    if name not in build.globals:
        octets = np.frombuffer(contents, np.uint8)
        buffer = Buffer(name, Space.GLOBAL, size, read_only=True, contents=octets, fields=fields)
        build.globals[name] = build.allocate(buffer)
    return build.globals[name]
