"""Which bits of LDS and private memory are defined."""

from collections.abc import Callable

import numpy as np

from simgpu.engine.access import Access
from simgpu.engine.tags import TaggedMemory, active_bytes
from simgpu.numerics.dtypes import Array
from simgpu.program.buffers import Buffer
from simgpu.program.values import THREAD_AXES, UNIFORM

_ALL = 0xFF


class Definedness:
    """Of one buffer, in one batch. An undefined byte with no origin was never written."""

    def __init__(self, buffer: Buffer, threads: tuple[int, ...]) -> None:
        self._buffer, self._threads = buffer, threads
        self._defined = TaggedMemory(buffer, threads, np.uint8)
        self._origins: TaggedMemory | None = None  # until an undefined value is stored
        self._clean: dict[object, Access] = {}  # by reader: what it found defined, which stays so until then

    def load(self, reader: object, access: Access, unwritten: Callable[[Array], Array]) -> tuple[Array, Array] | None:
        """Each byte's origin and undefined bits, if there are any. `unwritten` gives the origins of new ones."""
        if self._origins is None and self._clean.get(reader) is access:
            return None
        defined = self._defined.load(access)
        if defined.min(initial=_ALL) == _ALL or not (masks := ~defined * active_bytes(access)).any():
            if len(access.offsets) == 1:
                self._clean[reader] = access
            return None
        offsets = (access.offsets[..., None] + np.arange(access.size)).reshape(*access.offsets.shape[:THREAD_AXES], -1)
        stored = np.uint64(0) if self._origins is None else self._origins.load(access)
        return np.where(stored, stored, unwritten(offsets)), masks

    def define(self, access: Access) -> None:
        self._defined.store(access, np.full((*UNIFORM, access.offsets.shape[-1] * access.size), _ALL, np.uint8))

    def discard(self, access: Access) -> None:
        self._clean.clear()
        for tags in filter(None, (self._defined, self._origins)):
            tags.store(access, np.zeros((*UNIFORM, access.size), np.uint8))

    def store(self, access: Access, origins: Array, masks: Array) -> None:
        self._defined.store(access, ~masks)
        self._origin_memory().store(access, origins)

    def overwrite(self, access: Access, written: Array) -> None:
        """An atomic gives those bits of each byte values that owe nothing to the old ones."""
        self._defined.update(access, np.bitwise_or, written)

    def spoil(self, access: Access, origins: Array, masks: Array) -> None:
        """An atomic mixes undefined bits in."""
        self._defined.update(access, np.bitwise_and, ~masks)
        self._origin_memory().update(access, np.maximum, origins.astype(np.uint32))

    def _origin_memory(self) -> TaggedMemory:
        self._origins = self._origins or TaggedMemory(self._buffer, self._threads, np.uint32)
        return self._origins
