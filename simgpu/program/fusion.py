"""Turns a vector that is put together from single elements of LDS into one load with a vector of addresses.

Compilers read a transposed tile that way, and each call that is saved also spares threads a turn at the GIL. Only loads
whose addresses are known to be in bounds take part, so no finding can change. Observers need the loads as written.
"""

from collections.abc import Callable, Sequence
from math import prod

import numpy as np

from simgpu.numerics.dtypes import Array
from simgpu.program.buffers import Buffer, Space
from simgpu.program.ssa import BasicBlock, Value
from simgpu.program.steps import Load, MemoryStep, Move
from simgpu.program.types import I32, INDEX, Type, VectorType, width_of
from simgpu.program.values import THREAD_AXES, UNIFORM, Pointer

# For each element of a value: its buffer's id above its byte offset, or zero if it is not straight from memory.
_OFFSET_BITS = 32
_MAX_ELEMENTS = 16  # in a vector; each costs every thread an address, which is kept


def fuse_loads(block: BasicBlock, buffers: Sequence[Buffer], constant: Callable[[Array, Type], Value]) -> None:
    places: dict[Value, Array] = {}
    for position, step in enumerate(block.steps):
        if isinstance(step, MemoryStep) and step.writes:
            places.clear()
        elif isinstance(step, Load) and (place := _place_of(step, buffers)) is not None:
            places[step.result], step.optional = place, True
        elif isinstance(step, Move) and (place := _moved(step, places)) is not None:
            places[step.result] = place
            ids, result = place >> _OFFSET_BITS, step.result
            if step.moved > 1 and result.shape and ids.min() == ids.max() != 0:
                id = constant(np.full(UNIFORM, ids.min(), np.uint32), I32)
                offsets = constant(np.ascontiguousarray(place % (1 << _OFFSET_BITS)), VectorType(result.shape, INDEX))
                load = Load(pointer=Pointer(id, offsets), type=result.type, result=result, optional=True)
                load.location, load.block, load.callers = step.location, block, step.callers
                block.steps[position] = result.step = load


def _place_of(load: Load, buffers: Sequence[Buffer]) -> Array | None:
    id, offsets = load.pointer.buffer.integer, load.pointer.offset.constant
    if id is None or offsets is None or load.mask or load.pointer.descriptor or load.runs != 1:
        return None
    buffer = buffers[id]
    if buffer.space is not Space.LDS or 8 * load.size != width_of(load.type) or load.size != load.result.dtype.itemsize:
        return None
    if int(offsets.max()) + load.size > buffer.size:
        return None
    return (offsets | id << _OFFSET_BITS).reshape(offsets.shape[:THREAD_AXES] + load.result.shape)


def _moved(step: Move, places: dict[Value, Array]) -> Array | None:
    moved, controls = step.operands[: step.moved], [each.constant for each in step.operands[step.moved :]]
    if prod(step.result.shape) > _MAX_ELEMENTS or not any(each in places for each in moved):
        return None
    if any(each is None for each in controls):
        return None
    elsewhere = np.zeros((), np.uint64)
    sources = [places[each] if each in places else np.broadcast_to(elsewhere, UNIFORM + each.shape) for each in moved]
    return step.compute(*sources, *controls)
