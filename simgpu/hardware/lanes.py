"""Reading other lanes, which every cross-lane operation is built from.

A read from an inactive lane gives what the hardware gives (zero, where that is a stale register), and the value is
marked: it is a fault only if it comes to matter. A program that supplies its own fallback value means to have it.
"""

import numpy as np

from simgpu.numerics.dtypes import Array
from simgpu.program import indices, steps
from simgpu.program.builder import Builder
from simgpu.program.moves import names_inactive_lane, reads_inactive_lanes
from simgpu.program.opcodes import Opcode
from simgpu.program.poison import Undefined
from simgpu.program.ssa import Value
from simgpu.program.types import I1, I32, Type, dtype_of
from simgpu.program.values import per_element

INACTIVE_LANES = "inactive-lanes"
FROM_INACTIVE_LANE = "it was read from an inactive lane"
WHOLE_WAVE_ADVICE = "each result needs operands from other lanes: guard the loads and stores, not the instruction"


def pattern(build: Builder, lanes: Array, type: Type = I32) -> Value:
    """A value that depends on the lane alone."""
    return build.constant_array(lanes.astype(dtype_of(type)).reshape(1, 1, -1), type)


def read_lanes(
    build: Builder, value: Value, sources: Value, fallback: Value | None = None, *, meant: bool = False
) -> Value:
    """Each lane reads `value` in the lane that `sources` names, an i32 below the wave's size or `NO_LANE`.

    From no lane or an inactive one, it gets `fallback`, or zero. `meant` says that the program counts on the latter.
    """
    moved = (value,) if fallback is None else (value, fallback)
    undefined = None if meant else Undefined(names_inactive_lane, FROM_INACTIVE_LANE, INACTIVE_LANES)
    controls = (sources, build.active())
    return build.move(
        Opcode.READ_LANE, *moved, type=value.type, controls=controls, undefined=undefined, across_lanes=True
    )


def fetch_lanes(build: Builder, value: Value, sources: Value) -> Value:
    """As `read_lanes`, but from the register itself, whether or not its lane is active."""
    everywhere = pattern(build, np.ones(build.wave), I1)
    return build.move(Opcode.READ_LANE, value, type=value.type, controls=(sources, everywhere), across_lanes=True)


def assume_if_inactive(build: Builder, sources: Value) -> None:
    """For a read whose result from an inactive lane has not been measured."""
    build.add(steps.Doubt(operands=(sources, build.active()), holds=reads_inactive_lanes))


def is_deliberate(old: Value, value: Value) -> bool:
    """Compilers fill an `old` operand that they do not expect to be used with poison, or with the value itself."""
    return old is not value and not isinstance(old.step, steps.Indeterminate)


def only_in(build: Builder, lanes: Array, value: Value, otherwise: Value) -> Value:
    """`value` in the lanes that a fixed mask picks."""
    return value if lanes.all() else indices.select(build, pattern(build, lanes, I1), value, otherwise)


def read_first_lane(build: Builder, value: Value) -> Value:
    return build.move(Opcode.FIRST_LANE, value, type=value.type, controls=[build.active()], across_lanes=True)


def uniform(build: Builder, value: Value) -> Value:
    """As a scalar operand takes it: from the first active lane, unless it is plainly the same in all."""
    contents = value.late if value.constant is None else value.constant
    is_uniform = contents is not None and contents.shape[2] == 1
    if is_uniform or (value.constant is not None and (value.constant == value.constant[:, :, :1]).all()):
        return value
    return read_first_lane(build, value)


def read_one_lane(build: Builder, value: Value, lane: Value) -> Value:
    """The lane's number is taken modulo the wave's size, and from the first active lane."""
    first = lane if lane.integer is not None else read_first_lane(build, lane)
    result = read_lanes(build, value, _within_wave(build, first))
    if first is lane:
        return result

    def varies(values: Array, lanes: Array, firsts: Array, active: Array) -> Array:
        return per_element((active & (lanes != firsts)).any(axis=2, keepdims=True), values)

    return build.promise(
        result, Undefined(varies, "the lanes do not agree on which to read"), lane, first, build.active()
    )


def ballot(build: Builder, predicate: Value, type: Type) -> Value:
    """A bit for each lane that is active and true, for as many lanes as `type` holds."""
    return build.reduce(Opcode.BALLOT, predicate, build.active(), type=type, across_lanes=True)


def count_lanes_below(build: Builder, mask: Value, base: Value, first: int) -> Value:
    """`mbcnt`. The mask has a bit for each of 32 lanes, from `first` on."""
    below = pattern(build, (1 << np.clip(np.arange(build.wave, dtype=np.int64) - first, 0, 32)) - 1)
    return build.elementwise(
        Opcode.ADD, base, build.elementwise(Opcode.CTPOP, build.elementwise(Opcode.AND, mask, below))
    )


def write_lane(build: Builder, value: Value, lane: Value, old: Value) -> Value:
    """The value and the lane's number are the first active lane's."""
    chosen = indices.compare(build, "eq", _within_wave(build, read_first_lane(build, lane)), build.lane_ids(I32))
    return indices.select(build, chosen, read_first_lane(build, value), old)


def own_bit(build: Builder, mask: Value) -> Value:
    """The reverse of a ballot."""
    return indices.resize(build, build.elementwise(Opcode.LSHR, uniform(build, mask), build.lane_ids(mask.type)), I1)


def _within_wave(build: Builder, lane: Value) -> Value:
    return build.elementwise(Opcode.AND, indices.resize(build, lane, I32), build.constant(build.wave - 1, I32))
