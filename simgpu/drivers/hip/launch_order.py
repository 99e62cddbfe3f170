"""Checks a launch against the work of other streams, and against the host."""

import numpy as np

from simgpu.checks.races.influence import Influence
from simgpu.drivers.hip.connection import Connection
from simgpu.drivers.hip.context import Context
from simgpu.drivers.hip.footprints import Footprint, Spans, Touch
from simgpu.drivers.hip.guards import User
from simgpu.drivers.hip.memory import Block
from simgpu.drivers.hip.ordering import ADVICE, Timeline
from simgpu.drivers.hip.reruns import Launched, Rerun
from simgpu.drivers.launcher import Loaded
from simgpu.engine.launch import Launch
from simgpu.engine.observer import Observer
from simgpu.errors import Finding, Site
from simgpu.numerics.dtypes import Array
from simgpu.program.ordering import Fence, Scope
from simgpu.program.program import Program
from simgpu.program.steps import Atomic, Notice

MAX_HISTORY = 1 << 29  # bytes. Beyond it, the oldest launches are run again at once
_WATCHING, _WATCHING_A_THREAD = 4 << 20, 1 << 10  # cost about as much as copying so many bytes
_LINE = 64  # bytes. A kernel is taken to write all of one that it changes


class LaunchOrder(Footprint):
    """Watching every access is slow, so a launch is watched only if it shares an allocation with unordered work.

    Should later work turn out to share one, the launch is run again to see what it touched.
    """

    def __init__(self, context: Context, timeline: Timeline, kernel: Loaded, rerun: Rerun) -> None:
        super().__init__()
        self._context, self._timeline, self._kernel, self._rerun = context, timeline, kernel, rerun
        self._watchers: list[Observer] | None = None

    def if_needed(self, launch: Launch) -> list[Observer]:
        """It is first asked before the launch runs."""
        if self._watchers is None:
            self._operation = Launched(launch, self._kernel, self._context.launches, self._rerun)
            history, steering = self._context.memory.history, self._operation.steering(launch)
            is_watched = self._may_be_wrong(launch) or _is_cheaper_to_watch(launch, steering)
            self._watchers = [self] * is_watched
            self._operation.keep({} if is_watched else steering, history)
            for region in self._operation.writes:
                history.before_write(region)
        return self._watchers

    def _may_be_wrong(self, launch: Launch) -> bool:
        """It shares an allocation with unordered work, or is given one that its device may not reach."""
        context, device = self._context, self._timeline.device
        is_abroad = any(not context.may_reach(device, each) for each in launch.memory.allocations.values())
        return is_abroad or any(context.ordering.rivals(self._timeline, self._operation))

    def finish(self) -> None:
        context, launch, timeline = self._context, self._launch, self._timeline
        self._operation.settle(self.touches())
        for touch in self._operation.touches():
            self._check_device(touch)
        conflicts = list(context.ordering.conflicts(timeline, self._operation))
        heeded = launch.program.analysis(Influence).heeded if conflicts else set()
        # A kernel that acts on what another's atomic wrote may have been handed the rest, as by a lock.
        handing_over = {
            each.earlier for each in conflicts if each.touch.step in heeded and each.earlier_touch.is_atomic
        }
        for conflict in conflicts:
            if not (conflict.touch.is_atomic and conflict.earlier_touch.is_atomic):
                message = conflict.wording(context.memory.name_of(conflict.address), f"on {timeline.name}")
                found = launch.notes if conflict.earlier in handing_over else launch.findings
                found.add(_finding("race", conflict.touch, message, ADVICE))

    def _check_device(self, touch: Touch) -> None:
        memory, device, address = self._context.memory, self._timeline.device, int(touch.spans.starts[0])
        if (block := memory.block_at(address)) and not self._context.may_reach(device, block):
            verb, place = "writes" if touch.writes else "reads", memory.name_of(address)
            message = f"it {verb} {place} from device {device}, but that lies on device {block.device}"
            advice = "call hipMemPoolSetAccess first" if block.pool else "call hipDeviceEnablePeerAccess first"
            self._launch.findings.add(_finding("out-of-bounds", touch, message, advice))

    def remember(self, launch: Launch, shared: dict[Block, Array], thread: Connection) -> None:
        """`shared` has the host's blocks that it reached, with their bytes from before it ran."""
        context, timeline = self._context, self._timeline
        if self._watchers:  # a fault may have cut it short
            self._operation.settle(self.touches())
        timeline.add(self._operation, self._operation.likeness(launch))
        if context.memory.history.size > MAX_HISTORY:
            self._shorten_history()
        if shared:
            self._guard(launch, shared, thread)

    def _shorten_history(self) -> None:
        for operation in self._context.ordering.pending():
            if self._context.memory.history.size <= MAX_HISTORY // 2:
                return
            if isinstance(operation, Launched) and operation.holds_memory:
                operation.touches()

    def _guard(self, launch: Launch, shared: dict[Block, Array], thread: Connection) -> None:
        """The host may poll a flag that the kernel sets, and then rightly use all that the stream has done."""
        context, hosts = self._context, {id for id, each in launch.memory.allocations.items() if each in shared}
        stores = [step for step, to in launch.reached.items() if step.writes and any(each.id in hosts for each in to)]
        sets_flag = launch.program.analysis(_has_wide_fence) or any(each.volatile or each.is_atomic for each in stores)
        may_count = any(isinstance(each, Atomic) for each in stores)
        if stores and (sets_flag or may_count):
            context.guards.release(thread, self._timeline.now())
        if stores and sets_flag:
            return
        user = User(self._operation, self._timeline, may_be_polled=may_count)
        for block, before in shared.items():
            if changed := _changed(block, before):
                context.guards.cover(user, block, changed, writes=True)
            context.guards.sample(user, block, block.address, block.bytes)


def _finding(kind: str, touch: Touch, message: str, advice: str) -> Finding:
    line, callers = (touch.step.location.line, touch.step.callers) if touch.step else (0, ())
    return Finding(kind, line, message, sites=(Site(line, "", callers=callers),), advice=advice)


def _is_cheaper_to_watch(launch: Launch, steering: dict[int, Array]) -> bool:
    """Than to copy what steers it."""
    cost = _WATCHING + _WATCHING_A_THREAD * launch.geometry.workgroups * launch.geometry.threads
    return sum(each.size for each in steering.values()) > cost and not any(each.loops for each in launch.program.blocks)


def _changed(block: Block, before: Array) -> Spans | None:
    lines = np.flatnonzero(np.logical_or.reduceat(block.bytes != before, np.arange(0, block.size, _LINE)))
    starts = block.address + _LINE * lines
    return Spans.of(starts, np.minimum(starts + _LINE, block.address + block.size)) if lines.size else None


def _has_wide_fence(program: Program) -> bool:
    events = (step.event for step in program.steps if isinstance(step, Notice))
    return any(isinstance(each, Fence) and each.scope is Scope.AGENT and each.waits for each in events)
