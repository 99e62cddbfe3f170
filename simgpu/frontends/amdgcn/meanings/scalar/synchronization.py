"""Barriers and waits."""

from simgpu.errors import InputError
from simgpu.frontends.amdgcn.instruction import Instruction
from simgpu.frontends.amdgcn.lifter import Lifter
from simgpu.frontends.amdgcn.mode import immediate_of
from simgpu.frontends.amdgcn.registry import meaning
from simgpu.hardware import barriers, waits
from simgpu.program.types import I16, I32


@meaning("s_barrier")
def barrier(build: Lifter, instruction: Instruction) -> None:
    build.arrive()
    build.wait()


@meaning("s_barrier_signal", "s_barrier_wait")
def split_barrier(build: Lifter, instruction: Instruction) -> None:
    id = build.read(instruction.operands[0], I16).integer
    if id is None:
        raise InputError("a barrier that is chosen as the kernel runs is not modelled")
    barriers.split_barrier(build, id, signal=instruction.mnemonic == "s_barrier_signal")


@meaning("s_waitcnt")
def waitcnt(build: Lifter, instruction: Instruction) -> None:
    waits.combined_wait(build, immediate_of(instruction))


@meaning("s_waitcnt_vscnt", "s_waitcnt_vmcnt", "s_waitcnt_lgkmcnt", "s_waitcnt_expcnt")
def waitcnt_of_one(build: Lifter, instruction: Instruction) -> None:
    more = build.read(instruction.operands[0], I32).integer
    if more is None:
        raise InputError("a count that is worked out as the kernel runs is not modelled")
    waits.wait_for(build, {instruction.mnemonic.removeprefix("s_waitcnt_"): (immediate_of(instruction) + more) % 64})


@meaning(
    "s_wait_loadcnt", "s_wait_storecnt", "s_wait_dscnt", "s_wait_kmcnt", "s_wait_loadcnt_dscnt",
    "s_wait_storecnt_dscnt", "s_wait_samplecnt", "s_wait_bvhcnt", "s_wait_expcnt",
)  # fmt: skip
def wait(build: Lifter, instruction: Instruction) -> None:
    waits.single_wait(build, instruction.mnemonic.removeprefix("s_wait_"), immediate_of(instruction))


@meaning("s_wait_idle")
def wait_idle(build: Lifter, instruction: Instruction) -> None:
    waits.wait_until_idle(build)
