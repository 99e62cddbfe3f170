"""Lanes of one store that write the same byte. No winner is promised, so all but one lose their update."""

from typing import Any, NamedTuple

import numpy as np

from simgpu.checks.races.ledger import FAULT, IF_IT_MATTERS, NOTE, Cause, Ledger, Race, party_in
from simgpu.checks.races.pieces import Pieces
from simgpu.checks.races.sites import AccessSite
from simgpu.checks.races.stores import counting_stores, reduced_floats
from simgpu.engine.access import Access
from simgpu.engine.batch import Group
from simgpu.engine.memory import stored_bytes
from simgpu.numerics.dtypes import Array
from simgpu.program.buffers import Space

_WORD = 8  # bytes that are compared at once
_ALL_WAVES = np.uint32(0xFFFFFFFF)
_HALF_THE_DIGITS = {2: 5, 4: 12, 8: 26}  # in bits, by the bytes of a float


def check_lanes(site: AccessSite, access: Access, group: Group, ledger: Ledger) -> None:
    """Of a plain store."""
    batch, data = group.batch, stored_bytes(site.step, group)
    counts = site.step in batch.launch.program.analysis(counting_stores)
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
    rounded = np.zeros_like(lost)
    if lost.any() and not counts and (dtype := batch.launch.program.analysis(reduced_floats).get(site.step)):
        rounded = lost & _differ_by_rounding(values, dtype)
    with ledger.lock:
        colliding = np.broadcast_to(collides.any(axis=(1, 2)), batch.shape[:1])
        ledger.excuse(site.line, batch.workgroups[colliding].tolist())
        found = _Collisions(site, group, offsets, order // per_lane)
        found.report(ledger, rounded, NOTE, Cause.ROUNDING)
        lost = lost & ~rounded
        # What is lost in LDS matters only if it is read.
        verdict = IF_IT_MATTERS if site.space is Space.LDS else FAULT
        found.report(ledger, lost, verdict, Cause.ATOMICITY if counts else Cause.LANE_ORDER)
        if verdict == IF_IT_MATTERS and lost.any():
            raced, places = ledger.raced[site.extent], np.broadcast_to(offsets[..., 1:], lost.shape)[lost]
            raced.add_readers(places, pieces.size, np.full(len(places), _ALL_WAVES))
            raced.reads.update(each.step for each in site.extent.sites if each.step.result)


class _Collisions(NamedTuple):
    site: AccessSite
    group: Group
    offsets: Array  # [workgroup, wave, piece], ascending
    lanes: Array  # whose each piece is

    def report(self, ledger: Ledger, wrong: Array, verdict: int, cause: Cause) -> None:
        """`wrong` marks pieces that the next one overwrites."""
        if not wrong.any():
            return
        site, batch = self.site, self.group.batch
        trips = [self.group.trips(loop) for loop in site.step.block.loops]
        wrong, offsets, lanes = (
            np.broadcast_to(each, batch.shape[:2] + each.shape[2:]) for each in (wrong, self.offsets, self.lanes)
        )
        for row in np.flatnonzero(wrong.any(axis=(1, 2))).tolist():
            waves, places = np.nonzero(wrong[row])
            wave, place = int(waves[0]), int(places[0])
            first, second = (
                party_in(site, batch.workgroups, (row, wave, int(lane)), trips, batch.calls)
                for lane in lanes[row, wave, place : place + 2]
            )
            count = len(np.unique(waves * batch.shape[2] + lanes[row, waves, places]))
            ledger.add(Race(second, first, int(offsets[row, wave, place]), verdict, cause, count=count))


def _differ_by_rounding(words: Array, dtype: np.dtype[Any]) -> Array:
    """Whether each word's floats are close to the next one's. Tiny ones hide nothing, as a rerun tries others."""
    if words.itemsize < dtype.itemsize:
        return np.zeros((), bool)
    floats = np.ascontiguousarray(words)[..., None].view(dtype).astype(np.float64)
    tolerance = 2.0 ** -_HALF_THE_DIGITS[dtype.itemsize]
    close = np.isclose(floats[:, :, 1:], floats[:, :, :-1], rtol=tolerance, atol=tolerance, equal_nan=True)
    return np.logical_and.reduce(close, axis=-1)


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
