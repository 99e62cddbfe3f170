"""How checks and traces watch a launch."""

from collections.abc import Callable
from typing import ClassVar, TypeAlias

from simgpu.engine.batch import Batch, Group
from simgpu.engine.launch import Launch
from simgpu.program.ssa import Step

Action: TypeAlias = Callable[[Group], None]


def in_turn(*actions: Action | None) -> Action | None:
    """One action that does all those that there are."""
    present = [action for action in actions if action]

    def run(group: Group) -> None:
        for action in present:
            action(group)

    return run if len(present) > 1 else next(iter(present), None)


class Interruption(Exception):
    """An observer raises one of these to end the launch on purpose."""


class Observer:
    """One observer serves a whole launch. Batches may run on several threads: keep their state in `batch.state`.

    `group.shadows[observer]` maps slots to arrays of tags whose first three axes are a value's. The engine carries
    them along edges, merges them where lanes meet and drops them when the value dies; steps are the observer's job.
    What follows from the program alone belongs in `program.analysis`, which keeps it for later launches.
    """

    kinds: ClassVar[tuple[type[Step], ...]] = (Step,)  # other steps need not be shown to `before` and `after`

    def start(self, launch: Launch) -> None:
        """Called first. Report to `launch.findings` and `launch.notes`."""

    def before(self, step: Step) -> Action | None:
        """Asked once per step, terminators included: what to do each time that a group is about to run it.

        The action sees only the step's active lanes in `group.mask`, and is skipped if there are none.
        """
        return None

    def after(self, step: Step) -> Action | None:
        """Likewise, once it has run and while its operands are still there. For a `Wait`: as the waves pass."""
        return None

    def before_predicate(self, step: Step) -> Action | None:
        """Likewise, for a step with a predicate, while the lanes that it turns off are still in `group.mask`."""
        return None

    def begin(self, batch: Batch) -> None:
        pass

    def end(self, batch: Batch) -> None:
        pass

    def finish(self) -> None:
        """Called last, if every batch ran to its end."""
