"""Which functions a call may reach, by name or through a pointer."""

from collections.abc import Mapping
from functools import cached_property

from simgpu.ir.attributes import Symbol
from simgpu.ir.core import Op
from simgpu.ir.types import FunctionType
from simgpu.program.graphs import reverse_postorder

_TAKES_ADDRESS = {"llvm.mlir.addressof": "global_name", "func.constant": "value"}


class CallGraph:
    def __init__(self, symbols: Mapping[str, Op]) -> None:
        self._symbols = symbols
        self._callees: dict[Op, list[Op]] = {}
        self._reached: dict[Op, list[Op]] = {}

    def targets(self, op: Op) -> list[Op]:
        """A pointer may lead to any function of the call's type whose address is taken, even in another kernel."""
        if isinstance(callee := op.attributes.get("callee"), Symbol):
            return [self._symbols[callee.name]] if callee.name in self._symbols else []
        if op.name not in ("llvm.call", "func.call_indirect"):
            return []
        type = FunctionType(tuple(each.type for each in op.operands[1:]), tuple(each.type for each in op.results))
        return [each for each in self._addressed if each.attributes["function_type"] == type or is_unread(each)]

    def reached(self, function: Op) -> list[Op]:
        """By one call or more."""
        if function not in self._reached:
            self._reached[function] = reverse_postorder(self._called_by(function), self._called_by)
        return self._reached[function]

    def _called_by(self, function: Op) -> list[Op]:
        if function not in self._callees:
            self._callees[function] = list(dict.fromkeys(each for op in function.walk() for each in self.targets(op)))
        return self._callees[function]

    @cached_property
    def _addressed(self) -> list[Op]:
        ops = (op for symbol in self._symbols.values() for op in symbol.walk() if op.name in _TAKES_ADDRESS)
        references = (op.attributes.get(_TAKES_ADDRESS[op.name]) for op in ops)
        names = dict.fromkeys(each.name for each in references if isinstance(each, Symbol))
        named = (self._symbols[name] for name in names if name in self._symbols)
        return [each for each in named if "function_type" in each.attributes]


def has_body(function: Op) -> bool:
    return bool(function.regions and function.regions[0].blocks)


def is_unread(function: Op) -> bool:
    """The reader of LLVM IR could not read it, so its type is not known."""
    return has_body(function) and bool(function.body.ops) and function.body.ops[0].name == "llvm.unread"
