"""The instructions that move values between lanes. `inactive` judges what they take from inactive ones."""

from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from simgpu.frontends.amdgcn import masks
from simgpu.frontends.amdgcn.instruction import Instruction, Operand
from simgpu.frontends.amdgcn.lifter import Lifter
from simgpu.frontends.amdgcn.meanings.memory.accesses import issuing
from simgpu.frontends.amdgcn.meanings.vector.dpp import has_active, lanes_in, moved, with_active_sources
from simgpu.frontends.amdgcn.meanings.vector.forms import each
from simgpu.frontends.amdgcn.meanings.vector.inactive import fetched, leave_undefined
from simgpu.frontends.amdgcn.registry import meaning
from simgpu.frontends.amdgcn.terms import Unsigned
from simgpu.hardware import lanes, permutes
from simgpu.program import indices
from simgpu.program.ssa import Value
from simgpu.program.types import I32


class _Write(NamedTuple):
    lane: int
    value: Value
    old: Value


@dataclass
class _Spills:
    """Compilers keep scalars in the lanes of a vector register. Reading one back gives the very value that it was."""

    writes: dict[Value, _Write] = field(default_factory=dict)  # by the register's contents afterwards


@meaning("v_readfirstlane_b32")
def readfirstlane(build: Lifter, instruction: Instruction) -> None:
    """With no active lane, it reads lane 0."""
    result, source = instruction.operands
    build.write(result, lanes.read_first_lane(build, build.read(source, I32, all_lanes=True)))


@meaning("v_readlane_b32")
def readlane(build: Lifter, instruction: Instruction) -> None:
    result, source, selector = instruction.operands
    register, lane, writes = fetched(build, source), _lane(build, selector), build.state(_Spills).writes
    while lane.integer is not None and (write := writes.get(register)):
        if write.lane == lane.integer:
            return build.write(result, write.value)
        register = write.old
    build.write(result, lanes.fetch_lanes(build, register, lane))


@meaning("v_writelane_b32")
def writelane(build: Lifter, instruction: Instruction) -> None:
    """Whether or not the lane is active."""
    result, source, selector = instruction.operands
    value, old, lane = build.read(source, I32), build.read(result, I32, all_lanes=True), _lane(build, selector)
    new = indices.select(build, indices.compare(build, "eq", lane, build.lane_ids(I32)), value, old)
    if lane.integer is not None:
        build.state(_Spills).writes[new] = _Write(lane.integer, value, old)
    build.write(result, new, lanes=True)


def _lane(build: Lifter, selector: Operand) -> Value:
    return (Unsigned.read(build, selector) & build.wave - 1).value


@meaning(*each("v_permlane{}_b32", "16 x16 16_var x16_var"))
def permlane16(build: Lifter, instruction: Instruction) -> None:
    """Bit 0 of `op_sel` fetches from inactive lanes, and bit 1 is DPP's `bound_ctrl`."""
    result, source, *selectors = instruction.operands
    words, flags = [build.read(each, I32) for each in selectors], instruction.modifier("op_sel")
    places = permutes.row_selectors(build, *words) if len(words) == 2 else words[0]
    sources = permutes.row_sources(build, places, cross="x16" in instruction.mnemonic)
    value = moved(build, _source(build, source, fetches=bool(flags & 1)), sources, fetches=bool(flags & 1))
    build.write(
        result, value, lanes=None if flags & 3 else with_active_sources(build, instruction, build.exec, sources)
    )


def _source(build: Lifter, operand: Operand, *, fetches: bool) -> Value:
    return fetched(build, operand) if fetches else build.read(operand, I32)


@meaning("v_permlane64_b32")
def permlane64(build: Lifter, instruction: Instruction) -> None:
    """In wave32 it does nothing."""
    result, source = instruction.operands
    if build.wave == 64:
        others = lanes.pattern(build, np.arange(build.wave) ^ 32)
        build.write(result, lanes.fetch_lanes(build, fetched(build, source), others))


@meaning("v_permlane16_swap_b32", "v_permlane32_swap_b32")
def permlane_swap(build: Lifter, instruction: Instruction) -> None:
    """The odd rows of the first operand change places with the even rows of the second."""
    (first, second), row = instruction.operands, 16 if "16" in instruction.mnemonic else 32
    fetches, lane = bool(instruction.modifier("fi")), np.arange(build.wave)
    sources = lanes.pattern(build, lane ^ row)
    enabled = build.exec
    if not (fetches or instruction.modifier("bound_ctrl")):
        enabled = masks.both(enabled, has_active(build, sources))
    for target, source, rows in ((first, second, lane & row != 0), (second, first, lane & row == 0)):
        value = moved(build, _source(build, source, fetches=fetches), sources, fetches=fetches, meant=False)
        swapping = masks.both(build.exec, lanes_in(build, rows))
        build.write(target, value, lanes=masks.both(swapping, enabled))
        leave_undefined(build, target, masks.both(swapping, masks.inverse(enabled)))


# Through LDS's crossbar. No memory is touched, but they count as its instructions do.


@meaning("ds_swizzle_b32")
def swizzle(build: Lifter, instruction: Instruction) -> None:
    result, source = instruction.operands
    with issuing(build, instruction, gives=True):
        value = permutes.swizzle(build, build.read(source, I32), instruction.modifier("offset"))
    build.write(result, value)


@meaning("ds_permute_b32", "ds_bpermute_b32", "ds_bpermute_fi_b32")
def permute(build: Lifter, instruction: Instruction) -> None:
    (result, address, source), fetches = instruction.operands, "_fi_" in instruction.mnemonic
    place = (Unsigned.read(build, address) + instruction.modifier("offset")).value
    value = _source(build, source, fetches=fetches)
    with issuing(build, instruction, gives=True):
        if fetches:
            value = lanes.fetch_lanes(build, value, permutes.addressed_lanes(build, place))
        elif "bpermute" in instruction.mnemonic:
            value = permutes.backward_permute(build, place, value)
        else:
            value = permutes.forward_permute(build, place, value)
    build.write(result, value)
