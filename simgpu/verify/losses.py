"""What a right stage had and a wrong one has lost, in a sample of the threads: data, and accesses to bytes.

Indices do not count, since a backend works them out in its own way. But each thread must still load and store the
same bytes, however the accesses are merged, split or ordered.
"""

from collections import defaultdict
from collections.abc import Sequence
from typing import TypeAlias

import numpy as np

from simgpu.numerics.dtypes import FLOAT_NAMES, Array
from simgpu.program.buffers import Buffer
from simgpu.program.steps import Store
from simgpu.verify.executions import Execution
from simgpu.verify.known_values import as_registers
from simgpu.verify.reference.intervals import format_of

Keys: TypeAlias = Array  # in order. Each is a value or an offset, with the thread that has it above its 32 bits

_SAMPLED = 8  # threads at random, and at most as many of those that lead an access
_VOTERS = 256  # bytes of a variable, which decide where it lies
_LDS_SPAN = 1 << 18
_STORED = 1 << 62  # in a key
_NO_KEYS = np.array([], np.int64)


class Losses:
    def __init__(self, right: Sequence[Execution], wrong: Sequence[Execution], thread: int, tolerance: float) -> None:
        """The sample includes `thread`. Floats may differ by `tolerance`, as a share of their size."""
        leaders = [*dict.fromkeys(int(each.active.argmax()) for each in right if each.is_shared_access)][:_SAMPLED]
        others = np.random.default_rng(0).integers(len(right[0].active), size=_SAMPLED)
        self.threads = np.unique([thread, *leaders, *others])
        self._owners, self._tolerance = self.threads.astype(np.int64)[:, None] << 33, tolerance
        self._had, self._has = self._data(right), self._data(wrong)
        self._touches = _by_argument(self._bytes(wrong), _NO_KEYS)
        self._touched = _by_argument(self._bytes(right), self._touches[None])
        self._lacking = {
            (argument, bool(is_stored))
            for argument, keys in self._touched.items()
            for is_stored in np.unique(keys[_count(keys, keys) > _count(keys, self._touches[argument])] >= _STORED)
        }

    def data_among(self, values: Array) -> Array:
        """Which are lost, of `[change, sampled thread, element]`."""
        slack, bits = 0, np.ascontiguousarray(values).view(f"u{min(values.itemsize, 4)}")
        if self._tolerance and values.dtype in FLOAT_NAMES and values.itemsize in (2, 4):
            slack = max(int(self._tolerance / format_of(values.dtype).unit / 2), 1)
        keys = self._owners + bits
        return (_count(keys, self._had, slack) > 0) & (_count(keys, self._has, slack) == 0)

    def addresses_among(self, access: Execution, offsets: Array) -> Array:
        """Likewise, of where an access might start."""
        touched, touches = self._counts(access, offsets)
        return np.asarray((touched > 0).all(axis=-1) & (touched > touches).any(axis=-1))

    def strays(self, access: Execution) -> bool:
        """Whether it touches bytes that the right stage never did, in the same threads."""
        assert access.offsets is not None
        touched, _ = self._counts(access, access.offsets[self.threads])
        return not touched[access.active[self.threads]].all()

    def may_have_lost(self, access: Execution) -> bool:
        """Bytes of its buffer are lost, and it leaves threads out, or touches some bytes more often than is right."""
        assert access.buffer and access.offsets is not None
        if (access.buffer.argument, isinstance(access.step, Store)) not in self._lacking:
            return False
        touched, touches = self._counts(access, access.offsets[self.threads])
        return not access.active.all() or bool((touches > touched).any())

    def _counts(self, access: Execution, offsets: Array) -> tuple[Array, Array]:
        """How often each stage touches the first byte, and the last."""
        assert access.buffer
        keys, argument = self._keys(access, offsets, np.array([0, access.size - 1])), access.buffer.argument
        return _count(keys, self._touched[argument]), _count(keys, self._touches[argument])

    def _keys(self, access: Execution, offsets: Array, within: Array) -> Array:
        starts = self._owners + _STORED * isinstance(access.step, Store) + offsets.astype(np.uint32)
        return np.asarray(starts[..., None] + within)

    def _data(self, executions: Sequence[Execution]) -> Keys:
        data, keys = set[Execution](), [_NO_KEYS]
        for each in executions:
            if each.is_shared_access or not data.isdisjoint((*each.operands, *each.writers)):
                data.add(each)
                active = each.active[self.threads]
                keys += ((self._owners + bits)[active].ravel() for bits in as_registers(each.values[self.threads]))
        return np.unique(np.concatenate(keys))

    def _bytes(self, executions: Sequence[Execution]) -> dict[Buffer, Keys]:
        keys = defaultdict(list)
        for each in executions:
            if each.is_shared_access and each.buffer and each.offsets is not None:
                octets = self._keys(each, each.offsets[self.threads], np.arange(each.size))
                keys[each.buffer].append(octets[each.active[self.threads]].ravel())
        return {buffer: np.sort(np.concatenate(parts)) for buffer, parts in keys.items()}


def _by_argument(keys: dict[Buffer, Keys], lds: Keys) -> dict[int | None, Keys]:
    """The backend chooses where in LDS a variable lies. So each is put where it best fits the machine code's `lds`."""
    merged: dict[int | None, Keys] = defaultdict(lambda: _NO_KEYS)
    for buffer, own in keys.items():
        if buffer.argument is None:
            distances = np.subtract.outer(np.unique(lds), own[:: len(own) // _VOTERS + 1]).ravel()
            own = own + np.bincount(distances[(distances >= 0) & (distances < _LDS_SPAN)], minlength=1).argmax()
        merged[buffer.argument] = np.sort(np.concatenate([merged[buffer.argument], own]))
    return merged


def _count(keys: Array, among: Keys, slack: int = 0) -> Array:
    return np.asarray(among.searchsorted(keys + slack, side="right") - among.searchsorted(keys - slack))
