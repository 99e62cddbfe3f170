"""Reading types and attributes."""

from __future__ import annotations

import re
from collections.abc import Callable
from functools import lru_cache
from typing import TypeVar

from simgpu.errors import InputError
from simgpu.ir.affine import AffineMap
from simgpu.ir.attributes import UNIT, Attribute, DenseArray, Float, Integer, Opaque, Symbol, TypedOpaque
from simgpu.ir.mlir import maps, numbers
from simgpu.ir.mlir.scanner import MAX_NESTING, STRING, Mismatch, Scanner
from simgpu.ir.types import (
    ArrayType,
    FunctionType,
    MemRefType,
    OpaqueType,
    PointerType,
    StridedLayout,
    StructType,
    TensorType,
)
from simgpu.program.types import (
    F64,
    FLOAT_WIDTHS,
    I64,
    INDEX,
    ComplexType,
    FloatType,
    IntegerType,
    Shaped,
    Type,
    VectorType,
)

T = TypeVar("T")

MAX_EXPANSION = 2**20  # characters that aliases may add to one type or attribute
MAX_INTEGER_WIDTH = 4096

_TYPE_NAME = re.compile(
    r"![A-Za-z_][\w$.]*|(?:[su]?i\d+|index|b?f\d\w*|tf32|none|token|vector|tensor|memref|complex|tuple)(?![\w$.])",
    re.ASCII,
)
_HASH_NAME = re.compile(r"#[A-Za-z_][\w$.]*", re.ASCII)
_ALIAS_OR_STRING = re.compile(rf"{STRING}|[#!][A-Za-z_][\w$.]*+(?!<)", re.ASCII)
_LINE_BREAK = re.compile(rf"({STRING})|(?<!\s)\s*+(?://[^\n]*+\s*+)++|(?<![ \t])[ \t]*+\n\s*+")
_INTEGER_TYPE = re.compile(r"([su]?)i(\d{1,8})", re.ASCII)
_SIZE = re.compile(r"(\d{1,18}|\?)\s*x", re.ASCII)
_OTHER_TYPES = ("f80", "f128", "tf32", "none", "token", "f8E4M3", "f8E3M4", "f8E4M3B11FNUZ", "f8E5M3FNU")
_CONSTANTS = {"true": True, "false": False, "unit": UNIT}
BUILTIN_OPAQUES = ("dense", "dense_resource", "sparse")  # kept as text, but written without `#`


class Parser(Scanner):
    def __init__(self, text: str, position: int = 0) -> None:
        super().__init__(text, position)
        self.aliases: dict[str, int] = {}  # where the value of each is written
        self.expansions: dict[str, str] = {}
        self.resources: dict[str, str] = {}  # the hexadecimal digits of each blob
        self.depth = 0

    def within(self, position: int, read: Callable[[], T]) -> T:
        """Runs a reader of some other text, and blames its failure on this position."""
        try:
            return read()
        except Mismatch as mismatch:
            raise self.fail(mismatch.cause, position) from None
        except ValueError as error:
            raise self.fail(str(error), position) from None

    def deeper(self, read: Callable[[], T]) -> T:
        if self.depth >= MAX_NESTING:
            raise self.fail(f"types, attributes or aliases are nested more than {MAX_NESTING} deep")
        self.depth += 1
        try:
            return read()
        finally:
            self.depth -= 1

    def expanded(self, text: str, position: int) -> str:
        """On one line, with every alias replaced by its value."""
        if "\n" in text:
            text = _LINE_BREAK.sub(lambda found: found[1] or " ", text).strip()
        if not self.aliases or ("#" not in text and "!" not in text):
            return text
        room = MAX_EXPANSION

        def replacement(found: re.Match[str]) -> str:
            nonlocal room
            if found[0] not in self.aliases:
                return found[0]
            value = self._alias(found[0], position)
            room -= len(value)
            if room < 0:
                raise self.fail(f"aliases expand to more than {MAX_EXPANSION} characters", position)
            return value

        return _ALIAS_OR_STRING.sub(replacement, text)

    def _alias(self, name: str, position: int) -> str:
        if name not in self.expansions:
            if name not in self.aliases:
                raise self.fail(f"the alias {name} is not defined", position)
            start = self.aliases[name]
            text = self.text[start : alias_end(self, start)]
            self.expansions[name] = self.deeper(lambda: self.expanded(text, position))
        return self.expansions[name]

    def _through_alias(self, name: str, read: Callable[[Parser], T]) -> T:
        start = self.position
        parser = Parser(self._alias(name, start))
        parser.resources = self.resources
        self.advance(start + len(name))
        return self.within(start, lambda: parser.whole(read))

    def whole(self, read: Callable[[Parser], T]) -> T:
        value = read(self)
        if not self.at_end():
            raise self.expected("nothing more")
        return value

    def _angles_end(self, position: int) -> int:
        return self.group_end(position) if self.text.startswith("<", position) else position

    # Types

    def at_type(self) -> bool:
        return self.at("(") or bool(_TYPE_NAME.match(self.text, self.position))

    def type(self) -> Type:
        start = self.position
        name = _TYPE_NAME.match(self.text, start)
        if not name:
            if self.at("("):
                return self.deeper(self.function_type)
            raise self.expected("a type")
        end = name.end()
        if self.text.startswith("<", end):
            end = self.group_end(end)
            text = self.expanded(self.text[start:end], start)
        elif (text := name[0])[0] == "!":
            if "." not in text:
                return self._through_alias(text, Parser.type)
            text = self.expanded(text, start)
        self.advance(end)
        try:
            return _type_of(text)
        except Mismatch as mismatch:
            raise self.fail(mismatch.cause, start) from None

    def types(self) -> list[Type]:
        return self.separated(self.type)

    def result_types(self) -> list[Type]:
        return self.enclosed("(", self.type) if self.at("(") else [self.type()]

    def function_type(self) -> FunctionType:
        inputs = self.enclosed("(", self.type)
        self.expect("->")
        return FunctionType(tuple(inputs), tuple(self.result_types()))

    def llvm_type(self) -> Type:
        """One that may lack its `!llvm.`, as it does inside another. A pointer or a struct may be a bare `<...>`."""
        if self.at_type():
            return self.type()
        start = self.position
        name = "struct" if self.at("<(") else "ptr" if self.at("<") else self.next_word()
        if name not in ("ptr", "array", "struct", "vec", "void", "func", "metadata", "label", "target"):
            raise self.expected("a type")
        after = start if self.at("<") else start + len(name)
        self.advance(self._angles_end(after))
        text = self.expanded(self.text[after : self.end], start)
        return self.within(start, lambda: _type_of(f"!llvm.{name}{text}"))

    # Attributes

    def attribute(self) -> Attribute:
        start = self.position
        if found := self.match(numbers.NUMBER):
            return self._number(found[0], start)
        first = self.text[start : start + 1]
        if first == "#":
            return self._dialect_attribute()
        if first == "[":
            return tuple(self.deeper(lambda: self.bracketed(self.attribute)))
        if first == "{":
            return self.deeper(self.dictionary)
        if first == '"':
            return self.string()
        if first == "@":
            names = [self.symbol()]
            while self.accept("::"):
                names.append(self.symbol())
            return Symbol(names[-1], tuple(names[:-1]))
        if self.at_type():
            return self.type()
        return self._keyword_attribute()

    def dictionary(self) -> dict[str, Attribute]:
        start = self.position
        entries = self.enclosed("{", self._entry)
        dictionary = dict(entries)
        if len(dictionary) != len(entries):
            raise self.fail("a name appears twice in this dictionary", start)
        return dictionary

    def skip_location(self) -> None:
        if self.at("loc("):
            self.advance(self.group_end(self.position + 3))

    def _entry(self) -> tuple[str, Attribute]:
        name = self.string() if self.at('"') else self.word()
        return name, self.attribute() if self.accept("=") else UNIT

    def _number(self, text: str, start: int) -> Attribute:
        if not self.accept(":"):
            return Float(float(text), F64) if "." in text else self.within(start, lambda: numbers.number(text, I64))
        type = self.type()
        if not numbers.is_numeric(type):
            if isinstance(type, OpaqueType):
                return TypedOpaque("", text, type)
            raise self.fail(f"a number cannot be of type {type}", start)
        value = self.within(start, lambda: numbers.number(text, type))
        if isinstance(type, FloatType):
            return Float(value, type)
        return value if isinstance(value, bool) else Integer(int(value), type)

    def _dialect_attribute(self) -> Attribute:
        start = self.position
        found = _HASH_NAME.match(self.text, start)
        if not found:
            raise self.expected("an attribute")
        end = self._angles_end(found.end())
        if end == found.end() and ("." not in found[0] or found[0] in self.aliases):
            return self._through_alias(found[0], Parser.attribute)
        body = None if end == found.end() else self.expanded(self.text[found.end() + 1 : end - 1], start)
        self.advance(end)
        return TypedOpaque(found[0][1:], body, self.type()) if self.accept(":") else Opaque(found[0][1:], body)

    def _keyword_attribute(self) -> Attribute:
        start, keyword = self.position, self.next_word()
        if keyword not in (
            *_CONSTANTS,
            *BUILTIN_OPAQUES,
            "affine_map",
            "affine_set",
            "array",
            "strided",
            "loc",
            "distinct",
        ):
            raise self.expected("an attribute")
        self.expect(keyword)
        if keyword in _CONSTANTS:
            return _CONSTANTS[keyword]
        if keyword == "array":
            return self._array()
        if keyword == "strided":
            return self._strided()
        if keyword == "loc":
            self.group("(")
            return Opaque("", "loc(unknown)")
        if keyword == "distinct":
            self.group("[")
            self.group("<")
            return Opaque("", self.expanded(self.text[start : self.end], start))
        body = self.group("<")
        if keyword.startswith("affine"):
            return self.within(start, lambda: maps.read_map(body) if keyword == "affine_map" else maps.read_set(body))
        self.expect(":")
        type = self.type()
        if isinstance(type, Shaped) and numbers.is_numeric(type.element):
            if keyword == "dense":
                return self.within(start, lambda: numbers.dense(self.expanded(body, start), type))
            if keyword == "dense_resource" and body in self.resources:
                blob = self.resources[body][8:]  # past its alignment
                return self.within(start, lambda: numbers.dense_of_bytes(bytes.fromhex(blob), type))
        return TypedOpaque(keyword, body, type)

    def _array(self) -> DenseArray:
        start = self.position
        head, _, tail = self.group("<").partition(":")
        element = self.within(start, lambda: Parser(head).whole(Parser.type))
        if not numbers.is_numeric(element):
            raise self.fail(f"an array cannot hold {element}", start)
        texts = tail.split(",") if tail.strip() else []
        return DenseArray(
            self.within(start, lambda: [numbers.number(text.strip(), element) for text in texts]), element
        )

    def _strided(self) -> StridedLayout:
        def size() -> int | None:
            return None if self.accept("?") else self.integer()

        self.expect("<")
        strides = self.enclosed("[", size)
        offset: int | None = 0
        if self.accept(","):
            self.expect_word("offset")
            self.expect(":")
            offset = size()
        self.expect(">")
        return StridedLayout(tuple(strides), offset)


_ALIAS_STOP = re.compile(rf"{STRING}|->|//|[<(\[{{\n]|\Z")


def alias_end(scanner: Scanner, position: int) -> int:
    """An alias's value runs to the first line end outside brackets."""
    while found := _ALIAS_STOP.search(scanner.text, position):
        if found[0] in ("\n", "//", ""):
            return found.start()
        position = scanner.group_end(found.start()) if len(found[0]) == 1 else found.end()
    return position


@lru_cache(maxsize=8192)
def _type_of(text: str) -> Type:
    """The text is one type, without aliases. Types written alike are one object, and so compare quickly."""
    name, angle, rest = text.partition("<")
    if not angle:
        return _plain_type(name)
    if name in ("vector", "tensor", "memref"):
        return Parser(rest[:-1]).whole(lambda parser: _shaped_type(parser, name, text))
    if name in _LLVM_TYPES and "..." not in rest and not re.match(r'"[^"]*"(, opaque)?>|\? x', rest):
        return Parser(rest[:-1]).whole(_LLVM_TYPES[name])
    if name == "complex" and rest[:-1] in ("f32", "f64"):
        return ComplexType(FloatType(rest[:-1]))
    if name[0] != "!" and name not in ("complex", "tuple"):
        raise Mismatch(f"{name} takes no parameters", 0)
    return OpaqueType(text.replace("!flow.dispatch.tensor<", "!iree_tensor_ext.dispatch.tensor<"))


def _plain_type(name: str) -> Type:
    if found := _INTEGER_TYPE.fullmatch(name):
        if int(found[2]) > MAX_INTEGER_WIDTH:
            raise Mismatch(f"an integer type is wider than {MAX_INTEGER_WIDTH} bits", 0)
        return IntegerType(int(found[2]), found[1])
    if name in FLOAT_WIDTHS:
        return FloatType(name)
    if name in ("index", "!llvm.ptr"):
        return INDEX if name == "index" else PointerType()
    if name[0] == "!" or name in _OTHER_TYPES:
        return OpaqueType(name)
    raise Mismatch(f"{name} is not a type", 0)


def _shaped_type(parser: Parser, keyword: str, text: str) -> Type:
    shape = []
    while size := parser.match(_SIZE):
        shape.append(None if size[1] == "?" else int(size[1]))
    if parser.at(("*", "[")):  # unranked or scalable
        parser.advance(len(parser.text))
        return OpaqueType(text)
    element = parser.type()
    if keyword == "vector":
        if not all(shape):
            raise parser.fail("a vector's sizes must be fixed and positive")
        return VectorType(tuple(size for size in shape if size), element)
    extras = parser.separated(parser.attribute) if parser.accept(",") else []
    if not all(isinstance(extra, Opaque | StridedLayout | AffineMap | int) for extra in extras):
        return OpaqueType(text)
    layout = extras.pop(0) if keyword == "memref" and (len(extras) == 2 or any(map(_is_layout, extras))) else None
    if len(extras) > 1:
        raise parser.fail(f"{keyword} has too many parameters")
    extra = extras[0] if extras else None
    if keyword == "tensor":
        return TensorType(tuple(shape), element, extra)
    if isinstance(layout, StridedLayout) and len(layout.strides) != len(shape):
        raise parser.fail("a memref needs as many strides as sizes")
    return MemRefType(tuple(shape), element, None if layout == maps.identity_map(len(shape)) else layout, extra or None)


def _is_layout(attribute: Attribute) -> bool:
    return isinstance(attribute, StridedLayout | AffineMap)


def _count_and_element(parser: Parser) -> tuple[int, Type]:
    count = parser.take(_SIZE, "a size")[1]
    return int(count), parser.llvm_type()


def _llvm_vector(parser: Parser) -> Type:
    count, element = _count_and_element(parser)
    return VectorType((count,), element)


def _llvm_struct(parser: Parser) -> Type:
    if parser.at('"'):
        parser.string()
        parser.expect(",")
    packed = parser.accept_word("packed")
    return StructType(tuple(parser.enclosed("(", parser.llvm_type)), packed)


def _llvm_function(parser: Parser) -> Type:
    result = parser.llvm_type()
    inputs = parser.enclosed("(", parser.llvm_type)
    return FunctionType(tuple(inputs), () if result == OpaqueType("!llvm.void") else (result,))


_LLVM_TYPES: dict[str, Callable[[Parser], Type]] = {
    "!llvm.ptr": lambda parser: PointerType(parser.integer()),
    "!llvm.array": lambda parser: ArrayType(*_count_and_element(parser)),
    "!llvm.vec": _llvm_vector,
    "!llvm.struct": _llvm_struct,
    "!llvm.func": _llvm_function,
}


def read_whole(text: str, read: Callable[[Parser], T]) -> T:
    try:
        return Parser(text).whole(read)
    except Mismatch as mismatch:
        raise InputError(f"cannot read {text[:80]!r}: {mismatch.cause}") from None


def read_type(text: str) -> Type:
    return read_whole(text, Parser.type)


def read_attribute(text: str) -> Attribute:
    return read_whole(text, Parser.attribute)
