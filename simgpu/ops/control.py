"""Loops and conditionals for meanings to build with."""

from collections.abc import Callable, Sequence

import numpy as np

from simgpu.engine.decoder import Code
from simgpu.engine.program import Node
from simgpu.engine.values import Datum, Register
from simgpu.errors import InputError
from simgpu.ir.types import I1, width_of
from simgpu.numerics.dtypes import Array
from simgpu.numerics.integers import signed, wrap


def counted_loop(
    code: Code,
    start: Register,
    stop: Register,
    step: Register,
    carried: Sequence[Datum],
    body: Callable[..., Sequence[Datum]],
    *,
    unsigned: bool = False,
) -> list[Datum]:
    """`body(counter, *carried)` gives the next trip's `carried`. Bounds may differ by lane."""
    width = width_of(start.type)

    def below(counter: Array, limit: Array) -> Array:
        return counter < limit if unsigned else signed(counter, width) < signed(limit, width)

    def advance(counter: Array, by: Array) -> Array:
        return wrap(counter + by, width)

    if step.literal and step.integer is not None and (step.integer == 0 or (step.integer < 0 and not unsigned)):
        raise InputError(f"a loop whose step is {step.integer} is endless")
    if start.known is not None and stop.known is not None and step.known is not None:
        once = below(start.known, stop.known) & ~below(advance(start.known, step.known), stop.known)
        if np.all(once):  # the counter stays known, and so does all that follows from it
            return list(body(start, *carried))
    header, inside, after = Node(), Node(), Node()
    code.jump(header, [start, *carried])
    counter, *current = code.enter(header)
    code.branch(code.elementwise(below, counter, stop, type=I1), inside, after)
    code.enter(inside)
    following = body(counter, *current)
    code.jump(header, [code.elementwise(advance, counter, step, type=start.type), *following])
    code.enter(after)
    return current


def conditional(
    code: Code,
    condition: Register,
    then: Callable[[], Sequence[Datum]],
    otherwise: Callable[[], Sequence[Datum]] = tuple,
) -> list[Datum]:
    """What the side that each lane takes gives."""
    sides, after = (Node(), Node()), Node()
    code.branch(condition, *sides)
    for node, build in zip(sides, (then, otherwise)):
        code.enter(node)
        code.jump(after, build())
    return code.enter(after)
