"""A quick proof that global memory has no race: no byte that one wave writes is touched by another.

Most kernels pass, at a fraction of the cost of keeping a history. For the others, the launch is begun again with one.
"""

from __future__ import annotations

from threading import Lock

import numpy as np

from simgpu.checks.races.history import plain
from simgpu.checks.races.sites import ATOMIC, READ, AccessSite, Extent, watched_extents
from simgpu.engine.access import Access, read
from simgpu.engine.batch import Group
from simgpu.engine.launch import Launch
from simgpu.engine.memory import accesses, stored_bytes
from simgpu.engine.observer import Action, Interruption, Observer
from simgpu.engine.tags import active_bytes
from simgpu.numerics.dtypes import Array
from simgpu.numerics.jit import kernel
from simgpu.program.buffers import Space
from simgpu.program.ssa import Step
from simgpu.program.steps import MemoryStep, Store

# Each dword has a state. From the top: the wave that has touched it; whether it was read; which bytes were written.
_BYTES, _WAS_READ, _OWNER = 0xF, 0x10, 5
_SEVERAL = (1 << 32 - _OWNER) - 1
_ALONE, _REWRITTEN, _MET = range(3)
_CHUNK = 1 << 20


class Contested(Interruption):
    """There may be a race, and only a history can tell."""


class Screen(Observer):
    def start(self, launch: Launch) -> None:
        geometry = launch.geometry
        extents = watched_extents(launch, launch.reached, [Space.GLOBAL])
        sites = [site for extent in extents for site in extent.sites]
        self.ownerships: list[Owners] = []
        # Atomics are meant to be shared; and for a few workgroups on a huge buffer, a history is the sparser.
        is_part = len(launch.workgroups) < geometry.workgroups
        if is_part or geometry.workgroups * geometry.waves >= _SEVERAL or any(site.kind == ATOMIC for site in sites):
            raise Contested
        self.ownerships = [Owners(extent, launch) for extent in extents]
        owners = dict(zip(extents, self.ownerships))
        self._sites = {(site.step, site.buffer): (site, owners[site.extent]) for site in sites}
        self._steps = {site.step for site in sites}

    def before(self, step: Step) -> Action | None:
        if not isinstance(step, MemoryStep) or step not in self._steps:
            return None

        def admit(group: Group) -> None:
            rewriting = group.batch.state[self] = []
            for access in accesses(step, group):
                site, owners = self._sites.get((step, access.storage.buffer), (None, None))
                if site and owners and owners.admit(site, access, group):
                    rewriting.append(access)

        return admit

    def after(self, step: Step) -> Action | None:
        if not isinstance(step, Store) or step not in self._steps:
            return None

        def confirm(group: Group) -> None:
            """If a lane's bytes are not there, another lane of the same store gave them different values."""
            for access in group.batch.state.pop(self):
                storage, offsets = access.storage, access.offsets.view(np.uint64)
                there, _ = read(storage, offsets, access.size, group.batch.shape, 0, storage.buffer.size)
                if ((there != stored_bytes(step, group)) & active_bytes(access)).any():
                    raise Contested

        return confirm

    def undo(self) -> None:
        for owners in self.ownerships:
            owners.undo()


class Owners:
    """Of one extent, for a whole launch. Its arrays cost only the pages that are touched."""

    def __init__(self, extent: Extent, launch: Launch) -> None:
        self.extent, self._launch = extent, launch
        self._states = np.zeros(extent.size // 4 + 1, np.uint32)
        # What the kernel never reads need not be put back: it will all be written again.
        self._overwritten = np.empty(extent.size * any(site.kind == READ for site in extent.sites), np.uint8)
        self._lock = Lock()

    def admit(self, site: AccessSite, access: Access, group: Group) -> bool:
        """Called before the step runs. Says whether it writes a byte that its own wave has written, or is writing."""
        batch, memory = group.batch, access.storage.bytes[0]
        writes = site.kind != READ
        if writes and not memory.flags.writeable:
            return False  # the engine is about to refuse it
        where = (plain(access.offsets), plain(access.active), access.size, site.start, batch.workgroups)
        kept = (memory, self._overwritten) if writes else (self._overwritten[:0],) * 2
        with self._lock:
            outcome = _claim(*where, *batch.shape[1:], writes, self._states, *kept)
        if outcome == _MET:
            raise Contested
        return outcome == _REWRITTEN

    def written(self, start: int, stop: int) -> Array:
        """Whether each of those bytes was written."""
        states = self._states[start // 4 : -(-stop // 4)].astype(np.uint8)
        written = np.unpackbits(states[:, None], axis=1, count=4, bitorder="little").view(bool)
        return written.ravel()[start % 4 :][: stop - start]

    def undo(self) -> None:
        for buffer, start in self.extent.starts.items() if self._overwritten.size else ():
            memory = self._launch.memory.storages[buffer.id].bytes[0]
            for first in range(0, buffer.size if memory.flags.writeable else 0, _CHUNK):
                low, high = start + first, start + min(first + _CHUNK, buffer.size)
                np.copyto(memory[first : first + _CHUNK], self._overwritten[low:high], where=self.written(low, high))


@kernel
def _claim(
    offsets: Array,
    active: Array,
    size: int,
    start: int,
    workgroups: Array,
    waves: int,
    lanes: int,
    writes: bool,
    states: Array,
    memory: Array,
    overwritten: Array,
) -> int:
    outcome, runs = _ALONE, offsets.shape[3]
    offsets_per_lane = runs * (offsets.shape[2] > 1)
    active_per_lane, active_per_run = active.shape[3] * (active.shape[2] > 1), active.shape[3] > 1
    for row in range(len(workgroups)):
        for wave in range(waves):
            me = 1 + workgroups[row] * waves + wave
            at = offsets[row * (offsets.shape[0] > 1), wave * (offsets.shape[1] > 1)].ravel()
            wanted = active[row * (active.shape[0] > 1), wave * (active.shape[1] > 1)].ravel()
            for lane in range(lanes):
                for run in range(runs):
                    if not wanted[np.uint64(lane * active_per_lane + run * active_per_run)]:
                        continue
                    first = start + at[np.uint64(lane * offsets_per_lane + run)]
                    dword, ahead = first >> 2, (first & 3) + size
                    touched = _BYTES << (first & 3) & _BYTES
                    while ahead > 0:
                        if ahead < 4:
                            touched &= (1 << ahead) - 1
                        state, owner = np.int64(states[np.uint64(dword)]), me
                        if state and state >> _OWNER != me:
                            if state & (touched | _WAS_READ * writes):
                                return _MET
                            owner = _SEVERAL
                        if writes and state & touched:
                            outcome = _REWRITTEN
                        for byte in range(4 if overwritten.size else 0):
                            if (touched & ~state) >> byte & 1:
                                overwritten[np.uint64(4 * dword + byte)] = memory[np.uint64(4 * dword + byte - start)]
                        state = state & (_WAS_READ | _BYTES) | (touched if writes else _WAS_READ)
                        states[np.uint64(dword)] = owner << _OWNER | state
                        dword, ahead, touched = dword + 1, ahead - 4, _BYTES
    return outcome
