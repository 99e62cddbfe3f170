"""The hot loops of the race check. They take bare arrays and call no helpers, which keeps them quick to compile.

See `History` for the arrays. A visit is one lane's access to one cell.
"""

from typing import Any

import numpy as np
from numba import types
from numba.extending import intrinsic

from simgpu.checks.races.sites import ATOMIC, READ, WRITE
from simgpu.numerics.dtypes import Array
from simgpu.numerics.jit import kernel

PAGE_BITS = 7
PAGE = 1 << PAGE_BITS
LANE_BITS = 6  # a stamp is an access's number above its lane or, for a change, above its wave
_LOW = (1 << LANE_BITS) - 1
ORDERED, NOTE, FAULT = 0, 1, 2
ALTERS, OUTVOTED = 1, 2  # what a store's visit may do
ROW, WAVE, LANE, PAGE_INDEX, CELL, BYTE = range(6)  # the columns of a visit; `BYTE` counts within the lane's value

# What a workgroup has done to a cell.
WRITTEN = 1  # by a plain store
UPDATED = 2  # by an atomic
READ_FIRST = 4  # before any plain store
VARIED = 8  # its stores were of several values
_STALE = 16  # an atomic has changed it since the last store


@intrinsic
def _keep(typing_context: Any, kept: Any, old: Any, new: Any, word: Any) -> Any:
    """Copies an integer like `word` from the address `new` to `kept`; says whether it differs from that at `old`."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        kept, old, new = (builder.inttoptr(address, arguments[3].type.as_pointer()) for address in arguments[:3])
        before, after = builder.load(old, align=1), builder.load(new, align=1)
        builder.store(after, kept, align=1)
        return builder.icmp_unsigned("!=", before, after)

    return types.boolean(types.int64, types.int64, types.int64, word), generate


@kernel
def locate(
    offsets: Array,
    active: Array,
    size: int,
    cell_bits: int,
    lanes: int,
    heads: Array,
    keys: Array,
    blocks: Array,
    used: Array,
    visits: Array,
) -> None:
    """Lists the visits of an access, and finds or allots a page and a block for each."""
    offsets_vary = offsets.shape[0] > 1, offsets.shape[1] > 1, offsets.shape[2] > 1
    active_varies = active.shape[0] > 1, active.shape[1] > 1, active.shape[2] > 1, active.shape[3] > 1
    count = 0
    for row in range(heads.shape[0]):
        for wave in range(blocks.shape[1]):
            number, page = -1, 0
            for lane in range(lanes):
                for run in range(offsets.shape[3]):
                    if not active[
                        row * active_varies[0], wave * active_varies[1], lane * active_varies[2], run * active_varies[3]
                    ]:
                        continue
                    offset = offsets[row * offsets_vary[0], wave * offsets_vary[1], lane * offsets_vary[2], run]
                    for piece in range(size >> cell_bits):
                        address = offset + (piece << cell_bits)
                        if address >> PAGE_BITS != number:
                            number = address >> PAGE_BITS
                            bucket = (number + (number >> 9) * 40503) & (heads.shape[1] - 1)
                            page = heads[row, bucket]
                            while page and keys[page, 0] != number:
                                page = keys[page, 2]
                            if not page:
                                page = used[0]
                                used[0] += 1
                                keys[page, 0], keys[page, 1], keys[page, 2] = number, row, heads[row, bucket]
                                heads[row, bucket] = page
                            if not blocks[page, wave]:
                                blocks[page, wave] = used[1]
                                used[1] += 1
                        visits[count, ROW], visits[count, WAVE], visits[count, LANE] = row, wave, lane
                        visits[count, PAGE_INDEX], visits[count, CELL] = page, (address & PAGE - 1) >> cell_bits
                        visits[count, BYTE] = run * size + (piece << cell_bits)
                        count += 1


@kernel
def follow_values(
    visits: Array,
    kind: int,
    now: int,
    data: Array,
    memory: Array,
    start: int,
    keys: Array,
    values: Array,
    changed: Array,
    flags: Array,
    latest: Array,
    winners: Array,
    changes: Array,
) -> None:
    """Keeps what the visits store, and marks in `changes[copy, visit]` each that `ALTERS` its cell.

    `memory` has the buffer's bytes, and is empty if they are undefined until written. The buffer begins at `start`.
    Of a wave's stores to one cell only the last counts: `winners` takes its visit. The others are marked `OUTVOTED` if
    their values differ from it. `latest[page, cell]` is scratch, and may hold anything.
    """
    for visit in range(visits.shape[0] - 1, -1 if kind == WRITE else visits.shape[0], -1):
        page, cell = np.uint32(visits[visit, PAGE_INDEX]), np.uint32(visits[visit, CELL])
        rival = latest[page, cell]
        is_current = (
            visit < rival < visits.shape[0] and visits[rival, PAGE_INDEX] == page and visits[rival, CELL] == cell
        )
        winners[visit] = latest[page, cell] = (
            rival if is_current and visits[rival, WAVE] == visits[visit, WAVE] else visit
        )

    size, pages = PAGE // flags.shape[2], values.shape[1]
    per_workgroup = data.strides[0] * (data.shape[0] > 1)
    per_wave, per_lane = data.strides[1] * (data.shape[1] > 1), data.strides[2] * (data.shape[2] > 1)
    for copy in range(flags.shape[0]):
        for visit in range(visits.shape[0]):
            page, cell = np.uint32(visits[visit, PAGE_INDEX]), np.uint32(visits[visit, CELL])
            state, differs = flags[copy, page, cell], True
            if kind == READ:
                flags[copy, page, cell] = state if state & WRITTEN else state | READ_FIRST
                continue
            if kind == ATOMIC:
                flags[copy, page, cell] = state | UPDATED | _STALE
            else:
                winner = np.uint32(winners[visit])
                of_wave = (
                    np.int64(data.ctypes.data)
                    + (visits[visit, ROW] + copy) * per_workgroup
                    + visits[visit, WAVE] * per_wave
                )
                new = of_wave + visits[visit, LANE] * per_lane + visits[visit, BYTE]
                old = kept = np.int64(values.ctypes.data) + (copy * pages + page) * PAGE + cell * size
                differs = winner == visit and (state & _STALE != 0 or not (state & WRITTEN or memory.size))
                if winner != visit:
                    old, kept = (
                        of_wave + visits[winner, LANE] * per_lane + visits[winner, BYTE],
                        np.int64(values.ctypes.data),
                    )
                elif not state & WRITTEN and memory.size:
                    old = np.int64(memory.ctypes.data) + keys[page, 0] * PAGE + cell * size - start
                if size >= 8:
                    for byte in range(0, size, 8):
                        differs |= _keep(kept + byte, old + byte, new + byte, np.uint64(0))
                else:
                    for byte in range(size):
                        differs |= _keep(kept + byte, old + byte, new + byte, np.uint8(0))
                if winner != visit:  # its bytes went to page 0
                    changes[copy, visit] = OUTVOTED * (differs and visits[winner, LANE] != visits[visit, LANE])
                    continue
                flags[copy, page, cell] = state & ~_STALE | (VARIED if differs and state & WRITTEN else WRITTEN)
            changes[copy, visit] = ALTERS * differs
            if differs:
                changed[copy, page, cell] = now << LANE_BITS | visits[visit, WAVE]


@kernel
def compare(
    visits: Array,
    kind: int,
    now: int,
    site: int,
    sites: int,
    told: Array,
    channels: Array,
    blocks: Array,
    stamps: Array,
    first: Array,
    changed: Array,
    changes: Array,
    conflicts: Array,
) -> bool:
    """Holds each visit against the last accesses of every wave to its cell, then stamps the cell.

    `conflicts[workgroup, wave, lane]` takes a lane's worst: the verdict, the other's stamp and wave, and the visit.
    Says whether there is any.
    """
    found = False
    for visit in range(visits.shape[0]):
        row, wave, lane = visits[visit, ROW], visits[visit, WAVE], visits[visit, LANE]
        page, cell, clock = visits[visit, PAGE_INDEX], visits[visit, CELL], row * (told.shape[0] > 1)
        for other in range(blocks.shape[1]):
            theirs = blocks[page, other]
            for their_kind in range(stamps.shape[1] if theirs else 0):
                stamp = stamps[theirs, their_kind, cell]
                if not stamp or (their_kind == kind and kind != WRITE):
                    continue
                earlier = np.int64(stamp) >> LANE_BITS
                channel = channels[earlier]
                verdict = (earlier > told[clock, wave, other, 0, channel]) + (
                    earlier > told[clock, wave, other, 1, channel]
                )
                if earlier == now and other == wave:
                    continue
                for copy in range(changed.shape[0] if verdict else 0):
                    change, final = np.int64(changed[copy, page, cell]), verdict
                    if earlier >= change >> LANE_BITS and their_kind != ATOMIC:  # equal values are harmless
                        if kind != READ:
                            final *= changes[copy, visit] == ALTERS
                        # A read need follow only one of the writes since the change, which itself comes first.
                        for candidate in range(-1, blocks.shape[1] if kind == READ else -1):
                            writer = change & _LOW if candidate < 0 else candidate
                            write = (
                                change if candidate < 0 else stamps[blocks[page, writer], WRITE, cell]
                            ) >> LANE_BITS
                            if write >= change >> LANE_BITS:
                                for surety in range(2):
                                    if surety < final and write <= told[clock, wave, writer, surety, channels[write]]:
                                        final = surety
                    if final > conflicts[row + copy, wave, lane, 0]:
                        conflicts[row + copy, wave, lane, 0], conflicts[row + copy, wave, lane, 1] = final, stamp
                        conflicts[row + copy, wave, lane, 2], conflicts[row + copy, wave, lane, 3] = other, visit
                        found = True
        stamps[blocks[page, wave], kind, cell] = now << LANE_BITS | lane
        if first.shape[1] and not first[page, kind, cell]:
            first[page, kind, cell] = 1 + (wave * conflicts.shape[2] + lane) * sites + site
    return found
