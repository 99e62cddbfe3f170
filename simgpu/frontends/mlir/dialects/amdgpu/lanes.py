"""Moving values between lanes."""

from simgpu.frontends.mlir.immediates import immediates
from simgpu.frontends.mlir.translator import Translator
from simgpu.hardware import permutes
from simgpu.ir.core import Op
from simgpu.machine import lanes as patterns
from simgpu.machine.lanes import Dpp
from simgpu.ops.registry import operation
from simgpu.program.ssa import Value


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
    return permutes.dpp(build, old, value, Dpp(kind, amount), masks, op.attributes.get("bound_ctrl", False))


@operation("amdgpu.swizzle_bitmode")
def swizzle_bitmode(op: Op, build: Translator, value: Value) -> Value:
    masks = immediates(op, (), "and_mask", "or_mask", "xor_mask")
    if not all(0 <= mask < 32 for mask in masks):
        raise op.error("its masks have five bits each")
    return build.emit("rocdl.ds_swizzle", value, offset=sum(mask << 5 * place for place, mask in enumerate(masks)))


@operation("amdgpu.permlane_var")
def permlane_var(op: Op, build: Translator, value: Value, selectors: Value) -> Value:
    cross, *modifiers = immediates(op, (), "cross", "fetch_inactive", "bound_ctrl", default=0)
    return permutes.permute_rows_by_lane(build, value, value, selectors, bool(cross), modifiers)


@operation("amdgpu.permlane_swap")
def permlane_swap(op: Op, build: Translator, value: Value) -> Value:
    row = op.attributes["row_length"]
    if row not in (16, 32):
        raise op.error(f"its rows are of 16 or 32 lanes, not {row}")
    build.target.require(f"permlane{row}_swap")
    keeps_own = not any(immediates(op, (), "fetch_inactive", "bound_ctrl", default=0))
    return permutes.exchange(build, value, row, value if keeps_own else None)
