"""Copies what a workgroup holds into records, up to a limit."""

from math import prod

import numpy as np

from simgpu.checks.undefined import bits as undefined_bits
from simgpu.engine.batch import Group
from simgpu.engine.observer import Interruption, Observer
from simgpu.numerics.dtypes import Array, bits_of
from simgpu.program.ssa import Value
from simgpu.program.types import VectorType, width_of
from simgpu.program.values import THREAD_AXES
from simgpu.trace import records, tags

MAX_BYTES = 400 << 20  # before compression; a workgroup of a matmul with K = 1024 takes about a tenth of that


class Full(Interruption):
    """The recording has reached its limit."""


class Capture:
    def __init__(self, threads: tuple[int, ...], tagger: Observer, definedness: Observer) -> None:
        """The two observers keep the trace's tags, and those of undefined bits."""
        self.threads = threads
        self._tagger, self._definedness = tagger, definedness
        self._bytes = 0

    def value(self, name: str, value: Value, group: Group) -> records.Value:
        bits = self.flat(bits_of(group.values[value.slot]))
        self.spend(bits)
        type = str(VectorType(value.shape, value.element) if value.shape else value.element)
        record = records.Value(name, type, str(value.element), bits, None)
        if (own := group.shadows[self._tagger].get(value.slot)) is not None:
            record.tags = self.flat(_first_tags(tags.opened(own)))
        if (doubts := group.shadows[self._definedness].get(value.slot)) is not None and doubts.any():
            record.undefined = self.flat(undefined_bits.mask_of(doubts, width_of(value.type)).astype(bits.dtype))
        return record

    def flat(self, values: Array) -> Array:
        """`[wave, lane, element]`, whole."""
        lanes, elements = values[:, :, : self.threads[2]], values.shape[THREAD_AXES:]
        return np.broadcast_to(lanes, self.threads + elements).reshape(*self.threads[1:], prod(elements))

    def lanes(self, values: Array) -> Array:
        """`[wave, lane]`, whole."""
        return self.flat(values)[..., 0]

    def spend(self, *arrays: Array) -> None:
        self._bytes += sum(array.nbytes for array in arrays)
        if self._bytes > MAX_BYTES:
            raise Full


def _first_tags(by_byte: Array) -> Array:
    """The tag of each element's first byte that has one."""
    first = by_byte[..., 0]
    return first if first.all() else np.take_along_axis(by_byte, (by_byte != 0).argmax(-1, keepdims=True), -1)[..., 0]
