"""Keeps a copy of each page before it is first written, so that the interpreter can start the launch afresh."""

from enum import IntEnum, auto

from simgpu.engine.native.routines.calls import Call
from simgpu.engine.native.routines.memory import Column, each_position, row_of
from simgpu.numerics.simd import I8, I32, I64, Memory, Value, Variable, forever, minimum, when

PAGE_BITS = 12
_COPYING = -1  # as a page's slot


class Log(IntEnum):
    """The words that describe one log."""

    DATA = 0
    SIZE = auto()
    SLOTS = auto()  # an i32 for each page: where its copy is, counting from 1
    COPIES = auto()
    USED = auto()


def keep(call: Call, size: int) -> None:
    """An access touches at most two pages."""
    positions, row = call.plane(32), row_of(call, call.plane(32))
    for column, start in (Column.UNDO, row[Column.START]), (Column.RECORD_UNDO, 0):
        log, last = Memory.at(row[column], I64), Variable(call.number(-1))
        with when(row[column].differs(0)), each_position(call, positions) as (_, position):
            for byte in {0, size - 1}:
                page = position + start + byte >> PAGE_BITS
                with when(page.differs(last.value), likely=False):
                    last.value = page
                    _keep_page(call, log, page)


def _keep_page(call: Call, log: Memory, page: Value) -> None:
    """Threads may come to it together. One copies it, and the others wait."""
    builder, slot = call.builder, (Memory.at(log[Log.SLOTS], I32) + page).pointer
    with forever(builder) as leave:
        with when(page.new(builder.load_atomic(slot, "acquire", 4)) > 0, likely=True):
            leave()
        claim = builder.cmpxchg(slot, I32(0), I32(_COPYING), "acquire", "monotonic")
        with when(page.new(builder.extract_value(claim, 1))):
            number = page.new(builder.atomic_rmw("add", (log + Log.USED).pointer, I64(1), "monotonic"))
            source = Memory.at(log[Log.DATA] + (page << PAGE_BITS), I8).pointer
            target = Memory.at(log[Log.COPIES] + (number << PAGE_BITS), I8).pointer
            length = minimum(log[Log.SIZE] - (page << PAGE_BITS), 1 << PAGE_BITS)
            memcpy = builder.module.declare_intrinsic("llvm.memcpy", [target.type, source.type, I64])
            builder.call(memcpy, [target, source, length.ir, call.truth(False).ir])
            builder.store_atomic((number + 1).to(I32).ir, slot, "release", 4)
