"""Random programs, run in both tiers, which must agree. `python -m tests.fuzz.tiers --minutes 5`

Some have wild addresses, and every array lies between pages that no access may touch. Some arrays have unwritten bytes.
"""

import ctypes
import mmap
import random

import numpy as np

from tests.fuzz import harness
from tests.fuzz.random_programs import ROOM, Writer
from tests.native.building import launch_in_both, launch_natively


def guarded(contents):
    """A copy that ends where a page that faults begins. Another such page lies before it."""
    page = mmap.PAGESIZE
    size = -(-contents.nbytes // page) * page
    memory = np.frombuffer(mmap.mmap(-1, size + 2 * page), np.uint8)
    for start in (0, page + size):
        assert not ctypes.CDLL(None).mprotect(ctypes.c_void_p(memory.ctypes.data + start), page, 0)
    copy = memory[page + size - contents.nbytes : page + size].view(contents.dtype)
    copy[...] = contents
    return copy


def fuzz(seed):
    chance = random.Random(seed)
    wave, grid, block = chance.choice([32, 64]), chance.choice([1, 3, 5]), chance.choice([64, 100, 128, 256])
    check, is_wild, rng = chance.random() < 0.7, chance.random() < 0.2, np.random.default_rng(seed)
    sizes = (grid * block * ROOM // 4,) * 2 + (4,)
    arrays = [guarded(rng.integers(0, 1 << 32, size, np.uint32)) for size in sizes]
    records = {}
    if chance.random() < 0.3:
        records[1] = guarded(np.uint8(rng.random(arrays[1].nbytes) < chance.choice([0, 0.999])) * np.uint8(0xFF))

    def write(build, *buffers):
        Writer(
            random.Random(seed), build, *buffers, block=block, is_wild=is_wild, is_sloppy=check and seed % 2
        ).kernel()

    settings = {"grid": grid, "block": block, "wave": wave, "threads": 1 + seed % 3 // 2}
    if is_wild:  # unchecked, a wild access that stays inside its array is a race, so there is nothing to compare
        launch_natively(write, arrays, **settings)
    launch, is_native = launch_in_both(write, arrays, records=records, check=check or is_wild, **settings)
    return "native" if is_native else "faulty" if launch.findings.sorted() or launch.notes.sorted() else "left"


if __name__ == "__main__":
    harness.run(fuzz, harness.options(__doc__).parse_args())
