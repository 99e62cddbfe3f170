"""Custom forms, declared once for both reading and printing. The table itself is in `forms/`, a file per dialect.

    form("memref.load", "%src[%at] {()} : SRC", "src at*:index -> element(SRC)", alignment=INT64)

The **syntax** is what follows the operation's name, spaced as it is printed:

| element | is |
| --- | --- |
| `%src` | a group of operands |
| `SRC`, `SRC*` | a type, or a list of types |
| `$alignment` | an attribute, spelled as its kind says (`kinds.py`) |
| `{}` | the other attributes; `{()}`, `{=}`, `{<>}`, `{<{}>}` and `{attributes}` print them in other styles |
| `` `...` `` | an optional part |
| `@Mixed(a,b)` | an element written by hand (`elements.py`, and beside the forms that need it) |

The **signature** lists the groups of operands in their generic order (`*` any number, `?` at most one), then the
results. A type is a variable, a type as written, or a function of a variable. A group `src` with no type has `SRC`,
and is unchecked if the syntax does not give that. `EVEN` says that the groups are of one size, with no
`operandSegmentSizes`. Keyword arguments declare the operation's own attributes.
"""

from __future__ import annotations

import re
from collections.abc import Callable
from dataclasses import dataclass
from functools import cache, cached_property, lru_cache
from importlib import import_module
from typing import Any

from simgpu.ir.attributes import Attribute, DenseArray
from simgpu.ir.core import Op, Value
from simgpu.ir.mlir.elements import (
    DIRECTIVES,
    Attr,
    Draft,
    Element,
    Literal,
    Operands,
    Optional,
    Rest,
    Sheet,
    Types,
    write_all,
)
from simgpu.ir.mlir.kinds import Kind
from simgpu.ir.mlir.parser import read_type
from simgpu.ir.mlir.printer import Printer
from simgpu.ir.mlir.reader import Reader
from simgpu.ir.mlir.scopes import Name
from simgpu.program.types import I1, I32, Type, element_of, with_element

SEGMENTS = "operandSegmentSizes"

_FILES = {
    **dict.fromkeys(("arith", "math", "index", "ub", "complex"), "arith"),
    **dict.fromkeys(("builtin", "func", "cf"), "func"),
    **dict.fromkeys(("memref", "tensor", "bufferization"), "memref"),
    **{dialect: dialect for dialect in ("scf", "affine", "vector", "gpu", "amdgpu", "rocdl", "llvm", "linalg")},
    **{dialect: dialect for dialect in ("iree_linalg_ext", "pcf")},
    **dict.fromkeys(("hal", "util", "flow", "stream"), "iree_runtime"),
    **dict.fromkeys(
        ("iree_codegen", "iree_gpu", "iree_tensor_ext", "iree_vector_ext", "iree_encoding"), "iree_codegen"
    ),
}
_MOVED = {  # old operations that are listed with their successors
    **dict.fromkeys(("tensor.pack", "tensor.unpack", "iree_linalg_ext.pack", "iree_linalg_ext.unpack"), "linalg"),
    **{
        f"flow.dispatch.{name}": "iree_codegen"
        for name in ("tensor.load", "tensor.store", "workload.ordinal", "workgroup")
    },
}
_TOKEN = re.compile(
    r"(\s*)(`|[%$]\w+|[A-Z]+\b\*?|\{(?:|\(\)|=|<>|<\{\}>|attributes)\}|@[A-Z]\w+(?:\((?:[\w.,-]+)?\))?|\w+|->|\S)"
)
_FORMS: dict[str, list[Form]] = {}

TYPE_FUNCTIONS: dict[str, Callable[[Any], Any]] = {"element": element_of, "bool": lambda type: with_element(type, I1)}


@dataclass(frozen=True)
class Group:
    name: str
    count: str  # "", "?" or "*"
    type: str


class Form:
    """`finish` completes a draft, with what the syntax leaves implicit. `prepare` takes that off a sheet again."""

    def __init__(
        self,
        syntax: str,
        signature: str,
        kinds: dict[str, Kind],
        finish: Callable[[Draft], None] | None,
        prepare: Callable[[Sheet], None] | None,
        printed: bool,
    ) -> None:
        self.syntax = syntax
        self.signature = signature
        self.kinds = kinds
        self.finish = finish
        self.prepare = prepare
        self.printed = printed

    @cached_property
    def groups(self) -> list[Group]:
        parts = re.findall(r"(\w+)([*?]?)(?::(\S+))?", self.signature.partition("->")[0])
        return [Group(name, count, type or name.upper()) for name, count, type in parts]

    @cached_property
    def results(self) -> list[str]:
        return self.signature.partition("->")[2].replace("EVEN", "").split()

    @property
    def is_generic_only(self) -> bool:
        return self.syntax == "@Nothing"

    @cached_property
    def has_segments(self) -> bool:
        return sum(bool(group.count) for group in self.groups) > 1 and "EVEN" not in self.signature

    @cached_property
    def tokens(self) -> set[str]:
        return {token for _, token in _TOKEN.findall(self.syntax)}

    @cached_property
    def elements(self) -> list[Element]:
        syntax = self.syntax if self.syntax.startswith(("(", "[", "<", "`[", "`(")) else f" {self.syntax}"
        levels: list[list[Element]] = [[]]
        optional_spaced = False
        for space, token in _TOKEN.findall(syntax):
            if token == "`" and len(levels) == 1:
                levels.append([])
                optional_spaced = bool(space)
                continue
            element = Optional(levels.pop()) if token == "`" else self._element(token)
            element.spaced = optional_spaced if token == "`" else bool(space)
            levels[-1].append(element)
        return levels[0]

    def _element(self, token: str) -> Element:
        if token[0] == "%":
            return Operands(token[1:], next(group for group in self.groups if group.name == token[1:]).count == "*")
        if token[0] == "$":
            return Attr(token[1:], self.kinds[token[1:]])
        if token[0] == "@" and len(token) > 1:
            name, *arguments = re.split("[(,]", token[1:].removesuffix(")"))
            return DIRECTIVES[name](*(arguments if any(arguments) else ()))
        if token[0] == "{" and len(token) > 1:
            placed = re.findall(r"(?:\$|@\w+\()(\w+)", self.syntax)
            placed += [name for each in re.findall(r"@(\w+)", self.syntax) for name in DIRECTIVES[each].places]
            return Rest(token[1:-1], {name: kind for name, kind in self.kinds.items() if name not in placed}, placed)
        if token.rstrip("*").isupper():
            return Types(token.rstrip("*"), token.endswith("*"), llvm=token.startswith("PTR"))
        return Literal(token)

    def normalise(self, attributes: dict[str, Attribute]) -> None:
        """Gives declared attributes today's types and spellings, and fills in the defaults."""
        for name, kind in self.kinds.items():
            if name in attributes:
                attributes[name] = kind.normal(attributes[name])
                if attributes[name] is None:
                    del attributes[name]
            elif kind.default is not None:
                attributes[name] = kind.default

    def read(self, reader: Reader, draft: Draft) -> tuple[list[Name], list[Type | None], list[Type]]:
        """Fills in the draft. Returns the operands, the types that are stated for them, and the results' types."""
        start = reader.position
        for element in self.elements:
            element.read(reader, draft)
        self.normalise(draft.attributes)
        uses: list[Name] = []
        types: list[Type | None] = []
        try:
            if self.finish:
                self.finish(draft)
            for group in self.groups:
                names = draft.groups.get(group.name, [])
                stated = stated_type(group.type, draft.types)
                if isinstance(stated, list) and len(stated) != len(names):
                    raise ValueError(f"{len(names)} values are given {len(stated)} types")
                uses += names
                types += stated if isinstance(stated, list) else [stated] * len(names)
            results = self._result_types(draft.types)
        except ValueError as error:
            raise reader.fail(str(error), max(start, reader.end - 1)) from None
        if self.has_segments:
            sizes = [len(draft.groups.get(group.name, ())) for group in self.groups]
            draft.attributes[SEGMENTS] = DenseArray(sizes, I32)
        return uses, types, results

    def _result_types(self, variables: dict[str, Any]) -> list[Type]:
        types = []
        for result in self.results:
            stated = stated_type(result.rstrip("*?"), variables)
            if stated is None and result[-1] not in "*?":
                raise ValueError("the type of its result is missing")
            types += stated if isinstance(stated, list) else [stated] if stated else []
        return types

    def write(self, printer: Printer, op: Op) -> str:
        """Raises LookupError, TypeError, ValueError or AttributeError if the operation does not fit the form."""
        attributes = dict(op.attributes)
        self.normalise(attributes)
        if (groups := self.split(op)) is None:
            raise ValueError("the operands do not fit")
        attributes.pop(SEGMENTS, None)
        for name, kind in self.kinds.items():
            if kind.default is not None and attributes[name] == kind.default:
                del attributes[name]
        sheet = Sheet(op, printer, groups, self._bind(op, groups), attributes)
        if self.prepare:
            self.prepare(sheet)
        text = write_all(self.elements, sheet)
        if sheet.attributes:
            raise ValueError("an attribute has no place")
        return text

    def split(self, op: Op) -> dict[str, list[Value]] | None:
        """The operands of each group, or None if they do not fit."""
        variable = sum(bool(group.count) for group in self.groups)
        spare = (len(op.operands) - len(self.groups) + variable) // (variable or 1)
        sizes = op.attributes.get(SEGMENTS) if self.has_segments else [spare if g.count else 1 for g in self.groups]
        if not isinstance(sizes, tuple | list) or len(sizes) != len(self.groups):
            return None
        groups, at = {}, 0
        for group, size in zip(self.groups, sizes):
            if not isinstance(size, int) or size < (not group.count) or (size > 1 and group.count != "*"):
                return None
            groups[group.name] = op.operands[at : at + size]
            at += size
        return groups if at == len(op.operands) else None

    def _bind(self, op: Op, groups: dict[str, list[Value]]) -> dict[str, Any]:
        """The type variables' values."""
        slots = [(group.type, group.count == "*", groups[group.name]) for group in self.groups]
        if len(self.results) == 1 and self.results[0][-1] in "*?":
            slots.append((self.results[0][:-1], self.results[0][-1] == "*", op.results))
        else:
            slots += [(result, False, [value]) for result, value in zip(self.results, op.results, strict=True)]
        variables: dict[str, Any] = {}
        slots = [(type, many or f"{type}*" in self.tokens, values) for type, many, values in slots]
        for expression, many, values in sorted(slots, key=lambda slot: slot[1]):
            if expression.isupper() and (many or values):
                variables.setdefault(expression, [value.type for value in values] if many else values[0].type)
        for expression, _, values in slots:
            stated = stated_type(expression, variables)
            if [value.type for value in values] != (stated if isinstance(stated, list) else [stated] * len(values)):
                raise ValueError("the types do not fit")
        return variables


def stated_type(expression: str, variables: dict[str, Any]) -> Any:
    """None if it depends on a variable that has no value. Raises ValueError if a function does not apply."""
    if expression.isupper():
        return variables.get(expression)
    function, parenthesis, argument = expression.partition("(")
    if not parenthesis:
        return _fixed_type(expression)
    return TYPE_FUNCTIONS[function](variables[argument[:-1]]) if argument[:-1] in variables else None


_fixed_type = cache(read_type)


def form(
    names: str,
    syntax: str,
    signature: str = "",
    finish: Callable[[Draft], None] | None = None,
    prepare: Callable[[Sheet], None] | None = None,
    /,
    **kinds: Kind,
) -> None:
    """Declares a spelling of today's."""
    _declare(names, Form(syntax, signature, kinds, finish, prepare, printed=True))


def old_form(names: str, syntax: str, signature: str = "", finish: Any = None, /, **kinds: Kind) -> None:
    """Declares a spelling that is read but never printed. It inherits the attributes, and any signature, of today's."""
    today = _FORMS.get(names.split()[0])
    if today:
        signature, kinds, finish = signature or today[0].signature, today[0].kinds | kinds, finish or today[0].finish
    _declare(names, Form(syntax, signature, kinds, finish, None, printed=False))


def generic_only(names: str, /, **kinds: Kind) -> None:
    """Declares the attributes of operations that have no custom form."""
    _declare(names, Form("@Nothing", "", kinds, None, None, printed=False))


def qualified(names: str) -> list[str]:
    """After the first of `names`, the dialect may be left out."""
    dialect = names.partition(".")[0]
    return [name if name.partition(".")[0] in _FILES and "." in name else f"{dialect}.{name}" for name in names.split()]


def _declare(names: str, spelling: Form) -> None:
    for name in qualified(names):
        _FORMS.setdefault(name, []).append(spelling)


@cache
def _load(file: str) -> None:
    import_module(f"simgpu.ir.mlir.forms.{file}")


@lru_cache(maxsize=4096)
def forms_of(name: str) -> list[Form]:
    """An operation's spellings, today's first. A name that ends in `.*` in the table stands for a family."""
    if file := _MOVED.get(name.partition("_count")[0]) or _FILES.get(name.partition(".")[0]):
        _load(file)
        if name in _FORMS:
            return _FORMS[name]
        for _ in range(min(name.count("."), 8)):
            name = name.rpartition(".")[0]
            if f"{name}.*" in _FORMS:
                return _FORMS[f"{name}.*"]
    return []
