"""The hot loop of the race check: notes an access in the history of each cell, and compares it with what is there."""

from typing import NamedTuple

import numpy as np

from simgpu.checks.races.clocks import EMITTED, HISTORY, NOW, PROMISED, Channel, Knowledge
from simgpu.checks.races.sites import ATOMIC, READ, WRITE
from simgpu.numerics.dtypes import Array
from simgpu.numerics.jit import inline, kernel

PAGE = 128  # bytes
LANE_BITS = 6  # a stamp is an access's number above its lane or, for a change, above its wave
ORDERED, NOTE, FAULT = 0, 1, 2

# What a workgroup has done to a cell.
WRITTEN = 1  # by a plain store
UPDATED = 2  # by an atomic
READ_FIRST = 4  # before any plain store
VARIED = 8  # its stores were of several values
_STALE = 16  # an atomic has changed it since the last store

_LDS, _ASYNC_TARGET = int(Channel.LDS), int(Channel.ASYNC_TARGET)
_COPY_TARGET = int(Channel.COPY_TARGET)


class Pages(NamedTuple):
    """The pages that a batch has touched, by row, in a hash table. Index 0 means none.

    A cell is a run of bytes that no access has split. A row stands for one workgroup or for several `copy`s.
    """

    used: Array  # how many pages, and how many blocks
    heads: Array  # [row, bucket]: a page
    following: Array  # [page]: the next in its bucket
    row: Array  # [page]
    number: Array  # [page]: its address / PAGE
    blocks: Array  # [page, wave]
    values: Array  # [page, copy, byte]: as last stored
    changed: Array  # [page, copy, cell]: the stamp of the last change
    flags: Array  # [page, cell]
    first: Array  # [page, kind, cell]: 1 + thread * sites + site, of the first access of each kind
    stamps: Array  # [block, kind, cell]: of the wave's last access of each kind


class Visit(NamedTuple):
    """One access by many lanes. An axis of length 1 stands for all."""

    offsets: Array  # [row, wave, lane, run]
    active: Array
    data: Array  # [workgroup, wave, lane, byte]: what a plain store writes
    memory: Array  # the buffer's bytes, if they are defined before they are written
    start: int  # of the buffer in its extent
    size: int  # of a run
    kind: int
    site: int
    sites: int
    now: int
    through_cache: bool  # it sees another wave's write only after an acquire


@inline
def _at(array: Array, axis: int, index: int) -> int:
    return index if array.shape[axis] > 1 else 0


@inline
def _page(pages: Pages, row: int, number: int) -> int:
    bucket = (number + (number >> 9) * 40503) & (pages.heads.shape[1] - 1)
    page = pages.heads[row, bucket]
    while page and pages.number[page] != number:
        page = pages.following[page]
    if not page:
        page = pages.used[0]
        pages.used[0] += 1
        pages.following[page], pages.row[page], pages.number[page] = pages.heads[row, bucket], row, number
        pages.heads[row, bucket] = page
    return page


@inline
def _verdict(known: Knowledge, visit: Visit, row: int, wave: int, other: int, earlier: int) -> int:
    """How far an earlier access by `other` is from preceding this one."""
    row = _at(known.passed, 0, row)
    channel, use, slot, worst = known.channels[earlier, 0], known.channels[earlier, 1], NOW, FAULT
    if other != wave:
        if visit.through_cache:
            acquired = known.acquired
            return (earlier > acquired[row, wave, other, PROMISED]) * (
                1 + (earlier > acquired[row, wave, other, EMITTED])
            )
        if known.arrived[row, other] >= known.passed[row, wave]:
            slot = known.passed[row, wave] % HISTORY
    elif channel != _ASYNC_TARGET or earlier == visit.now:  # all else in a wave is in order, but for copies
        mine = known.channels[visit.now, 0]
        if channel != _LDS or (mine != _COPY_TARGET and mine != _ASYNC_TARGET):
            return ORDERED
        worst = NOTE
    complete = known.complete
    if earlier <= max(complete[slot, row, other, PROMISED, channel], complete[slot, row, other, PROMISED, use]):
        return ORDERED
    return worst - (
        earlier <= max(complete[slot, row, other, EMITTED, channel], complete[slot, row, other, EMITTED, use])
    )


@inline
def _store(pages: Pages, visit: Visit, workgroup: int, wave: int, lane: int, byte: int, page: int, at: int) -> bool:
    """Keeps a cell's new bytes; says whether they differ from the old."""
    data, values, size = visit.data, pages.values, PAGE // pages.flags.shape[1]
    copy, source = _at(values, 1, workgroup), (_at(data, 0, workgroup), _at(data, 1, wave), _at(data, 2, lane))
    difference = 0
    for position in range(size):
        new = data[source[0], source[1], source[2], np.uint64(byte + position)]
        difference |= new ^ values[page, copy, np.uint64(at + position)]
        values[page, copy, np.uint64(at + position)] = new
    return difference != 0


@inline
def _best_write(
    pages: Pages, known: Knowledge, visit: Visit, row: int, wave: int, page: int, cell: int, change: int
) -> int:
    """The verdict on a read that need follow only one of the writes since a change."""
    if not change:
        return ORDERED
    best = _verdict(known, visit, row, wave, change % (1 << LANE_BITS), change >> LANE_BITS)
    for other in range(pages.blocks.shape[1]):
        earlier = pages.stamps[pages.blocks[page, other], WRITE, cell] >> LANE_BITS
        if earlier >= change >> LANE_BITS:
            best = min(best, _verdict(known, visit, row, wave, other, earlier))
    return best


@inline
def _report(conflicts: Array, workgroup: int, wave: int, lane: int, details: tuple[int, int, int, int]) -> None:
    if details[0] > conflicts[workgroup, wave, lane, 0]:
        for position in range(4):
            conflicts[workgroup, wave, lane, position] = details[position]
        conflicts[-1, 0, 0, 0] = 1


@inline
def _visit_cell(
    pages: Pages,
    known: Knowledge,
    visit: Visit,
    conflicts: Array,
    changes: Array,
    thread: tuple[int, int, int],
    page: int,
    offset: int,
    byte: int,
) -> None:
    row, wave, lane = thread
    size, kind, now, copies = PAGE // pages.flags.shape[1], visit.kind, visit.now, len(changes)
    at = (visit.start + offset) % PAGE
    cell, block = at // size, pages.blocks[page, wave]
    flags = pages.flags[page, cell]

    if kind == READ:
        flags |= 0 if flags & WRITTEN else READ_FIRST
    else:
        unknown = kind == ATOMIC or flags & _STALE != 0 or (not flags & WRITTEN and len(visit.memory) == 0)
        if not unknown and not flags & WRITTEN:
            for position in range(size):
                pages.values[page, 0, at + position] = visit.memory[offset + position]
        own = pages.stamps[block, WRITE, cell]
        for copy in range(copies):
            changes[copy] = (kind == WRITE and _store(pages, visit, row + copy, wave, lane, byte, page, at)) or unknown
            if changes[copy]:
                pages.changed[page, copy, cell] = now << LANE_BITS | wave
                flags |= VARIED if flags & WRITTEN else 0
                if own >> LANE_BITS == now and own % (1 << LANE_BITS) != lane:
                    _report(conflicts, row + copy, wave, lane, (NOTE, np.int64(own), wave, offset))
        flags = (flags | WRITTEN) & ~_STALE if kind == WRITE else flags | UPDATED | _STALE
    pages.flags[page, cell] = flags

    for other in range(pages.blocks.shape[1]):
        theirs = pages.blocks[page, other]
        for their_kind in range(pages.stamps.shape[1] if theirs else 0):
            stamp = pages.stamps[theirs, their_kind, cell]
            if not stamp or (their_kind == kind and kind != WRITE):
                continue
            earlier = np.int64(stamp >> LANE_BITS)
            verdict = _verdict(known, visit, row, wave, other, earlier)
            for copy in range(copies if verdict else 0):
                change, final = np.int64(pages.changed[page, copy, cell]), verdict
                if earlier >= change >> LANE_BITS and their_kind != ATOMIC:  # equal values are harmless
                    if kind == READ:
                        final = _best_write(pages, known, visit, row, wave, page, cell, change)
                    elif not changes[copy]:
                        continue
                _report(conflicts, row + copy, wave, lane, (final, np.int64(stamp), other, offset))

    pages.stamps[block, kind, cell] = now << LANE_BITS | lane
    if pages.first.shape[1] and not pages.first[page, kind, cell]:
        pages.first[page, kind, cell] = 1 + (wave * conflicts.shape[2] + lane) * visit.sites + visit.site


@kernel
def record(pages: Pages, known: Knowledge, visit: Visit, conflicts: Array, changes: Array, resume: int) -> int:
    """Goes through the threads from `resume` on. Gives where to resume if room runs short, or -1 when all are done.

    `conflicts[workgroup, wave, lane]` takes a lane's worst: the verdict, the other's stamp and wave, and the offset.
    Its extra last row is marked if there is any. `changes` is scratch, with an entry per copy.
    """
    waves, lanes = conflicts.shape[1:3]
    offsets, active, size = visit.offsets, visit.active, PAGE // pages.flags.shape[1]
    needed = offsets.shape[3] * (visit.size // PAGE + 2)
    for row_and_wave in range(resume // lanes, len(pages.heads) * waves):
        row, wave = divmod(row_and_wave, waves)
        number, page = -1, 0
        for lane in range(max(resume - row_and_wave * lanes, 0), lanes):
            for run in range(offsets.shape[3]):
                if not active[_at(active, 0, row), _at(active, 1, wave), _at(active, 2, lane), _at(active, 3, run)]:
                    if active.shape[3] == 1:
                        break
                    continue
                offset = offsets[_at(offsets, 0, row), _at(offsets, 1, wave), _at(offsets, 2, lane), run]
                for step in range(0, visit.size, size):
                    if (visit.start + offset + step) // PAGE != number:
                        number = (visit.start + offset + step) // PAGE
                        page = _page(pages, row, number)
                        if not pages.blocks[page, wave]:
                            pages.blocks[page, wave] = pages.used[1]
                            pages.used[1] += 1
                    thread, byte = (row, wave, lane), run * visit.size + step
                    _visit_cell(pages, known, visit, conflicts, changes, thread, page, offset + step, byte)
            if pages.used[0] + needed > len(pages.number) or pages.used[1] + needed > len(pages.stamps):
                return row_and_wave * lanes + lane + 1
    return -1
