"""tile-to-workgroups: gives each workgroup, still of one thread, a tile of the parallel loops.

The tiles at an edge are smaller, so their subviews have dynamic sizes. Those sizes are what later passes mask by.
"""

import math

from simgpu.ir.attributes import DYNAMIC, DenseArray, Opaque
from simgpu.ir.core import Block, Op, Value
from simgpu.ir.types import MemRefType, StridedLayout
from simgpu.lowering.builder import Builder, Index, editing, segments
from simgpu.lowering.config import Config, require, set_launch
from simgpu.lowering.rewriter import functions, remove_dead_code, replace_uses
from simgpu.lowering.structured import Nest, View
from simgpu.program.types import INDEX

MAX_WORKGROUPS = 2**31 - 1


def tile_to_workgroups(module: Op) -> None:
    for function in functions(module):
        _tile(function, Config.of(function), Nest.within(function))
        remove_dead_code(function)


def _tile(function: Op, config: Config, nest: Nest) -> None:
    require(function, len(config.tile) == len(nest.root.sizes), "a tile size for each loop")
    counts = [tile_count(nest.root.size(dim), config.tile[dim]) for dim in nest.parallel]
    if math.prod(counts) > MAX_WORKGROUPS:
        raise nest.root.op.error(f"it needs {math.prod(counts)} workgroups, and a grid holds {MAX_WORKGROUPS}")
    block = Block([Value(INDEX, "%workgroup")])
    with editing(function) as outer:
        outer.ops += [op for op in function.body.ops[:-1] if op.name != "linalg.generic"]
        build = outer.into(block.ops, nest.root.op.line)
        numbers = build.delinearize(block.arguments[0], counts)
        offsets = {dim: build.multiply(number, config.tile[dim]) for dim, number in enumerate(numbers)}
        sizes = {dim: _size(build, nest.root.size(dim), config.tile[dim], offsets[dim]) for dim in nest.parallel}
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
            [],
            [],
            [block],
            mapping=(Opaque("gpu.block", "x"),),
            operandSegmentSizes=segments(0, 0, 0, 0),
            staticLowerBound=DenseArray([0]),
            staticStep=DenseArray([1]),
            staticUpperBound=DenseArray([math.prod(counts)]),
        )
        outer.op("func.return")
    set_launch(function, grid=math.prod(counts))


def tile_count(size: int, tile: int) -> int:
    return -(-size // tile)


def _size(build: Builder, whole: int, tile: int, offset: Index) -> Index:
    if whole <= tile or whole % tile == 0:
        return min(whole, tile)
    return build.binary("arith.minui", build.binary("arith.subi", whole, offset), tile)


def _tile_of(build: Builder, view: View, config: Config, offsets: dict[int, Index], sizes: dict[int, Index]) -> Value:
    buffer, shape = view.value, [size or 0 for size in view.shape]
    if buffer.op and buffer.op.name == "memref.alloc":  # an accumulator: each workgroup needs only its own tile
        shape = [min(size, tile) for size, tile in zip(shape, config.tile)]
        buffer, offsets = build.allocate(shape, view.element), {}
    starts = [0 if dim is None else offsets.get(dim, 0) for dim in view.dims]
    extents = [size if dim is None else sizes.get(dim, size) for dim, size in zip(view.dims, shape)]
    if extents == shape:
        return buffer
    strides = tuple(math.prod(shape[axis + 1 :]) for axis in range(len(shape)))
    moving, varying = ([index for index in indices if isinstance(index, Value)] for indices in (starts, extents))
    static = tuple(None if isinstance(extent, Value) else extent for extent in extents)
    return build.value(
        "memref.subview",
        [buffer, *moving, *varying],
        MemRefType(static, view.element, StridedLayout(strides, None if moving else 0)),
        operandSegmentSizes=segments(1, len(moving), len(varying), 0),
        static_offsets=DenseArray(DYNAMIC if isinstance(start, Value) else start for start in starts),
        static_sizes=DenseArray(DYNAMIC if size is None else size for size in static),
        static_strides=DenseArray([1] * len(shape)),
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
