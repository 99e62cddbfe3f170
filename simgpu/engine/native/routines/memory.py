"""Routines that move bytes between planes and buffers.

An address reaches them as a *position*: an offset in its buffer that `locate` or `locate_described` has found to be in
bounds. A lane that is to do nothing has a negative one.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from enum import IntEnum, auto
from typing import Any

from llvmlite import ir

from simgpu.engine.native.routines.calls import WORD, Arena, Call, Lanes
from simgpu.engine.native.routines.elementwise import Formula, Unless, careful
from simgpu.numerics.simd import (
    I8,
    I32,
    I64,
    WIDTH,
    Memory,
    Value,
    Variable,
    columns_of,
    either,
    joined,
    loop,
    maximum,
    when,
    where,
)
from simgpu.program.values import DESCRIPTOR_SPAN

IDLE, CLAMPED = -1, -2  # as positions
MAX_BUFFER = (1 << 31) - 1  # in bytes, so that a position is an i32
COLUMNS = 16  # of the buffer table; checks take those that `Column` leaves


class Column(IntEnum):
    """Of the table that has a row of words for each buffer. Memory is an address, or else a place in the frame."""

    DATA = 0
    READABLE = auto()  # bytes
    WRITABLE = auto()
    STRIDE = auto()  # from one lane's copy to the next
    ADDRESS = auto()  # on the device
    START = auto()  # in its extent
    UNDO = auto()


def row_of(call: Call, id: Lanes) -> Memory:
    """The id must be that of one of the launch's buffers."""
    return Memory.at(call.arena[Arena.BUFFERS] + id.one().unsigned_to(I64) * (WORD * COLUMNS), I64)


def memory_at(call: Call, word: Value) -> Value:
    return where(word < 0, call.address(word), word)


def read_column(call: Call, width: int) -> None:
    """Of each lane's buffer. An id past the last is the last."""
    results, ids, last, column = call.plane(width), call.plane(32), call.plane(32).one(), call.word()
    table = Memory.at(call.arena[Arena.BUFFERS], I64) + column
    with loop(call.lanes) as lane:
        id = ids.one(lane).call("umin", last).unsigned_to(I64)
        results.memory[lane] = table[id * COLUMNS].to(results.memory.element)


def least_id(call: Call) -> None:
    """Of the active lanes' buffers."""
    result, ids, active, last = call.plane(32), call.plane(32), call.plane(1), call.plane(32).one()
    least = Variable(call.number(-1, I32).splat())
    with loop(call.lanes, WIDTH) as lane:
        least.value = least.value.call("umin", where(active[lane], ids[lane], least.value))
    first, *others = least.value.scalars()
    for other in others:
        first = first.call("umin", other)
    call.stop_if(last.below(first))
    result[call.number(0)] = first.splat()


def buffer_at(call: Call) -> None:
    """Searches the sorted starts of all ranges of addresses. Their owners' ids follow them."""
    results, addresses = call.plane(32), call.plane(64)
    starts, count = Memory.at(call.plane(64).one(), I64), call.plane(64).one()
    with loop(call.lanes) as lane:
        low, rest = Variable(lane.like(0)), Variable(count)
        with loop(64 - (count - 1).call("ctlz", call.truth(False))):
            half = rest.value >> 1
            low.value = where(addresses.one(lane).below(starts[low.value + half]), low.value, low.value + half)
            rest.value -= half
        results.memory[lane] = starts[count + low.value].to(I32)


def locate(offset: Value, active: Value, room: Value, size: int) -> Unless:
    """A 32-bit offset may have been signed."""
    is_inside = offset.below(maximum(room - (size - 1), 0).unsigned_to(offset.element))
    return Unless(where(active, offset.to(I32), room.like(IDLE)), active & ~is_inside)


def descriptor_start(start: Value) -> Value:
    """Where it is far from its buffer, no offset is to lead back."""
    return where((start + MAX_BUFFER).below(2 * MAX_BUFFER), start, start.like(-1 << 31)).to(I32)


def descriptor_size(records: Value) -> Unless:
    return Unless(records.to(I32), ~records.below(DESCRIPTOR_SPAN))


def locate_described(
    offset: Value, active: Value, room: Value, start: Value, records: Value, size: int, is_cut: bool, may_wrap: bool
) -> Unless:
    """An access that the descriptor `is_cut` into pieces, and lets only some of them through, is the interpreter's."""
    is_allowed = offset.below(records.call("usub.sat", size - 1))
    position = offset + start
    is_inside = position.below(maximum(room - (size - 1), 0)) & (offset >= 0)
    is_partial = offset.below(records) if is_cut else offset.differs(offset)
    if may_wrap:
        is_partial |= ~offset.below(DESCRIPTOR_SPAN - size + 1)
    positions = where(active, where(is_allowed, position, position.like(CLAMPED)), position.like(IDLE))
    return Unless(positions, active & where(is_allowed, ~is_inside, is_partial))


def in_own_copy(position: Value, lane: Value, stride: Value) -> Value:
    return where(position < 0, position, position + lane * stride)


def count_clamped(call: Call) -> None:
    mask, count = call.plane(1), Variable(call.number(0))
    with loop(call.lanes, WIDTH) as lane:
        count.value += mask[lane].packed().call("ctpop").unsigned_to(I64)
    call.arena[Arena.CLAMPED] += count.value


def load(call: Call, width: int, count: int, size: int) -> None:
    """So many elements, of an access of `size` bytes. Idle lanes get zeros, as all do if there is no such memory."""
    results = [call.plane(width) for _ in range(count)]
    positions, element = call.plane(32), ir.IntType(width)
    base, exists = _base(call)
    with loop(call.lanes, WIDTH) as lane:
        at = positions[lane]

        def give(rows: Value, keep: Value | None = None) -> None:
            for result, column in zip(results, columns_of(rows, count)):
                result[lane] = column if keep is None else where(keep, column, column.like(0))

        with either((at >= 0).any() & exists) as (some, none):
            with none:
                for result in results:
                    result[lane] = call.number(0, element).splat()
            with some, _unless_adjacent(at, size == count * width // 8, size) as (adjacent, scattered):
                if adjacent:
                    with adjacent:
                        give(Memory.at(base + positions.one(lane).to(I64), element).vector(0, count * WIDTH))
                with scattered:  # idle lanes read the buffer's first bytes, which exist if any do
                    starts = [maximum(positions.one(lane + each), 0).unsigned_to(I64) for each in range(WIDTH)]
                    give(joined([Memory.at(base + start, element).vector(0, count) for start in starts]), at >= 0)


def store(call: Call, width: int, count: int, size: int) -> None:
    """The highest of the lanes that store to one place wins."""
    values = [call.plane(width) for _ in range(count)]
    positions, element = call.plane(32), ir.IntType(width)
    base, exists = _base(call)
    spilled, nowhere = (Memory.on_stack(call.builder, element, count * lanes) for lanes in (WIDTH, 1))
    with when(exists), loop(call.lanes, WIDTH) as lane:
        at = positions[lane]
        with when((at >= 0).any()):
            columns = joined([each[lane] for each in values])
            rows = columns.shuffle(columns, [index * WIDTH + row for row in range(WIDTH) for index in range(count)])
            with _unless_adjacent(at, size == count * width // 8, size) as (adjacent, scattered):
                if adjacent:
                    with adjacent:
                        Memory.at(base + positions.one(lane).to(I64), element)[0] = rows
                with scattered:
                    spilled[0] = rows
                    with loop(lane.like(WIDTH)) as row:
                        position = positions.one(lane + row).to(I64)
                        target = where(position < 0, nowhere.address, base + position)
                        Memory.at(target, element)[0] = spilled.vector(row * count, count)


def atomic(call: Call, width: int, operands: int, writes: bool, formula: Formula, *parameters: Any) -> None:
    """One lane after another. A launch that has atomics on global memory runs on one thread."""
    found, values = call.plane(width), [call.plane(width) for _ in range(operands)]
    positions, element = call.plane(32), ir.IntType(width)
    base, _ = _base(call)
    with each_position(call, positions) as (lane, position):
        cell = Memory.at(base + position, element)
        found.memory[lane] = old = cell[0]
        if writes:
            cell[0] = careful(formula(old, *(each.one(lane) for each in values), *parameters))


def fill_copies(call: Call, byte: int) -> None:
    """The active lanes' copies of a private buffer."""
    active, memory, size = call.plane(1), Memory.at(call.address(call.word()), I8), call.word()
    with loop(call.lanes) as lane, when(active.one(lane)):
        start = (memory + lane * size).pointer
        memset = call.builder.module.declare_intrinsic("llvm.memset", [start.type, I64])
        call.builder.call(memset, [start, I8(byte), size.ir, call.truth(False).ir])


@contextmanager
def each_position(call: Call, positions: Lanes) -> Iterator[tuple[Value, Value]]:
    """A loop over the lanes that are not idle."""
    with loop(call.lanes, WIDTH) as first, when((positions[first] >= 0).any()), loop(first.like(WIDTH)) as row:
        position = positions.one(first + row).to(I64)
        with when(position >= 0):
            yield first + row, position


def is_adjacent(positions: Value, size: int) -> Value:
    """Whether none is idle, and each starts where the last ends."""
    first = positions.shuffle(positions, [0] * WIDTH)
    return (positions.equals(first + positions.series(range(0, size * WIDTH, size))) & (first >= 0)).all()


def _base(call: Call) -> tuple[Value, Value]:
    """From an id, a column and a displacement. Also whether the buffer has memory in that column."""
    word = row_of(call, call.plane(32))[call.word()]
    return memory_at(call, word) + call.word(), word.differs(0)


@contextmanager
def _unless_adjacent(positions: Value, is_whole: bool, size: int) -> Iterator[tuple[Any, Any]]:
    """A context for lanes that cover one range, if they can, and one for all others."""
    if is_whole:
        with either(is_adjacent(positions, size)) as ways:
            yield ways
    else:
        yield None, when(positions.new(ir.IntType(1)(1)))
