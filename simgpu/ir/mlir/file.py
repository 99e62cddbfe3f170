"""Reading a whole file: finding the IR among whatever else a compiler printed."""

from __future__ import annotations

import re
from collections.abc import Mapping
from contextlib import suppress

from simgpu.errors import InputError
from simgpu.garbage import collection_paused
from simgpu.ir.core import Block, Op, Region
from simgpu.ir.languages import refuse_other_languages
from simgpu.ir.mlir.form import forms_of
from simgpu.ir.mlir.op_reader import OpReader
from simgpu.ir.mlir.parser import Parser, alias_end
from simgpu.ir.mlir.scanner import Mismatch, without_comments
from simgpu.ir.mlir.unread import BARE_NAMES, OP_START
from simgpu.ir.mlir.upgrades import upgrade

_ALIAS = re.compile(r"[ \t]*+([#!][A-Za-z_][\w$.]*+)\s*+=\s*+", re.ASCII)
_LINE_THEN_ALIAS = re.compile(rf"\n{_ALIAS.pattern}", re.ASCII)
_SEPARATOR = re.compile(r"\n[ \t]*+// -----(?:[ \t]*(?=\n)|// IR Dump)")
_BLOB = re.compile(r'//[^\n]*+|(?<![\w$.-])([\w$.-]++|"[^"\n]*"): *"0x([0-9a-fA-F]*)"')
_CONTAINER = re.compile(
    r'(?:builtin\.)?module\s*(?:[@{]|attributes\b)|"[\w.]+"\(\)|\w+\.func\b'
    r"|[a-z_]\w*+\.[\w.]++ (?:(?:[\w\"]++ )*+@|[^\n%:]*\{[ \t]*\n|\{)",
    re.ASCII,
)
_DIAGNOSTIC = re.compile(r"[^\n]*?\b(?:error|warning|remark|note): [^\n]*+(?:\n[^\n]*+\n[ \t]*+\^~*+(?=\n|\Z))?")
_REST_OF_LINE = re.compile(r"[^\n]*")
_INDENTED_BODY = re.compile(r"(?:[^\n]*+\n(?=[ \t^\n]|\}[^\n]*\{\n))*+[^\n]*+\n\}[^\n]*+")


@collection_paused()
def read_mlir(text: str, first_line: int = 1, resources: Mapping[str, str] | None = None) -> Op:
    """The module that the text holds. One is added around anything else, and around each part of a split file.

    `resources` are blobs from elsewhere, for those that the text uses and lacks.
    """
    if "\r" in text:
        text = text.replace("\r\n", "\n")
    text = text.removeprefix("\ufeff")
    refuse_other_languages(text)
    blobs = {**(resources or {}), **resources_in(text)}
    try:
        for loose in (False, True):
            reader = OpReader(text, first_line)
            reader.resources = blobs
            if parts := _read_parts(reader, loose):
                break
    except Mismatch as mismatch:
        raise reader.error(mismatch) from None
    if not parts:
        if not text.strip():
            raise InputError("it is empty, so it has no MLIR, LLVM IR or machine code")
        raise InputError("found no MLIR here: no module, function or operation")
    module = _module([_module(ops) for ops in parts])
    upgrade(module, reader.names_read)
    return module


def resources_in(text: str) -> dict[str, str]:
    """The hexadecimal digits of each blob between `{-#` and `#-}`."""
    blobs: dict[str, str] = {}
    end = 0
    while (start := text.find("{-#", end)) >= 0 and (end := text.find("#-}", start)) >= 0:
        before = text[text.rfind("\n", 0, start) + 1 : start]
        if "//" in before or '"' in before:
            end = start + 1
        else:
            blobs |= {name: digits for name, digits in _BLOB.findall(text, start, end) if name}
    return blobs


def aliases_in(text: str, start: int, end: int) -> dict[str, str]:
    """The value of each alias that is defined there, on one line."""
    aliases = {}
    for found in _LINE_THEN_ALIAS.finditer(text, start, end):
        stop = text.find("\n", found.end(), end)
        value = without_comments(text[found.end() : stop if stop >= 0 else end]).rstrip()
        if sum(map(value.count, "<([{")) + value.count("->") != sum(map(value.count, ">)]}")):
            with suppress(Mismatch):  # whatever uses it is then refused
                parser = Parser(text[found.end() : end])
                value = parser.expanded(parser.text[: alias_end(parser, 0)], 0)
        aliases[found[1]] = value
    return aliases


def _module(ops: list[Op]) -> Op:
    if len(ops) == 1 and ops[0].name == "builtin.module":
        return ops[0]
    return Op("builtin.module", regions=[Region([Block(ops=ops)])], line=ops[0].line)


def _read_parts(reader: OpReader, loose: bool) -> list[list[Op]]:
    """Debug output is full of stray operations, so those outside any function count only if `loose`."""
    text = reader.text
    parts = []
    start = 0
    for end in [*(found.start() for found in _SEPARATOR.finditer(text)), len(text)]:
        _find_aliases(reader, start, end)
        start = end
        reader.scope.open()
        ops = reader.scope.define_block(None).ops
        while reader.position < end:
            if _CONTAINER.match(text, reader.position) or (loose and _at_known_operation(reader)):
                ops.append(reader.operation()[0])
            else:
                _skip_other(reader)
        reader.scope.close()
        parts += [ops] * bool(ops)
    return parts


def _find_aliases(reader: OpReader, start: int, end: int) -> None:
    """A part of a split file sees its own aliases, wherever it defines them, and else those of earlier parts."""
    first = _ALIAS.match(reader.text) if start == 0 else None
    for found in [*([first] if first else []), *_LINE_THEN_ALIAS.finditer(reader.text, start, end)]:
        reader.aliases[found[1]] = found.end()
    reader.expansions.clear()
    reader.templates.clear()
    reader.seen_once.clear()


def _at_known_operation(reader: OpReader) -> bool:
    name = reader.next_word()
    return bool(OP_START.match(reader.text, reader.position) and (not name or forms_of(BARE_NAMES.get(name, name))))


def _skip_other(reader: OpReader) -> None:
    text, start = reader.text, reader.position
    if alias := _ALIAS.match(text, start):
        reader.advance(alias_end(reader, alias.end()))
    elif reader.at("{-#"):
        end = text.find("#-}", start)
        if end < 0:
            raise reader.fail("the text ends inside its resources, so it was cut short")
        reader.advance(end + 3)
    elif reader.at("}"):
        raise reader.fail("this '}' closes nothing, so the IR before it is damaged or its start is missing")
    else:
        line = reader.match(_DIAGNOSTIC) or reader.take(_REST_OF_LINE, "a line")
        if "see current operation:" in line[0]:
            _skip_quoted(reader, line[0].rstrip())


def _skip_quoted(reader: OpReader, line: str) -> None:
    """Skips the rest of an operation that a message quotes."""
    if line.endswith(":"):
        line = reader.take(_REST_OF_LINE, "a line")[0].rstrip()
    if line.endswith("{") and (body := _INDENTED_BODY.match(reader.text, reader.end)):
        reader.advance(body.end())
