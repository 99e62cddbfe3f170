"""The cross-lane intrinsics that only LLVM IR has, in terms of those that MLIR has too."""

import numpy as np

from simgpu.engine.decoder import Code
from simgpu.engine.values import Register
from simgpu.ir.core import Op
from simgpu.ir.enumerations import INTEGER_PREDICATES
from simgpu.ir.types import I1, I32
from simgpu.numerics.dtypes import Array
from simgpu.ops import lanes, views
from simgpu.ops.combiners import combiner, identity
from simgpu.ops.instructions import immediates
from simgpu.ops.registry import operation

_LLVM_PREDICATES = dict(enumerate(("eq", "ne", "ugt", "uge", "ult", "ule", "sgt", "sge", "slt", "sle"), 32))
_REDUCTIONS = {"umin": "minui", "umax": "maxui", "min": "minsi", "max": "maxsi"} | {
    name: f"{name}i" for name in ("add", "and", "or", "xor")
}


@operation("rocdl.icmp", "rocdl.fcmp")
def compare_across_wave(op: Op, code: Code, a: Register, b: Register, *trailing: Register) -> Register:
    """What HIP's ballots were made of before there was an intrinsic for them."""
    (predicate,) = immediates(op, trailing, "predicate")
    if op.name == "rocdl.icmp":
        holds = code.emit("arith.cmpi", a, b, type=I1, predicate=INTEGER_PREDICATES.index(_LLVM_PREDICATES[predicate]))
    else:
        holds = code.emit("arith.cmpf", a, b, type=I1, predicate=predicate)
    return lanes.ballot(code, holds, op.result.type)


@operation("rocdl.inverse.ballot")
def own_bit(op: Op, code: Code, mask: Register) -> Register:
    return code.emit("arith.trunci", code.emit("arith.shrui", mask, code.lane_ids(mask.type)), type=I1)


@operation("rocdl.mov.dpp")
def move_dpp(op: Op, code: Code, value: Register, *controls: Register) -> Register:
    return code.emit("rocdl.update.dpp", value, value, *controls)


@operation("rocdl.mov.dpp8")
def move_dpp8(op: Op, code: Code, value: Register, *trailing: Register) -> Register:
    """Three bits for each of eight lanes name its source among them. LLVM makes these of constant shuffles."""
    code.target.require("dpp8")
    (selectors,), (group, place) = immediates(op, trailing, "sel"), np.divmod(np.arange(code.wave), 8)
    return lanes.read_lanes(code, value, lanes.pattern(code, 8 * group + (selectors >> 3 * place & 7)))


@operation("rocdl.writelane")
def write_lane(op: Op, code: Code, value: Register, lane: Register, old: Register) -> Register:
    """The value and the lane's number are the first active lane's."""
    last = code.wave - 1
    number = lanes.read_first_lane(code, lane)
    chosen = code.elementwise(lambda number, own: number & last == own, number, code.lane_ids(I32), type=I1)
    return views.select(code, chosen, lanes.read_first_lane(code, value), old)


@operation(*(f"rocdl.wave.reduce.{name}" for name in _REDUCTIONS))
def reduce_active_lanes(op: Op, code: Code, value: Register, strategy: Register) -> Register:
    kind = _REDUCTIONS[op.name.rpartition(".")[2]]
    join = combiner(code, kind, value.type)

    def compute(values: Array) -> Array:
        while values.shape[2] > 1:
            values = join(values[:, :, 0::2], values[:, :, 1::2])
        return values

    terms = views.select(code, code.active(), value, identity(code, kind, value.type))
    return code.reduce(compute, terms, type=value.type, across_lanes=True)
