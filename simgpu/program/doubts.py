"""Fidelity that depends on what becomes of a value, and so can be told only from a whole program."""

from collections import defaultdict
from collections.abc import Hashable, Mapping

import numpy as np

from simgpu.fidelity import Inexact, Level
from simgpu.numerics.dtypes import Array
from simgpu.program.dataflow import ANY_BUFFER, buffers_reached
from simgpu.program.host import HostBuffer
from simgpu.program.opcodes import Opcode
from simgpu.program.program import Program
from simgpu.program.ssa import Step, Value
from simgpu.program.steps import Annotation, Atomic, Elementwise, Move, Repack

_COMMUTING = (
    Opcode.ADD, Opcode.AND, Opcode.OR, Opcode.XOR, Opcode.UMIN, Opcode.UMAX, Opcode.SMIN, Opcode.SMAX, Opcode.BFI,
    Opcode.FMAXIMUM, Opcode.FMINIMUM, Opcode.FMAXNUM, Opcode.FMINNUM, Opcode.KEEP,
)  # fmt: skip


def note_open_orders(program: Program) -> None:
    """The order of atomics shows if one's result is used, or if those on one buffer do not commute."""
    writers: dict[Atomic, Hashable] = {}
    for block in program.blocks:
        for step, dead in zip(block.steps, block.dead_after):
            if isinstance(step, Atomic) and not _is_own(program, step):
                if (kind := _kind(step)) is None or step.result.slot not in dead:
                    _note(step, Level.ORDER_DEPENDENT)
                if step.writes:
                    writers[step] = kind
    if len(set(writers.values())) < 2:
        return
    reached, kinds = program.analysis(buffers_reached), defaultdict(set)
    for step, kind in writers.items():
        for id in reached[step]:
            kinds[id].add(kind)
    for step in writers:
        ids = kinds.keys() if ANY_BUFFER in reached[step] else reached[step] | kinds.keys() & {ANY_BUFFER}
        if len(set().union(*(kinds[id] for id in ids))) > 1:
            _note(step, Level.ORDER_DEPENDENT)


def _is_own(program: Program, step: Atomic) -> bool:
    """Whether it is on the wave's own copy of a host's buffer, which shows in no result."""
    return isinstance(program.buffers[step.pointer.buffer.integer or 0], HostBuffer)


def _kind(step: Atomic) -> Hashable:
    """Atomics of one kind commute. Those of None do not."""
    constant = step.values[0].constant
    if step.opcode is Opcode.EXCHANGE and constant is not None and constant.size == 1:
        return constant.tobytes()
    opcode = Opcode.ADD if step.opcode is Opcode.SUB else step.opcode
    return opcode if opcode in _COMMUTING else None


def note_doubted_lanes(program: Program, doubted: Mapping[Value, Array]) -> None:
    """Some lanes of these values are assumed. That counts unless reads of fixed lanes pass all of them over."""
    if not doubted:
        return
    reach = {value: {value.step: lanes} for value, lanes in doubted.items() if value.step}
    for step in program.steps:
        sources = [*step.uses, *(value for edge in getattr(step, "edges", ()) for value in edge.sources)]
        for value in () if isinstance(step, Annotation) else reach.keys() & sources:
            for origin, lanes in reach[value].items():
                passed = _passed_on(step, value, lanes)
                if passed is None or step.result is None:
                    _note(origin, Level.ASSUMED)
                elif passed.any():
                    own = reach.setdefault(step.result, {})
                    own[origin] = own.get(origin, False) | passed


def _passed_on(step: Step, operand: Value, lanes: Array) -> Array | None:
    """The lanes of the result that take from those lanes of the operand, if that is known."""
    if isinstance(step, Elementwise | Repack) or (isinstance(step, Move) and not step.across_lanes):
        return lanes
    if not isinstance(step, Move) or step.opcode is not Opcode.READ_LANE:
        return None
    source, *fallback, numbers, _ = step.operands
    if numbers.constant is None or numbers.constant.size not in (1, len(lanes)):
        return None
    read = numbers.constant.ravel().view(np.int32)
    return (lanes[read] & (read >= 0) & (operand is source)) | (lanes & (operand in fallback))


def _note(step: Step, level: Level) -> None:
    step.block.inexact.add(Inexact(step.location.line, step.location.name, level))
