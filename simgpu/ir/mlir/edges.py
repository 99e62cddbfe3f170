"""Checking that values keep their types where they pass to a block's arguments, or to an operation's results."""

from __future__ import annotations

from collections.abc import Sequence

from simgpu.ir.attributes import DenseArray
from simgpu.ir.core import Op, Value
from simgpu.ir.mlir.form import SEGMENTS
from simgpu.ir.mlir.scopes import UNKNOWN
from simgpu.ir.types import FunctionType
from simgpu.program.types import Type

_RETURNS = {
    "func.func": "func.return",
    "gpu.func": "gpu.return",
    "llvm.func": "llvm.return",
    "util.func": "util.return",
}
_YIELDS = dict.fromkeys(("scf.for", "scf.if", "scf.execute_region", "scf.index_switch"), "scf.yield")
_YIELDS |= dict.fromkeys(("affine.for", "affine.if"), "affine.yield")


def check_edges(op: Op) -> None:
    """Of the regions of an operation that has just been read."""
    signature = op.attributes.get("function_type")
    if op.name in _RETURNS and isinstance(signature, FunctionType):
        exit_name, leaving = _RETURNS[op.name], list(signature.results)
    else:
        exit_name, leaving = _YIELDS.get(op.name, ""), [result.type for result in op.results]
    for block in (block for region in op.regions for block in region.blocks):
        if not block.ops:
            if exit_name:
                raise op.error("one of its blocks is empty")
            continue
        last = block.ops[-1]
        if last.name == exit_name:
            _check(last, last.operands, leaving, op.name)
        for values, successor in zip(_passed(last), last.successors):
            _check(last, values, [argument.type for argument in successor.arguments], "the block")


def _passed(branch: Op) -> list[list[Value]]:
    if branch.name in ("cf.br", "llvm.br"):
        return [branch.operands]
    sizes = branch.attributes.get(SEGMENTS)
    if branch.name in ("cf.cond_br", "llvm.cond_br") and isinstance(sizes, DenseArray) and str(sizes.element) == "i32":
        return branch.segments()[1:]
    return []


def _check(op: Op, values: list[Value], wanted: Sequence[Type], taker: str) -> None:
    given = [value.type for value in values]
    if given != wanted and UNKNOWN not in (*given, *wanted):
        raise op.error(f"it passes ({', '.join(map(str, given))}), but {taker} takes ({', '.join(map(str, wanted))})")
