"""The twin of `races.check`. It proves that waves share no memory, but for LDS across barriers and for atomics."""

from collections import defaultdict
from collections.abc import Sequence

import numpy as np

from simgpu.checks.native.copies import Copies
from simgpu.checks.native.numbering import Numbering
from simgpu.checks.native.phases import Phases
from simgpu.checks.native.routines import screen
from simgpu.checks.native.routines.columns import LOCKS, STATES
from simgpu.checks.races.influence import Influence
from simgpu.checks.races.screen import Sharing
from simgpu.checks.races.sites import Extent, Kind, Sites, kind_of
from simgpu.checks.races.stores import counting_stores
from simgpu.engine.launch import Launch
from simgpu.engine.native import memory
from simgpu.engine.native.lowering import Access, Instrument, Lowering
from simgpu.engine.native.planes import Instruction, Plane, Unsupported
from simgpu.engine.native.routines.calls import routine
from simgpu.engine.native.routines.memory import IDLE
from simgpu.engine.native.routines.undo import PAGE_BITS
from simgpu.numerics.dtypes import Array
from simgpu.program.buffers import Space
from simgpu.program.ssa import BasicBlock, Step, Value
from simgpu.program.steps import Arrive, Atomic, MemoryStep, Wait
from simgpu.program.values import DWORD, values_in


class Screens(dict[Extent, Sharing]):
    """What a launch has touched of the global memory that it can write."""

    locks: list[Array]


class Races(Instrument):
    def __init__(self, lowering: Lowering) -> None:
        super().__init__(lowering)
        has_copies = any(isinstance(step, MemoryStep) and step.copy for step in self.program.steps)
        self._copies = Copies(lowering) if has_copies else None
        self._numbering = Numbering(lowering)
        self._phases, self._phase = self.program.analysis(Phases), self.emit.reserve(DWORD)
        shared = (each for each in self.program.buffers if each.space is Space.LDS and each.can_race)
        self._states = {buffer.id: self.emit.reserve(buffer.size + DWORD) for buffer in shared}
        self._in_lds: defaultdict[BasicBlock, list[tuple[Access, screen.Touch, Instruction]]] = defaultdict(list)

    def begin(self) -> None:
        self._next_phase()
        if self._copies:
            self._copies.begin()

    def before(self, step: Step) -> None:
        if isinstance(step, Wait) and step.block in self._phases.ending:
            self._next_phase()
        if self._copies:
            self._copies.before(step)
            if isinstance(step, Arrive) and step.block in self._phases.ending:
                self._copies.publish()

    def _next_phase(self) -> None:
        self.emit.effect(routine(screen.next_phase), immediates=[self._phase])

    def access(self, access: Access) -> None:
        step, emit = access.step, self.emit
        if access.buffers is not None and not any(buffer.can_race for buffer in access.buffers):
            return
        kind = kind_of(step, isinstance(step, Atomic) or step.is_atomic)
        touch = screen.Touch(kind, step.size, emit.wave, self.program.workgroup.waves.bit_length(), step.runs == 1)
        active = emit.number(1, 1) if access.positions.is_varying else access.active
        places = [self._phase]
        if self._copies and memory.may_be(access.buffers, Space.LDS):
            touch = touch._replace(meets_copies=True, is_copy=bool(step.copy and step.writes))
            places.append(self._copies.place)
        if kind is Kind.WRITE and not step.copy and step not in self.program.analysis(counting_stores):
            touch, active = self._without_twins(access, touch, active)
        positions = emit.spread(emit.select(active, access.positions, emit.number(IDLE, 32)))
        instruction = emit.add(Instruction(routine(screen.screen, touch), (), (positions, access.id), places))
        if step in self._phases.in_lds and not self._copies:
            self._in_lds[self._phases.leader[step.block]].append(
                (access._replace(positions=positions), touch, instruction)
            )

    def _without_twins(self, access: Access, touch: screen.Touch, active: Plane) -> tuple[screen.Touch, Plane]:
        """Of lanes that surely store the same to the same place, only the first is screened."""
        step, emit, lanes = access.step, self.emit, np.arange(self.emit.lanes)
        value, place = step.values[0], list(values_in(step.pointer))
        is_uniform = not self.lowering.divergence.varies(value)
        if not is_uniform and (self._numbering.leaders(place).ravel() == lanes).all():
            return touch, active
        if access.active.constant is None:  # any twin may be the only active one
            leaders = self._numbering.leaders([value])
            agree = bool((leaders == leaders[:, :1]).all())
            if agree:
                self._require_equal(value, lanes & -emit.wave, access.active)
            return touch._replace(lanes_agree=agree), active
        is_active = np.broadcast_to(access.active.constant, lanes.shape)
        classes = np.where(is_active, self._numbering.leaders([value, *place]).ravel(), -1)
        _, firsts, inverse = np.unique(classes, return_index=True, return_inverse=True)
        leaders = firsts[inverse]
        self._require_equal(value, leaders, access.active)
        is_shared = bool((leaders // emit.wave != lanes // emit.wave)[is_active].any())
        if is_shared and memory.may_be(access.buffers, Space.GLOBAL) and self.program.analysis(Influence).heeded:
            return touch, active  # the interpreter would go on to try the atomics in another order
        touch = touch._replace(lanes_agree=is_uniform, is_shared=is_shared)
        return touch, emit.both(active, emit.constant(leaders == lanes, 1))

    def _require_equal(self, value: Value, leaders: Array, active: Plane) -> None:
        """Which of two NaNs a sum keeps depends on their order."""
        for plane in self.lowering.values[value]:
            if plane.is_varying and (leaders != np.arange(len(leaders))).any():
                self.emit.effect(
                    routine(screen.require_equal, plane.width), plane, self.emit.constant(leaders, 32), active
                )

    def end(self) -> None:
        """A phase that only reads LDS needs no screen. Nor does one whose addresses are constant, and never meet."""
        for phase in self._in_lds.values():
            accesses, touches, instructions = zip(*phase)
            is_safe = not any(each.step.writes for each in accesses) or self._is_proved(accesses, touches)
            for access, instruction in zip(accesses, instructions):
                instruction.has_effect = not is_safe or memory.may_be(access.buffers, Space.GLOBAL)

    def bind(self, launch: Launch, table: Array) -> Screens:
        screened = Screens({extent: Sharing(extent, launch) for extent in Sites(launch).within(Space.GLOBAL)})
        screened.locks = [np.zeros((extent.size >> PAGE_BITS) + 1, np.uint8) for extent in screened]
        for id, place in self._states.items():
            table[id, STATES] = place
        for (extent, sharing), locks in zip(screened.items(), screened.locks):
            if sharing.states.dtype != np.uint32:
                raise Unsupported("so many waves")
            for buffer in extent.starts:
                table[buffer.id, STATES], table[buffer.id, LOCKS] = sharing.states.ctypes.data, locks.ctypes.data
        return screened

    def _is_proved(self, accesses: Sequence[Access], touches: Sequence[screen.Touch]) -> bool:
        if any(each.positions.constant is None or each.id.constant is None for each in accesses):
            return False
        # By buffer and byte, a bit for each wave that has touched it, and for each that has written it.
        size = max(buffer.size for access in accesses for buffer in access.buffers or ())
        waves: defaultdict[Plane, Array] = defaultdict(lambda: np.zeros((2, size), np.uint64))
        shared: list[tuple[Plane, Array]] = []
        for access, touch in zip(accesses, touches):
            positions = np.asarray(access.positions.constant).view(np.int32).reshape(-1, self.emit.wave)
            wave, lane = np.nonzero(positions >= 0)
            starts = positions[wave, lane]
            gaps = np.diff(np.sort((0 if touch.is_shared else wave.astype(np.int64) << 32) | starts))
            if touch.kind is Kind.WRITE and (not touch.is_whole or (gaps < touch.size).any()):
                return False
            places = starts[:, None] + np.arange(touch.size)
            if touch.is_shared:
                shared.append((access.id, places))
                if self._phases.repeats(access.step.block):
                    return False
            for row in () if touch.is_shared else waves[access.id][: 1 + access.step.writes]:
                np.bitwise_or.at(row, places, np.uint64(1) << wave[:, None].astype(np.uint64))
        if any(((writes != 0) & (np.bitwise_count(uses) > 1)).any() for uses, writes in waves.values()):
            return False
        for id, places in shared:
            if waves[id][0, places].any():
                return False
            waves[id][0, places] = 1
        return True
