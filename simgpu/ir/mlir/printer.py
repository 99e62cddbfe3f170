"""The pieces that custom forms are printed from: the names of values, labels and regions."""

from __future__ import annotations

import re
from abc import ABC, abstractmethod
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from itertools import count

from simgpu.ir.core import Block, Op, Region, Value
from simgpu.ir.mlir.scopes import ISOLATED
from simgpu.ir.mlir.spelling import type_text, types_text

_VALID_NAME = re.compile(r"%(?:\d+|[A-Za-z$._-][\w$.-]*)", re.ASCII)


class Printer(ABC):
    def __init__(self) -> None:
        self.indent = ""
        self._names: dict[Value | Block, str] = {}
        self._declared: set[Value] = set()  # the arguments that a form has written ahead of their region
        self._visible: dict[str, None] = {}
        self._wanted: set[str] = set()
        self._numbers: Iterator[int] = count()

    def names(self, values: Iterable[Value | Block]) -> str:
        """A value from outside what is printed goes by its own name."""
        return ", ".join([self._names.get(value) or getattr(value, "name", "") or "%unknown" for value in values])

    def typed(self, values: Sequence[Value]) -> str:
        return f"{self.names(values)} : {types_text(value.type for value in values)}" if values else ""

    def introduce(self, arguments: Sequence[Value]) -> str:
        """The names of a region's arguments, which it then does not repeat."""
        self._declared.update(arguments)
        return self.names(arguments)

    def declare(self, arguments: Sequence[Value]) -> str:
        return ", ".join(f"{self.introduce([argument])}: {type_text(argument.type)}" for argument in arguments)

    def successor(self, block: Block, values: Sequence[Value]) -> str:
        return self.names([block]) + (f"({self.typed(values)})" if values else "")

    def name_values(self, blocks: list[Block], owner: Op) -> None:
        """Names a region's own values first, so that none in a nested region can hide them."""
        outer = len(self._visible)
        if owner.name in ISOLATED or not self._names:
            self._numbers = count()
            self._wanted = {value.name.partition("#")[0] for op in owner.walk() for value in values_of(op)}
        for index, block in enumerate(blocks):
            self._names[block] = f"^bb{index}"
            for argument in block.arguments:
                self._names[argument] = self._free_name(argument.name, "%" if index else "%arg")
            for op in block.ops:
                if len({result.name for result in op.results if "#" not in result.name} - {""}) == len(op.results):
                    self._names |= {result: self._free_name(result.name, "%") for result in op.results}
                elif len(op.results) == 1:
                    self._names[op.result] = self._free_name(op.result.name, "%")
                else:
                    name = self._free_name(op.results[0].name, "%")
                    self._names |= {result: f"{name}#{at}" for at, result in enumerate(op.results)}
        for op in (op for block in blocks for op in block.ops):
            for region in op.regions:
                self.name_values(region.blocks, op)
        while len(self._visible) > outer:
            self._visible.popitem()

    def _free_name(self, wanted: str, prefix: str) -> str:
        name = wanted.partition("#")[0]
        if name in self._visible or not _VALID_NAME.fullmatch(name):
            if _VALID_NAME.fullmatch(name) and not name[1].isdigit():
                prefix = f"{name}_"
            candidates = (f"{prefix}{number}" for number in self._numbers)
            name = next(name for name in candidates if name not in self._wanted and name not in self._visible)
        self._visible[name] = None
        return name

    def region(self, owner: Op, region: Region, terminator: str = "") -> str:
        lines = ["{"]
        sources: dict[Block, list[Block]] = defaultdict(list)
        for block in region.blocks:
            for successor in block.ops[-1].successors if block.ops else ():
                sources[successor].append(block)
        outer = self.indent
        self.indent += "  "
        try:
            for index, block in enumerate(region.blocks):
                if index or not self._declared.issuperset(block.arguments):
                    arguments = f"({self.declare(block.arguments)})" if block.arguments else ""
                    lines.append(f"{outer}{self._names[block]}{arguments}:{self._predecessors(sources[block])}")
                self._declared.difference_update(block.arguments)
                ops = block.ops[:-1] if block.ops and _is_implicit(block.ops[-1], terminator) else block.ops
                lines += [self.indent + self.operation(op, owner.name) for op in ops]
        finally:
            self.indent = outer
        return "\n".join([*lines, f"{outer}}}"])

    def _predecessors(self, blocks: list[Block]) -> str:
        count = "pred" if len(blocks) == 1 else f"{len(blocks)} preds"
        return f"  // {count}: {self.names(blocks)}" if blocks else ""

    @abstractmethod
    def operation(self, op: Op, parent: str) -> str:
        """The text of an operation that lies directly inside one called `parent`."""


def values_of(op: Op) -> list[Value]:
    return [*op.results, *(value for region in op.regions for block in region.blocks for value in block.arguments)]


def _is_implicit(op: Op, terminator: str) -> bool:
    return op.name == terminator and not op.operands and not op.attributes and len(list(op.walk())) == 1
