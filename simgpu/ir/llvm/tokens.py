"""A cursor over the tokens of one line, which reads types and attributes."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from functools import lru_cache
from typing import Any

from simgpu.errors import InputError
from simgpu.ir.types import ArrayType, OpaqueType, PointerType, StructType
from simgpu.program.types import BF16, F16, F32, F64, FloatType, IntegerType, Type, VectorType

MAX_DEPTH = 64  # of types and constants
MAX_TYPE_SIZE = 10_000  # types written in one, once names are expanded
MAX_INTEGER_WIDTH = 1 << 16

NAME = r'(?:[-\w$.]++|"[^"]*+")'
VOID = OpaqueType("!llvm.void")

_TOKEN = re.compile(rf'[%@!$#]{NAME}|c?"[^"]*+"|[-+\w.]++|\S', re.ASCII)
_ESCAPE = re.compile(rb"\\(\\|[0-9a-fA-F]{2})")
_INTEGER_TYPE = re.compile(r"[ib][1-9]\d{0,8}", re.ASCII)  # `b8` is LLVM 23's byte type
_CLOSERS = {"(": ")", "[": "]", "{": "}", "<": ">"}
_PLAIN_TYPES: dict[str, Type] = {
    "half": F16,
    "bfloat": BF16,
    "float": F32,
    "double": F64,
    "void": VOID,
    "ptr": PointerType(),
    **{f"i{width}": IntegerType(width) for width in (1, 8, 16, 32, 64)},
    **{name: OpaqueType(name) for name in ("fp128", "x86_fp80", "ppc_fp128", "label", "token", "metadata", "opaque")},
}

# Each use of a value checks its type, which is quickest when equal types are one object.
_pointer = lru_cache(PointerType)
_vector = lru_cache(lambda count, element: VectorType((count,), element))


@dataclass
class Definitions:
    """What a module defines by name, wherever in the file, as the text after the `=`."""

    texts: dict[str, str] = field(default_factory=dict)  # of types, attribute groups and metadata
    types: dict[str, tuple[Type, int]] = field(default_factory=dict)  # those read so far, with their sizes


class Tokens:
    def __init__(self, text: str, definitions: Definitions, depth: int = 0) -> None:
        self.tokens: list[str] = _TOKEN.findall(text)
        self.tokens.append("")
        self.at = 0
        self.next = self.tokens[0]
        self.definitions = definitions
        self._depth = depth
        self._type_size = 0

    def take(self) -> str:
        token = self.next
        if not token:
            raise InputError("the line ends too soon")
        self.at += 1
        self.next = self.tokens[self.at]
        return token

    def accept(self, token: str) -> bool:
        if self.next != token:
            return False
        self.at += 1
        self.next = self.tokens[self.at]
        return True

    def expect(self, token: str) -> None:
        if not self.accept(token):
            raise self.unexpected(repr(token))

    def unexpected(self, wanted: str) -> InputError:
        return InputError(f"expected {wanted}, found {repr(self.next[:40]) if self.next else 'the end of the line'}")

    def items(self, closer: str) -> Iterator[None]:
        """Yields before each item of a list with commas, and takes its closing bracket."""
        if not self.accept(closer):
            yield
            while self.accept(","):
                yield
            self.expect(closer)

    def nested(self, read: Callable[..., Any], *arguments: Any) -> Any:
        self._depth += 1
        if self._depth > MAX_DEPTH:
            raise InputError(f"types or constants are nested more than {MAX_DEPTH} deep")
        result = read(*arguments)
        self._depth -= 1
        return result

    def count(self) -> int:
        if not (self.next.isdecimal() and len(self.next) < 20):
            raise self.unexpected("a number")
        return int(self.take())

    def string(self) -> str:
        if len(self.next) < 2 or self.next[0] != '"':
            raise self.unexpected("a string")
        return unquoted(self.take())

    def group(self) -> list[str]:
        """The tokens up to the bracket that closes the next one."""
        start, closers = self.at, [_CLOSERS[self.take()]]
        while closers:
            token = self.take()
            if token in _CLOSERS:
                closers.append(_CLOSERS[token])
            elif token == closers[-1]:
                closers.pop()
        return self.tokens[start + 1 : self.at - 1]

    def attributes(self, stop: frozenset[str] = frozenset()) -> dict[str, list[str]]:
        """Keywords and strings, each with the tokens of its argument, up to a type, a value or a word in `stop`."""
        found: dict[str, list[str]] = {}
        while (self.next[:1].isalpha() or self.next[:1] == '"') and self.next not in stop and not self.at_type():
            if self.next.startswith(("f0x", "u0x", "s0x", 'c"')):
                break
            word = self.take()
            if self.next == "(":
                found[word] = self.group()
            else:
                found[word] = [self.take()] if word in ("align", "cc") or self.accept("=") else []
        return found

    def at_type(self) -> bool:
        return self.next in _PLAIN_TYPES or _INTEGER_TYPE.fullmatch(self.next) is not None

    def type(self) -> Type:
        if not self._depth:
            self._type_size = 0
        self._type_size += 1
        type = _PLAIN_TYPES.get(self.next)
        if type is None:
            type = self.nested(self._compound_type)
        elif self.take() == "ptr" and self.next == "addrspace":
            type = _pointer(self.address_space())
        while self.next in ("*", "addrspace"):  # as pointers were written until LLVM 15
            type = PointerType(self.address_space())
            self.expect("*")
        return type

    def address_space(self) -> int:
        if not self.accept("addrspace"):
            return 0
        self.expect("(")
        space = self.count()
        self.expect(")")
        return space

    def _compound_type(self) -> Type:
        if self.accept("{"):
            return StructType(tuple(self.type() for _ in self.items("}")))
        if self.next == "<" and self.tokens[self.at + 1] == "{":
            self.take(), self.take()
            fields = tuple(self.type() for _ in self.items("}"))
            self.expect(">")
            return StructType(fields, packed=True)
        if self.next in ("<", "["):
            closer, count = _CLOSERS[self.take()], self.count()
            self.expect("x")
            element = self.type()
            self.expect(closer)
            if closer == "]":
                return ArrayType(count, element)
            if not count or not isinstance(element, IntegerType | FloatType | PointerType):
                raise InputError(f"there is no vector of {count} x {element}")
            return _vector(count, element)
        if self.next in self.definitions.texts and self.next[0] == "%":
            return self._named_type(self.take())
        if not _INTEGER_TYPE.fullmatch(self.next) or int(self.next[1:]) > MAX_INTEGER_WIDTH:
            raise self.unexpected("a type")
        return IntegerType(int(self.take()[1:]))

    def _named_type(self, name: str) -> Type:
        known = self.definitions.types
        if self.next in ("*", "addrspace"):  # it may be the type that is being read
            return VOID
        if name not in known:
            inner = Tokens(self.definitions.texts[name], self.definitions, self._depth)
            known[name] = inner.type(), inner._type_size
        self._type_size += known[name][1]
        if known[name][1] > MAX_TYPE_SIZE:
            raise InputError(f"{name} is made of more than {MAX_TYPE_SIZE:,} types")
        return known[name][0]


def octets(quoted: str) -> bytes:
    """What a string stands for."""
    text = quoted[quoted.index('"') + 1 : -1].encode(errors="replace")
    return _ESCAPE.sub(lambda found: b"\\" if found[1] == b"\\" else bytes.fromhex(found[1].decode()), text)


def unquoted(name: str) -> str:
    return octets(name).decode(errors="replace") if len(name) > 1 and name.endswith('"') else name
