"""Operands: the names of local values, and constants."""

from __future__ import annotations

import re
import struct
from dataclasses import dataclass, field
from math import prod
from typing import NamedTuple, TypeAlias

from simgpu.errors import InputError
from simgpu.ir.attributes import Attribute, Bits, Dense, DenseArray, Float, Integer, Symbol
from simgpu.ir.llvm.tokens import Tokens, octets, unquoted
from simgpu.ir.types import ArrayType, PointerType, StructType, TensorType
from simgpu.program.types import I1, I8, I32, FloatType, IntegerType, Type, VectorType, element_of, shape_of

GIVEN_BY_OPERAND = -(2**31)  # among a getelementptr's constant indices
CONSTANT, AGGREGATE = "llvm.mlir.constant", "aggregate"  # the second is put together from its operands
CASTS = frozenset({
    "trunc", "zext", "sext", "fptrunc", "fpext", "fptoui", "fptosi", "uitofp", "sitofp",
    "ptrtoint", "ptrtoaddr", "inttoptr", "bitcast", "addrspacecast",
})  # fmt: skip

_MOST_CONSTANT_INDEX = 1 << 28  # that the dialect keeps in a getelementptr's attribute
_BLANKS = {"zeroinitializer": "zero", "null": "zero", "undef": "undef", "poison": "poison"}
_CONSTANT_ARITHMETIC = ("add", "sub", "mul", "shl", "lshr", "and", "or", "xor")
_POINTER_FLAGS = {"inbounds": 3, "nusw": 2, "nuw": 4}
_FRACTION_BITS = {"f16": 10, "bf16": 7, "f32": 23, "f64": 52}
_INTEGER = re.compile(r"-?\d{1,4000}|[us]0x[0-9a-fA-F]+", re.ASCII)
_DECIMAL = re.compile(r"[-+]?(?:\d+\.\d*(?:[eE][-+]?\d+)?|inf)", re.ASCII)
_BITS = re.compile(r"(f0x|0x[HR]?)([0-9a-fA-F]{1,16})")
_NAN = re.compile(r"([-+]?)([qs]?)nan")

VALUE_WORDS = frozenset(
    {*_BLANKS, *CASTS, *_CONSTANT_ARITHMETIC, "getelementptr", "splat", "true", "false", "none", "inf", "nan", "asm"}
)


class Local(NamedTuple):
    position: int  # among the `%` names of the line
    type: Type


@dataclass(eq=False, slots=True)
class Template:
    """An operation, but for the names in it. Lines that differ only in names share one; a constant is one too."""

    name: str
    type: Type | None = None
    operands: tuple[Operand, ...] = ()
    attributes: dict[str, Attribute] = field(default_factory=dict)
    labels: tuple[int, ...] = ()  # positions among the `%` names of the line


Operand: TypeAlias = Local | Template


class Operands(Tokens):
    """`constants` holds the scalars read so far, so that each becomes one operation in a function."""

    constants: dict[tuple[str, Type], Template]
    names: list[str]

    def local(self) -> int:
        if self.next[:1] != "%" or len(self.next) < 2:
            raise self.unexpected("a name")
        self.names.append(self.take())
        return len(self.names) - 1

    def typed(self) -> Operand:
        return self.value(self.type())

    def value(self, type: Type) -> Operand:
        return Local(self.local(), type) if self.next[:1] == "%" else self.constant(type)

    def constant(self, type: Type) -> Template:
        token = self.next
        if known := self.constants.get((token, type)):
            self.take()
            return known
        start = self.at
        constant = self.nested(self._constant, type)
        if self.at == start + 1:
            self.constants[token, type] = constant
        return constant

    def element_pointer(self, *, bracketed: bool = False) -> Template:
        flags = 0
        while self.next in _POINTER_FLAGS:
            flags |= _POINTER_FLAGS[self.take()]
        if self.accept("inrange"):
            self.group()
        if bracketed:
            self.expect("(")
        source = self.type()
        self.expect(",")
        operands, raw = [self.typed()], []
        while self.next == "," and self.tokens[self.at + 1][:1] != "!":
            self.take()
            index = self.typed()
            number = integer_of(index)
            if number is None or abs(number) >= _MOST_CONSTANT_INDEX:
                number = GIVEN_BY_OPERAND
                operands.append(index)
            raw.append(number)
        if bracketed:
            self.expect(")")
        base, shape = element_of(type_of(operands[0])), max(shape_of(type_of(operand)) for operand in operands)
        attributes = {
            "elem_type": source,
            "noWrapFlags": Integer(flags, I32),
            "rawConstantIndices": DenseArray(raw, I32),
        }
        return Template("llvm.getelementptr", VectorType(shape, base) if shape else base, tuple(operands), attributes)

    def _constant(self, type: Type) -> Template:
        token = self.next
        if token in _BLANKS:
            return Template(f"llvm.mlir.{_BLANKS[self.take()]}", type)
        if token[:1] == "@" and isinstance(type, PointerType):
            return Template("llvm.mlir.addressof", type, (), {"global_name": Symbol(unquoted(self.take()[1:]))})
        if token in CASTS or token in _CONSTANT_ARITHMETIC or token == "getelementptr":
            return self._expression(type)
        if isinstance(type, IntegerType):
            return Template(CONSTANT, type, (), {"value": self._integer(type)})
        if isinstance(type, FloatType):
            return Template(CONSTANT, type, (), {"value": Float(self._float(type), type)})
        if isinstance(type, VectorType) and self.accept("splat"):
            self.expect("(")
            element = self._part(type.element)
            self.expect(")")
            if element.name == CONSTANT:
                return Template(CONSTANT, type, (), {"value": Dense(_numbers(element), type)})
            return Template("splat", type, (element,))
        if token.startswith('c"') and type == ArrayType(len(octets(token)), I8):
            values = tuple(memoryview(octets(self.take())).cast("b"))
            return Template(CONSTANT, type, (), {"value": Dense(values, TensorType((len(values),), I8))})
        return self._aggregate(type)

    def _expression(self, type: Type) -> Template:
        opcode = self.take()
        if opcode == "getelementptr":
            expression = self.element_pointer(bracketed=True)
        else:
            while self.next in ("nuw", "nsw"):
                self.take()
            self.expect("(")
            first = self.typed()
            self.expect("to" if opcode in CASTS else ",")
            own = self.type()
            expression = Template(f"llvm.{opcode}", own, (first,) if opcode in CASTS else (first, self.constant(own)))
            self.expect(")")
        if expression.type != type or not all(isinstance(operand, Template) for operand in expression.operands):
            raise InputError(f"this {opcode} is not a constant of type {type}")
        return expression

    def _aggregate(self, type: Type) -> Template:
        if isinstance(type, StructType):
            brackets, count = ("<{", "}>") if type.packed else ("{", "}"), len(type.fields)
        elif isinstance(type, ArrayType):
            brackets, count = ("[", "]"), type.count
        elif isinstance(type, VectorType):
            brackets, count = ("<", ">"), type.shape[0]
        else:
            raise self.unexpected(f"a value of type {type}")
        for opener in brackets[0]:
            self.expect(opener)
        parts = tuple(self.constant(self.type()) for _ in self.items(brackets[1][0]))
        for closer in brackets[1][1:]:
            self.expect(closer)
        wanted = type.fields if isinstance(type, StructType) else (type.element,) * min(count, len(parts) + 1)
        if tuple(part.type for part in parts) != wanted:
            raise InputError(f"these are not the elements of {type}")
        return _as_dense(type, parts) or Template(AGGREGATE, type, parts)

    def _part(self, type: Type) -> Template:
        if self.type() != type:
            raise InputError(f"expected an element of type {type}")
        return self.constant(type)

    def _integer(self, type: IntegerType) -> int:
        if type == I1 and self.next in ("true", "false"):
            return self.take() == "true"
        if not _INTEGER.fullmatch(self.next):
            raise self.unexpected(f"a value of type {type}")
        token, half = self.take(), 1 << type.width - 1
        value = int(token[1:], 16) if token[0] in "us" else int(token)
        if not -half <= value < 2 * half:
            raise InputError(f"{token[:40]} does not fit in {type}")
        return bool(value) if type == I1 else Integer((value + half) % (2 * half) - half, type)

    def _float(self, type: FloatType) -> float | Bits:
        fraction = _FRACTION_BITS[type.name]
        infinity = (1 << type.width - 1) - (1 << fraction)
        if _DECIMAL.fullmatch(self.next):
            return float(self.take())
        if nan := _NAN.fullmatch(self.next):
            self.take()
            payload = "".join(self.group()) if self.next == "(" else "0"
            if not re.fullmatch(r"0|0x[0-9a-fA-F]{1,14}", payload):
                raise InputError(f"{payload[:40]} is not the payload of a NaN")
            bits = infinity | (nan[2] != "s") << fraction - 1 | int(payload, 16) % (1 << fraction)
            return Bits((nan[1] == "-") << type.width - 1 | bits)
        hexadecimal = _BITS.fullmatch(self.next)
        if hexadecimal is None or (hexadecimal[1] != "0x" and int(hexadecimal[2], 16) >> type.width):
            raise self.unexpected(f"a value of type {type}")
        self.take()
        bits = int(hexadecimal[2], 16)
        if hexadecimal[1] != "0x":
            return Bits(bits)
        (value,) = struct.unpack("<d", bits.to_bytes(8, "little"))  # any type's value may be written as a double's bits
        if value == value:
            return float(value)
        return Bits(bits >> 63 << type.width - 1 | infinity | bits % (1 << 52) >> 52 - fraction)


def type_of(operand: Operand) -> Type:
    assert operand.type is not None
    return operand.type


def integer_of(operand: Operand) -> int | None:
    """The value of a scalar integer constant."""
    if isinstance(operand, Template) and operand.name == CONSTANT and isinstance(operand.type, IntegerType):
        return operand.attributes["value"]
    return None


def _numbers(constant: Template) -> tuple[int | float, ...]:
    value = constant.attributes["value"]
    if isinstance(value, Dense):
        return value.elements
    return (value.value if isinstance(value, Float) else value,)


def _as_dense(type: Type, parts: tuple[Template, ...]) -> Template | None:
    """A vector of numbers, or nested arrays of them, as one constant."""
    if isinstance(type, StructType) or not parts or any(part.name != CONSTANT for part in parts):
        return None
    numbers = tuple(number for part in parts for number in _numbers(part))
    if isinstance(type, VectorType):
        return Template(CONSTANT, type, (), {"value": Dense(numbers, type)})
    shape, leaf = [], type
    while isinstance(leaf, ArrayType):
        shape.append(leaf.count)
        leaf = leaf.element
    if isinstance(leaf, VectorType) or len(numbers) != prod(shape):
        return None
    return Template(CONSTANT, type, (), {"value": Dense(numbers, TensorType(tuple(shape), leaf))})
