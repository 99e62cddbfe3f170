"""Loads straight into LDS: native code finishes just where each is waited for, and a barrier follows."""

import numpy as np
import pytest

from simgpu.hardware import barriers, ids, lds, pointers
from simgpu.program import indices
from simgpu.program.buffers import Buffer, Space
from simgpu.program.opcodes import Opcode
from simgpu.program.ordering import AsyncMark, AsyncWait, Counter, CounterWait
from simgpu.program.types import I32
from tests.native.building import launch_in_both

THREADS = 128


def run(script):
    """`copy0` fills stage 0 from a row of its own, and `read0` reads the other wave's half. `!` is for one wave."""

    def write(build, source, out):
        stages, tid = build.allocate(Buffer("stages", Space.LDS, 8 * THREADS)), ids.flat_thread_id(build)
        thread = indices.linear(build, (ids.flat_workgroup_id(build), THREADS), (tid,))

        def word(pointer, row, index):
            return pointers.moved(build, pointer, indices.linear(build, (row, 4 * THREADS), (index, 4)))

        for position, command in enumerate(script.split()):
            name, number = command.rstrip("!012"), int(command.strip("!abcdefghijklmnopqrstuvwxyz") or 0)
            with build.predicated(indices.compare(build, "ult", tid, 64) if "!" in command else None):
                if name in ("copy", "plain"):
                    place = word(stages, number, indices.multiply(build, ids.wave_id(build), 64))
                    lds.load_to_lds(build, word(source, position, tid), place, 4, asynchronous=name == "copy")
                elif name == "read":
                    value = build.load(word(stages, number, indices.combine(build, Opcode.XOR, tid, 64)), I32)
                    build.store(word(out, 0, thread), value)
                elif name == "load":
                    build.load(source, I32)
                elif name == "barrier":
                    barriers.fenced_barrier(build, lds=True, global_memory=False)
                else:
                    waits = {"wait": AsyncWait(number), "vmcnt": CounterWait(Counter.LOADS, number)}
                    build.notice(AsyncMark() if name == "mark" else waits[name])

    source, out = np.arange(16 * THREADS, dtype=np.int32), np.zeros(2 * THREADS, np.int32)
    launch, is_native = launch_in_both(write, [source, out], grid=2, block=THREADS, check=True)
    return is_native, {each.kind for each in launch.findings.sorted() + launch.notes.sorted()}


@pytest.mark.parametrize(
    "script",
    [
        "plain0 barrier read0",
        "copy0 mark copy1 mark wait1 barrier read0",
        "copy0 load copy1 vmcnt2 barrier read0 vmcnt0 barrier read1 copy0",
    ],
)
def test_a_right_pipeline_runs_natively(script):
    assert run(script) == (True, set())


@pytest.mark.parametrize(
    "script",
    [
        "copy0 barrier read0",
        "copy0 vmcnt0 read0",
        "copy0 barrier vmcnt0 read0",
        "copy0 vmcnt0! barrier read0",
        "copy0 mark copy1 mark wait1 barrier read1",
        "copy0 mark mark! wait1 barrier read0",
        "copy0 load! vmcnt1 barrier read0",
        "copy0 copy1 vmcnt2 barrier read0",
        "copy0 vmcnt0 barrier read0 copy0",
        "plain0 copy1 barrier read1",
    ],
)
def test_a_wrong_one_is_left_to_the_interpreter(script):
    assert run(script) == (False, {"race"})
