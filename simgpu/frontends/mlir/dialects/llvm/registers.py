"""Reading a hardware register by its name, as the device library reads the execution mask."""

from simgpu.frontends.mlir.translator import Translator
from simgpu.hardware import lanes
from simgpu.ir.core import Op
from simgpu.ops.registry import operation
from simgpu.program.ssa import Value
from simgpu.program.types import I1, I32, I64

_HALVES = {"exec_lo": 0, "exec_hi": 32}  # by their first bit


@operation("llvm.intr.read_register", "llvm.intr.read_volatile_register")
def read_register(op: Op, build: Translator) -> Value:
    name = op.attributes["register"]
    if name != "exec" and name not in _HALVES:
        raise op.error(f"the register {name!s:.40} is not modelled")
    mask = lanes.ballot(build, build.constant(1, I1), I64)
    return (
        mask
        if name == "exec"
        else build.emit("llvm.trunc", build.emit("llvm.lshr", mask, build.constant(_HALVES[name], I64)), type=I32)
    )
