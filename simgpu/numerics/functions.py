"""The functions that no format gives exactly, by name. Each is computed with bits to spare, and then rounded."""

from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from simgpu.numerics import arithmetic, elementary
from simgpu.numerics.dtypes import Array
from simgpu.numerics.pairs import Pair, Real, high


class _Function(NamedTuple):
    """At zeros, infinities and NaNs, and outside the domain, IEEE 754 fixes the result. So NumPy's serves there."""

    ordinary: Callable[..., Real]
    special: Callable[..., Array]
    domain: Callable[..., Any] = lambda *_: True


def _named(names: str, domain: Callable[..., Any] = lambda *_: True) -> dict[str, _Function]:
    return {name: _Function(getattr(elementary, name), getattr(np, name), domain) for name in names.split()}


def _power_by_logarithm(base: Array, exponent: Array) -> Array:
    """OpenCL's `powr`, which is a NaN wherever `exp(exponent * log(base))` is."""
    return np.where(np.isnan(exponent * np.log(base)), np.nan, np.float_power(np.abs(base), exponent))


def _limits_of_erf(x: Array) -> Array:
    return np.where(x == 0, x, np.sign(x))


_FUNCTIONS = {
    **_named("exp exp2 expm1 cbrt sin cos tan sinh cosh tanh atan atan2 asinh"),
    **_named("log log2 log10", lambda x: x > 0),
    **_named("log1p", lambda x: x > -1),
    **_named("asin acos", lambda x: np.abs(x) <= 1),
    **_named("acosh", lambda x: x > 1),
    **_named("atanh", lambda x: np.abs(x) < 1),
    "rsqrt": _Function(elementary.rsqrt, lambda x: 1 / np.sqrt(x), lambda x: x > 0),
    "erf": _Function(partial(elementary.error_function, complement=False), _limits_of_erf),
    "erfc": _Function(partial(elementary.error_function, complement=True), lambda x: 1 - _limits_of_erf(x)),
    # `np.pow` takes a root if every exponent is 0.5, which is wrong at -inf and -0.
    "pow": _Function(elementary.power, np.float_power, lambda x, y: (x > 0) | (y == np.rint(y))),
    "powr": _Function(elementary.power, _power_by_logarithm, lambda x, y: x > 0),
}


def evaluate(name: str, *operands: Array) -> Array:
    """Of floats of one type."""
    return arithmetic.approximate(partial(of_doubles, name, precise=operands[0].itemsize == 8), *operands)


@np.errstate(all="ignore")
def of_doubles(name: str, *operands: Array, precise: bool = True) -> Array:
    """To within an ulp or, unless it is `precise`, to some 40 bits."""
    function, shape = _FUNCTIONS[name], np.broadcast_shapes(*(operand.shape for operand in operands))
    flat = [np.broadcast_to(operand, shape).ravel() for operand in operands]
    is_ordinary = function.domain(*flat)
    for operand in flat:
        is_ordinary = is_ordinary & np.isfinite(operand) & (operand != 0)
    all_are = is_ordinary.all()
    safe = flat if all_are else [np.where(is_ordinary, operand, 1.0) for operand in flat]
    result = high(function.ordinary(*map(Pair, safe) if precise else safe))
    return (result if all_are else np.where(is_ordinary, result, function.special(*flat))).reshape(shape)
