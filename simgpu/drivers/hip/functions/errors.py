"""Errors, versions, and the library's own entry points."""

import re

from simgpu.drivers.hip.abi import ERROR_TEXTS, ERRORS, EXIT, FORWARDED, HipError
from simgpu.drivers.hip.calls import PER_THREAD, Call, Int, Text, function
from simgpu.drivers.hip.library import MAJOR_VERSIONS

_NAMES = {0: "hipSuccess"} | {code: f"hipError{name}" for name, code in ERRORS.items()}


def version_of(call: Call) -> int:
    """It follows from the name by which the program loaded the library."""
    thread = call.thread
    with thread.lent(bytes(32)) as info:
        thread.call("dladdr", thread.stub(EXIT), info)
        number = thread.text(*thread.get("P", info)).rpartition(".")[2]
    return int(number) if number.isdigit() else MAJOR_VERSIONS[-1]


@function("hipDriverGetVersion", "hipRuntimeGetVersion")
def get_version(call: Call, out: int) -> None:
    call.thread.put("i", out, call.context.version * 10**7)


@function("hipPeekAtLastError")
def peek_at_last_error(call: Call) -> int:
    return call.context.sticky_error or call.state.last_error


@function("hipGetLastError", "hipExtGetLastError")
def get_last_error(call: Call) -> int:
    error, call.state.last_error = peek_at_last_error(call), 0
    return error


def _lasting(call: Call, text: str) -> int:
    settings = call.context.settings
    if text not in settings:
        settings[text] = call.thread.stored(text.encode() + b"\0")
    return settings[text]


@function("hipGetErrorName")
def get_error_name(call: Call, code: Int) -> int:
    return _lasting(call, _NAMES.get(code, "hipErrorUnknown"))


@function("hipGetErrorString")
def get_error_string(call: Call, code: Int) -> int:
    name = _NAMES.get(code, "hipErrorUnknown").removeprefix("hipError")
    return _lasting(call, ERROR_TEXTS.get(name) or re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name).lower())


@function("hipDrvGetErrorName", "hipDrvGetErrorString")
def get_driver_error(call: Call, code: Int, out: int) -> None:
    if code not in _NAMES:
        raise HipError("InvalidValue")
    call.thread.put(
        "P", out, (get_error_name if call.origin.function.endswith("Name") else get_error_string)(call, code)
    )


@function("hipGetProcAddress")
def get_proc_address(call: Call, name: Text, out: int, version: Int, flags: int, status: int) -> None:
    if name in ("hipGetDeviceProperties", "hipChooseDevice") and version >= 600:
        name += "R0600"
    if (flags == 2 or call.origin.function.endswith(PER_THREAD)) and name + PER_THREAD in FORWARDED:
        name += PER_THREAD
    is_found = name in FORWARDED
    call.thread.put("P", out, call.thread.stub(name) if is_found else 0)
    if status:
        call.thread.put("i", status, not is_found)
    if not is_found:
        raise HipError("InvalidValue")


@function("hipGetDriverEntryPoint")
def get_driver_entry_point(call: Call, name: Text, out: int, flags: int, status: int) -> None:
    get_proc_address(call, name, out, 100 * call.context.version, flags, status)
