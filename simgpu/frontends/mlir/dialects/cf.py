"""The cf dialect: branches."""

from collections.abc import Iterable, Sequence
from itertools import accumulate, pairwise

from simgpu.frontends.mlir.translator import Translator
from simgpu.ir.core import Op
from simgpu.ops.registry import operation
from simgpu.program import indices
from simgpu.program.ssa import BasicBlock, Value
from simgpu.program.values import Datum


@operation("cf.br")
def jump(op: Op, build: Translator, *passed: Datum) -> None:
    build.jump(build.block_of_label(op.successors[0]), passed)


@operation("cf.cond_br")
def branch(op: Op, build: Translator, condition: Value, *_: Datum) -> None:
    then, otherwise = map(build.block_of_label, op.successors)
    build.branch(condition, then, otherwise, *map(build.each, op.segments()[1:]))


@operation("cf.switch")
def switch(op: Op, build: Translator, flag: Value, *_: Datum) -> None:
    default, passed = map(build.each, op.segments()[1:])
    targets = op.successors[1:]
    values = op.attributes["case_values"].elements if targets else ()
    ends = accumulate(op.attributes["case_operand_segments"], initial=0)
    for value, target, (start, end) in zip(_unsplat(values, len(targets)), targets, pairwise(ends), strict=True):
        matches, following = indices.compare(build, "eq", flag, build.constant(int(value), flag.type)), BasicBlock()
        build.branch(matches, build.block_of_label(target), following, passed[start:end])
        build.enter(following)
    build.jump(build.block_of_label(op.successors[0]), default)


def _unsplat(values: Sequence[int], count: int) -> Iterable[int]:
    return list(values) * count if len(values) == 1 else values


@operation("cf.assert")
def assertion(op: Op, build: Translator, condition: Value) -> None:
    build.require(condition, kind="assertion", message=f"the assertion fails: {op.attributes['msg']}")
