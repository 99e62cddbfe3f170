"""Registers that the kernel descriptor does not give a wave."""

import numpy as np
import pytest

import simgpu
from tests.amdgcn.kernels import assembled

UNIFIED = {"next_free_vgpr": 20, "accum_offset": 16}
INDEXED = "s_set_gpr_idx_on {}, gpr_idx(DST)\nv_mov_b32 v8, 0\ns_set_gpr_idx_off"


def faults(body, target, grid=1, **directives):
    try:
        assembled(body, target, "", **{"next_free_vgpr": 16} | directives).launch(grid=grid, block=64)
    except simgpu.KernelFault as fault:
        return [(each.kind, each.line, each.message) for each in fault.findings]
    return []


@pytest.mark.parametrize(
    ("target", "directives", "instruction", "count", "file"),
    [
        ("gfx908", {"next_free_vgpr": 9}, "v_mov_b32 v{}, 0", 12, "VGPRs"),
        ("gfx908", {"next_free_vgpr": 9}, "v_accvgpr_write_b32 a{}, 0", 12, "AGPRs"),
        ("gfx942", UNIFIED, "v_mov_b32 v0, v{}", 24, "VGPRs"),
        ("gfx942", UNIFIED, "v_accvgpr_read_b32 v0, a{}", 8, "AGPRs"),
        ("gfx90a", UNIFIED | {"next_free_sgpr": 12}, "s_mov_b32 s{}, 0", 32, "SGPRs"),
        ("gfx1100", {}, "v_mov_b32 v{}, 0", 24, "VGPRs"),
        ("gfx1102", {}, "v_mov_b32 v{}, 0", 16, "VGPRs"),
        ("gfx1201", {"wavefront_size32": 0, "next_free_vgpr": 4}, "v_mov_b32 v{}, 0", 12, "VGPRs"),
    ],
)
def test_a_wave_has_whole_granules_and_no_more(target, directives, instruction, count, file):
    assert faults(instruction.format(count - 1), target, **directives) == []
    ((kind, line, message),) = faults(instruction.format(count), target, **directives)
    assert (kind, line) == ("out-of-bounds", 2) and f"gives a wave {count} {file}" in message


def test_rdna_gives_every_wave_all_its_sgprs():
    assert faults("s_mov_b32 s105, 0", "gfx1100", next_free_sgpr=4) == []


def test_an_instruction_that_no_lane_runs_is_no_fault():
    assert faults("s_mov_b64 exec, 0\nv_mov_b32 v100, v101", "gfx908") == []


def test_an_index_must_not_lead_a_write_past_the_last_register():
    assert faults(INDEXED.format("7"), "gfx908") == faults(INDEXED.format("s2"), "gfx908", grid=8) == []
    for found in (faults(INDEXED.format("8"), "gfx908"), faults(INDEXED.format("s2"), "gfx908", grid=9)):
        assert [each[:2] for each in found] == [("out-of-bounds", 3)]


def test_a_read_past_the_last_register_by_an_index_is_undefined():
    body = """s_load_dwordx2 s[0:1], s[0:1], 0
        s_waitcnt lgkmcnt(0)
        v_mov_b32 v15, 0
        s_set_gpr_idx_on 16, gpr_idx(SRC0)
        v_mov_b32 v1, v0
        s_set_gpr_idx_off
        global_store_dword v0, v1, s[0:1]"""
    with pytest.raises(simgpu.KernelFault, match="the index leads past the last register"):
        assembled(body, "gfx908", "p", next_free_vgpr=16).launch(np.zeros(1, np.int32), grid=1, block=1)
