"""Turns the vector dialect's moves into LLVM's, on vectors of one axis. `arith` may be left, for the next step."""

import math
from collections.abc import Sequence
from functools import partial, reduce

from simgpu.ir.attributes import DenseArray
from simgpu.ir.core import Op, Value
from simgpu.lowering.builder import Builder, length_of
from simgpu.lowering.combiners import combiner_of_kind
from simgpu.lowering.rewriter import Pattern
from simgpu.program.types import I32, Type, VectorType, element_of, shape_of


def _element(build: Builder, vector: Value, position: int) -> Value:
    if length_of(vector) == 1:
        return build.cast("arith.bitcast", vector, element_of(vector.type))
    return build.value("llvm.extractelement", [vector, build.constant(position, I32)], element_of(vector.type))


def _with_element(build: Builder, vector: Value, element: Value, position: int) -> Value:
    if length_of(vector) == 1:
        return build.cast("arith.bitcast", element, vector.type)
    return build.value("llvm.insertelement", [vector, element, build.constant(position, I32)], vector.type)


def _picked(build: Builder, type: Type, picks: Sequence[int], *sources: Value) -> Value:
    """Of one vector, or of two of one type."""
    length = length_of(sources[0])
    if len(picks) == 1:
        return build.cast("arith.bitcast", _element(build, sources[picks[0] // length], picks[0] % length), type)
    if length == 1:
        pair = build.value("llvm.mlir.poison", [], VectorType((2,), element_of(type)))
        for position, source in enumerate(sources):
            pair = _with_element(build, pair, source, position)
        sources = (pair,)
    return build.value("llvm.shufflevector", [sources[0], sources[-1]], type, mask=DenseArray(picks, I32))


def _flat(op: Op, vector: Value) -> int:
    """The position that an extraction or an insertion names."""
    shape, position = shape_of(vector.type), op.attributes["static_position"]
    if min(position, default=0) < 0:
        raise op.error("only a constant position is converted")
    return sum(index * math.prod(shape[axis + 1 :]) for axis, index in enumerate(position))


def _need_one_axis(op: Op) -> None:
    if any(len(shape_of(value.type)) > 1 for value in op.operands + op.results):
        raise op.error("it is converted only on vectors of one axis")


def broadcast(op: Op, build: Builder) -> Value:
    _need_one_axis(op)
    (source,), type = op.operands, op.result.type
    return source if source.type == type else _picked(build, type, [0] * length_of(op.result), source)


def extract(op: Op, build: Builder) -> Value:
    start = _flat(op, op.operands[0])
    return _picked(build, op.result.type, range(start, start + length_of(op.result)), op.operands[0])


def _inserted(build: Builder, part: Value, whole: Value, start: int) -> Value:
    count, size = length_of(part), length_of(whole)
    if count == 1:
        return _with_element(build, whole, part, start)
    wide = _picked(build, whole.type, [min(at, count - 1) for at in range(size)], part)
    return _picked(
        build, whole.type, [size + at - start if 0 <= at - start < count else at for at in range(size)], whole, wide
    )


def insert(op: Op, build: Builder) -> Value:
    part, whole = op.operands[:2]
    return _inserted(build, part, whole, _flat(op, whole))


def extract_slice(op: Op, build: Builder) -> Value:
    _need_one_axis(op)
    (start,) = op.attributes["offsets"]
    return _picked(build, op.result.type, range(start, start + length_of(op.result)), op.operands[0])


def insert_slice(op: Op, build: Builder) -> Value:
    _need_one_axis(op)
    part, whole = op.operands
    return _inserted(build, part, whole, op.attributes["offsets"][0])


def shuffle(op: Op, build: Builder) -> Value | None:
    _need_one_axis(op)
    first, second = op.operands
    return _picked(build, op.result.type, op.attributes["mask"], first, second) if first.type == second.type else None


def reduction(op: Op, build: Builder) -> Value | None:
    vector, *start = op.operands
    combiner = combiner_of_kind(op.flags("kind")[0], op.result.type)
    elements = [_element(build, vector, position) for position in range(length_of(vector))]
    return reduce(partial(build.binary, combiner.op), start + elements) if combiner else None


PATTERNS: dict[str, Pattern] = {
    "vector.broadcast": broadcast,
    "vector.extract": extract,
    "vector.insert": insert,
    "vector.extract_strided_slice": extract_slice,
    "vector.insert_strided_slice": insert_slice,
    "vector.shuffle": shuffle,
    "vector.reduction": reduction,
    "vector.shape_cast": lambda op, build: build.value("arith.bitcast", op.operands, op.result.type),
}
