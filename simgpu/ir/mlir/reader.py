"""The pieces that custom forms are read from: values, labels and regions."""

from __future__ import annotations

import re
from abc import ABC, abstractmethod
from collections.abc import Sequence

from simgpu.errors import InputError
from simgpu.ir.core import Block, Op, Region
from simgpu.ir.mlir.parser import Parser
from simgpu.ir.mlir.scanner import MAX_NESTING, Mismatch
from simgpu.ir.mlir.scopes import ISOLATED, Name, Scope
from simgpu.program.types import Type

USE = re.compile(r"%[\w$.-]++(?:#\d++)?", re.ASCII)
RESULTS = re.compile(r"%[\w$.-]++(?:\s*:\s*\d+)?(?:\s*,\s*%[\w$.-]++(?:\s*:\s*\d+)?)*+\s*=", re.ASCII)
_NEW_NAME = re.compile(r"%[\w$.-]+", re.ASCII)
_LABEL = re.compile(r"\^[\w$.-]+", re.ASCII)
_DICTIONARY = re.compile(r'\{\s*(?:\}|(?:[\w$.]+|"[^"\n]*")\s*[=,}])')


class Reader(Parser, ABC):
    def __init__(self, text: str, first_line: int) -> None:
        super().__init__(text)
        self.scope = Scope()
        self.nesting = 0
        self._furthest: Mismatch | None = None
        self._owner_known = True  # an unknown operation may let those inside it leave out their dialect
        self._regions_read = 0
        self._counted = 0
        self._line = first_line

    def line_at(self, position: int) -> int:
        if position >= self._counted:
            self._line += self.text.count("\n", self._counted, position)
        else:
            self._line -= self.text.count("\n", position, self._counted)
        self._counted = position
        return self._line

    def error(self, mismatch: Mismatch, name: str = "") -> InputError:
        position = min(mismatch.position, len(self.text.rstrip()))
        cause = f"{name}: {mismatch.cause}" if name else mismatch.cause
        return InputError(" ".join(cause[:600].split()) + "..." * (len(cause) > 600), self.line_at(position))

    def note(self, mismatch: Mismatch) -> None:
        """Of all the spellings tried, the one that got furthest explains a failure best."""
        if self._furthest is None or mismatch.position > self._furthest.position:
            self._furthest = mismatch

    def at_use(self) -> bool:
        return self.at("%") and not RESULTS.match(self.text, self.position)

    def sizes(self) -> list[Name]:
        """`{%rows, %columns}` after a type, or nothing."""
        return self.enclosed("{", self.use) if self.at("{%") and not RESULTS.match(self.text, self.position + 1) else []

    def at_dictionary(self) -> bool:
        return bool(_DICTIONARY.match(self.text, self.position))

    def use(self) -> Name:
        return self.take(USE, "a value")

    def uses(self) -> list[Name]:
        """Any number. A comma that something else follows is left."""
        names = [self.use()] if self.at("%") else []
        while names and self.accept(","):
            if not self.at("%"):
                self.advance(names[-1].end())
                break
            names.append(self.use())
        return names

    def typed_uses(self) -> tuple[list[Name], list[Type]]:
        """`%a, %b : i32, f32`, or nothing."""
        names = self.uses()
        if not names:
            return [], []
        self.expect(":")
        types = self.types()
        if len(types) != len(names):
            raise self.fail(f"{len(names)} values are given {len(types)} types")
        return names, types

    def new_name(self) -> Name:
        return self.take(_NEW_NAME, "a value's name")

    def argument(self) -> tuple[Name, Type]:
        name = self.new_name()
        self.expect(":")
        type = self.type()
        self.skip_location()
        return name, type

    def label(self) -> Block:
        return self.scope.use_block(self.take(_LABEL, "a block"))

    def successor(self) -> tuple[Block, list[Name], list[Type]]:
        block = self.label()
        if not self.accept("("):
            return block, [], []
        names, types = self.typed_uses()
        self.expect(")")
        return block, names, types

    def region(self, owner: str, arguments: Sequence[tuple[Name, Type]] = (), known: bool = True) -> Region:
        """Past its brace, no other spelling of the owner is tried: what is wrong is the user's error."""
        self.expect("{")
        outer = self.scope, self._owner_known
        self._owner_known = known
        if owner in ISOLATED:
            self.scope = Scope()
        self.nesting += 1
        self._regions_read += 1
        try:
            if self.nesting > MAX_NESTING:
                raise self.fail(f"regions are nested more than {MAX_NESTING} deep")
            region = self.scope.open()
            if arguments or not self.at(("^", "}")):
                self._block(None if arguments and not self.at("^") else self.match(_LABEL), arguments)
            while self.at("^"):
                self._block(self.take(_LABEL, "a block"), ())
            if self.at_end():
                raise self.fail(f"the text ends inside {owner}, so it was cut short or lacks a '}}'")
            self.expect("}")
            self.scope.close()
        except Mismatch as mismatch:
            raise self.error(mismatch) from None
        self.nesting -= 1
        self.scope, self._owner_known = outer
        return region

    def terminate(self, region: Region, terminator: str) -> None:
        if not region.blocks:
            region.blocks.append(Block())
        ops = region.blocks[-1].ops
        if not ops or ops[-1].name != terminator:
            regions = [Region([Block()])] if terminator == "scf.forall.in_parallel" else []
            ops.append(Op(terminator, regions=regions, line=self.line_at(self.end)))

    @abstractmethod
    def _block(self, label: Name | None, arguments: Sequence[tuple[Name, Type]]) -> None:
        """Reads a block's operations into the open region."""
