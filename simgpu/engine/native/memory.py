"""Lowers loads, stores and atomics, and the steps that turn pointers into addresses and back."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from math import gcd, prod

import numpy as np

from simgpu.engine.launch import Launch
from simgpu.engine.native.arithmetic import formula_of
from simgpu.engine.native.lowering import Access, Lowering, Planes, plane_width
from simgpu.engine.native.planes import ALIGNMENT, Instruction, Plane, Unsupported
from simgpu.engine.native.routines import control, integers, memory, undo
from simgpu.engine.native.routines.calls import routine
from simgpu.engine.native.routines.memory import CLAMPED, IDLE, Column
from simgpu.machine.targets import WIDEST_ACCESS
from simgpu.program import steps
from simgpu.program.buffers import ANY_SIZE, UNKNOWN_ID, Buffer, Space
from simgpu.program.dataflow import ANY_BUFFER, buffers_reached
from simgpu.program.opcodes import Opcode
from simgpu.program.packing import bit_size
from simgpu.program.program import Program
from simgpu.program.ssa import Value
from simgpu.program.steps import Atomic, Load, MemoryStep
from simgpu.program.types import width_of
from simgpu.program.values import DWORD

MAX_LOCAL_BYTES = 1 << 26
_ELEMENTS = 4  # that one instruction moves for each lane
_BITWISE = (Opcode.KEEP, Opcode.EXCHANGE, Opcode.COMPARE_EXCHANGE)


def candidates(program: Program, step: MemoryStep) -> list[Buffer] | None:
    """The buffers that it may touch. None is any."""
    ids = program.analysis(buffers_reached)[step]
    return None if ANY_BUFFER in ids or UNKNOWN_ID in ids else [program.buffers[id] for id in sorted(ids)]


def may_be(buffers: Sequence[Buffer] | None, *spaces: Space) -> bool:
    return buffers is None or any(buffer.space in spaces for buffer in buffers)


def memory_step(lowering: Lowering, step: MemoryStep) -> Planes | None:
    """None if there are no routines for it."""
    if not 0 < step.size <= 1 << undo.PAGE_BITS or (step.runs > 1 and bit_size(step.type) != 8 * step.size * step.runs):
        return None
    if isinstance(step, Atomic):
        return _atomic(lowering, step)
    if step.is_atomic and may_be(candidates(lowering.program, step), Space.GLOBAL):
        lowering.emit.meet()
    if isinstance(step, Load):
        loaded: list[Plane] = []
        for run in range(step.runs):
            with _access(lowering, step, run) as access:
                loaded += gathered(lowering, access, read(lowering, access, Column.DATA))
        return from_units(lowering, step, loaded)
    units = to_units(lowering, step, lowering.values[step.values[0]])
    for run in range(step.runs):
        with _access(lowering, step, run) as access:
            write(lowering, access, Column.DATA, units)
    return ()


def unit_of(step: MemoryStep) -> int:
    """The width of the planes that its bytes move in."""
    return 8 * gcd(step.size, DWORD)


def to_units(lowering: Lowering, step: MemoryStep, planes: Planes) -> Planes:
    return lowering.repack(planes, width_of(step.type), unit_of(step), 8 * step.size * step.runs // unit_of(step))


def from_units(lowering: Lowering, step: MemoryStep, units: Planes) -> Planes:
    assert step.result
    return lowering.repack(units, unit_of(step), width_of(step.type), prod(step.result.shape))


def read(lowering: Lowering, access: Access, column: int, size: int = 0) -> Planes:
    """So many bytes, or else those of the access."""
    size, width = size or access.step.size, unit_of(access.step)
    units = [Plane(width, access.positions.is_varying) for _ in range(8 * size // width)]
    for first in range(0, len(units), _ELEMENTS):
        part = units[first : first + _ELEMENTS]
        code, immediates = routine(memory.load, width, len(part), size), (column, first * width // 8)
        instruction = lowering.emit.add(Instruction(code, part, (access.positions, access.id), immediates, False))
        for plane in part:
            plane.origin = instruction
    return units


def write(lowering: Lowering, access: Access, column: int, units: Planes) -> None:
    """`units` are those of all the step's addresses."""
    size, width, count = access.step.size, units[0].width, len(units) // access.step.runs
    units = units[access.run * count : (access.run + 1) * count]
    for first in range(0, count, _ELEMENTS):
        part = units[first : first + _ELEMENTS]
        code = routine(memory.store, width, len(part), size)
        lowering.emit.effect(code, *part, access.positions, access.id, immediates=(column, first * width // 8))


def column(lowering: Lowering, id: Plane, column: Column, width: int) -> Plane:
    """Of the buffer table. Where the id is constant, the launch looks it up."""
    if id.constant is None or id.is_varying or id.constant[0] >= len(lowering.program.buffers):
        return read_column(lowering, id, column, width)
    buffer = lowering.program.buffers[id.constant[0]]
    if buffer.space is not Space.GLOBAL:
        return lowering.emit.number(local_row(buffer)[column], width)
    return lowering.shared((buffer.id, column, width), width, lambda launch: global_row(launch, buffer.id)[column])


def read_column(lowering: Lowering, id: Plane, column: int, width: int) -> Plane:
    return lowering.emit.pure(routine(memory.read_column, width), width, id, _last_id(lowering), immediates=(column,))


def local_row(buffer: Buffer) -> dict[Column, int]:
    stride = buffer.size if buffer.space is Space.PRIVATE else 0
    sizes = {Column.READABLE: buffer.size, Column.WRITABLE: 0 if buffer.read_only else buffer.size}
    return {**sizes, Column.STRIDE: stride, Column.ADDRESS: buffer.address or 0}


def global_row(launch: Launch, id: int) -> dict[Column, int]:
    storage = launch.memory.storages[id]
    row = local_row(storage.buffer)
    return row if storage.bytes.flags.writeable else row | {Column.WRITABLE: 0}


def look_up(lowering: Lowering, step: steps.Lookup) -> Planes | None:
    emit, operands = lowering.emit, [lowering.values[operand] for operand in step.operands]
    if isinstance(step, steps.BufferAt):
        return [buffer_at(lowering, address, is_flat=step.is_flat) for address in operands[0]]
    if isinstance(step, steps.SizeOf):
        sizes = [column(lowering, id, Column.READABLE, 64) for id in operands[0]]
        unknown = [emit.compare("eq", id, UNKNOWN_ID) for id in operands[0]]
        return [emit.select(each, emit.number(ANY_SIZE, 64), size) for each, size in zip(unknown, sizes)]
    if not isinstance(step, steps.AddressOf | steps.OffsetAt):
        return None
    ids, numbers = operands if isinstance(step, steps.AddressOf) else operands[::-1]
    opcode = Opcode.ADD if isinstance(step, steps.AddressOf) else Opcode.SUB
    count = prod(step.result.shape)
    starts = [column(lowering, id, Column.ADDRESS, 64) for id in ids] * (count // len(ids))
    return [
        emit.integer(opcode, number, start) for number, start in zip(list(numbers) * (count // len(numbers)), starts)
    ]


def buffer_at(lowering: Lowering, address: Plane, *, is_flat: bool = True) -> Plane:
    ranges = lowering.shared(
        ("ranges", is_flat), 64, lambda launch: launch.memory.range_table(is_flat=is_flat).ctypes.data
    )
    count = lowering.shared("range count", 64, lambda launch: launch.memory.range_table(is_flat=True).shape[1])
    return lowering.emit.pure(routine(memory.buffer_at), 32, address, ranges, count)


def of_run(lowering: Lowering, value: Value, run: int) -> Plane:
    planes = lowering.values[value]
    return planes[run if len(planes) > 1 else 0]


def _last_id(lowering: Lowering) -> Plane:
    return lowering.shared("last id", 32, lambda launch: len(launch.memory.buffers) - 1)


@contextmanager
def _access(lowering: Lowering, step: MemoryStep, run: int) -> Iterator[Access]:
    """Where lanes may differ in their buffer, what is added within is the body of a loop over those buffers."""
    emit, buffers = lowering.emit, candidates(lowering.program, step)
    ids, active = of_run(lowering, step.pointer.buffer, run), lowering.active(step)
    if step.mask is not None:
        active = emit.both(active, of_run(lowering, step.mask, run))
    if buffers is not None and len(buffers) <= 1:
        id = emit.number(buffers[0].id if buffers else 0, 32)
        if ids is not id:  # it may be null
            emit.stop_if_any(emit.both(active, emit.compare("ne", ids, id)))
        yield _located(lowering, step, run, buffers or lowering.program.buffers[:1], id, active)
        return
    remaining, again, done = Plane(1, True), Instruction(None), Instruction(None)
    emit.assign(remaining, active)
    emit.place(again)
    emit.jump_unless_any(remaining, done)
    id = emit.fresh(routine(memory.least_id), 32, ids, remaining, _last_id(lowering), is_varying=False)
    chosen = emit.both(remaining, emit.compare("eq", ids, id))
    yield _located(lowering, step, run, buffers, id, chosen)
    emit.assign(remaining, emit.both(remaining, emit.invert(chosen)))
    emit.effect(routine(control.jump), immediates=[again])
    emit.place(done)


def gathered(lowering: Lowering, access: Access, planes: Planes) -> Planes:
    """What an access has given, for use after its step: each lane has what came from its own buffer."""
    if access.id.constant is not None:
        return planes
    variables = [Plane(plane.width, True) for plane in planes]
    for variable, plane in zip(variables, planes):
        lowering.emit.assign(variable, plane, access.active)
    return variables


def _located(
    lowering: Lowering, step: MemoryStep, run: int, buffers: Sequence[Buffer] | None, id: Plane, active: Plane
) -> Access:
    emit, offset, descriptor = lowering.emit, of_run(lowering, step.pointer.offset, run), step.pointer.descriptor
    room = column(lowering, id, Column.WRITABLE if step.writes else Column.READABLE, 32)
    lanes = emit.any(active) if step.result and not lowering.divergence.varies(step.result) else active
    if descriptor:
        start, records = (of_run(lowering, value, run) for value in descriptor)
        bounds = emit.compute(memory.descriptor_start, 32, [start]), emit.field(records, 0, 32)
        emit.stop_if_any(emit.nonzero([emit.field(records, 32, 32)]))
        plain = emit.compute(memory.plain_offsets, 32, [room, *bounds], step.size)
        is_cut = step.size > step.checked and not isinstance(step, Atomic)
        cuts = is_cut + (is_cut and (step.checked < DWORD or step.size > WIDEST_ACCESS))
        inputs = emit.field(offset, 0, 32), lanes, plain, room, *bounds
        offsets = emit.checked(memory.locate_described, 32, inputs, step.size, cuts)
    else:
        offsets = _within(lowering, offset, lanes, room, step.size)
    positions = offsets
    if may_be(buffers, Space.PRIVATE):
        numbers = emit.constant(np.arange(emit.lanes), 32)
        positions = emit.compute(memory.in_own_copy, 32, [offsets, numbers, column(lowering, id, Column.STRIDE, 32)])
    access = Access(step, run, buffers, id, positions, offsets, active)
    if descriptor:
        _count_clamped(lowering, access)
    if step.writes and may_be(buffers, Space.GLOBAL):
        emit.effect(routine(undo.keep, step.size), positions, id)
    for instrument in lowering.instruments:
        instrument.access(access)
    return access


def _count_clamped(lowering: Lowering, access: Access) -> None:
    """A lane counts once, however many of its addresses are dropped."""
    emit, runs = lowering.emit, access.step.runs
    if runs == 1:
        with emit.if_any(access.offsets):
            emit.effect(routine(memory.count_clamped), emit.spread(clamped(lowering, access)))
    elif access.id.constant is None:
        emit.stop_if_any(clamped(lowering, access))
    else:
        earlier = lowering.clamped if access.run else emit.number(0, 1)
        lowering.clamped = emit.either(earlier, clamped(lowering, access))
        if access.run == runs - 1:
            emit.effect(routine(memory.count_clamped), emit.spread(lowering.clamped))


def clamped(lowering: Lowering, access: Access) -> Plane:
    """The lanes whose access a buffer descriptor has dropped."""
    return lowering.emit.both(access.active, lowering.emit.compare("eq", access.offsets, CLAMPED))


def _within(lowering: Lowering, offset: Plane, active: Plane, room: Plane, size: int) -> Plane:
    """The positions. Most of those in LDS are constant, and are checked here once and for all."""
    emit = lowering.emit
    if offset.constant is not None and room.constant is not None:
        is_inside = offset.constant < max(int(room.constant[0]) - size + 1, 0)
        emit.stop_if_any(emit.both(active, emit.constant(~is_inside, 1)))
        inside = emit.constant(np.where(is_inside, offset.constant.astype(np.int64), IDLE), 32)
        return emit.select(active, inside, emit.number(IDLE, 32))
    if offset.origin and offset.origin.formula[:1] == (integers.resize,) and offset.origin.inputs[0].width == 32:
        offset = offset.origin.inputs[0]
    return emit.checked(memory.locate, 32, [offset, active, room], size)


def _atomic(lowering: Lowering, step: Atomic) -> Planes | None:
    emit, is_bitwise, count = lowering.emit, step.opcode in _BITWISE, prod(step.result.shape)
    width = 8 * step.size if is_bitwise else width_of(step.type)
    found = formula_of(step.opcode, [step.type] * (1 + len(step.values)), step.type, None, step.mode)
    if is_bitwise:
        found = (integers.integer, step.opcode) if count == 1 or step.opcode is not Opcode.COMPARE_EXCHANGE else None
    if not found or width not in (8, 16, 32, 64) or plane_width(step.result) != width_of(step.type):
        return None
    cells = 8 * step.size // width
    operands = [lowering.repack(lowering.values[each], width_of(step.type), width, cells) for each in step.values]
    code = routine(memory.atomic, width, len(operands), step.writes, *found)
    if may_be(candidates(lowering.program, step), Space.GLOBAL):
        emit.meet()
    with _access(lowering, step, 0) as access:
        olds = [Plane(width, True) for _ in range(cells)]
        for cell, old in enumerate(olds):
            inputs = *(each[cell] for each in operands), access.positions, access.id
            old.origin = emit.add(Instruction(code, (old,), inputs, (Column.DATA, cell * width // 8)))
        results = gathered(lowering, access, olds)
    return lowering.repack(results, width, width_of(step.type), count)


def reserve_local_memory(lowering: Lowering) -> None:
    """Each workgroup finds it zero."""
    for buffer in lowering.program.buffers:
        if buffer.space is not Space.GLOBAL:
            lowering.local_memory[buffer.id] = zeroed(lowering, buffer)


def zeroed(lowering: Lowering, buffer: Buffer) -> int:
    """The place of new memory in the frame, with a byte for each of that buffer's in the workgroup."""
    size = buffer.size * (lowering.emit.lanes if buffer.space is Space.PRIVATE else 1)
    if size > MAX_LOCAL_BYTES:
        raise Unsupported("so much private memory")
    before = lowering.emit.reserved
    place = lowering.emit.reserve(max(size, 1))
    lowering.emit.work += size // ALIGNMENT
    lowering.emit.effect(routine(control.clear), immediates=(place, lowering.emit.reserved - before))
    return place
