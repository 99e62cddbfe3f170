"""How tensors enter and leave a dispatch."""

import re

from simgpu.errors import InputError
from simgpu.frontends.mlir.tensors import shapes, storage
from simgpu.frontends.mlir.tensors.storage import tensor_type
from simgpu.frontends.mlir.translator import Translator
from simgpu.frontends.mlir.views import View
from simgpu.ir import core as ir
from simgpu.ir.core import Op
from simgpu.ir.mlir import read_type
from simgpu.ir.types import MemRefType, TensorType
from simgpu.program.ssa import Value
from simgpu.program.types import Type
from simgpu.program.values import Datum

LOADS = ("iree_codegen.load_from_buffer", "iree_codegen.load_from_memref", "bufferization.to_tensor")
STORES = ("iree_codegen.store_to_buffer", "iree_codegen.store_to_memref")
SLICE_LOADS = ("iree_tensor_ext.dispatch.tensor.load", "flow.dispatch.tensor.load")
SLICE_STORES = ("iree_tensor_ext.dispatch.tensor.store", "flow.dispatch.tensor.store")
_DISPATCH_TENSOR = re.compile(r"!iree_tensor_ext\.dispatch\.tensor<(\w+):(.*)>", re.DOTALL)


def memref_of(type: Type) -> MemRefType | None:
    """The memory behind a memref, a tensor or a dispatch's tensor binding."""
    if match := _DISPATCH_TENSOR.fullmatch(str(type)):
        type = read_type(match[2])
    if not isinstance(type, TensorType):
        return type if isinstance(type, MemRefType) else None
    if "iree_encoding" in str(type.encoding):
        raise InputError("a buffer of tensors whose encoding is yet to be given a layout is not modelled")
    return MemRefType(type.shape, type.element)


def is_read_only(type: Type) -> bool:
    match = _DISPATCH_TENSOR.fullmatch(str(type))
    return match is not None and match[1] == "readonly"


def is_writable(type: Type) -> bool:
    return _DISPATCH_TENSOR.fullmatch(str(type)) is not None and not is_read_only(type)


def load(op: Op, build: Translator, buffer: View) -> View:
    """The tensor is the buffer itself, as it will be once bufferized."""
    return shapes.cast(op, build, buffer)


def load_slice(op: Op, build: Translator, binding: View, *_: Value) -> View:
    return shapes.slice_in(op, build, binding, tensor_type(op.result), 2)


def store(op: Op, build: Translator, value: View, *_: Datum) -> None:
    storage.assign(build, value, _stored_to(op, build))


def _stored_to(store: Op, build: Translator) -> View:
    buffer = build[store.operands[1]]
    return buffer if store.name in STORES else shapes.slice_in(store, build, buffer, tensor_type(store.operands[0]), 3)


def store_of(function: Op, value: ir.Value) -> Op | None:
    """The store that is the value's only use."""
    users = [op for op in function.walk() if value in op.operands and op.name != "tensor.dim"]
    return users[0] if len(users) == 1 and users[0].name in (*STORES, *SLICE_STORES) else None


def destination_of(op: Op, build: Translator, result: ir.Value) -> View:
    """Where a result will be stored, so that each workgroup can put its part straight there."""
    store = store_of(build.entry, result)
    if store is None:
        raise op.error("its result is not simply stored, so it is modelled only in a grid of one workgroup")

    def ensure(value: ir.Value) -> None:
        if value.op is op:  # only its sizes can be asked for, and they are its destination's
            build[value] = build[op.operands[op.results.index(value) - len(op.results)]]
        elif build.get(value) is None and value.op is not None:
            for operand in value.op.operands:
                ensure(operand)
            build.translate([value.op])

    for operand in store.operands[1:]:
        ensure(operand)
    return _stored_to(store, build)
