"""Notes a device variable that only the host could have filled."""

from simgpu.engine.batch import Group
from simgpu.engine.launch import Launch
from simgpu.engine.memory import accesses
from simgpu.engine.observer import Action, Observer
from simgpu.errors import Finding
from simgpu.program.buffers import Buffer
from simgpu.program.ssa import Step
from simgpu.program.steps import MemoryStep

_ADVICE = "fill it with `kernel.variable(name)`, or run the program that fills it under `simgpu exec`"


class UnfilledVariables(Observer):
    """A variable that the kernel writes, such as a counter, may well be meant to start at zero."""

    @classmethod
    def if_needed(cls, launch: Launch) -> list[Observer]:
        """A driver runs the host's code too, so zeros are then what was meant."""
        filled = launch.inputs.variables.filled if launch.inputs.variables else set()
        blank = [each for each in launch.program.buffers if each.left_to_host and each.symbol not in filled]
        return [cls(set(blank), filled)] if blank and not launch.inputs.heap else []

    def __init__(self, blank: set[Buffer], filled: set[str]) -> None:
        self._blank, self._filled = blank, filled

    def start(self, launch: Launch) -> None:
        self._launch = launch
        self._reads: set[tuple[Buffer, int]] = set()  # each with its line

    def before(self, step: Step) -> Action | None:
        if not isinstance(step, MemoryStep) or self._blank.isdisjoint(self._launch.reached[step]):
            return None

        def watch(group: Group) -> None:
            touched = [access.storage.buffer for access in accesses(step, group) if access.active.any()]
            for buffer in self._blank.intersection(touched):
                if step.writes:
                    self._filled.add(buffer.symbol)
                else:
                    self._reads.add((buffer, step.location.line))

        return watch

    def finish(self) -> None:
        unfilled = {buffer for buffer, _ in self._reads if buffer.symbol not in self._filled}
        for buffer in sorted(unfilled, key=lambda buffer: buffer.id):
            line = min(line for read, line in self._reads if read is buffer)
            message = f"it reads {buffer.name}, which holds only zeros: nothing has filled it"
            self._launch.notes.add(Finding("unfilled", line, message, advice=_ADVICE))
