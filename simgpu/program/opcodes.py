"""The closed set of things that a pure step computes. `arithmetic`, `moves` and `reductions` say what each gives."""

from collections.abc import Callable
from enum import Enum, auto
from typing import TypeAlias

from simgpu.numerics.dtypes import Array

Compute: TypeAlias = Callable[..., Array]


class Opcode(Enum):
    """A comment names the step's immediate, where it has one."""

    __hash__ = object.__hash__  # Enum's own is written in Python, and each step that is built looks its opcode up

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
    BFI = auto()  # old, new, and a mask of the bits that are new
    CTPOP = auto()
    CTLZ = auto()
    CTTZ = auto()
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
    FSQRT = auto()
    FROUND = auto()  # to a whole number; the `Rounding`
    FUNCTION = auto()  # its name in `numerics.functions`
    TRANSCENDENTAL = auto()  # the instruction, by its name in `numerics.transcendentals`
    EXPANSION = auto()  # what a backend builds around one; a function of `numerics.expansions`
    FCMP = auto()  # the comparison, by LLVM's name
    FCONVERT = auto()  # whether a finite value stops at the largest
    SITOF = auto()
    UITOF = auto()
    FTOSI = auto()
    FTOUI = auto()
    LDEXP = auto()  # times 2 to a signed integer
    FCLASS = auto()  # whether an integer has the bit for the float's class
    DIV_SCALE = auto()  # the hardware's steps of a division: see `numerics.division`
    DIV_FLAG = auto()
    DIV_FMAS = auto()
    DIV_FIXUP = auto()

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
    CONCATENATE = auto()  # the elements of the operands, laid flat and end to end
    SHUFFLE = auto()  # the place of each element among those
    EXTRACT_AT = auto()  # a vector, and an index along its first axis, which wraps
    INSERT_AT = auto()  # part, whole, index
    SELECT = auto()  # chosen, otherwise, a mask over the leading axes

    # Moves across lanes. The last operand is the execution mask.
    READ_LANE = auto()  # a value, perhaps another for when its lane is negative or inactive, and that lane
    FIRST_LANE = auto()
    TRANSPOSE_LANES = auto()  # how many lanes make a group
    LANE_BITS = auto()  # an i1 in some lanes, as a vector; the first of them. It has no mask

    # Reductions. Those that take a `Combiner` have it as their immediate.
    FOLD = auto()  # a start, a vector whose last axis is taken in order, and perhaps a mask
    CONTRACT = auto()  # likewise, of the products of two vectors
    REDUCE_LANES = auto()  # a balanced tree, nearest lanes first; lanes that the second operand masks off count as zero
    BALLOT = auto()  # an i1, and the execution mask
    ANY_LANE = auto()  # an i1
    HIGHEST_SENDER = auto()  # the lane that each sends to, and the execution mask. It is -1 where none sends

    BITCAST = auto()
    MATRIX = auto()  # the function that multiplies

    CALL = auto()  # a function of arrays, for what is too rare to have an opcode
