"""Makes operations. Index arithmetic on plain ints is folded, and a function has each constant once, at its top."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import reduce
from itertools import takewhile
from typing import NamedTuple, TypeAlias

import numpy as np

from simgpu.ir.attributes import Attribute, Bits, Dense, DenseArray, Float, Integer, Opaque
from simgpu.ir.core import Block, Op, Region, Value
from simgpu.ir.enumerations import FLOAT_PREDICATES, INTEGER_PREDICATES
from simgpu.ir.types import MemRefType, TensorType
from simgpu.numerics.dtypes import FLOAT_DTYPES, bits_of
from simgpu.program.types import (
    I1,
    I32,
    INDEX,
    FloatType,
    IntegerType,
    Type,
    VectorType,
    element_of,
    shape_of,
    width_of,
    with_element,
)

Index: TypeAlias = int | Value
Point: TypeAlias = Mapping[int, Index]  # an index for each of some loops
LoopBody: TypeAlias = Callable[["Builder", Point, list[Value]], list[Value]]

WORKGROUP = Opaque("gpu.address_space", "workgroup")


class Trips(NamedTuple):
    """Those of a loop from 0. There is at least one."""

    stop: Index
    step: int = 1

    @property
    def is_single(self) -> bool:
        return isinstance(self.stop, int) and self.stop <= self.step


def i32(value: int) -> Integer:
    return Integer(value, I32)


def segments(*sizes: int) -> DenseArray:
    return DenseArray(sizes, I32)


def length_of(value: Value) -> int:
    """The elements of a vector; a scalar has one."""
    return math.prod(shape_of(value.type))


def constant_of(value: Value) -> Attribute | None:
    """The attribute of a constant; None for any other value."""
    return value.op.attributes.get("value") if value.op and value.op.name == "arith.constant" else None


@contextmanager
def editing(function: Op) -> Iterator[Builder]:
    """A builder whose operations become the function's entry block, after the constants that it had or gains."""
    entry = function.body
    leading = list(takewhile(lambda op: op.name == "arith.constant" and "value" in op.attributes, entry.ops))
    known = {_key(op.attributes["value"], op.result.type): op.result for op in reversed(leading)}
    entry.ops = entry.ops[len(leading) :]
    build = Builder([], function.line, leading, known)
    yield build
    entry.ops = leading + build.ops


def _llvm_type(type: Type) -> Type:
    """LLVM has no floats of a byte or less, and holds them as integers."""
    return with_element(type, IntegerType(width_of(type))) if width_of(type) <= 8 else type


def _key(attribute: Attribute, type: Type) -> tuple[str, Type]:
    return repr(attribute), type  # repr, because -0.0 == 0.0


@dataclass
class Builder:
    ops: list[Op]
    line: int  # of the source operation that the new ones stand for
    _constants: list[Op]
    _known: dict[tuple[str, Type], Value]

    def into(self, ops: list[Op], line: int | None = None) -> Builder:
        return replace(self, ops=ops, line=line or self.line)

    def op(
        self,
        name: str,
        operands: Sequence[Value] = (),
        types: Sequence[Type] = (),
        blocks: Sequence[Block | None] = (),
        /,
        **attributes: Attribute,
    ) -> Op:
        regions = [Region([block] if block else []) for block in blocks]
        op = Op(name, list(operands), [Value(type) for type in types], attributes, regions, line=self.line)
        self.ops.append(op)
        return op

    def value(self, name: str, operands: Sequence[Value], type: Type, /, **attributes: Attribute) -> Value:
        return self.op(name, operands, [type], **attributes).result

    # Constants and indices

    def attribute(self, attribute: Attribute, type: Type) -> Value:
        key = _key(attribute, type)
        if key not in self._known:
            self._known[key] = self.into(self._constants).value("arith.constant", [], type, value=attribute)
        return self._known[key]

    def constant(self, number: float, type: Type) -> Value:
        """A scalar, or a vector that repeats it. `Bits` gives a float by its bit pattern."""
        element = element_of(type)
        if isinstance(element, FloatType) and not isinstance(number, Bits):
            finite = math.isfinite(number)  # MLIR spells the others by their bits
            number = float(number) if finite else Bits(bits_of(np.array(number, FLOAT_DTYPES[element.name])))
        if isinstance(type, VectorType):
            return self.attribute(Dense((bool(number) if element == I1 else number,), type), type)
        if isinstance(type, FloatType):
            return self.attribute(Float(number, type), type)
        return self.attribute(bool(number) if type == I1 else Integer(int(number), type), type)

    def index(self, index: Index) -> Value:
        return self.constant(index, INDEX) if isinstance(index, int) else index

    def binary(self, name: str, left: Index, right: Index) -> Value:
        left, right = self.index(left), self.index(right)
        return self.value(name, [left, right], left.type)

    def add(self, left: Index, right: Index) -> Index:
        if isinstance(left, int) and isinstance(right, int):
            return left + right
        return right if left == 0 else left if right == 0 else self.binary("arith.addi", left, right)

    def subtract(self, left: Index, right: Index) -> Index:
        if isinstance(left, int) and isinstance(right, int):
            return left - right
        return left if right == 0 else self.binary("arith.subi", left, right)

    def multiply(self, left: Index, right: Index) -> Index:
        if isinstance(left, int) and isinstance(right, int):
            return left * right
        if 0 in (left, right):
            return 0
        return right if left == 1 else left if right == 1 else self.binary("arith.muli", left, right)

    def total(self, terms: Iterable[Index]) -> Index:
        return reduce(self.add, [0, *terms])

    def product(self, factors: Iterable[Index]) -> Index:
        return reduce(self.multiply, [1, *factors])

    def divide(self, index: Index, divisor: Index) -> Index:
        if isinstance(index, int) and isinstance(divisor, int):
            return index // divisor
        return index if divisor == 1 else self.binary("arith.divui", index, divisor)

    def remainder(self, index: Index, divisor: Index) -> Index:
        if isinstance(index, int) and isinstance(divisor, int):
            return index % divisor
        return 0 if divisor == 1 else self.binary("arith.remui", index, divisor)

    def delinearize(self, index: Index, sizes: Sequence[Index]) -> list[Index]:
        """The digits of an index below the product of `sizes`, most significant first."""
        digits: list[Index] = []
        for place, size in reversed(list(enumerate(sizes))):
            is_top = size != 1 and all(above == 1 for above in sizes[:place])
            digits.insert(0, index if is_top else self.remainder(index, size))
            index = 0 if is_top else self.divide(index, size)
        return digits

    def compare(self, predicate: str, left: Index, right: Index) -> Value:
        left, right = self.index(left), self.index(right)
        is_float = isinstance(element_of(left.type), FloatType)
        name, predicates = ("arith.cmpf", FLOAT_PREDICATES) if is_float else ("arith.cmpi", INTEGER_PREDICATES)
        return self.value(name, [left, right], with_element(left.type, I1), predicate=predicates.index(predicate))

    def select(self, condition: Value, chosen: Value, otherwise: Value) -> Value:
        return self.value("arith.select", [condition, chosen, otherwise], chosen.type)

    # Casts and vectors

    def cast(self, name: str, value: Value, type: Type) -> Value:
        return value if value.type == type else self.value(name, [value], type)

    def resize(self, value: Value, element: Type, *, signed: bool = False) -> Value:
        """Extends or truncates floats to floats, or integers to integers."""
        extend, truncate = ("extf", "truncf") if isinstance(element, FloatType) else ("extui", "trunci")
        name = truncate if width_of(element) < width_of(value.type) else "extsi" if signed else extend
        return self.cast(f"arith.{name}", value, with_element(value.type, element))

    def reinterpret(self, value: Value, type: Type) -> Value:
        """The same bits as another type of the same size."""
        if value.type == type:
            return value
        value = self.cast("arith.bitcast", value, _llvm_type(value.type))
        return self.cast("arith.bitcast", self.cast("llvm.bitcast", value, _llvm_type(type)), type)

    def reshape(self, vector: Value, *shape: int) -> Value:
        return self.cast("vector.shape_cast", vector, VectorType(shape, element_of(vector.type)))

    def broadcast(self, value: Value, length: int) -> Value:
        type = VectorType((length,), element_of(value.type))
        constant = constant_of(value)
        if isinstance(constant, Float | int):
            return self.constant(constant.value if isinstance(constant, Float) else int(constant), type)
        return self.cast("vector.broadcast", value, type)

    def extract(self, vector: Value, *position: int) -> Value:
        rest, element = shape_of(vector.type)[len(position) :], element_of(vector.type)
        type = VectorType(rest, element) if rest else element
        return self.value("vector.extract", [vector], type, static_position=DenseArray(position))

    def insert(self, element: Value, vector: Value, position: int) -> Value:
        return self.value("vector.insert", [element, vector], vector.type, static_position=DenseArray([position]))

    def slice(self, vector: Value, start: int, length: int) -> Value:
        if length == length_of(vector):
            return vector
        type = VectorType((length,), element_of(vector.type))
        return self.value(
            "vector.extract_strided_slice", [vector], type, offsets=(start,), sizes=(length,), strides=(1,)
        )

    def insert_slice(self, part: Value, whole: Value, start: int) -> Value:
        if part.type == whole.type:
            return part
        return self.value("vector.insert_strided_slice", [part, whole], whole.type, offsets=(start,), strides=(1,))

    def concatenate(self, parts: Sequence[Value]) -> Value:
        if len(parts) == 1:
            return parts[0]
        whole = self.constant(0, VectorType((sum(map(length_of, parts)),), element_of(parts[0].type)))
        start = 0
        for part in parts:
            whole = self.insert_slice(part, whole, start)
            start += length_of(part)
        return whole

    def gather(self, elements: Sequence[Value]) -> Value:
        """A vector of scalars."""
        vector = self.broadcast(elements[0], len(elements))
        for position, element in enumerate(elements[1:], 1):
            vector = self.insert(element, vector, position)
        return vector

    def steps(self, start: Index, length: int) -> Value:
        """A vector of consecutive indices."""
        type, starts = VectorType((length,), INDEX), self.broadcast(self.index(start), length)
        steps = Dense(tuple(range(length)), type)
        return starts if length == 1 else self.binary("arith.addi", starts, self.attribute(steps, type))

    def shuffle(self, vector: Value, picks: Sequence[int]) -> Value:
        if list(picks) == list(range(length_of(vector))):
            return vector
        type = VectorType((len(picks),), element_of(vector.type))
        return self.value("vector.shuffle", [vector, vector], type, mask=DenseArray(picks))

    # Threads, memory and control flow

    def thread_id(self) -> Value:
        return self.value("gpu.thread_id", [], INDEX, dimension=Opaque("gpu.dim", "x"))

    def allocate(self, shape: Sequence[Index], element: Type, space: Opaque | None = None) -> Value:
        type = MemRefType(tuple(size if isinstance(size, int) else None for size in shape), element, None, space)
        dynamic = [size for size in shape if isinstance(size, Value)]
        return self.value("memref.alloc", dynamic, type, operandSegmentSizes=segments(len(dynamic), 0))

    def dim(self, array: Value, axis: int) -> Index:
        """The size of a memref or a tensor along an axis."""
        assert isinstance(array.type, MemRefType | TensorType)
        if (op := array.op) and op.name == "memref.subview":
            sizes = op.mixed("static_sizes", op.segments()[2])
            if len(sizes) == len(array.type.shape):
                return sizes[axis]
        name = "memref.dim" if isinstance(array.type, MemRefType) else "tensor.dim"
        return array.type.shape[axis] or self.value(name, [array, self.index(axis)], INDEX)

    def lds_barrier(self) -> None:
        self.op("gpu.barrier", address_spaces=(WORKGROUP,), scope=Opaque("gpu.barrier_scope", "workgroup"))

    def choose(self, condition: Value | None, chosen: Callable[[Builder], Value], otherwise: Value) -> Value:
        """Like `select`, but what is chosen is computed only if the condition holds. None always holds."""
        if condition is None:
            return chosen(self)
        blocks = Block(), Block()
        inner = self.into(blocks[0].ops)
        inner.op("scf.yield", [chosen(inner)])
        self.into(blocks[1].ops).op("scf.yield", [otherwise])
        return self.op("scf.if", [condition], [otherwise.type], blocks).result

    @contextmanager
    def when(self, condition: Value | None) -> Iterator[Builder]:
        if condition is None:
            yield self
            return
        block = Block()
        self.op("scf.if", [condition], [], [block, None])
        inner = self.into(block.ops)
        yield inner
        inner.op("scf.yield")

    def loops(self, ranges: Mapping[int, Trips], carried: Sequence[Value], body: LoopBody) -> list[Value]:
        """A nest of `scf.for`, outermost first, that carries values through `body`. One trip needs no loop."""
        if not ranges:
            return body(self, {}, list(carried))
        (dim, trips), *rest = ranges.items()

        def trip(build: Builder, index: Index, carried: Sequence[Value]) -> list[Value]:
            return build.loops(dict(rest), carried, lambda inner, at, values: body(inner, {dim: index, **at}, values))

        if trips.is_single:
            return trip(self, 0, carried)
        types = [value.type for value in carried]
        block = Block([Value(type) for type in (INDEX, *types)])
        inner = self.into(block.ops)
        inner.op("scf.yield", trip(inner, block.arguments[0], block.arguments[1:]))
        bounds = [self.index(bound) for bound in (0, *trips)]
        return self.op("scf.for", [*bounds, *carried], types, [block]).results
