"""The tensor dialect."""

from collections.abc import Sequence
from math import prod

import numpy as np

from simgpu.frontends.mlir import views
from simgpu.frontends.mlir.dialects.linalg import packing
from simgpu.frontends.mlir.dialects.memref import accesses
from simgpu.frontends.mlir.dialects.memref import shapes as memref_shapes
from simgpu.frontends.mlir.structured import bodies, bounds, tiles
from simgpu.frontends.mlir.structured.tiles import Tile
from simgpu.frontends.mlir.tensors import claims, destinations, shapes, storage
from simgpu.frontends.mlir.tensors.shapes import cast, is_dense, is_even, reshaped, slice_in
from simgpu.frontends.mlir.tensors.storage import tensor_type
from simgpu.frontends.mlir.translator import Translator
from simgpu.frontends.mlir.views import View
from simgpu.ir.core import Op
from simgpu.ops.registry import operation
from simgpu.program import indices
from simgpu.program.ssa import Value
from simgpu.program.values import Datum

operation("tensor.extract")(accesses.load)
operation("tensor.dim")(memref_shapes.dimension)
operation("tensor.rank")(memref_shapes.rank)
operation("tensor.cast")(shapes.cast)
operation("tensor.pack")(packing.pack)
operation("tensor.unpack")(packing.unpack)
operation("tensor.pack", "tensor.unpack", on_tensors=True)(destinations.update)


@operation("tensor.empty")
def empty(op: Op, build: Translator, *sizes: Value) -> View:
    type = tensor_type(op.result)
    return storage.empty(build, type.element, storage.sizes_of(build, type, sizes))


@operation("tensor.extract_slice")
def extract_slice(op: Op, build: Translator, view: View, *_: Value) -> View:
    return slice_in(op, build, view, tensor_type(op.result), 1)


@operation("tensor.insert_slice")
def insert_slice(op: Op, build: Translator, source: View, *_: Datum) -> View:
    result = storage.updatable(op, build, 1)
    storage.assign(build, source, slice_in(op, build, result, tensor_type(op.operands[0]), 2))
    return result


@operation("tensor.parallel_insert_slice")
def parallel_insert_slice(op: Op, build: Translator, source: View, destination: View, *_: Value) -> None:
    part = slice_in(op, build, destination, tensor_type(op.operands[0]), 2)
    if not storage.same(build, source, part):  # as it is after a scatter, which only seems to give the whole
        claims.claim_slice(op, build)
        storage.assign(build, source, part)


@operation("tensor.insert")
def insert(op: Op, build: Translator, value: Value, _: View, *position: Value) -> View:
    result = storage.updatable(op, build, 1)
    views.write(build, result, position, value)
    return result


@operation("tensor.expand_shape")
def expand_shape(op: Op, build: Translator, view: View, *_: Value) -> View:
    result = memref_shapes.expand_shape(op, build, view)
    for group, whole in zip(op.attributes["reassociation"], view.sizes):
        most, fixed = bounds.largest(build, whole), prod(result.sizes[axis].integer or 1 for axis in group)
        for axis in group:
            bounds.limit(build, result.sizes[axis], most and most // fixed)
    return result


@operation("tensor.collapse_shape")
def collapse_shape(op: Op, build: Translator, view: View) -> View:
    groups = op.attributes["reassociation"]
    result = memref_shapes.collapse_shape(op, build, view)
    for group, size in zip(groups, result.sizes):
        most = [bounds.largest(build, view.sizes[axis]) for axis in group]
        bounds.limit(build, size, None if None in most else prod(most))  # type: ignore[arg-type]
    return result if all(is_even(view, group) for group in groups) else reshaped(build, view, result.sizes)


@operation("tensor.reshape")
def reshape(op: Op, build: Translator, view: View, _: View) -> View:
    shape, given = tensor_type(op.result).shape, op.operands[1].op
    if None not in shape:
        return reshaped(build, view, build.each(shape))  # type: ignore[arg-type]
    if given is None or given.name != "tensor.from_elements":
        raise op.error("a shape that is known only at run time is not modelled")
    return reshaped(build, view, [indices.to_index(build, size) for size in build.each(given.operands)])


@operation("tensor.bitcast")
def bitcast(op: Op, build: Translator, view: View, *dynamic: Value) -> View:
    type = tensor_type(op.result)
    own = view.sizes if op.name == "tensor.bitcast" else None
    sizes = own or storage.sizes_of(build, type, dynamic[len(dynamic) - type.shape.count(None) :])
    if type.element == view.element:
        return reshaped(build, view, sizes)
    if views.stored_bits(type.element) == views.stored_bits(view.element) >= 8:
        return reshaped(build, view, sizes)._replace(element=type.element)
    if view.unpacked or not is_dense(view):
        view = storage.duplicate(build, view, packed=True)
    if not is_dense(view):
        raise op.error("sizes that are known only at run time are not modelled")
    start = views.pointer_to(build, view, [0] * len(view.sizes))
    return View(start, build[0], tuple(sizes), indices.row_major(build, sizes), type.element)


@operation("tensor.splat")
def splat(op: Op, build: Translator, value: Value, *sizes: Value) -> View:
    result = storage.new(build, value.element, storage.sizes_of(build, tensor_type(op.result), sizes))
    tiles.fill(build, result, value)
    return result


@operation("tensor.from_elements")
def from_elements(op: Op, build: Translator, *values: Value) -> View:
    type = tensor_type(op.result)
    result = storage.new(build, type.element, storage.sizes_of(build, type, ()))
    for position, value in zip(np.ndindex(type.shape), values, strict=True):  # type: ignore[arg-type]
        views.write(build, result, position, value)
    return result


@operation("tensor.generate")
def generate(op: Op, build: Translator, *sizes: Value) -> View:
    type = tensor_type(op.result)
    return _generated(op, build, storage.sizes_of(build, type, sizes))


def _generated(op: Op, build: Translator, sizes: Sequence[Value]) -> View:
    result, position = storage.new(build, tensor_type(op.result).element, sizes), tiles.identity(len(sizes))

    def compute(tile: Tile) -> None:
        tile.write(result, position, *bodies.call_at_indices(tile, op.body))

    bodies.each_tile(build, op.body, sizes, compute)
    return result


@operation("tensor.pad")
def pad(op: Op, build: Translator, source: View, *_: Value) -> View:
    low, high = op.segments()[1:]
    before, after = build.each(op.mixed("static_low", low)), build.each(op.mixed("static_high", high))
    if all(amount.integer == 0 for amount in (*before, *after)):
        return cast(op, build, source)
    sizes = []
    for static, parts in zip(tensor_type(op.result).shape, zip(before, source.sizes, after), strict=True):
        sizes.append(indices.add(build, *parts) if static is None else build[static])
        most = [bounds.largest(build, part) for part in parts]
        bounds.limit(build, sizes[-1], None if None in most else sum(most))  # type: ignore[arg-type]
    result = _generated(op, build, sizes)
    offset = indices.linear(build, (result.offset,), *zip(before, result.strides))
    storage.assign(build, source, result._replace(offset=offset, sizes=source.sizes))
    return result


@operation("tensor.concat")
def concatenate(op: Op, build: Translator, *parts: View) -> View:
    axis, sizes = op.attributes["dim"], list(parts[0].sizes)
    sizes[axis] = indices.add(build, *(part.sizes[axis] for part in parts))
    result = storage.new(build, parts[0].element, sizes)
    offset = result.offset
    for part in parts:
        storage.assign(build, part, result._replace(offset=offset, sizes=part.sizes))
        offset = indices.linear(build, (offset,), (part.sizes[axis], result.strides[axis]))
    return result
