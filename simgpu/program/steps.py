"""The few kinds of step that every operation is made of.

A step is data: a kind, an opcode, typed operands, a predicate and a location. Its kind says how its result depends on
its operands. That is all that an observer needs in order to follow poison or origins through it, so no operation
mentions a check or a trace.
"""

from collections.abc import Callable
from dataclasses import dataclass, field
from enum import Enum, auto
from math import prod
from typing import Any, Literal, NamedTuple

from simgpu.errors import Site
from simgpu.machine.matrix import MatrixInstruction
from simgpu.numerics.dtypes import Array
from simgpu.program.alias_scopes import Aliasing
from simgpu.program.floats import IEEE, FloatMode
from simgpu.program.inputs import Input
from simgpu.program.opcodes import Compute, Opcode
from simgpu.program.ordering import RELAXED, Counting, Fence, Scope
from simgpu.program.packing import byte_size
from simgpu.program.poison import Flag, Undefined
from simgpu.program.ssa import Step, Terminator, Value
from simgpu.program.types import Type
from simgpu.program.values import DWORD, Datum, Pointer, values_in

# Computation


@dataclass(eq=False, kw_only=True)
class Pure(Step):
    """A function of the operands. It may run on inactive lanes too, so it must not raise on any value."""

    result: Value
    opcode: Opcode
    immediate: Any = None
    compute: Compute = field(repr=False)  # the same as a function of arrays, for folding and for the interpreter
    undefined: tuple[Undefined, ...] = ()


@dataclass(eq=False, kw_only=True)
class Elementwise(Pure):
    """Each element of the result comes from the same element of every operand. All have one vector shape."""

    flags: Flag = Flag.NONE
    mode: FloatMode = IEEE


@dataclass(eq=False, kw_only=True)
class Move(Pure):
    """Each element of the result is a copy of an element of the first `moved` operands, or zero.

    The other operands steer: indices, conditions, lane numbers. `compute` must work whatever dtype the moved operands
    have (so fill with `np.zeros_like`), because observers call it again on their tags.
    """

    moved: int
    across_lanes: bool = False


class Repack(Pure):
    """The operand's bits, read as another type of the same size (see `packing`)."""


@dataclass(eq=False, kw_only=True)
class Reduce(Pure):
    """Each operand's vector shape starts with the result's; an element comes from all that lies under its index.

    Across lanes, it also comes from all the active lanes of the wave.
    """

    across_lanes: bool = False


@dataclass(eq=False, kw_only=True)
class Matrix(Pure):
    """One matrix instruction on A, B, C and, if scaled, the scales of A and of B. The result lies as C does.

    Operands are 1-D vectors of their matrix's element type, after any modifier has been applied by other steps.
    """

    instruction: MatrixInstruction
    layouts: tuple[Array, ...]  # per operand: [lane, slot] = (block, row, column), or -1


@dataclass(eq=False, kw_only=True)
class Indeterminate(Step):
    """A value that the kernel leaves open. Its bits are zero."""

    result: Value
    reason: str
    is_poison: bool  # which spoils all that is computed from it; `undef` is merely some unknown value
    kind: str = "poison"  # of the finding, should the value come to matter


# What the launch and the machine know


@dataclass(eq=False, kw_only=True)
class Given(Step):
    """An input of the launch. Only a program's prologue has these."""

    result: Value
    input: Input


class Fact(Enum):
    ACTIVE = auto()  # the execution mask, as an i1 whose lane axis is whole
    FLAT_WORKGROUP_ID = auto()
    WORKGROUP_ID = auto()  # along the axis `index`
    OWN_ARGUMENT = auto()  # this thread's part of the argument `index`
    CLOCK = auto()  # the wave's, `index` operations into this basic block


@dataclass(eq=False, kw_only=True)
class State(Step):
    result: Value
    fact: Fact
    index: int = 0


def reads_clock(step: object) -> bool:
    return isinstance(step, State) and step.fact is Fact.CLOCK


@dataclass(eq=False, kw_only=True)
class Lookup(Step):
    """Asks the launch's device memory about addresses and resolved pointers, element by element."""

    result: Value


class AddressOf(Lookup):
    """Of a buffer's id and an offset."""


@dataclass(eq=False, kw_only=True)
class BufferAt(Lookup):
    """The id of the buffer that an address belongs to."""

    is_flat: bool = True  # if not, the addresses of LDS and private memory lead nowhere


class OffsetAt(Lookup):
    """Of an address, in the buffer whose id is the second operand."""


class SizeOf(Lookup):
    """Of the buffer whose id is the operand, in bytes. Only observed programs have these."""


# Memory


class Subscript(NamedTuple):
    """One of the indices that an address was made from, where the language has arrays with dimensions."""

    axis: int
    index: Value  # type: ignore[assignment]
    size: Value  # of that dimension
    length: int = 1  # how many elements along it each address is for


@dataclass(eq=False, kw_only=True)
class MemoryStep(Step):
    """Moves a value of `type`. With a vector of addresses, its bytes are shared evenly among them, in order."""

    pointer: Pointer
    type: Type
    mask: Value | None = None  # i1: a scalar, or one per address. The instruction is issued even where it is false
    alignment: int = 1  # promised of each address
    checked: int = DWORD  # bytes that a descriptor checks at a time. If fewer, each has an instruction of its own
    copy: Literal["plain", "async"] | None = None  # set on both halves of a load straight into LDS
    volatile: bool = False  # it goes past the caches, and is not moved
    scope: Scope = Scope.AGENT  # among whom that makes it coherent
    is_atomic: bool = False  # a load or a store that is relaxed and atomic, in a language that has no such step
    may_overhang: bool = (
        False  # if it begins inside its buffer, bytes past the end are zeros, and no fault unless changed
    )
    holds_integers: bool = False  # the source says so of that memory, whatever `type` its compiler moves it as
    aliasing: Aliasing | None = None
    counting: Counting | None = None  # the front end states it, by the time that the program runs
    values: tuple[Value, ...] = ()  # what is stored, or combined with memory
    subscripts: tuple[Subscript, ...] = ()  # those that may be out of range; only observers need them

    verb = "accesses"
    writes = False

    def __post_init__(self) -> None:
        self.operands = (*self.values, *values_in((self.pointer, self.mask)))
        self.runs = prod(self.pointer.offset.shape)
        self.size = byte_size(self.type) // max(self.runs, 1)

    @property
    def uses(self) -> tuple[Value, ...]:
        return (*super().uses, *values_in(self.subscripts)) if self.subscripts else super().uses


@dataclass(eq=False, kw_only=True)
class Load(MemoryStep):
    """What a masked-off address gives is unspecified, so select from the result."""

    result: Value
    optional: bool = False  # it cannot stray, so it need not run if nothing uses it
    verb = "reads"


@dataclass(eq=False, kw_only=True)
class Store(MemoryStep):
    verb = "writes"
    writes = True


@dataclass(eq=False, kw_only=True)
class Atomic(MemoryStep):
    """Memory takes `opcode` of its old contents and `values`, in workgroup, wave and lane order. It gives the old."""

    result: Value
    opcode: Opcode
    mode: FloatMode = IEEE
    combine: Compute = field(repr=False)  # the same as a function of arrays
    ordering: Fence = RELAXED
    on_failure: Fence | None = None  # the ordering of a comparison that fails, if it is another
    reads: bool = True  # false of an atomic store
    verb = "atomically updates"

    def __post_init__(self) -> None:
        super().__post_init__()
        self.writes = self.opcode is not Opcode.KEEP


# Effects


class Arrive(Step):
    """Every wave with an active lane arrives at a barrier. It need not wait yet."""


@dataclass(eq=False, kw_only=True)
class Print(Step):
    """Each active lane prints `text` of its operands, which are vectors of bytes."""

    text: Callable[..., bytes]


class Trap(Step):
    """The kernel is at fault if a lane gets here, whether or not it is checked. An exit follows."""


@dataclass(eq=False, kw_only=True)
class Refuse(Step):
    """The kernel cannot be run further if a lane gets here."""

    cause: str


@dataclass(eq=False, kw_only=True)
class Doubt(Step):
    """The user's operation is `ASSUMED` if this holds of the operands' arrays."""

    holds: Callable[..., bool]


@dataclass(eq=False, kw_only=True)
class Annotation(Step):
    """A step that changes nothing, and that only observers care about."""


@dataclass(eq=False, kw_only=True)
class Require(Annotation):
    """The kernel is at fault if the operand is false anywhere in an active lane."""

    kind: str
    message: str
    is_note: bool = False  # it is only doubtful
    advice: str = ""
    related: tuple[Site, ...] = ()  # other lines that take part


@dataclass(eq=False, kw_only=True)
class Defined(Annotation):
    """The kernel promises that no bit of the operands is undefined, as LLVM's `noundef` does."""


@dataclass(eq=False, kw_only=True)
class Notice(Annotation):
    """Something that changes no value, such as a fence or a counter wait."""

    event: object


@dataclass(eq=False, kw_only=True)
class Transfer(Annotation):
    """In machine code whose calls are not inlined: the wave calls a function, or jumps to the operand."""

    back: int | None = None  # the address that a call returns to


@dataclass(eq=False, kw_only=True)
class Finished(Annotation):
    """The user's operation is done, and `data` hold its results. Only traced programs have these."""

    names: list[str]  # of its results, or of the arguments of a block that it enters
    data: list[Datum]


@dataclass(eq=False, kw_only=True)
class Executed(Finished):
    """Likewise, of a machine instruction, whose results are registers. The fields below are as it found them."""

    sources: dict[str, Value]  # the registers that it reads
    vectors: set[str]  # the VGPRs and AGPRs among those and its results
    exec: Value  # an i1, like the next two
    vcc: Value
    lanes: Value  # in which it works


# Control flow


class Jump(Terminator):
    pass


class Branch(Terminator):
    """Lanes whose operand is true take the first edge; the others, the second."""


class Wait(Terminator):
    """A wave goes on once all running waves of its workgroup have arrived at as many barriers as it has."""


class Exit(Terminator):
    """The lanes end. The operands are what the function returns."""
