"""The instructions that move values between lanes. `lanes` says what becomes of inactive ones."""

import numpy as np

from simgpu.errors import InputError
from simgpu.fidelity import Level
from simgpu.hardware import lanes
from simgpu.machine import lanes as patterns
from simgpu.machine.lanes import NO_LANE, ROW, Dpp
from simgpu.program.builder import Builder
from simgpu.program.opcodes import Opcode
from simgpu.program.ssa import Value
from simgpu.program.types import I32


def dpp(build: Builder, old: Value, value: Value, control: Dpp, masks: list[int], bound: bool) -> Value:
    if control.feature:
        build.target.require(control.feature, f"DPP's {control.kind}")
    numbers, enabled = patterns.dpp_sources(control, build.wave), patterns.dpp_enabled(masks[0], masks[1], build.wave)
    sources = lanes.pattern(build, numbers)
    # With `bound` the hardware gives zero instead, which is what the program asked for only if `old` is zero too.
    meant = lanes.is_deliberate(old, value) and not (bound and (old.constant is None or old.constant.any()))
    moved = lanes.read_lanes(build, value, sources, None if bound else old, meant=meant)
    unsettled = enabled & (numbers == NO_LANE)  # for a broadcast, whether these keep their own value is not known
    if control.kind.startswith("row_bcast") and unsettled.any() and (bound or old is not value):
        build.doubt(moved, unsettled)
    if meant and build.target.major == 9:
        lanes.assume_if_inactive(build, lanes.pattern(build, np.where(enabled, numbers, NO_LANE)))
    return lanes.only_in(build, enabled, moved, old)


def dpp8(build: Builder, value: Value, selectors: int) -> Value:
    """LLVM makes these of constant shuffles."""
    build.target.require("dpp8")
    return lanes.read_lanes(build, value, lanes.pattern(build, patterns.dpp8_sources(selectors, build.wave)))


def swizzle(build: Builder, value: Value, offset: int) -> Value:
    sources = patterns.swizzle_sources(offset & 0xFFFF, build.wave)
    if sources is None:
        raise InputError("its FFT mode is not modelled")
    return lanes.read_lanes(build, value, lanes.pattern(build, sources))


def backward_permute(build: Builder, address: Value, value: Value) -> Value:
    return lanes.read_lanes(build, value, addressed_lanes(build, address))


def forward_permute(build: Builder, address: Value, value: Value) -> Value:
    """Of several lanes that send to one, the highest wins. A lane that is sent nothing gets zero."""
    senders = build.reduce(
        Opcode.HIGHEST_SENDER, addressed_lanes(build, address), build.active(), type=I32, across_lanes=True
    )
    return lanes.read_lanes(build, value, senders)


def addressed_lanes(build: Builder, address: Value) -> Value:
    """A lane's address is four times its number. RDNA3 reaches 32 lanes, taken to be the lane's own half."""
    reach = 32 if build.target.generation == "rdna3" else build.wave
    if reach < build.wave:
        build.inexact(Level.ASSUMED)
    number = build.elementwise(Opcode.LSHR, address, build.constant(2, I32))
    own = lanes.pattern(build, np.arange(build.wave) // reach * reach) if reach < build.wave else build.constant(0, I32)
    return build.elementwise(Opcode.BFI, own, number, build.constant(reach - 1, I32))


def permute_rows(
    build: Builder, old: Value, value: Value, low: Value, high: Value, cross: bool, modifiers: list[int]
) -> Value:
    build.target.require("permlane16")
    selectors = row_selectors(build, lanes.uniform(build, low), lanes.uniform(build, high))
    return _permute_rows(build, old, value, selectors, cross, modifiers)


def row_selectors(build: Builder, low: Value, high: Value) -> Value:
    """Two scalars hold a nibble for each lane of a row."""
    lane = np.arange(build.wave)
    words = lanes.only_in(build, lane % ROW < 8, low, high)
    return build.elementwise(Opcode.LSHR, words, lanes.pattern(build, lane % 8 * 4))


def row_sources(build: Builder, selectors: Value, *, cross: bool) -> Value:
    """The lanes that the low nibbles name in a lane's own row, or in the one across from it."""
    rows = lanes.pattern(build, np.arange(build.wave) // ROW * ROW ^ cross * ROW)
    return build.elementwise(Opcode.BFI, rows, selectors, build.constant(ROW - 1, I32))


def permute_rows_by_lane(
    build: Builder, old: Value, value: Value, selectors: Value, cross: bool, modifiers: list[int]
) -> Value:
    build.target.require("permlane16_var")
    return _permute_rows(build, old, value, selectors, cross, modifiers)


def _permute_rows(
    build: Builder, old: Value, value: Value, selectors: Value, cross: bool, modifiers: list[int]
) -> Value:
    sources = row_sources(build, selectors, cross=cross)
    meant = lanes.is_deliberate(old, value) and not modifiers[0]
    return lanes.read_lanes(build, value, sources, None if any(modifiers) else old, meant=meant)


def swap_halves(build: Builder, value: Value) -> Value:
    build.target.require("permlane64")
    return value if build.wave == 32 else exchange(build, value, 32, None)


def swap_rows(build: Builder, a: Value, b: Value, row: int, keeps_own: bool) -> tuple[Value, Value]:
    """The odd rows of a change places with the even rows of b."""
    build.target.require(f"permlane{row}_swap")
    odd = np.arange(build.wave) & row != 0
    return (
        lanes.only_in(build, odd, exchange(build, b, row, a if keeps_own else None), a),
        lanes.only_in(build, ~odd, exchange(build, a, row, b if keeps_own else None), b),
    )


def exchange(build: Builder, value: Value, distance: int, fallback: Value | None) -> Value:
    return lanes.read_lanes(build, value, lanes.pattern(build, np.arange(build.wave) ^ distance), fallback)
