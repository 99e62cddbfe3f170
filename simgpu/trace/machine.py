"""Records what only a machine instruction has: its operands, EXEC and VCC, and the loads that are pending."""

from collections import defaultdict
from collections.abc import Mapping

import numpy as np

from simgpu.engine.batch import Group
from simgpu.program.location import Location
from simgpu.program.steps import Executed
from simgpu.program.timing import PendingLoad
from simgpu.program.types import I1
from simgpu.trace import records
from simgpu.trace.capture import Capture

_Loads = dict[Location, tuple[int, str]]  # for each, the position of its operation, and the wait that completes it


class Waves:
    """The program says which loads may be pending on some path. A wave has those that it issued on its own path."""

    def __init__(self, capture: Capture, possible: Mapping[Location, tuple[PendingLoad, ...]]) -> None:
        self._capture, self._possible = capture, possible
        self._pending: dict[int, _Loads] = defaultdict(dict)  # by wave

    def complete(self, operation: records.Operation, position: int, step: Executed, group: Group) -> None:
        """`operation` is the step's, as it would be in IR. It is to have that position in the workgroup."""
        capture, waves = self._capture, operation.waves
        operands = [capture.value(name, value, group) for name, value in step.sources.items()]
        for value in (*operands, *operation.values):
            is_mask = value.type == str(I1) and value.name not in ("scc", "vskip")
            value.is_scalar = value.name not in step.vectors and not is_mask
        before = [set(self._pending[wave].values() if ran else ()) for wave, ran in enumerate(waves)]
        loads, possible = sorted(set().union(*before)), self._possible.get(step.location, ())
        operation.mask = operation.mask & capture.lanes(group.values[step.lanes.slot])
        operation.instruction = records.Instruction(
            waves=waves,
            exec=capture.value("EXEC", step.exec, group),
            vcc=capture.value("VCC", step.vcc, group),
            operands=operands,
            loads=[load for load, _ in loads],
            waits=[wait for _, wait in loads],
            pending=np.array([[load in own for load in loads] for own in before], bool),
            fills=next((each.registers for each in possible if each.location is step.location), ""),
        )
        for state in (operation.instruction.exec, operation.instruction.vcc):
            state.tags = None
        for wave in np.flatnonzero(waves).tolist():
            issued = self._pending[wave] | {step.location: (position, "")}
            self._pending[wave] = {at: (issued[at][0], wait) for at, _, wait in possible if at in issued}
