"""Routines for undefined bits, in values and in memory."""

from simgpu.checks.native.routines.columns import WRITTEN
from simgpu.engine.native.routines.calls import Call, Status
from simgpu.engine.native.routines.memory import is_adjacent, memory_at, row_of
from simgpu.numerics.simd import I1, I8, I32, I64, WIDTH, Memory, Value, Variable, either, loop, when, where

_LOW_BITS = 0x7F7F7F7F7F7F7F7F  # of each byte


def by_bytes(bits: Value, keeps_ends: bool) -> Value:
    """Of 64 bits, as `undefined.bits` holds them: whole bytes, but for the defined bits at each end."""
    tops = ((bits & _LOW_BITS) + _LOW_BITS | bits) & ~_LOW_BITS
    octets = tops.shifted_down(7) * 0xFF
    if not keeps_ends:
        return octets
    return octets & (bits | -bits) & bits.like(-1).shifted_down((bits | 1).call("ctlz", bits.new(I1(0))))


def require_written(call: Call, size: int) -> None:
    """A gap in the frame's own memory is only a doubt: it is often read, and then dropped."""
    positions, word = call.plane(32), row_of(call, call.plane(32))[WRITTEN]
    with when(word.differs(0)):
        base, ones, whole = memory_at(call, word), call.number(-1, I8), Memory.on_stack(call.builder, I8, size)
        whole[0] = ones.splat(size)
        by_lane, by_vector = Variable(ones.splat(size)), Variable(ones.splat())
        with call.each_vector() as lane, either(is_adjacent(positions[lane], size)) as (adjacent, scattered):
            with adjacent, loop(lane.like(size * WIDTH), WIDTH) as byte:
                by_vector.value &= Memory.at(base + positions.one(lane).to(I64), I8).vector(byte)
            with scattered:
                for row in range(WIDTH):
                    position = positions.one(lane + row).to(I64)
                    by_lane.value &= Memory.at(where(position < 0, whole.address, base + position), I8).vector(0, size)
        with when(by_lane.value.differs(-1).any() | by_vector.value.differs(-1).any(), likely=False):
            call.stop(where(word < 0, int(Status.DOUBT), call.number(int(Status.LEFT), I32)))
