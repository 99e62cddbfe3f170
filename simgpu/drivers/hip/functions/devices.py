"""The one device: its properties, its settings and its context."""

import struct
from functools import cache
from typing import Any

from simgpu.drivers.hip.abi import EXIT, TABLES, HipError
from simgpu.drivers.hip.calls import Call, Device, Int, UInt, function
from simgpu.drivers.hip.memory import TOTAL_BYTES, Block, Kind
from simgpu.drivers.hip.modules import Module
from simgpu.drivers.hip.streams import Event, Stream
from simgpu.drivers.hip.work import refuse_during_capture, release, wait_for
from simgpu.frontends.amdgcn.allocation import NAMEABLE, SIMD_VGPR_GRANULES
from simgpu.machine.targets import Target

_SIZES = {"R0000": 792, "R0600": 1472}  # of hipDeviceProp_t
_ATTRIBUTES = (range(95), range(10000, 10024))  # those that no property gives are 0
_INT_MAX = 2**31 - 1
_CONTEXT = 0xC0  # its handle
_PCI_BUS = b"0000:00:00.0"
_LISTED_LEAKS = 10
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
def _properties(target: Target) -> dict[str, Any]:
    major, minor, stepping = target.major, int(target.name[-2], 16), int(target.name[-1], 16)
    threads, registers = target.processor_waves * target.default_wave, 4 * 64 * SIMD_VGPR_GRANULES * target.vgpr_granule
    return dict.fromkeys(_SUPPORTED, 1) | _NOMINAL | {
        "name": f"simgpu {target.sku.name if target.sku else target.name}".encode(),
        "gcnArchName": target.name.encode(),
        "uuid": b"simgpu".ljust(16, b"0"),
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


def _values(target: Target, name: str) -> tuple[Any, ...]:
    value = _properties(target)[name]
    return value if isinstance(value, tuple) else (value,)


@function("hipGetDeviceProperties", "hipGetDevicePropertiesR0000", "hipGetDevicePropertiesR0600")
def get_properties(call: Call, out: int, device: Device) -> None:
    layout = "R0600" if call.origin.function.endswith("R0600") else "R0000"
    properties = bytearray(_SIZES[layout])
    for name, field in TABLES["properties"].items():
        if layout in field:
            struct.pack_into(field["type"], properties, field[layout], *_values(call.context.target, name))
    call.thread.write(out, bytes(properties))


@cache
def _attributes(target: Target) -> dict[int, int]:
    fields = {name: field["attribute"] for name, field in TABLES["properties"].items() if "attribute" in field}
    return {number: each for name, first in fields.items() for number, each in enumerate(_values(target, name), first)}


@function("hipDeviceGetAttribute")
def get_attribute(call: Call, out: int, attribute: Int, device: Device) -> None:
    if not any(attribute in each for each in _ATTRIBUTES):
        raise HipError("InvalidValue")
    call.thread.put("i", out, min(_attributes(call.context.target).get(attribute, 0), _INT_MAX))


@function("hipGetDeviceCount")
def get_device_count(call: Call, out: int) -> None:
    call.thread.put("i", out, 1)


@function(
    "hipGetDevice", "hipCtxGetDevice", "hipChooseDevice", "hipChooseDeviceR0000", "hipChooseDeviceR0600",
    "hipDeviceGetByPCIBusId",
)  # fmt: skip
def get_device(call: Call, out: int) -> None:
    call.thread.put("i", out, 0)


@function("hipDeviceGet")
def device_get(call: Call, out: int, device: Device) -> None:
    call.thread.put("i", out, device)


@function("hipSetDevice", "hipDevicePrimaryCtxRelease", "hipDevicePrimaryCtxSetFlags", "hipDeviceGraphMemTrim")
def choose(call: Call, device: Device) -> None:
    pass


@function(
    "hipInit", "hipSetValidDevices", "hipProfilerStart", "hipProfilerStop", "hipCtxDestroy", "hipFuncSetCacheConfig",
    "hipFuncSetSharedMemConfig",
)  # fmt: skip
def hint(call: Call) -> None:
    """It changes nothing that a program can see."""


@function("hipDeviceGetName", "hipDeviceGetPCIBusId")
def get_name(call: Call, out: int, room: Int, device: Device) -> None:
    name = _properties(call.context.target)["name"] if call.origin.function.endswith("Name") else _PCI_BUS
    if room <= 0:
        raise HipError("InvalidValue", "it is given no room")
    call.thread.write(out, name[: room - 1] + b"\0")


@function("hipDeviceGetUuid")
def get_uuid(call: Call, out: int, device: Device) -> None:
    call.thread.write(out, _properties(call.context.target)["uuid"])


@function("hipDeviceComputeCapability")
def compute_capability(call: Call, major: int, minor: int, device: Device) -> None:
    for out, name in ((major, "major"), (minor, "minor")):
        call.thread.put("i", out, _properties(call.context.target)[name])


@function("hipDeviceTotalMem")
def total_memory(call: Call, out: int, device: Device) -> None:
    call.thread.put("N", out, TOTAL_BYTES)


@function("hipDeviceCanAccessPeer")
def can_access_peer(call: Call, out: int, device: Device, peer: Device) -> None:
    call.thread.put("i", out, 0)


@function("hipDeviceEnablePeerAccess", "hipDeviceDisablePeerAccess", "hipDeviceGetP2PAttribute")
def peer_access(call: Call) -> None:
    raise HipError("InvalidDevice")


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
    call.thread.put("P", out, _CONTEXT)


@function("hipCtxCreate")
def create_context(call: Call, out: int, flags: UInt, device: Device) -> None:
    call.thread.put("P", out, _CONTEXT)
    push_context(call, _CONTEXT)


@function("hipDevicePrimaryCtxGetState")
def get_context_state(call: Call, device: Device, flags: int, is_active: int) -> None:
    call.thread.put("I", flags, 0)
    call.thread.put("i", is_active, 1)


@function("hipCtxGetCurrent")
def get_context(call: Call, out: int) -> None:
    call.thread.put("P", out, _CONTEXT)


@function("hipCtxSetCurrent")
def set_context(call: Call, context: int) -> None:
    call.state.contexts[-1:] = filter(None, [context])


@function("hipCtxPushCurrent")
def push_context(call: Call, context: int) -> None:
    call.state.contexts.append(context)


@function("hipCtxPopCurrent")
def pop_context(call: Call, out: int) -> None:
    if not call.state.contexts:
        raise HipError("InvalidContext")
    context = call.state.contexts.pop()
    if out:
        call.thread.put("P", out, context)


@function("hipDeviceSynchronize", "hipCtxSynchronize", uses_device=True)
def synchronize(call: Call) -> None:
    refuse_during_capture(call)
    wait_for(call)


@function("hipDeviceReset", "hipDevicePrimaryCtxReset")
def reset(call: Call) -> None:
    context = call.context
    context.ordering.finish()
    for block in _allocated(call):
        release(call, block, call.origin)
    for module in {*context.handles.all(Module), *context.registrations.modules.values()}:
        context.unload(module)
    context.registrations.forget_code()
    context.handles.drop(*context.handles.all(Stream, Event))
    context.streams.clear()
    context.captures.clear()
    context.sticky_error = context.pending_error = call.state.last_error = 0


@function(EXIT)
def list_leaks(call: Call) -> None:
    """After a fault a program cannot free anything."""
    context, leaks = call.context, _allocated(call)
    if leaks and context.options.check and not context.sticky_error:
        for block in leaks[:_LISTED_LEAKS]:
            context.launcher.remark(f"leak: {context.history(block)}, and was never freed")
        if rest := leaks[_LISTED_LEAKS:]:
            context.launcher.remark(f"leak: and {len(rest):,} more, of {sum(each.size for each in rest):,} bytes")


def _allocated(call: Call) -> list[Block]:
    blocks = (each for each in call.context.memory if isinstance(each, Block))
    return [each for each in blocks if each.made_by and each.kind is not Kind.REGISTERED]
