"""Makes operations. Index arithmetic on plain ints is folded, and a function has each constant once, at its top."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from itertools import takewhile
from typing import TypeAlias

import numpy as np

from simgpu.ir.attributes import Attribute, Bits, Dense, DenseArray, Float, Integer, Opaque
from simgpu.ir.core import Block, Op, Region, Value
from simgpu.ir.types import MemRefType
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
PREDICATES = {"eq": ("arith.cmpi", 0), "ult": ("arith.cmpi", 6), "olt": ("arith.cmpf", 4)}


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
            return self.attribute(Dense((number,), type), type)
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

    def multiply(self, index: Index, factor: int) -> Index:
        if isinstance(index, int):
            return index * factor
        return index if factor == 1 else self.binary("arith.muli", index, factor)

    def divide(self, index: Index, divisor: int) -> Index:
        if isinstance(index, int):
            return index // divisor
        return index if divisor == 1 else self.binary("arith.divui", index, divisor)

    def delinearize(self, index: Index, sizes: Sequence[int]) -> list[Index]:
        """The digits of an index below the product of `sizes`, most significant first."""
        digits: list[Index] = []
        for place, size in enumerate(sizes):
            digit = 0 if size == 1 else self.divide(index, math.prod(sizes[place + 1 :]))
            if math.prod(sizes[:place]) > 1:
                digit = digit % size if isinstance(digit, int) else self.binary("arith.remui", digit, size)
            digits.append(digit)
        return digits

    def compare(self, predicate: str, left: Index, right: Index) -> Value:
        left, right = self.index(left), self.index(right)
        name, number = PREDICATES[predicate]
        return self.value(name, [left, right], with_element(left.type, I1), predicate=number)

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

    def shuffle(self, vector: Value, picks: Sequence[int]) -> Value:
        if list(picks) == list(range(length_of(vector))):
            return vector
        type = VectorType((len(picks),), element_of(vector.type))
        return self.value("vector.shuffle", [vector, vector], type, mask=DenseArray(picks))

    # Threads, memory and control flow

    def thread_id(self) -> Value:
        return self.value("gpu.thread_id", [], INDEX, dimension=Opaque("gpu.dim", "x"))

    def allocate(self, shape: Sequence[int], element: Type, space: Opaque | None = None) -> Value:
        type = MemRefType(tuple(shape), element, None, space)
        return self.value("memref.alloc", [], type, operandSegmentSizes=segments(0, 0))

    def lds_barrier(self) -> None:
        self.op("gpu.barrier", address_spaces=(WORKGROUP,), scope=Opaque("gpu.barrier_scope", "workgroup"))

    @contextmanager
    def when(self, condition: Value) -> Iterator[Builder]:
        block = Block()
        self.op("scf.if", [condition], [], [block, None])
        inner = self.into(block.ops)
        yield inner
        inner.op("scf.yield")

    def loops(self, ranges: Mapping[int, range], carried: Sequence[Value], body: LoopBody) -> list[Value]:
        """A nest of `scf.for`, outermost first, that carries values through `body`. One trip needs no loop."""
        if not ranges:
            return body(self, {}, list(carried))
        (dim, trips), *rest = ranges.items()

        def trip(build: Builder, index: Index, carried: Sequence[Value]) -> list[Value]:
            return build.loops(dict(rest), carried, lambda inner, at, values: body(inner, {dim: index, **at}, values))

        if len(trips) == 1:
            return trip(self, trips.start, carried)
        types = [value.type for value in carried]
        block = Block([Value(type) for type in (INDEX, *types)])
        inner = self.into(block.ops)
        inner.op("scf.yield", trip(inner, block.arguments[0], block.arguments[1:]))
        bounds = [self.index(bound) for bound in (trips.start, trips.stop, trips.step)]
        return self.op("scf.for", [*bounds, *carried], types, [block]).results
