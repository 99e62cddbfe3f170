"""The memref dialect. `memref.copy` is with linalg's."""

from collections.abc import Sequence
from functools import partial
from math import prod

import numpy as np

from simgpu.errors import InputError
from simgpu.fidelity import Level
from simgpu.frontends.mlir.dialects import views
from simgpu.frontends.mlir.dialects.combiners import atomic_update, kind_named
from simgpu.frontends.mlir.dialects.constants import elements_of
from simgpu.frontends.mlir.dialects.linalg import bounds
from simgpu.frontends.mlir.dialects.swizzles import swizzled
from simgpu.frontends.mlir.dialects.views import View
from simgpu.frontends.mlir.translator import Translator
from simgpu.ir.attributes import Dense
from simgpu.ir.core import Op
from simgpu.ir.mlir import atomic_kinds
from simgpu.ir.types import MemRefType, StridedLayout, TensorType
from simgpu.ops.registry import operation
from simgpu.program import indices
from simgpu.program.buffers import MAX_GLOBAL_BYTES, Space
from simgpu.program.opcodes import Opcode
from simgpu.program.packing import bit_size, to_bytes
from simgpu.program.ssa import Value
from simgpu.program.types import I64, INDEX, FloatType, IndexType, IntegerType, element_of
from simgpu.program.values import UNIFORM, Datum


def alignment_of(op: Op) -> int:
    return int(op.attributes.get("alignment", 1))


def _result_type(op: Op) -> MemRefType:
    if not isinstance(op.result.type, MemRefType):
        raise op.error(f"{op.result.type} is not modelled")
    return op.result.type


@operation("memref.alloc", "memref.alloca")
def allocate(op: Op, build: Translator, *sizes: Value) -> View:
    """Every thread gets the same buffer in workgroup memory, and its own anywhere else."""
    type = _result_type(op)
    space = Space.LDS if views.space_of(type.space) is Space.LDS else Space.PRIVATE
    name, sizes = op.result.name or op.name, sizes[: type.shape.count(None)]
    if all(build.fix(size).constant is not None for size in sizes):
        view, swizzle = views.allocate(build, name, space, type, sizes), op.attributes.get("iree_codegen.swizzle")
        views.discard(build, view.base)
        return swizzled(op, view, swizzle) if swizzle else view  # IREE parks its hint here while it pipelines
    room = [most for size in sizes if (most := bounds.largest(build, size)) is not None]
    if len(room) < len(sizes):
        raise op.error("an allocation whose size has no bound until run time is not modelled")
    base = views.allocate(build, name, space, type, room).base
    views.discard(build, base)
    return views.view_of(build, base, type, sizes)


@operation("gpu.dynamic_shared_memory")
def dynamic_shared_memory(op: Op, build: Translator) -> View:
    if op.name not in build.globals:
        build.globals[op.name] = views.allocate(
            build, op.result.name, Space.LDS, _result_type(op), [build.shared_bytes]
        )
    return build.globals[op.name]


@operation("memref.get_global")
def get_global(op: Op, build: Translator) -> View:
    definition, type = build.symbol(op.attributes["name"]), _result_type(op)
    if definition not in build.globals:
        name, initial = f"@{definition.attributes['sym_name']}", definition.attributes.get("initial_value")
        space, constant, contents = views.space_of(type.space), "constant" in definition.attributes, None
        if space is Space.GLOBAL and not isinstance(initial, Dense):
            raise op.error(f"the contents of {name} are not in this file")
        count = prod(size or 0 for size in type.shape)
        if count * views.stored_bits(type.element) > 8 * MAX_GLOBAL_BYTES:
            raise op.error(f"{name} is past the limit of {MAX_GLOBAL_BYTES:,} bytes for a global")
        if isinstance(initial, Dense):
            if space is not Space.GLOBAL:
                raise op.error(f"{space} memory cannot have an initial value")
            elements = np.broadcast_to(elements_of(initial, type), (*UNIFORM, count))
            contents = to_bytes(elements, views.stored_bits(type.element)).ravel()
        build.globals[definition] = views.allocate(build, name, space, type, read_only=constant, contents=contents)
    return build.globals[definition]


@operation("memref.dealloc", "memref.prefetch", "affine.prefetch", "amdgpu.global_prefetch")
def no_effect(op: Op, build: Translator, *_: Datum) -> None:
    """Changes nothing that a kernel can see."""


@operation("memref.load")
def load(op: Op, build: Translator, view: View, *position: Value) -> Value:
    return views.read(build, view, position, op.result.type, alignment=alignment_of(op))


@operation("memref.store")
def store(op: Op, build: Translator, value: Value, view: View, *position: Value) -> None:
    views.write(build, view, position, value, alignment=alignment_of(op))


@operation("memref.atomic_rmw")
def atomic(op: Op, build: Translator, value: Value, view: View, *position: Value) -> Value:
    if isinstance(op.attributes["kind"], atomic_kinds.Assumed):
        build.inexact(Level.ASSUMED)
    return atomic_update(build, views.pointer_to(build, view, position), kind_named(op.attributes["kind"]), value)


@operation("memref.generic_atomic_rmw")
def generic_atomic(op: Op, build: Translator, view: View, *position: Value) -> Value:
    *body, result = op.body.ops
    defined = {*op.body.arguments, *(value for inner in body for value in inner.results)}
    captured = list({value: None for inner in op.body.ops for value in inner.operands if value not in defined})
    outside = build.each(captured)

    def update(old: Value, _: Value, *inputs: Value) -> Value:
        build.bind([*op.body.arguments, *captured], [old, *inputs])
        build.translate(body)
        return build[result.operands[0]]

    type = op.result.type
    combine = build.function(update, type, type, *(value.type for value in captured))
    build.bind(captured, outside)
    if isinstance(element_of(type), FloatType):
        build.inexact(Level.ORDER_DEPENDENT)
    return build.atomic(views.pointer_to(build, view, position), combine, build.zeros(type), *outside)


@operation("memref.cast", "memref.memory_space_cast")
def cast(op: Op, build: Translator, view: View) -> View:
    return view


@operation("builtin.unrealized_conversion_cast")
def conversion_cast(op: Op, build: Translator, *given: Datum) -> Datum:
    """A partial lowering leaves these between types that are held alike, such as index and i64."""
    if len(given) == len(op.results) == 1:
        (value,), type = given, op.result.type
        if isinstance(value, Value) and isinstance(element_of(type), IntegerType | IndexType | FloatType):
            if not isinstance(type, MemRefType | TensorType) and bit_size(value.type) == bit_size(type):
                return build.repack(value, type)
        elif (
            isinstance(value, View)
            and isinstance(type, MemRefType)
            and (len(value.sizes), bit_size(value.element)) == (len(type.shape), bit_size(type.element))
        ):
            return value._replace(element=type.element)
    sides = (", ".join(str(value.type) for value in values) for values in (op.operands, op.results))
    raise op.error(f"a cast from {' to '.join(sides)} is not modelled: run a stage in which the lowering is complete")


@operation("memref.extract_aligned_pointer_as_index")
def address(op: Op, build: Translator, view: View) -> Value:
    return build.repack(build.emit("llvm.ptrtoint", view.base, type=I64), INDEX)


@operation("memref.distinct_objects")
def distinct_objects(op: Op, build: Translator, *given: View) -> list[View]:
    return list(given)


@operation("memref.assume_alignment")
def assume_alignment(op: Op, build: Translator, view: View) -> View:
    """Buffers themselves are taken to be aligned, as the runtime's are."""
    start = views.pointer_to(build, view._replace(swizzle=None), [0] * len(view.sizes)).offset
    message = f"the memref is not aligned to {alignment_of(op)} bytes, as is promised"
    misalignment = indices.combine(build, Opcode.UREM, start, alignment_of(op))
    build.require(indices.compare(build, "eq", misalignment, 0), kind="out-of-bounds", message=message)
    return view


@operation("memref.dim")
def dimension(op: Op, build: Translator, view: View, axis: Value) -> Value:
    if axis.integer is None:
        picks = [(indices.to_index(build, indices.compare(build, "eq", axis, at), is_signed=False), size)
                 for at, size in enumerate(view.sizes)]  # fmt: skip
        return indices.linear(build, *picks)
    if not 0 <= axis.integer < len(view.sizes):
        return build.undef(INDEX, "the memref has no such dimension")
    return view.sizes[axis.integer]


@operation("memref.rank")
def rank(op: Op, build: Translator, view: View) -> Value:
    return build[len(view.sizes)]


def slice_of(op: Op, build: Translator, first_segment: int = 1) -> list[list[Value]]:
    """The offsets, sizes and strides of an operation that has them."""
    names = "static_offsets", "static_sizes", "static_strides"
    return [build.each(op.mixed(name, values)) for name, values in zip(names, op.segments()[first_segment:])]


@operation("memref.subview")
def subview(op: Op, build: Translator, view: View, *_: Value) -> View:
    offsets, sizes, steps = slice_of(op, build)
    strides = [indices.multiply(build, *pair) for pair in zip(view.strides, steps, strict=True)]
    kept = kept_axes(op.attributes["static_sizes"], strides, _result_type(op))
    return view._replace(
        offset=indices.linear(build, (view.offset,), *zip(offsets, view.strides)),
        sizes=tuple(sizes[axis] for axis in kept),
        strides=tuple(strides[axis] for axis in kept),
    )


def kept_axes(static_sizes: Sequence[int], strides: Sequence[Value], result: MemRefType) -> list[int]:
    """Which axes a rank-reducing slice keeps. Only those of size 1 are dropped, and strides tell them apart."""
    wanted = result.layout.strides if isinstance(result.layout, StridedLayout) else (None,) * len(result.shape)
    kept: list[int] = []
    for axis, size in enumerate(static_sizes):
        position, spare = len(kept), len(static_sizes) - axis > len(result.shape) - len(kept)
        fits = position < len(result.shape) and result.shape[position] == 1
        if size != 1 or not spare or (fits and wanted[position] in (None, strides[axis].integer)):
            kept.append(axis)
    if len(kept) != len(result.shape):
        raise InputError(f"its sizes do not fit {result}")
    return kept


@operation("memref.reinterpret_cast")
def reinterpret_cast(op: Op, build: Translator, view: View, *_: Value) -> View:
    (offset,), sizes, strides = slice_of(op, build)
    return view._replace(offset=offset, sizes=tuple(sizes), strides=tuple(strides))


@operation("memref.expand_shape")
def expand_shape(op: Op, build: Translator, view: View, *_: Value) -> View:
    return expanded(
        build, view, op.attributes["reassociation"], build.each(op.mixed("static_output_shape", op.operands[1:]))
    )


def expanded(build: Translator, view: View, groups: Sequence[Sequence[int]], sizes: Sequence[Value]) -> View:
    strides = [build[1]] * len(sizes)
    for group, stride in zip(groups, view.strides, strict=True):
        for place, axis in enumerate(group):
            strides[axis] = indices.multiply(build, stride, *(sizes[inner] for inner in group[place + 1 :]))
    return view._replace(sizes=tuple(sizes), strides=tuple(strides))


@operation("memref.collapse_shape")
def collapse_shape(op: Op, build: Translator, view: View) -> View:
    """A group's stride is that of its last axis that is longer than 1."""
    groups = op.attributes["reassociation"]
    innermost = [max((axis for axis in group if view.sizes[axis].integer != 1), default=group[-1]) for group in groups]
    return view._replace(
        sizes=tuple(indices.multiply(build, *(view.sizes[axis] for axis in group)) for group in groups),
        strides=tuple(view.strides[axis] for axis in innermost),
    )


@operation("memref.transpose")
def transpose(op: Op, build: Translator, view: View) -> View:
    order = [result.position for result in op.attributes["permutation"].results]
    sizes, strides = (tuple(values[axis] for axis in order) for values in (view.sizes, view.strides))
    return view._replace(sizes=sizes, strides=strides)


@operation("memref.reshape")
def reshape(op: Op, build: Translator, view: View, shape: View) -> View:
    size = partial(views.read, build, shape, type=shape.element)
    sizes = tuple(indices.to_index(build, size([axis])) for axis in range(len(_result_type(op).shape)))
    return view._replace(sizes=sizes, strides=indices.row_major(build, sizes))


@operation("memref.view")
def view_bytes(op: Op, build: Translator, octets: View, shift: Value, *sizes: Value) -> View:
    return views.view_of(build, views.pointer_to(build, octets, [shift]), _result_type(op), sizes)


@operation("vector.type_cast")
def type_cast(op: Op, build: Translator, view: View) -> View:
    return views.view_of(build, views.pointer_to(build, view, [0] * len(view.sizes)), _result_type(op))


@operation("memref.extract_strided_metadata", "iree_codegen.extract_strided_metadata")
def metadata(op: Op, build: Translator, view: View) -> list[Datum]:
    return [view._replace(offset=build[0], sizes=(), strides=()), view.offset, *view.sizes, *view.strides]
