"""How an operand is indexed: along each axis by one loop, or by a window."""

from collections import Counter
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from functools import reduce
from typing import TypeAlias

from simgpu.ir.affine import Binary, Dim, Expr
from simgpu.ir.mlir.maps import combined
from simgpu.lowering.builder import Builder, Index, Point


@dataclass(frozen=True)
class Window:
    """Any index but a plain loop, such as a convolution's `2 * h + kh`, or a constant."""

    strides: tuple[tuple[int, int], ...] = ()  # each loop, and its factor
    offset: int = 0


Axis: TypeAlias = int | Window
Dims: TypeAlias = tuple[Axis, ...]


def window_of(axis: Axis) -> Window:
    return axis if isinstance(axis, Window) else Window(((axis, 1),))


def stride_along(axis: Axis, dim: int | None) -> int:
    return sum(stride for loop, stride in window_of(axis).strides if loop == dim)


def _sum(terms: Iterable[tuple[Axis, int]], offset: int = 0) -> Axis:
    strides = Counter[int]()
    for axis, factor in terms:
        offset += window_of(axis).offset * factor
        strides.update({loop: stride * factor for loop, stride in window_of(axis).strides})
    pairs = tuple((+strides).items())
    return pairs[0][0] if len(pairs) == 1 and pairs[0][1] == 1 and not offset else Window(pairs, offset)


def compose(dims: Dims, loops: Mapping[int, Axis]) -> Dims:
    """The same indices, where each loop stands for what `loops` says."""
    windows = map(window_of, dims)
    return tuple(_sum(((loops[loop], stride) for loop, stride in each.strides), each.offset) for each in windows)


def axis_of(expr: Expr) -> Axis | None:
    """None unless it is a sum of loops and constants, each times a factor that is not negative."""
    match expr:
        case Dim(position):
            return position
        case int() if expr >= 0:
            return Window(offset=expr)
        case Binary("+", left, right) if (a := axis_of(left)) is not None and (b := axis_of(right)) is not None:
            return _sum([(a, 1), (b, 1)])
        case Binary("*", left, int(factor)) if factor >= 0 and (a := axis_of(left)) is not None:
            return _sum([(a, factor)])
    return None


def expression_of(axis: Axis) -> Expr:
    terms = [combined("*", Dim(loop), stride) for loop, stride in window_of(axis).strides]
    return reduce(lambda left, right: combined("+", left, right), [*terms, window_of(axis).offset])


def index_at(build: Builder, axis: Axis, point: Point) -> Index:
    terms = (build.multiply(point[loop], stride) for loop, stride in window_of(axis).strides)
    return build.total([*terms, window_of(axis).offset])


def shifted(build: Builder, start: Point, by: Point) -> dict[int, Index]:
    return {**start, **{dim: build.add(start.get(dim, 0), index) for dim, index in by.items()}}
