"""amdgpu's buffer resources: memrefs past whose end loads give zero and stores are dropped."""

from collections.abc import Sequence
from functools import reduce

import numpy as np

from simgpu.engine.decoder import Code
from simgpu.engine.memory import WINDOW_SPAN
from simgpu.engine.values import Datum, Pointer, Register, Window
from simgpu.ir.core import Op, Value
from simgpu.ir.types import INDEX
from simgpu.numerics.dtypes import Array, bits_of
from simgpu.ops import indices, views
from simgpu.ops.combiners import atomic_update
from simgpu.ops.registry import operation
from simgpu.ops.views import View


def _as_resource(op: Op, code: Code, view: View, valid_bytes: Register | None, *, from_offset: bool) -> View:
    """gfx9 cannot turn the bounds check off."""
    bits = views.stored_bits(view.element)
    if not op.attributes.get("boundsCheck", True) and code.target.major > 9:
        size = code[WINDOW_SPAN]
    else:
        if valid_bytes is None:
            spans = [indices.multiply(code, *pair) for pair in zip(view.sizes, view.strides)] or [code[1]]
            elements = reduce(lambda a, b: indices.combine(code, np.maximum, a, b), spans)
            valid_bytes = indices.ceil_divide(code, indices.multiply(code, elements, bits), 8)
        size = indices.combine(code, np.mod, indices.to_index(code, valid_bytes, is_signed=False), WINDOW_SPAN)
    if from_offset:
        view = view._replace(base=views.pointer_to(code, view, [0] * len(view.sizes)), offset=code[0])
    return view._replace(base=Pointer(view.base.buffer, code[0], Window(view.base.offset, size)))


@operation("amdgpu.fat_raw_buffer_cast")
def fat_raw_buffer_cast(op: Op, code: Code, view: View, *_: Register) -> View:
    """A cache swizzle changes no address."""
    valid_bytes = next(iter(code.each(op.segments()[1])), None)
    return _as_resource(op, code, view, valid_bytes, from_offset=bool(op.attributes.get("resetOffset")))


def with_scalar_offset(code: Code, pointer: Pointer, scalar_offset: Register) -> Pointer:
    """The lane's offset wraps at 32 bits before the scalar one is added; the sum does not."""

    def total(offsets: Array, scalar: Array) -> Array:
        return np.minimum(offsets % WINDOW_SPAN + scalar % WINDOW_SPAN, WINDOW_SPAN - 1)

    if scalar_offset.integer == 0:
        return pointer
    return pointer._replace(offset=code.elementwise(total, pointer.offset, scalar_offset, type=INDEX))


def _address(op: Op, code: Code, operands: Sequence[list[Value]]) -> Pointer:
    (view,), position, scalar = map(code.each, operands)
    view = _as_resource(op, code, view, None, from_offset=True)
    view = view._replace(offset=code[op.attributes.get("indexOffset", 0)])
    pointer = views.pointer_to(code, view, [indices.to_index(code, index) for index in position])
    elements = indices.to_index(code, scalar[0]) if scalar else 0
    return with_scalar_offset(code, pointer, indices.multiply(code, elements, views.stored_bits(view.element) // 8))


@operation("amdgpu.raw_buffer_load")
def load(op: Op, code: Code, *_: Datum) -> Register:
    return code.load(_address(op, code, op.segments()), op.result.type)


@operation("amdgpu.raw_buffer_store")
def store(op: Op, code: Code, value: Register, *_: Datum) -> None:
    code.store(_address(op, code, op.segments()[1:]), value)


_ATOMIC_KINDS = {"fadd": "addf", "fmax": "maxnumf", "smax": "maxsi", "umin": "minui"}


@operation(*(f"amdgpu.raw_buffer_atomic_{name}" for name in _ATOMIC_KINDS))
def atomic(op: Op, code: Code, value: Register, *_: Datum) -> list[Register]:
    kind = _ATOMIC_KINDS[op.name.rpartition("_")[2]]
    return [atomic_update(code, _address(op, code, op.segments()[1:]), kind, value)][: len(op.results)]


@operation("amdgpu.raw_buffer_atomic_cmpswap")
def compare_and_swap(op: Op, code: Code, new: Register, expected: Register, *_: Datum) -> Register:
    def swap(old: Array, new: Array, expected: Array) -> Array:
        return np.where(bits_of(old) == bits_of(expected), new, old)

    return code.atomic(_address(op, code, op.segments()[2:]), swap, new, expected, compares=True)
