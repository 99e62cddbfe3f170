"""distribute-data-tiled: operands arrive packed in the order that lanes want them, so LDS is not needed.

A packed operand is a new argument, which `simgpu.packed` describes and the launch fills from the plain one. Its axes
number the tiles, and then swizzle one: waves, the intrinsics of a wave, lanes, steps along K, and a lane's slots.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial, reduce

from simgpu.ir.affine import AffineMap, Binary, Dim, Expr
from simgpu.ir.attributes import DenseArray
from simgpu.ir.core import Op, Value
from simgpu.ir.types import FunctionType, MemRefType
from simgpu.lowering.builder import Builder, Index, Point, Trips, segments
from simgpu.lowering.config import Config
from simgpu.lowering.fragments import Factor, Operand, Wave
from simgpu.lowering.indexing import Axis, window_of
from simgpu.lowering.pieces import distribute, zero
from simgpu.lowering.select_config import steps_in
from simgpu.lowering.structured import Nest, View
from simgpu.program.types import VectorType


def distribute_data_tiled(module: Op) -> None:
    distribute(module, "data-tiled", _emit)


def _emit(build: Builder, function: Op, config: Config, nest: Nest) -> None:
    wave = Wave(build, function, config, nest)
    packed = [_pack(build, function, wave, operand) for operand in wave.operands]

    def trip(build: Builder, at: Point, accumulators: list[Value]) -> list[Value]:
        vectors = [operand.read(build, at) for operand in packed]
        for step in range(wave.unroll[2]):
            fragments = [
                [build.extract(vector, number, step) for number in range(wave.unroll[operand.side])]
                for operand, vector in zip(wave.operands, vectors)
            ]
            accumulators = wave.multiply(build, fragments, accumulators)
        return accumulators

    tiles = {dim: Trips(steps_in(nest.root.sizes[dim] or 0, config.tile[dim])) for dim in nest.root.reductions}
    wave.finish(build, build.loops(tiles, wave.begin(build), trip))


def thread_indices(build: Builder, thread: Index, factors: Sequence[Factor]) -> list[Index]:
    """A thread's place along the axes of a swizzle that waves and lanes share out.

    On RDNA3 the two halves of a wave hold the same elements. The digit that tells them apart is no axis of the data,
    but it is a digit of the thread's number: leave it out of the basis, and the digits above it are misread.
    """
    digits = build.delinearize(thread, [factor.size for factor in factors])
    return [digit for digit, factor in zip(digits, factors) if factor.dim is not None]


@dataclass(frozen=True)
class _Packed:
    buffer: Value
    loops: list[int]  # those that its leading axes count the tiles of
    workgroup: Point  # the tile's number along each parallel loop
    thread: list[Index]  # its wave, and its lane's digits
    shape: tuple[int, int, int]  # what a lane reads: intrinsics, steps along K, slots

    def read(self, build: Builder, at: Point) -> Value:
        assert isinstance(self.buffer.type, MemRefType)
        tiles = [{**self.workgroup, **at}[dim] for dim in self.loops]
        indices = [build.index(index) for index in (*tiles, self.thread[0], 0, *self.thread[1:], 0, 0)]
        rank, element = len(indices), self.buffer.type.element
        return build.value(
            "vector.transfer_read",
            [self.buffer, *indices, zero(build, element)],
            VectorType(self.shape, element),
            in_bounds=(True,) * 3,
            operandSegmentSizes=segments(1, rank, 1, 0),
            permutation_map=AffineMap(rank, 0, (Dim(len(tiles) + 1), Dim(rank - 2), Dim(rank - 1))),
        )


def _pack(build: Builder, function: Op, wave: Wave, operand: Operand) -> _Packed:
    tile, side, fragment = wave.config.tile, operand.side, operand.fragment
    whole, offsets = _untiled(operand.matrix.view) if operand.matrix.view else (None, {})
    if not whole or None in whole.shape:
        raise wave.nest.root.op.error("only operands that are plain buffers of static shape are data-tiled")
    sizes = {dim: size or 0 for dim, size in zip(whole.dims, whole.shape)}
    loops = sorted(dim for dim in whole.loops if dim != wave.contraction.block)
    intrinsics = Factor(wave.config.dims[side], wave.unroll[side], wave.steps[side])
    waves = Factor(intrinsics.dim, wave.config.waves[side], intrinsics.size * intrinsics.stride)
    steps = Factor(wave.config.dims[2], wave.unroll[2], wave.steps[2])
    axes = [
        *([Factor(dim, steps_in(sizes[dim], tile[dim]), tile[dim])] for dim in loops),
        [waves],
        [intrinsics],
        *([factor] for factor in fragment.lanes if factor.dim is not None),
        [steps],
        fragment.slots,
    ]
    thread = build.add(build.multiply(wave.position[side], wave.size), wave.lane)
    return _Packed(
        _add_argument(function, whole, axes),
        loops,
        {dim: build.divide(offsets.get(dim, 0), tile[dim]) for dim in loops if dim in wave.nest.parallel},
        thread_indices(build, thread, [waves, *fragment.lanes]),
        (intrinsics.size, steps.size, _size(fragment.slots)),
    )


def _size(factors: Sequence[Factor]) -> int:
    return math.prod(factor.size for factor in factors)


def _untiled(view: View) -> tuple[View, dict[Axis, Index]]:
    """The whole of which a workgroup has a tile, and where that tile starts."""
    op = view.value.op
    if not op or op.name != "memref.subview":
        return view, {}
    return View(op.operands[0], view.dims), dict(zip(view.dims, op.mixed("static_offsets", op.segments()[1])))


def _add_argument(function: Op, whole: View, axes: Sequence[Sequence[Factor]]) -> Value:
    plain = whole.value
    while plain.op:  # through the view of a bitcast
        if plain.op.name == "memref.get_global":
            raise plain.op.error("a constant is not data-tiled: pass it as an argument")
        plain = plain.op.operands[0]
    arguments = function.body.arguments
    packing = {
        "argument": arguments.index(plain),
        "map": AffineMap(len(axes), 0, tuple(_coordinate(dim, axes) for dim in whole.dims)),
        "shape": DenseArray(whole.shape),
    }
    earlier = function.attributes.get("arg_attrs", ({},) * len(arguments))
    function.attributes["arg_attrs"] = (*earlier, {"simgpu.packed": packing})
    arguments.append(Value(MemRefType(tuple(map(_size, axes)), whole.element), f"%packed{len(arguments)}"))
    function.attributes["function_type"] = FunctionType(tuple(argument.type for argument in arguments), ())
    return arguments[-1]


def _coordinate(dim: Axis, axes: Sequence[Sequence[Factor]]) -> Expr:
    """The plain index along a loop, as a function of the packed indices."""
    terms: list[Expr] = []
    for axis, factors in enumerate(axes):
        for place, factor in enumerate(factors):
            if factor.dim == dim and factor.size > 1:
                term: Expr = Dim(axis)
                term = Binary("floordiv", term, below) if (below := _size(factors[place + 1 :])) > 1 else term
                term = Binary("mod", term, factor.size) if place else term
                terms.append(Binary("*", term, factor.stride) if factor.stride > 1 else term)
    return reduce(partial(Binary, "+"), terms) if terms else window_of(dim).offset
