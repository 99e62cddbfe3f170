"""Makes the meaning of a vector instruction from a function of terms.

The function takes the sources in order, as its annotations say, and gives a term for each destination. It may also ask
by keyword for `to`, the type of its result, and for modifiers by their names.
"""

from collections.abc import Callable, Iterable, Sequence
from inspect import signature
from typing import Any, get_type_hints

from simgpu.fidelity import Level
from simgpu.frontends.amdgcn.floats import Float, element_type
from simgpu.frontends.amdgcn.instruction import Instruction
from simgpu.frontends.amdgcn.lifter import Lifter
from simgpu.frontends.amdgcn.meanings.vector.operands import Operands
from simgpu.frontends.amdgcn.registry import Function, meaning
from simgpu.frontends.amdgcn.terms import AnyInteger, Integer, Signed, Term


def each(pattern: str, types: str) -> list[str]:
    """`each("v_add_{}", "f16 f32")` has both mnemonics."""
    return [pattern.format(type) for type in types.split()]


def vector(*mnemonics: str, accumulates: bool = False, saturates: bool = False) -> Callable[[Function], Function]:
    """One that `accumulates` takes its destination as a last source. One that `saturates` obeys an integer `clamp`."""

    def apply(call: _Call, operands: Operands) -> None:
        sources = operands.sources + operands.results[:accumulates]
        results = call(operands, map(operands.term, call.kinds, sources))
        for operand, result in zip(operands.results, results if isinstance(results, tuple) else [results]):
            operands.give(operand, result)

    return _form(apply, mnemonics, saturates)


def packed(*mnemonics: str, accumulates: bool = False, saturates: bool = False) -> Callable[[Function], Function]:
    """The function gives each half of the result from a half of every source."""

    def apply(call: _Call, operands: Operands) -> None:
        sources = list(zip(call.kinds, operands.sources + operands.results[:accumulates]))
        halves = (call(operands, (operands.half(*source, half) for source in sources)) for half in (0, 1))
        operands.write_halves(operands.results[0], *map(operands.finished, halves))

    return _form(apply, mnemonics, saturates)


def packing(*mnemonics: str) -> Callable[[Function], Function]:
    """The function converts one source. Each of the two gives a half of the result."""

    def apply(call: _Call, operands: Operands) -> None:
        halves = (call(operands, [operands.term(call.kinds[0], source)]) for source in operands.sources)
        operands.write_halves(operands.results[0], *map(operands.finished, halves))

    return _form(apply, mnemonics, saturates=False)


def with_operands(
    *mnemonics: str,
) -> Callable[[Callable[[Lifter, Operands], None]], Callable[[Lifter, Operands], None]]:
    """For a meaning that reads and writes its operands itself."""

    def register(function: Callable[[Lifter, Operands], None]) -> Callable[[Lifter, Operands], None]:
        meaning(*mnemonics)(lambda build, instruction: function(build, Operands(build, instruction)))
        return function

    return register


def limited(value: Integer, kind: type[AnyInteger], width: int) -> AnyInteger:
    """The nearest value that an integer of that kind and width can hold."""
    low, high = (-(1 << width - 1), (1 << width - 1) - 1) if kind.is_signed else (0, (1 << width) - 1)
    within = value.min(high).max(low) if value.is_signed else value.min(high)
    return kind(value.build, within.resized(width).value)


class _Call:
    def __init__(self, function: Callable[..., Any], saturates: bool) -> None:
        hints, parameters = get_type_hints(function), signature(function).parameters.values()
        self.function, self.saturates = function, saturates
        self.kinds: list[type[Term]] = [hints[each.name] for each in parameters if each.kind != each.KEYWORD_ONLY]
        self.keywords = [each.name for each in parameters if each.kind == each.KEYWORD_ONLY]

    def __call__(self, operands: Operands, terms: Iterable[Any]) -> Any:
        instruction = operands.instruction
        options = {
            name: element_type(operands.results[0]) if name == "to" else instruction.modifier(name)
            for name in self.keywords
        }
        clamps = instruction.modifier("clamp") and "clamp" not in options and Float not in self.kinds
        if not (clamps and self.saturates):
            result = self.function(*terms, **options)
            if clamps and isinstance(result, Integer):  # it is taken to do nothing
                operands.build.inexact(Level.ASSUMED)
            return result
        terms = list(terms)
        exact: Integer = self.function(*(term.resized(64) for term in terms), **options)
        return limited(Signed(exact.build, exact.value), type(exact), terms[-1].width)


def _form(
    apply: Callable[[_Call, Operands], None], mnemonics: Sequence[str], saturates: bool
) -> Callable[[Function], Function]:
    def register(function: Function) -> Function:
        call = _Call(function, saturates)

        @meaning(*mnemonics)
        def lift(build: Lifter, instruction: Instruction) -> None:
            apply(call, Operands(build, instruction))

        return function

    return register
