"""Reading other lanes, which every cross-lane operation is built from.

A read from an inactive lane gives what the hardware gives (zero, where that is a stale register), and the value is
marked: it is a fault only if it comes to matter. A program that supplies its own fallback value means to have it.
"""

import numpy as np

from simgpu.numerics.dtypes import Array
from simgpu.numerics.integers import wrap
from simgpu.program import indices, steps
from simgpu.program.builder import Builder
from simgpu.program.opcodes import Opcode
from simgpu.program.poison import Undefined
from simgpu.program.ssa import Value
from simgpu.program.types import I1, I32, IntegerType, Type
from simgpu.program.values import THREAD_AXES, per_element

INACTIVE_LANES = "inactive-lanes"
FROM_INACTIVE_LANE = "it was read from an inactive lane"


def pattern(build: Builder, lanes: Array, type: Type = I32) -> Value:
    """A value that depends on the lane alone."""
    register = build.lane_ids(type)
    return build.constant_array(lanes.astype(register.dtype).reshape(1, 1, -1), type)


def read_lanes(
    build: Builder, value: Value, sources: Value, fallback: Value | None = None, *, meant: bool = False
) -> Value:
    """Each lane reads `value` in the lane that `sources` names, an i32 below the wave's size or `NO_LANE`.

    From no lane or an inactive one, it gets `fallback`, or zero. `meant` says that the program counts on the latter.
    """
    moved = (value,) if fallback is None else (value, fallback)

    def compute(values: Array, *others: Array) -> Array:
        *fallbacks, lanes, active = others
        lanes = lanes.view(np.int32)
        found = lanes >= 0
        if not active.all():
            found = found & _gather(active, lanes)
        if found.all():
            return _gather(values, lanes)
        otherwise = fallbacks[0] if fallbacks else np.zeros((), values.dtype)
        return np.where(per_element(found, values), _gather(values, lanes), otherwise)

    def misses(values: Array, *others: Array) -> Array:
        lanes, active = others[-2].view(np.int32), others[-1]
        return per_element((lanes >= 0) & ~_gather(active, lanes), values)

    undefined = None if meant else Undefined(misses, FROM_INACTIVE_LANE, INACTIVE_LANES)
    controls = (sources, build.active())
    return build.move(compute, *moved, type=value.type, controls=controls, undefined=undefined, across_lanes=True)


def is_deliberate(old: Value, value: Value) -> bool:
    """Compilers fill an `old` operand that they do not expect to be used with poison, or with the value itself."""
    return old is not value and not isinstance(old.step, steps.Indeterminate)


def only_in(build: Builder, lanes: Array, value: Value, otherwise: Value) -> Value:
    """`value` in the lanes that a fixed mask picks."""
    if lanes.all():
        return value

    def compute(chosen: Array, others: Array, mask: Array) -> Array:
        return np.where(per_element(mask, chosen), chosen, others)

    return build.move(compute, value, otherwise, type=value.type, controls=[pattern(build, lanes, I1)])


def read_first_lane(build: Builder, value: Value) -> Value:
    return build.move(_first_active, value, type=value.type, controls=[build.active()], across_lanes=True)


def read_one_lane(build: Builder, value: Value, lane: Value) -> Value:
    """The lane's number is taken modulo the wave's size, and from the first active lane."""
    first = lane if lane.integer is not None else read_first_lane(build, lane)
    mask = build.wave - 1
    result = read_lanes(build, value, build.elementwise(lambda lanes: wrap(lanes & mask, 32), first, type=I32))
    if first is lane:
        return result

    def varies(values: Array, lanes: Array, firsts: Array, active: Array) -> Array:
        return per_element((active & (lanes != firsts)).any(axis=2, keepdims=True), values)

    return build.promise(
        result, Undefined(varies, "the lanes do not agree on which to read"), lane, first, build.active()
    )


def ballot(build: Builder, predicate: Value, type: Type) -> Value:
    """A bit for each lane that is active and true, for as many lanes as `type` holds."""
    assert isinstance(type, IntegerType) and type.width <= 64, f"{type} cannot hold a ballot"

    def compute(predicates: Array, active: Array) -> Array:
        octets = np.ascontiguousarray(np.packbits(predicates & active, axis=2, bitorder="little"))
        return wrap(octets.view(f"<u{octets.shape[2]}"), type.width)

    return build.reduce(compute, predicate, build.active(), type=type, across_lanes=True)


def _first_active(values: Array, active: Array) -> Array:
    return _gather(values, active.argmax(axis=2, keepdims=True))


def _gather(values: Array, lanes: Array) -> Array:
    if values.shape[2] == 1:
        return values
    if lanes.size == lanes.shape[2]:
        return values.take(lanes[0, 0], axis=2)
    return np.take_along_axis(values, lanes.reshape(lanes.shape + (1,) * (values.ndim - THREAD_AXES)), axis=2)


def count_lanes_below(build: Builder, mask: Value, base: Value, first: int) -> Value:
    """`mbcnt`. The mask has a bit for each of 32 lanes, from `first` on."""
    below = pattern(build, (1 << np.clip(np.arange(build.wave, dtype=np.int64) - first, 0, 32)) - 1)
    return build.elementwise(
        lambda mask, below, base: base + np.bitwise_count(mask & below), mask, below, base, type=I32
    )


def write_lane(build: Builder, value: Value, lane: Value, old: Value) -> Value:
    """The value and the lane's number are the first active lane's."""
    last = build.wave - 1
    number = read_first_lane(build, lane)
    chosen = build.elementwise(lambda number, own: number & last == own, number, build.lane_ids(I32), type=I1)
    return indices.select(build, chosen, read_first_lane(build, value), old)


def own_bit(build: Builder, mask: Value) -> Value:
    """The reverse of a ballot."""
    return indices.resize(build, build.elementwise(Opcode.LSHR, mask, build.lane_ids(mask.type)), I1)
