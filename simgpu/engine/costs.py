"""Roughly what a program's steps take, in seconds. It serves only to choose a tier."""

from math import prod
from typing import NamedTuple

from simgpu.engine.dispatch import BATCH_LANES
from simgpu.engine.launch import Launch
from simgpu.program.dataflow import flow
from simgpu.program.program import Program
from simgpu.program.ssa import BasicBlock, Step
from simgpu.program.steps import Annotation, Fact, Indeterminate, Matrix, MemoryStep, State

# Measured on the everyday kernels of the benchmarks, and rounded down.
_LAUNCH = 1e-4
_CALL = 3e-6  # of NumPy
_ELEMENT = 1e-9
_ELEMENT_OF_MEMORY = 2e-9
_PRODUCT = 0.12e-9
_CHECKED = 2  # times the cost without checks
_LOWERING, _LOWERING_OF_ELEMENT = 0.01, 25e-6


class Cost(NamedTuple):
    """Of a block in the interpreter. The native tier saves nearly all of the first two."""

    by_batch: float
    by_lane: float
    alike_by_lane: float  # the matrix arithmetic, which both tiers share

    def saving(self, batches: int, lanes: int, check: bool) -> float:
        return (self.by_batch * batches + self.by_lane * lanes) * _CHECKED**check


def least_saving(launch: Launch, check: bool) -> float:
    """If each block runs once."""
    lanes = len(launch.workgroups) * launch.geometry.waves * launch.geometry.wave
    return _LAUNCH * _CHECKED**check + launch.program.analysis(_whole_cost).saving(
        -(-lanes // BATCH_LANES), lanes, check
    )


def _whole_cost(program: Program) -> Cost:
    return Cost(*map(sum, zip(*program.analysis(block_costs).values())))


def block_costs(program: Program) -> dict[BasicBlock, Cost]:
    contents = {
        each: each.late if each.constant is None else each.constant for step in program.steps for each in step.operands
    }
    sources = [value for value, array in contents.items() if array is not None and array.shape[2] > 1]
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
    return _LOWERING + _LOWERING_OF_ELEMENT * sum(map(_elements, program.steps))


def _elements(step: Step) -> int:
    value = step.result or (step.operands[0] if step.operands else None)
    return prod(value.shape) if value else 1
