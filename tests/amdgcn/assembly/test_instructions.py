"""The parser of instructions, against LLVM's assembler."""

import random
import re
import shutil

import pytest

from simgpu.errors import InputError
from simgpu.frontends.amdgcn.assembly.parser import parse_instruction
from simgpu.frontends.amdgcn.decoder import decode
from simgpu.frontends.amdgcn.printer import text_of
from simgpu.machine.targets import find_target
from tests.amdgcn.words import all_forms, ours, random_code
from tools.encodings.llvm import ASSEMBLER, Llvm

needs_llvm = pytest.mark.skipif(not shutil.which(ASSEMBLER), reason="needs llvm-22")

NUMBERS = """
    0 1 -1 64 65 -16 -17 -100 0xffff 0xfff0 0x8000 0x10000 0x3c00 0x3f80 0x3118 0x3f800000 0xffffffff 0x80000000
    0x100000000 0x3ff00000 0x3ff0000000000000 0x3c003c00 1.0 -4.0 0.0 -0.0 1.5 0.1 3.0e5 1e-8 1e40 0.15915494
    0.15915494309189532 neg(1.0) -|2.0| abs(-1.5) neg(4.5) 1+2*3
"""
PLACES = """
    v_mov_b32 v0, {}
    v_add_f32 v0, {}, v1
    v_add_f32 v0, v1, {}
    v_add_f16 v0{half}, {}, v1{half}
    v_fract_f64 v[0:1], {}
    v_pk_add_f16 v0, {}, v1
    v_pk_add_u16 v0, {}, v1
    v_cmp_eq_u16 {vcc}, {}, v1{half}
    s_mov_b64 s[0:1], {}
    s_ashr_i64 s[0:1], {}, 1
"""


def parsed(text, target, wave):
    try:
        return parse_instruction(text, target, wave)
    except InputError:
        return None


def beside_llvm(texts, target, wave):
    for text, result in zip(texts, Llvm(target.name, wave).assemble(texts)):
        yield text, parsed(text, target, wave), None if isinstance(result, str) else decode(result[1], target, wave)


@needs_llvm
@pytest.mark.parametrize(("name", "wave"), [("gfx908", 64), ("gfx950", 64), ("gfx1100", 64), ("gfx1201", 32)])
def test_random_instructions_without_their_suffix_are_encoded_as_llvm_does(name, wave):
    target, chance = find_target(name), random.Random(0)
    forms = [form for form in all_forms(target) if form.format.operands and "scale_offset" not in form.format.modifiers]
    codes = [random_code(form, target, chance) for form in chance.sample(forms, 700)]
    texts = [re.sub("_e32|_e64|_sdwa|_dpp", "", text) for text, size in (ours(c, target, wave) for c in codes) if size]
    # LLVM drops `lit` inside other modifiers, and takes any register as a barrier's number.
    texts = [text for text in texts if not re.search(r"lit\(|barrier", text)]
    rows = [row for row in beside_llvm(texts, target, wave) if row[2]]
    assert len(rows) > 200
    assert [text for text, got, expected in rows if got != expected] == []


@needs_llvm
@pytest.mark.parametrize("name", ["gfx942", "gfx1100"])
def test_numbers_become_the_constants_and_literals_that_llvm_makes_of_them(name):
    target = find_target(name)
    spelling = {"half": ".l", "vcc": "vcc_lo"} if target.major > 9 else {"half": "", "vcc": "vcc"}
    texts = [place.format(number, **spelling) for place in PLACES.strip().split("\n") for number in NUMBERS.split()]
    rows = beside_llvm(texts, target, target.default_wave)
    assert [text for text, got, expected in rows if got != expected] == []


@pytest.mark.parametrize(
    ("name", "written", "printed"),
    [
        ("gfx942", "V_ADD_F32 v[1+1] v3 v4", "v_add_f32_e32 v2, v3, v4"),
        ("gfx942", "v_add_f32 v0, neg(abs(v1)), s2 mul:2", "v_add_f32_e64 v0, -|v1|, s2 mul:2"),
        ("gfx942", "v_cmp_eq_u32 v0, v1", "v_cmp_eq_u32_e32 vcc, v0, v1"),
        ("gfx942", "s_mov_b64 [s2, s3], [exec_lo, exec_hi]", "s_mov_b64 s[2:3], exec"),
        ("gfx942", "v_accvgpr_read v0, acc[3]", "v_accvgpr_read_b32 v0, a3"),
        ("gfx942", "s_load_dword s0, s[2:3]", "s_load_dword s0, s[2:3], 0x0"),
        ("gfx942", "s_waitcnt vmcnt_sat(99), lgkmcnt(1)", "s_waitcnt lgkmcnt(1)"),
        (
            "gfx942",
            "v_mov_b32 v0, sext(v1) src0_sel:BYTE_1",
            "v_mov_b32_sdwa v0, sext(v1) dst_sel:DWORD dst_unused:UNUSED_PRESERVE src0_sel:BYTE_1",
        ),
        (
            "gfx942",
            "v_mov_b32 v0, v1 row_mirror bound_ctrl:0",
            "v_mov_b32_dpp v0, v1 row_mirror row_mask:0xf bank_mask:0xf bound_ctrl:1",
        ),
        (
            "gfx1100",
            "v_mov_b32 v0, v1 row_mirror bound_ctrl:0",
            "v_mov_b32_dpp v0, v1 row_mirror row_mask:0xf bank_mask:0xf",
        ),
        ("gfx1100", "v_add_f16 v200, v1, v2", "v_add_f16_e64 v200.l, v1.l, v2.l"),
        ("gfx1201", "ds_read_b32 v0, v1 offset:4*4", "ds_load_b32 v0, v1 offset:16"),
    ],
)
def test_spellings(name, written, printed):
    target = find_target(name)
    assert text_of(parse_instruction(written, target, target.default_wave), target) == printed


@pytest.mark.parametrize(
    ("name", "text", "cause"),
    [
        ("gfx942", "v_mov_b23 v0, v1", "'v_mov_b23' is not an instruction.*did you mean v_mov_b32"),
        ("gfx90a", "v_permlane32_swap_b32 v0, v1", "gfx90a does not have v_permlane32_swap_b32; gfx950 does"),
        ("gfx942", "v_add_f32 v0, v1", r"v_add_f32 takes 3 operands here \(vdst, src0, src1\), not 2"),
        ("gfx942", "v_add_f32 v0, v1, 1.5", "inline constant as its src1 here, not 1.5"),
        ("gfx942", "v_add_f32 v0, s1, s2", "reads 2 SGPRs or literals, and the constant bus of gfx942 takes 1"),
        ("gfx942", "v_cndmask_b32 v0, s1, v2, vcc", "constant bus"),
        ("gfx942", "v_add_f64 v[1:2], 0, 0", r"v\[1:2\], which must start at a multiple of 2"),
        ("gfx942", "s_load_dwordx4 s[2:5], s[0:1], 0", "multiple of 4"),
        ("gfx942", "s_mov_b32 s102, 0", "s102, which gfx942 does not have"),
        ("gfx942", "s_add_u32 s0, 100, 200", "only one literal"),
        ("gfx942", "v_add_f16 v0, 1e6, v1", "cannot hold 1000000.0"),
        ("gfx942", "global_load_dword v0, v[2:3], off glc", "takes no glc here, on gfx942"),
        ("gfx942", "global_load_dword v0, v[2:3], s[0:1]", "takes 1 register as its vaddr"),
        ("gfx942", "global_atomic_add v0, v[2:3], v1, off", "has a result only if"),
        ("gfx942", "buffer_load_dword v0, off, s[0:3], 0 offset:4096", "12 bits, unsigned"),
        ("gfx942", "flat_load_dword v0, v[0:1] offset:4096", "12 bits, unsigned"),
        ("gfx942", "s_buffer_load_dword s0, s[0:3], -4", "20 bits, unsigned"),
        ("gfx942", "s_waitcnt lgkmcnt(16)", "lgkmcnt must be from 0 to 15"),
        ("gfx942", "v_mfma_f32_4x4x1_16b_f32 a[0:3], v0, v1, v[0:3]", r"cannot have v\[0:3\] together"),
        ("gfx942", "v_mov_b32 v0, v1 row_share:1", "gfx942 has no row_share:1"),
        ("gfx1100", "v_add_f32 v0, v1, 1.0 row_shr:1", "only a VGPR as its src1 with DPP"),
        ("gfx1100", "v_dual_mov_b32 v0, v1 :: v_dual_mov_b32 v2, v3", "cannot have v2 together"),
        ("gfx1100", "v_dual_mov_b32 v0, v1 :: v_dual_mov_b32 v3, v5", "share a bank"),
    ],
)
def test_what_is_invalid_is_refused_with_its_cause(name, text, cause):
    target = find_target(name)
    with pytest.raises(InputError, match=cause):
        parse_instruction(text, target, target.default_wave)
