"""The LDS that is given at launch."""

from simgpu.frontends.mlir import views
from simgpu.frontends.mlir.translator import Translator
from simgpu.frontends.mlir.views import View, memref_result
from simgpu.ir.core import Op
from simgpu.ops.registry import operation
from simgpu.program.buffers import Space


@operation("gpu.dynamic_shared_memory")
def dynamic_shared_memory(op: Op, build: Translator) -> View:
    if op.name not in build.globals:
        build.globals[op.name] = views.allocate(
            build, op.result.name, Space.LDS, memref_result(op), [build.shared_bytes]
        )
    return build.globals[op.name]
