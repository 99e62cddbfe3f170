"""Operations, blocks and values.

An operation has the name, operand order and attributes of its generic form in today's MLIR, whatever spelling it was
read from. Properties and attributes share one dictionary; one that has a default may be absent.
"""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, field
from itertools import accumulate, pairwise

from simgpu.errors import InputError
from simgpu.ir.attributes import DYNAMIC, Attribute, Opaque
from simgpu.program.location import Location
from simgpu.program.types import Type


@dataclass(eq=False, slots=True)
class Value:
    type: Type
    name: str = ""  # as the user wrote it: `%acc`, `%15#1`
    op: Op | None = field(default=None, repr=False)  # None for a block's argument


@dataclass(eq=False, slots=True)
class Block:
    arguments: list[Value] = field(default_factory=list)
    ops: list[Op] = field(default_factory=list)


@dataclass(eq=False, slots=True)
class Region:
    blocks: list[Block] = field(default_factory=list)


@dataclass(eq=False, slots=True)
class Op:
    name: str
    operands: list[Value] = field(default_factory=list)
    results: list[Value] = field(default_factory=list)
    attributes: dict[str, Attribute] = field(default_factory=dict)
    regions: list[Region] = field(default_factory=list, repr=False)
    successors: list[Block] = field(default_factory=list, repr=False)  # their arguments are among the operands
    line: int = 0  # in the user's file

    def __post_init__(self) -> None:
        for result in self.results:
            result.op = self

    @property
    def result(self) -> Value:
        (result,) = self.results
        return result

    @property
    def body(self) -> Block:
        return self.regions[0].blocks[0]

    def segments(self) -> list[list[Value]]:
        """The operands, grouped by `operandSegmentSizes`."""
        ends = accumulate(self.attributes["operandSegmentSizes"], initial=0)
        return [self.operands[start:end] for start, end in pairwise(ends)]

    def mixed(self, static: str, dynamic: list[Value]) -> list[int | Value]:
        """The list in attribute `static`, with its dynamic entries taken from those operands."""
        remaining = list(reversed(dynamic))
        return [remaining.pop() if entry == DYNAMIC else entry for entry in self.attributes[static]]

    def flags(self, name: str) -> list[str]:
        """The words of an enumeration or flag attribute; none if it is absent."""
        attribute = self.attributes.get(name)
        return attribute.words if isinstance(attribute, Opaque) else []

    def walk(self) -> Iterator[Op]:
        """This operation and all inside it, in the order in which they are written."""
        pending = [self]
        while pending:
            op = pending.pop()
            yield op
            for region in reversed(op.regions):
                for block in reversed(region.blocks):
                    pending.extend(reversed(block.ops))

    def error(self, cause: str) -> InputError:
        return Location(self.line, self.name).error(cause)

    def blame(self, error: Exception) -> Exception:
        """What to raise for an exception that came up while working on this operation."""
        return Location(self.line, self.name).blame(error)
