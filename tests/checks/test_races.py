"""What orders two accesses, and what only seems to."""

import numpy as np
import pytest

from tests.checks.kernels import GLOBAL, SHARED_TYPE, compact_outcome, llvm_outcome, outcome, verdict
from tests.kernels import LDS

WRITE_LDS, READ_LDS = "memref.store %v, %lds[%tid] : L", "%x = memref.load %lds[%far] : L"
WRITE_GLOBAL, READ_GLOBAL = "memref.store %v, %out[%tid] : G", "%x = memref.load %out[%far] : G"
USE = "%y = arith.addi %x, %one : i32"
BARE, GLOBAL_SPACE = "rocdl.s.barrier", "#gpu.address_space<global>"
LOCAL_ONLY = '{llvm.mmra = #llvm.mmra_tag<"amdgpu-synchronize-as":"local">}'
RELEASE, ACQUIRE = 'llvm.fence syncscope("workgroup") release', 'llvm.fence syncscope("workgroup") acquire'


def assembly(text):
    return f'llvm.inline_asm has_side_effects "{text}", "" : () -> ()'


@pytest.mark.parametrize(
    ("target", "between", "expected"),
    [
        ("gfx942", "", "race"),
        ("gfx942", "gpu.barrier", "clean"),
        ("gfx942", "rocdl.barrier", "clean"),
        ("gfx942", "amdgpu.lds_barrier", "clean"),
        ("gfx942", f"gpu.barrier memfence [{LDS}]", "clean"),
        ("gfx942", f"gpu.barrier memfence [{GLOBAL_SPACE}]", "race"),
        ("gfx942", "gpu.barrier memfence []", "race"),
        ("gfx942", "gpu.barrier scope <subgroup>", "race"),
        ("gfx942", "iree_gpu.global_subgroup_barrier", "race"),
        ("gfx942", f"{RELEASE}; rocdl.wave.barrier; {ACQUIRE}", "race"),
        ("gfx942", BARE, "race"),
        ("gfx908", BARE, "note"),
        ("gfx908", assembly("s_barrier"), "race"),
        ("gfx942", f"{RELEASE}; {BARE}", "clean"),
        ("gfx942", f"{BARE}; {RELEASE}", "race"),
        ("gfx942", f"{BARE}; {RELEASE}; {BARE}", "clean"),
        ("gfx942", f"{ACQUIRE}; {BARE}", "race"),
        ("gfx942", f"llvm.fence seq_cst; {BARE}", "clean"),
        ("gfx942", f'llvm.fence syncscope("wavefront") release; {BARE}', "race"),
        ("gfx942", f'llvm.fence syncscope("workgroup-one-as") release; {BARE}', "race"),
        ("gfx942", f"rocdl.s.waitcnt 49279; {BARE}", "clean"),
        ("gfx942", f"rocdl.s.waitcnt 3952; {BARE}", "race"),
        ("gfx1100", f"rocdl.s.waitcnt 64519; {BARE}", "clean"),
        ("gfx1100", f"rocdl.s.waitcnt 49279; {BARE}", "race"),
        ("gfx942", f"amdgpu.memory_counter_wait load(0); {BARE}", "race"),
        ("gfx942", f"amdgpu.memory_counter_wait ds(1); {BARE}", "race"),
        ("gfx942", f"%z = memref.load %lds[%tid] : L; amdgpu.memory_counter_wait ds(1); {BARE}", "clean"),
        ("gfx942", f"%z = memref.load %lds[%tid] : L; amdgpu.memory_counter_wait ds(2); {BARE}", "note"),
        (
            "gfx942",
            f"%z = vector.load %lds[%c128] : L, vector<8xi32>; amdgpu.memory_counter_wait ds(2); {BARE}",
            "clean",
        ),
        ("gfx942", f"scf.if %first {{; amdgpu.memory_counter_wait ds(0); }}; {BARE}", "race"),
        ("gfx1100", assembly(r"\3B first\0As_waitcnt vmcnt(1) & lgkmcnt(0) \3B all\0A\09s_barrier"), "clean"),
        ("gfx1100", assembly(r"\3B s_waitcnt lgkmcnt(0)\0As_barrier"), "race"),
        ("gfx942", assembly(r"s_waitcnt 0xc07f\0As_nop 0\0As_barrier"), "clean"),
        ("gfx1201", "rocdl.s.wait.dscnt 0; rocdl.s.barrier.signal id = -1; rocdl.s.barrier.wait id = -1", "clean"),
        ("gfx1201", "rocdl.s.barrier.signal id = -1; rocdl.s.wait.dscnt 0; rocdl.s.barrier.wait id = -1", "race"),
        ("gfx1201", "rocdl.s.wait.dscnt 0; rocdl.s.barrier.signal id = -1", "race"),
        ("gfx1201", assembly(r"s_wait_loadcnt_dscnt 0x3f00\0As_barrier_signal -1\0As_barrier_wait -1"), "clean"),
        ("gfx1201", assembly(r"s_wait_loadcnt_dscnt 0x003f\0As_barrier_signal -1\0As_barrier_wait -1"), "race"),
        ("gfx1201", f"rocdl.s.waitcnt 3952; {BARE}", "clean"),
    ],
)
def test_reading_another_waves_lds_write(target, between, expected):
    assert verdict(outcome(f"{WRITE_LDS}; {between}; {READ_LDS}", target)) == expected


@pytest.mark.parametrize(
    ("target", "between", "expected"),
    [
        ("gfx942", "", "race"),
        ("gfx942", "gpu.barrier", "clean"),
        ("gfx942", "amdgpu.lds_barrier", "note"),
        ("gfx942", f"amdgpu.memory_counter_wait store(0); {BARE}", "clean"),
        ("gfx1100", "amdgpu.lds_barrier", "race"),
        ("gfx1100", f"gpu.barrier memfence [{GLOBAL_SPACE}]", "clean"),
        ("gfx1100", f"{RELEASE}; {BARE}; {ACQUIRE}", "clean"),
        ("gfx1100", f"{RELEASE}; {BARE}", "race"),
        ("gfx1100", f"{RELEASE}; {ACQUIRE}; {BARE}", "race"),
        ("gfx1100", f"{RELEASE}; {BARE}; {ACQUIRE} {LOCAL_ONLY}", "race"),
        ("gfx1100", f"{RELEASE} {LOCAL_ONLY}; {BARE}; {ACQUIRE}", "race"),
        ("gfx1100", f"amdgpu.memory_counter_wait store(0); {BARE}; {ACQUIRE}", "race"),
        ("gfx1100", f"{assembly('s_waitcnt_vscnt null, 0x0')}; {BARE}; {ACQUIRE}", "clean"),
        ("gfx1201", f"amdgpu.memory_counter_wait store(0); {BARE}; {ACQUIRE}", "clean"),
        ("gfx1201", f"rocdl.s.wait.loadcnt 0; {BARE}; {ACQUIRE}", "race"),
    ],
)
def test_reading_another_waves_global_write(target, between, expected):
    assert verdict(outcome(f"{WRITE_GLOBAL}; {between}; {READ_GLOBAL}", target)) == expected


MOVE = "%m = vector.broadcast %x : i32 to vector<2xi32>; %y = vector.extract %m[1] : i32 from vector<2xi32>"


@pytest.mark.parametrize(
    ("read", "write", "early", "late", "expected"),
    [
        (READ_LDS, WRITE_LDS, USE, "", "note"),
        (READ_LDS, WRITE_LDS, "", USE, "race"),
        (READ_LDS, WRITE_LDS, MOVE, "", "race"),
        (READ_GLOBAL, WRITE_GLOBAL, USE, "", "clean"),
        (READ_GLOBAL, WRITE_GLOBAL, "", USE, "race"),
        (READ_GLOBAL, WRITE_GLOBAL, MOVE, "", "race"),
    ],
)
def test_a_read_is_complete_once_used(read, write, early, late, expected):
    start = "memref.store %one, %lds[%tid] : L; gpu.barrier"
    body = f"{start}; {read}; {early}; {BARE}; {write}; {late}; memref.store %y, %in[%tid] : G"
    assert verdict(outcome(body, "gfx1100")) == expected


def test_using_the_last_trips_read_does_not_complete_this_trips():
    body = f"""
        %r = scf.for %i = %c0 to %c2 step %c1 iter_args(%old = %one) -> i32 {{
          %at = affine.apply affine_map<(i, t) -> (i * 64 + t)>(%i, %far)
          %x = memref.load %out[%at] : G
          memref.store %USED, %in[%tid] : G
          scf.yield %x : i32
        }}
        {BARE}
        %mine = arith.addi %tid, %c64 : index
        memref.store %v, %out[%mine] : G
        memref.store %r, %in[%tid] : G"""
    assert verdict(outcome(body.replace("USED", "old"), "gfx1100")) == "race"
    assert verdict(outcome(body.replace("USED", "x"), "gfx1100")) == "clean"


def copy(asynchronous, to="%base"):
    return f"amdgpu.gather_to_lds {'async' * asynchronous} %in[%tid], %lds[{to}] : i32, memref<256xi32>, L"


BASE = "%base = arith.andi %tid, %c64 : index; %other = arith.addi %base, %c128 : index"
PLAIN, ASYNC, MARK, READ_OWN = copy(False), copy(True), "rocdl.asyncmark", "%x = memref.load %lds[%tid] : L"


@pytest.mark.parametrize(
    ("body", "expected"),
    [
        (f"{PLAIN}; amdgpu.lds_barrier; {READ_LDS}", "clean"),
        (f"{PLAIN}; {BARE}; {READ_LDS}", "race"),
        (f"{PLAIN}; amdgpu.memory_counter_wait ds(0); {BARE}; {READ_LDS}", "race"),
        (f"{PLAIN}; amdgpu.memory_counter_wait load(0); {BARE}; {READ_LDS}", "clean"),
        (f"{PLAIN}; {copy(False, '%other')}; amdgpu.memory_counter_wait load(1); {BARE}; {READ_LDS}", "clean"),
        (f"{PLAIN}; {copy(False, '%other')}; amdgpu.memory_counter_wait load(2); {BARE}; {READ_LDS}", "race"),
        (f"{PLAIN}; %z = memref.load %in[%tid] : G; amdgpu.memory_counter_wait load(1); {BARE}; {READ_LDS}", "clean"),
        (f"{PLAIN}; %z = memref.load %in[%tid] : G; amdgpu.memory_counter_wait load(2); {BARE}; {READ_LDS}", "note"),
        (f"{PLAIN}; %z = memref.load %lds[%tid] : L; {BARE}; {READ_LDS}", "note"),
        (f"{PLAIN}; {READ_OWN}", "clean"),
        (f"{ASYNC}; gpu.barrier; {READ_LDS}", "race"),
        (f"{ASYNC}; rocdl.wait.asyncmark 0; gpu.barrier; {READ_LDS}", "race"),
        (f"{ASYNC}; {MARK}; rocdl.wait.asyncmark 0; {BARE}; {READ_LDS}", "clean"),
        (f"{ASYNC}; {MARK}; rocdl.wait.asyncmark 0; {READ_LDS}", "race"),
        (f"{ASYNC}; {MARK}; gpu.barrier; rocdl.wait.asyncmark 0; {READ_LDS}", "race"),
        (f"{ASYNC}; {MARK}; rocdl.wait.asyncmark 1; gpu.barrier; {READ_LDS}", "race"),
        (f"{ASYNC}; {MARK}; {copy(True, '%other')}; {MARK}; rocdl.wait.asyncmark 1; {BARE}; {READ_LDS}", "clean"),
        (f"{ASYNC}; {MARK} stages = tensor; rocdl.wait.asyncmark 0; gpu.barrier; {READ_LDS}", "race"),
        (f"{ASYNC}; amdgpu.memory_counter_wait load(0); {BARE}; {READ_LDS}", "clean"),
        (f"{ASYNC}; {READ_OWN}", "race"),
        (f"{ASYNC}; memref.store %one, %lds[%tid] : L", "race"),
        (f"{ASYNC}; {MARK}; rocdl.wait.asyncmark 0; {READ_OWN}", "clean"),
        (f'{ASYNC}; llvm.fence syncscope("agent") release; {READ_OWN}', "note"),
        (f"{READ_OWN}; {PLAIN}", "note"),
        (f"{READ_OWN}; amdgpu.memory_counter_wait ds(0); {ASYNC}", "clean"),
    ],
)
def test_copies(body, expected):
    assert verdict(outcome(f"{BASE}; {body}", "gfx950")) == expected


def add(memory, index="%c0"):
    type = SHARED_TYPE if memory == "lds" else GLOBAL
    return f"%old = memref.atomic_rmw addi %one, %{memory}[{index}] : (i32, {type}) -> i32"


KEEP = "memref.store %x, %out[%tid] : G"
WAVE = "%w = arith.divui %tid, %c64 : index; %n = arith.index_cast %w : index to i32"
GROUP = "%n = arith.index_cast %wg : index to i32"


@pytest.mark.parametrize(
    ("body", "expected"),
    [
        ("%l = arith.xori %tid, %c1 : index; memref.store %v, %lds[%tid] : L; %x = memref.load %lds[%l] : L", "clean"),
        ("memref.store %one, %lds[%c0] : L; %x = memref.load %lds[%c0] : L", "clean"),
        ("memref.store %one, %out[%c0] : G", "clean"),
        (f"{WAVE}; memref.store %n, %lds[%c0] : L", "race"),
        (f"{WAVE}; memref.store %n, %out[%c0] : G", "race"),
        ("scf.if %few {; memref.store %v, %out[%c0] : G; }", "race"),
        ("%l = gpu.lane_id; %n = arith.index_cast %l : index to i32; memref.store %n, %lds[%c0] : L", "clean"),
        (f"scf.if %few {{; memref.store %v, %lds[%c0] : L; %x = memref.load %lds[%c0] : L; {KEEP}; }}", "race"),
        ("%x = memref.load %lds[%c0] : L; memref.store %one, %lds[%c0] : L", "race"),
        ("scf.if %first {; memref.store %one, %lds[%far] : L; }; %x = memref.load %lds[%tid] : L", "race"),
        (f"{WRITE_LDS}; gpu.barrier; {WRITE_LDS}; {READ_LDS}", "clean"),
        (f"{WRITE_LDS}; gpu.barrier; {READ_LDS}; {WRITE_LDS}", "clean"),
        ("%y = memref.load %in[%far] : G; memref.store %v, %in[%tid] : G", "race"),
        (add("out"), "clean"),
        (f"memref.store %one, %lds[%c0] : L; gpu.barrier; {add('lds')}", "clean"),
        (f"scf.if %first {{; memref.store %one, %lds[%c0] : L; }}; {add('lds')}", "race"),
        (f"{add('out')}; %x = memref.load %out[%c0] : G", "race"),
        (f"{add('out')}; gpu.barrier; %x = memref.load %out[%c0] : G", "clean"),
        (f"{WRITE_LDS}; {RELEASE}; {add('out')}; {ACQUIRE}; {READ_LDS}", "race"),
        (f"{WRITE_LDS}; {add('out')}; {READ_LDS}", "race"),
        (f"{WRITE_LDS}; scf.if %first {{; {BARE}; {READ_LDS}; }}", "divergent-barrier"),
    ],
)
def test_values_lanes_and_atomics(body, expected):
    assert verdict(outcome(body)) == expected


AGENT_RELEASE, AGENT_ACQUIRE = 'llvm.fence syncscope("agent") release', 'llvm.fence syncscope("agent") acquire'
NEXT = "%next = arith.xori %gid, %c64 : index"
WRITE_OWN = "memref.store %v, %in[%gid] : G; memref.store %one, %in[%gid] : G"
BETWEEN_WORKGROUPS = [
    ("memref.store %v, %out[%gid] : G", "clean"),
    ("memref.store %v, %out[%tid] : G", "race"),
    ("memref.store %one, %out[%tid] : G", "clean"),
    (f"{GROUP}; memref.store %n, %out[%tid] : G; memref.store %one, %out[%tid] : G", "race"),
    ("memref.store %one, %out[%tid] : G; %x = memref.load %out[%tid] : G", "clean"),
    (f"%x = memref.load %out[%tid] : G; {USE}; memref.store %y, %out[%tid] : G", "race"),
    (f"{NEXT}; memref.store %v, %out[%gid] : G; gpu.barrier; %x = memref.load %out[%next] : G", "race"),
    (f"{NEXT}; %x = memref.load %out[%next] : G; gpu.barrier; memref.store %v, %out[%gid] : G", "race"),
    (f"{NEXT}; %x = memref.load %in[%next] : G; memref.store %v, %in[%gid] : G", "race"),
    ("%x = memref.load %out[%c128] : G; scf.if %few {; memref.store %v, %out[%wg] : G; }", "race"),
    (add("out"), "clean"),
    (f"{add('out')}; gpu.barrier; %x = memref.load %out[%c0] : G", "race"),
    (f"{add('out')}; %z = arith.cmpi eq, %wg, %c0 : index; scf.if %z {{; %x = memref.load %out[%c0] : G; }}", "race"),
    (f"%z = arith.cmpi eq, %wg, %c1 : index; scf.if %z {{; memref.store %one, %out[%c0] : G; }}; {add('out')}", "race"),
    (f"{NEXT}; {WRITE_OWN}; {AGENT_RELEASE}; {add('out')}; {AGENT_ACQUIRE}; %x = memref.load %in[%next] : G", "race"),
    (f"{NEXT}; {WRITE_OWN}; {RELEASE}; {add('out')}; {ACQUIRE}; %x = memref.load %in[%next] : G", "race"),
    (f"{NEXT}; {WRITE_OWN}; {AGENT_RELEASE}; {AGENT_ACQUIRE}; %x = memref.load %in[%next] : G", "race"),
]


@pytest.mark.parametrize(("body", "expected"), BETWEEN_WORKGROUPS)
def test_between_workgroups_however_they_are_batched(body, expected):
    results = [
        outcome(body, waves=1, grid=4, batch_size=size, threads=n) for size, n in ((4, 1), (1, 1), (1, 3), (3, 2))
    ]
    assert verdict(results[0]) == expected
    assert all((each.findings, each.notes) == (results[0].findings, results[0].notes) for each in results)


def test_one_array_given_twice():
    body = "%x = memref.load %in[%far] : G; memref.store %one, %out[%tid] : G"
    array = np.arange(2, 402, dtype=np.int32)
    (finding,) = outcome(body, arguments=[array[:256], array[:256]]).findings
    assert "arg1[0]" in finding.message
    assert "the same memory as arg0[0]" in finding.message
    assert verdict(outcome(body, arguments=[array[:256], array[128:384]])) == "clean"
    array += 1
    assert verdict(outcome(body, arguments=[array[128:384], array[127:383]])) == "race"


def test_only_the_workgroup_that_skips_its_wait_is_accused():
    body = f"{WRITE_LDS}; %z = arith.cmpi ne, %wg, %c2 : index; scf.if %z {{; {RELEASE}; }}; {BARE}; {READ_LDS}"
    (finding,) = outcome(body, grid=4).findings
    assert (finding.workgroup, finding.count) == (2, 128)


def test_a_race_names_both_accesses():
    (finding,) = outcome(
        f"scf.for %i = %c0 to %c3 step %c1 {{; {add('lds', '%tid')}; gpu.barrier; {READ_LDS}; }}"
    ).findings
    assert (finding.line, finding.count) == (4, 256)
    assert (
        finding.message == "wave 0 atomically updates %lds[0] at line 4 while wave 1 may still be reading it at line 6"
    )
    assert [(site.line, site.who) for site in finding.sites] == [
        (4, "workgroup (0,0,0), wave 0, lane 0, trip 1 of line 3"),
        (6, "workgroup (0,0,0), wave 1, lane 0, trip 0 of line 3"),
    ]
    assert finding.advice == "no barrier lies between the read at line 6 and the atomic at line 4"


def test_ping_pong_is_legal():
    """The second wave runs one barrier behind, and reads what the first has just written."""
    body = f"""
        scf.if %first {{; }} else {{; {BARE}; }}
        scf.for %i = %c0 to %c3 step %c1 {{
          %n = arith.index_cast %i : index to i32
          scf.if %first {{; memref.store %n, %lds[%tid] : L; }} else {{; {READ_LDS}; }}
          amdgpu.lds_barrier
          {BARE}
        }}
        scf.if %first {{; {BARE}; }}"""
    assert verdict(outcome(body)) == "clean"
    assert verdict(outcome(body.replace("amdgpu.lds_barrier", BARE))) == "race"


BARRIER = "call void @llvm.amdgcn.s.barrier()"


@pytest.mark.parametrize(
    ("target", "between", "lds", "global_memory"),
    [
        ("gfx1100", f'fence syncscope("workgroup") release\n{BARRIER}\nfence acquire', "clean", "clean"),
        ("gfx1100", f'fence syncscope("workgroup") release, !mmra !0\n{BARRIER}\nfence acquire', "clean", "race"),
        ("gfx1100", f'fence syncscope("workgroup") release, !mmra !1\n{BARRIER}\nfence acquire', "race", "clean"),
        ("gfx1100", f'fence syncscope("workgroup") release, !mmra !2\n{BARRIER}\nfence acquire', "clean", "clean"),
        ("gfx1100", f'fence syncscope("workgroup") release, !mmra !3\n{BARRIER}\nfence acquire', "clean", "race"),
        ("gfx1100", f'fence syncscope("agent-one-as") acq_rel\n{BARRIER}\nfence acquire', "race", "clean"),
        ("gfx942", f"call void @llvm.amdgcn.s.waitcnt(i32 -7937)\n{BARRIER}", "clean", "note"),
        ("gfx942", r'call void asm sideeffect "s_waitcnt vmcnt(0)\0As_barrier", ""()', "race", "clean"),
        ("gfx942", f'call void asm sideeffect "s_waitcnt lgkmcnt($0)", "n"(i32 0)\n{BARRIER}', "clean", "note"),
        ("gfx1201", f"call void @llvm.amdgcn.s.wait.dscnt(i16 0)\n{BARRIER}", "clean", "race"),
    ],
)
def test_llvm_ir(target, between, lds, global_memory):
    for mine, theirs, space, expected in (("mine", "theirs", 3, lds), ("my_out", "their_out", 1, global_memory)):
        body = (
            f"store i32 %v, ptr addrspace({space}) %{mine}\n{between}\n%x = load i32, ptr addrspace({space}) %{theirs}"
        )
        assert verdict(llvm_outcome(body, target)) == expected


def test_an_atomic_load_races_with_stores_but_not_with_loads():
    load = "%x = load atomic i32, ptr addrspace(1) %their_out monotonic, align 4"
    unrelated = "%p = getelementptr i32, ptr addrspace(1) %my_out, i32 128\nstore i32 %v, ptr addrspace(1) %p"
    assert verdict(llvm_outcome(f"%y = load i32, ptr addrspace(1) %my_out\n{load}\n{unrelated}")) == "clean"
    assert verdict(llvm_outcome(f"store i32 %v, ptr addrspace(1) %my_out\n{load}")) == "race"


def test_an_atomic_load_needs_no_acquire():
    start = f'store i32 %v, ptr addrspace(1) %my_out\nfence syncscope("workgroup") release\n{BARRIER}\n'
    load = "%x = load atomic i32, ptr addrspace(1) %their_out monotonic, align 4"
    assert verdict(llvm_outcome(start + load, "gfx1100")) == "clean"


def test_surplus_waves_are_judged_workgroup_by_workgroup():
    """The second wave reads what the first updates in place, and stores only in workgroup 1."""
    body = f"""%at = affine.apply affine_map<(g, t) -> (g * 64 + t mod 64)>(%wg, %tid)
        %x = memref.load %in[%at] : G; {USE}; scf.if %first {{; memref.store %y, %in[%at] : G; }}
        %z = arith.cmpi eq, %wg, %c1 : index; scf.if %z {{; memref.store %y, %out[%tid] : G; }}"""
    together, apart = (outcome(body, grid=3, batch_size=size) for size in (3, 1))
    assert [(each.workgroup, each.count) for each in together.findings + together.notes] == [(1, 64)]
    assert (together.findings, together.notes) == (apart.findings, apart.notes)


@pytest.mark.parametrize(("between", "expected"), [("", "race"), ("barrier", "clean")])
@pytest.mark.parametrize("is_argument", [False, True])
def test_memory_that_a_stored_pointer_leads_to(between, expected, is_argument):
    hidden, out = np.zeros(128, np.int32), np.zeros(128, np.int32)
    body = f"""%address = load i64, %a[0]; %there = inttoptr i64 %address to G; %far = xor i32 %tid, 64
        store i32 %tid, %there[%tid]; {between}; %x = load i32, {"%flags" if is_argument else "%there"}[%far]
        store i32 %x, %b[%tid]"""
    table = np.array([hidden.ctypes.data], np.uint64)
    arguments, reachable = ([table, out, hidden], []) if is_argument else ([table, out], [hidden])
    assert verdict(compact_outcome(body, *arguments, block=128, reachable=reachable)) == expected
    assert (out == np.arange(128) ^ 64).all() and (hidden == np.arange(128)).all()
