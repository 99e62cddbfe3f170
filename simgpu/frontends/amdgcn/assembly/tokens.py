"""The words, numbers and signs of one statement."""

import codecs
import re

from simgpu.errors import InputError

NAME = r"[A-Za-z_.$][\w.$]*+"
STRING = r'"(?:[^"\\\n]|\\.)*+"'
_FLOAT = r"0[xX][\da-fA-F.]++[pP][-+]?\d++|(?:\d++\.\d*+|\.\d++)(?:[eE][-+]?\d++)?(?![\w.])|\d++[eE][-+]?\d++(?!\w)"
_TOKEN = re.compile(rf"{_FLOAT}|{NAME}|\d\w*+|{STRING}|'\\?.'|<<|>>|<>|[<>=!]=|&&|\|\||::|\S", re.ASCII)
_INTEGER = re.compile(r"(?:0x([\da-f]{1,32})|0b([01]{1,64})|(\d[\da-f]{0,32})h|(0[0-7]{0,32})|([1-9]\d{0,32}))u?l{0,2}")
_ESCAPE = re.compile(rb"\\(?:x([\da-fA-F]+)|([0-7]{1,3})|(.))")

is_name = re.compile(NAME, re.ASCII).fullmatch
is_float = re.compile(_FLOAT, re.ASCII).fullmatch


class Tokens:
    """`next` is the one that is not yet taken, and is empty at the end."""

    def __init__(self, text: str) -> None:
        self._all: list[str] = [*_TOKEN.findall(text), "", ""]
        self._at = 0
        self.next = self._all[0]

    @property
    def after_next(self) -> str:
        return self._all[self._at + 1]

    def take(self) -> str:
        token = self.next
        if not token:
            raise InputError("the line ends too soon")
        self._at += 1
        self.next = self._all[self._at]
        return token

    def accept(self, token: str) -> bool:
        return self.next == token and bool(self.take())

    def expect(self, token: str) -> None:
        if not self.accept(token):
            raise self.unexpected(f"'{token}'")

    def end(self) -> None:
        if self.next:
            raise self.unexpected("the end of the line")

    def name(self) -> str:
        """A symbol's, which may be quoted."""
        if is_string(self.next):
            return self.take()[1:-1]
        if not is_name(self.next):
            raise self.unexpected("a name")
        return self.take()

    def string(self) -> bytes:
        if not is_string(self.next):
            raise self.unexpected("a string in double quotes")
        return unescaped(self.take()[1:-1])

    def unexpected(self, wanted: str) -> InputError:
        return InputError(f"expected {wanted}, not {repr(self.next[:40]) if self.next else 'the end of the line'}")


def is_string(token: str) -> bool:
    return len(token) > 1 and token[0] == '"'


def integer_of(token: str) -> int:
    found = _INTEGER.fullmatch(token.lower())
    if not found or not found.lastindex:
        raise InputError(f"{token[:40]!r} is not a number")
    value = int(found[found.lastindex], (16, 2, 16, 8, 10)[found.lastindex - 1])
    if value >> 64:
        raise InputError(f"{token} does not fit in 64 bits")
    return value


def float_of(token: str) -> float:
    try:
        return float.fromhex(token) if token[:2] in ("0x", "0X") else float(token)
    except (ValueError, OverflowError):
        raise InputError(f"{token[:40]!r} is not a number") from None


def unescaped(text: str) -> bytes:
    def character(found: re.Match[bytes]) -> bytes:
        hexadecimal, octal, letter = found.groups()
        if letter:
            return codecs.decode(found[0], "unicode_escape").encode() if letter in b"bfnrt" else letter
        return bytes([(int(hexadecimal, 16) if hexadecimal else int(octal, 8)) & 255])

    return _ESCAPE.sub(character, text.encode(errors="replace"))
