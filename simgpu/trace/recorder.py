"""The observer that records one workgroup."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from math import prod
from typing import Any

import numpy as np

from simgpu.engine.access import Access
from simgpu.engine.batch import Batch, Group
from simgpu.engine.memory import accesses
from simgpu.engine.observer import Action, Observer
from simgpu.engine.pages import SparseArray
from simgpu.engine.tags import through_move
from simgpu.numerics.dtypes import UNSIGNED, Array
from simgpu.program import steps
from simgpu.program.buffers import Buffer, Space
from simgpu.program.location import Location
from simgpu.program.opcodes import Opcode
from simgpu.program.packing import byte_size
from simgpu.program.ssa import Step, Value
from simgpu.program.steps import Atomic, MemoryStep
from simgpu.program.types import FloatType
from simgpu.program.values import THREAD_AXES, values_in
from simgpu.trace import records, tags
from simgpu.trace.capture import Capture, Full
from simgpu.trace.machine import Waves
from simgpu.trace.tags import TAG

MAX_OPERATIONS = 200_000

_MULTIPLICATIONS = (Opcode.FMUL, Opcode.MUL, Opcode.FMA, Opcode.CONTRACT)


class Recorder(Observer):
    def __init__(self, workgroup: records.Workgroup, definedness: Observer) -> None:
        """`definedness` is the check that follows undefined values. It must watch the launch too."""
        self.workgroup = workgroup
        self._definedness = definedness
        self._next_id = 1
        self._last: Location | None = None  # of the latest operation, if it is a machine instruction
        # Tags, by buffer. Arguments may overlap, so they share the entry None, in which places are addresses.
        self._memories: dict[int | None, SparseArray] = defaultdict(partial(SparseArray, TAG))
        self._unclaimed: dict[Location, list[records.Step]] = defaultdict(list)  # steps of operations still under way
        self._matrices: dict[int, records.Matrix] = {}

    def begin(self, batch: Batch) -> None:
        is_alone = batch.launch.geometry.threads == 1 and not batch.launch.program.whole_waves
        self._threads = (1, 1, 1) if is_alone else batch.shape
        self._capture = Capture(self._threads, self, self._definedness)
        self._flat, self._value = self._capture.flat, self._capture.value
        self._waves = Waves(self._capture, batch.launch.program.pending)
        self._buffers = batch.launch.memory.buffers

    def after(self, step: Step) -> Action | None:
        handlers: dict[Any, Callable[..., None]] = {
            steps.Finished: self._finished,
            steps.Move: self._move,
            steps.Repack: self._repack,
            steps.Matrix: self._matrix,
            steps.Elementwise | steps.Reduce | steps.Lookup: self._compute,
            MemoryStep: self._access,
        }
        return next((partial(handler, step) for kind, handler in handlers.items() if isinstance(step, kind)), None)

    def close(self) -> None:
        """Gives an operation to the steps of any that never finished."""
        for location, unclaimed in self._unclaimed.items():
            for step in unclaimed:
                step.operation = len(self.workgroup.operations)
            self.workgroup.operations.append(
                records.Operation(location.line, location.name, [], np.ones(self._threads[1:], bool))
            )

    def _finished(self, step: steps.Finished, group: Group) -> None:
        operations, mask = self.workgroup.operations, self._capture.lanes(group.mask)
        named = [(name, datum) for name, datum in zip(step.names, step.data) if isinstance(datum, Value)]
        values = [self._value(name, value, group) for name, value in named if value.dtype.itemsize in UNSIGNED]
        counts = [self._capture.lanes(group.trips(loop)) for loop in step.block.loops]
        trips = [[loop.line, int(count[mask].max())] for loop, count in zip(step.block.loops, counts)]
        operation = records.Operation(step.location.line, step.location.name, trips, mask, values)
        if any(np.ptp(count[mask]) for count in counts):
            operation.lane_trips = np.stack(counts, axis=-1).astype(np.int64)
        if isinstance(step, steps.Executed):
            self._waves.complete(operation, len(operations), step, group)
            self._last = step.location
        for unclaimed in self._unclaimed.pop(step.location, []):
            unclaimed.operation = len(operations)
        operations.append(operation)
        if len(operations) >= MAX_OPERATIONS:
            raise Full

    def _move(self, step: steps.Move, group: Group) -> None:
        moved, type = through_move(step, self._tags(step.operands, group), group.operands(step)), step.result.type
        if moved is None:
            return
        if step.across_lanes:
            parents = self._flat(tags.as_bytes(moved, type))
            moved = tags.from_bytes(self._add(step, "shuffle", byte_size(type), [parents]) * (parents != 0), type)
        group.shadows[self][step.result.slot] = moved

    def _repack(self, step: steps.Repack, group: Group) -> None:
        (source,), shadow = step.operands, group.shadows[self]
        if source.slot in shadow:
            shadow[step.result.slot] = tags.from_bytes(
                tags.as_bytes(shadow[source.slot], source.type), step.result.type
            )

    def _compute(self, step: steps.Pure | steps.Lookup, group: Group) -> None:
        own, result = self._tags(step.operands, group), step.result
        if all(each is None for each in own):
            return
        packed = tags.through_packing(step, own) if isinstance(step, steps.Elementwise) else None
        if packed is None:
            kind = "wave" if isinstance(step, steps.Reduce) and step.across_lanes else "compute"
            opcode = step.opcode if isinstance(step, steps.Pure) else None
            if opcode is Opcode.CONTRACT:
                own = [*own[1:3], own[0]]  # its accumulator comes first
            if opcode in _MULTIPLICATIONS:
                kind = "product" if own[0] is not None and own[1] is not None else kind
            parents = [self._flat(tags.opened(each)) for each in own if each is not None]
            of_one_float = isinstance(step, steps.Elementwise) and isinstance(step.operands[0].element, FloatType)
            ids = self._add(step, kind, prod(result.shape), parents, of_one_float=of_one_float)
            if kind != "wave":
                ids = ids * np.any([each.reshape(*ids.shape, -1).any(axis=-1) for each in parents], axis=0)
            packed = tags.from_elements(ids, result.type)
        group.shadows[self][result.slot] = packed

    def _matrix(self, step: steps.Matrix, group: Group) -> None:
        names = ("A", "B", "C", "index" if step.instruction.sparse else "A scale", "B scale")
        values = [self._value(name, value, group) for name, value in zip(names, step.operands)]
        parents = [np.zeros(value.bits.shape, TAG) if value.tags is None else value.tags for value in values]
        if id(step.layouts[0]) not in self._matrices:
            self._matrices[id(step.layouts[0])] = _wiring(str(step.instruction), step.layouts)
        matrix, result = self._matrices[id(step.layouts[0])], step.result
        if self._threads[2] == len(step.layouts[0]):
            runs = [1 if each is None else tags.run_of(each) for each in self._tags(step.operands, group)]
            ids = self._add(step, "matrix", result.shape[0], parents, values=values, matrix=matrix, runs=runs)
            group.shadows[self][result.slot] = tags.from_elements(ids, result.type)
            values.append(self._value("D", result, group))

    def _access(self, step: MemoryStep, group: Group) -> None:
        shadow, size = group.shadows[self], byte_size(step.type)
        given = [
            self._flat(tags.as_bytes(shadow[value.slot], value.type))
            for value in step.values
            if value.slot in shadow and value.type == step.type
        ]
        indirect = any(value.slot in shadow for value in values_in(step.pointer))
        names = ["operand"] * len(step.values) if isinstance(step, Atomic) else ["stored"]
        given_values = [(name, each) for name, each in zip(names, step.values) if each.dtype.itemsize in UNSIGNED]
        values = [self._value(name, value, group) for name, value in given_values]
        loaded = np.zeros((*self._threads, size), TAG)
        for access in accesses(step, group):
            memory, places, active = self._locate(access)
            left = self._left(access, places, active, values[0]) if values and isinstance(step, Atomic) else []
            shown = [*map(replace, values), *left]  # each buffer may give them another type
            add = partial(self._add, step, width=size, values=shown, memory=self._touched(access, indirect))
            if not step.writes:
                loaded += add("load", parents=[(memory[places] * active)[0]]) * active
                continue
            if isinstance(step, Atomic):
                old = _in_turn(memory[places] * active, self._ids(size), places, active)
                ids, loaded = add("atomic", parents=[old[0], *given]), loaded + old
            else:
                ids = add("store", parents=given or [np.zeros_like(loaded[0])])
            memory[places[active]] = ids[active]
        if step.result:
            shadow[step.result.slot] = tags.from_bytes(loaded, step.type)

    def _touched(self, access: Access, indirect: bool) -> records.Memory:
        offsets = self._flat(access.offsets)
        active, stray, clamped = (
            None if runs is None else np.broadcast_to(self._flat(runs), offsets.shape)
            for runs in (access.active, access.stray, access.clamped)
        )
        assert active is not None
        buffer = self._position_of(access.storage.buffer)
        touched = records.Memory(buffer, offsets, access.size, active, indirect, stray, clamped)
        return replace(touched, offsets=offsets * touched.attempted)

    def _left(self, access: Access, places: Array, active: Array, like: records.Value) -> list[records.Value]:
        """What each lane's address holds once all the lanes of an atomic are done."""
        if like.bits.nbytes != active.size:
            return []
        storage, octets = access.storage, np.zeros(active.shape, np.uint8)
        octets[active] = storage.bytes.ravel()[places[active] - storage.address * (storage.buffer.argument is not None)]
        return [records.Value("memory after", like.type, like.element, octets[0].view(like.bits.dtype), None)]

    def _position_of(self, buffer: Buffer) -> int:
        """Every view into an allocation has a buffer of the allocation's name. The first stands for them all."""
        if buffer.argument is None:
            return buffer.id
        return next(each.id for each in self._buffers if each.name == buffer.name)

    def _locate(self, access: Access) -> tuple[SparseArray, Array, Array]:
        """The tags of a buffer's bytes, where in them each lane's bytes are, and which are accessed."""
        buffer, (places, active) = access.storage.buffer, _bytes_touched(access, self._threads)
        copies = prod(self._threads) if buffer.space is Space.PRIVATE else 1
        if copies > 1:
            places = places + np.arange(copies).reshape(*self._threads, 1) * buffer.size
        if buffer.argument is not None:
            return self._memories[None], (places + access.storage.address) * active, active
        return self._memories[buffer.id], places * active, active

    def _ids(self, width: int) -> Array:
        count = prod(self._threads) * width
        return np.arange(self._next_id, self._next_id + count, dtype=TAG).reshape(*self._threads, width)

    def _add(self, step: Step, kind: str, width: int, parents: list[Array], **details: Any) -> Array:
        """Records a step, and gives its ids."""
        ids, record = self._ids(width), records.Step(kind, self._next_id, width, parents, **details)
        self._capture.spend(*parents)
        self._next_id += ids.size
        self.workgroup.steps.append(record)
        if step.location is self._last and not (record.memory or record.matrix):  # it readies a block's parameters
            record.operation = len(self.workgroup.operations) - 1
        else:
            self._unclaimed[step.location].append(record)
        return ids

    def _tags(self, values: Sequence[Value], group: Group) -> list[Array | None]:
        return [group.shadows[self].get(value.slot) for value in values]


def _bytes_touched(access: Access, threads: tuple[int, ...]) -> tuple[Array, Array]:
    """Each byte's offset, and whether it is really accessed, as `[workgroup, wave, lane, byte]`."""
    runs = (*threads, access.offsets.shape[THREAD_AXES], access.size)
    lanes = (..., slice(threads[2]), slice(None))
    places = np.broadcast_to(access.offsets[lanes][..., None] + np.arange(access.size), runs)
    return places.reshape(*threads, -1), np.broadcast_to(access.active[lanes][..., None], runs).reshape(*threads, -1)


def _in_turn(old: Array, ids: Array, places: Array, active: Array) -> Array:
    """Where several lanes update one byte, each sees what the lane before it left."""
    taking_part = np.flatnonzero(active)
    order = taking_part[np.argsort(places.ravel()[taking_part], kind="stable")]
    follows = np.diff(places.ravel()[order]) == 0
    old.flat[order[1:][follows]] = ids.ravel()[order[:-1][follows]]
    return old


def _wiring(instruction: str, layouts: Sequence[Array]) -> records.Matrix:
    own = np.arange(layouts[2][..., 0].size, dtype=TAG).reshape(*layouts[2].shape[:2], 1)
    sides = (1, 2, None, 1, 2)  # an operand shares its row with D, or its column
    sources = [own if side is None else _sources(each, layouts[2], side) for each, side in zip(layouts, sides)]
    return records.Matrix(instruction, [layout.astype(TAG) for layout in layouts], sources)


def _sources(layout: Array, result: Array, side: int) -> Array:
    """Where elements are replicated, every 16 lanes use their own copy."""
    coords = layout.reshape(-1, 3)
    lanes = np.arange(len(coords)) // layout.shape[1]
    depth = int(coords[:, 3 - side].max()) + 1
    sources = np.zeros((*result.shape[:2], depth), TAG)
    for lane, slot in np.argwhere(result[..., 0] >= 0):
        held = np.flatnonzero((coords[:, [0, side]] == result[lane, slot, [0, side]]).all(axis=1))
        held = held if len(held) == depth else held[lanes[held] // 16 == lane // 16]
        sources[lane, slot] = held[np.argsort(coords[held, 3 - side])]
    return sources
