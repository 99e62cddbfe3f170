"""How an IREE dispatch reaches its arguments, and IREE's hints."""

import re

import numpy as np

from simgpu.frontends.mlir.dialects import views
from simgpu.frontends.mlir.dialects.tensors.bindings import memref_of
from simgpu.frontends.mlir.dialects.views import View
from simgpu.frontends.mlir.translator import Translator
from simgpu.hardware.pointers import moved
from simgpu.ir.core import Op
from simgpu.ir.types import StridedLayout
from simgpu.numerics.dtypes import Array
from simgpu.ops.registry import operation
from simgpu.program import indices
from simgpu.program.opcodes import Opcode
from simgpu.program.ssa import Value
from simgpu.program.types import I1, with_element
from simgpu.program.values import Datum, Pointer


@operation("hal.interface.binding.subspan")
def subspan(op: Op, build: Translator, *_: Value) -> View:
    """A type with an offset keeps the byte offset there, in elements, where later casts look for it."""
    given, sizes = map(build.each, op.segments())
    base, offset, type = (
        build.arguments[op.attributes["binding"]],
        given[0] if given else build[0],
        memref_of(op.result.type),
    )
    if type is None:
        raise op.error(f"{op.result.type} is not modelled")
    if isinstance(type.layout, StridedLayout) and type.layout.offset != 0:
        bits = indices.multiply(build, offset, 8)
        elements = indices.combine(build, Opcode.FLOOR_DIV, bits, views.stored_bits(type.element))
        return views.view_of(build, base, type, sizes)._replace(offset=elements)
    return views.view_of(build, moved(build, base, offset), type, sizes)


@operation("hal.interface.constant.load")
def push_constant(op: Op, build: Translator) -> Value:
    constants = [argument for argument in build.arguments if not isinstance(argument, Pointer)]
    word, type = constants[op.attributes["ordinal"]], op.result.type
    return indices.to_index(build, word, is_signed=False) if str(type) == "index" else build.repack(word, type)


@operation("iree_codegen.index_hint", "iree_codegen.fusion_barrier", "iree_tensor_ext.dispatch.workload.ordinal")
def hint(op: Op, build: Translator, value: Datum) -> Datum:
    return value


@operation("util.optimization_barrier")
def optimization_barrier(op: Op, build: Translator, *values: Datum) -> list[Datum]:
    return list(values)


@operation("iree_codegen.workgroup_count_hint")
def workgroup_count_hint(op: Op, build: Translator, *_: Value) -> None:
    """The launch has read it already."""


@operation("iree_codegen.ukernel.generic", "iree_codegen.null_pointer")
def microkernel(op: Op, build: Translator, *_: Datum) -> None:
    raise op.error("this kernel calls a microkernel in bitcode, which IREE links in later: run its optimized .ll")


@operation("util.assume.int")
def assume_int(op: Op, build: Translator, *values: Value) -> list[Value]:
    for value, cases in zip(values, op.attributes["assumptions"], strict=True):
        ranges = [dict(re.findall(r"(\w+) = (\d+)", case.body or "")) for case in cases]

        def holds(actual: Array, ranges: list[dict[str, str]] = ranges) -> Array:
            actual, fits = actual.astype(np.uint64), np.zeros(actual.shape, bool)
            for limits in ranges:
                least, most, divisor = (int(limits.get(name, default)) for name, default in _UNCONSTRAINED)
                fits |= (actual >= least) & (actual <= most) & (actual % np.uint64(divisor) == 0)
            return fits

        assumed = " or ".join(case.body or "" for case in cases)
        build.require(
            build.elementwise(holds, value, type=with_element(value.type, I1)),
            kind="poison",
            message=f"the compiler's assumption does not hold: {assumed}",
        )
    return list(values)


_UNCONSTRAINED = ("umin", 0), ("umax", 2**64 - 1), ("udiv", 1)
