"""Finds where the lanes of a workgroup may part, and which values may then, or anyway, differ between them."""

from math import inf

from simgpu.numerics.dtypes import Array
from simgpu.program import steps
from simgpu.program.buffers import Space
from simgpu.program.opcodes import Opcode
from simgpu.program.program import Program
from simgpu.program.ssa import BasicBlock, Loop, Step, Value
from simgpu.program.values import THREAD_AXES, UNIFORM, values_in


class Divergence:
    """Blocks and *latches* have ranks. A latch comes after its loop, and is where back edges lead.

    From a branch at which lanes part, up to the rank where all must have met again, everything is `masked`.
    """

    def __init__(self, program: Program) -> None:
        self._program = program
        edges = [edge for block in program.blocks for edge in block.end.edges]
        self.headers = {edge.rank: edge.target for edge in edges if edge.repeats}  # by the latch's rank
        self.latches = {header: rank for rank, header in self.headers.items()}
        self.masked: set[int] = set()  # ranks
        self.escaping: set[Value] = set()  # of a masked loop: lanes leave it with those of different trips
        self._varying: set[Value] = set()
        self._invariants: dict[Value, bool] = {}
        self._masked_loops: set[Loop] = set()
        self._leaving = _leaving_loops(program)
        size = None
        while size != (size := (len(self._varying), len(self.masked), len(self._masked_loops))):
            self._sweep()

    def varies(self, value: Value) -> bool:
        if not value.invariant:
            return value in self._varying
        if value not in self._invariants:
            is_uniform = value.late.shape[:THREAD_AXES] == UNIFORM if value.late is not None else _alike(value.constant)
            self._invariants[value] = not is_uniform
        return self._invariants[value]

    def parts(self, block: BasicBlock) -> bool:
        """Whether its edges may be taken by only some of the lanes."""
        end = block.end
        return block.rank in self.masked or (isinstance(end, steps.Branch) and self.varies(end.operands[0]))

    def _sweep(self) -> None:
        reach: float = 0  # the highest rank at which lanes may be waiting
        places = {block.rank: block for block in self._program.blocks}
        for rank in sorted({*places, *self.headers}):
            block = places.get(rank)
            if block in self.latches and block.loops[-1] in self._masked_loops:
                reach = max(reach, self.latches[block] + 1)
            if rank < reach:
                self.masked.add(rank)
            if block:
                self._follow(block)
                if self.parts(block):
                    reach = max(reach, max((edge.rank for edge in block.end.edges), default=inf))
            elif rank < reach:
                self._masked_loops.add(self.headers[rank].loops[-1])
        self.escaping = {value for value, loops in self._leaving.items() if not self._masked_loops.isdisjoint(loops)}
        self._varying |= self.escaping

    def _follow(self, block: BasicBlock) -> None:
        self._varying.update(step.result for step in block.steps if step.result and self._gives_varying(step))
        parts = self.parts(block)
        for edge in block.end.edges:
            self._varying.update(
                each for source, each in zip(edge.sources, edge.parameters) if parts or self.varies(source)
            )

    def _gives_varying(self, step: Step) -> bool:
        match step:
            case steps.Pure(opcode=Opcode.FIRST_LANE | Opcode.ANY_LANE):
                return self.varies(step.operands[0])
            case steps.Move(across_lanes=True) | steps.Reduce(across_lanes=True) | steps.Matrix():
                return True
            case steps.Pure() | steps.Lookup() | steps.Indeterminate():
                return any(map(self.varies, step.operands))
            case steps.State():
                return step.fact is steps.Fact.ACTIVE
            case steps.Load():
                id = step.pointer.buffer.integer
                is_shared = id is not None and self._program.buffers[id].space is not Space.PRIVATE
                return not is_shared or any(map(self.varies, values_in((step.pointer, step.mask))))
        return True


def _alike(values: Array | None) -> bool:
    assert values is not None
    if values.shape[:THREAD_AXES] == UNIFORM:
        return True
    return values.tobytes() == values[:, :1, :1].tobytes() * (values.shape[1] * values.shape[2])


def _leaving_loops(program: Program) -> dict[Value, set[Loop]]:
    """For the results of steps: the loops that they are computed in, and used outside of."""
    inside = {step.result: block.loops for block in program.blocks if block.loops for step in block.steps}
    leaving: dict[Value, set[Loop]] = {}
    for block in program.blocks if inside else ():
        used = [value for step in (*block.steps, block.end) for value in step.uses]
        for value in (*used, *(value for edge in block.end.edges for value in edge.sources)):
            if (loops := inside.get(value)) and loops[-1] not in block.loops:
                leaving.setdefault(value, set()).update(loop for loop in loops if loop not in block.loops)
    return leaving
