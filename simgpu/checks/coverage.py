"""Which parts of its outputs a launch left unwritten. That is no fault, but it is seldom meant."""

from collections.abc import Mapping
from math import prod
from typing import NamedTuple

import numpy as np

from simgpu.checks.races.screen import Sharing
from simgpu.checks.races.sites import Extent
from simgpu.engine.launch import Launch
from simgpu.program.buffers import Buffer

_CHUNK = 1 << 17  # elements looked at together


class Unwritten(NamedTuple):
    name: str
    count: int  # type: ignore[assignment]
    total: int
    box: tuple[tuple[int, int], ...]  # the smallest that holds them all: a start and a stop for each axis

    def __str__(self) -> str:
        box = ", ".join(f"{start}:{stop}" for start, stop in self.box)
        return f"{self.name}: {self.count} of {self.total} elements were left unwritten, within {self.name}[{box}]"


def unwritten(launch: Launch, screened: Mapping[Extent, Sharing]) -> list[Unwritten]:
    """Of the arguments that some step can write. Nothing is said of an unchecked launch, or of part of a grid."""
    if len(launch.workgroups) < launch.geometry.workgroups:
        return []
    gaps = [
        _gaps(buffer, extent.starts[buffer], sharing)
        for extent, sharing in screened.items()
        for buffer in dict.fromkeys(site.buffer for site in extent.sites if site.step.writes)
        if buffer.argument is not None
    ]
    return [each for each in gaps if each.count]


def _gaps(buffer: Buffer, start: int, sharing: Sharing) -> Unwritten:
    bits = buffer.element_bits
    total = buffer.size * 8 // bits
    shape = buffer.shape if buffer.shape and prod(buffer.shape) == total else (total,)
    count, least, most = 0, np.array(shape), np.zeros(len(shape), int)
    for first in range(0, total, _CHUNK):
        last = min(first + _CHUNK, total)
        octets = start + first * bits // 8, start + -(-last * bits // 8)
        if sharing.is_all_written(*octets):
            continue
        written = sharing.written(*octets)
        missing = np.flatnonzero(~written[np.arange(last - first) * bits // 8])
        if len(missing):
            indices = np.array(np.unravel_index(first + missing, shape))
            count += len(missing)
            least, most = np.minimum(least, indices.min(axis=1)), np.maximum(most, indices.max(axis=1))
    return Unwritten(buffer.name, count, total, tuple(zip(least.tolist(), (most + 1).tolist())))
