"""Code objects that a process has loaded, with their kernels and variables."""

import struct
from functools import cached_property
from itertools import cycle
from typing import cast

from simgpu.drivers.hip.abi import HipError
from simgpu.drivers.hip.connection import Connection
from simgpu.drivers.hip.memory import Block, Kind, Memory
from simgpu.errors import InputError
from simgpu.frontends.amdgcn.allocation import occupancy
from simgpu.frontends.amdgcn.binary import bundles, elf
from simgpu.frontends.amdgcn.binary.files import modules_in
from simgpu.frontends.amdgcn.frontend import MachineCodeFrontend
from simgpu.frontends.amdgcn.memories import variables_in
from simgpu.frontends.amdgcn.module import IMAGE_BASES
from simgpu.frontends.amdgcn.parameters import explicit_arguments
from simgpu.frontends.names import demangled
from simgpu.machine.targets import Target
from simgpu.program.variables import Variables

_FAT_BINARY = b"FPIH"  # starts the wrapper that holds a bundle's address
_bases = cycle(IMAGE_BASES)


class Module:
    def __init__(self, image: bytes, target: Target, memory: Memory, device: int) -> None:
        try:
            self.code, *_ = modules_in(image, target, "code object", next(_bases))
        except InputError as error:
            is_code = image.startswith((elf.MAGIC, bundles.MAGIC, bundles.COMPRESSED)) and "damaged" not in error.cause
            raise HipError(
                "NoBinaryForGpu" if is_code else "InvalidImage", f"its code cannot be loaded: {error.cause}"
            ) from None
        self._memory, self.device = memory, device
        self.blocks: dict[str, Block] = {}  # by symbol
        self.functions: dict[str, Function] = {}  # those that have been asked for
        self.reset()

    def reset(self) -> None:
        """Gives its variables their first values."""
        self.variables = Variables()
        for symbol, variable in variables_in(self.code).items():
            region, octets = cast(int, variable.buffer.address), self.variables.for_host(variable)
            block = Block(demangled(symbol), region + variable.start, octets, is_watched=False, kind=Kind.VARIABLE)
            block.device, block.region, block.whole = self.device, region, self.variables.bytes_of(variable.buffer)
            self._memory.history.before_free(region)
            self._memory.add(block)
            self.blocks[symbol] = block

    def function(self, symbol: str) -> "Function":
        if symbol not in self.code.kernels:
            raise HipError("NotFound")
        if symbol not in self.functions:
            self.functions[symbol] = Function(self, symbol)
        return self.functions[symbol]

    def unload(self) -> None:
        for block in self.blocks.values():
            self._memory.history.before_free(block.region)
            self._memory.free(block)


class Function:
    def __init__(self, module: Module, symbol: str) -> None:
        self.module, self.kernel, self.name = module, module.code.kernels[symbol], demangled(symbol)
        self.arguments = explicit_arguments(self.kernel)
        self.target = module.code.target
        self.max_threads = self.kernel.max_threads or self.target.max_threads
        self.static_lds = self.kernel.descriptor.lds_bytes
        self.stub = 0  # its address in the host's code, if a fat binary has registered it

    @cached_property
    def frontend(self) -> MachineCodeFrontend:
        return MachineCodeFrontend(self.module.code, self.kernel)

    def resident(self, threads: int, dynamic_lds: int) -> int:
        """How many such workgroups a multiprocessor holds at once."""
        target, wave, lds = self.target, self.frontend.stated_wave, self.static_lds + dynamic_lds
        if threads > target.max_threads or lds > target.lds_bytes:
            return 0
        most_waves = occupancy(self.kernel.descriptor, target, wave)
        return target.resident_workgroups(-(-threads // wave), lds, most_waves) // target.processors


def image_at(thread: Connection, address: int) -> bytes:
    """HIP is given no length, so that comes from the headers."""
    start = thread.read(address, 4)
    if start == _FAT_BINARY:
        return image_at(thread, *thread.get("8xP", address))
    if start == elf.MAGIC:
        table, count = thread.get("40xQ12xH", address)
        sections = struct.iter_unpack("4xI16xQQ24x", thread.read(address + table, 64 * count))
        size = max([table + 64 * count, *(offset + size for type, offset, size in sections if type != 8)])  # NOBITS
    elif start == bundles.COMPRESSED:
        (version,) = thread.get("4xH", address)
        (size,) = thread.get("8xI" if version == 2 else "8xQ", address)
    elif bundles.MAGIC.startswith(start):
        at, size = address + len(bundles.MAGIC) + 8, 0
        for _ in range(*thread.get("Q", at - 8)):
            offset, length, name = thread.get("3Q", at)
            at += 24 + name
            size = max(size, offset + length, at - address)
            if not name:  # it is damaged, as its reader will say
                break
    else:
        return start
    return thread.read(address, min(size, bundles.MAX_BYTES))
