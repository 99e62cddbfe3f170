"""Runs every launch in both tiers, and fails if they differ. `pytest --both-tiers` does so for any test."""

from collections import Counter
from contextlib import contextmanager
from itertools import chain
from unittest import mock

import numpy as np

from simgpu.checks import coverage
from simgpu.engine.undo import kept_for_restart, records_of
from simgpu.runtime import tiers
from simgpu.runtime.native import Native, Ran

_PATIENCE = 2  # seconds
_LARGEST = 1 << 28  # bytes that are copied


@contextmanager
def both_tiers():
    """Gives a count of the launches that the native tier has `finished`, and of those that it has `left`."""
    counts = Counter()

    def run(start, interpret, *, check, threads, progress, may_be_native):
        launch = start()
        arrays = _lasting(launch)
        if not may_be_native(launch) or sum(array.size for array in arrays) > _LARGEST:
            return Ran(launch, interpret(launch, ()), False)
        before = [array.copy() for array in arrays]
        extents = kept_for_restart(launch)
        kept = [(each.bytes, each.bytes.copy()) for each in chain(*extents, records_of(launch, extents).values())]
        native = Native.of(launch.program, check).attempt(start, threads, None, _PATIENCE)
        after = [array.copy() for array in arrays]
        is_finished = isinstance(native, Ran)
        counts["finished" if is_finished else "left"] += 1
        assert is_finished or all(np.array_equal(*pair) for pair in kept), "it is not undone"
        for array, contents in zip(arrays, before):
            array[...] = contents
        launch = start()
        screened = interpret(launch, ())
        if is_finished:
            assert _account(native.launch, native.screened) == _account(launch, screened)
            for array, contents in zip(_lasting(launch), after, strict=True):
                np.testing.assert_array_equal(contents, array, "the tiers give different bytes")
        return Ran(launch, screened, False)

    with mock.patch.object(tiers, "run", run):
        yield counts


def _lasting(launch):
    memory = launch.memory
    records = [each.written for each in memory.allocations.values() if each.written is not None]
    storages = [each for each in memory.storages.values() if each.buffer.outlives_launch]
    return [each.bytes for each in storages if each.bytes.flags.writeable] + records


def _account(launch, screened):
    found = launch.findings.sorted(), launch.notes.sorted(), coverage.unwritten(launch, screened)
    return *found, launch.inexact, launch.clamped, launch.visited, str(launch.printed)
