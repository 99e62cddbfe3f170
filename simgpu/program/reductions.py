"""What each opcode that combines many elements into one gives, as a function of arrays."""

from collections.abc import Sequence
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from simgpu.errors import InputError
from simgpu.numerics.dtypes import Array
from simgpu.numerics.integers import wrap
from simgpu.program import arithmetic
from simgpu.program.floats import IEEE, FloatMode
from simgpu.program.opcodes import Compute, Opcode
from simgpu.program.ssa import Value
from simgpu.program.types import FloatType, IntegerType, Type, element_of


class Combiner(NamedTuple):
    """How two elements become one."""

    opcode: Opcode
    mode: FloatMode = IEEE

    def on(self, type: Type, operands: int = 2) -> Compute:
        return arithmetic.function_of(self.opcode, [Value(0, type)] * operands, type, mode=self.mode)


def function_of(opcode: Opcode, operands: Sequence[Value], type: Type, immediate: Any = None) -> Compute:
    match opcode:
        case Opcode.CALL:
            return immediate
        case Opcode.FOLD:
            return partial(_fold, immediate.on(type), 1)
        case Opcode.CONTRACT:
            return partial(_fold, _accumulate(immediate, type), 2)
        case Opcode.REDUCE_LANES:
            return partial(_reduce_lanes, immediate.on(type))
        case Opcode.BALLOT:
            if not isinstance(type, IntegerType) or type.width > arithmetic.MAX_WIDTH:
                raise InputError(f"{type} cannot hold a ballot")
            return partial(_ballot, type.width)
        case Opcode.ANY_LANE:
            return lambda truths: np.logical_or.reduce(truths, axis=2, keepdims=True)
        case Opcode.HIGHEST_SENDER:
            return _highest_senders
    raise AssertionError(f"{opcode} is not a reduction")


def _accumulate(combiner: Combiner, type: Type) -> Compute:
    """A sum of float products is fused."""
    if combiner.opcode is Opcode.FADD:
        fma = combiner._replace(opcode=Opcode.FMA).on(type, 3)
        return lambda total, left, right: fma(left, right, total)
    product = combiner._replace(opcode=Opcode.FMUL if isinstance(element_of(type), FloatType) else Opcode.MUL)
    multiply, combine = product.on(type), combiner.on(type)
    return lambda total, left, right: combine(total, multiply(left, right))


def _fold(step: Compute, rows: int, total: Array, *arrays: Array) -> Array:
    for position in range(arrays[0].shape[-1]):
        following = step(total, *(values[..., position] for values in arrays[:rows]))
        total = following if len(arrays) == rows else np.where(arrays[-1][..., position], following, total)
    return total


def _reduce_lanes(combine: Compute, values: Array, wanted: Array) -> Array:
    if values.shape[2] == 1 or not wanted.all():
        values = np.where(wanted, values, np.zeros((), values.dtype))
    while values.shape[2] > 1:
        values = combine(values[:, :, 0::2], values[:, :, 1::2])
    return values


def _highest_senders(targets: Array, active: Array) -> Array:
    targets, active = np.broadcast_arrays(targets, active)
    senders = np.full(targets.shape, -1, np.int32)
    workgroup, wave, lane = np.nonzero(active)
    np.maximum.at(senders, (workgroup, wave, targets[active]), lane.astype(np.int32))
    return senders.view(np.uint32)


def _ballot(width: int, predicates: Array, active: Array) -> Array:
    octets = np.ascontiguousarray(np.packbits(predicates & active, axis=2, bitorder="little"))
    return wrap(octets.view(f"<u{octets.shape[2]}"), width)
