"""The operations by which a reduction may be reordered."""

import math
from collections.abc import Callable
from typing import NamedTuple

from simgpu.ir.core import Op
from simgpu.lowering.structured import Structured
from simgpu.program.types import FloatType, Type, width_of


class Combiner(NamedTuple):
    op: str
    kind: str  # as gpu.subgroup_reduce and vector.reduction name it
    identity: Callable[[int], float]  # of the width in bits


COMBINERS = {
    combiner.op: combiner
    for combiner in (
        Combiner("arith.addf", "add", lambda _: -0.0),
        Combiner("arith.mulf", "mul", lambda _: 1.0),
        Combiner("arith.maximumf", "maximumf", lambda _: -math.inf),
        Combiner("arith.minimumf", "minimumf", lambda _: math.inf),
        Combiner("arith.maxnumf", "maxnumf", lambda _: math.nan),
        Combiner("arith.minnumf", "minnumf", lambda _: math.nan),
        Combiner("arith.addi", "add", lambda _: 0),
        Combiner("arith.muli", "mul", lambda _: 1),
        Combiner("arith.maxsi", "maxsi", lambda width: -(2 ** (width - 1))),
        Combiner("arith.minsi", "minsi", lambda width: 2 ** (width - 1) - 1),
        Combiner("arith.maxui", "maxui", lambda _: 0),
        Combiner("arith.minui", "minui", lambda _: -1),
        Combiner("arith.andi", "and", lambda _: -1),
        Combiner("arith.ori", "or", lambda _: 0),
        Combiner("arith.xori", "xor", lambda _: 0),
    )
}


def combiner_of_kind(kind: str, type: Type) -> Combiner | None:
    floats = isinstance(type, FloatType)
    return next(
        (found for found in COMBINERS.values() if found.kind == kind and found.op.endswith("f") == floats), None
    )


def rounds_its_own_way(op: Op) -> bool:
    return op.attributes.get("roundingmode") is not None


def combiners_of(root: Structured) -> list[Combiner]:
    """One for each accumulator; none at all unless every accumulator is only ever combined with a new term."""
    body = root.op.body
    uses = [operand for op in body.ops for operand in op.operands]
    found = []
    for accumulator, result in zip(body.arguments[len(root.inputs) :], root.yielded):
        op = result.op
        if op is None or op.name not in COMBINERS or accumulator not in op.operands or rounds_its_own_way(op):
            return []
        if uses.count(accumulator) > 1 or uses.count(result) > 1:
            return []
        if str(result.type) == "index" or width_of(result.type) < (16 if isinstance(result.type, FloatType) else 8):
            return []  # no cross-lane operation takes them, and fp8 may lack the identity
        found.append(COMBINERS[op.name])
    return found
