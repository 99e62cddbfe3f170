"""Finds the loops in which a wave may wait for another: those whose end depends on what they read from memory."""

from collections import defaultdict
from collections.abc import Container
from typing import NamedTuple, TypeGuard

from simgpu.program.buffers import UNKNOWN_ID
from simgpu.program.dataflow import ANY_BUFFER, buffers_reached
from simgpu.program.opcodes import Opcode
from simgpu.program.program import Program
from simgpu.program.slicing import Cause, LoopBody, backward_slice
from simgpu.program.ssa import BasicBlock, Loop, Value
from simgpu.program.steps import Atomic, Elementwise, Load, MemoryStep, Store, reads_clock
from simgpu.program.values import values_in

_WRAPPING = (Opcode.AND, Opcode.UREM, Opcode.SREM, Opcode.FLOOR_MOD)  # which bring a counter round again


class PollingLoop(NamedTuple):
    body: LoopBody
    polls: list[MemoryStep]  # the reads that its end depends on
    fixed: list[MemoryStep]  # those of them that ask at one place, trip after trip, for another's answer
    carried: list[Value]  # what its end depends on of all that one trip hands to the next
    counts: bool  # one of those is a counter, so no two trips start alike
    echoes: Container[MemoryStep]  # loads of what their own basic block has just stored, as a volatile local's are

    @property
    def is_meant_to_wait(self) -> bool:
        """A wait takes an atomic or a volatile load. A plain one suggests it only in a loop that does nothing else."""
        is_idle = bool(self.fixed) and not self.counts and not self.body.writes
        return is_idle or any(is_coherent(poll) and poll not in self.echoes for poll in self.polls)


def is_coherent(poll: MemoryStep) -> bool:
    return poll.volatile or poll.is_atomic or isinstance(poll, Atomic)


def loop_bodies(program: Program) -> dict[Loop, LoopBody]:
    blocks = defaultdict(list)
    for block in program.blocks:
        for loop in block.loops:
            blocks[loop].append(block)
    return {loop: LoopBody(own) for loop, own in blocks.items()}


def polling_loops(program: Program) -> list[PollingLoop]:
    bodies = program.analysis(loop_bodies).values()
    loops = (_polling(program, body) for body in bodies if any(map(_reads, body.steps)))
    return [loop for loop in loops if loop.polls]


def timed_loops(program: Program) -> set[BasicBlock]:
    """The headers of the loops whose end depends on a clock that they read."""
    bodies = (body for body in program.analysis(loop_bodies).values() if any(map(reads_clock, body.steps)))
    return {body.header for body in bodies if any(map(reads_clock, _causes_of_end(program, body)))}


def _reads(cause: Cause) -> TypeGuard[MemoryStep]:
    return isinstance(cause, MemoryStep) and cause.result is not None


def _causes_of_end(program: Program, body: LoopBody) -> list[Cause]:
    return backward_slice(program, [body], body.exits, _overlap)


def _overlap(ours: frozenset[int], theirs: frozenset[int]) -> bool:
    return bool(ours & theirs or {ANY_BUFFER, UNKNOWN_ID} & (ours | theirs))


def _polling(program: Program, body: LoopBody) -> PollingLoop:
    causes, reached = _causes_of_end(program, body), program.analysis(buffers_reached)
    parameters = set(values_in(body.header.parameters))
    carried = [cause for cause in causes if isinstance(cause, Value) and cause in parameters]
    counters = {value for value in carried if _is_counter(value, body)}
    walking, moving = _computed_from(counters, body, _WRAPPING), _computed_from(parameters, body)
    stored = {reached[write] for write in body.writes if not write.result}
    polls, fixed = [], []
    for step in filter(_reads, causes):
        if isinstance(step, Atomic) or step.pointer.offset not in walking:
            polls.append(step)
            is_relayed = not isinstance(step, Atomic) and any(_overlap(ids, reached[step]) for ids in stored)
            if step.pointer.offset not in moving and not is_relayed:
                fixed.append(step)
    return PollingLoop(body, polls, fixed, carried, bool(counters), program.analysis(_echoes))


def _echoes(program: Program) -> set[MemoryStep]:
    found: set[MemoryStep] = set()
    for block in program.blocks:
        stored = set()
        for step in block.steps:
            if isinstance(step, Store):
                stored.add(step.pointer)
            elif isinstance(step, Load) and step.pointer in stored:
                found.add(step)
    return found


def _is_counter(parameter: Value, body: LoopBody) -> bool:
    """Whether every trip adds to it, or takes from it, something other than zero that the launch has settled."""
    return all(
        isinstance(step := source.step, Elementwise)
        and step.opcode in (Opcode.ADD, Opcode.SUB)
        and step.operands[0] is parameter
        and step.operands[1].invariant
        and step.operands[1].integer != 0
        for source, _ in body.incoming[parameter]
    )


def _computed_from(values: set[Value], body: LoopBody, but_through: Container[Opcode] = ()) -> set[Value]:
    """Those values, and all that one trip computes from them."""
    found = set(values)
    for step in body.steps if found else ():
        is_stopped = isinstance(step, Elementwise) and step.opcode in but_through
        if step.result and not is_stopped and not found.isdisjoint(step.operands):
            found.add(step.result)
    return found
