"""Formulas for what a buffer descriptor does to an address. `checks.addresses.observer` has the reasons."""

from simgpu.checks.addresses.offsets import LARGE, NEAR, NO_LIMIT
from simgpu.engine.native.routines.elementwise import Unless
from simgpu.numerics.simd import Value, where
from simgpu.program.values import DESCRIPTOR_SPAN


def does_not_wrap(offset: Value, position: Value) -> Unless:
    return Unless(None, (position >= 0) & ~(offset + LARGE).below(DESCRIPTOR_SPAN + LARGE))


def is_meant(
    dropped: Value,
    is_minus_one: Value,
    offset: Value,
    records: Value,
    rest: Value,
    element_bits: Value,
    is_fixed: bool,
    is_constant: bool,
) -> Unless:
    """Of a dropped access that was not masked. `rest` is what lies in the buffer from the descriptor's base on."""
    offset, has_no_limit = offset & DESCRIPTOR_SPAN - 1, records >= NO_LIMIT
    is_masked = is_minus_one & (offset.equals(DESCRIPTOR_SPAN - 1) | ~has_no_limit)
    is_mistaken = (records * element_bits).equals(rest * 8) | (rest - records & DESCRIPTOR_SPAN - 1).equals(0)
    is_lost = is_mistaken | has_no_limit | (offset < records) | int(is_fixed)
    is_far_too = has_no_limit & ~offset.equals(LARGE) & int(not is_constant)
    is_negative = offset >= DESCRIPTOR_SPAN - where(is_far_too, LARGE, offset.like(NEAR))
    return Unless(None, dropped & ~is_masked & where(offset < rest, is_lost, is_negative))
