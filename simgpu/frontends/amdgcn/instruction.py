"""One machine instruction, as the decoder and the text parser both give it.

`v_add_f32_e64 v0, -|v1|, 1.0 clamp` has the mnemonic `v_add_f32`, the operands `vdst`, `src0` and `src1`, and the
modifiers `clamp` (1) and `omod` (0). Its `_e32`, `_sdwa` and `_dpp` forms have the same mnemonic and roles, so that one
meaning serves them all.

An operand's **role** says what it is for, whichever field holds it. An operand that is `off` is left out.

    ALU         vdst, sdst (also a compare's mask and a carry out); src0, src1, src2... in assembly order, which counts
                a carry in, a selecting `vcc` and the K of `v_fmamk_f32`. What the text does not show is not listed:
                SCC, M0, the EXEC of `v_cmpx`, the VCC of `v_div_fmas` and `v_dual_cndmask`, the addend of `v_fmac`.
    SOPK, SOPP  simm16, as an `Immediate`. SOPK's register is sdst, even where it is only read. The value of
                `s_setreg_imm32_b32` is src0.
    SMEM        sdata, sbase, soffset. The immediate is always the modifier `offset`.
    DS          vdst, addr, data0, data1
    buffer      vdata (loaded or stored), vaddr (the index, then the offset), srsrc, soffset
    flat        vdst, vaddr, vdata, saddr

A **modifier** has LLVM's name, and the integer that its field holds. `offset` is signed where the hardware's is.

    clamp, omod (1: times 2, 2: times 4, 3: halved), bitop3, byte_sel, index_key, cbsz, abid, blgp
    op_sel, op_sel_hi, neg_lo, neg_hi       bit i is for source i; in VOP3, bit 3 of op_sel is for the result
    dpp_ctrl, row_mask, bank_mask, bound_ctrl, fi; dpp8 (3 bits for each lane)
    dst_sel, dst_unused, src0_sel, src1_sel
    offset, offset0, offset1, gds, offen, idxen, lds, tfe, format, glc, slc, dlc, scc, sc0, sc1, nt, th, scope, nv
"""

from collections.abc import Mapping
from dataclasses import dataclass, field

# The format, as AMD names it: SOP1, SOP2, SOPC, SOPK, SOPP, SMEM, VOP1, VOP2, VOPC, VOP3, VOP3P, VOPD, DS, MUBUF,
# MTBUF (gfx12's VBUFFER is one of those two), FLAT, GLOBAL, SCRATCH; and for graphics MIMG, EXP, VINTERP and LDSDIR.
Family = str

GRAPHICS = frozenset({"MIMG", "EXP", "VINTERP", "LDSDIR"})


@dataclass(frozen=True, slots=True, kw_only=True)
class Operand:
    """`type` gives the width, and how a constant fills it. It is one of:

    b16, f16, bf16, b32, f32, b64, i64, f64     i64 only where a literal is sign-extended
    pk_b16, pk_f16, pk_bf16, pk_b32, pk_f32     two halves
    b96, b128, ... b1024                        a run of registers
    mask                                        a bit for each lane: one SGPR in wave32, two in wave64
    """

    role: str
    type: str
    # The half of 32 bits that a 16-bit operand names, by `.l` (0), `.h` (1) or `op_sel`. It is None for other widths,
    # and where the instruction cannot choose, as with gfx9's `v_add_f16`.
    half: int | None = None
    abs: bool = False  # `v_fma_mix*` has these, not `neg_hi` and `neg_lo`; its sources are f16 or f32
    neg: bool = False
    sext: bool = False


@dataclass(frozen=True, slots=True, kw_only=True)
class Register(Operand):
    """`count` registers of 32 bits, from `number` on.

    The files are v, a, s and ttmp; the pairs vcc, exec, flat_scratch and xnack_mask, so that `vcc_hi` is number 1 of
    vcc; and m0, null, scc, vccz, execz, shared_base, shared_limit, private_base, private_limit, pops_exiting_wave_id
    and lds_direct, whose number is 0.
    """

    file: str
    number: int = 0
    count: int = 1


@dataclass(frozen=True, slots=True, kw_only=True)
class Constant(Operand):
    """An inline constant or a literal. `bits` is unsigned, and is what the hardware reads before any modifier.

    It has 64 bits for b64, i64 and f64, and otherwise 32: 1.0 is 0x3c00 as an f16 or a pk_f16, and -1 is 0xffffffff.
    (RDNA's `v_pk_fmac_f16` alone gets 0x3c003c00.) For a run of registers, such as a matrix instruction's C, it is
    the value of one element.
    """

    bits: int
    literal: bool = False


@dataclass(frozen=True, slots=True, kw_only=True)
class Immediate(Operand):
    """A field that is a number, unsigned and as encoded: a branch's distance, a wait's counts, `hwreg(...)`."""

    value: int

    @property
    def signed(self) -> int:
        return (self.value ^ 0x8000) - 0x8000


@dataclass(frozen=True, slots=True)
class Instruction:
    mnemonic: str  # as LLVM prints it for the target, without `_e32`, `_e64`, `_sdwa` or `_dpp`
    family: Family
    operands: tuple[Operand, ...]  # in assembly order
    modifiers: Mapping[str, int] = field(hash=False)  # all that this form of it has, with the defaults filled in
    size: int  # in bytes, with any literal
    extension: str = ""  # sdwa, dpp or dpp8
    second: "Instruction | None" = None  # of a dual issue. Both are named `v_dual_*`, and have the size of the pair

    def operand(self, role: str) -> Operand | None:
        return next((operand for operand in self.operands if operand.role == role), None)

    def modifier(self, name: str, default: int = 0) -> int:
        """`default` is for the forms that lack it."""
        return self.modifiers.get(name, default)

    @property
    def sources(self) -> tuple[Operand, ...]:
        return tuple(operand for operand in self.operands if operand.role.startswith("src"))

    @property
    def is_graphics(self) -> bool:
        """Of most of these only the mnemonic and the size are decoded."""
        return self.family in GRAPHICS

    @property
    def returns(self) -> bool:
        """Whether an atomic of SMEM, a buffer or flat memory gives back the old value."""
        return bool(self.modifier("glc") or self.modifier("sc0") or self.modifier("th") & 1)

    def branch_target(self, address: int) -> int:
        """Where a branch or `s_call_b64` at `address` leads."""
        distance = self.operand("simm16")
        assert isinstance(distance, Immediate)
        return address + self.size + 4 * distance.signed
