"""Which value or block a name stands for."""

from __future__ import annotations

import re
from dataclasses import dataclass, field

from simgpu.ir.core import Block, Region, Value
from simgpu.ir.mlir.scanner import Mismatch
from simgpu.ir.types import OpaqueType
from simgpu.program.types import Type

Name = re.Match[str]  # of a value or a block, where it is written

ISOLATED = {"builtin.module", "func.func", "llvm.func", "gpu.func", "util.func", "flow.dispatch.workgroups"}
UNKNOWN = OpaqueType("!simgpu.unknown")  # until a use states the type


@dataclass(eq=False)
class OpenRegion:
    region: Region
    first_value: int  # how many names were defined when it opened
    blocks: dict[str, Block] = field(default_factory=dict)
    awaited_blocks: dict[str, Name] = field(default_factory=dict)


class Scope:
    """The names of one function, or of another region that sees nothing outside it."""

    def __init__(self) -> None:
        self.values: dict[str, Value] = {}
        self.regions: list[OpenRegion] = []
        # A value may be used before it is written, from another block. Each such use notes the blocks around it.
        self.awaited: dict[str, tuple[Value, list[tuple[Name, dict[Region, Block]]]]] = {}

    def open(self) -> Region:
        self.regions.append(OpenRegion(Region(), len(self.values)))
        return self.regions[-1].region

    def close(self) -> None:
        closed = self.regions.pop()
        for name in closed.awaited_blocks.values():
            raise Mismatch(f"the block {name[0]} is not defined", name.start())
        if not self.regions:
            for _, uses in self.awaited.values():
                raise Mismatch(f"{uses[0][0][0]} is not defined", uses[0][0].start())
        while len(self.values) > closed.first_value:
            self.values.popitem()

    def find(self, name: str) -> Value | None:
        """`%a` and `%a#0` are the same."""
        return self.values.get(name) or self.values.get(name[:-2] if name.endswith("#0") else f"{name}#0")

    def use(self, name: Name, type: Type | None) -> Value:
        value = self.values.get(name[0]) or self.find(name[0])
        if value is None:
            value, uses = self.awaited.setdefault(name[0].removesuffix("#0"), (Value(UNKNOWN), []))
            uses.append((name, {each.region: each.region.blocks[-1] for each in self.regions}))
        if type is not None and value.type is not type:
            if value.type is UNKNOWN:
                value.type = type
            elif value.type != type:
                raise Mismatch(f"{name[0]} is used as {type}, but it is {value.type}", name.start())
        return value

    def define(self, name: str, type: Type, position: int) -> Value:
        if self.find(name):
            raise Mismatch(f"{name} is defined twice", position)
        if not self.awaited:
            value = self.values[name] = Value(type, name)
            return value
        value, uses = self.awaited.pop(name.removesuffix("#0"), (Value(type), []))
        region = self.regions[-1].region
        for use, blocks in uses:
            if region not in blocks:
                raise Mismatch(f"{use[0]} is not defined", use.start())
            if blocks[region] is region.blocks[-1]:
                raise Mismatch(f"{use[0]} is used before it is defined", use.start())
            if UNKNOWN not in (type, value.type) and value.type != type:
                raise Mismatch(f"{use[0]} is used as {value.type}, but it is {type}", use.start())
        if type is not UNKNOWN:
            value.type = type
        value.name = name
        self.values[name] = value
        return value

    def use_block(self, name: Name) -> Block:
        region = self.regions[-1]
        if name[0] not in region.blocks:
            region.blocks[name[0]] = Block()
            region.awaited_blocks[name[0]] = name
        return region.blocks[name[0]]

    def define_block(self, name: Name | None) -> Block:
        region, block = self.regions[-1], Block()
        if name:
            if name[0] in region.blocks and not region.awaited_blocks.pop(name[0], None):
                raise Mismatch(f"the block {name[0]} is defined twice", name.start())
            block = region.blocks.setdefault(name[0], block)
        region.region.blocks.append(block)
        return block
