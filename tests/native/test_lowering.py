"""Steps that the native tier must lower with care. Each launch runs in both tiers, which must agree."""

import numpy as np
import pytest

from simgpu.hardware import ids, pointers
from simgpu.program import indices
from simgpu.program.opcodes import Opcode
from simgpu.program.types import I8, I32, IntegerType, VectorType
from simgpu.program.values import Descriptor
from tests.native.building import launch_in_both


def own_word(build, pointer):
    return pointers.moved(build, pointer, indices.multiply(build, ids.flat_thread_id(build), 4))


def test_nibbles_that_are_widened_and_packed_again_lose_their_neighbours():
    def write(build, words):
        nibbles = build.repack(build.load(words, I32), VectorType((8,), IntegerType(4)))
        low = indices.shuffle(build, range(0, 8, 2), nibbles)
        build.store(words, indices.resize(build, low, VectorType((4,), I8)))

    words = np.uint32([0x87654321])
    assert launch_in_both(write, [words], block=1)[1] and words[0] == 0x07050301


def test_an_atomic_that_its_descriptor_drops_gives_zero():
    def write(build, counts, found):
        value = build.load(own_word(build, found), I32)
        for _ in range(3):  # so that its result takes the place of a plane that held something else
            value = build.elementwise(Opcode.MUL, value, value)
        two_words = own_word(build, counts)._replace(descriptor=Descriptor(build.constant(0), build.constant(8)))
        for _ in range(2):
            value = build.elementwise(Opcode.XOR, value, build.constant(5, I32))
            old = build.atomic(two_words, Opcode.ADD, value)
        build.store(own_word(build, found), old)

    counts, found = np.uint32([10, 20]), np.ones(64, np.uint32)
    assert launch_in_both(write, [counts, found])[1] and found.tolist() == [14, 24] + [0] * 62


@pytest.mark.parametrize("check", [False, True])
def test_loads_and_stores_that_count_as_atomic_keep_their_order(check):
    """So do those of machine code that go past the caches. All workgroups store before any loads."""

    def write(build, last, seen):
        group = ids.flat_workgroup_id(build)
        build.store(last, indices.resize(build, group, I32), is_atomic=True)
        value = build.load(last, I32, is_atomic=True)
        build.store(pointers.moved(build, seen, indices.multiply(build, group, 4)), value)

    seen = np.zeros(5, np.int32)
    assert launch_in_both(write, [np.zeros(1, np.int32), seen], grid=5, check=check)[1] and seen.tolist() == [4] * 5
