"""Which barriers native code takes to order LDS."""

import numpy as np
import pytest

from simgpu.hardware import barriers, ids, pointers
from simgpu.program import indices
from simgpu.program.buffers import Buffer, Space
from simgpu.program.opcodes import Opcode
from simgpu.program.ordering import Counter, CounterWait
from simgpu.program.types import I32, I64
from tests.native.building import launch_in_both

THREADS = 128


@pytest.mark.parametrize("is_flat", [False, True])
def test_a_load_through_a_table_may_be_in_flight_at_a_barrier_unless_it_can_reach_lds(is_flat):
    def write(build, table, source, out):
        stage, tid = build.allocate(Buffer("stage", Space.LDS, 4 * THREADS)), ids.flat_thread_id(build)

        def word(pointer, index):
            return pointers.moved(build, pointer, indices.linear(build, (index, 4)))

        ahead = pointers.pointer_at(build, build.load(table, I64), is_flat=is_flat)
        build.store(word(stage, tid), build.load(word(source, tid), I32))
        build.notice(CounterWait(Counter.LDS, 0))
        prefetched = build.load(word(ahead, tid), I32)
        barriers.meet(build)
        build.store(word(out, tid), build.load(word(stage, indices.combine(build, Opcode.XOR, tid, 64)), I32))
        build.store(word(out, indices.add(build, tid, THREADS)), prefetched)

    source, out = np.arange(THREADS, dtype=np.int32), np.zeros(2 * THREADS, np.int32)
    launch, is_native = launch_in_both(write, [np.array([source.ctypes.data]), source, out], block=THREADS, check=True)
    assert is_native != is_flat and not launch.findings.sorted()
    assert out.tolist() == [*(source ^ 64), *source]
