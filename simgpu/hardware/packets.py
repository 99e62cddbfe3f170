"""What the runtime writes for a kernel to read: the dispatch packet and the implicit arguments."""

import struct
from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np

from simgpu.hardware import host, ids
from simgpu.program import indices
from simgpu.program.buffers import Buffer, Space
from simgpu.program.builder import Builder
from simgpu.program.ssa import Value
from simgpu.program.types import I16, I32
from simgpu.program.values import Pointer

_DISPATCH_PACKET_BYTES, IMPLICIT_ARGUMENT_BYTES = 64, 256


@dataclass
class _Packets:
    made: dict[str, Pointer] = field(default_factory=dict)


def dispatch_packet(build: Builder, *segments: int) -> Pointer:
    """The start of HSA's packet: a header, the number of dimensions, the block, and the grid in threads.

    The sizes of scratch and LDS follow, if they are given as `segments`.
    """
    block = build.workgroup.block
    threads = [indices.multiply(build, ids.grid_size(build, axis), size) for axis, size in enumerate(block)]
    fields = {2: dimensions(build)} | {
        12 + 4 * axis: indices.resize(build, size, I32) for axis, size in enumerate(threads)
    }
    contents = struct.pack(f"<4x3H14x{len(segments)}I", *block, *segments)
    return _packet(build, "the dispatch packet", _DISPATCH_PACKET_BYTES, contents, fields)


def implicit_arguments(build: Builder, version: int, formats: Sequence[bytes]) -> Pointer:
    """From code object 5 on: the grid, the block, remainders and global offsets of zero, the number of dimensions.

    The addresses of the printf buffer, which is for those formats, and of the hostcall buffer follow.
    """
    printf, hostcall = (
        build.buffers[pointer.buffer.integer or 0].address
        for pointer in (host.printf_buffer(build, formats), host.hostcall_buffer(build))
    )
    if version < 500:  # only the global offsets come first, and then one of the two
        contents = struct.pack("<24xQ", printf if formats else hostcall)
        return _packet(build, "the implicit arguments", IMPLICIT_ARGUMENT_BYTES, contents, {})
    fields = {4 * axis: indices.resize(build, ids.grid_size(build, axis), I32) for axis in range(3)} | {
        64: dimensions(build)
    }
    contents = struct.pack("<12x3H54x2Q", *build.workgroup.block, printf, hostcall)
    return _packet(build, "the implicit arguments", IMPLICIT_ARGUMENT_BYTES, contents, fields)


def dimensions(build: Builder) -> Value:
    count = build.constant(1, I16)
    for axis in (1, 2):
        threads = indices.multiply(build, ids.grid_size(build, axis), build.workgroup.block[axis])
        count = indices.select(build, indices.compare(build, "ugt", threads, 1), build.constant(axis + 1, I16), count)
    return count


def grid_barrier(build: Builder) -> Pointer:
    """What a cooperative launch is told of its grid, and the counter at which the device library's `sync` waits."""
    workgroups: indices.Index = 1
    for axis in range(3):
        workgroups = indices.multiply(build, workgroups, ids.grid_size(build, axis))
    threads = indices.as_value(build, indices.multiply(build, workgroups, build.workgroup.threads))
    count = indices.resize(build, indices.as_value(build, workgroups), I32)
    fields: dict[int, Value | Pointer] = {12: build.constant(1, I32), 24: threads, 40: count}  # 12: how many devices
    return build.allocate(Buffer("the grid's barrier", Space.GLOBAL, 48, fields=fields, is_barrier=True))


def _packet(build: Builder, name: str, size: int, contents: bytes, fields: dict[int, Value]) -> Pointer:
    """A load from past its contents is refused."""
    made = build.state(_Packets).made
    if name not in made:
        octets = np.frombuffer(contents, np.uint8)
        buffer = Buffer(name, Space.GLOBAL, size, read_only=True, contents=octets, fields={**fields})
        made[name] = build.allocate(buffer)
    return made[name]
