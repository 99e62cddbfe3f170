"""Operations that build, take apart and rearrange vectors."""

from collections.abc import Sequence
from itertools import product
from math import prod

import numpy as np

from simgpu.frontends.mlir.translator import Translator
from simgpu.ir import core as ir
from simgpu.ir.core import Op
from simgpu.ops.registry import operation
from simgpu.program import indices
from simgpu.program.conditions import Ignoring
from simgpu.program.opcodes import Opcode
from simgpu.program.poison import Undefined
from simgpu.program.ssa import Value
from simgpu.program.types import I1, INDEX, Type, shape_of, vector_of
from simgpu.program.values import THREAD_AXES, per_element

_POISON_INDEX = -1


def extract_at(build: Translator, source: Value, where: Sequence[int | slice], type: Type) -> Value:
    return build.move(Opcode.EXTRACT, source, type=type, immediate=tuple(where))


def insert_at(build: Translator, part: Value, whole: Value, where: Sequence[int | slice]) -> Value:
    inserted = build.move(Opcode.INSERT, part, whole, type=whole.type, immediate=tuple(where))
    return indices.reshape(build, part, whole.shape) if np.prod(part.shape) == np.prod(whole.shape) else inserted


def transposed(build: Translator, source: Value, order: Sequence[int]) -> Value:
    if list(order) == list(range(len(source.shape))):
        return source
    type = vector_of(tuple(source.shape[axis] for axis in order), source.element)
    return build.move(Opcode.TRANSPOSE, source, type=type, immediate=tuple(order))


def stacked(build: Translator, parts: Sequence[Value], type: Type) -> Value:
    """The parts side by side along a new last axis, then given the type's shape."""
    if len(parts) * prod(parts[0].shape) != prod(shape_of(type)):
        raise build.op.error(f"its operands do not make a {type}")
    return indices.interleave(build, *parts, shape=shape_of(type))


def _static_position(op: Op, build: Translator, dynamic: list[ir.Value], shape: tuple[int, ...]) -> list[int] | None:
    position = [index.integer for index in build.each(op.mixed("static_position", dynamic))]
    inside = [index for index, size in zip(position, shape) if index is not None and 0 <= index < size]
    return inside if len(inside) == len(position) else None


def _flat_position(
    op: Op, build: Translator, dynamic: list[ir.Value], shape: tuple[int, ...]
) -> tuple[Value, int, int]:
    """The row that the position picks (past the last, if any index is out of range), the rows, and their rank."""
    position = build.each(op.mixed("static_position", dynamic))
    outer, inside = shape[: len(position)], None
    for index, size in zip(position, outer):
        inside = indices.both(build, inside, indices.within(build, index, size))
    row, rows = indices.linear(build, *zip(position, indices.row_major(build, outer))), int(np.prod(outer))
    return indices.select(build, inside, row, build[rows]), rows, len(position)


def _out_of_range(rows: int) -> Undefined:
    return Undefined(lambda *arrays: per_element(arrays[-1] >= rows, arrays[0]), "the index is outside the vector")


@operation("vector.extract")
def extract(op: Op, build: Translator, source: Value, *_: Value) -> Value:
    type = op.result.type
    if (position := _static_position(op, build, op.operands[1:], source.shape)) is not None:
        return extract_at(build, source, position, type)
    row, rows, rank = _flat_position(op, build, op.operands[1:], source.shape)
    flat = indices.reshape(build, source, (rows, *source.shape[rank:]))
    picked = build.move(Opcode.EXTRACT_AT, flat, controls=[row], type=type)
    return build.promise(picked, _out_of_range(rows), row)


@operation("vector.insert")
def insert(op: Op, build: Translator, part: Value, whole: Value, *_: Value) -> Value:
    if (position := _static_position(op, build, op.operands[2:], whole.shape)) is not None:
        return insert_at(build, part, whole, position)
    row, rows, rank = _flat_position(op, build, op.operands[2:], whole.shape)
    flat = indices.reshape(build, whole, (rows, *whole.shape[rank:]))
    inserted = build.move(Opcode.INSERT_AT, part, flat, controls=[row], type=flat.type)
    return build.promise(indices.reshape(build, inserted, whole.shape), _out_of_range(rows), row)


def _slices(offsets: Sequence[int], sizes: Sequence[int], strides: Sequence[int]) -> list[slice]:
    return [slice(start, start + size * step, step) for start, size, step in zip(offsets, sizes, strides, strict=True)]


@operation("vector.extract_strided_slice")
def extract_strided_slice(op: Op, build: Translator, source: Value) -> Value:
    where = _slices(op.attributes["offsets"], op.attributes["sizes"], op.attributes["strides"])
    return extract_at(build, source, where, op.result.type)


@operation("vector.insert_strided_slice")
def insert_strided_slice(op: Op, build: Translator, part: Value, whole: Value) -> Value:
    offsets, outer = op.attributes["offsets"], len(whole.shape) - len(part.shape)
    where: list[int | slice] = [
        *map(int, offsets[:outer]),
        *_slices(offsets[outer:], part.shape, op.attributes["strides"]),
    ]
    return insert_at(build, part, whole, where)


@operation("vector.broadcast")
def broadcast(op: Op, build: Translator, source: Value) -> Value:
    return indices.spread(build, source, shape_of(op.result.type))


@operation("vector.shape_cast")
def shape_cast(op: Op, build: Translator, source: Value) -> Value:
    return indices.reshape(build, source, shape_of(op.result.type))


@operation("vector.bitcast")
def bitcast(op: Op, build: Translator, source: Value) -> Value:
    return build.repack(source, op.result.type)


@operation("vector.transpose")
def transpose(op: Op, build: Translator, source: Value) -> Value:
    return transposed(build, source, op.attributes["permutation"])


@operation("vector.from_elements", "vector.interleave")
def from_elements(op: Op, build: Translator, *parts: Value) -> Value:
    return stacked(build, parts, op.result.type)


@operation("vector.to_elements")
def to_elements(op: Op, build: Translator, source: Value) -> list[Value]:
    return [extract_at(build, source, place, source.element) for place in product(*map(range, source.shape))]


@operation("vector.deinterleave")
def deinterleave(op: Op, build: Translator, source: Value) -> list[Value]:
    outer = [slice(None)] * (len(source.shape) - 1)
    return [extract_at(build, source, [*outer, slice(first, None, 2)], op.results[first].type) for first in (0, 1)]


@operation("vector.shuffle")
def shuffle(op: Op, build: Translator, first: Value, second: Value) -> Value:
    picks = np.array(op.attributes["mask"], np.int64)
    halves = [indices.reshape(build, half, half.shape or (1,)) for half in (first, second)]
    if picks.min() < _POISON_INDEX or picks.max() >= halves[0].shape[0] + halves[1].shape[0]:
        raise op.error("its mask names an element that its operands lack")
    poisoned = (picks == _POISON_INDEX).reshape((1,) * THREAD_AXES + (-1,) + (1,) * (len(halves[0].shape) - 1))
    row = prod(halves[0].shape[1:])
    order = (np.maximum(picks, 0)[:, None] * row + np.arange(row)).ravel().tolist()
    undefined = Undefined(Ignoring(2, lambda: poisoned), "the shuffle's index is poison") if poisoned.any() else None
    return build.move(Opcode.SHUFFLE, *halves, immediate=tuple(order), type=op.result.type, undefined=undefined)


@operation("vector.step")
def step(op: Op, build: Translator) -> Value:
    return build.constant(np.arange(shape_of(op.result.type)[0]), op.result.type)


@operation("vector.create_mask", "vector.constant_mask")
def create_mask(op: Op, build: Translator, *sizes: Value) -> Value:
    shape = shape_of(op.result.type)
    mask = None
    for axis, size in enumerate(sizes or op.attributes["mask_dim_sizes"]):
        positions = indices.iota(build, shape, axis) if shape else build.constant(0, INDEX)
        mask = indices.both(build, mask, indices.compare(build, "slt", positions, size))
    return mask or build.constant(1, vector_of(shape, I1))
