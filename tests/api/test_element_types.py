"""A bare pointer states no type, so an array is judged by what the kernel does with it."""

import shutil
import subprocess

import numpy as np
import pytest
from ml_dtypes import bfloat16

import simgpu
from tests.llvm.support import kernel_text

GLOBAL, LDS = "ptr addrspace(1)", "ptr addrspace(3)"


def launch(element, body, x, y=np.uint8, loaded=None):
    """The body has `%v`, loaded from `x`, and `%q`, which points into `y`. Both are indexed by `element`."""
    text = f"""@lds = addrspace(3) global [4 x i32] undef
define amdgpu_kernel void @k({GLOBAL} %x, {GLOBAL} %y) {{
  %i = call i32 @llvm.amdgcn.workitem.id.x()
  %p = getelementptr {element}, {GLOBAL} %x, i32 %i
  %q = getelementptr {element}, {GLOBAL} %y, i32 %i
  %s = getelementptr i32, {LDS} @lds, i32 %i
  %v = load {loaded or element}, {GLOBAL} %p
  {body}
  ret void
}}"""
    given = x if isinstance(x, np.ndarray) else np.ones(64, x)
    return simgpu.parse(text, target="gfx942").launch(given, np.zeros(64, y), block=4)


def doubled(type, value="%v"):
    return f"%w = {'add' if type[0] == 'i' else 'fadd'} {type} {value}, {value}\nstore {type} %w, {GLOBAL} %q"


HALVES = f"%h = bitcast i32 %v to <2 x half>\n{doubled('<2 x half>', '%h')}"
STAGED = f"store i32 %v, {LDS} %s\n%h = load <2 x half>, {LDS} %s\n{doubled('<2 x half>', '%h')}"
WIDENED = f"""%two = insertelement <2 x i16> zeroinitializer, i16 %v, i32 1
  %f = bitcast <2 x i16> %two to float\n%w = fadd float %f, %f
  %n = fptosi float %w to i16\nstore i16 %n, {GLOBAL} %q"""


@pytest.mark.parametrize(
    ("element", "body", "dtype", "taken_for"),
    [
        ("float", doubled("float"), np.float64, "f32"),
        ("float", doubled("float"), np.int64, "f32"),
        ("float", doubled("float"), np.int32, "f32"),
        ("float", doubled("float"), bfloat16, "f32"),
        ("half", doubled("half"), bfloat16, "f16"),
        ("i32", HALVES, np.float32, "f16"),
        ("i32", STAGED, np.float32, "f16"),
        ("i32", doubled("i32"), np.int64, "i32"),
        ("i32", doubled("i32"), np.float64, "i32"),
        ("i64", doubled("i64"), np.int32, "i64"),
    ],
)
def test_an_array_that_contradicts_the_loads_is_refused(element, body, dtype, taken_for):
    with pytest.raises(simgpu.InputError, match=f"arg0 .* {np.dtype(dtype)}, but the kernel reads it as {taken_for}:"):
        launch(element, body, dtype)


@pytest.mark.parametrize(("element", "dtype"), [("float", np.float64), ("i32", np.int64)])
def test_so_is_one_that_contradicts_the_stores(element, dtype):
    with pytest.raises(simgpu.InputError, match=r"arg1 .* but the kernel writes it as .32"):
        launch(element, doubled(element), np.uint32, dtype)


@pytest.mark.parametrize(
    ("element", "body", "x", "y"),
    [
        ("float", doubled("float"), np.uint64, np.int8),
        ("float", doubled("float"), np.complex64, np.float32),
        ("bfloat", doubled("bfloat"), np.int16, bfloat16),
        ("<4 x float>", f"store <4 x float> %v, {GLOBAL} %q", np.float16, np.float16),
        ("i32", f"store i32 %v, {GLOBAL} %q", np.float64, np.int64),
        ("i32", HALVES, np.float16, np.float16),
        ("i32", HALVES, np.int32, np.int32),
        ("i32", STAGED, np.float16, np.float16),
        ("i32", doubled("i32"), np.float32, np.float32),
        ("i32", f"%w = xor i32 %v, 32768\nstore i32 %w, {GLOBAL} %q", np.float16, np.float16),
        ("i16", WIDENED, bfloat16, np.int16),
    ],
)
def test_copies_and_tricks_with_bits_are_not_refused(element, body, x, y):
    launch(element, body, x, y)


@pytest.mark.parametrize(("element", "floats", "integers"), [("half", "f2", "i2"), ("float", "f4", "i4")])
def test_integers_that_hold_the_bits_of_floats_are_not_refused(element, floats, integers):
    run = launch(element, doubled(element), np.ones(64, floats).view(integers), integers)
    (note,) = (note for note in run.notes if note.kind == "element-type")
    assert note.message.startswith("arg1 is given an array of int")  # nothing tells what an output is for
    with pytest.raises(simgpu.InputError, match="arg0"):
        launch(element, doubled(element), np.arange(-32, 32, dtype=integers))


def test_one_atomic_may_update_a_pair_of_integers():
    text = kernel_text(f"{GLOBAL} %p", f"atomicrmw add {GLOBAL} %p, i64 4294967298 monotonic")
    pair = np.int32([10, 20])
    assert simgpu.parse(text, target="gfx942").launch(pair, block=4).notes == [] and pair.tolist() == [18, 24]


@pytest.mark.skipif(not shutil.which("clang-22"), reason="needs clang-22")
@pytest.mark.parametrize(("type", "right", "wrong"), [("float", np.float32, np.float64), ("int", np.int32, np.int64)])
def test_unoptimised_code_is_judged_too(type, right, wrong):
    source = f"""{type} twice({type} x) {{ return x + x; }}
    kernel void k(global {type} *x, global {type} *y) {{
      int i = __builtin_amdgcn_workitem_id_x();
      {type} v = x[i];
      y[i] = twice(v);
    }}"""
    command = "clang-22 -x cl -target amdgcn-amd-amdhsa -mcpu=gfx942 -nogpulib -O0 -S -emit-llvm - -o -"
    kernel = simgpu.parse(subprocess.check_output(command.split(), input=source, text=True), entry="k")
    kernel.launch(np.ones(4, right), out := np.zeros(4, right), block=4)
    assert out.tolist() == [2] * 4
    for position in range(2):
        with pytest.raises(simgpu.InputError, match=f"arg{position} is given an array of {np.dtype(wrong)}"):
            kernel.launch(*(np.ones(4, wrong if at == position else right) for at in range(2)), block=4)


def test_a_load_of_each_elements_low_half_is_not_refused():
    launch("i64", doubled("i32"), np.int64, loaded="i32")


@pytest.mark.parametrize(
    ("tag", "is_refused"), [("!2, !2, i64 0", False), ("!4, !3, i64 4", False), ("!3, !3, i64 0", True)]
)
def test_integers_that_the_source_takes_for_floats_are_accepted(tag, is_refused):
    """Clang folds `__int_as_float` into the load, and only the aliasing tag still names the source's type."""
    kernel = simgpu.parse(
        f"""define amdgpu_kernel void @doubled(ptr addrspace(1) %p) {{
          %x = load float, ptr addrspace(1) %p, !tbaa !5
          %y = fadd float %x, %x
          store float %y, ptr addrspace(1) %p, !tbaa !5
          ret void
        }}
        !0 = !{{!"Simple C++ TBAA"}}
        !1 = !{{!"omnipotent char", !0, i64 0}}
        !2 = !{{!"int", !1, i64 0}}
        !3 = !{{!"float", !1, i64 0}}
        !4 = !{{!"_ZTS4Pair", !2, i64 0, !3, i64 4}}
        !5 = !{{{tag}}}""",
        target="gfx942",
    )
    data = np.float32([2**-140])  # as an integer it is small, so that only the tag tells
    if is_refused:
        with pytest.raises(simgpu.InputError, match="reads it as f32"):
            kernel.launch(data.view(np.int32), block=1)
    else:
        kernel.launch(data.view(np.int32), block=1)
    assert data == (2**-140 if is_refused else 2**-139)
