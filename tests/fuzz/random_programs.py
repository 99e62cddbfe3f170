"""Writes random programs step by step, for `tiers`.

They have branches and loops in which lanes part, every kind of memory, atomics, barriers, loads straight into LDS,
exchanges between lanes, matrix instructions, packed narrow values, promises and undefined values.
"""

import numpy as np

from simgpu.hardware import barriers, ids, lanes, lds, matrix, permutes, pointers
from simgpu.machine.matrix import find_instruction
from simgpu.program import indices
from simgpu.program.buffers import Buffer, Discard, Space
from simgpu.program.location import Location
from simgpu.program.opcodes import Opcode
from simgpu.program.ordering import AsyncMark, AsyncWait, Counter, CounterWait
from simgpu.program.poison import Flag
from simgpu.program.reductions import Combiner
from simgpu.program.ssa import BasicBlock
from simgpu.program.steps import Defined
from simgpu.program.types import F16, F32, I1, I8, I16, I32, I64, IntegerType, VectorType, vector_of
from simgpu.program.values import Descriptor, Pointer, map_values

ROOM = 16  # bytes that each thread has of an array
VALUES = 4
_INTEGER = [Opcode[name] for name in ["ADD", "SUB", "MUL", "XOR", "AND", "OR", "UMIN", "SMAX", "SHL", "LSHR", "UREM"]]
_TYPES = [I8, I16, I32, I32, I64, VectorType((3,), I32), VectorType((4,), I32)]
_BITWISE = [Opcode[name] for name in ["AND", "OR", "XOR", "ADD", "SHL", "LSHR", "ASHR"]]
_STAGES = 3  # of a pipeline of loads into LDS


class Writer:
    """Its state is a few i32, which statements read and replace."""

    def __init__(self, chance, build, source, target, counters, *, block, is_wild, is_sloppy):
        self.chance, self.build, self.block, self.is_wild, self.is_sloppy = chance, build, block, is_wild, is_sloppy
        self.source, self.target, self.counters = source, target, counters
        self.tid, self.group = ids.flat_thread_id(build), ids.flat_workgroup_id(build)
        self.thread = indices.linear(build, (self.group, block), (self.tid,))
        self.lds = build.allocate(Buffer("lds", Space.LDS, ROOM * block))
        self.private = build.allocate(Buffer("private", Space.PRIVATE, ROOM))
        self.stages = build.allocate(Buffer("stages", Space.LDS, 4 * _STAGES * 256))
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
        kinds += [self.pack, self.pack, self.pick, self.gather, self.update_own, self.promise, self.broadcast]
        kinds += [self.pipeline if self.build.target.direct_to_lds_sizes else self.multiply] * self.is_whole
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
            frozen = build.elementwise(Opcode.FREEZE, undefined)
            return indices.select(build, self.some(state), a, chance.choice([undefined, flagged, frozen]))
        if chance.random() < 0.7:
            return self.combine(chance.choice(_INTEGER), a, chance.choice([b, chance.randrange(40)]))
        opcode = chance.choice([Opcode.FADD, Opcode.FMUL, Opcode.FMAXNUM, Opcode.FREM])
        return build.repack(build.elementwise(opcode, build.repack(a, F32), build.repack(b, F32)), I32)

    def pack(self, state):
        """Cuts words into narrow elements, perhaps beside undefined ones, and works on those at another width."""
        build, chance = self.build, self.chance
        words = chance.sample(state, 2)
        if chance.random() < 0.4 and self.is_sloppy:
            words[1] = chance.choice([build.undef, build.poison])(I32, "it is")
        old, new = chance.choice([1, 2, 4, 8, 16, 32]), chance.choice([4, 8, 16, 32, 64])
        cut = build.repack(indices.concatenate(build, *words), VectorType((64 // old,), IntegerType(old)))
        first, stride, count = chance.choice([0, 0, 1]), chance.choice([1, 2, max(new // old, 1)]), 64 // new
        chosen = indices.shuffle(build, [(first + stride * n) % (64 // old) for n in range(count)], cut)
        value = indices.resize(build, chosen, VectorType((count,), IntegerType(new)), is_signed=chance.random() < 0.3)
        for _ in range(chance.randrange(3)):
            value = build.repack(value, chance.choice([value.type, I64]))
            value = build.elementwise(chance.choice(_BITWISE), value, build.constant(chance.randrange(8), value.type))
        return self.as_word(build.repack(value, VectorType((2,), I32)))

    def pick(self, state):
        """From a vector, by an index that is not constant, or by a reduction."""
        build, chance, (index, start, *rest) = self.build, self.chance, self.chance.sample(state, VALUES)
        vector = indices.concatenate(build, *rest, *state[: chance.randrange(3)])
        if chance.random() < 0.5:
            place = self.combine(Opcode.AND, index, 3)
            vector = build.move(Opcode.INSERT_AT, start, vector, controls=[place], type=vector.type)
        if chance.random() < 0.5:
            return build.move(Opcode.EXTRACT_AT, vector, controls=[index], type=I32)
        return build.reduce(Opcode.FOLD, start, vector, type=I32, immediate=Combiner(chance.choice(_INTEGER[:8])))

    def promise(self, state):
        build, value = self.build, self.chance.choice(state)
        match self.chance.randrange(3):
            case 0 if build.observed:
                build.add(Defined(operands=(value,)))
            case 1:
                bound = build.constant(1 << 31 if self.slips() else (1 << 32) - 1, I32)
                build.require(indices.compare(build, "ule", value, bound), kind="poison", message="it is too large")
            case 2 if self.slips():
                build.notice(Discard(build.buffers[self.private.buffer.integer]))

    def multiply(self, state):
        build = self.build
        instruction = find_instruction("v_wmma_i32_16x16x16_iu8", build.target)
        a, b, c = (indices.concatenate(build, *self.chance.choices(state, k=count)) for count in (2, 2, 8))
        return self.as_word(matrix.issue(build, instruction, a, b, c))

    def load(self, state):
        with self.build.predicated(self.some(state) if self.chance.random() < 0.2 else None):
            active = self.build.predicate
            pointer, type = self.pointer(state, reads=True), self.chance.choice(_TYPES)
            value = self.as_word(self.build.load(pointer, type, alignment=self.chance.choice([1, 4])))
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

    def gather(self, state):
        """Or scatters, with an address and a mask for each element."""
        build, chance, reads = self.build, self.chance, self.chance.random() < 0.5
        pointer, (*places, first, second) = self.pointer(state, reads=reads), chance.sample(state, VALUES)
        steps = indices.concatenate(build, *(self.combine(Opcode.AND, each, 12) for each in places))
        offsets = indices.add(build, indices.spread(build, pointer.offset, (2,)), indices.to_index(build, steps))
        mask = indices.concatenate(build, self.some(state), self.some(state))
        if not reads:
            return build.store(pointer._replace(offset=offsets), indices.concatenate(build, first, second), mask=mask)
        loaded = build.load(pointer._replace(offset=offsets), vector_of((2,), I32), mask=mask)
        return self.as_word(indices.select(build, mask, loaded, first))

    def exchange(self, state):
        build, chance, value = self.build, self.chance, self.chance.choice(state)
        fixed = lanes.pattern(build, np.arange(build.wave) ^ 1 << chance.randrange(5))
        sources = chance.choice([fixed, self.combine(Opcode.AND, chance.choice(state), build.wave - 1)])
        match chance.randrange(6):
            case 0:
                return lanes.read_first_lane(build, value)
            case 1:
                return lanes.ballot(build, self.some(state), I32)
            case 2:
                return permutes.forward_permute(build, chance.choice(state), value)
            case 3:
                options = {"immediate": Combiner(Opcode.ADD), "across_lanes": True}
                return build.reduce(Opcode.REDUCE_LANES, value, build.active(), type=I32, **options)
        return lanes.read_lanes(build, value, sources, chance.choice(state), meant=not self.slips())

    def update(self, state):
        build, value = self.build, self.chance.choice(state)
        pointer = pointers.moved(build, self.counters, indices.to_index(build, self.combine(Opcode.AND, state[0], 12)))
        if self.chance.random() < 0.5:
            return build.atomic(pointer, self.chance.choice([Opcode.ADD, Opcode.EXCHANGE, Opcode.UMAX]), value)
        return build.repack(build.atomic(pointer, Opcode.FADD, build.elementwise(Opcode.UITOF, value, type=F32)), I32)

    def update_own(self, state):
        """An atomic on any kind of memory."""
        build, chance, pointer = self.build, self.chance, self.pointer(state, reads=False)
        words = indices.concatenate(build, *chance.sample(state, 2))
        opcode, value = chance.choice(
            [
                (Opcode.FADD, build.repack(state[0], VectorType((2,), F16))),
                (Opcode.FMAXNUM, build.repack(state[1], F32)),
                (Opcode.SMIN, build.repack(words, I64)),
                (Opcode.XOR, indices.resize(build, state[2], I8)),
                (Opcode.COMPARE_EXCHANGE, state[3]),
            ]
        )
        old = build.atomic(pointer, opcode, value, *state[: opcode is Opcode.COMPARE_EXCHANGE])
        return self.word(old) if value.type in (I8, I64) else build.repack(old, I32)

    def broadcast(self, state):
        """Several lanes store to one place, and may or may not agree on what."""
        build, chance = self.build, self.chance
        if not (self.is_whole or self.slips()):
            return None
        place = self.combine(Opcode.AND, self.word(self.tid), chance.choice([0, 3, 32, 63]))
        value = chance.choice(state) if self.slips() else self.combine(Opcode.MUL, place, self.word(self.group))
        pointer = self.own(self.lds, indices.to_index(build, place))
        self.barrier()
        build.store(pointer, value)
        self.barrier()
        value = build.load(pointer, I32)
        self.barrier()
        return value

    def pipeline(self, state):
        """Starts some loads straight into LDS, waits for the first, and reads what another thread has loaded."""
        build, chance, is_async = self.build, self.chance, self.chance.random() < 0.8
        stages, later = chance.randint(1, _STAGES), {AsyncWait: -1, CounterWait: -1}
        self.barrier()
        for stage in range(stages):
            slot = indices.linear(build, (ids.wave_id(build), 4 * build.wave), (0 if self.slips() else stage, 1024))
            place = pointers.moved(build, self.stages, slot)
            lds.load_to_lds(build, self.own(self.source, self.thread), place, 4, asynchronous=is_async)
            later[CounterWait] += 1
            with build.predicated(self.condition(state) if self.slips() else None):
                if not stage or chance.random() < 0.7:
                    build.notice(AsyncMark())
                    later[AsyncWait] += 1
                if chance.random() < 0.3:
                    build.load(self.own(self.source, self.thread), I32)
                    later[CounterWait] += 1
        for is_last in False, True:
            counts = {kind: (0 if is_last else count) + self.slips() for kind, count in later.items()}
            waits = [CounterWait(Counter.LOADS, counts[CounterWait])] + [AsyncWait(counts[AsyncWait])] * (not is_last)
            with build.predicated(self.condition(state) if self.slips() else None):
                build.notice(chance.choice(waits))
            self.barrier()
            if not is_last:
                other = indices.combine(build, Opcode.UREM, indices.add(build, self.tid, 70), self.block)
                place = indices.linear(build, (other, 4), (stages - 1 if self.slips() else 0, 1024))
                value = build.load(pointers.moved(build, self.stages, place), I32)
        return value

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
            size = build.constant(chance.choice([1024, 1030, (1 << 31) - 2, (1 << 32) - 1]))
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
