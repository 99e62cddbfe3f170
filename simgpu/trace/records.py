"""What a trace holds. `docs/traces.md` describes each field; any change but a new field is a new version.

Arrays are `[wave, lane, ...]`. Every byte that is loaded, stored or shuffled, and every element that is computed from
such bytes, gets an *id* from the step that did it. A *tag* is the id that a byte or element carries, or 0 if it owes
nothing to memory. Steps within a lane that only rearrange pass tags on, and are not recorded.
"""

from dataclasses import dataclass, field

from simgpu.numerics.dtypes import Array

COPIES = ("load", "store", "shuffle")  # the kinds of step whose ids are bytes, each with one parent


@dataclass
class Value:
    name: str
    type: str
    element: str
    bits: Array  # [wave, lane, element], unsigned
    tags: Array | None  # likewise


@dataclass
class Memory:
    buffer: int  # a position in `Recording.buffers`
    offsets: Array  # [wave, lane, run]: where each run of bytes starts
    size: int  # of a run
    active: Array  # [wave, lane, run]
    indirect: bool  # the address depends on loaded data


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
    values: list[Value] = field(default_factory=list)  # what is stored; or a matrix step's operands, then its result
    memory: Memory | None = None
    matrix: Matrix | None = None
    operation: int = -1  # a position in `Workgroup.operations`
    of_one_float: bool = False  # each share of its parents is the bytes of one number


@dataclass
class Operation:
    """One execution of one of the user's operations."""

    line: int
    name: str
    trips: list[list[int]]  # the line of each loop around it, and which trip this is, from 0
    mask: Array  # [wave, lane]
    values: list[Value] = field(default_factory=list)  # its results, or the arguments of a block that it enters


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


@dataclass
class Remark:
    """A finding or a note."""

    kind: str
    line: int
    message: str
    advice: str
    note: bool


@dataclass
class Mismatch:
    """The elements of a compared buffer that were not as expected, if any, in the whole launch."""

    buffer: int
    count: int
    elements: Array  # flat indices, ascending; only the first, if there are very many
    got: Array  # float64
    expected: Array


@dataclass
class SourceLine:
    """The line of the user's source that a line of the kernel was compiled from."""

    line: int  # of the kernel
    source: str  # `kernel.py:21`
    text: str  # empty if its file was not there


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
    sources: list[SourceLine] = field(default_factory=list)
