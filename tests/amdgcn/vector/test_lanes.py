"""DPP and the instructions that cross lanes, against lists of lanes."""

import pytest

from tests.amdgcn.vector.support import execute, joined, needs_llvm

pytestmark = needs_llvm

OLD, PATCHY = 999, 0xF7FF_3FFE_FFDB_7F6D
OWN = [100 + lane for lane in range(64)]


def is_active(active, lane):
    return lane is not None and active >> lane & 1


SOURCES = {
    "quad_perm:[3,3,0,1]": lambda lane: lane // 4 * 4 + [3, 3, 0, 1][lane % 4],
    "row_shl:3": lambda lane: lane + 3 if lane % 16 < 13 else None,
    "row_shr:1": lambda lane: lane - 1 if lane % 16 else None,
    "row_ror:5": lambda lane: lane // 16 * 16 + (lane - 5) % 16,
    "row_half_mirror": lambda lane: lane // 8 * 8 + 7 - lane % 8,
}
OF_GFX9 = {
    "wave_shr:1": lambda lane: lane - 1 if lane else None,
    "row_bcast:31": lambda lane: 31 if lane > 31 else None,
}
OF_RDNA = {"row_xmask:9": lambda lane: lane ^ 9, "row_share:2": lambda lane: lane // 16 * 16 + 2}


@pytest.mark.parametrize("active", [2**64 - 1, PATCHY])
@pytest.mark.parametrize(("target", "wave"), [("gfx942", 64), ("gfx1100", 32), ("gfx1201", 64)])
def test_dpp(target, wave, active):
    controls = SOURCES | (OF_GFX9 if target == "gfx942" else OF_RDNA)
    options = ["", "bound_ctrl:1", "row_mask:0xd bank_mask:0x6 bound_ctrl:1", *["fi:1"] * (target != "gfx942")]
    cases = [(control, option) for control in controls for option in options]
    lines = [f"v_xor_b32_dpp v{2 + at}, v0, v1 {control} {option}" for at, (control, option) in enumerate(cases)]
    registers = {f"v{2 + at}": OLD for at in range(len(cases))} | {
        "v0": OWN[:wave],
        "v1": 0x1000,
        "exec": active % 2**wave,
    }
    after = execute(lines, target, registers, wave=wave)
    for at, (control, option) in enumerate(cases):
        wanted = []
        for lane in range(wave):
            source = controls[control](lane)
            found = source is not None if "fi" in option else is_active(active, source)
            is_masked = "row_mask" in option and (lane // 16 == 1 or lane // 4 % 4 in (0, 3))
            writes = is_active(active, lane) and not is_masked and (found or "bound" in option)
            wanted.append(0x1000 ^ (OWN[source] if found else 0) if writes else OLD)
        assert after[f"v{2 + at}"].tolist() == wanted, (control, option)


def test_dpp8_halves_and_masks():
    lines = """
        v_mov_b32_dpp v2, v0 dpp8:[7,6,5,4,3,2,1,0]
        v_mov_b16_dpp v3.l, v1.h dpp8:[1,1,1,1,1,1,1,1] fi:1
        v_cmp_ne_u32_dpp vcc_lo, v0, v0 row_shr:1
    """
    active = PATCHY % 2**32
    registers = {"v0": OWN[:32], "v1": [each << 16 for each in OWN[:32]], "v2": OLD, "v3": 0x10000, "exec": active}
    after, lanes = execute(lines, "gfx1201", registers), range(32)
    assert after["v2"].tolist() == [
        OWN[n ^ 7] * is_active(active, n ^ 7) if is_active(active, n) else OLD for n in lanes
    ]
    assert after["v3"].tolist() == [0x10000 + OWN[n // 8 * 8 + 1] * is_active(active, n) for n in lanes]
    assert after["vcc_lo"] == active & active << 1 & 0xFFFEFFFE


def test_single_lanes_ignore_exec():
    lines = """
        v_readfirstlane_b32 s1, v0
        v_readlane_b32 s2, v0, s0
        v_writelane_b32 v0, s1, 1
        v_writelane_b32 v0, 7, 40
        v_readlane_b32 s3, v0, 1
        v_readlane_b32 s4, v0, 2
        v_writelane_b32 v0, 8, s0
        v_readlane_b32 s5, v0, 1
    """
    after = execute(lines, "gfx942", {"v0": OWN, "s0": 65, "exec": 0xF0})
    assert [after[f"s{number}"] for number in range(1, 6)] == [104, 101, 104, 102, 8]
    assert after["v0"].tolist() == [{1: 8, 40: 7}.get(lane, OWN[lane]) for lane in range(64)]
    assert execute("v_readfirstlane_b32 s1, v0", "gfx942", {"v0": OWN, "exec": 0})["s1"] == 100


def test_permutes_of_rows():
    selectors = [5, 0, 15, 3, 3, 9, 1, 14, 2, 2, 8, 7, 11, 4, 13, 6]
    lines = """
        v_permlane16_b32 v2, v0, s0, s1
        v_permlanex16_b32 v3, v0, s0, s1 op_sel:[1,0]
        v_permlanex16_var_b32 v4, v0, v1 op_sel:[0,1]
        v_permlane64_b32 v5, v0
    """
    registers = {"v0": OWN, "v1": selectors * 4, "s[0:1]": joined(selectors, 4), "exec": PATCHY}
    after = execute(lines, "gfx1201", registers | {f"v{number}": OLD for number in range(2, 6)}, wave=64)
    for lane in range(64):
        near = lane // 16 * 16 + selectors[lane % 16]
        wanted = [
            OWN[near] if is_active(PATCHY, near) else OLD,
            OWN[near ^ 16],
            OWN[near ^ 16] * is_active(PATCHY, near ^ 16),
            OWN[lane ^ 32],
        ]
        assert [after[f"v{number}"][lane] for number in range(2, 6)] == (
            wanted if is_active(PATCHY, lane) else [OLD] * 4
        )


def test_swaps_of_rows():
    rows = {f"v{number}": [10 * number + lane // 16 for lane in range(64)] for number in range(4)}
    after = execute("v_permlane16_swap_b32 v0, v1\n v_permlane32_swap_b32 v2, v3", "gfx950", rows)
    assert [after[name][::16].tolist() for name in rows] == [
        [0, 10, 2, 12],
        [1, 11, 3, 13],
        [20, 21, 30, 31],
        [22, 23, 32, 33],
    ]


def test_permutes_through_lds():
    lines = """
        ds_bpermute_b32 v2, v1, v0 offset:8
        ds_permute_b32 v3, v1, v0
        ds_swizzle_b32 v4, v0 offset:swizzle(SWAP,4)
        v_mbcnt_lo_u32_b32 v5, exec_lo, 0
        v_mbcnt_hi_u32_b32 v5, exec_hi, v5
    """
    registers = {"v0": OWN, "v1": [4 * (3 * lane % 64) for lane in range(64)], "exec": PATCHY}
    after = execute(lines, "gfx90a", registers | {f"v{number}": OLD for number in range(2, 6)})
    for lane in filter(lambda lane: is_active(PATCHY, lane), range(64)):
        sources = (3 * lane + 2) % 64, 43 * lane % 64, lane ^ 4  # 3 times 43 is 1, modulo 64
        assert [after[f"v{number}"][lane] for number in (2, 3, 4)] == [OWN[n] * is_active(PATCHY, n) for n in sources]
        assert after["v5"][lane] == (PATCHY % 2**lane).bit_count()


def test_what_is_not_known_of_dpp_on_gfx9_is_reported():
    def is_assumed(line, active=2**64 - 1):
        return bool(execute(line, "gfx942", {"v0": OWN, "v1": OLD, "exec": active}).fidelity)

    assert is_assumed("v_mov_b32_dpp v1, v0 row_shr:1", PATCHY)
    assert not is_assumed("v_mov_b32_dpp v1, v0 row_shr:1", 0xFF)
    assert is_assumed("v_mov_b32_dpp v1, v0 row_bcast:15")
    assert not is_assumed("v_mov_b32_dpp v1, v0 row_bcast:15 row_mask:0xa")
