"""The buffers of a function, and the tensors that lie in them."""

from simgpu.ir.affine import Expr
from simgpu.ir.attributes import UNIT, Dense, Symbol
from simgpu.ir.core import Op, Value
from simgpu.ir.types import MemRefType, TensorType
from simgpu.lowering.plan import Buffer
from simgpu.program.types import Type


def buffer_type(type: Type) -> Type:
    return MemRefType(type.shape, type.element) if isinstance(type, TensorType) else type


class Storage:
    def __init__(self, name: str) -> None:
        self.name = name
        self.buffers: list[Buffer] = []
        self.places: dict[Value, int] = {}  # the number of the buffer that holds a tensor, once it has been stored
        self.constants: dict[Op, Op] = {}  # the `memref.global` of each `arith.constant`
        self._names: list[str] = []

    def add(self, type: Type, shape: tuple[Expr, ...], name: str = "", reshapes: int | None = None) -> int:
        self._names.append(name or f"%buffer{len(self.buffers)}")
        self.buffers.append(Buffer(buffer_type(type), shape, reshapes))
        return len(self.buffers) - 1

    def global_of(self, constant: Op) -> Symbol:
        """A constant tensor is no buffer of the host's: it lies in the code object."""
        if constant not in self.constants:
            if not isinstance(constant.attributes["value"], Dense):
                raise constant.error("its elements are not in this file")
            attributes = {
                "sym_name": f"{self.name}_constant{len(self.constants)}",
                "sym_visibility": "private",
                "constant": UNIT,
                "type": buffer_type(constant.result.type),
                "initial_value": constant.attributes["value"],
            }
            self.constants[constant] = Op("memref.global", attributes=attributes, line=constant.line)
        return Symbol(self.constants[constant].attributes["sym_name"])

    def new_argument(self, number: int) -> Value:
        """By which a kernel takes that buffer."""
        return Value(self.buffers[number].type, self._names[number])
