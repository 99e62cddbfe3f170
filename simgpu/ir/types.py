"""The types that the IR has besides those of a program's values. `str` gives MLIR's spelling."""

from dataclasses import dataclass
from typing import Any, TypeAlias

from simgpu.program.types import Shaped, Type

Shape: TypeAlias = tuple[int | None, ...]  # None is a dynamic size


@dataclass(frozen=True, slots=True)
class TensorType(Shaped):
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
class MemRefType(Shaped):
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


def _size(size: int | None) -> str:
    return "?" if size is None else str(size)


def _shaped(keyword: str, shape: Shape, element: Type, *extras: object) -> str:
    sizes = "".join(f"{_size(size)}x" for size in shape)
    return f"{keyword}<{sizes}{element}{''.join(f', {extra}' for extra in extras if extra is not None)}>"
