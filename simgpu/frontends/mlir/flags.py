"""What an operation's attributes promise and allow: overflow flags, fast-math flags and alignment."""

from simgpu.ir.core import Op
from simgpu.program.poison import Flag

_OVERFLOW_FLAGS = {"nsw": Flag.NSW, "nuw": Flag.NUW}
_UNIT_FLAGS = {
    "isExact": Flag.EXACT,
    "isDisjoint": Flag.DISJOINT,
    "nonNeg": Flag.NNEG,
    "simgpu.samesign": Flag.SAMESIGN,
}


def is_set(op: Op, flag: str) -> bool:
    """For a unit or boolean attribute."""
    return bool(op.attributes.get(flag))


def flags_of(op: Op) -> Flag:
    """What an operation promises. That its operands are in range, all do."""
    flags = Flag.IN_RANGE
    for word in op.flags("overflowFlags"):
        flags |= _OVERFLOW_FLAGS.get(word, Flag.NONE)
    for name in _UNIT_FLAGS.keys() & op.attributes.keys():
        flags |= _UNIT_FLAGS[name] if is_set(op, name) else Flag.NONE
    return flags


def fast_math(op: Op, *flags: str) -> bool:
    """Whether any of these flags is set."""
    return "fastmath" in op.attributes and not {"fast", *flags}.isdisjoint(op.flags("fastmath"))


def fast_math_flags(op: Op) -> Flag:
    if "fastmath" not in op.attributes:
        return Flag.NONE
    return (Flag.NNAN if fast_math(op, "nnan") else Flag.NONE) | (Flag.NINF if fast_math(op, "ninf") else Flag.NONE)


def alignment_of(op: Op) -> int:
    return int(op.attributes.get("alignment", 1))
