"""Routines that steer a workgroup, and the one that gives the workgroups of a batch their turns."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager

from simgpu.engine.native.routines.calls import ENDED, UNIFORM_LANES, WORD, Arena, Call, Frame, Lanes, Status
from simgpu.numerics.codegen import SIGNATURE
from simgpu.numerics.simd import I8, I32, I64, WIDTH, Memory, Value, Variable, forever, loop, minimum, when, where


def enter(call: Call) -> None:
    """Starts a basic block: sets its flag, and counts its steps and its work."""
    flag, steps, work = call.word(), call.word(), call.word()
    Memory.at(call.address(flag), I8)[0] = call.number(1, I8)
    call.frame[Frame.STEPS] += steps
    call.arena[Arena.WORK_LEFT] -= work


def gather_pending(call: Call, wave: int) -> None:
    """Takes the lanes that are pending at a block, or else passes it by. Its span is cut to the waves that have any."""
    mask, pending, span, following = (
        call.plane(1),
        call.plane(1),
        Memory.at(call.address(call.word()), I64),
        call.label(),
    )
    first, stop = Variable(call.number(ENDED)), Variable(call.number(0))
    with call.each(wave) as lane:
        mask[lane] = lanes = pending.wave(lane, wave)
        pending[lane] = lanes.like(0)
        first.value = minimum(first.value, where(lanes.any(), lane, ENDED))
        stop.value = where(lanes.any(), lane + wave, stop.value)
    span[0], span[1] = first.value, stop.value
    with when(stop.value.equals(0)):
        call.jump(following)


def flag_if_any(call: Call) -> None:
    mask, flag = call.plane(1), Memory.at(call.address(call.word()), I8)
    flag[0] |= any_lane(call, mask).to(I8)


def jump(call: Call) -> None:
    call.jump(call.label())


def jump_unless_any(call: Call, width: int) -> None:
    """Of a mask, or of the signs of a wider plane."""
    mask, target = call.plane(width), call.label()
    with when(~any_lane(call, mask)):
        call.jump(target)


def repeat(call: Call) -> None:
    """Takes a back edge, where Python may have its turn."""
    header = call.label()
    call.stop_if(call.frame[Frame.STEPS] > call.arena[Arena.STEP_LIMIT])
    with when(call.arena[Arena.WORK_LEFT] < 0, likely=False):
        call.stop(Status.PAUSED, header)
    call.jump(header)


def meet(call: Call) -> None:
    call.stop(Status.MET, call.following)


def end(call: Call) -> None:
    call.stop(Status.MET, call.number(ENDED))


def host(call: Call) -> None:
    call.stop(Status.HOST)


def stop_if_any(call: Call, status: Status) -> None:
    call.stop_if(any_lane(call, call.plane(1)), status)


def any_of(call: Call) -> None:
    result, mask = call.plane(1), call.plane(1)
    result.fill(any_lane(call, mask))


def workgroup_id(call: Call) -> None:
    call.plane(64).fill(call.frame[Frame.WORKGROUP])


def coordinate(call: Call) -> None:
    """Of a flat id, given how many lie along the earlier axes and along this one."""
    result, (id, below, size) = call.plane(64), [call.plane(64).one() for _ in range(3)]
    result.fill(id.unsigned_quotient(below).unsigned_remainder(size))


def clear(call: Call) -> None:
    """Zeroes a whole number of vectors of words."""
    memory, size = Memory.at(call.address(call.word()), I32), call.word()
    with loop(size >> 2, WIDTH) as at:
        memory[at] = call.number(0, I32).splat()


def any_lane(call: Call, mask: Lanes) -> Value:
    found = Variable(call.number(0, mask.memory.element).splat(UNIFORM_LANES))
    with call.each(UNIFORM_LANES) as lane:
        found.value |= mask.several(lane, UNIFORM_LANES).to(mask.memory.element)
    return (found.value < 0).any()


def schedule(arguments: Sequence[Value]) -> None:
    """Runs batch after batch. The workgroups that have met at the earliest instruction go on first, one by one.

    That is the interpreter's order, so atomics give the same results. A call takes up where the last one left off.
    """
    address, builder = arguments[0], arguments[0].builder
    arena, zero = Memory.at(address, I64), address.like(0)
    with forever(builder):
        with _frames(arena) as frame, when(frame[Frame.HAS_TURN].differs(0)):
            pc = frame[Frame.PC]
            function = builder.inttoptr(Memory.at(pc, I64)[0].ir, SIGNATURE.as_pointer())
            status = pc.new(builder.call(function, [pc.ir, address.ir, frame.address.ir]))
            with when(status.differs(int(Status.MET)), likely=False):
                builder.ret(status.ir)
            frame[Frame.HAS_TURN] = zero
        with when(arena[Arena.WORK_LEFT] < 0, likely=False):
            builder.ret(I32(int(Status.PAUSED)))
        earliest = Variable(zero.like(ENDED))
        with _frames(arena) as frame:
            earliest.value = minimum(earliest.value, frame[Frame.PC])
        with when(earliest.value.equals(ENDED)):
            with when(arena[Arena.NEXT].equals(arena[Arena.STOP])):
                builder.ret(I32(int(Status.DONE)))
            earliest.value = arena[Arena.CODE]
            with _frames(arena) as frame, when(arena[Arena.NEXT].differs(arena[Arena.STOP])):
                frame[Frame.PC], frame[Frame.WORKGROUP] = earliest.value, Memory.at(arena[Arena.NEXT], I64)[0]
                frame[Frame.STEPS] = zero
                arena[Arena.NEXT] += WORD
        with _frames(arena) as frame:
            frame[Frame.HAS_TURN] = frame[Frame.PC].equals(earliest.value).to(I64)


@contextmanager
def _frames(arena: Memory) -> Iterator[Memory]:
    with loop(arena[Arena.BATCH]) as number:
        yield Memory.at(arena[Arena.FRAMES] + number * arena[Arena.FRAME_SIZE], I64)
