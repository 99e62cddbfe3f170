"""Operations that build, take apart and rearrange vectors."""

from collections.abc import Sequence
from itertools import product

import numpy as np

from simgpu.engine.decoder import Code
from simgpu.engine.steps import Undefined
from simgpu.engine.values import THREAD_AXES, Register, per_element, vector_of
from simgpu.ir.core import Op, Value
from simgpu.ir.types import I1, INDEX, Type, shape_of
from simgpu.numerics.dtypes import Array
from simgpu.ops import indices, views
from simgpu.ops.registry import operation

_THREADS = (slice(None),) * THREAD_AXES
_POISON_INDEX = -1


def extract_at(code: Code, source: Register, where: Sequence[int | slice], type: Type) -> Register:
    key = (*_THREADS, *where)
    if np.broadcast_to(False, source.shape)[tuple(where)].shape != shape_of(type):
        raise code.op.error(f"that part of {source.type} is not a {type}")
    return code.move(lambda values: values[key], source, type=type)


def insert_at(code: Code, part: Register, whole: Register, where: Sequence[int | slice]) -> Register:
    key = (*_THREADS, *where)
    if np.broadcast_to(False, whole.shape)[tuple(where)].shape != part.shape:
        raise code.op.error(f"{part.type} does not fit there in {whole.type}")
    if np.prod(part.shape) == np.prod(whole.shape):
        return indices.reshape(code, part, whole.shape)

    def insert(part: Array, whole: Array) -> Array:
        result = np.empty(_threads_of(part, whole) + whole.shape[THREAD_AXES:], whole.dtype)
        result[...] = whole
        result[key] = part
        return result

    return code.move(insert, part, whole, type=whole.type)


def transposed(code: Code, source: Register, order: Sequence[int]) -> Register:
    if list(order) == list(range(len(source.shape))):
        return source
    axes = (*range(THREAD_AXES), *(THREAD_AXES + axis for axis in order))
    type = vector_of(tuple(source.shape[axis] for axis in order), source.element)
    return code.move(lambda values: values.transpose(axes), source, type=type)


def stacked(code: Code, parts: Sequence[Register], type: Type) -> Register:
    """The parts side by side along a new last axis, then given the type's shape."""
    shape, inner = shape_of(type), (*parts[0].shape, len(parts))

    def stack(*arrays: Array) -> Array:
        threads = _threads_of(*arrays)
        result = np.empty(threads + inner, arrays[0].dtype)
        for position, values in enumerate(arrays):
            result[..., position] = values
        return result.reshape(threads + shape)

    if np.prod(inner) != np.prod(shape):
        raise code.op.error(f"its operands do not make a {type}")
    return code.move(stack, *parts, type=type)


def _threads_of(*arrays: Array) -> tuple[int, ...]:
    return tuple(map(max, zip(*(values.shape[:THREAD_AXES] for values in arrays))))


def _static_position(op: Op, code: Code, dynamic: list[Value], shape: tuple[int, ...]) -> list[int] | None:
    position = [index.integer for index in code.each(op.mixed("static_position", dynamic))]
    inside = [index for index, size in zip(position, shape) if index is not None and 0 <= index < size]
    return inside if len(inside) == len(position) else None


def _flat_position(op: Op, code: Code, dynamic: list[Value], shape: tuple[int, ...]) -> tuple[Register, int, int]:
    """The row that the position picks (past the last, if any index is out of range), the rows, and their rank."""
    position = code.each(op.mixed("static_position", dynamic))
    outer, inside = shape[: len(position)], None
    for index, size in zip(position, outer):
        inside = indices.both(code, inside, indices.within(code, index, size))
    row, rows = indices.linear(code, *zip(position, indices.row_major(code, outer))), int(np.prod(outer))
    return views.select(code, inside, row, code[rows]), rows, len(position)


def _out_of_range(rows: int) -> Undefined:
    return Undefined(lambda *arrays: per_element(arrays[-1] >= rows, arrays[0]), "the index is outside the vector")


@operation("vector.extract")
def extract(op: Op, code: Code, source: Register, *_: Register) -> Register:
    type = op.result.type
    if (position := _static_position(op, code, op.operands[1:], source.shape)) is not None:
        return extract_at(code, source, position, type)
    row, rows, rank = _flat_position(op, code, op.operands[1:], source.shape)

    def pick(values: Array, row: Array) -> Array:
        taken = np.take_along_axis(values, per_element(np.minimum(row, rows - 1).view(np.int64), values), THREAD_AXES)
        return taken.squeeze(THREAD_AXES)

    picked = code.move(pick, indices.reshape(code, source, (rows, *source.shape[rank:])), controls=[row], type=type)
    return code.promise(picked, _out_of_range(rows), row)


@operation("vector.insert")
def insert(op: Op, code: Code, part: Register, whole: Register, *_: Register) -> Register:
    if (position := _static_position(op, code, op.operands[2:], whole.shape)) is not None:
        return insert_at(code, part, whole, position)
    row, rows, rank = _flat_position(op, code, op.operands[2:], whole.shape)
    here = indices.combine(code, np.equal, row, indices.iota(code, (rows,), 0))
    chosen = indices.reshape(code, here, whole.shape[:rank])
    return code.promise(
        views.select(code, chosen, indices.spread(code, part, whole.shape), whole), _out_of_range(rows), row
    )


def _slices(offsets: Sequence[int], sizes: Sequence[int], strides: Sequence[int]) -> list[slice]:
    return [slice(start, start + size * step, step) for start, size, step in zip(offsets, sizes, strides, strict=True)]


@operation("vector.extract_strided_slice")
def extract_strided_slice(op: Op, code: Code, source: Register) -> Register:
    where = _slices(op.attributes["offsets"], op.attributes["sizes"], op.attributes["strides"])
    return extract_at(code, source, where, op.result.type)


@operation("vector.insert_strided_slice")
def insert_strided_slice(op: Op, code: Code, part: Register, whole: Register) -> Register:
    offsets, outer = op.attributes["offsets"], len(whole.shape) - len(part.shape)
    where: list[int | slice] = [
        *map(int, offsets[:outer]),
        *_slices(offsets[outer:], part.shape, op.attributes["strides"]),
    ]
    return insert_at(code, part, whole, where)


@operation("vector.broadcast")
def broadcast(op: Op, code: Code, source: Register) -> Register:
    return indices.spread(code, source, shape_of(op.result.type))


@operation("vector.shape_cast")
def shape_cast(op: Op, code: Code, source: Register) -> Register:
    return indices.reshape(code, source, shape_of(op.result.type))


@operation("vector.bitcast")
def bitcast(op: Op, code: Code, source: Register) -> Register:
    return code.repack(source, op.result.type)


@operation("vector.transpose")
def transpose(op: Op, code: Code, source: Register) -> Register:
    return transposed(code, source, op.attributes["permutation"])


@operation("vector.from_elements", "vector.interleave")
def from_elements(op: Op, code: Code, *parts: Register) -> Register:
    return stacked(code, parts, op.result.type)


@operation("vector.to_elements")
def to_elements(op: Op, code: Code, source: Register) -> list[Register]:
    return [extract_at(code, source, place, source.element) for place in product(*map(range, source.shape))]


@operation("vector.deinterleave")
def deinterleave(op: Op, code: Code, source: Register) -> list[Register]:
    outer = [slice(None)] * (len(source.shape) - 1)
    return [extract_at(code, source, [*outer, slice(first, None, 2)], op.results[first].type) for first in (0, 1)]


@operation("vector.shuffle")
def shuffle(op: Op, code: Code, first: Register, second: Register) -> Register:
    picks = np.array(op.attributes["mask"], np.int64)
    halves = [indices.reshape(code, half, half.shape or (1,)) for half in (first, second)]
    if picks.min() < _POISON_INDEX or picks.max() >= halves[0].shape[0] + halves[1].shape[0]:
        raise op.error("its mask names an element that its operands lack")
    poisoned = (picks == _POISON_INDEX).reshape((1,) * THREAD_AXES + (-1,) + (1,) * (len(halves[0].shape) - 1))

    def take(*arrays: Array) -> Array:
        threads = _threads_of(*arrays)
        whole = [np.broadcast_to(values, threads + values.shape[THREAD_AXES:]) for values in arrays]
        return np.concatenate(whole, THREAD_AXES).take(picks, THREAD_AXES)

    undefined = Undefined(lambda *_: poisoned, "the shuffle's index is poison") if poisoned.any() else None
    return code.move(take, *halves, type=op.result.type, undefined=undefined)


@operation("vector.step")
def step(op: Op, code: Code) -> Register:
    return code.constant(np.arange(shape_of(op.result.type)[0]), op.result.type)


@operation("vector.create_mask", "vector.constant_mask")
def create_mask(op: Op, code: Code, *sizes: Register) -> Register:
    shape = shape_of(op.result.type)
    mask = None
    for axis, size in enumerate(sizes or op.attributes["mask_dim_sizes"]):
        positions = indices.iota(code, shape, axis) if shape else code.constant(0, INDEX)
        mask = indices.both(code, mask, indices.combine(code, np.less, positions, size))
    return mask or code.constant(1, vector_of(shape, I1))
