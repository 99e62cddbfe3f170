"""Where an operation is undefined. Made-up inputs can break what a source assumes, and no pass is to blame for it."""

import operator
from collections.abc import Callable, Iterator, Sequence

import numpy as np

from simgpu.ir.core import Op
from simgpu.numerics.dtypes import Array
from simgpu.program.types import width_of
from simgpu.verify.reference.intervals import Interval, widen

_UNWRAPPED: dict[str, Callable[..., Array]] = {
    "addi": operator.add, "subi": operator.sub, "muli": operator.mul, "shli": operator.lshift, "trunci": operator.pos,
}  # fmt: skip
_DIVISIONS = ("divsi", "divui", "remsi", "remui", "floordivsi", "ceildivsi", "ceildivui")


def broken_assumptions(op: Op, operands: Sequence[Interval]) -> Iterator[Array]:
    """For an operation of `arith` that gives integers: masks of the elements of its result that are poison."""
    name = op.name.partition(".")[2]
    if name in ("fptosi", "fptoui"):
        whole, count = operands[0].wide().map(np.trunc), 2.0 ** width_of(op.result.type)
        least = -count / 2 * (name == "fptosi")
        yield ~((whole.low >= least) & (whole.high < min(least + count, 2.0**63)))
    if op.attributes.get("nonNeg"):
        yield operands[0].low < 0
    if name in _DIVISIONS:
        (a, b), least = operands, -(2 ** (width_of(op.result.type) - 1))
        yield (b.low <= 0) & (b.high >= 0) | ("si" in name) & (a.low == least) & (b.low <= -1) & (b.high >= -1)
    if name.startswith("sh"):
        yield (operands[1].low < 0) | (widen(operands[1].high) >= width_of(op.result.type))
    if op.attributes.get("isExact") or {"nsw", "nuw"} & set(op.flags("overflowFlags")):
        for ends in zip(*((operand.low, operand.high) for operand in operands)):
            yield from (np.asarray(mask, bool) for mask in _broken_flags(op, name, ends))


def _broken_flags(op: Op, name: str, operands: Sequence[Array]) -> Iterator[Array]:
    """Python's integers hold what would have wrapped."""
    width = width_of(op.operands[0].type)
    if name.startswith("sh"):
        operands = [operands[0], np.clip(operands[1], 0, width - 1)]
    signed = [np.asarray(values).astype(np.int64 if width < 32 else object) for values in operands]
    unsigned = [values % 2**width for values in signed]
    if op.attributes.get("isExact"):
        a, b = unsigned if name.endswith("ui") else signed
        yield a % (2**b if name.startswith("sh") else b + (b == 0)) != 0
    for flag in {"nsw", "nuw"}.intersection(op.flags("overflowFlags")):
        count = 2 ** width_of(op.result.type)
        least, values = (-count // 2, signed) if flag == "nsw" else (0, unsigned)
        unwrapped = _UNWRAPPED[name](*values)
        yield (unwrapped < least) | (unwrapped >= least + count)
