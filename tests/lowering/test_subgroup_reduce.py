import numpy as np
import pytest

import simgpu
from simgpu.ir.mlir import print_mlir, read_mlir
from simgpu.lowering.passes import parse_pipeline
from tests.support import iree

CASES = [
    ("gfx942", 64, "add", "f32", np.float32, 64, 1, True),
    ("gfx942", 64, "add", "f16", np.float16, 32, 1, False),
    ("gfx90a", 64, "add", "f64", np.float64, 8, 1, True),
    ("gfx950", 64, "maxsi", "i8", np.int8, 4, 16, True),
    ("gfx1100", 32, "add", "vector<3xf16>", np.float16, 32, 1, True),
    ("gfx1100", 64, "maxsi", "i64", np.int64, 64, 1, True),
    ("gfx1201", 32, "add", "f32", np.float32, 4, 2, True),
]


def lowered(target, wave, kind, type, size, stride, dpp):
    module = read_mlir(f"""func.func @f(%x: {type}) -> {type} attributes {{subgroup_size = {wave} : i32}} {{
      %y = gpu.subgroup_reduce {kind} %x cluster(size = {size}, stride = {stride}) : ({type}) -> {type}
      return %y : {type}
    }}""")
    chip = f"chipset={target}"
    pipeline = (
        f"lower-subgroup-reduce{{{chip} dpp={dpp}}},convert-amdgpu-to-rocdl{{{chip}}},convert-gpu-to-rocdl{{{chip}}}"
    )
    for step in parse_pipeline(pipeline):
        step.run(module)
    return print_mlir(module)


@pytest.mark.parametrize(("target", "wave", "kind", "type", "dtype", "size", "stride", "dpp"), CASES)
def test_every_lane_gets_the_bits_of_a_balanced_tree(target, wave, kind, type, dtype, size, stride, dpp):
    text = lowered(target, wave, kind, type, size, stride, dpp)
    assert "subgroup_reduce" not in text
    assert ("update.dpp" in text) == (dpp and stride == 1)
    values = (30 * np.random.default_rng(0).standard_normal((wave, 3) if "vector" in type else wave)).astype(dtype)
    expected, combine = values, np.add if kind == "add" else np.maximum
    for level in range(size.bit_length() - 1):
        expected = combine(expected, expected[np.arange(wave) ^ (stride << level)])
    np.testing.assert_array_equal(simgpu.parse(text, target=target).launch(values).results[0], expected)


def test_mlir_accepts_it():
    iree("iree-opt", "--split-input-file", text="// -----\n".join(lowered(*case[:4], *case[5:]) for case in CASES))
