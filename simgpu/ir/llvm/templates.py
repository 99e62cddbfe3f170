"""Most lines repeat another but for their names, or but for a last number, so each shape of line is parsed once."""

from __future__ import annotations

import re
from typing import NamedTuple

from simgpu.ir.attributes import DenseArray, Integer
from simgpu.ir.llvm.instructions import Instruction
from simgpu.ir.llvm.operands import CONSTANT, Template, integer_of
from simgpu.ir.llvm.tokens import NAME, Definitions
from simgpu.program.types import I32, I64, Type

_split_at_names = re.compile(rf"(%{NAME})", re.ASCII).split
_SMALL_NUMBER = re.compile(r"-?\d{1,8}", re.ASCII)  # so that it fits any i32, and a getelementptr's attribute
_ENDS_IN_OPERAND = frozenset(
    f"llvm.{name}"
    for name in ("add", "mul", "and", "or", "xor", "shl", "lshr", "icmp", "extractelement", "insertelement")
)


class Shape(NamedTuple):
    template: Template
    named: bool  # its first name is its result's


class Templates:
    def __init__(self, definitions: Definitions) -> None:
        self.definitions = definitions
        self._constants: dict[tuple[str, Type], Template] = {}
        self._shapes: dict[str, Shape] = {}
        self._by_head: dict[str, Shape] = {}  # by all of the shape before its last number

    def read(self, text: str) -> tuple[Shape, list[str]]:
        """A line's shape, and its local names."""
        pieces = _split_at_names(text)
        key, names = "\n".join(pieces[::2]), pieces[1::2]
        if shape := self._shapes.get(key):
            return shape, names
        head, _, last = key.rpartition(" ")
        numbered = _SMALL_NUMBER.fullmatch(last)
        if numbered and (similar := self._by_head.get(head)):
            shape = self._shapes[key] = Shape(self._renumbered(similar.template, last), similar.named)
            return shape, names
        reader = self.reader(text)
        named = reader.next[:1] == "%"
        if named:
            reader.local()
            reader.expect("=")
        shape = Shape(reader.read(), named)
        if reader.names == names:  # and so none of them is a type's, or inside a string
            self._shapes[key] = shape
            if numbered and _ends_in_number(shape.template, head):
                self._by_head[head] = shape
        return shape, reader.names

    def reader(self, text: str) -> Instruction:
        return Instruction(text, self.definitions, self._constants)

    def _renumbered(self, template: Template, number: str) -> Template:
        operands, attributes = template.operands, template.attributes
        if template.name == "llvm.getelementptr":
            indices = DenseArray((*attributes["rawConstantIndices"][:-1], int(number)), I32)
            return Template(template.name, template.type, operands, attributes | {"rawConstantIndices": indices})
        type = operands[-1].type
        assert type is not None
        constant = self._constants.get((number, type))
        if constant is None:
            constant = self._constants[number, type] = Template(
                CONSTANT, type, (), {"value": Integer(int(number), type)}
            )
        return Template(template.name, template.type, (*operands[:-1], constant), attributes)


def _ends_in_number(template: Template, head: str) -> bool:
    """Whether the line's last number is its last operand or index, of 32 or 64 bits."""
    if head.endswith("align"):
        return False
    if template.name == "llvm.getelementptr":
        return head.endswith((", i32", ", i64"))
    last = template.operands[-1] if template.name in _ENDS_IN_OPERAND else None
    return last is not None and integer_of(last) is not None and last.type in (I32, I64)
