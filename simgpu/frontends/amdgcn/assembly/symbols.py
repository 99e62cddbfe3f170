"""Symbols, and the values of expressions. Arithmetic is LLVM's: on 64 bits, signed, and a true comparison is -1."""

import operator
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import NamedTuple

from simgpu.errors import InputError
from simgpu.frontends.amdgcn.assembly.sections import Place

MAX_DEPTH = 200  # of an expression, with the symbols that it waits for

Value = int | Place
Function = Callable[..., int]


@dataclass(eq=False)
class Symbol:
    """One definition of a name. A use ahead of every definition gets the first."""

    name: str
    value: "Expression | None" = None
    is_label: bool = False


class Pending(NamedTuple):
    """An operation whose operands are not all known yet."""

    function: Function
    operands: tuple["Expression", ...]


Expression = Value | Symbol | Pending


def _quotient(a: int, b: int) -> int:
    if not b:
        raise InputError("an expression divides by zero")
    return abs(a) // abs(b) * (-1 if (a < 0) != (b < 0) else 1)


def _comparison(test: Callable[[int, int], bool]) -> Function:
    return lambda a, b: -test(a, b)


# The loosest first. Unlike in C, `1 << 2 + 3` is 7, and `1 + 2 & 2` is 3.
_LEVELS: tuple[dict[str, Function], ...] = (
    {"||": lambda a, b: int(bool(a or b))},
    {"&&": lambda a, b: int(bool(a and b))},
    {
        sign: _comparison(getattr(operator, name))
        for sign, name in {"==": "eq", "!=": "ne", "<>": "ne", "<": "lt", "<=": "le", ">": "gt", ">=": "ge"}.items()
    },
    {"+": operator.add, "-": operator.sub},
    {"|": operator.or_, "^": operator.xor, "&": operator.and_, "!": lambda a, b: a | ~b},
    {
        "*": operator.mul,
        "/": _quotient,
        "%": lambda a, b: a - b * _quotient(a, b),
        "<<": lambda a, b: a << b % 64,
        ">>": lambda a, b: a % 2**64 >> b % 64,
    },
)
BINARY = {sign: (level, function) for level, signs in enumerate(_LEVELS) for sign, function in signs.items()}
UNARY: dict[str, Function] = {"-": operator.neg, "+": operator.pos, "~": operator.invert, "!": lambda a: int(not a)}


def signed(value: int) -> int:
    return (value + 2**63) % 2**64 - 2**63


def applied(function: Function, *operands: Expression) -> Expression:
    """Folded, if it can be."""
    match operands:
        case _ if all(isinstance(operand, int) for operand in operands):
            return signed(function(*operands))
        case (Place() as place, int(distance)) if function in (operator.add, operator.sub):
            return Place(place.section, signed(function(place.offset, distance)))
        case (int(distance), Place() as place) if function is operator.add:
            return Place(place.section, signed(place.offset + distance))
        case (Place() as end, Place() as start) if function is operator.sub and end.section is start.section:
            return signed(end.offset - start.offset)
    return Pending(function, operands)


def evaluated(expression: Expression, depth: int = 0) -> Value:
    if isinstance(expression, Value):
        return expression
    if depth > MAX_DEPTH:
        raise InputError(f"an expression depends on itself, or is more than {MAX_DEPTH} deep")
    if isinstance(expression, Symbol):
        if expression.value is None:
            raise InputError(f"{expression.name[:200]} is not defined")
        value = expression.value = evaluated(expression.value, depth + 1)
        return value
    operands = [evaluated(operand, depth + 1) for operand in expression.operands]
    result = applied(expression.function, *operands)
    if isinstance(result, Value):
        return result
    if expression.function is operator.sub and all(isinstance(operand, Place) for operand in operands):
        return address_of(operands[0]) - address_of(operands[1])
    raise InputError("an address can only be moved by a number, or subtracted from another")


def address_of(value: Value) -> int:
    return value.address if isinstance(value, Place) else value


def absolute(expression: Expression) -> int:
    value = evaluated(expression)
    if isinstance(value, Place):
        raise InputError("expected a number, not an address")
    return value


class Symbols:
    def __init__(self, functions: Mapping[str, Function], here: Callable[[], Place] | None = None) -> None:
        self.functions = functions
        self.named: dict[str, Symbol] = {}
        self.uses = 0  # text that adds none means the same wherever it stands
        self._here = here
        self._ahead: dict[str, Symbol] = {}  # the next label of each number, as in `1f`

    def use(self, name: str) -> Expression:
        self.uses += 1
        if name == "." and self._here:
            return self._here()
        if name[:-1].isdigit() and name[-1] == "f":
            return self._ahead.setdefault(name[:-1], Symbol(f"the label {name}"))
        if name not in self.named:
            self.named[name] = Symbol(name)
        symbol = self.named[name]
        return symbol.value if isinstance(symbol.value, Value) else symbol

    def is_defined(self, name: str) -> bool:
        return name in self.named and self.named[name].value is not None

    def define(self, name: str, value: Expression, *, is_label: bool = False) -> None:
        if name.isdigit():
            self._ahead.pop(name, Symbol(name)).value = value
            self.named[f"{name}b"] = Symbol(name, value)
        elif name in self.named and (symbol := self.named[name]).value is None:
            symbol.value, symbol.is_label = value, is_label
        elif name in self.named and (is_label or self.named[name].is_label):
            raise InputError(f"{name[:200]} is already defined")
        else:
            self.named[name] = Symbol(name, value, is_label)
