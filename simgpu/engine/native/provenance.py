"""The twin of `engine.provenance`. It stops unless an address lies in the only buffer that it can have come from.

A tag is a buffer's id beside its complement. Tags are joined by `or`, so that no two make the tag of a third.
"""

from functools import reduce
from math import prod

from simgpu.engine.launch import Launch
from simgpu.engine.native import memory, moves
from simgpu.engine.native.lowering import Access, Instrument, Lowering, Planes, Shadow
from simgpu.engine.native.planes import Plane, Unsupported
from simgpu.engine.native.routines import provenance
from simgpu.engine.native.routines.memory import Column
from simgpu.engine.provenance import pointer_flow
from simgpu.numerics.dtypes import Array
from simgpu.program import steps
from simgpu.program.ssa import Step, Value
from simgpu.program.types import I64
from simgpu.program.values import DWORD


class _Tags(Shadow):
    def __init__(self, lowering: Lowering) -> None:
        self._none, self._followed = lowering.emit.number(0, 32), lowering.program.analysis(pointer_flow)

    def follows(self, value: Value) -> bool:
        return value in self._followed

    def __missing__(self, value: Value) -> Planes:
        return [self._none] * prod(value.shape)


class Provenance(Instrument):
    shadow: _Tags

    def __init__(self, lowering: Lowering) -> None:
        super().__init__(lowering)
        self.shadow = _Tags(lowering)

    def bind(self, launch: Launch, table: Array) -> None:
        if len(table) > provenance.MAX_BUFFERS:
            raise Unsupported("so many buffers")

    def access(self, access: Access) -> None:
        """Machine code loads a pointer as two words. The high one is tagged, by the address that the two make."""
        lowering, emit, step = self.lowering, self.emit, access.step
        if not isinstance(step, steps.Load) or not self.shadow.follows(step.result) or step.result.element == I64:
            return
        if step.runs > 1 or step.size != DWORD * prod(step.result.shape):
            return emit.stop_if_any(access.active)
        tags = []
        for start in range(0, step.size, DWORD):
            pairs = emit.compute(provenance.pair_before, 32, [access.positions], start)
            words = memory.read(lowering, access._replace(positions=pairs), Column.DATA, 2 * DWORD)
            tags.append(self._tag(memory.buffer_at(lowering, emit.join(words, 32))))
        self.shadow[step.result] = memory.gathered(lowering, access, tags)

    def after(self, step: Step) -> None:
        lowering, emit, shadow = self.lowering, self.emit, self.shadow
        if isinstance(step, steps.BufferAt):
            self._require(step, step.operands[0], lowering.values[step.result])
        elif isinstance(step, steps.Store) and shadow.follows(value := step.values[0]) and value.element == I64:
            self._require(step, value, [memory.buffer_at(lowering, each) for each in lowering.values[value]])
        if not step.result or not shadow.follows(step.result):
            return
        tags, count = [shadow[operand] for operand in step.operands], prod(step.result.shape)
        if isinstance(step, steps.AddressOf):
            ids = lowering.values[step.operands[0]]
            shadow[step.result] = list(map(self._tag, ids)) * (count // len(ids))
        elif isinstance(step, steps.Load) and step.result.element == I64:
            shadow[step.result] = [self._tag(memory.buffer_at(lowering, each)) for each in lowering.values[step.result]]
        elif isinstance(step, steps.Move):
            shadow[step.result] = moves.move(lowering, step, tags[: step.moved])
        elif isinstance(step, steps.Repack):
            parts = (tags[0][at * len(tags[0]) // count : -(-(at + 1) * len(tags[0]) // count)] for at in range(count))
            shadow[step.result] = [reduce(emit.either, each) for each in parts]
        elif isinstance(step, steps.Elementwise):
            shadow[step.result] = [reduce(emit.either, each) for each in zip(*tags)]

    def _tag(self, id: Plane) -> Plane:
        return self.emit.compute(provenance.tag_of, 32, [id])

    def _require(self, step: Step, addresses: Value, ids: Planes) -> None:
        for tag, id in zip(self.shadow.get(addresses, ()), ids):
            self.emit.check(provenance.belongs, [tag, id, self.lowering.active(step)])
