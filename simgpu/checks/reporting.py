"""Turns a mask of guilty lanes into a finding."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from simgpu.engine.batch import Group
from simgpu.errors import Finding, Site
from simgpu.numerics.dtypes import Array
from simgpu.program.ssa import Step
from simgpu.program.values import THREAD_AXES

_MAX_RANGES = 4  # of lanes, in one message


class Culprits(NamedTuple):
    """Lanes of a batch, of which the first speaks for all."""

    mask: Array  # [workgroup, wave, lane], whole
    first: tuple[int, int, int]

    @classmethod
    def among(cls, group: Group, wrong: Array) -> "Culprits | None":
        """The active lanes in which any element of `wrong` is true."""
        lanes = by_lane(wrong) & group.mask
        return cls.of(group.batch.threads_among(lanes), group.batch.shape) if lanes.any() else None

    @classmethod
    def of(cls, lanes: Array, threads: tuple[int, ...]) -> "Culprits | None":
        if not lanes.any():
            return None
        mask = np.broadcast_to(lanes, threads)
        workgroup, wave, lane = map(int, np.unravel_index(mask.argmax(), mask.shape))
        return cls(mask, (workgroup, wave, lane))

    @property
    def lanes(self) -> str:
        """Those of the first wave, in words."""
        return lane_ranges(self.mask[self.first[:2]])

    def pick(self, values: Array) -> Array:
        """What the first lane holds."""
        return values[tuple(index if size > 1 else 0 for index, size in zip(self.first, values.shape))]

    def finding(
        self, group: Group, step: Step, kind: str, message: str, advice: str = "", related: Sequence[Site] = ()
    ) -> Finding:
        line, workgroup = step.location.line, int(group.batch.workgroups[self.first[0]])
        sites = (group.site(step, *self.first), *related)
        return Finding(kind, line, message, int(np.count_nonzero(self.mask)), workgroup, sites, advice)


def by_lane(values: Array) -> Array:
    """Whether any of a lane's elements is true."""
    return np.asarray(values.any(axis=tuple(range(THREAD_AXES, values.ndim))))


def lane_ranges(lanes: Array) -> str:
    """A wave's mask in words: "lane 3", "lanes 0..15, 32..47"."""
    edges = np.flatnonzero(np.diff(lanes, prepend=False, append=False)).reshape(-1, 2)
    ranges = [str(start) if end - start == 1 else f"{start}..{end - 1}" for start, end in edges]
    shown = ", ".join(ranges[:_MAX_RANGES]) + (", ..." if len(ranges) > _MAX_RANGES else "")
    return f"lane {shown}" if np.count_nonzero(lanes) == 1 else f"lanes {shown}"
