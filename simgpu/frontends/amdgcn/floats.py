"""Floats with operators, as `terms` has integers. Each operation rounds and flushes as MODE says."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, Self

from simgpu.frontends.amdgcn.instruction import Operand
from simgpu.frontends.amdgcn.lifter import Lifter
from simgpu.frontends.amdgcn.terms import AnyTerm, Bit, Integer, Signed, Term
from simgpu.hardware import floats
from simgpu.hardware.mode import float_mode
from simgpu.numerics.rounding import Rounding
from simgpu.program.builder import How
from simgpu.program.floats import FloatMode, Flushing
from simgpu.program.opcodes import Opcode
from simgpu.program.types import FLOAT_WIDTHS, FloatType, IntegerType, Type


def element_type(operand: Operand) -> Type:
    """Of one half, if the operand is packed."""
    name = operand.type.removeprefix("pk_")
    return FloatType(name) if name in FLOAT_WIDTHS else IntegerType(int(name[1:]))


def _operator(opcode: Opcode) -> Callable[[Float, Float | float], Float]:
    return lambda self, other: self.apply(opcode, other)


def _choice(opcode: Opcode) -> Callable[[Float, Float | float], Float]:
    return lambda self, other: self.apply(opcode, other, flushing=self.flushing_operands)


def _comparison(name: str) -> Callable[[Any, Any], Any]:
    return lambda self, other: self.compare(name, other)


class Float(Term):
    """A Python number on the right is a constant of the same type."""

    __add__, __sub__, __mul__ = _operator(Opcode.FADD), _operator(Opcode.FSUB), _operator(Opcode.FMUL)
    __eq__, __lt__, __le__, __gt__, __ge__ = map(_comparison, ("oeq", "olt", "ole", "ogt", "oge"))
    min, max = _choice(Opcode.FMINNUM), _choice(Opcode.FMAXNUM)  # a quiet NaN loses
    minimum, maximum = _choice(Opcode.FMINIMUM), _choice(Opcode.FMAXIMUM)  # a NaN wins

    @classmethod
    def read(cls, build: Lifter, operand: Operand) -> Self:
        return cls(build, build.read(operand, element_type(operand)))

    @classmethod
    def of(cls, integer: Integer, type: Type) -> Self:
        """Rounded."""
        build, opcode = integer.build, Opcode.SITOF if integer.is_signed else Opcode.UITOF
        return cls(build, build.elementwise(opcode, integer.value, type=type, mode=float_mode(build, type, type)))

    def __neg__(self) -> Self:
        return self.like(self.build.elementwise(Opcode.FNEG, self.value))

    def __abs__(self) -> Self:
        return self.like(self.build.elementwise(Opcode.FABS, self.value))

    @property
    def mode(self) -> FloatMode:
        return float_mode(self.build, self.value.type, self.value.type)

    @property
    def flushing_operands(self) -> Flushing:
        """For what only passes an operand on."""
        return Flushing(operands=self.mode.flushing.operands)

    @property
    def is_nan(self) -> Bit:
        return self.compare("uno", self)

    def constant(self, number: float) -> Self:
        return self.like(self.beside(number))

    def apply(
        self, how: How, *others: Term | float, type: Type | None = None, immediate: Any = None, **settings: Any
    ) -> Self:
        """`settings` replace those of the `FloatMode` that MODE gives."""
        build, operands = self.build, (self.value, *map(self.beside, others))
        mode = float_mode(build, self.value.type, type or self.value.type)._replace(**settings)
        return self.like(build.elementwise(how, *operands, type=type, immediate=immediate, mode=mode))

    def compare(self, comparison: str, other: Float | float) -> Bit:
        """By LLVM's name for the comparison."""
        return Bit(self.build, floats.compare(self.build, comparison, self.value, self.beside(other)))

    def fma(self, factor: Float, addend: Float) -> Self:
        return self.apply(Opcode.FMA, factor, addend)

    def scaled(self, power: Signed) -> Self:
        return self.apply(Opcode.LDEXP, power)

    def whole(self, rounding: Rounding) -> Self:
        return self.apply(Opcode.FROUND, immediate=rounding)

    def canonical(self) -> Self:
        """As arithmetic would read it."""
        return self.apply(Opcode.FMUL, 1.0, flushing=self.flushing_operands)

    def converted(self, type: Type, **settings: Any) -> Self:
        """Narrowing quiets a NaN in any mode."""
        if isinstance(type, FloatType) and type.width < self.width:
            settings["nans"] = FloatMode().nans
        return self.apply(Opcode.FCONVERT, type=type, **settings)

    def truncated(self, kind: type[AnyTerm], width: int) -> AnyTerm:
        """As a `Signed` or an `Unsigned`. What is out of range saturates, and a NaN gives 0."""
        opcode = Opcode.FTOSI if kind is Signed else Opcode.FTOUI
        return kind(self.build, self.build.elementwise(opcode, self.value, type=IntegerType(width)))
