"""The graph of a program: values, the steps that give them, and the basic blocks that hold the steps.

At run time a value is an array `[workgroup, wave, lane, *vector]`. Any of the first three axes has length 1 where the
value is uniform. Arrays may be views of each other, so nobody writes to one.
"""

from __future__ import annotations

from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from simgpu.fidelity import Inexact
from simgpu.numerics.dtypes import Array
from simgpu.program.location import Location
from simgpu.program.types import Type, VectorType, dtype_of, element_of, width_of


class Value:
    """A scalar or a vector in every lane. It is constant, bound late, or computed as the kernel runs.

    The first two are the same in all workgroups, but may differ by wave and lane, as a thread's id does.
    """

    __slots__ = ("_dtype", "constant", "late", "literal", "shape", "slot", "step", "type")

    def __init__(self, slot: int, type: Type) -> None:
        self.slot, self.type = slot, type
        self.shape = type.shape if isinstance(type, VectorType) else ()
        self.constant: Array | None = None  # its contents, if they are the same in every launch of the program
        self.late: Array | None = None  # if each launch settles them before it starts: those of the one translated
        self.literal = False  # a constant that follows from the kernel's text alone, as it would for a compiler
        self.step: Step | None = None  # what computes it, even if that was folded away
        self._dtype: np.dtype[Any] | None = None

    def __repr__(self) -> str:
        return f"Value({self.slot}, {self.type})"

    @property
    def element(self) -> Type:
        return element_of(self.type)

    @property
    def dtype(self) -> np.dtype[Any]:
        if self._dtype is None:
            self._dtype = dtype_of(self.type)
        return self._dtype

    @property
    def invariant(self) -> bool:
        """Whether it is in place before the kernel starts, and stays."""
        return self.constant is not None or self.late is not None

    @property
    def integer(self) -> int | None:
        """A constant integer that is the same in every lane, read as signed (an i1 is 0 or 1)."""
        constant = self.constant
        if constant is None or constant.size != 1 or constant.dtype.kind not in "ub":
            return None
        if (value := int(constant.item())) < 2:
            return value
        width = width_of(self.type)
        return value - (1 << width) if value >> (width - 1) else value


@dataclass(eq=False, kw_only=True)
class Step:
    """One thing that the active lanes do. `steps` has the kinds.

    A lane is active if control has brought it here and `predicate` holds in it. In the other lanes a step has no
    effect, and its result means nothing.
    """

    operands: tuple[Value, ...] = ()
    result: Value | None = None
    predicate: Value | None = None  # an i1
    location: Location = field(init=False, repr=False)
    block: BasicBlock = field(init=False, repr=False)
    callers: tuple[int, ...] = field(default=(), repr=False)  # the lines of the inlined calls, inner first

    @property
    def uses(self) -> tuple[Value, ...]:
        return self.operands if self.predicate is None else (*self.operands, self.predicate)


class Loop(NamedTuple):
    line: int
    trips: int  # the slot that counts each lane's finished trips; it is live throughout the loop
    is_of_calls: bool = False  # to the user it is no loop, but a function that is called more than once


@dataclass(eq=False)
class BasicBlock:
    parameters: list[Any] | None = None  # trees of values, shaped by the first edge that leads here
    steps: list[Step] = field(default_factory=list)
    end: Terminator = field(init=False, repr=False)
    operations: int = 0  # of the user's, which the clock counts
    calls: bool = False  # its edge is a call or a return
    inexact: set[Inexact] = field(default_factory=set)
    # `loops` fills these in:
    rank: int = -1
    loops: tuple[Loop, ...] = ()  # around this block, outermost first
    # and `liveness` these:
    dead_after: list[tuple[int, ...]] = field(default_factory=list)  # per step, the slots that it uses last
    last_uses: tuple[int, ...] = ()  # those of them that are not its own steps' results
    lasting_results: tuple[int, ...] = ()  # the slots of the results that outlast its steps

    @property
    def successors(self) -> list[BasicBlock]:
        return [edge.target for edge in self.end.edges]


@dataclass(eq=False)
class Edge:
    target: BasicBlock
    sources: list[Value]
    parameters: list[Value]  # which take the contents of `sources`
    # `loops` fills these in:
    rank: int = -1  # groups run, and meet, in this order; a back edge ranks after its whole loop
    enters: tuple[Loop, ...] = ()
    repeats: Loop | None = None

    @cached_property
    def slots(self) -> tuple[list[int], list[int]]:
        """Of the sources, and of the parameters."""
        return [value.slot for value in self.sources], [value.slot for value in self.parameters]


@dataclass(eq=False, kw_only=True)
class Terminator(Step):
    """Ends a block. It has no predicate."""

    edges: tuple[Edge, ...] = ()
