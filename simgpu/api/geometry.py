"""Settles a launch's sizes: what the caller gives, else what the file states, within the target's limits."""

import operator
from collections.abc import Callable, Sequence
from functools import partial
from math import prod
from typing import Any, TypeAlias

from simgpu.api.counts import whole_number
from simgpu.api.stated import Stated, first_worked_out
from simgpu.engine.decoder import Code
from simgpu.engine.program import Geometry
from simgpu.errors import InputError
from simgpu.ir.attributes import Symbol
from simgpu.ir.core import Op
from simgpu.machine.targets import Target
from simgpu.ops.tensors import stages

Sizes: TypeAlias = int | Sequence[int]

MAX_WORKGROUPS = 1 << 26  # in one run: at a microsecond or more each, further ones call for `only_workgroups`

_ASKS_FOR_THREAD = (
    "gpu.thread_id", "gpu.global_id", "gpu.all_reduce", "gpu.block_dim", "gpu.subgroup_id", "gpu.num_subgroups",
    "rocdl.workitem.", "rocdl.workgroup.dim", "hal.interface.workgroup.size", "rocdl.wave.id",
    "_Z12get_local_id", "_Z13get_global_id", "__ockl_get_local", "__ockl_get_global",
)  # fmt: skip
_ASKS_FOR_WORKGROUP = (
    "gpu.block_id", "gpu.global_id", "gpu.grid_dim", "rocdl.workgroup.id", "rocdl.grid.dim",
    "hal.interface.workgroup.id", "hal.interface.workgroup.count",
    "__ockl_get_group", "__ockl_get_num_groups", "__ockl_get_global",
    "_Z12get_group_id", "_Z13get_global_id",
)  # fmt: skip
_WAVE_WIDE = ("gpu.", "amdgpu.", "rocdl.", "iree_codegen.inner_tiled")
_PER_LANE = (
    "gpu.func",
    "gpu.return",
    "gpu.printf",
    "gpu.block_id",
    "gpu.grid_dim",
    "amdgpu.fat_raw_buffer_cast",
    "rocdl.cvt.",
)


def settle(
    module: Op,
    entry: Op,
    target: Target,
    stated: Stated,
    scratch_decoder: Callable[[Geometry], Code],
    *,
    grid: Sizes | None,
    block: Sizes | None,
    wave: int | None,
    own_values: int | None,
) -> Geometry:
    """`own_values` is how many threads were given an argument of their own, if any were."""
    reached = _reached(module, entry)
    wave = target.wave_size(stated.wave if wave is None else whole_number(wave, "wave", least=1))
    if stages.has_no_workgroups(entry):
        grid = 1
    if stages.has_no_threads(entry):
        block = wave = 1
    if block is None:
        block = first_worked_out(stated.blocks, lambda: scratch_decoder(Geometry((1, 1, 1), (1, 1, 1), wave)))
        block = block or stated.block or _default_block(reached, target, wave, own_values)
    block = _three(block, "block", target.max_block, target, entry)
    if prod(block) > target.max_threads:
        cause = f"a workgroup of {prod(block)} threads is past {target}'s limit of {target.max_threads}"
        raise InputError(cause, entry.line)
    if grid is None and (
        sizes := first_worked_out(stated.grids, partial(scratch_decoder, Geometry((1, 1, 1), block, wave)))
    ):
        grid = [max(size, 1) for size in sizes]
    if grid is None and own_values:
        grid = -(-own_values // prod(block))
    if grid is None and (asker := reached.get("gpu.launch") or _first_of(reached, _ASKS_FOR_WORKGROUP)):
        raise asker.error("the file does not say how many workgroups there are: give the grid (--grid)")
    return Geometry(_three(1 if grid is None else grid, "grid", target.max_grid, target, entry), block, wave)


def chosen_workgroups(geometry: Geometry, only: Sequence[int] | None) -> Sequence[int]:
    total = geometry.workgroups
    try:
        listed = range(total) if only is None else only
        ascending = isinstance(listed, range) and listed.step > 0  # which may be too long to spell out
        chosen = listed if ascending else sorted(set(map(operator.index, listed)))
    except TypeError:
        raise InputError(f"only_workgroups takes a list of flat workgroup ids, not {only!r}") from None
    if chosen and not 0 <= chosen[0] <= chosen[-1] < total:
        raise InputError(f"only_workgroups names {chosen[0 if chosen[0] < 0 else -1]}, but the grid has {total}")
    if chosen[MAX_WORKGROUPS:]:
        raise InputError(f"a run may have {MAX_WORKGROUPS:,} workgroups: pick some of {total:,}, with only_workgroups")
    return chosen


def _default_block(reached: dict[str, Op], target: Target, wave: int, own_values: int | None) -> int:
    """A kernel that never asks which thread it is runs alike in any block."""
    if own_values:
        return min(own_values, target.max_threads)
    if asker := reached.get("gpu.launch") or _first_of(reached, _ASKS_FOR_THREAD):
        raise asker.error("the file does not say how many threads a workgroup has: give the block (--block)")
    return wave if any(name.startswith(_WAVE_WIDE) and not name.startswith(_PER_LANE) for name in reached) else 1


def _three(given: Any, what: str, limits: Sequence[int], target: Target, entry: Op) -> tuple[int, int, int]:
    try:
        sizes = [operator.index(size) for size in (given if hasattr(given, "__iter__") else [given])]
    except TypeError:
        sizes = []
    if not 1 <= len(sizes) <= 3 or min(sizes) < 1:
        raise InputError(f"the {what} must be one to three positive whole numbers, not {given!r}")
    for axis, size, limit in zip("xyz", sizes, limits):
        if size > limit:
            raise InputError(f"a {what} of {size} along {axis} is past {target}'s limit of {limit}", entry.line)
    x, y, z = (*sizes, 1, 1)[:3]
    return x, y, z


def _reached(module: Op, entry: Op) -> dict[str, Op]:
    """The first use of each operation, and of each function, that the entry reaches."""
    first: dict[str, Op] = {}
    pending = [entry]
    while pending:
        for op in pending.pop().walk():
            first.setdefault(op.name, op)
            if isinstance(callee := op.attributes.get("callee"), Symbol) and callee.name not in first:
                first[callee.name] = op
                pending += [other for other in module.walk() if other.attributes.get("sym_name") == callee.name]
    return first


def _first_of(reached: dict[str, Op], prefixes: tuple[str, ...]) -> Op | None:
    return next((op for name, op in reached.items() if name.startswith(prefixes)), None)
