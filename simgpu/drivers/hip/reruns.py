"""Learns what a launch touched by running it again, on the data that steered it then."""

from collections.abc import Callable, Hashable
from contextlib import suppress
from dataclasses import replace
from typing import Any, TypeAlias, cast

import numpy as np

from simgpu.drivers.hip.footprints import Footprint, Touch, region_of
from simgpu.drivers.hip.history import Contents, History
from simgpu.drivers.hip.memory import SLACK, Block
from simgpu.drivers.hip.ordering import Operation
from simgpu.drivers.launcher import Loaded
from simgpu.engine.launch import Launch
from simgpu.errors import InputError
from simgpu.numerics.dtypes import Array
from simgpu.positions import source_of
from simgpu.program.buffers import Buffer
from simgpu.program.dataflow import behind, buffers_reached
from simgpu.program.heap import Heap
from simgpu.program.program import Program
from simgpu.program.steps import Branch, Given, MemoryStep
from simgpu.program.values import values_in
from simgpu.program.variables import Variables

Rerun: TypeAlias = Callable[[Heap, Variables, Footprint], None]

_UNTOUCHED: dict[str, Any] = {"is_freed": False, "written": None}


class Reach:
    """The ids of the buffers that a program may read and write, and what decides which bytes it does."""

    def __init__(self, program: Program) -> None:
        reached = program.analysis(buffers_reached)
        controls = [step.operands[0] for step in program.steps if isinstance(step, Branch)]
        controls += [value for step in reached for value in values_in((step.pointer, step.mask, step.predicate))]
        sources = behind(program, controls, lambda step: () if isinstance(step, MemoryStep) else step.operands)
        self.read = {id for step, ids in reached.items() if step.result for id in ids}
        self.written = {id for step, ids in reached.items() if step.writes for id in ids}
        self.steering = {id for value in sources if isinstance(value.step, MemoryStep) for id in reached[value.step]}
        given = [value for value in sources if isinstance(value.step, Given)]
        if self.steering:  # any argument may get to a control through memory
            given = [step.result for step in program.prologue if isinstance(step, Given)]
        self.steering_slots = [value.slot for value in given]


def _lasting(launch: Launch, ids: set[int]) -> dict[int, Buffer]:
    """By region."""
    return {region_of(launch, each): each for each in launch.memory.among(ids) if each.outlives_launch}


class Launched(Operation):
    """It holds none of the program's memory, but for what steered it."""

    __slots__ = ("_allocations", "_kernel", "_number", "_program", "_run", "_steering", "_touches")

    def __init__(self, launch: Launch, kernel: Loaded, number: int, run: Rerun) -> None:
        reach = launch.program.analysis(Reach)
        super().__init__(frozenset(_lasting(launch, reach.read)), frozenset(_lasting(launch, reach.written)))
        self._kernel, self._number, self._run, self._program = kernel, number, run, launch.program
        self._allocations = cast(tuple[Block, ...], tuple(launch.memory.allocations.values()))
        self._steering: dict[int, Contents] = {}  # by region
        self._touches: list[Touch] | None = None

    def steering(self, launch: Launch) -> dict[int, Array]:
        """Those regions' bytes. If it is steered by memory that it writes itself, all that it reads may get there."""
        reach, memory = launch.program.analysis(Reach), launch.memory
        if not reach.steering:
            return {}
        buffers = _lasting(launch, reach.steering)
        if self.writes & buffers.keys() or set(memory.among(reach.steering)) & set(memory.among(reach.written)):
            buffers = _lasting(launch, reach.read)
        variables = {each.region: each.whole for each in self._allocations if each.whole is not None}
        return {region: memory.storages[each.id].bytes[0] for region, each in buffers.items()} | variables

    def keep(self, steering: dict[int, Array], history: History) -> None:
        """Call it before the launch runs."""
        self._steering = {region: history.keep(region, octets) for region, octets in steering.items()}

    @property
    def holds_memory(self) -> bool:
        return bool(self._steering)

    def likeness(self, launch: Launch) -> Hashable:
        if (reach := launch.program.analysis(Reach)).steering and not self._steering:
            return self
        given = b"".join([launch.values[slot].tobytes() for slot in reach.steering_slots])
        versions = (each.version for each in self._steering.values())
        return launch.program, launch.geometry.grid, self._allocations, given, *versions

    def settle(self, touches: list[Touch]) -> None:
        self._touches, self._steering = touches, {}

    def touches(self) -> list[Touch]:
        if self._touches is None:
            self.settle(self._rerun())
        return cast(list[Touch], self._touches)

    def describe(self, touch: Touch) -> str:
        line, callers = (touch.step.location.line, touch.step.callers) if touch.step else (0, ())
        place = source_of(self._kernel.executable.source.frames_through(line, callers)) or f"its line {line}"
        return f"launch {self._number} of {self._kernel.name} ({place})"

    def _rerun(self) -> list[Touch]:
        """In memory of its own, where all that does not steer it is zeros."""
        arrays = {
            region: each.bytes.copy() if region in self.writes else each.bytes
            for region, each in self._steering.items()
        }
        heap, footprint = Heap(SLACK), Footprint()
        for block in dict.fromkeys(self._allocations):
            region = block.region or block.address
            kept = arrays[region][block.address - region :][: block.size] if region in arrays else None
            heap.add(replace(block, bytes=np.zeros(block.size, np.uint8) if kept is None else kept, **_UNTOUCHED))
        symbols = (each for each in self._program.buffers if each.symbol and each.address in arrays)
        variables = Variables({each.symbol: arrays[each.address or 0] for each in symbols})
        with suppress(InputError):  # as it was the first time
            self._run(heap, variables, footprint)
        return footprint.touches()
