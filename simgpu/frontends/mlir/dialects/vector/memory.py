"""Vector loads and stores: plain, masked, gathering and compressing."""

from collections.abc import Sequence

import numpy as np

from simgpu.frontends.mlir import views
from simgpu.frontends.mlir.dialects import meaning_of
from simgpu.frontends.mlir.flags import alignment_of
from simgpu.frontends.mlir.tensors import destinations
from simgpu.frontends.mlir.translator import Translator
from simgpu.frontends.mlir.views import View, memref_result
from simgpu.ir.core import Op
from simgpu.numerics.dtypes import Array
from simgpu.ops.registry import operation
from simgpu.program import indices
from simgpu.program.indices import Index
from simgpu.program.ssa import Value
from simgpu.program.types import INDEX, vector_of
from simgpu.program.values import Datum

_TAKE_A_MASK = "transfer_read", "transfer_write", "gather", "reduction", "multi_reduction", "contract", "outerproduct"
operation("vector.scatter", on_tensors=True)(destinations.update)


@operation("vector.load")
def load(op: Op, build: Translator, view: View, *corner: Value) -> Value:
    return views.read_rows(build, view, corner, op.result.type, alignment=alignment_of(op))


@operation("vector.store")
def store(op: Op, build: Translator, value: Value, view: View, *corner: Value) -> None:
    views.write_rows(build, view, corner, value, alignment=alignment_of(op))


def _positions(op: Op, build: Translator, view: View, operands: Sequence[Value], mask: Value) -> list[Index]:
    """An address for every element, from the operands that lie between the memref and the mask."""
    shape, corner = mask.shape, list[Index](operands)
    if op.name in ("vector.gather", "vector.scatter"):
        corner, steps = corner[:-1], [indices.to_index(build, operands[-1])]
    elif op.name in ("vector.expandload", "vector.compressstore"):
        steps = [ranks(build, mask)]
    else:
        steps = [indices.iota(build, shape, axis) for axis in range(len(shape))]
    for axis, step in enumerate(steps, len(corner) - len(steps)):
        corner[axis] = indices.add(build, corner[axis], step)
    if op.name.startswith("vector.masked"):
        views.note_vector_of_bits(build, view, shape)
    if op.name.startswith("vector.masked") and alignment_of(op) > 1:
        views.promise_alignment(build, views.pointer_to(build, view, corner), mask, alignment_of(op))
    return corner


def _reach(op: Op, view: View) -> View:
    """The indices of a gather are offsets from its corner, which may span rows."""
    return view._replace(has_rows=False) if op.name in ("vector.gather", "vector.scatter") else view


def ranks(build: Translator, mask: Value) -> Value:
    """How many set elements come before each."""

    def count(flags: Array) -> Array:
        return np.cumsum(flags, axis=-1, dtype=np.uint64) - flags

    if len(mask.shape) != 1:
        raise build.op.error("it is modelled only on 1-D vectors")
    return build.elementwise(count, mask, type=vector_of(mask.shape, INDEX))


@operation("vector.maskedload", "vector.gather", "vector.expandload")
def masked_load(op: Op, build: Translator, view: View, *operands: Value, mask: Value | None = None) -> Value:
    *where, own_mask, otherwise = operands
    mask = indices.both(build, own_mask, mask)
    loaded = views.read(build, _reach(op, view), _positions(op, build, view, where, own_mask), op.result.type, mask)
    return indices.select(build, mask, loaded, otherwise)


@operation("vector.maskedstore", "vector.scatter", "vector.compressstore")
def masked_store(op: Op, build: Translator, view: View, *operands: Value) -> None:
    *where, mask, value = operands
    views.write(build, _reach(op, view), _positions(op, build, view, where, mask), value, mask)


@operation("vector.mask")
def masked(op: Op, build: Translator, mask: Value, otherwise: Value | None = None) -> list[Datum]:
    *inner, yielded = op.body.ops
    for maskable in inner:
        meaning = meaning_of(maskable.name)
        if meaning is None or maskable.name.removeprefix("vector.") not in _TAKE_A_MASK:
            build.translate([maskable])
        else:
            result = meaning(maskable, build, *build.each(maskable.operands), mask=mask)
            build.bind(maskable.results, result if isinstance(result, list) else [] if result is None else [result])
    results = build.each(yielded.operands)
    return results if otherwise is None else [indices.select(build, mask, results[0], otherwise)]


@operation("vector.type_cast")
def type_cast(op: Op, build: Translator, view: View) -> View:
    return views.view_of(build, views.pointer_to(build, view, [0] * len(view.sizes)), memref_result(op))
