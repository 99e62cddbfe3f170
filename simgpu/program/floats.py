"""The settings under which a float step runs: how it rounds, flushes subnormals and overflows."""

from typing import NamedTuple

import numpy as np

from simgpu.numerics.arithmetic import flush
from simgpu.numerics.convert import widen
from simgpu.numerics.dtypes import Array
from simgpu.numerics.rounding import Rounding
from simgpu.program.opcodes import Compute


class Flushing(NamedTuple):
    """Whether subnormal results and operands become zeros of the same sign."""

    results: bool = False
    operands: bool = False


class FloatMode(NamedTuple):
    rounding: Rounding = Rounding.NEAREST_EVEN
    flushing: Flushing = Flushing()
    saturating: bool = False  # a finite value that overflows f16 stops at the largest one


IEEE = FloatMode()


def flushed(function: Compute, mode: Flushing) -> Compute:
    reading = (lambda *operands: function(*map(flush, operands))) if mode.operands else function
    return (lambda *operands: flush(reading(*operands))) if mode.results else reading


def saturating(function: Compute, has_pole: bool) -> Compute:
    """A true infinity stays one: it comes from an infinite operand or, at a pole, from a last operand of zero."""

    def compute(*operands: Array) -> Array:
        result = function(*operands)
        overflowed = np.isinf(result) & ~(has_pole & (widen(operands[-1]) == 0))
        for operand in operands:
            overflowed = overflowed & np.isfinite(widen(operand))
        return np.where(overflowed, np.copysign(np.finfo(np.float16).max, result), result)

    return compute
