"""The kinds of `memref.atomic_rmw`. The generic form prints a kind's number, and LLVM 22 numbered them anew."""

from __future__ import annotations

from dataclasses import replace

from simgpu.ir.attributes import Integer
from simgpu.ir.core import Op
from simgpu.ir.mlir.kinds import numbered
from simgpu.program.types import FloatType, element_of

_TODAY = "addf addi andi assign maximumf maxnumf maxs maxu minimumf minnumf mins minu mulf muli ori xori"
_BEFORE = "addf addi assign maximumf maxs maxu minimumf mins minu mulf muli ori andi maxnumf minnumf"
_GONE_BY_THEN = ("vector.extractelement", "vector.insertelement")
_NUMBERED = numbered(_TODAY)

NAMES = _TODAY.split()


class _Named(Integer):
    """The number of a kind that the file spelled out."""


class Assumed(Integer):
    """A bare number that is taken as today's, though an older release meant another kind that would fit too."""


KIND = replace(
    _NUMBERED,
    read=lambda parser: _Named(_NUMBERED.read(parser)),
    normal=lambda value: value if isinstance(value, _Named) else _NUMBERED.normal(value),
)


def renumber(module: Op) -> None:
    """The numbers are today's, unless one of them does not fit its type or another operation shows the file's age."""
    atomics = [op for op in module.walk() if op.name == "memref.atomic_rmw" and _has_bare_number(op)]
    older = [*_BEFORE.split(), "xori"]
    is_old = any(_misfits(op, NAMES) for op in atomics) or any(map(_is_old, module.walk()))
    may_be_old = not any(_misfits(op, older) for op in atomics)
    for op in atomics:
        number = op.attributes["kind"]
        if is_old:
            op.attributes["kind"] = Integer(NAMES.index(older[number]))
        elif may_be_old and older[number] != NAMES[number]:
            op.attributes["kind"] = Assumed(number)


def _has_bare_number(op: Op) -> bool:
    kind = op.attributes.get("kind")
    return type(kind) is Integer and 0 <= kind < len(NAMES) and bool(op.results)


def _misfits(op: Op, names: list[str]) -> bool:
    name = names[op.attributes["kind"]]
    return name != "assign" and name.endswith("f") != isinstance(element_of(op.results[0].type), FloatType)


def _is_old(op: Op) -> bool:
    return op.name in _GONE_BY_THEN or (op.name == "memref.assume_alignment" and not op.results)
