"""Families of convolutions and pooling."""

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from tests.sweep.iree_kernels import bugs
from tests.sweep.iree_kernels.movement import padded


def _types(p):
    return p.choose(("f16", "f32"), ("f16", "f32"), ("bf16", "f32"), ("f32", "f32"), ("i8", "i32"))


def _windows(values, axes, kernel, stride, dilation):
    """The axes become those of the result; the window's own come last."""
    windows = sliding_window_view(values, [(size - 1) * dilation + 1 for size in kernel], axes)
    steps = [stride if axis in axes else 1 for axis in range(values.ndim)] + [dilation] * len(axes)
    return windows[tuple(slice(None, None, step) for step in steps)]


def _steps(p, rank):
    stride, dilation = p.choose((1, 1), (1, 1), (2, 1), (1, 2), (2, 2))
    vector = f"vector<{rank}xi64>"
    return stride, dilation, f"{{strides = dense<{stride}> : {vector}, dilations = dense<{dilation}> : {vector}}}"


def _convolution(p, name, image, filter, result, sizes, pad=0):
    """Layouts are letters: `dhw` lie along the image, and `xyz` along the filter."""
    (type, accumulator), axes = _types(p), [axis for axis, letter in enumerate(image) if letter in "dhw"]
    stride, dilation, attributes = _steps(p, len(axes))
    x, w = (p.small([sizes[letter] for letter in layout], type, 2) for layout in (image, filter))
    values, taps = x.values, "xyz"[-len(axes) :]
    if pad:
        x, values = padded(p, x, [(pad, pad) if axis in axes else (0, 0) for axis in range(len(image))], 0)
    windows = _windows(values, axes, [sizes[letter] for letter in taps], stride, dilation)
    expected = np.einsum(f"{image}{taps},{filter}->{result}", windows, w.values, optimize=True)
    output = p.structured(f"linalg.{name} {attributes}", [x, w], [p.full(expected.shape, accumulator)])[0]
    known = [bugs.REPEATED if p.compiler.release < (3, 8) else bugs.UNSHIFTED] * bool(pad)
    return p.trial(f"{name} stride {stride} dilation {dilation} pad {pad}", (output, expected), bugs=known)


def _image(p):
    options = (1, 10, 10, 16, 32, 3, 3), (2, 9, 13, 8, 24, 3, 2), (1, 15, 15, 3, 16, 5, 5), (2, 8, 8, 32, 32, 1, 1)
    return dict(zip("nhwcfyz", p.choose(*options)))


def convolution(p):
    if p.chance(0.3):
        p.flags.append(p.choose("codegen-llvmgpu-use-igemm=false", "codegen-llvmgpu-use-direct-convolution"))
    name, filter = p.choose(("hwcf", "yzcf"), ("fhwc", "fyzc"))
    return _convolution(p, f"conv_2d_nhwc_{name}", "nhwc", filter, "nhwf", _image(p))


def padded_convolution(p):
    p.flags.append("dispatch-creation-enable-fuse-padding-into-linalg-consumer-ops")
    return _convolution(p, "conv_2d_nhwc_hwcf", "nhwc", "yzcf", "nhwf", _image(p), pad=p.choose(1, 2))


def other_convolution(p):
    layouts = p.choose(
        ("conv_2d_nchw_fchw", "nchw", "fcyz", "nfhw"),
        ("conv_2d_nchw_fchw", "nchw", "fcyz", "nfhw"),
        ("conv_1d_nwc_wcf", "nwc", "zcf", "nwf"),
        ("conv_3d_ndhwc_dhwcf", "ndhwc", "xyzcf", "ndhwf"),
        ("conv_2d_nhwgc_gfhwc", "nhwgc", "gfyzc", "nhwgf"),
    )
    return _convolution(p, *layouts, _image(p) | {"d": 3, "x": 2, "g": 2})


def winograd(p):
    """Its transforms lose some precision."""
    p.flags.append("preprocessing-pass-pipeline=builtin.module(util.func(iree-linalg-ext-convert-conv2d-to-winograd"
                   "{replace-all-convs}))")  # fmt: skip
    x, w = p.small((1, *p.choose((8, 8), (12, 15)), 8), "f32"), p.small((3, 3, 8, 16), "f32")
    expected = np.einsum("nhwcyz,yzcf->nhwf", _windows(x.values, [1, 2], (3, 3), 1, 1), w.values)
    output = p.structured("linalg.conv_2d_nhwc_hwcf", [x, w], [p.full(expected.shape, "f32")])[0]
    return p.trial("Winograd", (output, expected), atol=1e-2, bugs=[bugs.SHARED_TILE] * (x.shape[1] != 8))


def depthwise(p):
    layouts = p.choose(("nhwc_hwc", "nhwc", "yzc", "nhwc"), ("nchw_chw", "nchw", "cyz", "nchw"))
    return _convolution(p, f"depthwise_conv_2d_{layouts[0]}", *layouts[1:], _image(p))


def pooling(p):
    layout, kind = p.choose(("nhwc", "max"), ("nhwc", "min"), ("nhwc", "sum"), ("nchw", "max"), ("nchw", "sum"))
    sizes, type, (stride, dilation, attributes) = _image(p), p.choose("f32", "f16", "i8", "i32"), _steps(p, 2)
    x, kernel = p.small([sizes[letter] for letter in layout], type), p.choose((2, 2), (3, 3))
    axes = [layout.index(letter) for letter in "hw"]
    expected = getattr(np, kind)(_windows(x.values, axes, kernel, stride, dilation), axis=(-2, -1))
    start = p.full(expected.shape, type, {"max": -100, "min": 100, "sum": 0}[kind])
    output = p.structured(f"linalg.pooling_{layout}_{kind} {attributes}", [x, p.empty(kernel, type)], [start])[0]
    return p.trial(f"pooling {layout} {kind} stride {stride} dilation {dilation}", (output, expected))


FAMILIES = [convolution, padded_convolution, other_convolution, winograd, depthwise, pooling]
