import gzip
from itertools import count

import numpy as np
import pytest

import simgpu
from simgpu.ir.llvm import looks_like_llvm, read_llvm
from simgpu.ir.llvm.intrinsics import spelling_of
from simgpu.ir.mlir import print_mlir
from tests.ir.oracle import outline, real_prints
from tests.llvm.support import evaluate, kernel_text, launch, sample


@pytest.mark.parametrize("name", ["records", "squares"])
def test_mlir_accepts_what_is_read_and_it_runs_alike(name):
    text, arguments, sizes = sample(name)
    simgpu.parse(text).launch(*arguments, **sizes)
    for printed in real_prints(print_mlir(read_llvm(text))):
        again = sample(name)[1]
        simgpu.parse(printed).launch(*again, **sizes)
        np.testing.assert_equal(again, arguments)


def test_operations_keep_their_lines():
    text = sample("staged")[0]
    lines = text.split("\n")
    found = {op.name: lines[op.line - 1] for op in read_llvm(text).walk()}
    assert "@llvm.amdgcn.mfma" in found["rocdl.mfma.f32.16x16x16f16"]
    assert "br i1" in found["llvm.cond_br"] and "<4 x float> poison" in found["llvm.mlir.poison"]


@pytest.mark.parametrize(
    "save",
    [
        lambda text: text.replace("\n", "\r\n"),
        lambda text: "\ufeff" + text,
        lambda text: (
            f"warning: declare it {{ first\n[3/7] define things\n// -----// AMDGCN Dump //----- //\n{text}\nok\n"
        ),
        lambda text: text.replace("\n", " ; %a note: here\n"),
        lambda text: text.replace(", i32 ", ", /* (pinf zero) */ i32 "),
    ],
)
def test_files_as_they_are_saved(save, tmp_path):
    text, arguments, sizes = sample("records")
    assert outline(read_llvm(save(text))) == outline(read_llvm(text))
    (path := tmp_path / "kernel.ll.gz").write_bytes(gzip.compress(save(text).encode()))
    simgpu.load(path).launch(*arguments, **sizes)
    assert arguments[1][0] == 422


def test_mlir_does_not_look_like_llvm():
    assert not looks_like_llvm("llvm.func @define() {\n  llvm.return // define void @f()\n}")


def test_the_device_half_of_a_bundle_is_read():
    mark = "; __CLANG_OFFLOAD_BUNDLE____{}__ {}\n".format
    host = 'target triple = "x86_64-unknown-linux-gnu"\ndefine void @kernel() {\nret void\n}\n'
    text = mark("START", "host-x86") + host + mark("END", "host-x86") + mark("START", "hip") + kernel_text("", "")
    assert [op.line for op in read_llvm(text).body.ops] == [8]


def test_typed_pointers_and_numbered_labels_of_old_releases():
    text = """%node = type { i32, %node addrspace(1)* }
        define amdgpu_kernel void @old(%node addrspace(1)*, i32) {
          %3 = getelementptr inbounds %node, %node addrspace(1)* %0, i64 1, i32 0
          br label %4
        ; <label>:4:    ; preds = %2
          %5 = phi i32 [ %1, %2 ]
          %6 = bitcast i32 addrspace(1)* %3 to <1 x i32> addrspace(1)*
          store i32 %5, i32 addrspace(1)* %3, align 4, !tbaa !7
          ret void
        }"""
    simgpu.parse(text, target="gfx90a").launch(out := np.zeros(8, np.int32), 9)
    assert out.tolist() == [0, 0, 0, 0, 9, 0, 0, 0]


@pytest.mark.parametrize(
    ("type", "literal", "bits"),
    [
        ("float", "0x3FB99999A0000000", 0x3DCCCCCD),
        ("float", "0xFFF4000000000000", 0xFFA00000),
        ("float", "f0x3CA908C9", 0x3CA908C9),
        ("float", "-inf", 0xFF800000),
        ("float", "-0.000000e+00", 0x80000000),
        ("float", "-nan(0x5)", 0xFFC00005),
        ("half", "0xH3C01", 0x3C01),
        ("half", "+snan(0x1)", 0x7C01),
        ("bfloat", "0xR3F81", 0x3F81),
        ("double", "0x0000000000000001", 1),
    ],
)
def test_float_literals(type, literal, bits):
    (got,) = evaluate("", f"%r = freeze {type} {literal}", type)
    assert int.from_bytes(got.tobytes(), "little") == bits


def test_lines_that_differ_by_a_last_number():
    body = """%a = add i32 %x, 1
        %b = add i32 %a, -20
        %p = getelementptr i8, ptr null, i32 300
        %q = getelementptr i8, ptr null, i32 4000
        %c = ptrtoint ptr %q to i32
        %r = add i32 %b, %c"""
    assert evaluate("i32 %x", body, "i32", 50000)[0] == 53981


@pytest.mark.parametrize(
    ("attributes", "flushed"),
    [
        ("denormal_fpenv(float: preservesign)", True),
        ("denormal_fpenv(preservesign|preservesign, float: ieee)", False),
        ('"denormal-fp-math-f32"="preserve-sign,preserve-sign"', True),
        ("nounwind memory(argmem: read)", False),
    ],
)
def test_the_denormal_mode(attributes, flushed):
    text = "define float @f(float %x) #0 {\n%r = fmul float %x, 0.5\nret float %r\n}\n"
    text += f"attributes #0 = {{ {attributes} }}"
    assert (simgpu.parse(text, target="gfx942").launch(2.0**-126).results[0][0] == 0) == flushed


def test_target_wave_and_block_are_read():
    text = """define amdgpu_kernel i32 @f() #0 !reqd_work_group_size !0 {
          %r = call i32 @llvm.amdgcn.wave.id()
          ret i32 %r
        }
        attributes #0 = { "target-cpu"="gfx1201" "target-features"="+dpp,-wavefrontsize32,+wavefrontsize64" }
        !0 = !{i32 32, i32 4, i32 1}"""
    assert simgpu.parse(text).launch().results[0].ravel().tolist() == [0] * 64 + [1] * 64


@pytest.mark.parametrize(("lane", "wave"), [(31, 32), (63, 64)])
def test_a_high_lane_shows_the_wave_size(lane, wave):
    body = f"%size = call i32 @llvm.amdgcn.wavefrontsize()\n%r = call i32 @llvm.amdgcn.readlane(i32 %size, i32 {lane})"
    assert evaluate("", body, "i32", target="gfx1100").ravel()[0] == wave


def test_what_cannot_be_read_matters_only_if_it_is_reached():
    rest = """define void @throws() personality ptr null {
          invoke void @throws() to label %1 unwind label %2
        }
        @odd = global x86_fp80 0xK4000C000000000000000
        define void @image(target("spirv.Image") %x) {
          ret void
        }"""
    launch("", "", rest=rest)
    with pytest.raises(simgpu.InputError, match=r"line 7.*'invoke'"):
        launch("", "call void @throws()", rest=rest)
    with pytest.raises(simgpu.InputError, match=r"line 10.*expected a type"):
        launch("", "call void @image(i32 0)", rest=rest)
    with pytest.raises(simgpu.InputError, match=r"line 9.*cannot be read"):
        launch("", "%x = load i8, ptr @odd", rest=rest)


@pytest.mark.parametrize(
    ("text", "line", "cause"),
    [
        (kernel_text("", "%x = add i32 %tid,"), 3, "expected a value of type i32, found the end of the line"),
        (kernel_text("", "%x = add i32 %tid, %y"), 3, "%y is never defined"),
        (kernel_text("", "%x = add i64 %tid, 1"), 3, "%tid is i32, but is used as i64"),
        (kernel_text("", "%tid = add i8 1, 1"), 3, "%tid is defined twice"),
        (kernel_text("", "%x = add i8 1, 256"), 3, "256 does not fit in i8"),
        (kernel_text("", "br label %a\na:\nbr label %"), 5, "expected a name"),
        (kernel_text("", "br label %a\nb:"), 3, "there is no block %a"),
        (kernel_text("", "br label %a\na:\n%x = phi i8 [1, %a]"), 5, "no value for block %0"),
        (kernel_text("", "%x = freeze " + "[1 x " * 500), 3, "nested more than 64 deep"),
        (kernel_text("", "fence release, !mmra !4"), 3, "cut short"),
        (kernel_text("", "").replace(") {", ") #0 {"), 1, "cut short"),
        (kernel_text("", "").replace("}", ""), 1, "cut short"),
        (kernel_text("", "") * 2, 6, "@kernel is defined again"),
        ('target triple = "nvptx64-nvidia-cuda"\n' + kernel_text("", ""), 1, "not for an AMD GPU"),
    ],
    ids=count(),
)
def test_damage_is_named_with_its_line(text, line, cause):
    with pytest.raises(simgpu.InputError, match=cause) as raised:
        read_llvm(text)
    assert raised.value.line == line


@pytest.mark.parametrize(
    ("intrinsic", "name"),
    [
        ("amdgcn.cvt.pk.fp8.f32", "rocdl.cvt.pk.fp8.f32"),
        ("amdgcn.cvt.scalef32.2xpk16.bf6.f32", "rocdl.cvt.scalef32.2xpk16.bf6.f32"),
        ("amdgcn.cvt.scalef32.sr.pk.fp4.bf16", "rocdl.cvt.scalef32.sr.pk.fp4.bf16"),
        ("amdgcn.mfma.f32.16x16x32.bf16", "rocdl.mfma.f32.16x16x32.bf16"),
        ("amdgcn.mfma.f32.4x4x4bf16.1k", "rocdl.mfma.f32.4x4x4bf16.1k"),
        ("amdgcn.mfma.scale.f32.16x16x128.f8f6f4.v4i32.v8i32", "rocdl.mfma.scale.f32.16x16x128.f8f6f4"),
        ("amdgcn.wmma.f32.16x16x16.fp8.bf8.v8f32.v2i32", "rocdl.wmma.f32.16x16x16.fp8_bf8"),
        ("amdgcn.wmma.f16.16x16x16.f16.tied.v16f16.v16f16", "rocdl.wmma.f16.16x16x16.f16.tied"),
        ("amdgcn.fdot2.f32.bf16", "rocdl.fdot2.f32.bf16"),
        ("amdgcn.ds.read.tr16.b64.v4bf16", "rocdl.ds.read.tr16.b64"),
        ("amdgcn.make.buffer.rsrc.p7.p1.i32", "rocdl.make.buffer.rsrc"),
        ("masked.load.v4f32.p1v4f32", "llvm.intr.masked.load"),
    ],
)
def test_overloads_are_dropped_from_names(intrinsic, name):
    assert spelling_of(f"llvm.{intrinsic}", 0).name == name
