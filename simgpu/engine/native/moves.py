"""Lowers the steps that only move elements. Most do no more than rename planes.

They work on any planes of the right widths, so that instruments can move their shadows the same way.
"""

from collections.abc import Sequence
from functools import partial, reduce
from math import prod

import numpy as np

from simgpu.engine.native.arithmetic import ballot
from simgpu.engine.native.lowering import Held, Lowering, Planes
from simgpu.engine.native.planes import Plane
from simgpu.engine.native.routines import lanes
from simgpu.engine.native.routines.calls import routine
from simgpu.numerics.dtypes import Array, integer_dtype
from simgpu.program.opcodes import Opcode
from simgpu.program.steps import Move, Repack
from simgpu.program.types import width_of
from simgpu.program.values import THREAD_AXES, UNIFORM

_MAX_CHOICES = 64  # of an index that is not constant


def repack(lowering: Lowering, step: Repack, planes: Planes) -> Planes:
    return lowering.repack(planes, width_of(step.operands[0].type), width_of(step.result.type), prod(step.result.shape))


def move(lowering: Lowering, step: Move, moved: Sequence[Planes]) -> Planes:
    emit, controls = lowering.emit, step.operands[step.moved :]
    match step.opcode:
        case Opcode.COPY | Opcode.RESHAPE:
            return moved[0]
        case Opcode.CONCATENATE:
            return [plane for planes in moved for plane in planes]
        case Opcode.SHUFFLE:
            return list(map([plane for planes in moved for plane in planes].__getitem__, step.immediate))
        case Opcode.SELECT:
            masks = by_element(lowering.values[controls[0]], controls[0].shape, step.result.shape)
            return list(map(emit.select, masks, *moved))
        case Opcode.READ_LANE:
            return _read_lane(lowering, step, *moved)
        case Opcode.LANE_BITS:
            bits = ballot(lowering, moved[0][0], step.immediate, step.result.shape[0])
            return [emit.field(bits, lane, 1) for lane in range(bits.width)]
        case Opcode.FIRST_LANE if not any(plane.is_varying for plane in moved[0]):
            return moved[0]
    known = [each for each in map(lowering.known, controls) if each is not None]
    if len(known) == len(controls):
        return _fixed(lowering, step, moved, known)
    if step.opcode is Opcode.FIRST_LANE:
        code, active = routine(lanes.first_lane, moved[0][0].width, emit.wave), emit.spread(lowering.one(controls[0]))
        return [emit.pure(code, plane.width, plane, active) if plane.is_varying else plane for plane in moved[0]]
    if step.opcode in (Opcode.EXTRACT_AT, Opcode.INSERT_AT) and (indexed := _indexed(lowering, step, moved)):
        return indexed
    dtype = integer_dtype(moved[0][0].width)
    operands = [
        *(Held(planes, dtype, each.shape) for planes, each in zip(moved, step.operands)),
        *map(lowering.held, controls),
    ]
    is_varying = lowering.divergence.varies(step.result) or any(each.is_varying for planes in moved for each in planes)
    return lowering.on_host(step.compute, operands, dtype, step.result.shape, is_varying)


def by_element(planes: Planes, own: tuple[int, ...], shape: tuple[int, ...]) -> Planes:
    """Those of a mask over the leading axes of a shape."""
    if len(planes) in (1, prod(shape)):
        return list(planes) * (prod(shape) // len(planes))
    indices = np.arange(len(planes)).reshape(own + (1,) * (len(shape) - len(own)))
    return [planes[index] for index in np.broadcast_to(indices, shape).ravel().tolist()]


def from_lanes(lowering: Lowering, sources: Plane, plane: Plane) -> Plane:
    """A lane with a negative source gets zero if the sources are constant and the plane is varying."""
    emit = lowering.emit
    if sources.constant is None or not plane.is_varying:
        return emit.gather(plane, sources)
    rows = sources.constant.view(np.int32)
    return emit.permute(plane, (rows if sources.is_varying else rows.repeat(emit.wave)).reshape(-1, emit.wave))


def has_source(lowering: Lowering, sources: Plane) -> Plane:
    if sources.constant is None:
        return lowering.emit.compare("sge", sources, 0)
    return lowering.emit.constant(sources.constant.view(np.int32) >= 0, 1)


def misses(lowering: Lowering, sources: Plane, active: Plane) -> Plane:
    """The lanes that name an inactive one."""
    emit = lowering.emit
    return emit.both(has_source(lowering, sources), emit.invert(from_lanes(lowering, sources, active)))


def _read_lane(lowering: Lowering, step: Move, planes: Planes, fallbacks: Planes | None = None) -> Planes:
    emit, (sources, active) = lowering.emit, map(lowering.one, step.operands[-2:])
    if not fallbacks and active.is_ones and sources.constant is not None and all(each.is_varying for each in planes):
        return [from_lanes(lowering, sources, plane) for plane in planes]
    found = emit.both(has_source(lowering, sources), from_lanes(lowering, sources, active))
    read = map(partial(from_lanes, lowering, sources), planes)
    return list(map(partial(emit.select, found), read, fallbacks or [emit.number(0, planes[0].width)] * len(planes)))


def _fixed(lowering: Lowering, step: Move, moved: Sequence[Planes], controls: Sequence[Array]) -> Planes:
    """Moves the planes' numbers as the step moves elements, to see where each goes. Zero is none of them."""
    emit, wave = lowering.emit, lowering.emit.wave
    planes, numbers = [emit.number(0, moved[0][0].width)], []
    lanes = np.arange(wave) if step.across_lanes else np.zeros(1, int)
    for own, operand in zip(moved, step.operands):
        ids = np.arange(len(planes), len(planes) + len(own)) * wave + lanes[:, None]
        numbers.append(ids.reshape(1, 1, len(lanes), *operand.shape))
        planes += own
    places = step.compute(*numbers, *controls)
    if places.shape[:THREAD_AXES] == UNIFORM and not step.across_lanes:
        return [planes[number // wave] for number in places.ravel().tolist()]
    places = np.broadcast_to(places, lowering.threads + step.result.shape).reshape(-1, wave, prod(step.result.shape))

    def gathered(places: Array) -> Plane:
        result, (ids, sources) = planes[0], np.divmod(places, wave)
        for id in np.unique(ids[ids > 0]):
            part = emit.permute(planes[id], np.where(ids == id, sources, -1)) if step.across_lanes else planes[id]
            result = emit.select(emit.constant((ids == id).ravel(), 1), part, result)
        return result

    return [gathered(places[..., element]) for element in range(places.shape[-1])]


def _indexed(lowering: Lowering, step: Move, moved: Sequence[Planes]) -> Planes | None:
    emit, index = lowering.emit, lowering.one(step.operands[-1])
    whole, rows = moved[-1], step.operands[step.moved - 1].shape[0]
    size, extracts = len(whole) // rows, step.opcode is Opcode.EXTRACT_AT
    if rows > _MAX_CHOICES or index.width == 1 or (extracts and index.width == 64 and rows & rows - 1):
        return None
    if extracts:
        index = emit.integer(Opcode.UREM, index, emit.number(rows, index.width))
    picks = [emit.compare("eq", index, row) for row in range(rows)]
    if not extracts:
        return [emit.select(picks[at // size], moved[0][at % size], plane) for at, plane in enumerate(whole)]

    def pick(column: int) -> Plane:
        return reduce(
            lambda rest, row: emit.select(picks[row], whole[row * size + column], rest), range(1, rows), whole[column]
        )

    return [pick(column) for column in range(size)]
