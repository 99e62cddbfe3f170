"""Finds the functions, globals and exports of a dump by their lines alone, so that a log need not be parsed whole."""

from __future__ import annotations

import re
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from hashlib import blake2b

from simgpu.ir.attributes import Opaque
from simgpu.ir.core import Op
from simgpu.ir.dumps import Dump
from simgpu.ir.mlir import read_mlir
from simgpu.ir.mlir.scanner import STRING, Mismatch, Scanner, without_comments

_START = re.compile(
    r'\n([ \t]*+)"?((?:func|llvm|gpu|util|tt)\.func|llvm\.mlir\.global|memref\.global|hal\.executable\.export'
    r'|iree_codegen\.dispatch_config|util\.global|util\.initializer)(?=[ "])([^\n]*+)'
)
_SYMBOL = r'@("[^"\n]*"|[\w$.-]+)'
_GENERIC_NAME = re.compile(r'sym_name = ("[^"\n]*")|function_ref = ' + _SYMBOL)
_STORED_GLOBAL = re.compile(r"util\.global\.store [^@\n]*" + _SYMBOL)
_ALIAS_USE = re.compile(r"[#!][A-Za-z_][\w$]*+(?![.<])")
_INDENT, _LOCATION = re.compile(r"\n[ \t]+"), re.compile(r" loc\(#loc\d*\)")
_ATTRIBUTE_START = re.compile(rf"{STRING}|//.*|(#[\w.]+|\btarget\()<")
_MAX_ALIAS_DEPTH, _MAX_EXPANDED = 8, 1 << 26


@dataclass(frozen=True, eq=False)
class Member:
    dump: Dump
    kind: str  # the operation's name
    name: str
    start: int  # in the log
    end: int
    has_body: bool

    @property
    def text(self) -> str:
        """Without its comments."""
        return without_comments(self.dump.log[self.start : self.end])

    @property
    def is_function(self) -> bool:
        return self.kind.endswith(".func") and self.has_body

    @property
    def is_code(self) -> bool:
        """A pass may run on it, and print it, alone."""
        return self.is_function or self.kind == "util.initializer"

    @property
    def is_record(self) -> bool:
        """It states how the function of its name is launched."""
        return self.kind in ("hal.executable.export", "iree_codegen.dispatch_config")

    @property
    def aliases(self) -> dict[str, str]:
        return self.dump.aliases

    @property
    def expanded(self) -> str:
        """The same text wherever it is printed."""
        text = self.text
        for _ in range(_MAX_ALIAS_DEPTH if self.aliases else 0):
            before, text = text, _ALIAS_USE.sub(self._expansion, text)
            if text == before or len(text) > _MAX_EXPANDED:
                break
        indent = len(text) - len(text.lstrip())
        return text.lstrip().replace("\n" + " " * indent, "\n") if indent else text

    def _expansion(self, use: re.Match[str]) -> str:
        return use[0] if use[0].startswith("#loc") else self.aliases.get(use[0], use[0])

    def summary(self) -> tuple[bytes, frozenset[str]]:
        """A digest that only a change of meaning alters, and the symbols that it mentions."""
        # A function printed alone and in its module differs in these, and in the dialects of some attributes.
        text = _LOCATION.sub("", _INDENT.sub("\n", self.expanded)).replace("#hal.pipeline.layout", "")
        symbols = frozenset(name.strip('"') for name in re.findall(_SYMBOL, text))
        return blake2b(text.encode(errors="replace"), digest_size=16).digest(), symbols

    def read(self) -> Op:
        """With the log's line numbers."""
        line = self.dump.line + self.dump.log.count("\n", self.dump.span[0], self.start)
        aliases = "".join(f"\n{name} = {value}" for name, value in self.aliases.items())
        return read_mlir(f"{self.text}{aliases}\n", line, self.dump.resources).body.ops[0]


def members_in(dump: Dump) -> list[Member]:
    """Each ends at the first closing brace that is indented as it is."""
    log, (position, stop), members = dump.log, dump.span, []
    while found := _START.search(log, position, stop):
        indent, kind, line = found[1], found[2], without_comments(found[3])
        header = line
        position, has_body = found.end(), line.rstrip().endswith("{")
        while line.rstrip().endswith("{"):
            closing = log.find(f"\n{indent}}}", position, stop)
            end = log.find("\n", closing + 1, stop) if closing >= 0 else -1
            line, position = (without_comments(log[closing:end]), end) if end >= 0 else ("", stop)
        if kind == "util.initializer":  # it goes by the name of each global that it gives a value
            names = dict.fromkeys(_STORED_GLOBAL.findall(log, found.end(), position))
            members += [Member(dump, kind, each.strip('"'), found.start() + 1, position, has_body) for each in names]
        elif name := _GENERIC_NAME.search(header + line) if header.startswith('"') else re.search(_SYMBOL, header):
            members.append(
                Member(dump, kind, name[name.lastindex or 1].strip('"'), found.start() + 1, position, has_body)
            )
    return members


def attributes_around(log: str, text: str) -> Iterator[Opaque]:
    """The dialects' attributes on the lines that hold it. What a comment or a string quotes is not among them."""
    lines = {_line_at(log, found.start()) for found in re.finditer(re.escape(text), log)}
    for line in lines:
        for found in _ATTRIBUTE_START.finditer(line):
            if found[1]:
                with suppress(Mismatch):  # the line is not IR
                    yield Opaque(found[1].strip("#("), Scanner(line, found.end() - 1).group("<"))


def _line_at(text: str, position: int) -> str:
    end = text.find("\n", position)
    return text[text.rfind("\n", 0, position) + 1 : end if end >= 0 else None]
