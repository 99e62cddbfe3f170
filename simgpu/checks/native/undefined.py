"""The twin of `undefined.observer`. Beside each value that may be undefined stand its undefined bits.

Most kernels make no poison and read no unwritten memory, and then hardly a value needs such a shadow. So `Strict` stops
in doubt as soon as either happens, and only then is the program lowered again with `Lenient`, which follows them.
"""

from collections.abc import Sequence
from functools import reduce
from math import prod

from simgpu.checks.native.poison import undefined_masks
from simgpu.checks.native.routines.columns import WRITTEN
from simgpu.checks.native.routines.undefined import by_bytes, require_written
from simgpu.engine.launch import Launch
from simgpu.engine.native import memory, moves
from simgpu.engine.native.lowering import Access, Instrument, Lowering, Planes, Shadow, plane_width
from simgpu.engine.native.planes import ALIGNMENT, Plane
from simgpu.engine.native.routines.calls import Status, routine
from simgpu.engine.native.routines.memory import Column, clear_copies
from simgpu.numerics.dtypes import Array
from simgpu.program import steps
from simgpu.program.buffers import Buffer, Discard, Space
from simgpu.program.dataflow import flow
from simgpu.program.opcodes import Opcode
from simgpu.program.ssa import Step, Value
from simgpu.program.types import width_of
from simgpu.program.values import values_in

_SHIFTING = (Opcode.SHL, Opcode.LSHR, Opcode.ASHR, Opcode.UBFE, Opcode.SBFE)


class _Bits(Shadow):
    def __init__(self, lowering: Lowering, followed: set[Value]) -> None:
        self._lowering, self.followed = lowering, followed

    def follows(self, value: Value) -> bool:
        return value in self.followed

    def __missing__(self, value: Value) -> Planes:
        return self._lowering.zeros(value)


class Strict(Instrument):
    shadow: _Bits

    def __init__(self, lowering: Lowering) -> None:
        super().__init__(lowering)
        origins = [step for step in self.program.steps if self._is_origin(step)]
        self.shadow = _Bits(lowering, self._reached_from(origins))
        # Poison is not healed as undefined bits are. Once it is stored, any load may bring it back.
        poisoned = self._reached_from([step for step in origins if _is_poison(step)])
        if any(isinstance(step, steps.Store) and step.values[0] in poisoned for step in self.program.steps):
            poisoned |= self._reached_from([step for step in origins if isinstance(step, steps.Load)])
        self._poisoned = poisoned
        self._written: dict[int, int] = {}  # by the id of a local buffer: the place of its record

    def begin(self) -> None:
        for id in self.lowering.local_memory:
            self._written[id] = memory.zeroed(self.lowering, self.program.buffers[id])

    def bind(self, launch: Launch, table: Array) -> object:
        records = {id: each.written for id, each in launch.memory.allocations.items() if each.written is not None}
        for id, word in (self._written | {id: record.ctypes.data for id, record in records.items()}).items():
            table[id, WRITTEN] = word
        return records

    def before(self, step: Step) -> None:
        lowering = self.lowering
        if isinstance(step, steps.Branch | steps.Defined):
            self._require(step.operands, lowering.active(step))
        elif isinstance(step, steps.MemoryStep):
            self._require(list(values_in(step.predicate)), lowering.mask)
            self._require(list(values_in(step.mask)), lowering.active(step))
        elif isinstance(step, steps.Notice) and isinstance(step.event, Discard):
            self._discard(step.event.buffer, lowering.active(step))

    def access(self, access: Access) -> None:
        step, emit = access.step, self.emit
        self._require(list(values_in(step.pointer)), access.active)
        if step.result:
            emit.effect(routine(require_written, step.size), access.positions, access.id)
        bits = [plane for value in step.values for plane in self.shadow[value]]
        emit.stop_if_any(emit.both(access.active, emit.nonzero(bits)), Status.DOUBT)
        if isinstance(step, steps.Store):
            ones = [emit.number(-1, memory.unit_of(step))] * (8 * step.size * step.runs // memory.unit_of(step))
            memory.write(self.lowering, access, WRITTEN, ones)

    def after(self, step: Step) -> None:
        if isinstance(step, steps.Indeterminate):
            self.shadow[step.result] = [self._whole(step.result)] * prod(step.result.shape)
        elif isinstance(step, steps.Pure | steps.Lookup):
            if step.result in self.shadow.followed and any(
                not plane.is_zero for each in step.operands for plane in self.shadow.get(each, ())
            ):
                self._give(step.result, self._propagated(step))
            if isinstance(step, steps.Pure) and step.undefined:
                self._originate(step, undefined_masks(self.lowering, step))

    def _give(self, value: Value, bits: Planes) -> None:
        """The interpreter's tags of wide values are coarser than planes, and must not be found to say more."""

        def coarse(plane: Plane) -> Plane:
            if plane.width < 64 or (plane.constant is not None and set(plane.constant.tobytes()) <= {0, 0xFF}):
                return plane
            return self.emit.compute(by_bytes, 64, [plane], value not in self._poisoned)

        self.shadow[value] = list(map(coarse, bits))

    def _discard(self, buffer: Buffer, lanes: Plane) -> None:
        if buffer.id in self._written:
            immediates = self._written[buffer.id], buffer.size, memory.local_row(buffer)[Column.STRIDE]
            self.emit.effect(routine(clear_copies), self.emit.spread(lanes), immediates=immediates)
            self.emit.work += buffer.size * self.emit.lanes // ALIGNMENT

    def _is_origin(self, step: Step) -> bool:
        return isinstance(step, steps.Indeterminate)

    def _originate(self, step: steps.Pure, masks: Planes) -> None:
        self.emit.stop_if_any(self.emit.both(self.lowering.active(step), self.emit.nonzero(masks)), Status.DOUBT)

    def _reached_from(self, origins: Sequence[Step]) -> set[Value]:
        seeds = {step.result: (True,) for step in origins if step.result}
        return set(flow(self.program, seeds, _carried)) if seeds else set()

    def _require(self, values: Sequence[Value], lanes: Plane) -> None:
        if bits := [plane for value in values for plane in self.shadow.get(value, ())]:
            self.emit.stop_if_any(self.emit.both(lanes, self.emit.nonzero(bits)))

    def _whole(self, value: Value) -> Plane:
        return self.emit.number((1 << width_of(value.type)) - 1, plane_width(value))

    def _smeared(self, value: Value, mask: Plane, otherwise: Plane | None = None) -> Plane:
        return self.emit.select(mask, self._whole(value), otherwise or self.emit.number(0, plane_width(value)))

    def _propagated(self, step: steps.Pure | steps.Lookup) -> Planes:
        """At least the bits that `undefined.rules` would give."""
        lowering, emit, result = self.lowering, self.emit, step.result
        bits, count = [self.shadow[each] for each in step.operands], prod(result.shape)
        if isinstance(step, steps.Repack):
            return moves.repack(lowering, step, bits[0])
        if isinstance(step, steps.Elementwise):
            values = zip(*(lowering.values[each] for each in step.operands))
            return [self._elementwise(step, own, operands) for own, operands in zip(zip(*bits), values)]
        # The other operands spoil their own element if they have the result's shape, and otherwise all.
        moved = step.moved if isinstance(step, steps.Move) else 0
        is_mixing = isinstance(step, steps.Matrix) or (isinstance(step, steps.Reduce) and step.across_lanes)
        is_alike = [each.shape == result.shape and not is_mixing for each in step.operands[moved:]]
        if isinstance(step, steps.Matrix):
            is_alike[2] = True
        alike = [own for own, same in zip(bits[moved:], is_alike) if same]
        spoiled = emit.nonzero([plane for own, same in zip(bits[moved:], is_alike) if not same for plane in own])
        if is_mixing:
            spoiled = emit.any_in_wave(emit.both(spoiled, lowering.active(step)))
        masks = [emit.either(spoiled, emit.nonzero([own[index] for own in alike])) for index in range(count)]
        rest = moves.move(lowering, step, bits[:moved]) if isinstance(step, steps.Move) else lowering.zeros(result)
        return [self._smeared(result, mask, plane) for mask, plane in zip(masks, rest)]

    def _elementwise(self, step: steps.Elementwise, bits: Planes, values: Planes) -> Plane:
        emit, result, opcode = self.emit, step.result, step.opcode
        is_plain = all(width_of(each.type) == plane_width(each) for each in (*step.operands, result))
        if not is_plain or (opcode is not Opcode.BOTH and result in self._poisoned and bits[0].width == 1):
            return self._smeared(result, emit.nonzero(bits))
        if opcode in (Opcode.AND, Opcode.BOTH, Opcode.OR):
            neutral = list(map(emit.invert, values)) if opcode is Opcode.OR else values  # these let the other's bits by
            own = reduce(emit.both, map(emit.either, bits, neutral), emit.either(*bits))
        elif opcode in (Opcode.ADD, Opcode.SUB, Opcode.MUL):  # from the lowest undefined bit up
            either = emit.either(*bits)
            own = emit.either(either, emit.integer(Opcode.SUB, emit.number(0, either.width), either))
        elif opcode is Opcode.BFI:
            own = emit.either(emit.integer(opcode, bits[0], bits[1], values[2]), bits[2])
        elif opcode in _SHIFTING:
            own = self._smeared(result, emit.nonzero(bits[1:]), emit.integer(opcode, bits[0], *values[1:]))
        elif opcode in (Opcode.TRUNC, Opcode.ZEXT, Opcode.SEXT):
            own = emit.resize(bits[0], plane_width(result), is_signed=opcode is Opcode.SEXT)
        else:
            return emit.either(*bits) if opcode is Opcode.XOR else self._smeared(result, emit.nonzero(bits))
        for each, operand in zip(bits, step.operands) if opcode is not Opcode.BOTH else ():
            if operand in self._poisoned and not each.is_zero:
                own = self._smeared(result, emit.invert(emit.nonzero([emit.invert(each)])), own)
        return own


class Lenient(Strict):
    _loaded: list[Plane]  # the undefined bits of a load's addresses so far

    def access(self, access: Access) -> None:
        lowering, emit, step = self.lowering, self.emit, access.step
        if not self._is_followed(step):
            return super().access(access)
        self._require(list(values_in(step.pointer)), access.active)
        if not step.result:
            units = memory.to_units(lowering, step, self.shadow[step.values[0]])
            return memory.write(lowering, access, WRITTEN, list(map(emit.invert, units)))
        self._loaded = self._loaded if access.run else []
        self._loaded += [
            emit.select(access.active, emit.invert(unit), emit.number(0, unit.width))
            for unit in memory.read(lowering, access, WRITTEN)
        ]
        if access.run == step.runs - 1:
            self._give(step.result, memory.from_units(lowering, step, self._loaded))

    def _is_followed(self, step: steps.MemoryStep) -> bool:
        buffers = memory.candidates(self.program, step) or ()
        return len(buffers) == 1 and buffers[0].space is not Space.GLOBAL and not isinstance(step, steps.Atomic)

    def _is_origin(self, step: Step) -> bool:
        if isinstance(step, steps.Load):
            return self._is_followed(step)
        return super()._is_origin(step) or (isinstance(step, steps.Pure) and bool(step.undefined))

    def _originate(self, step: steps.Pure, masks: Planes) -> None:
        self.shadow[step.result] = [self._smeared(step.result, *pair) for pair in zip(masks, self.shadow[step.result])]


def _carried(step: Step) -> Sequence[Value]:
    return step.operands if isinstance(step, steps.Pure | steps.Lookup) else ()


def _is_poison(step: Step) -> bool:
    if isinstance(step, steps.Pure):
        return any(case.kind == "poison" for case in step.undefined)
    return isinstance(step, steps.Indeterminate) and step.is_poison
