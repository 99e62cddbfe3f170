"""Tells when lanes spin, so that the scheduler can run others meanwhile.

A wrong guess costs only time, for lanes that are set aside are soon tried again. `deadlock` alone gives a verdict.
"""

from collections.abc import Iterable
from dataclasses import dataclass
from math import inf
from typing import NamedTuple

import numpy as np

from simgpu.engine.batch import Group
from simgpu.engine.launch import Launch
from simgpu.numerics.dtypes import Array
from simgpu.program.buffers import Buffer, Space
from simgpu.program.polling import PollingLoop, is_coherent, polling_loops
from simgpu.program.slicing import LoopBody
from simgpu.program.ssa import BasicBlock
from simgpu.program.steps import MemoryStep
from simgpu.program.values import per_element

_EAGER_TRIPS = 8  # a loop that gets this far is at work, so it is looked at only once in as many trips
_TIME_SLICE = 64  # trips; more than a binary search takes


class SpinLoop(NamedTuple):
    """A loop in which lanes of this launch may wait."""

    body: LoopBody
    polls: list[MemoryStep]
    carried: list[int]  # slots
    may_change: bool  # the kernel can change what it reads
    spaces: set[Space]  # in which it can do so, if the loop is meant to wait for that
    patience: float  # how many trips lanes may make in a row, none of them leaving, before others have a turn
    grace: int  # trips before it is asked whether they spin. Unoptimized code keeps its progress in memory


def spin_loops(launch: Launch) -> dict[BasicBlock, SpinLoop]:
    """By header."""
    if not (polling := launch.program.analysis(polling_loops)):
        return {}
    written = {buffer for step, buffers in launch.reached.items() if step.writes for buffer in buffers}
    changing = {buffer for buffer in launch.memory.buffers if _is_shared(buffer) and overlap(launch, [buffer], written)}
    loops = (_spin_loop(launch, loop, changing) for loop in polling)
    return {loop.body.header: loop for loop in loops if loop}


def _is_shared(buffer: Buffer) -> bool:
    return buffer.space is not Space.PRIVATE and not buffer.scratch


def _spin_loop(launch: Launch, loop: PollingLoop, changing: set[Buffer]) -> SpinLoop | None:
    def spaces_of(steps: list[MemoryStep]) -> set[Space]:
        return {buffer.space for step in steps for buffer in changing.intersection(launch.reached[step])}

    loop = loop._replace(polls=[step for step in loop.polls if any(map(_is_shared, launch.reached[step]))])
    spaces = spaces_of(loop.polls)
    expects_change = bool(spaces) or any(map(is_coherent, loop.polls))
    if not loop.polls or (loop.counts and not expects_change):
        return None
    patience = 1 if spaces_of(loop.fixed) else _TIME_SLICE if expects_change else inf
    carried = [value.slot for value in loop.carried]
    if loop.is_meant_to_wait:
        return SpinLoop(loop.body, loop.polls, carried, bool(spaces), spaces, patience, grace=0)
    return SpinLoop(loop.body, loop.polls, carried, bool(spaces), set(), max(patience, _TIME_SLICE), _TIME_SLICE)


def overlap(launch: Launch, some: Iterable[Buffer], others: Iterable[Buffer]) -> bool:
    """Two arguments may be one array."""
    storages = launch.memory.storages
    return any(
        first is second
        or (
            {first.id, second.id} <= storages.keys()
            and np.may_share_memory(storages[first.id].bytes, storages[second.id].bytes)
        )
        for first in some
        for second in others
    )


@dataclass(slots=True)
class _History:
    """Of one loop, as its last trip started."""

    lanes: Array
    carried: list[Array]
    trips: int = 0  # since lanes last entered or woke
    stalled: int = 0  # of those, the latest that no lane left or joined


class Spins:
    """Of one batch."""

    def __init__(self) -> None:
        self.entered: dict[BasicBlock, Array] = {}  # by header: the lanes that have ever been in the loop
        self._histories: dict[BasicBlock, _History] = {}

    def should_yield(self, group: Group, loop: SpinLoop) -> bool:
        """Called as a group starts any trip. True if the last one left it where it was, or it has had its turn."""
        header, lanes, carried = group.block, group.mask, [group.values[slot] for slot in loop.carried]
        last = self._histories.get(header)
        if last is None or group.rank == header.rank:  # it has just entered the loop, or woken
            self.entered[header] = lanes | self.entered.get(header, False)
            self._histories[header] = _History(lanes, carried)
            return False
        last.trips += 1
        last.stalled += 1
        yields = False
        if last.trips < _EAGER_TRIPS or last.trips % _EAGER_TRIPS == 0:
            if lanes is not last.lanes and (lanes != last.lanes).any():
                last.stalled = 0
            spins = last.trips >= loop.grace and all(_same(*pair, lanes) for pair in zip(carried, last.carried))
            yields = spins or last.stalled >= loop.patience
        last.lanes, last.carried = lanes, carried
        return yields


def _same(first: Array, second: Array, lanes: Array) -> bool:
    bits = f"u{first.itemsize}"
    return first is second or not ((first.view(bits) != second.view(bits)) & per_element(lanes, first)).any()
