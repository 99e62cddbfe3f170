"""The library's entries that are no part of HIP."""

from functools import partial

from simgpu.drivers.hip.abi import EXIT, FAULT, WORKER
from simgpu.drivers.hip.calls import Call, attempt, function
from simgpu.drivers.hip.footprints import Spans, Touch
from simgpu.drivers.hip.memory import Origin
from simgpu.drivers.hip.ordering import Timeline
from simgpu.drivers.hip.protection import Fault
from simgpu.drivers.hip.work import drain, perform

_LISTED_LEAKS = 10


@function(WORKER)
def serve_queue(call: Call, timeline: Timeline) -> None:
    """The host hears of an error when it next waits."""
    context = call.context
    context.handles.drop(timeline)
    call.state.is_worker, call.state.device = True, timeline.device
    for task in context.queues.serve(timeline):
        _, error = attempt(call, task.origin, partial(perform, task=task))
        context.pending_error = context.pending_error or error


@function(FAULT)
def on_fault(call: Call, signal: int, details: int, registers: int) -> None:
    context, thread = call.context, call.thread
    fault = Fault.described_by(thread, details, registers)
    block = context.memory.block_at(address := fault.address or 0)
    if block and context.guards.protects(block, address):
        touch = Touch(block.address, Spans.between(address, address + 1), fault.writes)
        if race := context.guards.on_fault(thread, block, touch):
            context.report_touch(race, _place_of(call, fault))
    elif block and block.kind.is_the_hosts and call.state.retried != fault:
        call.state.retried = fault  # another thread may have had the page given back meanwhile
        return
    else:
        context.guards.hand_back(thread, fault)
    call.state.retried = None


def _place_of(call: Call, fault: Fault) -> tuple[int, ...]:
    """In a function such as `memcpy`, which has no lines, the caller's address is at the top of the stack."""
    places = [(fault.instruction + 1,), call.thread.get("P", fault.stack)]
    return next((each for each in places if call.context.frames(Origin("", each))), ())


@function(EXIT)
def list_leaks(call: Call) -> None:
    """After a fault a program cannot free anything."""
    drain(call)
    context, leaks = call.context, call.context.memory.allocated()
    if leaks and context.options.check and not context.sticky_error:
        for block in leaks[:_LISTED_LEAKS]:
            context.launcher.remark(f"leak: {context.history(block)}, and was never freed")
        if rest := leaks[_LISTED_LEAKS:]:
            context.launcher.remark(f"leak: and {len(rest):,} more, of {sum(each.size for each in rest):,} bytes")
