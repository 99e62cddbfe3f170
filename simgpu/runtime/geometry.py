"""Settles a launch's sizes: what the caller gives, else what the file states, within the target's limits."""

import operator
from collections.abc import Sequence
from math import prod
from typing import Any, TypeAlias

from simgpu.errors import InputError
from simgpu.frontends.protocol import Frontend
from simgpu.program.geometry import Geometry
from simgpu.program.inputs import Argument, Inputs, threads_given
from simgpu.runtime.counts import whole_number

Sizes: TypeAlias = int | Sequence[int]

MAX_WORKGROUPS = 1 << 26  # in one run: at a microsecond or more each, further ones call for `only_workgroups`


def settle(
    kernel: Frontend, arguments: Sequence[Argument], *, grid: Sizes | None, block: Sizes | None, wave: int | None
) -> Geometry:
    target, needs, given = kernel.target, kernel.needs, threads_given(arguments)
    wave = target.wave_size(kernel.stated_wave if wave is None else whole_number(wave, "wave", least=1))
    if needs.one_workgroup:
        grid = 1
    if needs.one_thread:
        block = wave = 1
    if block is None:
        block = kernel.stated_block(Inputs(Geometry((1, 1, 1), wave), arguments)) or _default_block(kernel, wave, given)
    block = _three(block, "block", target.max_block, kernel)
    threads = prod(block)
    if threads > target.max_threads:
        cause = f"a workgroup of {threads} threads is past {target}'s limit of {target.max_threads}"
        raise InputError(cause, kernel.line)
    if grid is None:
        stated = kernel.stated_grid(Inputs(Geometry(block, wave), arguments))
        grid = [max(size, 1) for size in stated] if stated else _default_grid(kernel, threads, given)
    geometry = Geometry(block, wave, _three(grid, "grid", target.max_grid, kernel))
    if given and not 0 <= geometry.workgroups * threads - given < threads:
        raise InputError(f"the arguments are for {given} threads, but the launch has {geometry.workgroups * threads}")
    return geometry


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


def _default_block(kernel: Frontend, wave: int, given: int) -> int:
    """A kernel that never asks which thread it is runs alike in any block. `given` threads have their own arguments."""
    if given:
        return min(given, kernel.target.max_threads)
    if asker := kernel.needs.block:
        raise asker.error("the file does not say how many threads a workgroup has: give the block (--block)")
    return wave if kernel.needs.whole_waves else 1


def _default_grid(kernel: Frontend, threads: int, given: int) -> int:
    if given:
        return -(-given // threads)
    if asker := kernel.needs.grid:
        raise asker.error("the file does not say how many workgroups there are: give the grid (--grid)")
    return 1


def _three(given: Any, what: str, limits: Sequence[int], kernel: Frontend) -> tuple[int, int, int]:
    try:
        sizes = [operator.index(size) for size in (given if hasattr(given, "__iter__") else [given])]
    except TypeError:
        sizes = []
    if not 1 <= len(sizes) <= 3 or min(sizes) < 1:
        raise InputError(f"the {what} must be one to three positive whole numbers, not {given!r}")
    for axis, size, limit in zip("xyz", sizes, limits):
        if size > limit:
            raise InputError(f"a {what} of {size} along {axis} is past {kernel.target}'s limit of {limit}", kernel.line)
    x, y, z = (*sizes, 1, 1)[:3]
    return x, y, z
