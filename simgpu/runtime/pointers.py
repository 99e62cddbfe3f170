"""Finds the allocations that a launch can reach through pointers in its scalars, its tables and its variables.

A launch knows only those, so its cost does not grow with the heap. Only memory from which the kernel may load a part of
an address is searched, and most kernels have none.
"""

from collections.abc import Iterator, Sequence

import numpy as np

from simgpu.numerics.dtypes import Array
from simgpu.program.buffers import Space
from simgpu.program.dataflow import ANY_BUFFER, behind, buffers_reached
from simgpu.program.heap import Heap
from simgpu.program.inputs import Inputs, Memory, Scalar
from simgpu.program.program import Program
from simgpu.program.ssa import Step, Value
from simgpu.program.steps import BufferAt, Lookup, MemoryStep, Pure
from simgpu.program.types import width_of

_POINTER, _DWORD = 8, 4
_CHUNK = 1 << 20  # bytes that are searched together


def reachable_in(heap: Heap, program: Program, inputs: Inputs) -> list[Memory]:
    """Besides those of the arguments."""
    if (tables := program.analysis(_tables)) is None:
        return []
    known = {each.allocation for each in inputs.arguments if isinstance(each, Memory)}
    pending, found = list(_roots(program, inputs, tables)), []
    while pending:
        for allocation in (each for words in _words(*pending.pop()) for each in heap.among(words)):
            if allocation not in known and not allocation.is_freed:
                known.add(allocation)
                found.append(Memory.within(allocation))
                pending += [(allocation.bytes, _DWORD)] * (ANY_BUFFER in tables)
    return sorted(found, key=lambda memory: memory.address or 0)


def _roots(program: Program, inputs: Inputs, tables: set[int]) -> Iterator[tuple[Array, int]]:
    """Bytes that may hold pointers, each with their alignment."""
    for argument in inputs.arguments:
        if isinstance(argument, Scalar):
            yield np.frombuffer(argument.values.tobytes(), np.uint8), 1
    for buffer in program.buffers:
        if buffer.id in tables or ANY_BUFFER in tables:
            if buffer.argument is not None and isinstance(memory := inputs.arguments[buffer.argument], Memory):
                yield memory.bytes, _DWORD
            elif buffer.symbol and inputs.variables:
                yield inputs.variables.bytes_of(buffer), _DWORD


def _words(octets: Array, alignment: int) -> Iterator[Array]:
    for start in range(0, octets.size - _POINTER + 1, _CHUNK):
        part = octets[start : start + _CHUNK + _POINTER - 1]
        yield np.ndarray((part.size - _POINTER) // alignment + 1, np.uint64, part, strides=(alignment,))


def _tables(program: Program) -> set[int] | None:
    """The ids of the buffers from which a part of an address may come. None if no address is ever looked up."""
    wanted = [step.operands[0] for step in program.steps if isinstance(step, BufferAt)]
    if not wanted:
        return None
    reached, tables = program.analysis(buffers_reached), set[int]()
    while True:
        loads = [value.step for value in behind(program, wanted, _computed_from) if isinstance(value.step, MemoryStep)]
        if not (more := {id for step in loads for id in reached[step]} - tables):
            return {id for id in tables if id == ANY_BUFFER or program.buffers[id].space is Space.GLOBAL}
        tables |= more
        stores = (step for step, ids in reached.items() if ids & more or ANY_BUFFER in ids | more)
        wanted += [value for step in stores for value in step.values]


def _computed_from(step: Step) -> Sequence[Value]:
    """A condition holds no part of an address."""
    return [each for each in step.operands if width_of(each.type) > 1] if isinstance(step, Pure | Lookup) else ()
