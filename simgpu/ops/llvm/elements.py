"""Taking vectors, structs and arrays apart, putting them together, and choosing between them."""

from collections.abc import Sequence

import numpy as np

from simgpu.engine.decoder import Code
from simgpu.engine.steps import Undefined
from simgpu.engine.values import THREAD_AXES, Datum, Register, map_registers, per_element, registers_in, vector_of
from simgpu.ir.core import Op
from simgpu.ir.types import shape_of
from simgpu.numerics.dtypes import Array
from simgpu.ops import indices
from simgpu.ops.constants import select
from simgpu.ops.registry import operation

_PAST_THE_END = "its index is past the end of the vector"


@operation("llvm.extractvalue")
def extract_value(op: Op, code: Code, container: Datum) -> Datum:
    for index in op.attributes["position"]:
        container = _aggregate(op, container, index)[index]
    return container


@operation("llvm.insertvalue")
def insert_value(op: Op, code: Code, container: Datum, value: Datum) -> Datum:
    def replaced(whole: Datum, position: Sequence[int]) -> Datum:
        if not position:
            return value
        index = position[0]
        return (*_aggregate(op, whole, index)[:index], replaced(whole[index], position[1:]), *whole[index + 1 :])

    return replaced(container, op.attributes["position"])


operation("llvm.select")(select)


@operation("llvm.extractelement")
def extract_element(op: Op, code: Code, vector: Datum, position: Register) -> Datum:
    (count,), index = _shape(vector), position.integer
    if index is not None and 0 <= index < count:
        return map_registers(lambda part: pick(code, part, index), vector)

    def compute(values: Array, positions: Array) -> Array:
        return np.take_along_axis(values, positions[..., None].astype(np.intp) % count, axis=-1)[..., 0]

    undefined = Undefined(lambda _, positions: positions >= count, _PAST_THE_END)
    return map_registers(
        lambda part: code.move(compute, part, type=part.element, controls=(position,), undefined=undefined), vector
    )


@operation("llvm.insertelement")
def insert_element(op: Op, code: Code, vector: Datum, value: Datum, position: Register) -> Datum:
    (count,), index = _shape(vector), position.integer
    if _shape(value):
        raise op.error("what it inserts must be a scalar")
    if index is not None and 0 <= index < count:
        order = [count if place == index else place for place in range(count)]
        return map_registers(lambda old, new: rearrange(code, order, old, new), vector, value)

    def compute(old: Array, new: Array, positions: Array) -> Array:
        return np.where(positions[..., None] == np.arange(count), new[..., None], old)

    undefined = Undefined(lambda old, _, positions: per_element(positions >= count, old), _PAST_THE_END)
    return map_registers(
        lambda old, new: code.move(compute, old, new, type=old.type, controls=(position,), undefined=undefined),
        vector,
        value,
    )


@operation("llvm.shufflevector")
def shuffle(op: Op, code: Code, first: Datum, second: Datum) -> Datum:
    order = op.attributes["mask"]

    def shuffled(a: Register, b: Register) -> Register:
        if min(order) >= 0:
            return rearrange(code, order, a, b)
        hole, end = code.poison(a.element, "the shuffle's mask has poison there"), a.shape[0] + b.shape[0]
        return rearrange(code, [end if place < 0 else place for place in order], a, b, hole)

    return map_registers(shuffled, first, second)


@operation("llvm.intr.vector.extract")
def extract_vector(op: Op, code: Code, vector: Register) -> Register:
    start = op.attributes["pos"]
    return rearrange(code, range(start, start + shape_of(op.result.type)[0]), vector)


@operation("llvm.intr.vector.insert")
def insert_vector(op: Op, code: Code, vector: Register, part: Register) -> Register:
    (count,), (length,), start = vector.shape, part.shape, op.attributes["pos"]
    return rearrange(code, [*range(start), *range(count, count + length), *range(start + length, count)], vector, part)


@operation("llvm.intr.vector.interleave2")
def interleave(op: Op, code: Code, even: Register, odd: Register) -> Register:
    (count,) = even.shape
    return rearrange(code, [place + half for place in range(count) for half in (0, count)], even, odd)


@operation("llvm.intr.vector.deinterleave2")
def deinterleave(op: Op, code: Code, vector: Register) -> tuple[Register, ...]:
    return tuple(rearrange(code, range(start, vector.shape[0], 2), vector) for start in (0, 1))


@operation("llvm.intr.vector.reverse")
def reverse(op: Op, code: Code, vector: Register) -> Register:
    return rearrange(code, range(vector.shape[0])[::-1], vector)


@operation("llvm.intr.stepvector")
def step_vector(op: Op, code: Code) -> Register:
    return code.constant(np.arange(shape_of(op.result.type)[0]), op.result.type)


def pick(code: Code, vector: Register, index: int) -> Register:
    source, place = _origins(code, vector)[index]
    if not source.shape:
        return source
    return code.move(lambda values: values[:, :, :, place], source, type=source.element)


def rearrange(code: Code, order: Sequence[int], *operands: Register) -> Register:
    """A vector of those elements of the operands, which are counted end to end.

    It reads each element from where it was first made, so that a chain of inserts and shuffles leaves one live step.
    """
    if any(operand.element != operands[0].element for operand in operands):
        raise code.op.error("its operands must have the same element type")
    available = [origin for operand in operands for origin in _origins(code, operand)]
    origins = [available[place] for place in order]
    sources = list(dict.fromkeys(source for source, _ in origins))
    if len(sources) == 1:
        result = _from_one(code, sources[0], [place for _, place in origins])
    else:
        result = _from_several(code, sources, origins)
    code.memo[rearrange, result] = origins
    return result


def _origins(code: Code, value: Register) -> list[tuple[Register, int]]:
    """For each element, the register that it was copied from and its place there."""
    own = code.memo.get((rearrange, value))
    return own or [(value, place) for place in range(value.shape[0] if value.shape else 1)]


def _from_one(code: Code, source: Register, places: list[int]) -> Register:
    if not source.shape:
        return indices.spread(code, source, (len(places),))
    if places == list(range(source.shape[0])):
        return source
    where = _selector(places)
    return code.move(lambda values: values[:, :, :, where], source, type=vector_of((len(places),), source.element))


def _from_several(code: Code, sources: list[Register], origins: list[tuple[Register, int]]) -> Register:
    count, routes = len(origins), {source: ([], []) for source in sources}  # type: int, dict[Register, Datum]
    for destination, (source, place) in enumerate(origins):
        routes[source][0].append(destination)
        routes[source][1].append(place)
    copies = [(_selector(to), _selector(at) if source.shape else None) for source, (to, at) in routes.items()]

    def compute(*arrays: Array) -> Array:
        threads = map(max, *[array.shape[:THREAD_AXES] for array in arrays])
        result = np.empty((*threads, count), arrays[0].dtype)
        for array, (to, at) in zip(arrays, copies):
            result[:, :, :, to] = array[:, :, :, at]
        return result

    return code.move(compute, *sources, type=vector_of((count,), sources[0].element))


def _selector(places: list[int]) -> slice | Array:
    """A slice where one will do, since it copies nothing."""
    step = places[1] - places[0] if len(places) > 1 else 1
    if step > 0 and places == list(range(places[0], places[-1] + 1, step)):
        return slice(places[0], places[-1] + 1, step)
    return np.array(places)


def _shape(datum: Datum) -> tuple[int, ...]:
    return next(registers_in(datum), None).shape  # type: ignore[union-attr]


def _aggregate(op: Op, container: Datum, index: int) -> tuple[Datum, ...]:
    if type(container) is not tuple or not 0 <= index < len(container):
        raise op.error("its position is not in the struct or array")
    return container
