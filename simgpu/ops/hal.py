"""How an IREE dispatch reaches its arguments, and IREE's hints."""

import re

import numpy as np

from simgpu.engine.decoder import Code
from simgpu.engine.values import Datum, Pointer, Register
from simgpu.ir.core import Op
from simgpu.ir.types import StridedLayout
from simgpu.numerics.dtypes import Array
from simgpu.ops import indices, views
from simgpu.ops.registry import operation
from simgpu.ops.tensors.bindings import memref_of
from simgpu.ops.views import View


@operation("hal.interface.binding.subspan")
def subspan(op: Op, code: Code, *_: Register) -> View:
    """A type with an offset keeps the byte offset there, in elements, where later casts look for it."""
    given, sizes = map(code.each, op.segments())
    base, offset, type = (
        code.arguments[op.attributes["binding"]],
        given[0] if given else code[0],
        memref_of(op.result.type),
    )
    if type is None:
        raise op.error(f"{op.result.type} is not modelled")
    if isinstance(type.layout, StridedLayout) and type.layout.offset != 0:
        bits = indices.multiply(code, offset, 8)
        elements = indices.combine(code, np.floor_divide, bits, views.stored_bits(type.element))
        return views.view_of(code, base, type, sizes)._replace(offset=elements)
    return views.view_of(code, base._replace(offset=offset), type, sizes)


@operation("hal.interface.constant.load")
def push_constant(op: Op, code: Code) -> Register:
    constants = [argument for argument in code.arguments if not isinstance(argument, Pointer)]
    word, type = constants[op.attributes["ordinal"]], op.result.type
    return indices.to_index(code, word, is_signed=False) if str(type) == "index" else code.repack(word, type)


@operation("iree_codegen.index_hint", "iree_codegen.fusion_barrier", "iree_tensor_ext.dispatch.workload.ordinal")
def hint(op: Op, code: Code, value: Datum) -> Datum:
    return value


@operation("util.optimization_barrier")
def optimization_barrier(op: Op, code: Code, *values: Datum) -> list[Datum]:
    return list(values)


@operation("iree_codegen.workgroup_count_hint")
def workgroup_count_hint(op: Op, code: Code, *_: Register) -> None:
    """The launch has read it already."""


@operation("iree_codegen.ukernel.generic", "iree_codegen.null_pointer")
def microkernel(op: Op, code: Code, *_: Datum) -> None:
    raise op.error("this kernel calls a microkernel in bitcode, which IREE links in later: run its optimized .ll")


@operation("util.assume.int")
def assume_int(op: Op, code: Code, *values: Register) -> list[Register]:
    for value, cases in zip(values, op.attributes["assumptions"], strict=True):
        ranges = [dict(re.findall(r"(\w+) = (\d+)", case.body or "")) for case in cases]

        def broken(actual: Array, ranges: list[dict[str, str]] = ranges) -> Array:
            actual, fits = actual.astype(np.uint64), np.zeros(actual.shape, bool)
            for limits in ranges:
                least, most, divisor = (int(limits.get(name, default)) for name, default in _UNCONSTRAINED)
                fits |= (actual >= least) & (actual <= most) & (actual % np.uint64(divisor) == 0)
            return ~fits

        assumed = " or ".join(case.body or "" for case in cases)
        code.require(broken, value, kind="poison", message=f"the compiler's assumption does not hold: {assumed}")
    return list(values)


_UNCONSTRAINED = ("umin", 0), ("umax", 2**64 - 1), ("udiv", 1)
