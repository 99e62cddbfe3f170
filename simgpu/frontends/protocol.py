"""What the runtime needs of a kernel, whatever language it came in."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple, Protocol

from simgpu.errors import InputError
from simgpu.frontends.source import Source
from simgpu.machine.targets import Target
from simgpu.numerics.dtypes import Array
from simgpu.program.inputs import Argument, Inputs, Memory
from simgpu.program.location import Location
from simgpu.program.program import Program
from simgpu.program.types import Type
from simgpu.program.variables import Variable


@dataclass(frozen=True)
class Parameter:
    """A scalar, a vector or a plain pointer. A language that says more about a buffer derives from this."""

    name: str  # `arg0`
    is_buffer: bool
    type: Type | None = None  # a plain pointer has none
    read_only: bool = False
    size: int | None = None  # in bytes, where the kernel fixes it
    least_size: int = 0  # where it does not
    line: int | None = None
    is_result: bool = False  # it receives an array that the function returns; all such may be left out

    def __str__(self) -> str:
        return f"{self.name} ({self.type or 'a pointer'})"

    def error(self, cause: str) -> InputError:
        return InputError(f"{self} {cause}", self.line)

    def interpreted(self, value: Any) -> Any:
        """What is given for a scalar or a vector, as something that its type can hold."""
        return value

    def memory_of(self, array: Array) -> Memory:
        """A C-contiguous array, as this buffer. Raises if it does not fit."""
        return Memory.of(self.name, array, self.read_only)


class Result(NamedTuple):
    """Something that the kernel's function returns."""

    type: Type
    is_array: bool  # one for the whole launch, which a parameter may receive; else each thread has its own


class Needs(NamedTuple):
    """What a kernel's code shows about the launches that make sense for it."""

    block: Location | None = None  # where it first depends on how many threads there are
    grid: Location | None = None  # likewise, on how many workgroups
    whole_waves: bool = False  # its lanes work together
    one_thread: bool = False  # it describes a whole workgroup's work, which must be done once
    one_workgroup: bool = False  # likewise, a whole launch's


class Frontend(Protocol):
    """One kernel of a file, read and ready to be translated."""

    source: Source
    name: str
    line: int
    target: Target
    parameters: list[Parameter]  # those that the caller gives
    results: list[Result]
    coverage: str  # what a clean run vouches for

    @property
    def lines(self) -> range:
        """Those of the file that it spans."""

    @property
    def needs(self) -> Needs: ...

    @property
    def stated_wave(self) -> int | None: ...

    @property
    def assumes_wave(self) -> bool:
        """The wave size is inferred, or its compiler may have chosen another than the target's default."""

    # A size that the file states may follow from the arguments, and from the sizes that are settled before it.

    def stated_block(self, inputs: Inputs) -> Sequence[int] | None: ...

    def stated_grid(self, inputs: Inputs) -> Sequence[int] | None: ...

    def stated_shared_bytes(self, inputs: Inputs) -> int: ...

    def hidden_arguments(self, given: Sequence[Argument]) -> list[Argument]:
        """Those that follow the caller's, and that simgpu makes."""

    def sibling(self, entry: str) -> "Frontend":
        """Another kernel of the same module."""

    def variable(self, name: str) -> Variable:
        """One of the module's, by its symbol or as the source spells it."""

    def build(self, inputs: Inputs, *, observed: bool, traced: bool) -> Program:
        """A program that serves these inputs, and as many others as it can."""
