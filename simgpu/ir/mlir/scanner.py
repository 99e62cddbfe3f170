"""The lexer. There is no token stream: whoever reads asks for what it expects, at a position in the text."""

from __future__ import annotations

import re
from collections.abc import Callable
from typing import Any, TypeVar

T = TypeVar("T")

MAX_NESTING = 64  # of regions, and of the brackets in a type or an attribute

STRING = r'"(?:[^"\\\n]++|\\.)*+"'
WORD = re.compile(r"[A-Za-z_][\w$.]*", re.ASCII)
INTEGER = re.compile(r"-?(?:0x[0-9a-fA-F]{1,256}|\d{1,256})(?![\d.])", re.ASCII)

_SPACE = re.compile(r"\s*+(?://[^\n]*+\s*+)*+").match
_STARTS_TOKEN = frozenset(map(chr, range(ord("!"), ord("~") + 1))) - {"/"}
_STRING = re.compile(STRING)
_PLAIN_INTEGERS = re.compile(r"\d{1,18}+(?:, \d{1,18}+)*+(?=[\])])", re.ASCII)
_SYMBOL = re.compile(rf"@(?:[\w$.-]+|{STRING})", re.ASCII)
_ESCAPE = re.compile(rb"\\([0-9a-fA-F]{2}|.)")
_ESCAPED = {b"n": b"\n", b"t": b"\t"}
_PLAIN = r'[^<>"\n/()\[\]]++|\([^<>"\n/()\[\]]*+\)|\[[^<>"\n/()\[\]]*+\]'
_SHALLOW_ANGLES = re.compile(rf"<(?:{_PLAIN}|<(?:{_PLAIN})*+(?<!-)>)*+(?<!-)>(?!=)").match  # most types, at one go
_BRACKET = re.compile(rf'{STRING}|//[^\n]*|->|[<>]=?|[()\[\]{{}}"]')
_CLOSER = {"<": ">", "(": ")", "[": "]", "{": "}"}
_PLAIN_COMMENT = re.compile(r'//[^\n"]*+(?!")')  # no quote follows, so it is not in a string
_STRING_OR_COMMENT = re.compile(rf"({STRING})|//[^\n]*+")
_FOUND = re.compile(r"[%@#!^]?[\w$.]{1,40}|.")


class Mismatch(Exception):
    """The text is not what was expected. Another spelling may yet fit, so this is not yet the user's error."""

    def __init__(self, cause: str, position: int) -> None:
        self.cause = cause
        self.position = position


class Scanner:
    """`position` is always at a token, past spaces and comments; `end` is where the previous token ended."""

    def __init__(self, text: str, position: int = 0) -> None:
        self.text = text
        self.position = self.end = position
        self.advance(position)

    def advance(self, end: int) -> None:
        self.end = end
        try:  # at most one space follows most tokens, and looking is quicker than a regular expression
            position = end + 1 if self.text[end] == " " else end
            if self.text[position] in _STARTS_TOKEN:
                self.position = position
                return
        except IndexError:
            pass
        self.position = _SPACE(self.text, end).end()  # type: ignore[union-attr]

    def fail(self, cause: str, position: int | None = None) -> Mismatch:
        return Mismatch(cause, self.position if position is None else position)

    def expected(self, what: str) -> Mismatch:
        found = _FOUND.match(self.text, self.position)
        return self.fail(f"expected {what}, " + (f"found {found[0]!r}" if found else "but the text ends here"))

    def at(self, literal: str | tuple[str, ...]) -> bool:
        return self.text.startswith(literal, self.position)

    def at_end(self) -> bool:
        return self.position == len(self.text)

    def accept(self, punctuation: str) -> bool:
        if self.text.startswith(punctuation, self.position):
            self.advance(self.position + len(punctuation))
            return True
        return False

    def expect(self, punctuation: str) -> None:
        if not self.text.startswith(punctuation, self.position):
            raise self.expected(repr(punctuation))
        self.advance(self.position + len(punctuation))

    def match(self, pattern: re.Pattern[str]) -> re.Match[str] | None:
        found = pattern.match(self.text, self.position)
        if found:
            self.advance(found.end())
        return found

    def take(self, pattern: re.Pattern[str], what: str) -> re.Match[str]:
        found = self.match(pattern)
        if not found:
            raise self.expected(what)
        return found

    def next_word(self) -> str:
        found = WORD.match(self.text, self.position)
        return found[0] if found else ""

    def accept_word(self, word: str) -> bool:
        return self.text.startswith(word, self.position) and self.next_word() == word and self.accept(word)

    def expect_word(self, word: str) -> None:
        if not self.accept_word(word):
            raise self.expected(repr(word))

    def word(self) -> str:
        return self.take(WORD, "a name")[0]

    def integer(self) -> int:
        return integer_of(self.take(INTEGER, "an integer")[0])

    def plain_integers(self) -> list[int] | None:
        """A short cut for a list such as `0, 4, 1`, if that is all there is before the next closing bracket."""
        found = self.match(_PLAIN_INTEGERS)
        return list(map(int, found[0].split(","))) if found else None

    def string(self) -> str:
        return unquoted(self.take(_STRING, "a string")[0])

    def symbol(self) -> str:
        name = self.take(_SYMBOL, "a symbol")[0][1:]
        return unquoted(name) if name[0] == '"' else name

    def separated(self, item: Callable[[], T]) -> list[T]:
        items = [item()]
        while self.accept(","):
            items.append(item())
        return items

    def enclosed(self, opener: str, item: Callable[[], T]) -> list[T]:
        """A list between brackets, which may be empty."""
        self.expect(opener)
        if self.accept(_CLOSER[opener]):
            return []
        items = self.separated(item)
        self.expect(_CLOSER[opener])
        return items

    def bracketed(self, item: Callable[[], T]) -> list[Any]:
        """A list in square brackets, of items that may be integers."""
        self.expect("[")
        items: list[Any] = [] if self.at("]") else self.plain_integers() or self.separated(item)
        self.expect("]")
        return items

    def group_end(self, start: int) -> int:
        """Where the brackets that open at `start` have closed."""
        if shallow := _SHALLOW_ANGLES(self.text, start):
            return shallow.end()
        closers: list[str] = []
        for found in _BRACKET.finditer(self.text, start):
            token = found[0]
            if token in ("<=", ">="):
                if closers[-1:] == [")"]:
                    continue  # a comparison, in an affine set
                token = token[0]
            if token in _CLOSER:
                closers.append(_CLOSER[token])
                if len(closers) > MAX_NESTING:
                    raise self.fail(f"brackets are nested more than {MAX_NESTING} deep", found.start())
            elif token == '"':
                raise self.fail("this string is not closed", found.start())
            elif len(token) == 1:
                if not closers or token != closers.pop():
                    raise self.fail(f"unbalanced {token!r}", found.start())
                if not closers:
                    return found.start() + 1
        raise self.fail(f"this {self.text[start : start + 1]!r} is not closed before the text ends", start)

    def group(self, opener: str) -> str:
        """What lies between the brackets that open here, unread."""
        if not self.at(opener):
            raise self.expected(repr(opener))
        start = self.position
        self.advance(self.group_end(start))
        return self.text[start + 1 : self.end - 1]


def without_comments(text: str) -> str:
    """Lines keep their numbers."""
    if "//" in text:
        text = _PLAIN_COMMENT.sub("", text)
    return _STRING_OR_COMMENT.sub(r"\1", text) if "//" in text else text


def integer_of(text: str) -> int:
    return int(text, 16 if "x" in text else 10)


def unquoted(string: str) -> str:
    """Bytes that are not UTF-8 survive as surrogates."""
    if "\\" not in string:
        return string[1:-1]

    def unescaped(found: re.Match[bytes]) -> bytes:
        return bytes.fromhex(found[1].decode()) if len(found[1]) == 2 else _ESCAPED.get(found[1], found[1])

    return _ESCAPE.sub(unescaped, string[1:-1].encode(errors="replace")).decode(errors="surrogateescape")
