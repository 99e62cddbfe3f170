"""The compiled loops of `shadow`, and the records that they work on."""

from typing import Any, NamedTuple

import numpy as np

from simgpu.checks.races.ledger import FAULT, IF_IT_MATTERS, NOTE, ORDERED
from simgpu.checks.races.sites import ATOMIC_READ, ATOMIC_WRITE, CONFLICTS, READS, WRITE
from simgpu.checks.waits.progress import EMITTED, PROMISED
from simgpu.engine.pages import Buckets, allot_slot
from simgpu.numerics.dtypes import Array
from simgpu.numerics.jit import inline, kernel

PAGE = 128  # bytes

# An access as a cell remembers it. Number 0 is none. `who` is a lane in `Cells.last`, a wave in `Cells.changed`.
STAMP = np.dtype([("number", np.uint32), ("stream", np.uint16), ("who", np.uint8), ("is_heeded", bool)])
VISIT = np.dtype(
    [
        ("offset", np.int64),  # of the cell, in the extent
        ("row", np.uint32),
        ("wave", np.uint8),
        ("is_outvoted", bool),  # in a store: a later lane of its wave writes the same cell
        ("lane", np.uint16),
        ("slot", np.uint32),  # of the cell's page
        ("cell", np.uint16),  # within the page
        ("grain", np.uint16),  # likewise
        ("byte", np.uint32),  # within the lane's value
        ("previous", np.int32),  # in a store: the last visit to the same cell by an earlier wave, or -1
    ]
)
# The worst that a visit meets: a verdict, and the other access.
CONFLICT = np.dtype([("number", np.uint32), ("verdict", np.uint8), ("wave", np.uint8), ("lane", np.uint16)])
# Lanes of one workgroup that conflict alike: with one access, and with one verdict. `visit` is the first one's.
TALLY = np.dtype([(name, np.uint32) for name in ("workgroup", "number", "verdict", "lanes", "visit")])


class Layout(NamedTuple):
    rows: int
    waves: int
    lanes: int
    pages: int  # in a row
    cell_size: int
    grain_size: int


class Cells(NamedTuple):
    last: Array  # [slot, cell, kind, wave] of `STAMP`: each wave's last access of each kind
    changed: Array  # [slot, copy, grain] of `STAMP`: the last write that changed the grain


class Disorder(NamedTuple):
    """How an access stands to those that do not happen before it. At first all is zero."""

    conflicts: Array  # [copy, visit] of `CONFLICT`
    readers: Array  # [visit]: a bit for each wave whose read of the cell is in a race
    excused: Array  # [workgroup]: whether some conflict was harmless only because values were equal


class Event(NamedTuple):
    """The access that is being added."""

    kind: int
    number: int
    stream: int
    is_heeded: bool
    start: int  # of its buffer, in the extent


@inline
def _by_wave(array: Array, row: int, wave: int) -> Array:
    """`array[row, wave]`, where either axis may be uniform."""
    return array[row if array.shape[0] > 1 else 0, wave if array.shape[1] > 1 else 0]


@kernel
def locate(offsets: Array, active: Array, size: int, layout: Layout, table: Buckets, visits: Array) -> None:
    """Lists the visits of an access, and finds or allots a page for each."""
    count, cell_bits, grain_bits = 0, int(np.log2(layout.cell_size)), int(np.log2(layout.grain_size))
    for row in range(layout.rows):
        page, slot = -1, 0
        for wave in range(layout.waves):
            starts, wanted = _by_wave(offsets, row, wave), _by_wave(active, row, wave)
            for lane in range(layout.lanes):
                for run in range(starts.shape[1]):
                    if not wanted[lane if wanted.shape[0] > 1 else 0, run if wanted.shape[1] > 1 else 0]:
                        continue
                    offset = start = starts[lane if starts.shape[0] > 1 else 0, run]
                    while offset < start + size:
                        if offset // PAGE != page:
                            page = offset // PAGE
                            slot = allot_slot(table, row * layout.pages + page)
                        visit = visits[count]
                        visit.offset, visit.row, visit.wave, visit.lane = offset, row, wave, lane
                        visit.slot, within = slot, offset % PAGE
                        visit.cell, visit.grain = within >> cell_bits, within >> grain_bits
                        visit.byte, visit.previous, visit.is_outvoted = run * size + offset - start, -1, False
                        offset, count = offset + layout.cell_size, count + 1


@kernel
def link_rewrites(visits: Array, scratch: Array) -> bool:
    """Fills in `previous` and `is_outvoted`, and says whether any wave comes to a cell twice."""
    twice = False
    for index in range(len(visits)):
        visit = visits[index]
        visit.previous = scratch[visit.slot, visit.cell] - 1
        scratch[visit.slot, visit.cell] = index + 1
        if visit.previous >= 0 and visits[visit.previous].wave == visit.wave:
            loser = visits[visit.previous]
            loser.is_outvoted, visit.previous, twice = True, loser.previous, True
    for index in range(len(visits)):
        scratch[visits[index].slot, visits[index].cell] = 0
    return twice


@kernel
def mark_changes(
    visits: Array, event: Event, cells: Cells, data: Array, memory: Array, starts_known: bool, alters: Array
) -> None:
    """Finds the visits of a store that alter their cells, and stamps those cells as changed."""
    changed, new, old, size = cells.changed, data.ravel(), memory.ravel(), np.uint64(PAGE // cells.last.shape[1])
    per_row = data.strides[0] * (data.shape[0] > 1)
    per_wave, per_lane = data.strides[1] * (data.shape[1] > 1), data.strides[2] * (data.shape[2] > 1)
    sources, targets = np.empty(len(visits), np.uint64), np.empty(len(visits), np.uint64)  # in `new` and in `old`
    for index in range(len(visits)):
        visit = visits[index]
        sources[index] = visit.row * per_row + visit.wave * per_wave + visit.lane * per_lane + visit.byte
        targets[index] = visit.row * memory.shape[1] * (len(memory) > 1) + visit.offset - event.start
    for copy in range(changed.shape[1]):
        in_new, in_old = np.uint64(copy * per_row), np.uint64(copy * memory.shape[1])
        for index in range(len(visits)):
            visit, source, same = visits[index], in_new + sources[index], np.uint64(0)
            change = changed[visit.slot, copy, visit.grain]
            if visit.is_outvoted:
                same = size
            elif visit.previous >= 0:
                while same < size and new[in_new + sources[visit.previous] + same] == new[source + same]:
                    same += np.uint64(1)
            elif change.number or starts_known:
                while same < size and old[in_old + targets[index] + same] == new[source + same]:
                    same += np.uint64(1)
            alters[copy, index] = same < size
            if same < size:
                change.number, change.stream, change.who = event.number, event.stream, visit.wave


@inline
def _order(clocks: Array, visit: Any, wave: int, stamp: Any) -> int:
    """How an earlier access by `wave` stands to a visit."""
    row = visit.row if len(clocks) > 1 else np.uint32(0)
    if stamp.number <= clocks[row, visit.wave, wave, PROMISED, stamp.stream]:
        return ORDERED
    return NOTE if stamp.number <= clocks[row, visit.wave, wave, EMITTED, stamp.stream] else FAULT


@inline
def _has_seen(last: Array, visit: Any, wave: int, atomic: Any) -> bool:
    """Whether the visiting wave has heeded an atomic of its own on the cell, that came after this one by `wave`."""
    seen = False
    for kind in range(ATOMIC_WRITE, min(ATOMIC_READ + 1, last.shape[2])):
        own = last[visit.slot, visit.cell, kind, visit.wave]
        seen |= own.is_heeded and (own.number, np.int64(visit.wave)) > (atomic.number, wave)
    return seen


@inline
def _best_order(last: Array, clocks: Array, visit: Any, change: Any) -> int:
    """All writes since a cell changed gave it the same value, so a read need follow only one of them."""
    best = _order(clocks, visit, change.who, change)
    for wave in range(last.shape[3]):
        write = last[visit.slot, visit.cell, WRITE, wave]
        if write.number >= change.number:
            best = min(best, _order(clocks, visit, wave, write))
    return best


@kernel
def compare(visits: Array, event: Event, cells: Cells, clocks: Array, alters: Array, disorder: Disorder) -> bool:
    """Holds each visit against the last accesses to its cell, then stamps the cell. True if any is out of order."""
    (last, changed), (conflicts, readers, excused), found = cells, disorder, False
    for index in range(len(visits)):
        visit = visits[index]
        for kind in range(last.shape[2]):
            for wave in range(last.shape[3] if CONFLICTS[event.kind, kind] else 0):
                earlier = last[visit.slot, visit.cell, kind, wave]
                if not earlier.number or (earlier.number == event.number and wave == visit.wave):
                    continue
                order = _order(clocks, visit, wave, earlier)
                if order == ORDERED or (
                    kind >= ATOMIC_WRITE and event.kind == WRITE and _has_seen(last, visit, wave, earlier)
                ):
                    continue
                found = True
                for copy in range(changed.shape[1]):
                    change, verdict = changed[visit.slot, copy, visit.grain], order
                    if earlier.number >= change.number and kind != ATOMIC_WRITE:  # it met the value that is there now
                        if READS[event.kind]:
                            verdict = min(order, _best_order(last, clocks, visit, change))
                        elif not alters[copy, index]:
                            verdict = ORDERED
                        excused[visit.row + copy] |= verdict < order
                    conflict = conflicts[copy, index]
                    if verdict == FAULT and (READS[event.kind] or READS[kind]):
                        verdict = IF_IT_MATTERS
                        readers[index] |= 1 << (wave if READS[kind] else np.int64(visit.wave))
                    if verdict > conflict.verdict:
                        conflict.verdict, conflict.number = verdict, earlier.number
                        conflict.wave, conflict.lane = wave, earlier.who
        own = last[visit.slot, visit.cell, event.kind, visit.wave]
        own.number, own.stream, own.who, own.is_heeded = event.number, event.stream, visit.lane, event.is_heeded
    return found


@kernel
def tally(visits: Array, conflicts: Array, tallies: Array) -> int:
    """Counts each lane once, for the worst that it meets. Says how many tallies that takes."""
    count = 0
    for copy in range(len(conflicts)):
        worst, first_of_row = 0, count
        for index in range(len(visits)):
            visit, following = visits[index], visits[min(index + 1, len(visits) - 1)]
            if conflicts[copy, index].verdict > conflicts[copy, worst].verdict:
                worst = index
            is_same_lane = following.lane == visit.lane and following.wave == visit.wave and following.row == visit.row
            if is_same_lane and index + 1 < len(visits):
                continue
            conflict, at = conflicts[copy, worst], first_of_row
            if conflict.verdict:
                while at < count and (tallies[at].number != conflict.number or tallies[at].verdict != conflict.verdict):
                    at += 1
                alike = tallies[at]
                if at == count:
                    alike.workgroup, alike.number, alike.verdict = visit.row + copy, conflict.number, conflict.verdict
                    alike.lanes, alike.visit, count = 0, worst, count + 1
                alike.lanes += 1
            worst, first_of_row = index + 1, first_of_row if following.row == visit.row else count
    return count
