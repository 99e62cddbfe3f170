"""Integer arithmetic."""

from simgpu.frontends.amdgcn.instruction import Instruction
from simgpu.frontends.amdgcn.lifter import Lifter
from simgpu.frontends.amdgcn.meanings.vector.forms import require_plain, vector
from simgpu.frontends.amdgcn.registry import meaning
from simgpu.frontends.amdgcn.terms import Bit, Unsigned, add_with_carry


@meaning("v_mov_b32", "v_mov_b64", "v_accvgpr_read_b32", "v_accvgpr_write_b32", "v_accvgpr_mov_b32")
def mov(build: Lifter, instruction: Instruction) -> None:
    require_plain(instruction)
    build.copy(*instruction.operands)


@vector("v_mad_u32_u24")
def mad_u32_u24(a: Unsigned, b: Unsigned, c: Unsigned) -> Unsigned:
    return a.low(24) * b.low(24) + c


@vector("v_addc_co_u32", "v_add_co_ci_u32")
def add_co_ci(a: Unsigned, b: Unsigned, carry: Bit) -> tuple[Unsigned, Bit]:
    return add_with_carry(a, b, carry)


@vector("v_cndmask_b32")
def cndmask(a: Unsigned, b: Unsigned, mask: Bit) -> Unsigned:
    return mask.where(b, a)


@vector("v_cmp_lt_u32")
def cmp_lt(a: Unsigned, b: Unsigned) -> Bit:
    return a < b
