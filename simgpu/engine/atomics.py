"""Atomics, which lanes carry out one after another: in workgroup, wave and lane order."""

from math import prod

import numpy as np

from simgpu.engine.batch import Group
from simgpu.engine.memory import permitted
from simgpu.numerics.dtypes import Array
from simgpu.program.buffers import Space
from simgpu.program.packing import from_bytes, to_bytes
from simgpu.program.steps import Atomic
from simgpu.program.types import width_of


def atomic(step: Atomic, group: Group) -> None:
    batch, unpack, width = group.batch, from_bytes(step.type), width_of(step.type)
    old = np.zeros((prod(batch.shape), step.size), np.uint8)
    operands = [
        np.broadcast_to(group.values[value.slot], batch.shape + value.shape).reshape(-1, 1, 1, *value.shape)
        for value in step.values
    ]
    for access in permitted(step, group):
        storage = access.storage
        threads = np.flatnonzero(np.broadcast_to(access.active[..., 0], batch.shape))
        copies = threads if storage.buffer.space is Space.PRIVATE else threads // prod(batch.shape[1:])
        places = np.broadcast_to(access.offsets[..., 0], batch.shape).ravel()[threads] + copies * storage.stride
        memory = storage.bytes.reshape(-1)
        for turn in _turns(places):
            lanes, where = threads[turn], places[turn, None] + np.arange(step.size)
            old[lanes] = before = memory[where]
            new = step.combine(unpack(before[:, None, None]), *(operand[lanes] for operand in operands))
            after = to_bytes(new, width)[:, 0, 0]
            if before.tobytes() != after.tobytes():
                memory[where] = after
                batch.writes += 1
    group.give(step.result, unpack(old.reshape(*batch.shape, -1)))


def _turns(places: Array) -> list[Array]:
    """Indices into `places`: the first to name each place, then the second to, and so on."""
    if not len(places):
        return []
    order = np.argsort(places, kind="stable")
    turn = np.arange(len(places)) - np.searchsorted(places[order], places[order])
    return np.split(order[np.argsort(turn, kind="stable")], np.cumsum(np.bincount(turn))[:-1])
