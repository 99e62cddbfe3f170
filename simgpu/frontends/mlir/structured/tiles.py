"""Cuts a loop nest into tiles, and moves a tile's elements between memory and vectors.

A tile's vectors have an axis for each loop of which it takes several trips. That axis has length 1 in a vector that
does not vary along it. Where a tile hangs over the end of a loop, it repeats the last trip, so that whatever is
computed there is harmless; only writes and reductions need to know.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from functools import reduce
from math import prod
from typing import TypeAlias

import numpy as np

from simgpu.errors import InputError
from simgpu.frontends.mlir import views
from simgpu.frontends.mlir.affine_maps import index_of
from simgpu.frontends.mlir.structured import bounds
from simgpu.frontends.mlir.translator import Translator
from simgpu.frontends.mlir.views import View
from simgpu.frontends.mlir.workers import copies
from simgpu.ir.affine import Binary, Dim, Expr, dims_in
from simgpu.program import indices
from simgpu.program.control import counted_loop
from simgpu.program.indices import Index
from simgpu.program.opcodes import Opcode
from simgpu.program.ssa import Value
from simgpu.program.types import INDEX, vector_of
from simgpu.program.values import Datum

Position: TypeAlias = Sequence[Expr | Value]  # an index per dimension: affine in the loops, or computed
_TILE_ELEMENTS = 1 << 18  # in one workgroup: a few such vectors fit the processor's cache
_FEWEST_ELEMENTS = 1 << 10  # in one thread
_REDUCED_TOGETHER = 32  # trips of a reduction that a tile has room for, however large the other loops
_UNBOUNDED = 256  # trips taken at a time from a loop whose length has no bound


@dataclass(frozen=True)
class Tile:
    build: Translator
    sizes: tuple[Value, ...]  # of the loops
    extents: tuple[int, ...]  # the trips that the tile takes of each
    axes: tuple[int, ...]  # the loop behind each vector axis
    starts: tuple[Value, ...]

    @classmethod
    def of(
        cls,
        build: Translator,
        sizes: Sequence[Index],
        parallel: Sequence[int] | None = None,
        reduced: Sequence[int] = (),
        whole: Sequence[int] = (),
    ) -> Tile:
        """The first tile. `reduced` loops keep their order, `whole` ones are not cut, and unlisted ones go singly."""
        loops = tuple(indices.as_value(build, size) for size in sizes)
        parallel = range(len(loops)) if parallel is None else parallel
        most = [bounds.largest(build, size) for size in loops]
        extents = [max(most[loop] or 0, 1) if loop in whole else 1 for loop in range(len(loops))]
        room = max(_TILE_ELEMENTS // copies(build), _FEWEST_ELEMENTS)
        kept = min(prod(most[loop] or _UNBOUNDED for loop in reduced), _REDUCED_TOGETHER)
        for loop in reversed(parallel):
            if loop not in whole:
                extents[loop] = _extent(most[loop], room // kept // prod(extents))
        for loop in reversed(reduced):
            extents[loop] = _extent(most[loop], room // prod(extents))
            if most[loop] is None or extents[loop] < most[loop]:  # type: ignore[operator]
                break
        axes = tuple(loop for loop in (*reduced, *parallel) if extents[loop] > 1)
        return cls(build, loops, tuple(extents), axes, (build.constant(0),) * len(loops))

    @property
    def shape(self) -> tuple[int, ...]:
        return tuple(self.extents[loop] for loop in self.axes)

    def shape_along(self, loops: Iterable[int]) -> tuple[int, ...]:
        chosen = set(loops)
        return tuple(self.extents[loop] if loop in chosen else 1 for loop in self.axes)

    def sweep(
        self, loops: Sequence[int], body: Callable[..., Sequence[Datum] | None], *carried: Datum
    ) -> Sequence[Datum]:
        """Builds `body(tile, *carried)` for every tile along those loops. It gives what is carried on."""
        if not loops:
            return body(self, *carried) or ()
        loop, inner = loops[0], loops[1:]
        if self.sizes[loop].integer == self.extents[loop]:
            return self.sweep(inner, body, *carried)

        def trip(start: Value, *data: Datum) -> Sequence[Datum]:
            starts = (*self.starts[:loop], start, *self.starts[loop + 1 :])
            return replace(self, starts=starts).sweep(inner, body, *data)

        return counted_loop(self.build, self.build[0], self.sizes[loop], self.build[self.extents[loop]], carried, trip)

    def index(self, expression: Expr | Value) -> Value:
        build = self.build
        match expression:
            case Dim(loop) if self._ragged(loop):
                return indices.combine(build, Opcode.SMIN, self._trips(loop), indices.add(build, self.sizes[loop], -1))
            case Dim(loop):
                return self._trips(loop)
            case Binary():
                return index_of(build, expression, self.index)
            case Value() | int():
                return indices.as_value(build, expression)
        raise build.op.error("an indexing map with symbols is not modelled")

    def inside(self, loops: Iterable[int]) -> Value | None:
        """Which elements are real trips of those loops; None if all are."""
        build = self.build
        masks = (indices.within(build, self._trips(loop), self.sizes[loop]) for loop in loops if self._ragged(loop))
        return reduce(lambda first, second: indices.both(build, first, second), masks, None)

    def read(self, view: View, position: Position, mask: Value | None = None) -> Value:
        """What masked-off elements hold is unspecified."""
        build = self.build
        run = self._run(view, position) if mask is None and not _packed(view) else []
        places, outer = self._places(position, run, mask)
        shape = tuple(self.extents[loop] for loop in run)
        mask = mask and indices.spread(build, mask, outer)
        value = views.read(build, view, places, vector_of(outer + shape, view.element), mask)
        outer = outer or (1,) * len(self.axes)
        whole = tuple(self.extents[loop] if loop in run else size for loop, size in zip(self.axes, outer))
        order = self._memory_order(run)
        return rearrange(build, value, [whole[axis] for axis in order], np.argsort(order).tolist(), whole)

    def write(self, view: View, position: Position, value: Value, mask: Value | None = None) -> None:
        build = self.build
        mask = indices.both(build, mask, self.inside(range(len(self.sizes))) if self._scatters(position) else None)
        mask = indices.both(build, mask, self.inside(loop for entry in position for loop in _loops_in(entry)))
        varied = mask.shape if mask and mask.shape else (1,) * len(self.axes)
        run = self._run(view, position)
        while any(varied[self.axes.index(loop)] > 1 for loop in run) or (len(run) > 1 and _packed(view)):
            run = run[1:]
        places, outer = self._places(position, run, mask)
        padded = outer or (1,) * len(self.axes)
        whole = tuple(self.extents[loop] if loop in run else size for loop, size in zip(self.axes, padded))
        shape = outer + tuple(self.extents[loop] for loop in run)
        value = rearrange(build, indices.spread(build, value, whole), whole, self._memory_order(run), shape)
        views.write(build, view, places, value, mask and indices.spread(build, mask, outer))

    def _ragged(self, loop: int) -> bool:
        size = self.sizes[loop].integer
        return self.extents[loop] > 1 and (size is None or size % self.extents[loop] != 0)

    def _trips(self, loop: int) -> Value:
        if loop not in self.axes:
            return self.starts[loop]
        shape = self.shape_along([loop])
        steps = self.build.constant(np.arange(self.extents[loop]).reshape(shape), vector_of(shape, INDEX))
        return indices.add(self.build, self.starts[loop], steps)

    def _scatters(self, position: Position) -> bool:
        return any(isinstance(entry, Value) and entry.shape for entry in position)

    def _varies_along(self, entry: Expr | Value) -> list[int]:
        if isinstance(entry, Value):
            return [loop for loop, size in zip(self.axes, entry.shape) if size > 1]
        return [loop for loop in _loops_in(entry) if loop in self.axes]

    def _run(self, view: View, position: Position) -> list[int]:
        """The loops along which elements are neighbours in memory, and so need only one address; outermost first."""
        varied = [loop for entry in position for loop in self._varies_along(entry)]
        by_stride = {
            stride.integer: entry.position
            for entry, stride in zip(position, view.strides, strict=True)
            if isinstance(entry, Dim) and varied.count(entry.position) == 1 and not self._ragged(entry.position)
        }
        run: list[int] = []
        length = 1
        while view.swizzle is None and length in by_stride:
            run.insert(0, by_stride[length])
            length *= self.extents[run[0]]
        return run

    def _places(self, position: Position, run: list[int], mask: Value | None) -> tuple[list[Value], tuple[int, ...]]:
        """The indices at which runs start, and their joint shape."""
        places = [
            self.starts[entry.position] if isinstance(entry, Dim) and entry.position in run else self.index(entry)
            for entry in position
        ]
        shape = np.broadcast_shapes(*(place.shape for place in places))
        if mask and (wider := np.broadcast_shapes(shape, mask.shape)) != shape:
            places[-1], shape = indices.spread(self.build, places[-1], wider), wider
        return places, shape

    def _memory_order(self, run: list[int]) -> list[int]:
        return [axis for axis, loop in enumerate(self.axes) if loop not in run] + [
            self.axes.index(loop) for loop in run
        ]


def each_tile(
    build: Translator, sizes: Sequence[Index], body: Callable[[Tile], None], whole: Sequence[int] = ()
) -> None:
    """For a nest of parallel loops."""
    Tile.of(build, sizes, whole=whole).sweep(range(len(sizes)), body)


def identity(rank: int) -> list[Expr | Value]:
    return [Dim(loop) for loop in range(rank)]


def copy(build: Translator, source: View, destination: View) -> None:
    position = identity(len(source.sizes))
    sizes = [own if own.constant is not None else other for own, other in zip(source.sizes, destination.sizes)]
    each_tile(build, sizes, lambda tile: tile.write(destination, position, tile.read(source, position)))


def fill(build: Translator, destination: View, value: Value) -> None:
    each_tile(build, destination.sizes, lambda tile: tile.write(destination, identity(len(tile.sizes)), value))


def read_whole(build: Translator, view: View) -> Value:
    """All of a view, as one vector."""
    tile = _covering(build, view)
    return indices.reshape(build, tile.read(view, identity(len(view.sizes))), tile.extents)


def write_whole(build: Translator, view: View, value: Value) -> None:
    tile = _covering(build, view)
    tile.write(view, identity(len(view.sizes)), indices.reshape(build, value, tile.shape))


def _covering(build: Translator, view: View) -> Tile:
    if not all(size.integer for size in view.sizes):
        raise InputError("a size that is zero, or is known only at run time, is not modelled here")
    return Tile.of(build, view.sizes, whole=range(len(view.sizes)))


def rearrange(
    build: Translator, value: Value, split: Sequence[int], order: Sequence[int], shape: tuple[int, ...]
) -> Value:
    """Reshapes to `split`, transposes, and reshapes to `shape`."""
    if list(order) == sorted(order):
        return indices.reshape(build, value, shape)
    turned = vector_of(tuple(split[axis] for axis in order), value.element)
    value = build.move(
        Opcode.TRANSPOSE, indices.reshape(build, value, tuple(split)), type=turned, immediate=tuple(order)
    )
    return indices.reshape(build, value, shape)


def _extent(size: int | None, room: int) -> int:
    """A divisor of the size if one comes near to filling the room, since a ragged tile is slower."""
    room = max(room, 1)
    if size is None or size <= room:
        return min(room, _UNBOUNDED) if size is None else max(size, 1)
    return next((extent for extent in range(room, room // 4, -1) if size % extent == 0), room)


def _packed(view: View) -> bool:
    return views.stored_bits(view.element) < 8 and not view.unpacked


def _loops_in(entry: Expr | Value) -> list[int]:
    return [] if isinstance(entry, Value) else dims_in(entry)
