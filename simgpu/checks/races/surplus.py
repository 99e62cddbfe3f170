"""Races whose read cannot matter.

Where a tile is smaller than the workgroup, Triton has the surplus waves load it too, and masks only their stores. In a
kernel that updates memory in place those loads race with the other waves' stores, to no effect.
"""

from dataclasses import replace

import numpy as np

from simgpu.checks.races.sites import READ, AccessSite
from simgpu.engine.access import Access
from simgpu.engine.batch import Batch
from simgpu.errors import Finding
from simgpu.numerics.dtypes import Array
from simgpu.program.buffers import Space
from simgpu.program.dataflow import flow
from simgpu.program.program import Program
from simgpu.program.ssa import Step, Terminator, Value
from simgpu.program.steps import MemoryStep, Pure, Store
from simgpu.program.values import values_in

_HARMLESS = "the reading wave stores none of it afterwards, so what it reads cannot matter"


def in_place_updates(program: Program, sites: list[AccessSite]) -> set[tuple[Step, Step]]:
    """Each global read, with a store that takes its value, unless the value decides any branch, address or mask."""
    reads = [site.step for site in sites if site.kind == READ and site.buffer.space is Space.GLOBAL]
    if not reads or any(buffer.space is Space.PRIVATE or buffer.scratch for buffer in program.buffers):
        return set()  # values are not followed through a wave's own memory
    seeds = {read.result: [read] for read in reads if read.result}
    labels = flow(program, seeds, lambda step: step.operands if isinstance(step, Pure) else ())
    steering = {read for step in program.steps for register in _steers(step) for read in labels.get(register, ())}
    stores = [site.step for site in sites if isinstance(site.step, Store)]
    return {(read, store) for store in stores for read in labels.get(store.values[0], set()) - steering}


def _steers(step: Step) -> tuple[Value, ...]:
    if isinstance(step, MemoryStep):
        return tuple(values_in((step.pointer, step.mask)))
    return step.operands if isinstance(step, Terminator) else ()


class Surplus:
    """Holds back a batch's races within such updates until it is known whether the readers went on to write."""

    def __init__(self, batch: Batch, updates: set[tuple[Step, Step]]) -> None:
        self.updates = updates
        self._takers = {store for _, store in updates}
        self._launch = batch.launch
        self._last_write = np.zeros(batch.shape[:2], np.int64)  # by workgroup and wave: the access's number
        self._held: list[tuple[Finding, Array, Array, Array]] = []

    def wrote(self, step: Step, access: Access, number: int) -> None:
        """A store that takes nothing from those reads does not count."""
        if step in self._takers or (self.updates and not isinstance(step, Store)):
            np.copyto(self._last_write, number, where=access.active.any(axis=(2, 3)))

    def hold(self, finding: Finding, workgroups: Array, readers: Array, numbers: Array) -> None:
        self._held.append((finding, workgroups, readers, numbers))

    def report(self) -> None:
        for finding, workgroups, readers, numbers in self._held:
            if (self._last_write[workgroups, readers] > numbers).any():
                self._launch.findings.add(finding)
            else:
                self._launch.notes.add(replace(finding, advice=_HARMLESS))
