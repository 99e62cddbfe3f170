"""Finds the hazards, by walking on from each instruction that opens a rule until the rule is met."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from simgpu.errors import Finding, Site
from simgpu.frontends.amdgcn.flow import JUMPS
from simgpu.frontends.amdgcn.lifter import Lifter
from simgpu.frontends.amdgcn.timing.footprints import FILES, Registers, numbers_in, span
from simgpu.frontends.amdgcn.timing.forwarding import partly_forwarded
from simgpu.frontends.amdgcn.timing.kinds import Code, Description, Placed, describe, part_of, uses_in
from simgpu.frontends.amdgcn.timing.marks import Mark
from simgpu.machine.hazards import Rule, Side, rules_of
from simgpu.machine.targets import Target
from simgpu.program.ssa import BasicBlock
from simgpu.program.steps import Notice
from simgpu.program.timing import Hazard

_LONGEST_NOP = 16  # wait states


class _Walk(NamedTuple):
    """Where a walk has got to."""

    block: BasicBlock
    position: int
    registers: Registers  # those that nothing has taken over since
    passed: tuple[int, ...]  # wait states; or instructions, of each kind in the rule's `between`
    turn: BasicBlock | None = None  # the first block that it went on to
    via: Placed | None = None  # the third instruction, once a rule that needs one has found it


def find_hazards(build: Lifter, blocks: Sequence[BasicBlock], llvm_version: int | None) -> list[Hazard]:
    """Of blocks in reverse postorder. The worst come first."""
    target = build.target
    code = {block: list(_instructions(block, target)) for block in blocks}
    present = frozenset[str]().union(*{each.description.kinds for placed in code.values() for each in placed})
    rules = {rule for rule in rules_of(target) if present & rule.then.kinds and rule.binds(build.wave, llvm_version)}
    read_before = _read_by_valu(blocks, code) if any(rule.only == "valu_has_read" for rule in rules) else {}
    found: list[tuple[int, Hazard]] = []
    for block in blocks:
        read = read_before.get(block, 0)
        for position, first in enumerate(code[block], 1):
            read |= _pairs_read(first.description) if read_before else 0
            for rule, registers, states in first.description.opens:
                registers &= read if rule.only == "valu_has_read" else -1
                if registers and (states or rule.between) and rule in rules:
                    start = _Walk(block, position, registers, (0,) * (len(rule.between) or 1))
                    for then, walk in _too_soon(code, first, rule, states, start):
                        path = frozenset({block, walk.turn or block, walk.block})
                        note = _note(build, first, then, rule, states, walk)
                        found.append((states - walk.passed[0], Hazard(note, rule, path)))
    return [*(hazard for _, hazard in sorted(found, key=lambda each: -each[0])), *partly_forwarded(build, code)]


def _instructions(block: BasicBlock, target: Target) -> Iterator[Placed]:
    for step in block.steps:
        if isinstance(step, Notice) and isinstance(step.event, Mark):
            yield Placed(step.location, describe(step.event.footprint, target))


def _too_soon(code: Code, first: Placed, rule: Rule, states: int, start: _Walk) -> Iterator[tuple[Placed, _Walk]]:
    walks, seen = [start], set[_Walk]()
    while walks:
        block, position, registers, passed, turn, via = walks.pop()
        for at in range(position, len(code[block])):
            then = code[block][at]
            kinds, footprint = then.description.kinds, then.description.footprint
            shared = 0 if kinds.isdisjoint(rule.then.kinds) else part_of(footprint, rule.then.part) & registers
            if shared and (via or not rule.via) and _applies(rule, first.description, then.description):
                yield then, _Walk(block, at, shared, passed, turn, via)
                break  # what cures this cures all that follows
            if rule.between:
                passed = tuple(count + (kind in kinds) for count, kind in zip(passed, rule.between))
                is_met = any(count >= needed for count, needed in zip(passed, rule.between.values()))
            else:
                passed = (passed[0] + then.description.states,)
                is_met = passed[0] >= states
            if rule.via and not via and (linked := _linked(rule.via, then.description, registers)):
                registers, via = linked, then
            else:
                registers &= ~footprint.writes
            if not kinds.isdisjoint(rule.first.kinds):
                registers &= ~part_of(footprint, rule.first.part)
            if is_met or not registers or footprint.instruction.mnemonic in JUMPS:  # no compiler pads across one
                break
        else:
            further = [_Walk(each, 0, registers, passed, turn or each, via) for each in block.successors]
            walks += [each for each in further if each not in seen]
            seen.update(further)


def _linked(via: Side, description: Description, registers: Registers) -> Registers:
    """Those for which that instruction is the third of a rule."""
    if description.kinds.isdisjoint(via.kinds):
        return 0
    footprint = description.footprint
    return registers & (part_of(footprint, via.part) if via.part else ~footprint.writes)


def _applies(rule: Rule, first: Description, then: Description) -> bool:
    holds = {
        "same_registers": part_of(first.footprint, rule.first.part) == part_of(then.footprint, rule.then.part),
        "same_mnemonic": first.footprint.instruction.mnemonic == then.footprint.instruction.mnemonic,
    }
    return holds.get(rule.only or "", True) and not holds.get(rule.unless or "")


def _pairs_read(description: Description) -> Registers:
    """The aligned pairs of SGPRs, and VCC, of which a VALU instruction reads a part."""
    pairs = 0
    for use in uses_in(description.footprint, "sources") if "valu" in description.kinds else ():
        pairs |= span(numbers_in(use.registers).start & ~1, 2)
    return pairs & (FILES["s"] | FILES["vcc"])


def _read_by_valu(blocks: Sequence[BasicBlock], code: Code) -> dict[BasicBlock, Registers]:
    """On some path to the start of each block."""
    own, before, has_grown = dict.fromkeys(blocks, 0), dict.fromkeys(blocks, 0), True
    for block in blocks:
        for each in code[block]:
            own[block] |= _pairs_read(each.description)
    while has_grown:
        earlier = dict(before)
        for block in blocks:
            for successor in block.successors:
                before[successor] |= before[block] | own[block]
        has_grown = before != earlier
    return before


def _note(build: Lifter, first: Placed, then: Placed, rule: Rule, states: int, walk: _Walk) -> Finding:
    earlier, later = (each.description.footprint.instruction.mnemonic for each in (first, then))
    cause, has = f"the {earlier} at line {first.location.line}", walk.passed[0]
    uses = [use for use in uses_in(then.description.footprint, rule.then.part) if use.registers & walk.registers]
    if uses or rule.then.part in ("exec", "m0"):
        verb = "overwrites" if rule.then.part == "results" else "reads"
        what = build.spelling_of(uses[0].register) if uses else rule.then.part
        earlier_verb = "writes" if rule.first.part == "results" else "reads"
        message = f"{later} {verb} {what} too soon after {cause} {earlier_verb} it"
    else:
        message = f"{later} comes too soon after {cause}"
    if walk.via:
        third = f"the {walk.via.description.footprint.instruction.mnemonic} at line {walk.via.location.line}"
        message += f" and {third} writes it" if rule.via and rule.via.part else f", with {third} between them"
    if rule.between:
        message, cure = (
            f"{message}: it needs {rule.cure} {'after the write' if walk.via else 'between them'}",
            rule.cure,
        )
    else:
        message += f": it needs {states} wait state{'s' * (states > 1)}, and has {has}"
        nops = (min(left, _LONGEST_NOP) - 1 for left in range(states - has, 0, -_LONGEST_NOP))
        cure = " and ".join(f"`s_nop {count}`" for count in nops)
    sites = Site(then.location.line, "this comes too soon"), Site(first.location.line, "after this")
    return Finding("hazard", then.location.line, message, sites=sites, advice=f"put {cure} before it")
