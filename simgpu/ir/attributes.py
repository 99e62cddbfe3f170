"""Attributes. Python's own values serve where they can.

| MLIR | here |
| --- | --- |
| `true`, `"text"`, `[a, b]`, `{a = b}` | bool, str, tuple, dict |
| `unit`, or a bare name in a dictionary | `UNIT` |
| `3`, `3 : i32` | int (an i64), `Integer` |
| `1.5 : f32`, `dense<...>`, `array<i64: 1, 2>`, `@name` | `Float`, `Dense`, `DenseArray`, `Symbol` |
| a type, `affine_map<...>`, `strided<...>` | `Type`, `AffineMap`, `StridedLayout` |
| `#dialect.name<...>`, `#dialect<name ...>`, anything else | `Opaque` |
"""

from __future__ import annotations

import re
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any, TypeAlias

from simgpu.program.types import I64, Type

Attribute: TypeAlias = Any

DYNAMIC = -(2**63)  # marks, in a list of static offsets or sizes, one that an operand gives


@dataclass(frozen=True, slots=True)
class Unit:
    pass


UNIT = Unit()


class Integer(int):
    """An int that knows its type."""

    type: Type

    def __new__(cls, value: int, type: Type = I64) -> Integer:
        self = super().__new__(cls, value)
        self.type = type
        return self


class Bits(int):
    """A float given by its bit pattern, as in `0x7FC00000 : f32`."""


@dataclass(frozen=True, slots=True)
class Float:
    value: float | Bits  # a float is yet to be rounded to `type`
    type: Type


@dataclass(frozen=True, slots=True)
class Dense:
    elements: tuple[int | float | Bits, ...]  # row-major; a single one is a splat
    type: Type


class DenseArray(tuple[Any, ...]):
    """A tuple that knows the type of its elements."""

    element: Type

    def __new__(cls, values: Iterable[Any] = (), element: Type = I64) -> DenseArray:
        self = super().__new__(cls, values)
        self.element = element
        return self


@dataclass(frozen=True, slots=True)
class Symbol:
    name: str
    outer: tuple[str, ...] = ()  # `@a::@b` is b, within a


@dataclass(frozen=True, slots=True)
class Opaque:
    """A dialect's attribute, kept as text (aliases expanded) until somebody asks what it holds.

    `#arith.overflow<nsw, nuw>` has the name `arith.overflow`; `#gpu<dim x>` has the name `gpu` and the body `dim x`.
    """

    name: str
    body: str | None = None

    def __str__(self) -> str:
        return f"#{self.name}" if self.body is None else f"#{self.name}<{self.body}>"

    @property
    def words(self) -> list[str]:
        """The cases of an enumeration or the flags of a set, in either spelling."""
        words = re.findall(r"\w+", self.body or "")
        return words if "." in self.name else words[1:]


@dataclass(frozen=True, slots=True)
class TypedOpaque(Opaque):
    """One with a type, such as `dense_resource<__elided__> : tensor<4xf32>`."""

    type: Type | None = None
