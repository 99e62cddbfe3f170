"""The bugs of IREE that the sweep has found, each with the evidence on which it is blamed."""

import numpy as np

from tests.sweep.iree_kernels.program import stored, width
from tests.sweep.runner import Bug

HALF_ACCUMULATORS = Bug(
    "IREE stores the unwritten halves of RDNA3's 16-bit accumulators", finding="writes only the other half"
)
SHARED_TILE = Bug(
    "IREE has all threads pad their Winograd tiles in one allocation", finding="race: (wave|lanes)|divergent-b"
)
SHARED_NIBBLES = Bug(
    "IREE pads 4-bit tiles by plain updates of bytes that threads share", finding="race: (workgroup|lanes)"
)
UNSHIFTED = Bug("IREE fuses a pad into a store and forgets its low side", finding="race: workgroup .* writes it")
REPEATED = Bug("IREE has every wave repeat an update in place", finding="race: wave")


def scaled_fp8_layout(blocks, a, b, a_scales, b_scales):
    """IREE gives each lane a block of 32 k. The hardware takes its halves from two of the instruction's `blocks`."""
    instruction, lane_group = np.divmod(np.arange(a.shape[1])[:, None], blocks)
    used = instruction * blocks + np.arange(32) // 16 * (blocks // 2) + lane_group // 2
    product = np.einsum("mkj,nkj->mn", a * a_scales[:, used], b * b_scales[:, used])
    return Bug("IREE pairs 8-bit floats with the scales of other blocks", gives=[product])


def wide_sparse_layout(equation, k, right, a, b):
    """IREE gives a lane consecutive k of B. gfx950 takes the second half of them from K/2 further on."""
    own = k // 4
    held = np.arange(k).reshape(4, 2, own // 4, 2).swapaxes(1, 2).reshape(4, own)  # by lane group and slot
    partners = np.empty(k, int)
    partners[held.ravel()] = held.reshape(4, 2, -1).swapaxes(0, 1).ravel()
    axis = equation.split(",")[1].index("k")
    taken = b.take((np.arange(0, b.shape[axis], k)[:, None] + partners).ravel(), axis)
    return Bug("IREE lays out gfx950's sparse B as gfx942's", gives=[right + np.einsum(equation, a, taken - b)])


def unswapped_wmma(equation, right, a, b):
    """For a column-major accumulator it must swap A and B. It does not, so each tile of the product is transposed."""
    product = np.einsum(equation, a, b)
    turned = product.reshape(len(product) // 16, 16, -1, 16).swapaxes(1, 3).reshape(product.shape)
    return Bug("IREE transposes the tiles of a column-major WMMA", gives=[right - product + turned])


def one_cluster_for_two(right):
    """It ends a reduction over 32 lanes with `readlane 31`, though a wave of 64 has two such clusters."""
    return Bug("IREE gives both halves of a wave64 the first half's result", gives=[right[::2].repeat(2)])


def emulated_fp4(values):
    """Ties above 0.25 go away from zero, and what lies between -0.5 and 0 loses its sign."""
    nudged = np.where(abs(values) < 0.5, abs(values), values * (1 + 2.0**-23))
    return Bug("MLIR's emulation misrounds to fp4", gives=[stored(nudged, "f4E2M1FN")])


def narrow_overread(tensor):
    """Not knowing that a run of narrow integers starts on a byte, it loads a byte more, which it does not use."""
    size = tensor.values.size * width(tensor.element) // 8
    return Bug("IREE reads a byte past packed integers", finding=f"out-of-bounds: it reads .* to {size}\\)")
