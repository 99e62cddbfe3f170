"""The builtin dialect."""

from simgpu.frontends.mlir.translator import Translator
from simgpu.frontends.mlir.views import View
from simgpu.ir.core import Op
from simgpu.ir.types import MemRefType, TensorType
from simgpu.ops.registry import operation
from simgpu.program.packing import bit_size
from simgpu.program.ssa import Value
from simgpu.program.types import FloatType, IndexType, IntegerType, element_of
from simgpu.program.values import Datum


@operation("builtin.unrealized_conversion_cast")
def conversion_cast(op: Op, build: Translator, *given: Datum) -> Datum:
    """A partial lowering leaves these between types that are held alike, such as index and i64."""
    if len(given) == len(op.results) == 1:
        (value,), type = given, op.result.type
        if isinstance(value, Value) and isinstance(element_of(type), IntegerType | IndexType | FloatType):
            if not isinstance(type, MemRefType | TensorType) and bit_size(value.type) == bit_size(type):
                return build.repack(value, type)
        elif (
            isinstance(value, View)
            and isinstance(type, MemRefType)
            and (len(value.sizes), bit_size(value.element)) == (len(type.shape), bit_size(type.element))
        ):
            return value._replace(element=type.element)
    sides = (", ".join(str(value.type) for value in values) for values in (op.operands, op.results))
    raise op.error(f"a cast from {' to '.join(sides)} is not modelled: run a stage in which the lowering is complete")
