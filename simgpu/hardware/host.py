"""A kernel's side of printing and trapping. `program.host` has the layout of the buffers."""

from collections.abc import Sequence
from dataclasses import dataclass

from simgpu.hardware import lanes
from simgpu.hardware.pointers import moved
from simgpu.program import host, indices
from simgpu.program.buffers import Space
from simgpu.program.builder import Builder
from simgpu.program.host import HostcallBuffer, PrintfBuffer
from simgpu.program.opcodes import Opcode
from simgpu.program.ssa import Value
from simgpu.program.types import I1, I32, I64, VectorType
from simgpu.program.values import Pointer


@dataclass
class _Buffers:
    hostcall: Pointer | None = None
    printf: Pointer | None = None


def hostcall_buffer(build: Builder) -> Pointer:
    made = build.state(_Buffers)
    made.hostcall = made.hostcall or build.allocate(HostcallBuffer("the hostcall buffer", Space.GLOBAL))
    return made.hostcall


def printf_buffer(build: Builder, formats: Sequence[bytes]) -> Pointer:
    made = build.state(_Buffers)
    made.printf = made.printf or build.allocate(PrintfBuffer("the printf buffer", Space.GLOBAL, formats=tuple(formats)))
    return made.printf


def hostcall(build: Builder, service: Value, payload: Value) -> Value:
    """Each active lane hands the host a vector of i64, and gets two back."""
    buffer = hostcall_buffer(build)
    own = moved(build, buffer, indices.linear(build, (build.lane_ids(), 8 * host.PAYLOAD_WORDS), (host.PAYLOADS,)))
    build.store(own, payload)
    build.store(moved(build, buffer, host.SERVICE), service)
    build.store(moved(build, buffer, host.ACTIVE_LANES), lanes.ballot(build, build.constant(1, I1), I64))
    build.atomic(moved(build, buffer, host.DOORBELL), Opcode.KEEP, build.constant(0, I64))
    return build.load(own, VectorType((2,), I64))


def allocate_record(build: Builder, formats: Sequence[bytes], size: Value) -> Pointer:
    """Of an i32's worth of bytes in the printf buffer."""
    buffer = printf_buffer(build, formats)
    start = build.atomic(buffer, Opcode.ADD, indices.resize(build, size, I32))
    return moved(build, buffer, indices.add(build, indices.to_index(build, start, is_signed=False), host.RECORDS))
