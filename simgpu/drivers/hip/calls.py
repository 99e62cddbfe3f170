"""How a function of HIP's is declared, and how its arguments are taken from a call.

A function's parameters are HIP's, and their annotations say how each is passed. A plain `int` is a pointer or a size.
It returns nothing if it succeeds, and raises `HipError` if it does not.
"""

from __future__ import annotations

import struct
from collections.abc import Callable
from functools import cache
from typing import Annotated, Any, NamedTuple, TypeAlias, TypeVar, get_args, get_type_hints

from simgpu.drivers.hip.abi import ERRORS, HipError
from simgpu.drivers.hip.connection import Connection, Request
from simgpu.drivers.hip.context import Context, ThreadState
from simgpu.drivers.hip.memory import Origin
from simgpu.drivers.hip.modules import Function
from simgpu.drivers.hip.streams import Device, Graph, Node, Stream
from simgpu.errors import InputError, InternalError, owning_bugs

Handler = TypeVar("Handler", bound=Callable[..., Any])

PER_THREAD = "_spt"  # ends the name of a function whose null stream is the thread's own
_VISIBLE_DEVICES = b"HIP_VISIBLE_DEVICES"
_LEGACY_STREAM, _PER_THREAD_STREAM = 1, 2


class Call:
    def __init__(self, context: Context, thread: Connection, state: ThreadState, name: str, request: Request) -> None:
        self.context, self.thread, self.state = context, thread, state
        self.origin = Origin(name, request.returns)
        self._registers, self._stack = request.registers, request.stack

    def apply(self, function: Callable[..., Any]) -> Any:
        """Calls it with this call, and as many of the remaining arguments as it takes."""
        return function(self, *[take(self) for take in _takers(function)])

    def words(self, count: int) -> list[int]:
        """An argument of up to two words goes in registers, if there are enough left for all of it."""
        if count <= min(len(self._registers), 2):
            taken, self._registers = self._registers[:count], self._registers[count:]
            return taken
        self._stack += 8 * count
        return list(self.thread.get(f"{count}Q", self._stack - 8 * count))

    def word(self) -> int:
        return self.words(1)[0]

    @property
    def devices(self) -> list[Device]:
        """As many as the program's environment lists when it first asks, or else one."""
        if not self.context.devices:
            with self.thread.lent(_VISIBLE_DEVICES + b"\0") as name:
                listed = self.thread.text(value) if (value := self.thread.call("getenv", name)) else ""
            self.context.devices = list(map(Device, range(len({*listed.split(",")} - {""}) or 1)))
        return self.context.devices

    @property
    def device(self) -> Device:
        """The thread's current one."""
        return self.devices[self.state.device]

    def numbered_device(self, number: int) -> Device:
        if not 0 <= number < len(self.devices):
            raise HipError("InvalidDevice")
        return self.devices[number]

    def function(self, value: int) -> Function:
        return self.context.function(self.thread, value, self.state.device)

    def stream(self, handle: int) -> Stream:
        if handle == _PER_THREAD_STREAM or (not handle and self.origin.function.endswith(PER_THREAD)):
            if self.state.streams.get(self.state.device) not in self.context.streams:
                self.state.streams[self.state.device] = self.context.new_stream(self.device)
            return self.state.streams[self.state.device]
        return self.device.null if handle <= _LEGACY_STREAM else self.context.handles.find(handle, Stream)

    def nodes(self, graph: Graph, address: int, count: int) -> list[Node]:
        """From an array of their handles."""
        nodes = [self.context.handles.find(each, Node) for each in self.thread.get(f"{count}P", address)]
        if any(node.graph is not graph for node in nodes):
            raise HipError("InvalidValue", "it is given a node of another graph")
        return nodes

    def handles_of(self, nodes: list[Node]) -> bytes:
        return struct.pack(f"{len(nodes)}P", *map(self.context.handles.of, nodes))

    def give(self, address: int, thing: object) -> None:
        """Stores its handle there."""
        self.thread.put("P", address, self.context.handles.of(thing))


def _dim3(call: Call) -> tuple[int, int, int]:
    xy, z = call.words(2)
    return xy % 2**32, xy >> 32, z % 2**32


def _signed(call: Call) -> int:
    return (call.word() + 2**31) % 2**32 - 2**31


Int: TypeAlias = Annotated[int, _signed]
UInt: TypeAlias = Annotated[int, lambda call: call.word() % 2**32]
Dim3: TypeAlias = Annotated[tuple[int, int, int], _dim3]
Text: TypeAlias = Annotated[str, lambda call: call.thread.text(call.word())]
Extent: TypeAlias = Annotated[list[int], lambda call: call.words(3)]
PitchedPointer: TypeAlias = Annotated[list[int], lambda call: call.words(4)]


@cache
def _takers(function: Callable[..., Any]) -> list[Callable[[Call], Any]]:
    hints = get_type_hints(function, include_extras=True)
    return [_taker(hint) for name, hint in hints.items() if name not in ("call", "return")]


def _taker(hint: Any) -> Callable[[Call], Any]:
    if hint is int:
        return Call.word
    if hint is Stream:
        return lambda call: call.stream(call.word())
    if hint is Device:
        return lambda call: call.numbered_device(_signed(call))
    if hint is Function:
        return lambda call: call.function(call.word())
    return get_args(hint)[1] if get_args(hint) else lambda call: call.context.handles.find(call.word(), hint)


class Declared(NamedTuple):
    handler: Callable[..., Any]
    uses_device: bool  # so it fails once a kernel has faulted


FUNCTIONS: dict[str, Declared] = {}


def function(*names: str, uses_device: bool = False) -> Callable[[Handler], Handler]:
    """It serves a name that ends in `PER_THREAD` too."""

    def declare(handler: Handler) -> Handler:
        FUNCTIONS.update(dict.fromkeys(names, Declared(handler, uses_device)))
        return handler

    return declare


def attempt(call: Call, origin: Origin, act: Callable[[Call], int | None]) -> tuple[int | None, int]:
    """Gives its result, and HIP's code for what went wrong, which it reports. The program may then have its turn."""
    context = call.context
    context.origin = origin
    try:
        with owning_bugs():
            try:
                return act(call), 0
            finally:
                context.guards.settle(call.thread)
    except HipError as error:
        if error.cause:
            context.report(origin, error)
        return None, error.code
    except MemoryError:
        return None, ERRORS["OutOfMemory"]
    except (InputError, InternalError) as error:
        context.origin = origin
        context.launcher.refuse(error)
        return None, ERRORS["NotSupported" if isinstance(error, InputError) else "Unknown"]
