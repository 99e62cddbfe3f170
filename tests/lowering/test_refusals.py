"""What the pipeline does not compile is refused by name and line."""

from itertools import pairwise

import pytest

import simgpu
from simgpu.ir.mlir import read_mlir
from simgpu.lowering.pipeline import Options, lower
from simgpu.machine.targets import find_target
from tests.lowering.sources import elementwise, function, generic, matmul, matvec, reduction

SQUARE, ROW, FLAT = "tensor<4x4xf32>", "tensor<4xf32>", "tensor<?x4xf32>"
ARGUMENTS = [("a", SQUARE), ("v", ROW)]
WEIGHTS = f"%w = arith.constant dense<{[[1.0, 2.0, 3.0, 4.0]] * 4}> : {SQUARE}"
ADD = "%r = arith.addf %acc, %x0 : f32"


def product(name, left, out="a"):
    return f"  %{name} = linalg.matmul ins(%{left}, %a : {SQUARE}, {SQUARE}) outs(%{out} : {SQUARE}) -> {SQUARE}"


def of_square(*lines):
    return function(ARGUMENTS, SQUARE, *lines)


SOURCES = {
    "tensor.splat: this operation is not compiled": (
        2,
        function([("x", "f32")], ROW, f"%result = tensor.splat %x : {ROW}"),
    ),
    "a size is -4 where it must be 4": (
        2,
        function(
            ARGUMENTS, FLAT, f"%result = tensor.expand_shape %v [[0, 1]] output_shape [-1, 4] : {ROW} into {FLAT}"
        ),
    ),
    "before IREE wraps it": (1, function([("result", "!hal.buffer_view")], "!hal.buffer_view")),
    "cf.assert: a size must be": (2, function([("result", ROW), ("ok", "i1")], ROW, 'cf.assert %ok, "no"')),
    "only before a `tensor.extract`": (6, elementwise((4,), 'cf.assert %x1, "no"\n' + ADD, ("f32", "i1"))),
    "tensor.empty: a size must be": (
        2,
        function([("n", "index")], "tensor<?xf32>", "%result = tensor.empty(%n) : tensor<?xf32>"),
    ),
    "is not compiled: each index must be a sum": (3, elementwise((4,), ADD).replace("-> (i)", "-> (3 - i)", 1)),
    "a rounding mode is compiled only": (6, elementwise((4,), "%r = arith.addf %x0, %x0 upward : f32")),
    "sizes above 0": (1, matmul(0, 4, 4)),
    "linalg.matmul: it reads %e, a tensor.empty": (
        3,
        of_square(f"%e = tensor.empty() : {SQUARE}", product("result", "a", "e")),
    ),
    "no operand says how long": (5, reduction("mk->m", (4, 4)).replace("-> (m, k)", "-> (m, m + k)")),
    "make d2 both 6 and 7 long": (2, matmul(4, 5, 6, accumulate=True).replace("6x5", "7x5")),
    "llvm.freeze: only arith and math": (6, elementwise((4,), "%r = llvm.freeze %x0 : f32")),
    "its elements are not in this file": (2, function([], ROW, f"%result = arith.constant dense_resource<w> : {ROW}")),
    "whole bytes": (9, elementwise((4,), "%r = arith.trunci %x0 : i8 to i4", ("i8",), "i4")),
}


@pytest.mark.parametrize("message", SOURCES)
def test_sources(message):
    line, source = SOURCES[message]
    with pytest.raises(simgpu.InputError, match=message) as raised:
        simgpu.compile(source, target="gfx942")
    assert raised.value.line == line


@pytest.mark.parametrize(
    ("source", "options", "message"),
    [
        (matmul(4, 4, 4), {"intrinsic": "MFMA_F32_16x16x16_BF16"}, "does not compute f16 x f16 . f32"),
        (matmul(4, 4, 4), {"intrinsic": "WMMAR3_F32_16x16x16_F16"}, "gfx942 does not have"),
        (matmul(4, 4, 4), {"intrinsic": "v_mfma_f32_4x4x4_16b_f16"}, "16 blocks"),
        (matmul(4, 4, 4), {"tile": (24, 16, 16)}, "multiple of"),
        (matmul(4, 4, 4), {"tile": (16, 16)}, "three sizes"),
        (matmul(4, 4, 4), {"tile": (256, 256, 128), "waves": (4, 4)}, "131072 bytes of LDS, and gfx942 has 65536"),
        (matmul(4, 4, 4), {"waves": (8, 4)}, "1024 threads"),
        (matmul(4, 4, 4), {"wave": 32}, "waves of 64"),
        (matmul(4, 4, 4), {"entry": "other"}, "main"),
        (matmul(4, 4, 4, "i16", c="i32"), {"data_tiled": True}, "gfx942 has none for i16 x i16"),
        (of_square(WEIGHTS, product("result", "w")), {"data_tiled": True}, "line 2: .* a constant is not data-tiled"),
        (matvec(4, 4), {"data_tiled": True}, "not a product of matrices"),
    ],
    ids=lambda value: "" if "func" in value else None,
)
def test_options(source, options, message):
    with pytest.raises(simgpu.InputError, match=message):
        simgpu.compile(source, target="gfx942", **options)


def test_a_packing_that_does_not_fit():
    *_, last = lower(read_mlir(matmul(4, 5, 6)), find_target("gfx942"), Options(data_tiled=True))
    with pytest.raises(simgpu.InputError, match=r"arg3 .* needs a simgpu\.packed that fits"):
        simgpu.parse(last.text.replace("array<i64: 4, 6>", "array<i64: 4, 7>"))


def test_the_longest_chain_compiles_and_a_longer_one_is_refused():
    def chain(length):
        names = ["v", *(f"t{number}" for number in range(length - 1)), "result"]
        steps = (generic(new, "i->i", [(old, ROW)], (old, ROW), ADD) for old, new in pairwise(names))
        return function(ARGUMENTS, ROW, *steps)

    simgpu.compile(chain(100), target="gfx942")
    with pytest.raises(simgpu.InputError, match="more than 120"):
        simgpu.compile(chain(120), target="gfx942")
