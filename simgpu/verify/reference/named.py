"""The indexing of linalg's structured operations. Each has its body from the reader, as in the generic form."""

import re
from collections.abc import Sequence

from simgpu.ir.affine import Binary, Dim, Expr
from simgpu.ir.core import Op
from simgpu.verify.reference.buffers import View
from simgpu.verify.reference.evaluator import Evaluator, meaning
from simgpu.verify.reference.intervals import Interval
from simgpu.verify.reference.loops import Indexing, Nest

# As for einsum. An operation's own `indexing_maps` come first.
_CONTRACTIONS = {
    "matmul": "mk,kn,mn",
    "matmul_transpose_a": "km,kn,mn",
    "matmul_transpose_b": "mk,nk,mn",
    "batch_matmul": "bmk,bkn,bmn",
    "batch_matmul_transpose_a": "bkm,bkn,bmn",
    "batch_matmul_transpose_b": "bmk,bnk,bmn",
    "batch_reduce_matmul": "bmk,bkn,mn",
    "quantized_matmul": "mk,kn,,,mn",
    "quantized_batch_matmul": "bmk,bkn,,,bmn",
    "matvec": "mk,k,m",
    "vecmat": "k,kn,n",
    "batch_matvec": "bmk,bk,bm",
    "batch_vecmat": "bk,bkn,bn",
    "dot": "k,k,",
    "mmt4d": "mkxz,nkyz,mnxy",
    "batch_mmt4d": "bmkxz,bnkyz,bmnxy",
}
# The axes of the image, the filter and the result. Along d, h and w the filter slides.
_WINDOWS = {
    "conv_1d": "w,w,w",
    "conv_2d": "hw,hw,hw",
    "conv_3d": "dhw,dhw,dhw",
    "conv_1d_nwc_wcf": "nwc,wcf,nwf",
    "conv_1d_ncw_fcw": "ncw,fcw,nfw",
    "conv_2d_nhwc_hwcf": "nhwc,hwcf,nhwf",
    "conv_2d_nhwc_fhwc": "nhwc,fhwc,nhwf",
    "conv_2d_nchw_fchw": "nchw,fchw,nfhw",
    "conv_2d_ngchw_fgchw": "ngchw,fgchw,ngfhw",
    "conv_2d_ngchw_gfchw": "ngchw,gfchw,ngfhw",
    "conv_2d_nhwgc_gfhwc": "nhwgc,gfhwc,nhwgf",
    "conv_3d_ndhwc_dhwcf": "ndhwc,dhwcf,ndhwf",
    "conv_3d_ncdhw_fcdhw": "ncdhw,fcdhw,nfdhw",
    "depthwise_conv_1d_nwc_wc": "nwc,wc,nwc",
    "depthwise_conv_1d_ncw_cw": "ncw,cw,ncw",
    "depthwise_conv_1d_nwc_wcm": "nwc,wcm,nwcm",
    "depthwise_conv_2d_nhwc_hwc": "nhwc,hwc,nhwc",
    "depthwise_conv_2d_nchw_chw": "nchw,chw,nchw",
    "depthwise_conv_2d_nhwc_hwcm": "nhwc,hwcm,nhwcm",
    "depthwise_conv_3d_ndhwc_dhwc": "ndhwc,dhwc,ndhwc",
    "depthwise_conv_3d_ncdhw_cdhw": "ncdhw,cdhw,ncdhw",
    "depthwise_conv_3d_ndhwc_dhwcm": "ndhwc,dhwcm,ndhwcm",
}
_WINDOWS |= {f"{name}_q": "{},{},,,{}".format(*axes.split(",")) for name, axes in _WINDOWS.items()}
_WINDOWS |= {
    f"pooling_{image}_{kind}": f"{image},{re.sub('[nc]', '', image)},{image}"
    for image in ("nwc", "ncw", "nhwc", "nchw", "ndhwc")
    for kind in ("sum", "max", "min", "max_unsigned", "min_unsigned")
}
_ELEMENTWISE = """
    generic contract scaled_contract fill copy map elementwise elemwise_unary elemwise_binary add sub mul div
    div_unsigned max min powf select exp log abs ceil floor negf reciprocal round sqrt rsqrt square tanh erf
""".split()  # noqa: SIM905


@meaning(*(f"linalg.{name}" for name in (*_CONTRACTIONS, *_WINDOWS, *_ELEMENTWISE, "transpose", "broadcast", "reduce")))
def structured(evaluator: Evaluator, op: Op, *given: Interval | View) -> list[Interval]:
    operands = [each.read() if isinstance(each, View) else each for each in given]
    results = Nest(evaluator, op.body, operands, _maps(op, [len(operand.shape) for operand in operands])).results()
    for view, result in zip(given[-len(results) :], results):
        if isinstance(view, View):
            view.write(result)
    return results[: len(op.results)]


def _maps(op: Op, ranks: list[int]) -> Sequence[Indexing]:
    name, attributes = op.name.removeprefix("linalg."), op.attributes
    if "indexing_maps" in attributes:
        return [map.results for map in attributes["indexing_maps"]]
    if name in _CONTRACTIONS:
        return _lettered(_CONTRACTIONS[name].split(","))
    if name in _WINDOWS:
        return _windowed(op, _WINDOWS[name].split(","))
    loops = [Dim(loop) for loop in range(max(ranks))]
    if name == "transpose":
        return loops, [loops[axis] for axis in attributes["permutation"]]
    fewer = [loop for loop in loops if loop.position not in attributes.get("dimensions", ())]
    return [loops if rank == len(loops) else fewer if rank else [] for rank in ranks]


def _lettered(operands: list[str]) -> list[list[Expr]]:
    letters = list(dict.fromkeys("".join(operands)))
    return [[Dim(letters.index(letter)) for letter in operand] for operand in operands]


def _windowed(op: Op, operands: list[str]) -> list[list[Expr]]:
    sliding = [letter for letter in operands[0] if letter in "dhw"]
    window = re.sub("[dhw]", lambda found: found[0].upper(), operands[1])
    maps = _lettered([operands[0], window, *operands[2:]])
    for number, letter in enumerate(sliding):
        steps = [op.attributes[name].elements if name in op.attributes else (1,) for name in ("strides", "dilations")]
        stride, dilation = (int(step[number % len(step)]) for step in steps)
        axis = operands[0].index(letter)
        offset = Binary("*", maps[1][window.index(letter.upper())], dilation)
        maps[0][axis] = Binary("+", Binary("*", maps[0][axis], stride), offset)
    return maps
