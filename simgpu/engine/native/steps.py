"""Lowers one step. Where there is no routine, Python computes it; where not even that will do, the code stops."""

from math import prod

import numpy as np

from simgpu.engine.native import arithmetic, matrix, memory, moves
from simgpu.engine.native.assembly import FLAGS
from simgpu.engine.native.lowering import Lowering, Planes
from simgpu.engine.native.routines import control
from simgpu.engine.native.routines.calls import routine
from simgpu.program import steps
from simgpu.program.moves import reads_inactive_lanes
from simgpu.program.ssa import Step
from simgpu.program.steps import Fact


def lower_step(lowering: Lowering, step: Step) -> None:
    for instrument in lowering.instruments:
        instrument.before(step)
    if not _fold(lowering, step):
        planes = _planes(lowering, step)
        if planes is None:
            lowering.emit.stop_if_any(lowering.active(step))
        if step.result:
            lowering.values[step.result] = lowering.zeros(step.result) if planes is None else planes
    for instrument in lowering.instruments:
        instrument.after(step)


def _fold(lowering: Lowering, step: Step) -> bool:
    """The builder could not know which lanes are active, or take an undefined value for the zeros that it holds."""
    contents = None
    if isinstance(step, steps.State) and step.fact is Fact.ACTIVE:
        contents = lowering.array_of(lowering.active(step))
    elif isinstance(step, steps.Indeterminate):
        contents = np.zeros((1, 1, 1, *step.result.shape), step.result.dtype)
    elif isinstance(step, steps.Pure) and not isinstance(step, steps.Matrix):
        operands = [each for each in map(lowering.known, step.operands) if each is not None]
        contents = step.compute(*operands) if len(operands) == len(step.operands) else None
    if contents is not None and step.result:
        lowering.folded[step.result] = contents
    return contents is not None


def _planes(lowering: Lowering, step: Step) -> Planes | None:
    match step:
        case steps.Move():
            return moves.move(lowering, step, [lowering.values[each] for each in step.operands[: step.moved]])
        case steps.Repack():
            return moves.repack(lowering, step, lowering.values[step.operands[0]])
        case steps.Elementwise():
            return arithmetic.elementwise(lowering, step) or _on_host(lowering, step)
        case steps.Reduce():
            return arithmetic.reduction(lowering, step) or _on_host(lowering, step)
        case steps.Matrix():
            return matrix.matrix(lowering, step) or _whole_waves_on_host(lowering, step)
        case steps.MemoryStep():
            return memory.memory_step(lowering, step)
        case steps.Lookup():
            return memory.look_up(lowering, step)
        case steps.State():
            return _fact(lowering, step)
        case steps.Doubt() if step.holds is reads_inactive_lanes:
            return _doubt(lowering, step)
        case steps.Transfer():  # it serves only to word a finding
            return ()
        case steps.Require() | steps.Defined() | steps.Notice():  # the annotations that the instruments know
            return ()
        case steps.Arrive():  # waves that are never apart at a barrier need not count them
            arrivals = sum(isinstance(each, steps.Arrive) for each in step.block.steps)
            return () if arrivals == 1 and not step.predicate and isinstance(step.block.end, steps.Wait) else None
    return None


def _on_host(lowering: Lowering, step: steps.Pure) -> Planes:
    result, operands = step.result, list(map(lowering.held, step.operands))
    return lowering.on_host(step.compute, operands, result.dtype, result.shape, lowering.divergence.varies(result))


def _whole_waves_on_host(lowering: Lowering, step: steps.Matrix) -> Planes:
    emit, active = lowering.emit, lowering.active(step)
    emit.stop_if_any(emit.both(active, emit.any_in_wave(emit.invert(active))))
    return _on_host(lowering, step)


def _fact(lowering: Lowering, step: steps.State) -> Planes | None:
    emit = lowering.emit
    if step.fact is Fact.ACTIVE:
        return [lowering.active(step)]
    if step.fact not in (Fact.FLAT_WORKGROUP_ID, Fact.WORKGROUP_ID):
        return None
    id = emit.fresh(routine(control.workgroup_id), 64, is_varying=False)
    if step.fact is Fact.FLAT_WORKGROUP_ID:
        return [id]
    below = emit.bound_late(64, lambda launch: prod(launch.geometry.grid[: step.index]))
    size = emit.bound_late(64, lambda launch: launch.geometry.grid[step.index])
    return [emit.pure(routine(control.coordinate), 64, id, below, size)]


def _doubt(lowering: Lowering, step: steps.Doubt) -> Planes:
    emit, (sources, active) = lowering.emit, map(lowering.one, step.operands)
    holds = emit.both(emit.both(active, moves.misses(lowering, sources, active)), lowering.active(step))
    if not holds.is_zero:
        lowering.doubts[flag := emit.flag()] = step
        emit.effect(routine(control.flag_if_any), holds, immediates=[FLAGS + flag])
    return ()
