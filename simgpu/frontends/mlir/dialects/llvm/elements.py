"""Taking vectors, structs and arrays apart, putting them together, and choosing between them."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from itertools import accumulate
from math import prod

import numpy as np

from simgpu.frontends.mlir.dialects.arith import values
from simgpu.frontends.mlir.translator import Translator
from simgpu.ir.core import Op
from simgpu.ops.registry import operation
from simgpu.program import indices
from simgpu.program.conditions import Comparison, Operand
from simgpu.program.opcodes import Opcode
from simgpu.program.poison import Undefined
from simgpu.program.ssa import Value
from simgpu.program.types import shape_of
from simgpu.program.values import Datum, map_values, values_in

_PAST_THE_END = "its index is past the end of the vector"


@dataclass
class _Copies:
    origins: dict[Value, list[tuple[Value, int]]] = field(default_factory=dict)  # of what `rearrange` has made


@operation("llvm.extractvalue")
def extract_value(op: Op, build: Translator, container: Datum) -> Datum:
    for index in op.attributes["position"]:
        container = _aggregate(op, container, index)[index]
    return container


@operation("llvm.insertvalue")
def insert_value(op: Op, build: Translator, container: Datum, value: Datum) -> Datum:
    def replaced(whole: Datum, position: Sequence[int]) -> Datum:
        if not position:
            return value
        index = position[0]
        return (*_aggregate(op, whole, index)[:index], replaced(whole[index], position[1:]), *whole[index + 1 :])

    return replaced(container, op.attributes["position"])


operation("llvm.select")(values.select)


@operation("llvm.extractelement")
def extract_element(op: Op, build: Translator, vector: Datum, position: Value) -> Datum:
    (count,), index = _shape(vector), position.integer
    if index is not None and 0 <= index < count:
        return map_values(lambda part: pick(build, part, index), vector)

    undefined = Undefined(Comparison(Operand(1), "uge", count), _PAST_THE_END)
    return map_values(
        lambda part: build.move(Opcode.EXTRACT_AT, part, type=part.element, controls=(position,), undefined=undefined),
        vector,
    )


@operation("llvm.insertelement")
def insert_element(op: Op, build: Translator, vector: Datum, value: Datum, position: Value) -> Datum:
    (count,), index = _shape(vector), position.integer
    if _shape(value):
        raise op.error("what it inserts must be a scalar")
    if index is not None and 0 <= index < count:
        order = [count if place == index else place for place in range(count)]
        return map_values(lambda old, new: rearrange(build, order, old, new), vector, value)

    undefined = Undefined(Comparison(Operand(2), "uge", count), _PAST_THE_END)
    return map_values(
        lambda old, new: build.move(
            Opcode.INSERT_AT, new, old, type=old.type, controls=(position,), undefined=undefined
        ),
        vector,
        value,
    )


@operation("llvm.shufflevector")
def shuffle(op: Op, build: Translator, first: Datum, second: Datum) -> Datum:
    order = op.attributes["mask"]

    def shuffled(a: Value, b: Value) -> Value:
        if min(order) >= 0:
            return rearrange(build, order, a, b)
        hole, end = build.poison(a.element, "the shuffle's mask has poison there"), a.shape[0] + b.shape[0]
        return rearrange(build, [end if place < 0 else place for place in order], a, b, hole)

    return map_values(shuffled, first, second)


@operation("llvm.intr.vector.extract")
def extract_vector(op: Op, build: Translator, vector: Value) -> Value:
    start = op.attributes["pos"]
    return rearrange(build, range(start, start + shape_of(op.result.type)[0]), vector)


@operation("llvm.intr.vector.insert")
def insert_vector(op: Op, build: Translator, vector: Value, part: Value) -> Value:
    (count,), (length,), start = vector.shape, part.shape, op.attributes["pos"]
    return rearrange(build, [*range(start), *range(count, count + length), *range(start + length, count)], vector, part)


@operation("llvm.intr.vector.interleave2")
def interleave(op: Op, build: Translator, even: Value, odd: Value) -> Value:
    (count,) = even.shape
    return rearrange(build, [place + half for place in range(count) for half in (0, count)], even, odd)


@operation("llvm.intr.vector.deinterleave2")
def deinterleave(op: Op, build: Translator, vector: Value) -> tuple[Value, ...]:
    return tuple(rearrange(build, range(start, vector.shape[0], 2), vector) for start in (0, 1))


@operation("llvm.intr.vector.reverse")
def reverse(op: Op, build: Translator, vector: Value) -> Value:
    return rearrange(build, range(vector.shape[0])[::-1], vector)


@operation("llvm.intr.stepvector")
def step_vector(op: Op, build: Translator) -> Value:
    return build.constant(np.arange(shape_of(op.result.type)[0]), op.result.type)


def pick(build: Translator, vector: Value, index: int) -> Value:
    source, place = _origins(build, vector)[index]
    if not source.shape:
        return source
    return build.move(Opcode.EXTRACT, source, type=source.element, immediate=(place,))


def rearrange(build: Translator, order: Sequence[int], *operands: Value) -> Value:
    """A vector of those elements of the operands, which are counted end to end.

    It reads each element from where it was first made, so that a chain of inserts and shuffles leaves one live step.
    """
    if any(operand.element != operands[0].element for operand in operands):
        raise build.op.error("its operands must have the same element type")
    available = [origin for operand in operands for origin in _origins(build, operand)]
    origins = [available[place] for place in order]
    sources = list(dict.fromkeys(source for source, _ in origins))
    if len(sources) == 1:
        result = _from_one(build, sources[0], [place for _, place in origins])
    else:
        result = _from_several(build, sources, origins)
    build.state(_Copies).origins[result] = origins
    return result


def _origins(build: Translator, value: Value) -> list[tuple[Value, int]]:
    """For each element, the value that it was copied from and its place there."""
    own = build.state(_Copies).origins.get(value)
    return own or [(value, place) for place in range(value.shape[0] if value.shape else 1)]


def _from_one(build: Translator, source: Value, places: list[int]) -> Value:
    if not source.shape:
        return indices.spread(build, source, (len(places),))
    if places == list(range(source.shape[0])):
        return source
    return indices.shuffle(build, places, source)


def _from_several(build: Translator, sources: list[Value], origins: list[tuple[Value, int]]) -> Value:
    starts = dict(zip(sources, accumulate((prod(source.shape) for source in sources), initial=0)))
    return indices.shuffle(build, [starts[source] + place for source, place in origins], *sources)


def _shape(datum: Datum) -> tuple[int, ...]:
    return next(values_in(datum), None).shape  # type: ignore[union-attr]


def _aggregate(op: Op, container: Datum, index: int) -> tuple[Datum, ...]:
    if type(container) is not tuple or not 0 <= index < len(container):
        raise op.error("its position is not in the struct or array")
    return container
