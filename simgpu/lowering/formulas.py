"""Arithmetic written as formulas. Integers count as signed, and a Python number takes the other side's type."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from typing import TypeAlias

from simgpu.ir.core import Op, Value
from simgpu.lowering.builder import Builder
from simgpu.lowering.rewriter import Pattern
from simgpu.program.types import F32, FloatType, IntegerType, Type, element_of, width_of, with_element

Operand: TypeAlias = "Term | float"


def _operator(on_floats: str, on_integers: str, *, swapped: bool = False) -> Callable[[Term, Operand], Term]:
    def apply(self: Term, other: Operand) -> Term:
        left, right = (self.like(other), self) if swapped else (self, other)
        return left.op(f"arith.{on_floats if self.is_float else on_integers}", right)

    return apply


def _comparison(on_floats: str, on_integers: str) -> Callable[[Term, Operand], Term]:
    return lambda self, other: self.compare(on_floats if self.is_float else on_integers, other)


@dataclass(frozen=True, eq=False)
class Term:
    """A scalar or a vector, with the builder that takes whatever is computed from it."""

    build: Builder
    value: Value

    __add__ = __radd__ = _operator("addf", "addi")
    __mul__ = __rmul__ = _operator("mulf", "muli")
    __sub__, __rsub__ = _operator("subf", "subi"), _operator("subf", "subi", swapped=True)
    __truediv__, __rtruediv__ = _operator("divf", "divsi"), _operator("divf", "divsi", swapped=True)
    __and__, __or__, __xor__ = _operator("", "andi"), _operator("", "ori"), _operator("", "xori")
    __lshift__, __rshift__ = _operator("", "shli"), _operator("", "shrsi")
    __lt__, __gt__, equals = _comparison("olt", "slt"), _comparison("ogt", "sgt"), _comparison("oeq", "eq")
    minimum, maximum = _operator("minimumf", "minsi"), _operator("maximumf", "maxsi")

    def __neg__(self) -> Term:
        return self.op("arith.negf") if self.is_float else 0 - self

    def __abs__(self) -> Term:
        return self.op("math.absf") if self.is_float else self.maximum(-self)

    def __invert__(self) -> Term:
        return self ^ -1

    @property
    def element(self) -> Type:
        return element_of(self.value.type)

    @property
    def is_float(self) -> bool:
        return isinstance(self.element, FloatType)

    def like(self, other: Operand) -> Term:
        return other if isinstance(other, Term) else Term(self.build, self.build.constant(other, self.value.type))

    def op(self, name: str, *others: Operand) -> Term:
        """An operation whose operands and result all have this type."""
        operands = [self.value, *(self.like(other).value for other in others)]
        return Term(self.build, self.build.value(name, operands, self.value.type))

    def compare(self, predicate: str, other: Operand) -> Term:
        return Term(self.build, self.build.compare(predicate, self.value, self.like(other).value))

    def choose(self, chosen: Operand, otherwise: Operand) -> Term:
        """Where this is true, and where it is false."""
        typed = chosen if isinstance(chosen, Term) else self.like(otherwise)
        return Term(self.build, self.build.select(self.value, typed.like(chosen).value, typed.like(otherwise).value))

    def cast(self, name: str, element: Type) -> Term:
        return Term(self.build, self.build.cast(f"arith.{name}", self.value, with_element(self.value.type, element)))

    def to(self, element: Type) -> Term:
        """The nearest value of another type; from a float to an integer, the nearest towards zero."""
        if self.is_float != isinstance(element, FloatType):
            return self.cast("fptosi" if self.is_float else "sitofp", element)
        if self.is_float and self.element != element and self.width == width_of(element):
            return self.to(F32).to(element)
        return Term(self.build, self.build.resize(self.value, element, signed=not self.is_float))

    @property
    def width(self) -> int:
        return width_of(self.element)

    @property
    def bits(self) -> Term:
        return self.cast("bitcast", IntegerType(self.width))

    @property
    def is_nan(self) -> Term:
        return self.compare("uno", self)

    def with_sign_of(self, other: Term) -> Term:
        return self.op("math.copysign", other)


def formula(compute: Callable[..., Term | list[Term]]) -> Pattern:
    """The pattern that replaces an operation with a formula of its operands."""

    def pattern(op: Op, build: Builder) -> list[Value]:
        results = compute(*(Term(build, operand) for operand in op.operands))
        return [term.value for term in (results if isinstance(results, list) else [results])]

    return pattern
