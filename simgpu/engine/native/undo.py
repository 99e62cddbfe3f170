"""Remembers what native code overwrites, so that the interpreter can start the launch again."""

import numpy as np

from simgpu.engine.launch import Launch
from simgpu.engine.native.routines.memory import Column
from simgpu.engine.native.routines.undo import PAGE_BITS, Log
from simgpu.engine.storage import Storage
from simgpu.engine.undo import kept_for_restart, records_of
from simgpu.numerics.dtypes import Array

_PAGE = 1 << PAGE_BITS


class UndoLogs:
    def __init__(self, launch: Launch, table: Array) -> None:
        """Fills in its columns of the buffer table."""
        extents = kept_for_restart(launch)
        records = records_of(launch, extents)
        of_extents, of_records = list(map(_Log, extents)), {each: _Log([each]) for each in set(records.values())}
        for log in of_extents:
            for storage in log.storages:
                table[storage.buffer.id, Column.UNDO] = log.words.ctypes.data
        for buffer, record in records.items():
            table[buffer.id, Column.RECORD_UNDO] = of_records[record].words.ctypes.data
        self._logs = [*of_extents, *of_records.values()]

    def undo(self) -> None:
        for log in self._logs:
            log.undo()


class _Log:
    """Of one extent, or one record."""

    def __init__(self, storages: list[Storage]) -> None:
        self.storages, start = storages, storages[0].address
        size = max(storage.address + storage.buffer.size for storage in storages) - start
        self._slots = np.zeros(-(-size // _PAGE), np.int32)
        self._copies = np.empty((len(self._slots), _PAGE), np.uint8)  # it costs only the pages that are used
        self.words = np.zeros(len(Log), np.int64)
        self.words[: Log.USED] = start, size, self._slots.ctypes.data, self._copies.ctypes.data

    def undo(self) -> None:
        for storage in (each for each in self.storages if each.bytes.flags.writeable):
            start, octets = storage.address - self.storages[0].address, storage.bytes[0]
            for page in np.flatnonzero(self._slots).tolist():
                first, last = max(page * _PAGE, start), min((page + 1) * _PAGE, start + len(octets))
                if first < last:
                    copy = self._copies[self._slots[page] - 1]
                    octets[first - start : last - start] = copy[first - page * _PAGE : last - page * _PAGE]
