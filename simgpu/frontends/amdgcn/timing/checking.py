"""Settles the marks of lifted code: what can be proved is, and steps are built for the rest."""

from collections.abc import Mapping, Sequence

from simgpu.frontends.amdgcn.lifter import Lifter
from simgpu.frontends.amdgcn.timing.hazards import find_hazards
from simgpu.frontends.amdgcn.timing.marks import Mark
from simgpu.frontends.amdgcn.timing.pending import Entry, Pending, pending_at_entries
from simgpu.frontends.amdgcn.timing.tracking import cure, target_of, track
from simgpu.program.ssa import BasicBlock, Step
from simgpu.program.steps import Notice
from simgpu.program.timing import PendingLoad


def check_timing(
    build: Lifter, blocks: Sequence[BasicBlock], llvm_version: int | None = None, last: BasicBlock | None = None
) -> Mapping[Entry, int]:
    """Of blocks in reverse postorder. Gives the loads that may be pending after `last`, as `Pending.newer` does."""
    entries, suspected = pending_at_entries(blocks, build.target)
    build.hazards += find_hazards(build, blocks, llvm_version)
    if build.traced:
        _list_pending(build, entries)
    left = entries[last].copy() if last else Pending(build.target, {})
    for step in last.steps if last else ():
        left.follow(step)
    if suspected:
        track(build, blocks, entries, suspected)
    for block in blocks:
        block.steps = [step for step in block.steps if not _is_mark(step)]
    return left.newer


def _is_mark(step: Step) -> bool:
    return isinstance(step, Notice) and isinstance(step.event, Mark)


def _list_pending(build: Lifter, entries: Mapping[BasicBlock, Pending]) -> None:
    for block, start in entries.items():
        pending, listed, loads = start.copy(), None, tuple[PendingLoad, ...]()
        for step in block.steps:
            pending.follow(step)
            if _is_mark(step) and pending.newer:
                if listed is not pending.newer:
                    listed, loads = pending.newer, _listed(build, pending.newer)
                build.pending[step.location] = loads


def _listed(build: Lifter, newer: Mapping[Entry, int]) -> tuple[PendingLoad, ...]:
    needs: dict[Mark, list[tuple[Entry, int]]] = {}
    for entry, count in newer.items():
        needs.setdefault(entry.load, []).append((entry, count))
    return tuple(PendingLoad(load.location, target_of(build, load), cure(build, each)) for load, each in needs.items())
