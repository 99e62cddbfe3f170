"""Index arithmetic and broadcasting, for meanings to build on. Indices are 64 bits wide and wrap."""

from collections.abc import Iterable, Sequence
from functools import partial, reduce
from math import prod
from typing import TypeAlias

import numpy as np

from simgpu.errors import InputError
from simgpu.numerics.dtypes import Array
from simgpu.program.builder import Builder
from simgpu.program.opcodes import Opcode
from simgpu.program.poison import Flag
from simgpu.program.ssa import Value
from simgpu.program.steps import Pure
from simgpu.program.types import I1, INDEX, IndexType, Type, vector_of, width_of

Index: TypeAlias = Value | int


def signed(indices: Array) -> Array:
    return indices.view(np.int64)


def as_value(build: Builder, index: Index) -> Value:
    return index if isinstance(index, Value) else build.constant(int(index))


def spread(build: Builder, value: Value, shape: tuple[int, ...]) -> Value:
    """Broadcasts to a vector shape, aligning the last axes."""
    return value if value.shape == shape else build.move(Opcode.BROADCAST, value, type=vector_of(shape, value.element))


def reshape(build: Builder, value: Value, shape: tuple[int, ...]) -> Value:
    return value if value.shape == shape else build.move(Opcode.RESHAPE, value, type=vector_of(shape, value.element))


def shuffle(build: Builder, order: Iterable[int], *operands: Value, shape: tuple[int, ...] | None = None) -> Value:
    """Those elements of the operands, which are counted flat and end to end. They make a 1-D vector, or `shape`."""
    places = tuple(order)
    type = vector_of((len(places),) if shape is None else shape, operands[0].element)
    return build.move(Opcode.SHUFFLE, *operands, type=type, immediate=places)


def concatenate(build: Builder, *parts: Value, shape: tuple[int, ...] | None = None) -> Value:
    shape = (sum(prod(part.shape) for part in parts),) if shape is None else shape
    return build.move(Opcode.CONCATENATE, *parts, type=vector_of(shape, parts[0].element))


def interleave(build: Builder, *parts: Value, shape: tuple[int, ...] | None = None) -> Value:
    """The first element of each part, then the second of each, and so on."""
    count = prod(parts[0].shape)
    order = (part * count + place for place in range(count) for part in range(len(parts)))
    return shuffle(build, order, *parts, shape=shape)


def select(build: Builder, mask: Value | None, chosen: Value, otherwise: Value) -> Value:
    """`chosen` where the mask is true or absent. The mask covers the leading axes; `otherwise` may be a scalar."""
    if mask is None:
        return chosen
    return build.move(Opcode.SELECT, chosen, spread(build, otherwise, chosen.shape), controls=(mask,), type=chosen.type)


class _Iotas(dict[tuple[tuple[int, ...], int], Value]):
    """By shape and axis."""


def iota(build: Builder, shape: tuple[int, ...], axis: int) -> Value:
    """Each element's position along one axis."""
    made = build.state(_Iotas)
    if (shape, axis) not in made:
        positions = np.arange(shape[axis]).reshape((-1,) + (1,) * (len(shape) - axis - 1))
        made[shape, axis] = build.constant(positions, vector_of(shape, INDEX))
    return made[shape, axis]


def linear(build: Builder, *terms: Sequence[Index]) -> Value:
    """The sum of the terms, each the product of its factors. Scalars spread to the shape of any vectors.

    All that is invariant is added up first, and scalars before vectors, so that little is left for run time.
    """
    constant, products = 0, []
    for term in terms:
        coefficient, factors = 1, []
        for factor in term:
            if not isinstance(factor, Value):
                coefficient *= int(factor)
            elif factor.shape or (number := factor.integer) is None:
                factors.append(factor)
            else:
                coefficient *= number
        if not factors:
            constant += coefficient
        elif coefficient or factors[0].shape:
            products.append(_chain(build, Opcode.MUL, factors + [build.constant(coefficient)] * (coefficient != 1)))
    return _chain(build, Opcode.ADD, products + [build.constant(constant)] * bool(constant or not products))


def _chain(build: Builder, opcode: Opcode, values: list[Value]) -> Value:
    if len(values) == 1:
        return values[0]
    apply = partial(combine, build, opcode)
    invariant = sorted((each for each in values if each.invariant), key=lambda each: each.constant is None)
    rest = [each for each in values if not each.invariant] + ([reduce(apply, invariant)] if invariant else [])
    return reduce(apply, sorted(rest, key=lambda each: bool(each.shape)))


def add(build: Builder, *indices: Index) -> Value:
    return linear(build, *((index,) for index in indices))


def multiply(build: Builder, *indices: Index) -> Value:
    return linear(build, indices)


class _Constants(dict[tuple[Opcode, Index, Index], Value]):
    """What has been folded, by how: neighbouring accesses share most of their addresses. A constant serves anywhere."""


def combine(build: Builder, opcode: Opcode, left: Index, right: Index, flags: Flag = Flag.NONE) -> Value:
    folded, key = build.state(_Constants), (opcode, left, right)
    if flags is Flag.NONE and (known := folded.get(key)):
        return known
    first, second = _alike(build, left, right)
    result = build.elementwise(opcode, first, second, type=vector_of(first.shape, INDEX), flags=flags)
    if result.constant is not None:
        folded[key] = result
    return result


def compare(build: Builder, comparison: str, left: Index, right: Index) -> Value:
    """By LLVM's name for the comparison: `eq`, `slt`, `uge`, ..."""
    first, second = _alike(build, left, right)
    return build.elementwise(Opcode.ICMP, first, second, type=vector_of(first.shape, I1), immediate=comparison)


def _alike(build: Builder, left: Index, right: Index) -> tuple[Value, Value]:
    first, second = as_value(build, left), as_value(build, right)
    if first.shape == second.shape:
        return first, second
    if not first.shape:
        return _splat(build, first, second.shape), second
    if not second.shape:
        return first, _splat(build, second, first.shape)
    if any(1 != a != b != 1 for a, b in zip(first.shape[::-1], second.shape[::-1])):
        raise InputError(f"{first.type} and {second.type} do not broadcast to one shape")
    shape = np.broadcast_shapes(first.shape, second.shape)
    return spread(build, first, shape), spread(build, second, shape)


def _splat(build: Builder, scalar: Value, shape: tuple[int, ...]) -> Value:
    """The builder keeps its literals, so most need no step."""
    number = scalar.integer if scalar.literal and isinstance(scalar.type, IndexType) else None
    return spread(build, scalar, shape) if number is None else build.constant(number, vector_of(shape, scalar.type))


def ceil_divide(build: Builder, dividend: Index, divisor: Index) -> Value:
    return combine(build, Opcode.CEIL_SDIV, dividend, divisor)


def within(build: Builder, index: Value, size: Index) -> Value:
    """0 <= index < size."""
    size = as_value(build, size)
    is_positive = size.type == INDEX and (size.integer or 0) > 0
    return compare(build, "ult", index, size if is_positive else combine(build, Opcode.SMAX, size, 0))


def both(build: Builder, first: Value | None, second: Value | None) -> Value | None:
    """The `and` of two masks. None is, and stands for, one that is known to be all true."""
    masks = [mask for mask in (first, second) if mask and (mask.constant is None or not mask.constant.all())]
    if len(masks) < 2:
        return masks[0] if masks else None
    return build.elementwise(Opcode.BOTH, *_alike(build, *masks))


def negated(build: Builder, mask: Value) -> Value:
    return build.elementwise(Opcode.XOR, mask, build.constant(1, mask.type))


def delinearize(build: Builder, index: Value, basis: Sequence[Index]) -> list[Value]:
    """One more digit than the basis has entries, most significant first; the first is unbounded."""
    digits = []
    for size in reversed(basis):
        if as_value(build, size).integer == 1:
            digits.append(build.constant(0, index.type))
        else:
            digits.append(combine(build, Opcode.FLOOR_MOD, index, size))
            index = combine(build, Opcode.FLOOR_DIV, index, size)
    return [index, *reversed(digits)]


def row_major(build: Builder, sizes: Sequence[Index]) -> tuple[Value, ...]:
    """The strides of a dense array."""
    return tuple(multiply(build, *sizes[axis + 1 :]) for axis in range(len(sizes)))


def resize(build: Builder, value: Value, type: Type, *, is_signed: bool = False) -> Value:
    """An integer, truncated or extended."""
    old, new = width_of(value.type), width_of(type)
    if old == new:
        return build.repack(value, type)
    return build.elementwise(Opcode.TRUNC if new < old else Opcode.SEXT if is_signed else Opcode.ZEXT, value, type=type)


def to_index(build: Builder, value: Value, *, is_signed: bool = True) -> Value:
    return resize(build, value, vector_of(value.shape, INDEX), is_signed=is_signed)


def factor_of_two(index: Value, most: int, depth: int = 8) -> int:
    """A power of two, up to `most`, that plainly divides all its values."""
    if index.constant is not None:
        bits = int(np.bitwise_or.reduce(index.constant, axis=None)) | most
        return bits & -bits
    step = index.step
    if not depth or not isinstance(step, Pure) or step.opcode not in (Opcode.ADD, Opcode.MUL, Opcode.BROADCAST):
        return 1
    factors = [factor_of_two(operand, most, depth - 1) for operand in step.operands]
    return min(prod(factors), most) if step.opcode is Opcode.MUL else min(factors)
