"""Makes the meaning of a vector instruction from a function of terms."""

from collections.abc import Callable
from typing import Any

from simgpu.errors import InputError
from simgpu.frontends.amdgcn.instruction import Instruction
from simgpu.frontends.amdgcn.lifter import Lifter
from simgpu.frontends.amdgcn.registry import Function, Signature, meaning


def vector(*mnemonics: str) -> Callable[[Function], Function]:
    """The function takes the sources in order, and gives a term for each destination."""

    def register(function: Function) -> Function:
        signature = Signature.of(function)

        @meaning(*mnemonics)
        def apply(build: Lifter, instruction: Instruction) -> None:
            require_plain(instruction)
            kinds = signature.parameters.values()
            results: Any = function(*(kind.read(build, each) for kind, each in zip(kinds, instruction.sources)))
            for result, operand in zip(results if signature.results > 1 else [results], instruction.operands):
                result.write(operand)

        return function

    return register


def require_plain(instruction: Instruction) -> None:
    modified = any(operand.abs or operand.neg or operand.sext for operand in instruction.operands)
    if modified or instruction.extension or any(instruction.modifiers.values()):
        raise InputError("its modifiers are not modelled")
