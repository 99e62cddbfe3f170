"""What a launch gives a program: its grid, its arguments and its dynamic LDS.

A translation asks for each `Input` in one of two ways. `Builder.input` gives a value that every launch binds anew.
`Builder.assume` gives the answer itself, and the program then serves only the launches that answer alike.
"""

from collections.abc import Hashable, Sequence
from dataclasses import dataclass
from enum import Enum, auto
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from simgpu.numerics.dtypes import Array
from simgpu.program.geometry import Geometry
from simgpu.program.heap import Allocation, Heap
from simgpu.program.types import Type, dtype_of, shape_of
from simgpu.program.values import UNIFORM
from simgpu.program.variables import Variables


class Memory(NamedTuple):
    """An array that a launch lets the kernel reach."""

    name: str
    bytes: Array  # the caller's own memory, never a copy
    shape: tuple[int, ...]  # with `element_bits`, only for naming its elements
    element_bits: int
    read_only: bool = False
    offset: int | None = None  # if the argument is a view into these bytes: where it starts
    sizes: tuple[int, ...] | None = None  # where the parameter leaves sizes or strides to the array
    strides: tuple[int, ...] | None = None
    dtype: np.dtype[Any] | None = None  # where the parameter states no type, and the kernel's accesses must judge it
    address: int | None = None  # on the device, if that is not its address in the host
    allocation: Allocation | None = None
    element: str = ""  # like `dtype`, as MLIR spells it, but only for a trace to show its numbers

    @classmethod
    def of(cls, name: str, array: Array, read_only: bool = False) -> "Memory":
        """Of a C-contiguous array."""
        return cls(
            name, array.reshape(-1).view(np.uint8), array.shape, 8 * array.itemsize, read_only, dtype=array.dtype
        )

    @classmethod
    def within(cls, allocation: Allocation, address: int | None = None) -> "Memory":
        """A pointer argument has an `address`."""
        offset = None if address is None else (address - allocation.address) % 2**64
        shape, bits = allocation.shape, allocation.element_bits
        return cls(
            allocation.name,
            allocation.bytes,
            shape,
            bits,
            False,
            offset,
            address=allocation.address,
            allocation=allocation,
        )


class Scalar(NamedTuple):
    """A scalar or vector argument."""

    values: Array  # `[thread, *vector]` if `per_thread`, else `[*vector]`
    per_thread: bool = False
    is_integer: bool = False  # it was given as a signed integer other than zero, whatever it has become


Argument: TypeAlias = Memory | Scalar | None  # None is a null pointer


class Form(Enum):
    NULL = auto()
    BUFFER = auto()
    VIEW = auto()
    UNIFORM = auto()
    PER_THREAD = auto()


class Ask(Enum):
    GRID = auto()  # along `axis`
    EXCESS_GRID = auto()  # the same if it is past `bound`; else 0
    SHARED_BYTES = auto()
    IS_COOPERATIVE = auto()
    THREADS = auto()  # how many have arguments of their own
    HAS_SURPLUS = auto()  # whether the launch has more than those
    FORMS = auto()  # of all arguments
    # Of one argument:
    BITS = auto()
    IS_INTEGER = auto()
    BYTES = auto()
    OFFSET = auto()
    SIZE = auto()  # along `axis`
    STRIDE = auto()  # along `axis`
    HAS_STRIDES = auto()


class Input(NamedTuple):
    ask: Ask
    argument: int = 0
    axis: int = 0
    bound: int = 0


@dataclass(frozen=True)
class Inputs:
    geometry: Geometry
    arguments: Sequence[Argument] = ()
    reachable: Sequence[Memory] = ()  # what only stored pointers lead to
    shared_bytes: int = 0
    variables: Variables | None = None  # without them, each variable starts from its initial value
    heap: Heap | None = None
    plain_pointers: bool = False  # the source has no others, so an offset that is dropped or wraps is a fault
    has_padding: bool = False  # the source has structs, so a store may copy some undefined bytes with the others
    is_cooperative: bool = True  # the runtime gives it what a barrier of the whole grid needs

    def __getitem__(self, input: Input) -> Hashable:
        if input.ask is Ask.GRID:
            return self.geometry.grid[input.axis]
        if input.ask is Ask.EXCESS_GRID:
            return size if (size := self.geometry.grid[input.axis]) > input.bound else 0
        if input.ask is Ask.SHARED_BYTES:
            return self.shared_bytes
        if input.ask is Ask.IS_COOPERATIVE:
            return self.is_cooperative
        if input.ask is Ask.FORMS:
            return tuple(map(_form, self.arguments))
        if input.ask is Ask.THREADS:
            return threads_given(self.arguments)
        if input.ask is Ask.HAS_SURPLUS:
            return threads_given(self.arguments) < self.geometry.workgroups * self.geometry.threads
        argument: Any = self.arguments[input.argument]
        match input.ask:
            case Ask.BITS:
                return argument.values.tobytes()
            case Ask.IS_INTEGER:
                return argument.is_integer
            case Ask.BYTES:
                return argument.bytes.size
            case Ask.OFFSET:
                return argument.offset
            case Ask.SIZE:
                return argument.sizes[input.axis]
            case Ask.STRIDE:
                return argument.strides[input.axis]
        return argument.strides is not None

    def array(self, input: Input, type: Type) -> Array:
        """The answer, as a value of that type holds it."""
        answer = self[input]
        if isinstance(answer, bytes):
            return np.frombuffer(answer, dtype_of(type)).reshape(UNIFORM + shape_of(type)).copy()
        return np.full(UNIFORM, answer, dtype_of(type))

    def own_values(self, position: int) -> Array:
        """Of an argument that differs by thread."""
        argument = self.arguments[position]
        assert isinstance(argument, Scalar)
        return argument.values


def threads_given(arguments: Sequence[Argument]) -> int:
    """How many threads have arguments of their own."""
    return max((len(each.values) for each in arguments if isinstance(each, Scalar) and each.per_thread), default=0)


def _form(argument: Argument) -> Form:
    if argument is None:
        return Form.NULL
    if isinstance(argument, Memory):
        return Form.BUFFER if argument.offset is None else Form.VIEW
    return Form.PER_THREAD if argument.per_thread else Form.UNIFORM
