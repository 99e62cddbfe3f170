"""IREE's operations that copy elements by computed indices: maps, gathers, scatters and im2col."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from simgpu.frontends.mlir.structured import bodies, tiles
from simgpu.frontends.mlir.structured.gathering import all_of, inside, read_or
from simgpu.frontends.mlir.structured.tiles import Position, Tile
from simgpu.frontends.mlir.tensors import claims
from simgpu.frontends.mlir.translator import Translator
from simgpu.frontends.mlir.views import View
from simgpu.ir.affine import Dim
from simgpu.ir.attributes import DYNAMIC
from simgpu.ir.core import Op
from simgpu.ops.registry import operation
from simgpu.program import indices
from simgpu.program.indices import Index
from simgpu.program.opcodes import Opcode
from simgpu.program.ssa import Value
from simgpu.program.types import I1, vector_of


@operation("iree_linalg_ext.map_store", "iree_linalg_ext.map_scatter")
def map_store(op: Op, build: Translator, source: View | Value, destination: View) -> None:
    def sweep(visit: claims.Visit) -> None:
        def place(tile: Tile) -> None:
            *position, last, wanted = bodies.call_at_indices(tile, op.body)
            visit(tile, [*position, indices.spread(build, last, tile.shape)], wanted)

        if isinstance(source, View):
            bodies.each_tile(build, op.body, source.sizes, place)
        elif bodies.is_vectorisable(op.body):
            place(Tile.of(build, source.shape, whole=range(len(source.shape))))
        else:
            raise op.error("on a vector, only arithmetic is modelled in its body")

    def move(tile: Tile, position: Position, wanted: Value | None) -> None:
        if isinstance(source, View):
            values = tile.read(source, tiles.identity(len(source.sizes)))
        else:
            values = indices.reshape(build, source, tile.shape)
        tile.write(destination, position, values, wanted)

    sweep(move)
    claims.claim_scattered(op, build, destination, sweep)


@operation("iree_linalg_ext.map_load", "iree_linalg_ext.map_gather")
def map_load(op: Op, build: Translator, source: View, destination: View) -> None:
    def move(tile: Tile) -> None:
        *position, padding = bodies.call_at_indices(tile, op.body)
        values = read_or(tile, source, position, inside(build, source, position), padding)
        tile.write(destination, tiles.identity(len(destination.sizes)), values)

    bodies.each_tile(build, op.body, destination.sizes, move)


class _Slices:
    """The slices of `whole` that a gather or scatter reaches. `batch` loops run over them, the rest within one."""

    def __init__(self, op: Op, whole: View, slices: View, starts: View, mask: Sequence[View]) -> None:
        self.axes, self.starts, self.mask = op.attributes["dimension_map"], starts, mask
        self.rank, self.loops = len(whole.sizes), len(slices.sizes)
        self.batch = self.loops - (self.rank - len(self.axes))
        if len(starts.sizes) - self.batch not in (0, 1):
            raise op.error("the ranks of its operands do not fit its dimension map")

    def position(self, tile: Tile) -> Position:
        build, batch = tile.build, tiles.identity(self.batch)
        position: list[Dim | Value | int] = [0] * len(self.axes)
        position += [Dim(loop) for loop in range(self.batch, self.loops)]
        for at, axis in enumerate(self.axes):
            start = tile.read(self.starts, [*batch, at][: len(self.starts.sizes)])
            position[axis] = indices.add(build, indices.to_index(build, start), tile.index(position[axis]))
        return position

    def wanted(self, tile: Tile) -> Value | None:
        if not self.mask:
            return None
        flags = tile.read(self.mask[0], tiles.identity(self.batch))
        return flags if flags.element == I1 else tile.build.emit("arith.trunci", flags, type=vector_of(flags.shape, I1))


@operation("iree_linalg_ext.gather")
def gather(op: Op, build: Translator, source: View, starts: View, *others: View) -> None:
    *mask, result = others
    slices = _Slices(op, source, result, starts, mask)

    def move(tile: Tile) -> None:
        wanted = slices.wanted(tile)
        tile.write(result, tiles.identity(slices.loops), tile.read(source, slices.position(tile), wanted), wanted)

    tiles.each_tile(build, result.sizes, move)


@operation("iree_linalg_ext.scatter")
def scatter(op: Op, build: Translator, updates: View, starts: View, *others: View) -> None:
    """Updates that may meet are made one at a time, in order."""
    *mask, result = others
    slices = _Slices(op, result, updates, starts, mask)
    is_unique = op.attributes.get("unique_indices", True)
    together = range(0 if is_unique else slices.batch, slices.loops) if bodies.is_vectorisable(op.body) else ()

    def sweep(visit: claims.Visit) -> None:
        first = Tile.of(build, updates.sizes, together)
        first.sweep(range(slices.loops), lambda tile: visit(tile, slices.position(tile), slices.wanted(tile)))

    def update(tile: Tile, position: Position, wanted: Value | None) -> None:
        new, old = tile.read(updates, tiles.identity(slices.loops)), tile.read(result, position, wanted)
        tile.write(result, position, bodies.call(tile, op.body, new, old)[0], wanted)

    sweep(update)
    if is_unique:
        claims.claim_scattered(op, build, result, sweep)


class _Number(NamedTuple):
    """Some axes of an im2col's result, which together count through `basis`."""

    offsets: Sequence[Index]
    strides: Sequence[Index]
    basis: Sequence[Index]


def _numbers(op: Op, build: Translator) -> list[_Number]:
    offsets, sizes = op.segments()[3:5]
    dynamic = iter(build.each(sizes))
    return [
        _Number([offset], [1], [next(dynamic) if size == DYNAMIC else size for size in basis])
        for offset, basis in zip(build.each(op.mixed("static_offsets", offsets)), op.attributes["static_output_sizes"])
    ]


def _old_numbers(op: Op, build: Translator, image: View, windowed: list[int]) -> list[_Number]:
    """Before it had `output_sizes`, all of M was one number and all of K another, in bases taken from the image."""
    attributes, names = op.attributes, ("kernel_size", "m_offset", "m_strides", "k_offset", "k_strides")
    kernel, *lists = (build.each(op.mixed(f"static_{name}", own)) for name, own in zip(names, op.segments()[2:]))
    corners = []
    for size, axis, stride, dilation in zip(kernel, *(attributes[name] for name in ("m_pos", "strides", "dilations"))):
        room = indices.linear(build, (image.sizes[axis],), (size, -dilation), (dilation + stride - 1,))
        corners.append(indices.combine(build, Opcode.FLOOR_DIV, room, stride))
    window = dict(enumerate(image.sizes)) | dict(zip(attributes["m_pos"], kernel))
    return [
        *[_Number([0], [1], [1])] * len(attributes["batch_pos"]),
        _Number(lists[0], lists[1], corners),
        _Number(lists[2], lists[3], [window[axis] for axis in windowed]),
    ]


@operation("iree_linalg_ext.im2col")
def im2col(op: Op, build: Translator, image: View, result: View, *_: Value) -> None:
    attributes = op.attributes
    batch, slid = attributes["batch_pos"], attributes["m_pos"]
    windowed = [axis for axis in range(len(image.sizes)) if axis not in batch]
    windowed = [windowed[at] for at in attributes.get("input_k_perm") or range(len(windowed))]
    is_old = "static_m_offset" in attributes
    numbers = _old_numbers(op, build, image, windowed) if is_old else _numbers(op, build)
    *own_pads, padding = [[]] * 5 if is_old else op.segments()[5:]
    names = "input_pad_low", "input_pad_high", "output_pad_low", "output_pad_high"
    pads = [
        build.each(op.mixed(f"static_{name}", own)) if attributes.get(f"static_{name}") else []
        for name, own in zip(names, own_pads, strict=True)
    ]
    before, (first, last) = pads[0], pads[2:]

    def move(tile: Tile) -> None:
        # The result's axes, in the order batch, M, K, spell out: the batch, the window's corner, the place within it.
        loops = iter(np.argsort(attributes.get("output_perm") or range(len(result.sizes))).tolist())
        digits: list[Value] = []
        for offsets, strides, basis in numbers:
            counts = [indices.add(build, offset, tile.index(Dim(next(loops)))) for offset in offsets]
            digits += indices.delinearize(build, indices.linear(build, *zip(counts, strides)), basis[1:])
        corners, within = digits[len(batch) : len(batch) + len(slid)], digits[len(batch) + len(slid) :]
        found = dict(zip(batch, digits)) | dict(zip(windowed, within, strict=True))
        for axis, corner, stride, dilation in zip(
            slid, corners, attributes["strides"], attributes["dilations"], strict=True
        ):
            found[axis] = indices.linear(build, (corner, stride), (found[axis], dilation))
        position = [found[axis] for axis in range(len(image.sizes))]
        for axis, amount in enumerate(before):
            position[axis] = indices.linear(build, (position[axis],), (amount, -1))
        masks = [inside(build, image, position)] if padding else []
        for loop, (low, high) in enumerate(zip(first, last)):
            index = indices.linear(build, (tile.index(Dim(loop)),), (low, -1))
            masks.append(
                indices.within(build, index, indices.linear(build, (result.sizes[loop],), (low, -1), (high, -1)))
            )
        otherwise = build[padding[0]] if padding else build.zeros(image.element)
        tile.write(
            result, tiles.identity(len(result.sizes)), read_or(tile, image, position, all_of(build, masks), otherwise)
        )

    tiles.each_tile(build, result.sizes, move)
