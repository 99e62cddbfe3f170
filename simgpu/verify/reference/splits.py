"""The loop into which IREE splits a long reduction, before it forms dispatches."""

from itertools import product
from math import prod

import numpy as np

from simgpu.ir.core import Op
from simgpu.verify.reference.evaluator import Evaluator, meaning
from simgpu.verify.reference.intervals import Interval
from simgpu.verify.reference.tensors import window

_MAX_PARTS = 512  # each is evaluated in turn


@meaning("scf.forall")
def split_reduction(evaluator: Evaluator, op: Op, *_: Interval) -> list[Interval]:
    """Loops over workgroups and threads are the simulator's to run."""
    names, (*bounds, outputs) = ("staticLowerBound", "staticUpperBound", "staticStep"), op.segments()
    if {each.name for each in op.attributes.get("mapping", ())} != {"iree_linalg_ext.split_reduction_mapping"}:
        raise op.error("the NumPy reference evaluates it only where it splits a reduction")
    ranges = list(map(range, *(evaluator.mixed(op, name, values) for name, values in zip(names, bounds))))
    if prod(map(len, ranges)) > _MAX_PARTS:
        raise op.error(f"the NumPy reference evaluates up to {_MAX_PARTS} parts of a split reduction")
    starts = [evaluator.values[value].wide() for value in outputs]
    copies = [Interval(np.array(start.low), np.array(start.high)) for start in starts]
    shared = dict(zip(op.body.arguments[len(ranges) :], copies))
    *ops, in_parallel = op.body.ops
    for counters in product(*ranges):
        evaluator.values.update(zip(op.body.arguments, [*map(Interval.point, counters), *starts]))
        evaluator.run(ops)
        for insert in in_parallel.body.ops:
            part, whole = evaluator.values[insert.operands[0]].wide(), shared[insert.operands[1]]
            where = window(evaluator, insert, insert.segments()[2:], whole.shape)
            for new, end in (part.low, whole.low), (part.high, whole.high):
                end[where] = new.reshape(end[where].shape)
    return [Interval.between(whole.low, whole.high) for whole in copies]
