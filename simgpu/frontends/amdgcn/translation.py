"""Translates a kernel's stretches of code, in order, to basic blocks.

A loop's header is translated before the way back to it. It takes for granted that the registers which the loop does not
name, and EXEC, come back as they were. If that or a guess of `flow` proves wrong, the translation starts again.
"""

from collections import defaultdict
from collections.abc import Callable
from contextlib import nullcontext
from dataclasses import dataclass, field
from heapq import heappop, heappush
from itertools import count
from typing import NamedTuple, TypeVar

import numpy as np

from simgpu.errors import InputError
from simgpu.frontends.amdgcn import masks
from simgpu.frontends.amdgcn.changes import LoopChanges
from simgpu.frontends.amdgcn.flow import CALL_BYTES, CALLS, JUMPS, Place, Stretch, Survey, ends_wave, stretches_from
from simgpu.frontends.amdgcn.instruction import Instruction, Register
from simgpu.frontends.amdgcn.lifter import Lifter
from simgpu.frontends.amdgcn.masks import Mask
from simgpu.frontends.amdgcn.memories import Memories, scratch_descriptor_in
from simgpu.frontends.amdgcn.mode import ModeRegister
from simgpu.frontends.amdgcn.module import Located, Module
from simgpu.frontends.amdgcn.orderings import find_fences, state_orderings
from simgpu.frontends.amdgcn.owners import resolve_buffers
from simgpu.frontends.amdgcn.registers import SCC, VSKIP, Cell, Cells, Incoming, Join, Name, Need, is_mask
from simgpu.frontends.amdgcn.registry import is_vector, lift
from simgpu.frontends.amdgcn.timing.checking import check_timing
from simgpu.frontends.amdgcn.timing.footprints import destinations
from simgpu.frontends.amdgcn.timing.marks import leave_mark
from simgpu.frontends.amdgcn.tracing import announced
from simgpu.frontends.amdgcn.values import Scope
from simgpu.garbage import collection_paused
from simgpu.program.graphs import reverse_postorder
from simgpu.program.location import Location
from simgpu.program.opcodes import Opcode
from simgpu.program.program import Program
from simgpu.program.pruning import prune
from simgpu.program.ssa import BasicBlock, Value
from simgpu.program.steps import Transfer
from simgpu.program.types import I1

AnyLifter = TypeVar("AnyLifter", bound=Lifter)

_MAX_ATTEMPTS = 100


@dataclass
class _Lessons:
    """What earlier attempts have shown. Each is of a place where paths meet."""

    survey: Survey = field(default_factory=Survey)
    varying: dict[Place, set[Name]] = field(default_factory=lambda: defaultdict(set))
    widening: set[Place] = field(default_factory=set)  # where EXEC may come back with more lanes than it first had
    unbalanced: set[Place] = field(default_factory=set)  # where lanes may be neither in EXEC nor among those that left


class _Arrival(NamedTuple):
    """The end of one path to a stretch."""

    block: BasicBlock
    scope: Scope
    location: Location
    cells: Cells
    exec: Mask


@dataclass
class _Entry:
    """How a stretch was begun."""

    join: Join
    cells: Cells
    varying: set[Name]
    bound: Mask  # EXEC lies within it
    leavers: list[Name]  # the mask, if any, that holds all the other lanes of `bound`


@collection_paused()
@np.errstate(all="ignore")
def translate(module: Module, begin: Callable[[], Lifter]) -> Program:
    """`begin` gives a lifter at the kernel's entry, with the registers that a wave starts with."""
    build = lift_code(module, begin)
    blocks = reverse_postorder([build.entry_block], lambda block: block.successors)
    if build.observed:
        check_timing(build, blocks, module.llvm_version)
    resolve_buffers(build, blocks)
    prune(blocks)
    if build.observed:
        find_fences(blocks, build.buffers)
        state_orderings(blocks, build.target, shares_cache=build.state(Memories).shares_cache)
    build.block = BasicBlock()
    program = build.finish()
    program.whole_waves = True
    return program


def lift_code(module: Module, begin: Callable[[], AnyLifter]) -> AnyLifter:
    """Builds all that can be reached from where `begin` leaves a new lifter. Gives the one whose attempt was sound."""
    lessons, changes = _Lessons(), None
    for _ in range(_MAX_ATTEMPTS):
        build = begin()
        start = Place(build.address, build.mode.bits)
        if changes is None or lessons.survey.has_changed:
            changes = LoopChanges(stretches_from(module, start, build.wave, lessons.survey), build)
        is_sound = _Attempt(build, changes, lessons).run()
        masks.forget()
        if is_sound:
            return build
    raise InputError("its control flow is too tangled to be followed")


class _Attempt:
    def __init__(self, build: Lifter, changes: LoopChanges, lessons: _Lessons) -> None:
        self.build, self.changes, self.lessons = build, changes, lessons
        self.stretches, self.ranks, self.dominators = changes.stretches, changes.ranks, changes.dominators
        self.arrivals: dict[Stretch, list[_Arrival]] = defaultdict(list)
        self.entries: dict[Stretch, _Entry] = {}
        self.ends: dict[Stretch, tuple[Scope, Mask, Mask]] = {}  # with EXEC at its start and its end
        self.waiting: list[int] = []  # ranks
        self.bits = (1 << position for position in count(1))
        frames = {each.code[0][0].frame for each in self.stretches}
        self.callers = {frame: (*(call.line for call in reversed(frame)), *build.callers) for frame in frames}
        self.shares_functions = frames == {()}
        self.is_sound = True

    def run(self) -> bool:
        """False if it has learnt something that makes its program wrong."""
        self._arrive(self.stretches[0])
        while self.waiting:
            self._translate(self.stretches[heappop(self.waiting)])
        stretch_of = {entry.join: stretch for stretch, entry in self.entries.items()}
        while self.build.unfilled and self.is_sound:
            join, need = self.build.unfilled.pop()
            self._fill(join, need, self.arrivals[stretch_of[join]])
        return self.is_sound

    def _translate(self, stretch: Stretch) -> None:
        build = self.build
        self._begin(stretch)
        first, build.outcome = build.exec, None
        for place, located in stretch.code:
            if not self._instruction(place, located):
                return build.exit()
        self.ends[stretch] = build.scope, first, build.exec
        if self.shares_functions and build.outcome and build.location.name in JUMPS:
            is_call = build.location.name in CALLS
            build.add(Transfer(back=build.address + CALL_BYTES) if is_call else Transfer(operands=(build.outcome,)))
        if build.outcome is None:
            self._arrive(stretch.successors[0])
        else:
            self._choose(stretch, build.outcome)

    def _instruction(self, place: Place, located: Located | InputError) -> bool:
        """Says whether the wave goes on."""
        build = self.build
        if isinstance(located, InputError):
            build.refuse(f"what follows it cannot be run: {located.cause}")
            return False
        instruction = located.instruction
        build.location, build.address = Location(located.line, instruction.mnemonic), place.address
        build.callers = self.callers[place.frame]
        build.block.operations += 1
        if build.mode.bits != place.mode:
            build.mode = ModeRegister(place.mode)
        lanes, goes_on = build.exec, not ends_wave(instruction)
        try:
            with announced(build, instruction) if build.traced else nullcontext():
                lift(build, instruction)
        except InputError as error:
            goes_on &= _needs_lanes(instruction)
            with build.under_exec() if goes_on else nullcontext():
                build.refuse(error.cause)
        except Exception as error:
            raise build.location.blame(error) from error
        if build.observed:
            leave_mark(build, instruction, lanes)
        return goes_on

    # Leaving a stretch

    def _choose(self, stretch: Stretch, outcome: Value) -> None:
        build, address, survey = self.build, stretch.code[-1][0].address, self.lessons.survey
        if outcome.constant is not None and outcome.constant.min() == outcome.constant.max():
            if (known := int(outcome.constant.max())) in stretch.successors:
                return self._leave(stretch, known)
            survey.outcomes[address].add(known)
            self.is_sound, survey.has_changed = False, True
        elif outcome.type == I1:
            self._leave_if(outcome, stretch, 1)
            return self._leave(stretch, 0)
        elif stretch.is_guessed and address not in survey.unknown:
            survey.unknown.add(address)
            self.is_sound, survey.has_changed = False, True
        for value in stretch.successors:
            candidate = build.constant(value, outcome.type)
            self._leave_if(build.elementwise(Opcode.ICMP, outcome, candidate, type=I1, immediate="eq"), stretch, value)
        what = "sets MODE to a value" if build.location.name == "s_setreg_b32" else "jumps to an address"
        build.refuse(f"it {what} that could not be foreseen, which is not modelled")
        build.exit()

    def _leave_if(self, condition: Value, stretch: Stretch, outcome: int) -> None:
        taken, otherwise = BasicBlock(), BasicBlock()
        self.build.branch(condition, taken, otherwise)
        self.build.enter(taken)
        self._leave(stretch, outcome)
        self.build.enter(otherwise)

    def _leave(self, stretch: Stretch, outcome: int) -> None:
        build = self.build
        if outcome and build.observed and build.location.name.startswith("s_cbranch"):
            _, skipped = stretch.successors[0].code[0]
            if isinstance(skipped, Located) and skipped.instruction.mnemonic == "s_branch":
                leave_mark(build, skipped.instruction, build.exec)  # LLVM counts it as a wait state on both ways
        self._arrive(stretch.successors[outcome])

    def _arrive(self, stretch: Stretch) -> None:
        build, bit = self.build, next(self.bits)
        build.block.calls = build.location.name in JUMPS
        arrival = _Arrival(
            build.block, Scope(bit, build.scope.dominators | bit), build.location, build.cells, build.exec
        )
        if not self.arrivals[stretch]:
            heappush(self.waiting, self.ranks[stretch])
        self.arrivals[stretch].append(arrival)
        if stretch in self.entries:
            self._check(stretch, arrival)
            build.jump(self.entries[stretch].join.block)

    def _check(self, stretch: Stretch, arrival: _Arrival) -> None:
        entry, place, cells = self.entries[stretch], stretch.code[0][0], arrival.cells
        if changed := _differing(entry.cells, cells) - entry.varying:
            self.lessons.varying[place] |= changed
            self.is_sound = False
        lanes = self.build.mask_in([cells[name] for name in self.build.mask_names("exec")])
        if not masks.within(lanes, entry.bound):
            self.lessons.widening.add(place)
            self.is_sound = False
        if entry.leavers and [cells.get(name) for name in entry.leavers] != self._others(lanes, entry.bound):
            self.lessons.unbalanced.add(place)
            self.is_sound = False

    # Entering one

    def _begin(self, stretch: Stretch) -> None:
        build, arrivals, bit = self.build, self.arrivals[stretch], next(self.bits)
        first, dominator = arrivals[0], self.ends.get(self.dominators[stretch])
        build.scope = Scope(bit, (dominator[0].dominators if dominator else 1) | bit)
        build.cells, build.location = dict(first.cells), first.location
        if len(stretch.predecessors) + (stretch is self.stretches[0]) == 1:
            build.block, build.exec = first.block, first.exec
            return
        join, place = Join(BasicBlock()), stretch.code[0][0]
        for arrival in arrivals:
            build.block, build.location = arrival.block, arrival.location
            build.jump(join.block)
        build.enter(join.block)
        expected = self.changes.around(stretch)
        if expected.widens:
            self.lessons.widening.add(place)
        varying = self.lessons.varying[place] | expected.names - scratch_descriptor_in(build)
        varying.update(*(_differing(first.cells, arrival.cells) for arrival in arrivals[1:]))
        for name in varying:
            was_mask = any(is_mask(arrival.cells[name]) for arrival in arrivals if name in arrival.cells)
            build.cells[name] = Incoming(join, name, was_mask)
        bound: Mask = True
        leavers: list[Name] = []
        if not varying.isdisjoint(names := build.mask_names("exec")):
            varying.update(names)
            bound = self._bound(stretch)
            lanes = masks.of(build.parameter(join, Need(tuple(names), I1)))
            build.cells.update(zip(names, build.mask_cells(masks.both(lanes, bound))))
            leavers = [] if expected.widens else self._leavers(stretch, bound)
            build.cells.update(zip(leavers, self._others(lanes, bound)))
        build.refresh_exec()
        join.exec = build.exec
        self.entries[stretch] = _Entry(join, dict(build.cells), varying, bound, leavers)

    def _leavers(self, header: Stretch, bound: Mask) -> list[Name]:
        """The mask in which a compiler's loop gathers the lanes that have left it, to add them to EXEC afterwards."""
        build, (first, *others) = self.build, self.arrivals[header]
        if others or first.exec != bound or header.code[0][0] in self.lessons.unbalanced:
            return []
        ways_back = (each for each in header.predecessors if self.ranks[each] >= self.ranks[header])
        for instruction in (each.instruction for way in ways_back for _, each in way.code if isinstance(each, Located)):
            if instruction.mnemonic.startswith(("s_andn2_b", "s_and_not1_b")):
                written, *_, dropped = instruction.operands
                if isinstance(written, Register) and written.file == "exec" and isinstance(dropped, Register):
                    names = build.mask_names(dropped.file, dropped.number)
                    return names if [first.cells.get(name) for name in names] == build.mask_cells(False) else []
        return []

    def _others(self, lanes: Mask, bound: Mask) -> list[Cell]:
        return self.build.mask_cells(masks.both(bound, masks.inverse(lanes)))

    def _bound(self, stretch: Stretch) -> Mask:
        """The narrowest EXEC, of those on every path to here, that holds all the lanes which have arrived."""
        if stretch.code[0][0] in self.lessons.widening or stretch is self.stretches[0]:
            return True
        _, first, last = self.ends[self.dominators[stretch]]
        names = self.build.mask_names("exec")
        arrived = [self.build.mask_in([each.cells[name] for name in names]) for each in self.arrivals[stretch]]
        return next(bound for bound in (last, first, True) if all(masks.within(each, bound) for each in arrived))

    def _fill(self, join: Join, need: Need, arrivals: list[_Arrival]) -> None:
        """Gives a new parameter its source on each edge."""
        build, parameter = self.build, join.parameters[need]
        assert join.block.parameters is not None
        join.block.parameters.append(parameter)
        for build.block, build.scope, build.location, build.cells, lanes in arrivals:
            cells = [build.cell(name) for name in need.names]
            if need.type == I1 and need.names[0] not in (SCC, VSKIP):
                source = build.lanes_of(build.mask_in(cells))
            else:
                source = build.gather(cells, need.type, lanes if need.active_only else True)
            (edge,) = build.block.end.edges
            edge.sources.append(source)
            edge.parameters.append(parameter)


def _differing(cells: Cells, others: Cells) -> set[Name]:
    return {name for name, _ in cells.items() ^ others.items()}


def _needs_lanes(instruction: Instruction) -> bool:
    """Whether it does nothing in a wave with no active lane."""
    ignores_exec = instruction.mnemonic.startswith(("v_cmpx", "v_writelane")) or instruction.modifier("gds")
    writes_scalars = any(register.file not in "va" for register in destinations(instruction))
    return is_vector(instruction) and not writes_scalars and not ignores_exec
