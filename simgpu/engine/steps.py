"""The few kinds of step that every operation is made of.

A step's kind says how its result depends on its operands. That is all that an observer needs in order to follow
poison or origins through it, so no operation mentions a check or a trace.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, NamedTuple, TypeAlias

import numpy as np

from simgpu.engine.values import UNIFORM, Datum, Register
from simgpu.ir.core import Op, Value
from simgpu.numerics.dtypes import Array

if TYPE_CHECKING:
    from simgpu.engine.batch import Group
    from simgpu.engine.program import Node

Action: TypeAlias = "Callable[[Group], None]"
Compute: TypeAlias = Callable[..., Array]


class Undefined(NamedTuple):
    """Where a result has no defined value. It is worked out only if somebody is watching."""

    where: Compute  # takes what `compute` takes; gives booleans that broadcast to the result, axis for axis
    reason: str  # completes "the value is undefined because ..."
    kind: str = "poison"  # of the finding, should the value come to matter


@dataclass(eq=False, kw_only=True)
class Step:
    operands: tuple[Register, ...] = ()
    result: Register | None = None
    op: Op = field(init=False, repr=False)  # the user's operation
    name: str = field(init=False)  # the operation whose meaning made this step: `op`, or one that it is built from
    node: Node = field(init=False, repr=False)

    def action(self) -> Action | None:
        """What the engine runs; None for a step that only observers care about."""
        return None

    @property
    def passive(self) -> bool:
        return type(self).action is Step.action

    def read(self, group: Group) -> list[Array]:
        return [group.values[operand.slot] for operand in self.operands]


@dataclass(eq=False, kw_only=True)
class Pure(Step):
    """A function of the operands' arrays. It runs on inactive lanes too, so it must not raise on any value."""

    result: Register
    compute: Compute
    undefined: tuple[Undefined, ...] = ()

    def action(self) -> Action:
        compute, out, slots = self.compute, self.result.slot, [operand.slot for operand in self.operands]

        def unary(group: Group, first: int = slots[0]) -> None:
            values = group.values
            values[out] = compute(values[first])

        def binary(group: Group, first: int = slots[0], second: int = slots[-1]) -> None:
            values = group.values
            values[out] = compute(values[first], values[second])

        def variadic(group: Group) -> None:
            values = group.values
            values[out] = compute(*[values[slot] for slot in slots])

        return unary if len(slots) == 1 else binary if len(slots) == 2 else variadic


class Elementwise(Pure):
    """Each element of the result comes from the same element of every operand. All have one vector shape."""


@dataclass(eq=False, kw_only=True)
class Move(Pure):
    """Each element of the result is a copy of an element of the first `moved` operands, or zero.

    The other operands steer: indices, conditions, lane numbers. `compute` must work whatever dtype the moved operands
    have (so fill with `np.zeros_like`), because observers call it again on their tags.
    """

    moved: int
    across_lanes: bool = False


class Repack(Pure):
    """The operand's bits, read as another type of the same size (see `packing`)."""


@dataclass(eq=False, kw_only=True)
class Reduce(Pure):
    """Each operand's vector shape starts with the result's; an element comes from all that lies under its index.

    Across lanes, it also comes from all the active lanes of the wave.
    """

    across_lanes: bool = False


@dataclass(eq=False, kw_only=True)
class Matrix(Pure):
    """One matrix instruction on A, B, C and, if scaled, the scales of A and of B. The result lies as C does.

    Operands are 1-D vectors of their matrix's element type, after any modifier has been applied by other steps.
    """

    instruction: Any  # a MatrixInstruction
    layouts: tuple[Array, ...]  # per operand: [lane, slot] = (block, row, column), or -1

    def action(self) -> Action:
        compute, out, slots = self.compute, self.result.slot, [operand.slot for operand in self.operands]

        def run(group: Group) -> None:
            operands, mask = [group.values[slot] for slot in slots], group.mask
            if mask.shape[2] > 1 and (mask != mask[:, :, :1]).any():
                # What inactive lanes hold depends on the batch, so they give zeros.
                operands = [np.where(mask[..., None], each, np.zeros((), each.dtype)) for each in operands]
            group.values[out] = compute(*operands)

        return run


@dataclass(eq=False, kw_only=True)
class State(Step):
    """Something that the machine knows: the workgroup's id, the execution mask, a thread's own argument."""

    result: Register
    get: Callable[[Group], Array]

    def action(self) -> Action:
        get, out = self.get, self.result.slot

        def run(group: Group) -> None:
            group.values[out] = get(group)

        return run


@dataclass(eq=False, kw_only=True)
class Indeterminate(Step):
    """`poison` or `undef`. Its bits are zero."""

    result: Register
    reason: str
    kind: str = "poison"

    def action(self) -> Action:
        out, zeros = self.result.slot, np.zeros(UNIFORM + self.result.shape, self.result.dtype)

        def run(group: Group) -> None:
            group.values[out] = zeros

        return run


@dataclass(eq=False, kw_only=True)
class Require(Step):
    """The kernel is at fault if `broken` gives true in an active lane."""

    broken: Compute
    kind: str
    message: str


@dataclass(eq=False, kw_only=True)
class Notice(Step):
    """Something that changes no value, such as a fence or a counter wait."""

    event: object


@dataclass(eq=False, kw_only=True)
class Print(Step):
    """Each active lane prints `text` of its operands, which are scalars."""

    text: Callable[..., str]

    def action(self) -> Action:
        return lambda group: group.batch.launch.printed.add(group, self.text, self.read(group))


class Arrive(Step):
    """Every wave with an active lane arrives at a barrier. It need not wait yet."""

    def action(self) -> Action:
        return lambda group: group.batch.arrive(group.waves)


@dataclass(eq=False, kw_only=True)
class Finished(Step):
    """The user's operation is done, and `data` hold its result `values`. Only traced programs have these."""

    values: list[Value]  # or the arguments of a block that it enters
    data: list[Datum]
