"""Streams, events, callbacks, and capturing a stream as a graph."""

from simgpu.drivers.hip.abi import HipError
from simgpu.drivers.hip.calls import Call, Int, UInt, function
from simgpu.drivers.hip.control import Callback, Record, Wait
from simgpu.drivers.hip.streams import Capture, Event, Graph, Stream
from simgpu.drivers.hip.work import RELAXED, finish, require_ready, submit, synchronize, wait_for

_LEAST_PRIORITY, _GREATEST_PRIORITY = 1, -1
_DISABLE_TIMING = 2


@function("hipStreamCreateWithPriority", uses_device=True)
def create_with_priority(call: Call, out: int, flags: UInt, priority: Int) -> None:
    if flags > 1:
        raise HipError("InvalidValue", f"{flags:#x} is no flag of a stream's")
    call.give(out, call.context.new_stream(call.device, flags, max(min(priority, _LEAST_PRIORITY), _GREATEST_PRIORITY)))


@function("hipStreamCreateWithFlags", uses_device=True)
def create_with_flags(call: Call, out: int, flags: UInt) -> None:
    create_with_priority(call, out, flags, 0)


@function("hipStreamCreate", "hipExtStreamCreateWithCUMask", uses_device=True)
def create(call: Call, out: int) -> None:
    create_with_priority(call, out, 0, 0)


@function("hipStreamDestroy")
def destroy(call: Call, handle: int) -> None:
    stream = call.context.handles.find(handle, Stream)
    if stream.capture and stream.capture.origin is stream:
        _end_capture(call, stream.capture)
    call.context.handles.drop(stream)
    del call.context.streams[stream]


@function("hipDeviceGetStreamPriorityRange")
def get_priority_range(call: Call, least: int, greatest: int) -> None:
    for out, priority in ((least, _LEAST_PRIORITY), (greatest, _GREATEST_PRIORITY)):
        if out:
            call.thread.put("i", out, priority)


@function("hipStreamGetFlags")
def get_flags(call: Call, stream: Stream, out: int) -> None:
    call.thread.put("I", out, stream.flags)


@function("hipStreamGetPriority")
def get_priority(call: Call, stream: Stream, out: int) -> None:
    call.thread.put("i", out, stream.priority)


@function("hipStreamGetDevice")
def get_device(call: Call, stream: Stream, out: int) -> None:
    call.thread.put("i", out, stream.timeline.device)


@function("hipGetStreamDeviceId")
def get_device_id(call: Call, stream: Stream) -> int:
    return stream.timeline.device


@function("hipStreamGetId")
def get_id(call: Call, stream: Stream, out: int) -> None:
    call.thread.put("Q", out, call.context.handles.of(stream))


@function("hipStreamSynchronize", "hipStreamQuery", uses_device=True)
def wait_for_stream(call: Call, stream: Stream) -> None:
    if "Query" in call.origin.function and not stream.capture:
        require_ready(call, call.context.queues.ahead_of(stream.timeline))
    synchronize(call, stream)


@function("hipStreamAddCallback", uses_device=True)
def add_callback(call: Call, handle: int, callback: int, data: int) -> None:
    submit(call, call.stream(handle), Callback(callback, (handle, 0, data)))


@function("hipLaunchHostFunc", uses_device=True)
def launch_host_function(call: Call, stream: Stream, callback: int, data: int) -> None:
    submit(call, stream, Callback(callback, (data,)))


@function("hipEventCreateWithFlags", uses_device=True)
def create_event_with_flags(call: Call, out: int, flags: UInt) -> None:
    call.give(out, Event(call.state.device, is_timed=not flags & _DISABLE_TIMING))


@function("hipEventCreate", uses_device=True)
def create_event(call: Call, out: int) -> None:
    create_event_with_flags(call, out, 0)


@function("hipEventDestroy")
def destroy_event(call: Call, event: Event) -> None:
    call.context.handles.drop(event)


@function("hipEventRecord", uses_device=True)
def record(call: Call, event: Event, stream: Stream) -> None:
    if event.device != stream.timeline.device:
        raise HipError("InvalidHandle", f"the event is device {event.device}'s, and the stream is not")
    if stream.capture:
        event.capture, event.tails = stream.capture, stream.tails
    else:
        submit(call, stream, Record(event))


@function("hipEventRecordWithFlags", uses_device=True)
def record_with_flags(call: Call, event: Event, stream: Stream, is_external: UInt) -> None:
    submit(call, stream, Record(event)) if is_external else record(call, event, stream)


@function("hipStreamWaitEvent", uses_device=True)
def wait_for_event_in_stream(call: Call, stream: Stream, event: Event) -> None:
    """An event that was captured draws the stream into its capture."""
    if (capture := event.capture) is None or capture not in call.context.captures:
        return submit(call, stream, Wait(event))
    if call.context.is_null(stream):
        raise capture.broken("StreamCaptureImplicit", "the null stream cannot join a capture")
    if stream.capture is None:
        stream.capture, stream.tails = capture, []
        capture.streams.append(stream)
    if stream.capture is not capture:
        raise capture.broken("StreamCaptureMerge", "the stream and the event belong to different captures")
    stream.tails = list(dict.fromkeys(stream.tails + event.tails))


@function("hipEventSynchronize", "hipEventQuery", uses_device=True)
def wait_for_event(call: Call, event: Event) -> None:
    if event.capture and event.capture in call.context.captures:
        raise event.capture.broken("CapturedEvent", "it waits for an event that is being captured")
    if event.mark:
        require_ready(call, [event.mark.task] * ("Query" in call.origin.function))
        wait_for(call, event.mark)


@function("hipEventElapsedTime", uses_device=True)
def elapsed_time(call: Call, out: int, start: Event, stop: Event) -> None:
    if not start.mark or not stop.mark or not (start.is_timed and stop.is_timed):
        raise HipError("InvalidHandle", "both events must have been recorded, with timing")
    require_ready(call, [start.mark.task, stop.mark.task])
    call.context.launcher.remark("The times between HIP's events are the simulation's. They say nothing of a GPU's.")
    for mark in (start.mark, stop.mark):
        finish(call, mark.clock)
    call.thread.put("f", out, 1000 * (stop.mark.time - start.mark.time))


@function("hipStreamBeginCapture", uses_device=True)
def begin_capture(call: Call, stream: Stream, mode: Int) -> None:
    begin_capture_to_graph(call, stream, Graph(), 0, 0, 0, mode)


@function("hipStreamBeginCaptureToGraph", uses_device=True)
def begin_capture_to_graph(
    call: Call, stream: Stream, graph: Graph, dependencies: int, edges: int, count: int, mode: Int
) -> None:
    if call.context.is_null(stream):
        raise HipError("StreamCaptureUnsupported", "the null stream cannot be captured")
    if stream.capture:
        raise HipError("IllegalState", "the stream is being captured already")
    stream.tails = call.nodes(graph, dependencies, count)
    stream.capture = Capture(graph, stream, None if mode == RELAXED else call.thread, [stream])
    call.context.captures.append(stream.capture)


def _end_capture(call: Call, capture: Capture) -> None:
    call.context.captures.remove(capture)
    for stream in capture.streams:
        stream.capture = None


@function("hipStreamEndCapture", uses_device=True)
def end_capture(call: Call, stream: Stream, out: int) -> None:
    call.thread.put("P", out, 0)
    if (capture := stream.capture) is None:
        raise HipError("IllegalState", "the stream is not being captured")
    if capture.origin is not stream:
        raise HipError("StreamCaptureUnmatched", "the capture began on another stream")
    _end_capture(call, capture)
    if capture.is_invalidated:
        raise HipError("StreamCaptureInvalidated")
    followed = {each for node in capture.graph.nodes for each in node.dependencies}
    if any(node not in followed and node not in stream.tails for other in capture.streams for node in other.tails):
        raise HipError(
            "StreamCaptureUnjoined", "a stream that joined the capture has work that this one does not wait for"
        )
    call.give(out, capture.graph)


@function("hipStreamIsCapturing")
def is_capturing(call: Call, stream: Stream, out: int) -> None:
    call.thread.put("i", out, 1 + stream.capture.is_invalidated if stream.capture else 0)


@function("hipStreamGetCaptureInfo")
def get_capture_info(call: Call, stream: Stream, status: int, id: int) -> None:
    is_capturing(call, stream, status)
    if stream.capture and id:
        call.give(id, stream.capture.graph)


@function("hipStreamGetCaptureInfo_v2")
def get_capture_graph(call: Call, stream: Stream, status: int, id: int, graph: int, nodes: int, count: int) -> None:
    get_capture_info(call, stream, status, id)
    if stream.capture and graph:
        call.give(graph, stream.capture.graph)
    if stream.capture and nodes:
        call.thread.put("P", nodes, call.thread.stored(call.handles_of(stream.tails)) if stream.tails else 0)
    if stream.capture and count:
        call.thread.put("N", count, len(stream.tails))


@function("hipStreamUpdateCaptureDependencies")
def update_capture_dependencies(call: Call, stream: Stream, nodes: int, count: int, replaces: UInt) -> None:
    if stream.capture is None:
        raise HipError("IllegalState", "the stream is not being captured")
    stream.tails = list(
        dict.fromkeys(([] if replaces else stream.tails) + call.nodes(stream.capture.graph, nodes, count))
    )


@function("hipThreadExchangeStreamCaptureMode")
def exchange_capture_mode(call: Call, mode: int) -> None:
    (new,) = call.thread.get("i", mode)
    call.thread.put("i", mode, call.state.capture_mode)
    call.state.capture_mode = new
