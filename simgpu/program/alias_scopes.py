"""LLVM's scoped `noalias`: promises that some accesses share no written byte with others."""

from dataclasses import dataclass
from typing import NamedTuple

from simgpu.program.ssa import BasicBlock


@dataclass(eq=False)
class AliasScope:
    """Each run of its declaration begins a new scope, as each call of a function with `__restrict__` pointers does."""

    domain: str
    declared: BasicBlock | None = None


class Aliasing(NamedTuple):
    """What an access states."""

    within: frozenset[AliasScope]  # `!alias.scope`
    apart_from: frozenset[AliasScope]  # `!noalias`

    def scopes_apart(self, other: "Aliasing") -> list[AliasScope]:
        """Its own scopes that part it from another access: in one domain, that access must be apart from them all."""
        shared = {scope.domain for scope in self.within - other.apart_from}
        return [scope for scope in self.within if scope.domain not in shared]
