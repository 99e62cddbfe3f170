"""The checks and traces, by line of machine code."""

import numpy as np
import pytest

import simgpu
from tests.amdgcn.kernels import assembled, compiled
from tests.support import simgpu_command

BEGIN = "s_load_dwordx4 s[4:7], s[0:1], 0\nv_lshlrev_b32 v9, 2, v0\ns_waitcnt lgkmcnt(0)\n"


def findings(kernel, *arguments, **sizes):
    """The kind of each, with the mnemonics on its lines."""
    try:
        notes = kernel.launch(*arguments, **{"grid": 1, "block": 128} | sizes).notes
        assert [note for note in notes if note.kind not in ("unwritten", "hazard")] == []
    except simgpu.KernelFault as fault:
        line = kernel._executable.source.line
        return [(each.kind, *sorted({line(site.line).split()[0] for site in each.sites})) for each in fault.findings]
    return []


def of(body, target="gfx942", **directives):
    halves = np.zeros((2, 128), np.uint32)  # each is the other's neighbour
    return findings(assembled(BEGIN + body, target, **directives), *halves)


@pytest.mark.parametrize(
    "address",
    [
        "v_mov_b32 v3, s5\nv_add_co_u32 v2, vcc, s4, v9\nv_addc_co_u32 v3, vcc, 0, v3, vcc",
        # Through memory, so that only running tells whose it is.
        "v_mov_b32 v11, 0\nv_mov_b32 v10, v9\nv_lshl_add_u64 v[2:3], v[10:11], 0, s[4:5]\n"
        "scratch_store_dwordx2 off, v[2:3], off\nscratch_load_dwordx2 v[2:3], off, off\ns_waitcnt vmcnt(0)",
    ],
)
@pytest.mark.parametrize(("offset", "expected"), [(0, []), (4, [("out-of-bounds", "global_store_dword")])])
def test_a_pointer_stays_with_its_own_buffer(address, offset, expected):
    body = f"{address}\nglobal_store_dword v[2:3], v0, off offset:{offset}"
    assert of(body, private_segment_fixed_size=8, enable_private_segment=1) == expected


@pytest.mark.parametrize(("own", "other"), [(4, 6), (6, 4)])
@pytest.mark.parametrize(("offset", "expected"), [(0, []), (4, [("out-of-bounds", "global_store_dword")])])
def test_a_word_of_another_pointer_may_stand_in_a_half_that_is_not_used(own, other, offset, expected):
    """LLVM computes the high word of a product and a pointer so."""
    body = f"""v_mov_b32 v11, s{own + 1}
        v_mov_b32 v12, s{other}
        v_mad_u64_u32 v[3:4], vcc, 0, v0, v[11:12]
        v_add_co_u32 v2, vcc, s{own}, v9
        v_addc_co_u32 v3, vcc, 0, v3, vcc
        global_store_dword v[2:3], v0, off offset:{offset}"""
    assert of(body, "gfx908") == expected


def test_a_pointer_that_is_chosen_lane_by_lane_stays_with_its_own_buffer():
    body = """v_cmp_lt_u32 vcc, 63, v0
        v_mov_b64 v[2:3], s[4:5]
        v_mov_b64 v[4:5], s[6:7]
        v_cndmask_b32 v2, v2, v4, vcc
        v_cndmask_b32 v3, v3, v5, vcc
        v_add_co_u32 v2, vcc, {}, v2
        v_addc_co_u32 v3, vcc, 0, v3, vcc
        v_cmp_gt_u32 vcc, 64, v0
        s_mov_b64 exec, vcc
        global_load_dword v1, v[2:3], off"""
    assert of(body.format("v9")) == []
    assert of("v_add_u32 v9, 512, v9\n" + body.format("v9")) == [("out-of-bounds", "global_load_dword")]


EXCHANGE = """ds_write_b32 v9, v0
    {}
    s_barrier
    v_xor_b32 v8, 256, v9
    ds_read_b32 v1, v8
    s_waitcnt lgkmcnt(0)
    global_store_dword v9, v1, s[4:5]"""


@pytest.mark.parametrize(
    ("between", "is_enough"),
    [
        ("s_waitcnt lgkmcnt(0)", True),
        ("", False),
        ("s_waitcnt vmcnt(0)", False),
        ("ds_read_b32 v2, v9\ns_waitcnt lgkmcnt(1)", True),
        ("ds_read_b32 v2, v9\ns_waitcnt lgkmcnt(2)", False),
        ("ds_swizzle_b32 v2, v9\ns_waitcnt lgkmcnt(1)", True),
        ("s_mov_b64 exec, 0\nds_read_b32 v2, v9\ns_mov_b64 exec, -1\ns_waitcnt lgkmcnt(1)", True),
        ("s_load_dword s8, s[0:1], 0\ns_waitcnt lgkmcnt(1)", False),  # which may come back first
    ],
)
def test_a_barrier_hands_over_only_what_a_wait_has_completed(between, is_enough):
    found = of(EXCHANGE.format(between), group_segment_fixed_size=512)
    assert found == ([] if is_enough else [("race", "ds_read_b32", "ds_write_b32")])


@pytest.mark.parametrize(("count", "expected"), [(1, []), (2, [("race", "ds_read_b32", "global_load_lds_dword")])])
def test_a_load_to_lds_must_be_waited_for(count, expected):
    body = f"""v_readfirstlane_b32 s8, v9
        s_mov_b32 m0, s8
        global_load_lds_dword v9, s[6:7]
        scratch_store_dword off, v0, off
        s_waitcnt vmcnt({count})
        ds_read_b32 v1, v9
        s_waitcnt lgkmcnt(0)
        global_store_dword v9, v1, s[4:5]"""
    assert of(body, group_segment_fixed_size=512, private_segment_fixed_size=4, enable_private_segment=1) == expected


@pytest.mark.parametrize(
    ("body", "expected"),
    [
        ("v_add_u32 v1, v5, v0", ("uninitialized", "global_store_dword", "v_add_u32")),
        ("s_mov_b64 exec, 1\nv_mov_b32 v1, 0\ns_mov_b64 exec, -1", ("uninitialized", "global_store_dword")),
        ("ds_read_b32 v1, v9\ns_waitcnt lgkmcnt(0)", ("uninitialized", "ds_read_b32", "global_store_dword")),
        ("s_cbranch_scc1 on\non:\nv_mov_b32 v1, 0", ("uninitialized", "s_cbranch_scc1")),
    ],
)
def test_what_was_never_written_is_found_where_it_matters(body, expected):
    (found,) = of(f"{body}\nglobal_store_dword v9, v1, s[4:5]", group_segment_fixed_size=512)
    assert found == expected


@pytest.mark.parametrize(
    ("shift", "word", "kept", "count"),
    [("lshl_b64 s[10:11], s[8:9]", 11, 31, 0), ("lshl_b64 s[10:11], s[8:9]", 11, 63, 1),
     ("lshr_b64 s[10:11], s[12:13]", 10, -(2**27), 0), ("lshr_b64 s[10:11], s[12:13]", 10, -(2**26), 1)],
)  # fmt: skip
def test_a_wide_shift_keeps_its_written_half_apart_to_the_bit(shift, word, kept, count):
    """LLVM leaves the other half of such a pair unwritten, and masks its bits off."""
    body = f"s_mov_b32 s8, 3\ns_mov_b32 s13, 3\ns_{shift}, 5\ns_and_b32 s8, s{word}, {kept}\nv_mov_b32 v1, s8"
    assert len(of(f"{body}\nglobal_store_dword v9, v1, s[4:5]")) == count


@pytest.mark.parametrize(
    "clear", ["v_xor_b32 v1, v1, v1", "v_sub_u32 v1, v1, v1", "s_xor_b32 s9, s9, s9\nv_mov_b32 v1, s9"]
)
def test_a_register_that_cancels_itself_is_zero_though_it_was_never_written(clear):
    out, unused = np.ones((2, 128), np.uint32)
    assert findings(assembled(f"{BEGIN}{clear}\nglobal_store_dword v9, v1, s[4:5]", "gfx942"), out, unused) == []
    assert not out.any()


@pytest.mark.parametrize(
    ("compare", "truth"),
    [
        ("v_cmp_eq_u32 vcc, v8, v8", 1),
        ("v_cmp_lt_i16 vcc, v8, v8", 0),
        ("s_cmp_ge_u32 s9, s9\ns_cselect_b64 vcc, -1, 0", 1),
    ],
)
def test_a_register_equals_itself_though_it_was_never_written(compare, truth):
    out, unused = np.full((2, 128), 7, np.uint32)
    body = f"{BEGIN}{compare}\ns_nop 1\nv_cndmask_b32 v1, 0, 1, vcc\nglobal_store_dword v9, v1, s[4:5]"
    assert findings(assembled(body, "gfx942"), out, unused) == [] and set(out) == {truth}


@pytest.mark.parametrize("target", ["gfx90a", "gfx1100"])
@pytest.mark.parametrize(
    ("type", "count", "use"),
    [
        ("i8", 5, "sext i8 %x to i32"),
        ("i8", 7, "uitofp i8 %x to float"),
        ("i16", 3, "mul i16 %x, %x"),
        ("half", 3, "fadd half %x, %x"),
        ("half", 3, "fpext half %x to float"),
    ],
)
def test_a_scalar_load_that_the_compiler_widened_is_no_fault(target, type, count, use):
    text = f"""define amdgpu_kernel void @k(ptr addrspace(4) %in, ptr addrspace(1) %out) {{
      %at = getelementptr i8, ptr addrspace(4) %in, i32 4
      %x = load {type}, ptr addrspace(4) %at, align 4
      %y = {use}
      store {use.split()[-1] if " to " in use else type} %y, ptr addrspace(1) %out
      ret void
    }}"""
    source = np.ones(count, np.uint8 if type == "i8" else np.uint16)
    assert findings(compiled(text, target), source, np.zeros(1, np.uint32), block=1) == []


def test_rubbish_in_lanes_that_do_not_count_is_no_fault():
    """A mask is merged into one that was never written, and spilled to a register that was never written."""
    body = """v_cmp_gt_u32 vcc, 10, v0
        s_and_saveexec_b64 s[8:9], vcc
        v_mov_b32 v1, v0
        v_cmp_gt_u32 vcc, 5, v1
        s_andn2_b64 s[10:11], s[10:11], exec
        s_or_b64 s[10:11], s[10:11], vcc
        v_writelane_b32 v7, s10, 3
        v_writelane_b32 v7, s11, 4
        v_readlane_b32 s12, v7, 3
        v_readlane_b32 s13, v7, 4
        s_mov_b64 s[14:15], 0x3ff
        s_and_b64 s[12:13], s[12:13], s[14:15]
        s_and_b64 exec, exec, s[12:13]
        s_cbranch_execz past
        global_store_dword v9, v1, s[4:5]
    past:"""
    assert of(body) == []


HANDOVER = """
define amdgpu_kernel void @k(ptr addrspace(1) %data, ptr addrspace(1) %flag, ptr addrspace(1) %out) {
  %t = call i32 @llvm.amdgcn.workitem.id.x()
  %g = call i32 @llvm.amdgcn.workgroup.id.x()
  %who = add i32 %t, %g
  %at = getelementptr i32, ptr addrspace(1) %data, i32 %who
  switch i32 %who, label %done [ i32 0, label %wait  i32 OTHER, label %send ]
send:
  store i32 42, ptr addrspace(1) %data
  SEND
  br label %done
wait:
  %seen = POLL
  %ready = icmp ne i32 %seen, 0
  br i1 %ready, label %receive, label %wait
receive:
  %value = load i32, ptr addrspace(1) %at
  store i32 %value, ptr addrspace(1) %out
  br label %done
done:
  ret void
}
"""
SENDS = ["store atomic i32 1, ptr addrspace(1) %flag {}, align 4", "atomicrmw add ptr addrspace(1) %flag, i32 1 {}"]


def handed_over(target, send, scope, release="release", acquire="acquire", features=""):
    text = HANDOVER.replace("SEND", send.format(f'syncscope("{scope}") {release}'))
    text = text.replace("POLL", f'load atomic i32, ptr addrspace(1) %flag syncscope("{scope}") {acquire}, align 4')
    sizes = {"grid": 2, "block": 1} if scope == "agent" else {"block": 128}
    kernel = compiled(text.replace("OTHER", "1" if scope == "agent" else "64"), target, features=features)
    data, flag, out = (np.zeros(1, np.int32) for _ in range(3))
    found = findings(kernel, data, flag, out, **sizes)
    assert out[0] == 42
    return [kind for kind, *_ in found]


@pytest.mark.parametrize("send", SENDS, ids=["store", "add"])
@pytest.mark.parametrize("scope", ["agent", "workgroup"])
@pytest.mark.parametrize(
    ("target", "features"), [("gfx90a", ""), ("gfx942", ""), ("gfx1100", ""), ("gfx1201", ""), ("gfx1201", "+cumode")]
)
def test_release_and_acquire_are_read_from_waits_and_cache_controls(target, features, scope, send):
    assert handed_over(target, send, scope, features=features) == []


@pytest.mark.parametrize("target", ["gfx90a", "gfx942", "gfx1100", "gfx1201"])
@pytest.mark.parametrize("missing", ["release", "acquire"])
def test_without_either_it_is_a_race(target, missing):
    assert handed_over(target, SENDS[1], "agent", **{missing: "monotonic"}) == ["race"]


EXPANDED = """
define amdgpu_kernel void @k(ptr addrspace(1) %p) {
  %t = call i32 @llvm.amdgcn.workitem.id.x()
  %x = uitofp i32 %t to float
  atomicrmw fmax ptr addrspace(1) %p, float %x syncscope("agent") monotonic
  ret void
}
"""


@pytest.mark.parametrize("target", ["gfx908", "gfx942"])
def test_an_atomic_that_the_backend_made_a_loop_of_is_no_race(target):
    most = np.zeros(1, np.float32)
    assert findings(compiled(EXPANDED, target), most, grid=3, block=70) == []
    assert most[0] == 69


def test_a_trace_says_why_by_line(tmp_path):
    body = """global_load_dword v1, v9, s[6:7]
        s_waitcnt vmcnt(0)
        v_add_f32 v2, 1.0, v1
        v_mul_f32 v3, 4.0, v1
        global_store_dword v9, v2, s[4:5]"""
    out, path = np.zeros(64, np.float32), tmp_path / "k.trace"
    assembled(BEGIN + body).launch(out, np.arange(64, dtype=np.float32), grid=1, block=64, trace=path)
    why = simgpu_command("trace", "why", path, "arg0[5]").out
    assert why.startswith("arg0[5] = 6 was written at line 9")
    assert "v_add_f32" in why and "arg1[5]" in why and "v_mul_f32" not in why


@pytest.mark.parametrize("offset", ["v9", "s2"])
def test_only_a_flat_instruction_reaches_lds(offset):
    body = f"s_mov_b64 s[8:9], src_shared_base\nv_mov_b32 v2, {offset}\nv_mov_b32 v3, s9\n"
    assert of(body + "flat_store_dword v[2:3], v2", group_segment_fixed_size=512) == []
    found = of(body + "global_store_dword v[2:3], v2, off", group_segment_fixed_size=512)
    assert found == [("out-of-bounds", "global_store_dword")]


NARROW_ATOMIC = """define amdgpu_kernel void @k(ptr addrspace(1) %p) {{
  %id = call i32 @llvm.amdgcn.workitem.id.x()
  %place = urem i32 %id, 5
  %at = getelementptr {0}, ptr addrspace(1) %p, i32 %place
  %old = atomicrmw {1} ptr addrspace(1) %at, {0} 6 syncscope("agent") monotonic, !amdgpu.no.fine.grained.memory !{{}}
  ret void
}}"""


@pytest.mark.parametrize(("bits", "kind", "after"), [(16, "add", 123), (8, "and", 2), (16, "or", 7), (8, "umax", 6)])
def test_an_atomic_that_was_widened_may_end_past_its_buffer(bits, kind, after):
    kernel, memory = compiled(NARROW_ATOMIC.format(f"i{bits}", kind)), np.full(8, 3, f"u{bits // 8}")
    assert findings(kernel, memory[:5], grid=2, block=50) == []
    assert memory.tolist() == [after] * 5 + [3] * 3


def test_a_narrow_compare_and_swap_may_end_past_its_buffer():
    text = """define amdgpu_kernel void @k(ptr addrspace(1) %p) {
      %old = cmpxchg ptr addrspace(1) %p, i16 3, i16 9 syncscope("agent") monotonic monotonic
      ret void
    }"""
    memory = np.full(2, 3, np.uint16)
    assert findings(compiled(text), memory[:1], block=1) == []
    assert memory.tolist() == [9, 3]


@pytest.mark.parametrize("kind", ["add", "and", "or"])
def test_an_atomic_that_was_widened_must_not_change_what_lies_past_its_buffer(kind):
    kernel = compiled(NARROW_ATOMIC.format("i8", kind).replace("%id, 5", "%id, 6"))
    assert {found[0] for found in findings(kernel, np.zeros(5, np.uint8))} == {"out-of-bounds"}


@pytest.mark.parametrize(("vgprs", "fits"), [(256, 120), (128, 240), (84, 360)])
def test_registers_limit_how_many_workgroups_meet_at_a_grid_barrier(vgprs, fits):
    """An MI100 has 120 compute units, each with four SIMDs of 256 VGPRs."""
    body = """v_cmpx_eq_u32 vcc, 0, v0
        s_cbranch_execz done
        v_mov_b32 v1, 1
        global_atomic_add v9, v1, s[4:5]
    again:
        global_load_dword v1, v9, s[4:5] glc
        s_waitcnt vmcnt(0)
        v_cmp_gt_u32 vcc, {}, v1
        s_cbranch_vccnz again
    done:"""
    for grid in (fits, fits + 1):
        kernel = assembled(BEGIN + "s_barrier\n" + body.format(grid) + "\ns_barrier", "gfx908", next_free_vgpr=vgprs)
        found = findings(kernel, *np.zeros((2, 1), np.uint32), grid=grid, block=256)
        assert [kind for kind, *_ in found] == ["deadlock"] * (grid > fits)


def handover(store="", release="", signal="sc1", poll="sc1", acquire="", load=""):
    """Both waves of workgroup 1 write, and one sets a flag. The other workgroup waits for it, and reads."""
    return f"""v_mov_b32 v8, 0
        v_lshlrev_b32 v7, 4, v0
        v_add_u32 v2, 1, v0
        v_mov_b32 v3, v2
        v_mov_b64 v[4:5], v[2:3]
        s_cmp_eq_u32 s2, 0
        s_cbranch_scc1 again
        global_store_dwordx4 v7, v[2:5], s[4:5] {store}
        {release}
        v_cmpx_eq_u32 vcc, 0, v0
        global_store_dword v8, v2, s[6:7] {signal}
        s_endpgm
    again:
        global_load_dword v1, v8, s[6:7] {poll}
        s_waitcnt vmcnt(0)
        v_cmp_eq_u32 vcc, 0, v1
        s_cbranch_vccnz again
        {acquire}
        global_load_dwordx4 v[2:5], v7, s[4:5] {load}
        s_waitcnt vmcnt(0)
        global_store_dword v9, v2, s[6:7] offset:4"""


WAIT, WRITE_BACK = "s_waitcnt vmcnt(0)\n", "buffer_wbl2 sc1\n"
FENCED = {"release": f"s_barrier\n{WRITE_BACK}{WAIT}", "acquire": "buffer_inv sc1"}
UNCACHED = {"store": "sc0 sc1", "release": f"{WAIT}s_barrier", "load": "sc0 sc1"}


@pytest.mark.parametrize(
    ("parts", "is_right"),
    [
        (FENCED, True),
        (FENCED | {"release": f"{WRITE_BACK}{WAIT}s_barrier"}, True),
        (FENCED | {"release": f"{WAIT}s_barrier"}, False),
        (FENCED | {"release": f"{WAIT}s_barrier\n{WRITE_BACK}"}, False),
        (FENCED | {"release": f"s_barrier\nbuffer_wbl2 sc0\n{WAIT}"}, False),
        (FENCED | {"acquire": "buffer_inv sc0"}, False),
        (FENCED | {"acquire": "s_dcache_inv"}, False),
        (FENCED | {"signal": ""}, False),
        (FENCED | {"signal": "sc0"}, False),
        (FENCED | {"poll": "sc0"}, False),
        (UNCACHED, True),
        (UNCACHED | {"release": "s_barrier"}, False),
        (UNCACHED | {"store": "sc0"}, False),
        (UNCACHED | {"load": "sc0"}, False),
    ],
)
def test_a_handover_must_get_past_every_cache(parts, is_right):
    found = findings(assembled(BEGIN + handover(**parts)), *np.zeros((2, 512), np.uint32), grid=2)
    assert {kind for kind, *_ in found} == (set() if is_right else {"race"})


@pytest.mark.parametrize(("caches", "is_right"), [("10", True), ("01", True), ("0", False), ("1", False)])
def test_an_acquire_on_rdna3_empties_two_caches(caches, is_right):
    release, acquire = "s_waitcnt_vscnt null, 0\ns_barrier", "\n".join(f"buffer_gl{n}_inv" for n in caches)
    body = handover(release=release, signal="", poll="glc", acquire=acquire).replace("v_add_u32", "v_add_nc_u32")
    body = body.replace("v_mov_b64 v[4:5], v[2:3]", "v_mov_b32 v4, v2\nv_mov_b32 v5, v2").replace(
        "x_eq_u32 vcc,", "x_eq_u32"
    )
    found = findings(assembled(BEGIN + body, "gfx1100", wavefront_size32=0), *np.zeros((2, 512), np.uint32), grid=2)
    assert {kind for kind, *_ in found} == (set() if is_right else {"race"})


@pytest.mark.parametrize(("place", "expected"), [("v9", []), ("v8", [("race", "ds_write_b32")])])
def test_a_flag_in_lds_does_not_make_its_other_stores_atomic(place, expected):
    body = f"""v_and_b32 v8, 252, v9
        v_mov_b32 v7, 512
        v_mov_b32 v6, 1
        ds_write_b32 {place}, v0
        ds_write_b32 v7, v6
    again:
        ds_read_b32 v1, v7
        s_waitcnt lgkmcnt(0)
        v_cmp_eq_u32 vcc, 0, v1
        s_cbranch_vccnz again
        ds_read_b32 v1, v7
        s_waitcnt lgkmcnt(0)
        global_store_dword v9, v1, s[4:5]"""
    assert of(body, group_segment_fixed_size=516) == expected


LOCKED = """define amdgpu_kernel void @k(ptr addrspace(1) %count, ptr addrspace(1) %lock) {
  %t = call i32 @llvm.amdgcn.workitem.id.x()
  %at = getelementptr i32, ptr addrspace(1) %count, i32 %t
  br label %spin
spin:
  %held = atomicrmw xchg ptr addrspace(1) %lock, i32 1 syncscope("agent") acquire, !amdgpu.no.fine.grained.memory !{}
  %free = icmp eq i32 %held, 0
  br i1 %free, label %inside, label %spin
inside:
  %old = load i32, ptr addrspace(1) %at
  %new = add i32 %old, 1
  store i32 %new, ptr addrspace(1) %at
  store atomic i32 0, ptr addrspace(1) %lock syncscope("agent") RELEASE, align 4
  ret void
}"""


@pytest.mark.parametrize("target", ["gfx90a", "gfx942", "gfx1100", "gfx1201"])
@pytest.mark.parametrize(("release", "expected"), [("release", set()), ("monotonic", {"race"})])
def test_a_lock_that_is_given_back_with_a_store(target, release, expected):
    count, lock = np.zeros((2, 1), np.int32)
    found = findings(compiled(LOCKED.replace("RELEASE", release), target), count, lock, grid=3, block=1)
    assert {kind for kind, *_ in found} == expected
    assert count == 3


@pytest.mark.parametrize("target", ["gfx942", "gfx1201"])
@pytest.mark.parametrize("records", [5, 8])
@pytest.mark.parametrize(("kind", "after"), [("add", 27), ("or", 7)])
def test_an_atomic_that_was_widened_through_a_buffer_descriptor(kind, after, records, target):
    """The hardware checks the whole dword against the descriptor, so it drops an update of the last byte."""
    describe = f"""%r = call ptr addrspace(8) @llvm.amdgcn.make.buffer.rsrc.p8.p1(
        ptr addrspace(1) %p, i16 0, i64 {records}, i32 822243328)
      %fat = addrspacecast ptr addrspace(8) %r to ptr addrspace(7)
      %at = getelementptr i8, ptr addrspace(7) %fat,"""
    text = NARROW_ATOMIC.format("i8", kind).replace("%at = getelementptr i8, ptr addrspace(1) %p,", describe)
    kernel, memory = compiled(text.replace("(1) %at", "(7) %at"), target), np.full(8, 3, np.uint8)
    run = kernel.launch(memory[:5], grid=2, block=10)
    assert memory.tolist() == [after] * 4 + [after if records == 8 else 3] + [3] * 3
    assert {note.kind for note in run.notes} == ({"out-of-bounds"} if records == 5 else set())
