"""Values with operators, so that a meaning reads like its line in the manual: `a.low(24) * b.low(24) + c`.

A Python integer on either side is a constant of the other's width. Arithmetic wraps, and so does a shift's amount.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, ClassVar, Self, TypeVar

from simgpu.frontends.amdgcn import masks
from simgpu.frontends.amdgcn.instruction import Operand
from simgpu.frontends.amdgcn.lifter import Lifter
from simgpu.program import indices
from simgpu.program.opcodes import Compute, Opcode
from simgpu.program.ssa import Value
from simgpu.program.types import I1, IntegerType, width_of

AnyTerm = TypeVar("AnyTerm", bound="Term")
AnyInteger = TypeVar("AnyInteger", bound="Integer")

# The right operand that leaves the left one as it is.
_NEUTRAL = {Opcode.MUL: 1, Opcode.AND: -1} | dict.fromkeys(
    (Opcode.ADD, Opcode.SUB, Opcode.OR, Opcode.XOR, Opcode.SHL, Opcode.LSHR, Opcode.ASHR), 0
)
_COMMUTATIVE = (Opcode.ADD, Opcode.MUL, Opcode.AND, Opcode.OR, Opcode.XOR)


class Term:
    """A meaning's annotations name subclasses, which say how each operand is read."""

    def __init__(self, build: Lifter, value: Value) -> None:
        self.build = build
        self.value = value

    @classmethod
    def read(cls, build: Lifter, operand: Operand) -> Self:
        """As wide as the operand is. No modifier is applied."""
        return cls(build, build.read(operand, IntegerType(build.width_of(operand))))

    def write(self, operand: Operand) -> None:
        self.build.write(operand, self.value)

    @property
    def width(self) -> int:
        return width_of(self.value.type)

    def like(self, value: Value) -> Self:
        return type(self)(self.build, value)

    def beside(self, other: Term | float) -> Value:
        """The other operand of one of its operators."""
        return other.value if isinstance(other, Term) else self.build.constant(other, self.value.type)

    def __bool__(self) -> bool:
        raise TypeError("a term has no truth until the kernel runs: use `where`")


def _operator(opcode: Opcode, if_signed: Opcode | None = None) -> Callable[[AnyTerm, Any], AnyTerm]:
    def apply(self: AnyTerm, other: Any) -> AnyTerm:
        left, right = self.value, indices.resize(self.build, self.beside(other), self.value.type)
        if left.integer is not None and opcode in _COMMUTATIVE:
            left, right = right, left
        if right.integer is not None and right.integer == _NEUTRAL.get(opcode):
            return self.like(left)
        if right.integer == 0 and opcode in (Opcode.AND, Opcode.MUL):
            return self.like(right)
        if left is right and opcode in (Opcode.XOR, Opcode.SUB):  # clears a register, whatever it held
            return self.like(self.build.constant(0, left.type))
        chosen = if_signed if if_signed and isinstance(self, Signed) else opcode
        return self.like(self.build.elementwise(chosen, left, right))

    return apply


def _reflected(opcode: Opcode, if_signed: Opcode | None = None) -> Callable[[AnyTerm, int], AnyTerm]:
    apply: Callable[[Any, Any], Any] = _operator(opcode, if_signed)
    return lambda self, other: apply(self.like(self.beside(other)), self)


def _comparison(name: str) -> Callable[[Any, Any], Any]:
    def compare(self: Integer, other: Integer | int) -> Bit:
        sign = "" if name in ("eq", "ne") else "s" if self.is_signed else "u"
        if self.value is (right := self.beside(other)):  # known, whatever the register holds
            return Bit(self.build, self.build.constant(int(name in ("eq", "le", "ge")), I1))
        holds = self.build.elementwise(Opcode.ICMP, self.value, right, type=I1, immediate=sign + name)
        return Bit(self.build, holds)

    return compare


class Bit(Term):
    """An i1: SCC, or a lane's bit of a mask. A mask that is written has 0 for the inactive lanes."""

    __and__, __or__, __xor__ = _operator(Opcode.AND), _operator(Opcode.OR), _operator(Opcode.XOR)

    @classmethod
    def read(cls, build: Lifter, operand: Operand) -> Self:
        return cls(build, build.lanes_of(build.read_mask(operand)))

    def write(self, operand: Operand) -> None:
        self.build.write_mask(operand, masks.both(masks.of(self.value), self.build.exec))

    def __invert__(self) -> Self:
        return self ^ 1

    def where(self, then: AnyTerm, otherwise: AnyTerm | float) -> AnyTerm:
        if self.value.integer is not None:
            return then if self.value.integer else then.like(then.beside(otherwise))
        return then.like(indices.select(self.build, self.value, then.value, then.beside(otherwise)))


class Integer(Term):
    """The right operand of an operator is first cut or zero-extended to the width of the left."""

    is_signed: ClassVar[bool]

    __add__ = __radd__ = _operator(Opcode.ADD)
    __mul__ = __rmul__ = _operator(Opcode.MUL)
    __and__ = __rand__ = _operator(Opcode.AND)
    __or__ = __ror__ = _operator(Opcode.OR)
    __xor__ = __rxor__ = _operator(Opcode.XOR)
    __sub__, __rsub__ = _operator(Opcode.SUB), _reflected(Opcode.SUB)
    __lshift__, __rlshift__ = _operator(Opcode.SHL), _reflected(Opcode.SHL)
    __rshift__ = _operator(Opcode.LSHR, Opcode.ASHR)
    __eq__, __ne__ = _comparison("eq"), _comparison("ne")
    __lt__, __le__, __gt__, __ge__ = _comparison("lt"), _comparison("le"), _comparison("gt"), _comparison("ge")
    min, max = _operator(Opcode.UMIN, Opcode.SMIN), _operator(Opcode.UMAX, Opcode.SMAX)
    high_product = _operator(Opcode.UMULH, Opcode.SMULH)

    def __invert__(self) -> Self:
        return self ^ -1

    def __neg__(self) -> Self:
        return 0 - self

    @property
    def signed(self) -> Signed:
        return Signed(self.build, self.value)

    @property
    def unsigned(self) -> Unsigned:
        return Unsigned(self.build, self.value)

    def resized(self, width: int) -> Self:
        """Cut, or extended as its sign says."""
        return self.like(indices.resize(self.build, self.value, IntegerType(width), is_signed=self.is_signed))

    def low(self, bits: int) -> Self:
        """Its low bits, extended to its own width again."""
        spare = self.width - bits
        return self << spare >> spare if self.is_signed else self & (1 << bits) - 1

    def bit(self, position: Integer | int) -> Bit:
        return Bit(self.build, (self >> position).resized(1).value)

    def map(self, function: Compute, *others: Term, width: int | None = None) -> Self:
        """For what has no opcode: a function of arrays of unsigned integers."""
        operands = (self.value, *(other.value for other in others))
        return self.like(self.build.elementwise(function, *operands, type=IntegerType(width or self.width)))


class Unsigned(Integer):
    is_signed = False


class Signed(Integer):
    is_signed = True


def add_with_carry(a: Unsigned, b: Unsigned, carry: Bit | None = None) -> tuple[Unsigned, Bit]:
    """It stays in the operands' own width, so that the high word of a pointer is still seen to be one."""
    total = a + b
    if carry is None:
        return total, total < b
    return total + carry, (total < b) | (carry & (total == -1))


def subtract_with_borrow(a: Unsigned, b: Unsigned, borrow: Bit | None = None) -> tuple[Unsigned, Bit]:
    if borrow is None:
        return a - b, a < b
    return a - b - borrow, (a < b) | (borrow & (a == b))
