"""The cycle counter and the steady one."""

from simgpu.frontends.mlir.translator import Translator
from simgpu.hardware import clocks
from simgpu.ir.core import Op
from simgpu.ops.registry import operation
from simgpu.program.ssa import Value


@operation("llvm.intr.readcyclecounter")
def read_cycle_counter(op: Op, build: Translator) -> Value:
    return clocks.cycles(build)


@operation("llvm.intr.readsteadycounter")
def read_steady_counter(op: Op, build: Translator) -> Value:
    return clocks.clock(build)
