"""Memrefs that are reached through a buffer descriptor."""

from collections.abc import Sequence
from functools import reduce

from simgpu.frontends.mlir import views
from simgpu.frontends.mlir.translator import Translator
from simgpu.frontends.mlir.views import View
from simgpu.hardware import descriptors
from simgpu.ir import core as ir
from simgpu.ir.core import Op
from simgpu.ops.registry import operation
from simgpu.program import indices
from simgpu.program.opcodes import Opcode
from simgpu.program.ssa import Value
from simgpu.program.steps import Subscript
from simgpu.program.types import Type
from simgpu.program.values import DESCRIPTOR_SPAN, Datum, Descriptor, Pointer


def _behind_descriptor(op: Op, build: Translator, view: View, valid_bytes: Value | None, *, from_offset: bool) -> View:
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
    return _behind_descriptor(op, build, view, valid_bytes, from_offset=bool(op.attributes.get("resetOffset")))


def raw_address(op: Op, build: Translator, operands: Sequence[list[ir.Value]]) -> Pointer:
    (view,), position, scalar = map(build.each, operands)
    view = _behind_descriptor(op, build, view, None, from_offset=True)
    view = view._replace(offset=build[op.attributes.get("indexOffset", 0)])
    pointer = views.pointer_to(build, view, [indices.to_index(build, index) for index in position])
    elements = indices.to_index(build, scalar[0]) if scalar else 0
    return descriptors.with_scalar_offset(
        build, pointer, indices.multiply(build, elements, views.stored_bits(view.element) // 8)
    )


def _subscripts(op: Op, build: Translator, operands: Sequence[list[ir.Value]], type: Type) -> tuple[Subscript, ...]:
    """With an offset besides them, the indices alone do not say where the access lands."""
    (view,), position, scalar = map(build.each, operands)
    if scalar or op.attributes.get("indexOffset"):
        return ()
    return views.subscripts(build, view, [indices.to_index(build, index) for index in position], type)


@operation("amdgpu.raw_buffer_load")
def load(op: Op, build: Translator, *_: Datum) -> Value:
    operands, type = op.segments(), op.result.type
    return build.load(raw_address(op, build, operands), type, subscripts=_subscripts(op, build, operands, type))


@operation("amdgpu.raw_buffer_store")
def store(op: Op, build: Translator, value: Value, *_: Datum) -> None:
    operands = op.segments()[1:]
    build.store(raw_address(op, build, operands), value, subscripts=_subscripts(op, build, operands, value.type))
