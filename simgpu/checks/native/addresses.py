"""The twin of `addresses.observer`. No buffer here is so large that a 32-bit offset could wrap within it."""

from functools import reduce
from math import prod

from simgpu.checks.addresses.offsets import ONE_ELEMENT_BACK, is_condition, masked_offsets
from simgpu.checks.native.routines import addresses
from simgpu.checks.native.routines.columns import ELEMENT_BITS
from simgpu.engine.launch import Launch
from simgpu.engine.native import memory, moves
from simgpu.engine.native.lowering import Access, Instrument, Planes
from simgpu.engine.native.routines import integers
from simgpu.engine.native.routines.memory import Column
from simgpu.numerics.dtypes import Array
from simgpu.program.opcodes import Opcode
from simgpu.program.ssa import Value
from simgpu.program.steps import Elementwise, Move

_MAX_DEPTH = 32  # steps, back from an offset to the choice that masked it


class Addresses(Instrument):
    def access(self, access: Access) -> None:
        lowering, emit, (_, value, descriptor) = self.lowering, self.emit, access.step.pointer
        if descriptor is None:
            return
        offset = memory.of_run(lowering, value, access.run)
        if not (offset.origin and offset.origin.formula[:1] == (integers.resize,)):
            emit.check(addresses.does_not_wrap, [offset, access.offsets])
        if descriptor.size.shape:
            return
        with emit.if_any(access.offsets):
            clamped = memory.clamped(lowering, access)
            masked, minus_one = (self._tags(value, each, {}, _MAX_DEPTH)[access.run] for each in (False, True))
            dropped = emit.both(clamped, emit.invert(masked))
            with emit.if_any(dropped):
                start, records = (memory.of_run(lowering, each, access.run) for each in descriptor)
                rest = emit.integer(Opcode.SUB, memory.column(lowering, access.id, Column.READABLE, 64), start)
                bits = memory.read_column(lowering, access.id, ELEMENT_BITS, 64)
                is_fixed = descriptor.size.literal and descriptor.start.invariant
                inputs = dropped, minus_one, offset, records, rest, bits
                emit.check(addresses.is_meant, inputs, is_fixed, value.constant is not None)

    def bind(self, launch: Launch, table: Array) -> None:
        table[:, ELEMENT_BITS] = [buffer.element_bits for buffer in launch.memory.buffers]

    def _tags(self, value: Value, of_minus_one: bool, seen: dict[Value, Planes], depth: int) -> Planes:
        """Where `Offsets` would surely tag it. They are worked out only once an access has been dropped."""
        lowering, emit, offsets = self.lowering, self.emit, self.program.analysis(masked_offsets)
        tags: Planes = [emit.number(0, 1)] * prod(value.shape)
        if value in seen or value not in offsets.followed:
            return seen.get(value, tags)
        step, loops = value.step, lowering.block.loops
        # What a step took in a loop that has ended may be of other trips.
        if depth and step and (value.invariant or loops[: len(step.block.loops)] == step.block.loops):
            own = [self._tags(each, of_minus_one, seen, depth - 1) for each in step.operands]
            if isinstance(step, Move):
                tags = moves.move(lowering, step, own[: step.moved])
            elif isinstance(step, Elementwise) and is_condition(step):
                tags = tags if of_minus_one else lowering.values[step.operands[0]]
            elif len(own[0]) == len(tags):
                tags = [reduce(emit.either, each) for each in zip(*own)]
        for choice in offsets.choices.get(value, ()):
            contents = choice.late if choice.constant is None else choice.constant
            if (
                contents is not None
                and contents.size == len(tags)
                and (choice.integer in ONE_ELEMENT_BACK) == of_minus_one
            ):
                pairs = zip(lowering.values[value], lowering.values[choice])
                chosen = (emit.both(emit.compare("eq", each, fixed), emit.nonzero([fixed])) for each, fixed in pairs)
                tags = list(map(emit.either, tags, chosen))
        seen[value] = tags
        return tags
