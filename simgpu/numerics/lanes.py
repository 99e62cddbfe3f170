"""Which lane each lane reads, for the cross-lane instructions whose pattern is an immediate."""

from typing import NamedTuple

import numpy as np

from simgpu.numerics.dtypes import Array

ROW = 16
NO_LANE = -1

# The first DPP control of each kind, by MLIR's name where it has one. Below them all lies `quad_perm`.
DPP_CONTROLS = {
    "row_shl": 0x100, "row_shr": 0x110, "row_ror": 0x120,
    "wave_shl": 0x130, "wave_rol": 0x134, "wave_shr": 0x138, "wave_ror": 0x13C,
    "row_mirror": 0x140, "row_half_mirror": 0x141, "row_bcast_15": 0x142, "row_bcast_31": 0x143,
    "row_share": 0x150, "row_xmask": 0x160,
}  # fmt: skip
DPP_AMOUNTS = {
    "row_shl": range(1, ROW), "row_shr": range(1, ROW), "row_ror": range(1, ROW),
    "row_share": range(ROW), "row_xmask": range(ROW),
}  # fmt: skip


class Dpp(NamedTuple):
    kind: str
    amount: int


def decode_dpp(control: int) -> Dpp | None:
    if control in range(DPP_CONTROLS["row_shl"]):
        return Dpp("quad_perm", control)
    for kind, first in DPP_CONTROLS.items():
        if control - first in DPP_AMOUNTS.get(kind, [0]):
            return Dpp(kind, control - first)
    return None


def dpp_sources(dpp: Dpp, wave: int) -> Array:
    """`NO_LANE` where a shift runs off the end of its row or wave."""
    lane, n = np.arange(wave), dpp.amount
    place = lane % ROW
    row = lane - place
    return {
        "quad_perm": _quad_sources(n, lane),
        "row_shl": np.where(place + n < ROW, lane + n, NO_LANE),
        "row_shr": np.where(place >= n, lane - n, NO_LANE),
        "row_ror": row + (place - n) % ROW,
        "wave_shl": np.where(lane + 1 < wave, lane + 1, NO_LANE),
        "wave_shr": np.where(lane > 0, lane - 1, NO_LANE),
        "wave_rol": (lane + 1) % wave,
        "wave_ror": (lane - 1) % wave,
        "row_mirror": lane ^ 15,
        "row_half_mirror": lane ^ 7,
        "row_bcast_15": np.where(lane >= ROW, row - 1, NO_LANE),
        "row_bcast_31": np.where(lane >= 32, 31, NO_LANE),
        "row_share": row + n,
        "row_xmask": lane ^ n,
    }[dpp.kind]


def dpp_enabled(row_mask: int, bank_mask: int, wave: int) -> Array:
    lane = np.arange(wave)
    return (row_mask >> lane // ROW) & (bank_mask >> lane // 4 % 4) & 1 == 1


def swizzle_sources(offset: int, wave: int) -> Array | None:
    """For `ds_swizzle`, which works within each 32 lanes. None for its FFT mode, which is not modelled."""
    lane = np.arange(wave)
    half, low, middle, high = lane & 32, offset & 31, offset >> 5 & 31, offset >> 10 & 31
    if offset < 0x8000:
        return half | ((lane & low | middle) ^ high)
    if offset < 0xC000:
        return _quad_sources(offset & 0xFF, lane)
    if offset < 0xE000:
        return half | lane & low | (lane - middle if high & 1 else lane + middle) & ~low & 31
    return None


def _quad_sources(selectors: int, lane: Array) -> Array:
    return lane & ~3 | selectors >> 2 * (lane % 4) & 3
