"""Makes the meaning of a scalar instruction from a function of terms."""

from collections.abc import Callable
from typing import Any

from simgpu.frontends.amdgcn.instruction import Immediate, Instruction, Operand
from simgpu.frontends.amdgcn.lifter import Lifter
from simgpu.frontends.amdgcn.registers import SCC
from simgpu.frontends.amdgcn.registry import Function, Signature, meaning
from simgpu.frontends.amdgcn.terms import Bit, Integer, Term
from simgpu.program.types import I32


def scalar(*mnemonics: str, tests: bool = False, accumulates: bool = False) -> Callable[[Function], Function]:
    """The function takes the sources in order, and gives the destination. A `Bit`, taken or given, is SCC.

    If it `tests`, SCC says whether the result is not zero. If it `accumulates`, it takes the destination first.
    """

    def register(function: Function) -> Function:
        signature = Signature.of(function)

        @meaning(*mnemonics)
        def apply(build: Lifter, instruction: Instruction) -> None:
            destination = instruction.operand("sdst")
            sources = (each for each in instruction.operands if accumulates or each is not destination)
            kinds = signature.parameters.values()
            given: Any = function(*(scc(build) if kind is Bit else _read(build, kind, next(sources)) for kind in kinds))
            for result in given if signature.results > 1 else [given, given != 0] if tests else [given]:
                if isinstance(result, Bit):
                    build.write_named(SCC, result.value)
                else:
                    result.write(destination)

        return function

    return register


def scc(build: Lifter) -> Bit:
    return Bit(build, build.read_named(SCC))


def _read(build: Lifter, kind: type[Term], operand: Operand) -> Term:
    """A 16-bit immediate is extended as the term's sign says."""
    if isinstance(operand, Immediate) and issubclass(kind, Integer):
        return kind(build, build.constant(operand.signed if kind.is_signed else operand.value, I32))
    return kind.read(build, operand)
