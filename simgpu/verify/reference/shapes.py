"""Shapes, and the errors that say which sizes of a source do not fit together."""

from collections.abc import Iterable, Sequence
from math import prod
from typing import NamedTuple, SupportsIndex

from simgpu.errors import InputError

MAX_ELEMENTS = 1 << 31  # of one tensor


class Misfit(NamedTuple):
    size: int
    wanted: int
    step: int = 0  # `wanted` plus any multiple of this may do as well


class SizeError(InputError):
    """Other dynamic sizes might do."""

    def __init__(self, cause: str, misfits: Sequence[Misfit] = ()) -> None:
        super().__init__(cause)
        self.misfits = misfits
        self.operations = 0  # how many were begun, so that one choice of sizes can be seen to get further than another


class StrayIndex(InputError):
    """Other indices might do."""

    is_sure = False  # it leaves its tensor however the program rounds, and whichever way it branches


def agree(pairs: Iterable[tuple[int, int]]) -> None:
    if misfits := [Misfit(int(size), int(wanted)) for size, wanted in pairs if size != wanted]:
        raise SizeError(f"a size is {misfits[0].size} where it must be {misfits[0].wanted}", misfits)


def reach(pairs: Iterable[tuple[int, int]]) -> None:
    """Each size is at least what is needed of it."""
    if misfits := [Misfit(int(size), int(needed)) for size, needed in pairs if size < needed]:
        raise SizeError(f"a size is {misfits[0].size} where it must be at least {misfits[0].wanted}", misfits)


def same_shape(shape: Sequence[int], wanted: Sequence[int | None]) -> None:
    """None stands for any size."""
    if len(shape) != len(wanted):
        raise InputError(f"a tensor has rank {len(shape)} where it must have rank {len(wanted)}")
    agree((size, other) for size, other in zip(shape, wanted) if other is not None)


def shape_with(shape: Sequence[int | None], dynamic: Iterable[SupportsIndex]) -> tuple[int, ...]:
    """A type's shape, with its dynamic sizes filled in."""
    sizes = list(dynamic)[::-1]
    if len(sizes) < shape.count(None):
        raise InputError("its dynamic sizes are not given")
    filled = tuple(int(sizes.pop()) if size is None else size for size in shape)
    reach((size, 0) for size in filled)
    if prod(filled) > MAX_ELEMENTS:
        raise InputError(f"the NumPy reference takes tensors of up to {MAX_ELEMENTS} elements, not {filled}")
    return filled
