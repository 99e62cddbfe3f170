"""Functions of several kernels and of dynamic shape, in machine code, against plain NumPy."""

from itertools import cycle

import numpy as np
import pytest

import simgpu
from simgpu.testing.networks import Network
from tests.lowering.checks import compiled

TARGETS = ("gfx942", "gfx1100", "gfx1201")
DYNAMIC_MATMUL = Network([("matrix", -1, -1), ("matmul", "f16", -1, False)]).source


def softmax(x):
    weights = np.exp(x - x.max(1, keepdims=True))
    return weights / weights.sum(1, keepdims=True)


def convolution(image, weights):
    windows = np.lib.stride_tricks.sliding_window_view(image, (5, 5), (1, 2))[:, ::2, ::2, :, ::2, ::2]
    return np.einsum("nhwcij,ijcf->nhwf", windows, weights).reshape(-1, weights.shape[-1])


def half(x):
    return x.astype(np.float16).astype(float)


# The layers, what they compute, the kernels that they become, and how many of those use the matrix cores.
NETWORKS = {
    "softmax": ([("matrix", 37, 211), ("softmax", 1)], softmax, 3, 0),
    "convolution": ([("convolution", "f16", 2, 9, 5, 20, 3, 2, 2)], convolution, 2, 1),
    "two layers": (
        [("matrix", 19, 16), ("matmul", "f16", 32, False), ("bias", 1), ("activation", "relu"),
         ("matmul", "f16", 9, True), ("bias", 1)],
        lambda x, w, b, v, c: half(np.maximum(half(x) @ w + b, 0)) @ v.T + c,
        2,
        2,
    ),
    "attention": (
        [("matrix", 19, 16), ("attention", "f16", 24, 16), ("residual",)],
        lambda x, k, v: softmax(half(x) @ k.T / 8) @ v + x,
        4,
        2,
    ),
    "quantized": (
        [("quantized_matmul", 19, 16, 32, 3, -7), ("transpose",)], lambda a, b: ((a - 3) @ (b + 7)).T / 1024, 3, 1
    ),
}  # fmt: skip


def inputs_of(network):
    random = np.random.default_rng(0)
    dtypes = {"f32": np.float32, "f16": np.float16, "i8": np.int8}
    shapes = ((each.element, [size.length for size in each.shape]) for each in network.arguments)
    return [
        (random.uniform(-1, 1, shape) * (127 if type == "i8" else 1)).astype(dtypes[type]) for type, shape in shapes
    ]


SAMPLE = list(zip(NETWORKS, cycle(TARGETS)))  # `python -m tests.sweep.pipeline` runs and verifies each on every target


@pytest.mark.parametrize(("name", "target"), SAMPLE)
def test_it_equals_numpy(name, target):
    layers, compute, kernels, on_cores = NETWORKS[name]
    network = Network(layers)
    inputs = inputs_of(network)
    expected = compute(*(each.astype(float) for each in inputs))
    out, (stages, kernel) = np.empty(expected.shape, np.float32), compiled(network.source, target)
    assert not kernel.launch(*inputs, out).notes
    np.testing.assert_allclose(out, expected, rtol=1e-5, atol=1e-6 if name == "softmax" else 1e-3)
    _, *texts = stages[-1].split("llvm.func")
    assert (len(texts), sum("rocdl.mfma" in text or "rocdl.wmma" in text for text in texts)) == (kernels, on_cores)


@pytest.mark.parametrize("target", TARGETS)
def test_one_compilation_serves_any_sizes(target):
    kernel, random = compiled(DYNAMIC_MATMUL, target).kernel, np.random.default_rng(0)
    for m, n, k in (1, 1, 1), (67, 3, 35), (5, 65, 33):
        a, b = random.integers(0, 9, (m, k)).astype(np.float32), random.integers(0, 9, (k, n)).astype(np.float16)
        out = np.empty((m, n), np.float32)
        assert not kernel.launch(a, b, out).notes
        np.testing.assert_array_equal(out, a @ b)


@pytest.mark.parametrize(
    ("shapes", "message"),
    [
        ([(3, 4), (5, 6), (3, 6)], r"line \d+: the arguments do not fit .* a size is 5 where it must be 4"),
        ([(3, 4), (4, 6), (6, 3)], r"arg2 \(\?x\?xf32\) must be \[3, 6\] for these inputs, not \[6, 3\]"),
        ([(3, 0), (0, 6), (3, 6)], "a dynamic size is 0, and each must be from 1"),
        ([(12,), (4, 6), (3, 6)], "takes its dynamic sizes from the array"),
    ],
)
def test_sizes_that_do_not_fit_are_refused(shapes, message):
    with pytest.raises(simgpu.InputError, match=message):
        compiled(DYNAMIC_MATMUL, "gfx942").kernel.launch(*map(np.zeros, shapes, ("f4", "f2", "f4")))


def test_several_kernels_take_no_grid():
    kernel = simgpu.compile(
        Network([("matrix", 1, 1), ("subtract", "addf", 1), ("subtract", "addf", 0)]).source, target="gfx942"
    )
    with pytest.raises(simgpu.InputError, match="3 kernels, each with its own grid"):
        kernel.launch(np.zeros((1, 1), np.float32), np.zeros((1, 1), np.float32), grid=2)
