"""Giving work to a stream, and waiting for it."""

from __future__ import annotations

from collections.abc import Hashable
from dataclasses import dataclass
from enum import IntEnum
from time import perf_counter
from typing import ClassVar

from simgpu.drivers.hip.abi import WORKER, HipError
from simgpu.drivers.hip.calls import Call
from simgpu.drivers.hip.footprints import Touch
from simgpu.drivers.hip.guards import User
from simgpu.drivers.hip.memory import Origin
from simgpu.drivers.hip.ordering import ADVICE, Access, Clock, Timeline
from simgpu.drivers.hip.queues import Task, are_done
from simgpu.drivers.hip.streams import Mark, Stream
from simgpu.errors import InputError

RELAXED = 2  # a mode of capture
_LAST_SECONDS = 1  # that a callback may hold up the end of the program


class NodeType(IntEnum):
    KERNEL, MEMCPY, MEMSET, HOST, GRAPH, EMPTY, WAIT_EVENT, EVENT_RECORD = range(8)
    MEM_ALLOC, MEM_FREE = 10, 11


class Work:
    """What a stream or a node of a graph can be given to do."""

    type: ClassVar[NodeType] = NodeType.EMPTY

    def given(self, call: Call, task: Task) -> Work:
        """Gives what is to run, which later calls cannot change. It tells the task what that must wait for."""
        return self

    def run(self, call: Call, timeline: Timeline) -> None:
        pass


@dataclass
class Reach(Work):
    mark: Mark

    def run(self, call: Call, timeline: Timeline) -> None:
        self.mark.clock, self.mark.time = timeline.now(), perf_counter()


def submit(call: Call, stream: Stream, work: Work) -> None:
    if capture := stream.capture:
        if capture.is_invalidated:
            raise HipError("StreamCaptureInvalidated")
        stream.tails = [capture.graph.add(work, stream.tails)]
        return
    task = Task(stream.timeline, call.origin)
    _refuse_if_captures_wait(call, stream)
    task.work = work.given(call, task)
    _start(call, task)


def _refuse_if_captures_wait(call: Call, stream: Stream) -> None:
    for capture in call.context.captures:
        if any(each.timeline.null is stream.timeline for each in capture.streams):
            raise capture.broken("StreamCaptureImplicit", "it uses the null stream while a blocking one is captured")


def _start(call: Call, task: Task) -> None:
    context = call.context
    task.after += context.queues.ahead_of(task.timeline)
    if task.has_callback or not are_done(task.after):
        is_first = context.queues.put(task)
        if is_first and call.thread.call("spawn", call.thread.stub(WORKER), context.handles.of(task.timeline)):
            raise InputError("the program cannot start a thread for its callbacks")
        return
    try:
        perform(call, task)
    finally:
        task.end()


def perform(call: Call, task: Task) -> None:
    call.context.ordering.advance(task.timeline)
    task.work.run(call, task.timeline)


def synchronize(call: Call, stream: Stream) -> None:
    if stream.capture:
        raise stream.capture.broken("StreamCaptureUnsupported", "it waits for a stream that is being captured")
    _refuse_if_captures_wait(call, stream)
    mark = Mark(Task(stream.timeline, call.origin))
    mark.task.work = Reach(mark)
    _start(call, mark.task)
    wait_for(call, mark)


def wait_for(call: Call, mark: Mark) -> None:
    """The host then hears of a kernel's fault."""
    _block(call, [mark.task])
    finish(call, mark.clock)
    raise_pending_error(call)


def wait_for_device(call: Call, device: int | None) -> None:
    """Or for them all."""
    _block(call, call.context.queues.last_tasks(lambda timeline: device in (None, timeline.device)))
    finish(call, call.context.ordering.now(device))


def drain(call: Call) -> None:
    """Before code is unloaded. A callback may never return, or may be what ends the program."""
    context = call.context
    if not call.state.is_worker and not context.queues.wait(context.queues.last_tasks(lambda _: True), _LAST_SECONDS):
        context.launcher.remark("A callback was still running when code was unloaded, so later work may not have run.")


def _block(call: Call, tasks: list[Task]) -> None:
    if call.state.is_worker and not are_done(tasks):
        raise HipError("NotSupported", "a callback waits for the device, which may be waiting for the callback")
    call.context.queues.wait(tasks)
    call.context.origin = call.origin


def require_ready(call: Call, tasks: list[Task]) -> None:
    if not are_done(tasks):
        call.context.queues.hurry()
        raise HipError("NotReady")


def finish(call: Call, clock: Clock) -> None:
    """The host knows that the work up to then has finished."""
    call.context.ordering.finish(clock)
    call.context.guards.release(call.thread, clock)


def raise_pending_error(call: Call) -> None:
    context = call.context
    error, context.pending_error = context.sticky_error or context.pending_error, 0
    if error:
        raise HipError.numbered(error)


def refuse_during_capture(call: Call) -> None:
    for capture in call.context.captures:
        if capture.thread is call.thread and call.state.capture_mode != RELAXED:
            raise capture.broken("StreamCaptureUnsupported", "it is not allowed while this thread captures a stream")


def check_order(call: Call, timeline: Timeline, origin: Origin, touches: list[Touch], likeness: Hashable) -> None:
    """For work other than a launch. Call it once the work is done, since a conflict ends the call."""
    context = call.context
    if not context.options.check:
        return
    timeline.add(access := Access(touches, lambda: context.named(origin)), likeness)
    if conflict := next(context.ordering.conflicts(timeline, access), None):
        cause = conflict.wording(context.memory.name_of(conflict.address), f"on {timeline.name}")
        context.accuse(origin, HipError("LaunchFailure", cause, "race", ADVICE))
    for touch in touches:
        if (block := context.memory.block_at(touch.region)) and block.kind.is_the_hosts and not block.is_freed:
            context.guards.watch(call.thread, User(access, timeline), block, touch)
