"""How far a function has been divided among workgroups and threads, which settles the launch that it needs."""

from simgpu.frontends.mlir.inner_tiled.undistributed import is_distributed
from simgpu.frontends.mlir.queries import Query, first_to_ask
from simgpu.frontends.mlir.tensors import bindings
from simgpu.frontends.mlir.tensors.lifetimes import is_tensor
from simgpu.frontends.mlir.workers import Worker, worker_of
from simgpu.ir import core as ir
from simgpu.ir.core import Op

_ACROSS_LANES = ("gpu.subgroup", "gpu.shuffle", "amdgpu.mfma", "amdgpu.wmma", "amdgpu.dpp", "rocdl.")
_INNER_TILED = ("iree_codegen.inner_tiled", "iree_gpu.multi_mma")
_WHOLE_TILES = (*_INNER_TILED, "iree_vector_ext.to_layout")
_STRUCTURED = ("linalg.", "iree_linalg_ext.")
_FRESH = ("tensor.empty", "bufferization.alloc_tensor")
_VIEWS = (
    *_FRESH, *bindings.LOADS, *bindings.SLICE_LOADS, "arith.constant", "iree_gpu.buffer_resource_cast",
    "iree_tensor_ext.bitcast", "tensor.cast", "tensor.collapse_shape", "tensor.expand_shape", "tensor.extract_slice",
    "bufferization.to_buffer",
)  # fmt: skip


def is_structured(ops: list[Op]) -> bool:
    """Whether some of them work on whole tensors or loop nests, whose tiles and buffers are sized while translating."""
    return any(op.name.startswith((*_STRUCTURED, "scf.forall", "memref.copy")) or _on_tensors(op) for op in ops)


def has_no_threads(function: Op) -> bool:
    """Whether it describes the work of a whole workgroup, which is then done once, whatever block it will have."""
    ops = list(function.walk())
    if first_to_ask(ops, Query.THREAD_ID | Query.LANE_ID):
        return False
    for op in ops:
        if op.name.startswith(_ACROSS_LANES) or (op.name in _INNER_TILED and is_distributed(op)):
            return False
        if op.name == "scf.forall" and worker_of(op) not in (Worker.WORKGROUP, Worker.EVERYONE):
            return False
    in_iree = any(op.name == "hal.interface.binding.subspan" for op in ops)
    return any(
        _on_tensors(op) or op.name in _WHOLE_TILES or (in_iree and op.name.startswith(_STRUCTURED)) for op in ops
    )


def has_no_workgroups(function: Op) -> bool:
    """Whether one workgroup must do it all: it is on tensors, and they are not just made by workgroups and stored."""
    ops = list(function.walk())
    if not any(map(_on_tensors, ops)) or first_to_ask(ops, Query.WORKGROUP_ID):
        return False
    loops = [op for op in ops if op.name == "scf.forall" and worker_of(op) is Worker.WORKGROUP]
    loops = [loop for loop in loops if not any(loop in outer.body.ops for outer in loops)]
    making = [loop for loop in loops if loop.results]
    if not loops or len(making) > 1 or not all(loop in function.body.ops for loop in making):
        return True
    stores = [bindings.store_of(function, result) for loop in making for result in loop.results]
    initial = [value for loop in making for value in loop.operands[-len(loop.results) :]]
    return not all(map(_starts_in_place, initial, stores)) or any(
        _on_tensors(op) and op not in loops and op not in stores and op.name not in (*_VIEWS, "tensor.dim")
        for op in function.body.ops
    )


def _on_tensors(op: Op) -> bool:
    return any(map(is_tensor, op.operands + op.results))


def _starts_in_place(initial: ir.Value, store: Op | None) -> bool:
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
