"""Affine expressions and maps."""

from __future__ import annotations

import operator
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, TypeAlias, TypeVar


@dataclass(frozen=True, slots=True)
class Dim:
    position: int

    def __str__(self) -> str:
        return f"d{self.position}"


@dataclass(frozen=True, slots=True)
class Sym:
    position: int

    def __str__(self) -> str:
        return f"s{self.position}"


@dataclass(frozen=True, slots=True)
class Binary:
    """`a - b` is held as `a + b * -1`."""

    operator: str  # "+", "*", "mod", "floordiv" or "ceildiv"
    left: Expr
    right: Expr

    def __str__(self) -> str:
        left, right = (f"({side})" if isinstance(side, Binary) else side for side in (self.left, self.right))
        return f"{left} {self.operator} {right}"


Expr: TypeAlias = int | Dim | Sym | Binary
Result = TypeVar("Result")

_ON_NUMBERS: dict[str, Callable[[Any, Any], Any]] = {
    "+": operator.add,
    "*": operator.mul,
    "mod": operator.mod,
    "floordiv": operator.floordiv,
    "ceildiv": lambda left, right: left // right + (left % right != 0),
}


def fold(expr: Expr, leaf: Callable[[Any], Result], binary: Callable[[str, Result, Result], Result]) -> Result:
    """Works an expression out from the bottom up. `leaf` is given each number, dimension and symbol."""
    if isinstance(expr, Binary):
        return binary(expr.operator, fold(expr.left, leaf, binary), fold(expr.right, leaf, binary))
    return leaf(expr)


def substitute(leaf: int | Dim | Sym, dims: Sequence[Result], symbols: Sequence[Result]) -> Result | int:
    return leaf if isinstance(leaf, int) else (dims if isinstance(leaf, Dim) else symbols)[leaf.position]


def evaluate(expr: Expr, dims: Sequence[Any], symbols: Sequence[Any] = ()) -> Any:
    """On integers, or arrays of them."""
    return fold(expr, lambda leaf: substitute(leaf, dims, symbols), lambda name, a, b: _ON_NUMBERS[name](a, b))


def dims_in(expr: Expr) -> list[int]:
    """Their positions, once for each mention."""
    return fold(expr, lambda leaf: [leaf.position] if isinstance(leaf, Dim) else [], lambda _, a, b: a + b)


@dataclass(frozen=True, slots=True)
class AffineMap:
    dims: int
    symbols: int
    results: tuple[Expr, ...]

    def __str__(self) -> str:
        dims = ", ".join(f"d{position}" for position in range(self.dims))
        symbols = f"[{', '.join(f's{position}' for position in range(self.symbols))}]" if self.symbols else ""
        return f"affine_map<({dims}){symbols} -> ({', '.join(map(str, self.results))})>"


@dataclass(frozen=True, slots=True)
class IntegerSet:
    """The points at which every constraint is zero (where `equalities` says so) or else not negative."""

    dims: int
    symbols: int
    constraints: tuple[Expr, ...]
    equalities: tuple[bool, ...]
