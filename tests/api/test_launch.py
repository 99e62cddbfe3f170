import ml_dtypes
import numpy as np
import pytest

import simgpu
from tests.kernels import LDS, evaluate, kernel_text, launch
from tests.support import ROOT, iree

EXAMPLE = ROOT / "examples/mfma_matmul.mlir"


def operands():
    random = np.random.default_rng(0)
    a, b = (random.integers(-9, 9, shape).astype(np.float16) for shape in ((32, 64), (64, 32)))
    return [a, b, np.zeros((32, 32), np.float32)]


def test_the_example_takes_its_target_and_sizes_from_the_file():
    a, b, c = operands()
    assert simgpu.load(EXAMPLE).launch(a, b, c).fidelity == []
    assert (c == a.astype(float) @ b.astype(float)).all()


def test_shape_is_never_checked_and_unsigned_arrays_are_raw_bits():
    a, b, c = operands()
    simgpu.load(EXAMPLE).launch(a.ravel(), b.view(np.uint16), c.view(np.uint8))
    assert (c == a.astype(float) @ b.astype(float)).all()


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        (lambda b: b[:-1], "takes 4096 bytes"),
        (lambda b: b.astype(np.float32), "float32"),
        (lambda b: b.view(ml_dtypes.bfloat16), "bfloat16"),
        (lambda b: b.T, "C-contiguous"),
        (lambda b: b.astype(">f2"), "byte order"),
        (lambda b: b.tolist(), "must be an array"),
        (lambda b: b.astype(object), "must hold numbers"),
    ],
)
def test_a_wrong_argument_is_named(change, cause):
    a, b, c = operands()
    with pytest.raises(simgpu.InputError, match=rf"mfma_matmul.mlir:4: arg1 \(64x32xf16\) .*{cause}"):
        simgpu.load(EXAMPLE).launch(a, change(b), c)


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"block": 2048}, "limit of 1024"),
        ({"block": (64, 32)}, "2048 threads is past gfx942's limit"),
        ({"grid": 0}, "positive"),
        ({"grid": 1.5}, "whole numbers"),
        ({"grid": (2**30, 2**10)}, "only_workgroups"),
        ({"wave": 32}, "waves of 64"),
        ({"only_workgroups": [4]}, "the grid has 4"),
        ({"threads": 0}, "threads"),
        ({"shared_bytes": 2**20}, "bytes of LDS"),
    ],
)
def test_a_launch_past_the_limits_is_refused(options, cause):
    with pytest.raises(simgpu.InputError, match=cause):
        simgpu.load(EXAMPLE).launch(*operands(), **options)


@pytest.mark.parametrize(
    ("body", "cause"),
    [
        (f"%m = memref.alloc() : memref<16385xf32, {LDS}>", "65540 bytes of LDS, but gfx942 has 65536"),
        ('"mine.op"() : () -> ()', "mine.op: this operation is not modelled"),
        ("%v = arith.constant dense<0> : vector<4096x4096xi8>", "more than 1,048,576 elements"),
        ("func.call @kernel() : () -> ()", "recursion"),
    ],
)
def test_what_cannot_run_is_refused_by_line(body, cause):
    with pytest.raises(simgpu.InputError, match=f"line 2: .*{cause}"):
        launch("", body)


def test_nothing_is_guessed():
    text = kernel_text("", "")
    with pytest.raises(simgpu.InputError, match="names no target"):
        simgpu.parse(text)
    with pytest.raises(simgpu.InputError, match="give the block"):
        simgpu.parse(text, target="gfx942").launch(grid=1)
    with pytest.raises(simgpu.InputError, match="give the grid"):
        simgpu.parse(text, target="gfx942").launch(block=1)
    with pytest.raises(simgpu.InputError, match="several kernels.*kernel, other"):
        simgpu.parse(text + text.replace("@kernel", "@other"), target="gfx942")


def test_each_thread_may_have_its_own_value():
    values = np.arange(-1500, 1500, dtype=np.int32)
    assert (evaluate("%x: i32, %y: i32", "%r = arith.muli %x, %y : i32", "i32", values, -3) == values * -3).all()


@pytest.mark.parametrize("value", [2**32, -(2**31) - 1, 1.5, "1", None])
def test_a_scalar_that_does_not_fit_is_refused(value):
    with pytest.raises(simgpu.InputError, match=r"arg0 \(i32\)"):
        launch("%x: i32", "", value)


def test_an_iree_dispatch_works_out_its_grid_from_its_push_constants():
    source = """func.func @twice(%x: tensor<?x64xf32>) -> tensor<?x64xf32> {
      %y = arith.addf %x, %x : tensor<?x64xf32>
      return %y : tensor<?x64xf32>
    }"""
    flags = "--iree-hal-target-device=hip", "--iree-rocm-target=gfx942", "--compile-to=executable-targets"
    dump = iree("iree-compile", "-", *flags, "--mlir-print-ir-after=iree-codegen-gpu-distribute-forall", text=source)
    x, y = np.arange(64 * 37, dtype=np.float32), np.zeros(64 * 37, np.float32)
    simgpu.parse(dump.stderr, target="gfx942").launch(x, y, x.size, 0)  # IREE flattens the tensor
    assert (y == 2 * x).all()


@pytest.mark.parametrize("name", ["float16", "bfloat16", "float8_e4m3fnuz", "float8_e5m2"])
def test_torch_tensors_are_updated_in_place(name):
    torch = pytest.importorskip("torch")
    type = {"float16": "f16", "bfloat16": "bf16", "float8_e4m3fnuz": "f8E4M3FNUZ", "float8_e5m2": "f8E5M2"}[name]
    tensor = torch.tensor([1.0, -2.0, 0.5]).to(getattr(torch, name))
    body = f"""%x = memref.load %m[%tid] : memref<3x{type}>  %y = arith.negf %x : {type}
  memref.store %y, %m[%tid] : memref<3x{type}>"""
    launch(f"%m: memref<3x{type}>", body, tensor, block=3)
    assert tensor.float().tolist() == [-1, 2, -0.5]


def test_any_dlpack_array_will_do():
    class Foreign:
        def __init__(self, array):
            self.__dlpack__, self.__dlpack_device__ = array.__dlpack__, array.__dlpack_device__

    a, b, c = operands()
    simgpu.load(EXAMPLE).launch(Foreign(a), Foreign(b), Foreign(c))
    assert (c == a.astype(float) @ b.astype(float)).all()
