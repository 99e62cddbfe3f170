"""Where one array ends just where the next begins, an address that the host wrote may stand for either.

It is taken for the start of the later one. So a step back from it looks like a stray, though `end[-1]` is right.
"""

from dataclasses import replace
from functools import cached_property

import numpy as np

from simgpu.engine.access import Access
from simgpu.engine.device import DeviceMemory
from simgpu.engine.storage import Storage
from simgpu.program.buffers import Buffer
from simgpu.program.inputs import Inputs, Scalar

_CHUNK = 1 << 20  # words that are searched at a time


class Seams:
    def __init__(self, memory: DeviceMemory, inputs: Inputs) -> None:
        self._memory, self._inputs = memory, inputs
        self._earlier: dict[Buffer, Storage | None] = {}

    def split(self, access: Access) -> list[Access]:
        """Gives the runs that lie in the array before, if they may belong there, an access of their own."""
        if access.stray is None or not (before := access.stray & (access.offsets <= -access.size)).any():
            return [access]
        if (earlier := self._ending_at(access.storage.buffer)) is None:
            return [access]
        offsets = access.offsets + earlier.buffer.size
        inside = before & (offsets >= 0)
        stray = access.stray & ~inside
        rest = replace(access, stray=stray if stray.any() else None)
        return [rest, Access(earlier, offsets, access.size, inside, next_buffer=access.storage.buffer)]

    def _ending_at(self, buffer: Buffer) -> Storage | None:
        """The array that ends where this one starts, if that address is among what the launch was given."""
        if buffer not in self._earlier:
            start = buffer.address or 0
            neighbours = [
                each
                for each in self._arrays
                if each.buffer.size and (each.buffer.address or 0) + each.buffer.size == start
            ]
            is_ambiguous = buffer.argument is not None and neighbours and self._is_given(start)
            self._earlier[buffer] = max(neighbours, key=lambda each: each.buffer.size) if is_ambiguous else None
        return self._earlier[buffer]

    @cached_property
    def _arrays(self) -> list[Storage]:
        return [storage for storage in self._memory.storages.values() if storage.buffer.argument is not None]

    def _is_given(self, address: int) -> bool:
        scalars = (
            each.values.reshape(-1).view(np.uint8) for each in self._inputs.arguments if isinstance(each, Scalar)
        )
        for octets in (*scalars, *(storage.bytes[0] for storage in self._arrays)):
            words = octets[: octets.size // 8 * 8].view(np.uint64)
            if any(address in words[start : start + _CHUNK] for start in range(0, words.size, _CHUNK)):
                return True
        return False
