"""The fixed-point arithmetic of the transcendental unit, which evaluates a cubic on a segment of its input.

The widths, truncations and rounding constants here have no derivation: they are what reproduces the hardware's bits.
A `table` has a row of coefficients for each segment. The public formulas take and give the bits of f32, as i32, and
flush subnormals. The others work in i64.
"""

from collections.abc import Sequence
from typing import TypeAlias

from simgpu.numerics.simd import F32, F64, I32, I64, Value, maximum, minimum, rarely, rows_at, where

Table: TypeAlias = Sequence[Sequence[int]]

RCP, RSQ, SQRT = range(3)

_SIGN, _MAGNITUDE, _FRACTION, _QUIET = 1 << 31, (1 << 31) - 1, (1 << 23) - 1, 1 << 22
_LEAST_NORMAL, _ONE, _INFINITY, _INVALID = 1 << 23, 127 << 23, 255 << 23, 0xFFC00000
_OFFSET = (1 << 24) - 1  # the bits of a place within a segment
_EXTRA_BITS = 29  # that the fraction of an f64 has over that of an f32

_EXP_LEAST, _EXP_OVERFLOW, _EXP_UNDERFLOW = 0x33800000, 0x43000000, 0x42FC0000  # 2^-24, 128 and 126
_NEAR_ONE = 1 << 18  # within so many ulps of 1, the logarithm has tables of its own
_ABOVE_ONE, _BELOW_ONE = 33, 36  # their first rows
_SINE_LINEAR = 0x39C00000  # below this many turns, the sine is a product
_TWO_PI = 0x40C90FD5  # six ulps short
_COSINE_FLAT = 46592  # below this many 2^-31 turns, the cosine is 1
_COSINE = 16  # the first row of its table


def _row(table: Table, row: Value) -> list[Value]:
    """The masks change nothing, but let LLVM choose narrower multiplications and plainer shifts."""
    columns = zip(rows_at(table, row), map(min, zip(*table)), map(max, zip(*table)))
    return [
        each.to(I64) if low < 0 else each.unsigned_to(I64) & (1 << high.bit_length()) - 1 for each, low, high in columns
    ]


def _rounded(value: Value, bits: Value | int) -> Value:
    """Over 2^bits, to nearest even."""
    return (value + ((1 << bits - 1) - 1) + (value >> bits & 1)) >> bits


def _raised(value: Value, bits: Value) -> Value:
    """Over 2^bits, rounded up."""
    return -(-value >> bits)


def _product(value: Value) -> Value:
    """A multiplier keeps 24 significant bits of its 47 or 48."""
    return where(value < 1 << 47, _rounded(value, 23), 2 * _rounded(value, 24))


def _nibbles(value: Value, width: int) -> Value:
    """The leading zeros of a field, in whole fours: small values are normalised that coarsely."""
    length = maximum((value.to(F64).bits >> 52) - 1022, 0)
    return maximum(width - length, 0) & ~3


def _cut(value: Value, power: Value | int) -> Value:
    """The f32 that is `value * 2^power` rounded down, for a positive value."""
    return (value.to(F64).bits >> _EXTRA_BITS) + (127 - 1023 + power << 23)


def _cut_upward(value: Value, power: int) -> Value:
    return _cut(value, power) + _one_if((value.to(F64).bits & (1 << _EXTRA_BITS) - 1).differs(0))


def _one_if(truth: Value) -> Value:
    return truth.unsigned_to(I64)


def _fixed(magnitude: Value, bits: int) -> Value:
    """An f32 with so many bits after the point, rounded down. High bits may be lost."""
    significand, shift = (magnitude & _FRACTION | _LEAST_NORMAL).unsigned_to(I64), (magnitude >> 23) - 150 + bits
    up, down = (minimum(maximum(each, 0), most).unsigned_to(I64) for each, most in ((shift, 39), (-shift, 63)))
    return (significand << up).shifted_down(down)


def unrounded_root(place: Value, function: int, table: Table) -> Value:
    """From 29 bits of a fraction, below the parity of its exponent: 35 bits of a reciprocal, or 36 of either root."""
    fraction, odd = (place & (1 << 29) - 1) >> int(function == SQRT), place >> 29 & 1
    segment, offset = fraction >> 24, (fraction & _OFFSET).unsigned_to(I64)
    c0, c1, c2, c3 = _row(table, segment + odd * {RCP: 0, RSQ: 32, SQRT: 16}[function])
    bend = (c2 << (9 if function == RSQ else 8)) - _rounded(c3 * ((offset >> 4) + 1), 12 if function == RCP else 11)
    curve = _product((bend & (1 << 25) - 1) * ((offset >> 7) * (offset >> 7) >> 10))
    slope = c1 * (where(segment.equals(31), offset & ~0x30, offset) if function == RSQ else offset)
    if function == RCP:
        return 512 * c0 - 64 * where(slope >= 1 << 44, _rounded(slope, 21), slope + 0x17FFFF >> 21) + curve
    if function == RSQ:
        return 1024 * c0 - 128 * (slope + where(slope >= 1 << 43, 0x17FFFF, slope.like(0x1BFFFF)) >> 21) + curve
    return (1 << 35) + 1024 * c0 + 128 * where(slope >= 1 << 45, _rounded(slope, 22), slope + (1 << 20) >> 22) - curve


def root(code: Value, function: int, table: Table) -> Value:
    sign, magnitude, fraction = code & _SIGN, code & _MAGNITUDE, code & _FRACTION
    exponent = (magnitude >> 23) - 127
    place = (exponent & 1) << 29 | fraction << 6
    significand = _rounded(unrounded_root(place, function, table), 11 if function == RCP else 12).to(I32)
    if function == RCP:
        result = (125 - exponent << 23) + where(fraction.equals(0), 1 << 24, significand)
    elif function == RSQ:
        result = (125 - (exponent >> 1) << 23) + where(place.equals(0), 1 << 24, significand)
    else:
        result = (126 + (exponent >> 1) << 23) + where(place.equals(0), 1 << 23, significand)
    result = sign | where(result >= _LEAST_NORMAL, result, 0)
    result = where(magnitude.equals(_INFINITY), _INFINITY if function == SQRT else sign, result)
    if function != RCP:
        result = where(code < 0, _INVALID, result)
    result = where(magnitude < _LEAST_NORMAL, sign if function == SQRT else sign | _INFINITY, result)
    return where(magnitude > _INFINITY, code | _QUIET, result)


def power_of_two(code: Value, table: Table) -> Value:
    magnitude = code & _MAGNITUDE
    place = _fixed(magnitude, 29) ^ (code >> 31).to(I64)  # a negative one is complemented, not negated
    (c0, c1, c2, c3), offset = _row(table, place.to(I32) >> 24 & 31), place & _OFFSET
    slope, coarse = c1 * offset, offset >> 6
    line = where(slope >= 1 << 47, _rounded(slope, 24), _rounded(slope, 23) >> 1)
    curve = _product(_rounded((c2 << 7) + c3 * coarse, 7) * (coarse * coarse >> 12))
    result = (place.shifted_down(29).to(I32) + 126 << 23) + _rounded((c0 + line << 8) + curve, 13).to(I32)
    result = where(magnitude >= _EXP_OVERFLOW, _INFINITY, result)
    result = where(code.compare("ugt", _SIGN | _EXP_UNDERFLOW), 0, result)
    return where(magnitude > _INFINITY, code | _QUIET, where(magnitude < _EXP_LEAST, _ONE, result))


def _logarithm_bend(c2: Value, c3: Value, distance: Value) -> Value:
    return _rounded((c2 << 22) - c3 * distance, 22)


def _logarithm(table: Table, code: Value) -> Value:
    row, offset = code >> 18 & 31, code & (1 << 18) - 1
    c0, c1, c2, c3 = _row(table, where(row.equals(1) & (offset >= 1 << 17), 32, row))
    curve = _product(_logarithm_bend(c2, c3, 2 * offset + 1) * (offset * offset >> 12))
    total = ((code >> 23) - 127 << 35) + (c0 + (c1 * offset >> 16) << 5) - curve
    return where(total > 0, _cut(total, -35), _SIGN | _cut_upward(-total, -35))


def _logarithm_above_one(table: Table, ulps: Value) -> Value:
    (c0, c1, c2, c3), zeros = _row(table, _ABOVE_ONE + minimum(ulps >> 16, 2)), _nibbles(ulps, 18)
    scaled = ulps << zeros
    curve = _product(_logarithm_bend(c2, c3, 2 * ulps + 1) * (scaled * ulps >> 12))
    return _cut(c0 + (c1 * scaled >> 13 << 2) - curve, -35 - zeros) + 1


def _logarithm_below_one(table: Table, ulps: Value) -> Value:
    (c0, c1, c2, c3), zeros = _row(table, _BELOW_ONE + _one_if(ulps >= 1 << 17)), _nibbles(ulps, 18)
    line, square = 2 * c1 * ulps & -1 << maximum(14 - zeros, 0), ulps * ulps & -1 << maximum(12 - zeros, 0)
    curve = _raised(_logarithm_bend(c2, c3, 1 - ulps) * square, 38 - zeros) << 16 - zeros
    return _SIGN | _cut_upward(4 * line + curve - (c0 << 16), -50)


def logarithm(code: Value, table: Table) -> Value:
    """The table goes on with the rows for just above 1, and then those for just below."""
    magnitude, wide = code & _MAGNITUDE, code.unsigned_to(I64)
    far = _logarithm(table, wide).to(I32)
    is_near = (code - (_ONE - _NEAR_ONE)).below(2 * _NEAR_ONE)

    def near() -> Value:
        above, below = _logarithm_above_one(table, wide - _ONE), _logarithm_below_one(table, _ONE - wide)
        return where(is_near, where(code > _ONE, above, where(code < _ONE, below, 0)).to(I32), far)

    result = where(code < 0, _INVALID, where(code.equals(_INFINITY), _INFINITY, rarely(is_near.any(), near, far)))
    return where(magnitude > _INFINITY, code | _QUIET, where(magnitude < _LEAST_NORMAL, _SIGN | _INFINITY, result))


def _coarse(offset: Value, bits: int) -> Value:
    """Rounded to a multiple of 2^bits, by an adder whose carry stops after 20 places."""
    return minimum(offset + (1 << bits - 1) >> bits, offset >> bits | 0xFFFFF) << bits


def _octant(table: Table, angle: Value, mirrored: Value, is_cosine: Value) -> Value:
    """The sine or the cosine of up to an eighth of a turn, in units of 2^-31 turns."""
    segment = angle - mirrored >> 24
    (c0, c1, c2, c3), whole = _row(table, where(is_cosine, segment + _COSINE, segment)), angle - (segment << 24)
    offset = whole - mirrored
    square = (offset >> 7) * (offset >> 7)
    bend = _rounded(
        where(is_cosine, c3 * (_OFFSET - offset & ~63) - (c2 + c3 << 24), -c3 * (offset & ~63) - (c2 << 24)), 17
    )

    slope, curve = maximum(c1, -c1) * _coarse(offset, 4), bend * (square >> 10)
    line = where(slope >= 1 << 45, 2 * _rounded(slope, 22), _rounded(slope, 21))
    drop = maximum(_raised(curve - where(curve >= 1 << 47, 1 << 23, curve.like(1 << 22)), curve.like(29)), 0)
    usual = _cut(8 * c0 + where(is_cosine, -line, line) - 2 * drop, -29)

    second = _cut((c0 << 8) + (c1 * _coarse(offset, 2) >> 20 << 4) - _rounded(curve, 23), -34)

    zeros, shift = _nibbles(whole, 24), _nibbles(whole, 25)
    scaled, kept = (whole << shift) - (mirrored & _one_if((whole << zeros & 0xFFFFF).equals(0))), minimum(zeros, 10)
    drop = _rounded(bend * (square >> 10 - kept), 23 + kept - zeros)
    first = _cut((c1 * scaled >> 18 + shift - zeros << 2) - drop, -34 - zeros)

    result = where(is_cosine | (segment > 1), usual, where(segment.equals(1), second, first))
    return where(is_cosine & (angle - mirrored < _COSINE_FLAT), _ONE, where(angle.equals(0), 0, result))


def sine(code: Value, is_cosine: bool, table: Table) -> Value:
    """Of whole turns. It keeps subnormals. The table has the sine's rows, and then the cosine's."""
    magnitude = code & _MAGNITUDE
    place = _fixed(magnitude, 31)
    half, quarter, mirrored, angle = place >> 30 & 1, place >> 29 & 1, place >> 28 & 1, place & (1 << 29) - 1
    angle = where(mirrored.differs(0), (1 << 29) - angle, angle)
    result = _octant(table, angle, mirrored, (quarter ^ mirrored).differs(int(is_cosine))).to(I32)
    sign = (half ^ quarter).to(I32) << 31 if is_cosine else (half.to(I32) << 31 ^ code) & _SIGN
    result = where(result.equals(0), 0, result | sign)
    if not is_cosine:
        result = where(magnitude < _SINE_LINEAR, (code.view(F32) * code.like(_TWO_PI).view(F32)).bits, result)
    return where(magnitude > _INFINITY, code | _QUIET, where(magnitude.equals(_INFINITY), _INVALID, result))
