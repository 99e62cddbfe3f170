"""Allocating, freeing and asking about memory."""

from simgpu.drivers.hip.abi import HipError
from simgpu.drivers.hip.allocations import allocate_on_device, block_to_free, map_in_program, release
from simgpu.drivers.hip.calls import Call, Extent, Int, UInt, function
from simgpu.drivers.hip.memory import TOTAL_BYTES, Block, Kind
from simgpu.drivers.hip.streams import Stream
from simgpu.drivers.hip.work import Work, refuse_during_capture, submit, wait_for_device
from simgpu.errors import InputError

_PITCH = 256
_NO_DEVICE = -2


def _allocate(call: Call, out: int, size: int, kind: Kind, flags: int = 0) -> None:
    refuse_during_capture(call)
    memory, device = call.context.memory, call.state.device
    if not out:
        raise HipError("InvalidValue", "it is given a null pointer")
    address = 0
    try:
        if size and kind is Kind.DEVICE:
            address = allocate_on_device(call, memory.reserve(size, device), size, call.origin, device).address
        elif size:
            memory.allocate(address := map_in_program(call, size), size, kind, call.origin, device).flags = flags
    finally:
        call.thread.put("P", out, address)


@function("hipMalloc", "hipExtMallocWithFlags", uses_device=True)
def malloc(call: Call, out: int, size: int) -> None:
    _allocate(call, out, size, Kind.DEVICE)


@function("hipMallocPitch", "hipMemAllocPitch", uses_device=True)
def malloc_pitch(call: Call, out: int, pitch: int, width: int, height: int) -> None:
    _allocate(call, out, (width + -width % _PITCH) * height, Kind.DEVICE)
    call.thread.put("N", pitch, (width + -width % _PITCH) % 2**64)


@function("hipMalloc3D", uses_device=True)
def malloc_3d(call: Call, out: int, extent: Extent) -> None:
    width, height, depth = extent
    malloc_pitch(call, out, out + 8, width, height * depth)
    call.thread.put("2N", out + 16, width, height)


@function("hipHostMalloc", "hipHostAlloc", uses_device=True)
def host_malloc(call: Call, out: int, size: int, flags: UInt) -> None:
    _allocate(call, out, size, Kind.PINNED, flags)


@function("hipMallocHost", "hipMemAllocHost", uses_device=True)
def malloc_host(call: Call, out: int, size: int) -> None:
    _allocate(call, out, size, Kind.PINNED)


@function("hipMallocManaged", uses_device=True)
def malloc_managed(call: Call, out: int, size: int, flags: UInt) -> None:
    _allocate(call, out, size, Kind.MANAGED, flags)


@function("hipFree", "hipHostFree", "hipFreeHost", uses_device=True)
def free(call: Call, address: int) -> None:
    if address:
        refuse_during_capture(call)
        block = call.context.memory.block_at(address)
        wait_for_device(call, block.device if block and not block.kind.is_the_hosts else None)
        release(call, block_to_free(call, address), call.origin)


@function("hipHostRegister", uses_device=True)
def register(call: Call, address: int, size: int, flags: UInt) -> None:
    if not size:
        raise HipError("InvalidValue", "it is given no bytes")
    if call.context.memory.overlapping(address, address + size):
        raise HipError("HostMemoryAlreadyRegistered")
    for end in (address, address + size - 1):
        call.thread.read(end, 1)
    call.context.memory.allocate(address, size, Kind.REGISTERED, call.origin, call.state.device).flags = flags


@function("hipHostUnregister", uses_device=True)
def unregister(call: Call, address: int) -> None:
    block = call.context.memory.block_at(address)
    if not block or block.kind is not Kind.REGISTERED:
        raise HipError("HostMemoryNotRegistered", f"{address:#x} is not registered")
    wait_for_device(call, None)
    call.context.guards.forget(call.thread, block)
    call.context.memory.history.before_free(block.address)
    call.context.memory.remove(block)


def _live(call: Call, address: int) -> Block | None:
    block = call.context.memory.block_at(address)
    return block if block and block.holds(address) and not block.is_freed else None


def _known(call: Call, address: int, error: str = "InvalidValue") -> Block:
    """Programs ask in order to find out, so a no is no fault."""
    if (block := _live(call, address)) is None:
        raise HipError(error)
    return block


@function("hipHostGetDevicePointer")
def get_device_pointer(call: Call, out: int, address: int) -> None:
    _known(call, address)
    call.thread.put("P", out, address)


@function("hipHostGetFlags")
def get_flags(call: Call, out: int, address: int) -> None:
    call.thread.put("I", out, _known(call, address).flags)


@function("hipMemGetInfo")
def get_info(call: Call, free: int, total: int) -> None:
    for out, size in ((free, max(TOTAL_BYTES - call.context.memory.used[call.state.device], 0)), (total, TOTAL_BYTES)):
        if out:
            call.thread.put("N", out, size)


@function("hipMemPtrGetInfo")
def get_size(call: Call, address: int, out: int) -> None:
    call.thread.put("N", out, _known(call, address).size)


@function("hipMemGetAddressRange")
def get_address_range(call: Call, start: int, size: int, address: int) -> None:
    block = _known(call, address, "NotFound")
    for out, value in ((start, block.address), (size, block.size)):
        if out:
            call.thread.put("N", out, value)


def _memory_type(call: Call, block: Block) -> int:
    if call.context.version < 6:
        return int(not block.kind.is_the_hosts)
    return 3 if block.kind is Kind.MANAGED else 1 if block.kind.is_the_hosts else 2


@function("hipPointerGetAttributes")
def get_pointer_attributes(call: Call, out: int, address: int) -> None:
    fields = 0, _NO_DEVICE, 0, 0, 0, 0
    if block := _live(call, address) if address and call.context.version >= 6 else _known(call, address):
        in_host, is_managed = address * block.kind.is_the_hosts, block.kind is Kind.MANAGED
        fields = _memory_type(call, block), block.device, address, in_host, is_managed, block.flags
    call.thread.put("iiPPiI", out, *fields)


@function("hipPointerGetAttribute")
def get_pointer_attribute(call: Call, out: int, attribute: Int, address: int) -> None:
    block = _known(call, address)
    answers = {
        2: ("I", _memory_type(call, block)),
        3: ("P", address),
        4: ("P", address * block.kind.is_the_hosts),
        8: ("?", block.kind is Kind.MANAGED),
        9: ("i", block.device),
        11: ("P", block.address),
        12: ("N", block.size),
        13: ("?", True),
    }
    if attribute not in answers:
        raise InputError(f"the attribute {attribute} of hipPointerGetAttribute is not modelled")
    layout, value = answers[attribute]
    call.thread.put(layout, out, value)


@function("hipMemAdvise", "hipMemAdvise_v2")
def advise(call: Call, address: int, size: int) -> None:
    """Where memory lies changes nothing but its speed."""
    if (block := _live(call, address)) and address + size > block.address + block.size:
        raise HipError(
            "InvalidValue", f"its range ends outside the {block.size} bytes of {block.name}", "out-of-bounds"
        )


@function("hipMemPrefetchAsync", uses_device=True)
def prefetch(call: Call, address: int, size: int, device: Int, stream: Stream) -> None:
    advise(call, address, size)
    submit(call, stream, Work())


@function("hipMemPrefetchAsync_v2", uses_device=True)
def prefetch_to(call: Call, address: int, size: int, location: int, flags: UInt, stream: Stream) -> None:
    prefetch(call, address, size, 0, stream)


@function("hipStreamAttachMemAsync", uses_device=True)
def attach(call: Call, stream: Stream, address: int, size: int) -> None:
    prefetch(call, address, size, 0, stream)
