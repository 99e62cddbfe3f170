"""The freedom that a correct compilation has, beyond reordering and fusing: that of its target and its options."""

from dataclasses import dataclass
from functools import cache
from typing import Any, NamedTuple

import numpy as np

from simgpu.machine.matrix import instructions_of
from simgpu.machine.targets import Target
from simgpu.numerics.dtypes import FLOAT_NAMES

_F32_UNIT = 2.0**-24
_XF32_LOSS = 2.0**-10  # of an operand, cut to ten fraction bits


class Cores(NamedTuple):
    """What a target's matrix cores may do to products, besides rounding their sum."""

    loss: float = 0.0  # the part of the products' total magnitude that aligning them can drop
    fraction_bits: int = 53  # kept below the largest product
    flushes: bool = False  # subnormal operands
    signs_matter: bool = False  # terms of mixed sign do not add exactly, even small integers


@dataclass(frozen=True)
class Tolerance:
    target: Target | None = None
    saturates_fp8: bool = False
    truncates_f16: bool = False  # narrowing may round towards zero
    xf32: bool = False
    signed_zeros: bool = False  # a zero's sign is compared, so one that the source leaves open must show as open
    own_flags: bool = True  # the source's fast-math flags count
    fast_math: frozenset[str] = frozenset()  # flags that count on every operation
    drops_nan: bool = False  # `maximumf` may be `maxnumf`, and so on
    flushes: bool = False  # subnormals of f32 may be taken for zeros
    sample: int | None = None  # each tensor becomes one point of its interval: the middle for 0, else a seeded one

    def cores(self, a: np.dtype[Any], b: np.dtype[Any]) -> Cores:
        """The worst of every instruction that could multiply operands of these types."""
        return _cores(self, FLOAT_NAMES[a], FLOAT_NAMES[b], max(a.itemsize, b.itemsize))


@cache
def _cores(tolerance: Tolerance, a: str, b: str, size: int) -> Cores:
    rules = [
        each.arithmetic
        for each in (instructions_of(tolerance.target) if tolerance.target else ())
        if {a, b} <= {each.a, each.b, *each.formats}
        or (size <= 2 and each.a in ("f16", "bf16"))  # narrower operands may be widened to suit
        or (tolerance.xf32 and each.a == "xf32")
    ]
    rules = [rule for rule in rules if rule.model != "fma"]
    # Each product of a group is cut below the largest; merging groups and adding the accumulator cut a few times more.
    losses = [rule.group * 2.0**-rule.fraction_bits + (2 * rule.step // rule.group + 2) * _F32_UNIT for rule in rules]
    cut = tolerance.xf32 and size == 4
    return Cores(
        loss=max(losses, default=0.0) + 2 * _XF32_LOSS * cut,
        fraction_bits=10 if cut else min((rule.fraction_bits for rule in rules), default=53),
        flushes=tolerance.flushes
        or any(rule.model == "pairwise" or (rule.model == "rdna3" and "bf16" in (a, b)) for rule in rules),
        signs_matter=any(rule.model == "rdna3" for rule in rules),
    )
