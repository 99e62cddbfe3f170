"""The values of one batch, with their tags.

All its groups share one table, which holds the values of the group that runs. A suspended group keeps only those that
have been overwritten since. Splitting and merging thus cost what the groups did apart, however many values are live.
"""

from __future__ import annotations

from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass, field
from typing import Any, TypeAlias

import numpy as np

from simgpu.numerics.dtypes import Array
from simgpu.program.liveness import Lifetimes, entry_of
from simgpu.program.ssa import BasicBlock, Edge
from simgpu.program.values import THREAD_AXES, UNIFORM, per_element

Contents: TypeAlias = list[Any]  # of a slot: its value, and then each observer's tags. Any may be None

_NO_TRIPS, _ONE_TRIP = np.zeros(UNIFORM, np.int64), np.ones(UNIFORM, np.int64)


@dataclass(eq=False, slots=True)
class Context:
    """What a suspended group needs in order to go on."""

    point: int  # where it is, in the terms of `Lifetimes`
    kept: dict[int, Contents] = field(default_factory=dict)  # by slot: where the table no longer holds its own


class Frame:
    def __init__(self, values: Iterable[Any], observers: Iterable[object], lifetimes: Lifetimes) -> None:
        self.values = list(values)
        self.shadows: dict[object, dict[int, Array]] = {observer: {} for observer in observers}
        self.tags = list(self.shadows.values())
        self.lifetimes = lifetimes
        self._suspended: list[Context] = []
        self._last_rank = 0  # of the block that ran last

    def read(self, slot: int, context: Context | None = None) -> Contents:
        """For a suspended group, or else for the one that runs."""
        if context and slot in context.kept:
            return context.kept[slot]
        return [self.values[slot], *[shadow.get(slot) for shadow in self.tags]]

    def follow(self, edge: Edge, context: Context | None) -> None:
        """Gives the parameters their values, all at once, and counts trips."""
        values = self.values
        if context:
            sources, targets = edge.slots
            given = {target: self.read(source, context) for source, target in zip(sources, targets)}
            given |= {loop.trips: [_NO_TRIPS] for loop in edge.enters}
            if loop := edge.repeats:
                given[loop.trips] = [self.read(loop.trips, context)[0] + _ONE_TRIP]
            context.kept |= given
            context.point = entry_of(edge.target)
            return
        if self._suspended:
            self._protect([*edge.slots[1], *(loop.trips for loop in (*edge.enters, edge.repeats) if loop)])
        if edge.sources:
            sources, targets = edge.slots
            for slot, value in zip(targets, [values[slot] for slot in sources]):
                values[slot] = value
            for shadow in self.tags:
                if shadow:
                    _tag(shadow, targets, [shadow.get(slot) for slot in sources])
        for loop in edge.enters:
            values[loop.trips] = _NO_TRIPS
        if loop := edge.repeats:
            values[loop.trips] = values[loop.trips] + _ONE_TRIP

    def prepare(self, block: BasicBlock, rank: int) -> None:
        """For the group that is to run it, which has come by an edge of that rank."""
        stale, values = self.lifetimes.stale(self._last_rank, block, rank), self.values
        self._last_rank = block.rank
        if self._suspended:
            self._protect(stale + block.last_uses)
        for slot in stale:
            values[slot] = None
        for shadow in self.tags:
            if shadow:
                for slot in stale:
                    shadow.pop(slot, None)

    def suspend(self, point: int, like: Context | None = None) -> Context:
        """With the values of another suspended group, or else with those in the table."""
        self._suspended.append(context := Context(point, dict(like.kept) if like else {}))
        return context

    def resume(self, context: Context) -> None:
        self._suspended.remove(context)
        self._protect(context.kept)
        for slot, (value, *own) in context.kept.items():
            self.values[slot] = value
            for shadow, tags in zip(self.tags, own):
                _tag(shadow, (slot,), (tags,))

    def merge(self, context: Context, other: Context, lanes: Array) -> None:
        """Those lanes take the values of `other`, which is then no more."""
        self._suspended.remove(other)
        for slot in context.kept.keys() | other.kept.keys():
            if self.lifetimes.covers(slot, context.point):
                pairs = zip(self.read(slot, other), self.read(slot, context))
                context.kept[slot] = [_blend(lanes, chosen, others) for chosen, others in pairs]

    def _protect(self, slots: Collection[int]) -> None:
        """They are about to change."""
        starts, ends = self.lifetimes.starts, self.lifetimes.ends
        for context in self._suspended:
            point, kept = context.point, context.kept
            for slot in slots:
                if starts[slot] <= point <= ends[slot] and slot not in kept:
                    kept[slot] = self.read(slot)


def _tag(shadow: dict[int, Array], slots: Sequence[int], tags: Sequence[Array | None]) -> None:
    for slot, own in zip(slots, tags):
        if own is None:
            shadow.pop(slot, None)
        else:
            shadow[slot] = own


def _blend(mask: Array, chosen: Any, others: Any) -> Any:
    if chosen is others:
        return chosen
    if chosen is None or others is None:
        like = others if chosen is None else chosen
        zeros = np.zeros(UNIFORM + like.shape[THREAD_AXES:], like.dtype)
        chosen, others = (zeros, others) if chosen is None else (chosen, zeros)
    return np.where(per_element(mask, chosen), chosen, others)
