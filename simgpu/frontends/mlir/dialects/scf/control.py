"""Loops and conditionals."""

from functools import partial

import numpy as np

from simgpu.fidelity import Level
from simgpu.frontends.mlir.translator import Translator
from simgpu.frontends.mlir.workers import in_step
from simgpu.ir.core import Op
from simgpu.numerics.dtypes import Array
from simgpu.numerics.integers import signed, wrap
from simgpu.ops.registry import operation
from simgpu.program import indices
from simgpu.program.control import conditional, counted_loop
from simgpu.program.ssa import BasicBlock, Value
from simgpu.program.types import I1, FloatType, element_of, width_of
from simgpu.program.values import Datum


@operation("scf.for")
def for_loop(op: Op, build: Translator, start: Value, stop: Value, step: Value, *carried: Datum) -> list[Datum]:
    def body(*arguments: Datum) -> list[Datum]:
        return build.inline(op.regions[0], arguments)

    unsigned, width = bool(op.attributes.get("unsignedCmp")), width_of(start.type)

    def fits(starts: Array, stops: Array, steps: Array) -> Array:
        first, end = (bound if unsigned else wrap(bound + (1 << width - 1), width) for bound in (starts, stops))
        last = end - 1 - (end - 1 - first) % np.maximum(steps, 1)
        return ~((first < end) & (steps > (1 << width) - 1 - last) & (unsigned | (signed(steps, width) > 0)))

    if width > 1 and build.observed:
        message = f"its {start.type} counter overflows on the step after the last trip, so the loop may never end"
        build.require(build.elementwise(fits, start, stop, step, type=I1), kind="poison", message=message)
    return counted_loop(build, start, stop, step, carried, body, unsigned=unsigned)


@operation("scf.if")
def if_else(op: Op, build: Translator, condition: Value) -> list[Datum]:
    return conditional(build, condition, *(partial(build.inline, region) for region in op.regions if region.blocks))


@operation("scf.while")
def while_loop(op: Op, build: Translator, *carried: Datum) -> list[Datum]:
    header, inside, after = BasicBlock(), BasicBlock(), BasicBlock()
    build.jump(header, carried)
    build.bind(op.body.arguments, build.enter(header))
    build.translate(op.body.ops[:-1])
    condition, *passed = build.each(op.body.ops[-1].operands)
    build.branch(condition, inside, after)
    build.enter(inside)
    build.jump(header, build.inline(op.regions[1], passed))
    build.enter(after)
    return passed


@operation("scf.index_switch")
def index_switch(op: Op, build: Translator, index: Value) -> list[Datum]:
    default, *others = op.regions
    after = BasicBlock()
    for value, region in zip(op.attributes["cases"], others, strict=True):
        chosen, following = BasicBlock(), BasicBlock()
        build.branch(indices.compare(build, "eq", index, value), chosen, following)
        build.enter(chosen)
        build.jump(after, build.inline(region))
        build.enter(following)
    build.jump(after, build.inline(default))
    return build.enter(after)


@operation("scf.execute_region")
def execute_region(op: Op, build: Translator) -> list[Datum]:
    return build.inline(op.regions[0])


@operation("scf.parallel")
def parallel(op: Op, build: Translator, *_: Datum) -> list[Datum]:
    """Each thread runs all of it, in row-major order."""
    starts, stops, steps, initial = map(build.each, op.segments())
    reduce, unsigned = op.body.ops[-1], bool(op.attributes.get("unsignedCmp"))
    if any(isinstance(element_of(result.type), FloatType) for result in op.results):
        build.inexact(Level.ORDER_DEPENDENT)

    def nest(counters: list[Value], *totals: Datum) -> list[Datum]:
        if (axis := len(counters)) < len(starts):
            bounds = starts[axis], stops[axis], steps[axis]
            return counted_loop(
                build, *bounds, totals, lambda at, *totals: nest([*counters, at], *totals), unsigned=unsigned
            )
        build.bind(op.body.arguments, counters)
        build.translate(op.body.ops[:-1])
        pairs = zip(totals, build.each(reduce.operands))
        return [build.inline(region, pair)[0] for region, pair in zip(reduce.regions, pairs)]

    return nest([], *initial)


@operation("scf.forall")
def forall(op: Op, build: Translator, *_: Datum) -> None:
    def body(counters: list[Value]) -> None:
        build.bind(op.body.arguments, counters)
        build.translate(op.body.ops[:-1])

    in_step(op, build, body)
