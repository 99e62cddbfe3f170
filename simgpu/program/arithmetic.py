"""What each elementwise opcode gives, as a function of arrays. Making that function verifies the step's types."""

from collections.abc import Sequence
from functools import partial
from typing import Any

import numpy as np

from simgpu.errors import InputError
from simgpu.numerics import arithmetic, division, exponents, functions, integers, transcendentals
from simgpu.numerics.convert import convert, to_integer, widen
from simgpu.numerics.dtypes import Array, bits_of, integer_dtype
from simgpu.numerics.formats import FORMATS, Format
from simgpu.numerics.integers import signed, unsigned, wrap
from simgpu.numerics.rounding import Rounding
from simgpu.program.floats import IEEE, FloatMode, choosing, flushed, saturating, unquieted
from simgpu.program.opcodes import Compute, Opcode
from simgpu.program.ssa import Value
from simgpu.program.types import F32, IndexType, IntegerType, Type, dtype_of, element_of

MAX_WIDTH = 64

# The function, and whether it reads its operands as signed.
_INTEGER: dict[Opcode, tuple[Compute, bool]] = {
    Opcode.ADD: (np.add, False),
    Opcode.SUB: (np.subtract, False),
    Opcode.MUL: (np.multiply, False),
    Opcode.AND: (np.bitwise_and, False),
    Opcode.OR: (np.bitwise_or, False),
    Opcode.XOR: (np.bitwise_xor, False),
    Opcode.UMIN: (np.minimum, False),
    Opcode.UMAX: (np.maximum, False),
    Opcode.SMIN: (np.minimum, True),
    Opcode.SMAX: (np.maximum, True),
    Opcode.UDIV: (np.floor_divide, False),
    Opcode.UREM: (np.remainder, False),
    Opcode.SDIV: (integers.divide_toward_zero, True),
    Opcode.SREM: (np.fmod, True),
    Opcode.FLOOR_DIV: (np.floor_divide, True),
    Opcode.FLOOR_MOD: (np.mod, True),
    Opcode.CEIL_UDIV: (integers.divide_upward, False),
    Opcode.CEIL_SDIV: (integers.divide_upward, True),
    Opcode.SHL: (np.left_shift, False),
    Opcode.LSHR: (np.right_shift, False),
    Opcode.ASHR: (np.right_shift, True),
}
_ORDERS = {"lt": np.less, "le": np.less_equal, "gt": np.greater, "ge": np.greater_equal}
INTEGER_COMPARISONS: dict[str, Compute] = {"eq": np.equal, "ne": np.not_equal} | {
    sign + order: holds for sign in "su" for order, holds in _ORDERS.items()
}

# The function, and how many operands it takes.
_ROUNDED: dict[Opcode, tuple[Compute, int]] = {
    Opcode.FADD: (arithmetic.add, 2),
    Opcode.FSUB: (arithmetic.subtract, 2),
    Opcode.FMUL: (arithmetic.multiply, 2),
    Opcode.FDIV: (arithmetic.divide, 2),
    Opcode.FMA: (arithmetic.fma, 3),
}
_FLOAT: dict[Opcode, tuple[Compute, int]] = _ROUNDED | {
    Opcode.FREM: (arithmetic.remainder, 2),
    Opcode.FMAXIMUM: (arithmetic.maximum, 2),
    Opcode.FMINIMUM: (arithmetic.minimum, 2),
    Opcode.FMAXNUM: (arithmetic.maximum_number, 2),
    Opcode.FMINNUM: (arithmetic.minimum_number, 2),
    Opcode.FNEG: (arithmetic.negate, 1),
    Opcode.FABS: (arithmetic.absolute, 1),
    Opcode.COPYSIGN: (arithmetic.copy_sign, 2),
    Opcode.FSQRT: (arithmetic.sqrt, 1),
}
_TO_WHOLE: dict[Rounding, Compute] = {
    Rounding.NEAREST_EVEN: np.rint,
    Rounding.DOWNWARD: np.floor,
    Rounding.UPWARD: np.ceil,
    Rounding.TOWARD_ZERO: np.trunc,
    Rounding.NEAREST_AWAY: arithmetic.round_half_away,
}
_DIVISION: dict[Opcode, Compute] = {
    Opcode.DIV_SCALE: division.prescale,
    Opcode.DIV_FMAS: division.fma_and_postscale,
    Opcode.DIV_FIXUP: division.fix_up,
}
_COUNTS: dict[Opcode, Compute] = {
    Opcode.CTPOP: lambda values, width: wrap(np.bitwise_count(values), width),
    Opcode.CTLZ: integers.count_leading_zeros,
    Opcode.CTTZ: integers.count_trailing_zeros,
}
FLOAT_COMPARISONS: dict[str, Compute] = {
    "false": lambda a, b: np.zeros_like(a == b),
    "oeq": np.equal,
    "ogt": np.greater,
    "oge": np.greater_equal,
    "olt": np.less,
    "ole": np.less_equal,
    "one": lambda a, b: (a < b) | (a > b),
    "ord": lambda a, b: (a == a) & (b == b),
    "ueq": lambda a, b: ~((a < b) | (a > b)),
    "ugt": lambda a, b: ~(a <= b),
    "uge": lambda a, b: ~(a < b),
    "ult": lambda a, b: ~(a >= b),
    "ule": lambda a, b: ~(a > b),
    "une": np.not_equal,
    "uno": lambda a, b: (a != a) | (b != b),
    "true": lambda a, b: np.ones_like(a == b),
}

ROUNDED = frozenset(_ROUNDED)
APPROXIMATIONS = frozenset({Opcode.FUNCTION, Opcode.TRANSCENDENTAL, Opcode.EXPANSION})
SHIFTS = frozenset({Opcode.SHL, Opcode.LSHR, Opcode.ASHR})


def function_of(
    opcode: Opcode, operands: Sequence[Value], type: Type, immediate: Any = None, mode: FloatMode = IEEE
) -> Compute:
    if opcode in _INTEGER:
        return _integer(opcode, operands, type)
    if opcode in _FLOAT:
        function, count = _FLOAT[opcode]
        _expect(operands, count)
        float_format(*(operand.type for operand in operands), type)
        if opcode in _ROUNDED and mode.rounding is not Rounding.NEAREST_EVEN:
            function = partial(arithmetic.rounded, function, mode.rounding)
    else:
        function = _other(opcode, operands, type, immediate, mode.rounding)
    if mode == IEEE:
        return function
    if opcode in (Opcode.FMINNUM, Opcode.FMAXNUM) and any(mode.nans):
        function = choosing(function, mode.nans)
    elif mode.nans.stay_signalling:
        function = unquieted(function)
    if mode.saturating:
        function = saturating(function, has_pole=opcode is Opcode.FDIV)
    return flushed(function, mode.flushing, is_product=opcode in (Opcode.FMUL, Opcode.FMA))


def integer_width(*types: Type) -> int:
    """The width of the elements of these types, which must be integers of one width."""
    widths = {each.width if isinstance(each, IntegerType | IndexType) else 0 for each in map(element_of, types)}
    width = widths.pop()
    if widths or not width:
        raise InputError(f"it needs integers of one width, not {' and '.join(dict.fromkeys(map(str, types)))}")
    if width > MAX_WIDTH:
        raise InputError(f"arithmetic on integers of more than {MAX_WIDTH} bits is not modelled")
    return width


def float_format(*types: Type) -> Format:
    """The format of the elements of these types, which must be floats of one type."""
    dtype = dtype_of(types[0])
    if dtype not in FORMATS or any(dtype_of(type) != dtype for type in types[1:]):
        wanted = "floats of one type" if len(types) > 1 else "a float type"
        raise InputError(f"it needs {wanted}, not {' and '.join(dict.fromkeys(map(str, types)))}")
    return FORMATS[dtype]


def is_signed(opcode: Opcode) -> bool:
    return _INTEGER[opcode][1]


def on_integers(opcode: Opcode, width: int) -> Compute:
    """For shifts, only of amounts below the width."""
    return wrapping(*_INTEGER[opcode], width)


def wrapping(function: Compute, is_signed: bool, width: int) -> Compute:
    """`function` of operands read as signed or unsigned, modulo 2^width."""
    if is_signed:
        return lambda *operands: wrap(function(*[signed(operand, width) for operand in operands]), width)
    if width == 8 * integer_dtype(width).itemsize:
        return function
    return lambda *operands: wrap(function(*map(unsigned, operands)), width)


def _expect(operands: Sequence[Value], count: int) -> None:
    if len(operands) != count:
        raise InputError(f"it takes {count} operand{'s' * (count != 1)}, not {len(operands)}")


def _integer(opcode: Opcode, operands: Sequence[Value], type: Type) -> Compute:
    _expect(operands, 2)
    left, right = operands
    width = integer_width(left.type) if left.type is right.type is type else integer_width(left.type, right.type, type)
    plain = on_integers(opcode, width)
    if opcode in SHIFTS and (right.constant is None or (right.constant >= width).any()):
        low_bits = (1 << (width - 1).bit_length()) - 1
        return lambda value, amount: plain(value, unsigned(amount) & low_bits)
    if opcode is Opcode.UREM and width > 1:
        # NumPy divides by one number several times faster than it takes a remainder.
        return lambda a, b: a - a // b * b if b.size == 1 and b.item() else plain(a, b)
    return plain


def _other(opcode: Opcode, operands: Sequence[Value], type: Type, immediate: Any, rounding: Rounding) -> Compute:
    match opcode, [operand.type for operand in operands]:
        case Opcode.CALL | Opcode.EXPANSION, _:
            return immediate
        case Opcode.ICMP, [a, b]:
            width, holds = integer_width(a, b), INTEGER_COMPARISONS[immediate]
            return (lambda a, b: holds(signed(a, width), signed(b, width))) if immediate[0] == "s" else holds
        case Opcode.ZEXT | Opcode.SEXT | Opcode.TRUNC, [source]:
            old, new = integer_width(source), integer_width(type)
            if opcode is Opcode.SEXT:
                return lambda values: wrap(signed(values, old), new)
            return lambda values: wrap(unsigned(values), new)
        case Opcode.BOTH, [_, _]:
            return np.logical_and
        case Opcode.UMULH | Opcode.SMULH, [a, b]:
            return partial(integers.multiply_high, width=integer_width(a, b, type), is_signed=opcode is Opcode.SMULH)
        case Opcode.UBFE | Opcode.SBFE, [source, offset, length]:
            integer_width(offset, length)
            return partial(integers.bit_field, width=integer_width(source, type), is_signed=opcode is Opcode.SBFE)
        case Opcode.BFI, [old_bits, new_bits, mask]:
            integer_width(old_bits, new_bits, mask)
            return lambda old, new, mask: old & ~mask | new & mask
        case Opcode.CTPOP | Opcode.CTLZ | Opcode.CTTZ, [source]:
            return partial(_COUNTS[opcode], width=integer_width(source, type))
        case Opcode.FROUND, [source]:
            float_format(source, type)
            return partial(arithmetic.apply, _TO_WHOLE[immediate])
        case Opcode.FUNCTION, sources:
            _expect(operands, 2 if immediate in ("pow", "powr", "atan2") else 1)
            float_format(*sources, type)
            return partial(functions.evaluate, immediate)
        case Opcode.TRANSCENDENTAL, [source]:
            float_format(source, type)
            return partial(transcendentals.evaluate, immediate)
        case Opcode.FCMP, [a, b]:
            float_format(a, b)
            holds = FLOAT_COMPARISONS[immediate]
            return lambda a, b: holds(widen(a), widen(b))
        case Opcode.FCONVERT, [source]:
            is_narrow, dtype = float_format(source).dtype.itemsize < 4, float_format(type).dtype
            if is_narrow and element_of(type) == F32:
                return widen
            return lambda values: convert(values, dtype, rounding, bool(immediate))
        case Opcode.SITOF | Opcode.UITOF, [source]:
            width, dtype = integer_width(source), float_format(type).dtype
            return lambda values: convert(signed(values, width) if opcode is Opcode.SITOF else values, dtype, rounding)
        case Opcode.FTOSI | Opcode.FTOUI, [source]:
            float_format(source)
            return partial(to_integer, width=integer_width(type), signed=opcode is Opcode.FTOSI)
        case Opcode.LDEXP, [source, power]:
            float_format(source, type)
            width = integer_width(power)
            return lambda values, powers: exponents.scale(values, signed(powers, width), rounding)
        case Opcode.FCLASS, [source, mask]:
            float_format(source)
            integer_width(mask)
            return exponents.is_of_class
        case Opcode.DIV_FLAG, [_, _]:
            return division.needs_postscale
        case Opcode.DIV_SCALE | Opcode.DIV_FMAS | Opcode.DIV_FIXUP, _:
            return partial(_DIVISION[opcode], rounding=rounding)
        case (Opcode.FREEZE, [_]) | (Opcode.KEEP, [_, _]):
            return lambda values, *_: values
        case Opcode.EXCHANGE, [_, _]:
            return lambda _, new: new
        case Opcode.COMPARE_EXCHANGE, [_, _, _]:
            return _compare_exchange
    raise InputError(f"it cannot take {len(operands)} operand{'s' * (len(operands) != 1)}")


def _compare_exchange(old: Array, new: Array, expected: Array) -> Array:
    return np.where(bits_of(old) == bits_of(expected), new, old)
