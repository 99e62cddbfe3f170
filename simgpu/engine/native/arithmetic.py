"""Lowers elementwise steps and reductions."""

from collections.abc import Callable, Sequence
from functools import partial
from math import prod
from typing import Any

import numpy as np

from simgpu.engine.native.lowering import Lowering, Planes, plane_width
from simgpu.engine.native.planes import Plane, container
from simgpu.engine.native.routines import conversions, floats, integers, lanes
from simgpu.engine.native.routines.calls import routine
from simgpu.engine.native.routines.elementwise import Formula
from simgpu.numerics import expansions, formats, transcendentals
from simgpu.numerics.dtypes import integer_dtype
from simgpu.numerics.formats import FORMATS, Format
from simgpu.numerics.rounding import Rounding
from simgpu.program.floats import IEEE, FloatMode
from simgpu.program.opcodes import Opcode
from simgpu.program.reductions import Combiner
from simgpu.program.steps import Elementwise, Reduce
from simgpu.program.types import F32, FloatType, Type, dtype_of, element_of, width_of

_ON_TRUTHS = {Opcode.XOR, Opcode.ADD, Opcode.SUB, Opcode.MUL, Opcode.UMIN, Opcode.UMAX, Opcode.SMIN, Opcode.SMAX}
_EXTREMES = (Opcode.FMINNUM, Opcode.FMAXNUM)
_MAX_TABULATED = 16  # bits

OnPlanes = Callable[..., Plane]


def elementwise(lowering: Lowering, step: Elementwise) -> Planes | None:
    """None if there is no routine for it."""
    types = [operand.type for operand in step.operands]
    function = _function(lowering, step.opcode, types, step.result.type, step.immediate, step.mode)
    if function := function or _tabulated(lowering, step):
        return list(map(function, *(lowering.values[operand] for operand in step.operands)))
    return None


def formula_of(
    opcode: Opcode, types: Sequence[Type], type: Type, immediate: Any = None, mode: FloatMode = IEEE
) -> tuple[Formula, Any] | None:
    """With its parameter."""
    if opcode in integers.FORMULAS:
        width = width_of(types[0])
        return (integers.integer, opcode) if width == container(width) and (width > 1 or opcode in _ON_TRUTHS) else None
    operands, result = tuple(map(_format, types)), _format(type) or width_of(type)
    operation = floats.Operation(opcode, operands, result, immediate, mode)
    widths = [width_of(each) for each in (*types, type) if not _format(each)]
    is_usual = opcode in floats.FORMULAS and all(width == container(width) for width in widths)
    return (floats.floating, operation) if is_usual and _has_formula(operation, widths) else None


def _has_formula(operation: floats.Operation, integer_widths: Sequence[int]) -> bool:
    opcode, operands, result, immediate, mode = operation
    if mode.rounding is not Rounding.NEAREST_EVEN or mode.saturating:
        return False
    if mode.nans.stay_signalling and opcode not in _EXTREMES:
        return False
    if any(each and each not in conversions.WIDENED for each in operands):
        return False
    if opcode is Opcode.FCONVERT and isinstance(result, Format):
        from_double = operands[0] is formats.F64 and result not in (formats.F64, formats.F32)
        return not (immediate or from_double or result.is_scale or (mode != IEEE and not result.has_payloads))
    if opcode in (Opcode.SITOF, Opcode.UITOF) and result is formats.BF16:
        return integer_widths[0] <= formats.F32.fraction_bits  # or it would round twice
    if opcode in floats.ONLY_F32:
        return operands[0] is formats.F32
    if opcode in (Opcode.FTOSI, Opcode.FTOUI):
        return result != 1
    return not isinstance(result, Format) or result in conversions.WIDENED


def _format(type: Type) -> Format | None:
    return FORMATS[dtype_of(type)] if isinstance(element_of(type), FloatType) else None


def _function(
    lowering: Lowering, opcode: Opcode, types: Sequence[Type], type: Type, immediate: Any, mode: FloatMode
) -> OnPlanes | None:
    emit, old, new = lowering.emit, width_of(types[0]), width_of(type)
    match opcode:
        case Opcode.FREEZE:
            return lambda plane: plane
        case Opcode.AND | Opcode.BOTH:
            return emit.both
        case Opcode.OR:
            return emit.either
        case Opcode.TRUNC:
            return lambda plane: emit.field(plane, 0, new)
        case Opcode.ZEXT:
            return lambda plane: emit.resize(plane, container(new))
        case Opcode.SEXT if (old, new) == (container(old), container(new)):
            return lambda plane: emit.resize(plane, new, is_signed=True)
        case Opcode.ICMP if old == container(old) or immediate[0] != "s":
            return partial(emit.compare, immediate)
        case Opcode.TRANSCENDENTAL if element_of(type) == F32 and not mode.saturating and not mode.nans.stay_signalling:
            return partial(_transcendental, lowering, immediate, mode)
        case Opcode.EXPANSION if element_of(type) == F32 and mode == IEEE and (own := expansions.formula_of(immediate)):
            return lambda plane: emit.compute(own[0], 32, [plane], *own[1:])
    if found := formula_of(opcode, types, type, immediate, mode):
        return lambda *planes: emit.compute(found[0], container(new), planes, found[1])
    return None


def _transcendental(lowering: Lowering, instruction: str, mode: FloatMode, plane: Plane) -> Plane:
    emit, (formula, *parameters) = lowering.emit, transcendentals.of_singles(instruction)
    plane = emit.compute(conversions.flush_single, 32, [plane]) if mode.flushing.operands else plane
    plane = emit.compute(formula, 32, [plane], *parameters)
    return emit.compute(conversions.flush_single, 32, [plane]) if mode.flushing.results else plane


def _tabulated(lowering: Lowering, step: Elementwise) -> OnPlanes | None:
    """Any function of one narrow operand is a table, which the step's own function fills in."""
    source, width = step.operands[0], plane_width(step.result)
    if len(step.operands) > 1 or step.opcode is Opcode.CALL or not 1 < width_of(source.type) <= _MAX_TABULATED:
        return None
    key = step.opcode, source.element, step.result.element, step.immediate, step.mode
    if key not in lowering.tables:
        keys = np.arange(1 << plane_width(source)) % (1 << width_of(source.type))
        with np.errstate(all="ignore"):
            entries = step.compute(keys.astype(integer_dtype(plane_width(source))).view(source.dtype)[None, None])
        lowering.tables[key] = np.ascontiguousarray(entries * np.uint8(255) if width == 1 else entries)
        lowering.emit.kept.append(lowering.tables[key])
    code, table = routine(lanes.look_up, plane_width(source), width), lowering.tables[key].ctypes.data
    return lambda plane: lowering.emit.pure(code, width, plane, immediates=(table,))


def reduction(lowering: Lowering, step: Reduce) -> Planes | None:
    emit, operands = lowering.emit, [lowering.values[operand] for operand in step.operands]
    match step.opcode:
        case Opcode.ANY_LANE:
            return [emit.any_in_wave(operands[0][0])]
        case Opcode.BALLOT if width_of(step.result.type) == plane_width(step.result) > 1:
            return [ballot(lowering, emit.both(operands[0][0], operands[1][0]), 0, width_of(step.result.type))]
        case Opcode.HIGHEST_SENDER:
            return [
                emit.pure(routine(lanes.highest_sender, emit.wave), 32, *operands[0], *operands[1], is_varying=True)
            ]
        case Opcode.REDUCE_LANES if not step.result.shape:
            combine = _combining(lowering, step.immediate, step.result.type)
            return combine and [
                _tree(lowering, combine, emit.select(*operands[1], *operands[0], *lowering.zeros(step.result)))
            ]
        case Opcode.FOLD | Opcode.CONTRACT:
            return _fold(lowering, step, operands)
    return None


def ballot(lowering: Lowering, mask: Plane, start: int, width: int) -> Plane:
    emit = lowering.emit
    return emit.pure(routine(lanes.ballot, width, start, emit.wave), width, emit.spread(mask))


def _combining(lowering: Lowering, combiner: Combiner, type: Type, operands: int = 2) -> OnPlanes | None:
    return _function(lowering, combiner.opcode, [type] * operands, type, None, combiner.mode)


def _tree(lowering: Lowering, combine: OnPlanes, plane: Plane) -> Plane:
    emit, lane = lowering.emit, np.arange(lowering.emit.wave)[None]
    for level in range(emit.wave.bit_length() - 1):
        plane = combine(emit.permute(plane, lane & ~(1 << level)), emit.permute(plane, lane | 1 << level))
    return plane


def _fold(lowering: Lowering, step: Reduce, operands: Sequence[Planes]) -> Planes | None:
    """The twin of `program.reductions`."""
    rows, type, shape = 1 + (step.opcode is Opcode.CONTRACT), step.result.type, step.result.shape
    depth, combiner = step.operands[1].shape[-1], step.immediate
    if step.operands[0].shape != shape or any(each.shape != (*shape, depth) for each in step.operands[1:]):
        return None
    is_fused = rows == 2 and combiner.opcode is Opcode.FADD
    product = Opcode.FMA if is_fused else Opcode.FMUL if _format(type) else Opcode.MUL
    combine = _combining(lowering, combiner, type)
    multiply = _combining(lowering, combiner._replace(opcode=product), type, 2 + is_fused)
    if not combine or not multiply:
        return None
    totals = list(operands[0])
    for index in range(prod(shape) * depth):
        total, terms = totals[index // depth], [each[index] for each in operands[1:]]
        if is_fused:
            following = multiply(*terms[:rows], total)
        else:
            following = combine(total, multiply(*terms[:rows]) if rows == 2 else terms[0])
        totals[index // depth] = lowering.emit.select(terms[rows], following, total) if terms[rows:] else following
    return totals
