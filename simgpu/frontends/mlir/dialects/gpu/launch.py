"""`gpu.launch`, and the host's code around it."""

from simgpu.frontends.mlir.entry import attribution
from simgpu.frontends.mlir.translator import Translator
from simgpu.hardware import ids
from simgpu.ir.core import Op
from simgpu.ops.registry import operation
from simgpu.program.values import Datum

# Every thread runs the host's code around a launch, so that must only compute sizes and views.
_HARMLESS = (
    "arith.", "index.", "math.", "affine.apply", "affine.min", "affine.max", "func.return", "gpu.host_", "gpu.wait",
    "memref.dim", "memref.cast", "memref.subview", "memref.collapse_shape", "memref.expand_shape", "memref.view",
    "memref.reinterpret_cast", "memref.get_global", "memref.assume_alignment", "memref.extract_strided_metadata",
)  # fmt: skip


@operation("gpu.launch")
def launch(op: Op, build: Translator, *_: Datum) -> list[Datum]:
    """The sizes that it names have been read already, and are the launch's unless the caller gave others."""
    host = [other for block in build.entry.regions[0].blocks for other in block.ops if other is not op]
    if other := next((other for other in host if not other.name.startswith(_HARMLESS)), None):
        raise other.error("host code is not modelled, but for one `gpu.launch` and the sizes and views that it uses")
    data = [identify(build, axis) for identify in (ids.workgroup_id, ids.thread_id) for axis in range(3)]
    data += [*(ids.grid_size(build, axis) for axis in range(3)), *build.each(build.workgroup.block)]
    build.inline(op.regions[0], [*data, *(attribution(build, value) for value in op.body.arguments[len(data) :])])
    return [None] * len(op.results)


@operation("gpu.wait", "gpu.host_register", "gpu.host_unregister")
def on_host(op: Op, build: Translator, *_: Datum) -> list[Datum]:
    """A launch always ends before its buffers are looked at, and they are all shared with the host."""
    return [None] * len(op.results)


@operation("gpu.launch_func")
def launch_function(op: Op, build: Translator, *_: Datum) -> None:
    raise op.error(f"host code is not modelled: choose the entry {op.attributes['kernel'].name}")
