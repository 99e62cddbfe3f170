"""The buffers that a kernel can address, and the bytes behind them."""

from dataclasses import dataclass, field
from enum import StrEnum

import numpy as np

from simgpu.numerics.dtypes import Array


class Space(StrEnum):
    GLOBAL = "global"
    LDS = "LDS"  # a copy per workgroup
    PRIVATE = "private"  # a copy per lane


@dataclass(eq=False)
class Buffer:
    name: str  # in the user's terms: `arg1`, `%stage`
    space: Space
    size: int  # in bytes
    shape: tuple[int, ...] = ()  # with `element_bits`, only for naming its elements
    element_bits: int = 8
    read_only: bool = False
    argument: int | None = None  # its position among the launch's arguments
    contents: Array | None = field(default=None, repr=False)  # the first bytes of a global that the module defines
    scratch: bool = False  # the simulator's own, so it does not count against the target's LDS
    id: int = 0
    line: int = 0  # where it is allocated

    def index_at(self, offset: int) -> tuple[int, ...]:
        """The element that holds a byte. Outside the buffer, it is the first index that is out of range."""
        flat, inner = offset * 8 // self.element_bits, []
        for size in reversed(self.shape[1:]):
            flat, position = divmod(flat, max(size, 1))
            inner.append(position)
        return (flat, *reversed(inner))

    def element_at(self, offset: int) -> str:
        return f"{self.name}[{', '.join(map(str, self.index_at(offset)))}]"


@dataclass(frozen=True)
class Discard:
    """A `Notice`'s event: the active lanes' copies of a private buffer no longer hold anything."""

    buffer: Buffer


NULL_ID = 0
MAX_GLOBAL_BYTES = 1 << 30  # of a global that the IR itself defines


def null_buffer() -> Buffer:
    return Buffer("null", Space.GLOBAL, 0, id=NULL_ID)


class Storage:
    """A buffer's bytes, as `[copy, byte]`: one copy of a global, else one per workgroup or lane of the batch."""

    __slots__ = ("address", "buffer", "bytes", "stride")

    def __init__(self, buffer: Buffer, copies: Array) -> None:
        self.buffer = buffer
        self.bytes = copies
        self.address: int = copies.ctypes.data
        self.stride = 0 if buffer.space is Space.GLOBAL else buffer.size

    @classmethod
    def zeroed(cls, buffer: Buffer, copies: int) -> "Storage":
        return cls(buffer, np.zeros((copies, buffer.size), np.uint8))
