"""Structured control flow. `scf.forall` has a file of its own."""

from functools import partial

import numpy as np

from simgpu.engine.decoder import Code
from simgpu.engine.program import Node
from simgpu.engine.values import Datum, Register
from simgpu.fidelity import Level
from simgpu.ir.core import Op
from simgpu.ir.types import FloatType, element_of, width_of
from simgpu.numerics.dtypes import Array
from simgpu.numerics.integers import signed, wrap
from simgpu.ops import indices
from simgpu.ops.control import conditional, counted_loop
from simgpu.ops.registry import operation


@operation("scf.for")
def for_loop(op: Op, code: Code, start: Register, stop: Register, step: Register, *carried: Datum) -> list[Datum]:
    def body(*arguments: Datum) -> list[Datum]:
        return code.inline(op.regions[0], arguments)

    unsigned, width = bool(op.attributes.get("unsignedCmp")), width_of(start.type)

    def overflows(starts: Array, stops: Array, steps: Array) -> Array:
        first, end = (bound if unsigned else wrap(bound + (1 << width - 1), width) for bound in (starts, stops))
        last = end - 1 - (end - 1 - first) % np.maximum(steps, 1)
        return (first < end) & (steps > (1 << width) - 1 - last) & (unsigned | (signed(steps, width) > 0))

    if width > 1:
        message = f"its {start.type} counter overflows on the step after the last trip, so the loop may never end"
        code.require(overflows, start, stop, step, kind="poison", message=message)
    return counted_loop(code, start, stop, step, carried, body, unsigned=unsigned)


@operation("scf.if")
def if_else(op: Op, code: Code, condition: Register) -> list[Datum]:
    return conditional(code, condition, *(partial(code.inline, region) for region in op.regions if region.blocks))


@operation("scf.while")
def while_loop(op: Op, code: Code, *carried: Datum) -> list[Datum]:
    header, inside, after = Node(), Node(), Node()
    code.jump(header, carried)
    code.bind(op.body.arguments, code.enter(header))
    code.decode(op.body.ops[:-1])
    condition, *passed = code.each(op.body.ops[-1].operands)
    code.branch(condition, inside, after)
    code.enter(inside)
    code.jump(header, code.inline(op.regions[1], passed))
    code.enter(after)
    return passed


@operation("scf.index_switch")
def index_switch(op: Op, code: Code, index: Register) -> list[Datum]:
    default, *others = op.regions
    after = Node()
    for value, region in zip(op.attributes["cases"], others, strict=True):
        chosen, following = Node(), Node()
        code.branch(indices.combine(code, np.equal, index, value), chosen, following)
        code.enter(chosen)
        code.jump(after, code.inline(region))
        code.enter(following)
    code.jump(after, code.inline(default))
    return code.enter(after)


@operation("scf.execute_region", "memref.alloca_scope")
def execute_region(op: Op, code: Code) -> list[Datum]:
    return code.inline(op.regions[0])


@operation("scf.parallel")
def parallel(op: Op, code: Code, *_: Datum) -> list[Datum]:
    """Each thread runs all of it, in row-major order."""
    starts, stops, steps, initial = map(code.each, op.segments())
    reduce, unsigned = op.body.ops[-1], bool(op.attributes.get("unsignedCmp"))
    if any(isinstance(element_of(result.type), FloatType) for result in op.results):
        code.inexact(Level.ORDER_DEPENDENT)

    def nest(counters: list[Register], *totals: Datum) -> list[Datum]:
        if (axis := len(counters)) < len(starts):
            bounds = starts[axis], stops[axis], steps[axis]
            return counted_loop(
                code, *bounds, totals, lambda at, *totals: nest([*counters, at], *totals), unsigned=unsigned
            )
        code.bind(op.body.arguments, counters)
        code.decode(op.body.ops[:-1])
        pairs = zip(totals, code.each(reduce.operands))
        return [code.inline(region, pair)[0] for region, pair in zip(reduce.regions, pairs)]

    return nest([], *initial)
