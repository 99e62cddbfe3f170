"""Checks a launch against the work of other streams."""

from collections.abc import Callable

from simgpu.checks.races.influence import Influence
from simgpu.drivers.hip.context import Context
from simgpu.drivers.hip.footprints import Footprint, Touch, region_of, touches_in_rerun
from simgpu.drivers.hip.ordering import Operation, Timeline
from simgpu.drivers.hip.work import ADVICE, wording_of
from simgpu.drivers.launcher import Loaded
from simgpu.engine.launch import Launch
from simgpu.engine.observer import Observer
from simgpu.errors import Finding, Site
from simgpu.program.dataflow import behind
from simgpu.program.program import Program
from simgpu.program.steps import Branch, MemoryStep
from simgpu.program.values import values_in


def has_company(context: Context, timeline: Timeline | None) -> bool:
    """Whether two of the streams that exist can run at once, with this timeline among them if it is given."""
    timelines = {each.timeline for each in context.streams} | ({timeline} if timeline else set())
    if timelines - {context.ordering.null} and context.ordering.null.tick:
        timelines.add(context.ordering.null)
    others = timelines - {context.ordering.null}
    return len(others) > 1 or (len(timelines) > 1 and not all(each.is_blocking for each in others))


class LaunchOrder(Footprint):
    """Watching every access is slow, so a launch is watched only if it shares an allocation with unordered work.

    Should later work turn out to share one, the launch is run again to see what it touched. That is certain only if its
    data does not steer it. So a launch that data steers is also watched whenever another stream could overlap it.
    """

    def __init__(self, context: Context, timeline: Timeline, kernel: Loaded) -> None:
        self._context, self._timeline, self._kernel = context, timeline, kernel
        self._number = context.launches
        self._operation: Operation | None = None

    def if_needed(self, launch: Launch) -> list[Observer]:
        context, timeline = self._context, self._timeline
        if not context.options.check:
            return []
        if earlier := [operation for _, operation in context.ordering.unordered(timeline)]:
            own = self._as_operation(launch, list)
            if any(map(own.may_conflict, earlier)):
                return [self]
        return [self] if has_company(context, timeline) and launch.program.analysis(_is_steered_by_data) else []

    def finish(self) -> None:
        context, launch, touches = self._context, self._launch, self.touches()
        self._operation = self._as_operation(launch, lambda: touches)
        conflicts = list(context.ordering.conflicts(self._timeline, self._operation))
        heeded = launch.program.analysis(Influence).heeded if conflicts else set()
        # A kernel that acts on what another's atomic wrote may have been handed the rest, as by a lock.
        handing_over = {
            each.earlier for each in conflicts if each.touch.step in heeded and each.earlier_touch.is_atomic
        }
        for conflict in conflicts:
            if conflict.touch.step and not (conflict.touch.is_atomic and conflict.earlier_touch.is_atomic):
                line, message = conflict.touch.step.location.line, wording_of(context, conflict, self._timeline)
                is_fault = conflict.earlier.is_certain and conflict.earlier not in handing_over
                finding = Finding("race", line, message, sites=(Site(line, ""),), advice=ADVICE)
                (launch.findings if is_fault else launch.notes).add(finding)

    def remember(self, launch: Launch) -> None:
        if not self._context.options.check:
            return
        if self._operation is None:
            program, inputs, workgroups = launch.program, launch.inputs, launch.workgroups
            self._operation = self._as_operation(
                launch, lambda: touches_in_rerun(Launch(program, inputs, program.bind(inputs) or [], workgroups))
            )
            self._operation.is_certain = not program.analysis(_is_steered_by_data)
        self._context.ordering.add(self._timeline, self._operation)

    def _as_operation(self, launch: Launch, find_touches: Callable[[], list[Touch]]) -> Operation:
        kernel, number = self._kernel, self._number

        def describe(touch: Touch) -> str:
            line = touch.step.location.line if touch.step else 0
            place = kernel.executable.source.located(Finding("", line, "")).source or f"its line {line}"
            return f"launch {number} of {kernel.name} ({place})"

        regions: dict[bool, set[int]] = {False: set(), True: set()}
        for step, buffers in launch.reached.items():
            regions[step.writes].update(region_of(launch, each) for each in buffers if each.outlives_launch)
        return Operation(describe, regions[False], regions[True], find_touches)


def _is_steered_by_data(program: Program) -> bool:
    """Whether what it loads can decide what it touches."""
    controls = [step.operands[0] for step in program.steps if isinstance(step, Branch)]
    for step in program.steps:
        controls += values_in((step.pointer, step.mask, step.predicate)) if isinstance(step, MemoryStep) else ()
    sources = behind(program, controls, lambda step: step.operands if not isinstance(step, MemoryStep) else ())
    return any(isinstance(value.step, MemoryStep) for value in sources)
