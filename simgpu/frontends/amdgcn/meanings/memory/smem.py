"""Scalar loads, stores and atomics.

Compilers widen scalar loads past what they need. So each dword is a load of its own, which is dropped if nothing uses
it; and a dword may end past its buffer, if it begins inside.
"""

from collections.abc import Callable
from functools import partial
from typing import TypeAlias

from simgpu.frontends.amdgcn.instruction import Instruction
from simgpu.frontends.amdgcn.kernarg import DWORD
from simgpu.frontends.amdgcn.lifter import Lifter
from simgpu.frontends.amdgcn.meanings.memory.accesses import data_of, operand_of, widened, word_or_zero
from simgpu.frontends.amdgcn.meanings.memory.buffer import descriptor_in
from simgpu.frontends.amdgcn.meanings.memory.caches import scope_of
from simgpu.frontends.amdgcn.meanings.memory.counting import of_scalars
from simgpu.frontends.amdgcn.meanings.memory.flat import pointer_in
from simgpu.frontends.amdgcn.meanings.memory.updates import UPDATES, Update
from simgpu.frontends.amdgcn.meanings.memory.widths import LOADS, STORES, Width
from simgpu.frontends.amdgcn.memories import Memories
from simgpu.frontends.amdgcn.registers import Cell, Word, words_of
from simgpu.frontends.amdgcn.registry import meaning
from simgpu.frontends.amdgcn.values import WORD, words
from simgpu.hardware import pointers
from simgpu.program import indices
from simgpu.program.floats import Flushing
from simgpu.program.opcodes import Opcode
from simgpu.program.ordering import Scope
from simgpu.program.packing import bit_size
from simgpu.program.ssa import Value
from simgpu.program.steps import MemoryStep
from simgpu.program.types import I32
from simgpu.program.values import Pointer

Base: TypeAlias = Callable[[Lifter, Instruction], Pointer]


def _in_pair(build: Lifter, instruction: Instruction) -> Pointer:
    return pointer_in(build, operand_of(instruction, "sbase"))


def _by_descriptor(build: Lifter, instruction: Instruction) -> Pointer:
    return descriptor_in(build, operand_of(instruction, "sbase")).scalar(build)


def _address(base: Base, build: Lifter, instruction: Instruction, size: int) -> Pointer:
    """The bits of the address below the size, or below a dword, are ignored."""
    distance = indices.add(build, widened(word_or_zero(build, instruction, "soffset")), instruction.modifier("offset"))
    pointer = pointers.moved(build, base(build, instruction), distance)
    return pointer._replace(offset=indices.combine(build, Opcode.AND, pointer.offset, -min(size, DWORD)))


def _load(base: Base, width: Width, build: Lifter, instruction: Instruction) -> None:
    pointer, destination = _address(base, build, instruction, width.bits // 8), data_of(instruction)
    load = partial(
        build.load, optional=True, counting=of_scalars(build.target), volatile=scope_of(instruction) > Scope.WAVE
    )
    if width.bits >= WORD:
        dwords = [pointers.moved(build, pointer, offset) for offset in range(0, width.bits // 8, DWORD)]
        cells = [_known(build, each) or Word(load(each, I32, may_overhang=True)) for each in dwords]
        return build.write_cells(destination, cells)
    offset = pointer.offset.integer
    if offset is not None and (cell := _known(build, pointer._replace(offset=build.constant(offset & -DWORD)))):
        return width.give(build, destination, build.part(build.gather([cell], I32), offset % DWORD * 8, width.type))
    width.give(build, destination, load(pointer, width.type))


def _known(build: Lifter, pointer: Pointer) -> Cell | None:
    """A dword of the kernel's arguments or of constant memory, at a constant address."""
    id, offset, memories = pointer.buffer.integer, pointer.offset.integer, build.state(Memories)
    if id is None or offset is None or offset < 0 or pointer.descriptor:
        return None
    buffer = build.buffers[id]
    if not memories.resolve and buffer is memories.kernarg.buffer:
        return memories.kernarg.cell_at(offset)
    if not buffer.is_constant(offset, offset + DWORD) or buffer.contents is None or offset + DWORD > buffer.size:
        return None
    if offset + DWORD > buffer.contents.size:
        build.refuse(f"that part of {buffer.name} is not modelled")
    if any(offset <= start < offset + DWORD for start in buffer.fields):
        return None
    return Word(build.constant(int.from_bytes(buffer.contents[offset : offset + DWORD], "little"), I32))


def _first_lane(build: Lifter) -> Value:
    return indices.compare(build, "eq", build.lane_ids(), 0)


def _store(base: Base, width: Width, build: Lifter, instruction: Instruction) -> None:
    pointer, data = _address(base, build, instruction, DWORD), width.take(build, data_of(instruction))
    with build.predicated(_first_lane(build)):
        build.store(pointer, data, counting=of_scalars(build.target))


def _atomic(base: Base, update: Update, build: Lifter, instruction: Instruction) -> None:
    pointer, operand, size = _address(base, build, instruction, DWORD), data_of(instruction), bit_size(update.type)
    both = build.read(operand, words(update.operands * size // WORD))
    data = [build.part(both, position * size, update.type) for position in range(update.operands)]
    with build.predicated(_first_lane(build)):
        old = update.apply(build, pointer, data, Flushing())
    assert isinstance(old.step, MemoryStep)
    old.step.counting = of_scalars(build.target)
    if instruction.returns:
        uniform = build.move(lambda lanes: lanes[:, :, :1], old, type=old.type, across_lanes=True)
        build.write_cells(operand, [*words_of(uniform), *build.cells_of(operand)[size // WORD :]])


for _prefix, _base in (("s", _in_pair), ("s_buffer", _by_descriptor)):
    for _name, _width in LOADS.items():
        meaning(f"{_prefix}_load_{_name}")(partial(_load, _base, _width))
    for _name, _width in STORES.items():
        meaning(f"{_prefix}_store_{_name}")(partial(_store, _base, _width))
    for _name, _update in UPDATES.items():
        meaning(f"{_prefix}_atomic_{_name}")(partial(_atomic, _base, _update))
