"""Predicate switching (Zhang, Gupta and Gupta, 2006): a comparison is suspect if its opposite cures the results.

Values cannot show such a fault, since a compiler is free to test the opposite of what its IR tests.
"""

from simgpu.engine.batch import Group
from simgpu.engine.launch import Launch
from simgpu.engine.observer import Action, Observer
from simgpu.program.location import Location
from simgpu.program.opcodes import Opcode
from simgpu.program.ssa import Step, Terminator
from simgpu.program.steps import Elementwise, Pure
from simgpu.verify.executions import Execution, Executions, TooLong

_MAX_STEPS = 1 << 18  # in all the runs together


class Switch(Observer):
    """Makes one instruction's comparisons give the opposite. That may make a loop endless, so blocks are counted."""

    def __init__(self, location: Location, most_blocks: int) -> None:
        self._location, self._left = location, most_blocks

    def start(self, launch: Launch) -> None:
        """A comparison of thread ids with arguments is made before the kernel starts."""
        values = launch.values = list(launch.values)
        for step in launch.program.prologue:
            if isinstance(step, Pure):
                result = step.compute(*(values[operand.slot] for operand in step.operands))
                values[step.result.slot] = ~result if self._switches(step) else result

    def before(self, step: Step) -> Action | None:
        return self._count if isinstance(step, Terminator) else None

    def after(self, step: Step) -> Action | None:
        if not self._switches(step) or step.result is None:
            return None
        slot = step.result.slot

        def switch(group: Group) -> None:
            group.values[slot] = ~group.values[slot]

        return switch

    def _switches(self, step: Step) -> bool:
        return step.location is self._location and _compares(step)

    def _count(self, group: Group) -> None:
        self._left -= 1
        if self._left < 0:
            raise TooLong


def comparisons(executions: Executions) -> list[Execution]:
    """The first execution of each instruction that compares, for as many as there is time to switch."""
    first: dict[Location, Execution] = {}
    for each in executions.all:
        if _compares(each.step) and "_cmp" in each.step.location.name:
            first.setdefault(each.step.location, each)
    return list(first.values())[: _MAX_STEPS // len(executions.all)]


def _compares(step: Step) -> bool:
    return isinstance(step, Elementwise) and step.opcode in (Opcode.ICMP, Opcode.FCMP) and step.result.constant is None
