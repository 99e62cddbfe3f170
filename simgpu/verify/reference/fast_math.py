"""What fast-math flags and a mode that flushes subnormals leave open, on top of an operation's own meaning."""

from collections.abc import Collection, Iterator, Sequence

import numpy as np

from simgpu.ir.core import Op
from simgpu.numerics.dtypes import Array
from simgpu.verify.reference.intervals import Interval, format_of, widen

FLAGS = frozenset({"nnan", "ninf", "nsz", "reassoc", "arcp", "afn"})  # `contract` is allowed everywhere anyway
_REARRANGING = frozenset({"reassoc", "arcp", "afn"})
_F32_NORMAL = 2.0**-126


def flags_of(op: Op) -> frozenset[str]:
    words = {*op.flags("fastmath"), *op.flags("fastmathFlags")}
    return FLAGS if "fast" in words else FLAGS & words


def excluded(flags: Collection[str], values: Sequence[Interval]) -> Iterator[Array]:
    """Masks of the elements that the flags say will not occur."""
    for value in values:
        for flag, test in ("nnan", np.isnan), ("ninf", np.isinf):
            if flag in flags and not value.is_integer:
                yield from (test(widen(end)) for end in value.ends)


def extreme(flags: Collection[str], value: Interval, dtype: np.dtype[np.generic]) -> Iterator[Array]:
    """Masks of the elements so large or small that another order of operations may leave the format's range."""
    format = format_of(dtype)
    for end in value.ends if _REARRANGING.intersection(flags) else ():
        size = np.abs(widen(end))
        yield ~(size <= format.largest**0.5) | (size > 0) & (size < format.normal**0.5)


def maybe_flushed(value: Interval) -> Interval:
    """Subnormals of f32 and bf16 may also be zeros."""
    if value.is_integer:
        return value
    ends = value.wide().ends
    tiny = [(np.abs(end) < _F32_NORMAL) & (end != 0) for end in ends]
    if not any(mask.any() for mask in tiny):
        return value
    return Interval.around(*ends, *(np.where(mask, 0.0, end) for mask, end in zip(tiny, ends))).either_zero()
