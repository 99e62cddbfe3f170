"""Operations across a wave. Where MLIR promises nothing, they do what their lowering does."""

import numpy as np

from simgpu.frontends.mlir.combiners import combine, combiner
from simgpu.frontends.mlir.fusions import note_fusions
from simgpu.frontends.mlir.immediates import immediates
from simgpu.frontends.mlir.translator import Translator
from simgpu.hardware import lanes
from simgpu.ir.core import Op
from simgpu.ops.registry import operation
from simgpu.program import indices
from simgpu.program.conditions import Comparison, Ignoring, Operand, is_false
from simgpu.program.indices import spread
from simgpu.program.opcodes import Opcode
from simgpu.program.poison import Undefined
from simgpu.program.reductions import Combiner
from simgpu.program.ssa import Value
from simgpu.program.types import I1, I32

_SHUFFLES = {"xor": Opcode.XOR, "down": Opcode.ADD, "up": Opcode.SUB}  # of the lane and the offset


@operation("gpu.shuffle")
def shuffle(op: Op, build: Translator, value: Value, offset: Value, width: Value) -> list[Value]:
    """Only the end of a lane's group of `width` is checked, so `up` is always valid, and wraps around the wave."""
    (mode,) = op.flags("mode")
    lane, last = build.lane_ids(I32), build.constant(build.wave - 1, I32)
    wanted = offset if mode == "idx" else build.elementwise(_SHUFFLES[mode], lane, offset)
    groups = build.elementwise(Opcode.SUB, build.constant(0, I32), width)
    end = build.elementwise(Opcode.AND, build.elementwise(Opcode.ADD, lane, width), groups)
    valid = indices.compare(build, "slt", wanted, end)
    sources = indices.select(build, valid, build.elementwise(Opcode.AND, wanted, last), lane)
    return [lanes.read_lanes(build, value, sources), valid]


@operation("gpu.rotate")
def rotate(op: Op, build: Translator, value: Value, *trailing: Value) -> list[Value]:
    offset, width = immediates(op, trailing, "offset", "width")
    if not _is_power_of_two(width) or width > build.wave or not 0 <= offset < width:
        raise op.error(f"its width must be a power of two up to {build.wave}, and its offset below that")
    lane = np.arange(build.wave)
    rotated = lanes.read_lanes(build, value, lanes.pattern(build, (lane + offset) % width + lane // width * width))
    valid = lanes.pattern(build, lane < width, I1)
    beyond = Undefined(is_false(1), "the lane lies beyond the rotation's width")
    return [build.promise(rotated, beyond, valid), valid]


@operation("gpu.subgroup_broadcast")
def broadcast(op: Op, build: Translator, value: Value, lane: Value | None = None) -> Value:
    if op.flags("broadcast_type") != ["specific_lane"]:
        return lanes.read_first_lane(build, value)
    if lane is None:
        raise op.error("`specific_lane` needs a lane")
    wave = build.wave
    outside = Undefined(Comparison(Operand(1), "uge", wave), "the wave has no such lane")
    return build.promise(lanes.read_one_lane(build, value, lane), outside, lane)


@operation("gpu.ballot")
def ballot(op: Op, build: Translator, predicate: Value) -> Value:
    return lanes.ballot(build, predicate, op.result.type)


@operation("gpu.subgroup_reduce")
def reduce(op: Op, build: Translator, value: Value) -> Value:
    """One balanced tree, nearest lanes first. It needs all the lanes of a cluster: the others count as zero."""
    (kind,) = op.flags("op")
    size, stride = cluster_of(op, build)
    join = combiner(build, kind, value.type)  # which also says that the order is open
    if size == build.wave:
        if kind == "add":
            note_fusions(build, value)
        return _reduce_wave(build, value, join)
    for level in range(size.bit_length() - 1):
        partners = lanes.pattern(build, np.arange(build.wave) ^ stride << level)
        value = combine(build, kind, value, lanes.read_lanes(build, value, partners))
    return value


def cluster_of(op: Op, build: Translator) -> tuple[int, int]:
    size, stride = op.attributes.get("cluster_size", build.wave), op.attributes.get("cluster_stride", 1)
    if not (_is_power_of_two(size) and _is_power_of_two(stride)) or size * stride > build.wave:
        raise op.error(f"a cluster of {size} lanes with a stride of {stride} does not fit a wave of {build.wave}")
    return size, stride


def _reduce_wave(build: Translator, value: Value, join: Combiner) -> Value:
    """The same tree, but each node is computed once, not once in every lane."""

    partial = Undefined(
        Ignoring(1, lambda active: ~active.all(axis=2, keepdims=True)),
        "it is a reduction over inactive lanes",
        lanes.INACTIVE_LANES,
    )
    active = spread(build, build.active(), value.shape)
    return build.reduce(
        Opcode.REDUCE_LANES, value, active, immediate=join, type=value.type, undefined=partial, across_lanes=True
    )


def _is_power_of_two(number: int) -> bool:
    return number > 0 and number.bit_count() == 1
