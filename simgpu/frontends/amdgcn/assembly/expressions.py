"""Reads expressions."""

import re
import struct
from typing import NamedTuple

from simgpu.errors import InputError
from simgpu.frontends.amdgcn.assembly.sections import Place
from simgpu.frontends.amdgcn.assembly.symbols import (
    BINARY,
    UNARY,
    Expression,
    Symbol,
    Symbols,
    absolute,
    applied,
    signed,
)
from simgpu.frontends.amdgcn.assembly.tokens import (
    Tokens,
    float_of,
    integer_of,
    is_float,
    is_name,
    is_string,
    unescaped,
)

MAX_NESTING = 64  # of parentheses and signs

_is_numbered_label = re.compile(r"[0-9]+[bf]").fullmatch


class Relocation(NamedTuple):
    """What follows a symbol, as in `table@rel32@lo+4`. It applies to the whole expression."""

    symbol: Expression
    is_relative: bool  # to the address of the bytes that hold it
    shift: int
    to_slot: bool  # not to the symbol, but to a slot that holds its address


_RELOCATIONS = {
    **dict.fromkeys(("rel32", "rel32@lo", "rel64"), (True, 0, False)),
    **dict.fromkeys(("abs32@lo", "abs64"), (False, 0, False)),
    **dict.fromkeys(("gotpcrel", "gotpcrel32@lo"), (True, 0, True)),
    "rel32@hi": (True, 32, False),
    "abs32@hi": (False, 32, False),
    "gotpcrel32@hi": (True, 32, True),
}


class Reference(NamedTuple):
    """An expression that may have to wait until the file is laid out."""

    expression: Expression
    relocation: Relocation | None = None


class Reader(Tokens):
    def __init__(self, text: str, symbols: Symbols) -> None:
        super().__init__(text)
        self.symbols = symbols
        self.saw_label = False
        self._relocation: Relocation | None = None

    def integer(self) -> int:
        """An expression whose value is known here."""
        return absolute(self.expression())

    def bounded(self, what: str, low: int, high: int) -> int:
        value = self.integer()
        if not low <= value <= high:
            raise InputError(f"{what} must be from {low} to {high}, not {value}")
        return value

    def expression(self) -> Expression:
        expression, relocation = self.reference()
        if relocation:
            raise InputError("a relocation can only be an instruction's operand, or data")
        return expression

    def reference(self, *, one_term: bool = False) -> Reference:
        self._relocation, self.saw_label = None, False
        expression = self._term(0) if one_term else self._binary(0, 0)
        return Reference(expression, self._relocation)

    def _binary(self, loosest: int, depth: int) -> Expression:
        left = self._term(depth)
        while self.next in BINARY and BINARY[self.next][0] >= loosest:
            level, function = BINARY[self.take()]
            left = applied(function, left, self._binary(level + 1, depth + 1))
        return left

    def _term(self, depth: int) -> Expression:
        if depth > MAX_NESTING:
            raise InputError(f"an expression is nested more than {MAX_NESTING} deep, which is the limit")
        token = self.next
        if is_float(token):  # it stands for its bits as an f64
            return struct.unpack("<q", struct.pack("<d", float_of(self.take())))[0]
        if _is_numbered_label(token):
            return self._symbol(self.take())
        if token[:1].isdigit():
            return signed(integer_of(self.take()))
        if token in UNARY:
            return applied(UNARY[self.take()], self._term(depth + 1))
        if self.accept("("):
            inner = self._binary(0, depth + 1)
            self.expect(")")
            return inner
        if len(token) > 2 and token[0] == "'":
            return unescaped(self.take()[1:-1])[0]
        if not is_name(token) and not is_string(token):
            raise self.unexpected("a number or a symbol")
        return self._call(depth) if self.after_next == "(" else self._symbol(self.name())

    def _symbol(self, name: str) -> Expression:
        value, words = self.symbols.use(name), []
        self.saw_label |= isinstance(value, Place)
        while self.accept("@"):
            words.append(self.take().lower())
        if words:
            if "@".join(words) not in _RELOCATIONS or self._relocation:
                raise InputError(f"the relocation @{'@'.join(words)[:40]} is not read here")
            self._relocation = Relocation(value, *_RELOCATIONS["@".join(words)])
        return value

    def _call(self, depth: int) -> Expression:
        """A function that is not known is refused only if its value is needed."""
        name, _, arguments = self.take(), self.take(), [self._binary(0, depth + 1)]
        while self.accept(","):
            arguments.append(self._binary(0, depth + 1))
        self.expect(")")
        if name not in self.symbols.functions:
            return Symbol(f"{name}(...)")
        return applied(self.symbols.functions[name], *arguments)
