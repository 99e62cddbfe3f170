"""The one hazard that takes four instructions: `partial_forwarding` in `isa/hazards.toml`."""

from collections.abc import Iterator
from typing import NamedTuple

from simgpu.errors import Finding, Site
from simgpu.frontends.amdgcn.flow import JUMPS
from simgpu.frontends.amdgcn.lifter import Lifter
from simgpu.frontends.amdgcn.timing.footprints import FILES, Registers
from simgpu.frontends.amdgcn.timing.kinds import Code, Placed, uses_in
from simgpu.machine.hazards import PartialForwarding, partial_forwarding_of
from simgpu.program.ssa import BasicBlock
from simgpu.program.timing import Hazard


class _Walk(NamedTuple):
    """How far a walk back from the reading instruction has got."""

    block: BasicBlock
    position: int
    operands: tuple[Registers, ...]  # whose writes it has yet to meet
    left: int  # VALU instructions that it may still pass
    later: Placed | None = None  # the latest write to an operand
    switch: Placed | None = None  # the write to EXEC before that


def partly_forwarded(build: Lifter, code: Code) -> Iterator[Hazard]:
    if (rule := partial_forwarding_of(build.target, build.wave)) is None:
        return
    predecessors: dict[BasicBlock, list[BasicBlock]] = {block: [] for block in code}
    for block in code:
        for successor in block.successors:
            predecessors[successor].append(block)
    for block, instructions in code.items():
        for position, reader in enumerate(instructions):
            operands = {use.registers & FILES["v"] for use in uses_in(reader.description.footprint, "sources")} - {0}
            if "valu" in reader.description.kinds and len(operands) > 1:
                start = _Walk(block, position, tuple(operands), rule.within)
                for earlier, walk in _earlier_writes(rule, code, predecessors, start):
                    yield Hazard(_note(rule, reader, earlier, walk), rule, frozenset({block, walk.block}))


def _earlier_writes(
    rule: PartialForwarding, code: Code, predecessors: dict[BasicBlock, list[BasicBlock]], start: _Walk
) -> Iterator[tuple[Placed, _Walk]]:
    walks, seen = [start], set[_Walk]()
    while walks:
        block, position, operands, left, later, switch = walks.pop()
        for placed in map(code[block].__getitem__, reversed(range(position))):
            kinds, footprint = placed.description.kinds, placed.description.footprint
            if left < 0 or kinds & rule.cured_by or footprint.instruction.mnemonic in JUMPS:
                break
            if "valu" in kinds:
                unmet = tuple(each for each in operands if not each & footprint.writes)
                if unmet != operands and switch:
                    yield placed, _Walk(block, position, operands, left, later, switch)
                    break
                left, later = (rule.apart, placed) if unmet != operands and not later else (left - 1, later)
                operands = unmet
            elif later and not switch and "sets_exec" in kinds:
                switch = placed
        else:
            further = [_Walk(each, len(code[each]), operands, left, later, switch) for each in predecessors[block]]
            walks += [each for each in further if each not in seen]
            seen.update(further)


def _note(rule: PartialForwarding, reader: Placed, earlier: Placed, walk: _Walk) -> Finding:
    assert walk.later and walk.switch
    line, first, switch, second = (each.location.line for each in (reader, earlier, walk.switch, walk.later))
    message = (
        f"{reader.location.name} reads two VGPRs too soon after lines {first} and {second} write them, "
        f"with EXEC written between those at line {switch}: it needs {rule.cure}"
    )
    sites = Site(line, "this comes too soon"), Site(second, "after this"), Site(first, "and this")
    return Finding("hazard", line, message, sites=sites, advice=f"put {rule.cure} before it")
