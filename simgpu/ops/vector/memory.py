"""Vector loads and stores: plain, masked, gathering and compressing."""

from collections.abc import Sequence

import numpy as np

from simgpu.engine.decoder import Code
from simgpu.engine.values import Datum, Register, vector_of
from simgpu.ir.core import Op
from simgpu.ir.types import INDEX
from simgpu.numerics.dtypes import Array
from simgpu.ops import indices, views
from simgpu.ops.indices import Index
from simgpu.ops.memref import alignment_of
from simgpu.ops.registry import meaning_of, operation
from simgpu.ops.views import View


@operation("vector.load")
def load(op: Op, code: Code, view: View, *corner: Register) -> Register:
    return views.read_rows(code, view, corner, op.result.type, alignment=alignment_of(op))


@operation("vector.store")
def store(op: Op, code: Code, value: Register, view: View, *corner: Register) -> None:
    views.write_rows(code, view, corner, value, alignment=alignment_of(op))


def _positions(op: Op, code: Code, view: View, operands: Sequence[Register], mask: Register) -> list[Index]:
    """An address for every element, from the operands that lie between the memref and the mask."""
    shape, corner = mask.shape, list[Index](operands)
    if op.name in ("vector.gather", "vector.scatter"):
        corner, steps = corner[:-1], [indices.to_index(code, operands[-1])]
    elif op.name in ("vector.expandload", "vector.compressstore"):
        steps = [_ranks(code, mask)]
    else:
        steps = [indices.iota(code, shape, axis) for axis in range(len(shape))]
    for axis, step in enumerate(steps, len(corner) - len(steps)):
        corner[axis] = indices.add(code, corner[axis], step)
    if op.name.startswith("vector.masked") and alignment_of(op) > 1:
        views.promise_alignment(code, views.pointer_to(code, view, corner), mask, alignment_of(op))
    return corner


def _ranks(code: Code, mask: Register) -> Register:
    """How many set elements come before each."""

    def count(flags: Array) -> Array:
        return np.cumsum(flags, axis=-1, dtype=np.uint64) - flags

    if len(mask.shape) != 1:
        raise code.op.error("it is modelled only on 1-D vectors")
    return code.elementwise(count, mask, type=vector_of(mask.shape, INDEX))


@operation("vector.maskedload", "vector.gather", "vector.expandload")
def masked_load(op: Op, code: Code, view: View, *operands: Register, mask: Register | None = None) -> Register:
    *where, own_mask, otherwise = operands
    mask = indices.both(code, own_mask, mask)
    loaded = views.read(code, view, _positions(op, code, view, where, own_mask), op.result.type, mask)
    return views.select(code, mask, loaded, otherwise)


@operation("vector.maskedstore", "vector.scatter", "vector.compressstore")
def masked_store(op: Op, code: Code, view: View, *operands: Register) -> None:
    *where, mask, value = operands
    views.write(code, view, _positions(op, code, view, where, mask), value, mask)


_TAKE_A_MASK = "transfer_read", "transfer_write", "gather", "reduction", "multi_reduction", "contract", "outerproduct"


@operation("vector.mask")
def masked(op: Op, code: Code, mask: Register, otherwise: Register | None = None) -> list[Datum]:
    *inner, yielded = op.body.ops
    for maskable in inner:
        meaning = meaning_of(maskable.name)
        if meaning is None or maskable.name.removeprefix("vector.") not in _TAKE_A_MASK:
            code.decode([maskable])
        else:
            result = meaning(maskable, code, *code.each(maskable.operands), mask=mask)
            code.bind(maskable.results, result if isinstance(result, list) else [] if result is None else [result])
    results = code.each(yielded.operands)
    return results if otherwise is None else [views.select(code, mask, results[0], otherwise)]
