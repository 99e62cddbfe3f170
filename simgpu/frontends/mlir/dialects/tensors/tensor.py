"""The tensor and bufferization dialects, and arithmetic on whole tensors."""

from collections.abc import Sequence
from itertools import pairwise
from math import prod

import numpy as np

from simgpu.frontends.mlir.dialects import memref, views
from simgpu.frontends.mlir.dialects.constants import elements_of
from simgpu.frontends.mlir.dialects.forall import Worker
from simgpu.frontends.mlir.dialects.linalg import bodies, bounds, tiles
from simgpu.frontends.mlir.dialects.linalg.tiles import Tile
from simgpu.frontends.mlir.dialects.tensors import storage
from simgpu.frontends.mlir.dialects.tensors.storage import tensor_type
from simgpu.frontends.mlir.dialects.views import View
from simgpu.frontends.mlir.translator import Translator
from simgpu.ir.core import Op
from simgpu.ir.types import MemRefType, TensorType
from simgpu.ops.registry import operation
from simgpu.program import indices
from simgpu.program.buffers import Space
from simgpu.program.packing import to_bytes
from simgpu.program.ssa import Value
from simgpu.program.types import vector_of
from simgpu.program.values import UNIFORM, Datum

operation("tensor.extract")(memref.load)
operation("tensor.dim")(memref.dimension)
operation("tensor.rank")(memref.rank)


@operation("tensor.empty", "flow.tensor.empty", "flow.tensor.alloca")
def empty(op: Op, build: Translator, *sizes: Value) -> View:
    type = tensor_type(op.result)
    return storage.empty(build, type.element, storage.sizes_of(build, type, sizes))


@operation("bufferization.alloc_tensor")
def allocate(op: Op, build: Translator, *operands: Datum) -> View:
    type, original = tensor_type(op.result), next((each for each in operands if isinstance(each, View)), None)
    sizes = original.sizes if original else storage.sizes_of(build, type, operands)
    if views.space_of(op.attributes.get("memory_space")) is not Space.LDS:
        return original or storage.empty(build, type.element, sizes)
    view = in_workgroup_memory(build, type, sizes)
    if original:
        storage.assign(build, original, view)
    return view


def in_workgroup_memory(build: Translator, type: TensorType, sizes: Sequence[Value]) -> View:
    view = storage.new(build, type.element, sizes, worker=Worker.WORKGROUP)
    storage.ledger(build).workgroup.add(storage.buffer_of(view))
    return view


@operation("arith.constant", on_tensors=True)
def constant(op: Op, build: Translator) -> View:
    type = tensor_type(op.result)
    elements = elements_of(op.attributes["value"], type)
    stored = MemRefType(type.shape if elements.size > 1 else (), type.element)
    contents = to_bytes(elements.reshape(*UNIFORM, -1), views.stored_bits(type.element)).ravel()
    view = views.allocate(build, op.result.name, Space.GLOBAL, stored, read_only=True, contents=contents, scratch=True)
    sizes = tuple(storage.sizes_of(build, type, ()))
    return view if elements.size > 1 else view._replace(sizes=sizes, strides=(build[0],) * len(sizes))


@operation("ub.poison", on_tensors=True)
def poison(op: Op, build: Translator) -> View:
    return empty(op, build)


@operation("arith.*", "math.*", on_tensors=True)
def elementwise(op: Op, build: Translator, *operands: View | Value) -> View:
    element, like = tensor_type(op.result).element, next(each for each in operands if isinstance(each, View))
    result, position = storage.new(build, element, like.sizes), tiles.identity(len(like.sizes))

    def compute(tile: Tile) -> None:
        values = [tile.read(each, position) if isinstance(each, View) else each for each in operands]
        values = [indices.spread(build, value, tile.shape) for value in values]
        tile.write(result, position, build.emit(op.name, *values, type=vector_of(tile.shape, element), **op.attributes))

    tiles.each_tile(build, like.sizes, compute)
    return result


@operation("tensor.cast", "flow.tensor.tie_shape")
def cast(op: Op, build: Translator, view: View, *_: Value) -> View:
    shape = tensor_type(op.result).shape
    sizes = [own if size in (None, own.integer) else build[size] for own, size in zip(view.sizes, shape, strict=True)]
    refined = view._replace(sizes=tuple(sizes))
    storage.require_sizes(build, view, refined)
    return refined


def slice_in(op: Op, build: Translator, view: View, type: TensorType, first_segment: int) -> View:
    return storage.sliced(build, view, memref.slice_of(op, build, first_segment), op.attributes["static_sizes"], type)


@operation("tensor.extract_slice")
def extract_slice(op: Op, build: Translator, view: View, *_: Value) -> View:
    return slice_in(op, build, view, tensor_type(op.result), 1)


@operation("tensor.insert_slice")
def insert_slice(op: Op, build: Translator, source: View, *_: Datum) -> View:
    result = storage.updatable(op, build, 1)
    parallel_insert_slice(op, build, source, result)
    return result


@operation("tensor.parallel_insert_slice")
def parallel_insert_slice(op: Op, build: Translator, source: View, destination: View, *_: Value) -> None:
    storage.assign(build, source, slice_in(op, build, destination, tensor_type(op.operands[0]), 2))


@operation("tensor.insert")
def insert(op: Op, build: Translator, value: Value, _: View, *position: Value) -> View:
    result = storage.updatable(op, build, 1)
    views.write(build, result, position, value)
    return result


@operation("bufferization.materialize_in_destination")
def materialize(op: Op, build: Translator, source: View, destination: View) -> View | None:
    result = storage.updatable(op, build, 1, overwritten=True) if op.results else destination
    storage.assign(build, source, result)
    return result if op.results else None


@operation("tensor.expand_shape")
def expand_shape(op: Op, build: Translator, view: View, *_: Value) -> View:
    result = memref.expand_shape(op, build, view)
    for group, whole in zip(op.attributes["reassociation"], view.sizes):
        most, fixed = bounds.largest(build, whole), prod(result.sizes[axis].integer or 1 for axis in group)
        for axis in group:
            bounds.limit(build, result.sizes[axis], most and most // fixed)
    return result


@operation("tensor.collapse_shape")
def collapse_shape(op: Op, build: Translator, view: View) -> View:
    groups = op.attributes["reassociation"]
    result = memref.collapse_shape(op, build, view)
    for group, size in zip(groups, result.sizes):
        most = [bounds.largest(build, view.sizes[axis]) for axis in group]
        bounds.limit(build, size, None if None in most else prod(most))  # type: ignore[arg-type]
    return result if all(_is_even(view, group) for group in groups) else reshaped(build, view, result.sizes)


@operation("tensor.reshape")
def reshape(op: Op, build: Translator, view: View, _: View) -> View:
    shape, given = tensor_type(op.result).shape, op.operands[1].op
    if None not in shape:
        return reshaped(build, view, build.each(shape))  # type: ignore[arg-type]
    if given is None or given.name != "tensor.from_elements":
        raise op.error("a shape that is known only at run time is not modelled")
    return reshaped(build, view, [indices.to_index(build, size) for size in build.each(given.operands)])


def reshaped(build: Translator, view: View, sizes: Sequence[Value]) -> View:
    """The same elements, in row-major order."""
    if storage.is_empty(build, view):
        return storage.empty(build, view.element, sizes)
    if is_dense(view):
        return view._replace(sizes=tuple(sizes), strides=indices.row_major(build, sizes))
    result, position = storage.new(build, view.element, sizes), tiles.identity(len(sizes))
    if is_dense(result):
        tiles.copy(build, view, result._replace(sizes=view.sizes, strides=indices.row_major(build, view.sizes)))
        return result

    def gather(tile: Tile) -> None:
        flat = indices.linear(build, *zip(map(tile.index, position), indices.row_major(build, sizes)))
        tile.write(result, position, tile.read(view, indices.delinearize(build, flat, view.sizes[1:])))

    tiles.each_tile(build, sizes, gather)
    return result


def is_dense(view: View) -> bool:
    axes = [axis for axis, size in enumerate(view.sizes) if size.integer != 1]
    return _is_even(view, axes) and (not axes or view.strides[axes[-1]].integer == 1)


def _is_even(view: View, axes: Sequence[int]) -> bool:
    """Whether one stride leads through all of those axes."""
    for outer, inner in pairwise(axis for axis in axes if view.sizes[axis].integer != 1):
        size, stride = view.sizes[inner].integer, view.strides[inner].integer
        if size is None or stride is None or view.strides[outer].integer != size * stride:
            return False
    return True


@operation("tensor.bitcast", "iree_tensor_ext.bitcast", "flow.tensor.bitcast", "flow.tensor.reshape")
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


@operation("tensor.splat", "flow.tensor.splat")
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
