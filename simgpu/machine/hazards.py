"""The rules of `isa/hazards.toml`, which explains their fields."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cache
from typing import Any, NamedTuple

from simgpu.machine import isa
from simgpu.machine.targets import Target

_PASSES = (2, 4, 8, 16)


class Side(NamedTuple):
    kinds: frozenset[str]
    part: str


@dataclass(frozen=True, eq=False)
class Rule:
    first: Side
    then: Side
    via: Side | None = None
    file: str | None = None
    only: str | None = None
    unless: str | None = None
    states: int | list[int] = 0
    between: Mapping[str, int] = field(default_factory=dict)
    cure: str = ""
    since_llvm: int = 0
    wave: int | None = None

    def binds(self, wave: int, llvm_version: int | None) -> bool:
        """The version is that of the LLVM which made the code, if one did."""
        return self.wave in (None, wave) and (llvm_version is None or llvm_version >= self.since_llvm)

    def states_after(self, passes: int) -> int:
        return self.states if isinstance(self.states, int) else self.states[_PASSES.index(passes)]


class PartialForwarding(NamedTuple):
    apart: int
    within: int
    cured_by: frozenset[str]
    cure: str


@cache
def partial_forwarding_of(target: Target, wave: int) -> PartialForwarding | None:
    rule = isa.read("hazards")["partial_forwarding"]
    if target.generation not in rule["on"] or wave != rule["wave"]:
        return None
    return PartialForwarding(rule["apart"], rule["within"], frozenset(rule["cured_by"]), rule["cure"])


@cache
def rules_of(target: Target) -> tuple[Rule, ...]:
    groups = [each for each in isa.read("hazards")["group"] if {target.name, target.generation} & set(each["on"])]
    return tuple(
        _rule(since_llvm=group.get("since_llvm", 0), wave=group.get("wave"), **rule)
        for group in groups
        for rule in group["rules"]
    )


@cache
def kinds_of(mnemonic: str) -> frozenset[str]:
    return frozenset(kind for kind, pattern in isa.read("hazards")["kinds"].items() if re.fullmatch(pattern, mnemonic))


@cache
def passes_of(mnemonic: str) -> int:
    """Of an MFMA."""
    return int(next(n for pattern, n in isa.read("hazards")["passes"].items() if re.fullmatch(pattern, mnemonic)))


def _rule(first: str, then: str, via: str | None = None, **others: Any) -> Rule:
    return Rule(_side(first), _side(then), _side(via) if via else None, **others)


def _side(text: str) -> Side:
    kinds, _, part = text.partition(".")
    return Side(frozenset(kinds.split("|")), part)
