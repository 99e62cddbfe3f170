"""Streams and events. Work is done as soon as it is issued, so there is never anything to wait for."""

import ctypes
import threading
import time
from itertools import count
from typing import Any, Self

import torch

from simgpu.drivers.triton import process

_CUDA = int(torch._C._autograd.DeviceType.CUDA)
_IDS = count(1)
_thread = threading.local()


class Stream(torch.Stream):
    priority: int

    def __new__(cls, device: Any = None, priority: int = 0, *, stream_id: int | None = None, **place: int) -> Self:
        with torch.cuda.device(device):
            id = next(_IDS) if stream_id is None else stream_id
            stream = super().__new__(cls, stream_id=id, device_index=0, device_type=_CUDA)
        stream.priority = priority
        return stream

    @property
    def cuda_stream(self) -> int:
        return self.stream_id

    @property
    def _as_parameter_(self) -> ctypes.c_void_p:
        return ctypes.c_void_p(self.stream_id)

    @staticmethod
    def priority_range() -> tuple[int, int]:
        return 0, -1

    def record_event(self, event: "Event | None" = None) -> "Event":
        event = Event() if event is None else event
        event.record(self)
        return event

    def wait_event(self, event: "Event") -> None:
        pass

    def wait_stream(self, stream: "Stream") -> None:
        pass

    def synchronize(self) -> None:
        pass

    def query(self) -> bool:
        return True

    def __enter__(self) -> Self:
        _thread.outer = [*getattr(_thread, "outer", ()), current_id()]
        set_current(self.stream_id)
        return self

    def __exit__(self, *exception: object) -> None:
        set_current(_thread.outer.pop())


class ExternalStream(Stream):
    def __new__(cls, stream_ptr: int, device: Any = None) -> Self:
        return super().__new__(cls, device, stream_id=stream_ptr)


class Event(torch.Event):
    _is_timed: bool
    _recorded: float | None = None

    def __new__(
        cls, enable_timing: bool = False, blocking: bool = False, interprocess: bool = False, external: bool = False
    ) -> Self:
        if interprocess:
            raise process.refusal("events that processes share are not modelled")
        event = super().__new__(cls, "cuda")
        event._is_timed = enable_timing
        return event

    def record(self, stream: Stream | None = None) -> None:
        self._recorded = time.perf_counter()

    def elapsed_time(self, end_event: "Event") -> float:
        if not (self._is_timed and end_event._is_timed):
            raise ValueError("Both events must be created with argument 'enable_timing=True'.")
        if self._recorded is None or end_event._recorded is None:
            raise ValueError("Both events must be recorded before calculating elapsed time.")
        process.remark(process.TIMES_MEAN_NOTHING)
        return 1000 * (end_event._recorded - self._recorded)

    def wait(self, stream: Stream | None = None) -> None:
        pass

    def synchronize(self) -> None:
        pass

    def query(self) -> bool:
        return True


def current_id() -> int:
    return getattr(_thread, "stream", 0)


def set_current(stream_id: int, device_index: int = 0, device_type: int = _CUDA) -> None:
    if stream_id:
        process.remark("Work on streams ran in the order of its calls. A missing wait between streams is not found.")
    _thread.stream = stream_id


def install() -> None:
    for module in (torch.cuda, torch.cuda.streams):
        module.Stream, module.ExternalStream, module.Event = Stream, ExternalStream, Event
    torch._C._cuda_setStream = set_current
    torch._C._cuda_getCurrentStream = lambda device: (current_id(), 0, _CUDA)
    torch._C._cuda_getDefaultStream = lambda device: (0, 0, _CUDA)
    torch._C._cuda_getStreamFromExternal = lambda handle, device: (handle, 0, _CUDA)
    torch._C._cuda_getCurrentRawStream = lambda device: current_id()
    torch._C._accelerator_getStream = torch.cuda.current_stream
    torch._C._accelerator_setStream = torch.cuda.set_stream
