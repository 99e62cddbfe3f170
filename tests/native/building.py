"""Programs that are built step by step, with no input language, and launched in both tiers."""

from math import inf

import numpy as np

from simgpu.checks import suite
from simgpu.checks.races.screen import Screen
from simgpu.engine import dispatch
from simgpu.engine.launch import Launch
from simgpu.hardware import counters
from simgpu.machine.targets import find_target
from simgpu.program.buffers import Buffer, Space
from simgpu.program.builder import Builder
from simgpu.program.geometry import Geometry
from simgpu.program.heap import Allocation
from simgpu.program.inputs import Inputs, Memory
from simgpu.program.location import Location
from simgpu.runtime import tiers
from simgpu.runtime.native import Native
from tests.native.both import both_tiers


def _starter(write, arrays, *, check, grid=1, block=64, wave=64, records=None):
    """`write(build, *pointers)` builds the kernel. `records` say, by position, what is written of some arrays."""
    arguments = [Memory.of(f"arg{n}", each) for n, each in enumerate(arrays)]
    for position, written in (records or {}).items():
        given = arguments[position]
        allocation = Allocation(given.name, given.bytes.ctypes.data, given.bytes, written=written)
        arguments[position] = given._replace(allocation=allocation)
    inputs = Inputs(Geometry((block, 1, 1), wave, (grid, 1, 1)), arguments)
    build = Builder(find_target("gfx942" if wave == 64 else "gfx1201"), inputs, Location(1, "test"), observed=check)
    with np.errstate(all="ignore"):
        write(build, *(build.allocate(Buffer(f"arg{n}", Space.GLOBAL, argument=n)) for n in range(len(arrays))))
        program = build.finish()
    counters.count_as_compiled(program)
    return lambda: Launch(program, inputs, program.bind(inputs), range(grid))


def launch_natively(write, arrays, *, threads=1, **options):
    """Unchecked, as far as native code gets."""
    start = _starter(write, arrays, check=False, **options)
    Native.of(start().program, check=False).attempt(start, threads, None, inf)


def launch_in_both(write, arrays, *, check=False, threads=1, **options):
    """Gives the interpreter's launch, and whether native code finished."""
    start = _starter(write, arrays, check=check, **options)

    def interpret(launch, _):
        if not check:
            dispatch.run(launch)
            return {}
        with suite.checked(launch) as checks:
            dispatch.run(launch, checks)
        return next(each.sharing for each in checks if isinstance(each, Screen))

    with both_tiers() as counts:
        ran = tiers.run(start, interpret, check=check, threads=threads, progress=None, may_be_native=lambda _: True)
    return ran.launch, bool(counts["finished"])
