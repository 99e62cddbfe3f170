"""Remembers results by the contents of the arrays that they came from. Most passes leave most sums as they were."""

import threading
from collections.abc import Callable, Hashable, Sequence
from hashlib import sha256
from typing import Generic, TypeVar

from simgpu.numerics.dtypes import Array

_MOST_BYTES = 1 << 26
_ENTRY_BYTES = 1 << 10  # counted for each, so that small results cannot pile up

_Result = TypeVar("_Result")


class Recent(Generic[_Result]):
    def __init__(self, size_of: Callable[[_Result], int]) -> None:
        self._size_of, self._bytes, self._lock = size_of, 0, threading.Lock()
        self._results: dict[Hashable, _Result] = {}

    def get(self, arrays: Sequence[Array | None], rest: Hashable, compute: Callable[[], _Result]) -> _Result:
        key = (
            rest,
            *(None if each is None else (each.shape, each.dtype, sha256(each.tobytes()).digest()) for each in arrays),
        )
        if (result := self._results.get(key)) is None:
            result = compute()
            with self._lock:
                self._bytes += (self._size_of(result) + _ENTRY_BYTES) * (key not in self._results)
                self._results[key] = result
                while self._bytes > _MOST_BYTES:
                    self._bytes -= self._size_of(self._results.pop(next(iter(self._results)))) + _ENTRY_BYTES
        return result
