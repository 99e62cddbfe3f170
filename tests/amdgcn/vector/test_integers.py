"""Integer instructions, against plain Python."""

import operator

import pytest

from tests.amdgcn.vector.support import clip, encoded, execute, field, joined, mistakes, needs_llvm, signed, words
from tests.amdgcn.wave import run

pytestmark = needs_llvm

U32, I32, U16, I16 = (0, 2**32 - 1), (-(2**31), 2**31 - 1), (0, 2**16 - 1), (-(2**15), 2**15 - 1)
SOURCES = {"v0": words(0), "v1": words(1), "v2": words(2)}


def halves(model, width=16):
    return lambda *sources: joined(
        [model(*(field(each, at, width) for each in sources)) for at in range(32 // width)], width
    )


def low_half(model):
    """The other half is that of the last source, which the result starts as."""
    return lambda *sources: joined([model(*(each & 0xFFFF for each in sources)), sources[-1] >> 16], 16)


def differences(a, b, width=8, masked=False):
    pairs = [(field(a, at, width), field(b, at, width)) for at in range(32 // width)]
    return sum(abs(x - y) for x, y in pairs if y or not masked)


def dot(a, b, width, a_signed, b_signed):
    def parts(bits, is_signed):
        return [
            signed(field(bits, at, width), width) if is_signed else field(bits, at, width) for at in range(32 // width)
        ]

    return sum(map(operator.mul, parts(a, a_signed), parts(b, b_signed)))


def permuted(a, b, selectors):
    octets = [field(a << 32 | b, at, 8) for at in range(8)]
    choices = [*octets, *(-(octets[at] >> 7) for at in (1, 3, 5, 7)), 0, 0xFF]
    return joined([choices[min(field(selectors, at, 8), 13)] for at in range(4)], 8)


EVERYWHERE = {
    "v_mul_u32_u24 D, v0, v1": lambda a, b, c: a % 2**24 * (b % 2**24),
    "v_mul_i32_i24 D, v0, v1": lambda a, b, c: signed(a, 24) * signed(b, 24),
    "v_mul_i32_i24 D, v0, v1 clamp": lambda a, b, c: clip(signed(a, 24) * signed(b, 24), *I32),
    "v_mul_hi_u32_u24 D, v0, v1": lambda a, b, c: a % 2**24 * (b % 2**24) >> 32,
    "v_mul_hi_i32_i24 D, v0, v1": lambda a, b, c: signed(a, 24) * signed(b, 24) >> 32,
    "v_mul_hi_i32 D, v0, v1": lambda a, b, c: signed(a) * signed(b) >> 32,
    "v_mad_u32_u24 D, v0, v1, v2 clamp": lambda a, b, c: clip(a % 2**24 * (b % 2**24) + c, *U32),
    "v_mad_i32_i24 D, v0, v1, v2": lambda a, b, c: signed(a, 24) * signed(b, 24) + c,
    "v_mad_i32_i16 D, v0, v1, v2 clamp": lambda a, b, c: clip(signed(a, 16) * signed(b, 16) + signed(c), *I32),
    "v_mad_u16 D, v0, v1, v2 clamp": low_half(lambda a, b, c: clip(a * b + c, *U16)),
    "v_add_co_u32 D, vcc, v0, v1 clamp": lambda a, b, c: clip(a + b, *U32),
    "v_subrev_co_u32 D, vcc, v0, v1 clamp": lambda a, b, c: clip(b - a, *U32),
    "v_add_lshl_u32 D, v0, v1, v2": lambda a, b, c: a + b << c % 32,
    "v_xad_u32 D, v0, v1, v2": lambda a, b, c: (a ^ b) + c,
    "v_med3_i32 D, v0, v1, v2": lambda *each: sorted(map(signed, each))[1],
    "v_min3_u32 D, v0, v1, v2": min,
    "v_ashrrev_i64 DD, v2, v[0:1]": lambda a, b, c: signed(b << 32 | a, 64) >> c % 64,
    "v_alignbit_b32 D, v0, v1, v2": lambda a, b, c: (a << 32 | b) >> c % 32,
    "v_alignbit_b32 D, v0, v1, 7": lambda a, b, c: (a << 32 | b) >> 7,
    "v_alignbit_b32 D, v0, v1, 32": lambda a, b, c: b,
    "v_alignbyte_b32 D, v0, v1, v2": lambda a, b, c: (a << 32 | b) >> c % 4 * 8,
    "v_bfe_u32 D, v0, v1, v2": lambda a, b, c: (a >> b % 32) % 2 ** (c % 32),
    "v_bfe_i32 D, v0, v1, v2": lambda a, b, c: c % 32 and signed(signed(a) >> b % 32, c % 32),
    "v_bfi_b32 D, v0, v1, v2": lambda a, b, c: a & b | ~a & c,
    "v_bfm_b32 D, v0, v1": lambda a, b, c: 2 ** (a % 32) - 1 << b % 32,
    "v_bfrev_b32 D, v0": lambda a, b, c: int(f"{a:032b}"[::-1], 2),
    "v_bcnt_u32_b32 D, v0, v1": lambda a, b, c: a.bit_count() + b,
    "v_ffbh_u32 D, v0": lambda a, b, c: f"{a:032b}".find("1"),
    "v_ffbl_b32 D, v0": lambda a, b, c: f"{a:032b}"[::-1].find("1"),
    "v_ffbh_i32 D, v0": lambda a, b, c: f"{a:032b}".find("10"[a >> 31]),
    "v_perm_b32 D, v0, v1, v2": permuted,
    "v_lerp_u8 D, v0, v1, v2": halves(lambda a, b, c: a + b + c % 2 >> 1, 8),
    "v_sad_u8 D, v0, v1, v2 clamp": lambda a, b, c: clip(differences(a, b) + c, *U32),
    "v_sad_hi_u8 D, v0, v1, v2": lambda a, b, c: (differences(a, b) << 16) + c,
    "v_sad_u16 D, v0, v1, v2": lambda a, b, c: differences(a, b, 16) + c,
    "v_sad_u32 D, v0, v1, v2": lambda a, b, c: abs(a - b) + c,
    "v_msad_u8 D, v0, v1, v2": lambda a, b, c: differences(a, b, masked=True) + c,
    "v_mqsad_pk_u16_u8 DD, v[0:1], v2, v[0:1]": lambda a, b, c: joined(
        [differences((b << 32 | a) >> 8 * at, c, masked=True) + field(b << 32 | a, at, 16) for at in range(4)], 16
    ),
    "v_cvt_pk_i16_i32 D, v0, v1": lambda a, b, c: joined([clip(signed(each), *I16) for each in (a, b)], 16),
    "v_cvt_pk_u16_u32 D, v0, v1": lambda a, b, c: joined([clip(each, *U16) for each in (a, b)], 16),
    "v_pk_add_i16 D, v0, v1 clamp": halves(lambda a, b, c: clip(signed(a, 16) + signed(b, 16), *I16)),
    "v_pk_sub_u16 D, v0, v1 clamp": halves(lambda a, b, c: max(a - b, 0)),
    "v_pk_mad_u16 D, v0, v1, v2": halves(lambda a, b, c: a * b + c),
    "v_pk_ashrrev_i16 D, v0, v1": halves(lambda a, b, c: signed(b, 16) >> a % 16),
    "v_pk_add_u16 D, v0, v1 op_sel:[1,0] op_sel_hi:[0,0]": lambda a, b, c: joined([(a >> 16) + b, a + b], 16),
    "v_pk_add_u16 D, v0, 5": lambda a, b, c: joined([a + 5, a >> 16], 16),
    "v_pk_add_u16 D, v0, -2": lambda a, b, c: joined([a - 2, (a >> 16) - 1], 16),
    "v_dot4_u32_u8 D, v0, v1, v2 clamp": lambda a, b, c: clip(dot(a, b, 8, False, False) + c, *U32),
}

GFX950 = {
    "v_sub_u32 D, v0, v1 clamp": lambda a, b, c: max(a - b, 0),
    "v_add_i32 D, v0, v1 clamp": lambda a, b, c: clip(signed(a) + signed(b), *I32),
    "v_add_u16 D, v0, v1": lambda a, b, c: (a + b) % 2**16,
    "v_mad_legacy_u16 D, v0, v1, v2": lambda a, b, c: (a * b + c) % 2**16,
    "v_add_i16 D, v0, v1 op_sel:[1,0,1]": lambda a, b, c: joined([c, (a >> 16) + b], 16),
    "v_lshl_add_u64 DD, v[0:1], 3, v[0:1]": lambda a, b, c: 9 * (b << 32 | a),
    "v_mad_u64_u32 DD, vcc, v0, v2, v[0:1] clamp": lambda a, b, c: min(a * c + (b << 32 | a), 2**64 - 1),
    "v_mad_i64_i32 DD, vcc, v0, v2, v[0:1] clamp": lambda a, b, c: clip(
        signed(a) * signed(c) + signed(b << 32 | a, 64), -(2**63), 2**63 - 1
    ),
    "v_pk_mov_b32 DD, v[0:1], v[2:3] op_sel:[1,0]": lambda a, b, c: c << 32 | b,
    "v_sat_pk_u8_i16 D, v0": lambda a, b, c: joined([clip(signed(each, 16), 0, 255) for each in (a, a >> 16)], 8),
    "v_ashr_pk_i8_i32 D, v0, v1, v2 op_sel:[0,0,0,1]": lambda a, b, c: joined(
        [c, c >> 8, *(clip(signed(each) >> c % 32, -128, 127) for each in (a, b))], 8
    ),
    "v_prng_b32 D, v0": lambda a, b, c: a << 1 ^ 197 * (a >> 31),
    "v_dot2c_i32_i16 D, v0, v1": lambda a, b, c: dot(a, b, 16, True, True) + c,
    "v_dot8_i32_i4 D, v0, v1, v2": lambda a, b, c: dot(a, b, 4, True, True) + c,
    "v_mov_b32_sdwa D, sext(v0) src0_sel:BYTE_2": lambda a, b, c: signed(a >> 16, 8),
    "v_or_b32_sdwa D, v0, v1 src0_sel:WORD_1 src1_sel:BYTE_1": lambda a, b, c: a >> 16 | field(b, 1, 8),
    "v_add_u32_sdwa D, v0, v1 dst_sel:BYTE_1 dst_unused:UNUSED_PAD": lambda a, b, c: (a + b) % 256 << 8,
    "v_add_u32_sdwa D, v0, v1 dst_sel:BYTE_1 dst_unused:UNUSED_SEXT": lambda a, b, c: signed(a + b, 8) << 8,
    "v_add_u32_sdwa D, v0, v1 dst_sel:BYTE_2": lambda a, b, c: joined([c, c >> 8, a + b, c >> 24], 8),
    "v_add_u16_sdwa D, sext(v0), v1 dst_sel:WORD_1 src0_sel:BYTE_3": lambda a, b, c: joined(
        [c, signed(a >> 24, 8) + b], 16
    ),
}

GFX1201 = {
    "v_sub_nc_i32 D, v0, v1 clamp": lambda a, b, c: clip(signed(a) - signed(b), *I32),
    "v_add_nc_u16 D.h, v0.h, v1.l": lambda a, b, c: joined([c, (a >> 16) + b], 16),
    "v_lshrrev_b16 D.l, v0.l, v1.h": lambda a, b, c: joined([b >> 16 >> a % 16, c >> 16], 16),
    "v_mov_b16 D.l, v0.h": lambda a, b, c: joined([a >> 16, c >> 16], 16),
    "v_cvt_i32_i16 D, v0.h": lambda a, b, c: signed(a) >> 16,
    "v_maxmin_i32 D, v0, v1, v2": lambda a, b, c: min(max(signed(a), signed(b)), signed(c)),
    "v_minmax_u32 D, v0, v1, v2": lambda a, b, c: max(min(a, b), c),
    "v_alignbit_b32 D, v0, v1, v2.h": lambda a, b, c: (a << 32 | b) >> (c >> 16) % 32,
    "v_dot4_i32_iu8 D, v0, v1, v2 neg_lo:[0,1,0]": lambda a, b, c: dot(a, b, 8, False, True) + c,
    **{
        f"v_perm_b32 D, v0, v1, {selectors:#x}": lambda a, b, c, selectors=selectors: permuted(a, b, selectors)
        for selectors in (0x05040100, 0x03020706, 0x0C0D0400, 0x0B0A0908, 0xFF070C01)
    },
}


@pytest.mark.parametrize(("target", "own"), [("gfx950", GFX950), ("gfx1201", GFX1201)])
def test_results(target, own):
    on_halves = "v_mad_u16 D.l, v0.l, v1.l, v2.l", "v_mad_i32_i16 D, v0.l, v1.l, v2", "v_alignbit_b32 D, v0, v1, v2.l"
    models = dict(EVERYWHERE)
    for line in (*on_halves, "v_alignbyte_b32 D, v0, v1, v2.l") * (target == "gfx1201"):
        models = {each.replace(line.replace(".l", ""), line): model for each, model in models.items()}
    assert not mistakes(models | own, target, SOURCES)


def test_every_truth_table():
    def model(table):
        return lambda a, b, c: joined(
            [table >> (a >> i & 1) * 4 + (b >> i & 1) * 2 + (c >> i & 1) for i in range(32)], 1
        )

    sources = {"v0": [0xF0F0F0F0], "v1": [0xCCCCCCCC], "v2": [0xAAAAAAAA]}
    for first in range(0, 256, 86):
        tables = range(first, min(first + 86, 256))
        assert not mistakes(
            {f"v_bitop3_b32 D, v0, v1, v2 bitop3:{each}": model(each) for each in tables}, "gfx950", sources
        )


def test_carries_are_zero_in_inactive_lanes():
    active, carries = 0xF0F0_FFFF_0FF0_FFFE, 0x1234_5678_9ABC_DEF0
    lines = """
        v_addc_co_u32 v4, s[4:5], v0, v1, s[0:1]
        v_subbrev_co_u32 v5, s[6:7], v0, v1, s[0:1]
        v_mad_u64_u32 v[6:7], s[8:9], v0, v2, v[0:1]
    """
    after = execute(lines, "gfx90a", SOURCES | {"exec": active, "s[0:1]": carries, "v4": 7})
    lanes = [(a, b, c, carries >> lane & 1) for lane, (a, b, c) in enumerate(zip(*SOURCES.values()))]
    assert after["s[4:5]"] == joined([a + b + carry >= 2**32 for a, b, _, carry in lanes], 1) & active
    assert after["s[6:7]"] == joined([b - a - carry < 0 for a, b, _, carry in lanes], 1) & active
    assert after["s[8:9]"] == joined([a * c + (b << 32 | a) >= 2**64 for a, b, c, _ in lanes], 1) & active
    sums = [(a + b + carry) % 2**32 if active >> lane & 1 else 7 for lane, (a, b, _, carry) in enumerate(lanes)]
    assert after["v4"].tolist() == sums


@pytest.mark.parametrize(("target", "wave"), [("gfx908", 64), ("gfx1100", 32), ("gfx1100", 64)])
def test_cmpx_narrows_exec(target, wave):
    line = "v_cmpx_lt_i32 vcc, v0, v1" if target == "gfx908" else "v_cmpx_lt_i32 v0, v1"
    a, b, active = words(3, wave), words(4, wave), 0xFFFF_00FF_FFFF_FF0F % 2**wave
    after = execute([line, "v_mov_b32 v2, 1"], target, {"v0": a, "v1": b, "v2": 0, "exec": active}, wave=wave)
    wanted = joined([signed(x) < signed(y) for x, y in zip(a, b)], 1) & active
    assert after["exec"] == joined(after["v2"].tolist(), 1) == wanted
    assert after["vcc"] == (wanted if target == "gfx908" else 0)


def test_a_dual_issue_reads_before_it_writes():
    lines = """
        v_dual_mov_b32 v0, v1 :: v_dual_add_nc_u32 v1, v0, v2
        v_dual_cndmask_b32 v4, v0, v1 :: v_dual_lshlrev_b32 v5, 4, v2
    """
    after = execute(lines, "gfx1100", {"v0": 10, "v1": 20, "v2": 3, "vcc_lo": 1})
    assert [after[name][:2].tolist() for name in ("v0", "v1", "v4", "v5")] == [[20, 20], [13, 13], [13, 20], [48, 48]]


def test_swaps():
    lines = "v_swap_b32 v0, v1\n v_swap_b16 v2.l, v2.h\n v_swap_b16 v3.h, v4.l"
    after = execute(lines, "gfx1100", {"v0": 1, "v1": 2, "v2": 0x30004, "v3": 0x50006, "v4": 0x70008})
    assert [after[f"v{number}"][0] for number in range(5)] == [2, 1, 0x40003, 0x80006, 0x70005]


@pytest.mark.parametrize("constant", [True, False])
def test_m0_offsets_registers(constant):
    registers = {f"v{number}": 100 + number for number in range(256 if not constant else 16)} | {"m0": 2}
    lines = encoded("v_movrels_b32 v8, v1\n v_movreld_b32 v9, v0\n v_movrelsd_b32 v10, v4", "gfx1100")
    after = run(lines, "gfx1100", registers, constant=constant)
    assert [after[f"v{number}"][0] for number in range(8, 13)] == [103, 109, 110, 100, 106]
    after = run(encoded("v_swaprel_b32 v8, v0", "gfx1100"), "gfx1100", registers | {"m0": 0x30001}, constant=constant)
    assert (after["v11"][0], after["v1"][0]) == (101, 111)
