"""Loops and conditionals for meanings to build with."""

from collections.abc import Callable, Sequence

from simgpu.errors import InputError
from simgpu.program.builder import Builder
from simgpu.program.opcodes import Opcode
from simgpu.program.ssa import BasicBlock, Value
from simgpu.program.types import I1
from simgpu.program.values import Datum


def counted_loop(
    build: Builder,
    start: Value,
    stop: Value,
    step: Value,
    carried: Sequence[Datum],
    body: Callable[..., Sequence[Datum]],
    *,
    unsigned: bool = False,
) -> list[Datum]:
    """`body(counter, *carried)` gives the next trip's `carried`. Bounds may differ by lane."""

    def below(counter: Value) -> Value:
        return build.elementwise(Opcode.ICMP, counter, stop, type=I1, immediate="ult" if unsigned else "slt")

    if step.literal and step.integer is not None and (step.integer == 0 or (step.integer < 0 and not unsigned)):
        raise InputError(f"a loop whose step is {step.integer} is endless")
    if start.constant is not None and stop.constant is not None and step.constant is not None:
        first, second = below(start).constant, below(build.elementwise(Opcode.ADD, start, step)).constant
        if first is not None and second is not None and first.all() and not second.any():
            return list(body(start, *carried))  # the counter stays constant, and so does all that follows from it
    header, inside, after = BasicBlock(), BasicBlock(), BasicBlock()
    build.jump(header, [start, *carried])
    counter, *current = build.enter(header)
    build.branch(below(counter), inside, after)
    build.enter(inside)
    following = body(counter, *current)
    build.jump(header, [build.elementwise(Opcode.ADD, counter, step), *following])
    build.enter(after)
    return current


def conditional(
    build: Builder,
    condition: Value,
    then: Callable[[], Sequence[Datum]],
    otherwise: Callable[[], Sequence[Datum]] = tuple,
) -> list[Datum]:
    """What the side that each lane takes gives."""
    sides, after = (BasicBlock(), BasicBlock()), BasicBlock()
    build.branch(condition, *sides)
    for block, side in zip(sides, (then, otherwise)):
        build.enter(block)
        build.jump(after, side())
    return build.enter(after)


def exit_early(build: Builder) -> None:
    """The lanes end here. Whatever is built next is unreachable."""
    build.exit()
    build.enter(BasicBlock(parameters=[]))
