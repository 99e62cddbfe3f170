"""How checks and traces watch a launch."""

from __future__ import annotations

from typing import TYPE_CHECKING

from simgpu.engine.batch import Batch
from simgpu.engine.steps import Action, Step

if TYPE_CHECKING:
    from simgpu.engine.launch import Launch


class Observer:
    """One observer serves a whole launch. Batches may run on several threads: keep their state in `batch.state`.

    `group.shadows[observer]` maps slots to arrays of tags whose first three axes are a value's. The engine carries
    them along edges, merges them where lanes meet and drops them when the value dies; steps are the observer's job.
    """

    def start(self, launch: Launch) -> None:
        """Called first. Report to `launch.findings` and `launch.notes`."""

    def before(self, step: Step) -> Action | None:
        """Asked once per step, terminators included: what to do each time that a group is about to run it."""
        return None

    def after(self, step: Step) -> Action | None:
        """Likewise, once it has run and while its operands are still there. For a `Wait`: as the waves pass."""
        return None

    def begin(self, batch: Batch) -> None:
        pass

    def end(self, batch: Batch) -> None:
        pass

    def finish(self) -> None:
        """Called last, if every batch ran to its end."""
