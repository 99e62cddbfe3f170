"""Keeps a trial on other inputs to the accesses that the launch itself makes.

Other integers may not be valid ones: a permutation stops being one, and rows of a sparse matrix come to overlap.
The races that this causes are not the kernel's fault. One between two accesses of the real launch is.
"""

from collections.abc import Collection
from dataclasses import replace
from functools import cached_property, partial

import numpy as np

from simgpu.checks.races.sites import AccessSite, Extent
from simgpu.engine.access import Access
from simgpu.engine.batch import Batch, Group
from simgpu.engine.memory import accesses
from simgpu.engine.observer import Action, Interruption, Observer
from simgpu.numerics.dtypes import Array
from simgpu.program.ssa import Step
from simgpu.program.steps import Branch, MemoryStep

_SCATTER = 0x9E3779B97F4A7C15  # odd, so that offsets and threads get keys of their own
_LEEWAY, _LEAST_BRANCHES = 4, 256  # a trial may take so many times the launch's branches, and so many more


class Footprint(Observer):
    """It watches a rerun on the launch's own inputs."""

    def __init__(self, extents: Collection[Extent]) -> None:
        self._keys: dict[AccessSite, list[Array]] = {site: [] for extent in extents for site in extent.sites}
        self._branches = 0

    def before(self, step: Step) -> Action | None:
        if isinstance(step, Branch):
            return self._count
        sites = {site.buffer.id: site for site in self._keys if site.step is step}
        return partial(self._record, step, sites) if sites and isinstance(step, MemoryStep) else None

    def narrowed(self, site: AccessSite, access: Access, batch: Batch) -> Access:
        """To the lanes that touched the same place at that site in the launch."""
        keys, known = _keys(access, batch), self._sorted.get(site)
        is_known = (
            np.zeros(keys.shape, bool) if known is None else known.take(known.searchsorted(keys), mode="clip") == keys
        )
        return replace(access, active=access.active & is_known)

    def limit(self) -> Observer:
        """Ends a trial whose loops run far longer than the launch's."""
        return _Limit(_LEEWAY * self._branches + _LEAST_BRANCHES)

    @cached_property
    def _sorted(self) -> dict[AccessSite, Array]:
        return {site: np.unique(np.concatenate(keys)) for site, keys in self._keys.items() if keys}

    def _count(self, group: Group) -> None:
        self._branches += 1

    def _record(self, step: MemoryStep, sites: dict[int, AccessSite], group: Group) -> None:
        for access in accesses(step, group):
            if (site := sites.get(access.storage.buffer.id)) and access.active.any():
                keys, seen = _keys(access, group.batch), self._keys[site]
                keys = keys[np.broadcast_to(access.active, keys.shape)]
                if not seen or not np.array_equal(keys, seen[-1]):  # a loop often comes back to the same places
                    seen.append(keys)


class _Limit(Observer):
    kinds = (Branch,)

    def __init__(self, branches: int) -> None:
        self._left = branches

    def before(self, step: Step) -> Action | None:
        return self._count if isinstance(step, Branch) else None

    def _count(self, group: Group) -> None:
        self._left -= 1
        if self._left < 0:
            raise Interruption


def _keys(access: Access, batch: Batch) -> Array:
    """`[workgroup, wave, lane, run]`."""
    _, waves, lanes = batch.shape
    threads = batch.workgroups.reshape(-1, 1, 1, 1) * waves * lanes + np.arange(waves * lanes).reshape(waves, lanes, 1)
    return threads.astype(np.uint64) * np.uint64(_SCATTER) + access.offsets.view(np.uint64)
