"""The cross-lane intrinsics that only LLVM IR has, in terms of those that MLIR has too."""

import numpy as np

from simgpu.frontends.mlir.dialects import lanes
from simgpu.frontends.mlir.dialects.combiners import combiner, identity
from simgpu.frontends.mlir.dialects.instructions import immediates
from simgpu.frontends.mlir.translator import Translator
from simgpu.ir.core import Op
from simgpu.ir.enumerations import INTEGER_PREDICATES
from simgpu.numerics.dtypes import Array
from simgpu.ops.registry import operation
from simgpu.program import indices
from simgpu.program.ssa import Value
from simgpu.program.types import I1, I32

_LLVM_PREDICATES = dict(enumerate(("eq", "ne", "ugt", "uge", "ult", "ule", "sgt", "sge", "slt", "sle"), 32))
_REDUCTIONS = {"umin": "minui", "umax": "maxui", "min": "minsi", "max": "maxsi"} | {
    name: f"{name}i" for name in ("add", "and", "or", "xor")
}


@operation("rocdl.icmp", "rocdl.fcmp")
def compare_across_wave(op: Op, build: Translator, a: Value, b: Value, *trailing: Value) -> Value:
    """What HIP's ballots were made of before there was an intrinsic for them."""
    (predicate,) = immediates(op, trailing, "predicate")
    if op.name == "rocdl.icmp":
        holds = build.emit("arith.cmpi", a, b, type=I1, predicate=INTEGER_PREDICATES.index(_LLVM_PREDICATES[predicate]))
    else:
        holds = build.emit("arith.cmpf", a, b, type=I1, predicate=predicate)
    return lanes.ballot(build, holds, op.result.type)


@operation("rocdl.inverse.ballot")
def own_bit(op: Op, build: Translator, mask: Value) -> Value:
    return build.emit("arith.trunci", build.emit("arith.shrui", mask, build.lane_ids(mask.type)), type=I1)


@operation("rocdl.mov.dpp")
def move_dpp(op: Op, build: Translator, value: Value, *controls: Value) -> Value:
    return build.emit("rocdl.update.dpp", value, value, *controls)


@operation("rocdl.mov.dpp8")
def move_dpp8(op: Op, build: Translator, value: Value, *trailing: Value) -> Value:
    """Three bits for each of eight lanes name its source among them. LLVM makes these of constant shuffles."""
    build.target.require("dpp8")
    (selectors,), (group, place) = immediates(op, trailing, "sel"), np.divmod(np.arange(build.wave), 8)
    return lanes.read_lanes(build, value, lanes.pattern(build, 8 * group + (selectors >> 3 * place & 7)))


@operation("rocdl.writelane")
def write_lane(op: Op, build: Translator, value: Value, lane: Value, old: Value) -> Value:
    """The value and the lane's number are the first active lane's."""
    last = build.wave - 1
    number = lanes.read_first_lane(build, lane)
    chosen = build.elementwise(lambda number, own: number & last == own, number, build.lane_ids(I32), type=I1)
    return indices.select(build, chosen, lanes.read_first_lane(build, value), old)


@operation(*(f"rocdl.wave.reduce.{name}" for name in _REDUCTIONS))
def reduce_active_lanes(op: Op, build: Translator, value: Value, strategy: Value) -> Value:
    kind = _REDUCTIONS[op.name.rpartition(".")[2]]
    join = combiner(build, kind, value.type)

    def compute(values: Array) -> Array:
        while values.shape[2] > 1:
            values = join(values[:, :, 0::2], values[:, :, 1::2])
        return values

    terms = indices.select(build, build.active(), value, identity(build, kind, value.type))
    return build.reduce(compute, terms, type=value.type, across_lanes=True)
