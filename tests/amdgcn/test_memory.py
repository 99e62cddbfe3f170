"""Every family's addresses, widths and atomics, against NumPy."""

import numpy as np
import pytest

import simgpu
from tests.amdgcn.kernels import assembled

LANES = np.arange(64)
OCTETS = np.random.default_rng(0).integers(0, 256, 4096, np.uint8)
WORDS = OCTETS.view(np.uint32)
RAW = {"gfx9": 0x20000, "gfx1": 0x31016000}  # flags, by the start of the target's name


def gives(body, target="gfx942", *, flags=None, records=4096, high=0, source=None, **directives):
    """v[2:5] of each lane. s[4:5] points at `OCTETS`, and s[8:11] describes them. v1 is 4 times the lane."""
    wait = "s_waitcnt vmcnt(0) lgkmcnt(0)"
    text = f"""s_load_dwordx4 s[4:7], s[0:1], 0
        v_lshlrev_b32 v1, 2, v0
        v_lshlrev_b32 v9, 4, v0
        {"".join(f"v_mov_b32 v{number}, 0x77777777{chr(10)}" for number in range(2, 6))}
        {wait}
        s_mov_b32 s8, s4
        s_or_b32 s9, s5, {high << 16}
        s_mov_b32 s10, {records}
        s_mov_b32 s11, {RAW[target[:4]] if flags is None else flags}
        {body}
        {wait}
        global_store_dwordx4 v9, v[2:5], s[6:7]"""
    out = np.zeros((64, 4), np.uint32)
    assembled(text, target, **directives).launch(OCTETS.copy() if source is None else source, out, grid=1, block=64)
    return out


@pytest.mark.parametrize(
    ("name", "expected"),
    [
        ("ubyte", OCTETS[3:256:4]),
        ("sbyte", OCTETS[3:256:4].view(np.int8).astype(np.uint32)),
        ("ushort", OCTETS[3:259].view(np.uint16)[::2]),
        ("sshort", OCTETS[3:259].view(np.int16)[::2].astype(np.uint32)),
        ("dword", OCTETS[3:259].view(np.uint32)),
    ],
)
@pytest.mark.parametrize(
    "form", ["global_load_{} v2, v1, s[4:5] offset:3", "buffer_load_{} v2, v1, s[8:11], 1 offen offset:2"]
)
def test_narrow_loads_extend(form, name, expected):
    assert gives(form.format(name))[:, 0].tolist() == expected.tolist()


@pytest.mark.parametrize(("target", "other"), [("gfx1100", 0x7777), ("gfx942", 0)])
def test_a_d16_load_keeps_the_other_half_unless_there_is_ecc(target, other):
    loaded = gives("global_load_sbyte_d16_hi v2, v1, s[4:5]", target)[:, 0]
    assert (loaded.view(np.int32) >> 16).tolist() == OCTETS[:256:4].view(np.int8).tolist()
    assert set(loaded & 0xFFFF) == {other}


def test_a_d16_store_takes_the_high_half():
    source = OCTETS.copy()
    gives("v_lshlrev_b32 v2, 16, v0\nglobal_store_short_d16_hi v1, v2, s[4:5] offset:2", source=source)
    assert (
        source.view(np.uint16)[:128].tolist() == np.stack([OCTETS.view(np.uint16)[:128:2], LANES], 1).ravel().tolist()
    )


@pytest.mark.parametrize(("target", "records"), [("gfx908", 116), ("gfx942", 100), ("gfx1100", 100), ("gfx1201", 100)])
def test_a_raw_buffer_checks_each_dword(target, records):
    loaded = gives("s_mov_b32 s12, 16\nbuffer_load_dwordx4 v[2:5], v9, s[8:11], s12 offen", target, records=100)
    assert loaded.ravel().tolist() == np.where(np.arange(4, 260) < records // 4, WORDS[4:260], 0).tolist()


@pytest.mark.parametrize("target", ["gfx942", "gfx1100"])
def test_a_buffer_with_no_format_has_nothing_in_range(target):
    flags = RAW[target[:4]] & ~0x7F000
    assert not gives("buffer_load_dwordx4 v[2:5], v9, s[8:11], 0 offen", target, flags=flags).any()


@pytest.mark.parametrize(
    ("target", "flags", "valid"),
    [
        ("gfx942", 0x20000, (10, 2)),
        ("gfx1100", 0x01016000, (10, 1)),  # the index, and the end within the stride
        ("gfx1100", 0x11016000, (10, 2)),  # the index
        ("gfx1100", 0x21016000, (64, 2)),  # nothing
    ],
)
def test_an_indexed_buffer_checks_the_index(target, flags, valid):
    load = "buffer_load_dwordx2 v[2:3], v0, s[8:11], 0 idxen offset:8"
    expected = np.zeros((64, 2), np.uint32)
    expected[: valid[0], : valid[1]] = WORDS[3 * LANES[:, None] + [2, 3]][: valid[0], : valid[1]]
    assert gives(load, target, flags=flags, records=10, high=12)[:, :2].tolist() == expected.tolist()


def test_a_swizzled_buffer_interleaves_the_lanes_dwords():
    in_groups_of_16 = 1 << 23 | 1 << 21
    loaded = gives("buffer_load_dwordx2 v[2:3], off, s[8:11], 0 offset:4", flags=in_groups_of_16, high=0x8000 | 12)
    assert loaded[:, :2].tolist() == WORDS[:192].reshape(4, 3, 16).transpose(0, 2, 1).reshape(64, 3)[:, 1:].tolist()


def test_a_descriptor_may_come_from_memory():
    source = OCTETS.copy()
    source.view(np.uint32)[-2:] = 40, RAW["gfx9"]
    body = "s_load_dwordx2 s[10:11], s[4:5], 4088\ns_waitcnt lgkmcnt(0)\nbuffer_load_dword v2, v1, s[8:11], 0 offen"
    assert gives(body, source=source)[:, 0].tolist() == np.where(LANES < 10, WORDS[:64], 0).tolist()


def test_formats_of_integers_and_floats():
    loaded = gives("tbuffer_load_format_xyzw v[2:5], v1, s[8:11], 0 format:[BUF_FMT_8_8_SINT] offen", "gfx1100")
    pairs = OCTETS[:256].view(np.int8).reshape(64, 4)[:, :2].tolist()
    assert loaded.view(np.int32).tolist() == [[*pair, 0, 1] for pair in pairs]
    halves, swapped = np.linspace(-4, 4, 128).astype(np.float16), 5 << 15 | 7 << 12 | 1 << 6 | 4 << 3 | 5
    loaded = gives("buffer_load_format_xyz v[2:4], v1, s[8:11], 0 offen", flags=swapped, source=halves)
    assert loaded.view(np.float32)[:, :3].tolist() == [[y, x, 1] for x, y in halves.reshape(64, 2).tolist()]
    with pytest.raises(simgpu.InputError, match="the format 32_UNORM is not modelled"):
        gives("buffer_load_format_x v2, v1, s[8:11], 0 offen")


def test_lds_at_two_addresses():
    body = """v_add_u32 v6, 1000, v0
        ds_write2st64_b32 v1, v0, v6 offset0:1 offset1:2
        ds_write2_b32 v1, v6, v0
        ds_read2_b32 v[2:3], v1 offset0:128 offset1:64
        ds_read_b32 v4, v1
        s_mov_b32 m0, 256
        ds_read_addtid_b32 v5 offset:256"""
    expected = np.stack([LANES + 1000, LANES, LANES + 1000, LANES + 1000], 1)
    assert gives(body, group_segment_fixed_size=768).tolist() == expected.tolist()


@pytest.mark.parametrize(
    "load", ["buffer_load_dword v1, s[8:11], 0 offen offset:8 lds", "global_load_lds_dword v1, s[4:5] offset:8"]
)
def test_a_load_to_lds_moves_both_ends_by_its_offset(load):
    body = f"s_mov_b32 m0, 16\n{load}\ns_waitcnt vmcnt(0)\nds_read_b32 v2, v1 offset:24"
    assert gives(body, group_segment_fixed_size=280)[:, 0].tolist() == WORDS[2:66].tolist()


def test_a_flat_address_reaches_lds_scratch_and_global_memory_lane_by_lane():
    body = """s_mov_b64 s[12:13], src_shared_base
        s_mov_b64 s[14:15], src_private_base
        v_add_u32 v6, 1000, v0
        ds_write_b32 v1, v0
        scratch_store_dword off, v6, off offset:4
        v_mov_b32 v10, v1
        v_mov_b32 v11, s13
        s_mov_b64 exec, 0xffff
        v_mov_b32 v10, 4
        v_mov_b32 v11, s15
        s_mov_b64 exec, 0xff
        v_mov_b64 v[10:11], s[4:5]
        s_mov_b64 exec, -1
        flat_load_dword v2, v[10:11]"""
    loaded = gives(body, group_segment_fixed_size=256, private_segment_fixed_size=8, enable_private_segment=1)
    assert loaded[:, 0].tolist() == np.select([LANES < 8, LANES < 16], [WORDS[0], LANES + 1000], LANES).tolist()


UPDATES = {
    "add_u32": lambda old, a, b: old + a,
    "rsub_u32": lambda old, a, b: a - old,
    "min_i32": lambda old, a, b: np.minimum(old.view(np.int32), a.view(np.int32)).view(np.uint32),
    "max_u32": np.vectorize(lambda old, a, b: max(old, a)),
    "inc_u32": lambda old, a, b: np.where(old >= a, 0, old + 1),
    "dec_u32": lambda old, a, b: np.where((old == 0) | (old > a), a, old - 1),
    "wrxchg_b32": lambda old, a, b: a,
    "mskor_b32": lambda old, a, b: old & ~a | b,
    "wrap_b32": lambda old, a, b: np.where(old >= a, old - a, old + b),
    "cmpst_b32": lambda old, a, b: np.where(old == a, b, old),
}


@pytest.mark.parametrize("name", UPDATES)
def test_atomics_on_lds(name):
    source = WORDS[:256].reshape(64, 4).copy()
    source[::2, 1] = source[::2, 0]
    second = ", v12" * name.startswith(("mskor", "wrap", "cmpst"))
    body = f"""global_load_dwordx4 v[10:13], v9, s[4:5]
        s_waitcnt vmcnt(0)
        ds_write_b32 v1, v10
        ds_{name.replace("_", "_rtn_")} v2, v1, v11{second}
        ds_read_b32 v3, v1"""
    old, new, *_ = gives(body, source=source, group_segment_fixed_size=256).T
    assert (old.tolist(), new.tolist()) == (source[:, 0].tolist(), UPDATES[name](*source.T[:3]).tolist())


@pytest.mark.parametrize(
    "swap",
    ["global_atomic_cmpswap v2, v1, v[2:3], s[4:5] sc0", "buffer_atomic_cmpswap v[2:3], v1, s[8:11], 0 offen sc0"],
)
def test_a_global_compare_and_swap_has_the_new_value_first(swap):
    source = np.arange(1024, dtype=np.uint32) // 2 * 2
    assert gives(f"v_mov_b32 v2, 999\nv_mov_b32 v3, v0\n{swap}", source=source)[:, 0].tolist() == (LANES & ~1).tolist()
    assert source[:64].tolist() == np.where(LANES % 2, LANES - 1, 999).tolist()


@pytest.mark.parametrize(("target", "total"), [("gfx90a", 0), ("gfx942", 2016)])
def test_adding_floats_to_global_memory_flushes_before_gfx942(target, total):
    source = np.zeros(1, np.uint32)
    gives("v_mov_b32 v1, 0\nglobal_atomic_add_f32 v1, v0, s[4:5]", target, source=source)
    assert source[0] == total


def test_append_counts_the_active_lanes():
    body = """v_mov_b32 v6, 5
        v_mov_b32 v7, 0
        ds_write_b32 v7, v6 offset:4
        s_mov_b32 m0, 4
        s_mov_b64 exec, 0xe
        ds_append v2
        s_mov_b64 exec, -1
        ds_read_b32 v3, v7 offset:4"""
    assert gives(body, group_segment_fixed_size=8)[1:4, :2].tolist() == [[5, 8]] * 3


def test_scalar_stores_and_atomics_happen_once_for_the_wave():
    source = np.array([10, 0], np.uint32)
    body = """s_mov_b32 s12, 3
        s_mov_b64 exec, 0
        s_atomic_add s12, s[4:5], 0 glc
        s_waitcnt lgkmcnt(0)
        s_buffer_store_dword s12, s[8:11], 4
        s_mov_b64 exec, -1"""
    gives(body, source=source)
    assert source.tolist() == [13, 10]


def test_a_scalar_load_may_read_past_the_end_what_nothing_uses():
    load, halves = "s_load_dwordx4 s[12:15], s[4:5], 0\ns_waitcnt lgkmcnt(0)\n", np.array([1, 2, 3], np.uint16)
    assert set(gives(load + "s_and_b32 s13, s13, 0xffff\nv_mov_b32 v2, s13", source=halves)[:, 0]) == {3}
    with pytest.raises(simgpu.KernelFault, match="that scalar load runs past the end of its buffer"):
        gives(load + "v_mov_b32 v2, s13", source=halves)
    with pytest.raises(simgpu.KernelFault, match=r"it reads arg0\[4\] .* outside its 6 bytes"):
        gives(load + "v_mov_b32 v2, s14", source=halves)


def test_a_scalar_buffer_load_gives_zeros_past_its_records():
    body = "s_buffer_load_dwordx2 s[12:13], s[8:11], 4\ns_waitcnt lgkmcnt(0)\nv_mov_b64 v[2:3], s[12:13]"
    assert gives(body, records=8)[0, :2].tolist() == [WORDS[1], 0]


def test_a_conditional_exchange_stores_the_marked_dwords():
    body = """v_lshlrev_b32 v8, 3, v0
        ds_write_b64 v8, v[2:3]
        v_or_b32 v6, 0x80000000, v0
        v_mov_b32 v7, 9
        ds_condxchg32_rtn_b64 v[4:5], v8, v[6:7]
        ds_read_b64 v[2:3], v8"""
    assert gives(body, group_segment_fixed_size=512).tolist() == [[lane, *[0x77777777] * 3] for lane in LANES]


def test_a_block_moves_the_registers_that_m0_names():
    body = """s_mov_b32 m0, 0b0101
        v_lshlrev_b32 v10, 4, v0
        v_mov_b32 v33, 1
        v_mov_b32 v35, 3
        global_load_block v[32:63], v10, s[4:5] offset:4
        s_wait_loadcnt 0
        s_mov_b32 m0, 0b1110
        scratch_store_block off, v[32:63], off
        scratch_load_b96 v[2:4], off, off offset:4"""
    got = gives(body, "gfx1201", next_free_vgpr=64, private_segment_fixed_size=16, enable_private_segment=1)
    assert got[:, :3].tolist() == [[1, word, 3] for word in WORDS[3:256:4]]
