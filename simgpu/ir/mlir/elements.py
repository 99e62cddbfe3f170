"""The elements that a custom form is made of. Each both reads and writes its part of an operation."""

from __future__ import annotations

import re
from dataclasses import dataclass, field
from typing import Any

from simgpu.ir.attributes import DYNAMIC, UNIT, Attribute, Unit
from simgpu.ir.core import Block, Op, Region, Value
from simgpu.ir.mlir.kinds import PRESENT, Kind
from simgpu.ir.mlir.printer import Printer
from simgpu.ir.mlir.reader import Reader
from simgpu.ir.mlir.scanner import INTEGER, Mismatch
from simgpu.ir.mlir.scopes import Name
from simgpu.ir.mlir.spelling import entries_text, results_text, type_text, types_text
from simgpu.program.types import Type


@dataclass(slots=True)
class Draft:
    """What has been read of one operation."""

    name: str
    groups: dict[str, list[Name]] = field(default_factory=dict)
    types: dict[str, Any] = field(default_factory=dict)  # a type, or a list of them, for each variable
    attributes: dict[str, Attribute] = field(default_factory=dict)
    regions: list[Region] = field(default_factory=list)
    successors: list[Block] = field(default_factory=list)
    arguments: list[tuple[Name, Type]] = field(default_factory=list)  # of the next region


@dataclass(slots=True)
class Sheet:
    """One operation, laid out for writing. Elements remove the attributes that they write."""

    op: Op
    printer: Printer
    groups: dict[str, list[Value]]
    types: dict[str, Any]
    attributes: dict[str, Attribute]

    def names(self, group: str) -> str:
        return self.printer.names(self.groups[group])


class Element:
    spaced = False  # a space comes before it, if it writes anything
    is_literal = False
    places: tuple[str, ...] = ()  # attributes that it writes, though the form does not name them

    def read(self, reader: Reader, draft: Draft) -> None:
        raise NotImplementedError

    def write(self, sheet: Sheet) -> str:
        raise NotImplementedError

    def is_present(self, sheet: Sheet) -> bool:
        """Whether an optional group that starts with it is written."""
        return True

    def may_start(self, reader: Reader) -> bool:
        """Whether an optional group that starts with it is worth trying."""
        return True


def write_all(elements: list[Element], sheet: Sheet) -> str:
    return "".join(" " * element.spaced + text for element in elements if (text := element.write(sheet)))


@dataclass
class Literal(Element):
    text: str
    is_literal = True

    def __post_init__(self) -> None:
        self.is_word = len(self.text) > 1 and self.text[0].isalpha()

    def read(self, reader: Reader, draft: Draft) -> None:
        if self.is_word:
            reader.expect_word(self.text)
        else:
            reader.expect(self.text)

    def write(self, sheet: Sheet) -> str:
        return self.text

    def may_start(self, reader: Reader) -> bool:
        return reader.at(self.text)


@dataclass
class Operands(Element):
    group: str
    many: bool

    def read(self, reader: Reader, draft: Draft) -> None:
        draft.groups[self.group] = reader.uses() if self.many else [reader.use()]

    def write(self, sheet: Sheet) -> str:
        return sheet.names(self.group)

    def is_present(self, sheet: Sheet) -> bool:
        return bool(sheet.groups[self.group])

    def may_start(self, reader: Reader) -> bool:
        return reader.at_use()


@dataclass
class Types(Element):
    variable: str
    many: bool
    llvm: bool  # `<3>` may stand for `!llvm.ptr<3>`

    def read(self, reader: Reader, draft: Draft) -> None:
        if self.many:
            draft.types[self.variable] = reader.types() if reader.at_type() else []
            return
        start, type = reader.position, reader.llvm_type() if self.llvm else reader.type()
        if (earlier := draft.types.setdefault(self.variable, type)) is not type and earlier != type:
            raise reader.fail(f"expected {earlier} again, found {type}", start)

    def write(self, sheet: Sheet) -> str:
        return (types_text if self.many else type_text)(sheet.types[self.variable])

    def is_present(self, sheet: Sheet) -> bool:
        return bool(sheet.types.get(self.variable))


@dataclass
class Attr(Element):
    name: str
    kind: Kind

    def read(self, reader: Reader, draft: Draft) -> None:
        draft.attributes[self.name] = self.kind.read(reader)

    def write(self, sheet: Sheet) -> str:
        return self.kind.write(sheet.attributes.pop(self.name) if self.is_present(sheet) else self._default())

    def is_present(self, sheet: Sheet) -> bool:
        return self.name in sheet.attributes

    def _default(self) -> Attribute:
        if self.kind.default is None:
            raise KeyError(self.name)
        return self.kind.default


class Optional(Element):
    """It is there if all is there up to its anchor: the first element that is not a literal."""

    def __init__(self, elements: list[Element]) -> None:
        self.elements = elements
        self.anchor = next((at for at, element in enumerate(elements) if not element.is_literal), None)

    def read(self, reader: Reader, draft: Draft) -> None:
        if not self.elements[0].may_start(reader):
            return
        end, decided = reader.end, len(self.elements) if self.anchor is None else self.anchor + 1
        try:
            for element in self.elements[:decided]:
                element.read(reader, draft)
        except Mismatch as mismatch:
            reader.note(mismatch)
            reader.advance(end)
            return
        for element in self.elements[decided:]:
            element.read(reader, draft)

    def write(self, sheet: Sheet) -> str:
        present = self.anchor is not None and self.elements[self.anchor].is_present(sheet)
        return write_all(self.elements, sheet) if present else ""


@dataclass
class Rest(Element):
    """The attributes that the form does not place, which each release spells in its own way.

    It reads any mixture of `name(value)`, `name = value`, `<name = value>` and `{name = value}`, and writes today's.
    """

    style: str  # "", "()", "=", "<>", "<{}>" or "attributes"
    kinds: dict[str, Kind]
    placed: list[str]

    def read(self, reader: Reader, draft: Draft) -> None:
        while (first := reader.text[reader.position : reader.position + 1]) not in ":%}":
            if first == "<" and (self.style == "<>" or reader.at("<{")):
                reader.expect("<")
                if reader.at("{"):
                    draft.attributes |= reader.dictionary()
                else:
                    draft.attributes.update(reader.separated(lambda: self._property(reader)))
                reader.expect(">")
            elif reader.accept_word("attributes") if self.style == "attributes" else reader.at_dictionary():
                draft.attributes |= reader.dictionary()
            elif self.kinds and (name := reader.next_word()) in self.kinds:
                reader.expect(name)
                draft.attributes[name] = self._keyword_value(reader, self.kinds[name])
            else:
                return

    def _property(self, reader: Reader) -> tuple[str, Attribute]:
        name = reader.word()
        if not reader.accept("="):
            return name, UNIT
        kind, end = self.kinds.get(name), reader.end
        try:
            return name, reader.attribute()
        except Mismatch:
            if kind is None:
                raise
        reader.advance(end)
        return name, kind.read(reader)

    def _keyword_value(self, reader: Reader, kind: Kind) -> Attribute:
        parenthesised = kind is not PRESENT and not reader.accept("=") and reader.accept("(")
        value = kind.read(reader)
        if parenthesised:
            reader.expect(")")
        return value

    def write(self, sheet: Sheet) -> str:
        parts = []
        if self.style in ("()", "=", "<>"):
            for name, kind in self.kinds.items():
                if isinstance(sheet.attributes.get(name), Unit):
                    del sheet.attributes[name]
                    parts.append(name)
                elif name in sheet.attributes:
                    text = kind.write(sheet.attributes.pop(name))
                    parts.append(f"{name}({text})" if self.style == "()" else f"{name} = {text}")
        if self.style == "<{}>" and (own := self.kinds.keys() & sheet.attributes.keys()):
            parts.append(f"<{{{entries_text({name: sheet.attributes.pop(name) for name in own})}}}>")
        if parts and self.style == "<>":
            parts = [f"<{', '.join(parts)}>"]
        if others := {name: sheet.attributes.pop(name) for name in list(sheet.attributes) if name not in self.placed}:
            parts.append("attributes " * (self.style == "attributes") + f"{{{entries_text(others)}}}")
        return " ".join(parts)


DIRECTIVES: dict[str, type[Element]] = {}


def directive(element: type[Element]) -> type[Element]:
    """Lets forms name an element of their own, as `@Element` or `@Element(argument,...)`."""
    DIRECTIVES[element.__name__] = element
    return element


@directive
@dataclass
class Mixed(Element):
    """`%a, 4, %b`: the integers go to an attribute, with a mark for each operand."""

    attribute: str
    group: str
    mark: str = str(DYNAMIC)

    def read(self, reader: Reader, draft: Draft) -> None:
        uses = draft.groups[self.group] = []

        def entry() -> int:
            if not reader.at("%"):
                return reader.integer()
            uses.append(reader.use())
            return int(self.mark)

        empty = not reader.at("%") and not INTEGER.match(reader.text, reader.position)
        draft.attributes[self.attribute] = () if empty else reader.plain_integers() or reader.separated(entry)

    def is_present(self, sheet: Sheet) -> bool:
        return self.attribute in sheet.attributes

    def write(self, sheet: Sheet) -> str:
        values = list(reversed(sheet.groups[self.group]))
        entries = sheet.attributes.pop(self.attribute)
        return ", ".join(
            sheet.printer.names([values.pop()]) if entry == int(self.mark) else f"{entry:d}" for entry in entries
        )


@directive
@dataclass
class Results(Element):
    """`f32` or `(f32, i1)`. `@Results(always)` is never written without the parentheses."""

    parentheses: str = ""

    def read(self, reader: Reader, draft: Draft) -> None:
        draft.types["R"] = reader.result_types()

    def write(self, sheet: Sheet) -> str:
        return f"({types_text(sheet.types['R'])})" if self.parentheses else results_text(sheet.types["R"])

    def is_present(self, sheet: Sheet) -> bool:
        return bool(sheet.op.results)


@directive
@dataclass
class Stripped(Element):
    """`<3>` for `!llvm.ptr<3>`, or `<(i32, i32)>` for such a struct."""

    variable: str

    def read(self, reader: Reader, draft: Draft) -> None:
        draft.types[self.variable] = reader.llvm_type()

    def write(self, sheet: Sheet) -> str:
        return re.sub(r"^!llvm\.(ptr|struct)(?=<)", "", type_text(sheet.types[self.variable]))


@directive
@dataclass
class Successor(Element):
    """`^bb1(%a : i32)`."""

    group: str
    index: str = "0"

    def read(self, reader: Reader, draft: Draft) -> None:
        block, draft.groups[self.group], draft.types[self.group.upper()] = reader.successor()
        draft.successors.append(block)

    def write(self, sheet: Sheet) -> str:
        return sheet.printer.successor(sheet.op.successors[int(self.index)], sheet.groups[self.group])


@directive
@dataclass
class Body(Element):
    """A region. Its arguments are those that the form has named so far, or else its first block's.

    `terminator` is added where it is missing, and not written where it has no operands.
    """

    terminator: str = ""
    index: str = "0"

    def read(self, reader: Reader, draft: Draft) -> None:
        region = reader.region(draft.name, draft.arguments)
        draft.arguments = []
        if self.terminator:
            reader.terminate(region, self.terminator)
        draft.regions.append(region)

    def write(self, sheet: Sheet) -> str:
        return sheet.printer.region(sheet.op, sheet.op.regions[int(self.index)], self.terminator)

    def is_present(self, sheet: Sheet) -> bool:
        return any(region.blocks for region in sheet.op.regions[int(self.index) :][:1])

    def may_start(self, reader: Reader) -> bool:
        return reader.at("{")


@directive
class Arguments(Element):
    """`(%a: i32, %b: f32)`, the arguments of the region that follows."""

    def __init__(self, index: str = "0") -> None:
        self.index = int(index)

    def read(self, reader: Reader, draft: Draft) -> None:
        draft.arguments += reader.enclosed("(", reader.argument)

    def write(self, sheet: Sheet) -> str:
        return f"({sheet.printer.declare(sheet.op.regions[self.index].blocks[0].arguments)})"

    def is_present(self, sheet: Sheet) -> bool:
        return any(region.blocks for region in sheet.op.regions[self.index :][:1])


@directive
class Traits(Element):
    """The leading dictionary of `linalg.generic` or `vector.contract`, in which iterator types are strings."""

    places = ("doc", "fastmath", "indexing_maps", "iterator_types", "kind", "library_call")

    def read(self, reader: Reader, draft: Draft) -> None:
        start, traits = reader.position, reader.attribute()
        if not isinstance(traits, dict):
            raise reader.fail("expected a dictionary", start)
        draft.attributes |= traits

    def write(self, sheet: Sheet) -> str:
        traits = {name: sheet.attributes.pop(name) for name in self.places if name in sheet.attributes}
        traits["iterator_types"] = tuple(kind.body for kind in traits["iterator_types"])
        return f"{{{entries_text(traits)}}}"


@directive
class Newline(Element):
    def read(self, reader: Reader, draft: Draft) -> None:
        pass

    def write(self, sheet: Sheet) -> str:
        return f"\n{sheet.printer.indent}  "


@directive
class Nothing(Element):
    def read(self, reader: Reader, draft: Draft) -> None:
        raise reader.fail("it has no custom form, so its name must be in quotes")
