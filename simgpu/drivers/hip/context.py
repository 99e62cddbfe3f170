"""All that HIP's runtime holds for one process."""

from __future__ import annotations

import re
from dataclasses import dataclass, field
from itertools import count
from typing import Any, TypeVar

from simgpu.drivers.hip import callers
from simgpu.drivers.hip.abi import HipError
from simgpu.drivers.hip.connection import Connection
from simgpu.drivers.hip.guards import Guards, Race
from simgpu.drivers.hip.memory import Block, Kind, Memory, Origin
from simgpu.drivers.hip.modules import Function, Module
from simgpu.drivers.hip.ordering import Ordering, Timeline
from simgpu.drivers.hip.protection import Fault
from simgpu.drivers.hip.queues import Queues
from simgpu.drivers.hip.registrations import Registrations
from simgpu.drivers.hip.streams import Capture, Device, Stream
from simgpu.drivers.launcher import Launcher, Loaded
from simgpu.drivers.options import Options
from simgpu.errors import Finding
from simgpu.machine.targets import find_target
from simgpu.positions import Frames, source_of
from simgpu.program.heap import Allocation

Object = TypeVar("Object")

HOST = "host"  # stands for the function, in a finding of the host's own load or store
_FIRST_HANDLE = 1 << 46  # so that none is the address of a kernel's stub, or of an allocation


class Handles:
    def __init__(self) -> None:
        self._objects: dict[int, Any] = {}
        self._handles: dict[Any, int] = {}
        self._unused = count(_FIRST_HANDLE, 16)

    def of(self, thing: object) -> int:
        if thing not in self._handles:
            self._handles[thing] = handle = next(self._unused)
            self._objects[handle] = thing
        return self._handles[thing]

    def find(self, handle: int, kind: type[Object]) -> Object:
        if type(thing := self._objects.get(handle)) is not kind:
            cause = f"{handle:#x} is no {kind.__name__.lower()}: it was never made, or it has been destroyed"
            raise HipError("InvalidHandle", cause)
        return thing

    def drop(self, *things: object) -> None:
        for thing in things:
            self._objects.pop(self._handles.pop(thing, 0), None)

    def all(self, *kinds: type) -> list[Any]:
        return [thing for thing in self._handles if isinstance(thing, kinds)]


@dataclass
class ThreadState:
    """What HIP keeps for each thread."""

    last_error: int = 0
    device: int = 0
    streams: dict[int, Stream] = field(default_factory=dict)  # hipStreamPerThread, by device
    is_worker: bool = False  # it runs callbacks
    retried: Fault | None = None
    capture_mode: int = 0
    contexts: list[int] = field(default_factory=list)  # their devices
    configurations: list[tuple[Any, bytearray]] = field(default_factory=list)  # of hipConfigureCall, with arguments


class Context:
    def __init__(self, options: Options, process: int, lineage: int) -> None:
        """`lineage` is shared by a process and the children that it forks."""
        self.options, self.process, self.target = options, process, find_target(options.target)
        self.origin = Origin("", ())  # the call that is being answered
        self.launcher = Launcher(options, process, lambda: source_of(self.frames(self.origin)))
        self.version = 0  # the major one of HIP that the program was built for
        self.memory, self.ordering, self.handles = Memory(), Ordering(), Handles()
        self.registrations = Registrations(options.folder, lineage, self.target, self.memory)
        self.kernels: dict[Function, Loaded] = {}
        self.queues, self.guards = Queues(), Guards(self.report_touch)
        self.devices: list[Device] = []  # once the program has asked for one
        self.streams: dict[Stream, None] = {}  # but for the null streams
        self.captures: list[Capture] = []
        self.settings: dict[Any, int] = {}  # that the program can read back, and that change nothing
        self.sticky_error = 0  # the device is unusable until it is reset
        self.pending_error = 0  # what the next wait gives
        self.launches = 0
        self._stream_numbers = count(1)

    def new_stream(self, device: Device, flags: int = 0, priority: int = 0) -> Stream:
        timeline = Timeline(
            f"stream {next(self._stream_numbers)}", device.number, None if flags else device.null.timeline
        )
        self.streams[stream := Stream(timeline, flags, priority)] = None
        return stream

    def is_null(self, stream: Stream) -> bool:
        return stream is self.devices[stream.timeline.device].null

    def may_reach(self, device: int, block: Allocation) -> bool:
        """Of a kernel. A copy may go between any two devices."""
        if not isinstance(block, Block) or block.device == device or block.kind is not Kind.DEVICE:
            return True
        return device in block.pool.peers if block.pool else block.device in self.devices[device].peers

    def function(self, thread: Connection, value: int, device: int) -> Function:
        """By its handle, or by the address of its stub in the host's code."""
        if value in self.registrations.functions:
            return self.registrations.function(thread, value, device)
        try:
            return self.handles.find(value, Function)
        except HipError:
            raise HipError("InvalidDeviceFunction", f"{value:#x} is no kernel that is loaded") from None

    def unload(self, module: Module) -> None:
        module.unload()
        self.handles.drop(module, *module.functions.values())
        for function in module.functions.values():
            self.kernels.pop(function, None)

    def report(self, origin: Origin, error: HipError) -> bool:
        """False if a rule waives it."""
        advice = "; ".join(filter(None, [*self.histories(error.cause), error.advice]))
        finding = Finding(error.kind, 0, f"{origin.function}: {error.cause}", advice=advice, frames=self.frames(origin))
        self.origin = origin
        return self.launcher.report(finding, origin.function)

    def accuse(self, origin: Origin, error: HipError) -> None:
        """Of a fault that a GPU lets pass. So the call succeeds if a rule waives it."""
        if self.report(origin, error):
            raise HipError.numbered(error.code)

    def report_touch(self, race: Race, returns: tuple[int, ...] | None = None) -> None:
        """Of the host's own load or store. One whose place is not known gets that of the call that finds it."""
        call, conflict = self.origin, race.conflict
        origin = Origin(HOST, call.returns if returns is None else returns)
        cause = conflict.wording(self.memory.name_of(conflict.address), "itself")
        if race.is_certain:
            self.report(origin, HipError("LaunchFailure", cause, "race", "wait for that, as with hipStreamSynchronize"))
        else:
            self.launcher.remark(f"{self.named(origin)}: {cause}. That is right only if it polls the kernel's atomics.")
        self.origin = call

    def frames(self, origin: Origin) -> Frames:
        return callers.frames_of(self.process, origin.returns)

    def named(self, origin: Origin) -> str:
        """Such as "hipMalloc at saxpy.hip:21"."""
        source = source_of(self.frames(origin))
        return f"{origin.function} at {source}" if source else origin.function

    def history(self, block: Block) -> str:
        made = f" from {self.named(block.made_by)}" if block.made_by else ""
        freed = f", freed by {self.named(block.freed_by)}" if block.freed_by else ""
        return f"{block.name} is {block.size:,} bytes{made}{freed}"

    def histories(self, text: str) -> list[str]:
        """Of the allocations that a message names."""
        names = set(re.findall(r"\ballocation\d+", text))
        return [
            self.history(each) for each in self.memory.remembered() if each.name in names and isinstance(each, Block)
        ]
