"""The workgroups that a trace does not hold: which one wrote an element, and how to trace it."""

from collections.abc import Iterable

import numpy as np

from simgpu.numerics.dtypes import Array
from simgpu.program.geometry import workgroup_name
from simgpu.trace.records import Mismatch, Named, Recording, Writers

NOBODY, UNKNOWN = -1, -2
ID = "\0"  # where a workgroup's id goes


def writers_of(writers: Iterable[Writers] | None, buffer: int, offsets: Array) -> Array:
    """For each byte, the flat id of a workgroup that wrote it, or `NOBODY` or `UNKNOWN`."""
    found = np.full(len(offsets), UNKNOWN if writers is None else NOBODY)
    for each in (each for each in writers or () if each.buffer == buffer):
        runs = each.starts.searchsorted(offsets, side="right") - 1
        is_beyond = (offsets >= each.ends[-1]) & (not each.complete)
        is_within = (runs >= 0) & (offsets < each.ends[runs])
        found = np.where(is_within, each.workgroups[runs], np.where(is_beyond & (found < 0), UNKNOWN, found))
    return found


def to_blame(mismatch: Mismatch, buffer: Named, writers: list[Writers]) -> list[int]:
    """The first workgroup to have written a wrong element. If none did, the one that stopped short of the first."""
    offsets = mismatch.elements * buffer.element_bits // 8
    found = writers_of(writers, mismatch.buffer, offsets)
    if (found >= 0).any() or not len(offsets):
        return list(map(int, found[found >= 0][:1]))
    own = [each for each in writers if each.buffer == mismatch.buffer]
    return [int(each.workgroups[max(each.starts.searchsorted(offsets[0]) - 1, 0)]) for each in own[:1]]


def command_for(recording: Recording, buffer: int | None = None) -> str:
    """What traces another workgroup, and compares that buffer as before. It has `ID` for the workgroup's id."""
    if not recording.command:
        return f'launch(..., only_workgroups=[{ID}], trace="workgroup-{ID}.trace")'
    options = [each.option for each in recording.mismatches if each.buffer == buffer and each.option]
    return " ".join([recording.command, *options, f"--only-workgroups {ID} --trace workgroup-{ID}.trace"])


def whereabouts(recording: Recording, buffer: int, offset: int) -> str:
    """Of a byte that the trace's own workgroups did not write."""
    (writer,) = writers_of(recording.writers, buffer, np.array([offset])).tolist()
    if writer == UNKNOWN:
        return "to trace another, run with --only-workgroups"
    if writer == NOBODY:
        return "nor did any other workgroup that ran write it"
    name = workgroup_name(recording.grid, writer)
    if any(each.id == writer for each in recording.workgroups):
        return f"{name} wrote it later, or only in the company of others"
    return f"{name} wrote it. To trace that: {command_for(recording, buffer).replace(ID, str(writer))}"
