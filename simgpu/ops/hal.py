"""How an IREE dispatch reaches its arguments, and IREE's hints."""

import re
from dataclasses import dataclass

import numpy as np

from simgpu.engine.decoder import Code
from simgpu.engine.values import Datum, Pointer, Register
from simgpu.ir.attributes import Opaque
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


@dataclass(frozen=True)
class RowSwizzle:
    """Moves each run of a row to a column that depends on the row."""

    rotates: bool  # adds the row to the column, rather than XORing it
    row_width: int
    run: int
    row_stride: int = 0
    rows_per_phase: int = 0

    def __call__(self, code: Code, offset: Register) -> Register:
        return code.elementwise(self._apply, offset, type=offset.type)

    def _apply(self, offsets: Array) -> Array:
        columns, column = self.row_width // self.run, offsets % self.row_width // self.run
        phase = offsets // (self.row_stride or self.row_width) // (self.rows_per_phase or 1) % columns
        return offsets + (((column + phase) % columns if self.rotates else column ^ phase) - column) * self.run


@operation("iree_codegen.swizzle_hint")
def swizzle_hint(op: Op, code: Code, view: View) -> View:
    """Not ignorable: a load straight into LDS bypasses it, having been given swizzled source indices instead."""
    swizzle: Opaque = op.attributes["swizzle"]
    if swizzle.name not in ("iree_codegen.rotate_rows", "iree_codegen.xor_shuffle"):
        raise op.error(f"{swizzle} is not modelled")
    numbers = map(int, re.findall(r"\b\d+", swizzle.body or ""))
    return view._replace(swizzle=RowSwizzle(swizzle.name.endswith("rotate_rows"), *numbers))
