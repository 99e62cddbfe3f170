"""Routines that count a workgroup's loads straight into LDS. Those copies are numbered from 1 as they are issued."""

from enum import IntEnum

from simgpu.checks.waits.progress import QUEUE_LENGTH
from simgpu.engine.native.routines.calls import Arena, Call
from simgpu.numerics.simd import I32, I64, Memory, Value, Variable, when, where


class Count(IntEnum):
    """Of i32 in the frame. Each is the number of a copy, and may wrap."""

    ISSUED = 0
    COMPLETE = 1  # all waves have waited for it
    VISIBLE = 2  # and have passed a barrier since
    INSTRUCTIONS = 3  # a queue, newest first: the last copy before each instruction that the counter counts
    MARKS = INSTRUCTIONS + QUEUE_LENGTH  # likewise, before each mark
    END = MARKS + QUEUE_LENGTH


def counts_of(call: Call) -> Memory:
    return Memory.at(call.address(call.word()), I32)


def issue(call: Call) -> None:
    counts_of(call)[Count.ISSUED] += 1


def enqueue(call: Call, wave: int, queue: Count) -> None:
    with when(_in_all_waves(call, wave)):
        counts = counts_of(call)
        counts[queue + 1] = counts.vector(queue, QUEUE_LENGTH - 1)
        counts[queue] = counts[Count.ISSUED]


def advance(call: Call, wave: int, count: Count) -> None:
    """Brings it up to another, whose index is the last immediate."""
    with when(_in_all_waves(call, wave)):
        counts = counts_of(call)
        other = counts[call.word()]
        counts[count] = where(other - counts[count] > 0, other, counts[count])


def _in_all_waves(call: Call, wave: int) -> Value:
    """Whether each has a lane in the mask. Those outside the span have none."""
    mask, lanes = call.plane(1), Variable(call.number(0))
    with call.each(wave) as first:
        lanes.value += mask.wave(first, wave).any().to(I64) & wave
    return lanes.value.equals(call.arena[Arena.ALL_STOP])
