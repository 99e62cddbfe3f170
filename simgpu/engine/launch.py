"""One run of a program: what it was given, and what has come of it so far."""

from collections.abc import Callable, Sequence
from functools import cached_property
from typing import Any

import numpy as np

from simgpu.engine.device import DeviceMemory
from simgpu.engine.findings import Findings
from simgpu.engine.printing import Printed
from simgpu.engine.seams import Seams
from simgpu.fidelity import Inexact, Level
from simgpu.numerics.dtypes import Array
from simgpu.program.buffers import Buffer
from simgpu.program.dataflow import buffers_reached
from simgpu.program.inputs import Inputs
from simgpu.program.location import Location
from simgpu.program.program import Program
from simgpu.program.ssa import BasicBlock
from simgpu.program.steps import MemoryStep


class Launch:
    def __init__(self, program: Program, inputs: Inputs, values: list[Any], workgroups: Sequence[int]) -> None:
        """`values` is what `program.bind` gave for those inputs. `workgroups` are the flat ids to run, ascending."""
        self.program = program
        self.inputs = inputs
        self.geometry = inputs.geometry
        self.values = values
        self.workgroups = workgroups
        self.memory = DeviceMemory(program, inputs, values)
        self.seams = Seams(self.memory, inputs)
        self.findings = Findings()
        self.notes = Findings()
        self.printed = Printed()
        self.trapped: set[int] = set()  # workgroups
        self.clamped = 0  # lanes' accesses that a buffer descriptor cut short
        self.visited: set[BasicBlock] = set()
        self.doubts: set[Inexact] = set()  # what only the run shows not to be exact
        self.host_atomics: set[Location] = set()  # those that have updated a wave's own copy of a host's buffer,
        self.shared_atomics: set[Location] = set()  # and those that have updated anything else
        self.stopping = False
        self.is_contrary = False  # see `contrary`
        self.meter: Callable[[BasicBlock, Array], None] | None = None  # hears of each block, and its workgroups
        threads = self.geometry.workgroups, self.geometry.threads
        self.results = [np.zeros(threads + result.shape, result.dtype) for result in program.results]

    @property
    def inexact(self) -> list[Inexact]:
        unseen = {
            Inexact(each.line, each.name, Level.ORDER_DEPENDENT) for each in self.host_atomics - self.shared_atomics
        }
        return sorted({record for block in self.visited for record in block.inexact} - unseen | self.doubts)

    @cached_property
    def reached(self) -> dict[MemoryStep, list[Buffer]]:
        """The buffers that each memory step may touch."""
        return {step: self.memory.among(ids) for step, ids in self.program.analysis(buffers_reached).items()}
