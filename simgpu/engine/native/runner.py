"""Runs compiled code for a launch: shares of its workgroups on threads, each with an arena and frames of its own."""

from collections.abc import Callable, Sequence
from math import inf
from threading import local
from time import perf_counter
from typing import NamedTuple

import numpy as np

from simgpu.engine import dispatch
from simgpu.engine.launch import Launch
from simgpu.engine.native.assembly import FLAGS
from simgpu.engine.native.compiled import SCHEDULER, Compiled
from simgpu.engine.native.lowering import Held, HostCall
from simgpu.engine.native.planes import ALIGNMENT, Plane, Unsupported
from simgpu.engine.native.routines.calls import ENDED, WORD, Arena, Frame, Status
from simgpu.engine.native.undo import UndoLogs
from simgpu.engine.scheduler import Stopped
from simgpu.engine.spins import SpinLoop, spin_loops
from simgpu.engine.watchdog import step_limit
from simgpu.fidelity import Inexact, Level
from simgpu.numerics.codegen import compiled
from simgpu.numerics.dtypes import Array, integer_dtype

_HOST_CALL_LANES = 16384  # in a batch, if Python must be called for each
_FRAME_BYTES = 32 << 20  # likewise
_LEAST_SHARE = 20_000  # steps of one workgroup that are worth a thread of their own
_SHARES = 16  # for each thread, so that all end at about the same time
_MAX_SHARE = 1 << 11  # workgroups
_SLICE = 1 << 23  # of `Emitter.work`, after which Python has a turn


class Result(NamedTuple):
    status: Status  # `DONE`; or else the caller's arrays are fit for the launch to start again
    bound: Sequence[object] = ()  # what each instrument's `bind` gave
    slow: Sequence[int] = ()  # if it is `PAUSED`: the workgroups of that batch which have not ended


class _Shared(NamedTuple):
    """What native code has the addresses of. Each thread holds on to it, as after Ctrl-C one may outlast a launch."""

    code: Array
    arena: Array  # as it starts
    table: Array
    behind_table: object


class _Ended(Exception):
    def __init__(self, status: Status, slow: Sequence[int] = ()) -> None:
        self.result = Result(status, slow=slow)


def run(
    launch: Launch,
    code: Compiled,
    threads: int,
    progress: Callable[[int], None] | None = None,
    patience: float = inf,
) -> Result:
    """It gives `PAUSED` if one batch has run for `patience` seconds: the interpreter may see that a loop is endless."""
    if any(_is_for_interpreter(launch, loop) for loop in spin_loops(launch).values()):
        raise Unsupported("waves that wait for each other")
    table = code.buffer_table(launch)
    logs, bound = UndoLogs(launch, table), [instrument.bind(launch, table) for instrument in code.instruments]
    shared = _Shared(code.assembly.code, code.assembly.arena_for(launch), table, (logs, bound))
    workgroups, own, workers = launch.workgroups, local(), list[_Worker]()
    size, threads = _batching(launch, code, threads)
    shares = threads * _SHARES if progress or threads > 1 else 1
    share = -(-min(len(workgroups) // shares + 1, _MAX_SHARE) // size) * size  # in whole batches

    def run_share(start: int) -> None:
        if not hasattr(own, "worker"):
            own.worker = _Worker(launch, code, shared, size, threads > 1, patience)
            workers.append(own.worker)
        own.worker.run(ids := workgroups[start : start + share])
        if progress:
            progress(len(ids))

    try:
        dispatch.on_threads(launch, run_share, range(0, len(workgroups), share), threads)
    except _Ended as ended:
        logs.undo()
        return ended.result
    for worker in workers:
        worker.report()
    return Result(Status.DONE, bound)


def _is_for_interpreter(launch: Launch, loop: SpinLoop) -> bool:
    """Native code never sets lanes aside. That shows if they wait, and otherwise only in the order of atomics."""
    may_be_set_aside = loop.patience < inf or any(not step.result for step in loop.body.writes)
    return bool(loop.spaces or (may_be_set_aside and launch.program.analysis(dispatch.atomics_of)))


def _batching(launch: Launch, code: Compiled, threads: int) -> tuple[int, int]:
    """The workgroups in a batch, and the threads that are worth starting."""
    program, count = launch.program, len(launch.workgroups)
    if dispatch.has_global_atomics(launch):
        return dispatch.ordered_batch_size(launch), 1
    has_loops = any(block.loops for block in program.blocks)
    threads = max(min(threads, count if has_loops else count * len(program.steps) // _LEAST_SHARE), 1)
    if not code.host_calls:
        return 1, threads
    lanes = program.workgroup.waves * program.workgroup.wave
    size = min(_HOST_CALL_LANES // lanes, _FRAME_BYTES // (code.assembly.frame_size + 1), -(-count // threads))
    return max(size, 1), threads


class _Worker:
    """One thread's."""

    def __init__(
        self, launch: Launch, code: Compiled, shared: _Shared, size: int, has_company: bool, patience: float
    ) -> None:
        self._launch, self._code, self._assembly, self._patience = launch, code, code.assembly, patience
        assembly, self._shared, self._arena = code.assembly, shared, _aligned(len(shared.arena))
        self._arena[:] = shared.arena
        frames = _aligned(size * (assembly.frame_size + ALIGNMENT)).reshape(size, -1)
        self._frames, self._headers = frames[:, : assembly.frame_size], frames[:, assembly.frame_size :].view(np.int64)
        self._headers[:, Frame.PC] = ENDED
        self._words, self._start = self._arena[:FLAGS].view(np.int64), shared.code.ctypes.data
        self._words[: Arena.NEXT] = (
            self._start + assembly.entry,
            shared.table.ctypes.data,
            self._headers.ctypes.data,
            frames.shape[1],
            size,
        )
        self._words[Arena.HAS_COMPANY], self._words[Arena.STEP_LIMIT] = has_company, min(step_limit(), ENDED)
        self._headers[0, [Frame.PC, Frame.HAS_TURN]] = self._start, True  # the prologue runs as if it were a workgroup

    def run(self, workgroups: Sequence[int]) -> None:
        words, schedule, arena = self._words, compiled(SCHEDULER), self._words.ctypes.data
        if isinstance(workgroups, range):
            ids = np.arange(workgroups.start, workgroups.stop, workgroups.step)
        else:
            ids = np.array(workgroups, np.int64)
        words[Arena.NEXT] = ids.ctypes.data
        words[Arena.STOP] = words[Arena.NEXT] + WORD * len(ids)
        batch, since = None, 0.0
        while not self._launch.stopping:
            words[Arena.WORK_LEFT], before = _SLICE, perf_counter()
            status = Status(schedule(arena, 0, 0))
            if status is Status.DONE:
                return
            if status not in (Status.HOST, Status.PAUSED):
                raise _Ended(status)
            if status is Status.HOST:
                self._call_host()
            if batch != words[Arena.NEXT]:
                batch, since = words[Arena.NEXT], before
            if perf_counter() - since > self._patience and (slow := self._running()):
                raise _Ended(Status.PAUSED, slow)
        raise Stopped

    def report(self) -> None:
        launch, code = self._launch, self._code
        launch.clamped += int(self._words[Arena.CLAMPED])
        flags = self._arena[FLAGS : FLAGS + len(code.visits) + len(code.doubts)].tolist()
        launch.visited.update(block for flag, block in code.visits.items() if flags[flag])
        doubted = (step.location for flag, step in code.doubts.items() if flags[flag])
        launch.doubts.update(Inexact(location.line, location.name, Level.ASSUMED) for location in doubted)

    def _running(self) -> list[int]:
        return self._headers[self._headers[:, Frame.PC] != ENDED, Frame.WORKGROUP].tolist()

    def _call_host(self) -> None:
        """For all the workgroups whose turn it is. They stand at one instruction."""
        turns = np.flatnonzero(self._headers[:, Frame.HAS_TURN])
        rows = slice(None) if len(turns) == len(self._frames) else turns
        call: HostCall = self._code.host_calls[int(self._headers[turns[0], Frame.PC]) - self._start]
        operands = [self._array(operand, rows) for operand in call.operands]
        try:
            with np.errstate(all="ignore"):
                result = call.function(*operands)
        except Exception:  # idle lanes hold any bits here. If they are not to blame, the interpreter says what is
            raise _Ended(Status.LEFT) from None
        planes, shape = call.result.planes, call.result.shape
        threads = (len(turns), *self._threads(planes[0].is_varying))
        bits = np.broadcast_to(result.view(integer_dtype(planes[0].width)), threads + shape).reshape(
            len(turns), -1, len(planes)
        )
        for index, plane in enumerate(planes):
            self._assembly.view(self._frames, plane)[rows] = (
                bits[..., index] * np.uint8(255) if plane.width == 1 else bits[..., index]
            )
        inputs = sum(len(operand.planes) for operand in call.operands)
        self._headers[rows, Frame.PC] += WORD * (2 + len(planes) + inputs)

    def _array(self, held: Held, rows: slice | Array) -> Array:
        parts = np.broadcast_arrays(*(self._bits(plane, rows) for plane in held.planes))
        bits = np.stack(parts, axis=-1) if len(parts) > 1 else parts[0]
        bits = bits != 0 if held.dtype == np.bool_ else bits.view(held.dtype)
        return bits.reshape(len(bits), *self._threads(bits.shape[1] > 1), *held.shape)

    def _bits(self, plane: Plane, rows: slice | Array) -> Array:
        """`[workgroup, lane]`."""
        is_own = (plane.place or 0) < 0
        bits = self._assembly.view(self._frames if is_own else self._arena[None], plane)
        return bits[rows if is_own else slice(None), : None if plane.is_varying else 1]

    def _threads(self, is_varying: bool) -> tuple[int, int]:
        workgroup = self._launch.program.workgroup
        return (workgroup.waves, workgroup.wave) if is_varying else (1, 1)


def _aligned(size: int) -> Array:
    """Zeros."""
    memory = np.zeros(size + ALIGNMENT, np.uint8)
    start = -memory.ctypes.data % ALIGNMENT
    return memory[start : start + size]
