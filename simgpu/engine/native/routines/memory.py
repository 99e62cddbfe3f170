"""Routines that move bytes between planes and buffers.

An address reaches them as a *position*: an offset in its buffer that `locate` or `locate_described` has found to be in
bounds. A lane that is to do nothing has a negative one.
"""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from enum import IntEnum, auto
from typing import Any

from llvmlite import ir

from simgpu.engine.native.routines.calls import WORD, Arena, Call, Lanes
from simgpu.engine.native.routines.elementwise import Formula, Unless, Usually, careful
from simgpu.machine.targets import WIDEST_ACCESS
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
    rows_of,
    when,
    where,
)
from simgpu.program.values import DESCRIPTOR_SPAN

IDLE, CLAMPED = -1, -2  # as positions
MAX_BUFFER = (1 << 31) - 1  # in bytes, so that a position is an i32
_CACHE_LINE, _AHEAD = 64, 4096  # bytes
COLUMNS = 16  # of the buffer table; checks take those that `Column` leaves


class Column(IntEnum):
    """Of the table that has a row of words for each buffer. Memory is an address, or else a place in the frame."""

    DATA = 0
    READABLE = auto()  # bytes
    WRITABLE = auto()
    STRIDE = auto()  # from one lane's copy to the next
    ADDRESS = auto()  # on the device
    START = auto()  # in its extent
    UNDO = auto()  # its extent's log
    RECORD_UNDO = auto()  # that of its allocation's record of what is written


def row_of(call: Call, id: Lanes) -> Memory:
    """The id must be that of one of the launch's buffers."""
    return Memory.at(call.arena[Arena.BUFFERS] + id.one().unsigned_to(I64) * (WORD * COLUMNS), I64)


def memory_at(call: Call, word: Value) -> Value:
    return where(word < 0, call.address(word), word)


def read_column(call: Call, width: int) -> None:
    """Of each lane's buffer. An id past the last is the last."""
    results, ids, last, column = call.plane(width), call.plane(32), call.plane(32).one(), call.word()
    table = Memory.at(call.arena[Arena.BUFFERS], I64) + column
    with call.each() as lane:
        id = ids.one(lane).call("umin", last).unsigned_to(I64)
        results.memory[lane] = table[id * COLUMNS].to(results.memory.element)


def least_id(call: Call) -> None:
    """Of the active lanes' buffers."""
    result, ids, active, last = call.plane(32), call.plane(32), call.plane(1), call.plane(32).one()
    least = Variable(call.number(-1, I32).splat())
    with call.each_vector() as lane:
        least.value = least.value.call("umin", where(active[lane], ids[lane], least.value))
    first, *others = least.value.scalars()
    for other in others:
        first = first.call("umin", other)
    call.stop_if(last.below(first))
    result.fill(first)


def buffer_at(call: Call) -> None:
    """Searches the sorted starts of all ranges of addresses. Their owners' ids follow them."""
    results, addresses = call.plane(32), call.plane(64)
    starts, count = Memory.at(call.plane(64).one(), I64), call.plane(64).one()
    with call.each() as lane:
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


def plain_offsets(room: Value, start: Value, records: Value, size: int) -> Value:
    """How many offsets, from zero on, both the descriptor and the buffer allow."""
    return where(start < 0, 0, maximum(room - start, 0).call("umin", records).call("usub.sat", size - 1))


def locate_described(
    offset: Value, active: Value, plain: Value, room: Value, start: Value, records: Value, size: int, cuts: int
) -> Usually:
    """An access of which the descriptor lets only a part through is the interpreter's.

    `cuts` is 1 if it checks the access piece by piece, and 2 if the pieces' offsets also wrap by themselves.
    """
    position = offset + start

    def carefully() -> Unless:
        is_allowed = offset.below(records.call("usub.sat", size - 1))
        is_inside = position.below(maximum(room - (size - 1), 0)) & (offset >= 0)
        is_partial = offset.below(records) & int(cuts > 0) | ~offset.below(DESCRIPTOR_SPAN - size) & int(cuts > 1)
        positions = where(active, where(is_allowed, position, CLAMPED), IDLE)
        return Unless(positions, active & where(is_allowed, ~is_inside, is_partial))

    return Usually(where(active, position, IDLE), active & ~offset.below(plain), carefully)


def in_own_copy(position: Value, lane: Value, stride: Value) -> Value:
    return where(position < 0, position, position + lane * stride)


def count_clamped(call: Call) -> None:
    mask, count = call.plane(1), Variable(call.number(0))
    with call.each_vector() as lane:
        count.value += mask[lane].packed().call("ctpop").unsigned_to(I64)
    call.arena[Arena.CLAMPED] += count.value


def load(call: Call, width: int, count: int, size: int) -> None:
    """So many elements, of an access of `size` bytes. Idle lanes get zeros, as all do if there is no such memory."""
    results = [call.plane(width) for _ in range(count)]
    positions, element = call.plane(32), ir.IntType(width)
    base, exists = _base(call)
    zeros = Memory.on_stack(call.builder, element, count)
    zeros[0] = call.number(0, element).splat(count)
    with call.each_vector() as lane:

        def give(columns: Sequence[Value]) -> None:
            for result, column in zip(results, columns):
                result[lane] = column

        def read(starts: Sequence[Value]) -> list[Value]:
            return columns_of([Memory.at(start, element).vector(0, count) for start in starts])

        with either(is_adjacent(positions[lane], size) & exists) as (adjacent, scattered):
            with adjacent:
                first = base + positions.one(lane).to(I64)
                _prefetch(first, size)
                rows = [first + row * size for row in range(WIDTH)]
                give([Memory.at(first, element).vector(0)] if width == 8 * size else read(rows))
            with scattered:
                give(read(_addresses(call, where(exists.splat(), positions[lane], IDLE), base, zeros)))


def store(call: Call, width: int, count: int, size: int) -> None:
    """The highest of the lanes that store to one place wins."""
    values = [call.plane(width) for _ in range(count)]
    positions, element = call.plane(32), ir.IntType(width)
    base, exists = _base(call)
    nowhere = Memory.on_stack(call.builder, element, count)
    with when(exists), call.each_vector() as lane, when((positions[lane] >= 0).any()):
        columns = [each[lane] for each in values]
        with either(is_adjacent(positions[lane], size) & int(count * width == 8 * size)) as (adjacent, scattered):
            with adjacent:
                first = Memory.at(base + positions.one(lane).to(I64), element)
                _prefetch(first.address, size)
                for row, each in enumerate(rows_of(columns) if count > 2 else [joined(rows_of(columns))]):
                    first[row * count] = each
            with scattered:
                for start, each in zip(_addresses(call, positions[lane], base, nowhere), rows_of(columns)):
                    Memory.at(start, element)[0] = each


def _prefetch(start: Value, size: int) -> None:
    """The host's own prefetcher stops at the end of each page. This only hints, so it may look past the buffer."""
    builder, pointer = start.builder, I8.as_pointer()
    function = builder.module.declare_intrinsic(
        "llvm.prefetch", [pointer], ir.FunctionType(ir.VoidType(), [pointer, *[I32] * 3])
    )
    for line in range(0, min(size, WIDEST_ACCESS) * WIDTH, _CACHE_LINE):
        builder.call(function, [Memory.at(start + (_AHEAD + line), I8).pointer, I32(0), I32(2), I32(1)])


def _addresses(call: Call, positions: Value, base: Value, spare: Memory) -> list[Value]:
    """For each lane. An idle one gets that of some spare memory. Hosts read them back faster than they extract them."""
    addresses = Memory.on_stack(call.builder, I64, WIDTH)
    addresses[0] = where(positions < 0, spare.address.splat(), base.splat() + positions.unsigned_to(I64))
    return [base.new(call.builder.load_atomic((addresses + lane).pointer, "unordered", WORD)) for lane in range(WIDTH)]


def atomic(call: Call, width: int, operands: int, writes: bool, formula: Formula, *parameters: Any) -> None:
    """One lane after another. Idle ones get zero. A launch that has atomics on global memory runs on one thread."""
    found, values = call.plane(width), [call.plane(width) for _ in range(operands)]
    positions, element = call.plane(32), ir.IntType(width)
    base, _ = _base(call)
    with call.each_vector() as lane:
        found[lane] = call.number(0, element).splat()
    with each_position(call, positions) as (lane, position):
        cell = Memory.at(base + position, element)
        found.memory[lane] = old = cell[0]
        if writes:
            cell[0] = careful(formula(old, *(each.one(lane) for each in values), *parameters))


def clear_copies(call: Call) -> None:
    """Zeroes the active lanes' copies of a buffer in the frame."""
    active, memory, size, stride = call.plane(1), Memory.at(call.address(call.word()), I8), call.word(), call.word()
    with call.each() as lane, when(active.one(lane)):
        start = (memory + lane * stride).pointer
        memset = call.builder.module.declare_intrinsic("llvm.memset", [start.type, I64])
        call.builder.call(memset, [start, I8(0), size.ir, call.truth(False).ir])


@contextmanager
def each_position(call: Call, positions: Lanes) -> Iterator[tuple[Value, Value]]:
    """A loop over the lanes that are not idle."""
    with call.each_vector() as first, when((positions[first] >= 0).any()), loop(first.like(WIDTH)) as row:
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
