"""Dynamic sizes differ where they may, and agree where they must."""

import numpy as np
import pytest

from simgpu import testing
from simgpu.errors import InputError
from simgpu.ir.mlir import read_mlir
from simgpu.verify.constants import source_with_constants
from simgpu.verify.reference import Tolerance
from simgpu.verify.sizes import source_of
from simgpu.verify.trials import all_trials
from tests.lowering import sources
from tests.verify.logs import bisected, log_of
from tests.verify.rewrites import WRONG

MATRIX, VECTOR = "tensor<?x?xf32>", "tensor<?xf32>"
LENGTHS = f"""%c0 = arith.constant 0 : index
  %m = tensor.dim %a, %c0 : {VECTOR}
  %n = tensor.dim %b, %c0 : {VECTOR}"""


def shapes(types, result, *lines):
    module = read_mlir(sources.function(list(zip("abc", types)), result, *lines))
    return [slot.shape for slot in source_of(module.body.ops[0], module).inputs]


def test_a_matmul_has_three_sizes():
    line = f"%result = linalg.matmul ins(%a, %b : {MATRIX}, {MATRIX}) outs(%c : {MATRIX}) -> {MATRIX}"
    (m, k), (rows, n), result = shapes([MATRIX] * 3, MATRIX, line)
    assert (rows, result) == (k, (m, n))
    assert len({m, n, k}) == 3


def test_a_single_size_is_longer_than_a_wave():
    assert shapes([VECTOR] * 2, VECTOR, f"%result = arith.addf %a, %b : {VECTOR}") == [(101,), (101,)]


def test_a_cast_fixes_a_size():
    ((rows, columns),) = shapes(
        [MATRIX], "tensor<?x48xf32>", f"%result = tensor.cast %a : {MATRIX} to tensor<?x48xf32>"
    )
    assert columns == 48 != rows


def test_an_image_holds_every_window():
    line = f"%result = linalg.conv_1d ins(%a, %b : {VECTOR}, {VECTOR}) outs(%c : {VECTOR}) -> {VECTOR}"
    (image,), (window,), (result,) = shapes([VECTOR] * 3, VECTOR, line)
    assert image >= window + result - 1


def test_a_concatenation_is_as_long_as_its_parts():
    join = f"%both = tensor.concat dim(0) %a, %b : ({VECTOR}, {VECTOR}) -> {VECTOR}"
    (a,), (b,), (c,) = shapes([VECTOR] * 3, VECTOR, join, f"%result = arith.addf %both, %c : {VECTOR}")
    assert (a + b, a != b) == (c, True)


def test_a_size_that_is_split_divides():
    split = f"""%c32 = arith.constant 32 : index
      %rows = arith.divui %m, %c32 : index
      %result = tensor.expand_shape %a [[0, 1]] output_shape [%rows, 32] : {VECTOR} into tensor<?x32xf32>"""
    assert shapes([VECTOR] * 2, "tensor<?x32xf32>", LENGTHS, split)[0][0] % 32 == 0


def test_assumed_multiples_still_differ():
    assume = "%sizes:2 = util.assume.int %m<udiv = 64>, %n<udiv = 64, umax = 128> : index, index"
    same = f"%result = arith.negf %a : {VECTOR}"
    assert shapes([VECTOR] * 2, VECTOR, LENGTHS, assume, same) == [(64,), (128,)]


@pytest.mark.parametrize(("predicate", "holds"), [("eq", int.__eq__), ("sge", int.__ge__), ("ne", int.__ne__)])
def test_assertions_hold(predicate, holds):
    asserted = f'%p = arith.cmpi {predicate}, %m, %n : index\ncf.assert %p, "sizes"'
    (m,), (n,) = shapes([VECTOR] * 2, VECTOR, LENGTHS, asserted, f"%result = arith.negf %a : {VECTOR}")
    assert holds(m, n)


def test_sizes_that_cannot_fit_are_refused_by_line():
    casts = (f"%{name} = tensor.cast %a : {VECTOR} to tensor<{size}xf32>" for name, size in [("x", 4), ("result", 5)])
    with pytest.raises(InputError, match=r"line 3: tensor\.cast: a size is 4 where it must be 5"):
        shapes([VECTOR], "tensor<5xf32>", *casts)


def dispatch(second_offset, second_shape):
    """It reads one binding through two types."""

    def bound(name, binding, offset, shape, access):
        type, sizes = f"tensor<{shape}xf32>", "{%size}" * ("?" in shape)
        whole = f"!iree_tensor_ext.dispatch.tensor<{access}:{type}>"
        extents, rank = shape.replace("x", ", ").replace("?", "%size"), shape.count("x") + 1
        window = f"offsets = {[0] * rank}, sizes = [{extents}], strides = {[1] * rank}"
        text = f"%{name}_at = stream.binding.subspan %{binding}[%{offset}] : !stream.binding -> {whole}{sizes}\n"
        if access == "writeonly":
            return f"{text}iree_tensor_ext.dispatch.tensor.store %b, %{name}_at, {window} : {type} -> {whole}{sizes}"
        return f"{text}%{name} = iree_tensor_ext.dispatch.tensor.load %{name}_at, {window} : {whole}{sizes} -> {type}"

    module = read_mlir(f"""func.func @f(%in: !stream.binding, %out: !stream.binding, %size: index, %open: index) {{
      %c0 = arith.constant 0 : index
      {bound("a", "in", "c0", "4x6", "readonly")}
      {bound("b", "in", second_offset, second_shape, "readonly")}
      {bound("c", "out", "c0", second_shape, "writeonly")}
      return
    }}""")
    return source_with_constants(module.body.ops[0], module, 0)


def test_two_views_of_one_tensor_agree():
    source = dispatch("c0", "2x?")
    assert [slot.shape for slot in source.inputs] == [(4, 6), (2, 12)]
    for trial in all_trials(source, Tolerance(), seed=0):
        assert len({values.tobytes() for values in trial.inputs.values()}) == 1


def test_a_tensor_at_an_open_offset_lies_apart():
    first, second = dispatch("open", "2x?").inputs
    assert second.offset >= first.size


def test_sizes_follow_the_arguments_and_are_printed(tmp_path):
    log = log_of(**dict(zip(("first", "second"), WRONG["rows for columns"])))
    for shape, status in ("5x7", 1), ("6x6", 0):
        arguments = f"--arg={shape}xi32=random", "--arg=3xi32=1", f"--arg={shape}xi32=zeros"
        outcome, report = bisected(tmp_path, log, "--target=gfx942", *arguments)
        assert (outcome, report["kernels"][0]["inputs"][0]) == (status, f"dynamic sizes: arg0 is {shape}, arg1 is 3")


def test_an_assertion_takes_the_sizes_of_its_inputs():
    x = np.float32([[1, 2, 3], [4, 5, 6]])
    source = sources.function([("a", MATRIX)], MATRIX, f"%result = arith.negf %a : {MATRIX}")
    testing.assert_close(-x, source, x, target="gfx942")
    with pytest.raises(AssertionError, match="6 of 6 elements are wrong"):
        testing.assert_close(x, source, x, target="gfx942")
