"""The twin of `checks.races.screen`, for LDS too. It stops at any dword that one wave writes and another touches.

In LDS a dword's owner is a wave in one *phase*, which lasts from one barrier to the next. In global memory it is a wave
of one workgroup. A dword that a load straight into LDS has written holds the number of that copy instead.
"""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from math import gcd
from typing import NamedTuple

from simgpu.checks.native.routines.columns import LOCKS, STATES
from simgpu.checks.native.routines.copies import Count, counts_of
from simgpu.checks.races.screen import FLAG_BITS, LOADED, POLLED, STORED, WRITTEN
from simgpu.checks.races.sites import Kind
from simgpu.engine.native.routines.calls import Arena, Call, Frame, Lanes
from simgpu.engine.native.routines.memory import Column, is_adjacent, memory_at, row_of
from simgpu.engine.native.routines.undo import PAGE_BITS
from simgpu.numerics.simd import (
    I8,
    I32,
    I64,
    WIDTH,
    Memory,
    Value,
    Variable,
    either,
    forever,
    loop,
    vector_of,
    when,
    where,
)
from simgpu.program.values import DWORD

_COPIED = 1 << FLAG_BITS - 1  # a flag
_FLAGS = {Kind.WRITE: STORED, Kind.READ: LOADED, Kind.ATOMIC_WRITE: 0, Kind.ATOMIC_READ: POLLED}
_RIVALS = {Kind.WRITE: LOADED | POLLED, Kind.ATOMIC_WRITE: LOADED}  # whichever bytes of the dword they touched


class Touch(NamedTuple):
    kind: Kind
    size: int
    wave: int
    wave_bits: int
    is_whole: bool  # it is the step's only address. If not, no byte may be written again
    lanes_agree: bool = False  # those of a wave, on what they store. So they may store it to the very same place
    is_shared: bool = False  # other waves make the same store, and are not screened
    meets_copies: bool = False  # the program has some, and the last immediate is the place of their `Count`s
    is_copy: bool = False


def next_phase(call: Call) -> None:
    Memory.at(call.address(call.word()), I32)[0] += 1


def require_equal(call: Call, width: int) -> None:
    """Each active lane must hold what its leader, in any wave, does."""
    values, leaders, active = call.plane(width), call.plane(32), call.plane(1)
    differ = Variable(call.truth(False).splat())
    with call.each_vector() as lane:
        led = vector_of([values.memory[leaders.one(lane + row).unsigned_to(I64)] for row in range(WIDTH)])
        differ.value |= active[lane] & led.differs(values.memory.vector(lane))
    call.stop_if(differ.value.any())


def screen(call: Call, touch: Touch) -> None:
    positions, row, phase = call.plane(32), row_of(call, call.plane(32)), Memory.at(call.address(call.word()), I32)[0]
    counts = counts_of(call) if touch.meets_copies else None
    with when(row[STATES].differs(0)):
        is_local, start = row[STATES] < 0, row[Column.START]
        if touch.is_copy:
            call.stop_if(~is_local)
        states = Memory.at(memory_at(call, row[STATES]), I32)
        group = where(is_local, phase, (call.frame[Frame.WORKGROUP] + 1).to(I32)) << touch.wave_bits
        races = Variable(call.truth(False))
        with _page_locks(call, row[LOCKS]) as hold, call.each(touch.wave) as first:
            wave = (1 << touch.wave_bits) - 1 if touch.is_shared else (first / touch.wave).to(I32)
            owner, rewrites = (group | wave) << FLAG_BITS, Variable(call.truth(False))

            def visit(dword: Value, count: int, touched: Value | int = WRITTEN) -> None:
                old = states.vector(dword, count)
                if counts:
                    old, is_in_flight = _without_copies(old, counts)
                    races.value |= is_in_flight.any()
                if counts and touch.is_copy:  # it may overtake its own wave's accesses too
                    races.value |= _is_mate(touch, old, owner).any()
                    states[dword] = (counts[Count.ISSUED] << FLAG_BITS | _COPIED).splat(count)
                    return
                with either(old.equals(0).all()) as (untouched, known):
                    with untouched:
                        states[dword] = _visited(touch, old.like(0), owner, touched, is_local)[0]
                    with known:
                        states[dword], race, rewrite = _visited(touch, old, owner, touched, is_local)
                        races.value |= race.any()
                        rewrites.value |= rewrite.any()

            with loop(first.like(touch.wave), WIDTH) as offset, when((positions[first + offset] >= 0).any()):
                lane, length = first + offset, WIDTH * touch.size
                low = start + positions.one(lane).to(I64)
                is_plain = (low & DWORD - 1).equals(0) & (low >> PAGE_BITS).equals(low + (length - 1) >> PAGE_BITS)
                with either(is_adjacent(positions[lane], touch.size) & is_plain) as (adjacent, scattered):
                    with adjacent:
                        hold(low)
                        with loop(low.like(length // DWORD), count := gcd(length // DWORD, WIDTH)) as dword:
                            visit((low >> 2) + dword, count)
                    with scattered, loop(lane.like(WIDTH)) as row_of_lane:
                        position = positions.one(lane + row_of_lane).to(I64)
                        with when(position >= 0):
                            _by_dwords(start + position, touch.size, hold, visit)
            if touch.kind is Kind.WRITE:
                with when(rewrites.value, likely=False):
                    races.value |= _collide(call, touch, positions, first) if touch.is_whole else rewrites.value
        call.stop_if(races.value)


def _by_dwords(low: Value, size: int, hold: Callable[[Value], None], visit: Callable[..., None]) -> None:
    skipped = low & DWORD - 1
    with loop(skipped + size, DWORD) as byte:
        above = where(byte.equals(0), WRITTEN << skipped, WRITTEN) & WRITTEN
        below = (1 << (skipped + size - byte).call("umin", DWORD)) - 1
        hold(low - skipped + byte)
        visit(low + byte >> 2, 1, (above & below).to(I32).splat(1))


def _without_copies(old: Value, counts: Memory) -> tuple[Value, Value]:
    """The states, with the dwords that a copy wrote last as untouched; and where that copy may be in flight."""
    is_copied, visible = (old & _COPIED).differs(0), counts[Count.VISIBLE] << FLAG_BITS | _COPIED
    return where(is_copied, 0, old), is_copied & (old - visible.splat(old.count) > 0)


def _is_mate(touch: Touch, old: Value, owner: Value) -> Value:
    """Where it is of the same phase, or workgroup."""
    return (old ^ owner.splat(old.count)).shifted_down(FLAG_BITS + touch.wave_bits).equals(0)


def _visited(
    touch: Touch, old: Value, owner: Value, touched: Value | int, is_local: Value
) -> tuple[Value, Value, Value]:
    """The new states of some dwords; where there is a race; and where a byte is written again."""
    me, any_wave = owner.splat(old.count), (1 << touch.wave_bits) - 1 << FLAG_BITS
    is_mate = _is_mate(touch, old, owner)
    old = where(is_mate | ~is_local.splat(old.count), old, 0)
    flags = old & (1 << FLAG_BITS) - 1
    is_mine = flags.equals(0) | (old ^ me).shifted_down(FLAG_BITS).equals(0) & int(not touch.is_shared)
    rewrite = (old & touched).differs(0)
    overlaps = rewrite & (old & STORED).differs(0) if touch.kind >= Kind.ATOMIC_WRITE else rewrite
    race = ~is_mine & (overlaps | (old & _RIVALS.get(touch.kind, 0)).differs(0))
    flags |= _FLAGS[touch.kind]
    if touch.kind in (Kind.WRITE, Kind.ATOMIC_WRITE):
        flags |= touched
    return where(is_mine, me, where(is_mate, me | any_wave, -1 << FLAG_BITS)) | flags, race, rewrite


def _collide(call: Call, touch: Touch, positions: Lanes, first: Value) -> Value:
    """Whether two lanes of the wave store to one byte."""
    found, others = Variable(call.truth(False)), positions.wave(first, touch.wave)
    with loop(first.like(touch.wave)) as lane, when((own := positions.one(first + lane)) >= 0):
        distances = others - own.splat(touch.wave)
        is_other = (
            distances.differs(0)
            if touch.lanes_agree
            else others.series(range(touch.wave)).differs(lane.to(I32).splat(touch.wave))
        )
        found.value |= (is_other & (others >= 0) & (distances + (touch.size - 1)).below(2 * touch.size - 1)).any()
    return found.value


@contextmanager
def _page_locks(call: Call, locks: Value) -> Iterator[Callable[[Value], None]]:
    """Gives a function that takes the lock of a byte's page, having given back the last. One thread needs none."""
    builder, held = call.builder, Variable(locks.like(0))
    is_needed = locks.differs(0) & call.arena[Arena.HAS_COMPANY].differs(0)

    def give_back() -> None:
        with when(held.value.differs(0)):
            builder.store_atomic(I8(0), Memory.at(held.value, I8).pointer, "release", 1)

    def hold(byte: Value) -> None:
        lock = locks + (byte >> PAGE_BITS)
        with when(is_needed & lock.differs(held.value)):
            give_back()
            held.value = lock
            with forever(builder) as leave:
                was_taken = builder.atomic_rmw("xchg", Memory.at(lock, I8).pointer, I8(1), "acquire")
                with when(lock.new(was_taken).equals(0)):
                    leave()

    yield hold
    give_back()
