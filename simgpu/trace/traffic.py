"""What a memory step would cost, by a model: LDS bank conflicts, and the cache lines that a wave touches."""

import numpy as np

from simgpu.machine.targets import LDS_BANK_BYTES, WIDEST_ACCESS, Target
from simgpu.numerics.dtypes import Array
from simgpu.trace.records import Memory, Step


def traffic_of(step: Step, space: str, target: Target) -> str:
    memory = step.memory
    if memory is None or not memory.active.any() or space == "private" or memory.active.shape[1] == 1:
        return ""
    if space == "LDS":
        ways = bank_conflict(memory, target, write=step.kind != "load")
        return f"{ways}-way bank conflict (a model)" if ways > 1 else "no bank conflict (a model)"
    lines = cache_lines(memory, target)
    return f"{lines} cache line{'s' * (lines > 1)} of {target.cache_line} bytes per wave (a model)"


def bank_conflict(memory: Memory, target: Target, *, write: bool) -> int:
    """The most different dwords that one bank serves in a phase. Each run is an instruction, or several if wide."""
    size = min(memory.size, WIDEST_ACCESS)
    phases = np.array(target.lds_phases(size, memory.active.shape[1], write=write))
    dwords = _units(memory, size, LDS_BANK_BYTES)[:, phases].transpose(0, 1, 3, 2, 4)  # [wave, phase, run, lane, dword]
    dwords = np.sort(dwords.reshape(-1, dwords.shape[3] * dwords.shape[4]))
    rows, columns = np.nonzero(_firsts(dwords))
    return int(np.bincount(rows * target.lds_banks + dwords[rows, columns] % target.lds_banks).max())


def cache_lines(memory: Memory, target: Target) -> int:
    """The most that any wave touches."""
    lines = _units(memory, memory.size, target.cache_line)
    return int(_firsts(np.sort(lines.reshape(len(lines), -1))).sum(axis=1).max())


def _units(memory: Memory, size: int, unit: int) -> Array:
    """`[wave, lane, run, n]`: the units that each run's first `size` bytes lie in, or -1."""
    within = np.array([*range(0, size, unit), size - 1])
    return np.where(memory.active[..., None], (memory.offsets[..., None] + within) // unit, -1)


def _firsts(ascending: Array) -> Array:
    return np.diff(ascending, axis=1, prepend=-1) != 0
