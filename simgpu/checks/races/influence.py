"""What the values that a program loads can decide. All of it follows from the program alone."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from functools import cached_property

from simgpu.program.dataflow import ANY_BUFFER, Carried, behind, buffers_reached, moved
from simgpu.program.opcodes import Opcode
from simgpu.program.polling import polling_loops
from simgpu.program.program import Program
from simgpu.program.ssa import Step, Value
from simgpu.program.steps import Atomic, Branch, Load, MemoryStep, Pure, Repack
from simgpu.program.types import FloatType
from simgpu.program.values import values_in


class Influence:
    def __init__(self, program: Program) -> None:
        self._program = program
        self._reached = program.analysis(buffers_reached)

    @cached_property
    def volatile_polls(self) -> list[MemoryStep]:
        """The volatile loads that a loop repeats until it likes what they give, and others of a polled address."""
        if not any(step.volatile for step in self._reached):
            return []
        loops = self._program.analysis(polling_loops)
        polls = [step for loop in loops for step in loop.polls if step.volatile or isinstance(step, Atomic)]
        places = {_place(step) for step in polls}
        return [step for step in self._reached if step.volatile and not step.writes and _place(step) in places]

    @cached_property
    def polls(self) -> set[MemoryStep]:
        """All the reads at whose addresses a volatile store sets a flag."""
        if not any(step.volatile for step in self._reached):
            return set()
        spins = (step for loop in self._program.analysis(polling_loops) for step in loop.polls)
        loads = (step for step in self._reached if step.is_atomic and step.volatile and not step.writes)
        return {*self.volatile_polls, *loads, *(step for step in spins if isinstance(step, Atomic))}

    @cached_property
    def guesses(self) -> set[MemoryStep]:
        """The loads that give a compare-and-swap of the same buffer the value to expect. It fails if that is stale."""
        found: set[MemoryStep] = set()
        for swap, ids in self._reached.items():
            if isinstance(swap, Atomic) and swap.opcode is Opcode.COMPARE_EXCHANGE:
                steps = (value.step for value in behind(self._program, swap.values[1:], _copied))
                found.update(step for step in steps if isinstance(step, Load) and self._reached.get(step) == ids)
        return found

    @cached_property
    def heeded(self) -> set[MemoryStep]:
        """The atomics and polls whose results can decide a branch, an address or a mask.

        Which write any other atomic reads from is luck, and the kernel does the same either way. So it orders nothing.
        """
        atomics = [step for step in self._reached if isinstance(step, Atomic) and step.reads]
        steering = set(behind(self._program, self._controls(self._reached), self._sources())) if atomics else set()
        return {*self.volatile_polls, *(step for step in atomics if step.result in steering)}

    @cached_property
    def layout_loads(self) -> list[MemoryStep]:
        """Those that give pointers, or integers that decide a branch or where a write goes."""
        controls = self._controls(step for step in self._reached if step.writes)
        return [*self.pointer_loads, *self._integer_loads(controls)]

    @cached_property
    def pointer_loads(self) -> list[MemoryStep]:
        return self._integer_loads([step.pointer.buffer for step in self._reached])

    @cached_property
    def index_loads(self) -> list[MemoryStep]:
        """Those that give integers that decide where a read goes."""
        return self._integer_loads([step.pointer.offset for step in self._reached if not step.writes])

    @cached_property
    def used(self) -> set[Value]:
        """The values that some step takes."""
        taken = [value for step in self._program.steps for value in step.uses]
        return set(behind(self._program, taken, lambda step: ()))

    def loads_behind(self, writes: Iterable[MemoryStep]) -> list[MemoryStep]:
        """Those whose results go into what is written."""
        values = [value for step in writes for value in step.values]
        steps = (value.step for value in behind(self._program, values, self._sources()))
        return [step for step in steps if isinstance(step, MemoryStep) and step in self._reached]

    def _controls(self, accesses: Iterable[MemoryStep]) -> list[Value]:
        """The conditions of all branches, and what places or masks those accesses."""
        conditions = [step.operands[0] for step in self._program.steps if isinstance(step, Branch)]
        return [
            *conditions,
            *(each for step in accesses for each in values_in((step.pointer, step.mask, step.predicate))),
        ]

    def _integer_loads(self, values: list[Value]) -> list[MemoryStep]:
        sources = self._sources()

        def integer_sources(step: Step) -> list[Value]:
            return [value for value in sources(step) if not isinstance(value.element, FloatType)]

        steps = (value.step for value in behind(self._program, values, integer_sources))
        return [step for step in steps if isinstance(step, MemoryStep) and step in self._reached]

    def _sources(self) -> Carried:
        """For one walk: what a step's result is made from. The first read of a buffer takes all its stores."""
        unread = dict(self._stored)

        def sources(step: Step) -> Sequence[Value]:
            if isinstance(step, MemoryStep):
                ids = self._reached.get(step, frozenset())
                buffers = list(unread) if ANY_BUFFER in ids else [*ids, ANY_BUFFER]
                return [value for id in buffers for value in unread.pop(id, ())]
            return () if isinstance(step, Pure) and step.result.invariant else step.operands

        return sources

    @cached_property
    def _stored(self) -> dict[int, list[Value]]:
        """By buffer id."""
        stored: dict[int, list[Value]] = defaultdict(list)
        for step, ids in self._reached.items():
            for id in ids if step.writes else ():
                stored[id] += step.values
        return stored


def _copied(step: Step) -> Sequence[Value]:
    return step.operands if isinstance(step, Repack) else moved(step)


def _place(step: MemoryStep) -> tuple[Value | int, ...]:
    return tuple(value if value.integer is None else value.integer for value in values_in(step.pointer))
