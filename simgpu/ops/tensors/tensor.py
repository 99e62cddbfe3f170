"""The tensor and bufferization dialects, and arithmetic on whole tensors."""

from collections.abc import Sequence
from itertools import pairwise
from math import prod

import numpy as np

from simgpu.engine.buffers import Space
from simgpu.engine.decoder import Code
from simgpu.engine.packing import to_bytes
from simgpu.engine.values import UNIFORM, Datum, Register, vector_of
from simgpu.ir.core import Op
from simgpu.ir.types import MemRefType, TensorType
from simgpu.ops import indices, memref, views
from simgpu.ops.constants import elements_of
from simgpu.ops.forall import Worker
from simgpu.ops.linalg import bodies, bounds, tiles
from simgpu.ops.linalg.tiles import Tile
from simgpu.ops.registry import operation
from simgpu.ops.tensors import storage
from simgpu.ops.tensors.storage import tensor_type
from simgpu.ops.views import View

operation("tensor.extract")(memref.load)
operation("tensor.dim")(memref.dimension)
operation("tensor.rank")(memref.rank)


@operation("tensor.empty", "flow.tensor.empty", "flow.tensor.alloca")
def empty(op: Op, code: Code, *sizes: Register) -> View:
    type = tensor_type(op.result)
    return storage.empty(code, type.element, storage.sizes_of(code, type, sizes))


@operation("bufferization.alloc_tensor")
def allocate(op: Op, code: Code, *operands: Datum) -> View:
    type, original = tensor_type(op.result), next((each for each in operands if isinstance(each, View)), None)
    sizes = original.sizes if original else storage.sizes_of(code, type, operands)
    if views.space_of(op.attributes.get("memory_space")) is not Space.LDS:
        return original or storage.empty(code, type.element, sizes)
    view = in_workgroup_memory(code, type, sizes)
    if original:
        storage.assign(code, original, view)
    return view


def in_workgroup_memory(code: Code, type: TensorType, sizes: Sequence[Register]) -> View:
    view = storage.new(code, type.element, sizes, worker=Worker.WORKGROUP)
    storage.ledger(code).workgroup.add(storage.buffer_of(view))
    return view


@operation("arith.constant", on_tensors=True)
def constant(op: Op, code: Code) -> View:
    type = tensor_type(op.result)
    elements = elements_of(op.attributes["value"], type)
    stored = MemRefType(type.shape if elements.size > 1 else (), type.element)
    contents = to_bytes(elements.reshape(*UNIFORM, -1), views.stored_bits(type.element)).ravel()
    view = views.allocate(code, op.result.name, Space.GLOBAL, stored, read_only=True, contents=contents, scratch=True)
    sizes = tuple(storage.sizes_of(code, type, ()))
    return view if elements.size > 1 else view._replace(sizes=sizes, strides=(code[0],) * len(sizes))


@operation("ub.poison", on_tensors=True)
def poison(op: Op, code: Code) -> View:
    return empty(op, code)


@operation("arith.*", "math.*", on_tensors=True)
def elementwise(op: Op, code: Code, *operands: View | Register) -> View:
    element, like = tensor_type(op.result).element, next(each for each in operands if isinstance(each, View))
    result, position = storage.new(code, element, like.sizes), tiles.identity(len(like.sizes))

    def compute(tile: Tile) -> None:
        values = [tile.read(each, position) if isinstance(each, View) else each for each in operands]
        values = [indices.spread(code, value, tile.shape) for value in values]
        tile.write(result, position, code.emit(op.name, *values, type=vector_of(tile.shape, element), **op.attributes))

    tiles.each_tile(code, like.sizes, compute)
    return result


@operation("tensor.cast", "flow.tensor.tie_shape")
def cast(op: Op, code: Code, view: View, *_: Register) -> View:
    shape = tensor_type(op.result).shape
    sizes = [own if size in (None, own.integer) else code[size] for own, size in zip(view.sizes, shape, strict=True)]
    refined = view._replace(sizes=tuple(sizes))
    storage.require_sizes(code, view, refined)
    return refined


def slice_in(op: Op, code: Code, view: View, type: TensorType, first_segment: int) -> View:
    return storage.sliced(code, view, memref.slice_of(op, code, first_segment), op.attributes["static_sizes"], type)


@operation("tensor.extract_slice")
def extract_slice(op: Op, code: Code, view: View, *_: Register) -> View:
    return slice_in(op, code, view, tensor_type(op.result), 1)


@operation("tensor.insert_slice")
def insert_slice(op: Op, code: Code, source: View, *_: Datum) -> View:
    result = storage.updatable(op, code, 1)
    parallel_insert_slice(op, code, source, result)
    return result


@operation("tensor.parallel_insert_slice")
def parallel_insert_slice(op: Op, code: Code, source: View, destination: View, *_: Register) -> None:
    storage.assign(code, source, slice_in(op, code, destination, tensor_type(op.operands[0]), 2))


@operation("tensor.insert")
def insert(op: Op, code: Code, value: Register, _: View, *position: Register) -> View:
    result = storage.updatable(op, code, 1)
    views.write(code, result, position, value)
    return result


@operation("bufferization.materialize_in_destination")
def materialize(op: Op, code: Code, source: View, destination: View) -> View | None:
    result = storage.updatable(op, code, 1, overwritten=True) if op.results else destination
    storage.assign(code, source, result)
    return result if op.results else None


@operation("tensor.expand_shape")
def expand_shape(op: Op, code: Code, view: View, *_: Register) -> View:
    result = memref.expand_shape(op, code, view)
    for group, whole in zip(op.attributes["reassociation"], view.sizes):
        most, fixed = bounds.largest(code, whole), prod(result.sizes[axis].integer or 1 for axis in group)
        for axis in group:
            bounds.limit(code, result.sizes[axis], most and most // fixed)
    return result


@operation("tensor.collapse_shape")
def collapse_shape(op: Op, code: Code, view: View) -> View:
    groups = op.attributes["reassociation"]
    result = memref.collapse_shape(op, code, view)
    for group, size in zip(groups, result.sizes):
        most = [bounds.largest(code, view.sizes[axis]) for axis in group]
        bounds.limit(code, size, None if None in most else prod(most))  # type: ignore[arg-type]
    return result if all(_is_even(view, group) for group in groups) else reshaped(code, view, result.sizes)


@operation("tensor.reshape")
def reshape(op: Op, code: Code, view: View, _: View) -> View:
    shape, given = tensor_type(op.result).shape, op.operands[1].op
    if None not in shape:
        return reshaped(code, view, code.each(shape))  # type: ignore[arg-type]
    if given is None or given.name != "tensor.from_elements":
        raise op.error("a shape that is known only at run time is not modelled")
    return reshaped(code, view, [indices.to_index(code, size) for size in code.each(given.operands)])


def reshaped(code: Code, view: View, sizes: Sequence[Register]) -> View:
    """The same elements, in row-major order."""
    if storage.is_empty(code, view):
        return storage.empty(code, view.element, sizes)
    if is_dense(view):
        return view._replace(sizes=tuple(sizes), strides=indices.row_major(code, sizes))
    result, position = storage.new(code, view.element, sizes), tiles.identity(len(sizes))
    if is_dense(result):
        tiles.copy(code, view, result._replace(sizes=view.sizes, strides=indices.row_major(code, view.sizes)))
        return result

    def gather(tile: Tile) -> None:
        flat = indices.linear(code, *zip(map(tile.index, position), indices.row_major(code, sizes)))
        tile.write(result, position, tile.read(view, indices.delinearize(code, flat, view.sizes[1:])))

    tiles.each_tile(code, sizes, gather)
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
def bitcast(op: Op, code: Code, view: View, *dynamic: Register) -> View:
    type = tensor_type(op.result)
    own = view.sizes if op.name == "tensor.bitcast" else None
    sizes = own or storage.sizes_of(code, type, dynamic[len(dynamic) - type.shape.count(None) :])
    if type.element == view.element:
        return reshaped(code, view, sizes)
    if views.stored_bits(type.element) == views.stored_bits(view.element) >= 8:
        return reshaped(code, view, sizes)._replace(element=type.element)
    if view.unpacked or not is_dense(view):
        view = storage.duplicate(code, view, packed=True)
    if not is_dense(view):
        raise op.error("sizes that are known only at run time are not modelled")
    start = views.pointer_to(code, view, [0] * len(view.sizes))
    return View(start, code[0], tuple(sizes), indices.row_major(code, sizes), type.element)


@operation("tensor.splat", "flow.tensor.splat")
def splat(op: Op, code: Code, value: Register, *sizes: Register) -> View:
    result = storage.new(code, value.element, storage.sizes_of(code, tensor_type(op.result), sizes))
    tiles.fill(code, result, value)
    return result


@operation("tensor.from_elements")
def from_elements(op: Op, code: Code, *values: Register) -> View:
    type = tensor_type(op.result)
    result = storage.new(code, type.element, storage.sizes_of(code, type, ()))
    for position, value in zip(np.ndindex(type.shape), values, strict=True):  # type: ignore[arg-type]
        views.write(code, result, position, value)
    return result


@operation("tensor.generate")
def generate(op: Op, code: Code, *sizes: Register) -> View:
    type = tensor_type(op.result)
    return _generated(op, code, storage.sizes_of(code, type, sizes))


def _generated(op: Op, code: Code, sizes: Sequence[Register]) -> View:
    result, position = storage.new(code, tensor_type(op.result).element, sizes), tiles.identity(len(sizes))

    def compute(tile: Tile) -> None:
        tile.write(result, position, *bodies.call_at_indices(tile, op.body))

    bodies.each_tile(code, op.body, sizes, compute)
    return result


@operation("tensor.pad")
def pad(op: Op, code: Code, source: View, *_: Register) -> View:
    low, high = op.segments()[1:]
    before, after = code.each(op.mixed("static_low", low)), code.each(op.mixed("static_high", high))
    if all(amount.integer == 0 for amount in (*before, *after)):
        return cast(op, code, source)
    sizes = []
    for static, parts in zip(tensor_type(op.result).shape, zip(before, source.sizes, after), strict=True):
        sizes.append(indices.add(code, *parts) if static is None else code[static])
        most = [bounds.largest(code, part) for part in parts]
        bounds.limit(code, sizes[-1], None if None in most else sum(most))  # type: ignore[arg-type]
    result = _generated(op, code, sizes)
    offset = indices.linear(code, (result.offset,), *zip(before, result.strides))
    storage.assign(code, source, result._replace(offset=offset, sizes=source.sizes))
    return result


@operation("tensor.concat")
def concatenate(op: Op, code: Code, *parts: View) -> View:
    axis, sizes = op.attributes["dim"], list(parts[0].sizes)
    sizes[axis] = indices.add(code, *(part.sizes[axis] for part in parts))
    result = storage.new(code, parts[0].element, sizes)
    offset = result.offset
    for part in parts:
        storage.assign(code, part, result._replace(offset=offset, sizes=part.sizes))
        offset = indices.linear(code, (offset,), (part.sizes[axis], result.strides[axis]))
    return result
