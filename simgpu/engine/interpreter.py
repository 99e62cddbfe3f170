"""Runs one step for a group of lanes, as a NumPy call on their arrays."""

from functools import partial

import numpy as np

from simgpu.engine import atomics, clocks, host, memory
from simgpu.engine.batch import Group
from simgpu.engine.observer import Action
from simgpu.engine.printing import Turn
from simgpu.fidelity import Inexact, Level
from simgpu.numerics.dtypes import Array
from simgpu.program import steps
from simgpu.program.geometry import coordinate
from simgpu.program.program import Program
from simgpu.program.ssa import Step
from simgpu.program.steps import Fact
from simgpu.program.values import UNIFORM


def actions(program: Program) -> dict[Step, Action]:
    """Of the steps that do something. The scheduler sees to predicates and terminators."""
    every = (step for block in program.blocks for step in block.steps)
    return {
        step: _action(step) for step in every if not isinstance(step, steps.Annotation) or type(step) is steps.Transfer
    }


def _action(step: Step) -> Action:
    match step:
        case steps.Matrix():
            return _matrix(step)
        case steps.Pure():
            return _pure(step)
        case steps.Load():
            return memory.load(step)
        case steps.Store():
            return partial(memory.store, step)
        case steps.Atomic():
            return partial(atomics.atomic, step)
        case steps.Indeterminate():
            zeros = np.zeros(UNIFORM + step.result.shape, step.result.dtype)
            return lambda group: group.give(step.result, zeros)
        case steps.State():
            return lambda group: group.give(step.result, _fact(step, group))
        case steps.Lookup():
            return lambda group: group.give(step.result, _look_up(step, group))
        case steps.Arrive():
            return lambda group: group.batch.arrive(group.waves)
        case steps.Print():
            return partial(_print, step)
        case steps.Trap():
            return partial(host.trap, step)
        case steps.Transfer():
            return partial(_transfer, step)
        case steps.Doubt():
            return partial(_doubt, step)
        case steps.Refuse():
            return partial(_refuse, step)
    raise AssertionError(f"{type(step).__name__} is not a kind of step")


def _pure(step: steps.Pure) -> Action:
    compute, out, slots = step.compute, step.result.slot, [operand.slot for operand in step.operands]
    first, last = slots[0], slots[-1]

    def unary(group: Group) -> None:
        values = group.values
        values[out] = compute(values[first])

    def binary(group: Group) -> None:
        values = group.values
        values[out] = compute(values[first], values[last])

    def variadic(group: Group) -> None:
        values = group.values
        values[out] = compute(*[values[slot] for slot in slots])

    return unary if len(slots) == 1 else binary if len(slots) == 2 else variadic


def _matrix(step: steps.Matrix) -> Action:
    def run(group: Group) -> None:
        operands, mask = group.operands(step), group.mask
        if mask.shape[2] > 1 and (mask != mask[:, :, :1]).any():
            # What inactive lanes hold depends on the batch, so they give zeros.
            operands = [np.where(mask[..., None], each, np.zeros((), each.dtype)) for each in operands]
        group.give(step.result, step.compute(*operands))

    return run


def _fact(step: steps.State, group: Group) -> Array:
    batch, geometry = group.batch, group.batch.launch.geometry
    if step.fact is Fact.ACTIVE:
        return group.mask & np.ones((1, 1, geometry.wave), bool)
    if step.fact is Fact.CLOCK:
        return clocks.ticks(batch) + np.uint64(step.index)
    flat = batch.workgroups.view(np.uint64)[:, None, None]
    if step.fact is Fact.FLAT_WORKGROUP_ID:
        return flat
    if step.fact is Fact.WORKGROUP_ID:
        return coordinate(flat, geometry.grid, step.index)
    threads = (flat * np.uint64(geometry.threads) + geometry.thread_ids).view(np.int64)
    return np.take(batch.launch.inputs.own_values(step.index), threads, axis=0, mode="clip")


def _look_up(step: steps.Lookup, group: Group) -> Array:
    """The ids that inactive lanes hold may be anything, so they are clipped."""
    device, operands = group.batch.launch.memory, group.operands(step)
    if isinstance(step, steps.BufferAt):
        return device.buffer_at(*operands, is_flat=step.is_flat)
    if isinstance(step, steps.SizeOf):
        return device.sizes.take(operands[0], mode="clip")
    if isinstance(step, steps.AddressOf):
        ids, offsets = operands
        return device.addresses.take(ids, mode="clip") + offsets
    addresses, ids = operands
    return addresses - device.addresses.take(ids, mode="clip")


def _print(step: steps.Print, group: Group) -> None:
    batch = group.batch
    printed, threads = batch.launch.printed, np.argwhere(np.broadcast_to(group.mask, batch.shape))
    operands = [np.broadcast_to(values, batch.shape + values.shape[-1:]) for values in group.operands(step)]
    for done, thread in enumerate(map(tuple, threads.tolist())):
        turn = batch.turn(thread)
        if printed.skips(Turn(turn.workgroup, 0, 0, 0), len(threads) - done):
            break
        printed.add(turn, step.text(*(values[thread].tobytes() for values in operands)))


def _transfer(step: steps.Transfer, group: Group) -> None:
    group.batch.calls = group.batch.calls.after(step, group.waves, group.operands(step))


def _refuse(step: steps.Refuse, group: Group) -> None:
    raise step.location.error(step.cause)


def _doubt(step: steps.Doubt, group: Group) -> None:
    if step.holds(*group.operands(step)):
        group.batch.launch.doubts.add(Inexact(step.location.line, step.location.name, Level.ASSUMED))
