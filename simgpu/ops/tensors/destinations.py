"""Operations that take a destination: on tensors they do to it, or to a copy, what they do to a memref."""

from collections.abc import Sequence

from simgpu.engine.decoder import Code
from simgpu.engine.values import Datum
from simgpu.ir.affine import Dim
from simgpu.ir.core import Op, Value
from simgpu.ir.types import shape_of
from simgpu.ops.linalg import named
from simgpu.ops.registry import meaning_on_memrefs, operation
from simgpu.ops.tensors import bindings, storage
from simgpu.ops.tensors.lifetimes import is_tensor
from simgpu.ops.views import View

_WRITE_ALL = ("pack", "unpack", "softmax", "im2col", "attention", "map_load", "map_gather")


@operation(
    "linalg.*",
    "iree_linalg_ext.*",
    "iree_codegen.inner_tiled",
    "iree_gpu.multi_mma",
    "iree_gpu.async_dma",
    "iree_gpu.coalesced_gather_dma",
    "iree_vector_ext.transfer_scatter",
    "tensor.pack",
    "tensor.unpack",
    "vector.scatter",
    "vector.transfer_write",
    on_tensors=True,
)
def update(op: Op, code: Code, *operands: Datum, **options: Datum) -> list[View]:
    """The destinations are its last tensor operands, one for each result."""
    positions = [at for at, value in enumerate(op.operands) if is_tensor(value)][-len(op.results) :]
    results = [
        home_of(op, code, at, result, overwritten=not options and _overwrites(op, operands, at))
        for at, result in zip(positions, op.results)
    ]
    replaced = dict(zip(positions, results))
    meaning_on_memrefs(op.name)(op, code, *(replaced.get(at, each) for at, each in enumerate(operands)), **options)
    return results


def home_of(op: Op, code: Code, operand: int, result: Value, *, overwritten: bool = False) -> View:
    """Where a result is made from its destination.

    One that is scattered into an empty tensor and then stored goes straight to the buffer: the elements that it leaves
    out are another loop's to write, as padding is.
    """
    scattered = storage.is_empty(code, code[op.operands[operand]]) and storage.cooperates(op)
    if scattered and op in code.entry.body.ops and bindings.store_of(code.entry, result):
        return bindings.destination_of(op, code, result)
    return storage.updatable(op, code, operand, overwritten=overwritten)


def _overwrites(op: Op, operands: Sequence[Datum], at: int) -> bool:
    """Whether all of that destination is written, and none of it read."""
    dialect, _, name = op.name.partition(".")
    if name == "transfer_write":
        sizes = tuple(size.integer for size in operands[at].sizes)
        _, _, corner, mask = op.segments()
        plain = op.attributes["permutation_map"].results == tuple(map(Dim, range(len(sizes))))
        starts = operands[2 : 2 + len(corner)]
        return plain and not mask and sizes == shape_of(op.operands[0].type) and all(x.integer == 0 for x in starts)
    if name in _WRITE_ALL or dialect != "linalg" or not op.regions:
        return name in _WRITE_ALL
    results = named.maps_of(op, [len(each.sizes) if isinstance(each, View) else 0 for each in operands])[at]
    read = op.body.arguments[at : at + 1]
    unread = not any(value in read for top in op.body.ops for inner in top.walk() for value in inner.operands)
    return unread and all(isinstance(each, Dim) for each in results) and len(set(results)) == len(results)
