"""What `v_rcp`, `v_rsq`, `v_sqrt`, `v_exp`, `v_log`, `v_sin` and `v_cos` give. The rounding mode has no effect."""

from collections.abc import Callable
from functools import cache, partial
from typing import Any

import numpy as np

from simgpu.machine.transcendentals import coefficients
from simgpu.numerics import arithmetic, datapaths, elementary, functions
from simgpu.numerics.dtypes import Array, bits_of
from simgpu.numerics.loops import flat
from simgpu.numerics.mapping import mapped

INSTRUCTIONS = ("rcp", "rsq", "sqrt", "exp2", "log", "sin", "cos")
ROOTS = {"rcp": datapaths.RCP, "rsq": datapaths.RSQ, "sqrt": datapaths.SQRT}  # which f64 has too

_FRACTION = (1 << 52) - 1
_TRUE: dict[str, Callable[[Array], Array]] = {
    "rcp": np.reciprocal,
    "rsq": lambda values: 1 / np.sqrt(values),
    "sqrt": np.sqrt,
    "exp2": partial(functions.of_doubles, "exp2", precise=False),
    "log": partial(functions.of_doubles, "log2", precise=False),
    "sin": partial(elementary.sin_of_turns, quarters_ahead=0),
    "cos": partial(elementary.sin_of_turns, quarters_ahead=1),
}


def evaluate(instruction: str, values: Array) -> Array:
    """In f16 the result is correctly rounded. In f32, all but the sine and cosine flush subnormals."""
    if values.itemsize == 2:
        return _of_halves(instruction).take(bits_of(values))
    if values.itemsize == 8:
        return _of_doubles(instruction, flat(values)).reshape(values.shape)
    return mapped(values, np.float32, *of_singles(instruction))


@cache
def _of_halves(instruction: str) -> Array:
    """By the operand's bits."""
    return arithmetic.approximate(_TRUE[instruction], np.arange(1 << 16, dtype=np.uint16).view(np.float16))


def of_singles(instruction: str) -> tuple[Any, ...]:
    """The formula of `datapaths`, and its parameters."""
    if instruction in ROOTS:
        return datapaths.root, ROOTS[instruction], coefficients(instruction)
    if instruction == "exp2":
        return datapaths.power_of_two, coefficients("exp")
    if instruction == "log":
        return datapaths.logarithm, coefficients("log", "log_above_one", "log_below_one")
    return datapaths.sine, instruction == "cos", coefficients("sin", "cos")


@np.errstate(all="ignore")
def _of_doubles(instruction: str, values: Array) -> Array:
    """The f32 datapath, not rounded but nudged up. So only some 25 bits are good."""
    is_ordinary = np.isfinite(values) & (values != 0 if instruction == "rcp" else values > 0)
    significands, exponents = np.frexp(np.where(is_ordinary, values, 1))
    fractions, exponents = significands.view(np.int64) & _FRACTION, exponents.astype(np.int64) - 1
    leading = fractions >> 23
    places = (leading | (exponents & 1) << 29).astype(np.int32)
    roots = mapped(places, np.int64, datapaths.unrounded_root, ROOTS[instruction], coefficients(instruction))
    if instruction == "sqrt":
        result = np.ldexp((roots + 512 * (leading >> 25 != 15)).astype(np.float64), (exponents >> 1) - 35)
    else:
        is_root = instruction == "rsq"
        power = -(exponents >> is_root)
        result = np.ldexp((roots + (256 << is_root) * (leading >> 24 != 0)).astype(np.float64), power - 35 - is_root)
        exact = np.ldexp(1.0, power)
        beside = np.where((fractions == 0) | np.isinf(exact), exact, np.nextafter(exact, 0))
        result = np.where((leading == 0) & (exponents & is_root == 0), beside, result)
        if not is_root:
            result = np.where(fractions == _FRACTION, np.nextafter(np.ldexp(0.5, power), np.inf), result)
    special = arithmetic.approximate(_TRUE[instruction], values)
    return np.where(is_ordinary, np.copysign(result, values), special)
