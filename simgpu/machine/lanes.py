"""Which lane each lane reads, for the cross-lane instructions whose pattern is an immediate."""

from functools import cache
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from simgpu.machine import isa

ROW = 16
NO_LANE = -1
BLGP_VALUES = range(8)


class Dpp(NamedTuple):
    kind: str
    amount: int

    @property
    def control(self) -> int:
        return isa.read("lanes")["dpp"][self.kind]["base"] + self.amount

    @property
    def feature(self) -> str | None:
        return isa.read("lanes")["dpp"][self.kind].get("feature")


def dpp_amounts(kind: str) -> range:
    least, most = isa.read("lanes")["dpp"][kind].get("amounts", (0, 0))
    return range(least, most + 1)


def decode_dpp(control: int) -> Dpp | None:
    candidates = (Dpp(kind, control - entry["base"]) for kind, entry in isa.read("lanes")["dpp"].items())
    return next((dpp for dpp in candidates if dpp.amount in dpp_amounts(dpp.kind)), None)


@cache
def dpp_sources(dpp: Dpp, wave: int) -> NDArray:
    """`NO_LANE` where a shift runs off the end of its row or wave."""
    lane, n = np.arange(wave), dpp.amount
    place = lane % ROW
    row = lane - place
    sources = {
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
    sources.setflags(write=False)
    return sources


def dpp8_sources(selectors: int, wave: int) -> NDArray:
    """Three bits for each of eight lanes name its source among them."""
    group, place = np.divmod(np.arange(wave), 8)
    return 8 * group + (selectors >> 3 * place & 7)


def dpp_enabled(row_mask: int, bank_mask: int, wave: int) -> NDArray:
    lane = np.arange(wave)
    return (row_mask >> lane // ROW) & (bank_mask >> lane // 4 % 4) & 1 == 1


def swizzle_sources(offset: int, wave: int) -> NDArray | None:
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


def blgp_sources(blgp: int, wave: int) -> NDArray:
    """Whose B each lane of a matrix instruction takes."""
    pattern = isa.read("lanes")["blgp"][blgp]
    return (np.arange(wave) + pattern["rotation"]) % pattern["period"] + pattern["first"]


def lds_slot_bytes(size: int) -> int:
    """How far apart the lanes' data land, when each loads `size` bytes straight into LDS."""
    return isa.read("lanes")["lds_slot_bytes"][str(size)]


def _quad_sources(selectors: int, lane: NDArray) -> NDArray:
    return lane & ~3 | selectors >> 2 * (lane % 4) & 3
