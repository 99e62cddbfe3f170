"""What is known of a kernel comes from its parsed form. Comments, strings and layout change nothing."""

import numpy as np
import pytest

import simgpu
from simgpu.frontends.mlir.logs import Log
from simgpu.frontends.source import Source
from simgpu.ir.dumps import split_dumps
from simgpu.ir.llvm import read_llvm
from tests.llvm.support import kernel_text
from tests.support import ROOT

_READS_63 = "%x = call i32 @llvm.amdgcn.readlane.i32(i32 %tid, i32 63)"
_SETTING = "@__oclc_wavefrontsize64 = constant i8 {}"
_IREE = "; To reproduce the .optimized.ll from the .linked.ll, run:\n; opt -S -mcpu=gfx1100 --passes=verify\n"
_WAVE = "%w = call i32 @llvm.amdgcn.wavefrontsize()\nstore i32 %w, ptr %out"


def wave_of(body="", rest="", before="", target="gfx1100", **options):
    """The size that the kernel sees, and what the run says that it assumed."""
    kernel = simgpu.parse(before + kernel_text("ptr %out", f"{_WAVE}\n{body}", rest), target=target)
    run = kernel.launch(out := np.zeros(1, np.int32), block=64, **options)
    return out[0], [record.operation for record in run.fidelity if record.level == "assumed"]


def test_comments_and_strings_do_not_change_the_wave_size():
    assert wave_of(f"; {_READS_63}") == wave_of(rest=f"; {_SETTING.format(1)}") == (32, [])
    assert wave_of(f"/*\n{_READS_63}\n*/", f'!0 = !{{!"{_READS_63}"}}') == (32, [])


def test_a_wave_size_that_is_not_stated_is_reported_as_assumed():
    assert wave_of(_READS_63) == (64, ["wave size 64"])
    assert wave_of(before=_IREE, target=None) == (32, ["wave size 32"])
    assert wave_of(_READS_63, wave=64) == wave_of(_READS_63, target="gfx942") == (64, [])
    assert wave_of(rest=_SETTING.format(1)) == (64, [])
    assert wave_of(rest=_SETTING.format(0), before=_IREE) == (32, [])


def test_so_is_that_of_an_iree_release_that_writes_no_comment():
    text = kernel_text("", "").replace("@kernel", "@main_dispatch_0_matmul")
    assert [each.operation for each in simgpu.parse(text, target="gfx1100").launch(block=1).fidelity] == [
        "wave size 32"
    ]


def test_a_comment_names_no_target():
    with pytest.raises(simgpu.InputError, match="names no target"):
        wave_of(rest="; opt -S -mcpu=gfx1100 was tried", target=None)


@pytest.mark.parametrize(
    ("rest", "block"),
    [
        ('!0 = distinct !DICompileUnit(language: DW_LANG_C, producer: "triton")', (128, 1, 1)),
        ('!0 = distinct !DICompileUnit(producer: "clang") ; not producer: "triton"', None),
    ],
)
def test_triton_is_known_by_its_debug_information(rest, block):
    text = kernel_text("", "", rest).replace(") {", ') "amdgpu-flat-work-group-size"="1,128" {')
    assert read_llvm(text).body.ops[0].attributes.get("gpu.known_block_size") == block


def test_a_comment_adds_nothing_to_metadata():
    text = kernel_text("", "", "!0 = !{i32 64, i32 1, i32 1} ; was i32 32").replace(
        ") {", ") !reqd_work_group_size !0 {"
    )
    assert read_llvm(text).body.ops[0].attributes["reqd_work_group_size"] == (64, 1, 1)


def test_a_string_keeps_what_looks_like_a_debug_location_or_a_comment():
    words = "a, !dbg !7 ; /* b */"
    rest = f'@text = addrspace(4) constant [{len(words)} x i8] c"{words}"'
    body = f"call void @llvm.memcpy.p0.p4.i64(ptr %out, ptr addrspace(4) @text, i64 {len(words)}, i1 false), !dbg !3"
    simgpu.parse(kernel_text("ptr %out", body, rest), target="gfx942").launch(
        out := np.zeros(len(words), np.uint8), block=1
    )
    assert out.tobytes().decode() == words


@pytest.mark.parametrize(
    "text",
    [
        "define amdgpu_kernel void @k(ptr %p) {\nstore i32 7, ptr %p\nret void }",
        "define amdgpu_kernel void @k(ptr %p) { entry: store i32 7, ptr %p\nret void } ; the end }",
        "define amdgpu_kernel void @k(\n  ptr %p ; where (\n) #0\n{\n"
        "store i32 7, ptr %p\nret void\n}\nattributes #0 = {\n}",
        "define { i32 } @f(i32 %x, i32 %y) { ret { i32 } { i32 7 } }\ndefine amdgpu_kernel void @k(ptr %p) {\n"
        "%s = call { i32 } @f(i32 1,\n i32 2)\nstore { i32 } %s, ptr %p\nret void}",
        "define amdgpu_kernel void @k(ptr %p) {\nswitch i32 1, label %a [ ; [sic]\ni32 1, label %b ]\na: ret void\n"
        "b: store i32 7, ptr %p\nret void\n}",
        "define amdgpu_kernel void @k(ptr %p) { %a = tail call i32 @llvm.smax.i32(i32 7, i32 1) br label %b b: "
        'call void asm "; a ret ", ""() store i32 %a, ptr %p ret void }',
    ],
    ids=range(6),
)
def test_llvm_ir_may_be_laid_out_by_hand(text):
    simgpu.parse(text, target="gfx942").launch(out := np.zeros(1, np.int32))
    assert out[0] == 7


def log_of(*dumps):
    text = "".join(
        f"// -----// IR Dump After Pass{at} (pass{at}) //----- //\n{dump}\n" for at, dump in enumerate(dumps)
    )
    return Log(Source(None, text), split_dumps(text))


def function(name, body=""):
    return f"func.func @{name}() {{ // {{\n  {body}\n  return\n}}"


def test_a_log_names_its_target_in_an_attribute():
    remark = function("f", '// was #rocdl.target<chip = "gfx90a">')
    stated = 'gpu.module @m [#rocdl.target<chip = "gfx942">] {\n}'
    assert log_of(remark, 'building with arch = "gfx908"\n' + stated).target.name == "gfx942"
    with pytest.raises(simgpu.InputError, match="names no target"):
        _ = log_of(remark, remark).target


def test_a_comment_makes_no_dispatch_and_no_call():
    log = log_of(function("f", "// no hal.interface.binding.subspan, and no call of @g"), function("g"))
    assert log.dispatches == [] and log.kernels() == ["f", "g"]


def test_a_quoted_header_starts_no_dump():
    text = function("f") + "\n// CHECK: // -----// IR Dump After CSE (cse) //----- //\n"
    assert simgpu.parse(text, target="gfx942").launch().results == []


def test_compile_tells_text_from_a_path(tmp_path):
    text = (ROOT / "examples/linear_layer.mlir").read_text()
    (path := tmp_path / "func.func{1}.mlir").write_text(text)
    kernels = (simgpu.compile(source, target="gfx942") for source in (str(path), text.replace("\n", "\r\n")))
    assert len(set(map(repr, kernels))) == 1
