"""How far a function has been divided among workgroups and threads, which settles the launch that it needs."""

from simgpu.ir.core import Op, Value
from simgpu.ops.forall import Worker, worker_of
from simgpu.ops.matrix.undistributed import is_distributed
from simgpu.ops.sharing import THREAD_IDS
from simgpu.ops.tensors import bindings
from simgpu.ops.tensors.lifetimes import is_tensor

_WORKGROUP_IDS = ("hal.interface.workgroup.id", "gpu.block_id", "stream.dispatch.workgroup.id", "rocdl.workgroup.id")
_ACROSS_LANES = ("gpu.subgroup", "gpu.shuffle", "amdgpu.mfma", "amdgpu.wmma", "amdgpu.dpp", "rocdl.")
_INNER_TILED = ("iree_codegen.inner_tiled", "iree_gpu.multi_mma")
_FRESH = ("tensor.empty", "bufferization.alloc_tensor")
_VIEWS = (
    *_FRESH, *bindings.LOADS, *bindings.SLICE_LOADS, "arith.constant", "iree_gpu.buffer_resource_cast",
    "iree_tensor_ext.bitcast", "tensor.cast", "tensor.collapse_shape", "tensor.expand_shape", "tensor.extract_slice",
)  # fmt: skip


def has_no_threads(function: Op) -> bool:
    """Whether it describes the work of a whole workgroup, which is then done once, whatever block it will have."""
    undistributed = False
    for op in function.walk():
        inner_tiled, loop = op.name in _INNER_TILED, op.name == "scf.forall"
        if op.name.startswith((*THREAD_IDS, *_ACROSS_LANES)) or (inner_tiled and is_distributed(op)):
            return False
        if loop and worker_of(op) not in (Worker.WORKGROUP, Worker.EVERYONE):
            return False
        undistributed = undistributed or inner_tiled or op.name == "iree_vector_ext.to_layout" or _on_tensors(op)
    return undistributed


def has_no_workgroups(function: Op) -> bool:
    """Whether one workgroup must do it all: it is on tensors, and is not yet one loop over workgroups, stored."""
    ops = list(function.walk())
    if not any(map(_on_tensors, ops)) or any(op.name.startswith(_WORKGROUP_IDS) for op in ops):
        return False
    loops = [op for op in ops if op.name == "scf.forall" and worker_of(op) is Worker.WORKGROUP]
    if len(loops) != 1 or loops[0] not in function.body.ops:
        return True
    (loop,) = loops
    stores = [bindings.store_of(function, result) for result in loop.results]
    initial = loop.operands[len(loop.operands) - len(loop.results) :]
    return not all(map(_starts_in_place, initial, stores)) or any(
        _on_tensors(op) and op is not loop and op not in stores and op.name not in (*_VIEWS, "tensor.dim")
        for op in function.body.ops
    )


def _on_tensors(op: Op) -> bool:
    return any(map(is_tensor, op.operands)) or any(map(is_tensor, op.results))


def _starts_in_place(initial: Value, store: Op | None) -> bool:
    """Whether a loop's output starts as nothing, or as what its destination holds already."""
    source = initial.op
    if store is None or source is None:
        return False
    if source.name in _FRESH:
        return not any(map(is_tensor, source.operands))
    slices = [
        [op.attributes.get(f"static_{part}") for part in ("offsets", "sizes", "strides")] for op in (source, store)
    ]
    loaded = source.name in (*bindings.LOADS, *bindings.SLICE_LOADS)
    return loaded and source.operands == store.operands[1:] and slices[0] == slices[1]
