"""Finds what an instruction means by its mnemonic. The meanings are in `meanings`, a file for each family."""

import pkgutil
from collections.abc import Callable
from functools import cache
from importlib import import_module
from typing import NamedTuple, TypeAlias, TypeVar, get_type_hints

from simgpu.errors import InputError
from simgpu.frontends.amdgcn.instruction import Instruction
from simgpu.frontends.amdgcn.lifter import Lifter
from simgpu.frontends.amdgcn.terms import Term

Meaning: TypeAlias = Callable[[Lifter, Instruction], None]
Function = TypeVar("Function", bound=Callable[..., object])

_MEANINGS: dict[str, Meaning] = {}


def meaning(*mnemonics: str) -> Callable[[Meaning], Meaning]:
    """Registers a function of the lifter and the instruction. It raises `InputError` for what is not modelled.

    A family's name, such as `VOPD`, stands for those of its instructions that have no meaning of their own.
    """

    def register(function: Meaning) -> Meaning:
        for mnemonic in mnemonics:
            assert mnemonic not in _MEANINGS, f"{mnemonic} has two meanings"
            _MEANINGS[mnemonic] = function
        return function

    return register


def meaning_of(mnemonic: str, family: str = "") -> Meaning | None:
    _register_all()
    return _MEANINGS.get(mnemonic) or _MEANINGS.get(family)


def lift(build: Lifter, instruction: Instruction) -> None:
    """Builds the steps of one instruction. If it raises, the registers are as they were."""
    function = meaning_of(instruction.mnemonic, instruction.family)
    build.indices.clear()
    if instruction.is_graphics:
        raise InputError("graphics and image instructions are not modelled")
    if function is None:
        raise InputError("this instruction is not modelled")
    try:
        function(build, instruction)
    except InputError:
        build.abandon_instruction()
        raise
    build.end_instruction(is_vector=is_vector(instruction))


def is_vector(instruction: Instruction) -> bool:
    return not instruction.family.startswith(("SOP", "SMEM"))


class Signature(NamedTuple):
    """What the annotations of a function of terms say."""

    parameters: dict[str, type[Term]]
    results: int

    @classmethod
    def of(cls, function: Callable[..., object]) -> "Signature":
        hints = get_type_hints(function)
        return cls(hints, len(getattr(hints.pop("return"), "__args__", [None])))


@cache
def _register_all() -> None:
    package = import_module(f"{__package__}.meanings")
    for module in pkgutil.walk_packages(package.__path__, f"{package.__name__}."):
        import_module(module.name)
