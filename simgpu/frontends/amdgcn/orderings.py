"""States what machine code leaves unspoken about the order of accesses: which are flags, and what they release.

Machine code has no release. An atomic or the store of a flag hands on whatever the waits before it have completed.
Waves that share a cache also see each other's global accesses in the order of issue, with no wait or invalidation.
"""

from collections.abc import Iterator, Sequence
from itertools import count

from simgpu.program.graphs import reverse_postorder
from simgpu.program.loops import rank_blocks
from simgpu.program.ordering import Fence, Scope
from simgpu.program.packing import byte_size
from simgpu.program.ssa import BasicBlock, Loop, Step, Value
from simgpu.program.steps import Arrive, Atomic, Load, Lookup, MemoryStep, Notice, Pure, Store, Wait
from simgpu.program.values import values_in

_WIDEST_FLAG = 8  # bytes

_RELEASE = Fence(release=True, acquire=False, scope=Scope.AGENT, waits=False)
_SHARED_RELEASE = Fence(release=True, acquire=False, lds=False)


def state_orderings(blocks: Sequence[BasicBlock], *, shares_cache: bool) -> None:
    rank_blocks(blocks[0], count().__next__)
    for load in _spinning_loads(blocks):
        load.volatile = True
    steps = [step for block in blocks for step in block.steps]
    has_polls = any(isinstance(step, Load) and step.volatile and step.block.loops for step in steps)
    acquire = Fence(release=False, acquire=True, global_memory=shares_cache)
    for block in blocks:
        stated: list[Step] = []
        for step in block.steps:
            if isinstance(step, Store):  # several targets spell an atomic store as any other
                step.volatile = has_polls and not step.copy and byte_size(step.type) <= _WIDEST_FLAG
            is_flag = isinstance(step, Atomic) or (isinstance(step, MemoryStep) and step.volatile and has_polls)
            releases = is_flag and isinstance(step, MemoryStep) and step.writes
            stated += [_notice(_RELEASE, step)] if releases else []
            stated += (
                [_notice(_SHARED_RELEASE, step)] if shares_cache and (releases or isinstance(step, Arrive)) else []
            )
            stated += [step, _notice(acquire, step)] if is_flag and step.result else [step]
        block.steps = stated
    for block in blocks:
        if isinstance(block.end, Wait) and shares_cache:
            block.successors[0].steps.insert(0, _notice(acquire, block.end, block.successors[0]))


def _notice(fence: Fence, beside: Step, block: BasicBlock | None = None) -> Notice:
    notice = Notice(event=fence)
    notice.location, notice.block = beside.location, block or beside.block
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
