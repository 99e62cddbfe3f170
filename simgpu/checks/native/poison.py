"""Works out where a step's own result is undefined."""

from functools import reduce
from math import prod

import numpy as np

from simgpu.checks.native.routines import promises
from simgpu.engine.native import moves
from simgpu.engine.native.lowering import Lowering, Planes, plane_width
from simgpu.engine.native.routines.conversions import WIDENED
from simgpu.numerics.dtypes import Array
from simgpu.numerics.formats import FORMATS
from simgpu.program.conditions import Both, Comparison, Either, Ignoring, Operand
from simgpu.program.moves import names_inactive_lane
from simgpu.program.opcodes import Opcode
from simgpu.program.poison import Flag, Undefined
from simgpu.program.steps import Pure
from simgpu.program.types import FloatType, width_of
from simgpu.program.values import THREAD_AXES


def undefined_masks(lowering: Lowering, step: Pure) -> Planes:
    """One for each element."""
    return [
        reduce(lowering.emit.either, each) for each in zip(*(_masks(lowering, step, case) for case in step.undefined))
    ]


def _masks(lowering: Lowering, step: Pure, case: Undefined) -> Planes:
    shape, ignoring = step.result.shape, case.where if isinstance(case.where, Ignoring) else Ignoring(0, case.where)
    operands = step.operands[ignoring.count :]

    def where(*arrays: Array) -> Array:
        found = np.asarray(ignoring.function(*arrays))
        found = found.reshape(found.shape + (1,) * (THREAD_AXES + len(shape) - found.ndim))
        return np.broadcast_to(found, found.shape[:THREAD_AXES] + shape)

    known = [each for each in map(lowering.known, operands) if each is not None]
    if len(known) == len(operands):
        return lowering.planes_of(where(*known), 1)
    if case.where is names_inactive_lane:
        return [moves.misses(lowering, *map(lowering.one, step.operands[-2:]))] * prod(shape)
    if isinstance(case.where, Comparison | Both | Either):
        return _holds(lowering, step, case.where)
    if case.flag and (masks := _broken(lowering, step, case.flag)):
        return masks
    return lowering.on_host(where, list(map(lowering.held, operands)), np.dtype(bool), shape, True)


def _holds(lowering: Lowering, step: Pure, condition: Comparison | Both | Either) -> Planes:
    emit = lowering.emit

    def planes(operand: Operand) -> Planes:
        value = step.operands[operand.position]
        return moves.by_element(lowering.values[value], value.shape, step.result.shape)

    if not isinstance(condition, Comparison):
        join = emit.both if isinstance(condition, Both) else emit.either
        return list(map(join, *(_holds(lowering, step, each) for each in (condition.first, condition.second))))
    left, other = planes(condition.operand), condition.other
    if isinstance(other, int) and other >> left[0].width > 0:  # no operand reaches it
        return [emit.number(condition.predicate in ("ne", "ult", "ule"), 1)] * len(left)
    right = planes(other) if isinstance(other, Operand) else [emit.number(other, left[0].width)] * len(left)
    return [emit.compare(condition.predicate, *pair) for pair in zip(left, right)]


def _broken(lowering: Lowering, step: Pure, flag: Flag) -> Planes | None:
    """None if there is no formula for such types."""
    emit, values = lowering.emit, (*step.operands, step.result)
    formats = {value: FORMATS[value.dtype] for value in values if isinstance(value.element, FloatType)}
    if any(each not in WIDENED for each in formats.values()) or any(width_of(v.type) != plane_width(v) for v in values):
        return None
    if flag in (Flag.NNAN, Flag.NINF):
        special = [
            [emit.compute(promises.is_special, 1, [each], format, flag) for each in lowering.values[value]]
            for value, format in formats.items()
        ]
        return [reduce(emit.either, each) for each in zip(*special)]
    source = step.operands[0]
    if source in formats:
        parameters = formats[source], width_of(step.result.type), step.opcode is Opcode.FTOSI
        return [emit.compute(promises.does_not_fit, 1, [each], *parameters) for each in lowering.values[source]]
    planes = zip(*(lowering.values[each] for each in (source, step.operands[-1], step.result)))
    return [emit.compute(promises.breaks_flag, 1, each, flag, step.opcode) for each in planes]
