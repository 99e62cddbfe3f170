"""Lane masks as boolean functions of the comparisons that they come from.

A mask is an ordered binary decision diagram, so masks that are equal have one form. That is how EXEC is seen to be
restored after `s_and_saveexec`, and how a register is seen to have been written in every lane that reads it.
"""

from __future__ import annotations

from functools import lru_cache
from typing import NamedTuple, TypeAlias

import numpy as np

from simgpu.program.ssa import Value


class Decision(NamedTuple):
    condition: Value  # an i1, newer than any in the branches
    then: Mask
    otherwise: Mask


Mask: TypeAlias = bool | Decision  # True is all lanes, and False none


def of(condition: Value) -> Mask:
    """The lanes in which an i1 holds."""
    if (constant := condition.constant) is not None and (count := np.count_nonzero(constant)) in (0, constant.size):
        return bool(count)
    return Decision(condition, True, False)


def choose(mask: Mask, then: Mask, otherwise: Mask) -> Mask:
    if isinstance(mask, bool):
        return then if mask else otherwise
    if then == otherwise:
        return then
    if then is True and otherwise is False:
        return mask
    return _combined(mask, then, otherwise)


def forget() -> None:
    """Lets go of the values of a program that has been built."""
    _combined.cache_clear()


@lru_cache(maxsize=4096)
def _combined(mask: Mask, then: Mask, otherwise: Mask) -> Mask:
    masks = (mask, then, otherwise)
    newest = max((each.condition for each in masks if isinstance(each, Decision)), key=lambda value: value.slot)
    sides = [each[1:] if isinstance(each, Decision) and each.condition is newest else (each, each) for each in masks]
    held, failed = (choose(*side) for side in zip(*sides))
    return held if held == failed else Decision(newest, held, failed)


def both(a: Mask, b: Mask) -> Mask:
    return a if a == b else choose(a, b, False)


def either(a: Mask, b: Mask) -> Mask:
    return choose(a, True, b)


def differing(a: Mask, b: Mask) -> Mask:
    return choose(a, inverse(b), b)


def inverse(mask: Mask) -> Mask:
    return choose(mask, False, True)


def within(inner: Mask, outer: Mask) -> bool:
    """Whether every lane of the one is sure to be in the other."""
    return inner == outer or choose(inner, outer, True) is True


def size(mask: Mask) -> int:
    return 0 if isinstance(mask, bool) else 1 + size(mask.then) + size(mask.otherwise)
