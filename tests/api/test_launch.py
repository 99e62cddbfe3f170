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
        ({"wave": 64.0}, "wave must be a whole number"),
        ({"grid": (2**20, 2**15), "only_workgroups": range(2**35)}, "a run may have"),
        ({"trace": False}, "not a path"),
        ({"trace": "no/such/folder"}, "its folder does not exist"),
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
        ("%p = ub.poison : !llvm.ptr", "values of type !llvm.ptr are not modelled"),
        ("func.call @kernel() : () -> ()", "recursion is more than 1,024 calls deep"),
    ],
)
def test_what_cannot_run_is_refused_by_line(body, cause):
    with pytest.raises(simgpu.InputError, match=f"line 2: .*{cause}"):
        launch("", body)


def test_a_push_constant_is_not_taken_from_a_functions_own_arguments():
    text = """func.func @f(%x: i32) -> i32 {
      %r = hal.interface.constant.load layout(<constants = 1, bindings = []>) ordinal(0) : i32
      return %r : i32 }"""
    with pytest.raises(simgpu.InputError, match=r"line 2: .* only in a dispatch"):
        simgpu.parse(text, target="gfx942").launch(5)


def test_nothing_is_guessed():
    text = kernel_text("", "")
    with pytest.raises(simgpu.InputError, match="names no target"):
        simgpu.parse(text)
    with pytest.raises(simgpu.InputError, match="give the block"):
        simgpu.parse(text, target="gfx942").launch(grid=1)
    with pytest.raises(simgpu.InputError, match="give the grid"):
        simgpu.parse(text, target="gfx942").launch(block=1)
    with pytest.raises(simgpu.InputError, match=r"several kernels.*kernel, other"):
        simgpu.parse(text + text.replace("@kernel", "@other"), target="gfx942")


def test_each_thread_may_have_its_own_value():
    values = np.arange(-1500, 1500, dtype=np.int32)
    assert (evaluate("%x: i32, %y: i32", "%r = arith.muli %x, %y : i32", "i32", values, -3) == values * -3).all()


@pytest.mark.parametrize("value", [2**32, -(2**31) - 1, 1.5, "1", None, [[1], [1, 2]]])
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


def identity(type, value):
    return evaluate(f"%r: {type}", "", type, value).tolist()


def test_python_numbers_are_values_and_unsigned_arrays_are_bits():
    assert identity("f32", 10**30) == [float(np.float32(1e30))]
    assert identity("f16", np.uint16([0x3C00, 0xC000])) == [1, -2]
    assert identity("i32", [np.float32(1), np.float32(2)]) == [0x3F800000, 0x40000000]
    assert identity("i4", np.array([-8, 7], ml_dtypes.int4)) == [-8, 7]


@pytest.mark.parametrize(
    ("type", "value"),
    [("i64", [2**64 - 1, -1]), ("i64", [1.0]), ("f32", np.uint16([0x3C00])), ("f4E2M1FN", np.uint8([0x77]))],
)
def test_a_scalar_that_could_be_misread_is_refused(type, value):
    with pytest.raises(simgpu.InputError, match="arg0"):
        identity(type, value)


def second_element(type, array, size="?"):
    memref = f"memref<{size}x{type}>"
    return evaluate(f"%m: {memref}", f"%r = memref.load %m[%c1] : {memref}", type, array).item()


def test_narrow_elements_are_given_packed():
    assert second_element("f4E2M1FN", np.uint8([0x42])) == 2
    with pytest.raises(simgpu.InputError, match=r"arg0 .* is packed"):
        second_element("f4E2M1FN", np.array([1, 2], ml_dtypes.float4_e2m1fn))


def test_what_numpy_loads_as_void_is_taken_only_for_the_types_that_it_saves_so():
    loaded = np.array([1, 2], ml_dtypes.bfloat16).view("V2")
    assert second_element("bf16", loaded) == 2
    with pytest.raises(simgpu.InputError, match="give float16"):
        second_element("f16", loaded)


def test_any_array_will_do_for_bytes():
    assert second_element("i8", np.float16([1]), size=2) == 0x3C


def test_a_null_pointer_is_a_fault_only_if_it_is_used():
    launch("%m: memref<4xf32>", "", None)
    with pytest.raises(simgpu.KernelFault, match="null pointer"):
        second_element("f32", None, size=4)


def test_an_array_gives_its_strides_to_a_memref_that_leaves_them_open():
    memref = "memref<2x2xi32, strided<[?, 1]>>"
    array = np.arange(15, dtype=np.int32).reshape(3, 5)
    assert evaluate(f"%m: {memref}", f"%r = memref.load %m[%c1, %c1] : {memref}", "i32", array) == array[1, 1]


def test_chosen_workgroups_touch_only_their_own_pages():
    size, resource = 2**30, pytest.importorskip("resource")
    body = f"%at = affine.apply affine_map<(w) -> (w * 1024)>(%wg)  memref.store %x, %m[%at] : memref<{size}xi32>"
    array, before = np.zeros(size, np.int32), resource.getrusage(resource.RUSAGE_SELF).ru_minflt
    launch(f"%m: memref<{size}xi32>, %x: i32", body, array, 7, grid=2**20, only_workgroups=[2**20 - 1, 0])
    assert array[[0, 1024, size - 1024]].tolist() == [7, 0, 7]
    assert resource.getrusage(resource.RUSAGE_SELF).ru_minflt - before < 2**18  # a quarter of its pages


def test_a_string_is_read_as_a_file_is():
    coloured = EXAMPLE.read_text().replace("gpu.func", "\x1b[1mgpu.func\x1b[0m").replace("\n", "\r")
    assert repr(simgpu.parse(f"\ufeff{coloured}")) == repr(simgpu.load(EXAMPLE))


@pytest.mark.parametrize(("function", "given"), [(simgpu.load, EXAMPLE.read_text()), (simgpu.parse, EXAMPLE)])
def test_load_and_parse_point_to_each_other(function, given):
    with pytest.raises(simgpu.InputError, match=r"^.{,120}takes (the IR itself|a path)$"):
        function(given)


def test_torch_tensors_serve_as_matrices_and_as_values_by_thread():
    torch = pytest.importorskip("torch")
    ones = torch.ones(16, 16, dtype=torch.bfloat16)
    assert (simgpu.mma("v_mfma_f32_16x16x16_bf16", ones, ones, target="gfx942") == 16).all()
    assert identity("bf16", ones[0, :2]) == [1, 1]


def test_a_huge_vector_argument_is_refused_before_it_is_made():
    with pytest.raises(simgpu.InputError, match=r"line 1: .*more than 1,048,576 elements"):
        launch("%v: vector<1000000000xf32>", "", 0)


def test_the_target_chooses_among_a_kernels_variants():
    variant = """gpu.module @m{0} [#rocdl.target<chip = "gfx{0}">] {{ gpu.func @k(%m: memref<i32>) kernel {{
      %v = arith.constant {0} : i32  memref.store %v, %m[] : memref<i32>  gpu.return }} }}\n"""
    text, out = variant.format(942) + variant.format(1100), np.zeros((), np.int32)
    simgpu.parse(text, target="gfx1100", entry="k").launch(out)
    assert out == 1100
    with pytest.raises(simgpu.InputError, match="for gfx942, gfx1100: choose one"):
        simgpu.parse(text)
    with pytest.raises(simgpu.InputError, match="several kernels called k, on lines 1, 3"):
        simgpu.parse(variant.format(942) * 2, entry="k")


def test_a_declared_buffer_with_no_address_space_is_refused():
    text = "gpu.func @k() workgroup(%m: memref<4xf32, #gpu.address_space< >>) kernel { gpu.return }"
    with pytest.raises(simgpu.InputError, match=r"line 1: .*names no address space"):
        simgpu.parse(text, target="gfx942").launch()


@pytest.mark.parametrize("name", ["known_grid_size", "known_block_size", "subgroup_size", "workgroup_local_memory"])
def test_a_stated_size_that_is_no_number_is_refused(name):
    with pytest.raises(simgpu.InputError, match=r"line 1: .*not whole numbers"):
        simgpu.parse(f"func.func @k() attributes {{{name}}} {{ return }}", target="gfx942")
