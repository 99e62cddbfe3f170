"""A volatile store works as an atomic if it sets a flag, which is an address that some wave polls.

One buffer may hold both flags and data, as all of LDS does in machine code. So only a run can tell them apart.
Machine code has no mark for an atomic load of LDS either, so one that reads nothing but flags is taken for one.
"""

import numpy as np

from simgpu.checks.races.influence import Influence
from simgpu.checks.races.rerun import Rerun
from simgpu.checks.races.sites import AccessSite, Kind
from simgpu.engine.batch import Group
from simgpu.engine.memory import accesses
from simgpu.engine.observer import Action, Observer
from simgpu.numerics.dtypes import Array
from simgpu.program.buffers import Space
from simgpu.program.ordering import Scope
from simgpu.program.ssa import Step
from simgpu.program.steps import MemoryStep


def find_flag_accesses(rerun: Rerun) -> bool:
    """Makes their sites atomic, and says whether there are any. So is a store that only another order may run."""
    polls = rerun.launch.program.analysis(Influence).polls
    asking = [site for step in polls for site in rerun.sites.of.get(step, {}).values()]
    extents = dict.fromkeys(site.extent for site in asking)
    stores = [site for extent in extents for site in extent.sites if site.kind is Kind.WRITE and site.step.volatile]
    loads = [site for extent in extents for site in extent.sites if site.kind is Kind.READ and _is_unmarkable(site)]
    if not (stores or loads):
        return False
    rerun([touched := _Touched([*asking, *stores, *loads], rerun.launch.geometry.workgroups)])
    polled = {extent: touched.by([site for site in asking if site.extent is extent]) for extent in extents}

    def sets_flag(store: AccessSite) -> bool:
        (stored, writers), (asked, askers) = touched.by([store]), polled[store.extent]
        is_flag = np.isin(stored, asked)
        if store.step.scope is Scope.AGENT or store.space is Space.LDS or not is_flag.any():
            return bool(is_flag.any()) or not len(stored)
        # It reaches only its own workgroup.
        first, last = (asked.searchsorted(stored[is_flag], side) for side in ("left", "right"))
        return bool(((askers[first] == writers[is_flag]) & (last - first == 1)).all())

    def reads_flags(load: AccessSite) -> bool:
        return bool(np.isin(touched.by([load])[0], polled[load.extent][0]).all())

    found = [*filter(sets_flag, stores), *filter(reads_flags, loads)]
    for site in found:
        site.count_as(Kind.ATOMIC_READ if site.only_reads else Kind.ATOMIC_WRITE)
    return bool(found)


def _is_unmarkable(load: AccessSite) -> bool:
    return load.space is Space.LDS and load.is_instruction


class _Touched(Observer):
    def __init__(self, sites: list[AccessSite], workgroups: int) -> None:
        self._workgroups = workgroups
        self._keys: dict[AccessSite, list[Array]] = {site: [] for site in sites}  # each of an offset and a workgroup
        self._sites: dict[Step, dict[int, AccessSite]] = {}  # by buffer id
        for site in sites:
            self._sites.setdefault(site.step, {})[site.buffer.id] = site

    def by(self, sites: list[AccessSite]) -> tuple[Array, Array]:
        """The offsets of the bytes, ascending, and a workgroup that touched each."""
        keys = np.unique(
            np.concatenate([np.zeros(0, np.int64), *(each for site in sites for each in self._keys[site])])
        )
        return np.divmod(keys, self._workgroups)

    def before(self, step: Step) -> Action | None:
        sites = self._sites.get(step, {})

        def note(group: Group) -> None:
            assert isinstance(step, MemoryStep)
            for access in accesses(step, group):
                if site := sites.get(access.storage.buffer.id):
                    workgroups = group.batch.workgroups.reshape(-1, 1, 1, 1) if site.space is Space.GLOBAL else 0
                    keys = (access.offsets + site.start) * self._workgroups + workgroups
                    keys, active = np.broadcast_arrays(keys, access.active)
                    starts = np.unique(keys[active])
                    self._keys[site].append((starts[:, None] + self._workgroups * np.arange(access.size)).ravel())

        return note if sites else None
