"""The undefined words of hostcall's packets. Libraries leave the words past a packet's length undefined."""

import numpy as np

from simgpu.engine import host
from simgpu.engine.access import Access
from simgpu.engine.batch import Batch
from simgpu.engine.tags import active_bytes
from simgpu.numerics.dtypes import Array
from simgpu.program.host import DOORBELL, PAYLOAD_WORDS, PAYLOADS, HostcallBuffer


class Packets:
    """The one that each lane of a batch is filling."""

    def __init__(self, batch: Batch) -> None:
        self._batch = batch
        self._origins = np.zeros((*batch.shape, PAYLOAD_WORDS), np.uint64)

    def store(self, access: Access, origins: Array, masks: Array) -> None:
        offsets = (access.offsets[..., None] + np.arange(access.size)).reshape(*access.offsets.shape[:-1], -1)
        shape = (*self._batch.shape, offsets.shape[-1])
        undefined = np.broadcast_to((masks != 0) & active_bytes(access) & (offsets >= PAYLOADS), shape)
        words = np.broadcast_to((offsets - PAYLOADS) // 8 % PAYLOAD_WORDS, shape)[undefined]
        np.maximum.at(self._origins, (*np.nonzero(undefined)[:3], words), np.broadcast_to(origins, shape)[undefined])

    def sent(self, buffer: HostcallBuffer, atomic: Access) -> Array:
        """By lane, the origin of what is undefined in the packets that it sends, if it rings the doorbell."""
        rings = np.broadcast_to((atomic.active & (atomic.offsets == DOORBELL)).any(axis=(2, 3)), self._batch.shape[:2])
        is_sent = rings[..., None, None] & (np.arange(PAYLOAD_WORDS) <= host.lengths(self._batch, buffer)[..., None])
        origins = (self._origins * is_sent).max(axis=-1)
        self._origins[rings] = 0
        return np.asarray(origins)
