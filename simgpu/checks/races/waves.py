"""Races among the waves of each workgroup of a batch."""

from typing import NamedTuple

import numpy as np

from simgpu.checks.races import wording
from simgpu.checks.races.clocks import PROMISED, Channel, Clocks
from simgpu.checks.races.history import History
from simgpu.checks.races.loops import FAULT, LANE_BITS, NOTE
from simgpu.checks.races.sites import READ, AccessSite, Extent
from simgpu.checks.races.surplus import Surplus
from simgpu.engine.access import Access
from simgpu.engine.batch import Batch, Group
from simgpu.engine.memory import stored_bytes
from simgpu.errors import Finding, Site
from simgpu.numerics.dtypes import Array
from simgpu.program.buffers import Space
from simgpu.program.steps import Load, Store


class _Issued(NamedTuple):
    site: AccessSite
    trips: list[Array]  # of the loops around it


class Watch:
    def __init__(self, batch: Batch, clocks: Clocks, surplus: Surplus) -> None:
        self.clocks = clocks
        self.surplus = surplus
        self.running = batch.present  # the lanes that have not ended
        self.histories: dict[Extent, History] = {}
        self._issued: dict[int, _Issued] = {}  # by the access's number
        self._conflicts = np.zeros((*batch.shape, 4), np.int64)

    def record(self, site: AccessSite, access: Access, group: Group, channel: int) -> None:
        """Called before the step runs."""
        step, clocks = site.step, self.clocks
        if step.writes and not access.storage.bytes.flags.writeable:
            return  # the engine is about to refuse it
        if site.extent not in self.histories:
            self.histories[site.extent] = History(site.extent, group.batch.shape)
        clocks.issue(channel)
        self._issued[clocks.now] = _Issued(site, [group.trips(loop) for loop in step.block.loops])
        if step.writes:
            self.surplus.wrote(step, access, clocks.now)
        data = stored_bytes(step, group) if isinstance(step, Store) else None
        through_cache = clocks.has_caches and isinstance(step, Load) and site.buffer.space is Space.GLOBAL
        told = clocks.acquired if through_cache else clocks.told
        if self.histories[site.extent].add(site, access, data, clocks, told, self._conflicts):
            self._report(site, group)
            self._conflicts.fill(0)

    def _report(self, site: AccessSite, group: Group) -> None:
        """A race is filed under the line of its write: the later, if both are."""
        lanes = np.argwhere(self._conflicts[..., 0])
        verdicts, stamps, others, _ = self._conflicts[tuple(lanes.T)].T
        earlier = stamps >> LANE_BITS
        verdicts = np.where(self._locked(lanes[:, 0], lanes[:, 1], others, earlier), NOTE, verdicts)
        numbers, inverse = np.unique(earlier, return_inverse=True)
        lines = np.array([(self._issued[n].site if site.kind == READ else site).line for n in numbers])[inverse]
        launch = group.batch.launch
        in_place = np.array([(self._issued[n].site.step, site.step) in self.surplus.updates for n in numbers])[inverse]
        held = in_place & (verdicts == FAULT)
        # What is held back is judged workgroup by workgroup, so that the outcome does not depend on the batch.
        keys = np.ravel_multi_index(
            (lines, verdicts, held * (lanes[:, 0] + 1)), (lines.max() + 1, FAULT + 1, len(self._conflicts) + 1)
        )
        firsts, counts = np.unique(keys, return_index=True, return_counts=True)[1:]
        for first, count in zip(firsts, counts):
            (workgroup, wave, lane), is_note = lanes[first].tolist(), verdicts[first] != FAULT
            finding = self._finding(site, group, (workgroup, wave, lane), is_note, int(count))
            if held[first]:
                these = keys == keys[first]
                self.surplus.hold(finding, lanes[these, 0], others[these], earlier[these])
            else:
                (launch.notes if is_note else launch.findings).add(finding)

    def _locked(self, workgroups: Array, waves: Array, others: Array, earlier: Array) -> Array:
        marks = self.clocks.milestones
        rows = workgroups % len(marks.published)
        return (
            (waves != others) & (earlier <= marks.published[rows, others]) & (earlier < marks.subscribed[rows, waves])
        )

    def _finding(
        self, site: AccessSite, group: Group, thread: tuple[int, int, int], is_note: bool, count: int
    ) -> Finding:
        workgroup, wave, lane = thread
        _, stamp, other, address = map(int, self._conflicts[thread])
        number, other_lane = divmod(stamp, 1 << LANE_BITS)
        other_site, trips = self._issued[number]
        later = wording.Party(site, f"wave {wave}", Site(site.line, group.who(site.step, *thread)))
        place = Site(other_site.line, group.who(other_site.step, workgroup, other, other_lane, trips))
        earlier = wording.Party(other_site, f"wave {other}", place)
        if other != wave:
            message = wording.between_waves(later, earlier, address)
            advice = self._advice(site, workgroup, wave, other, number, is_note)
        elif number == self.clocks.now:
            message, advice = wording.between_lanes(site, (lane, other_lane), address)
        else:
            message, advice = wording.within_wave(later, earlier, address)
        places = (earlier.place, later.place) if site.kind == READ else (later.place, earlier.place)
        return Finding("race", places[0].line, message, count, int(group.batch.workgroups[workgroup]), places, advice)

    def _advice(self, site: AccessSite, workgroup: int, wave: int, other: int, number: int, is_note: bool) -> str:
        row, earlier = workgroup % len(self.clocks.told), self._issued[number].site
        told, barrier = self.clocks.told[row, wave, other], int(self.clocks.milestones.barrier_line[row, wave])
        if self._locked(*map(np.array, (workgroup, wave, other, number))):
            return wording.NOT_FOLLOWED
        if number > told[PROMISED, Channel.ISSUED]:
            return wording.no_barrier(site, earlier)
        if number <= told[PROMISED, earlier.channel]:
            return wording.not_acquired(barrier)
        return wording.not_waited_for(earlier, barrier, is_note)
