"""Launches: their limits, their conflicts with other streams, and what the program hears of their faults."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from math import prod
from typing import Any, NamedTuple

import numpy as np

from simgpu.checks.races.influence import Influence
from simgpu.drivers.hip.abi import HipError
from simgpu.drivers.hip.calls import Call
from simgpu.drivers.hip.context import Context
from simgpu.drivers.hip.footprints import Footprint, Touch, region_of, touches_in_rerun
from simgpu.drivers.hip.memory import Origin
from simgpu.drivers.hip.modules import Function
from simgpu.drivers.hip.ordering import Operation, Timeline
from simgpu.drivers.hip.work import ADVICE, NodeType, Work, wording_of
from simgpu.drivers.launcher import Loaded
from simgpu.engine.launch import Launch
from simgpu.errors import Finding, InputError, InternalError, Site
from simgpu.frontends.protocol import Frontend, Parameter
from simgpu.positions import Position
from simgpu.program.dataflow import behind
from simgpu.program.inputs import Scalar
from simgpu.program.program import Program
from simgpu.program.steps import Branch, MemoryStep
from simgpu.program.types import dtype_of, shape_of
from simgpu.program.values import values_in
from simgpu.runtime.executable import Executable, Outcome, Settings

# After these, a GPU's runtime gives up on the device.
_STICKY = {
    "out-of-bounds": "IllegalAddress",
    "use-after-free": "IllegalAddress",
    "assertion": "Assert",
    "deadlock": "LaunchTimeOut",
}


class Configuration(NamedTuple):
    grid: tuple[int, ...]
    block: tuple[int, ...]
    lds: int = 0
    is_cooperative: bool = False


@dataclass
class KernelLaunch(Work):
    type = NodeType.KERNEL
    origin: Origin
    function: Function
    configuration: Configuration
    values: list[bytes]  # of its arguments

    def __post_init__(self) -> None:
        """A GPU's runtime refuses these too."""
        function, (grid, block, lds, is_cooperative) = self.function, self.configuration
        name, target, threads = function.name, function.target, prod(block)
        if not all(grid) or not 0 < threads <= target.max_threads or any(g * b >> 32 for g, b in zip(grid, block)):
            raise HipError(
                "InvalidConfiguration", f"{name} cannot have a grid of {list(grid)} and a block of {list(block)}"
            )
        if lds + function.static_lds > target.lds_bytes:
            cause = (
                f"{name} would need {lds + function.static_lds:,} bytes of LDS, but {target} has {target.lds_bytes:,}"
            )
            raise HipError("InvalidValue", cause)
        if threads > function.max_threads:
            raise HipError(
                "LaunchFailure", f"{name} is compiled for at most {function.max_threads} threads, not {threads}"
            )
        if is_cooperative and prod(grid) > (most := function.resident(threads, lds) * target.processors):
            cause = f"the device holds {most:,} workgroups of {name} at once, not {prod(grid):,}"
            raise HipError("CooperativeLaunchTooLarge", cause)

    def run(self, call: Call, timeline: Timeline) -> None:
        context, function, (grid, block, lds, is_cooperative) = call.context, self.function, self.configuration
        if function not in context.kernels:
            executable = _Kernel(function.frontend, context)
            context.kernels[function] = Loaded(executable, function.module.code.elf.data, function.name)
        kernel = context.kernels[function]
        context.origin, context.launches = self.origin, context.launches + 1
        order = _Order(context, timeline, kernel)
        settings = Settings(
            grid,
            block,
            shared_bytes=lds,
            observers=[order] if order.is_needed else [],
            variables=function.module.variables,
            heap=context.memory,
            has_padding=True,
            is_cooperative=is_cooperative,
        )
        arguments = list(map(_argument, kernel.executable.parameters, self.values))
        try:
            with context.memory.shared_with(call.thread):
                outcome = context.launcher.launch(kernel, arguments, settings)
        except (InputError, InternalError):  # which the launcher has reported
            raise _failed(context, "LaunchFailure", is_sticky=True) from None
        order.remember(outcome.launch)
        if printed := str(outcome.launch.printed).encode(errors="surrogateescape"):
            with call.thread.lent(printed) as text:
                call.thread.call("print", text, len(printed))
        if outcome.findings:
            sticky = [_STICKY[each.kind] for each in outcome.findings if each.kind in _STICKY]
            raise _failed(context, (*sticky, "LaunchFailure")[0], is_sticky=bool(sticky))


def _argument(parameter: Parameter, value: bytes) -> int | Scalar:
    if parameter.type is None:
        return int.from_bytes(value, "little")
    return Scalar(np.frombuffer(value, dtype_of(parameter.type)).reshape(shape_of(parameter.type)))


def _failed(context: Context, name: str, *, is_sticky: bool) -> HipError:
    """Many programs look only at what their next wait gives, so that gives it too."""
    error = HipError(name)
    context.sticky_error, context.pending_error = (error.code, 0) if is_sticky else (0, error.code)
    return error


class _Kernel(Executable[Frontend]):
    def __init__(self, frontend: Frontend, context: Context) -> None:
        super().__init__(frontend)
        self._context = context

    def execute(self, given: Sequence[Any], settings: Settings) -> Outcome:
        outcome, context = super().execute(given, settings), self._context
        for finding in outcome.findings:
            if finding.kind == "deadlock" and (context.memory.is_sharing or _has_company(context, None)):
                cause = "perhaps for the host or for another stream, which cannot run while simgpu runs a launch"
                raise InputError(f"{finding.message}, {cause}", finding.line, self.source.name)
        return replace(outcome, findings=list(map(self._explained, outcome.findings))) if outcome.findings else outcome

    def _explained(self, finding: Finding) -> Finding:
        """`assert` traps in a function of HIP's, so its place comes from its text."""
        is_own = any(each.is_own for each in finding.frames)
        if finding.kind == "assertion" and not is_own and (place := re.match(r"(.+?):(\d+): ", finding.message)):
            finding = replace(
                finding, frames=(Position(place[1], int(place[2])),), message=finding.message[place.end() :]
            )
        return replace(
            finding, advice="; ".join(filter(None, [*self._context.histories(finding.message), finding.advice]))
        )


def _has_company(context: Context, timeline: Timeline | None) -> bool:
    """Whether two of the streams that exist can run at once, with this timeline among them if it is given."""
    timelines = {each.timeline for each in context.streams} | ({timeline} if timeline else set())
    if timelines - {context.ordering.null} and context.ordering.null.tick:
        timelines.add(context.ordering.null)
    others = timelines - {context.ordering.null}
    return len(others) > 1 or (len(timelines) > 1 and not all(each.is_blocking for each in others))


class _Order(Footprint):
    """Checks one launch against other streams.

    Watching every access is slow, so a launch that has the device to itself is not watched. Should later work turn out
    to share one of its allocations, it is run again to see what it touched.
    """

    def __init__(self, context: Context, timeline: Timeline, kernel: Loaded) -> None:
        self._context, self._timeline, self._kernel = context, timeline, kernel
        self._number = context.launches
        self._operation: Operation | None = None
        self.is_needed = context.options.check and (
            _has_company(context, timeline) or any(context.ordering.unordered(timeline))
        )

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

    def _as_operation(self, launch: Launch, find_touches: Any) -> Operation:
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
