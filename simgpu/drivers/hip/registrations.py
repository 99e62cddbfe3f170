"""The kernels and variables that a program's constructors register. Their code is read only when it is first used.

A child that is forked runs no constructors. So registrations go through a file, which the child's server reads too.
"""

import json
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np

from simgpu.drivers.hip.abi import HipError
from simgpu.drivers.hip.connection import Connection
from simgpu.drivers.hip.memory import Block, Kind, Memory
from simgpu.drivers.hip.modules import Function, Module, image_at
from simgpu.machine.targets import Target


class Registrations:
    """A fat binary's handle is its own address. The names are addresses too, since few are ever needed."""

    def __init__(self, folder: str, lineage: int, target: Target, memory: Memory) -> None:
        self._target, self._memory = target, memory
        self.functions: dict[int, tuple[int, int]] = {}  # the binary and the name, by the address in the host
        self.variables: dict[int, tuple[int, int]] = {}
        self.managed: dict[int, tuple[int, int]] = {}  # likewise, by the address of the managed memory
        self.modules: dict[tuple[int, int], Module] = {}  # by binary and device, since each has its own variables
        self._found: dict[tuple[int, int], Function] = {}  # by address and device
        self._file = Path(folder, f"hip-{lineage}.jsonl")
        with suppress(FileNotFoundError):
            for line in self._file.read_text().split("\n")[:-1]:
                self._add(*json.loads(line))

    def add(self, *record: Any) -> None:
        """The name of a table, the key, the binary, the name and, for managed memory, its size."""
        with self._file.open("a") as file:
            file.write(json.dumps(record) + "\n")
        self._add(*record)

    def _add(self, table: str, address: int, binary: int, name: int, size: int = 0) -> None:
        getattr(self, table)[address] = binary, name
        if table == "managed":
            self._memory.allocate(address, size, Kind.MANAGED, None)

    def remove(self, binary: int) -> list[Module]:
        for table in (self.functions, self.variables, self.managed):
            for address in [address for address, (home, _) in table.items() if home == binary]:
                del table[address]
        self._found.clear()
        return [self.modules.pop(key) for key in list(self.modules) if key[0] == binary]

    def reset(self, thread: Connection, device: int) -> None:
        for (binary, own), module in self.modules.items():
            if own == device:
                module.reset()
                self._point_to_managed(thread, binary, module)

    def function(self, thread: Connection, address: int, device: int) -> Function:
        if (address, device) not in self._found:
            module, symbol = self._resolved(thread, *self.functions[address], device)
            if symbol not in module.code.kernels:
                raise HipError("InvalidDeviceFunction", f"the code for {self._target} has no kernel called {symbol}")
            self._found[address, device] = function = module.function(symbol)
            function.stub = address
        return self._found[address, device]

    def variable(self, thread: Connection, address: int, device: int) -> Block:
        if address in self.managed and (block := self._memory.block_at(address)):
            return block
        if address in self.variables:
            module, symbol = self._resolved(thread, *self.variables[address], device)
            if symbol in module.blocks:
                return module.blocks[symbol]
        raise HipError("InvalidSymbol", f"{address:#x} is no device variable")

    def _resolved(self, thread: Connection, binary: int, name: int, device: int) -> tuple[Module, str]:
        if (binary, device) not in self.modules:
            module = self.modules[binary, device] = Module(image_at(thread, binary), self._target, self._memory, device)
            self._point_to_managed(thread, binary, module)
        return self.modules[binary, device], thread.text(name)

    def _point_to_managed(self, thread: Connection, binary: int, module: Module) -> None:
        """For each managed variable, the device's code has a pointer of its name."""
        for address, (home, name) in self.managed.items():
            if home == binary and (pointer := module.blocks.get(thread.text(name))):
                pointer.bytes.view(np.uint64)[0] = address
