"""Copies and fills. Each moves rows of bytes, in one or more slices."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from simgpu.drivers.hip.abi import HipError
from simgpu.drivers.hip.calls import Call
from simgpu.drivers.hip.footprints import Spans, Touch
from simgpu.drivers.hip.memory import ADDRESSES, Block, Origin
from simgpu.drivers.hip.ordering import Timeline
from simgpu.drivers.hip.work import NodeType, Work, check_order
from simgpu.numerics.dtypes import Array


class Shape(NamedTuple):
    width: int  # in bytes
    height: int = 1
    depth: int = 1


class Place(NamedTuple):
    address: int
    pitch: int = 0
    rows: int = 0  # in a slice

    def moved(self, x: int, y: int, z: int) -> "Place":
        return self._replace(address=self.address + x + self.pitch * (y + self.rows * z))


class _Side:
    """A source or a destination, whose range has been checked."""

    def __init__(self, call: Call, place: Place, shape: Shape, verb: str) -> None:
        if not place.address:
            raise HipError("InvalidValue", f"it {verb}s through a null pointer")
        if (shape.height > 1 and shape.width > place.pitch) or (shape.depth > 1 and shape.height > place.rows):
            raise HipError("InvalidPitchValue", f"what it {verb}s is wider or higher than its pitches allow")
        self.block = call.context.memory.block_at(place.address)
        self._check(place.address, place.moved(shape.width, shape.height - 1, shape.depth - 1).address, verb)
        self._thread, self._history, self._place, self._shape = call.thread, call.context.memory.history, place, shape
        self.device = self.block if self.block and not self.block.kind.is_the_hosts else None

    def _check(self, start: int, stop: int, verb: str) -> None:
        if (block := self.block) is None:
            if start in ADDRESSES or stop >= 1 << 57:
                cause = f"it {verb}s {stop - start:,} bytes at {start:#x}, which lie in no allocation"
                raise HipError("InvalidValue", cause, "out-of-bounds")
            return
        what = f"it {verb}s bytes {start - block.address} to {stop - block.address - 1} of {block.name}"
        if block.is_freed:
            raise HipError("InvalidValue", f"{what}, which has been freed", "use-after-free")
        if start < block.address or stop > block.address + block.size:
            raise HipError("InvalidValue", f"{what}, outside its {block.size} bytes", "out-of-bounds")

    @property
    def starts(self) -> Array:
        """Of its rows."""
        (address, pitch, rows), (_, height, depth) = self._place, self._shape
        if height == depth == 1:
            return np.array([address])
        return address + pitch * np.add.outer(np.arange(depth) * rows, np.arange(height)).ravel()

    def touches(self, *, writes: bool) -> list[Touch]:
        if self.block is None:
            return []
        starts = self.starts
        return [Touch(self.block.region or self.block.address, Spans(starts, starts + self._shape.width), writes)]

    def row(self, address: int) -> tuple[Array, Array | None]:
        """Its bytes, and their record."""
        if block := self.device:
            part = slice(address - block.address, address - block.address + self._shape.width)
            return block.bytes[part], None if block.written is None else block.written[part]
        self._thread.read_into(octets := np.empty(self._shape.width, np.uint8), address)
        return octets, None

    def set_row(self, address: int, octets: Array, written: Array | None = None) -> None:
        if block := self.device:
            start = address - block.address
            self._history.before_write(block.region or block.address)
            block.bytes[start : start + octets.size] = octets
            block.note_write(start, start + octets.size, written)
        else:
            self._thread.write(address, octets)


@dataclass
class Copy(Work):
    type = NodeType.MEMCPY
    origin: Origin
    destination: Place
    source: Place
    shape: Shape

    def run(self, call: Call, timeline: Timeline) -> None:
        if not all(self.shape) or call.context.sticky_error:
            return
        source, destination = (
            _Side(call, self.source, self.shape, "read"),
            _Side(call, self.destination, self.shape, "write"),
        )
        unwritten = 0
        for start, end in zip(source.starts.tolist(), destination.starts.tolist()):
            octets, written = source.row(start)
            unwritten += 0 if written is None or destination.device else written.size - int(np.count_nonzero(written))
            destination.set_row(end, octets, written)
        touches = source.touches(writes=False) + destination.touches(writes=True)
        check_order(call, timeline, self.origin, touches, (self.destination, self.source, self.shape))
        if unwritten and source.device:
            self._report_unwritten(call, source.device, unwritten)

    def _report_unwritten(self, call: Call, block: Block, count: int) -> None:
        """Some of them may be padding, or room that was not needed. All of them cannot be."""
        if count == self.shape.width * self.shape.height * self.shape.depth:
            cause = f"it gives the host {count:,} bytes of {block.name}, none of which was ever written"
            return call.context.accuse(self.origin, HipError("InvalidValue", cause, "uninitialized"))
        call.context.launcher.remark(
            f"{call.context.named(self.origin)} gave the host some bytes that were never written."
        )


@dataclass
class Fill(Work):
    type = NodeType.MEMSET
    origin: Origin
    destination: Place
    shape: Shape
    value: int
    element: int = 1  # bytes

    def run(self, call: Call, timeline: Timeline) -> None:
        if not all(self.shape) or call.context.sticky_error:
            return
        side = _Side(call, self.destination, self.shape, "write")
        if side.block is None:
            raise HipError("InvalidValue", f"it fills {self.destination.address:#x}, which HIP did not allocate")
        row = np.full(self.shape.width // self.element, self.value % 256**self.element, f"u{self.element}")
        for start in side.starts.tolist():
            side.set_row(start, row.view(np.uint8))
        check_order(call, timeline, self.origin, side.touches(writes=True), (self.destination, self.shape))


class Signal(Fill):
    """The host may poll for it, and then rightly use all that the stream has done."""

    def run(self, call: Call, timeline: Timeline) -> None:
        super().run(call, timeline)
        call.context.guards.release(call.thread, timeline.now())
