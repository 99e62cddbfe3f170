"""What LLVM's AMDGPU backend builds around the transcendental instructions, operation for operation.

`flushes` is whether the function flushes f32 subnormals. If it keeps them, small values are scaled into range first.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from simgpu.machine.transcendentals import coefficients
from simgpu.numerics import arithmetic
from simgpu.numerics.arithmetic import apply, fma, multiply
from simgpu.numerics.datapaths import Table, power_of_two
from simgpu.numerics.dtypes import Array
from simgpu.numerics.mapping import mapped
from simgpu.numerics.simd import F32, F64, I32, I64, Value, where
from simgpu.numerics.transcendentals import evaluate


def _singles(*codes: int) -> Array:
    """Each has an axis, as `fma` wants."""
    return np.array(codes, np.uint32).view(np.float32)[:, None]


class _Base(NamedTuple):
    """The backend's constants for e or for 10. A logarithm is split into its leading bits and the rest."""

    log2: Array
    range: Array  # of an exponent whose power is neither 0 nor infinite
    log_of_two: Array
    rounded_log_of_two: Array
    log_of_scale: Array
    fast_log2: Array
    fast_scaling: Array  # below the first, the second is added to an exponent, and its power is scaled by the third


_BASES = {
    "e": _Base(
        _singles(0x3FB8AA3B, 0x32A5705F),
        _singles(0xC2CE8ED0, 0x42B17218),
        _singles(0x3F317217, 0x3377D1CF),
        _singles(0x3F317218)[0],
        _singles(0x41B17218)[0],
        _singles(0x3FB8AA3B),
        _singles(0xC2AEAC50, 0x42800000, 0x114B4EA4),
    ),
    "10": _Base(
        _singles(0x40549A78, 0x33979A37),
        _singles(0xC23369F4, 0x421A209B),
        _singles(0x3E9A209A, 0x3284FBCF),
        _singles(0x3E9A209B)[0],
        _singles(0x411A209B)[0],
        _singles(0x3A2784BC, 0x40549000),
        _singles(0xC217B818, 0x42000000, 0x0A4FB11F),
    ),
}
_LEAST_NORMAL, _SCALE = np.float32(2**-126), 32  # a subnormal is multiplied by 2 to this power
_ONE_OVER_TWO_PI = _singles(0x3E22F983)[0]


def formula_of(expansion: Callable[..., Array]) -> tuple[Any, ...] | None:
    """If one formula on the bits of an f32 is all of it: that formula, and its parameters."""
    function, options = getattr(expansion, "func", None), getattr(expansion, "keywords", {})
    if function is exp2:
        return power_of_two if options["flushes"] else _subnormal_power_of_two, coefficients("exp")
    return (_exponential, options["base"], coefficients("exp")) if function is exp and not options["fast"] else None


def exp2(x: Array, flushes: bool) -> Array:
    if flushes or x.itemsize == 2:
        return evaluate("exp2", x)
    return mapped(x, np.float32, _subnormal_power_of_two, coefficients("exp"))


def _subnormal_power_of_two(bits: Value, table: Table) -> Value:
    x = bits.view(F32)
    power = power_of_two(where(x < -126, x + 64, x).bits, table).view(F32)
    return where(x < -126, power * 2.0**-64, power)


def exp(x: Array, base: str, flushes: bool, fast: bool) -> Array:
    constants = _BASES[base]

    def precisely(x: Array) -> Array:
        return mapped(x, np.float32, _exponential, base, coefficients("exp"))

    def quickly(x: Array) -> Array:
        threshold, shift, scale = constants.fast_scaling
        is_small = (x < threshold) & (not flushes)
        first, *others = (evaluate("exp2", np.where(is_small, x + shift, x) * each) for each in constants.fast_log2)
        power = _times(first, others[0], flushes) if others else first
        return np.where(is_small, power * scale, power)

    if x.itemsize == 2:
        return apply(lambda wide: evaluate("exp2", wide * constants.log2[0]), x)
    return apply(quickly if fast else precisely, x)


def _exponential(bits: Value, base: str, table: Table) -> Value:
    """The instruction gets what is left of `x * log2(base)` once a whole number is taken out."""
    x, (leading, rest), (least, most) = bits.view(F32), *(each[:, 0].tolist() for each in _BASES[base][:2])
    product = x * leading
    whole = product.call("rint")
    part = (product - whole) + x.call("fma", rest, x.call("fma", leading, -product))
    power = power_of_two(part.bits, table).view(F32).to(F64) * (whole.to(I32).to(I64) + 1023 << 52).view(F64)
    return where((x >= least) & (x <= most), power.to(F32), where(x < least, 0, x + np.inf))


def log(x: Array, base: str, flushes: bool, fast: bool) -> Array:
    """The base may be "2" as well."""
    if x.itemsize == 2:
        power = evaluate("log", x)
        return power if base == "2" else multiply(power, _BASES[base].rounded_log_of_two.astype(np.float16))

    def compute(x: Array) -> Array:
        is_small = (x < _LEAST_NORMAL) & (not flushes)
        power = evaluate("log", np.where(is_small, x * np.float32(2**_SCALE), x) if is_small.any() else x)
        if base == "2":
            return power - np.float32(_SCALE) * is_small
        constants = _BASES[base]
        if fast:
            return fma(power, constants.rounded_log_of_two, np.where(is_small, -constants.log_of_scale, 0))
        leading, rest = constants.log_of_two
        product = power * leading
        total = product + fma(power, rest, fma(power, leading, -product))
        return np.where(np.isfinite(power), total, power) - constants.log_of_scale * is_small

    return apply(compute, x)


def periodic(x: Array, instruction: str, flushes: bool) -> Array:
    """The instructions take whole turns, so a large angle loses all its precision."""
    return evaluate(instruction, _times(x, _ONE_OVER_TWO_PI, flushes))


def scaled_root(x: Array) -> Array:
    is_small = x < _LEAST_NORMAL
    root = evaluate("sqrt", np.where(is_small, x * np.float32(2**_SCALE), x))
    return np.where(is_small & (root > 0), root * np.float32(2 ** (-_SCALE // 2)), root)


def times_reciprocal(n: Array, d: Array, flushes: bool) -> Array:
    reciprocal = evaluate("rcp", d)
    if d.itemsize < 8:
        return _times(n, arithmetic.flush(reciprocal) if flushes else reciprocal, flushes)
    for _ in range(2):
        reciprocal = fma(fma(-d, reciprocal, np.ones_like(d)), reciprocal, reciprocal)
    quotient = multiply(n, reciprocal)
    return fma(fma(-d, quotient, n), reciprocal, quotient)


def times_scaled_reciprocal(n: Array, d: Array) -> Array:
    return multiply(n, quotient_of_significands(np.ones_like(d), d))


def quotient_of_significands(n: Array, d: Array) -> Array:
    def compute(n: Array, d: Array) -> Any:
        (above, raised), (below, lowered) = np.frexp(n), np.frexp(d)
        return np.ldexp(above * evaluate("rcp", below), raised - lowered)

    return apply(compute, n, d)


def flushed_quotient(n: Array, d: Array) -> Array:
    """A huge divisor is scaled down, or its reciprocal would be flushed."""
    scale = np.where(np.abs(d) > 2.0**96, np.float32(2**-32), np.float32(1))
    return _times(scale, times_reciprocal(n, multiply(d, scale), True), True)


def _times(a: Array, b: Array, flushes: bool) -> Array:
    product = multiply(a, b)
    return arithmetic.flush_product(product, multiply, (a, b), True) if flushes else product
