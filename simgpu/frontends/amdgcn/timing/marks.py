"""As it is lifted, each instruction leaves a mark among its steps. `checking` reads them and takes them out."""

import re
from dataclasses import dataclass, replace
from typing import NamedTuple

from simgpu.frontends.amdgcn.instruction import Instruction
from simgpu.frontends.amdgcn.lifter import Lifter
from simgpu.frontends.amdgcn.masks import Mask
from simgpu.frontends.amdgcn.meanings.memory.counting import counted_as
from simgpu.frontends.amdgcn.registry import is_vector
from simgpu.frontends.amdgcn.timing.footprints import FILES, Footprint, Registers, Use, footprint_of, number_of, span
from simgpu.program.location import Location
from simgpu.program.ordering import Issued
from simgpu.program.ssa import Value

_CROSSES_LANES = re.compile(r"v_(.*lane|mfma|smfmac|wmma|swmmac).*|ds_(b?permute|swizzle).*").fullmatch


class Indexed(NamedTuple):
    """An operand to whose number an index is added."""

    use: Use  # with all the registers that it can reach
    first: int  # its number without the index, counting through all the files
    index: Value  # type: ignore[assignment]


@dataclass(eq=False)
class Mark:
    location: Location
    footprint: Footprint  # but for what is indexed
    indexed: tuple[Indexed, ...]
    touched: Registers
    lanes: Value | None  # the i1 of those in which it touches its registers, if not all
    awaits: tuple[Issued, ...]  # how its results are counted, if it is a load
    loaded_lanes: Value | None  # in which those must be left alone


def leave_mark(build: Lifter, instruction: Instruction, lanes: Mask) -> None:
    """Once it has been lifted. `lanes` is the EXEC that it began with."""
    footprint, indexed = footprint_of(instruction, build.wave, build.first_agpr), list[Indexed]()
    touched = footprint.reads | footprint.writes
    if build.indices:
        for use in (each for each in footprint.uses if each.register.role in build.indices):
            first = number_of(use.register, build.first_agpr)
            reach = span(first, max(build.register_counts[use.register.file] - use.register.number, 0))
            indexed.append(Indexed(use._replace(registers=reach), first, build.indices[use.register.role]))
            touched |= reach
        others = tuple(each for each in instruction.operands if each.role not in build.indices)
        footprint = footprint_of(replace(instruction, operands=others), build.wave, build.first_agpr)
    awaits = counted_as(instruction, build.target, gives=True) if footprint.writes else ()
    active = loaded = None
    if lanes is not True and is_vector(instruction):
        loaded = build.lanes_of(lanes)
        active = loaded if _keeps_to_its_lanes(footprint) else None
        if awaits and build.target.major == 11:  # there a load may also spoil the lanes that it skips
            loaded = build.any_lane(lanes)
    build.notice(Mark(build.location, footprint, tuple(indexed), touched, active, awaits, loaded))


def _keeps_to_its_lanes(footprint: Footprint) -> bool:
    instruction = footprint.instruction
    crosses = instruction.extension.startswith("dpp") or _CROSSES_LANES(instruction.mnemonic)
    return not (crosses or footprint.writes & FILES["scalar"])
