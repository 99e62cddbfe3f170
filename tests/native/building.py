"""Programs that are built step by step, with no input language, and launched in both tiers."""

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
from simgpu.program.inputs import Inputs, Memory
from simgpu.program.location import Location
from simgpu.runtime import tiers
from tests.native.both import both_tiers


def launch_in_both(write, arrays, *, grid=1, block=64, wave=64, check=False, threads=1):
    """`write(build, *pointers)` builds the kernel. Gives the interpreter's launch, and whether native code finished."""
    inputs = Inputs(
        Geometry((block, 1, 1), wave, (grid, 1, 1)), [Memory.of(f"arg{n}", each) for n, each in enumerate(arrays)]
    )
    build = Builder(find_target("gfx942" if wave == 64 else "gfx1201"), inputs, Location(1, "test"), observed=check)
    with np.errstate(all="ignore"):
        write(build, *(build.allocate(Buffer(f"arg{n}", Space.GLOBAL, argument=n)) for n in range(len(arrays))))
        program = build.finish()
    counters.count_as_compiled(program)

    def start():
        return Launch(program, inputs, program.bind(inputs), range(grid))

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
