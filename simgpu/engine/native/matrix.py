"""Lowers matrix instructions."""

from simgpu.engine.native.lowering import Lowering, Planes
from simgpu.engine.native.planes import Instruction, Plane
from simgpu.engine.native.routines.calls import routine
from simgpu.engine.native.routines.matrix import multiply
from simgpu.numerics.codegen import address_of
from simgpu.numerics.matrix.registers import RegisterProduct
from simgpu.program.steps import Matrix


def matrix(lowering: Lowering, step: Matrix) -> Planes | None:
    """None if it is not one of the usual products."""
    emit, operands = lowering.emit, [lowering.values[operand] for operand in step.operands]
    if not isinstance(step.compute, RegisterProduct):
        return None
    sizes = tuple((len(planes), planes[0].width) for planes in operands)
    plan = step.compute.plan_by_slot(tuple((slots, width // 8) for slots, width in sizes))
    emit.kept.append(plan)
    results = [Plane(plane.width, True) for plane in operands[2]]
    inputs = *(plane for planes in operands for plane in planes), lowering.active(step)
    immediates = address_of(plan.loop), plan.words.ctypes.data
    instruction = emit.add(Instruction(routine(multiply, emit.wave, sizes), results, inputs, immediates))
    for plane in results:
        plane.origin = instruction
    return results
