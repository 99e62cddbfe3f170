"""Which wait counter each memory access counts on, and as how many instructions."""

from simgpu.machine.targets import WIDEST_ACCESS, Target
from simgpu.program.buffers import Space
from simgpu.program.ordering import Counter, Counting
from simgpu.program.packing import byte_size
from simgpu.program.program import Program
from simgpu.program.steps import MemoryStep


def capacity(target: Target, counter: Counter) -> int:
    """How many instructions it can count. One more stalls until the oldest has finished."""
    return (1 << sum(width for _, width in target.wait_fields["lgkmcnt" if counter is Counter.LDS else "vmcnt"])) - 1


def counting(target: Target, instructions: int = 1, *, writes: bool, is_exact: bool = True) -> Counting:
    """Of a load, a store or an atomic."""
    in_global_memory = Counter.STORES if writes and target.has("store_counter") else Counter.LOADS
    return Counting({Space.LDS: Counter.LDS, Space.GLOBAL: in_global_memory}, instructions, is_exact)


def counting_of_copy(*, writes: bool) -> Counting:
    """A load straight into LDS is two steps and one instruction, which the step that reads stands for."""
    return Counting(dict.fromkeys((Space.LDS, Space.GLOBAL), Counter.LOADS), instructions=0 if writes else 1)


def count_as_compiled(program: Program) -> None:
    """For a front end whose steps are not yet instructions: states what a backend is expected to make of each."""
    for step in program.steps:
        if isinstance(step, MemoryStep) and step.counting is None:
            step.counting = as_compiled(program.target, step)


def as_compiled(target: Target, step: MemoryStep) -> Counting:
    if step.copy:
        return counting_of_copy(writes=step.writes)
    return counting(target, -(-byte_size(step.type) // WIDEST_ACCESS), writes=step.writes, is_exact=False)
