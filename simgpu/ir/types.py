"""The types of values. `str` gives MLIR's spelling."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import Any, TypeAlias

Shape: TypeAlias = tuple[int | None, ...]  # None is a dynamic size

FLOAT_WIDTHS = {
    "f64": 64, "f32": 32, "f16": 16, "bf16": 16,
    "f8E4M3FN": 8, "f8E5M2": 8, "f8E4M3FNUZ": 8, "f8E5M2FNUZ": 8, "f8E8M0FNU": 8,
    "f6E2M3FN": 6, "f6E3M2FN": 6, "f4E2M1FN": 4,
}  # fmt: skip


class Type:
    __slots__ = ()


@dataclass(frozen=True, slots=True)
class IntegerType(Type):
    width: int
    signedness: str = ""  # "", "s" or "u"

    def __str__(self) -> str:
        return f"{self.signedness}i{self.width}"


@dataclass(frozen=True, slots=True)
class IndexType(Type):
    width: int = 64

    def __str__(self) -> str:
        return "index"


@dataclass(frozen=True, slots=True)
class FloatType(Type):
    name: str

    @property
    def width(self) -> int:
        return FLOAT_WIDTHS[self.name]

    def __str__(self) -> str:
        return self.name


@dataclass(frozen=True, slots=True)
class VectorType(Type):
    shape: tuple[int, ...]
    element: Type

    def __str__(self) -> str:
        return _shaped("vector", self.shape, self.element)


@dataclass(frozen=True, slots=True)
class TensorType(Type):
    shape: Shape
    element: Type
    encoding: Any = None  # an attribute

    def __str__(self) -> str:
        return _shaped("tensor", self.shape, self.element, self.encoding)


@dataclass(frozen=True, slots=True)
class StridedLayout:
    strides: Shape
    offset: int | None = 0

    def __str__(self) -> str:
        offset = "" if self.offset == 0 else f", offset: {_size(self.offset)}"
        return f"strided<[{', '.join(map(_size, self.strides))}]{offset}>"


@dataclass(frozen=True, slots=True)
class MemRefType(Type):
    shape: Shape
    element: Type
    layout: Any = None  # None (row-major), a StridedLayout, or another attribute
    space: Any = None  # an attribute

    def __str__(self) -> str:
        return _shaped("memref", self.shape, self.element, self.layout, self.space)


@dataclass(frozen=True, slots=True)
class PointerType(Type):
    space: int = 0

    def __str__(self) -> str:
        return f"!llvm.ptr<{self.space}>" if self.space else "!llvm.ptr"


@dataclass(frozen=True, slots=True)
class StructType(Type):
    fields: tuple[Type, ...]
    packed: bool = False

    def __str__(self) -> str:
        return f"!llvm.struct<{'packed ' * self.packed}({', '.join(map(str, self.fields))})>"


@dataclass(frozen=True, slots=True)
class ArrayType(Type):
    count: int
    element: Type

    def __str__(self) -> str:
        return f"!llvm.array<{self.count} x {self.element}>"


@dataclass(frozen=True, slots=True)
class FunctionType(Type):
    """Of `func.func`, and of `llvm.func` too, where `void` is no result."""

    inputs: tuple[Type, ...]
    results: tuple[Type, ...]

    def __str__(self) -> str:
        results = ", ".join(map(str, self.results))
        bare = len(self.results) == 1 and not isinstance(self.results[0], FunctionType)
        return f"({', '.join(map(str, self.inputs))}) -> {results if bare else f'({results})'}"


@dataclass(frozen=True, slots=True)
class OpaqueType(Type):
    """Any other type, kept as it was written, with aliases expanded."""

    text: str

    def __str__(self) -> str:
        return self.text


I1, I8, I16, I32, I64 = (IntegerType(width) for width in (1, 8, 16, 32, 64))
F16, BF16, F32, F64 = (FloatType(name) for name in ("f16", "bf16", "f32", "f64"))
INDEX = IndexType()
COMPLEX_PARTS: dict[Type, FloatType] = {OpaqueType(f"complex<{part}>"): part for part in (F32, F64)}

Shaped = VectorType | TensorType | MemRefType


def element_of(type: Type) -> Type:
    """A scalar is its own element."""
    return type.element if isinstance(type, Shaped) else type


def shape_of(type: Type) -> tuple[int, ...]:
    """The shape of a vector; a scalar's is empty."""
    return type.shape if isinstance(type, VectorType) else ()


def with_element(type: Type, element: Type) -> Type:
    return replace(type, element=element) if isinstance(type, Shaped) else element


def width_of(type: Type) -> int:
    """The bits in one element."""
    element = element_of(type)
    if not isinstance(element, IntegerType | IndexType | FloatType):
        if element in COMPLEX_PARTS:
            return 2 * COMPLEX_PARTS[element].width
        raise TypeError(f"{element} is not an integer or a float")
    return element.width


def _size(size: int | None) -> str:
    return "?" if size is None else str(size)


def _shaped(keyword: str, shape: Shape, element: Type, *extras: object) -> str:
    sizes = "".join(f"{_size(size)}x" for size in shape)
    return f"{keyword}<{sizes}{element}{''.join(f', {extra}' for extra in extras if extra is not None)}>"
