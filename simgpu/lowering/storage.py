"""The buffers of a function, and the tensors that lie in them."""

from simgpu.ir.affine import Expr
from simgpu.ir.core import Value
from simgpu.ir.types import MemRefType, TensorType
from simgpu.lowering.plan import Buffer
from simgpu.program.types import Type


def buffer_type(type: Type) -> Type:
    return MemRefType(type.shape, type.element) if isinstance(type, TensorType) else type


class Storage:
    def __init__(self) -> None:
        self.buffers: list[Buffer] = []
        self.places: dict[Value, int] = {}  # the number of the buffer that holds a tensor, once it has been stored
        self._names: list[str] = []

    def add(self, type: Type, shape: tuple[Expr, ...], name: str = "", reshapes: int | None = None) -> int:
        self._names.append(name or f"%buffer{len(self.buffers)}")
        self.buffers.append(Buffer(buffer_type(type), shape, reshapes))
        return len(self.buffers) - 1

    def new_argument(self, number: int) -> Value:
        """By which a kernel takes that buffer."""
        return Value(self.buffers[number].type, self._names[number])
