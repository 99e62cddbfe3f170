"""The closed set of things that a pure step can compute. `arithmetic` and `moves` say what each one gives."""

from collections.abc import Callable
from enum import Enum, auto
from typing import TypeAlias

from simgpu.numerics.dtypes import Array

Compute: TypeAlias = Callable[..., Array]


class Opcode(Enum):
    """A comment names the step's immediate, where it has one."""

    # On integers, modulo 2^width. None is ever undefined by itself: a step's `flags` say when it is.
    ADD = auto()
    SUB = auto()
    MUL = auto()
    UMULH = auto()
    SMULH = auto()
    AND = auto()
    OR = auto()
    XOR = auto()
    UMIN = auto()
    UMAX = auto()
    SMIN = auto()
    SMAX = auto()
    UDIV = auto()
    UREM = auto()
    SDIV = auto()
    SREM = auto()
    FLOOR_DIV = auto()
    FLOOR_MOD = auto()
    CEIL_UDIV = auto()
    CEIL_SDIV = auto()
    SHL = auto()  # the amount wraps, as on the hardware
    LSHR = auto()
    ASHR = auto()
    UBFE = auto()  # a bit field: value, offset, length
    SBFE = auto()
    ICMP = auto()  # the comparison, by LLVM's name
    ZEXT = auto()
    SEXT = auto()
    TRUNC = auto()
    BOTH = auto()  # `and` of two masks, where a false one hides the other's poison

    # On floats, under the step's `mode`.
    FADD = auto()
    FSUB = auto()
    FMUL = auto()
    FDIV = auto()
    FMA = auto()
    FREM = auto()
    FMAXIMUM = auto()
    FMINIMUM = auto()
    FMAXNUM = auto()
    FMINNUM = auto()
    FNEG = auto()
    FABS = auto()
    COPYSIGN = auto()
    FCMP = auto()  # the comparison, by LLVM's name
    FCONVERT = auto()
    SITOF = auto()
    UITOF = auto()
    FTOSI = auto()
    FTOUI = auto()

    FREEZE = auto()  # whatever bits the operand has become a defined value

    # What only atomics do to memory, which is their first operand.
    KEEP = auto()
    EXCHANGE = auto()
    COMPARE_EXCHANGE = auto()  # old, new, expected

    # Moves.
    COPY = auto()
    RESHAPE = auto()
    BROADCAST = auto()
    TRANSPOSE = auto()  # the order of the axes
    EXTRACT = auto()  # an index or a slice for each leading axis
    INSERT = auto()  # likewise; part, whole
    CONCATENATE = auto()  # scalars and 1-D vectors, end to end
    SELECT = auto()  # chosen, otherwise, a mask over the leading axes

    BITCAST = auto()
    CONTRACT = auto()  # a function of the accumulator and two factors, which sums their products
    MATRIX = auto()  # the function that multiplies

    CALL = auto()  # a function of arrays, for what is too rare to have an opcode
