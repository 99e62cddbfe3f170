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
from simgpu.program.ssa import BasicBlock
from simgpu.program.values import THREAD_AXES, UNIFORM, per_element

Contents: TypeAlias = list[Any]  # of a slot: its value, and then each observer's tags. Any may be None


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
        self._point = 0  # of the block that ran last

    def read(self, slot: int, context: Context | None = None) -> Contents:
        """For a suspended group, or else for the one that runs."""
        if context and slot in context.kept:
            return context.kept[slot]
        return [self.values[slot], *[shadow.get(slot) for shadow in self.tags]]

    def set(self, slot: int, value: Array, context: Context | None) -> None:
        """Of a slot that never has tags."""
        if context:
            context.kept[slot] = [value]
        else:
            self._protect((slot,))
            self.values[slot] = value

    def copy(self, sources: Sequence[int], targets: Sequence[int], context: Context | None) -> None:
        """All at once."""
        if context:
            context.kept.update(zip(targets, [self.read(slot, context) for slot in sources]))
            return
        self._protect(targets)
        values = self.values
        for slot, value in zip(targets, [values[slot] for slot in sources]):
            values[slot] = value
        for shadow in self.tags:
            if shadow:
                _tag(shadow, targets, [shadow.get(slot) for slot in sources])

    def prepare(self, block: BasicBlock, rank: int) -> None:
        """Drops what has died on the way to a block, and its results of an earlier time. `rank` is the edge's."""
        dropped = self.lifetimes.ending(self._point, 2 * rank)
        self._point = point = entry_of(block)
        if rank > block.rank:  # a back edge has given the parameters new lives
            dropped = tuple(slot for slot in dropped if self.lifetimes.starts[slot] != point)
        dropped += block.lasting_results
        if self._suspended:
            self._protect(dropped + block.last_uses)
        for slot in dropped:
            self.values[slot] = None
        for shadow in self.tags:
            for slot in dropped if shadow else ():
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
