"""The types of a program's values: scalars, and vectors of them. `str` spells them as MLIR does."""

from dataclasses import dataclass, replace
from functools import cache
from typing import Any

import numpy as np

from simgpu.errors import InputError
from simgpu.numerics.dtypes import FLOAT_DTYPES, integer_dtype
from simgpu.numerics.integers import SIGNED

FLOAT_WIDTHS = {
    "f64": 64, "f32": 32, "f16": 16, "bf16": 16,
    "f8E4M3FN": 8, "f8E5M2": 8, "f8E4M3FNUZ": 8, "f8E5M2FNUZ": 8, "f8E8M0FNU": 8,
    "f6E2M3FN": 6, "f6E3M2FN": 6, "f4E2M1FN": 4,
}  # fmt: skip


class Type:
    """A front end may derive further types for its own language. No value of a program has one of those."""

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
class ComplexType(Type):
    part: FloatType

    @property
    def width(self) -> int:
        return 2 * self.part.width

    def __str__(self) -> str:
        return f"complex<{self.part}>"


@dataclass(frozen=True, slots=True)
class Shaped(Type):
    shape: tuple[int | None, ...]  # None is a dynamic size
    element: Type


@dataclass(frozen=True, slots=True)
class VectorType(Shaped):
    shape: tuple[int, ...]

    def __str__(self) -> str:
        return f"vector<{''.join(f'{size}x' for size in self.shape)}{self.element}>"


I1, I8, I16, I32, I64 = (IntegerType(width) for width in (1, 8, 16, 32, 64))
F16, BF16, F32, F64 = (FloatType(name) for name in ("f16", "bf16", "f32", "f64"))
INDEX = IndexType()


def element_of(type: Type) -> Type:
    """A scalar is its own element."""
    return type.element if isinstance(type, Shaped) else type


def shape_of(type: Type) -> tuple[int, ...]:
    """The shape of a vector; a scalar's is empty."""
    return type.shape if isinstance(type, VectorType) else ()


def with_element(type: Type, element: Type) -> Type:
    return replace(type, element=element) if isinstance(type, Shaped) else element


def vector_of(shape: tuple[int, ...], element: Type) -> Type:
    """A vector type or, with no shape, the element: a 0-d vector and a scalar are held alike."""
    return VectorType(tuple(shape), element) if shape else element


def width_of(type: Type) -> int:
    """The bits in one element."""
    element = type.element if isinstance(type, Shaped) else type
    if not isinstance(element, (IndexType, IntegerType, FloatType, ComplexType)):
        raise InputError(f"{element} is not an integer or a float")
    return element.width


@cache
def dtype_of(type: Type) -> np.dtype[Any]:
    """How the engine holds a type: integers unsigned."""
    element = element_of(type)
    if isinstance(element, FloatType) and element.name in FLOAT_DTYPES:
        return FLOAT_DTYPES[element.name]
    if isinstance(element, IntegerType | IndexType):
        return integer_dtype(element.width)
    if isinstance(element, ComplexType):
        return np.dtype(f"c{element.width // 8}")
    raise InputError(f"values of type {type} are not modelled")


def numpy_dtype(type: Type) -> np.dtype[Any]:
    """How users hold a type: integers signed, unless it says that they are not."""
    dtype, element = dtype_of(type), element_of(type)
    is_unsigned = isinstance(element, IntegerType) and element.signedness == "u"
    return SIGNED[dtype.itemsize] if dtype.kind == "u" and not is_unsigned else dtype
