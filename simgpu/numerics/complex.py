"""Functions of complex numbers, by name, from the real ones. Each is good to a few ulps of its result's size."""

from collections.abc import Callable
from functools import partial

import numpy as np

from simgpu.numerics import elementary
from simgpu.numerics.dtypes import Array
from simgpu.numerics.functions import of_doubles
from simgpu.numerics.pairs import Pair, high, scaled, square_root

_exp, _expm1, _sin, _cos, _sinh, _cosh, _atan2 = (
    partial(of_doubles, name) for name in ("exp", "expm1", "sin", "cos", "sinh", "cosh", "atan2")
)


def _joined(real: Array, imaginary: Array) -> Array:
    return np.stack(np.broadcast_arrays(real, imaginary), axis=-1).view(np.complex128)[..., 0]


def _times(large: Array, small: Array) -> Array:
    """A zero stays one, even if the other factor has overflowed."""
    return np.where(small == 0, np.sign(large), large) * small


def _normalised(real: Array | Pair, imaginary: Array) -> tuple[Pair, Pair, Array]:
    """Scaled so that their squares are in range, and the power of two that was taken out."""
    powers = np.frexp(np.maximum(np.abs(high(real)), np.abs(imaginary)))[1]
    return scaled(real if isinstance(real, Pair) else Pair(real), -powers), scaled(Pair(imaginary), -powers), powers


def _size(z: Array) -> Array:
    x, y, powers = _normalised(z.real, z.imag)
    return np.ldexp(high(square_root(x * x + y * y)), powers)


def _divide(z: Array, w: Array) -> Array:
    (a, b, above), (c, d, below) = _normalised(z.real, z.imag), _normalised(w.real, w.imag)
    return _joined(*(np.ldexp(high(part / (c * c + d * d)), above - below) for part in (a * c + b * d, b * c - a * d)))


def _logarithm(real: Pair, imaginary: Array) -> Array:
    x, y, powers = _normalised(real, imaginary)
    size = elementary.log(x * x + y * y) / 2 + elementary.log(Pair(2.0)) * powers
    return _joined(np.where((x.high == 0) & (y.high == 0), -np.inf, high(size)), _atan2(imaginary, real.high))


def _log1p(z: Array) -> Array:
    x, y, far = Pair(z.real), Pair(z.imag), _logarithm(Pair(z.real) + 1, z.imag)
    near = high(elementary.log1p(x * (2 + x) + y * y)) / 2
    return _joined(np.where(_size(z) < 0.5, near, far.real), far.imag)


def _exponential(z: Array) -> Array:
    return _joined(_times(_exp(z.real), _cos(z.imag)), _times(_exp(z.real), _sin(z.imag)))


def _exponential_less_one(z: Array) -> Array:
    return _joined(_expm1(z.real) * _cos(z.imag) - 2 * np.square(_sin(z.imag / 2)), _exponential(z).imag)


def _power(z: Array, w: Array) -> Array:
    log = _logarithm(Pair(z.real), z.imag)
    return _exponential(_joined(w.real * log.real - w.imag * log.imag, w.real * log.imag + w.imag * log.real))


def _root(z: Array) -> Array:
    x, y, powers = _normalised(np.abs(z.real), z.imag)
    larger = np.ldexp(high(square_root(scaled(x + square_root(x * x + y * y), powers % 2 - 1))), powers >> 1)
    smaller, is_left = np.abs(z.imag) / (2 * larger), z.real < 0
    return _joined(np.where(is_left, smaller, larger), np.copysign(np.where(is_left, larger, smaller), z.imag))


def _tanh(x: Array, y: Array) -> tuple[Array, Array]:
    x = np.clip(x, -350, 350)  # the real part is 1 long before
    below = np.square(_sinh(x)) + np.square(_cos(y))
    return _sinh(x) * _cosh(x) / below, _sin(y) * _cos(y) / below


# Ours, and NumPy's for where an operand is zero or is not finite. C fixes the result there.
FUNCTIONS: dict[str, tuple[Callable[..., Array], Callable[..., Array]]] = {
    "abs": (_size, np.abs),
    "angle": (lambda z: _atan2(z.imag, z.real), np.angle),
    "sign": (lambda z: _joined(z.real / _size(z), z.imag / _size(z)), np.sign),
    "div": (_divide, np.divide),
    "exp": (_exponential, np.exp),
    "expm1": (_exponential_less_one, np.expm1),
    "log": (lambda z: _logarithm(Pair(z.real), z.imag), np.log),
    "log1p": (_log1p, np.log1p),
    "pow": (_power, np.power),
    "sqrt": (_root, np.sqrt),
    "rsqrt": (lambda z: _divide(np.ones_like(z), _root(z)), lambda z: 1 / np.sqrt(z)),
    "sin": (lambda z: _joined(_times(_cosh(z.imag), _sin(z.real)), _times(_sinh(z.imag), _cos(z.real))), np.sin),
    "cos": (lambda z: _joined(_times(_cosh(z.imag), _cos(z.real)), -_times(_sinh(z.imag), _sin(z.real))), np.cos),
    "tan": (lambda z: _joined(*reversed(_tanh(z.imag, z.real))), np.tan),
    "tanh": (lambda z: _joined(*_tanh(z.real, z.imag)), np.tanh),
}


@np.errstate(all="ignore")
def evaluate(name: str, *operands: Array) -> Array:
    """In complex128, or in float64 if the result is real."""
    (ordinary, special), wide = FUNCTIONS[name], np.broadcast_arrays(*operands)
    flat = [operand.astype(np.complex128).ravel() for operand in wide]
    is_ordinary = np.all([np.isfinite(operand) & (operand != 0) for operand in flat], axis=0)
    result = ordinary(*(np.where(is_ordinary, operand, 1) for operand in flat))
    return np.where(is_ordinary, result, special(*flat)).reshape(wide[0].shape)
