"""Bit fields, counts and rearrangements."""

import numpy as np

from simgpu.frontends.amdgcn.instruction import Instruction
from simgpu.frontends.amdgcn.lifter import Lifter
from simgpu.frontends.amdgcn.meanings.scalar.forms import scalar
from simgpu.frontends.amdgcn.registry import meaning
from simgpu.frontends.amdgcn.terms import AnyInteger, Bit, Signed, Unsigned
from simgpu.numerics.dtypes import Array
from simgpu.program.opcodes import Opcode
from simgpu.program.types import I1, IntegerType, VectorType


def _field(a: AnyInteger, control: Unsigned) -> AnyInteger:
    """Its offset is in the low bits of `control`, and its length in bits 22:16."""
    length, shifted = control >> 16 & 0x7F, a >> control
    spare = a.width - length.min(a.width)
    return (length != 0).where(shifted << spare >> spare, 0)


@scalar("s_bfe_u32", "s_bfe_u64", tests=True)
def bfe_unsigned(a: Unsigned, control: Unsigned) -> Unsigned:
    return _field(a, control)


@scalar("s_bfe_i32", "s_bfe_i64", tests=True)
def bfe_signed(a: Signed, control: Unsigned) -> Signed:
    return _field(a, control)


@scalar("s_bfm_b32")
def bfm_b32(length: Unsigned, offset: Unsigned) -> Unsigned:
    return (1 << length) - 1 << offset


@scalar("s_bfm_b64")
def bfm_b64(length: Unsigned, offset: Unsigned) -> Unsigned:
    return bfm_b32(length.resized(64), offset)


@scalar("s_bitset0_b32", "s_bitset0_b64", accumulates=True)
def bitset0(d: Unsigned, position: Unsigned) -> Unsigned:
    return d & ~(1 << position.resized(d.width))


@scalar("s_bitset1_b32", "s_bitset1_b64", accumulates=True)
def bitset1(d: Unsigned, position: Unsigned) -> Unsigned:
    return d | 1 << position.resized(d.width)


@scalar("s_bitcmp0_b32", "s_bitcmp0_b64")
def bitcmp0(a: Unsigned, position: Unsigned) -> Bit:
    return ~a.bit(position)


@scalar("s_bitcmp1_b32", "s_bitcmp1_b64")
def bitcmp1(a: Unsigned, position: Unsigned) -> Bit:
    return a.bit(position)


@scalar("s_sext_i32_i8")
def sext_i8(a: Signed) -> Signed:
    return a.resized(8).resized(32)


@scalar("s_sext_i32_i16")
def sext_i16(a: Signed) -> Signed:
    return a.resized(16).resized(32)


@meaning("s_pack_ll_b32_b16", "s_pack_lh_b32_b16", "s_pack_hl_b32_b16", "s_pack_hh_b32_b16")
def pack(build: Lifter, instruction: Instruction) -> None:
    word, half = IntegerType(32), IntegerType(16)
    sources = zip(instruction.sources, instruction.mnemonic.split("_")[2])
    halves = [build.part(build.read(source, word), 16 * (which == "h"), half) for source, which in sources]
    build.write(instruction.operands[0], build.concatenate(halves, word))


# Counting. A search that finds nothing gives -1.


@scalar("s_bcnt1_i32_b32", "s_bcnt1_i32_b64", tests=True)
def bcnt1(a: Unsigned) -> Unsigned:
    return a.like(a.build.elementwise(Opcode.CTPOP, a.value)).resized(32)


@scalar("s_bcnt0_i32_b32", "s_bcnt0_i32_b64", tests=True)
def bcnt0(a: Unsigned) -> Unsigned:
    return bcnt1(~a)


@scalar("s_ff1_i32_b32", "s_ff1_i32_b64", "s_ctz_i32_b32", "s_ctz_i32_b64")
def ff1(a: Unsigned) -> Unsigned:
    return (a != 0).where(bcnt1(~a & a - 1), -1)


@scalar("s_ff0_i32_b32", "s_ff0_i32_b64")
def ff0(a: Unsigned) -> Unsigned:
    return ff1(~a)


@scalar("s_flbit_i32_b32", "s_flbit_i32_b64", "s_clz_i32_u32", "s_clz_i32_u64")
def flbit(a: Unsigned) -> Unsigned:
    return ff1(brev(a))


@scalar("s_flbit_i32", "s_flbit_i32_i64", "s_cls_i32", "s_cls_i32_i64")
def flbit_signed(a: Signed) -> Unsigned:
    return flbit((a ^ a >> a.width - 1).unsigned)


# Moving bits about


def _rearranged(a: Unsigned, sources: Array) -> Unsigned:
    """Bit i is the operand's bit `sources[i]`."""
    build, type = a.build, VectorType((len(sources),), I1)
    bits = build.repack(a.value, VectorType((a.width,), I1))
    return a.like(build.repack(build.move(lambda each: each[..., sources], bits, type=type), IntegerType(len(sources))))


@scalar("s_brev_b32", "s_brev_b64")
def brev(a: Unsigned) -> Unsigned:
    return _rearranged(a, np.arange(a.width)[::-1])


@scalar("s_bitreplicate_b64_b32")
def bitreplicate(a: Unsigned) -> Unsigned:
    return _rearranged(a, np.arange(64) // 2)


@scalar("s_wqm_b32", "s_wqm_b64", tests=True)
def wqm(a: Unsigned) -> Unsigned:
    return _rearranged(a | a >> 1 | a >> 2 | a >> 3, np.arange(a.width) // 4 * 4)


@scalar("s_quadmask_b32", "s_quadmask_b64", tests=True)
def quadmask(a: Unsigned) -> Unsigned:
    return _rearranged(wqm(a), np.arange(0, a.width, 4)).resized(a.width)
