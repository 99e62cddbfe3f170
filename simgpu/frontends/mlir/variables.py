"""Finds a module's device variable for the host."""

from simgpu.errors import InputError
from simgpu.frontends.mlir.symbols import symbols_around
from simgpu.frontends.mlir.translator import Translator
from simgpu.frontends.names import variable_called
from simgpu.ir.attributes import Symbol
from simgpu.ir.types import PointerType
from simgpu.program.variables import Variable


def variable_in(build: Translator, name: str) -> Variable:
    """It is translated as a kernel's first use of it would be."""
    ops = {key: op for key, op in symbols_around(build.entry, build.module).items() if op.name.endswith(".global")}
    symbol = variable_called(name, ops)
    if ops[symbol].name == "memref.global":
        pointer = build.emit("memref.get_global", type=ops[symbol].attributes["type"], name=Symbol(symbol)).base
    else:
        pointer = build.emit("llvm.mlir.addressof", type=PointerType(1), global_name=Symbol(symbol))
    buffer = build.buffers[pointer.buffer.integer]
    if not buffer.symbol:
        raise InputError(f"{buffer.name} is a constant or lies in LDS, so the host cannot reach it", ops[symbol].line)
    return Variable(buffer, 0, buffer.size)
