"""Instructions that follow others too closely."""

import numpy as np
import pytest

import simgpu
from simgpu.machine import isa
from simgpu.machine.encodings import encodings_of
from simgpu.machine.hazards import kinds_of, passes_of
from simgpu.machine.targets import all_targets
from tests.amdgcn.kernels import assembly
from tests.llvm.support import launch

MFMA = "v_mfma_f32_16x16x16_f16 v[4:7], v[0:1], v[0:1], 0"


def notes(body, target="gfx942", grid=1, **directives):
    """The body starts on line 2."""
    return simgpu.parse(assembly(body.replace("|", "\n"), target, "", **directives)).launch(grid=grid, block=64).notes


@pytest.mark.parametrize(
    ("target", "first", "then", "cure"),
    [
        ("gfx942", MFMA, "v_mov_b32 v8, v5", "s_nop 6"),
        ("gfx950", f"{MFMA}|s_nop 2", "v_mov_b32 v5, 0", "s_nop 4"),
        ("gfx942", "v_exp_f32 v1, v0", "v_fmac_f32 v1, v0, v0", "s_nop 0"),
        ("gfx90a", "v_mov_b32 v1, v0|s_branch 1f|1:", "v_mov_b32_dpp v2, v1 row_shr:1", "s_nop 0"),
        ("gfx908", "v_readfirstlane_b32 s4, v0", "v_readlane_b32 s5, v0, s4", "s_nop 3"),
        ("gfx908", "v_mov_b32 v1, v0|v_accvgpr_write_b32 a0, 0", "ds_swizzle_b32 v2, v1", "s_nop 0"),
        (
            "gfx90a",
            "v_mov_b32 v1, v0|v_mfma_f64_4x4x4f64 a[0:1], v[4:5], v[4:5], 0",
            "ds_swizzle_b32 v2, v1",
            "s_nop 0",
        ),
        ("gfx1100", "v_exp_f32 v1, v0|v_nop", "v_mov_b32 v2, v1", "s_waitcnt_depctr depctr_va_vdst(0)"),
        ("gfx1201", "v_mov_b32 v1, s5|s_mov_b32 s4, 0", "v_mov_b32 v1, s4", "s_wait_alu depctr_sa_sdst(0)"),
    ],
)
def test_what_a_note_asks_for_cures_it(target, first, then, cure):
    (note,) = notes(f"{first}|{then}", target)
    assert note.line == 3 + first.count("|") and note.advice == f"put `{cure}` before it"
    assert notes(f"{first}|{cure}|{then}", target) == []


@pytest.mark.parametrize(
    ("target", "body"),
    [
        ("gfx90a", "v_exp_f32 v1, v0|v_mov_b32 v2, v1"),
        ("gfx90a", "v_mov_b32 v1, v0|v_mov_b32 v3, v0|ds_swizzle_b32 v2, v1"),
        ("gfx1150", "v_exp_f32 v1, v0|v_mov_b32 v2, v1"),
        ("gfx1100", "v_exp_f32 v1, v0|v_exp_f32 v2, v0|v_exp_f32 v3, v0|v_mov_b32 v2, v1"),
        ("gfx1201", "s_mov_b32 s4, 0|v_mov_b32 v1, s4"),
        ("gfx1201", '.ident "clang version 19.1.7"|v_mov_b32 v1, s4|s_mov_b32 s4, 0|v_mov_b32 v1, s4'),
    ],
)
def test_these_need_nothing(target, body):
    assert notes(body, target) == []


MASK, OTHER = "v_cndmask_b32 v1, 0, 1, s[4:5]|s_mov_b64 s[4:5], 0", "v_mov_b32 v9, 0|"
FORWARDED = (
    "v_mov_b32 v1, 1|{}s_or_saveexec_b64 s[4:5], -1|s_cbranch_execz 1f|1:|v_mov_b32 v2, 2|{}v_xor_b32 v3, v1, v2"
)


@pytest.mark.parametrize(
    ("body", "cure"),
    [
        (f"{MASK}|s_mov_b32 s6, s5", "sa_sdst"),
        (f"{MASK}|s_mov_b32 s6, s7", None),
        (MASK.replace("|", "|v_mov_b32 v2, s9|") + "|s_mov_b32 s6, s5", None),
        (FORWARDED.format(2 * OTHER, 4 * OTHER), "va_vdst"),
        (FORWARDED.format(3 * OTHER, ""), None),
        (FORWARDED.format("", 5 * OTHER), None),
    ],
)
def test_gfx11_forwards_masks_and_halves_of_a_wave_of_64(body, cure):
    found = notes(body, "gfx1100", wavefront_size32=0)
    assert [note.advice for note in found] == [f"put `s_waitcnt_depctr depctr_{cure}(0)` before it"] * bool(cure)
    if cure:
        before, _, last = body.rpartition("|")
        assert notes(f"{before}|s_waitcnt_depctr depctr_{cure}(0)|{last}", "gfx1100", wavefront_size32=0) == []
        assert notes(body.replace("s[4:5]", "s5").replace("b64", "b32"), "gfx1100") == []


def test_only_code_that_runs_is_noted():
    body = f"s_cmp_eq_u32 s2, 1|{MFMA}|s_cbranch_scc1 1f|s_nop 7|1:|v_mov_b32 v8, v4"
    assert notes(body) == []
    assert [note.line for note in notes(body, grid=2)] == [7]


@pytest.mark.parametrize("workgroup", ["s2", "0"], ids=["at run time", "constant"])
def test_a_branch_that_a_conditional_one_skips_counts_as_it_does_for_llvm(workgroup):
    body = f"s_cmp_eq_u32 {workgroup}, 0|{MFMA}|s_cbranch_scc1 1f|s_branch 2f|1:|s_nop {{}}|v_mov_b32 v8, v4|2:"
    assert notes(body.format(4)) == []
    (note,) = notes(body.format(3))
    assert note.message.endswith("it needs 7 wait states, and has 6")


def test_a_hazard_is_found_round_a_loop():
    body = "1:|v_readlane_b32 s5, v0, s4|s_sub_u32 s2, s2, 1|v_readfirstlane_b32 s4, v0|s_cbranch_scc0 1b"
    (note,) = notes(f"s_mov_b32 s4, 0|{body}", grid=2)
    assert note.line == 4 and note.message.endswith("it needs 4 wait states, and has 1")


def test_hundreds_get_a_short_summary():
    body = "v_exp_f32 v1, v0|v_mov_b32 v2, v1|v_mov_b32_dpp v3, v2 row_shr:1|" * 150
    assert [(note.line, note.count) for note in notes(body)] == [(3, 150), (4, 150)]


def test_inline_assembly_has_them_too():
    body = r"""%r = call float asm "v_rcp_f32 $0, 2.0\0Av_add_f32 $0, $0, $0", "=v"()
        store float %r, ptr addrspace(1) %p"""
    (note,) = launch("ptr addrspace(1) %p", body, np.zeros(1, np.float32), grid=1).notes
    assert (note.kind, note.line) == ("hazard", 3) and "v_add_f32 reads $0 too soon" in note.message


def test_every_kind_has_an_instruction_and_every_mfma_its_passes():
    mnemonics = {each for target in all_targets() for each in encodings_of(target).mnemonics}
    assert frozenset().union(*map(kinds_of, mnemonics)) == set(isa.read("hazards")["kinds"])
    assert {passes_of(each) for each in mnemonics if "mfma" in kinds_of(each)} == {2, 4, 8, 16}
