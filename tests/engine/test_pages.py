"""The sparse page table against a dict, and the undo log against a copy."""

import numpy as np

from simgpu.engine.access import Access
from simgpu.engine.pages import PageTable, SparseArray
from simgpu.engine.storage import Storage
from simgpu.engine.undo import UndoLog
from simgpu.program.buffers import Buffer, Space


def test_slots_are_given_in_the_order_of_first_touch_and_survive_growth():
    rng, table, slots = np.random.default_rng(0), PageTable(), {}
    for stride in (1, 1, 4096, 1 << 40, 3):
        pages = rng.integers(0, 3000, (40, 50)) * stride
        assert table.find(pages).ravel().tolist() == [slots.get(page, 0) for page in pages.flat]
        assert table.allot(pages).ravel().tolist() == [slots.setdefault(page, len(slots) + 1) for page in pages.flat]
        table.reserve(500)
    assert table.pages[1:].tolist() == list(slots)


def test_a_sparse_array_is_zero_until_it_is_written():
    array, places = SparseArray(np.int32), np.arange(1, 400) * 1_000_000_007
    for part in np.array_split(np.arange(len(places)), 7):
        array[places[part]] = part + 1
    assert array[places].tolist() == list(range(1, 400))
    assert not array[places + 1].any()


def test_writes_through_overlapping_buffers_are_undone_and_redone():
    rng, log = np.random.default_rng(0), UndoLog()
    memory = rng.integers(0, 256, 200_000, np.uint8)
    before = memory.copy()
    views = [memory[start:] for start in (0, 1001, 7777)]
    storages = [Storage(Buffer("view", Space.GLOBAL, view.size, argument=0), view[None]) for view in views]
    for which, size in zip(rng.integers(0, 3, 20), [1, 300, 9000, 16] * 5):
        offsets, active = rng.integers(0, views[which].size - size, (1, 1, 4, 1)), rng.random((1, 2, 4, 1)) < 0.6
        log.keep(Access(storages[which], offsets, size, active))
        for offset in offsets[active.any(axis=1, keepdims=True)]:
            views[which][offset : offset + size] = rng.integers(0, 256, size)
    after = memory.copy()
    with log.rewound():
        assert np.array_equal(memory, before)
    assert np.array_equal(memory, after)
    assert not np.array_equal(after, before)
