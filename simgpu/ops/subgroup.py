"""MLIR's and IREE's operations across a wave. Where MLIR promises nothing, they do what their lowering does."""

import numpy as np

from simgpu.engine.decoder import Code
from simgpu.engine.steps import Compute, Undefined
from simgpu.engine.values import Register, per_element
from simgpu.fidelity import Level
from simgpu.ir.core import Op
from simgpu.ir.types import I1, I32, FloatType
from simgpu.numerics.dtypes import Array
from simgpu.ops import lanes
from simgpu.ops.combiners import combine, combiner
from simgpu.ops.float_rules import note_fusions
from simgpu.ops.indices import spread
from simgpu.ops.instructions import immediates
from simgpu.ops.registry import operation

_SHUFFLES: dict[str, Compute] = {
    "xor": np.bitwise_xor,
    "down": np.add,
    "up": np.subtract,
    "idx": lambda lane, offset: offset,
}


@operation("gpu.shuffle")
def shuffle(op: Op, code: Code, value: Register, offset: Register, width: Register) -> list[Register]:
    """Only the end of a lane's group of `width` is checked, so `up` is always valid, and wraps around the wave."""
    (mode,) = op.flags("mode")
    lane, last = code.lane_ids(I32), code.wave - 1

    def within_group(source: Array, lane: Array, width: Array) -> Array:
        return source.view(np.int32) < ((lane + width) & -width).view(np.int32)

    wanted = code.elementwise(_SHUFFLES[mode], lane, offset, type=I32)
    valid = code.elementwise(within_group, wanted, lane, width, type=I1)
    sources = code.elementwise(lambda ok, other, own: np.where(ok, other & last, own), valid, wanted, lane, type=I32)
    return [lanes.read_lanes(code, value, sources), valid]


@operation("gpu.rotate")
def rotate(op: Op, code: Code, value: Register, *trailing: Register) -> list[Register]:
    offset, width = immediates(op, trailing, "offset", "width")
    if not _is_power_of_two(width) or width > code.wave or not 0 <= offset < width:
        raise op.error(f"its width must be a power of two up to {code.wave}, and its offset below that")
    lane = np.arange(code.wave)
    rotated = lanes.read_lanes(code, value, lanes.pattern(code, (lane + offset) % width + lane // width * width))
    valid = lanes.pattern(code, lane < width, I1)
    beyond = Undefined(lambda values, valid: per_element(~valid, values), "the lane lies beyond the rotation's width")
    return [code.promise(rotated, beyond, valid), valid]


@operation("gpu.subgroup_broadcast")
def broadcast(op: Op, code: Code, value: Register, lane: Register | None = None) -> Register:
    if op.flags("broadcast_type") != ["specific_lane"]:
        return lanes.read_first_lane(code, value)
    if lane is None:
        raise op.error("`specific_lane` needs a lane")
    wave = code.wave
    outside = Undefined(lambda values, lanes: per_element(lanes >= wave, values), "the wave has no such lane")
    return code.promise(lanes.read_one_lane(code, value, lane), outside, lane)


@operation("gpu.ballot", "rocdl.ballot")
def ballot(op: Op, code: Code, predicate: Register) -> Register:
    return lanes.ballot(code, predicate, op.result.type)


@operation("gpu.subgroup_reduce")
def reduce(op: Op, code: Code, value: Register) -> Register:
    """One balanced tree, nearest lanes first. It needs all the lanes of a cluster: the others count as zero."""
    (kind,) = op.flags("op")
    size, stride = _cluster(op, code)
    join = combiner(code, kind, value.type)  # which also says that the order is open
    if size == code.wave:
        if kind == "add":
            note_fusions(code, value)
        return _reduce_wave(code, value, join)
    for level in range(size.bit_length() - 1):
        partners = lanes.pattern(code, np.arange(code.wave) ^ stride << level)
        value = combine(code, kind, value, lanes.read_lanes(code, value, partners))
    return value


@operation("iree_gpu.subgroup_scan")
def scan(op: Op, code: Code, value: Register, identity: Register | None = None) -> list[Register]:
    """Each lane takes in those 1, 2, 4, ... places before it. The second result is the cluster's total."""
    size, stride = _cluster(op, code)
    lane = np.arange(code.wave)
    place = lane // stride % size

    def from_place(value: Register, wanted: Array | int) -> Register:
        return lanes.read_lanes(code, value, lanes.pattern(code, lane + (np.maximum(wanted, 0) - place) * stride))

    if isinstance(value.type, FloatType):
        code.inexact(Level.ORDER_DEPENDENT)
    for distance in (1 << level for level in range(size.bit_length() - 1)):
        (combined,) = code.inline(op.regions[0], [from_place(value, place - distance), value])
        value = lanes.only_in(code, place >= distance, combined, value)
    total = from_place(value, size - 1)
    if "inclusive" in op.attributes:
        return [value, total]
    if identity is None:
        raise op.error("an exclusive scan needs an identity")
    return [lanes.only_in(code, place > 0, from_place(value, place - 1), identity), total]


def _cluster(op: Op, code: Code) -> tuple[int, int]:
    size, stride = op.attributes.get("cluster_size", code.wave), op.attributes.get("cluster_stride", 1)
    if not (_is_power_of_two(size) and _is_power_of_two(stride)) or size * stride > code.wave:
        raise op.error(f"a cluster of {size} lanes with a stride of {stride} does not fit a wave of {code.wave}")
    return size, stride


def _reduce_wave(code: Code, value: Register, join: Compute) -> Register:
    """The same tree, but each node is computed once, not once in every lane."""

    def compute(values: Array, active: Array) -> Array:
        if values.shape[2] == 1 or not active.all():
            values = np.where(active, values, np.zeros((), values.dtype))
        while values.shape[2] > 1:
            values = join(values[:, :, 0::2], values[:, :, 1::2])
        return values

    partial = Undefined(
        lambda values, active: ~active.all(axis=2, keepdims=True),
        "it is a reduction over inactive lanes",
        lanes.INACTIVE_LANES,
    )
    active = spread(code, code.active(), value.shape)
    return code.reduce(compute, value, active, type=value.type, undefined=partial, across_lanes=True)


def _is_power_of_two(number: int) -> bool:
    return number > 0 and number.bit_count() == 1
