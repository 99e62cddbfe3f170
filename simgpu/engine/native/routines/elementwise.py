"""The loop around a formula, which gives a vector of results from a vector of each operand."""

from collections.abc import Callable
from typing import Any, NamedTuple, TypeVar

from llvmlite import ir

from simgpu.engine.native.routines.calls import UNIFORM_LANES, Call
from simgpu.numerics.simd import WIDTH, Value, Variable, when


class Usually(NamedTuple):
    """What a formula gives if it has a quick way. Should any lane be unusual, all are done again with care."""

    result: Value
    is_unusual: Value
    carefully: Callable[[], Any]  # gives a `Value`, or `Unless`


class Unless(NamedTuple):
    """What a formula gives if it can meet a fault."""

    result: Value | None
    is_fault: Value


Formula = Callable[..., Value | Usually | Unless]
Function = TypeVar("Function", bound=Formula)

_SHORT: set[Formula] = set()


def elementwise(call: Call, formula: Formula, widths: tuple[int, ...], width: int, *parameters: Any) -> None:
    """The formula takes integers of those widths, and then the parameters. A result of width 0 is none."""
    results = call.plane(width) if width else None
    operands = [call.plane(each) for each in widths]
    count = UNIFORM_LANES if formula in _SHORT and max(width, *widths) <= 32 else WIDTH

    def sweep(is_careful: bool) -> None:
        # Truths are gathered at the operands' width, since to narrow them each time would cost more than most formulas.
        rare = Variable(call.number(0, ir.IntType(min(max(8, *widths), 32))).splat(count))
        with call.each(count) as lane:
            outcome = formula(*(each.several(lane, count) for each in operands), *parameters)
            if is_careful and isinstance(outcome, Usually):
                outcome = outcome.carefully()
            result = outcome if isinstance(outcome, Value) else outcome.result
            if results and result:
                results[lane] = result
            if not isinstance(outcome, Value):
                rare.value |= outcome[1].to(rare.value.element)
        if isinstance(outcome, Unless):
            call.stop_if((rare.value < 0).any())
        elif isinstance(outcome, Usually):
            with when((rare.value < 0).any(), likely=False):
                sweep(is_careful=True)

    sweep(is_careful=False)


def short(formula: Function) -> Function:
    """Marks one that costs less than the loop around it, which then takes more lanes at a time."""
    _SHORT.add(formula)
    return formula


def careful(outcome: Value | Usually | Unless) -> Value:
    assert not isinstance(outcome, Unless)
    return outcome if isinstance(outcome, Value) else outcome.carefully()
