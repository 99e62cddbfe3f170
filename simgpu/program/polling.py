"""Finds the loops in which a wave may wait for another: those whose end depends on what they read from memory."""

from collections import defaultdict
from collections.abc import Container
from functools import partial
from typing import NamedTuple

from simgpu.program.buffers import UNKNOWN_ID
from simgpu.program.dataflow import ANY_BUFFER, buffers_reached
from simgpu.program.graphs import reverse_postorder
from simgpu.program.opcodes import Opcode
from simgpu.program.program import Program
from simgpu.program.slicing import LoopBody, backward_slice
from simgpu.program.ssa import BasicBlock, Loop, Value
from simgpu.program.steps import Atomic, Elementwise, MemoryStep, reads_clock
from simgpu.program.values import values_in

_WRAPPING = (Opcode.AND, Opcode.UREM, Opcode.SREM, Opcode.FLOOR_MOD)  # which bring a counter round again


class PollingLoop(NamedTuple):
    body: LoopBody
    polls: list[MemoryStep]  # the reads that its end depends on
    fixed: list[MemoryStep]  # those of them that ask at one place, trip after trip, for another's answer
    carried: list[Value]  # what its end depends on of all that one trip hands to the next
    counts: bool  # one of those is a counter, so no two trips start alike


def loop_bodies(program: Program) -> dict[Loop, LoopBody]:
    blocks = defaultdict(list)
    for block in program.blocks:
        for loop in block.loops:
            blocks[loop].append(block)
    return {loop: LoopBody(own) for loop, own in blocks.items()}


def polling_loops(program: Program) -> list[PollingLoop]:
    loops = (_polling(program, body) for body in program.analysis(loop_bodies).values())
    return [loop for loop in loops if loop.polls]


def timed_loops(program: Program) -> set[BasicBlock]:
    """The headers of the loops whose end depends on a clock that they read."""
    bodies, overlap = program.analysis(loop_bodies).values(), partial(_overlap, program)
    return {body.header for body in bodies if any(map(reads_clock, backward_slice([body], body.exits, overlap)))}


def _overlap(program: Program, first: MemoryStep, second: MemoryStep) -> bool:
    ours, theirs = (program.analysis(buffers_reached)[step] for step in (first, second))
    return bool(ours & theirs or {ANY_BUFFER, UNKNOWN_ID} & (ours | theirs))


def _polling(program: Program, body: LoopBody) -> PollingLoop:
    overlap = partial(_overlap, program)
    causes = backward_slice([body], body.exits, overlap)
    parameters = set(values_in(body.header.parameters))
    carried = [cause for cause in causes if isinstance(cause, Value) and cause in parameters]
    counters = {value for value in carried if _is_counter(value, body)}
    polls, fixed = [], []
    for step in causes:
        if isinstance(step, MemoryStep) and step.result:
            walks_an_array = not counters.isdisjoint(_computed_from(step.pointer.offset, body, _WRAPPING))
            if isinstance(step, Atomic) or not walks_an_array:
                polls.append(step)
                address = _computed_from(step.pointer.offset, body)
                is_relayed = any(not write.result and overlap(write, step) for write in body.writes)
                if parameters.isdisjoint(address) and (isinstance(step, Atomic) or not is_relayed):
                    fixed.append(step)
    return PollingLoop(body, polls, fixed, carried, bool(counters))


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


def _computed_from(value: Value, body: LoopBody, but_through: Container[Opcode] = ()) -> list[Value]:
    """Within one trip."""

    def operands(value: Value) -> tuple[Value, ...]:
        step = value.step
        if step is None or value.invariant or body.loop not in step.block.loops:
            return ()
        return () if isinstance(step, Elementwise) and step.opcode in but_through else step.operands

    return reverse_postorder([value], operands)
