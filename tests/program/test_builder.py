"""Programs that are built with no input language, as a front end for machine code would build them."""

import numpy as np
import pytest

from simgpu.checks import suite
from simgpu.engine import dispatch
from simgpu.engine.launch import Launch
from simgpu.errors import InputError
from simgpu.hardware import ids, pointers
from simgpu.machine.targets import find_target
from simgpu.program import indices
from simgpu.program.buffers import Buffer, Space
from simgpu.program.builder import Builder
from simgpu.program.geometry import Geometry
from simgpu.program.inputs import Inputs, Memory
from simgpu.program.location import Location
from simgpu.program.opcodes import Opcode
from simgpu.program.types import F32, I1, I32, I64


def run(write, data):
    """`write(build, own)` builds a kernel of 64 threads, where `own` points at each one's element of `data`."""
    inputs = Inputs(Geometry((64, 1, 1), 64), [Memory.of("data", data)])
    build = Builder(find_target("gfx942"), inputs, Location(1, "test"), observed=True)
    base = build.allocate(Buffer("data", Space.GLOBAL, argument=0))
    write(build, pointers.moved(build, base, indices.multiply(build, ids.flat_thread_id(build), 4)))
    program = build.finish()
    launch = Launch(program, inputs, program.bind(inputs), [0])
    with suite.checked(launch) as checks:
        dispatch.run(launch, checks)
    return [finding.kind for finding in launch.findings.sorted()]


def lanes(build, comparison, number):
    return indices.compare(build, comparison, ids.flat_thread_id(build), number)


def test_a_predicate_turns_lanes_off_for_the_engine_and_for_the_checks():
    def write(build, own):
        with build.predicated(lanes(build, "ult", 8)):
            value = build.load(own, I32)
            with build.predicated(build.elementwise(Opcode.ICMP, value, build.zeros(I32), type=I1, immediate="sgt")):
                build.store(own, build.elementwise(Opcode.ADD, value, value))

    data = np.int32([1, -2, 3, -4, 5, -6, 7, -8])
    assert run(write, data) == []
    assert data.tolist() == [2, -2, 6, -4, 10, -6, 14, -8]


def test_the_execution_mask_and_atomics_obey_a_predicate():
    def write(build, own):
        first = own._replace(offset=build.constant(0))
        with build.predicated(lanes(build, "uge", 60)):
            active = build.active()
            build.atomic(first, Opcode.ADD, build.constant(1, I32))
        build.atomic(first, Opcode.ADD, indices.select(build, active, build.constant(100, I32), build.zeros(I32)))

    assert run(write, data := np.zeros(1, np.int32)) == []
    assert data[0] == 404


@pytest.mark.parametrize(("active", "kinds"), [(0, []), (32, ["divergent-barrier"]), (64, [])])
def test_a_barrier_obeys_a_predicate(active, kinds):
    def write(build, _):
        with build.predicated(lanes(build, "ult", active)):
            build.arrive()

    assert run(write, np.zeros(1, np.int32)) == kinds


def test_poison_matters_in_active_lanes_and_in_the_predicate():
    def stores(predicate):
        def write(build, own):
            value = indices.select(build, lanes(build, "ult", 4), build.zeros(I32), build.poison(I32, "it is a test"))
            with build.predicated(predicate(build)):
                build.store(own, value)

        return run(write, np.ones(64, np.int32))

    assert stores(lambda build: lanes(build, "ult", 4)) == []
    assert stores(lambda build: lanes(build, "ult", 5)) == ["poison"]
    assert stores(lambda build: build.poison(I1, "it is a test")) == ["poison"]


@pytest.mark.parametrize(
    ("opcode", "types"),
    [(Opcode.ADD, (I32, I64)), (Opcode.ADD, (F32, F32)), (Opcode.FADD, (I32, I32)), (Opcode.FMA, (F32, F32))],
)
def test_an_opcode_verifies_its_operands(opcode, types):
    with pytest.raises(InputError, match=r"it (needs|takes)"):
        run(lambda build, _: build.elementwise(opcode, *map(build.zeros, types)), np.zeros(1, np.int32))
