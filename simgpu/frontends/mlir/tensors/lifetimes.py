"""Which tensors are still wanted at each operation, since only one that is not may be overwritten."""

from typing import NamedTuple

from simgpu.ir import core as ir
from simgpu.ir.core import Block, Op
from simgpu.ir.types import TensorType


class Place(NamedTuple):
    block: Block | None  # None among branches, where nothing is overwritten
    wanted: frozenset[ir.Value]  # by the operation's own regions, and by the rest of its block


def places_in(root: Op) -> dict[Op, Place]:
    """Of each operation that gives a tensor."""
    places: dict[Op, Place] = {}
    _scan(root, places)
    return places


def _scan(op: Op, places: dict[Op, Place]) -> set[ir.Value]:
    """The tensors that an operation's regions use."""
    captured: set[ir.Value] = set()
    for region in op.regions:
        for block in region.blocks:
            # A function's arguments are its caller's, who may want them again.
            wanted = set(filter(is_tensor, block.arguments)) if op.name.endswith(".func") else set()
            for inner in reversed(block.ops):
                wanted.difference_update(inner.results)
                wanted |= _scan(inner, places)
                if any(map(is_tensor, inner.results)):
                    places[inner] = Place(block if len(region.blocks) == 1 else None, frozenset(wanted))
                if inner.name != "tensor.dim":
                    wanted.update(filter(is_tensor, inner.operands))
                if inner.successors and any(map(is_tensor, inner.operands)):
                    raise inner.error("a branch that passes tensors is not modelled")
            captured |= wanted.difference(block.arguments)
    return captured


def is_tensor(value: ir.Value) -> bool:
    return isinstance(value.type, TensorType)
