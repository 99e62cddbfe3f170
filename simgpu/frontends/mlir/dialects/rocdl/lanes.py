"""Reading and writing single lanes, ballots, and reductions across a wave."""

from simgpu.errors import InputError
from simgpu.frontends.mlir.combiners import combiner, identity
from simgpu.frontends.mlir.immediates import immediates
from simgpu.frontends.mlir.translator import Translator
from simgpu.hardware import lanes
from simgpu.ir.core import Op
from simgpu.ir.enumerations import FLOAT_PREDICATES, INTEGER_PREDICATES
from simgpu.ops.registry import operation
from simgpu.program import indices
from simgpu.program.opcodes import Opcode
from simgpu.program.ssa import Value
from simgpu.program.types import I1, I32, Type, vector_of, width_of
from simgpu.program.values import Datum, map_values

_LLVM_PREDICATES = dict(enumerate(("eq", "ne", "ugt", "uge", "ult", "ule", "sgt", "sge", "slt", "sle"), 32))
_LLVM_PREDICATES |= enumerate((*FLOAT_PREDICATES[:8], "uno", *FLOAT_PREDICATES[8:14], "true"))  # MLIR has `uno` later
_REDUCTIONS = {"umin": "minui", "umax": "maxui", "min": "minsi", "max": "maxsi", "fmin": "minnumf", "fmax": "maxnumf"}
_REDUCTIONS |= {"add": "addi", "and": "andi", "or": "ori", "xor": "xori", "fadd": "addf"}


@operation("rocdl.readlane")
def read_lane(op: Op, build: Translator, value: Datum, lane: Value) -> Datum:
    return map_values(lambda part: lanes.read_one_lane(build, part, lane), value)


@operation("rocdl.readfirstlane")
def read_first_lane(op: Op, build: Translator, value: Datum) -> Datum:
    return map_values(lambda part: lanes.read_first_lane(build, part), value)


@operation("rocdl.writelane")
def write_lane(op: Op, build: Translator, value: Value, lane: Value, old: Value) -> Value:
    return lanes.write_lane(build, value, lane, old)


@operation("rocdl.mbcnt.lo", "rocdl.mbcnt.hi")
def count_lanes_below(op: Op, build: Translator, mask: Value, base: Value) -> Value:
    return lanes.count_lanes_below(build, mask, base, first=0 if op.name == "rocdl.mbcnt.lo" else 32)


@operation("rocdl.ballot")
def ballot(op: Op, build: Translator, predicate: Value) -> Value:
    _require_whole_wave(build, op.result.type)
    return lanes.ballot(build, predicate, op.result.type)


@operation("rocdl.inverse.ballot")
def own_bit(op: Op, build: Translator, mask: Value) -> Value:
    _require_whole_wave(build, mask.type)
    return lanes.own_bit(build, mask)


@operation("rocdl.icmp", "rocdl.fcmp")
def compare_across_wave(op: Op, build: Translator, a: Value, b: Value, *trailing: Value) -> Value:
    """What HIP's ballots were made of before there was an intrinsic for them."""
    (predicate,) = immediates(op, trailing, "predicate")
    if op.name == "rocdl.icmp":
        holds = build.emit("arith.cmpi", a, b, type=I1, predicate=INTEGER_PREDICATES.index(_LLVM_PREDICATES[predicate]))
    else:
        holds = build.emit("arith.cmpf", a, b, type=I1, predicate=FLOAT_PREDICATES.index(_LLVM_PREDICATES[predicate]))
    return lanes.ballot(build, holds, op.result.type)


@operation(*(f"rocdl.wave.reduce.{name}" for name in _REDUCTIONS))
def reduce_active_lanes(op: Op, build: Translator, value: Value, strategy: Value) -> Value:
    kind = _REDUCTIONS[op.name.rpartition(".")[2]]
    join = combiner(build, kind, value.type)
    terms = indices.select(build, build.active(), value, identity(build, kind, value.type))
    return build.reduce(
        Opcode.REDUCE_LANES,
        terms,
        build.constant(1, vector_of(value.shape, I1)),
        immediate=join,
        type=value.type,
        across_lanes=True,
    )


@operation("rocdl.wave.reduce.sub", "rocdl.wave.reduce.fsub")
def subtract_active_lanes(op: Op, build: Translator, value: Value, strategy: Value) -> Value:
    """From zero."""
    total = build.emit(op.name.replace("sub", "add"), value, strategy)
    return build.emit("arith.subf" if op.name.endswith("fsub") else "arith.subi", build.zeros(value.type), total)


@operation("rocdl.wave.shuffle")
def shuffle(op: Op, build: Translator, value: Value, lane: Value) -> Value:
    """The lane's number is taken modulo the wave's size."""
    return lanes.read_lanes(build, value, build.elementwise(Opcode.AND, lane, build.constant(build.wave - 1, I32)))


def _require_whole_wave(build: Translator, mask: Type) -> None:
    if width_of(mask) < build.wave:
        raise InputError(f"a wave of {build.wave} lanes has no mask of {mask}")
