"""Routines in which a lane reads other lanes of its wave, or a table. Their planes are varying, unless one says not."""

from collections.abc import Sequence

from llvmlite import ir

from simgpu.engine.native.routines.calls import Call
from simgpu.numerics.simd import I1, I32, I64, WIDTH, Memory, loop, vector_of


def permute(call: Call, width: int, sources: Sequence[int]) -> None:
    """A lane whose source is negative gets zero."""
    results, values, wave = call.plane(width), call.plane(width), len(sources)
    with call.each(wave) as first:
        held = values.memory.vector(first, wave)
        results.memory[first] = held.shuffle(held.like(0), [source if source >= 0 else wave for source in sources])


def gather(call: Call, width: int, wave: int) -> None:
    """The sources wrap, and may be uniform."""
    results, values, sources = call.plane(width), call.plane(width), call.plane(32)
    with call.each_vector() as lane:
        row = values.memory + (lane & -wave)
        for offset in range(WIDTH):
            results.memory[lane + offset] = row[(sources.one(lane + offset) & wave - 1).unsigned_to(I64)]


def first_lane(call: Call, width: int, wave: int) -> None:
    results, values, active = call.plane(width), call.plane(width), call.plane(1)
    with call.each(wave) as first:
        lane = active.wave(first, wave).packed().call("cttz", call.number(0, I1)) & wave - 1
        results.memory[first] = values.memory[first + lane.unsigned_to(I64)].splat(wave)


def ballot(call: Call, width: int, start: int, wave: int) -> None:
    """Gives the bits of so many lanes, from `start` on."""
    results, truths = call.plane(width), call.plane(1)
    with call.each(wave) as first:
        bits = truths.wave(first, wave).packed().shifted_down(start)
        results[first] = bits.unsigned_to(ir.IntType(width)).splat(wave)


def any_in_wave(call: Call, wave: int) -> None:
    results, truths = call.plane(1), call.plane(1)
    with call.each(wave) as first:
        results[first] = truths.wave(first, wave).any().splat(wave)


def highest_sender(call: Call, wave: int) -> None:
    """The targets wrap."""
    senders, targets, active = call.plane(32), call.plane(32), call.plane(1)
    spare = Memory.on_stack(call.builder, I32, 2 * wave)  # inactive lanes send to its upper half
    with call.each(wave) as first:
        spare[0] = call.number(-1, I32).splat(wave)
        with loop(first.like(wave)) as lane:
            target = targets.one(first + lane) & wave - 1 | (~active.one(first + lane)).to(I32) & wave
            spare[target.to(I64)] = lane.to(I32)
        senders[first] = spare.vector(0, wave)


def look_up(call: Call, key_width: int, width: int) -> None:
    """In a table that has an entry for every key, which may be uniform."""
    results, keys = call.plane(width), call.plane(key_width)
    table = Memory.at(call.word(), results.memory.element)
    with call.each_vector() as lane:
        results.memory[lane] = vector_of([table[keys.one(lane + offset).unsigned_to(I64)] for offset in range(WIDTH)])
