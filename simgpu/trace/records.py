"""What a trace holds. `docs/traces.md` describes each field; any change but a new field is a new version.

Arrays are `[wave, lane, ...]`. Every byte that is loaded, stored or shuffled, and every element that is computed from
such bytes, gets an *id* from the step that did it. A *tag* is the id that a byte or element carries, or 0 if it owes
nothing to memory. Steps within a lane that only rearrange pass tags on, and are not recorded.
"""

from dataclasses import dataclass, field
from math import prod

import numpy as np

from simgpu.numerics.dtypes import Array

COPIES = ("load", "store", "shuffle")  # the kinds of step whose ids are bytes, each with one parent


@dataclass
class Value:
    name: str
    type: str
    element: str
    bits: Array  # [wave, lane, element], unsigned
    tags: Array | None  # likewise
    undefined: Array | None = None  # likewise: the bits that are
    is_scalar: bool = False  # a register that a wave has once
    is_raw: bool = False  # nothing says what its bits are, so `element` is only an integer of their width
    packs: str = ""  # the type of the narrower floats that each element holds, if it does

    @property
    def number_type(self) -> str:
        return self.packs or self.element

    @property
    def doubts(self) -> Array:
        return np.zeros_like(self.bits) if self.undefined is None else self.undefined


@dataclass
class Memory:
    buffer: int  # a position in `Recording.buffers`
    offsets: Array  # [wave, lane, run]: where each run of bytes starts
    size: int  # of a run
    active: Array  # [wave, lane, run]
    indirect: bool  # the address depends on loaded data
    stray: Array | None = None  # like `active`: runs that lie outside the buffer
    clamped: Array | None = None  # likewise: runs that a buffer descriptor drops

    @property
    def attempted(self) -> Array:
        return np.any([each for each in (self.active, self.stray, self.clamped) if each is not None], axis=0)


@dataclass
class Matrix:
    instruction: str
    layouts: list[Array]  # of A, B, C and any scales: [lane, slot] = (block, row, column), or -1
    sources: list[Array]  # likewise: [lane, slot] of D = the `lane * slots + slot` that it is made of, by k


@dataclass
class Step:
    """Its ids run from `first`, `width` of them for each lane.

    Outside matrix steps, the nth id comes from the nth equal share of each array of `parents`. A `wave` step's comes
    from the whole wave's. Bytes of a global buffer that the workgroup has not written have no parent: they are input.
    """

    kind: str  # load, store, atomic, shuffle, compute, product (its first two parents are multiplied), wave, matrix
    first: int
    width: int
    parents: list[Array]
    values: list[Value] = field(default_factory=list)  # its operands, and then what it leaves in memory or in D
    memory: Memory | None = None
    matrix: Matrix | None = None
    operation: int = -1  # a position in `Workgroup.operations`
    of_one_float: bool = False  # each share of its parents is the bytes of one number
    runs: list[int] | None = None  # of a matrix step: for each operand, how many ids in a row a tag of it stands for


@dataclass
class Instruction:
    """What a machine instruction found. Its registers are recorded in all lanes, active or not."""

    waves: Array  # [wave]: which ran it, if only with no active lane
    exec: Value
    vcc: Value
    operands: list[Value]  # the registers that it reads
    loads: list[int]  # that are pending in any of those waves: positions in `Workgroup.operations`
    waits: list[str]  # for each, the weakest instruction that completes it
    pending: Array  # [wave, load]
    fills: str  # the registers that it leaves pending, if it is a load


@dataclass
class Operation:
    """One execution of one of the user's operations."""

    line: int
    name: str
    trips: list[list[int]]  # the line of each loop around it, and which trip this is, from 0
    mask: Array  # [wave, lane]
    values: list[Value] = field(default_factory=list)  # its results, or the arguments of a block that it enters
    lane_trips: Array | None = None  # [wave, lane, loop], if some lanes are behind `trips`
    instruction: Instruction | None = None

    @property
    def waves(self) -> Array:
        """Which ran it."""
        return self.instruction.waves if self.instruction else np.asarray(self.mask.any(axis=1))

    def trips_of(self, thread: tuple[int, int] | None) -> list[int]:
        """Of a wave and a lane, or of the lane that is furthest on."""
        if thread is None or self.lane_trips is None:
            return [trip for _, trip in self.trips]
        return list(map(int, self.lane_trips[thread]))


@dataclass
class Workgroup:
    id: int
    name: str
    operations: list[Operation] = field(default_factory=list)
    steps: list[Step] = field(default_factory=list)
    complete: bool = True  # false if the recording reached its limit first


@dataclass
class Named:
    """A buffer, as far as naming its elements needs."""

    name: str
    space: str
    shape: list[int]
    element_bits: int
    start: int | None = None  # of an argument that shares memory with another: where, among all such memory
    element: str = ""  # the type of its elements, if only the caller's array says it

    @property
    def size(self) -> int:
        """In bytes."""
        return -(-prod(self.shape) * self.element_bits // 8)


@dataclass
class Site:
    """A line that takes part in a finding. The last five fields are those of `simgpu.errors.Moment`."""

    line: int
    who: str
    workgroup: int | None = None
    wave: int | None = None
    lane: int | None = None
    trips: list[int] | None = None
    byte: int | None = None


@dataclass
class Remark:
    """A finding or a note."""

    kind: str
    line: int
    message: str
    advice: str
    note: bool
    count: int = 1
    sites: list[Site] = field(default_factory=list)
    is_suppressed: bool = False  # it then counts as a note


@dataclass
class Mismatch:
    """The elements of a compared buffer that were not as expected, if any, in the whole launch."""

    buffer: int
    count: int
    elements: Array  # flat indices, ascending; only the first, if there are very many
    got: Array  # their bits
    expected: Array
    got_type: str = "f64"
    expected_type: str = "f64"
    is_rounded: bool = False  # integers that format 1 held as floats
    option: str = ""  # that asked for the comparison, as a shell takes it


@dataclass
class Writers:
    """Runs of a buffer's bytes, each with a workgroup of the launch that wrote it."""

    buffer: int
    starts: Array  # ascending
    ends: Array
    workgroups: Array
    complete: bool  # false if there were very many, and only the first are here


@dataclass
class Quote:
    """A line of the user's own source."""

    file: str
    line: int
    text: str | None  # None if its file was not there
    compiled: list[int]  # the lines of the kernel that come from it


@dataclass
class Recording:
    entry: str
    target: str
    grid: list[int]
    block: list[int]
    wave: int
    file: str
    first_line: int
    lines: list[str]
    buffers: list[Named]
    workgroups: list[Workgroup]
    remarks: list[Remark]
    mismatches: list[Mismatch]
    quotes: list[Quote] = field(default_factory=list)
    writers: list[Writers] | None = None  # None if they are not known
    is_partial: bool = False  # only some of the grid's workgroups ran
    command: str = ""  # that makes the launch again, as a shell takes it; empty for a launch from Python
