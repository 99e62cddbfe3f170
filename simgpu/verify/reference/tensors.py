"""Operations that make, reshape, cut and join tensors."""

from collections.abc import Sequence
from math import prod
from typing import Any

import numpy as np

from simgpu.ir.core import Op, Value
from simgpu.ir.types import TensorType
from simgpu.numerics.dtypes import Array
from simgpu.program.types import IntegerType, width_of
from simgpu.verify.reference.evaluator import Evaluator, meaning
from simgpu.verify.reference.intervals import Interval, dtype_of, jointly
from simgpu.verify.reference.loops import grid
from simgpu.verify.reference.shapes import Misfit, SizeError, StrayIndex, agree, reach, same_shape, shape_with
from simgpu.verify.reference.storage import from_bytes, stored_width, to_bytes

BITCASTS = ("iree_tensor_ext.bitcast", "flow.tensor.bitcast")


def result_shape(op: Op, dynamic: Sequence[Any]) -> tuple[int, ...]:
    """`dynamic` ends with the sizes that the result's type leaves open."""
    type = op.result.type
    if not isinstance(type, TensorType):
        raise op.error(f"the NumPy reference computes tensors, not {type}")
    return shape_with(type.shape, dynamic[len(dynamic) - type.shape.count(None) :])


def window(evaluator: Evaluator, op: Op, dynamic: Sequence[list[Value]], shape: Sequence[int]) -> tuple[Any, ...]:
    """The offsets, sizes and strides of a slice, as an index."""
    lists = [
        evaluator.mixed(op, f"static_{name}", given) for name, given in zip(("offsets", "sizes", "strides"), dynamic)
    ]
    same_shape(shape, [None] * len(lists[0]))
    axes = [axis for axis in zip(*lists, shape) if axis[1]]
    reach(pair for offset, size, stride, _ in axes for pair in ((offset, 0), (size, 1), (stride, 1)))
    reach((bound, offset + (size - 1) * stride + 1) for offset, size, stride, bound in axes)
    return (*(slice(offset, offset + size * stride, stride) for offset, size, stride in zip(*lists)), ...)


def extracted(source: Interval, where: tuple[Any, ...], type: Any) -> Interval:
    """A slice, less the axes of length 1 that its type lacks."""
    part = source.map(lambda end: end[where])
    sizes, kept = list(part.shape), []
    for place, wanted in enumerate(type.shape):
        while sizes[0] == 1 and wanted != 1 and len(sizes) > len(type.shape) - place:
            sizes.pop(0)
        kept.append(sizes.pop(0))
    return part.map(lambda end: end.reshape(kept))


def inserted(part: Interval, whole: Interval, where: tuple[Any, ...]) -> Interval:
    target = whole.low[where].shape
    if len(target) == len(part.shape):
        same_shape(part.shape, target)
    elif [size for size in target if size != 1] != [size for size in part.shape if size != 1]:
        raise SizeError(
            f"a tensor of shape {part.shape} does not fill a slice of shape {target}",
            [Misfit(part.low.size, prod(target))],
        )
    if part.low.size == whole.low.size:
        return part.map(lambda end: end.reshape(whole.shape))

    def insert(new: Array, old: Array) -> Array:
        copy = old.copy()
        copy[where] = new.reshape(copy[where].shape)
        return copy

    joined = jointly(insert, part, whole)
    return Interval.between(joined.low, joined.high)


@meaning("tensor.empty", "flow.tensor.empty", "flow.tensor.alloca")
def _empty(_: Evaluator, op: Op, *sizes: Interval) -> Interval:
    return Interval.anything(op.result.type, result_shape(op, sizes))


@meaning("tensor.splat", "flow.tensor.splat")
def _splat(_: Evaluator, op: Op, value: Interval, *sizes: Interval) -> Interval:
    return value.map(lambda end: np.broadcast_to(end, result_shape(op, sizes)))


@meaning("tensor.from_elements")
def _from_elements(_: Evaluator, op: Op, *elements: Interval) -> Interval:
    return jointly(lambda *ends: np.stack(ends).reshape(result_shape(op, ())), *elements)


@meaning("tensor.generate")
def _generate(evaluator: Evaluator, op: Op, *sizes: Interval) -> Interval:
    return _generated(evaluator, op, result_shape(op, sizes))


def _generated(evaluator: Evaluator, op: Op, shape: Sequence[int]) -> Interval:
    (element,) = evaluator.call(op.body, [Interval.point(index) for index in grid([range(size) for size in shape])])
    return element.map(lambda end: np.broadcast_to(end, shape))


@meaning(
    "tensor.cast", "flow.tensor.transfer", "flow.tensor.barrier", "flow.dispatch.tie_shape", "hal.tensor.import",
    "hal.tensor.export", "iree_tensor_ext.compute_barrier.start", "iree_tensor_ext.compute_barrier.end",
    "iree_tensor_ext.compute_barrier", "iree_tensor_ext.dispatch.workload.ordinal", "flow.dispatch.workload.ordinal",
    "iree_encoding.set_encoding", "iree_encoding.unset_encoding", "flow.tensor.encode", "hal.tensor.alias",
    "bufferization.materialize_in_destination", "iree_codegen.fusion_barrier",
)  # fmt: skip
def _same(_: Evaluator, op: Op, value: Any, *rest: Interval) -> Any:
    return value


@meaning("flow.tensor.tie_shape", "flow.tensor.clone")
def _tied(_: Evaluator, op: Op, source: Interval, *sizes: Interval) -> Interval:
    same_shape(source.shape, result_shape(op, sizes))
    return source


@meaning("tensor.dim", "hal.buffer_view.dim")
def _dim(_: Evaluator, op: Op, source: Interval, *axis: Interval) -> Interval:
    number = int(axis[0] if axis else op.attributes["index"])
    if not 0 <= number < len(source.shape):
        raise op.error(f"its operand has no dimension {number}")
    return Interval.point(source.shape[number])


@meaning("tensor.rank")
def _rank(_: Evaluator, op: Op, source: Interval) -> Interval:
    return Interval.point(len(source.shape))


def check_bounds(op: Op, indices: Sequence[Interval], shape: Sequence[int]) -> None:
    axes = list(zip(indices, shape))
    if any(((index.low < 0) | (index.high >= size)).any() for index, size in axes):
        error = StrayIndex(f"{op.name}: an index is out of bounds with these inputs", op.line)
        error.is_sure = any(((index.high < 0) | (index.low >= size)).any() for index, size in axes)
        raise error


def elements_at(op: Op, source: Interval, indices: Sequence[Interval]) -> Interval:
    """An index that is in doubt, as after a tie in a sort, gives anything."""
    check_bounds(op, indices, source.shape)
    elements = source.map(lambda end: end[tuple(index.low for index in indices)])
    for index in indices:
        elements = elements.unless(index.low != index.high, op.result.type)
    return elements


@meaning("tensor.extract", "flow.tensor.load")
def _extract(_: Evaluator, op: Op, source: Interval, *indices: Interval) -> Interval:
    return elements_at(op, source, _indices_among(op, source, indices))


@meaning("tensor.insert", "flow.tensor.store")
def _insert(_: Evaluator, op: Op, element: Interval, whole: Interval, *indices: Interval) -> Interval:
    check_bounds(op, where := _indices_among(op, whole, indices), whole.shape)
    return inserted(element, whole, _box(list(map(int, where)), [1] * len(where), whole.shape))


def _indices_among(op: Op, tensor: Interval, operands: Sequence[Interval]) -> Sequence[Interval]:
    """Flow's operations also take the tensor's dynamic sizes."""
    type: Any = next(value.type for value in op.operands if isinstance(value.type, TensorType))
    skipped = type.shape.count(None) if op.name.startswith("flow.") else 0
    return operands[skipped : skipped + len(tensor.shape)]


@meaning("flow.tensor.slice")
def _slice(evaluator: Evaluator, op: Op, source: Interval, *_: Interval) -> Interval:
    starts, lengths = ([int(evaluator.values[value]) for value in group] for group in op.segments()[2:4])
    return source.map(lambda end: end[_box(starts, lengths, source.shape)])


@meaning("flow.tensor.update")
def _update(evaluator: Evaluator, op: Op, whole: Interval, *_: Interval) -> Interval:
    starts, (part,) = ([evaluator.values[value] for value in group] for group in op.segments()[2:4])
    return inserted(part, whole, _box(list(map(int, starts)), part.shape, whole.shape))


def _box(starts: Sequence[int], lengths: Sequence[int], shape: Sequence[int]) -> tuple[Any, ...]:
    reach((bound, start + length) for start, length, bound in zip(starts, lengths, shape))
    return (*(slice(start, start + length) for start, length in zip(starts, lengths)), ...)


@meaning("tensor.extract_slice")
def _extract_slice(evaluator: Evaluator, op: Op, source: Interval, *_: Interval) -> Interval:
    return extracted(source, window(evaluator, op, op.segments()[1:], source.shape), op.result.type)


@meaning("tensor.insert_slice")
def _insert_slice(evaluator: Evaluator, op: Op, part: Interval, whole: Interval, *_: Interval) -> Interval:
    return inserted(part, whole, window(evaluator, op, op.segments()[2:], whole.shape))


@meaning("tensor.expand_shape")
def _expand(evaluator: Evaluator, op: Op, source: Interval, *_: Interval) -> Interval:
    shape, misfits = evaluator.mixed(op, "static_output_shape", op.operands[1:]), []
    for size, group in zip(source.shape, op.attributes["reassociation"]):
        step = prod(op.result.type.shape[axis] or 1 for axis in group)  # type: ignore[attr-defined]
        if size != (wanted := prod(shape[axis] for axis in group)):
            misfits.append(Misfit(size, max(wanted, step), step))
    if misfits:
        raise SizeError(f"a tensor of shape {source.shape} cannot be expanded to {tuple(shape)}", misfits)
    return reshaped(source, shape)


def reshaped(source: Interval, shape: Sequence[int]) -> Interval:
    agree([(source.low.size, prod(shape))])
    return source.map(lambda end: end.reshape(shape))


@meaning("tensor.collapse_shape")
def _collapse(_: Evaluator, op: Op, source: Interval) -> Interval:
    shape = [np.prod([source.shape[axis] for axis in group]) for group in op.attributes["reassociation"]]
    return source.map(lambda end: end.reshape(shape))


@meaning("tensor.reshape")
def _reshape(_: Evaluator, op: Op, source: Interval, shape: Interval) -> Interval:
    return reshaped(source, shape.low.tolist())


@meaning("flow.tensor.reshape")
def _reshape_to_sizes(_: Evaluator, op: Op, source: Interval, *sizes: Interval) -> Interval:
    return reshaped(source, result_shape(op, sizes))


@meaning(*BITCASTS)
def _bitcast(evaluator: Evaluator, op: Op, source: Interval, *sizes: Interval) -> Interval:
    type, shape = op.operands[0].type, result_shape(op, sizes)
    source = source.rounded(dtype_of(type))
    agree([(source.low.size * stored_width(type), prod(shape) * stored_width(op.result.type))])
    if (source.low < source.high).any() and not evaluator.tolerance.signed_zeros:
        raise op.error("the source does not fix the bits that it reinterprets")
    bits = Interval.point(from_bytes(to_bytes(source.low, type), shape, op.result.type))
    doubt = (source.low != source.high) | (np.signbit(source.low) != np.signbit(source.high))  # a NaN's bits are open
    masks = [IntegerType(width_of(each)) for each in (type, op.result.type)]
    return bits.unless(from_bytes(to_bytes(-doubt.astype(np.int8), masks[0]), shape, masks[1]) != 0, op.result.type)


@meaning("tensor.concat")
def _concatenate(_: Evaluator, op: Op, *parts: Interval) -> Interval:
    axis, first = op.attributes["dim"], parts[0].shape
    agree((size, first[at]) for part in parts for at, size in enumerate(part.shape) if at != axis)
    return jointly(lambda *ends: np.concatenate(ends, axis), *parts)


@meaning("tensor.pad")
def _pad(evaluator: Evaluator, op: Op, source: Interval, *_: Interval) -> Interval:
    lows, highs = (
        evaluator.mixed(op, f"static_{end}", given) for end, given in zip(("low", "high"), op.segments()[1:])
    )
    shape = shape_with([low + size + high for low, size, high in zip(lows, source.shape, highs, strict=True)], ())
    where = tuple(slice(low, low + size) for low, size in zip(lows, source.shape))
    return inserted(source, _generated(evaluator, op, shape), where)


def _tiling(op: Op, plain: Sequence[int], packed: Sequence[int]) -> tuple[list[int], list[int]]:
    """The axes of the packed tensor in the order of the plain one, and the plain shape with its padding."""
    tiled = list(op.attributes["inner_dims_pos"])
    rank = len(packed) - len(tiled)
    outer = list(op.attributes.get("outer_dims_perm") or range(rank))
    groups = [[outer.index(axis)] + ([rank + tiled.index(axis)] if axis in tiled else []) for axis in range(rank)]
    tiles = [prod(packed[axis] for axis in group[1:]) for group in groups]
    reach((packed[group[0]], -(-size // max(tile, 1))) for group, size, tile in zip(groups, plain, tiles))
    return [axis for group in groups for axis in group], [int(np.prod([packed[a] for a in group])) for group in groups]


@meaning("linalg.pack", "tensor.pack")
def _pack(evaluator: Evaluator, op: Op, source: Interval, destination: Interval, *_: Interval) -> Interval:
    order, padded = _tiling(op, source.shape, destination.shape)
    given = op.segments()[2]
    padding = evaluator.values[given[0]] if given else Interval.anything(op.result.type)
    whole = inserted(source, padding.map(lambda end: np.broadcast_to(end, padded)), tuple(map(slice, source.shape)))
    return whole.map(lambda end: end.reshape([destination.shape[axis] for axis in order]).transpose(np.argsort(order)))


@meaning("linalg.unpack", "tensor.unpack")
def _unpack(_: Evaluator, op: Op, source: Interval, destination: Interval, *sizes: Interval) -> Interval:
    order, padded = _tiling(op, destination.shape, source.shape)
    return source.map(lambda end: end.transpose(order).reshape(padded)[tuple(map(slice, destination.shape))])


@meaning("flow.dispatch.region")
def _region(evaluator: Evaluator, op: Op, *_: Interval) -> list[Interval]:
    return evaluator.call(op.body, ())


@meaning("func.call", "util.call")
def _call(evaluator: Evaluator, op: Op, *arguments: Interval) -> list[Interval]:
    return evaluator.call_function(op.attributes["callee"].name, arguments)
