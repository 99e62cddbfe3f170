"""Lanes of one store that write the same byte. No winner is promised, so all but one lose their update."""

from math import prod

import numpy as np

from simgpu.checks.races.ledger import FAULT, IF_IT_MATTERS, Cause, Ledger, Race, party_in
from simgpu.checks.races.pieces import Pieces
from simgpu.checks.races.sites import AccessSite
from simgpu.engine.access import Access
from simgpu.engine.batch import Group
from simgpu.engine.memory import stored_bytes
from simgpu.numerics.dtypes import Array
from simgpu.program.buffers import Space
from simgpu.program.opcodes import Opcode
from simgpu.program.program import Program
from simgpu.program.ssa import Value
from simgpu.program.steps import Elementwise, Load, Move, Pure, Repack, Store
from simgpu.program.values import values_in

_WORD = 8  # bytes that are compared at once
_ALL_WAVES = np.uint32(0xFFFFFFFF)
_SUMS = (Opcode.ADD, Opcode.SUB, Opcode.FADD, Opcode.FSUB)
_DEPTH = 12  # to which two addresses are compared


def check_lanes(site: AccessSite, access: Access, group: Group, ledger: Ledger) -> None:
    """Of a plain store."""
    batch, data = group.batch, stored_bytes(site.step, group)
    counts = site.step in batch.launch.program.analysis(_counting_stores)
    if data.shape[2] == 1 and access.offsets.shape[-1] == 1 and not counts and _is_aligned(access):
        return  # all lanes hold the very same value, whatever the inputs
    pieces = Pieces.of(access, site.start).cut(_WORD)
    per_lane = pieces.offsets.shape[-1]
    offsets, order, collides = _collisions(pieces, batch.shape[2])
    if not collides.any():
        return
    values = _by_wave(np.ascontiguousarray(data).view(f"u{pieces.size}"), batch.shape[2], per_lane)
    values = np.take_along_axis(values, order, axis=2)
    lost = collides if counts else collides & (values[..., 1:] != values[..., :-1])
    collides, lost = (np.broadcast_to(each, batch.shape[:2] + each.shape[2:]) for each in (collides, lost))
    offsets, lanes = (np.broadcast_to(each, batch.shape[:2] + each.shape[2:]) for each in (offsets, order // per_lane))
    # What is lost in LDS matters only if it is read.
    verdict = IF_IT_MATTERS if site.space is Space.LDS else FAULT
    trips = [group.trips(loop) for loop in site.step.block.loops]
    with ledger.lock:
        ledger.excuse(site.line, batch.workgroups[collides.any(axis=(1, 2))].tolist())
        for row in np.flatnonzero(lost.any(axis=(1, 2))).tolist():
            waves, places = np.nonzero(lost[row])
            wave, place = int(waves[0]), int(places[0])
            first, second = (
                party_in(site, batch.workgroups, (row, wave, int(lane)), trips)
                for lane in lanes[row, wave, place : place + 2]
            )
            count = len(np.unique(waves * batch.shape[2] + lanes[row, waves, places]))
            cause = Cause.ATOMICITY if counts else Cause.LANE_ORDER
            ledger.add(Race(second, first, int(offsets[row, wave, place]), verdict, cause, count=count))
        if verdict == IF_IT_MATTERS and lost.any():
            raced = ledger.raced[site.extent, site.line]
            raced.add_readers(offsets[..., 1:][lost], pieces.size, np.asarray(_ALL_WAVES))
            raced.reads.update(each.step for each in site.extent.sites if each.step.result)


def _is_aligned(access: Access) -> bool:
    return access.offsets.shape[2] == 1 or not (access.offsets % access.size * access.active).any()


def _by_wave(array: Array, lanes: int, per_lane: int) -> Array:
    """`[workgroup, wave, piece]`: the pieces of a wave's lanes, one lane after another."""
    return np.broadcast_to(array, (*array.shape[:2], lanes, per_lane)).reshape(*array.shape[:2], lanes * per_lane)


def _collisions(pieces: Pieces, lanes: int) -> tuple[Array, Array, Array]:
    """Each wave's offsets, ascending; the order that sorts them; and where the next is equal, and another lane's."""
    per_lane = pieces.offsets.shape[-1]
    offsets = _by_wave(np.where(pieces.active, pieces.offsets, -1), lanes, per_lane)
    order = offsets.argsort(axis=2, kind="stable")
    offsets, lane = np.take_along_axis(offsets, order, axis=2), order // per_lane
    same = (offsets[..., 1:] == offsets[..., :-1]) & (offsets[..., 1:] >= 0)
    return offsets, order, same & (lane[..., 1:] != lane[..., :-1])


def _counting_stores(program: Program) -> set[Store]:
    """Those of the form `x[i] += constant`. Lanes that collide in one agree on the sum, and still lose counts."""
    stores = set()
    for store in (step for step in program.steps if isinstance(step, Store)):
        total = _origin(store.values[0]).step
        if isinstance(total, Elementwise) and total.opcode in _SUMS:
            for old, addend in (total.operands, total.operands[::-1]):
                load = _origin(old).step
                if isinstance(load, Load) and addend.invariant and _is_same_place(load, store):
                    stores.add(store)
    return stores


def _origin(value: Value) -> Value:
    """Past steps that only change its type or shape."""
    while isinstance(step := value.step, Move | Repack) and len(step.operands) == 1:
        if prod(step.operands[0].shape) != prod(value.shape):
            break
        value = step.operands[0]
    return value


def _is_same_place(load: Load, store: Store) -> bool:
    read, written = list(values_in(load.pointer)), list(values_in(store.pointer))
    return len(read) == len(written) and all(_is_same(a, b, _DEPTH) for a, b in zip(read, written))


def _is_same(a: Value, b: Value, depth: int) -> bool:
    """Whether they are computed alike."""
    if a is b or a.constant is not None or b.constant is not None:
        return a is b or (a.constant is not None and b.constant is not None and np.array_equal(a.constant, b.constant))
    x, y = a.step, b.step
    if not (depth and isinstance(x, Pure) and isinstance(y, Pure)) or len(x.operands) != len(y.operands):
        return False
    is_same_function = (x.opcode, a.type) == (y.opcode, b.type) and repr(x.immediate) == repr(y.immediate)
    return is_same_function and all(_is_same(p, q, depth - 1) for p, q in zip(x.operands, y.operands))
