"""amdgpu's buffer resources: memrefs past whose end loads give zero and stores are dropped."""

from collections.abc import Sequence
from functools import reduce

import numpy as np

from simgpu.frontends.mlir.dialects import views
from simgpu.frontends.mlir.dialects.combiners import atomic_update
from simgpu.frontends.mlir.dialects.views import View
from simgpu.frontends.mlir.translator import Translator
from simgpu.ir import core as ir
from simgpu.ir.core import Op
from simgpu.numerics.dtypes import Array
from simgpu.ops.registry import operation
from simgpu.program import indices
from simgpu.program.opcodes import Opcode
from simgpu.program.ssa import Value
from simgpu.program.types import INDEX
from simgpu.program.values import DESCRIPTOR_SPAN, Datum, Descriptor, Pointer


def _as_resource(op: Op, build: Translator, view: View, valid_bytes: Value | None, *, from_offset: bool) -> View:
    """gfx9 cannot turn the bounds check off."""
    bits = views.stored_bits(view.element)
    if not op.attributes.get("boundsCheck", True) and build.target.major > 9:
        size = build[DESCRIPTOR_SPAN]
    else:
        if valid_bytes is None:
            spans = [indices.multiply(build, *pair) for pair in zip(view.sizes, view.strides)] or [build[1]]
            elements = reduce(lambda a, b: indices.combine(build, Opcode.SMAX, a, b), spans)
            valid_bytes = indices.ceil_divide(build, indices.multiply(build, elements, bits), 8)
        size = indices.combine(
            build, Opcode.FLOOR_MOD, indices.to_index(build, valid_bytes, is_signed=False), DESCRIPTOR_SPAN
        )
    if from_offset:
        view = view._replace(base=views.pointer_to(build, view, [0] * len(view.sizes)), offset=build[0])
    return view._replace(base=Pointer(view.base.buffer, build[0], Descriptor(view.base.offset, size)))


@operation("amdgpu.fat_raw_buffer_cast")
def fat_raw_buffer_cast(op: Op, build: Translator, view: View, *_: Value) -> View:
    """A cache swizzle changes no address."""
    valid_bytes = next(iter(build.each(op.segments()[1])), None)
    return _as_resource(op, build, view, valid_bytes, from_offset=bool(op.attributes.get("resetOffset")))


def with_scalar_offset(build: Translator, pointer: Pointer, scalar_offset: Value) -> Pointer:
    """The lane's offset wraps at 32 bits before the scalar one is added; the sum does not."""

    def total(offsets: Array, scalar: Array) -> Array:
        return np.minimum(offsets % DESCRIPTOR_SPAN + scalar % DESCRIPTOR_SPAN, DESCRIPTOR_SPAN - 1)

    if scalar_offset.integer == 0:
        return pointer
    return pointer._replace(offset=build.elementwise(total, pointer.offset, scalar_offset, type=INDEX))


def _address(op: Op, build: Translator, operands: Sequence[list[ir.Value]]) -> Pointer:
    (view,), position, scalar = map(build.each, operands)
    view = _as_resource(op, build, view, None, from_offset=True)
    view = view._replace(offset=build[op.attributes.get("indexOffset", 0)])
    pointer = views.pointer_to(build, view, [indices.to_index(build, index) for index in position])
    elements = indices.to_index(build, scalar[0]) if scalar else 0
    return with_scalar_offset(build, pointer, indices.multiply(build, elements, views.stored_bits(view.element) // 8))


@operation("amdgpu.raw_buffer_load")
def load(op: Op, build: Translator, *_: Datum) -> Value:
    return build.load(_address(op, build, op.segments()), op.result.type)


@operation("amdgpu.raw_buffer_store")
def store(op: Op, build: Translator, value: Value, *_: Datum) -> None:
    build.store(_address(op, build, op.segments()[1:]), value)


_ATOMIC_KINDS = {"fadd": "addf", "fmax": "maxnumf", "smax": "maxsi", "umin": "minui"}


@operation(*(f"amdgpu.raw_buffer_atomic_{name}" for name in _ATOMIC_KINDS))
def atomic(op: Op, build: Translator, value: Value, *_: Datum) -> list[Value]:
    kind = _ATOMIC_KINDS[op.name.rpartition("_")[2]]
    return [atomic_update(build, _address(op, build, op.segments()[1:]), kind, value)][: len(op.results)]


@operation("amdgpu.raw_buffer_atomic_cmpswap")
def compare_and_swap(op: Op, build: Translator, new: Value, expected: Value, *_: Datum) -> Value:
    return build.atomic(_address(op, build, op.segments()[2:]), Opcode.COMPARE_EXCHANGE, new, expected)
