"""Branches and loops whose conditions are known. Within the body of a linalg operation, both arms are evaluated."""

from itertools import count
from typing import Any

from simgpu.ir.core import Op
from simgpu.verify.reference.evaluator import Evaluator, meaning
from simgpu.verify.reference.intervals import Interval, chosen
from simgpu.verify.reference.shapes import StrayIndex

_MAX_TRIPS = 1 << 12  # each is evaluated in turn


def _arm(evaluator: Evaluator, op: Op, number: int) -> list[Any]:
    blocks = op.regions[number].blocks
    if len(blocks) > 1:
        raise op.error("the NumPy reference takes regions of one block")
    return evaluator.call(blocks[0], ()) if blocks else []


@meaning("scf.if")
def _if(evaluator: Evaluator, op: Op, condition: Interval) -> list[Any]:
    if condition.high.all() or not condition.low.any():
        return _arm(evaluator, op, int(not condition.low.any()))
    if not op.results or any(inner.name.endswith(".store") for inner in op.walk()):
        raise op.error("the source does not fix whether its effects take place")
    try:
        return [chosen(condition, *pair) for pair in zip(_arm(evaluator, op, 0), _arm(evaluator, op, 1))]
    except StrayIndex as error:
        error.is_sure = False
        raise


@meaning("scf.index_switch")
def _switch(evaluator: Evaluator, op: Op, index: Interval) -> list[Any]:
    if index.shape:
        raise op.error("the NumPy reference takes it only outside linalg's operations")
    cases = list(op.attributes["cases"])
    return _arm(evaluator, op, cases.index(int(index)) + 1 if int(index) in cases else 0)


@meaning("scf.execute_region")
def _execute(evaluator: Evaluator, op: Op) -> list[Any]:
    return _arm(evaluator, op, 0)


@meaning("scf.for")
def _for(evaluator: Evaluator, op: Op, start: Interval, stop: Interval, step: Interval, *carried: Any) -> list[Any]:
    if start.shape or stop.shape or step.shape or int(step) < 1 or len(trips := range(start, stop, step)) > _MAX_TRIPS:
        raise op.error(f"the NumPy reference takes up to {_MAX_TRIPS} trips, and the same for all elements")
    values = list(carried)
    for counter in trips:
        values = evaluator.call(op.body, [Interval.point(counter), *values])
    return values


@meaning("scf.while")
def _while(evaluator: Evaluator, op: Op, *carried: Any) -> list[Any]:
    before, after = (region.blocks[0] for region in op.regions)
    values = list(carried)
    for trip in count():
        condition, *values = evaluator.call(before, values)
        if not condition.low.any() or (evaluator.sizes_only and trip):  # what stands in for data may never end it
            break
        if not condition.high.all() or trip >= _MAX_TRIPS:
            raise op.error(f"the NumPy reference takes up to {_MAX_TRIPS} trips, whose number the source must fix")
        values = evaluator.call(after, values)
    return values
