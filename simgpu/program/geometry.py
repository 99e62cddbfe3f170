"""The sizes of a workgroup, which a program is built for, and of a grid, which each launch chooses."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from math import prod

import numpy as np

from simgpu.numerics.dtypes import Array


@dataclass(frozen=True)
class Workgroup:
    block: tuple[int, int, int]  # threads along x, y and z
    wave: int  # lanes

    @cached_property
    def threads(self) -> int:
        return prod(self.block)

    @cached_property
    def waves(self) -> int:
        return -(-self.threads // self.wave)

    @cached_property
    def thread_ids(self) -> Array:
        """Flat, as `[1, wave, lane]`. The last wave may run past `threads`: those lanes are never active."""
        return np.arange(self.waves * self.wave, dtype=np.uint64).reshape(1, self.waves, self.wave)


@dataclass(frozen=True)
class Geometry(Workgroup):
    """A grid of such workgroups."""

    grid: tuple[int, int, int] = (1, 1, 1)

    @cached_property
    def workgroups(self) -> int:
        return prod(self.grid)

    def workgroup_name(self, flat: int) -> str:
        return workgroup_name(self.grid, flat)


def workgroup_name(grid: Sequence[int], flat: int) -> str:
    x, y, _ = grid
    return f"workgroup ({flat % x},{flat // x % y},{flat // (x * y)})"


def coordinate(flat: Array, sizes: tuple[int, ...], axis: int) -> Array:
    """Of flat ids, which count along x first."""
    return flat // np.uint64(prod(sizes[:axis])) % np.uint64(sizes[axis])
