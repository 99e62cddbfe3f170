"""Steps that the native tier must lower with care. Each launch runs in both tiers, which must agree."""

import numpy as np
import pytest

from simgpu.hardware import ids, lanes, pointers
from simgpu.program import indices
from simgpu.program.builder import Builder
from simgpu.program.opcodes import Opcode
from simgpu.program.ssa import BasicBlock
from simgpu.program.types import I1, I8, I32, I64, IntegerType, VectorType
from simgpu.program.values import Descriptor, map_values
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


def test_a_long_walk_beside_atomics_keeps_their_order():
    """The interpreter lets others go first once a wave has made many trips through memory that the kernel changes."""

    def write(build, links, tickets):
        header, after = BasicBlock(), BasicBlock()
        own = own_word(build, links)
        build.jump(header, [build.load(own, I32)])
        (left,) = build.enter(header)
        build.store(own, build.elementwise(Opcode.SUB, left, build.constant(1, I32)))
        left = build.load(own, I32)
        build.branch(indices.compare(build, "ne", left, build.constant(0, I32)), latch := BasicBlock(), after)
        build.enter(latch)
        build.jump(header, [left])
        build.enter(after)
        build.store(own, build.atomic(tickets, Opcode.ADD, build.constant(1, I32)))

    links = np.int32([200] * 64 + [1] * 64)
    launch_in_both(write, [links, np.zeros(1, np.int32)], block=128)
    assert links.tolist() == [*range(64, 128), *range(64)]


def test_a_pointer_that_is_loaded_as_two_words_from_either_of_two_tables_keeps_its_buffer():
    def write(build, even, odd, values, out, distance):
        is_odd = indices.resize(build, ids.flat_thread_id(build), I1)
        table = map_values(lambda *parts: indices.select(build, is_odd, *parts), odd, even)
        address = build.repack(build.load(table, VectorType((2,), I32)), I64)
        address = build.elementwise(Opcode.ADD, address, indices.resize(build, build.load(distance, I32), I64))
        build.store(own_word(build, out), build.load(pointers.pointer_at(build, address), I32))

    both = np.int32([5, 6, 0, 0])
    values, out = both[:2], both[2:]  # so that a step past the one lands in the other
    tables = [np.uint64([values.ctypes.data + at]) for at in (0, 4)]
    assert launch_in_both(write, [*tables, values, out, np.int32([0])], block=2)[1] and out.tolist() == [5, 6]
    launch, _ = launch_in_both(write, [*tables, values, out, np.int32([4])], block=2)
    assert [each.kind for each in launch.findings.sorted()] == ["out-of-bounds"]


@pytest.mark.parametrize("make", [Builder.undef, Builder.poison])
def test_undefined_bits_of_wide_values_are_followed_by_the_byte(make):
    """The defined nibble that is kept shares a byte with an undefined one, and lies between two."""

    def write(build, words):
        nibble = IntegerType(4)
        defined, undefined = build.load(words, nibble), make(build, nibble, "it is")
        packed = build.repack(indices.concatenate(build, *[undefined, defined] * 8), I64)
        build.store(words, build.elementwise(Opcode.AND, packed, build.constant(0xF0, I64)))

    launch, is_native = launch_in_both(write, [np.zeros(1, np.uint64)], block=1, check=True)
    assert not is_native and [each.kind for each in launch.findings.sorted()] == ["poison"]


def test_a_constant_source_past_the_wave_wraps():
    def write(build, words):
        own = own_word(build, words)
        build.store(own, lanes.read_lanes(build, build.load(own, I32), lanes.pattern(build, np.arange(64) + 100)))

    words = np.arange(64, dtype=np.int32)
    assert launch_in_both(write, [words])[1] and words.tolist() == [*range(36, 64), *range(36)]
