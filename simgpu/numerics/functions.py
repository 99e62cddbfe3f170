"""The functions that no format gives exactly, by name. Each takes wide floats: see `arithmetic.approximate`."""

from collections.abc import Callable
from functools import partial

import numpy as np

from simgpu.numerics.arithmetic import error_function
from simgpu.numerics.dtypes import Array

_AS_IN_NUMPY = (
    "exp exp2 expm1 log log2 log10 log1p sqrt cbrt sin cos tan sinh cosh tanh asin acos atan atan2 asinh acosh atanh"
)


def _sine_of_turns(turns: Array, ahead: float) -> Array:
    """The hardware's angles are in whole turns. Folding them into a quarter first keeps the zeros exact."""
    angle = turns - np.rint(turns) + ahead
    return np.sin(2 * np.pi * np.where(np.abs(angle) > 0.25, np.copysign(0.5, angle) - angle, angle))


def _power_by_logarithm(base: Array, exponent: Array) -> Array:
    """OpenCL's `powr`, which is a NaN wherever `exp(exponent * log(base))` is."""
    return np.where(np.isnan(exponent * np.log(base)), np.nan, np.power(np.abs(base), exponent))


FUNCTIONS: dict[str, Callable[..., Array]] = {name: getattr(np, name) for name in _AS_IN_NUMPY.split()} | {
    "rcp": np.reciprocal,
    "rsqrt": lambda values: 1 / np.sqrt(values),
    "erf": error_function,
    "erfc": partial(error_function, complement=True),
    "pow": np.float_power,  # `np.pow` takes a root if every exponent is 0.5, which is wrong at -inf and -0
    "powr": _power_by_logarithm,
    "sin_turns": partial(_sine_of_turns, ahead=0.0),
    "cos_turns": partial(_sine_of_turns, ahead=0.25),
}
