"""Looking inside a dialect's attribute, without knowing the dialect.

Nearly all are lists of values, some named. A value is an attribute, or else:

| written | read as |
| --- | --- |
| a bare word, or `a|b` | str |
| `<...>`, an attribute that has lost its name | `Opaque` with an empty name |
| `[a, b]` of any of these | tuple |
"""

from __future__ import annotations

import re
from functools import lru_cache

from simgpu.ir.attributes import Attribute, Opaque
from simgpu.ir.mlir.parser import Parser, read_whole
from simgpu.ir.mlir.scanner import INTEGER, WORD

_NAME = re.compile(rf"({WORD.pattern})\s*=(?!=)")
_WORDS = re.compile(rf"{WORD.pattern}(?:\s*\|\s*{WORD.pattern})*+(?![<\w])")


def fields(attribute: Opaque) -> dict[str, Attribute]:
    """The named values, and the entries of any dictionary among the others (`#iree_gpu.lowering_config<{...}>`)."""
    named: dict[str, Attribute] = {}
    for name, value in _contents(attribute.body or ""):
        if name:
            named[name] = value
        elif isinstance(value, dict):
            named |= value
    return named


def parameters(attribute: Opaque) -> list[Attribute]:
    """The values that have no name, in order."""
    return [value for name, value in _contents(attribute.body or "") if not name]


@lru_cache(maxsize=1024)
def _contents(body: str) -> list[tuple[str, Attribute]]:
    return read_whole(body, _entries)


def _entries(parser: Parser) -> list[tuple[str, Attribute]]:
    entries = []
    while not parser.at_end():
        name = parser.match(_NAME)
        entries.append((name[1] if name else "", _value(parser)))
        _ = parser.accept(",") or parser.accept(":")
    return entries


def _value(parser: Parser) -> Attribute:
    if parser.at("<"):
        return Opaque("", parser.group("<"))
    if parser.at("["):
        return tuple(parser.deeper(lambda: parser.enclosed("[", lambda: _value(parser))))
    words = _WORDS.match(parser.text, parser.position)
    if words and words[0] not in ("true", "false") and ("|" in words[0] or not parser.at_type()):
        parser.advance(words.end())
        return words[0]
    if (integer := INTEGER.match(parser.text, parser.position)) and not parser.text.startswith(" :", integer.end()):
        return parser.integer()  # of any width, and unsigned if it is written so
    return parser.attribute()
