"""tile-to-workgroups: gives each workgroup, still of one thread, a tile of the parallel loops.

The tiles at an edge are smaller, so their subviews have dynamic sizes. Those sizes are what later passes mask by.
"""

import math

from simgpu.ir.affine import Binary, Expr, Sym
from simgpu.ir.attributes import DYNAMIC, DenseArray, Opaque
from simgpu.ir.core import Block, Op, Value
from simgpu.ir.types import MemRefType, StridedLayout
from simgpu.lowering.builder import Builder, Index, editing, segments
from simgpu.lowering.config import Config, dynamic_sizes, require, set_grid
from simgpu.lowering.indexing import Window, index_at, window_of
from simgpu.lowering.rewriter import functions, remove_dead_code, replace_uses
from simgpu.lowering.structured import Nest, View, static_shape
from simgpu.program.types import INDEX

MAX_WORKGROUPS = 2**31 - 1


def tile_to_workgroups(module: Op) -> None:
    for function in functions(module):
        _tile(function, Config.of(function), Nest.within(function))
        remove_dead_code(function)


def _tile(function: Op, config: Config, nest: Nest) -> None:
    require(function, len(config.tile) == len(nest.root.sizes), "a tile size for each loop")
    block = Block([Value(INDEX, "%workgroup")])
    with editing(function) as outer:
        outer.ops += [op for op in function.body.ops[:-1] if op.name != "linalg.generic"]
        result = nest.all[-1].outputs[0]
        wholes = [nest.root.sizes[dim] or outer.dim(result.value, result.dims.index(dim)) for dim in nest.parallel]
        counts = [tile_count(outer, whole, tile) for whole, tile in zip(wholes, config.tile)]
        total = outer.product(counts)
        if isinstance(total, int) and total > MAX_WORKGROUPS:
            raise nest.root.op.error(f"it needs {total} workgroups, and a grid holds {MAX_WORKGROUPS}")
        build = outer.into(block.ops, nest.root.op.line)
        numbers = build.delinearize(block.arguments[0], counts)
        offsets = {dim: build.multiply(number, config.tile[dim]) for dim, number in enumerate(numbers)}
        sizes = {dim: _size(build, wholes[dim], config.tile[dim], offsets[dim]) for dim in nest.parallel}
        tiles: dict[View, Value] = {}
        for structured in nest.all:
            for view in structured.views:
                if view not in tiles:
                    tiles[view] = _tile_of(build, view, config, offsets, sizes)
            structured.op.operands = [tiles[view] for view in structured.views]
            _shift_indices(build, structured.op, offsets)
            build.ops.append(structured.op)
        build.op("scf.forall.in_parallel", [], [], [Block()])
        outer.op(
            "scf.forall",
            [] if isinstance(total, int) else [total],
            [],
            [block],
            mapping=(Opaque("gpu.block", "x"),),
            operandSegmentSizes=segments(0, isinstance(total, Value) * 1, 0, 0),
            staticLowerBound=DenseArray([0]),
            staticStep=DenseArray([1]),
            staticUpperBound=DenseArray([total if isinstance(total, int) else DYNAMIC]),
        )
        outer.op("func.return")

    def factor(dim: int, count: Index) -> Expr:
        if isinstance(count, int):
            return count
        size = Sym(dynamic_sizes(function).index((result.value, result.dims.index(dim))))
        return size if config.tile[dim] == 1 else Binary("ceildiv", size, config.tile[dim])

    set_grid(function, [factor(dim, count) for dim, count in enumerate(counts)])


def tile_count(build: Builder, size: Index, tile: int) -> Index:
    return build.divide(build.add(size, tile - 1), tile)


def _size(build: Builder, whole: Index, tile: int, offset: Index) -> Index:
    if isinstance(whole, int) and (whole <= tile or whole % tile == 0):
        return min(whole, tile)
    return 1 if tile == 1 else build.binary("arith.minui", build.subtract(whole, offset), tile)


def _tile_of(build: Builder, view: View, config: Config, offsets: dict[int, Index], sizes: dict[int, Index]) -> Value:
    """Along a window, the tile goes on to the end of the buffer."""
    buffer = view.value
    if buffer.op and buffer.op.name == "memref.alloc":  # an accumulator: each workgroup needs only its own tile
        shape = [min(size or tile, tile) for size, tile in zip(view.shape, config.tile)]
        buffer, offsets = build.allocate(shape, view.element), {}
    wholes = [build.dim(buffer, axis) for axis in range(len(view.dims))]
    corner = dict.fromkeys(view.loops, 0) | offsets
    starts = [index_at(build, Window(window_of(axis).strides), corner) for axis in view.dims]
    extents = [
        build.subtract(whole, start) if isinstance(axis, Window) else sizes.get(axis, whole)
        for axis, whole, start in zip(view.dims, wholes, starts)
    ]
    if extents == wholes:
        return buffer
    inner = [static_shape(buffer)[axis + 1 :] for axis in range(len(wholes))]
    strides = tuple(math.prod(size or 0 for size in each) or None for each in inner)
    moving, varying = ([index for index in indices if isinstance(index, Value)] for indices in (starts, extents))
    static = tuple(None if isinstance(extent, Value) else extent for extent in extents)
    return build.value(
        "memref.subview",
        [buffer, *moving, *varying],
        MemRefType(static, view.element, StridedLayout(strides, None if moving else 0)),
        operandSegmentSizes=segments(1, len(moving), len(varying), 0),
        static_offsets=DenseArray(DYNAMIC if isinstance(start, Value) else start for start in starts),
        static_sizes=DenseArray(DYNAMIC if size is None else size for size in static),
        static_strides=DenseArray([1] * len(wholes)),
    )


def _shift_indices(build: Builder, op: Op, offsets: dict[int, Index]) -> None:
    """`linalg.index` now counts from the start of the tile."""
    ops, op.body.ops = op.body.ops, []
    inner, shifted = build.into(op.body.ops), {}
    for old in ops:
        if old.name == "linalg.index":
            local = inner.value(old.name, [], INDEX, **old.attributes)
            shifted[old.result] = inner.index(inner.add(local, offsets.get(old.attributes["dim"], 0)))
        else:
            inner.ops.append(old)
    replace_uses(op, shifted)
