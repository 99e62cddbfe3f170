"""Copies and fills. Each is described once, for its call, its `Async` twin and its node of a graph."""

from collections.abc import Callable

from simgpu.drivers.hip.abi import HipError
from simgpu.drivers.hip.calls import Call, Extent, Handler, Int, PitchedPointer, UInt, function
from simgpu.drivers.hip.memory import ADDRESSES, Kind
from simgpu.drivers.hip.streams import Device, Stream
from simgpu.drivers.hip.transfers import Copy, Fill, Place, Shape, Signal
from simgpu.drivers.hip.work import submit, synchronize
from simgpu.errors import InputError

COPY_3D, FILL_NODE = "19Ni", "PINNIN"  # hipMemcpy3DParms and hipMemsetParams
DEFAULT_KIND = 4
_KINDS = (0, 1, 2, 3, DEFAULT_KIND, 1024)  # of hipMemcpyKind. The addresses decide, whichever is given


def transfer(*names: str) -> Callable[[Handler], Handler]:
    def declare(describe: Handler) -> Handler:
        @function(*names, uses_device=True)
        def at_once(call: Call) -> None:
            _transfer(call, call.apply(describe), call.stream(0), is_async=False)

        @function(*(f"{name}Async" for name in names), uses_device=True)
        def in_stream(call: Call) -> None:
            _transfer(call, call.apply(describe), call.stream(call.word()), is_async=True)

        return describe

    return declare


def _transfer(call: Call, work: Copy | Fill, stream: Stream, *, is_async: bool) -> None:
    """The host waits for pageable memory, and for a copy within the host. It never waits for one within a device."""
    places = (work.destination, work.source) if isinstance(work, Copy) else (work.destination,)
    blocks = [block for each in places if (block := call.context.memory.block_at(each.address))]
    devices = {block.device for block in blocks if not block.kind.is_the_hosts}
    if len(devices) > 1 and not is_async:
        for device in devices:
            synchronize(call, call.devices[device].null)
    submit(call, stream, work)
    is_pageable = len(blocks) + sum(_is_yet_to_come(call, each.address) for each in places) < len(places)
    is_within_host = sum(block.kind in (Kind.PINNED, Kind.REGISTERED) for block in blocks) == 2
    leaves_device = len(devices) > 1 or any(block.kind.is_the_hosts for block in blocks)
    waits = is_pageable or is_within_host or (leaves_device and not is_async)
    if waits and all(work.shape) and (not stream.capture or not is_async):
        synchronize(call, stream)


def _is_yet_to_come(call: Call, address: int) -> bool:
    """It may be that of an allocation that waits in a stream."""
    return address in ADDRESSES and not call.context.memory.block_at(address)


def _copy(call: Call, destination: Place, source: Place, shape: Shape, kind: int) -> Copy:
    if kind not in _KINDS:
        raise HipError("InvalidMemcpyDirection", f"{kind} is no hipMemcpyKind")
    return Copy(call.origin, destination, source, shape)


@transfer("hipMemcpy")
def copy(call: Call, destination: int, source: int, size: int, kind: Int) -> Copy:
    return _copy(call, Place(destination), Place(source), Shape(size), kind)


@function("hipMemcpyWithStream", uses_device=True)
def copy_with_stream(call: Call) -> None:
    _transfer(call, call.apply(copy), call.stream(call.word()), is_async=False)


@transfer("hipMemcpyHtoD", "hipMemcpyDtoH", "hipMemcpyDtoD")
def copy_directed(call: Call, destination: int, source: int, size: int) -> Copy:
    return Copy(call.origin, Place(destination), Place(source), Shape(size))


@transfer("hipMemcpyPeer")
def copy_peer(call: Call, destination: int, its_device: Device, source: int, device: Device, size: int) -> Copy:
    return copy_directed(call, destination, source, size)


def _within_variable(call: Call, symbol: int, size: int, offset: int) -> int:
    block = call.context.registrations.variable(call.thread, symbol, call.state.device)
    if offset + size > block.size:
        cause = f"it copies bytes {offset} to {offset + size - 1} of {block.name}, outside its {block.size} bytes"
        raise HipError("InvalidValue", cause, "out-of-bounds")
    return block.address + offset


@transfer("hipMemcpyToSymbol")
def copy_to_symbol(call: Call, symbol: int, source: int, size: int, offset: int, kind: Int) -> Copy:
    return copy(call, _within_variable(call, symbol, size, offset), source, size, kind)


@transfer("hipMemcpyFromSymbol")
def copy_from_symbol(call: Call, destination: int, symbol: int, size: int, offset: int, kind: Int) -> Copy:
    return copy(call, destination, _within_variable(call, symbol, size, offset), size, kind)


@transfer("hipMemcpy2D")
def copy_2d(
    call: Call, destination: int, its_pitch: int, source: int, pitch: int, width: int, height: int, kind: Int
) -> Copy:
    return _copy(call, Place(destination, its_pitch), Place(source, pitch), Shape(width, height), kind)


def _refuse_arrays(*arrays: int) -> None:
    if any(arrays):
        raise InputError("HIP's arrays, which are for textures, are not modelled")


def _place_3d(array: int, x: int, y: int, z: int, address: int, pitch: int, width: int, rows: int) -> Place:
    _refuse_arrays(array)
    return Place(address, pitch, rows).moved(x, y, z)


@transfer("hipMemcpy3D")
def copy_3d(call: Call, parameters: int) -> Copy:
    *sides, width, height, depth, kind = call.thread.get(COPY_3D, parameters)
    return _copy(call, _place_3d(*sides[8:]), _place_3d(*sides[:8]), Shape(width, height, depth), kind)


@transfer("hipMemcpy3DPeer")
def copy_3d_peer(call: Call, parameters: int) -> Copy:
    *sides, width, height, depth = call.thread.get("8N8x8N8x3N", parameters)
    return Copy(call.origin, _place_3d(*sides[8:]), _place_3d(*sides[:8]), Shape(width, height, depth))


def _driver_place(call: Call, type: int, host: int, device: int, array: int) -> int:
    is_old = call.context.version < 6
    _refuse_arrays(type == (2 if is_old else 10))
    return host if type == (0 if is_old else 1) else device or host


@transfer("hipMemcpyParam2D", "hipDrvMemcpy2DUnaligned")
def driver_copy_2d(call: Call, parameters: int) -> Copy:
    *sides, width, height = call.thread.get("2Ni4N" * 2 + "2N", parameters)
    destination, source = (
        Place(_driver_place(call, *memory), pitch).moved(x, y, 0) for x, y, *memory, pitch in (sides[7:], sides[:7])
    )
    return Copy(call.origin, destination, source, Shape(width, height))


@transfer("hipDrvMemcpy3D")
def driver_copy_3d(call: Call, parameters: int) -> Copy:
    size = "I" if call.context.version < 6 else "N"
    *sides, width, height, depth = call.thread.get(f"4{size}i3P2{size}" * 2 + f"3{size}", parameters)
    destination, source = (
        Place(_driver_place(call, *memory), pitch, rows).moved(x, y, z)
        for x, y, z, _, *memory, pitch, rows in (sides[10:], sides[:10])
    )
    return Copy(call.origin, destination, source, Shape(width, height, depth))


def _fills(element: int, *names: str) -> None:
    @transfer(f"hipMemsetD{8 * element}", *names)
    def fill(call: Call, destination: int, value: int, count: int) -> Fill:
        return Fill(call.origin, Place(destination), Shape(count * element), value, element)

    @transfer(f"hipMemsetD2D{8 * element}", *(f"{name}2D" for name in names))
    def fill_2d(call: Call, destination: int, pitch: int, value: int, width: int, height: int) -> Fill:
        return Fill(call.origin, Place(destination, pitch), Shape(width * element, height), value, element)


_fills(1, "hipMemset")
_fills(2)
_fills(4)


@transfer("hipMemset3D")
def fill_3d(call: Call, destination: PitchedPointer, value: int, extent: Extent) -> Fill:
    address, pitch, _, rows = destination
    return Fill(call.origin, Place(address, pitch, rows), Shape(*extent), value)


def fill_node(call: Call, parameters: int) -> Fill:
    if "Drv" in call.origin.function and call.context.version < 7:  # a HIP_MEMSET_NODE_PARAMS
        address, pitch, value, element, width, height = call.thread.get("PNIINN", parameters)
    else:
        address, element, height, pitch, value, width = call.thread.get(FILL_NODE, parameters)
    if element not in (1, 2, 4):
        raise HipError("InvalidValue", f"its elements must have 1, 2 or 4 bytes, not {element}")
    return Fill(call.origin, Place(address, pitch), Shape(width * element, height), value, element)


@function("hipStreamWriteValue32", "hipStreamWriteValue64", uses_device=True)
def write_value(call: Call, stream: Stream, address: int, value: int, flags: UInt) -> None:
    size = int(call.origin.function[-2:]) // 8
    submit(call, stream, Signal(call.origin, Place(address), Shape(size), value, size))
