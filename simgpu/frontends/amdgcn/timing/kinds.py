"""An instruction in the terms of `isa/hazards.toml`: its kinds and its parts."""

import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from functools import lru_cache, reduce
from operator import or_
from typing import NamedTuple, TypeAlias

from simgpu.frontends.amdgcn import mode
from simgpu.frontends.amdgcn.immediates import DEPCTR
from simgpu.frontends.amdgcn.instruction import Constant, Instruction, Register
from simgpu.frontends.amdgcn.timing.footprints import FILES, Footprint, Registers, Use
from simgpu.machine.hazards import Rule, kinds_of, passes_of, rules_of
from simgpu.machine.targets import Target
from simgpu.program.location import Location
from simgpu.program.ssa import BasicBlock

_ITSELF = 1 << FILES["scalar"].bit_length()  # and above it, a bit for each hardware register
_UNITS = {"SOP": "salu", "SME": "smem", "VOP": "valu", "DS": "lds"}  # by how a family begins; the rest are vmem
_WHOLE = 6  # SDWA's selector of a dword
_WRITES_A_BYTE = re.compile(r"v_cvt_(scalef32_)?(sr_[bf][fp]8|(sr_)?pk_fp4)_.*").fullmatch
_ADDS = frozenset({"mfma", "wmma", "dot"})


@dataclass(frozen=True, eq=False)
class Description:
    footprint: Footprint
    kinds: frozenset[str]
    states: int  # that it counts for
    opens: tuple[tuple[Rule, Registers, int], ...]  # the rules that it is the first of, with the states that follow


class Placed(NamedTuple):
    location: Location
    description: Description


Code: TypeAlias = Mapping[BasicBlock, list[Placed]]


@lru_cache(maxsize=4096)
def describe(footprint: Footprint, target: Target) -> Description:
    instruction = footprint.instruction
    kinds = kinds_of(instruction.mnemonic).union(_kinds_by_format(footprint, target))
    passes, opens = _passes(instruction) if "mfma" in kinds else 0, []
    for rule in _rules_after(kinds, target):
        within = FILES.get(rule.file or rule.then.part, -1)  # `exec` and `m0` are both parts and files
        if registers := part_of(footprint, rule.first.part) & within:
            opens.append((rule, registers, rule.states_after(passes)))
    states = mode.immediate_of(instruction) % 16 + 1 if instruction.mnemonic == "s_nop" else 1
    return Description(footprint, kinds, states, tuple(opens))


def part_of(footprint: Footprint, part: str) -> Registers:
    match part:
        case "results":
            return footprint.writes
        case "sources":
            return footprint.reads
        case "exec" | "m0":
            return FILES[part]
        case "itself":
            return _ITSELF
        case "hwreg":
            return _ITSELF << 1 + mode.hardware_register(footprint.instruction)[0]
    return reduce(or_, (use.registers for use in uses_in(footprint, part)), 0)


def uses_in(footprint: Footprint, part: str) -> list[Use]:
    reads = [use for use in footprint.uses if not use.is_written]
    match part:
        case "results":
            return [use for use in footprint.uses if use.is_written]
        case "sources":
            return reads
        case "mask":
            return [use for use in reads if use.register.type == "mask" and use.register.file != "exec"]
        case "c" | "factors":
            addend = "vdst" if any(use.register.role == "vdst" for use in reads) else "src2"
            adds = not _ADDS.isdisjoint(kinds_of(footprint.instruction.mnemonic))
            return [use for use in reads if (adds and use.register.role == addend) == (part == "c")]
    return [use for use in reads if use.register.role == ("vdata" if part == "data" else part)]


@lru_cache(maxsize=1024)
def _rules_after(kinds: frozenset[str], target: Target) -> list[Rule]:
    return [rule for rule in rules_of(target) if rule.first.kinds & kinds]


def _kinds_by_format(footprint: Footprint, target: Target) -> Iterator[str]:
    instruction = footprint.instruction
    name, unit = instruction.mnemonic, _UNITS.get(instruction.family[:3], "vmem")
    yield unit
    if unit == "valu":
        if instruction.extension.startswith("dpp"):
            yield "dpp"
        if _writes_a_part(instruction):
            yield "partial_write"
        has_literal = any(isinstance(each, Constant) and each.literal for each in instruction.operands)
        if has_literal or footprint.reads & FILES["scalar"] & ~FILES["exec"]:
            yield "reads_scalar"
    elif unit == "vmem":
        if instruction.modifier("lds") or "_load_lds_" in name:
            yield "load_to_lds"
        is_wide = any(use.register.count > 2 for use in uses_in(footprint, "data"))
        if is_wide and not isinstance(instruction.operand("soffset"), Register):
            yield "wide_store"
    elif name in ("s_waitcnt_depctr", "s_wait_alu"):
        yield from (counter for counter, field in DEPCTR.items() if not field.get(mode.immediate_of(instruction)))
    elif name == "s_waitcnt" and "lgkmcnt" in target.wait_counts(mode.immediate_of(instruction)):
        yield "waits_for_lds"
    elif unit == "salu":
        yield from (f"reads_{file}" for file in ("s", "vcc") if footprint.reads & FILES[file])
        if footprint.writes & FILES["exec"] or "saveexec" in name or "wrexec" in name:
            yield "sets_exec"


def _writes_a_part(instruction: Instruction) -> bool:
    selected = 0b1100 if _WRITES_A_BYTE(instruction.mnemonic) else 0b1000 if instruction.family == "VOP3" else 0
    return instruction.modifier("dst_sel", _WHOLE) != _WHOLE or bool(instruction.modifier("op_sel") & selected)


def _passes(instruction: Instruction) -> int:
    """In f8f6f4, `cbsz` and `blgp` name the formats of the factors, and the first two have 8 bits."""
    is_slow = "f8f6f4" in instruction.mnemonic and min(instruction.modifier("cbsz"), instruction.modifier("blgp")) < 2
    return passes_of(instruction.mnemonic) << is_slow
