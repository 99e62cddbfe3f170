"""A translated kernel: basic blocks of steps, joined by edges. Calls are inlined and all control flow is flat."""

from __future__ import annotations

from collections.abc import Callable, Hashable
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, TypeVar

import numpy as np

from simgpu.machine.targets import Target
from simgpu.numerics.dtypes import Array
from simgpu.program.buffers import Buffer
from simgpu.program.geometry import Workgroup
from simgpu.program.inputs import Input, Inputs
from simgpu.program.liveness import Lifetimes
from simgpu.program.location import Location
from simgpu.program.ssa import BasicBlock, Loop, Step, Value
from simgpu.program.steps import Given, Pure
from simgpu.program.timing import Hazard, PendingLoad

Result = TypeVar("Result")


@dataclass(eq=False)
class Program:
    target: Target
    workgroup: Workgroup
    assumptions: dict[Input, Hashable]  # what a launch must answer to be served by it
    constants: list[Array | None]  # by slot
    prologue: list[Given | Pure]  # computes the values that are bound late, once for each launch
    blocks: list[BasicBlock]  # in rank order, the entry first
    lifetimes: Lifetimes
    buffers: list[Buffer]  # by id
    results: list[Value]  # what the entry returns
    endless: frozenset[Loop]  # the loops with no way out
    whole_waves: bool = False  # lanes past the last thread run too: the program masks them itself
    occupancy: int | None = None  # how many of its waves the registers of a SIMD hold, if it says what it takes
    hazards: list[Hazard] = field(default_factory=list)  # the worst first
    pending: dict[Location, tuple[PendingLoad, ...]] = field(default_factory=dict)  # after each instruction, if traced
    _analyses: dict[Callable[[Program], Any], Any] = field(default_factory=dict, repr=False)

    @cached_property
    def steps(self) -> list[Step]:
        return [step for block in self.blocks for step in (*block.steps, block.end)]

    def analysis(self, analyse: Callable[[Program], Result]) -> Result:
        """`analyse(self)`, worked out once and kept for all launches."""
        if analyse not in self._analyses:
            self._analyses[analyse] = analyse(self)
        return self._analyses[analyse]

    def bind(self, inputs: Inputs) -> list[Any] | None:
        """By slot, the values that a launch starts with. None if the program does not serve that launch."""
        if any(inputs[input] != answer for input, answer in self.assumptions.items()):
            return None
        values: list[Any] = list(self.constants)
        with np.errstate(all="ignore"):
            for step in self.prologue:
                if isinstance(step, Given):
                    values[step.result.slot] = inputs.array(step.input, step.result.type)
                    continue
                operands = [values[operand.slot] for operand in step.operands]
                if any(case.where(*operands).any() for case in step.undefined):
                    return None  # observers must see this step, so it has to run with the kernel
                values[step.result.slot] = step.compute(*operands)
        return values
