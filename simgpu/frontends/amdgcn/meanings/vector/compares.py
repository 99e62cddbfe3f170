"""Comparisons. A mask has 0 for the inactive lanes. The `v_cmpx` forms write EXEC, and on gfx9 their mask too."""

from collections.abc import Callable
from functools import partial
from typing import Any

from simgpu.frontends.amdgcn.floats import Float
from simgpu.frontends.amdgcn.lifter import Lifter
from simgpu.frontends.amdgcn.meanings.vector.forms import with_operands
from simgpu.frontends.amdgcn.meanings.vector.operands import Operands
from simgpu.frontends.amdgcn.terms import Bit, Integer, Signed, Term, Unsigned
from simgpu.program.opcodes import Opcode
from simgpu.program.types import I1

_ON_INTEGERS = {name: getattr(Integer, f"__{name}__") for name in ("lt", "eq", "le", "gt", "ne", "ge")}
# LLVM's names for the comparisons of floats.
ON_FLOATS = {
    "lt": "olt", "eq": "oeq", "le": "ole", "gt": "ogt", "lg": "one", "ge": "oge", "o": "ord",
    "nlt": "uge", "neq": "une", "nle": "ugt", "ngt": "ule", "nlg": "ueq", "nge": "ult", "u": "uno",
}  # fmt: skip
_ALWAYS = {"f": 0, "t": 1, "tru": 1}


def _register(name: str, letter: str, holds: Callable[[Any, Any], Bit], *kinds: type[Term]) -> None:
    @with_operands(*(f"v_{form}_{name}_{letter}{width}" for form in ("cmp", "cmpx") for width in (16, 32, 64)))
    def compare(build: Lifter, operands: Operands) -> None:
        result = holds(*map(operands.term, kinds, operands.sources))
        for mask in (*operands.results, *[build.named("exec")] * operands.instruction.mnemonic.startswith("v_cmpx")):
            operands.give(mask, result)


def _always(truth: int, a: Term, b: Term) -> Bit:
    return Bit(a.build, a.build.constant(truth, I1))


def _floats(comparison: str, a: Float, b: Float) -> Bit:
    return a.compare(comparison, b)


def _is_of_class(a: Float, classes: Unsigned) -> Bit:
    """A subnormal is one in any mode."""
    return Bit(a.build, a.build.elementwise(Opcode.FCLASS, a.value, classes.low(10).value, type=I1))


for _letter, _kind in (("i", Signed), ("u", Unsigned), ("f", Float)):
    _named = {name: partial(_floats, each) for name, each in ON_FLOATS.items()} if _kind is Float else _ON_INTEGERS
    for _name, _holds in (_named | {name: partial(_always, truth) for name, truth in _ALWAYS.items()}).items():
        _register(_name, _letter, _holds, _kind, _kind)
_register("class", "f", _is_of_class, Float, Unsigned)
