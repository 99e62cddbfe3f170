"""The hardware's cross-lane instructions, in amdgpu and rocdl. `lanes` says what becomes of inactive lanes."""

import numpy as np

from simgpu.fidelity import Level
from simgpu.frontends.mlir.dialects import lanes
from simgpu.frontends.mlir.dialects.instructions import immediates
from simgpu.frontends.mlir.translator import Translator
from simgpu.ir.core import Op
from simgpu.machine import lanes as patterns
from simgpu.machine.lanes import NO_LANE, ROW, Dpp
from simgpu.numerics.dtypes import Array
from simgpu.ops.registry import operation
from simgpu.program.ssa import Value
from simgpu.program.types import I32
from simgpu.program.values import Datum, map_values


@operation("amdgpu.dpp")
def dpp(op: Op, build: Translator, old: Value, value: Value) -> Value:
    (kind,), argument, amount = op.flags("kind"), op.attributes.get("permArgument"), 0
    if kind == "quad_perm":
        if len(argument or ()) != 4 or not set(op.attributes["permArgument"]) <= {0, 1, 2, 3}:
            raise op.error("quad_perm needs four lanes, each from 0 to 3")
        amount = sum(lane << 2 * place for place, lane in enumerate(op.attributes["permArgument"]))
    elif len(amounts := patterns.dpp_amounts(kind)) > 1:
        if argument not in amounts:
            raise op.error(f"{kind} needs an amount from {amounts[0]} to {amounts[-1]}")
        amount = op.attributes["permArgument"]
    masks = immediates(op, (), "row_mask", "bank_mask", default=0xF)
    return _dpp(build, old, value, Dpp(kind, amount), masks, op.attributes.get("bound_ctrl", False))


@operation("rocdl.update.dpp")
def update_dpp(op: Op, build: Translator, old: Value, value: Value, *trailing: Value) -> Value:
    control, *masks, bound = immediates(op, trailing, "dppCtrl", "rowMask", "bankMask", "boundCtrl")
    decoded = patterns.decode_dpp(control)
    if decoded is None:
        raise op.error(f"{control:#x} is not a DPP control")
    return _dpp(build, old, value, decoded, masks, bool(bound))


def _dpp(build: Translator, old: Value, value: Value, control: Dpp, masks: list[int], bound: bool) -> Value:
    if control.feature:
        build.target.require(control.feature, f"DPP's {control.kind}")
    sources = lanes.pattern(build, patterns.dpp_sources(control, build.wave))
    # With `bound` the hardware gives zero instead, which is what the program asked for only if `old` is zero too.
    meant = lanes.is_deliberate(old, value) and not (bound and (old.constant is None or old.constant.any()))
    moved = lanes.read_lanes(build, value, sources, None if bound else old, meant=meant)
    return lanes.only_in(build, patterns.dpp_enabled(masks[0], masks[1], build.wave), moved, old)


@operation("amdgpu.swizzle_bitmode")
def swizzle_bitmode(op: Op, build: Translator, value: Value) -> Value:
    masks = immediates(op, (), "and_mask", "or_mask", "xor_mask")
    if not all(0 <= mask < 32 for mask in masks):
        raise op.error("its masks have five bits each")
    return build.emit("rocdl.ds_swizzle", value, offset=sum(mask << 5 * place for place, mask in enumerate(masks)))


@operation("rocdl.ds_swizzle")
def swizzle(op: Op, build: Translator, value: Value, *trailing: Value) -> Value:
    (offset,) = immediates(op, trailing, "offset")
    sources = patterns.swizzle_sources(offset & 0xFFFF, build.wave)
    if sources is None:
        raise op.error("its FFT mode is not modelled")
    return lanes.read_lanes(build, value, lanes.pattern(build, sources))


@operation("rocdl.ds_bpermute")
def backward_permute(op: Op, build: Translator, address: Value, value: Value) -> Value:
    return lanes.read_lanes(build, value, _addressed_lanes(build, address))


@operation("rocdl.ds_permute")
def forward_permute(op: Op, build: Translator, address: Value, value: Value) -> Value:
    """Of several lanes that send to one, the highest wins. A lane that is sent nothing gets zero."""

    def highest_senders(targets: Array, active: Array) -> Array:
        targets, active = np.broadcast_arrays(targets, active)
        senders = np.full(targets.shape, NO_LANE, np.int32)
        workgroup, wave, lane = np.nonzero(active)
        np.maximum.at(senders, (workgroup, wave, targets[active]), lane.astype(np.int32))
        return senders.view(np.uint32)

    senders = build.reduce(
        highest_senders, _addressed_lanes(build, address), build.active(), type=I32, across_lanes=True
    )
    return lanes.read_lanes(build, value, senders)


def _addressed_lanes(build: Translator, address: Value) -> Value:
    """A lane's address is four times its number. RDNA3 reaches 32 lanes, taken to be the lane's own half."""
    reach = 32 if build.target.generation == "rdna3" else build.wave
    if reach < build.wave:
        build.inexact(Level.ASSUMED)
    return build.elementwise(
        lambda addresses, lane: (addresses >> 2 & reach - 1) + lane // reach * reach,
        address,
        build.lane_ids(I32),
        type=I32,
    )


@operation("rocdl.permlane16", "rocdl.permlanex16")
def permute_rows(
    op: Op, build: Translator, old: Value, value: Value, low: Value, high: Value, *trailing: Value
) -> Value:
    """The two scalar selectors hold a nibble for each lane of a row."""
    build.target.require("permlane16")

    def nibbles(low: Array, high: Array, lane: Array) -> Array:
        return np.where(lane % ROW < 8, low, high) >> lane % 8 * 4

    words = [word if word.integer is not None else lanes.read_first_lane(build, word) for word in (low, high)]
    selectors = build.elementwise(nibbles, *words, build.lane_ids(I32), type=I32)
    return _permute_rows(build, old, value, selectors, "x16" in op.name, immediates(op, trailing, "fi", "boundControl"))


@operation("rocdl.permlane16.var", "rocdl.permlanex16.var")
def permute_rows_by_lane(
    op: Op, build: Translator, old: Value, value: Value, selectors: Value, *trailing: Value
) -> Value:
    build.target.require("permlane16_var")
    return _permute_rows(build, old, value, selectors, "x16" in op.name, immediates(op, trailing, "fi", "boundControl"))


@operation("amdgpu.permlane_var")
def permlane_var(op: Op, build: Translator, value: Value, selectors: Value) -> Value:
    build.target.require("permlane16_var")
    cross, *modifiers = immediates(op, (), "cross", "fetch_inactive", "bound_ctrl", default=0)
    return _permute_rows(build, value, value, selectors, bool(cross), modifiers)


def _permute_rows(
    build: Translator, old: Value, value: Value, selectors: Value, cross: bool, modifiers: list[int]
) -> Value:
    rows = lanes.pattern(build, np.arange(build.wave) // ROW * ROW ^ cross * ROW)
    sources = build.elementwise(lambda row, selector: row + selector % ROW, rows, selectors, type=I32)
    meant = lanes.is_deliberate(old, value) and not modifiers[0]
    return lanes.read_lanes(build, value, sources, None if any(modifiers) else old, meant=meant)


@operation("rocdl.permlane64")
def swap_halves(op: Op, build: Translator, value: Value) -> Value:
    build.target.require("permlane64")
    return value if build.wave == 32 else _exchange(build, value, 32, None)


@operation("rocdl.permlane16.swap", "rocdl.permlane32.swap")
def swap_rows(op: Op, build: Translator, a: Value, b: Value, *trailing: Value) -> tuple[Value, Value]:
    """The odd rows of a change places with the even rows of b."""
    row = 16 if "16" in op.name else 32
    build.target.require(f"permlane{row}_swap")
    keeps_own = not any(immediates(op, trailing, "fi", "boundControl"))
    odd = np.arange(build.wave) & row != 0
    return (
        lanes.only_in(build, odd, _exchange(build, b, row, a if keeps_own else None), a),
        lanes.only_in(build, ~odd, _exchange(build, a, row, b if keeps_own else None), b),
    )


@operation("amdgpu.permlane_swap")
def permlane_swap(op: Op, build: Translator, value: Value) -> Value:
    row = op.attributes["row_length"]
    if row not in (16, 32):
        raise op.error(f"its rows are of 16 or 32 lanes, not {row}")
    build.target.require(f"permlane{row}_swap")
    keeps_own = not any(immediates(op, (), "fetch_inactive", "bound_ctrl", default=0))
    return _exchange(build, value, row, value if keeps_own else None)


def _exchange(build: Translator, value: Value, distance: int, fallback: Value | None) -> Value:
    return lanes.read_lanes(build, value, lanes.pattern(build, np.arange(build.wave) ^ distance), fallback)


@operation("rocdl.readlane")
def read_lane(op: Op, build: Translator, value: Datum, lane: Value) -> Datum:
    return map_values(lambda part: lanes.read_one_lane(build, part, lane), value)


@operation("rocdl.readfirstlane")
def read_first_lane(op: Op, build: Translator, value: Datum) -> Datum:
    return map_values(lambda part: lanes.read_first_lane(build, part), value)


@operation("rocdl.mbcnt.lo", "rocdl.mbcnt.hi")
def count_lanes_below(op: Op, build: Translator, mask: Value, base: Value) -> Value:
    first = 0 if op.name == "rocdl.mbcnt.lo" else 32
    below = lanes.pattern(build, (1 << np.clip(np.arange(build.wave, dtype=np.int64) - first, 0, 32)) - 1)
    return build.elementwise(
        lambda mask, below, base: base + np.bitwise_count(mask & below), mask, below, base, type=I32
    )
