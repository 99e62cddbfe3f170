"""Operations that take a destination: on tensors they do to it, or to a copy, what they do to a memref."""

from collections.abc import Sequence

from simgpu.frontends.mlir.structured import named
from simgpu.frontends.mlir.tensors import bindings, storage
from simgpu.frontends.mlir.tensors.lifetimes import is_tensor
from simgpu.frontends.mlir.translator import Translator
from simgpu.frontends.mlir.views import View
from simgpu.ir import core as ir
from simgpu.ir.affine import Dim
from simgpu.ir.core import Op
from simgpu.ops.registry import meaning_on_memrefs
from simgpu.program.types import shape_of
from simgpu.program.values import Datum

_WRITE_ALL = ("pack", "unpack", "softmax", "im2col", "attention", "map_load", "map_gather")


def update(op: Op, build: Translator, *operands: Datum, **options: Datum) -> list[View]:
    """The destinations are its last tensor operands, one for each result."""
    positions = [at for at, value in enumerate(op.operands) if is_tensor(value)][-len(op.results) :]
    results = [
        home_of(op, build, at, result, overwritten=not options and _overwrites(op, operands, at))
        for at, result in zip(positions, op.results)
    ]
    replaced = dict(zip(positions, results))
    meaning_on_memrefs(op.name)(op, build, *(replaced.get(at, each) for at, each in enumerate(operands)), **options)
    return results


def home_of(op: Op, build: Translator, operand: int, result: ir.Value, *, overwritten: bool = False) -> View:
    """Where a result is made from its destination.

    One that is scattered into an empty tensor and then stored goes straight to the buffer: the elements that it leaves
    out are another loop's to write, as padding is.
    """
    scattered = storage.is_empty(build, build[op.operands[operand]]) and storage.cooperates(op)
    if scattered and op in build.entry.body.ops and bindings.store_of(build.entry, result):
        return bindings.destination_of(op, build, result)
    return storage.updatable(op, build, operand, overwritten=overwritten)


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
