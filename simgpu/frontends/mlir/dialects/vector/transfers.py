"""`vector.transfer_read` and `transfer_write`: a box of a memref, with its axes in any order."""

from dataclasses import dataclass
from math import prod

import numpy as np

from simgpu.frontends.mlir import views
from simgpu.frontends.mlir.dialects.vector.shapes import transposed
from simgpu.frontends.mlir.tensors import destinations
from simgpu.frontends.mlir.translator import Translator
from simgpu.frontends.mlir.views import View
from simgpu.ir.affine import Dim
from simgpu.ir.core import Op
from simgpu.ops.registry import operation
from simgpu.program import indices
from simgpu.program.conditions import is_false
from simgpu.program.indices import Index
from simgpu.program.poison import Undefined
from simgpu.program.ssa import Value
from simgpu.program.types import I1, element_of, shape_of, vector_of
from simgpu.program.values import Datum

_BROKEN_PROMISE = "the transfer runs past the end of the memref, though it is marked `in_bounds`"


@dataclass
class Box:
    """What a transfer touches, with its axes in the memref's order, as the transfer's own mask has them."""

    axes: list[int]  # of the vector, leaving out those that are broadcast
    shape: tuple[int, ...]
    position: list[Index]
    mask: Value | None  # the elements to move
    promised: Value | None  # the elements that are inside the memref along the `in_bounds` axes


def box_of(
    op: Op, build: Translator, view: View, corner: list[Value], vector: tuple[int, ...], mask: Value | None
) -> Box:
    results = op.attributes["permutation_map"].results
    in_bounds = op.attributes.get("in_bounds") or [False] * len(results)
    inner = range(len(corner), len(view.sizes))  # the axes of a vector element, which is moved whole
    results, in_bounds = (*results, *map(Dim, inner)), (*in_bounds, *[True] * len(inner))
    corner = corner + [build[0]] * len(inner)
    if len(results) != len(vector):
        raise op.error("its permutation map does not fit its vector")
    pairs = sorted((result.position, axis) for axis, result in enumerate(results) if isinstance(result, Dim))
    shape = tuple(vector[axis] for _, axis in pairs)
    mask, promised = indices.both(build, mask and indices.reshape(build, mask, shape), None), None
    ragged = mask is not None  # along the last axis
    for place, (dimension, axis) in enumerate(pairs):
        along = (shape[place],) + (1,) * (len(shape) - place - 1)
        inside = indices.within(
            build, indices.add(build, corner[dimension], indices.iota(build, along, 0)), view.sizes[dimension]
        )
        if not in_bounds[axis]:
            mask = indices.both(build, mask, inside)
            ragged |= place == len(shape) - 1 and indices.both(build, inside, None) is not None
        elif view.base.descriptor is None:  # past a buffer descriptor's end, correct kernels go on purpose
            promised = indices.both(build, promised, inside)

    last = len(view.sizes) - 1
    contiguous = bool(pairs) and not ragged and pairs[-1][0] == last and view.strides[last].integer == 1
    if pairs and pairs[-1][0] == last:
        views.note_vector_of_bits(build, view, shape)
    addressed = shape[:-1] if contiguous else shape
    position = list[Index](corner)
    for place, (dimension, _) in enumerate(pairs[: len(addressed)]):
        if addressed[place] > 1 or place == 0:
            position[dimension] = indices.add(build, corner[dimension], indices.iota(build, addressed, place))
    if mask is not None:
        mask = indices.spread(build, indices.reshape(build, mask, mask.shape[:-1]) if contiguous else mask, addressed)
    return Box([axis for _, axis in pairs], shape, position, mask, promised and indices.spread(build, promised, shape))


def _of_scalars(build: Translator, view: View) -> View:
    """A memref of vectors, with their axes as its own last ones."""
    shape, element = shape_of(view.element), element_of(view.element)
    if not shape:
        return view
    count = views.stored_bits(view.element) // views.stored_bits(element)
    if not count or element == I1:
        raise build.op.error(f"transfers on memrefs of {view.element} are not modelled")
    padded = (*shape[:-1], count // prod(shape[:-1]))
    return view._replace(
        offset=indices.multiply(build, view.offset, count),
        sizes=(*view.sizes, *build.each(shape)),
        strides=(
            *(indices.multiply(build, stride, count) for stride in view.strides),
            *indices.row_major(build, padded),
        ),
        element=element,
    )


@operation("vector.transfer_read")
def transfer_read(op: Op, build: Translator, view: View, *_: Datum, mask: Value | None = None) -> Value:
    corner, (padding,), own_mask = map(build.each, op.segments()[1:])
    view, shape = _of_scalars(build, view), shape_of(op.result.type)
    box = box_of(op, build, view, corner, shape, own_mask[0] if own_mask else mask)
    values = views.read(build, view, box.position, vector_of(box.shape, view.element), box.mask)
    if box.promised is not None:
        values = build.promise(values, Undefined(is_false(1), _BROKEN_PROMISE), box.promised)
    values = transposed(build, indices.select(build, box.mask, values, padding), np.argsort(box.axes).tolist())
    unbroadcast = tuple(size if axis in box.axes else 1 for axis, size in enumerate(shape))
    return indices.spread(build, indices.reshape(build, values, unbroadcast), shape)


@operation("vector.transfer_write")
def transfer_write(op: Op, build: Translator, value: Value, view: View, *_: Datum, mask: Value | None = None) -> None:
    corner, own_mask = map(build.each, op.segments()[2:])
    view = _of_scalars(build, view)
    box = box_of(op, build, view, corner, value.shape, own_mask[0] if own_mask else mask)
    if box.promised is not None:
        inside = indices.select(build, box.mask, box.promised, build.constant(1, box.promised.element))
        build.require(inside, kind="poison", message=_BROKEN_PROMISE)
    views.write(build, view, box.position, transposed(build, value, box.axes), box.mask)


operation("vector.transfer_write", on_tensors=True)(destinations.update)
