"""The scopes that loads and stores name in `alias_scopes` and `noalias_scopes`."""

import re
from dataclasses import dataclass, field

from simgpu.frontends.mlir.translator import Translator
from simgpu.ir.attributes import Attribute
from simgpu.ir.core import Op
from simgpu.ops.registry import operation
from simgpu.program.alias_scopes import Aliasing, AliasScope

_ID = re.compile(r'\bid = (distinct\[\d+\]|"[^"]*")')


@dataclass
class _Scopes:
    by_id: dict[str, AliasScope] = field(default_factory=dict)  # as they were last declared
    in_entry: set[Op] = field(default_factory=set)


def _named(attributes: Attribute) -> list[list[str]]:
    """The id of each scope, and that of its domain."""
    ids = (_ID.findall(str(each)) for each in (attributes if isinstance(attributes, tuple) else [attributes]))
    return [pair for pair in ids if len(pair) == 2]


@operation("llvm.intr.experimental.noalias.scope.decl")
def declare(op: Op, build: Translator) -> None:
    for id, domain in _named(op.attributes.get("scope", ())):
        build.state(_Scopes).by_id[id] = AliasScope(domain, build.block)


def aliasing_of(op: Op, build: Translator) -> Aliasing | None:
    """A scope that is never declared counts only in the kernel itself, since it says nothing of two calls."""
    named = [op.attributes.get(name, ()) for name in ("alias_scopes", "noalias_scopes")]
    if not any(named):
        return None
    state = build.state(_Scopes)
    state.in_entry = state.in_entry or set(build.entry.walk())

    def scopes(attributes: Attribute) -> frozenset[AliasScope]:
        found = ((state.by_id.setdefault(id, AliasScope(domain)), domain) for id, domain in _named(attributes))
        return frozenset(
            each if each.declared or op in state.in_entry else AliasScope(domain) for each, domain in found
        )

    return Aliasing(*map(scopes, named))
