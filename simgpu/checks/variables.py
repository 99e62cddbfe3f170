"""Notes a device variable that only the host could have filled."""

from simgpu.engine.batch import Group
from simgpu.engine.launch import Launch
from simgpu.engine.memory import accesses
from simgpu.engine.observer import Action, Observer
from simgpu.errors import Finding
from simgpu.program.buffers import Buffer
from simgpu.program.program import Program
from simgpu.program.ssa import Step
from simgpu.program.steps import MemoryStep

_ADVICE = "simgpu runs no host code, such as hipMemcpyToSymbol: give it an initial value, or pass it as an argument"


class UnfilledVariables(Observer):
    """A variable that the kernel writes, such as a counter, may well be meant to start at zero."""

    @classmethod
    def if_needed(cls, program: Program) -> list[Observer]:
        return [cls()] if any(buffer.left_to_host for buffer in program.buffers) else []

    def start(self, launch: Launch) -> None:
        self._launch = launch
        self._reads: set[tuple[Buffer, int]] = set()  # each with its line
        self._written: set[Buffer] = set()

    def before(self, step: Step) -> Action | None:
        if not isinstance(step, MemoryStep) or not any(each.left_to_host for each in self._launch.reached[step]):
            return None

        def watch(group: Group) -> None:
            touched = [access.storage.buffer for access in accesses(step, group) if access.active.any()]
            for buffer in (each for each in touched if each.left_to_host):
                if step.writes:
                    self._written.add(buffer)
                else:
                    self._reads.add((buffer, step.location.line))

        return watch

    def finish(self) -> None:
        unfilled = {buffer for buffer, _ in self._reads} - self._written
        for buffer in sorted(unfilled, key=lambda buffer: buffer.id):
            line = min(line for read, line in self._reads if read is buffer)
            message = f"it reads {buffer.name}, which holds only zeros: nothing in this launch fills it"
            self._launch.notes.add(Finding("unfilled", line, message, advice=_ADVICE))
