"""Bisecting down to machine code, which LLVM's backend makes, and in which bugs are planted."""

import json
import re

import pytest

from simgpu.machine.targets import find_target
from simgpu.verify.iree import pass_log
from tests.amdgcn.kernels import object_code
from tests.support import SHARED, simgpu_command
from tests.sweep.planted import last_stage
from tests.sweep.planted.kernels import assembly_of, transpose
from tests.verify.logs import bisected, log_of

LAUNCH = "--grid", 2, "--block", 128, "--arg", "256xf32=random", "--arg", "256xf32=zeros", "--arg", 3
KERNEL = """@tile = internal addrspace(3) global [128 x float] poison
define amdgpu_kernel void @k(ptr addrspace(1) %in, ptr addrspace(1) %out, float %scale) {
  %t = call i32 @llvm.amdgcn.workitem.id.x()
  %g = call i32 @llvm.amdgcn.workgroup.id.x()
  %first = shl i32 %g, 7
  %i = add i32 %first, %t
  %from = getelementptr float, ptr addrspace(1) %in, i32 %i
  %to = getelementptr float, ptr addrspace(1) %out, i32 %i
  %x = load float, ptr addrspace(1) %from
  BODY
  store float %y, ptr addrspace(1) %to
  ret void
}"""
EXCHANGE = """%scaled = fmul float %x, %scale
  %own = getelementptr float, ptr addrspace(3) @tile, i32 %t
  store float %scaled, ptr addrspace(3) %own
  fence syncscope("workgroup") release
  call void @llvm.amdgcn.s.barrier()
  fence syncscope("workgroup") acquire
  %u = xor i32 %t, 65
  %other = getelementptr float, ptr addrspace(3) @tile, i32 %u
  %z = load float, ptr addrspace(3) %other
  %product = fmul contract float %z, %z
  %sum = fadd contract float %product, 1.5
  %quotient = fdiv float %sum, %x
  %y = fsub float %quotient, %x"""


def report_of(folder, files, *options):
    for name, contents in files.items():
        (folder / name).write_bytes(contents if isinstance(contents, bytes) else contents.encode())
    outcome = simgpu_command("bisect", *(folder / name for name in files), *(options or LAUNCH), "--json")
    return outcome.status, json.loads(outcome.out)


def with_bug(text, pattern, replacement):
    """The text, and the line that was changed."""
    found = list(re.finditer(pattern, text))[-1]
    return text[: found.start()] + found.expand(replacement) + text[found.end() :], text.count(
        "\n", 0, found.start()
    ) + 1


@pytest.mark.parametrize(
    "body",
    [
        EXCHANGE,
        "%p = fmul contract float %x, %x\n %y = fsub contract float %p, 1.0",
        "%a = fadd fast float %x, 1000.0\n %y = fadd fast float %a, -999.0",
    ],
    ids=["exchange", "fusion", "reassociation"],
)
def test_what_the_backend_may_do_is_no_fault(tmp_path, body):
    ir = KERNEL.replace("BODY", body)
    status, report = report_of(tmp_path, {"k.ll": ir, "k.s": assembly_of(ir), "k.o": object_code(ir)})
    assert (status, report["backend_at_fault"]) == (0, False), report["summary"]
    assert [row["verdict"] for row in report["stages"]] == ["right"] * 3
    assert report["stages"][1]["rounding_changed"]


def test_frozen_poison_may_be_anything(tmp_path):
    ir = KERNEL.replace("BODY", "%y = freeze float poison")
    assert report_of(tmp_path, {"k.ll": ir, "k.s": assembly_of(KERNEL.replace("BODY", "%y = fneg float %x"))})[0] == 0


@pytest.mark.parametrize(
    ("pattern", "replacement"),
    [
        ("v_mul_f32_e32 (v\\d+, s)", r"v_add_f32_e32 \1"),  # before LDS, the fusion and the division
        ("0x3fc00000", "0x3fc10000"),
        ("v_sub_f32", "v_add_f32"),
        (r"(v_xor_b32\w* v\d+), (\w+)", r"\1, 0x44"),
    ],
)
def test_a_wrong_instruction_is_named(tmp_path, pattern, replacement):
    ir = KERNEL.replace("BODY", EXCHANGE)
    wrong, line = with_bug(assembly_of(ir), pattern, replacement)
    status, report = report_of(tmp_path, {"k.ll": ir, "k.s": wrong})
    assert (status, report["backend_at_fault"]) == (1, True)
    assert report["summary"].startswith("The backend is at fault")
    assert report["stages"][-1]["instruction"]["line"] == line, report["stages"][-1]["instruction"]


@pytest.mark.parametrize(
    ("pattern", "replacement", "cure"),
    [
        (r"(v_lshl_add_u32 v1), v1, 2", r"\1, v6, 2", "reads v1 in place"),  # into LDS; the right one is left unused
        (r"(v_mul_u32_u24_e32 v\d+), 48", r"\1, 64", "takes 48 in place of 64"),
        (r"(v_lshl_add_u32 v\d+, s\d+), 8", r"\1, 9", "takes 8 in place of 9"),
        (r"v_or_b32_e32", "v_and_b32_e32", "in place of `and`"),
        (r"(global_load_dword .*off)", r"\1 offset:16", "takes 0 in place of 16"),
    ],
)
def test_a_wrong_part_of_an_address_is_named_with_its_cure(tmp_path, pattern, replacement, cure):
    subject = transpose("gfx942")
    wrong, line = with_bug(subject.assembly, pattern, replacement)
    instruction = last_stage(subject, wrong, tmp_path).instruction
    assert (instruction.line, cure in instruction.reason) == (line, True), instruction


@pytest.mark.parametrize("compared", ["%x, 0.25", "%id, %scale"], ids=["as it runs", "before it starts"])
def test_an_inverted_comparison_is_named_but_not_as_certain(tmp_path, compared):
    body = f"""%id = uitofp i32 %t to float
      %low = fcmp olt float {compared}
      %a = fmul float %x, %scale
      %b = select i1 %low, float %a, float %x
      %y = fadd float %b, 1.0"""
    ir = KERNEL.replace("BODY", body)
    wrong, line = with_bug(assembly_of(ir), "v_cmp_gt_f32", "v_cmp_le_f32")
    assert report_of(tmp_path, {"k.ll": ir, "k.s": wrong})[1]["stages"][-1]["instruction"]["line"] == line
    out = simgpu_command("bisect", tmp_path / "k.ll", tmp_path / "k.s", *LAUNCH).out
    assert f"The first instruction that matters seems to be at line {line} " in out


def test_one_wrong_rounding_is_a_fault_where_the_ir_fixes_every_bit(tmp_path):
    ir = KERNEL.replace("BODY", "%y = fadd float %x, %scale")
    wrong = assembly_of(ir).replace(".amdhsa_float_round_mode_32 0", ".amdhsa_float_round_mode_32 3")
    status, report = report_of(tmp_path, {"k.ll": ir, "k.s": wrong})
    assert status == 1
    assert report["stages"][-1]["instruction"]["text"].startswith("v_add_f32")
    assert report["stages"][-1]["instruction"]["feeding"][-1][1].startswith("global_load_dword")


def test_a_lost_barrier_and_a_lost_store(tmp_path):
    ir = KERNEL.replace("BODY", EXCHANGE)
    _, report = report_of(tmp_path, {"k.ll": ir, "k.s": assembly_of(ir).replace("s_barrier", "")})
    assert report["backend_at_fault"]
    assert report["stages"][-1]["instruction"]["text"].startswith("ds_")
    _, report = report_of(tmp_path, {"k.ll": ir, "k.s": assembly_of(ir).replace("global_store", ";")})
    assert report["stages"][-1]["instruction"]["reason"].startswith("No instruction writes arg1[0]")


def test_the_backend_is_not_blamed_for_its_ir(tmp_path):
    right = KERNEL.replace("BODY", EXCHANGE)
    for wrong in (right.replace("fsub", "fadd"), right.replace("call void @llvm.amdgcn.s.barrier()", "")):
        status, report = report_of(tmp_path, {"a.ll": right, "b.ll": wrong, "b.s": assembly_of(wrong)})
        assert (status, report["backend_at_fault"], report["first_bad_pass"]) == (1, False, str(tmp_path / "b.ll"))
    status, report = report_of(tmp_path, {"b.ll": wrong, "b.s": assembly_of(wrong)})
    assert (status, report["backend_at_fault"]) == (1, False)
    assert [row["verdict"] for row in report["stages"]] == ["fault", "fault"]


def test_machine_code_that_cannot_be_run_gives_no_verdict(tmp_path):
    ir = KERNEL.replace("BODY", EXCHANGE)
    status, report = report_of(tmp_path, {"k.ll": ir, "k.s": assembly_of(ir).replace("s_barrier", "s_rfe_b64 s[0:1]")})
    assert (status, report["verdict"]) == (2, "not run")


def test_a_folder_as_triton_leaves_it(tmp_path):
    ir = KERNEL.replace("BODY", EXCHANGE).replace("%scale)", "%scale, ptr addrspace(1) %a, ptr addrspace(1) %b)")
    for name in ("k", "other"):
        (folder := tmp_path / name.upper()).mkdir()
        own = ir.replace("@k", f"@{name}")
        (folder / f"{name}.llir").write_text(own)
        (folder / f"{name}.amdgcn").write_text(assembly_of(own).replace("v_sub_f32", "v_add_f32"))
    assert "several kernels" in simgpu_command("bisect", tmp_path, *LAUNCH).err
    for chosen in ([tmp_path / "K"], [tmp_path, "--entry", "k"]):
        outcome = simgpu_command("bisect", *chosen, *LAUNCH)
        assert outcome.status == 1, outcome.err
        assert re.search(r"The backend is at fault: k is right in \S+k.llir, but is wrong in \S+k.amdgcn", outcome.out)


def test_a_log_with_the_assembly_that_triton_prints(tmp_path):
    function = """llvm.func @k(%out: !llvm.ptr<1>) attributes {rocdl.kernel} {
      %n = llvm.mlir.constant(41 : i32) : i32
      %id = rocdl.workitem.id.x : i32
      llvm.store %n, %out : i32, !llvm.ptr<1>
      llvm.return\n}"""
    ir = "define amdgpu_kernel void @k(ptr addrspace(1) %out) { store i32 42, ptr addrspace(1) %out ret void }"
    early = "tt.func @k(%out: !tt.ptr<i32>) {\n  tt.call @inlined() : () -> ()\n}\ntt.func @inlined() {\n  tt.return\n}"
    log = log_of(early=early, first=function, second=function) + f"// -----// AMDGCN Dump //----- //\n{assembly_of(ir)}"
    status, report = bisected(tmp_path, log, "--target", "gfx942", "--grid", 1, "--block", 1, "--arg", "1xi32=zeros")
    assert (status, report["backend_at_fault"]) == (1, True)
    assert log.split("\n")[report["stages"][-1]["instruction"]["line"] - 1].strip().startswith("global_store")


def test_a_log_with_the_code_object_that_iree_prints(tmp_path):
    source = """func.func @f(%a: tensor<64xi32>) -> tensor<64xi32> {
      %c = arith.constant dense<305419896> : tensor<64xi32>
      %r = arith.xori %a, %c : tensor<64xi32>
      return %r : tensor<64xi32>\n}"""
    passes = "iree-hal-materialize-interfaces,iree-hal-translate-all-executables,iree-hal-serialize-all-executables"
    flags = "--compile-to=hal", "--mlir-print-ir-after-all=false", f"--mlir-print-ir-after={passes}"
    log = pass_log(source, find_target("gfx942"), flags)
    status, report = bisected(tmp_path, log)
    assert (status, report["stages"][-1]["pass"]) == (0, "machine code")
    status, report = bisected(tmp_path, log.replace("78563412", "79563412"))
    assert (status, report["backend_at_fault"]) == (1, True)
    assert report["stages"][-1]["instruction"]["text"].startswith("v_xor_b32")


@pytest.mark.conformance
def test_a_wait_that_llvm_drops():
    files = [SHARED / f"reproducers/reports/backend-source.a.{suffix}" for suffix in ("ll", "s")]
    outcome = simgpu_command("bisect", *files, "--grid", 1, "--block", 128, "--arg", "128xi32=zeros", "--arg", 4)
    assert outcome.status == 1
    assert "The backend is at fault" in outcome.out
