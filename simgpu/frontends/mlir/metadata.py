"""What a file says about its launch: the target, and the sizes of the grid, the workgroup and the wave."""

import re
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import partial
from typing import Any, TypeAlias

from simgpu.errors import InputError
from simgpu.frontends.mlir import workers
from simgpu.frontends.mlir.symbols import exports_of, members_of, name_of, scopes_around
from simgpu.frontends.mlir.translator import Translator
from simgpu.ir import core as ir
from simgpu.ir.attributes import Attribute, Opaque, Symbol
from simgpu.ir.core import Op
from simgpu.ir.mlir import fields
from simgpu.program import indices
from simgpu.program.graphs import reverse_postorder
from simgpu.program.ssa import Value
from simgpu.program.values import Datum

# Works the grid, or other sizes, out with a scratch translator that knows the launch's scalars.
SizeRule: TypeAlias = Callable[[Translator], Sequence[Value] | None]

TARGET = re.compile(r'(?:chip|arch|target_arch)\s*=\s*"(gfx\w+)')
_BLOCK = (
    "known_block_size",
    "gpu.known_block_size",
    "rocdl.reqd_work_group_size",
    "reqd_work_group_size",
    "workgroup_size",
)
_KERNEL_OPERANDS = 11  # the segment of a `gpu.launch_func`
_GRID = "known_grid_size", "gpu.known_grid_size"
_WAVE = "subgroup_size", "gpu.known_subgroup_size", "known_subgroup_size"


@dataclass
class LaunchMetadata:
    target: str | None = None
    block: Sequence[int] | None = None
    wave: int | None = None
    shared_bytes: int = 0
    grids: list[SizeRule] = field(default_factory=list)  # the first that can be worked out counts
    blocks: list[SizeRule] = field(default_factory=list)  # likewise, ahead of `block`
    shared: list[SizeRule] = field(default_factory=list)  # likewise, for bytes of dynamic LDS


def metadata_of(module: Op, entry: Op) -> LaunchMetadata:
    scopes = scopes_around(entry, module)
    records = [op for scope in scopes[1:] for op in _records_of(entry, scope)]
    attributes: dict[str, Attribute] = {}
    for op in (*records, entry):
        information = op.attributes.get("translation_info")
        attributes |= (fields(information) if isinstance(information, Opaque) else {}) | op.attributes
    try:
        block, grid = ([int(size) for size in _first(attributes, names) or ()] for names in (_BLOCK, _GRID))
        wave, shared_bytes = int(_first(attributes, _WAVE) or 0), int(attributes.get("workgroup_local_memory", 0))
    except (TypeError, ValueError):
        raise entry.error("the sizes of its grid, block, wave or LDS are not whole numbers") from None
    metadata = LaunchMetadata(_target(scopes), block or None, wave or None, shared_bytes)
    features = str(attributes.get("target_features", ""))
    if metadata.wave is None and (size := re.search(r"\+wavefrontsize(\d+)", features)):
        metadata.wave = int(size[1])
    if launches := _launches_of(entry, module):
        metadata.grids.append(partial(_launched_with, launches, slice(1, 4)))
        metadata.blocks.append(partial(_launched_with, launches, slice(4, 7)))
        metadata.shared.append(partial(_launched_with, launches, slice(10, 11)))
    if grid:
        metadata.grids.append(lambda build: build.each(grid))
    metadata.grids += _grid_rules(entry, records)
    metadata.grids += [
        partial(_dispatched_with, module, record) for record in records if record.name.endswith(".export")
    ]
    return metadata


def _launches_of(entry: Op, module: Op) -> list[Op]:
    if entry.name not in ("gpu.func", "llvm.func"):
        return [op for op in entry.body.ops if op.name == "gpu.launch"]
    if "gpu.container_module" not in module.attributes:
        return []
    launches = (op for op in module.walk() if op.name == "gpu.launch_func" and "kernel" in op.attributes)
    return [op for op in launches if op.attributes["kernel"].name == name_of(entry)]


def _launched_with(launches: list[Op], segments: slice, build: Translator) -> list[Value] | None:
    """Some of the sizes that the host gives, if all of its launches agree. They may follow from what it passes."""
    found = []
    for op in launches:
        passed = op.segments()[_KERNEL_OPERANDS] if op.name == "gpu.launch_func" else []
        known = {value: build.get(own) for value, own in zip(passed, build.entry.body.arguments) if _is_variable(value)}
        found.append(_worked_out(build, [value for group in op.segments()[segments] for value in group], known))
    return _agreed(found)


def _dispatched_with(module: Op, export: Op, build: Translator) -> list[Value] | None:
    """The export's count for the workload that the host gives, if all of its dispatches agree."""
    found, function = [], build.entry.body.arguments
    for op in module.walk():
        called = op.attributes.get("entry_points", ()) if op.name == "flow.dispatch" else ()
        if any(each.name == name_of(export) for each in called):
            workload, passed = op.segments()[:2]
            known = {value: build.get(own) for value, own in zip(passed, function) if _is_variable(value)}
            sizes = _worked_out(build, workload, known) or []
            found.append(_counted(build, export, dict(enumerate(sizes))))
    return _agreed(found)


def _is_variable(value: ir.Value) -> bool:
    return value.op is None or not value.op.name.endswith(".constant")


def _agreed(found: list[list[Value] | None]) -> list[Value] | None:
    return found[0] if len({tuple(size.integer for size in sizes or ()) for sizes in found}) == 1 else None


def _first(attributes: dict[str, Attribute], names: Sequence[str]) -> Attribute:
    return next((attributes[name] for name in names if attributes.get(name)), None)


def _records_of(entry: Op, scope: Op) -> list[Op]:
    """What describes the entry's launch from outside it."""
    exports, symbol = exports_of(entry, scope), Symbol(name_of(entry))
    return [
        op
        for op in members_of(scope)
        if op in exports or (op.name == "iree_codegen.dispatch_config" and op.attributes.get("function_ref") == symbol)
    ]


def _target(scopes: list[Op]) -> str | None:
    """The nearest that is named, unless several are named there."""
    for scope in scopes:
        if isinstance(cpu := scope.attributes.get("target_cpu"), str):
            return cpu
        values = (each for value in scope.attributes.values() for each in (value if type(value) is tuple else [value]))
        if names := {name for value in values if isinstance(value, Opaque) for name in TARGET.findall(str(value))}:
            return names.pop() if len(names) == 1 else None
    return None


def _grid_rules(entry: Op, records: list[Op]) -> Iterator[SizeRule]:
    for op in entry.walk():
        if op.name == "scf.forall" and workers.worker_of(op) is workers.Worker.WORKGROUP:
            yield partial(_workgroups_of, op)
        elif op.name == "iree_codegen.workgroup_count_hint":
            yield partial(_worked_out, values=op.mixed("static_sizes", op.operands))
    yield from (count_rule(record, []) for record in records)


def count_rule(record: Op, workload: list[Op]) -> SizeRule:
    """An export's region takes a device, then the workload: the values of a kernel's `workload.ordinal` operations."""

    def rule(build: Translator) -> list[Value] | None:
        sizes = _worked_out(build, [op.result for op in workload]) or []
        return _counted(build, record, {op.attributes["ordinal"]: size for op, size in zip(workload, sizes)})

    return rule


def _counted(build: Translator, record: Op, workload: dict[int, Value]) -> list[Value] | None:
    if not (record.regions and record.regions[0].blocks and record.body.ops):
        return None
    arguments = [value for value in record.body.arguments if str(value.type) == "index"]
    known = {value: workload[ordinal] for ordinal, value in enumerate(arguments) if ordinal in workload}
    return _worked_out(build, record.body.ops[-1].operands, known)


def _workgroups_of(op: Op, build: Translator) -> list[Value] | None:
    """IREE flattens its grid into x."""
    if _worked_out(build, [bound for bounds in workers.bounds_of(op) for bound in bounds]) is None:
        return None
    inner = None if op.results else workers.inner_workgroup_loop(op)
    each = inner and _workgroups_of(inner, build)
    return [indices.multiply(build, *workers.trip_counts(op, build), *each or ())]


def _worked_out(
    build: Translator, values: Sequence[ir.Value | int], known: dict[Any, Datum] | None = None
) -> list[Value] | None:
    """Translates only what the values depend on. None if that includes a block's argument, other than the entry's."""
    given = {value: datum for value in build.entry.body.arguments if (datum := build.get(value))} | (known or {})

    def sources(value: ir.Value) -> list[ir.Value]:
        return [] if value in given or value.op is None else value.op.operands

    needed = reverse_postorder([value for value in values if isinstance(value, ir.Value)], sources)
    for value in reversed(needed):
        if value in given:
            build[value] = given[value]
        elif value.op is None or value.op.regions:
            return None
        else:
            build.translate([value.op])
    return build.each(values)


def first_worked_out(rules: Sequence[SizeRule], scratch_translator: Callable[[], Translator]) -> list[int] | None:
    for rule in rules:
        try:
            values = rule(scratch_translator()) or []
        except InputError:
            continue  # it needs the host's workload, which a kernel does not have
        sizes = [value.integer for value in values if value.integer is not None]
        if sizes and len(sizes) == len(values):
            return sizes
    return None
