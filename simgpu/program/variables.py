"""A module's device variables, which keep their values from one launch to the next."""

from typing import NamedTuple

import numpy as np

from simgpu.numerics.dtypes import Array
from simgpu.program.buffers import Buffer


class Variable(NamedTuple):
    """Machine code keeps many in one buffer."""

    buffer: Buffer
    start: int
    size: int


class Variables:
    """All the kernels of a module share one."""

    def __init__(self, contents: dict[str, Array] | None = None) -> None:
        self._bytes = contents or {}  # by symbol
        self.filled = set(self._bytes)  # the symbols that a kernel has written, or that the host may have

    def bytes_of(self, buffer: Buffer) -> Array:
        """Of a buffer that has a symbol."""
        if buffer.symbol not in self._bytes:
            octets = np.zeros(buffer.size, np.uint8)
            if buffer.contents is not None:
                octets[: buffer.contents.size] = buffer.contents
            self._bytes.setdefault(buffer.symbol, octets)
        return self._bytes[buffer.symbol]

    def for_host(self, variable: Variable) -> Array:
        """Its bytes, in place."""
        self.filled.add(variable.buffer.symbol)
        return self.bytes_of(variable.buffer)[variable.start : variable.start + variable.size]
