"""States what machine code leaves unspoken about the order of accesses: which are flags, and what they release.

Machine code has no release. An atomic or the store of a flag hands on whatever the waits before it have completed,
apart from writes that are still in one of several L2 caches.
Waves that share a cache also see each other's global accesses in the order of issue, with no wait or invalidation.
"""

from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from enum import Enum, auto
from itertools import count

from simgpu.machine.targets import Target
from simgpu.program.buffers import Buffer, Space
from simgpu.program.dataflow import moved, sources_of_parameters
from simgpu.program.graphs import reverse_postorder
from simgpu.program.loops import rank_blocks
from simgpu.program.opcodes import Opcode
from simgpu.program.ordering import Counter, CounterWait, Fence, Scope
from simgpu.program.ssa import BasicBlock, Loop, Step, Value
from simgpu.program.steps import (
    Arrive,
    Atomic,
    Elementwise,
    Load,
    Lookup,
    MemoryStep,
    Notice,
    Pure,
    Repack,
    Store,
    Wait,
)
from simgpu.program.values import DWORD, values_in

_WIDEST_ATOMIC = 8  # bytes

_RELEASE = Fence(release=True, acquire=False, scope=Scope.AGENT, waits=False, writes_back=False)
_SHARED_RELEASE = Fence(release=True, acquire=False, lds=False)
_WRITE_BACK = Fence(release=True, acquire=False, lds=False, scope=Scope.AGENT)
_ACQUIRE = Fence(release=False, acquire=True, scope=Scope.AGENT)
_NEAR_ACQUIRE = Fence(release=False, acquire=True)


class Control(Enum):
    """The event of an instruction that controls a cache, and that is a fence only together with those around it."""

    WRITE_BACK = auto()
    INVALIDATE_L0 = auto()
    INVALIDATE_L1 = auto()
    INVALIDATE_SCALAR = auto()


def state_orderings(blocks: Sequence[BasicBlock], target: Target, *, shares_cache: bool) -> None:
    """Call `find_fences` first."""
    rank_blocks(blocks[0], count().__next__)
    _find_atomics(blocks, target)
    releases = [_RELEASE, *[_SHARED_RELEASE] * shares_cache]
    acquire = Fence(release=False, acquire=True, global_memory=shares_cache)
    for block in blocks:
        steps, block.steps = block.steps, []
        for step in steps:
            is_flag = isinstance(step, Atomic) or (isinstance(step, MemoryStep) and step.volatile and _is_narrow(step))
            if is_flag and not isinstance(step, Load):
                block.steps += [_notice(fence, step, block) for fence in releases]
            elif isinstance(step, Arrive) and shares_cache:
                block.steps.append(_notice(_SHARED_RELEASE, step, block))
            block.steps += [step, _notice(acquire, step, block)] if is_flag and step.result else [step]
    for block in blocks:
        if isinstance(block.end, Wait) and shares_cache:
            (after,) = block.successors
            after.steps.insert(0, _notice(acquire, block.end, after))


def find_fences(blocks: Sequence[BasicBlock], buffers: Sequence[Buffer]) -> None:
    """Puts in the place of each `Control` the fence that it amounts to, if any."""
    local = {buffer.id for buffer in buffers if buffer.space is not Space.GLOBAL}
    notices = (step for block in blocks for step in block.steps if isinstance(step, Notice))
    for notice, fence in {each: _fence_of(each, local) for each in notices if isinstance(each.event, Control)}.items():
        if fence:
            notice.event = fence
        else:
            notice.block.steps.remove(notice)


def _fence_of(notice: Notice, local: set[int]) -> Fence | None:
    """A write-back must be waited for. An invalidation must leave no stale cache in the way of the next load."""

    def upcoming(matches: Callable[[Step], bool]) -> list[Step]:
        return _next(notice, lambda step: matches(step) and not _touches(step, local))

    if notice.event is Control.WRITE_BACK:
        following = upcoming(lambda step: _waits_for_memory(step) or _sets_flag(step))
        return _WRITE_BACK if all(map(_waits_for_memory, following)) else None
    if notice.event is Control.INVALIDATE_SCALAR:
        following = upcoming(lambda step: any(_reads_cache(step, counter) for counter in Counter))
        return None if any(_reads_cache(step, Counter.LOADS) for step in following) else _ACQUIRE
    # An acquire among workgroups takes both invalidations, in either order.
    other = Control.INVALIDATE_L1 if notice.event is Control.INVALIDATE_L0 else Control.INVALIDATE_L0
    following = upcoming(lambda step: _event(step) is other or _reads_cache(step, Counter.LOADS))
    is_paired = all(_event(step) is other for step in following)
    if notice.event is Control.INVALIDATE_L0:
        return _ACQUIRE if following and is_paired else _NEAR_ACQUIRE
    return _ACQUIRE if is_paired else None


def _next(start: Step, matches: Callable[[Step], bool]) -> list[Step]:
    """The first step that matches on each way on from that one."""
    found, seen = [], set()
    ahead = [(start.block, start.block.steps.index(start) + 1)]
    while ahead:
        block, first = ahead.pop()
        if step := next(filter(matches, block.steps[first:]), None):
            found.append(step)
        else:
            ahead += [(each, 0) for each in block.successors if each not in seen]
            seen.update(block.successors)
    return found


def _touches(step: Step, buffers: set[int]) -> bool:
    return isinstance(step, MemoryStep) and step.pointer.buffer.integer in buffers


def _event(step: Step) -> object:
    return step.event if isinstance(step, Notice) else None


def _waits_for_memory(step: Step) -> bool:
    return isinstance(event := _event(step), CounterWait) and event.counter is Counter.LOADS


def _sets_flag(step: Step) -> bool:
    return _counter(step) is Counter.LOADS and (isinstance(step, Atomic) or (isinstance(step, Store) and step.volatile))


def _reads_cache(step: Step, counter: Counter) -> bool:
    """The counter tells vector loads from scalar ones."""
    return isinstance(step, Load) and not step.volatile and _counter(step) is counter


def _counter(step: Step) -> Counter | None:
    """That of an access to global memory."""
    if not isinstance(step, MemoryStep) or not step.counting:
        return None
    return step.counting.counters[Space.GLOBAL]


def _find_atomics(blocks: Sequence[BasicBlock], target: Target) -> None:
    """An atomic load is a narrow one that goes past the caches. An atomic store may look like any other narrow one.

    Those are only made volatile: the race check sees which of them store where a wave polls.
    """
    steps = [step for block in blocks for step in block.steps]
    accesses = [step for step in steps if isinstance(step, Load | Store)]
    emptied = {loop for step in steps if _event(step) == _ACQUIRE for loop in step.block.loops}
    for load in _spinning_loads(blocks):
        load.volatile, load.scope = True, Scope.AGENT if load.block.loops[-1] in emptied else load.scope
    for step in accesses:
        step.is_atomic = step.volatile and _is_narrow(step)
    may_lock = any(isinstance(step, Atomic) and step.block.loops for step in steps)
    if may_lock or any(isinstance(step, Load) and step.is_atomic for step in accesses):
        marks_stores = target.has("sc_cache_bits") or target.has("split_counters")
        for store in (step for step in accesses if isinstance(step, Store) and _is_narrow(step)):
            store.volatile, store.scope = True, store.scope if marks_stores else Scope.AGENT
    for load in _first_guesses(blocks):
        load.is_atomic, load.scope = True, Scope.AGENT
        load.may_overhang = load.size == DWORD  # as the compare-and-swap may


def _first_guesses(blocks: Sequence[BasicBlock]) -> Iterator[Load]:
    """A backend makes a loop of compare-and-swap for an atomic that the GPU lacks, and starts it with a plain load."""
    steps, sources = (step for block in blocks for step in block.steps), sources_of_parameters(blocks)
    expected = [step.values[1] for step in steps if isinstance(step, Atomic) and step.opcode is Opcode.COMPARE_EXCHANGE]

    def copied_from(value: Value) -> Sequence[Value]:
        if value.step is None:
            return sources[value]
        # A narrow compare-and-swap expects its own value, put among the neighbours that it has loaded.
        merges = isinstance(value.step, Elementwise) and value.step.opcode in (Opcode.AND, Opcode.OR)
        return value.step.operands if merges or isinstance(value.step, Repack) else moved(value.step)

    for value in reverse_postorder(expected, copied_from):
        if isinstance(value.step, Load) and _is_narrow(value.step):
            yield value.step


def _is_narrow(step: MemoryStep) -> bool:
    return not step.copy and step.runs == 1 and step.size <= _WIDEST_ATOMIC


def _notice(fence: Fence, beside: Step, block: BasicBlock) -> Notice:
    notice = Notice(event=fence)
    notice.location, notice.block = beside.location, block
    return notice


def _spinning_loads(blocks: Sequence[BasicBlock]) -> Iterator[Load]:
    """Those that a loop repeats at one address, doing nothing else. No bit marks such a load of LDS as atomic."""
    busy: set[Loop] = set()
    for step in (step for block in blocks for step in block.steps):
        if isinstance(step, Arrive | Store):
            busy.update(step.block.loops)
    # By value, the loops in which what it is computed from changes. Blocks come in reverse postorder.
    changes: dict[Value, frozenset[Loop]] = defaultdict(frozenset)
    for block in blocks:
        changes.update(dict.fromkeys(block.parameters or (), frozenset(block.loops)))
        for step in block.steps if block.loops else ():
            if isinstance(step, Pure | Lookup):
                changes[step.result] = frozenset[Loop]().union(*(changes[each] for each in step.operands))
            elif isinstance(step, MemoryStep) and step.result:
                changes[step.result] = frozenset(block.loops)
    for block in (block for block in blocks if block.loops and block.loops[-1] not in busy):
        for load in (step for step in block.steps if isinstance(step, Load)):
            if not any(block.loops[-1] in changes[value] for value in values_in(load.pointer)):
                yield load
