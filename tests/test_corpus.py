"""Real compilers' kernels, unedited, with checks on."""

import numpy as np
import pytest

import simgpu
from simgpu.ir.source import read_text
from tests.corpus import Case, staged_cases
from tests.kernels import execute
from tests.support import SHARED, simgpu_command

pytestmark = pytest.mark.conformance


@pytest.mark.parametrize(("case", "file"), staged_cases(), ids=str)
def test_every_stage_is_right_and_clean(case, file):
    assert case.check(file).notes == []


@pytest.mark.parametrize("name", ["gfx942-matmul-f16", "gfx942-matmul-i8", "gfx1100-matmul-f16", "gfx942-conv-f16"])
@pytest.mark.parametrize("file", ["gpu.mlir.gz", "kernel.ll.gz"])
def test_unchecked_runs_are_right_too(name, file):
    Case(SHARED / "corpus" / f"iree-{name}").check(file, check=False)


@pytest.mark.parametrize("name", ["matmul-f16", "matvec-f16", "matmul-f16-pingpong", "transpose-f32"])
@pytest.mark.parametrize("file", ["distributed.mlir.gz", "gpu.mlir.gz"])
def test_sizes_are_read_from_the_file(name, file):
    case = Case(SHARED / "corpus" / f"iree-gfx942-{name}")
    arguments = case.arguments()
    simgpu.load(case.folder / file, target="gfx942").launch(*arguments)
    case.assert_expected(arguments)


@pytest.mark.parametrize("name", ["matvec-f16", "softmax-f32", "attention-f16", "argmax-f32"])
def test_bits_do_not_depend_on_batches_or_threads(name):
    case, outputs = Case(SHARED / "corpus" / f"iree-gfx942-{name}"), set()
    for batch_size, threads in ((1, 1), (3, 2), (None, 1)):
        arguments = case.arguments()
        execute(read_text(case.folder / "gpu.mlir.gz"), arguments, batch_size=batch_size, threads=threads)
        outputs.add(b"".join(values.tobytes() for values in case.outputs(arguments).values()))
    assert len(outputs) == 1


def test_the_matvec_dump_agrees_with_numpy(tmp_path):
    random = np.random.default_rng(0)
    matrix, vector = (random.integers(-4, 5, shape, np.int8) for shape in ((32000, 4096), 4096))
    paths = [tmp_path / name for name in ("a.npy", "x.npy", "y.npy")]
    expected = np.concatenate([rows.astype(np.float32) @ vector for rows in np.array_split(matrix, 100)])
    halves = np.arange(-4, 5).astype(np.float16)
    for path, values in zip(paths, (halves[matrix + 4], halves[vector + 4], expected)):
        np.save(path, values)
    arguments = "--arg", paths[0], "--arg", paths[1], "--arg", "zeros", "--expect", f"2={paths[2]}"
    outcome = simgpu_command("run", SHARED / "samples/matvec-dump.txt", "--target", "gfx942", *arguments)
    paths[0].unlink()
    assert outcome.status == 0
    assert "32000 workgroups" in outcome.out
