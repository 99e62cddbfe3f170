"""Runs the compiled `models.mlir` through `iree.runtime`, and compares it with NumPy."""

import sys

import iree.runtime
import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

models, random = iree.runtime.load_vm_flatbuffer_file(sys.argv[1], driver="hip"), np.random.default_rng(0)


def convolved(image, weights):
    return np.einsum("nhwcij,ijcf->nhwf", sliding_window_view(image, (3, 3), axis=(1, 2)), weights)


# Small integers, so that every sum is exact.
image, first, second = (np.float32(random.integers(-3, 4, each)) for each in ((1, 8, 8, 3), (3, 3, 3, 8), (3, 3, 8, 4)))
features = np.maximum(convolved(np.pad(image, [(0, 0), (1, 1), (1, 1), (0, 0)]), first), 0)
pooled = features.reshape(1, 4, 2, 4, 2, 8).max(axis=(2, 4))
np.testing.assert_array_equal(models.convolutions(image, first, second).to_host(), convolved(pooled, second))

x, weights = (random.integers(-128, 128, each, np.int8) for each in ((20, 64), (64, 32)))
np.testing.assert_array_equal(models.quantized(x, weights).to_host(), np.clip(np.int32(x) @ weights >> 9, -128, 127))

queries, keys, values = random.standard_normal((3, 3, 16), np.float32)
for n in (1, 2, 3):
    scores = np.exp(np.float64(keys[:n]) @ queries[n - 1])
    got = models.decode(queries[n - 1], keys[n - 1], values[n - 1]).to_host()
    np.testing.assert_allclose(got, scores / scores.sum() @ values[:n], atol=1e-5)
