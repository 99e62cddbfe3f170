"""expand-math: leaves only the functions that the backend knows, so that no device library has to be linked."""

import math
from collections.abc import Callable

from simgpu.ir.core import Op, Value
from simgpu.lowering.builder import Builder
from simgpu.lowering.formulas import Term, formula
from simgpu.lowering.intrinsics import elementary
from simgpu.lowering.rewriter import Pattern, rewrite
from simgpu.numerics.dtypes import FLOAT_DTYPES, finfo
from simgpu.program.types import F32, F64


def expand_math(module: Op) -> None:
    rewrite(module, PATTERNS)


def _in_f64(function: Callable[..., Term]) -> Pattern:
    return formula(lambda x, *others: function(*(each.to(F64) for each in (x, *others))).to(x.element))


def _native_in_f32(function: Callable[[Term], Term]) -> Pattern:
    def pattern(op: Op, build: Builder) -> Value | None:
        x = Term(build, op.operands[0])
        if x.element == F32:
            return None
        return (function(x) if x.element == F64 else x.to(F32).op(op.name).to(x.element)).value

    return pattern


def _reciprocal_root(x: Term) -> Term:
    return (1 / x.to(F64 if x.element == F64 else F32).op("math.sqrt")).to(x.element)


def _integer_power(base: Term, exponent: Term) -> Term:
    """By squaring. To a negative power, only 1 and -1 give anything but 0."""
    result, square = base.like(1), base
    for bit in range(base.width - 1):
        result = (exponent & 1 << bit).equals(0).choose(result, result * square)
        square = square * square
    return ((exponent < 0) & ~abs(base).equals(1)).choose(0, result)


def _is_normal(x: Term) -> Term:
    return (abs(x) < math.inf) & ~(abs(x) < float(finfo(FLOAT_DTYPES[str(x.element)]).smallest_normal))


PATTERNS: dict[str, Pattern] = {
    **{f"math.{name}": _native_in_f32(getattr(elementary, name)) for name in ("exp", "exp2", "log", "log2", "log10")},
    **{
        f"math.{name}": _in_f64(getattr(elementary, name))
        for name in (
            "expm1", "log1p", "cbrt", "powf", "erf", "erfc", "sinh", "cosh", "tanh", "asinh", "acosh", "atanh",
            "sin", "cos", "tan", "asin", "acos", "atan", "atan2",
        )
    },
    "math.fpowi": _in_f64(elementary.powf),
    "math.sincos": formula(lambda x: [each.to(x.element) for each in elementary.sin_and_cos(x.to(F64))]),
    "math.rsqrt": formula(_reciprocal_root),
    "math.ipowi": formula(_integer_power),
    "math.absi": formula(abs),
    "math.clampf": formula(lambda x, least, most: x.minimum(most).maximum(least)),
    "math.isnan": formula(lambda x: x.is_nan),
    "math.isinf": formula(lambda x: abs(x).equals(math.inf)),
    "math.isfinite": formula(lambda x: abs(x) < math.inf),
    "math.isnormal": formula(_is_normal),
}  # fmt: skip
