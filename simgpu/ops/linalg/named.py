"""The indexing maps that a named operation's name and attributes stand for."""

import re
from collections.abc import Sequence

from simgpu.ir.affine import Binary, Dim, Expr
from simgpu.ir.attributes import Dense
from simgpu.ir.core import Op

Maps = list[tuple[Expr, ...]]

# The loops in order; then each operand's indices.
CONTRACTIONS = {
    "dot": "k: k, k, ",
    "matvec": "mk: mk, k, m",
    "vecmat": "nk: k, kn, n",
    "matmul": "mnk: mk, kn, mn",
    "matmul_unsigned": "mnk: mk, kn, mn",
    "matmul_transpose_a": "mnk: km, kn, mn",
    "matmul_transpose_b": "mnk: mk, nk, mn",
    "quantized_matmul": "mnk: mk, kn, , , mn",
    "batch_matvec": "bmk: bmk, bk, bm",
    "batch_vecmat": "bnk: bk, bkn, bn",
    "batch_matmul": "bmnk: bmk, bkn, bmn",
    "batch_matmul_transpose_a": "bmnk: bkm, bkn, bmn",
    "batch_matmul_transpose_b": "bmnk: bmk, bnk, bmn",
    "quantized_batch_matmul": "bmnk: bmk, bkn, , , bmn",
    "batch_reduce_matmul": "bmnk: bmk, bkn, mn",
    "mmt4d": "MNKmnk: MKmk, NKnk, MNmn",
    "batch_mmt4d": "bMNKmnk: bMKmk, bNKnk, bMNmn",
}
# The last of these were dropped in favour of `linalg.elementwise`.
ELEMENTWISE = (
    "copy", "fill", "map", "elementwise",
    "abs", "add", "ceil", "div", "div_unsigned", "elemwise_binary", "elemwise_unary", "erf", "exp", "floor", "log",
    "max", "min", "mul", "negf", "powf", "reciprocal", "round", "rsqrt", "select", "sqrt", "square", "sub", "tanh",
)  # fmt: skip
_WINDOW = re.compile(r"(depthwise_conv|conv|pooling)(?:_([123])d)?(?:_(n[a-z]+)_([a-z]+))?(?:_unsigned|_q)?")
_SPATIAL = "dhw"


def maps_of(op: Op, ranks: Sequence[int]) -> Maps:
    """An indexing map's results for each operand, given their ranks."""
    name = op.name.removeprefix("linalg.")
    loops = tuple(Dim(loop) for loop in range(max(ranks)))
    if "indexing_maps" in op.attributes:
        return [map.results for map in op.attributes["indexing_maps"]]
    if name in CONTRACTIONS:
        letters, operands = CONTRACTIONS[name].split(":")
        return [tuple(Dim(letters.index(letter)) for letter in each.strip()) for each in operands.split(",")]
    if name in ELEMENTWISE:
        return [loops if rank else () for rank in ranks]
    if name == "transpose":
        return [tuple(Dim(list(op.attributes["permutation"]).index(loop.position)) for loop in loops), loops]
    if name in ("broadcast", "reduce"):
        fewer = tuple(loop for loop in loops if loop.position not in op.attributes["dimensions"])
        return [fewer, loops] if name == "broadcast" else [loops] * (len(ranks) // 2) + [fewer] * (len(ranks) // 2)
    if match := _WINDOW.fullmatch(name):
        image, window, result = _window_maps(op, *match.groups())
        return [image, window, *[()] * (len(ranks) - 3), result]
    raise op.error("this operation is not modelled")


def _window_maps(op: Op, kind: str, rank: str | None, image: str | None, window: str) -> Maps:
    """Convolutions and pools are named after their layouts. A capital is a position within the window."""
    image = image or _SPATIAL[-int(rank or 0) :]
    spatial = [letter for letter in image if letter in _SPATIAL]
    window = "".join(spatial) if kind == "pooling" or window is None else window
    window = "".join(letter.upper() if letter in _SPATIAL else letter for letter in window)
    result = image.replace("c", "f") if "f" in window else image + "m" * ("m" in window)
    loops = result + "".join(letter for letter in window if letter not in result)
    strides, dilations = (_factors(op.attributes.get(name), spatial) for name in ("strides", "dilations"))

    def index(letter: str) -> Dim:
        return Dim(loops.index(letter))

    def slide(letter: str) -> Expr:
        start = Binary("*", index(letter), strides[letter])
        return Binary("+", start, Binary("*", index(letter.upper()), dilations[letter]))

    return [
        tuple(slide(letter) if letter in spatial else index(letter) for letter in image),
        tuple(map(index, window)),
        tuple(map(index, result)),
    ]


def _factors(attribute: Dense | None, letters: list[str]) -> dict[str, int]:
    given = attribute.elements if attribute else (1,)
    return dict(zip(letters, map(int, given * len(letters) if len(given) == 1 else given), strict=True))
