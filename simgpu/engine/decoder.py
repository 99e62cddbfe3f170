"""Walks the IR that the entry reaches, and has each operation's meaning build its steps."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from math import prod
from typing import Any, TypeAlias

from simgpu.engine.builder import Builder
from simgpu.engine.flow import reverse_postorder
from simgpu.engine.program import Geometry, Node
from simgpu.engine.steps import Finished
from simgpu.engine.values import Datum, Register, dtype_of, registers_in
from simgpu.errors import InputError
from simgpu.ir.attributes import Attribute, Symbol
from simgpu.ir.core import Block, Op, Region, Value
from simgpu.ir.types import OpaqueType, TensorType, Type, VectorType, shape_of
from simgpu.machine.targets import Target

# meaning(op, code, *operands) gives the result's datum, a list for several results, or None for none.
Meaning: TypeAlias = Callable[..., Any]

MAX_VECTOR_ELEMENTS = 1 << 20
MAX_OPERATIONS = 2_000_000  # after inlining
MAX_DEPTH = 100  # of regions and calls

_YIELDS = (".yield", ".return", ".terminator")


class Code(Builder):
    """What a meaning is handed: the builder, and the IR's values, regions and symbols."""

    def __init__(
        self,
        module: Op,
        entry: Op,
        target: Target,
        geometry: Geometry,
        meaning_of: Callable[[str], Meaning | None],
        *,
        observed: bool = False,
        traced: bool = False,
        shared_bytes: int = 0,
    ) -> None:
        super().__init__(target, geometry, entry, observed or traced)
        self.module = module
        self.entry = entry
        self.shared_bytes = shared_bytes  # the LDS given at launch
        self.arguments: list[Datum] = []  # of the launch: a Pointer for a buffer, else a Register
        self.memo: dict[Any, Any] = {}  # for meanings that share something, such as a global's buffer
        self._meaning_of = meaning_of
        self._traced = traced
        self._data: dict[Value, Datum] = {}
        self._nodes: dict[Block, Node] = {}
        self._regions: list[Region] = []
        self._decoded = 0

    def __getitem__(self, value: Value | int) -> Datum:
        """What a value was decoded into. An int stands for an index constant, as in `Op.mixed`."""
        if isinstance(value, int):
            return self.constant(int(value))
        if value not in self._data:
            raise self.op.error(f"{value.name or 'an operand'} is used before it is defined")
        return self._data[value]

    def __setitem__(self, value: Value, datum: Datum) -> None:
        self._data[value] = datum

    def get(self, value: Value) -> Datum | None:
        return self._data.get(value)

    def each(self, values: Sequence[Value | int]) -> list[Datum]:
        return [self[value] for value in values]

    def symbol(self, reference: Symbol) -> Op:
        """The function or global of that name, in the nearest module around the entry that has one."""
        if Symbol not in self.memo:
            self.memo[Symbol] = _symbols(self.module, self.entry)
        if reference.name not in self.memo[Symbol]:
            raise self.op.error(f"@{reference.name} is not in this file")
        return self.memo[Symbol][reference.name]

    def emit(
        self, name: str, /, *operands: Datum, type: Type | list[Type] | None = None, **attributes: Attribute
    ) -> Any:
        """Builds another operation as part of this one. Its result type defaults to its first operand's."""
        values = [Value(getattr(operand, "type", None) or OpaqueType("?")) for operand in operands]
        types = type if isinstance(type, list) else [type or values[0].type]
        self._data.update(zip(values, operands))
        return self._apply(Op(name, values, [Value(each) for each in types], attributes, line=self.op.line))

    def decode(self, ops: Sequence[Op]) -> None:
        outer = self.op
        for op in ops:
            self.op = op
            self._decoded += 1
            if self._decoded > MAX_OPERATIONS:
                raise op.error(f"the kernel has more than {MAX_OPERATIONS:,} operations once its calls are inlined")
            try:
                self._decode(op)
            except InputError as error:
                raise (error if error.line else op.error(error.cause)) from None
            except KeyError as error:
                raise op.error(f"{error} is missing, or is not modelled") from error
            except (ArithmeticError, AssertionError, AttributeError, IndexError, TypeError, ValueError) as error:
                raise op.error(f"its operands, types or attributes do not fit it ({error})") from error
            except MemoryError:
                raise op.error("there is not enough memory to run it") from None
        self.op = outer

    def inline(self, region: Region, arguments: Sequence[Datum] = ()) -> list[Datum]:
        """Decodes a region here, and gives what it yields or returns."""
        if region in self._regions or len(self._regions) > MAX_DEPTH:
            raise self.op.error(f"recursion, or nesting more than {MAX_DEPTH} deep, is not modelled")
        self._regions.append(region)
        blocks = reverse_postorder(region.blocks[:1], lambda block: block.ops[-1].successors if block.ops else ())
        self._nodes.update({block: Node() for block in blocks[1:]})
        after = Node() if len(blocks) > 1 else None
        yielded: list[Datum] = []
        for block in self._reached(blocks):
            if block is not blocks[0]:
                arguments = self.enter(self._nodes[block])
            self.bind(block.arguments, arguments)
            if any(isinstance(argument, Register) for argument in arguments):
                outer, self.op = self.op, self.op if block is blocks[0] else _label_of(block)
                self._announce(block.arguments, arguments)
                self.op = outer
            if not block.ops or not block.ops[-1].name.endswith(_YIELDS):
                self.decode(block.ops)
                if not hasattr(self.node, "end"):
                    raise (block.ops[-1] if block.ops else self.op).error("the block ends without a terminator")
                continue
            self.decode(block.ops[:-1])
            outer, self.op = self.op, block.ops[-1]
            yielded = self.each(self.op.operands)
            if after:
                self.jump(after, yielded)
            self.op = outer
        self._regions.pop()
        if after is None and not hasattr(self.node, "end"):
            return yielded
        # A region that never yields leaves what follows unreachable.
        return self.enter(after if after and after.parameters is not None else Node(parameters=[]))

    def _reached(self, blocks: list[Block]) -> Iterator[Block]:
        """Skips what only a branch on a constant leads to: libraries keep other targets' instructions there."""
        yield from blocks[:1]
        waiting = blocks[1:]
        while any(self._nodes[block] in self._led_to for block in waiting):
            candidates, waiting = waiting, []
            for block in candidates:
                if self._nodes[block] in self._led_to:
                    yield block
                else:
                    waiting.append(block)

    def bind(self, values: Sequence[Value], data: Sequence[Datum]) -> None:
        if len(values) != len(data):
            raise self.op.error(f"{len(data)} values are given where {len(values)} are expected")
        for value, datum in zip(values, data):
            if isinstance(datum, Register) and datum.type != value.type and not _holds(datum, value.type):
                raise self.op.error(f"it gives {datum.type} where {value.type} is expected")
            self._data[value] = datum

    def node_of(self, block: Block) -> Node:
        """Where a branch to that block of the current region goes."""
        if block not in self._nodes:
            raise self.op.error("a region's first block cannot be branched to")
        return self._nodes[block]

    def _decode(self, op: Op) -> None:
        for result in op.results:
            if isinstance(result.type, VectorType) and prod(result.type.shape) > MAX_VECTOR_ELEMENTS:
                raise op.error(f"{result.type} has more than {MAX_VECTOR_ELEMENTS:,} elements")
        outcome = self._apply(op)
        data = outcome if isinstance(outcome, list) else [] if outcome is None else [outcome]
        self.bind(op.results, data)
        if not op.successors:
            self._announce(op.results, data)

    def _announce(self, values: list[Value], data: Sequence[Datum]) -> None:
        if self._traced:
            self.add(Finished(operands=tuple(registers_in(list(data))), values=values, data=list(data)))

    def _apply(self, op: Op) -> Any:
        meaning = self._meaning_of(op.name)
        if meaning is None or "simgpu.unread" in op.attributes:
            cause = "this operation is not modelled" if meaning is None else "this spelling of it cannot be read"
            raise op.error(cause)
        outer, self.name = self.name, op.name
        outcome = meaning(op, self, *self.each(op.operands))
        self.name = outer
        return outcome


def _label_of(block: Block) -> Op:
    """Stands for a block's label, which is the line above its first operation."""
    return Op("block arguments", line=block.ops[0].line - 1)


def _holds(register: Register, type: Type) -> bool:
    return isinstance(type, TensorType) or (register.shape, register.dtype) == (shape_of(type), dtype_of(type))


def _symbols(scope: Op, entry: Op) -> dict[str, Op]:
    members = [op for region in scope.regions for block in region.blocks for op in block.ops]
    symbols = {op.attributes["sym_name"]: op for op in members if "sym_name" in op.attributes}
    if entry not in members:
        symbols |= _symbols(next(op for op in members if entry in op.walk()), entry)
    return symbols
