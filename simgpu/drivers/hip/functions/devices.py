"""Devices: their properties, peers, settings and contexts."""

import struct
from functools import cache
from typing import Any

from simgpu.drivers.hip.abi import TABLES, HipError
from simgpu.drivers.hip.allocations import release
from simgpu.drivers.hip.calls import Call, Int, Text, UInt, function
from simgpu.drivers.hip.memory import TOTAL_BYTES
from simgpu.drivers.hip.modules import Module
from simgpu.drivers.hip.streams import Device, Event
from simgpu.drivers.hip.work import raise_pending_error, refuse_during_capture, wait_for_device
from simgpu.frontends.amdgcn.allocation import NAMEABLE, SIMD_VGPR_GRANULES
from simgpu.machine.targets import Target

_SIZES = {"R0000": 792, "R0600": 1472}  # of hipDeviceProp_t
_ATTRIBUTES = (range(95), range(10000, 10024))  # those that no property gives are 0
_INT_MAX = 2**31 - 1
_PEER_ATTRIBUTES = 0, 1, 1, 0  # a link's rank; then whether it carries accesses, atomics and arrays
_SUPPORTED = (
    "canMapHostMemory", "canUseHostPointerForRegisteredMem", "concurrentKernels", "concurrentManagedAccess",
    "cooperativeLaunch", "deviceOverlap", "globalL1CacheSupported", "localL1CacheSupported", "hostRegisterSupported",
    "managedMemory", "memoryPoolsSupported", "streamPrioritiesSupported", "unifiedAddressing", "asyncEngineCount",
    "numberOfXccs",
)  # fmt: skip
# Time and caches are not modelled, but programs divide by these. Rates are in kHz.
_NOMINAL = {
    "clockRate": 10**6, "clockInstructionRate": 10**6, "memoryClockRate": 10**6, "wallClockRate": 10**5,
    "memoryBusWidth": 256, "l2CacheSize": 4 << 20,
}  # fmt: skip
_LIMITS = {0: 1024, 2: 8 << 20}  # the stack and the heap, as they are at first


@cache
def _properties(target: Target, device: int = 0) -> dict[str, Any]:
    major, minor, stepping = target.major, int(target.name[-2], 16), int(target.name[-1], 16)
    threads, registers = target.processor_waves * target.default_wave, 4 * 64 * SIMD_VGPR_GRANULES * target.vgpr_granule
    return dict.fromkeys(_SUPPORTED, 1) | _NOMINAL | {
        "name": f"simgpu {target.sku.name if target.sku else target.name}".encode(),
        "gcnArchName": target.name.encode(),
        "uuid": b"simgpu%010d" % device,
        "pciBusID": device,
        "totalGlobalMem": TOTAL_BYTES,
        "totalConstMem": _INT_MAX,
        "sharedMemPerBlock": target.lds_bytes,
        "sharedMemPerBlockOptin": target.lds_bytes,
        "sharedMemPerMultiprocessor": target.processor_lds_bytes,
        "maxSharedMemoryPerMultiProcessor": target.processor_lds_bytes,
        "regsPerBlock": registers,
        "regsPerMultiprocessor": registers,
        "maxAvailableVgprsPerThread": NAMEABLE["v"] * (1 + target.has("unified_registers")),
        "warpSize": target.default_wave,
        "maxThreadsPerBlock": target.max_threads,
        "maxThreadsDim": target.max_block,
        "maxGridSize": target.max_grid,
        "multiProcessorCount": target.processors,
        "physicalMultiProcessorCount": target.processors,
        "maxThreadsPerMultiProcessor": threads,
        "maxBlocksPerMultiProcessor": threads // target.max_threads,
        "major": major,
        "minor": minor,
        "gcnArch": 100 * major + 10 * minor + stepping,
        "arch": 0b0_1001_0111_1111_1111,  # all but funnel shifts, extended barriers, surfaces and dynamic parallelism
        "memPitch": _INT_MAX,
        "textureAlignment": 256,
        "texturePitchAlignment": 256,
    }  # fmt: skip


def _values(target: Target, device: int, name: str) -> tuple[Any, ...]:
    value = _properties(target, device)[name]
    return value if isinstance(value, tuple) else (value,)


@function("hipGetDeviceProperties", "hipGetDevicePropertiesR0000", "hipGetDevicePropertiesR0600")
def get_properties(call: Call, out: int, device: Device) -> None:
    layout = "R0600" if call.origin.function.endswith("R0600") else "R0000"
    properties = bytearray(_SIZES[layout])
    for name, field in TABLES["properties"].items():
        if layout in field:
            struct.pack_into(
                field["type"], properties, field[layout], *_values(call.context.target, device.number, name)
            )
    call.thread.write(out, bytes(properties))


@cache
def _attributes(target: Target, device: int) -> dict[int, int]:
    fields = {name: field["attribute"] for name, field in TABLES["properties"].items() if "attribute" in field}
    return {
        number: each
        for name, first in fields.items()
        for number, each in enumerate(_values(target, device, name), first)
    }


@function("hipDeviceGetAttribute")
def get_attribute(call: Call, out: int, attribute: Int, device: Device) -> None:
    if not any(attribute in each for each in _ATTRIBUTES):
        raise HipError("InvalidValue")
    call.thread.put("i", out, min(_attributes(call.context.target, device.number).get(attribute, 0), _INT_MAX))


@function("hipGetDeviceCount")
def get_device_count(call: Call, out: int) -> None:
    call.thread.put("i", out, len(call.devices))


@function("hipGetDevice", "hipCtxGetDevice", "hipChooseDevice", "hipChooseDeviceR0000", "hipChooseDeviceR0600")
def get_device(call: Call, out: int) -> None:
    """Any is as good a choice as another."""
    call.thread.put("i", out, call.state.device)


@function("hipDeviceGetByPCIBusId")
def get_by_bus(call: Call, out: int, bus: Text) -> None:
    if (found := next((each for each in call.devices if bus.lower().startswith(_bus(each))), None)) is None:
        raise HipError("InvalidValue")
    device_get(call, out, found)


def _bus(device: Device) -> str:
    return f"0000:{device.number:02x}:00"


@function("hipDeviceGet")
def device_get(call: Call, out: int, device: Device) -> None:
    call.thread.put("i", out, device.number)


@function("hipSetDevice")
def set_device(call: Call, device: Device) -> None:
    call.state.device = device.number


@function("hipDevicePrimaryCtxRelease", "hipDevicePrimaryCtxSetFlags", "hipDeviceGraphMemTrim")
def hint_for_device(call: Call, device: Device) -> None:
    pass


@function(
    "hipInit", "hipSetValidDevices", "hipProfilerStart", "hipProfilerStop", "hipCtxDestroy", "hipFuncSetCacheConfig",
    "hipFuncSetSharedMemConfig",
)  # fmt: skip
def hint(call: Call) -> None:
    """It changes nothing that a program can see."""


@function("hipDeviceGetName", "hipDeviceGetPCIBusId")
def get_name(call: Call, out: int, room: Int, device: Device) -> None:
    is_name = call.origin.function.endswith("Name")
    name = _properties(call.context.target)["name"] if is_name else f"{_bus(device)}.0".encode()
    if room <= 0:
        raise HipError("InvalidValue", "it is given no room")
    call.thread.write(out, name[: room - 1] + b"\0")


@function("hipDeviceGetUuid")
def get_uuid(call: Call, out: int, device: Device) -> None:
    call.thread.write(out, _properties(call.context.target, device.number)["uuid"])


@function("hipDeviceComputeCapability")
def compute_capability(call: Call, major: int, minor: int, device: Device) -> None:
    for out, name in ((major, "major"), (minor, "minor")):
        call.thread.put("i", out, _properties(call.context.target)[name])


@function("hipDeviceTotalMem")
def total_memory(call: Call, out: int, device: Device) -> None:
    call.thread.put("N", out, TOTAL_BYTES)


@function("hipDeviceCanAccessPeer")
def can_access_peer(call: Call, out: int, device: Device, peer: Device) -> None:
    call.thread.put("i", out, device is not peer)


@function("hipDeviceEnablePeerAccess")
def enable_peer_access(call: Call, peer: Device, flags: UInt) -> None:
    if flags or peer is call.device:
        raise HipError("InvalidValue" if flags else "InvalidDevice")
    if peer.number in call.device.peers:
        raise HipError("PeerAccessAlreadyEnabled")
    call.device.peers.add(peer.number)


@function("hipDeviceDisablePeerAccess")
def disable_peer_access(call: Call, peer: Device) -> None:
    if peer.number not in call.device.peers:
        raise HipError("InvalidDevice" if peer is call.device else "PeerAccessNotEnabled")
    call.device.peers.remove(peer.number)


@function("hipDeviceGetP2PAttribute")
def get_peer_attribute(call: Call, out: int, attribute: Int, device: Device, peer: Device) -> None:
    if device is peer or not 0 <= attribute < len(_PEER_ATTRIBUTES):
        raise HipError("InvalidDevice" if device is peer else "InvalidValue")
    call.thread.put("i", out, _PEER_ATTRIBUTES[attribute])


def _setting(setters: tuple[str, ...], getters: tuple[str, ...], default: int) -> None:
    @function(*setters)
    def change(call: Call, value: UInt) -> None:
        call.context.settings[setters] = value

    @function(*getters)
    def read(call: Call, out: int) -> None:
        call.thread.put("I", out, call.context.settings.get(setters, default))


_setting(("hipSetDeviceFlags",), ("hipGetDeviceFlags", "hipCtxGetFlags"), 0)
_setting(("hipDeviceSetCacheConfig",), ("hipDeviceGetCacheConfig",), 0)
_setting(("hipDeviceSetSharedMemConfig",), ("hipDeviceGetSharedMemConfig",), 1)


@function("hipDeviceSetLimit")
def set_limit(call: Call, limit: Int, value: int) -> None:
    if limit not in _LIMITS:
        raise HipError("UnsupportedLimit")
    call.context.settings["limit", limit] = value


@function("hipDeviceGetLimit")
def get_limit(call: Call, out: int, limit: Int) -> None:
    if limit not in _LIMITS:
        raise HipError("UnsupportedLimit")
    call.thread.put("N", out, call.context.settings.get(("limit", limit), _LIMITS[limit]))


@function("hipDevicePrimaryCtxRetain")
def retain_context(call: Call, out: int, device: Device) -> None:
    """A device is its own context."""
    call.give(out, device)


@function("hipCtxCreate")
def create_context(call: Call, out: int, flags: UInt, device: Device) -> None:
    call.give(out, device)
    push_context(call, call.context.handles.of(device))


@function("hipDevicePrimaryCtxGetState")
def get_context_state(call: Call, device: Device, flags: int, is_active: int) -> None:
    call.thread.put("I", flags, 0)
    call.thread.put("i", is_active, 1)


@function("hipCtxGetCurrent")
def get_context(call: Call, out: int) -> None:
    call.give(out, call.device)


@function("hipCtxSetCurrent")
def set_context(call: Call, handle: int) -> None:
    del call.state.contexts[-1:]
    if handle:
        push_context(call, handle)


@function("hipCtxPushCurrent")
def push_context(call: Call, handle: int) -> None:
    call.state.device = call.context.handles.find(handle, Device).number
    call.state.contexts.append(call.state.device)


@function("hipCtxPopCurrent")
def pop_context(call: Call, out: int) -> None:
    if not (contexts := call.state.contexts):
        raise HipError("InvalidContext")
    popped = call.devices[contexts.pop()]
    call.state.device = contexts[-1] if contexts else call.state.device
    if out:
        call.give(out, popped)


@function("hipDeviceSynchronize", "hipCtxSynchronize", uses_device=True)
def synchronize(call: Call) -> None:
    refuse_during_capture(call)
    wait_for_device(call, call.state.device)
    raise_pending_error(call)


@function("hipDeviceReset")
def reset_current(call: Call) -> None:
    reset(call, call.device)


@function("hipDevicePrimaryCtxReset")
def reset(call: Call, device: Device) -> None:
    context, number = call.context, device.number
    wait_for_device(call, number)
    for block in context.memory.allocated():
        if block.device == number:
            release(call, block, call.origin)
    for module in context.handles.all(Module):
        if module.device == number:
            context.unload(module)
    context.registrations.reset(call.thread, number)
    streams = [each for each in context.streams if each.timeline.device == number]
    context.handles.drop(*streams, *(each for each in context.handles.all(Event) if each.device == number))
    context.streams = {each: None for each in context.streams if each not in streams}
    context.captures = [each for each in context.captures if each.origin not in streams]
    device.peers.clear()
    context.sticky_error = context.pending_error = call.state.last_error = 0
