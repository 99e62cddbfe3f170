"""Inline assembly, against the machine code that LLVM's backend makes of the same IR."""

from functools import cache

import numpy as np
import pytest

import simgpu
from simgpu.frontends.amdgcn.assembly.file import AssemblyFile
from simgpu.frontends.amdgcn.loading import kernel_in
from simgpu.frontends.source import Source
from simgpu.runtime.executable import Executable
from tests.llvm.support import kernel_text, launch, machine_code, needs_llc

GFX9, RDNA = ("gfx942",), ("gfx1201",)
ALL = GFX9 + RDNA
PARAMETERS = "ptr addrspace(1) %in, ptr addrspace(1) %out, i32 %n"
LDS = "@lds = addrspace(3) global [128 x i32] poison\n"


def asm(result, text, constraints, *operands):
    lines = "\\0A".join(each.strip() for each in text.split("|"))
    return f'{result}asm sideeffect "{lines}", "{constraints}"({", ".join(operands)})\n'


def gives(text, constraints, *operands, name="r", type="i32"):
    return asm(f"%{name} = call {type} ", text, constraints, *operands)


def does(text, constraints="", *operands):
    return asm("call void ", text, constraints, *operands)


def summed(type):
    """Of the two results in `%s`."""
    return f"%s0 = extractvalue {type} %s, 0\n%s1 = extractvalue {type} %s, 1\n%r = add i32 %s0, %s1\n"


IN_LDS = "%l = getelementptr i32, ptr addrspace(3) @lds, i32 %tid\n"
# Each gives `%r` of `%x`, which differs by lane and was loaded from `%p`, and of `%n`, which does not.
CASES = {
    "operands": (ALL, gives("v_mad_u32_u24 $0, $1, $2, $3", "=v,v,s,i", "i32 %x", "i32 %n", "i32 -7")),
    "tied": (ALL, gives("v_not_b32 $0, $0|v_xor_b32 $0, $2, $0", "=&v,0,s", "i32 %x", "i32 %n")),
    "scalars": (ALL, gives("s_lshl_b32 $0, $1, 3|s_mul_i32 $0, $0, $1", "=&s,r,~{scc}", "i32 %n")),
    "escapes": (
        ALL,
        gives(
            "a$$b = ${2:n} ${:comment} $$|v_mul_u32_u24 $0, a$$b + 2 * ${2:c}, $(${1:r}$)", "=v,v,n", "i32 %x", "i32 9"
        ),
    ),
    "a float as an immediate": (ALL, gives("v_xor_b32 $0, $2, $1", "=v,v,A", "i32 %x", "float 2.0")),
    "two results": (
        ALL,
        gives(
            "v_lshrrev_b32 $0, 9, $2|s_not_b32 $1, $3",
            "=v,=s,v,s,~{scc}",
            "i32 %x",
            "i32 %n",
            name="s",
            type="{i32, i32}",
        )
        + summed("{i32, i32}"),
    ),
    "physical registers": (
        ALL,
        "%w = zext i32 %x to i64\n"
        + gives("v_lshlrev_b64 v[0:1], 13, v[4:5]|v_xor_b32 $0, v0, v1", "={v9},{v[4:5]},~{v[0:1]}", "i64 %w"),
    ),
    "temporaries that a macro spells": (
        ALL,
        gives(
            ".irp i, 0, 1|v_lshrrev_b32 v[\\5Ci], \\5Ci + 1, $1|.endr|v_add3_u32 $0, v0, v1, $1",
            "=v,v,~{v0},~{v1}",
            "i32 %x",
        ),
    ),
    "wide": (
        ALL,
        "%d = uitofp i32 %x to double\n"
        + gives("v_fma_f64 $0, $1, $1, $1", "=v,v", "double %d", name="e", type="double")
        + "%b = bitcast double %e to i64\n%r = trunc i64 %b to i32\n",
    ),
    "halves": (
        ALL,
        "%h = trunc i32 %x to i16\n"
        + gives("v_mul_lo_u16 $0, $1, $1", "=v,v", "i16 %h", name="m", type="i16")
        + "%r = sext i16 %m to i32\n",
    ),
    "vectors": (
        ALL,
        "%v = bitcast i32 %x to <2 x i16>\n"
        + gives(
            "v_pk_add_u16 $0, $1, $1 op_sel:[1,0] op_sel_hi:[0,1]", "=v,v", "<2 x i16> %v", name="m", type="<2 x i16>"
        )
        + "%r = bitcast <2 x i16> %m to i32\n",
    ),
    "accumulators": (
        GFX9,
        gives("v_accvgpr_write_b32 $0, $1", "=a,v", "i32 %x", name="a")
        + gives("v_accvgpr_read_b32 $0, $1", "=v,a", "i32 %a"),
    ),
    "a mask as a number": (
        GFX9,
        gives("v_cmp_lt_i32 $0, $1, 0", "=s,v", "i32 %x", name="m", type="i64")
        + gives("s_bcnt1_i32_b64 $0, $1", "=s,s,~{scc}", "i64 %m"),
    ),
    "a carry": (GFX9, gives("v_add_co_u32 $0, vcc, $1, $1|v_addc_co_u32 $0, vcc, 0, $0, vcc", "=v,v,~{vcc}", "i32 %x")),
    "some lanes": (
        GFX9,
        gives(
            "s_mov_b64 s[20:21], exec|v_cmpx_gt_i32 vcc, 0, $0|v_not_b32 $0, $0|s_mov_b64 exec, s[20:21]",
            "=v,0,~{vcc},~{s[20:21]}",
            "i32 %x",
        ),
    ),
    "a loop of the wave's": (
        ALL,
        gives(
            "v_readfirstlane_b32 s20, $0|s_and_b32 s20, s20, 7|again${:uid}:|v_mad_u32_u24 $0, $0, 3, s20|"
            "s_sub_u32 s20, s20, 1|s_cbranch_scc0 again${:uid}",
            "=v,0,~{s20},~{scc}",
            "i32 %x",
        ),
    ),
    "a loop of each lane's": (
        GFX9,
        gives(
            "s_mov_b64 s[20:21], exec|s_mov_b32 s22, 0|1: v_lshrrev_b32 $0, 3, $0|s_add_u32 s22, s22, 1|"
            "v_cmpx_lt_u32 vcc, 9, $0|s_cbranch_execnz 1b|s_mov_b64 exec, s[20:21]|v_lshl_or_b32 $0, s22, 8, $0",
            "=v,0,~{s[20:22]},~{scc},~{vcc}",
            "i32 %x",
        ),
    ),
    "global memory": (
        GFX9,
        gives("global_load_dword $0, $1, off offset:4|s_waitcnt vmcnt(0)", "=v,v", "ptr addrspace(1) %p"),
    ),
    "a scalar load": (GFX9, gives("s_load_dword $0, $1, 8|s_waitcnt lgkmcnt(0)", "=s,s", "ptr addrspace(1) %in")),
    "a buffer descriptor": (
        GFX9,
        "%d = call ptr addrspace(8) @llvm.amdgcn.make.buffer.rsrc.p8.p1"
        "(ptr addrspace(1) %in, i16 0, i64 200, i32 131072)\n"
        "%o = shl i32 %tid, 2\n"
        + gives("buffer_load_dword $0, $1, $2, 0 offen|s_waitcnt vmcnt(0)", "=v,v,s", "i32 %o", "ptr addrspace(8) %d"),
    ),
    "lds": (
        GFX9,
        IN_LDS
        + "store i32 %x, ptr addrspace(3) %l\n"
        + gives(
            "ds_read_u16 $0, $1 offset:$2|s_waitcnt lgkmcnt(0)", "=v,v,n,~{memory}", "ptr addrspace(3) %l", "i32 2"
        ),
    ),
    "lds by number": (
        GFX9,
        IN_LDS
        + "%o = shl i32 %tid, 2\n"
        + does("ds_write_b32 $0, $1|s_waitcnt lgkmcnt(0)", "v,v,~{memory}", "i32 %o", "i32 %x")
        + "%r = load i32, ptr addrspace(3) %l\n",
    ),
    "m0 from one statement to the next": (
        GFX9,
        IN_LDS + "%w = and i32 %tid, -64\n%u = call i32 @llvm.amdgcn.readfirstlane.i32(i32 %w)\n"
        "%base = getelementptr i32, ptr addrspace(3) @lds, i32 %u\n"
        + does("s_mov_b32 m0, $0|s_nop 0", "s,~{memory}", "ptr addrspace(3) %base")
        + does("global_load_lds_dword $0, off offset:0|s_waitcnt vmcnt(0)", "v,~{memory}", "ptr addrspace(1) %p")
        + "%r = load i32, ptr addrspace(3) %l\n",
    ),
}


def kernel(name, body):
    """In `some`, only two of every three lanes get to the assembly, and never a wave's first."""
    return f"""define amdgpu_kernel void @"{name}"({PARAMETERS}) "amdgpu-flat-work-group-size"="1,128" {{
  %tid = call i32 @llvm.amdgcn.workitem.id.x()
  %p = getelementptr i32, ptr addrspace(1) %in, i32 %tid
  %x = load i32, ptr addrspace(1) %p
  %lane = and i32 %tid, 31
  %third = urem i32 %lane, %n
  %runs = icmp ne i32 %third, 0
  %all = icmp sgt i32 %n, 3
  %goes = or i1 %runs, %all
  br i1 %goes, label %body, label %end
body:
  {body}
  %q = getelementptr i32, ptr addrspace(1) %out, i32 %tid
  store i32 %r, ptr addrspace(1) %q
  br label %end
end:
  ret void
}}
"""


@cache
def both_forms(target):
    text = LDS + "".join(kernel(f"k{n}", body) for n, (targets, body) in enumerate(CASES.values()) if target in targets)
    return text, AssemblyFile(Source(None, machine_code(text, target)))


@needs_llc
@pytest.mark.parametrize(("case", "target"), [(case, each) for case, (targets, _) in CASES.items() for each in targets])
def test_it_gives_what_the_backends_code_gives(case, target):
    words = np.random.default_rng(1).integers(0, 2**32, 129, np.uint32) >> np.arange(129, dtype=np.uint32) // 64 * 7
    (text, module), entry = both_forms(target), f"k{list(CASES).index(case)}"
    ir, code = (
        simgpu.parse(text, target=target, entry=entry),
        simgpu.Kernel(Executable(kernel_in([module], entry, None))),
    )
    for n in (3, 5):
        ours, theirs = np.zeros((2, 128), np.uint32)
        run = ir.launch(words, ours, n, grid=1, block=128)
        code.launch(words, theirs, n, grid=1, block=128)
        assert ours.any() and ours.tolist() == theirs.tolist()
        assert [note for note in run.notes if note.kind not in ("unwritten", "hazard")] == []


def run(body, block=64, rest="", target="gfx942"):
    """The body starts on line 3. Gives `%r` by thread, and the run."""
    out = np.zeros(block, np.uint32)
    store = "%q = getelementptr i32, ptr addrspace(1) %out, i32 %tid\nstore i32 %r, ptr addrspace(1) %q"
    outcome = launch("ptr addrspace(1) %out", body + store, out, block=block, rest=rest, target=target)
    return out.tolist(), outcome


@pytest.mark.parametrize("target", ["gfx942", "gfx1201"])
def test_an_i1_in_a_scalar_register_is_a_lane_mask(target):
    body = gives("v_cmp_gt_u32 $0, 5, $1", "=s,v", "i32 %tid", name="c", type="i1")
    body += "%d = xor i1 %c, true\n" + gives("v_cndmask_b32 $0, 7, 9, $1", "=v,s", "i1 %d")
    assert run(body, 40, target=target)[0] == [7] * 5 + [9] * 35


def test_mlir_has_it_too():
    text = """func.func @f(%a: f32, %b: i32) -> (f32, i32) {
      %s = llvm.inline_asm "v_mul_f32 $0, $2, $2\\0Av_bfrev_b32 $1, $3", "=&v,=v,v,v" %a, %b
        : (f32, i32) -> !llvm.struct<(f32, i32)>
      %x = llvm.extractvalue %s[0] : !llvm.struct<(f32, i32)>
      %y = llvm.extractvalue %s[1] : !llvm.struct<(f32, i32)>
      return %x, %y : f32, i32
    }"""
    results = simgpu.parse(text, target="gfx942").launch(3.0, 1 << 30).results
    assert [each.tolist() for each in results] == [[9.0], [2]]


@pytest.mark.parametrize(("attribute", "expected"), [("", 2), ('"denormal-fp-math-f32"="preserve-sign"', 0)])
def test_it_runs_in_the_kernels_mode(attribute, expected):
    body = gives("v_add_f32 $0, $1, $1", "=v,v", "i32 1") + "store i32 %r, ptr addrspace(1) %out"
    out, text = np.ones(1, np.uint32), kernel_text("ptr addrspace(1) %out", body).replace(") {", f") {attribute} {{", 1)
    simgpu.parse(text, target="gfx942").launch(out, block=1)
    assert out[0] == expected


def test_a_mode_holds_within_the_statement_that_sets_it():
    flush, keep = (f"s_setreg_imm32_b32 hwreg(HW_REG_MODE, 4, 2), {bits}" for bits in (0, 3))
    body = gives(f"{flush}|v_add_f32 $0, 1, 1|{keep}", "=v", name="a") + gives("v_add_f32 $0, 4, $1", "=v,v", "i32 %a")
    assert run(body, 1)[0] == [4]


def test_registers_that_a_statement_leaves_are_assumed_to_stay():
    body = does("v_cmp_gt_u32 vcc, 2, $0|v_mov_b32 v0, 8", "v,~{vcc},~{v0}", "i32 %tid") + does("s_barrier")
    values, outcome = run(body + gives("v_cndmask_b32 $0, $1, v0, vcc", "=v,v", "i32 %tid"), 4)
    assert values == [8, 8, 2, 3]
    assert [(each.line, each.level) for each in outcome.fidelity] == [(5, "assumed")]
    assert [(each.line, "the compiler may use v0 in between" in each.message) for each in outcome.notes] == [(5, True)]


@pytest.mark.parametrize(
    ("body", "remark"),
    [
        (
            gives("v_mov_b32 v0, 3|v_add_u32 $0, v0, $1", "=v,v", "i32 %tid"),
            "it writes v0, which is not among its clobbers",
        ),
        (gives("v_add_co_u32 $0, vcc, 3, $1", "=v,v", "i32 %tid"), "it writes vcc, which is not among its clobbers"),
        (gives("v_add_u32 $1, 3, $1|v_mov_b32 $0, $1", "=v,v", "i32 %tid"), "it writes $1, which is only an input"),
        (gives("v_mov_b32 $0, 3|v_add_u32 $0, $0, $1", "=v,v", "i32 %tid"), "make $0 an early clobber"),
        (
            gives("v_and_b32 $0, 0, v7|v_add3_u32 $0, $0, 3, $1", "=&v,v", "i32 %tid"),
            "it reads v7, which is no operand",
        ),
    ],
)
def test_what_the_constraints_do_not_say_is_noted(body, remark):
    values, outcome = run(body, 2)
    (note,) = outcome.notes
    assert (values, note.kind, note.line) == ([3, 4], "inline-assembly", 3) and remark in note.message


@pytest.mark.parametrize(
    ("body", "kind", "words"),
    [
        (gives("", "=v"), "uninitialized", "nothing has been written to operand $0"),
        (gives("v_mov_b32 $0, v7", "=v"), "uninitialized", "nothing has been written to v7"),
        (gives("v_mov_b32 $0, $1", "=v,v", "i16 1"), "uninitialized", "operand $1 does not fill its register"),
        (
            gives("global_load_dword $0, $1, off offset:256|s_waitcnt vmcnt(0)", "=v,v", "ptr addrspace(1) %out"),
            "out-of-bounds",
            "arg0[64]",
        ),
    ],
)
def test_the_checks_see_into_it(body, kind, words):
    with pytest.raises(simgpu.KernelFault) as fault:
        run(body)
    assert any(each.kind == kind and words in each.message for each in fault.value.findings)


@pytest.mark.parametrize(("wait", "races"), [("s_waitcnt lgkmcnt(0)|", False), ("", True)])
def test_its_accesses_need_their_waits(wait, races):
    body = IN_LDS + does(f"ds_write_b32 $0, $1|{wait}s_barrier", "v,v,~{memory}", "ptr addrspace(3) %l", "i32 %tid")
    body += "%o = xor i32 %tid, 64\n%m = getelementptr i32, ptr addrspace(3) @lds, i32 %o\n"
    body += "%r = load i32, ptr addrspace(3) %m\n"
    if races:
        with pytest.raises(simgpu.KernelFault, match="race"):
            run(body, 128, LDS)
    else:
        assert run(body, 128, LDS)[0] == [each ^ 64 for each in range(128)]


@pytest.mark.parametrize(
    ("body", "cause"),
    [
        (does("v_cmpx_gt_u32 vcc, 2, $0", "v,~{vcc}", "i32 %tid"), "it leaves EXEC changed"),
        (does("s_setvskip 1, 0"), "it leaves EXEC changed"),
        (does("s_mov_b64 exec, -1"), "s_mov_b64: it turns on lanes that are not running"),
        (does("s_setreg_imm32_b32 hwreg(HW_REG_MODE, 0, 2), 1"), "it leaves MODE changed"),
        (
            does("s_mov_b32 m0, 0") + "br label %b\nb:\n" + gives("s_mov_b32 $0, m0", "=s", name="m"),
            "keeping m0 .* across a branch",
        ),
        (does("s_mov_b32 s0, ttmp9", "~{s0}"), "only the backend knows what ttmp9 holds"),
        (does("s_getpc_b64 s[0:1]"), "s_getpc_b64 needs the address of the code"),
        (does("ds_write_b32 $0, $0", "v", "i32 0"), "its LDS address comes from no variable"),
        (does("; $0", "s", "i32 %tid"), r"operand \$0 is for a scalar register, but it differs by lane"),
        (does("; $0", "n", "i32 %tid"), r"operand \$0 must be a constant"),
        (does("; $0", "m", "i32 %tid"), "the constraint 'm' is not modelled"),
        (does("; $0", "{v}", "i32 %tid"), "names no register"),
        (does("; $0", "3", "i32 %tid"), "must tie an input to an output"),
        (does("; $1", "v", "i32 %tid"), r"\$1 in its text is no operand"),
        (does("; ${0:n}", "v", "i32 %tid"), "a modifier that the operand does not take"),
        (does("s_branch elsewhere"), "elsewhere"),
        (does("s_nop 0|v_mov_b33 v0, 0"), "did you mean v_mov_b32.*in `v_mov_b33 v0, 0`"),
    ],
)
def test_what_is_not_modelled_is_refused_by_name(body, cause):
    with pytest.raises(simgpu.InputError, match=cause) as refusal:
        launch("", body, block=4)
    assert refusal.value.line == 2 + body.count("\n")


def test_a_matrix_instruction_is_the_intrinsics():
    body = "%x = uitofp i32 %tid to float\n"
    body += gives("v_mfma_f32_16x16x4_f32 $0, $1, $1, 0", "=&a,v", "float %x", name="d", type="<4 x float>")
    last = "%e = extractelement <4 x float> %d, i32 3\n%r = fptoui float %e to i32\n"
    intrinsic = "%x = uitofp i32 %tid to float\n%d = call <4 x float> @llvm.amdgcn.mfma.f32.16x16x4f32"
    intrinsic += "(float %x, float %x, <4 x float> zeroinitializer, i32 0, i32 0, i32 0)\n"
    assert run(body + last)[0] == run(intrinsic + last)[0] != [0] * 64


def test_one_workgroup_may_wait_in_it_for_another():
    flag = "ptr addrspace(1) %flag"
    publish = "s_waitcnt vmcnt(0)|buffer_wbl2 sc1|s_waitcnt vmcnt(0)|global_store_dword $0, $1, off sc1"
    wait = "1: global_load_dword $0, $1, off sc1|s_waitcnt vmcnt(0)|v_cmp_eq_u32 vcc, 0, $0|s_cbranch_vccnz 1b"
    body = f"""%group = call i32 @llvm.amdgcn.workgroup.id.x()
        %first = icmp eq i32 %group, 0
        br i1 %first, label %take, label %give
        give:
        store i32 7, ptr addrspace(1) %data
        {does(publish, "v,v,~{memory}", flag, "i32 1")}
        ret void
        take:
        {gives(wait + "|buffer_inv sc1", "=&v,v,~{vcc},~{memory}", flag)}
        %x = load i32, ptr addrspace(1) %data
        store i32 %x, ptr addrspace(1) %out"""
    data, flags, out = (np.zeros(1, np.int32) for _ in range(3))
    outcome = launch(f"ptr addrspace(1) %data, {flag}, ptr addrspace(1) %out", body, data, flags, out, grid=2)
    assert out[0] == 7 and outcome.notes == []
