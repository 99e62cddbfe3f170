"""Where tensors live: in scratch buffers, of which each workgroup, wave or thread has its own copy.

A tensor is a value, so an operation that updates one works on a copy, unless nothing wants the original again. The
exceptions are the tensors that several workers fill together.
"""

from collections.abc import Sequence
from dataclasses import dataclass, field

from simgpu.errors import InputError
from simgpu.frontends.mlir import views, workers
from simgpu.frontends.mlir.structured import bounds, tiles
from simgpu.frontends.mlir.tensors.lifetimes import Place, places_in
from simgpu.frontends.mlir.translator import Translator
from simgpu.frontends.mlir.views import View
from simgpu.frontends.mlir.workers import Worker
from simgpu.hardware import ids
from simgpu.ir import core as ir
from simgpu.ir.core import Block, Op
from simgpu.ir.types import MemRefType, TensorType
from simgpu.program import indices
from simgpu.program.buffers import Space
from simgpu.program.control import conditional
from simgpu.program.indices import Index
from simgpu.program.ssa import Value
from simgpu.program.types import I8, Type

MAX_TENSOR_BYTES = 1 << 32
# Each worker writes a part of the destination, though it seems to give the whole.
_COOPERATIVE = ("iree_linalg_ext.map_store", "iree_linalg_ext.map_scatter", "iree_gpu.coalesced_gather_dma")


@dataclass
class Ledger:
    """What is known of buffers, by id."""

    places: dict[Op, Place] = field(default_factory=dict)
    owners: dict[int | None, Block | None] = field(default_factory=dict)  # the block that may overwrite each
    empty: set[int | None] = field(default_factory=set)  # never written
    workgroup: set[int | None] = field(default_factory=set)  # in workgroup memory, as the IR has it
    open: list[int | None] = field(default_factory=list)  # the shared outputs of the loops around this place
    origins: dict[View, object] = field(default_factory=dict)  # what each slice was cut from, and where


def ledger(build: Translator) -> Ledger:
    own = build.state(Ledger)
    own.places = own.places or places_in(build.module)
    return own


def buffer_of(view: View) -> int | None:
    return view.base.buffer.integer


def tensor_type(value: ir.Value) -> TensorType:
    if not isinstance(value.type, TensorType):
        raise InputError(f"{value.type} is not modelled")
    return value.type


def sizes_of(build: Translator, type: TensorType, dynamic: Sequence[Value]) -> list[Value]:
    if len(dynamic) < type.shape.count(None):
        raise InputError(f"nothing gives the dynamic sizes of {type}")
    remaining = list(reversed(dynamic))
    return [remaining.pop() if size is None else build[size] for size in type.shape]


def new(
    build: Translator,
    element: Type,
    sizes: Sequence[Index],
    *,
    worker: Worker | None = None,
    packed: bool = False,
    name: str = "",
) -> View:
    """A tensor that has yet to be written, with room for the largest that its sizes can be."""
    extents = tuple(indices.as_value(build, size) for size in sizes)
    room = tuple(room_for(build, size) for size in extents)
    for size, most in zip(extents, room):
        if size.constant is None:
            cause = f"a tensor's size is past {most}, the bound that its other uses imply"
            build.refuse(cause, indices.compare(build, "sgt", size, most))
    worker, unpacked = worker or workers.worker_here(build), not packed and views.stored_bits(element) < 8
    waves = build.workgroup.waves if worker is Worker.WAVE else 1
    space = Space.PRIVATE if worker is Worker.THREAD else Space.LDS
    name = name or (build.op.results[0].name if build.op.results else "") or build.op.name
    type = MemRefType((waves, *room) if waves > 1 else room, I8 if unpacked else element)
    view = views.allocate(build, name, space, type, scratch=True)
    if build.buffers[-1].size > MAX_TENSOR_BYTES:
        raise InputError(f"a tensor of {build.buffers[-1].size:,} bytes is past the limit of {MAX_TENSOR_BYTES:,}")
    if waves > 1:
        view = view._replace(
            offset=indices.multiply(build, ids.wave_id(build), view.strides[0]), strides=view.strides[1:]
        )
    own(build, view, block_of(build, build.op))
    return view._replace(sizes=extents, element=element, unpacked=unpacked)


def room_for(build: Translator, size: Value) -> int:
    most = bounds.largest(build, size)
    if most is None:
        raise InputError("a tensor whose size has no bound until run time is not modelled")
    return most


def empty(build: Translator, element: Type, sizes: Sequence[Value]) -> View:
    """It takes no room: every index leads to one element that nothing writes."""
    view = new(build, element, ())
    own(build, view, None)
    ledger(build).empty.add(buffer_of(view))
    return view._replace(sizes=tuple(sizes), strides=(build[0],) * len(sizes))


def is_empty(build: Translator, view: View) -> bool:
    return buffer_of(view) in ledger(build).empty


def block_of(build: Translator, op: Op) -> Block | None:
    place = ledger(build).places.get(op)
    return place and place.block


def own(build: Translator, view: View, block: Block | None) -> None:
    ledger(build).owners[buffer_of(view)] = block


def cooperates(op: Op) -> bool:
    return any(inner.name in _COOPERATIVE for inner in op.walk())


def is_shared(op: Op, build: Translator, view: View) -> bool:
    """Whether the operation must update that tensor where it is, for other workers to see."""
    return _is_filled_in_parts(build, view) or (buffer_of(view) in ledger(build).open and cooperates(op))


def _is_filled_in_parts(build: Translator, view: View) -> bool:
    return buffer_of(view) in ledger(build).workgroup and workers.worker_here(build) is not Worker.WORKGROUP


def updatable(op: Op, build: Translator, operand: int, *, overwritten: bool = False) -> View:
    """Where an operation may update one of its operands. If all is `overwritten`, the old contents are not kept."""
    view = build[op.operands[operand]]
    if (buffer := buffer_of(view)) and _is_filled_in_parts(build, view):
        build.buffers[buffer].is_shared_tensor = True
    if is_shared(op, build, view) or _is_last_use(op, build, operand):
        return view
    copy = new(build, view.element, view.sizes)
    if not overwritten:
        assign(build, view, copy)
    return copy


def duplicate(build: Translator, view: View, *, packed: bool = False) -> View:
    copy = new(build, view.element, view.sizes, packed=packed)
    assign(build, view, copy)
    return copy


def assign(build: Translator, source: View, destination: View) -> None:
    if is_empty(build, source) or same(build, source, destination):
        return
    require_sizes(build, source, destination)
    if buffer_of(source) == buffer_of(destination):  # they may overlap
        source = duplicate(build, source)
    buffer = buffer_of(destination)
    if workers.copies(build) > 1 or build.workgroup.threads == 1 or (buffer and build.buffers[buffer].scratch):
        tiles.copy(build, source, destination)
        return

    def copy() -> tuple[()]:
        tiles.copy(build, source, destination)
        return ()

    # What a workgroup stores once, its first thread stores, while no other is at work.
    build.emit("gpu.barrier", type=[])
    conditional(build, indices.compare(build, "eq", ids.flat_thread_id(build), 0), copy)
    build.emit("gpu.barrier", type=[])


def same(build: Translator, first: View, second: View) -> bool:
    origins = ledger(build).origins
    return origins.get(first, first) == origins.get(second, second)


def sliced(
    build: Translator,
    view: View,
    slice: Sequence[Sequence[Value]],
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
    strides = [indices.multiply(build, *pair) for pair in zip(view.strides, steps, strict=True)]
    part = view._replace(
        offset=indices.linear(build, (view.offset,), *zip(offsets, view.strides, strict=True)),
        sizes=tuple(sizes[axis] for axis in kept),
        strides=tuple(strides[axis] for axis in kept),
    )
    for own_size, whole in zip(sizes, view.sizes, strict=True):
        bounds.limit(build, own_size, bounds.largest(build, whole))
    origins = ledger(build).origins
    if part != view:
        origins[part] = (origins.get(view, view), *map(tuple, slice), *kept)
    return part


def require_sizes(build: Translator, first: View, second: View) -> None:
    for one, other in zip(first.sizes, second.sizes, strict=True):
        if one is not other and (one.integer is None or one.integer != other.integer):
            cause = "a tensor does not have the size of the one that it replaces or is stored in"
            build.refuse(cause, indices.compare(build, "ne", one, other))


def _is_last_use(op: Op, build: Translator, operand: int) -> bool:
    records, buffer = ledger(build), buffer_of(build[op.operands[operand]])
    place = records.places.get(op)
    if place is None or place.block is None or records.owners.get(buffer) is not place.block:
        return False
    others = (*place.wanted, *op.operands[:operand], *op.operands[operand + 1 :])
    return not any(isinstance(view := build.get(value), View) and buffer_of(view) == buffer for value in others)
