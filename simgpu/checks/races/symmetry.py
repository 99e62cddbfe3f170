"""Proves that all workgroups do the same, each to its own part of the arrays. A few can then stand for all."""

from collections.abc import Sequence

from simgpu.checks.races.influence import Influence
from simgpu.engine.launch import Launch
from simgpu.program.buffers import Space
from simgpu.program.dataflow import flow
from simgpu.program.opcodes import Opcode
from simgpu.program.poison import Flag
from simgpu.program.program import Program
from simgpu.program.ssa import Step, Value
from simgpu.program.steps import Annotation, Elementwise, Fact, Lookup, MemoryStep, Move, Pure, Repack, State
from simgpu.program.types import I1

_SHIFTING = (Opcode.ADD, Opcode.SUB, Opcode.ZEXT, Opcode.SEXT, Opcode.TRUNC, Opcode.FREEZE)


def are_workgroups_alike(launch: Launch) -> bool:
    """They are if their ids do nothing but shift addresses, and no array steers them."""
    program, influence = launch.program, launch.program.analysis(Influence)
    steering = (buffer for step in (*influence.layout_loads, *influence.index_loads) for buffer in launch.reached[step])
    if any(buffer.space is Space.GLOBAL and buffer.argument is not None for buffer in steering):
        return False
    by_workgroup = program.analysis(_by_workgroup)
    invariants = {value for step in program.steps for value in step.uses if value.invariant}
    sources = [value for value in invariants if launch.values[value.slot].size > 1]
    given = (step.result for step in program.steps if step.result and not isinstance(step, Pure | Lookup))
    sources += [value for value in given if value not in by_workgroup]
    by_thread = set(flow(program, dict.fromkeys(sources, (True,)), _computed_from))
    return all(_only_shifts(step, by_workgroup, by_thread) for step in program.steps)


def _only_shifts(step: Step, by_workgroup: set[Value], by_thread: set[Value]) -> bool:
    taken = by_workgroup.intersection((*step.operands, step.predicate))
    if not taken or isinstance(step, Annotation | Lookup | Repack):
        return True
    if isinstance(step, MemoryStep):
        descriptor = step.pointer.descriptor
        return taken <= {step.pointer.offset, descriptor and descriptor.start}.difference(step.values)
    if not isinstance(step, Pure) or step.result.element == I1:
        return False
    if by_thread.isdisjoint(step.operands):
        return True
    if isinstance(step, Move):
        return taken.isdisjoint(step.operands[step.moved :]) and step.opcode is not Opcode.SELECT
    if step.opcode in (Opcode.MUL, Opcode.SHL):
        return step.operands[1] not in by_thread and step.operands[1] not in by_workgroup
    return step.opcode in _SHIFTING or (isinstance(step, Elementwise) and Flag.DISJOINT in step.flags)


def _by_workgroup(program: Program) -> set[Value]:
    """The values that are computed from its id."""
    facts = (Fact.WORKGROUP_ID, Fact.FLAT_WORKGROUP_ID)
    ids = [step.result for step in program.steps if isinstance(step, State) and step.fact in facts]
    return set(flow(program, dict.fromkeys(ids, (True,)), _computed_from))


def _computed_from(step: Step) -> Sequence[Value]:
    return step.operands if isinstance(step, Pure | Lookup) else ()
