"""What a stream or a graph can be given to do, other than a launch or a copy. Work runs as soon as it is given."""

from __future__ import annotations

import mmap
import time
from dataclasses import dataclass
from enum import IntEnum
from typing import ClassVar

import numpy as np

from simgpu.drivers.hip.abi import HipError
from simgpu.drivers.hip.calls import Call
from simgpu.drivers.hip.context import Context
from simgpu.drivers.hip.footprints import Spans, Touch
from simgpu.drivers.hip.memory import Block, Kind, Origin, Pool
from simgpu.drivers.hip.ordering import Clock, Conflict, Operation, Timeline
from simgpu.drivers.hip.streams import Event, Instance, Node, Stream

ADVICE = "order the two with hipEventRecord and hipStreamWaitEvent, or with an edge of the graph"
_MAP_FIXED_NOREPLACE = 0x100000


class NodeType(IntEnum):
    KERNEL, MEMCPY, MEMSET, HOST, GRAPH, EMPTY, WAIT_EVENT, EVENT_RECORD = range(8)
    MEM_ALLOC, MEM_FREE = 10, 11


class Work:
    type: ClassVar[NodeType] = NodeType.EMPTY

    def run(self, call: Call, timeline: Timeline) -> None:
        pass


def submit(call: Call, stream: Stream, work: Work) -> None:
    if capture := stream.capture:
        if capture.is_invalidated:
            raise HipError("StreamCaptureInvalidated")
        stream.tails = [capture.graph.add(work, stream.tails)]
        return
    for capture in call.context.captures if stream is call.context.null else ():
        if any(each.timeline.is_blocking for each in capture.streams):
            raise capture.broken("StreamCaptureImplicit", "it uses the null stream while a blocking one is captured")
    call.context.ordering.advance(stream.timeline)
    work.run(call, stream.timeline)


def wait_for(call: Call, clock: Clock | None = None) -> None:
    """The host waits for it, or else for everything. It then hears of a kernel's fault."""
    context = call.context
    context.ordering.finish(clock)
    if context.pending_error:
        error, context.pending_error = context.pending_error, 0
        raise HipError.numbered(error)


def synchronize(call: Call, stream: Stream) -> None:
    if stream.capture:
        raise stream.capture.broken("StreamCaptureUnsupported", "it waits for a stream that is being captured")
    submit(call, stream, Work())
    wait_for(call, stream.timeline.now())


def refuse_during_capture(call: Call) -> None:
    for capture in call.context.captures:
        if capture.thread is call.thread and call.state.capture_mode != 2:  # the relaxed one
            raise capture.broken("StreamCaptureUnsupported", "it is not allowed while this thread captures a stream")


def wording_of(context: Context, conflict: Conflict, timeline: Timeline) -> str:
    block = context.memory.block_at(conflict.address)
    place = f"{block.name}[{conflict.address - block.address}]" if block else f"address {conflict.address:#x}"
    verb, earlier_verb = ("write" if each.writes else "read" for each in (conflict.touch, conflict.earlier_touch))
    earlier = (
        f"{conflict.earlier.describe(conflict.earlier_touch)} may still {earlier_verb} it on {conflict.timeline.name}"
    )
    return f"it {verb}s {place} on {timeline.name}, while {earlier}"


def check_order(call: Call, timeline: Timeline, origin: Origin, touches: list[Touch]) -> None:
    """For work other than a launch. Call it once the work is done, since a conflict ends the call."""
    context = call.context
    if not context.options.check:
        return
    reads, writes = ({each.region for each in touches if each.writes == writes} for writes in (False, True))
    operation = Operation(lambda touch: context.named(origin), reads, writes, lambda: touches)
    context.ordering.add(timeline, operation)
    for conflict in context.ordering.conflicts(timeline, operation):
        if conflict.earlier.is_certain:
            cause = wording_of(context, conflict, timeline)
            return context.accuse(origin, HipError("LaunchFailure", cause, "race", ADVICE))
        context.launcher.remark(f"{context.named(origin)} may race with an earlier launch on {conflict.timeline.name}.")


def _all_of(block: Block) -> list[Touch]:
    return [Touch(block.address, Spans(np.array([block.address]), np.array([block.address + block.size])), True)]


def map_in_program(call: Call, size: int) -> int:
    address, flags = call.context.memory.reserve(size), mmap.MAP_PRIVATE | mmap.MAP_ANONYMOUS | _MAP_FIXED_NOREPLACE
    if call.thread.call("mmap", address, size, mmap.PROT_READ | mmap.PROT_WRITE, flags, -1, 0) != address:
        raise HipError("OutOfMemory")
    return address


def allocate_on_device(call: Call, address: int, size: int, origin: Origin) -> Block:
    block = call.context.memory.allocate(address, size, Kind.DEVICE, origin)
    if call.context.options.check:
        block.forget()
    return block


def block_to_free(call: Call, address: int) -> Block:
    block = call.context.memory.block_at(address)
    if block and block.is_freed:
        cause = f"it frees {block.name}, which has been freed already"
    elif not block or not block.made_by or block.kind is Kind.REGISTERED:
        cause = f"it frees {address:#x}, which HIP did not allocate"
    elif address != block.address:
        cause = f"it frees byte {address - block.address} of {block.name}, and not its start"
    else:
        return block
    raise HipError("InvalidValue", cause, "invalid-free")


def release(call: Call, block: Block, origin: Origin) -> None:
    if block.kind.is_the_hosts:
        call.thread.call("munmap", block.address, block.size)
    call.context.memory.release(block, origin)


@dataclass
class Allocate(Work):
    type = NodeType.MEM_ALLOC
    origin: Origin
    address: int
    size: int
    pool: Pool | None = None

    def run(self, call: Call, timeline: Timeline) -> None:
        if (earlier := call.context.memory.block_at(self.address)) and not earlier.is_freed:  # a graph runs again
            release(call, earlier, self.origin)
        block = allocate_on_device(call, self.address, self.size, self.origin)
        if self.pool:
            block.pool = self.pool
            self.pool.count(self.size)
        check_order(call, timeline, self.origin, _all_of(block))


@dataclass
class Free(Work):
    type = NodeType.MEM_FREE
    origin: Origin
    address: int

    def run(self, call: Call, timeline: Timeline) -> None:
        release(call, block := block_to_free(call, self.address), self.origin)
        check_order(call, timeline, self.origin, _all_of(block))


@dataclass
class Callback(Work):
    """It may tell other threads that the stream has come so far."""

    type = NodeType.HOST
    function: int
    arguments: tuple[int, ...]

    def run(self, call: Call, timeline: Timeline) -> None:
        call.context.ordering.finish(timeline.now())
        with call.unlocked():
            call.thread.call(self.function, *self.arguments)


@dataclass
class Record(Work):
    type = NodeType.EVENT_RECORD
    event: Event

    def run(self, call: Call, timeline: Timeline) -> None:
        self.event.clock, self.event.time, self.event.capture = timeline.now(), time.perf_counter(), None


@dataclass
class Wait(Work):
    type = NodeType.WAIT_EVENT
    event: Event

    def run(self, call: Call, timeline: Timeline) -> None:
        timeline.wait(self.event.clock)


@dataclass
class RunGraph(Work):
    """A node goes on the timeline of one that it depends on, if that is still free; else on a branch of its own."""

    type = NodeType.GRAPH
    graph: Instance

    def run(self, call: Call, timeline: Timeline) -> None:
        graph, ordering, branches = self.graph, call.context.ordering, 0
        timeline.wait(graph.last_end)
        start = timeline.now()
        ends: dict[Node, Clock] = {}
        free: dict[Node | None, Timeline] = {None: timeline}  # by the last node on it
        try:
            for node in graph.order:
                before: list[Node | None] = [*node.dependencies] or [None]
                if not (own := next((free.pop(each) for each in before if each in free), None)):
                    branches += 1
                    if branches > len(graph.branches):
                        graph.branches.append(Timeline(f"branch {branches + 1} of a graph"))
                    own = graph.branches[branches - 1]
                for each in before:
                    own.wait(ends[each] if each else start)
                ordering.advance(own)
                if node.is_enabled:
                    node.work.run(call, own)
                ends[node], free[node] = own.now(), own
        finally:
            for branch in graph.branches:
                timeline.wait(branch.now())
            graph.last_end = timeline.now()
