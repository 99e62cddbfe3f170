"""What uses a function or a global must agree with its definition."""

from collections.abc import Iterable, Mapping

from simgpu.ir.core import Op
from simgpu.ir.types import FunctionType, PointerType
from simgpu.ir.verifier.rules import types_of

_CALLS = frozenset({"func.call", "util.call", "llvm.call"})
SYMBOL_USES = _CALLS | {"memref.get_global", "llvm.mlir.addressof"}


def verify_uses(ops: Iterable[Op], symbols: Mapping[str, Op]) -> None:
    """Both have been verified alone. A symbol that is not defined is refused where it is needed."""
    for op in ops:
        if op.name == "memref.get_global" and (definition := symbols.get(op.attributes["name"].name)):
            if definition.name != "memref.global" or definition.attributes["type"] != op.result.type:
                raise op.error(f"invalid IR: @{op.attributes['name'].name} is not a global of type {op.result.type}")
        elif op.name == "llvm.mlir.addressof" and (definition := symbols.get(op.attributes["global_name"].name)):
            own = PointerType(int(definition.attributes.get("addr_space", 0)))
            if "global_type" in definition.attributes and op.result.type != own:
                raise op.error(f"invalid IR: @{op.attributes['global_name'].name} is a {own}, not a {op.result.type}")
        elif callee := callee_of(op, symbols):
            called = FunctionType(tuple(types_of(op.operands)), tuple(types_of(op.results)))
            if called != callee.attributes.get("function_type") and callee.body.ops[-1].name != "llvm.unread":
                raise op.error(f"invalid IR: @{callee.attributes['sym_name']} is not a function of type {called}")


def callee_of(op: Op, symbols: Mapping[str, Op]) -> Op | None:
    """The function that it calls, if that has a body."""
    callee = symbols.get(op.attributes["callee"].name) if op.name in _CALLS and "callee" in op.attributes else None
    return callee if callee and callee.regions and callee.regions[0].blocks and callee.body.ops else None
