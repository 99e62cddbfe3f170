"""Walks the IR that the entry reaches, and has each operation's meaning build its steps."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import cache, cached_property
from math import prod
from typing import Any

import numpy as np

from simgpu.frontends.mlir.assumptions import PROMISES, promised_by, promised_to
from simgpu.frontends.mlir.call_graph import CallGraph
from simgpu.frontends.mlir.dialects import meaning_of
from simgpu.frontends.mlir.symbols import symbols_around
from simgpu.ir import core as ir
from simgpu.ir.attributes import Attribute, Symbol
from simgpu.ir.core import Block, Op, Region
from simgpu.ir.types import OpaqueType, PointerType, TensorType
from simgpu.ir.verifier import is_foreign
from simgpu.machine.targets import Target
from simgpu.program.builder import Builder
from simgpu.program.graphs import reverse_postorder
from simgpu.program.inputs import Ask, Input, Inputs
from simgpu.program.location import Location
from simgpu.program.ssa import BasicBlock, Value
from simgpu.program.steps import Finished
from simgpu.program.types import I1, Type, VectorType, dtype_of, shape_of
from simgpu.program.values import Datum, Pointer, values_in

MAX_VECTOR_ELEMENTS = 1 << 20
MAX_OPERATIONS = 2_000_000  # after inlining
MAX_DEPTH = 100  # of regions and calls

_YIELDS = (".yield", ".return", ".terminator")
_FAT_POINTER = PointerType(7)


class Translator(Builder):
    """What a meaning is handed: the builder, and the IR's values, regions and symbols."""

    def __init__(
        self,
        module: Op,
        entry: Op,
        target: Target,
        inputs: Inputs,
        *,
        observed: bool = False,
        traced: bool = False,
        specialised: bool = False,
    ) -> None:
        location = Location(entry.line, entry.name)
        super().__init__(target, inputs, location, observed=observed or traced, specialised=specialised)
        self.module = module
        self.entry = entry
        self.arguments: list[Datum] = []  # of the launch: a Pointer for a buffer, else a Value
        self.globals: dict[Op | str, Datum] = {}  # buffers that are made at their first use, by definition or name
        self._traced = traced
        self._meaning_of = cache(meaning_of)
        self._locations = {entry: location}
        self._ops = {location: entry}
        self._data: dict[ir.Value, Datum] = {}
        self._blocks: dict[Block, BasicBlock] = {}
        self._depth = 0
        self._translated = 0
        self._in_whole_wave = False

    @property
    def op(self) -> Op:
        """The user's operation that is being translated."""
        return self._ops[self.location]

    @op.setter
    def op(self, op: Op) -> None:
        if op not in self._locations:
            self._locations[op] = Location(op.line, op.name)
            self._ops[self._locations[op]] = op
        self.location = self._locations[op]

    def op_at(self, location: Location) -> Op:
        return self._ops[location]

    @property
    def shared_bytes(self) -> int:
        """The LDS that is given at launch."""
        return self.assume(Input(Ask.SHARED_BYTES))

    @contextmanager
    def whole_wave(self) -> Iterator[None]:
        """The cross-lane operations that are built within take every lane to be active."""
        outer, self._in_whole_wave = self._in_whole_wave, True
        try:
            yield
        finally:
            self._in_whole_wave = outer

    def active(self) -> Value:
        return self.constant_array(np.ones((1, 1, self.wave), bool), I1) if self._in_whole_wave else super().active()

    def __getitem__(self, value: ir.Value | int) -> Datum:
        """What a value was translated into. An int stands for an index constant, as in `Op.mixed`."""
        if isinstance(value, int):
            return self.constant(int(value))
        if value not in self._data:
            raise self.op.error(f"{value.name or 'an operand'} is used before it is defined")
        return self._data[value]

    def __setitem__(self, value: ir.Value, datum: Datum) -> None:
        self._data[value] = datum

    def get(self, value: ir.Value) -> Datum | None:
        return self._data.get(value)

    def each(self, values: Sequence[ir.Value | int]) -> list[Datum]:
        return [self[value] for value in values]

    def symbol(self, reference: Symbol) -> Op:
        """The function or global of that name, in the nearest module around the entry that has one."""
        if reference.name not in self._symbols:
            raise self.op.error(f"@{reference.name} is not in this file")
        return self._symbols[reference.name]

    @cached_property
    def _symbols(self) -> dict[str, Op]:
        return symbols_around(self.entry, self.module)

    @cached_property
    def call_graph(self) -> CallGraph:
        return CallGraph(self._symbols)

    def emit(
        self, name: str, /, *operands: Datum, type: Type | list[Type] | None = None, **attributes: Attribute
    ) -> Any:
        """Builds another operation as part of this one. Its result type defaults to its first operand's."""
        values = [ir.Value(_type_of(operand)) for operand in operands]
        types = type if isinstance(type, list) else [type or values[0].type]
        self._data.update(zip(values, operands))
        return self._apply(Op(name, values, [ir.Value(each) for each in types], attributes, line=self.location.line))

    def translate(self, ops: Sequence[Op]) -> None:
        outer = self.op
        for op in ops:
            self.op = op
            self._translated += 1
            self.block.operations += 1
            if self._translated > MAX_OPERATIONS:
                raise op.error(f"the kernel has more than {MAX_OPERATIONS:,} operations once its calls are inlined")
            try:
                self._translate(op)
            except Exception as error:
                raise op.blame(error) from None
        self.op = outer

    def inline(self, region: Region, arguments: Sequence[Datum] = ()) -> list[Datum]:
        """Translates a region here, and gives what it yields or returns."""
        if self._depth > MAX_DEPTH:
            raise self.op.error(f"nesting more than {MAX_DEPTH} deep is not modelled")
        self._depth += 1
        blocks = reverse_postorder(region.blocks[:1], lambda block: block.ops[-1].successors if block.ops else ())
        self._blocks.update({block: BasicBlock() for block in blocks[1:]})
        after = BasicBlock() if len(blocks) > 1 else None
        yielded: list[Datum] = []
        for block in self._reachable(blocks):
            if block is not blocks[0]:
                arguments = self.enter(self._blocks[block])
            self.bind(block.arguments, arguments)
            if any(isinstance(argument, Value) for argument in arguments):
                outer, self.op = self.op, self.op if block is blocks[0] else _label_of(block)
                self._announce(block.arguments, arguments)
                self.op = outer
            if not block.ops or not block.ops[-1].name.endswith(_YIELDS):
                self.translate(block.ops)
                if not hasattr(self.block, "end"):
                    raise (block.ops[-1] if block.ops else self.op).error("the block ends without a terminator")
                continue
            self.translate(block.ops[:-1])
            outer, self.op = self.op, block.ops[-1]
            yielded = self.each(self.op.operands)
            if after:
                self.jump(after, yielded)
            self.op = outer
        self._depth -= 1
        if after is None and not hasattr(self.block, "end"):
            return yielded
        # A region that never yields leaves what follows unreachable.
        return self.enter(after if after and after.parameters is not None else BasicBlock(parameters=[]))

    def _reachable(self, blocks: list[Block]) -> Iterator[Block]:
        """Skips what only a branch on a constant leads to: libraries keep other targets' instructions there."""
        yield from blocks[:1]
        waiting = blocks[1:]
        while any(self.is_reached(self._blocks[block]) for block in waiting):
            candidates, waiting = waiting, []
            for block in candidates:
                if self.is_reached(self._blocks[block]):
                    yield block
                else:
                    waiting.append(block)

    def bind(self, values: Sequence[ir.Value], data: Sequence[Datum]) -> None:
        if len(values) != len(data):
            raise self.op.error(f"{len(data)} values are given where {len(values)} are expected")
        for value, datum in zip(values, data):
            if isinstance(datum, Value) and datum.type != value.type and not _holds(datum, value.type):
                raise self.op.error(f"it gives {datum.type} where {value.type} is expected")
            self._data[value] = datum

    def block_of_label(self, block: Block) -> BasicBlock:
        """Where a branch to that block of the current region goes."""
        if block not in self._blocks:
            raise self.op.error("a region's first block cannot be branched to")
        return self._blocks[block]

    def _translate(self, op: Op) -> None:
        for result in op.results:
            if is_foreign(result.type):
                raise op.error(f"values of type {result.type} are not modelled")
            if isinstance(result.type, VectorType) and prod(result.type.shape) > MAX_VECTOR_ELEMENTS:
                raise op.error(f"{result.type} has more than {MAX_VECTOR_ELEMENTS:,} elements")
        outcome = self._apply(op)
        if self.observed and not PROMISES.isdisjoint(op.attributes):
            outcome = promised_by(self, op, outcome)
        data = outcome if isinstance(outcome, list) else [] if outcome is None else [outcome]
        self.bind(op.results, data)
        if not op.successors:
            self._announce(op.results, data)

    def _announce(self, values: list[ir.Value], data: Sequence[Datum]) -> None:
        if self._traced:
            names = [value.name for value in values]
            self.add(Finished(operands=tuple(values_in(list(data))), names=names, data=list(data)))

    def _apply(self, op: Op) -> Any:
        meaning = self._meaning_of(op.name)
        if meaning is None or "simgpu.unread" in op.attributes:
            cause = "this operation is not modelled" if meaning is None else "this spelling of it cannot be read"
            raise op.error(cause)
        operands = self.each(op.operands)
        if "arg_attrs" in op.attributes and not op.regions:
            operands = promised_to(self, op, operands)
        return meaning(op, self, *operands)


def _label_of(block: Block) -> Op:
    """Stands for a block's label, which is the line above its first operation."""
    return Op("block arguments", line=block.ops[0].line - 1)


def _holds(value: Value, type: Type) -> bool:
    return isinstance(type, TensorType) or (value.shape, value.dtype) == (shape_of(type), dtype_of(type))


def _type_of(datum: Datum) -> Type:
    if isinstance(datum, Pointer):
        return PointerType() if datum.descriptor is None else _FAT_POINTER
    return getattr(datum, "type", None) or OpaqueType("?")
