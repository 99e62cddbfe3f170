"""Holds an operation's operands to its meaning's signature: `(op, build, source: View, *indices: Value)`."""

import inspect
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cache
from types import UnionType
from typing import Any, get_args

from simgpu.ir.core import Op
from simgpu.program.values import Datum

_Kind = type | tuple[type, ...]


@dataclass(frozen=True)
class Signature:
    kinds: tuple[_Kind, ...]  # of the named operands
    required: int
    rest: _Kind | None  # of any further ones

    def check(self, op: Op, operands: Sequence[Datum]) -> None:
        kinds, count = self.kinds, len(operands)
        if count < self.required or (count > len(kinds) and self.rest is None):
            raise op.error(f"it cannot have {count} operand{'s' * (count != 1)}")
        if count > len(kinds):
            kinds += (self.rest or object,) * (count - len(kinds))
        if not all(map(isinstance, operands, kinds)):
            misfit = next(
                value for value, datum, kind in zip(op.operands, operands, kinds) if not isinstance(datum, kind)
            )
            raise op.error(f"it is not modelled on an operand of type {misfit.type}")


@cache
def signature_of(meaning: Callable[..., Any]) -> Signature:
    operands = list(inspect.signature(meaning).parameters.values())
    named = [each for each in operands if each.kind in (each.POSITIONAL_ONLY, each.POSITIONAL_OR_KEYWORD)][2:]
    rest = [each for each in operands if each.kind is each.VAR_POSITIONAL]
    return Signature(
        tuple(map(_kind_of, named)),
        sum(each.default is each.empty for each in named),
        _kind_of(rest[0]) if rest else None,
    )


def _kind_of(operand: inspect.Parameter) -> _Kind:
    """An annotation that is not a class, or a union of classes, admits anything."""
    classes = get_args(operand.annotation) if isinstance(operand.annotation, UnionType) else (operand.annotation,)
    is_checkable = all(isinstance(each, type) and each not in (Any, operand.empty) for each in classes)
    return classes if is_checkable else object
