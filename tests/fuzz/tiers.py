"""Random programs, run in both tiers, which must agree. `python -m tests.fuzz.tiers --minutes 5`

They have branches and loops in which lanes part, every kind of memory, atomics, barriers, exchanges between lanes and
undefined values. Some have wild addresses, and every array lies between pages that no access may touch.
"""

import ctypes
import mmap
import random

import numpy as np

from simgpu.hardware import barriers, ids, lanes, pointers
from simgpu.program import indices
from simgpu.program.buffers import Buffer, Space
from simgpu.program.location import Location
from simgpu.program.opcodes import Opcode
from simgpu.program.poison import Flag
from simgpu.program.ssa import BasicBlock
from simgpu.program.types import F32, I1, I8, I16, I32, I64, VectorType
from simgpu.program.values import Descriptor, Pointer, map_values
from tests.fuzz import harness
from tests.native.building import launch_in_both

ROOM = 16  # bytes that each thread has of an array
VALUES = 4
_INTEGER = [Opcode[name] for name in ["ADD", "SUB", "MUL", "XOR", "AND", "OR", "UMIN", "SMAX", "SHL", "LSHR", "UREM"]]
_TYPES = [I8, I16, I32, I32, I64, VectorType((3,), I32), VectorType((4,), I32)]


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


class Writer:
    """Its state is a few i32, which statements read and replace."""

    def __init__(self, chance, build, source, target, counters, *, block, is_wild, is_sloppy):
        self.chance, self.build, self.block, self.is_wild, self.is_sloppy = chance, build, block, is_wild, is_sloppy
        self.source, self.target, self.counters = source, target, counters
        self.tid, self.group = ids.flat_thread_id(build), ids.flat_workgroup_id(build)
        self.thread = indices.linear(build, (self.group, block), (self.tid,))
        self.lds = build.allocate(Buffer("lds", Space.LDS, ROOM * block))
        self.private = build.allocate(Buffer("private", Space.PRIVATE, ROOM))
        self.is_whole = True  # all the workgroup's lanes are here

    def kernel(self):
        build, whole = self.build, VectorType((4,), I32)
        first = build.load(self.own(self.source, self.thread), whole)
        for pointer in self.own(self.lds, self.tid), self.private:
            if not self.slips():
                build.store(pointer, first)
        state = [self.word(each) for each in (self.tid, self.group)]
        state = self.statements([*state, self.as_word(first), build.constant(3, I32)], depth=0)
        build.store(self.own(self.target, self.thread), indices.concatenate(build, *state))

    def statements(self, state, depth):
        kinds = [self.compute] * 4 + [self.load, self.store, self.exchange, self.update, self.share]
        for _ in range(self.chance.randint(1, 6 - depth)):
            self.build.location = Location(self.build.location.line + 1, "test")
            if depth < 3 and self.chance.random() < 0.3:
                state = self.chance.choice([self.branch, self.loop])(state, depth + 1)
            elif (value := self.chance.choice(kinds)(state)) is not None:
                state = list(state)
                state[self.chance.randrange(VALUES)] = value
        return state

    def branch(self, state, depth):
        build, sides, after = self.build, (BasicBlock(), BasicBlock()), BasicBlock()
        condition, was_whole = self.condition(state), self.is_whole
        build.branch(condition, *sides)
        leaves = self.chance.random() < 0.1
        for number, side in enumerate(each for each in sides if build.is_reached(each)):
            build.enter(side)
            results = self.statements(state, depth)
            self.is_whole &= not leaves
            build.exit() if leaves and number else build.jump(after, results)
        self.is_whole = was_whole and not leaves
        return build.enter(after)

    def loop(self, state, depth):
        """It may leave by its middle, and what it computes is used afterwards without being passed on."""
        build, header, rest, after, was_whole = self.build, BasicBlock(), BasicBlock(), BasicBlock(), self.is_whole
        most = self.combine(Opcode.AND, self.steering(state), 3)
        build.jump(header, [build.constant(0, I32), *state])
        trip, *state = build.enter(header)
        state = self.statements(state, depth)
        build.branch(indices.compare(build, "ult", trip, most), rest, after)
        build.enter(rest)
        build.jump(
            header, [self.combine(Opcode.ADD, trip, 1), *self.chance.sample(self.statements(state, depth), VALUES)]
        )
        build.enter(after)
        self.is_whole = was_whole
        return state

    def steering(self, state):
        if self.chance.random() < 0.3:
            return self.word(self.group)
        self.is_whole = False
        return self.chance.choice([*state, self.word(self.tid), self.word(ids.wave_id(self.build))])

    def condition(self, state):
        return self.bit(self.steering(state), self.chance.randrange(6))

    def compute(self, state):
        build, chance, (a, b) = self.build, self.chance, self.chance.sample(state, 2)
        if self.slips():
            undefined = chance.choice([build.undef, build.poison])(I32, "it is")
            flagged = build.elementwise(Opcode.ADD, a, b, flags=Flag.NSW)
            return indices.select(build, self.some(state), a, chance.choice([undefined, flagged]))
        if chance.random() < 0.7:
            return self.combine(chance.choice(_INTEGER), a, chance.choice([b, chance.randrange(40)]))
        opcode = chance.choice([Opcode.FADD, Opcode.FMUL, Opcode.FMAXNUM, Opcode.FREM])
        return build.repack(build.elementwise(opcode, build.repack(a, F32), build.repack(b, F32)), I32)

    def load(self, state):
        with self.build.predicated(self.some(state) if self.chance.random() < 0.2 else None):
            active = self.build.predicate
            value = self.as_word(self.build.load(self.pointer(state, reads=True), self.chance.choice(_TYPES)))
        return indices.select(self.build, active, value, state[0])

    def store(self, state):
        build, type = self.build, self.chance.choice(_TYPES)
        words = self.chance.sample(state, type.shape[0] if isinstance(type, VectorType) else 1)
        value = (
            indices.concatenate(build, *words) if isinstance(type, VectorType) else indices.resize(build, *words, type)
        )
        build.store(
            self.pointer(state, reads=False), value, mask=self.some(state) if self.chance.random() < 0.3 else None
        )

    def exchange(self, state):
        build, chance, value = self.build, self.chance, self.chance.choice(state)
        fixed = lanes.pattern(build, np.arange(build.wave) ^ 1 << chance.randrange(5))
        sources = chance.choice([fixed, self.combine(Opcode.AND, chance.choice(state), build.wave - 1)])
        match chance.randrange(4):
            case 0:
                return lanes.read_first_lane(build, value)
            case 1:
                return lanes.ballot(build, self.some(state), I32)
        return lanes.read_lanes(build, value, sources, chance.choice(state), meant=not self.slips())

    def update(self, state):
        build, value = self.build, self.chance.choice(state)
        pointer = pointers.moved(build, self.counters, indices.to_index(build, self.combine(Opcode.AND, state[0], 12)))
        if self.chance.random() < 0.5:
            return build.atomic(pointer, self.chance.choice([Opcode.ADD, Opcode.EXCHANGE, Opcode.UMAX]), value)
        return build.repack(build.atomic(pointer, Opcode.FADD, build.elementwise(Opcode.UITOF, value, type=F32)), I32)

    def share(self, state):
        """Reads what another thread holds in LDS."""
        build = self.build
        if not (self.is_whole or self.slips()):
            return None
        other = indices.combine(
            build, Opcode.UREM, indices.add(build, self.tid, self.chance.randrange(200)), self.block
        )
        self.barrier()
        value = build.load(self.own(self.lds, other), I32)
        self.barrier()
        return value

    def barrier(self):
        if not self.slips():
            barriers.fenced_barrier(self.build, lds=not self.slips(), global_memory=False)

    def pointer(self, state, *, reads):
        build, chance = self.build, self.chance
        places = [self.own(self.target, self.thread), self.own(self.lds, self.tid), self.private]
        places += [self.own(self.source, chance.choice([self.thread, self.group]))] * reads
        pointer = chance.choice(places)
        if chance.random() < 0.2:
            either = self.some(state)
            pointer = map_values(lambda *parts: indices.select(build, either, *parts), pointer, chance.choice(places))
        if self.slips() or (self.is_wild and chance.random() < 0.3):
            distance = indices.to_index(
                build, self.combine(Opcode.ASHR, chance.choice(state), chance.choice([0, 20, 26]))
            )
            pointer = pointers.moved(build, pointer, indices.multiply(build, distance, chance.choice([1, 4, 1 << 32])))
        if chance.random() < 0.15:
            pointer = pointers.pointer_at(build, pointers.address_of(build, pointer))
        elif chance.random() < 0.2 and pointer.buffer in (self.source.buffer, self.target.buffer):
            start = build.constant(chance.choice([-16, 1 << 31, 1 << 33]) if self.is_wild else 0)
            size = build.constant(chance.choice([1024, (1 << 31) - 2, (1 << 32) - 1]))
            offset = indices.select(build, self.some(state), pointer.offset, build.constant(1 << 31))
            pointer = Pointer(pointer.buffer, offset, Descriptor(start, size))
        return pointer

    def slips(self):
        return self.is_sloppy and self.chance.random() < 0.08

    def some(self, state):
        return self.bit(self.chance.choice(state), 1)

    def bit(self, value, position):
        return indices.resize(self.build, self.combine(Opcode.LSHR, value, position), I1)

    def own(self, pointer, thread):
        return pointers.moved(self.build, pointer, indices.multiply(self.build, thread, ROOM))

    def combine(self, opcode, a, b):
        return self.build.elementwise(opcode, a, self.build.constant(b, I32) if isinstance(b, int) else b)

    def word(self, value):
        return indices.resize(self.build, value, I32)

    def as_word(self, value):
        if value.shape:
            return self.build.move(Opcode.EXTRACT, value, type=I32, immediate=(self.chance.randrange(value.shape[0]),))
        return self.word(value)


def fuzz(seed):
    chance = random.Random(seed)
    wave, grid, block = chance.choice([32, 64]), chance.choice([1, 3, 5]), chance.choice([64, 100, 128, 256])
    check, is_wild, rng = chance.random() < 0.7, chance.random() < 0.2, np.random.default_rng(seed)
    sizes = (grid * block * ROOM // 4,) * 2 + (4,)
    arrays = [guarded(rng.integers(0, 1 << 32, size, np.uint32)) for size in sizes]

    def write(build, *buffers):
        Writer(chance, build, *buffers, block=block, is_wild=is_wild, is_sloppy=check and seed % 2).kernel()

    # Unchecked, a wild access that stays inside its array is a race, whose outcome is open.
    settings = {"grid": grid, "block": block, "wave": wave, "check": check or is_wild, "threads": 1 + seed % 3 // 2}
    launch, is_native = launch_in_both(write, arrays, **settings)
    return "native" if is_native else "faulty" if launch.findings.sorted() or launch.notes.sorted() else "left"


if __name__ == "__main__":
    harness.run(fuzz, harness.options(__doc__).parse_args())
