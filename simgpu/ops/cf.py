"""Branches and calls."""

from collections.abc import Iterable, Sequence
from itertools import accumulate, pairwise

import numpy as np

from simgpu.engine.decoder import Code
from simgpu.engine.program import Node
from simgpu.engine.values import Datum, Register
from simgpu.ir.core import Op
from simgpu.ir.types import I1
from simgpu.ops.registry import operation


@operation("cf.br")
def jump(op: Op, code: Code, *passed: Datum) -> None:
    code.jump(code.node_of(op.successors[0]), passed)


@operation("cf.cond_br")
def branch(op: Op, code: Code, condition: Register, *_: Datum) -> None:
    then, otherwise = map(code.node_of, op.successors)
    code.branch(condition, then, otherwise, *map(code.each, op.segments()[1:]))


@operation("cf.switch")
def switch(op: Op, code: Code, flag: Register, *_: Datum) -> None:
    default, passed = map(code.each, op.segments()[1:])
    targets = op.successors[1:]
    values = op.attributes["case_values"].elements if targets else ()
    ends = accumulate(op.attributes["case_operand_segments"], initial=0)
    for value, target, (start, end) in zip(_unsplat(values, len(targets)), targets, pairwise(ends), strict=True):
        matches, following = code.elementwise(np.equal, flag, code.constant(int(value), flag.type), type=I1), Node()
        code.branch(matches, code.node_of(target), following, passed[start:end])
        code.enter(following)
    code.jump(code.node_of(op.successors[0]), default)


def _unsplat(values: Sequence[int], count: int) -> Iterable[int]:
    return list(values) * count if len(values) == 1 else values


@operation("cf.assert")
def assertion(op: Op, code: Code, condition: Register) -> None:
    code.require(np.logical_not, condition, kind="assertion", message=f"the assertion fails: {op.attributes['msg']}")


@operation("ub.unreachable")
def unreachable(op: Op, code: Code) -> None:
    code.require(np.logical_not, code.constant(0, I1), kind="poison", message="code marked unreachable is reached")
    code.exit()


@operation("func.call", "util.call")
def call(op: Op, code: Code, *arguments: Datum) -> list[Datum]:
    name = op.attributes["callee"]
    callee = code.symbol(name)
    if not callee.regions or not callee.regions[0].blocks:
        raise op.error(f"@{name.name} is only declared in this file")
    return code.inline(callee.regions[0], arguments)
