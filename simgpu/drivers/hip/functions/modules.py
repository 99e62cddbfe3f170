"""Modules, fat binaries, device variables, and what a program can ask about a kernel."""

from pathlib import Path

from simgpu.drivers.hip.abi import HipError
from simgpu.drivers.hip.allocations import map_in_program
from simgpu.drivers.hip.calls import Call, Int, Text, function
from simgpu.drivers.hip.modules import Function, Module, image_at
from simgpu.drivers.hip.work import drain

_MAX_DYNAMIC_LDS = 8  # among a function's attributes
_PATH_BYTES = 4096


@function("__hipRegisterFatBinary")
def register_binary(call: Call, binary: int) -> int:
    return binary


@function("__hipUnregisterFatBinary")
def unregister_binary(call: Call, binary: int) -> None:
    drain(call)
    for module in call.context.registrations.remove(binary):
        call.context.unload(module)


@function("__hipRegisterFunction", "__hipRegisterVar")
def register(call: Call, binary: int, address: int, name: int) -> None:
    table = "variables" if call.origin.function.endswith("Var") else "functions"
    call.context.registrations.add(table, address, binary, name)


@function("__hipRegisterManagedVar")
def register_managed(call: Call, binary: int, out: int, initial: int, name: int, size: int) -> None:
    call.thread.write(address := map_in_program(call, size), call.thread.read(initial, size))
    call.thread.put("P", out, address)
    call.context.registrations.add("managed", address, binary, name, size)


@function("__hipRegisterTexture", "__hipRegisterSurface")
def register_image(call: Call) -> None:
    """Only binding one is refused."""


@function("hipGetSymbolAddress")
def get_symbol_address(call: Call, out: int, symbol: int) -> None:
    call.thread.put("P", out, call.context.registrations.variable(call.thread, symbol, call.state.device).address)


@function("hipGetSymbolSize")
def get_symbol_size(call: Call, out: int, symbol: int) -> None:
    call.thread.put("N", out, call.context.registrations.variable(call.thread, symbol, call.state.device).size)


@function("hipModuleLoadData", "hipModuleLoadDataEx", "hipModuleLoadFatBinary", "hipLibraryLoadData", uses_device=True)
def load_data(call: Call, out: int, image: int) -> None:
    call.give(out, Module(image_at(call.thread, image), call.context.target, call.context.memory, call.state.device))


@function("hipModuleLoad", "hipLibraryLoadFromFile", uses_device=True)
def load(call: Call, out: int, name: Text) -> None:
    with call.thread.lent(bytes(_PATH_BYTES)) as folder:
        call.thread.call("getcwd", folder, _PATH_BYTES)
        path = Path(call.thread.text(folder), name)
    try:
        image = path.read_bytes()
    except OSError:
        raise HipError("FileNotFound") from None
    call.give(out, Module(image, call.context.target, call.context.memory, call.state.device))


@function("hipModuleUnload", "hipLibraryUnload")
def unload(call: Call, module: Module) -> None:
    drain(call)
    call.context.unload(module)


@function("hipModuleGetFunction", "hipLibraryGetKernel")
def get_function(call: Call, out: int, module: Module, name: Text) -> None:
    call.give(out, module.function(name))


@function("hipModuleGetFunctionCount", "hipLibraryGetKernelCount")
def count_functions(call: Call, out: int, module: Module) -> None:
    call.thread.put("I", out, len(module.code.kernels))


@function("hipGetFuncBySymbol", "hipKernelGetFunction")
def get_function_by_symbol(call: Call, out: int, kernel: Function) -> None:
    call.give(out, kernel)


@function("hipModuleGetGlobal", "hipLibraryGetGlobal")
def get_global(call: Call, address: int, size: int, module: Module, name: Text) -> None:
    if name not in module.blocks:
        raise HipError("NotFound")
    for out, value in ((address, module.blocks[name].address), (size, module.blocks[name].size)):
        if out:
            call.thread.put("N", out, value)


def _attributes(kernel: Function) -> list[int]:
    """In the order of hipFunction_attribute."""
    registers, scratch = kernel.kernel.metadata.get(".vgpr_count", 0), kernel.kernel.descriptor.scratch_bytes
    version, room = (
        10 * kernel.target.major + int(kernel.target.name[-2], 16),
        kernel.target.lds_bytes - kernel.static_lds,
    )
    return [kernel.max_threads, kernel.static_lds, 0, scratch, registers, version, version, 0, room, 0]


@function("hipFuncGetAttribute")
def get_attribute(call: Call, out: int, attribute: Int, kernel: Function) -> None:
    if not 0 <= attribute < len(attributes := _attributes(kernel)):
        raise HipError("InvalidValue")
    call.thread.put("i", out, attributes[attribute])


@function("hipFuncGetAttributes")
def get_attributes(call: Call, out: int, kernel: Function) -> None:
    threads, lds, constants, scratch, registers, version, _, _, room, _ = _attributes(kernel)
    call.thread.put("2i2N5iN", out, version, 0, constants, scratch, room, threads, registers, 0, version, lds)


@function("hipFuncSetAttribute")
def set_attribute(call: Call, kernel: Function, attribute: Int, value: Int) -> None:
    if attribute == _MAX_DYNAMIC_LDS and not 0 <= value <= _attributes(kernel)[attribute]:
        raise HipError("InvalidValue")


@function(
    "hipOccupancyMaxActiveBlocksPerMultiprocessor", "hipOccupancyMaxActiveBlocksPerMultiprocessorWithFlags",
    "hipModuleOccupancyMaxActiveBlocksPerMultiprocessor", "hipModuleOccupancyMaxActiveBlocksPerMultiprocessorWithFlags",
)  # fmt: skip
def max_active_blocks(call: Call, out: int, kernel: Function, threads: Int, lds: int) -> None:
    if threads <= 0:
        raise HipError("InvalidValue", f"a block cannot have {threads} threads")
    call.thread.put("i", out, kernel.resident(threads, lds))


@function(
    "hipOccupancyMaxPotentialBlockSize", "hipModuleOccupancyMaxPotentialBlockSize",
    "hipModuleOccupancyMaxPotentialBlockSizeWithFlags",
)  # fmt: skip
def max_potential_block_size(call: Call, grid: int, block: int, kernel: Function, lds: int, limit: Int) -> None:
    """The largest block that the kernel can be launched with."""
    threads = min(limit, kernel.max_threads) if limit > 0 else kernel.max_threads
    call.thread.put("i", grid, kernel.resident(threads, lds) * kernel.target.processors)
    call.thread.put("i", block, threads)
