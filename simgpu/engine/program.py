"""A decoded kernel: nodes of straight-line steps, joined by edges. Calls are inlined and all control flow is flat."""

from __future__ import annotations

from dataclasses import dataclass, field
from functools import cached_property
from math import prod
from typing import NamedTuple

import numpy as np

from simgpu.engine.buffers import Buffer
from simgpu.engine.steps import Step
from simgpu.engine.values import Datum, Register
from simgpu.fidelity import Inexact
from simgpu.machine.targets import Target
from simgpu.numerics.dtypes import Array


@dataclass(frozen=True)
class Geometry:
    grid: tuple[int, int, int]
    block: tuple[int, int, int]
    wave: int

    @property
    def workgroups(self) -> int:
        return prod(self.grid)

    @property
    def threads(self) -> int:
        """In one workgroup."""
        return prod(self.block)

    @property
    def waves(self) -> int:
        """In one workgroup."""
        return -(-self.threads // self.wave)

    @cached_property
    def thread_ids(self) -> Array:
        """Flat, as `[1, wave, lane]`. The last wave may run past `threads`: those lanes are never active."""
        return np.arange(self.waves * self.wave, dtype=np.uint64).reshape(1, self.waves, self.wave)

    def workgroup_name(self, flat: int) -> str:
        x, y, _ = self.grid
        return f"workgroup ({flat % x},{flat // x % y},{flat // (x * y)})"


class Loop(NamedTuple):
    line: int
    trips: int  # the slot that counts each lane's finished trips; it is live throughout the loop


@dataclass(eq=False)
class Node:
    parameters: list[Datum] | None = None  # shaped by the first edge that leads here
    steps: list[Step] = field(default_factory=list)
    end: Terminator = field(init=False, repr=False)
    inexact: set[Inexact] = field(default_factory=set)
    # The rest is filled in by `flow`.
    rank: int = -1
    loops: tuple[Loop, ...] = ()  # around this node, outermost first
    live: tuple[int, ...] = ()  # slots that hold something on entry
    dead_after: list[tuple[int, ...]] = field(default_factory=list)  # per step, the slots that it uses last


@dataclass(eq=False)
class Edge:
    target: Node
    sources: list[Register]
    parameters: list[Register]  # which take the values of `sources`
    # The rest is filled in by `flow`.
    rank: int = -1  # groups run, and meet, in this order; a back edge ranks after its whole loop
    enters: tuple[Loop, ...] = ()
    repeats: Loop | None = None
    dead: tuple[int, ...] = ()


@dataclass(eq=False, kw_only=True)
class Terminator(Step):
    edges: tuple[Edge, ...] = ()


class Jump(Terminator):
    pass


class Branch(Terminator):
    """Lanes whose operand is true take the first edge; the others, the second."""


class Wait(Terminator):
    """A wave goes on once all running waves of its workgroup have arrived at as many barriers as it has."""


class Exit(Terminator):
    """The lanes end. The operands are what the function returns."""


@dataclass(eq=False)
class Program:
    target: Target
    geometry: Geometry
    nodes: list[Node]  # in rank order, the entry first
    registers: list[Array | None]  # by slot: the known values
    buffers: list[Buffer]  # by id
    results: list[Register]  # what the entry returns
    endless: frozenset[Loop]  # the loops with no way out

    @property
    def steps(self) -> list[Step]:
        return [step for node in self.nodes for step in (*node.steps, node.end)]
