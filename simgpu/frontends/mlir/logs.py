"""A kernel as each dump of a pass log has it.

A pass prints only what it ran on, often one function. The globals and functions that it uses, its target and its launch
sizes are then as the nearest other dumps have them.
"""

from __future__ import annotations

import re
from collections import defaultdict
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from functools import cache, cached_property

from simgpu.errors import InputError
from simgpu.frontends.mlir.frontend import MlirFrontend
from simgpu.frontends.mlir.metadata import TARGET, LaunchMetadata, count_rule, metadata_of
from simgpu.frontends.mlir.queries import Query, first_to_ask
from simgpu.frontends.mlir.symbols import find_entry, members_of
from simgpu.frontends.mlir.validity import verify_kernel
from simgpu.frontends.names import symbols_called
from simgpu.frontends.source import Source
from simgpu.ir.core import Block, Op, Region
from simgpu.ir.dumps import Dump, matching_dumps
from simgpu.ir.members import Member, attributes_around, members_in
from simgpu.ir.mlir import read_mlir
from simgpu.ir.types import ArrayType
from simgpu.ir.verifier import verify
from simgpu.machine.targets import Target, find_target

_LISTED = 8
_MAY_BE_DISPATCH = re.compile(r"hal\.interface\.|\.dispatch\.tensor<")  # which spares reading the others


@dataclass(frozen=True, eq=False)
class Version:
    """A kernel after one pass. Versions with the same `key` run alike."""

    dump: Dump
    function: Member
    support: tuple[Member, ...]  # the globals and functions that it uses
    records: tuple[Member, ...]
    key: tuple[bytes, ...]

    @property
    def text(self) -> str:
        return "\n".join(member.expanded for member in (*self.records, *self.support, self.function))


class Log:
    def __init__(self, source: Source, dumps: list[Dump]) -> None:
        self.source, self.dumps = source, dumps
        self.members: dict[str, list[Member]] = defaultdict(list)
        for dump in dumps:
            for member in members_in(dump):
                self.members[member.name].append(member)
        self.versions = cache(self._versions)
        self._read = cache(_read_valid)
        self._summary = cache(self._find_summary)
        self._workload = cache(self._find_workload)
        self._summaries: dict[tuple[str, ...], tuple[bytes, frozenset[str]]] = {}

    @cached_property
    def functions(self) -> list[str]:
        return [name for name, members in self.members.items() if any(member.is_function for member in members)]

    @cached_property
    def dispatches(self) -> list[str]:
        """IREE's kernels."""
        return [
            name
            for name in self.functions
            if any(member.is_record for member in self.members[name]) or any(map(_is_dispatch, self.members[name]))
        ]

    def kernels(self, entry: str | None = None) -> list[str]:
        """The one called `entry`, or all: IREE's dispatches, or else the functions that no other calls."""
        # A dispatch that never gets an export was renamed, or merged with its double.
        names = [name for name in self.dispatches if any(m.is_record for m in self.members[name])] or self.dispatches
        if not names:
            versions = (version for name in self.functions for version in self.versions(name))
            used = {member.name for version in versions for member in version.support}  # if only until it is inlined
            names = [name for name in self.functions if name not in used]
        if entry is None:
            return names
        entry = entry.lstrip("@")
        # A dispatch's full name is long, so that of its executable will do.
        named = symbols_called(entry, self.functions) or [name for name in names if name.startswith(f"{entry}_")]
        if not named:
            raise InputError(f"there is no function called {entry!r}; choose an entry among: {_listed(names)}")
        return named

    def version(self, entry: str | None, stage: str | int | None) -> Version:
        """The last that `stage` names."""
        names = self.kernels(entry)
        dumps = {dump.number for dump in (self.dumps if stage is None else matching_dumps(self.dumps, stage))}
        for candidates in [names] if entry else [names, self.dispatches, self.functions]:
            found = {name: [v for v in self.versions(name) if v.dump.number in dumps] for name in candidates}
            held = [name for name, versions in found.items() if versions]
            if len(held) > 1:
                raise InputError(f"there are several kernels; choose an entry among: {_listed(held)}")
            if held:
                return found[held[0]][-1]
        raise InputError(f"no dump of stage {stage} holds {_listed(names)}")

    def _versions(self, name: str) -> list[Version]:
        own = {member.dump.number: member for member in self.members[name] if member.is_function}
        records: dict[int, list[Member]] = defaultdict(list)
        for member in self.members[name]:
            records[member.dump.number] += [member] * member.is_record
        versions: list[Version] = []
        current: tuple[Member, ...] = ()
        for dump in self.dumps[min(own) - 1 : max(own)]:
            last = versions[-1] if versions else None
            function = own.get(dump.number)
            if function is None:  # unless the pass ran on a function that the kernel calls
                assert last
                if not any(m.dump is dump and m.is_code for s in last.support for m in self.members[s.name]):
                    continue
                function = last.function
            if stated := records.get(dump.number):
                exported = any(record.kind == "hal.executable.export" for record in stated)
                current = (*(r for r in current if not exported and r.kind == "hal.executable.export"), *stated)
            support = tuple(self._support(function, dump, last.support if last else ()))
            key = tuple(self._summary(member)[0] for member in (function, *support, *current))
            versions.append(Version(dump, function, support, current, key))
        return versions

    def _support(self, function: Member, dump: Dump, before: tuple[Member, ...]) -> Iterator[Member]:
        """Each executable has its own `@__shared_memory__`, so the right one is the last before the function."""
        known = {member.name: member for member in before}
        pending, seen = [function], {function.name}
        while pending:
            for name in sorted(self._summary(pending.pop())[1] - seen):
                seen.add(name)
                here = [m for m in self.members.get(name, ()) if m.dump is dump and not m.is_record]
                here = [m for m in here if m.start < function.start][-1:] or here
                if member := here[0] if here else known.get(name):
                    pending.append(member)
                    yield member

    def _find_summary(self, member: Member) -> tuple[bytes, frozenset[str]]:
        printed = (member.text, *member.aliases.values())
        if printed not in self._summaries:
            self._summaries[printed] = member.summary()
        return self._summaries[printed]

    def read(self, version: Version) -> tuple[Op, Op]:
        """A module with all that the kernel needs, and the kernel."""
        module, function = self._assemble(version)
        verify_kernel(module, function)
        return module, function

    def _assemble(self, version: Version) -> tuple[Op, Op]:
        needed = (*version.records, *version.support, version.function)
        if version.function.name in self.dispatches or version.function.dump is not version.dump:
            ops = [*map(self._read, needed[:-1]), version.function.read()]
            return Op("builtin.module", regions=[Region([Block(ops=ops)])]), ops[-1]
        if self.dispatches:  # host code, whose module is not worth reading whole
            module = Op("builtin.module", regions=[Region([Block(ops=[member.read() for member in needed])])])
        else:
            module = read_mlir(version.dump.text, version.dump.line, version.dump.resources)
            module.body.ops[:0] = [self._read(member) for member in needed if member.dump is not version.dump]
        return module, find_entry(module, version.function.name)

    def kernel(self, version: Version, target: Target | None = None) -> MlirFrontend:
        module, function = self.read(version)
        metadata = metadata_of(module, function)
        self._complete(metadata, version, module, function)
        target = target or (find_target(metadata.target) if metadata.target else self.target)
        return MlirFrontend(self.source, module, function, target, metadata)

    @cached_property
    def target(self) -> Target:
        attributes = attributes_around(self.source.text, '"gfx')
        names = {name for attribute in attributes for name in TARGET.findall(str(attribute))}
        if len(names) != 1:
            named = f"names several targets ({_listed(sorted(names))})" if names else "names no target"
            raise InputError(f"the log {named}, and none is ever guessed: give one (--target)")
        return find_target(names.pop())

    def _complete(self, metadata: LaunchMetadata, version: Version, module: Op, function: Op) -> None:
        """IREE may hand out workgroups, threads or dynamic LDS some passes before it prints how many there are."""
        name, ops = version.function.name, list(function.walk())
        versions = self.versions(name)
        at = versions.index(version)
        others = list({other.key: other for other in (*versions[at::-1], *versions[at:])}.values())
        if first_to_ask(ops, Query.THREAD_ID):
            for other in others:
                if metadata.block is None:
                    with suppress(InputError):  # as of Triton's own dialects, which are not read
                        sizes = metadata_of(*self.read(other))
                        metadata.block, metadata.wave = sizes.block, metadata.wave or sizes.wave
        records = [record for other in (*versions[at:], *versions[at::-1]) for record in other.records]
        if any(map(_is_dynamic_lds, members_of(module))):
            amounts = (self._read(record).attributes.get("workgroup_local_memory") for record in records)
            metadata.shared_bytes = metadata.shared_bytes or next(filter(None, amounts), 0)
        if first_to_ask(ops, Query.WORKGROUP_ID | Query.GRID_SIZE):
            for record in {self._summary(record)[0]: record for record in records}.values():
                metadata.grids.append(
                    lambda build, record=record: count_rule(self._read(record), self._workload(name))(build)  # type: ignore[misc]
                )

    def _find_workload(self, name: str) -> list[Op]:
        """The kernel's own account of the numbers that its workgroups are counted from, which later passes erase."""
        for version in self.versions(name):
            if "workload.ordinal" in (text := version.function.text) and "hal.interface." in text:
                ops = list(self._read(version.function).walk())
                ordinals = [op for op in ops if op.name.endswith("workload.ordinal")]
                if ordinals and any(op.name.startswith("hal.interface.") for op in ops):
                    verify(ops)
                    return ordinals
        return []


def _read_valid(member: Member) -> Op:
    op = member.read()
    if not member.is_function:  # a function is verified if a kernel reaches it
        verify(op.walk())
    return op


def _is_dispatch(member: Member) -> bool:
    """It uses the HAL's interface or, before there is one, takes dispatch tensors."""
    if not _MAY_BE_DISPATCH.search(member.dump.log, member.start, member.end):
        return False
    try:
        function = member.read()
    except InputError:
        return True  # so that it is judged, and its error is shown
    taken = getattr(function.attributes.get("function_type"), "inputs", ())
    return any(".dispatch.tensor<" in str(type) for type in taken) or any(
        op.name.startswith("hal.interface.") for op in function.walk()
    )


def _is_dynamic_lds(op: Op) -> bool:
    return isinstance(type := op.attributes.get("global_type"), ArrayType) and type.count == 0


def _listed(names: list[str]) -> str:
    return ", ".join(names[:_LISTED]) + ", ..." * (len(names) > _LISTED)
