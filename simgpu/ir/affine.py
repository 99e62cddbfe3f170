"""Affine expressions and maps."""

from __future__ import annotations

from dataclasses import dataclass
from typing import TypeAlias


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
