"""Conditions on a step's integer operands, as data. Each is a function of their arrays too, to serve `Undefined.where`.

The native tier compiles these, where it would have to call any other function in Python.
"""

from dataclasses import dataclass

import numpy as np

from simgpu.numerics.dtypes import Array
from simgpu.numerics.integers import signed
from simgpu.program.arithmetic import INTEGER_COMPARISONS
from simgpu.program.opcodes import Compute


@dataclass(frozen=True)
class Operand:
    position: int


@dataclass(frozen=True)
class Comparison:
    """Of operands of one shape: the result's, or none. If it is signed, their width is a power of two."""

    operand: Operand
    predicate: str  # by LLVM's name
    other: Operand | int

    def __call__(self, *arrays: Array) -> Array:
        def read(operand: Operand) -> Array:
            values = arrays[operand.position]
            return signed(values, 8 * values.itemsize) if self.predicate[0] == "s" else values

        left, right = read(self.operand), read(self.other) if isinstance(self.other, Operand) else self.other
        return INTEGER_COMPARISONS[self.predicate](left, right)


@dataclass(frozen=True)
class Both:
    first: "Condition"  # the one that seldom holds
    second: "Condition"

    def __call__(self, *arrays: Array) -> Array:
        holds = self.first(*arrays)
        return holds & self.second(*arrays) if holds.any() else holds


@dataclass(frozen=True)
class Either:
    first: "Condition"
    second: "Condition"

    def __call__(self, *arrays: Array) -> Array:
        return np.logical_or(self.first(*arrays), self.second(*arrays))


@dataclass(frozen=True)
class Ignoring:
    """Any function of the operands that follow the first few. Those are often constant, and then so is its answer."""

    count: int
    function: Compute

    def __call__(self, *arrays: Array) -> Array:
        return self.function(*arrays[self.count :])


Condition = Comparison | Both | Either


def is_true(position: int) -> Condition:
    """Of an i1."""
    return Comparison(Operand(position), "ne", 0)


def is_false(position: int) -> Condition:
    return Comparison(Operand(position), "eq", 0)


def is_outside(position: int, start: int, stop: int, width: int) -> Condition:
    """The range is taken modulo 2^width, and may wrap."""
    below, above = (
        Comparison(Operand(position), *each) for each in (("ult", start % (1 << width)), ("uge", stop % (1 << width)))
    )
    return Either(below, above) if start % (1 << width) < stop % (1 << width) else Both(below, above)
