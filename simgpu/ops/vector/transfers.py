"""`vector.transfer_read` and `transfer_write`: a box of a memref, with its axes in any order."""

from dataclasses import dataclass
from math import prod

import numpy as np

from simgpu.engine.decoder import Code
from simgpu.engine.steps import Undefined
from simgpu.engine.values import Datum, Register, vector_of
from simgpu.ir.affine import Dim
from simgpu.ir.core import Op
from simgpu.ir.types import I1, element_of, shape_of
from simgpu.ops import indices, views
from simgpu.ops.indices import Index
from simgpu.ops.registry import operation
from simgpu.ops.vector.shapes import transposed
from simgpu.ops.views import View

_BROKEN_PROMISE = "the transfer runs past the end of the memref, though it is marked `in_bounds`"


@dataclass
class Box:
    """What a transfer touches, with its axes in the memref's order, as the transfer's own mask has them."""

    axes: list[int]  # of the vector, leaving out those that are broadcast
    shape: tuple[int, ...]
    position: list[Index]
    mask: Register | None  # the elements to move
    promised: Register | None  # the elements that are inside the memref along the `in_bounds` axes


def box_of(
    op: Op, code: Code, view: View, corner: list[Register], vector: tuple[int, ...], mask: Register | None
) -> Box:
    results = op.attributes["permutation_map"].results
    in_bounds = op.attributes.get("in_bounds") or [False] * len(results)
    inner = range(len(corner), len(view.sizes))  # the axes of a vector element, which is moved whole
    results, in_bounds = (*results, *map(Dim, inner)), (*in_bounds, *[True] * len(inner))
    corner = corner + [code[0]] * len(inner)
    if len(results) != len(vector):
        raise op.error("its permutation map does not fit its vector")
    pairs = sorted((result.position, axis) for axis, result in enumerate(results) if isinstance(result, Dim))
    shape = tuple(vector[axis] for _, axis in pairs)
    mask, promised = indices.both(code, mask and indices.reshape(code, mask, shape), None), None
    ragged = mask is not None  # along the last axis
    for place, (dimension, axis) in enumerate(pairs):
        along = (shape[place],) + (1,) * (len(shape) - place - 1)
        inside = indices.within(
            code, indices.add(code, corner[dimension], indices.iota(code, along, 0)), view.sizes[dimension]
        )
        if not in_bounds[axis]:
            mask = indices.both(code, mask, inside)
            ragged |= place == len(shape) - 1 and indices.both(code, inside, None) is not None
        elif view.base.window is None:  # past a buffer resource's end, correct kernels go on purpose
            promised = indices.both(code, promised, inside)

    last = len(view.sizes) - 1
    contiguous = bool(pairs) and not ragged and pairs[-1][0] == last and view.strides[last].integer == 1
    addressed = shape[:-1] if contiguous else shape
    position = list[Index](corner)
    for place, (dimension, _) in enumerate(pairs[: len(addressed)]):
        if addressed[place] > 1 or place == 0:
            position[dimension] = indices.add(code, corner[dimension], indices.iota(code, addressed, place))
    if mask is not None:
        mask = indices.spread(code, indices.reshape(code, mask, mask.shape[:-1]) if contiguous else mask, addressed)
    return Box([axis for _, axis in pairs], shape, position, mask, promised and indices.spread(code, promised, shape))


def _of_scalars(code: Code, view: View) -> View:
    """A memref of vectors, with their axes as its own last ones."""
    shape, element = shape_of(view.element), element_of(view.element)
    if not shape:
        return view
    count = views.stored_bits(view.element) // views.stored_bits(element)
    if not count or element == I1:
        raise code.op.error(f"transfers on memrefs of {view.element} are not modelled")
    padded = (*shape[:-1], count // prod(shape[:-1]))
    return view._replace(
        offset=indices.multiply(code, view.offset, count),
        sizes=(*view.sizes, *code.each(shape)),
        strides=(*(indices.multiply(code, stride, count) for stride in view.strides), *indices.row_major(code, padded)),
        element=element,
    )


@operation("vector.transfer_read")
def transfer_read(op: Op, code: Code, view: View, *_: Datum, mask: Register | None = None) -> Register:
    corner, (padding,), own_mask = map(code.each, op.segments()[1:])
    view, shape = _of_scalars(code, view), shape_of(op.result.type)
    box = box_of(op, code, view, corner, shape, own_mask[0] if own_mask else mask)
    values = views.read(code, view, box.position, vector_of(box.shape, view.element), box.mask)
    if box.promised is not None:
        values = code.promise(values, Undefined(lambda _, inside: ~inside, _BROKEN_PROMISE), box.promised)
    values = transposed(code, views.select(code, box.mask, values, padding), np.argsort(box.axes).tolist())
    unbroadcast = tuple(size if axis in box.axes else 1 for axis, size in enumerate(shape))
    return indices.spread(code, indices.reshape(code, values, unbroadcast), shape)


@operation("vector.transfer_write")
def transfer_write(op: Op, code: Code, value: Register, view: View, *_: Datum, mask: Register | None = None) -> None:
    corner, own_mask = map(code.each, op.segments()[2:])
    view = _of_scalars(code, view)
    box = box_of(op, code, view, corner, value.shape, own_mask[0] if own_mask else mask)
    if box.promised is not None:
        inside = views.select(code, box.mask, box.promised, code.constant(1, box.promised.element))
        code.require(np.logical_not, inside, kind="poison", message=_BROKEN_PROMISE)
    views.write(code, view, box.position, transposed(code, value, box.axes), box.mask)
