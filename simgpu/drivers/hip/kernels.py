"""Launches: their limits, their conflicts with other streams, and what the program hears of their faults."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from math import prod
from typing import Any, NamedTuple

import numpy as np

from simgpu.drivers.hip.abi import HipError
from simgpu.drivers.hip.calls import Call
from simgpu.drivers.hip.context import Context
from simgpu.drivers.hip.launch_order import LaunchOrder
from simgpu.drivers.hip.memory import Origin
from simgpu.drivers.hip.modules import Function
from simgpu.drivers.hip.ordering import Timeline
from simgpu.drivers.hip.queues import Task
from simgpu.drivers.hip.work import NodeType, Work
from simgpu.drivers.launcher import Loaded
from simgpu.engine.observer import Observer
from simgpu.errors import Finding, InputError, InternalError
from simgpu.frontends.protocol import Frontend, Parameter
from simgpu.positions import Position
from simgpu.program.heap import Heap
from simgpu.program.inputs import Scalar
from simgpu.program.types import dtype_of, shape_of
from simgpu.program.variables import Variables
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

    def given(self, call: Call, task: Task) -> Work:
        """Each device has its own copy of a fat binary, and the stream decides which runs."""
        function, device = self.function, task.timeline.device
        if function.stub and function.module.device != device:
            return replace(self, function=call.context.function(call.thread, function.stub, device))
        return self

    def run(self, call: Call, timeline: Timeline) -> None:
        context, function = call.context, self.function
        if context.sticky_error:
            return
        if function not in context.kernels:
            executable = _Kernel(function.frontend, context)
            context.kernels[function] = Loaded(executable, function.module.code.elf.data, function.name)
        kernel, check = context.kernels[function], context.options.check
        context.origin, context.launches = self.origin, context.launches + 1
        order = LaunchOrder(context, timeline, kernel, partial(self._rerun, kernel))
        watchers = order.if_needed if check else Settings.watchers
        settings = self._settings(heap=context.memory, variables=function.module.variables, watchers=watchers)
        try:
            with context.memory.shared_with(call.thread) as shared:
                outcome = context.launcher.launch(kernel, self._arguments(kernel), settings)
        except (InputError, InternalError):  # which the launcher has reported
            raise _failed(context, "LaunchFailure", is_sticky=True) from None
        if check:
            order.remember(outcome.launch, {} if outcome.findings else shared, call.thread)
        if printed := str(outcome.launch.printed).encode(errors="surrogateescape"):
            with call.thread.lent(printed) as text:
                call.thread.call("print", text, len(printed))
        if outcome.findings:
            sticky = [_STICKY[each.kind] for each in outcome.findings if each.kind in _STICKY]
            raise _failed(context, (*sticky, "LaunchFailure")[0], is_sticky=bool(sticky))

    def _rerun(self, kernel: Loaded, heap: Heap, variables: Variables, observer: Observer) -> None:
        settings = self._settings(heap=heap, variables=variables, observers=[observer], check=False, threads=1)
        kernel.executable.execute(self._arguments(kernel), settings)

    def _arguments(self, kernel: Loaded) -> list[int | Scalar]:
        return list(map(_argument, kernel.executable.parameters, self.values))

    def _settings(self, **more: Any) -> Settings:
        grid, block, lds, is_cooperative = self.configuration
        return Settings(grid, block, shared_bytes=lds, has_padding=True, is_cooperative=is_cooperative, **more)


def _argument(parameter: Parameter, value: bytes) -> int | Scalar:
    if parameter.type is None:
        return int.from_bytes(value, "little")
    return Scalar(np.frombuffer(value, dtype_of(parameter.type)).reshape(shape_of(parameter.type)))


def _failed(context: Context, name: str, *, is_sticky: bool) -> HipError:
    """Many programs look only at what their next wait gives, so that gives it too."""
    error = HipError(name)
    context.sticky_error, context.pending_error = (error.code, 0) if is_sticky else (0, error.code)
    return error


def _has_company(context: Context) -> bool:
    """Whether the program has streams that can run at once."""
    return len(context.streams) > 1 or len(context.devices) > 1 or any(each.flags for each in context.streams)


class _Kernel(Executable[Frontend]):
    def __init__(self, frontend: Frontend, context: Context) -> None:
        super().__init__(frontend)
        self._context = context

    def execute(self, given: Sequence[Any], settings: Settings) -> Outcome:
        outcome, context = super().execute(given, settings), self._context
        for finding in outcome.findings:
            if finding.kind == "deadlock" and (context.memory.is_sharing or _has_company(context)):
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
