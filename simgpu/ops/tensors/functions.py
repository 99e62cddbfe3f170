"""Entry functions that take or give tensors, as such or as `!hal.buffer_view`s."""

from collections.abc import Sequence
from math import prod

from simgpu.engine.decoder import Code
from simgpu.engine.values import Datum, Pointer, Register
from simgpu.ir.core import Op, Value
from simgpu.ir.types import MemRefType, TensorType
from simgpu.ops import views
from simgpu.ops.linalg.tiles import read_whole
from simgpu.ops.tensors import bindings, storage
from simgpu.ops.views import View


def argument_type(function: Op, argument: Value) -> MemRefType | None:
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
    return [type and bindings.memref_of(type) for type in types]


def deliver(code: Code, results: Sequence[Datum], outputs: Sequence[Pointer]) -> list[Datum]:
    """Copies the tensors to the outputs or, if there are none, makes them values that the launch keeps."""
    kept, remaining = [], list(outputs)
    for result, type in zip(results, result_types(code.entry), strict=True):
        if type is None or not isinstance(result, View):
            kept.append(result)
        elif not remaining:
            kept.append(read_whole(code, result))
        else:
            storage.assign(code, result, _output(code, remaining.pop(0), result.sizes, type))
    return kept


def _output(code: Code, output: Pointer, sizes: Sequence[Register], type: MemRefType) -> View:
    shape, buffer = tuple(size.integer for size in sizes), code.buffers[output.buffer.integer or 0]
    if None in shape:
        raise code.entry.error("a result whose size is known only at run time is not modelled")
    needed = -(-prod(shape) * views.stored_bits(type.element) // 8)  # type: ignore[arg-type]
    if buffer.size != needed:
        raise code.entry.error(
            f"a result of shape {list(shape)} takes {needed} bytes, but {buffer.name} has {buffer.size}"
        )
    return views.view_of(code, output, MemRefType(shape, type.element))
