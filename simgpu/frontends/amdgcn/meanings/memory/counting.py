"""The wait counters that each instruction counts on."""

from simgpu.frontends.amdgcn import masks
from simgpu.frontends.amdgcn.instruction import Instruction
from simgpu.frontends.amdgcn.lifter import Lifter
from simgpu.machine.targets import Target
from simgpu.program.buffers import Space
from simgpu.program.ordering import Counter, Counting, Issued

OF_COPIES = Counting(dict.fromkeys((Space.LDS, Space.GLOBAL), Counter.LOADS), instructions=0)


def counted_as(instruction: Instruction, target: Target, *, gives: bool) -> tuple[Issued, ...]:
    """Scalar accesses end in any order. So do flat ones on gfx9, which count twice whichever memory they reach."""
    family = instruction.family
    if family == "SMEM" or instruction.mnemonic.startswith("s_sendmsg_rtn"):
        return (Issued(_of_scalars(target), in_order=False),)
    if family == "FLAT":
        return tuple(Issued(counter, target.major > 9) for counter in (Counter.LDS, _in_memory(target, gives)))
    if family in ("MUBUF", "MTBUF", "GLOBAL", "SCRATCH"):
        return (Issued(_in_memory(target, gives)),)
    return (Issued(Counter.LDS),) if family == "DS" else ()


def of_scalars(target: Target) -> Counting:
    return Counting(dict.fromkeys((Space.LDS, Space.GLOBAL), _of_scalars(target)), instructions=0)


def issue(build: Lifter, instruction: Instruction, *, gives: bool) -> Counting:
    """Counts a vector instruction, as the hardware does even if no lane is active. Its steps then count for nothing."""
    with build.predicated(None if build.skipping is False else build.lanes_of(masks.inverse(build.skipping))):
        for issued in counted_as(instruction, build.target, gives=gives):
            if issued.in_order:
                build.notice(issued)
    return Counting({Space.LDS: Counter.LDS, Space.GLOBAL: _in_memory(build.target, gives)}, instructions=0)


def _in_memory(target: Target, gives: bool) -> Counter:
    return Counter.LOADS if gives or not target.has("store_counter") else Counter.STORES


def _of_scalars(target: Target) -> Counter:
    return Counter.SCALARS if target.has("split_counters") else Counter.LDS
