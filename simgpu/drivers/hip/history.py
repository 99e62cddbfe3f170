"""Keeps what memory held when a launch read it, so that the launch can be run again. It copies only on a write."""

from itertools import count
from weakref import WeakValueDictionary, finalize

from simgpu.numerics.dtypes import Array

_versions = count()


class Contents:
    def __init__(self, octets: Array) -> None:
        self.bytes, self.version = octets, next(_versions)


class History:
    """Contents last for as long as somebody holds them."""

    def __init__(self) -> None:
        self.size = 0  # bytes that only it keeps alive
        self._present: WeakValueDictionary[int, Contents] = WeakValueDictionary()  # by region

    def keep(self, region: int, octets: Array) -> Contents:
        return self._present.setdefault(region, Contents(octets))

    def before_write(self, region: int) -> None:
        if contents := self.before_free(region):
            contents.bytes = contents.bytes.copy()

    def before_free(self, region: int) -> Contents | None:
        if region not in self._present:
            return None
        contents = self._present.pop(region)
        self._count(contents.bytes.size)
        finalize(contents, self._count, -contents.bytes.size)
        return contents

    def _count(self, more: int) -> None:
        self.size += more
