"""Vector loads, stores and atomics, whichever way their family finds the address."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from typing import TypeAlias

from simgpu.errors import InputError
from simgpu.frontends.amdgcn.instruction import Instruction, Operand
from simgpu.frontends.amdgcn.lifter import Lifter
from simgpu.frontends.amdgcn.meanings.memory import counting
from simgpu.frontends.amdgcn.meanings.memory.caches import scope_of
from simgpu.frontends.amdgcn.meanings.memory.updates import UPDATES, Update
from simgpu.frontends.amdgcn.meanings.memory.widths import LOADS, STORES, Width
from simgpu.frontends.amdgcn.memories import Memories
from simgpu.frontends.amdgcn.registers import M0, words_of
from simgpu.frontends.amdgcn.registry import meaning
from simgpu.frontends.amdgcn.terms import Unsigned
from simgpu.frontends.amdgcn.values import words
from simgpu.hardware import lds
from simgpu.program import indices
from simgpu.program.buffers import Space
from simgpu.program.floats import Flushing
from simgpu.program.ordering import Counting, Scope
from simgpu.program.packing import bit_size, byte_size
from simgpu.program.ssa import Value
from simgpu.program.steps import MemoryStep
from simgpu.program.types import F32, I32
from simgpu.program.values import Pointer

Addressing: TypeAlias = Callable[[Lifter, Instruction, int], Pointer]  # of an access of that many bytes


def register(prefix: str, addressing: Addressing, *, atomics: bool = True) -> None:
    for name, width in LOADS.items():
        meaning(f"{prefix}_load_{name}")(partial(load, addressing, width))
        meaning(f"{prefix}_load_lds_{name}")(partial(load_to_lds, addressing, width))
    for name, width in STORES.items():
        meaning(f"{prefix}_store_{name}")(partial(store, addressing, width))
    for name, update in UPDATES.items() if atomics else ():
        meaning(f"{prefix}_atomic_{name}")(partial(atomic, addressing, update))


@contextmanager
def issuing(build: Lifter, instruction: Instruction, *, gives: bool, counted: Counting | None = None) -> Iterator[None]:
    """The accesses that are built within are the instruction's, and happen in the active lanes."""
    if instruction.modifier("gds") or instruction.modifier("tfe"):
        raise InputError(f"`{'gds' if instruction.modifier('gds') else 'tfe'}` is not modelled")
    own, first = counting.issue(build, instruction, gives=gives), len(build.block.steps)
    with build.under_exec():
        yield
    for step in build.block.steps[first:]:
        if isinstance(step, MemoryStep):
            step.counting, step.volatile = counted or own, scope_of(instruction) > Scope.WAVE
            step.scope = max(scope_of(instruction), Scope.WORKGROUP)


def load(addressing: Addressing, width: Width, build: Lifter, instruction: Instruction) -> None:
    if instruction.modifier("lds"):
        return load_to_lds(addressing, width, build, instruction)
    pointer = addressing(build, instruction, width.bits // 8)
    with issuing(build, instruction, gives=True):
        loaded = build.load(pointer, width.type)
    width.give(build, instruction.operands[0], loaded)


def store(addressing: Addressing, width: Width, build: Lifter, instruction: Instruction) -> None:
    pointer, data = addressing(build, instruction, width.bits // 8), width.take(build, data_of(instruction))
    with issuing(build, instruction, gives=False):
        build.store(pointer, data)


def atomic(addressing: Addressing, update: Update, build: Lifter, instruction: Instruction) -> None:
    pointer, size = addressing(build, instruction, byte_size(update.type)), bit_size(update.type)
    if pointer.offset.shape:
        pointer = pointer._replace(offset=build.part(pointer.offset, 0, indices.INDEX))
    both = build.read(data_of(instruction), words(update.operands * size // 32))
    data = [build.part(both, position * size, update.type) for position in range(update.operands)]
    flushes = update.type == F32 and not build.target.has("subnormal_atomics")
    with issuing(build, instruction, gives=instruction.returns):
        old = update.apply(build, pointer, data, Flushing(flushes, flushes))
    if instruction.returns:
        destination = instruction.operand("vdst") or data_of(instruction)
        build.write_cells(destination, [*words_of(old), *build.cells_of(destination)[size // 32 :]])


def load_to_lds(addressing: Addressing, width: Width, build: Lifter, instruction: Instruction) -> None:
    """The immediate offset moves both ends."""
    if width.is_signed or width.half is not None:
        raise InputError("a load to LDS that extends the sign is not modelled")
    source, window = addressing(build, instruction, width.bits // 8), build.target.lds_bytes - 1
    base = address_in_m0(build, window.bit_length()) + instruction.modifier("offset")
    with issuing(build, instruction, gives=True, counted=counting.OF_COPIES):
        lds.load_to_lds(build, source, local(Space.LDS, base), width.bits // 8, asynchronous=True)


def data_of(instruction: Instruction) -> Operand:
    return next(operand for operand in instruction.operands if operand.role in ("vdata", "data0", "sdata"))


def at(start: Pointer, offset: Unsigned) -> Pointer:
    """Of a pointer whose own offset is zero."""
    return start._replace(offset=widened(offset))


def local(space: Space, address: Unsigned) -> Pointer:
    """Into LDS or scratch."""
    memories = address.build.state(Memories)
    if memories.resolve:
        return memories.resolve(space, address.value)
    return at(memories.lds if space is Space.LDS else memories.scratch, address)


def address_in_m0(build: Lifter, bits: int) -> Unsigned:
    """The hardware takes so many bits of it. An address of IR's needs them all."""
    m0 = Unsigned(build, build.read_named(M0))
    return m0 if build.state(Memories).resolve else m0.low(bits)


def widened(offset: Unsigned) -> Value:
    build = offset.build
    return build.once((offset.value, indices.INDEX), partial(indices.to_index, build, offset.value, is_signed=False))


def word_or_zero(build: Lifter, instruction: Instruction, role: str) -> Unsigned:
    operand = instruction.operand(role)
    return Unsigned(build, build.constant(0, I32) if operand is None else build.read(operand, I32))


def operand_of(instruction: Instruction, role: str) -> Operand:
    if operand := instruction.operand(role):
        return operand
    raise InputError(f"it cannot do without {role}")
