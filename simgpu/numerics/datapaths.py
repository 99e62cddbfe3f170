"""The fixed-point arithmetic of the transcendental unit, which evaluates a cubic on a segment of its input.

The widths, truncations and rounding constants here have no derivation: they are what reproduces the hardware's bits.
A `table` has a row of coefficients for each segment. The loops take and give the bits of f32, and flush subnormals.
"""

from typing import Any

import numpy as np
from numpy import float32, float64, int64, uint32

from simgpu.numerics.dtypes import Array
from simgpu.numerics.jit import inline, kernel

RCP, RSQ, SQRT = range(3)

_SIGN, _MAGNITUDE, _FRACTION, _QUIET = 1 << 31, (1 << 31) - 1, (1 << 23) - 1, 1 << 22
_LEAST_NORMAL, _ONE, _INFINITY, _INVALID = 1 << 23, 127 << 23, 255 << 23, 0xFFC00000
_OFFSET = (1 << 24) - 1  # the bits of a place within a segment
_EXTRA_BITS = 29  # that the fraction of an f64 has over that of an f32

_EXP_LEAST, _EXP_OVERFLOW, _EXP_UNDERFLOW = 0x33800000, 0x43000000, 0x42FC0000  # 2^-24, 128 and 126
_NEAR_ONE = 1 << 18  # within so many ulps of 1, the logarithm has tables of its own
_ABOVE_ONE, _BELOW_ONE = 33, 36  # their first rows
_SINE_LINEAR = 0x39C00000  # below this many turns, the sine is a product
_TWO_PI = uint32(0x40C90FD5).view(float32)  # six ulps short
_COSINE_FLAT = 46592  # below this many 2^-31 turns, the cosine is 1
_COSINE = 16  # the first row of its table


@inline
def _rounded(value: Any, bits: Any) -> Any:
    """Over 2^bits, to nearest even."""
    return (value + (1 << bits - 1) - 1 + (value >> bits & 1)) >> bits


@inline
def _raised(value: Any, bits: Any) -> Any:
    """Over 2^bits, rounded up."""
    return -(-value >> bits)


@inline
def _product(value: Any) -> Any:
    """A multiplier keeps 24 significant bits of its 47 or 48."""
    return _rounded(value, 23) if value < 1 << 47 else 2 * _rounded(value, 24)


@inline
def _length(value: Any) -> Any:
    return max((float64(value).view(int64) >> 52) - 1022, 0)


@inline
def _nibbles(value: Any, width: Any) -> Any:
    """The leading zeros of a field, in whole fours: small values are normalised that coarsely."""
    return max(width - _length(value), 0) & ~3


@inline
def _cut(value: Any, power: Any) -> Any:
    """The f32 that is `value * 2^power` rounded down, for a positive value."""
    return (float64(value).view(int64) >> _EXTRA_BITS) + (127 - 1023 + power << 23)


@inline
def _cut_upward(value: Any, power: Any) -> Any:
    return _cut(value, power) + (float64(value).view(int64) & (1 << _EXTRA_BITS) - 1 != 0)


@inline
def _fixed(magnitude: Any, bits: Any) -> Any:
    """An f32 with so many bits after the point, rounded down. High bits may be lost."""
    significand, shift = magnitude & _FRACTION | _LEAST_NORMAL, (magnitude >> 23) - 150 + bits
    return significand << min(shift, 39) if shift >= 0 else significand >> min(-shift, 63)


@inline
def _root(function: Any, table: Any, fraction: Any, odd: Any) -> Any:
    """From 29 bits of a fraction and the parity of its exponent: 35 bits of a reciprocal, or 36 of either root."""
    if function == SQRT:
        fraction >>= 1
    segment, offset = fraction >> 24, fraction & _OFFSET
    row = segment + odd * (0 if function == RCP else 32 if function == RSQ else 16)
    c0, c1, c2, c3 = table[row, 0], table[row, 1], table[row, 2], table[row, 3]
    bend = (c2 << (9 if function == RSQ else 8)) - _rounded(c3 * ((offset >> 4) + 1), 12 if function == RCP else 11)
    curve = _product(bend * ((offset >> 7) * (offset >> 7) >> 10))
    slope = c1 * (offset & ~0x30 if function == RSQ and segment == 31 else offset)
    if function == RCP:
        return 512 * c0 - 64 * (_rounded(slope, 21) if slope >= 1 << 44 else slope + 0x17FFFF >> 21) + curve
    if function == RSQ:
        return 1024 * c0 - 128 * (slope + (0x17FFFF if slope >= 1 << 43 else 0x1BFFFF) >> 21) + curve
    return (1 << 35) + 1024 * c0 + 128 * (_rounded(slope, 22) if slope >= 1 << 45 else slope + (1 << 20) >> 22) - curve


@kernel
def unrounded_roots(fractions: Array, odd: Array, function: int, table: Array) -> Array:
    """What the f64 instructions are made of."""
    out = np.empty(fractions.size, int64)
    for i in range(fractions.size):
        out[i] = _root(function, table, fractions[i], odd[i])
    return out


@kernel
def roots(codes: Array, function: int, table: Array) -> Array:
    out = np.empty(codes.size, uint32)
    for i in range(codes.size):
        code = int64(codes[i])
        sign, magnitude, fraction = code & _SIGN, code & _MAGNITUDE, code & _FRACTION
        exponent = (magnitude >> 23) - 127
        if magnitude > _INFINITY:
            out[i] = code | _QUIET
        elif magnitude < _LEAST_NORMAL:
            out[i] = sign if function == SQRT else sign | _INFINITY
        elif sign and function != RCP:
            out[i] = _INVALID
        elif magnitude == _INFINITY:
            out[i] = _INFINITY if function == SQRT else sign
        else:
            root, is_exact = _root(function, table, fraction << 6, exponent & 1), fraction == 0 and not exponent & 1
            if function == RCP:
                result = (125 - exponent << 23) + (_rounded(root, 11) if fraction else 1 << 24)
            elif function == RSQ:
                result = (125 - (exponent >> 1) << 23) + (1 << 24 if is_exact else _rounded(root, 12))
            else:
                result = (126 + (exponent >> 1) << 23) + (1 << 23 if is_exact else _rounded(root, 12))
            out[i] = sign | (result if result >= _LEAST_NORMAL else 0)
    return out


@inline
def power_of_two(table: Any, code: Any) -> Any:
    magnitude = code & _MAGNITUDE
    place = _fixed(magnitude, 29) ^ -(code >> 31)  # a negative one is complemented, not negated
    row, offset = place >> 24 & 31, place & _OFFSET
    slope, coarse = table[row, 1] * offset, offset >> 6
    line = _rounded(slope, 24) if slope >= 1 << 47 else _rounded(slope, 23) >> 1
    curve = _product(_rounded((table[row, 2] << 7) + table[row, 3] * coarse, 7) * (coarse * coarse >> 12))
    result = ((place >> 29) + 126 << 23) + _rounded((table[row, 0] + line << 8) + curve, 13)
    if magnitude > _INFINITY:
        result = code | _QUIET
    elif magnitude < _EXP_LEAST:
        result = _ONE
    elif code > _SIGN | _EXP_UNDERFLOW:
        result = 0
    elif magnitude >= _EXP_OVERFLOW:
        result = _INFINITY
    return result


@kernel
def powers_of_two(codes: Array, table: Array) -> Array:
    out = np.empty(codes.size, uint32)
    for i in range(codes.size):
        out[i] = power_of_two(table, int64(codes[i]))
    return out


@inline
def _logarithm_bend(table: Any, row: Any, distance: Any) -> Any:
    return _rounded((table[row, 2] << 22) - table[row, 3] * distance, 22)


@inline
def _logarithm(table: Any, code: Any) -> Any:
    row, offset = code >> 18 & 31, code & (1 << 18) - 1
    if row == 1 and offset >= 1 << 17:
        row = 32
    curve = _product(_logarithm_bend(table, row, 2 * offset + 1) * (offset * offset >> 12))
    total = ((code >> 23) - 127 << 35) + (table[row, 0] + (table[row, 1] * offset >> 16) << 5) - curve
    return _cut(total, -35) if total > 0 else _SIGN | _cut_upward(-total, -35)


@inline
def _logarithm_above_one(table: Any, ulps: Any) -> Any:
    row, zeros = _ABOVE_ONE + min(ulps >> 16, 2), _nibbles(ulps, 18)
    scaled = ulps << zeros
    curve = _product(_logarithm_bend(table, row, 2 * ulps + 1) * (scaled * ulps >> 12))
    return _cut(table[row, 0] + (table[row, 1] * scaled >> 13 << 2) - curve, -35 - zeros) + 1


@inline
def _logarithm_below_one(table: Any, ulps: Any) -> Any:
    row, zeros = _BELOW_ONE + (ulps >= 1 << 17), _nibbles(ulps, 18)
    line, square = 2 * table[row, 1] * ulps & -1 << max(14 - zeros, 0), ulps * ulps & -1 << max(12 - zeros, 0)
    curve = _raised(_logarithm_bend(table, row, 1 - ulps) * square, 38 - zeros) << 16 - zeros
    return _SIGN | _cut_upward(4 * line + curve - (table[row, 0] << 16), -50)


@kernel
def logarithms(codes: Array, table: Array) -> Array:
    """The table goes on with the rows for just above 1, and then those for just below."""
    out = np.empty(codes.size, uint32)
    for i in range(codes.size):
        code = int64(codes[i])
        if code & _MAGNITUDE > _INFINITY:
            out[i] = code | _QUIET
        elif code & _MAGNITUDE < _LEAST_NORMAL:
            out[i] = _SIGN | _INFINITY
        elif code >= _INFINITY:
            out[i] = _INVALID if code & _SIGN else _INFINITY
        elif code == _ONE:
            out[i] = 0
        elif _ONE < code < _ONE + _NEAR_ONE:
            out[i] = _logarithm_above_one(table, code - _ONE)
        elif _ONE - _NEAR_ONE <= code < _ONE:
            out[i] = _logarithm_below_one(table, _ONE - code)
        else:
            out[i] = _logarithm(table, code)
    return out


@inline
def _coarse(offset: Any, bits: Any) -> Any:
    """Rounded to a multiple of 2^bits, by an adder whose carry stops after 20 places."""
    return min(offset + (1 << bits - 1) >> bits, offset >> bits | 0xFFFFF) << bits


@inline
def _octant(table: Any, angle: Any, mirrored: Any, is_cosine: Any) -> Any:
    """The sine or the cosine of up to an eighth of a turn, in units of 2^-31 turns."""
    if is_cosine and angle - mirrored < _COSINE_FLAT:
        return _ONE
    if angle == 0:
        return 0
    segment = angle - mirrored >> 24
    row, whole = segment + _COSINE * is_cosine, angle - (segment << 24)
    c0, c1, c2, c3 = table[row, 0], table[row, 1], table[row, 2], table[row, 3]
    offset = whole - mirrored
    square = (offset >> 7) * (offset >> 7)
    if is_cosine:
        bend = _rounded(c3 * (_OFFSET - offset & ~63) - (c2 + c3 << 24), 17)
    else:
        bend = _rounded(-c3 * (offset & ~63) - (c2 << 24), 17)
    if is_cosine or segment > 1:
        slope, curve = abs(c1) * _coarse(offset, 4), bend * (square >> 10)
        line = 2 * _rounded(slope, 22) if slope >= 1 << 45 else _rounded(slope, 21)
        drop = max(0, _raised(curve - (1 << 23 if curve >= 1 << 47 else 1 << 22), 29))
        return _cut(8 * c0 + (-line if is_cosine else line) - 2 * drop, -29)
    if segment == 1:
        return _cut((c0 << 8) + (c1 * _coarse(offset, 2) >> 20 << 4) - _rounded(bend * (square >> 10), 23), -34)
    zeros, shift = _nibbles(whole, 24), _nibbles(whole, 25)
    scaled, kept = (whole << shift) - (mirrored & (whole << zeros & 0xFFFFF == 0)), min(zeros, 10)
    drop = _rounded(bend * (square >> 10 - kept), 23 + kept - zeros)
    return _cut((c1 * scaled >> 18 + shift - zeros << 2) - drop, -34 - zeros)


@kernel
def sines(codes: Array, is_cosine: bool, table: Array) -> Array:
    """Of whole turns. These keep subnormals. The table has the sine's rows, and then the cosine's."""
    out = np.empty(codes.size, uint32)
    for i in range(codes.size):
        code = int64(codes[i])
        magnitude = code & _MAGNITUDE
        if magnitude >= _INFINITY:
            out[i] = code | _QUIET if magnitude > _INFINITY else _INVALID
        elif magnitude < _SINE_LINEAR and not is_cosine:
            out[i] = float32(uint32(code).view(float32) * _TWO_PI).view(uint32)
        else:
            place = _fixed(magnitude, 31)
            half, quarter, mirrored, angle = place >> 30 & 1, place >> 29 & 1, place >> 28 & 1, place & (1 << 29) - 1
            result = _octant(table, (1 << 29) - angle if mirrored else angle, mirrored, is_cosine ^ quarter ^ mirrored)
            out[i] = result | (half ^ (quarter if is_cosine else code >> 31)) << 31 if result else 0
    return out
