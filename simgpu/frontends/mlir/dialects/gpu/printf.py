"""`gpu.printf`."""

from simgpu.frontends.mlir.printing import print_formatted
from simgpu.frontends.mlir.translator import Translator
from simgpu.ir.core import Op
from simgpu.ops.registry import operation
from simgpu.program.ssa import Value


@operation("gpu.printf")
def printf(op: Op, build: Translator, *values: Value) -> None:
    print_formatted(build, op.attributes["format"].encode(errors="surrogateescape"), values)
