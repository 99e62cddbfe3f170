"""The buffers that a wave can address besides the launch's: its LDS, its scratch, and the code object itself."""

from collections.abc import Callable

import numpy as np

from simgpu.frontends.amdgcn.kernarg import Kernarg
from simgpu.frontends.amdgcn.lifter import Lifter
from simgpu.frontends.amdgcn.module import Module, Segment
from simgpu.frontends.amdgcn.registers import Name, Word
from simgpu.program.buffers import Buffer, Space
from simgpu.program.ssa import Value
from simgpu.program.types import I32
from simgpu.program.values import Pointer
from simgpu.program.variables import Variable

# Swizzled by dwords over 64 lanes, with the lane as the index. Its base is 0, which stands for the wave's scratch.
SCRATCH_DESCRIPTOR = (0, 1 << 31, 0xFFFFFFFF, 0x00E00000)


class Memories:
    """The launch state fills it in, as `build.state(Memories)`."""

    lds: Pointer
    scratch: Pointer
    kernarg: Kernarg
    unmapped: Module | None
    # Inline assembly has none of those. Each of its 32-bit addresses leads into one of its host's variables.
    resolve: Callable[[Space, Value], Pointer] | None = None
    has_scratch_descriptor: bool = False  # buffer instructions reach scratch
    shares_cache: bool = True  # the waves of a workgroup run on one compute unit
    keeps_other_half: bool = True  # a `d16` load does


def scratch_descriptor_in(build: Lifter) -> set[Name]:
    """The registers in which functions expect it, if it is there. Unoptimized code rewrites them for each call."""
    names = [Name("s", number) for number in range(len(SCRATCH_DESCRIPTOR))]
    cells = [Word(build.constant(word, I32)) for word in SCRATCH_DESCRIPTOR]
    return set(names) if list(map(build.cell, names)) == cells else set()


def map_image(build: Lifter) -> None:
    """Only code that asks for its own address can reach the code object, so no other pays for copying it."""
    memories = build.state(Memories)
    if module := memories.unmapped:
        for segment in module.segments:
            build.allocate(_buffer_of(module, segment))
    memories.unmapped = None


def variables_in(module: Module) -> dict[str, Variable]:
    """By symbol."""
    buffers = {segment.addresses: _buffer_of(module, segment) for segment in module.segments}
    return {
        name: Variable(buffer, address - addresses.start, size)
        for name, (address, size, _) in module.variables.items()
        for addresses, buffer in buffers.items()
        if address in addresses and address + size <= addresses.stop
    }


def _buffer_of(module: Module, segment: Segment) -> Buffer:
    name = "code" if segment.executable else "data" if segment.writable else "constants"
    contents, start = np.frombuffer(segment.data, np.uint8), segment.address
    buffer = Buffer(f"the code object's {name}", Space.GLOBAL, len(contents), read_only=not segment.writable)
    buffer.contents, buffer.address, buffer.has_neighbours = contents, start, True
    inside = (each for each in module.variables.values() if each.address in segment.addresses)
    buffer.variables = tuple(range(address - start, address - start + size) for address, size, _ in inside)
    buffer.symbol = f"{start:#x}" if segment.writable or buffer.variables else ""
    buffer.left_to_host = segment.writable and not contents.any()
    return buffer
