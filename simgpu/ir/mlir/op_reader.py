"""Reading operations and blocks.

Compilers print the same few lines over and over, with other names in them. So an operation that fills one line is
read in full only once: later lines that differ only in their values' names are copied from it.
"""

from __future__ import annotations

import re
from collections.abc import Sequence
from itertools import accumulate
from typing import NamedTuple

from simgpu.ir.attributes import Attribute
from simgpu.ir.core import Op, Value
from simgpu.ir.mlir.edges import check_edges
from simgpu.ir.mlir.elements import Draft
from simgpu.ir.mlir.form import Form, forms_of
from simgpu.ir.mlir.reader import USE, Reader
from simgpu.ir.mlir.scanner import Mismatch
from simgpu.ir.mlir.scopes import Name
from simgpu.ir.mlir.unread import BARE_NAMES, OP_START, read_unread
from simgpu.ir.types import FunctionType
from simgpu.program.types import Type

MAX_RESULTS = 100_000  # of one operation

_RESULT = re.compile(r"(%[\w$.-]+)\s*(?::\s*(\d+))?", re.ASCII)
_ONE_RESULT = re.compile(r"(%[\w$.-]+) =", re.ASCII)
_MAY_FOLLOW = re.compile(rf"[}}^]|\Z|{OP_START.pattern}", re.ASCII)
_WHOLE_LINE = re.compile(rf"([^\n]{{1,2000}}+)\n\s*+(?=[}}^]|{OP_START.pattern})", re.ASCII).match
_SPLIT_AT_NAMES = re.compile(f"({USE.pattern})", re.ASCII).split
_LOCATION_ALIAS = re.compile(r" loc\(#\w+\)$")


class _Template(NamedTuple):
    name: str
    uses: list[tuple[int, Type]]  # which part of the split line names each operand, and its type
    results: list[tuple[int, str, Type]]  # the same for each result, with its `#1`
    attributes: dict[str, Attribute]


def _template_of(op: Op, uses: list[Name], parts: list[str], start: int) -> _Template | None:
    part_at = {position: index for index, position in enumerate(accumulate(map(len, parts), initial=start))}
    defined = parts[1::2][: len(parts) // 2 - len(uses)]
    results = [result.name.partition("#") for result in op.results]
    if defined != list(dict.fromkeys(name for name, _, _ in results)):
        return None  # a string holds something like a name, or the results have none
    return _Template(
        op.name,
        [(part_at[use.start()], operand.type) for use, operand in zip(uses, op.operands)],
        [(2 * defined.index(name) + 1, mark + n, value.type) for (name, mark, n), value in zip(results, op.results)],
        dict(op.attributes),
    )


class OpReader(Reader):
    def __init__(self, text: str, first_line: int) -> None:
        super().__init__(text, first_line)
        self.templates: dict[tuple[str, ...], _Template | None] = {}
        self.seen_once: dict[tuple[str, ...], tuple[Op, list[Name], list[str], int]] = {}  # most never come again
        self.names_read: set[str] = set()

    def _block(self, label: Name | None, arguments: Sequence[tuple[Name, Type]]) -> None:
        block = self.scope.define_block(label)
        if label:
            arguments = [*arguments, *(self.enclosed("(", self.argument) if self.at("(") else ())]
            self.expect(":")
        block.arguments = [self.scope.define(name[0], type, name.start()) for name, type in arguments]
        text, ops, templates, seen_once = self.text, block.ops, self.templates, self.seen_once
        while not text.startswith(("}", "^"), self.position) and self.position < len(text):
            whole = _WHOLE_LINE(text, self.position)
            if not whole:
                ops.append(self.operation()[0])
                continue
            line = whole[1]
            parts = _SPLIT_AT_NAMES(_LOCATION_ALIAS.sub("", line) if line[-1] == ")" else line)
            key = tuple(parts[::2])
            template = templates.get(key)
            if template is None and key in seen_once:
                template = templates[key] = _template_of(*seen_once.pop(key))
            op = template and self._copy(template, parts)
            if op:
                self.end, self.position = whole.end(1), whole.end()
            else:
                start = self.position
                op, uses = self.operation()
                if uses is not None and self.end == start + len(line.rstrip()) and not (op.regions or op.successors):
                    seen_once[key] = op, uses, parts, start
            ops.append(op)

    def _copy(self, template: _Template, parts: list[str]) -> Op | None:
        """None if anything is out of the ordinary: reading the line in full will then cope, or say what is wrong."""
        name, uses, named_results, attributes = template
        scope = self.scope
        values = scope.values
        operands = []
        for at, type in uses:
            operand = values.get(parts[at])
            if operand is None or (operand.type is not type and operand.type != type):
                return None
            operands.append(operand)
        results = []
        for at, suffix, type in named_results:
            result = parts[at] + suffix
            if "#" in parts[at]:
                return None
            if suffix or scope.awaited or result in values or f"{result}#0" in values:
                results.append(scope.define(result, type, self.position))
            else:
                values[result] = value = Value(type, result)
                results.append(value)
        return Op(name, operands, results, attributes.copy(), [], [], self.line_at(self.position))

    def operation(self) -> tuple[Op, list[Name] | None]:
        """Reads one in full. Also returns where its operands are named, unless it was left unread."""
        start, name = self.position, ""
        line = self.line_at(start)
        try:
            names = self._result_names()
            if self.at('"'):
                name = self.string()
                draft, uses, types, result_types = self._generic(name)
            else:
                name = self.next_word()
                if not name or ("." not in name and name not in BARE_NAMES and self._owner_known):
                    name = ""
                    raise self.expected("an operation")
                self.expect(name)
                name = BARE_NAMES.get(name, name)
                forms = forms_of(name)
                if not forms:
                    return read_unread(self, name, names, start, line), None
                draft, uses, types, result_types = self._custom(name, forms)
            if names and len(names) != len(result_types):
                raise self.fail(f"it has {len(result_types)} results, but {len(names)} are named", start)
            scope = self.scope
            operands = [scope.use(use, type) for use, type in zip(uses, types)]
            results = [scope.define(result, type, start) for result, type in zip(names, result_types)]
        except Mismatch as mismatch:
            raise self.error(mismatch, name) from None
        self.names_read.add(draft.name)
        results = results or [Value(type) for type in result_types]
        op = Op(draft.name, operands, results, draft.attributes, draft.regions, draft.successors, line)
        if op.regions:
            check_edges(op)
        return op, uses

    def _result_names(self) -> list[str]:
        if found := self.match(_ONE_RESULT):
            return [found[1]]
        if not self.at("%"):
            return []
        names: list[str] = []
        for found in self.separated(lambda: self.take(_RESULT, "a value's name")):
            count = int((found[2] or "1")[:9])
            if not 0 < count <= MAX_RESULTS - len(names):
                raise self.fail(f"an operation may name from 1 to {MAX_RESULTS} results", found.start())
            names += [found[1]] if count == 1 else [f"{found[1]}#{index}" for index in range(count)]
        self.expect("=")
        return names

    def _custom(self, name: str, forms: list[Form]) -> tuple[Draft, list[Name], list[Type | None], list[Type]]:
        end, regions_read = self.end, self._regions_read
        self._furthest = None
        for form in forms:
            draft = Draft(name)
            try:
                uses, types, result_types = form.read(self, draft)
                self._finish_operation()
                return draft, uses, types, result_types
            except Mismatch as mismatch:
                if self._regions_read != regions_read:
                    raise
                self.note(mismatch)
            self.advance(end)
        assert self._furthest
        raise self._furthest

    def _generic(self, name: str) -> tuple[Draft, list[Name], list[Type | None], list[Type]]:
        draft = Draft(name)
        uses = self.enclosed("(", self.use)
        if self.at("["):
            draft.successors = self.enclosed("[", self.label)
        if self.accept("<"):
            draft.attributes = self.dictionary()
            self.expect(">")
        if self.at("("):
            draft.regions = self.enclosed("(", lambda: self.region(name))
        if self.at("{"):
            draft.attributes |= self.dictionary()
        self.expect(":")
        start, type = self.position, self.type()
        if not isinstance(type, FunctionType) or len(type.inputs) != len(uses):
            raise self.fail(f"expected the types of {len(uses)} operands and of the results, found {type}", start)
        self._finish_operation()
        for form in forms_of(name)[:1]:
            form.normalise(draft.attributes)
        return draft, uses, list(type.inputs), list(type.results)

    def _finish_operation(self) -> None:
        self.skip_location()
        before_chatter = not self.nesting and "\n" in self.text[self.end : self.position]
        if self._owner_known and not before_chatter and not _MAY_FOLLOW.match(self.text, self.position):
            raise self.expected("the next operation")
