"""The buffers that a kernel can address."""

from dataclasses import dataclass, field
from enum import StrEnum

from simgpu.numerics.dtypes import Array
from simgpu.program.ssa import Value
from simgpu.program.values import Pointer

NULL_ID = 0
UNKNOWN_ID = 1  # of a pointer that was made from an address in no buffer; its offset is that address
ANY_SIZE = 1 << 62  # the size of that buffer, where one is asked for
SHORT_OFFSET_BITS = 20  # a 32-bit address is its buffer's id above so many bits of offset
MAX_SHORT_BUFFERS = 1 << 32 - SHORT_OFFSET_BITS
MAX_GLOBAL_BYTES = 1 << 30  # of a global that the kernel's own file defines


class Space(StrEnum):
    GLOBAL = "global"
    LDS = "LDS"  # a copy per workgroup
    PRIVATE = "private"  # a copy per lane


@dataclass(eq=False)
class Buffer:
    """In a program, an argument's buffer has no size yet: each launch makes its own copy of the record."""

    name: str  # in the user's terms: `arg1`, `%stage`
    space: Space
    size: int = 0  # in bytes
    shape: tuple[int, ...] = ()  # with `element_bits`, only for naming its elements
    element_bits: int = 8
    read_only: bool = False
    argument: int | None = None  # its position among the launch's arguments, which its reachable arrays follow
    is_noalias: bool = False  # an argument, which the compiler has been promised shares no written byte with another
    contents: Array | None = field(default=None, repr=False)  # the first bytes of a global that the kernel brings
    fields: dict[int, Value | Pointer] = field(default_factory=dict, repr=False)  # by offset: what is bound late
    symbol: str = ""  # of a global that outlives the launch: what tells it from the others of its module
    variables: tuple[range, ...] = ()  # its bytes that the host may change, even if the kernel may not
    left_to_host: bool = False  # a global with no initial value but zeros, which the host may fill
    has_neighbours: bool = False  # it was given its address, and the addresses around it are not its own
    refusal: str = ""  # if it stands for something that is not modelled: what to say of an access
    is_barrier: bool = False  # of the runtime's, for a whole grid: whoever reads it acquires what the others released
    scratch: bool = False  # the simulator's own, so it does not count against the target's LDS
    is_shared_tensor: bool = False  # scratch that the kernel's waves fill together, with barriers of their own
    id: int = 0
    line: int = 0  # where it is allocated
    address: int | None = None  # an argument has none until its launch: it is then the array's own

    @property
    def outlives_launch(self) -> bool:
        return self.argument is not None or bool(self.symbol)

    @property
    def can_race(self) -> bool:
        return self.space is not Space.PRIVATE and (self.is_shared_tensor or not self.scratch)

    def is_constant(self, start: int, stop: int) -> bool:
        """Whether every launch finds those bytes as the file has them."""
        return self.read_only and not any(start < each.stop and each.start < stop for each in self.variables)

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


def placeholders() -> list[Buffer]:
    """The empty buffers that every program starts with, by id."""
    return [Buffer(name, Space.GLOBAL, id=id, address=0) for id, name in ((NULL_ID, "null"), (UNKNOWN_ID, "memory"))]
