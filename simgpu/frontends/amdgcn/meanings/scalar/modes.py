"""MODE, VSKIP and GPR indexing. `flow` has worked out the MODE that each instruction runs under."""

from simgpu.errors import InputError
from simgpu.frontends.amdgcn import mode
from simgpu.frontends.amdgcn.instruction import Instruction
from simgpu.frontends.amdgcn.lifter import Lifter
from simgpu.frontends.amdgcn.meanings.scalar.clocks import read_only_register
from simgpu.frontends.amdgcn.registers import M0, VSKIP
from simgpu.frontends.amdgcn.registry import meaning
from simgpu.frontends.amdgcn.terms import Bit, Unsigned
from simgpu.program.types import I32


@meaning("s_round_mode", "s_denorm_mode", "s_set_gpr_idx_off")
def sets_a_field(build: Lifter, instruction: Instruction) -> None:
    pass


@meaning("s_getreg_b32")
def getreg(build: Lifter, instruction: Instruction) -> None:
    id, bits = mode.hardware_register(instruction)
    bits = bits._replace(width=min(bits.width, 32 - bits.low))
    whole = Unsigned(build, build.constant(build.mode.bits % (1 << 32), I32))
    if id != mode.MODE_ID:
        whole = read_only_register(build, id, bits)
    elif _holds_vskip(build, bits):
        whole |= Bit(build, build.any_lane(build.skipping)).where(
            whole.like(whole.beside(1)) << mode.VECTOR_SKIP.low, 0
        )
    (whole >> bits.low).low(bits.width).write(instruction.operands[0])


@meaning("s_setreg_b32", "s_setreg_imm32_b32")
def setreg(build: Lifter, instruction: Instruction) -> None:
    bits = _field_of_mode(instruction)
    value = Unsigned(build, build.fix(build.read(instruction.operands[-1], I32))).low(bits.width)
    if _holds_vskip(build, bits):
        build.write_named(VSKIP, value.bit(mode.VECTOR_SKIP.low - bits.low).value)
    if instruction.mnemonic == "s_setreg_b32":
        build.outcome = value.value


@meaning("s_setvskip")
def setvskip(build: Lifter, instruction: Instruction) -> None:
    bits, position = (Unsigned.read(build, source) for source in instruction.sources)
    build.write_named(VSKIP, bits.bit(position).value)


@meaning("s_set_gpr_idx_on", "s_set_gpr_idx_idx", "s_set_gpr_idx_mode")
def set_gpr_idx(build: Lifter, instruction: Instruction) -> None:
    m0, kind = Unsigned(build, build.read_named(M0)), instruction.mnemonic.rpartition("_")[2]
    if kind != "mode":
        m0 = m0 & ~mode.M0_INDEX.set(0, -1) | Unsigned(build, build.read(instruction.operands[0], I32)).low(
            mode.M0_INDEX.width
        )
    if kind != "idx":
        m0 = m0 & ~mode.M0_OPERANDS.set(0, -1) | mode.M0_OPERANDS.set(0, mode.number_in(instruction.operands[-1]))
    build.write_named(M0, m0.value)


def _field_of_mode(instruction: Instruction) -> mode.Field:
    if bits := mode.field_of(instruction):
        return bits
    raise InputError("of the hardware registers, only MODE can be written")


def _holds_vskip(build: Lifter, bits: mode.Field) -> bool:
    return build.target.major < 10 and bool(mode.VECTOR_SKIP.of(bits.set(0, -1)))
