"""DPP and DPP8, by which an instruction takes its first source from another lane."""

import numpy as np

from simgpu.errors import InputError
from simgpu.frontends.amdgcn import masks
from simgpu.frontends.amdgcn.instruction import Instruction
from simgpu.frontends.amdgcn.lifter import Lifter
from simgpu.frontends.amdgcn.masks import Mask
from simgpu.frontends.amdgcn.meanings.vector import inactive
from simgpu.hardware import lanes
from simgpu.machine.lanes import NO_LANE, Dpp, decode_dpp, dpp8_sources, dpp_enabled, dpp_sources
from simgpu.numerics.dtypes import Array
from simgpu.program.ssa import Value
from simgpu.program.types import I1


class Routing:
    """A lane whose source is missing or inactive reads zero under `bound_ctrl`, and otherwise writes nothing."""

    def __init__(self, build: Lifter, instruction: Instruction) -> None:
        self.build, self.fetches = build, bool(instruction.modifier("fi"))  # from inactive lanes too
        if instruction.extension == "dpp8":
            sources, is_bound, is_broadcast = dpp8_sources(instruction.modifier("dpp8"), build.wave), True, False
        else:
            control, is_bound = _control(build, instruction), bool(instruction.modifier("bound_ctrl"))
            sources, is_broadcast = dpp_sources(control, build.wave), control.kind.startswith("row_bcast")
        self.sources = lanes.pattern(build, sources)
        enabled = dpp_enabled(instruction.modifier("row_mask", -1), instruction.modifier("bank_mask", -1), build.wave)
        self._unsettled = enabled & (sources == NO_LANE) & is_broadcast  # they may read their own lane instead
        self.enabled = lanes_in(build, enabled if is_bound else enabled & (sources != NO_LANE))
        if build.exec is not True and build.target.major == 9:
            lanes.assume_if_inactive(build, lanes.pattern(build, np.where(enabled, sources, NO_LANE)))
        self._is_meant = instruction.extension != "dpp8"  # which has no `bound_ctrl` to ask for its zero with
        if not (is_bound or self.fetches):
            self.enabled = with_active_sources(build, instruction, self.enabled, self.sources)

    def move(self, value: Value) -> Value:
        value = moved(self.build, value, self.sources, fetches=self.fetches, meant=self._is_meant)
        if self._unsettled.any():
            self.build.doubt(value, self._unsettled)
        return value


def moved(build: Lifter, value: Value, sources: Value, *, fetches: bool, meant: bool = True) -> Value:
    """From an inactive lane comes zero, unless the instruction `fetches` from those too."""
    return lanes.fetch_lanes(build, value, sources) if fetches else lanes.read_lanes(build, value, sources, meant=meant)


def with_active_sources(build: Lifter, instruction: Instruction, enabled: Mask, sources: Value) -> Mask:
    """Those of the lanes that the instruction writes, as it does not write one whose source is inactive."""
    served = has_active(build, sources)
    if served is not True and not inactive.has_own_old(build, instruction):
        unserved = masks.both(masks.both(build.exec, enabled), masks.inverse(served))
        inactive.leave_undefined(build, instruction.operands[0], unserved)
    return masks.both(enabled, served)


def has_active(build: Lifter, sources: Value) -> Mask:
    """The lanes whose source, if they have one, is active."""
    return build.exec is True or masks.of(lanes.fetch_lanes(build, build.active(), sources))


def lanes_in(build: Lifter, chosen: Array) -> Mask:
    """Equal patterns give one mask."""
    return masks.of(build.once((lanes_in, np.packbits(chosen).tobytes()), lambda: lanes.pattern(build, chosen, I1)))


def _control(build: Lifter, instruction: Instruction) -> Dpp:
    dpp = decode_dpp(control := instruction.modifier("dpp_ctrl"))
    if dpp is None:
        raise InputError(f"DPP has no control {control:#x}")
    if dpp.feature:
        build.target.require(dpp.feature, f"DPP's {dpp.kind}")
    return dpp
