"""Where a memref's type puts its elements."""

from collections.abc import Sequence
from math import prod
from typing import TypeAlias

from simgpu.errors import InputError
from simgpu.ir.affine import AffineMap, Dim, Expr, Sym, fold
from simgpu.ir.types import MemRefType, StridedLayout
from simgpu.program.packing import bit_size
from simgpu.program.types import I1, Type, shape_of

_Factors: TypeAlias = dict[Expr, int | None]  # of each dimension, and of 1. One with a symbol in it is None


def stored_bits(element: Type) -> int:
    """The room that an element takes in a memref: i1 has a byte, narrower scalars are packed, and rows are padded."""
    rows = prod(shape_of(element)[:-1])
    bits = bit_size(element) // rows
    if bits < 8 and element != I1 and not shape_of(element):
        return bits
    return rows * max(1 << (bits - 1).bit_length(), 8)


def layout_of(type: MemRefType) -> StridedLayout:
    """A stride of None is dynamic: unless something says otherwise, it just clears the dimension after it."""
    rank, layout = len(type.shape), type.layout
    if isinstance(layout, StridedLayout):
        return layout
    if layout is None or layout == AffineMap(rank, 0, tuple(map(Dim, range(rank)))):
        return StridedLayout((None,) * rank)
    if (
        isinstance(layout, AffineMap)
        and len(layout.results) == 1
        and (terms := fold(layout.results[0], _term, _combine))
    ):
        return StridedLayout(tuple(terms.get(Dim(axis), 0) for axis in range(rank)), terms.get(1, 0))
    raise InputError(f"the layout {layout} is not modelled")


def least_elements(type: MemRefType, sizes: Sequence[int]) -> int:
    """From the first element of a memref of those sizes to its last, with its dynamic strides as small as may be."""
    span, dense = 1, 1
    for size, stride in zip(sizes[::-1], layout_of(type).strides[::-1]):
        stride = dense if stride is None else stride
        span, dense = span + (size - 1) * max(stride, 0), size * stride
    return span if all(sizes) else 0


def _term(leaf: int | Dim | Sym) -> _Factors | None:
    return {leaf: 1} if isinstance(leaf, Dim) else {1: None if isinstance(leaf, Sym) else leaf}


def _combine(operator: str, left: _Factors | None, right: _Factors | None) -> _Factors | None:
    """None unless the result is a sum of multiples."""
    if not left or not right:
        return None
    if operator == "+":
        pairs = {term: (left.get(term, 0), right.get(term, 0)) for term in left | right}
        return {term: None if a is None or b is None else a + b for term, (a, b) in pairs.items()}
    scale, scaled = (left, right) if left.keys() == {1} else (right, left)
    if operator != "*" or scale.keys() != {1}:
        return None
    by = scale[1]
    return {term: None if factor is None or by is None else factor * by for term, factor in scaled.items()}
