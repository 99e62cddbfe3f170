"""Turns a vector that is put together from single elements of LDS into one load with a vector of addresses.

Compilers read a transposed tile that way, and each call that is saved also spares threads a turn at the GIL. Only loads
whose addresses are known to be in bounds take part, so no finding can change. Observers need the loads as written.
"""

from __future__ import annotations

from math import prod
from typing import TYPE_CHECKING

import numpy as np

from simgpu.engine.buffers import Space
from simgpu.engine.memory import Load, MemoryStep
from simgpu.engine.program import Node
from simgpu.engine.steps import Move, Step
from simgpu.engine.values import UNIFORM, Pointer, Register
from simgpu.ir.types import I32, INDEX, VectorType, width_of
from simgpu.numerics.dtypes import Array

if TYPE_CHECKING:
    from simgpu.engine.builder import Builder

# For each element of a register: its buffer's id above its byte offset, or zero if it is not straight from memory.
_OFFSET_BITS = 32
_MAX_ELEMENTS = 16  # in a vector; each costs every thread an address, which is kept


def fuse_loads(builder: Builder, node: Node) -> None:
    places: dict[Register, Array] = {}
    for position, step in enumerate(node.steps):
        if isinstance(step, MemoryStep) and step.writes:
            places.clear()
        elif isinstance(step, Load) and (place := _place_of(builder, step)) is not None:
            places[step.result], step.optional = place, True
        elif isinstance(step, Move) and (place := _moved(step, places)) is not None:
            places[step.result] = place
            ids = place >> _OFFSET_BITS
            if step.moved > 1 and step.result.shape and ids.min() == ids.max() != 0:
                node.steps[position] = _load(builder, step, int(ids.min()), place % (1 << _OFFSET_BITS))


def _place_of(builder: Builder, load: Load) -> Array | None:
    id, offsets = load.pointer.buffer.integer, load.pointer.offset.known
    if id is None or offsets is None or load.mask or load.pointer.window or load.runs != 1:
        return None
    buffer = builder.buffers[id]
    if buffer.space is not Space.LDS or 8 * load.size != width_of(load.type) or load.size != load.result.dtype.itemsize:
        return None
    if int(offsets.max()) + load.size > buffer.size:
        return None
    return (offsets | id << _OFFSET_BITS).reshape(offsets.shape[: len(UNIFORM)] + load.result.shape)


def _moved(step: Move, places: dict[Register, Array]) -> Array | None:
    moved, controls = step.operands[: step.moved], [each.known for each in step.operands[step.moved :]]
    if not any(each in places for each in moved) or any(each is None for each in controls):
        return None
    elsewhere = np.zeros((), np.uint64)
    sources = [places[each] if each in places else np.broadcast_to(elsewhere, UNIFORM + each.shape) for each in moved]
    return step.compute(*sources, *controls) if prod(step.result.shape) <= _MAX_ELEMENTS else None


def _load(builder: Builder, move: Move, id: int, offsets: Array) -> Step:
    result = move.result
    addresses = builder.known(np.ascontiguousarray(offsets), VectorType(result.shape, INDEX))
    load = Load(pointer=Pointer(builder.constant(id, I32), addresses), type=result.type, result=result, optional=True)
    load.op, load.name, load.node = move.op, move.name, move.node
    return load
