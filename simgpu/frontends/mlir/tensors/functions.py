"""Entry functions that take or give tensors, as such or as `!hal.buffer_view`s."""

from collections.abc import Sequence
from math import prod

from simgpu.frontends.mlir import views
from simgpu.frontends.mlir.structured.tiles import read_whole
from simgpu.frontends.mlir.tensors import bindings, storage
from simgpu.frontends.mlir.translator import Translator
from simgpu.frontends.mlir.views import View
from simgpu.ir import core as ir
from simgpu.ir.core import Op
from simgpu.ir.types import MemRefType, TensorType
from simgpu.program.buffers import Space
from simgpu.program.inputs import Ask, Input
from simgpu.program.types import vector_of
from simgpu.program.values import Datum, Pointer


def argument_type(function: Op, argument: ir.Value) -> MemRefType | None:
    """That of an argument that is a tensor or a binding of one, or is imported as one."""
    if str(argument.type) == "!hal.buffer_view":
        imports = (op for op in function.walk() if op.name == "hal.tensor.import" and op.operands[0] is argument)
        return next((bindings.memref_of(op.result.type) for op in imports), None)
    return None if isinstance(argument.type, MemRefType) else bindings.memref_of(argument.type)


def result_types(function: Op) -> list[MemRefType | None]:
    """For each result, its type if it is a tensor."""
    declared = function.attributes["function_type"].results
    types = [type if isinstance(type, TensorType) else None for type in declared]
    for block in function.regions[0].blocks:
        returned = block.ops[-1].operands if block.ops and block.ops[-1].name.endswith(".return") else []
        for at, value in enumerate(returned[: len(types)]):
            if value.op is not None and value.op.name == "hal.tensor.export":
                types[at] = storage.tensor_type(value.op.operands[0])
    return [bindings.memref_of(type) if type else None for type in types]


def deliver(build: Translator, results: Sequence[Datum], outputs: Sequence[Pointer]) -> list[Datum]:
    """Stores the tensors in the outputs. Without any, each gets a buffer, and becomes a value that the launch keeps."""
    kept, remaining = [], list(outputs)
    for at, (result, declared) in enumerate(zip(results, result_types(build.entry), strict=True)):
        if declared is None or not isinstance(result, View):
            kept.append(result)
            continue
        type = MemRefType(result.type.shape, declared.element)
        if None in type.shape:
            raise build.entry.error("a result whose size is known only at run time is not modelled")
        output = (
            _given(build, remaining.pop(0), type)
            if outputs
            else views.allocate(build, f"result{at}", Space.GLOBAL, type)
        )
        storage.assign(build, result, output)
        if not outputs:
            shape = tuple(size or 0 for size in type.shape)
            kept.append(read_whole(build, output) if all(shape) else build.zeros(vector_of(shape, type.element)))
    return kept


def _given(build: Translator, output: Pointer, type: MemRefType) -> View:
    buffer = build.buffers[output.buffer.integer or 0]
    needed = -(-prod(type.shape) * views.stored_bits(type.element) // 8)  # type: ignore[arg-type]
    size = 0 if buffer.argument is None else build.assume(Input(Ask.BYTES, buffer.argument))
    if size != needed and output.offset.integer == 0:
        cause = f"a result of shape {list(type.shape)} takes {needed} bytes, but {buffer.name} has {size}"
        raise build.entry.error(cause)
    return views.view_of(build, output, type)
