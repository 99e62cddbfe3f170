"""Finds a kernel's control flow by following its code from the entry.

A call is inlined. If calls recurse, go through pointers or would make too much code, each function is there once, and
its return chooses among its callers as the kernel runs. Where a jump goes is only guessed here, from the `s_getpc_b64`
before it: the translation holds every guess against the registers, and corrects it.
"""

from collections import Counter, defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import cached_property
from typing import NamedTuple, TypeAlias

import numpy as np

from simgpu.errors import InputError
from simgpu.frontends.amdgcn import mode
from simgpu.frontends.amdgcn.instruction import Constant, Instruction, Operand, Register
from simgpu.frontends.amdgcn.module import Located, Module
from simgpu.program.graphs import reverse_postorder

MAX_INSTRUCTIONS = 1_000_000
_MAX_INLINED = 20_000  # instructions in the copies of functions

CALLS = ("s_swappc_b64", "s_call_b64")
CALL_BYTES = 4
JUMPS = (*CALLS, "s_setpc_b64")
_ENDS = ("s_endpgm", "s_endpgm_saved", "s_endpgm_ordered_ps_done", "s_code_end")
_DEBUG_TRAP = 3  # with no debugger, the wave goes on

Guesses: TypeAlias = dict[int, int]  # by SGPR: the address in the code object that it and the next seem to hold


class Call(NamedTuple):
    back: int  # the address that it returns to; or, where functions are not inlined, the function's own
    link: int  # the SGPR that holds the return address
    line: int = 0  # of the call, if it is inlined


Frame: TypeAlias = tuple[Call, ...]


class Place(NamedTuple):
    address: int
    mode: int
    frame: Frame = ()  # the calls that it is inlined in


@dataclass(eq=False)
class Stretch:
    """Instructions that run one after the other. If the last has an outcome, that chooses the successor."""

    code: list[tuple[Place, Located | InputError]]
    successors: dict[int, "Stretch"] = field(default_factory=dict)
    predecessors: list["Stretch"] = field(default_factory=list)
    is_guessed: bool = False  # other outcomes would have had other successors


@dataclass
class Survey:
    """What is known so far of the instructions at some addresses."""

    code: dict[int, Located | InputError] = field(default_factory=dict)
    outcomes: dict[int, set[int]] = field(default_factory=lambda: defaultdict(set))
    unknown: set[int] = field(default_factory=set)  # whose outcome only running can tell
    has_changed: bool = False  # since the code was last explored


def ends_wave(instruction: Instruction) -> bool:
    if instruction.mnemonic == "s_trap":
        return mode.immediate_of(instruction) != _DEBUG_TRAP
    return instruction.mnemonic in _ENDS


def stretches_from(module: Module, start: Place, wave: int, survey: Survey) -> list[Stretch]:
    """In reverse postorder."""
    explorer, survey.has_changed = _Explorer(module, wave, survey, inlines=True), False
    if not explorer.explore(start):
        explorer = _Explorer(module, wave, survey, inlines=False)
        explorer.explore(start)
    successors = explorer.successors
    reached = reverse_postorder([start], lambda place: successors[place].values())
    ways_in = Counter(other for place in reached for other in successors[place].values()) + Counter([start])
    stretches: dict[Place, Stretch] = {}
    for place in reached:
        if place not in stretches:
            stretches[place] = Stretch([])
        stretches[place].code.append((place, explorer.code[place.address]))
        following = successors[place].get(0)
        if place not in explorer.forks and following and ways_in[following] == 1:
            stretches[following] = stretches[place]
    ordered = list(dict.fromkeys(stretches[place] for place in reached))
    for stretch in ordered:
        stretch.is_guessed = stretch.code[-1][0] in explorer.guessed
        for outcome, place in successors[stretch.code[-1][0]].items():
            stretch.successors[outcome] = stretches[place]
            stretches[place].predecessors.append(stretch)
    return ordered


class _Explorer:
    def __init__(self, module: Module, wave: int, survey: Survey, *, inlines: bool) -> None:
        self.code = survey.code
        self.successors: dict[Place, dict[int, Place]] = defaultdict(dict)  # by outcome, which is 0 if there is none
        self.forks: set[Place] = set()  # those that have an outcome
        self.guessed: set[Place] = set()
        self._module, self._wave, self._survey, self._inlines = module, wave, survey, inlines
        self._pending: list[tuple[Place, Frame, Guesses]] = []
        self._seen: set[tuple[Place, Frame]] = set()
        self._callers: dict[Frame, dict[int, set[Frame]]] = defaultdict(lambda: defaultdict(set))
        self._open: list[tuple[Place, Frame]] = []  # jumps and returns, which gain successors as more is found
        self._taken: set[int] = set()  # addresses that the code works out
        self._can_inline = True

    def explore(self, start: Place) -> bool:
        """False if it was to inline, and cannot."""
        self._start_mode, inlined, has_grown = start.mode, 0, True
        self._reach(start, (), {})
        while has_grown:
            while self._pending:
                place, frame, guesses = self._pending.pop()
                self._follow(place, frame, guesses)
                inlined += bool(frame)
                if self._inlines and (not self._can_inline or inlined > _MAX_INLINED):
                    return False
                if len(self._seen) > MAX_INSTRUCTIONS:
                    raise InputError(f"a kernel may reach at most {MAX_INSTRUCTIONS:,} instructions")
            before = self._size()
            for place, frame in list(self._open):
                self._jump_anywhere(place, frame)
            has_grown = self._size() > before
        return self._can_inline

    def _size(self) -> int:
        return len(self._seen) + sum(len(self.successors[place]) for place, _ in self._open)

    def _reach(self, place: Place, frame: Frame, guesses: Guesses) -> Place:
        place = place._replace(frame=frame if self._inlines else ())
        if (place, frame) not in self._seen:
            self._seen.add((place, frame))
            self._pending.append((place, frame, guesses))
        return place

    def _at(self, address: int) -> Instruction | None:
        if address not in self.code:
            try:
                self.code[address] = self._module.instruction_at(address, self._wave)
            except InputError as error:
                self.code[address] = error
        found = self.code[address]
        return found.instruction if isinstance(found, Located) else None

    def _follow(self, place: Place, frame: Frame, guesses: Guesses) -> None:
        instruction = self._at(place.address)
        if instruction is None or ends_wave(instruction):
            return
        name, after = instruction.mnemonic, place._replace(address=place.address + instruction.size)
        ways: dict[int, Place] = {}
        if name in JUMPS:
            self._jump(place, frame, guesses)
        elif name == "s_branch":
            ways = {0: place._replace(address=instruction.branch_target(place.address))}
        elif name.startswith("s_cbranch") and instruction.family == "SOPP":
            ways = {1: place._replace(address=instruction.branch_target(place.address)), 0: after}
            self.forks.add(place)
        elif name == "s_setreg_b32" and (bits := mode.field_of(instruction)):
            values = {bits.of(self._start_mode), *self._survey.outcomes.get(place.address, ())}
            if place.address in self._survey.unknown and bits.width <= mode.MAX_UNKNOWN_BITS:
                values = set(range(1 << bits.width))
            ways = {value: after._replace(mode=mode.written(place.mode, bits, value)) for value in sorted(values)}
            self.forks.add(place)
            self.guessed.add(place)
        else:
            ways = {0: after._replace(mode=mode.after(instruction, place.mode))}
            guesses = self._guess(instruction, after.address, guesses)
        for outcome, way in ways.items():
            self.successors[place][outcome] = self._reach(way, frame, guesses)

    def _jump(self, place: Place, frame: Frame, guesses: Guesses) -> None:
        instruction = self._instruction(place)
        self.forks.add(place)
        if instruction.mnemonic in CALLS:  # what the caller has in its registers is likely to outlast the call
            self._reach(place._replace(address=place.address + instruction.size), frame, guesses)
        targets = set(self._survey.outcomes.get(place.address, ()))
        if instruction.mnemonic == "s_call_b64":
            targets.add(instruction.branch_target(place.address))
        elif (guess := guesses.get(_sgpr(instruction.sources[0]))) and place.address not in self._survey.unknown:
            targets.add(guess)
            self.guessed.add(place)
        else:
            self._open.append((place, frame))
        for target in sorted(targets):
            self._go(place, frame, target)

    def _jump_anywhere(self, place: Place, frame: Frame) -> None:
        instruction = self._instruction(place)
        if instruction.mnemonic not in CALLS and frame:
            for back, callers in self._callers[frame].items():
                for caller in callers:
                    self.successors[place][back] = self._reach(place._replace(address=back), caller, {})
            if _sgpr(instruction.sources[0]) == frame[-1].link:
                return
        targets = sorted(each for each in self._taken | self._stored_functions if self._is_code(each))
        self._can_inline &= not targets or instruction.mnemonic not in CALLS
        for target in targets:
            self._go(place, frame, target)

    def _go(self, place: Place, frame: Frame, target: int) -> None:
        instruction = self._instruction(place)
        if instruction.mnemonic in CALLS:
            back, link, caller = place.address + instruction.size, _sgpr(instruction.operands[0]), frame
            call = Call(back, link, self._located(place).line)
            self._can_inline &= call not in frame
            frame = (*frame, call) if self._inlines else (Call(target, link),)
            self._callers[frame][back].add(caller)
        elif target in self._callers[frame]:  # a return, which is seen to later
            return
        self.successors[place][target] = self._reach(place._replace(address=target), frame, {})

    def _guess(self, instruction: Instruction, after: int, guesses: Guesses) -> Guesses:
        name, operands = instruction.mnemonic, instruction.operands
        if not (guesses or name == "s_getpc_b64") or not operands or (written := _sgpr(operands[0])) < 0:
            return guesses
        address = guesses.get(_sgpr(operands[1])) if len(operands) > 1 else None
        if name == "s_getpc_b64":
            return guesses | {written: after}
        if address and name in ("s_add_u32", "s_add_co_u32") and isinstance(operands[2], Constant):
            address += (operands[2].bits ^ 1 << 31) - (1 << 31)
        elif address and name in ("s_load_dwordx2", "s_load_b64"):
            address = self._stored_at(address + instruction.modifier("offset"))
        elif name not in ("s_mov_b32", "s_mov_b64"):
            address = None
        if address:
            self._taken.add(address)
            return guesses | {written: address}
        is_kept = written not in guesses or operands[0].role.startswith("src")
        return guesses if is_kept else {number: each for number, each in guesses.items() if number != written}

    def _instruction(self, place: Place) -> Instruction:
        return self._located(place).instruction

    def _located(self, place: Place) -> Located:
        located = self.code[place.address]
        assert isinstance(located, Located)
        return located

    def _stored_at(self, address: int) -> int | None:
        try:
            return int.from_bytes(self._module.read(address, 8), "little")
        except InputError:
            return None

    def _is_code(self, address: int) -> bool:
        return any(segment.executable and address in segment.addresses for segment in self._module.segments)

    @cached_property
    def _stored_functions(self) -> set[int]:
        """Those whose addresses the code object's data hold."""
        functions = [symbol.address for symbol in self._module.symbols.values() if symbol.is_function]
        return {int(each) for words in self._data() for each in words[np.isin(words, np.array(functions, np.uint64))]}

    def _data(self) -> Iterator[np.ndarray]:
        for segment in self._module.segments:
            data = segment.data[-segment.address % 8 :]
            yield np.frombuffer(data, "<u8", len(data) // 8)


def _sgpr(operand: Operand) -> int:
    """Its number, or -1 if it is something else."""
    return operand.number if isinstance(operand, Register) and operand.file == "s" else -1
