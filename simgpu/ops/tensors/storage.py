"""Where tensors live: in scratch buffers, of which each workgroup, wave or thread has its own copy.

A tensor is a value, so an operation that updates one works on a copy, unless nothing wants the original again. The
exceptions are the tensors that several workers fill together.
"""

from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np

from simgpu.engine.batch import Group
from simgpu.engine.buffers import Space
from simgpu.engine.decoder import Code
from simgpu.engine.steps import Action, Compute, Step
from simgpu.engine.values import Register
from simgpu.errors import InputError
from simgpu.ir.core import Block, Op, Value
from simgpu.ir.types import I8, MemRefType, TensorType, Type
from simgpu.ops import ids, indices, sharing, views
from simgpu.ops.control import conditional
from simgpu.ops.forall import Worker
from simgpu.ops.indices import Index
from simgpu.ops.linalg import bounds, tiles
from simgpu.ops.tensors.lifetimes import Place, places_in
from simgpu.ops.views import View

MAX_TENSOR_BYTES = 1 << 32

# Each worker writes a part of the destination, though it seems to give the whole.
_COOPERATIVE = ("iree_linalg_ext.map_store", "iree_linalg_ext.map_scatter", "iree_gpu.coalesced_gather_dma")


@dataclass
class Ledger:
    """What is known of buffers, by id."""

    places: dict[Op, Place]
    owners: dict[int | None, Block | None] = field(default_factory=dict)  # the block that may overwrite each
    empty: set[int | None] = field(default_factory=set)  # never written
    workgroup: set[int | None] = field(default_factory=set)  # in workgroup memory, as the IR has it
    open: list[int | None] = field(default_factory=list)  # the shared outputs of the loops around this place
    origins: dict[View, object] = field(default_factory=dict)  # what each slice was cut from, and where


def ledger(code: Code) -> Ledger:
    if Ledger not in code.memo:
        code.memo[Ledger] = Ledger(places_in(code.module))
    return code.memo[Ledger]


def buffer_of(view: View) -> int | None:
    return view.base.buffer.integer


def tensor_type(value: Value) -> TensorType:
    if not isinstance(value.type, TensorType):
        raise InputError(f"{value.type} is not modelled")
    return value.type


def sizes_of(code: Code, type: TensorType, dynamic: Sequence[Register]) -> list[Register]:
    remaining = list(reversed(dynamic))
    return [remaining.pop() if size is None else code[size] for size in type.shape]


def new(
    code: Code,
    element: Type,
    sizes: Sequence[Index],
    *,
    worker: Worker | None = None,
    packed: bool = False,
    name: str = "",
) -> View:
    """A tensor that has yet to be written, with room for the largest that its sizes can be."""
    registers = tuple(indices.as_register(code, size) for size in sizes)
    room = tuple(room_for(code, size) for size in registers)
    for size, most in zip(registers, room):
        if size.known is None:
            cause = f"a tensor's size is past {most}, the bound that its other uses imply"
            code.add(_Refusal(operands=(size, code[most]), applies=np.greater, cause=cause))
    worker, unpacked = worker or sharing.worker(code), not packed and views.stored_bits(element) < 8
    waves = code.geometry.waves if worker is Worker.WAVE else 1
    space = Space.PRIVATE if worker is Worker.THREAD else Space.LDS
    name = name or (code.op.results[0].name if code.op.results else "") or code.op.name
    type = MemRefType((waves, *room) if waves > 1 else room, I8 if unpacked else element)
    view = views.allocate(code, name, space, type, scratch=True)
    if code.buffers[-1].size > MAX_TENSOR_BYTES:
        raise InputError(f"a tensor of {code.buffers[-1].size:,} bytes is past the limit of {MAX_TENSOR_BYTES:,}")
    if waves > 1:
        view = view._replace(
            offset=indices.multiply(code, ids.wave_id(code), view.strides[0]), strides=view.strides[1:]
        )
    own(code, view, block_of(code, code.op))
    return view._replace(sizes=registers, element=element, unpacked=unpacked)


def room_for(code: Code, size: Register) -> int:
    most = bounds.largest(code, size)
    if most is None:
        raise InputError("a tensor whose size has no bound until run time is not modelled")
    return most


def empty(code: Code, element: Type, sizes: Sequence[Register]) -> View:
    """It takes no room: every index leads to one element that nothing writes."""
    view = new(code, element, ())
    own(code, view, None)
    ledger(code).empty.add(buffer_of(view))
    return view._replace(sizes=tuple(sizes), strides=(code[0],) * len(sizes))


def is_empty(code: Code, view: View) -> bool:
    return buffer_of(view) in ledger(code).empty


def block_of(code: Code, op: Op) -> Block | None:
    place = ledger(code).places.get(op)
    return place and place.block


def own(code: Code, view: View, block: Block | None) -> None:
    ledger(code).owners[buffer_of(view)] = block


def cooperates(op: Op) -> bool:
    return any(inner.name in _COOPERATIVE for inner in op.walk())


def is_shared(op: Op, code: Code, view: View) -> bool:
    """Whether the operation must update that tensor where it is, for other workers to see."""
    known, buffer = ledger(code), buffer_of(view)
    if buffer in known.workgroup and sharing.worker(code) is not Worker.WORKGROUP:
        return True
    return buffer in known.open and cooperates(op)


def updatable(op: Op, code: Code, operand: int, *, overwritten: bool = False) -> View:
    """Where an operation may update one of its operands. If all is `overwritten`, the old contents are not kept."""
    view = code[op.operands[operand]]
    if is_shared(op, code, view) or _is_last_use(op, code, operand):
        return view
    copy = new(code, view.element, view.sizes)
    if not overwritten:
        assign(code, view, copy)
    return copy


def duplicate(code: Code, view: View, *, packed: bool = False) -> View:
    copy = new(code, view.element, view.sizes, packed=packed)
    assign(code, view, copy)
    return copy


def assign(code: Code, source: View, destination: View) -> None:
    if is_empty(code, source) or same(code, source, destination):
        return
    require_sizes(code, source, destination)
    if buffer_of(source) == buffer_of(destination):  # they may overlap
        source = duplicate(code, source)
    buffer = buffer_of(destination)
    if sharing.copies(code) > 1 or code.geometry.threads == 1 or (buffer and code.buffers[buffer].scratch):
        tiles.copy(code, source, destination)
        return

    def copy() -> tuple[()]:
        tiles.copy(code, source, destination)
        return ()

    # What a workgroup stores once, its first thread stores, while no other is at work.
    code.emit("gpu.barrier", type=[])
    conditional(code, indices.combine(code, np.equal, ids.flat_thread_id(code), 0), copy)
    code.emit("gpu.barrier", type=[])


def same(code: Code, first: View, second: View) -> bool:
    origins = ledger(code).origins
    return origins.get(first, first) == origins.get(second, second)


def sliced(
    code: Code,
    view: View,
    slice: Sequence[Sequence[Register]],
    static_sizes: Sequence[int],
    type: TensorType,
) -> View:
    """The part at those offsets, sizes and steps, without the axes of size 1 that `type` drops."""
    offsets, sizes, steps = slice
    kept: list[int] = []
    for axis, size in enumerate(static_sizes):
        spare = len(static_sizes) - axis > len(type.shape) - len(kept)
        if size != 1 or not spare or type.shape[len(kept) : len(kept) + 1] == (1,):
            kept.append(axis)
    if len(kept) != len(type.shape):
        raise InputError(f"its sizes do not fit {type}")
    strides = [indices.multiply(code, *pair) for pair in zip(view.strides, steps, strict=True)]
    part = view._replace(
        offset=indices.linear(code, (view.offset,), *zip(offsets, view.strides, strict=True)),
        sizes=tuple(sizes[axis] for axis in kept),
        strides=tuple(strides[axis] for axis in kept),
    )
    for own_size, whole in zip(sizes, view.sizes, strict=True):
        bounds.limit(code, own_size, bounds.largest(code, whole))
    origins = ledger(code).origins
    if part != view:
        origins[part] = (origins.get(view, view), *map(tuple, slice), *kept)
    return part


def require_sizes(code: Code, first: View, second: View) -> None:
    for one, other in zip(first.sizes, second.sizes, strict=True):
        if one is not other and (one.integer is None or one.integer != other.integer):
            cause = "a tensor does not have the size of the one that it replaces or is stored in"
            code.add(_Refusal(operands=(one, other), applies=np.not_equal, cause=cause))


@dataclass(eq=False, kw_only=True)
class _Refusal(Step):
    """Stops a run that a buffer's fixed size cannot serve."""

    applies: Compute  # to the operands, as signed numbers
    cause: str

    def action(self) -> Action:
        def check(group: Group) -> None:
            if (self.applies(*map(indices.signed, self.read(group))) & group.mask).any():
                raise InputError(self.cause)

        return check


def _is_last_use(op: Op, code: Code, operand: int) -> bool:
    known, buffer = ledger(code), buffer_of(code[op.operands[operand]])
    place = known.places.get(op)
    if place is None or place.block is None or known.owners.get(buffer) is not place.block:
        return False
    others = (*place.wanted, *op.operands[:operand], *op.operands[operand + 1 :])
    return not any(isinstance(view := code.get(value), View) and buffer_of(view) == buffer for value in others)
