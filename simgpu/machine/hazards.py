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
    file: str | None = None
    only: str | None = None
    unless: str | None = None
    states: int | list[int] = 0
    between: Mapping[str, int] = field(default_factory=dict)
    cure: str = ""
    since_llvm: int = 0

    def binds(self, llvm_version: int | None) -> bool:
        """Code that this version of LLVM made; None for any other."""
        return llvm_version is None or llvm_version >= self.since_llvm

    def states_after(self, passes: int) -> int:
        return self.states if isinstance(self.states, int) else self.states[_PASSES.index(passes)]


@cache
def rules_of(target: Target) -> tuple[Rule, ...]:
    groups = [each for each in isa.read("hazards")["group"] if {target.name, target.generation} & set(each["on"])]
    return tuple(_rule(since_llvm=group.get("since_llvm", 0), **rule) for group in groups for rule in group["rules"])


@cache
def kinds_of(mnemonic: str) -> frozenset[str]:
    return frozenset(kind for kind, pattern in isa.read("hazards")["kinds"].items() if re.fullmatch(pattern, mnemonic))


@cache
def passes_of(mnemonic: str) -> int:
    """Of an MFMA."""
    return int(next(n for pattern, n in isa.read("hazards")["passes"].items() if re.fullmatch(pattern, mnemonic)))


def _rule(first: str, then: str, **others: Any) -> Rule:
    sides = (Side(frozenset(kinds.split("|")), part) for kinds, part in (first.split("."), then.split(".")))
    return Rule(next(sides), next(sides), **others)
