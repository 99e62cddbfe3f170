"""How an instruction calls its routine, and the memory that routines share.

An instruction is a row of 64-bit words: its routine's address, the place of its *span*, its planes, and its immediates.
A span is two words: the first lane that the instruction covers, and one past the last. A routine ends by jumping to
that of the next instruction.

Each thread has an *arena*, and each workgroup in flight has a *frame*. A *place* is an offset: from the arena if it is
positive, and down from the frame if it is negative.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager
from enum import IntEnum, auto
from typing import Any

from llvmlite import ir

from simgpu.numerics.codegen import SIGNATURE, Routine
from simgpu.numerics.simd import I1, I8, I32, I64, WIDTH, Memory, Value, loop, when, where

WORD = 8
UNIFORM_LANES = 32  # that a uniform plane holds, so that a routine can read it as any other
PACKAGES = ("program", "engine", "checks")  # that routines take code or constants from


class Status(IntEnum):
    """Why the code has returned."""

    DONE = 0
    MET = auto()  # the workgroup has ended, or waits for the others of its batch
    PAUSED = auto()  # its time is up, and it can go on
    HOST = auto()  # Python is to carry out this instruction
    DOUBT = auto()  # an undefined value has appeared, and the code does not follow those
    LEFT = auto()  # it has met a fault, or something else that only the interpreter does


class Arena(IntEnum):
    """The words that an arena starts with."""

    CODE = 0
    BUFFERS = auto()  # the address of the buffer table
    FRAMES = auto()  # of the first
    FRAME_SIZE = auto()
    BATCH = auto()  # how many frames there are
    NEXT = auto()  # the address of the next workgroup's id
    STOP = auto()
    WORK_LEFT = auto()  # until Python has a turn: see `Emitter.work`
    STEP_LIMIT = auto()
    CLAMPED = auto()
    HAS_COMPANY = auto()  # whether other threads run too
    ALL_FIRST = auto()  # the span of an instruction on all lanes
    ALL_STOP = auto()
    UNIFORM_FIRST = auto()  # and of one whose planes are all uniform
    UNIFORM_STOP = auto()


class Frame(IntEnum):
    """The words that a frame starts with."""

    PC = 0
    WORKGROUP = auto()
    HAS_TURN = auto()
    STEPS = auto()  # that have run, as the watchdog counts them


ENDED = (1 << 63) - 1  # as a `Frame.PC`


def routine(emit: Callable[..., None], *parameters: Any) -> Routine:
    """`emit(call, *parameters)` writes its code."""
    return Routine(_framed, (emit, *parameters), PACKAGES)


def _framed(arguments: Sequence[Value], emit: Callable[..., None], *parameters: Any) -> None:
    call = Call(*arguments)
    emit(call, *parameters)
    if not call.builder.block.is_terminated:
        call.jump(call.following)


class Lanes:
    """A plane, as a routine sees it. All vectors of a uniform one are its first. A mask is bytes."""

    def __init__(self, address: Value, is_varying: Value, width: int) -> None:
        self.memory, self._indices = Memory.at(address, ir.IntType(max(width, 8))), 0 - is_varying
        self.width = width

    def __getitem__(self, lane: Value) -> Value:
        """The vector that starts there."""
        return self.several(lane, WIDTH)

    def __setitem__(self, lane: Value, value: Value) -> None:
        self.memory[lane] = value.to(I8) if self.width == 1 else value.view(self.memory.element)

    def several(self, lane: Value, count: int) -> Value:
        return self._read(self.memory.vector(lane & self._indices, count))

    def fill(self, scalar: Value) -> None:
        """A uniform one."""
        self[self._indices.like(0)] = scalar.splat(UNIFORM_LANES)

    def one(self, lane: Value | int = 0) -> Value:
        return self._read(self.memory[self._indices & lane])

    def wave(self, lane: Value, size: int) -> Value:
        """All lanes of the wave that starts there. The plane must be varying."""
        return self._read(self.memory.vector(lane, size))

    def _read(self, held: Value) -> Value:
        return held < 0 if self.width == 1 else held


class Call:
    """A routine takes its instruction's words in order: the outputs, the inputs, and then the immediates."""

    def __init__(self, pc: Value, arena: Value, frame: Value) -> None:
        self.builder, self.pc, self._arena, self._frame = pc.builder, pc, arena, frame
        self.arena, self.frame = Memory.at(arena, I64), Memory.at(frame, I64)
        self._taken = 1
        self._span = Memory.at(self.address(self.word()), I64)

    @property
    def following(self) -> Value:
        """The next instruction, once all words are taken."""
        return self.pc + WORD * self._taken

    def each(self, step: int = 1) -> AbstractContextManager[Value]:
        """A loop over the lanes of the span."""
        return loop(self._span[1], step, self._span[0])

    def each_vector(self) -> AbstractContextManager[Value]:
        return self.each(WIDTH)

    def word(self) -> Value:
        self._taken += 1
        return Memory.at(self.pc, I64)[self._taken - 1]

    def plane(self, width: int) -> Lanes:
        """The low bit of its place says whether it is varying."""
        word = self.word()
        return Lanes(self.address(word & -2), word & 1, width)

    def label(self) -> Value:
        return self.pc + self.word()

    def address(self, place: Value) -> Value:
        return where(place < 0, self._frame, self._arena) + place

    def number(self, number: int, element: Any = I64) -> Value:
        return self.pc.new(element(number))

    def truth(self, truth: bool) -> Value:
        return self.number(truth, I1)

    def run(self, code: Value, *arguments: Value, is_jump: bool = False) -> Value:
        """Calls the routine at that address."""
        function = self.builder.inttoptr(code.ir, SIGNATURE.as_pointer())
        operands = [each.ir for each in arguments]
        return code.new(self.builder.call(function, operands, tail="musttail" if is_jump else False))

    def jump(self, pc: Value) -> None:
        self.builder.ret(self.run(Memory.at(pc, I64)[0], pc, self._arena, self._frame, is_jump=True).ir)

    def stop(self, status: Status | Value, resume: Value | None = None) -> None:
        self.frame[Frame.PC] = resume or self.pc
        self.builder.ret(status.ir if isinstance(status, Value) else I32(int(status)))

    def stop_if(self, condition: Value, status: Status = Status.LEFT) -> None:
        with when(condition, likely=False):
            self.stop(status)
