"""Moving values between lanes."""

from simgpu.frontends.mlir.immediates import immediates
from simgpu.frontends.mlir.translator import Translator
from simgpu.hardware import permutes
from simgpu.ir.core import Op
from simgpu.machine import lanes as patterns
from simgpu.ops.registry import operation
from simgpu.program.ssa import Value


@operation("rocdl.update.dpp")
def update_dpp(op: Op, build: Translator, old: Value, value: Value, *trailing: Value) -> Value:
    control, *masks, bound = immediates(op, trailing, "dppCtrl", "rowMask", "bankMask", "boundCtrl")
    decoded = patterns.decode_dpp(control)
    if decoded is None:
        raise op.error(f"{control:#x} is not a DPP control")
    return permutes.dpp(build, old, value, decoded, masks, bool(bound))


@operation("rocdl.mov.dpp")
def move_dpp(op: Op, build: Translator, value: Value, *controls: Value) -> Value:
    return build.emit("rocdl.update.dpp", value, value, *controls)


@operation("rocdl.mov.dpp8")
def move_dpp8(op: Op, build: Translator, value: Value, *trailing: Value) -> Value:
    return permutes.dpp8(build, value, *immediates(op, trailing, "sel"))


@operation("rocdl.ds_swizzle")
def swizzle(op: Op, build: Translator, value: Value, *trailing: Value) -> Value:
    return permutes.swizzle(build, value, *immediates(op, trailing, "offset"))


@operation("rocdl.ds_bpermute")
def backward_permute(op: Op, build: Translator, address: Value, value: Value) -> Value:
    return permutes.backward_permute(build, address, value)


@operation("rocdl.ds.bpermute.fi.b32")
def backward_permute_from_any_lane(op: Op, build: Translator, address: Value, value: Value) -> Value:
    """An inactive lane's register holds nothing that the IR has put there."""
    if build.target.major < 12:
        raise op.error("only gfx12 has it")
    return permutes.backward_permute(build, address, value)


@operation("rocdl.ds_permute")
def forward_permute(op: Op, build: Translator, address: Value, value: Value) -> Value:
    return permutes.forward_permute(build, address, value)


@operation("rocdl.permlane16", "rocdl.permlanex16")
def permute_rows(
    op: Op, build: Translator, old: Value, value: Value, low: Value, high: Value, *trailing: Value
) -> Value:
    modifiers = immediates(op, trailing, "fi", "boundControl")
    return permutes.permute_rows(build, old, value, low, high, "x16" in op.name, modifiers)


@operation("rocdl.permlane16.var", "rocdl.permlanex16.var")
def permute_rows_by_lane(
    op: Op, build: Translator, old: Value, value: Value, selectors: Value, *trailing: Value
) -> Value:
    modifiers = immediates(op, trailing, "fi", "boundControl")
    return permutes.permute_rows_by_lane(build, old, value, selectors, "x16" in op.name, modifiers)


@operation("rocdl.permlane64")
def swap_halves(op: Op, build: Translator, value: Value) -> Value:
    return permutes.swap_halves(build, value)


@operation("rocdl.permlane16.swap", "rocdl.permlane32.swap")
def swap_rows(op: Op, build: Translator, a: Value, b: Value, *trailing: Value) -> tuple[Value, Value]:
    keeps_own = not any(immediates(op, trailing, "fi", "boundControl"))
    return permutes.swap_rows(build, a, b, 16 if "16" in op.name else 32, keeps_own)
