"""Finds the dwords of global memory that waves share: those that one wave writes and another touches.

Most kernels have none, and so no race there. This proves it at a fraction of the cost of shadow memory.
"""

from __future__ import annotations

from threading import Lock
from typing import NamedTuple

import numpy as np

from simgpu.checks.races.lanes import check_lanes
from simgpu.checks.races.ledger import Ledger
from simgpu.checks.races.pieces import DWORD, plain
from simgpu.checks.races.sites import ATOMIC_READ, ATOMIC_WRITE, READ, WRITE, AccessSite, Extent, Kind, Sites
from simgpu.engine.access import Access
from simgpu.engine.batch import Batch, Group
from simgpu.engine.launch import Launch
from simgpu.engine.memory import accesses
from simgpu.engine.observer import Action, Observer
from simgpu.engine.storage import untouched
from simgpu.engine.undo import UndoLog
from simgpu.numerics.dtypes import Array
from simgpu.numerics.jit import inline, kernel
from simgpu.program.buffers import Space
from simgpu.program.ssa import Step
from simgpu.program.steps import MemoryStep

# A dword's state is one word, as there is one for each dword of every output. Its low byte has these flags.
WRITTEN = 0x0F  # a bit for each byte
STORED = 0x10  # some write was plain
LOADED = 0x20  # by a plain read
POLLED = 0x40  # by an atomic read
_SHARED = 0x80
FLAG_BITS = 8  # above them stands its owner: see `_Owners`
_DWORDS_AT_ONCE = 1 << 20


class _Owners(NamedTuple):
    """Who has touched a dword: `workgroup + 1 << wave_bits | wave`. Either part is all ones if there are several."""

    wave_bits: int
    any_wave: int
    anyone: int


class _Touch(NamedTuple):
    """An access, as the compiled loop takes it."""

    kind: int
    offsets: Array
    active: Array
    size: int
    start: int
    workgroups: Array
    waves: int
    lanes: int


class Screen(Observer):
    kinds = (MemoryStep,)

    def __init__(self, launch: Launch, sites: Sites, ledger: Ledger) -> None:
        self.sharing = {extent: Sharing(extent, launch) for extent in sites.within(Space.GLOBAL)}
        self.undo = UndoLog()  # of what a rerun has to find as it was
        self._sites, self._ledger = sites, ledger

    def before(self, step: Step) -> Action | None:
        if not isinstance(step, MemoryStep):
            return None
        sites = {id: site for id, site in self._sites.of.get(step, {}).items() if site.space is Space.GLOBAL}

        def admit(group: Group) -> None:
            for access in accesses(step, group):
                site = sites.get(access.storage.buffer.id)
                if not site or (step.writes and not access.storage.bytes.flags.writeable):
                    continue
                if step.writes and site.extent.is_read:
                    self.undo.keep(access)
                if self.sharing[site.extent].add(site, access, group.batch) and site.kind is Kind.WRITE:
                    check_lanes(site, access, group, self._ledger)

        return admit if sites else None


class Sharing:
    """Of one extent, for a whole launch."""

    def __init__(self, extent: Extent, launch: Launch) -> None:
        geometry, dwords = launch.geometry, extent.size // DWORD + 1
        wave_bits = geometry.waves.bit_length()
        owner_bits = (geometry.workgroups + 1).bit_length() + wave_bits
        dtype = np.dtype(np.uint32 if owner_bits + FLAG_BITS <= 32 else np.uint64)
        self._owners = _Owners(wave_bits, (1 << wave_bits) - 1, (1 << min(owner_bits, 63 - FLAG_BITS)) - 1)
        is_part = len(launch.workgroups) < geometry.workgroups
        self.states = untouched(dwords * dtype.itemsize).view(dtype) if is_part else np.zeros(dwords, dtype)
        self._lock = Lock()
        self.is_shared = False  # somewhere
        self.is_rewritten = False  # likewise

    def add(self, site: AccessSite, access: Access, batch: Batch) -> bool:
        """Says whether it writes a byte that has been written before."""
        where = plain(access.offsets), plain(access.active), access.size, site.start
        touch = _Touch(int(site.kind), *where, batch.workgroups, *batch.shape[1:])
        with self._lock:
            shares, rewrites = _touch(touch, self._owners, self.states)
            self.is_shared |= shares
            self.is_rewritten |= rewrites
        return rewrites

    def shared(self, offsets: Array) -> tuple[Array, Array]:
        """Whether waves share each of those bytes, and whether workgroups may."""
        states = self.states.take(offsets // DWORD, mode="clip")
        is_shared = states & _SHARED != 0
        return is_shared, is_shared & (states >> FLAG_BITS == self._owners.anyone)

    def covers(self, other: Sharing) -> bool:
        """Whether all that another run shares or rewrites, this one does too."""
        if other.is_rewritten and not self.is_rewritten:
            return False
        for start in range(0, len(self.states) if other.is_shared else 0, _DWORDS_AT_ONCE):
            offsets = DWORD * (start + np.flatnonzero(other.states[start : start + _DWORDS_AT_ONCE] & _SHARED))
            if any((theirs & ~ours).any() for ours, theirs in zip(self.shared(offsets), other.shared(offsets))):
                return False
        return True

    def is_all_written(self, start: int, stop: int) -> bool:
        """Of all the dwords that hold those bytes."""
        return bool(np.bitwise_and.reduce(self.states[start // DWORD : -(-stop // DWORD)]) & WRITTEN == WRITTEN)

    def written(self, start: int, stop: int) -> Array:
        """Whether each of those bytes was written."""
        states = self.states[start // DWORD : -(-stop // DWORD)].astype(np.uint8)
        written = np.unpackbits(states[:, None], axis=1, count=DWORD, bitorder="little").view(bool)
        return written.ravel()[start % DWORD :][: stop - start]


@inline
def _conflicts(kind: int, touched: int, state: np.int64) -> bool:
    """Whether an access to some bytes of a dword needs an order with what others have done to it."""
    overlaps = state & touched != 0 and (kind < ATOMIC_WRITE or state & STORED != 0)
    if kind == WRITE:
        return bool(overlaps or state & (LOADED | POLLED) != 0)
    return bool(overlaps or (kind == ATOMIC_WRITE and state & LOADED != 0))


@kernel
def _touch(touch: _Touch, owners: _Owners, states: Array) -> tuple[bool, bool]:
    """Says whether any dword is shared, and whether any byte is written again."""
    kind, offsets, active, runs = touch.kind, touch.offsets, touch.active, touch.offsets.shape[3]
    written = WRITTEN if kind in (WRITE, ATOMIC_WRITE) else 0
    flag = STORED * (kind == WRITE) | LOADED * (kind == READ) | POLLED * (kind == ATOMIC_READ)
    offsets_per_lane = runs * (offsets.shape[2] > 1)
    active_per_lane, active_per_run = active.shape[3] * (active.shape[2] > 1), active.shape[3] > 1
    shares, rewritten = False, 0
    for row in range(len(touch.workgroups)):
        for wave in range(touch.waves):
            me = touch.workgroups[row] + 1 << owners.wave_bits | wave
            at = offsets[row * (offsets.shape[0] > 1), wave * (offsets.shape[1] > 1)].ravel()
            wanted = active[row * (active.shape[0] > 1), wave * (active.shape[1] > 1)].ravel()
            for lane in range(touch.lanes):
                for run in range(runs):
                    if not wanted[np.uint64(lane * active_per_lane + run * active_per_run)]:
                        continue
                    first = touch.start + at[np.uint64(lane * offsets_per_lane + run)]
                    dword, ahead = first >> 2, (first & 3) + touch.size
                    touched = WRITTEN << (first & 3) & WRITTEN
                    while ahead > 0:
                        if ahead < DWORD:
                            touched &= (1 << ahead) - 1
                        state, owner = np.int64(states[np.uint64(dword)]), me
                        if state and state >> FLAG_BITS != me:
                            is_mate = (state >> FLAG_BITS ^ me) >> owners.wave_bits == 0
                            owner = me | owners.any_wave if is_mate else owners.anyone
                            if _conflicts(kind, touched, state):
                                state, shares = state | _SHARED, True
                        rewritten |= state & touched & written
                        flags = state & (1 << FLAG_BITS) - 1 | flag | touched & written
                        states[np.uint64(dword)] = owner << FLAG_BITS | flags
                        dword, ahead, touched = dword + 1, ahead - DWORD, WRITTEN
    return shares, rewritten != 0
