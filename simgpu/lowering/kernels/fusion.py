"""Decides which operations share a kernel.

Each reduction is the root of a kernel. An elementwise operation joins the last reduction that it depends on, as its
epilogue, if it reads that reduction's results one element for one. Any other elementwise operation is a producer: it
has no kernel, and is computed again by each kernel that reads it.
"""

from collections.abc import Sequence
from dataclasses import dataclass, field

from simgpu.ir.core import Op, Value
from simgpu.lowering.indexing import Dims, Window, compose
from simgpu.lowering.structured import Structured, View, is_structured

_ANYWHERE = (Window(),)  # stands for the indices of a read that has no indexing map


@dataclass(eq=False)
class Group:
    """A reduction with its epilogue."""

    number: int
    root: Structured
    dims: dict[Value, Dims]  # each tensor that it makes, with the root's loop along each axis
    stored: list[Value] = field(default_factory=list)  # those that something else reads


def groups_of(function: Op) -> list[Group]:
    """In an order in which they can run."""
    groups: list[Group] = []
    latest: dict[Value, Group] = {}  # the last group that a value depends on
    for op in _needed(function.body.ops):
        reads = _reads(op)
        group = max((latest[v.value] for v in reads if v.value in latest), key=lambda each: each.number, default=None)
        if is_structured(op):
            found = Structured.of(op)
            if found.reductions:
                groups.append(group := Group(len(groups), found, _made(found, {dim: dim for dim in found.parallel})))
            elif group:
                group.dims |= _as_epilogue(found, [view for view in reads if latest.get(view.value) is group], group)
        for value in (view.value for view in reads if view.value in latest):
            owner = latest[value]
            if value in owner.dims and value not in owner.stored and owner.dims.keys().isdisjoint(op.results):
                owner.stored.append(value)
        latest |= dict.fromkeys(op.results, group) if group else {}
    return groups


def _needed(ops: Sequence[Op]) -> list[Op]:
    needed: set[Op | None] = {ops[-1]}
    for op in reversed(ops):
        if op in needed:
            needed |= {view.value.op for view in _reads(op)}
    return [op for op in ops if op in needed]


def _reads(op: Op) -> list[View]:
    """The values whose contents it needs."""
    if not is_structured(op):
        return [View(value, _ANYWHERE) for value in op.operands if op.name != "tensor.dim"]
    found = Structured.of(op)
    used = [value for inner in op.body.ops if inner.name != "tensor.dim" for value in inner.operands]
    starts = found.outputs if found.reductions else []
    return starts + [found.view_of(value) or View(value, _ANYWHERE) for value in used]


def _made(found: Structured, loops: dict[int, int]) -> dict[Value, Dims]:
    return {result: compose(view.dims, loops) for result, view in zip(found.op.results, found.outputs)}


def _as_epilogue(found: Structured, reads: list[View], group: Group) -> dict[Value, Dims]:
    """What the operation adds to the group, given its reads of what depends on the group. Nothing if it cannot join."""
    loops: dict[int, int] = {}
    for view in reads:
        if view.dims != tuple(view.loops) or sorted(view.loops) != found.parallel or view.value not in group.dims:
            return {}
        own = dict(zip(view.loops, View(view.value, group.dims[view.value]).loops))
        if loops not in ({}, own):
            return {}
        loops = own
    return _made(found, loops)
