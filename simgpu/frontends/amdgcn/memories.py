"""The buffers that a wave can address besides the launch's: its LDS, its scratch, and the code object itself."""

from collections.abc import Callable

import numpy as np

from simgpu.frontends.amdgcn.kernarg import Kernarg
from simgpu.frontends.amdgcn.lifter import Lifter
from simgpu.frontends.amdgcn.module import Segment
from simgpu.program.buffers import Buffer, Space
from simgpu.program.ssa import Value
from simgpu.program.values import Pointer


class Memories:
    """The launch state fills it in, as `build.state(Memories)`."""

    lds: Pointer
    scratch: Pointer
    kernarg: Kernarg
    unmapped: list[Segment]
    # Inline assembly has none of those. Each of its 32-bit addresses leads into one of its host's variables.
    resolve: Callable[[Space, Value], Pointer] | None = None
    has_scratch_descriptor: bool = False  # buffer instructions reach scratch
    shares_cache: bool = True  # the waves of a workgroup run on one compute unit
    keeps_other_half: bool = True  # a `d16` load does


def map_image(build: Lifter) -> None:
    """Only code that asks for its own address can reach the code object, so no other pays for copying it."""
    memories = build.state(Memories)
    for segment in memories.unmapped:
        name = "code" if segment.executable else "data" if segment.writable else "constants"
        contents = np.frombuffer(segment.data, np.uint8)
        buffer = Buffer(f"the code object's {name}", Space.GLOBAL, len(contents), read_only=not segment.writable)
        buffer.contents, buffer.address, buffer.has_neighbours = contents, segment.address, True
        buffer.left_to_host = segment.writable and not contents.any()
        build.allocate(buffer)
    memories.unmapped = []
