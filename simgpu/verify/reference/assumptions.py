"""Where an operation is undefined. Made-up inputs can break what a source assumes, and no pass is to blame for it."""

from collections.abc import Callable, Iterator, Sequence

import numpy as np

from simgpu.ir.core import Op
from simgpu.numerics.dtypes import Array
from simgpu.program.types import width_of
from simgpu.verify.reference.intervals import Interval, widen

_UNWRAPPED: dict[str, Callable[..., Array]] = {
    "addi": np.add, "subi": np.subtract, "muli": np.multiply, "shli": lambda a, b: a * 2**b, "trunci": np.positive,
}  # fmt: skip
_FLAGS = ("overflowFlags", "isExact", "nonNeg")
_DIVISIONS = ("divsi", "divui", "remsi", "remui", "floordivsi", "ceildivsi", "ceildivui")


def broken_assumptions(op: Op, operands: Sequence[Interval], result: Interval) -> Iterator[Array]:
    """For an operation of `arith` or `math`: masks of the elements of its result that are poison."""
    name, flags = op.name.partition(".")[2], op.flags("fastmath")
    for flag, test in ("nnan", np.isnan), ("ninf", np.isinf):
        if flag in flags or "fast" in flags:
            yield from (test(widen(end)) for interval in (*operands, result) for end in interval.ends)
    if name in ("fptosi", "fptoui"):
        whole, count = operands[0].wide().map(np.trunc), 2.0 ** width_of(op.result.type)
        least = -count / 2 * (name == "fptosi")
        yield ~((whole.low >= least) & (whole.high < min(least + count, 2.0**63)))
    if name.startswith("sh") or name in _DIVISIONS or any(map(op.attributes.get, _FLAGS)):
        yield from _on_integers(op, name, [interval.low.astype(np.float64) for interval in operands])


def _on_integers(op: Op, name: str, signed: list[Array]) -> Iterator[Array]:
    """Float64 holds what would have wrapped, closely enough to tell."""
    width = width_of(op.operands[0].type)
    if name in _DIVISIONS:
        yield (signed[1] == 0) | ("si" in name) & (signed[0] == -(2.0 ** (width - 1))) & (signed[1] == -1)
    if name.startswith("sh"):
        yield (signed[1] < 0) | (signed[1] >= width)
    if op.attributes.get("isExact"):
        yield signed[0] % (2 ** signed[1] if name.startswith("sh") else signed[1]) != 0
    if op.attributes.get("nonNeg"):
        yield signed[0] < 0
    for flag in {"nsw", "nuw"}.intersection(op.flags("overflowFlags")):
        count = 2.0 ** width_of(op.result.type)
        least, values = (-count / 2, signed) if flag == "nsw" else (0, [each % 2.0**width for each in signed])
        unwrapped = _UNWRAPPED[name](*values)
        yield (unwrapped < least) | (unwrapped >= least + count)
