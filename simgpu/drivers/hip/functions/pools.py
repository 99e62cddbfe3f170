"""Pools, and allocating in a stream's order."""

from simgpu.drivers.hip.abi import HipError
from simgpu.drivers.hip.allocations import Allocate, Free
from simgpu.drivers.hip.calls import Call, Int, function
from simgpu.drivers.hip.memory import Pool
from simgpu.drivers.hip.streams import Device, Stream
from simgpu.drivers.hip.work import submit

_POOL_FLAGS, _RELEASE_THRESHOLD = (1, 2, 3), 4  # of a pool's attributes; the others are sizes, up to 8
_READ_AND_WRITE = 3


def described(call: Call, properties: int) -> Pool:
    """By a hipMemPoolProps."""
    return Pool(call.numbered_device(*call.thread.get("12xi", properties)).number)


@function("hipDeviceGetDefaultMemPool", "hipDeviceGetMemPool")
def get_pool(call: Call, out: int, device: Device) -> None:
    call.give(out, device.default_pool if "Default" in call.origin.function else device.pool)


@function("hipDeviceSetMemPool")
def set_pool(call: Call, device: Device, pool: Pool) -> None:
    if pool.device != device.number:
        raise HipError("InvalidDevice", f"the pool is one of device {pool.device}")
    device.pool = pool


@function("hipMemPoolCreate")
def create_pool(call: Call, out: int, properties: int) -> None:
    call.give(out, described(call, properties))


@function("hipMemPoolDestroy")
def destroy_pool(call: Call, pool: Pool) -> None:
    device = call.devices[pool.device]
    if pool is device.default_pool:
        raise HipError("InvalidValue", "the default pool cannot be destroyed")
    if pool is device.pool:
        device.pool = device.default_pool
    call.context.handles.drop(pool)


@function("hipMemPoolTrimTo")
def trim(call: Call, pool: Pool) -> None:
    pass


@function("hipMemPoolSetAccess")
def set_access(call: Call, pool: Pool, descriptions: int, count: int) -> None:
    for index in range(count):
        device, access = call.thread.get("4xii", descriptions + 12 * index)
        (pool.peers.add if access else pool.peers.discard)(call.numbered_device(device).number)


@function("hipMemPoolGetAccess")
def get_access(call: Call, out: int, pool: Pool, location: int) -> None:
    (device,) = call.thread.get("4xi", location)
    call.thread.put("i", out, _READ_AND_WRITE * (device in {pool.device, *pool.peers}))


@function("hipMemPoolSetAttribute")
def set_pool_attribute(call: Call, pool: Pool, attribute: Int, value: int) -> None:
    if attribute > _RELEASE_THRESHOLD:
        pool.peak = pool.used
    else:
        (pool.attributes[attribute],) = call.thread.get("i" if attribute in _POOL_FLAGS else "Q", value)


@function("hipMemPoolGetAttribute")
def get_pool_attribute(call: Call, pool: Pool, attribute: Int, out: int) -> None:
    sizes = {5: pool.used, 6: pool.peak, 7: pool.used, 8: pool.peak}
    call.thread.put(
        "i" if attribute in _POOL_FLAGS else "Q",
        out,
        (pool.attributes | sizes).get(attribute, attribute in _POOL_FLAGS),
    )


@function("hipMallocFromPoolAsync", uses_device=True)
def malloc_from_pool(call: Call, out: int, size: int, pool: Pool, stream: Stream) -> None:
    call.thread.put("P", out, address := call.context.memory.reserve(size, pool.device) if size else 0)
    if size:
        submit(call, stream, Allocate(call.origin, address, size, pool))


@function("hipMallocAsync", uses_device=True)
def malloc_async(call: Call, out: int, size: int, stream: Stream) -> None:
    malloc_from_pool(call, out, size, call.devices[stream.timeline.device].pool, stream)


@function("hipFreeAsync", uses_device=True)
def free_async(call: Call, address: int, stream: Stream) -> None:
    if address:
        submit(call, stream, Free(call.origin, address))
