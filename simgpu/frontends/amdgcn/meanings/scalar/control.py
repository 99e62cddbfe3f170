"""Branches, calls and the end of a wave. Each states its outcome; `flow` has found where each outcome leads."""

from simgpu.errors import InputError
from simgpu.frontends.amdgcn.flow import ends_wave
from simgpu.frontends.amdgcn.instruction import Instruction
from simgpu.frontends.amdgcn.lifter import Lifter
from simgpu.frontends.amdgcn.meanings.scalar.forms import scc
from simgpu.frontends.amdgcn.meanings.vector.inactive import note_return
from simgpu.frontends.amdgcn.memories import map_image
from simgpu.frontends.amdgcn.mode import immediate_of
from simgpu.frontends.amdgcn.registry import meaning
from simgpu.frontends.amdgcn.terms import Bit
from simgpu.program.steps import Trap
from simgpu.program.types import I1, I64

_DEALLOCATE_VGPRS = 3  # a message, from gfx11 on


@meaning("s_branch", "s_endpgm", "s_endpgm_saved", "s_endpgm_ordered_ps_done")
def goes_its_one_way(build: Lifter, instruction: Instruction) -> None:
    pass


@meaning("s_cbranch_scc0", "s_cbranch_scc1")
def cbranch_scc(build: Lifter, instruction: Instruction) -> None:
    build.outcome = (scc(build) if instruction.mnemonic.endswith("1") else ~scc(build)).value


@meaning("s_cbranch_vccz", "s_cbranch_vccnz", "s_cbranch_execz", "s_cbranch_execnz")
def cbranch_lanes(build: Lifter, instruction: Instruction) -> None:
    mask = build.read_mask(build.named("vcc" if "vcc" in instruction.mnemonic else "exec"))
    has_lanes = Bit(build, build.any_lane(mask))
    build.outcome = (has_lanes if instruction.mnemonic.endswith("nz") else ~has_lanes).value


@meaning("s_cbranch_cdbgsys", "s_cbranch_cdbguser", "s_cbranch_cdbgsys_or_user", "s_cbranch_cdbgsys_and_user")
def cbranch_debugger(build: Lifter, instruction: Instruction) -> None:
    build.outcome = build.constant(0, I1)


@meaning("s_getpc_b64")
def getpc(build: Lifter, instruction: Instruction) -> None:
    map_image(build)
    _link(build, instruction)


@meaning("s_setpc_b64")
def setpc(build: Lifter, instruction: Instruction) -> None:
    build.outcome = build.read(instruction.sources[0], I64)
    note_return(build)


@meaning("s_swappc_b64")
def swappc(build: Lifter, instruction: Instruction) -> None:
    setpc(build, instruction)
    _link(build, instruction)


@meaning("s_call_b64")
def call(build: Lifter, instruction: Instruction) -> None:
    build.outcome = build.constant(instruction.branch_target(build.address), I64)
    getpc(build, instruction)


def _link(build: Lifter, instruction: Instruction) -> None:
    build.write(instruction.operands[0], build.constant(build.address + instruction.size, I64))


@meaning("s_trap")
def trap(build: Lifter, instruction: Instruction) -> None:
    if ends_wave(instruction):
        build.add(Trap())


@meaning("s_code_end")
def code_end(build: Lifter, instruction: Instruction) -> None:
    raise InputError("the wave has run past the end of the code")


@meaning("s_sendmsg")
def sendmsg(build: Lifter, instruction: Instruction) -> None:
    if build.target.major < 11 or immediate_of(instruction) != _DEALLOCATE_VGPRS:
        raise InputError("messages to the host and to graphics hardware are not modelled")


@meaning(
    "s_nop", "s_sleep", "s_sleep_var", "s_wakeup", "s_setprio", "s_clause", "s_delay_alu", "s_version",
    "s_waitcnt_depctr", "s_wait_alu", "s_wait_event", "s_icache_inv", "s_set_inst_prefetch_distance",
    "s_incperflevel", "s_decperflevel", "s_ttracedata", "s_ttracedata_imm", "s_atc_probe", "s_atc_probe_buffer",
    "s_prefetch_inst", "s_prefetch_inst_pc_rel", "s_prefetch_data", "s_prefetch_data_pc_rel", "s_buffer_prefetch_data",
)  # fmt: skip
def affects_only_timing(build: Lifter, instruction: Instruction) -> None:
    pass
