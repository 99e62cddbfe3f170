"""The clocks, and where a wave runs. A GPU gives other numbers from run to run, so all of them are assumed."""

from simgpu.fidelity import Level
from simgpu.hardware import ids
from simgpu.program import indices
from simgpu.program.builder import Builder
from simgpu.program.opcodes import Opcode
from simgpu.program.ssa import Value
from simgpu.program.steps import Fact
from simgpu.program.types import I64

GET_REALTIME = 131  # a message, from gfx11 on
_CYCLE_BITS_OF_GFX11 = 20
_DIES, _UNITS = 8, 4  # that the workgroups are dealt to


def clock(build: Builder) -> Value:
    """An i64. Real time and cycles tick alike."""
    build.inexact(Level.ASSUMED)
    return build.fact(Fact.CLOCK, I64, build.block.operations)


def cycles(build: Builder) -> Value:
    if build.target.major != 11:
        return clock(build)
    return build.elementwise(Opcode.AND, clock(build), build.constant((1 << _CYCLE_BITS_OF_GFX11) - 1, I64))


def die(build: Builder) -> Value:
    """An index."""
    build.inexact(Level.ASSUMED)
    return indices.combine(build, Opcode.UREM, ids.flat_workgroup_id(build), _DIES)


def compute_unit(build: Builder) -> Value:
    """An index, within its shader array."""
    build.inexact(Level.ASSUMED)
    return indices.combine(
        build, Opcode.UREM, indices.combine(build, Opcode.UDIV, ids.flat_workgroup_id(build), _DIES), _UNITS
    )
