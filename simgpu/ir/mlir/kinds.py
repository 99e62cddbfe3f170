"""The kinds of attribute that custom forms spell in a short way: `slt` for `2 : i64`, `x` for `#gpu.dim<x>`."""

from __future__ import annotations

import re
from collections.abc import Callable
from dataclasses import dataclass, replace

from simgpu.ir.attributes import UNIT, Attribute, DenseArray, Integer, Opaque, Symbol
from simgpu.ir.mlir.numbers import number
from simgpu.ir.mlir.parser import Parser
from simgpu.ir.mlir.scanner import INTEGER, WORD
from simgpu.ir.mlir.spelling import attribute_text, name_text, quoted, type_text
from simgpu.program.types import I16, I32, I64, INDEX, Type

_WORDS = re.compile(rf"{WORD.pattern}(?:\s*\|\s*{WORD.pattern})*")
_BOOL = re.compile(r"(?:true|false|0|-?1)\b")


@dataclass(frozen=True)
class Kind:
    read: Callable[[Parser], Attribute]
    write: Callable[[Attribute], str]
    normal: Callable[[Attribute], Attribute] = lambda value: value  # today's, from an old or untyped value
    default: Attribute = None  # what the generic form shows when the custom one says nothing
    fits: Callable[[Attribute], bool] = lambda value: True  # whether a normal value is of this kind

    def defaults_to(self, value: Attribute) -> Kind:
        return replace(self, default=self.normal(value))


def _is_integer(value: Attribute) -> bool:
    return isinstance(value, int) and not isinstance(value, bool)


def instance_of(*classes: type) -> Callable[[Attribute], bool]:
    return lambda value: isinstance(value, classes)


def tuple_of(fits: Callable[[Attribute], bool]) -> Callable[[Attribute], bool]:
    return lambda values: isinstance(values, tuple | list) and all(map(fits, values))


def integer(type: Type) -> Kind:
    def read(parser: Parser) -> Attribute:
        found = parser.take(INTEGER, "an integer")
        return parser.within(found.start(), lambda: number(found[0], type))

    def normal(value: Attribute) -> Attribute:
        return Integer(value, type) if _is_integer(value) else value

    return Kind(read, lambda value: f"{value:d}", normal, fits=_is_integer)


def _read_bool(parser: Parser) -> bool:
    return parser.take(_BOOL, "true or false")[0] not in ("false", "0")


def array(element: Type) -> Kind:
    def normal(value: Attribute) -> Attribute:
        value = getattr(value, "elements", value)
        return DenseArray(value, element) if tuple_of(_is_integer)(value) else value

    return Kind(
        lambda parser: parser.bracketed(parser.integer),
        lambda value: f"[{', '.join(f'{entry:d}' for entry in value)}]",
        normal,
        fits=tuple_of(_is_integer),
    )


def _unit(value: Attribute) -> Attribute:
    """Some flags are booleans in the generic form. Here one that is false is absent."""
    return (UNIT if value else None) if isinstance(value, bool) else value


def flag(keyword: str) -> Kind:
    """A unit attribute, spelled as a keyword. It belongs in an optional group."""

    def read(parser: Parser) -> Attribute:
        parser.expect_word(keyword)
        return UNIT

    return Kind(read, lambda _: keyword, _unit)


def numbered(cases: str, type: Type = I64, quotes: bool = False) -> Kind:
    """An enumeration that is held as an integer: the position of its word in `cases`."""
    words = cases.split()

    def read(parser: Parser) -> Attribute:
        start = parser.position
        word = parser.string() if parser.at('"') else parser.word()
        if word not in words:
            raise parser.fail(
                f"expected one of {', '.join(case for case in words if case != '_')}; found {word!r}", start
            )
        return words.index(word)

    def normal(value: Attribute) -> Attribute:
        return integer(type).normal(words.index(value) if value in words else value)

    def fits(value: Attribute) -> bool:
        return isinstance(value, int) and 0 <= value < len(words)

    return Kind(read, lambda value: quoted(words[value]) if quotes else words[value], normal, fits=fits)


def bits(cases: dict[str, int], write: Callable[[list[str]], str], read: Callable[[Parser], str]) -> Kind:
    """A set of flags that is held as an i32. A case that includes another comes before it."""

    def read_bits(parser: Parser) -> Attribute:
        start, value = parser.position, 0
        for word in re.findall(r"\w+", read(parser)):
            if word not in cases:
                raise parser.fail(f"expected some of {', '.join(cases)}; found {word!r}", start)
            value |= cases[word]
        return value

    def write_bits(value: Attribute) -> str:
        words = [word for word, mask in cases.items() if mask == value == 0]
        for word, mask in cases.items():
            if mask and value & mask == mask:
                words.append(word)
                value &= ~mask
        return write(words)

    def normal(value: Attribute) -> Attribute:
        if isinstance(value, Opaque) and set(value.words) <= cases.keys():
            value = sum({cases[word] for word in value.words})
        return INT32.normal(value)

    return Kind(read_bits, write_bits, normal, fits=_is_integer)


def read_words(parser: Parser) -> str:
    """`a`, or `a|b`."""
    return parser.take(_WORDS, "a keyword")[0]


def keyword(name: str, separator: str = "|", cases: str = "") -> Kind:
    """An enumeration or a set of flags that is held as `#name<words>`, and spelled as the bare words.

    `cases` lists the words by number, where older releases wrote the number.
    """
    words = cases.split()

    def read(parser: Parser) -> Attribute:
        if parser.at("#"):
            return parser.attribute()
        if words and INTEGER.match(parser.text, parser.position):
            return parser.integer()
        return Opaque(name, parser.group("<") if parser.at("<") else read_words(parser))

    def normal(value: Attribute) -> Attribute:
        if _is_integer(value) and 0 <= value < len(words):
            value = words[value]
        if isinstance(value, str):
            value = Opaque(name, value)
        return Opaque(name, separator.join(value.words)) if isinstance(value, Opaque) else value

    return Kind(read, lambda value: value.body, normal, fits=instance_of(Opaque))


def angled(name: str, separator: str = ", ") -> Kind:
    """The same, spelled `<words>`."""
    return replace(keyword(name, separator), write=lambda value: f"<{value.body}>")


def stripped(name: str) -> Kind:
    """A dialect's attribute, which may be spelled without its `#name`."""

    def read(parser: Parser) -> Attribute:
        start = parser.position
        return Opaque(name, parser.expanded(parser.group("<"), start)) if parser.at("<") else parser.attribute()

    return Kind(read, lambda value: f"<{value.body}>", fits=instance_of(Opaque))


def list_of(kind: Kind) -> Kind:
    """An array attribute whose elements are spelled in the short way."""
    return Kind(
        lambda parser: tuple(parser.enclosed("[", lambda: kind.read(parser))),
        lambda values: f"[{', '.join(map(kind.write, values))}]",
        lambda values: tuple(map(kind.normal, values)) if isinstance(values, tuple | list) else values,
        fits=tuple_of(kind.fits),
    )


def _read_symbol(parser: Parser) -> Attribute:
    if not parser.at("@"):
        raise parser.expected("a symbol")
    return parser.attribute()


INT16, INT32, INT64, SIZE = (integer(type) for type in (I16, I32, I64, INDEX))
ARRAY32, ARRAY64 = array(I32), array(I64)
BOOL = Kind(
    _read_bool, attribute_text, lambda value: bool(value) if isinstance(value, int) else value, fits=instance_of(bool)
)
FALSE = BOOL.defaults_to(False)
ZERO32 = INT32.defaults_to(0)
ANY = Kind(Parser.attribute, attribute_text)
PRESENT = Kind(lambda _: UNIT, lambda _: "", _unit)  # spelled by its own name
STRING = Kind(Parser.string, quoted, fits=instance_of(str))
TYPE = Kind(Parser.type, type_text, fits=instance_of(Type))
# A definition: `@name`, held as a string.
NAME = Kind(Parser.symbol, lambda name: f"@{name_text(name)}", fits=instance_of(str))
SYMBOL = Kind(
    _read_symbol,
    attribute_text,
    lambda value: Symbol(value) if isinstance(value, str) else value,
    fits=instance_of(Symbol),
)


def one_of(cases: str) -> Kind:
    """A keyword that is held as a string."""
    kind = numbered(cases)
    return Kind(lambda parser: cases.split()[kind.read(parser)], str)


VISIBILITY = one_of("public private nested")
