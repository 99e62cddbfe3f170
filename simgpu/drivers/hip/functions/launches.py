"""The ways to launch a kernel."""

import re
import struct

from simgpu.drivers.hip.abi import EXPORTS, HipError
from simgpu.drivers.hip.calls import Call, Dim3, Int, UInt, function
from simgpu.drivers.hip.control import Record
from simgpu.drivers.hip.kernels import Configuration, KernelLaunch
from simgpu.drivers.hip.modules import Function
from simgpu.drivers.hip.streams import Event, Stream
from simgpu.drivers.hip.work import submit
from simgpu.errors import InputError

_BUFFER_POINTER, _BUFFER_SIZE = 1, 2  # keys in a launch's `extra`
_LAUNCH, _MODULE_LAUNCH = "P6IPNP", "P7IPP"  # hipLaunchParams and hipFunctionLaunchParams
_ATTRIBUTE, _COOPERATIVE = "i4xi60x", 2  # hipLaunchAttribute, and its one id that matters


def launch_of(
    call: Call, kernel: Function, configuration: Configuration, pointers: int, extra: int = 0
) -> KernelLaunch:
    """The arguments come as an array of pointers to their values, or all in one buffer."""
    thread, arguments = call.thread, kernel.arguments
    if pointers and extra:
        raise HipError("InvalidValue", "it is given both kernelParams and extra")
    if not arguments:
        values = []
    elif pointers:
        values = thread.read_each(pointers, [each.size for each in arguments])
    else:
        first, buffer, second, size = thread.get("4P", extra)
        if (first, second) != (_BUFFER_POINTER, _BUFFER_SIZE):
            raise HipError("InvalidValue", "its extra must give the buffer's pointer, and then its size")
        values = _unpacked(kernel, thread.read(buffer, min(*thread.get("N", size), _end(kernel))))
    return KernelLaunch(call.origin, kernel, configuration, values)


def _end(kernel: Function) -> int:
    return max((each.offset + each.size for each in kernel.arguments), default=0)


def _unpacked(kernel: Function, buffer: bytes) -> list[bytes]:
    if len(buffer) < _end(kernel):
        raise HipError("InvalidValue", f"{kernel.name} takes {_end(kernel)} bytes of arguments, not {len(buffer)}")
    return [buffer[each.offset : each.offset + each.size] for each in kernel.arguments]


@function("hipLaunchKernel", uses_device=True)
def launch(call: Call, kernel: Function, grid: Dim3, block: Dim3, pointers: int, lds: int, stream: Stream) -> None:
    submit(call, stream, launch_of(call, kernel, Configuration(grid, block, lds), pointers))


@function("hipLaunchCooperativeKernel", uses_device=True)
def launch_cooperative(
    call: Call, kernel: Function, grid: Dim3, block: Dim3, pointers: int, lds: UInt, stream: Stream
) -> None:
    submit(call, stream, launch_of(call, kernel, Configuration(grid, block, lds, True), pointers))


def _between(call: Call, stream: Stream, work: KernelLaunch, start: int, stop: int) -> None:
    """Of two events, each of which may be null."""
    before, after = ([Record(call.context.handles.find(each, Event))] if each else [] for each in (start, stop))
    for each in (*before, work, *after):
        submit(call, stream, each)


@function("hipExtLaunchKernel", uses_device=True)
def launch_timed(
    call: Call,
    kernel: Function,
    grid: Dim3,
    block: Dim3,
    pointers: int,
    lds: int,
    stream: Stream,
    start: int,
    stop: int,
) -> None:
    _between(call, stream, launch_of(call, kernel, Configuration(grid, block, lds), pointers), start, stop)


def _sizes(call: Call, x: UInt, y: UInt, z: UInt) -> tuple[int, int, int]:
    return x, y, z


@function("hipModuleLaunchKernel", "hipModuleLaunchCooperativeKernel", uses_device=True)
def launch_from_module(call: Call, kernel: Function) -> None:
    is_cooperative = "Cooperative" in call.origin.function
    configuration = Configuration(call.apply(_sizes), call.apply(_sizes), call.word() % 2**32, is_cooperative)
    stream, pointers, extra = call.stream(call.word()), call.word(), 0 if is_cooperative else call.word()
    submit(call, stream, launch_of(call, kernel, configuration, pointers, extra))


@function(
    *(name for name in EXPORTS if re.search("hip(Ext|Hcc)ModuleLaunchKernel", name)), uses_device=True
)  # C++'s too
def launch_by_threads(call: Call, kernel: Function) -> None:
    threads, block = call.apply(_sizes), call.apply(_sizes)
    block = tuple(map(min, threads, block))
    if any(all_ % max(each, 1) for all_, each in zip(threads, block)):
        raise InputError(f"a launch of {list(threads)} threads ends in partial blocks, which are not modelled")
    configuration = Configuration(tuple(all_ // max(each, 1) for all_, each in zip(threads, block)), block, call.word())
    stream, work = call.stream(call.word()), launch_of(call, kernel, configuration, call.word(), call.word())
    _between(call, stream, work, call.word(), call.word())


@function("hipLaunchKernelExC", "hipDrvLaunchKernelEx", uses_device=True)
def launch_configured(call: Call, configuration: int, kernel: Function, pointers: int, extra: int) -> None:
    is_driver = "Drv" in call.origin.function
    *sizes, lds, stream, attributes, count = call.thread.get("7IPPI" if is_driver else "6INPPI", configuration)
    listed = (call.thread.get(_ATTRIBUTE, attributes + 72 * each) for each in range(count))
    settled = Configuration(
        tuple(sizes[:3]), tuple(sizes[3:]), lds, any(id == _COOPERATIVE and on for id, on in listed)
    )
    submit(call, call.stream(stream), launch_of(call, kernel, settled, pointers, extra * is_driver))


@function(
    "hipLaunchCooperativeKernelMultiDevice", "hipModuleLaunchCooperativeKernelMultiDevice",
    "hipExtLaunchMultiKernelMultiDevice", uses_device=True,
)  # fmt: skip
def launch_on_each_device(call: Call, launches: int, devices: Int) -> None:
    is_cooperative = "Cooperative" in call.origin.function
    if not 0 < devices <= len(call.devices):
        raise HipError("InvalidValue", f"it is given {devices} launches, for {len(call.devices)} devices")
    if is_cooperative and devices > 1:
        raise InputError("a cooperative launch on several devices is not modelled")
    for device in range(devices):
        if "Module" in call.origin.function:
            kernel, *sizes, lds, stream, pointers = call.thread.get(_MODULE_LAUNCH, launches)
        else:
            kernel, *sizes, pointers, lds, stream = call.thread.get(
                _LAUNCH, launches + device * struct.calcsize(_LAUNCH)
            )
        configuration = Configuration(tuple(sizes[:3]), tuple(sizes[3:]), lds, is_cooperative)
        submit(call, call.stream(stream), launch_of(call, call.function(kernel), configuration, pointers))


@function("hipConfigureCall")
def configure_call(call: Call, grid: Dim3, block: Dim3, lds: int, stream: Stream) -> None:
    call.state.configurations.append(((Configuration(grid, block, lds), stream), bytearray()))


def _configured(call: Call) -> bytearray:
    if not call.state.configurations:
        raise HipError("MissingConfiguration", "no hipConfigureCall comes before it")
    return call.state.configurations[-1][1]


@function("hipSetupArgument")
def setup_argument(call: Call, value: int, size: int, offset: int) -> None:
    buffer = _configured(call)
    buffer += bytes(max(offset - len(buffer), 0))
    buffer[offset : offset + size] = call.thread.read(value, size)


@function("hipLaunchByPtr", uses_device=True)
def launch_by_pointer(call: Call, kernel: Function) -> None:
    _configured(call)
    (configuration, stream), buffer = call.state.configurations.pop()
    submit(call, stream, KernelLaunch(call.origin, kernel, configuration, _unpacked(kernel, bytes(buffer))))
