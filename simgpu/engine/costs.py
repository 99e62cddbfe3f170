"""Roughly what a program's steps take, in seconds. It serves only to choose a tier."""

from math import prod
from typing import NamedTuple

from simgpu.program.dataflow import flow
from simgpu.program.program import Program
from simgpu.program.ssa import BasicBlock, Step
from simgpu.program.steps import Annotation, Fact, Indeterminate, Matrix, MemoryStep, State

# Measured on the everyday kernels of the benchmarks.
_CALL = 3e-6  # of NumPy
_ELEMENT = 0.6e-9
_ELEMENT_OF_MEMORY = 1.2e-9
_PRODUCT = 0.12e-9
_LOWERING = 25e-6  # for each element


class Cost(NamedTuple):
    """Of a block in the interpreter, for a batch. The native tier saves nearly all of the first two."""

    fixed: float
    by_lane: float
    alike_by_lane: float  # the matrix arithmetic, which both tiers share


def block_costs(program: Program) -> dict[BasicBlock, Cost]:
    operands = {value for step in program.steps for value in step.operands if value.invariant}
    sources = [each for each in operands if (each.late if each.constant is None else each.constant).shape[2] > 1]  # type: ignore[union-attr]
    sources += [step.result for step in program.steps if isinstance(step, State) and step.fact is Fact.ACTIVE]
    varying = flow(program, dict.fromkeys(sources, (True,)), lambda step: step.operands)

    def cost(block: BasicBlock) -> Cost:
        steps = [step for step in block.steps if not isinstance(step, Annotation | Indeterminate)]
        by_lane = sum(
            _elements(step) * (_ELEMENT_OF_MEMORY if isinstance(step, MemoryStep) else _ELEMENT)
            for step in steps
            if not varying.keys().isdisjoint(step.operands)
        )
        instructions = (step.instruction for step in steps if isinstance(step, Matrix))
        products = sum(each.blocks * each.m * each.n * each.k for each in instructions)
        return Cost(_CALL * (len(steps) + 1), by_lane, _PRODUCT * products / program.workgroup.wave)

    return {block: cost(block) for block in program.blocks}


def lowering_seconds(program: Program) -> float:
    return _LOWERING * sum(map(_elements, program.steps))


def _elements(step: Step) -> int:
    value = step.result or (step.operands[0] if step.operands else None)
    return prod(value.shape) if value else 1
