"""Which way round an undistributed `inner_tiled` takes its tiles.

IREE drops `permutations` when it vectorises the operation. From then on only the layouts of the operands say it, and
those are what distribution goes by.
"""

from itertools import permutations
from math import prod

import numpy as np

from simgpu.frontends.mlir.inner_tiled.kinds import Kind
from simgpu.ir import core as ir
from simgpu.ir.core import Op
from simgpu.ir.mlir import fields
from simgpu.numerics.dtypes import Array
from simgpu.program.types import VectorType, shape_of

Turn = tuple[int, ...]  # for each axis of a tile as it is stored, the kind's own axis


def turns_of(op: Op, kind: Kind) -> tuple[Turn | None, ...]:
    """For each operand; None for one that lies as the kind has it."""
    if stated := op.attributes.get("permutations"):
        return tuple(map(tuple, stated))
    return tuple(_by_layout(value, kind, operand) for operand, value in enumerate(op.operands))


def _by_layout(value: ir.Value, kind: Kind, operand: int) -> Turn | None:
    shape, holding = kind.shapes[operand], kind.holdings[operand][: kind.wave]
    lanes = _lanes_of(value) if isinstance(value.type, VectorType) and len(shape) <= 3 else None
    if lanes is None or lanes.size % prod(shape):
        return None
    wanted = np.full(prod(shape), kind.wave)
    np.minimum.at(wanted, holding, np.arange(kind.wave)[:, None])
    first_tile = lanes.reshape(-1, prod(shape))[0]
    fitting = (
        turn
        for turn in permutations(range(len(shape)))
        if (wanted.reshape(shape).transpose(turn).ravel() == first_tile).all()
    )
    return next(fitting, None)


def _lanes_of(value: ir.Value) -> Array | None:
    """The lowest lane that will hold each element, if a layout says so."""
    op = value.op
    if op is None or op.name not in ("iree_vector_ext.to_layout", "vector.shape_cast", "vector.transpose"):
        return None
    if op.name == "iree_vector_ext.to_layout":
        layout = fields(op.attributes["layout"])
        if "thread_tile" not in layout:
            return None
        axes = zip(shape_of(value.type), layout["element_tile"], layout["thread_tile"], layout["thread_strides"])
        along = [np.arange(size) // elements % threads * stride for size, elements, threads, stride in axes]
        return np.asarray(sum(np.ix_(*along)))
    lanes = _lanes_of(op.operands[0])
    if lanes is None or op.name == "vector.shape_cast":
        return None if lanes is None else lanes.reshape(shape_of(value.type))
    return lanes.transpose(op.attributes["permutation"])
