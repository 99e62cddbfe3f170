"""One kernel under many layouts, right and wrong."""

import re

import pytest

from tests.kernels import kernel_text
from tests.support import simgpu_command

PLAIN = {"a": "m * 256 + k", "b": "k * 48 + n", "o": "i * 48 + n"}
TILED = "w_n * 4096 + k floordiv 16 * 256 + k mod 16 floordiv 4 * 64 + r * 4 + e"
_NAMES = {
    "m": "(w_m * 16 + r)",
    "n": "(w_n * 16 + r)",
    "i": "(w_m * 16 + q * 4 + e)",
    "k": "(s + q * 4 + e)",
    "w_m": "(t floordiv 192)",
    "w_n": "(t floordiv 64 mod 3)",
    "q": "(t floordiv 16 mod 4)",
    "r": "(t mod 16)",
}


def kernel(offsets):
    """Slot e of lane (q, r) in wave (w_m, w_n) finds its element at these offsets, in the trip that starts at k = s."""

    def at(name, start):
        text = offsets[name]
        for short, long in _NAMES.items():
            text = re.sub(rf"\b{short}\b", long, text)
        return [f"%{name}{e} = affine.apply affine_map<(t, s, e) -> ({text})>(%tid, {start}, %c{e})" for e in range(4)]

    lines = ["%zero = arith.constant dense<0.0> : vector<4xf32>"]
    lines += ["%sum = scf.for %s = %c0 to %c32 step %c16 iter_args(%acc = %zero) -> vector<4xf32> {"]
    for name in "ab":
        lines += at(name, "%s") + [f"%{name}_{e} = memref.load %{name}[%{name}{e}] : memref<?xf16>" for e in range(4)]
        lines += [f"%{name}s = vector.from_elements %{name}_0, %{name}_1, %{name}_2, %{name}_3 : vector<4xf16>"]
    lines += ["%d = amdgpu.mfma 16x16x16 %as * %bs + %acc : vector<4xf16>, vector<4xf16>, vector<4xf32>"]
    lines += ["scf.yield %d : vector<4xf32> }", *at("o", "%c0"), "%e:4 = vector.to_elements %sum : vector<4xf32>"]
    lines += [f"memref.store %e#{e}, %out[%o{e}] : memref<?xf32>" for e in range(4)]
    return kernel_text("%a: memref<?xf16>, %b: memref<?xf16>, %out: memref<?xf32>", "\n".join(lines))


@pytest.fixture
def diagnosed(tmp_path):
    def run(changes, shapes=("32x256", "256x48", "32x48"), expect=None):
        """What is said of the layouts; `expect` has the changes to the kernel whose output is expected."""
        options = ["--target", "gfx942", "--block", 384, "--grid", 1]
        for shape, contents in zip(shapes, ("f16=random", "f16=random", "f32=zeros")):
            options += ["--arg", f"{shape}x{contents}"]
        if expect is not None:
            (tmp_path / "right.mlir").write_text(kernel(PLAIN | expect))
            simgpu_command("run", tmp_path / "right.mlir", *options, "--save", f"2={tmp_path}/c.npy")
            options += ["--expect", f"2={tmp_path}/c.npy"]
        (tmp_path / "kernel.mlir").write_text(kernel(PLAIN | changes))
        out = simgpu_command("run", tmp_path / "kernel.mlir", *options, "--trace", tmp_path / "run.trace").out
        assert "The trace of" in out and "finding" not in out
        return "\n".join(line.partition("layout: ")[2] for line in out.splitlines() if ": layout: " in line)

    return run


@pytest.mark.parametrize(
    ("changes", "shapes"),
    [
        ({}, ("32x256", "256x48", "32x48")),
        ({"b": "n * 256 + k"}, ("32x256", "48x256", "32x48")),
        ({"a": "k * 32 + m", "o": "n * 32 + i"}, ("256x32", "256x48", "48x32")),
        ({"b": TILED}, ("32x256", "48x256", "32x48")),
        ({"b": TILED}, ("32x256", "256x48", "32x48")),
        ({"b": TILED}, ("32x256", "3x4096", "32x48")),
        ({"a": "m * 256 + k + 64"}, ("32x256", "128x48", "32x48")),
        ({"o": "i * 64 + n + 16"}, ("32x256", "256x48", "32x64")),
    ],
    ids=[
        "plain",
        "B as NxK",
        "A and C across",
        "shuffled NxK",
        "shuffled KxN",
        "shuffled by tile",
        "part of A",
        "part of C",
    ],
)
def test_right_layouts_are_not_diagnosed(diagnosed, changes, shapes):
    assert diagnosed(changes, shapes) == ""


@pytest.mark.parametrize(
    ("changes", "said"),
    [
        ({"a": "m * 255 + k"}, "a row of A mixes rows and columns of arg0"),
        ({"a": "m * 257 + k"}, "the rows of A start at different k of arg0"),
    ],
)
def test_what_may_be_a_shuffled_operand_is_named_once_results_are_wrong(diagnosed, changes, said):
    assert diagnosed(changes, expect={}).startswith(said)


def test_an_operand_that_is_read_in_the_other_shape(diagnosed):
    assert diagnosed({"b": "n * 256 + k"}) == "B is transposed: arg1 is [256, 48], but is read as [48, 256]"


def test_nothing_is_said_of_results_that_are_as_expected(diagnosed):
    mirrored = {"o": "(31 - i) * 48 + n"}
    assert "stored by the wrong layout" in diagnosed(mirrored)
    assert diagnosed(mirrored, expect=mirrored) == ""
