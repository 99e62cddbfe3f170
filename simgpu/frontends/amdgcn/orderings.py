"""States what machine code leaves unspoken about the order of accesses: which are flags, and what they release.

Machine code has no release. An atomic or the store of a flag hands on whatever the waits before it have completed.
Waves that share a cache also see each other's global accesses in the order of issue, with no wait or invalidation.
"""

from collections.abc import Iterator, Sequence
from itertools import count

from simgpu.program.dataflow import moved, sources_of_parameters
from simgpu.program.graphs import reverse_postorder
from simgpu.program.loops import rank_blocks
from simgpu.program.opcodes import Opcode
from simgpu.program.ordering import Fence, Scope
from simgpu.program.ssa import BasicBlock, Loop, Step, Value
from simgpu.program.steps import Arrive, Atomic, Load, Lookup, MemoryStep, Notice, Pure, Repack, Store, Wait
from simgpu.program.values import DWORD, values_in

_WIDEST_ATOMIC = 8  # bytes

_RELEASE = Fence(release=True, acquire=False, scope=Scope.AGENT, waits=False)
_SHARED_RELEASE = Fence(release=True, acquire=False, lds=False)


def state_orderings(blocks: Sequence[BasicBlock], *, shares_cache: bool) -> None:
    rank_blocks(blocks[0], count().__next__)
    _find_atomics(blocks)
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


def _find_atomics(blocks: Sequence[BasicBlock]) -> None:
    """An atomic load is a narrow one that goes past the caches. Several targets spell an atomic store as any other."""
    accesses = [step for block in blocks for step in block.steps if isinstance(step, Load | Store)]
    for load in _spinning_loads(blocks):
        load.volatile = True
    for step in accesses:
        step.is_atomic = step.volatile and _is_narrow(step)
    if any(isinstance(step, Load) and step.is_atomic for step in accesses):
        for step in accesses:
            step.volatile |= isinstance(step, Store) and _is_narrow(step)
    for load in _first_guesses(blocks):
        load.is_atomic = True
        load.may_overhang = load.size == DWORD  # as the compare-and-swap may


def _first_guesses(blocks: Sequence[BasicBlock]) -> Iterator[Load]:
    """A backend makes a loop of compare-and-swap for an atomic that the GPU lacks, and starts it with a plain load."""
    steps, sources = (step for block in blocks for step in block.steps), sources_of_parameters(blocks)
    expected = [step.values[1] for step in steps if isinstance(step, Atomic) and step.opcode is Opcode.COMPARE_EXCHANGE]

    def copied_from(value: Value) -> Sequence[Value]:
        return (
            value.step.operands
            if isinstance(value.step, Repack)
            else moved(value.step)
            if value.step
            else sources[value]
        )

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
    carried = {parameter: block for block in blocks for parameter in block.parameters or ()}

    def behind(value: Value) -> Sequence[Value]:
        return value.step.operands if isinstance(value.step, Pure | Lookup) and not value.invariant else ()

    def changes_in(loop: Loop, value: Value) -> bool:
        block = value.step.block if isinstance(value.step, MemoryStep) else carried.get(value)
        return block is not None and loop in block.loops

    for block in (block for block in blocks if block.loops and block.loops[-1] not in busy):
        for load in (step for step in block.steps if isinstance(step, Load)):
            sources = reverse_postorder(values_in(load.pointer), behind)
            if not any(changes_in(block.loops[-1], value) for value in sources):
                yield load
