"""The wait counters that each instruction counts on."""

from simgpu.frontends.amdgcn import masks
from simgpu.frontends.amdgcn.instruction import Instruction
from simgpu.frontends.amdgcn.lifter import Lifter
from simgpu.program.buffers import Space
from simgpu.program.ordering import Counter, Counting, Issued

# Scalar accesses end in any order, so only a count of zero says anything about them, and they join no queue.
OF_SCALARS = Counting(dict.fromkeys((Space.LDS, Space.GLOBAL), Counter.LDS), instructions=0)
OF_COPIES = Counting(dict.fromkeys((Space.LDS, Space.GLOBAL), Counter.LOADS), instructions=0)


def issue(build: Lifter, instruction: Instruction, *, gives: bool) -> Counting:
    """Counts a vector instruction, as the hardware does even if no lane is active. Its steps then count for nothing."""
    in_memory = Counter.LOADS if gives or not build.target.has("store_counter") else Counter.STORES
    counters = {"DS": [Counter.LDS], "FLAT": [Counter.LDS, in_memory]}.get(instruction.family, [in_memory])
    with build.predicated(None if build.skipping is False else build.lanes_of(masks.inverse(build.skipping))):
        for counter in counters:
            build.notice(Issued(counter))
    return Counting({Space.LDS: Counter.LDS, Space.GLOBAL: in_memory}, instructions=0)
