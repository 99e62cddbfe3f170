"""Constants and selection: values that are not computed from others."""

from simgpu.frontends.mlir import views
from simgpu.frontends.mlir.constants import constant_of, elements_of
from simgpu.frontends.mlir.tensors import storage
from simgpu.frontends.mlir.tensors.elementwise import on_each_element
from simgpu.frontends.mlir.tensors.storage import tensor_type
from simgpu.frontends.mlir.translator import Translator
from simgpu.frontends.mlir.views import View
from simgpu.ir.core import Op
from simgpu.ir.types import MemRefType
from simgpu.ops.registry import operation
from simgpu.program import indices
from simgpu.program.buffers import Space
from simgpu.program.packing import to_bytes
from simgpu.program.ssa import Value
from simgpu.program.values import UNIFORM, Datum, map_values


@operation("arith.constant")
def constant(op: Op, build: Translator) -> Value:
    return constant_of(build, op.attributes["value"], op.result.type)


@operation("arith.constant", on_tensors=True)
def constant_tensor(op: Op, build: Translator) -> View:
    type = tensor_type(op.result)
    elements = elements_of(op.attributes["value"], type)
    stored = MemRefType(type.shape if elements.size > 1 else (), type.element)
    contents = to_bytes(elements.reshape(*UNIFORM, -1), views.stored_bits(type.element)).ravel()
    view = views.allocate(build, op.result.name, Space.GLOBAL, stored, read_only=True, contents=contents, scratch=True)
    sizes = tuple(storage.sizes_of(build, type, ()))
    return view if elements.size > 1 else view._replace(sizes=sizes, strides=(build[0],) * len(sizes))


@operation("arith.select")
def select(op: Op, build: Translator, condition: Value, chosen: Datum, otherwise: Datum) -> Datum:
    """Only the side that is taken matters, so the other may be poison."""
    return map_values(lambda a, b: a if a is b else indices.select(build, condition, a, b), chosen, otherwise)


operation("arith.*", on_tensors=True)(on_each_element)
