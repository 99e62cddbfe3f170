"""Says whether a right stage ever had a value of a wrong one.

A value is compared as a column, across all the threads that both stages ran it in, so that few agree by chance.
"""

from collections import defaultdict
from collections.abc import Iterator, Sequence

import numpy as np

from simgpu.numerics.dtypes import FLOAT_NAMES, Array
from simgpu.verify.executions import Execution
from simgpu.verify.reference.intervals import format_of

_BITS = np.dtype(np.uint32)


class _Columns:
    """`[thread, column]`"""

    def __init__(self, parts: Sequence[tuple[Array, Array]], threads: int) -> None:
        self._threads = threads
        self.values = np.concatenate([values for values, _ in parts], axis=1)
        self.active = np.stack([active for _, active in parts], axis=1)
        self.owners = np.repeat(np.arange(len(parts)), [values.shape[1] for values, _ in parts])

    def has(self, column: Array, active: Array, thread: int, tolerance: float = 0.0) -> bool:
        typical = np.median(np.abs(column[active])) if tolerance else 0

        def agree(values: Array, own: Array) -> Array:
            if not tolerance:
                return np.asarray(values == own)
            slack = tolerance * np.nan_to_num(np.abs(own) + typical, posinf=0)
            return np.asarray((values == own) | (np.abs(values.astype(np.float64) - own) <= slack))

        found = np.flatnonzero(agree(self.values[thread], column[thread]) & self.active[thread, self.owners])
        compared = self.active[:, self.owners[found]] & active[:, None]
        fitting = (agree(self.values[:, found], column[:, None]) | ~compared).all(axis=0)
        return bool(2 * compared[:, fitting].any(axis=1).sum() >= min(active.sum(), self._threads))


class KnownValues:
    def __init__(self, executions: Sequence[Execution], tolerance: float, threads: int) -> None:
        """Floats may differ by `tolerance`, as a share of their size.

        `threads` is how many take part in the result. What far fewer agree on says nothing of the others.
        """
        self._tolerance = tolerance
        parts: dict[np.dtype, list[tuple[Array, Array]]] = defaultdict(list)
        for each in executions:
            parts[_BITS] += [(bits, each.active) for bits in as_registers(each.values)]
            if tolerance and each.values.dtype in FLOAT_NAMES and each.values.itemsize > 1:
                parts[each.values.dtype].append((each.values, each.active))
        self._values = {dtype: _Columns(each, threads) for dtype, each in parts.items()}

    def has_value(self, execution: Execution, thread: int) -> bool:
        active, thread = execution.active, execution.thread_like(thread)
        with np.errstate(all="ignore"):
            columns = execution.values.T
            if columns.dtype == bool:  # a compiler is free to test the opposite
                return all(self._has(each, active, thread) or self._has(~each, active, thread) for each in columns)
            return all(self._has(each, active, thread) for each in columns)

    def _has(self, column: Array, active: Array, thread: int) -> bool:
        if column.itemsize > 8:  # an integer that only IR has
            return False
        bits = np.ascontiguousarray(column).view(f"u{column.itemsize}")
        if bits.itemsize <= 4 and self._values[_BITS].has(bits.astype(_BITS), active, thread):
            return True
        for dtype, known in self._values.items():
            if dtype != _BITS and dtype.itemsize == bits.itemsize:
                tolerance = max(self._tolerance, 2 * format_of(dtype).unit)
                if known.has(bits.view(dtype).astype(np.float64), active, thread, tolerance):
                    return True
        halves = bits.view(f"u{bits.itemsize // 2}").reshape(-1, 2).T if bits.itemsize > 2 else ()
        return len(halves) > 0 and all(self._has(half, active, thread) for half in halves)


def as_registers(values: Array) -> Iterator[Array]:
    """Each way in which 32-bit registers may hold the elements."""
    bits = np.ascontiguousarray(values).view(f"u{min(values.itemsize, 8)}")
    if bits.itemsize < 4:
        yield bits.astype(_BITS)
    if bits.itemsize < 4 and values.dtype.kind == "u":
        yield bits.view(f"i{bits.itemsize}").astype(_BITS)
    if bits[0].nbytes % 4 == 0:
        yield bits.view(_BITS)
