"""What one thread holds of a workgroup's tile, and how it reads, computes and writes that much as one vector."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from simgpu.ir.affine import AffineMap, Dim
from simgpu.ir.attributes import Bits, Dense
from simgpu.ir.core import Block, Op, Value
from simgpu.lowering.builder import Builder, Point, segments
from simgpu.lowering.config import Config, require, set_launch, wave_size
from simgpu.lowering.rewriter import functions, remove_dead_code, rewrite
from simgpu.lowering.structured import Nest, Structured, View
from simgpu.program.types import I1, INDEX, FloatType, Type, VectorType

_DIVISIONS = {f"arith.{name}" for name in ("divsi", "divui", "remsi", "remui", "ceildivsi", "ceildivui", "floordivsi")}


def distribute(module: Op, strategy: str, emit: Callable[[Builder, Op, Config, Nest], None]) -> None:
    """Has `emit` write the threads' code in place of the linalg in each function that is configured for `strategy`."""
    for function in functions(module):
        config = Config.of(function)
        if config.strategy != strategy:
            raise function.error(f"it is configured for distribute-{config.strategy}")
        if not any(op.name == "scf.forall" for op in function.body.ops):
            raise function.error("it has not been tiled: run tile-to-workgroups first")

        def workgroup(forall: Op, outer: Builder, function: Op = function, config: Config = config) -> list[Value]:
            nest = Nest.within(forall)
            sizes = nest.root.sizes
            fits = len(config.tile) == len(sizes) and all(
                (sizes[dim] or 0) <= config.tile[dim] for dim in nest.parallel
            )
            require(function, fits, "the tile that it was tiled by")
            *ops, end = forall.body.ops
            block = Block(forall.body.arguments, [op for op in ops if op.name != "linalg.generic"])
            emit(outer.into(block.ops, nest.root.op.line), function, config, nest)
            block.ops.append(end)
            return outer.op(forall.name, [], [], [block], **forall.attributes).results

        rewrite(function, {"scf.forall": workgroup})
        remove_dead_code(function)
        set_launch(function, block=config.block(wave_size(function)))
        Config.remove(function)


def zero(build: Builder, type: Type) -> Value:
    """All bits clear, which pads a scale (a format with no zero) as well as anything else."""
    return build.constant(Bits(0) if isinstance(type, FloatType) else 0, type)


@dataclass(frozen=True)
class Piece:
    """Runs of `length` elements along loop `dim`, one from each of `starts`. What lies past an edge reads as zero."""

    tile: Sequence[int]  # how far each loop steps: a size that this does not divide has an edge
    starts: Sequence[Point]
    dim: int | None = None
    length: int = 1

    @property
    def size(self) -> int:
        return len(self.starts) * self.length

    def has_edge(self, dim: int, size: int | None) -> bool:
        return size is None or size % self.tile[dim] != 0

    def _transfer(self, view: View) -> tuple[tuple[int, ...], dict[str, Any]]:
        """The vector shape and attributes of a transfer. It checks bounds only on the axes that its vector has."""
        axes = [(axis, dim) for axis, dim in enumerate(view.dims) if dim is not None]
        edges = {axis for axis, dim in axes if self.has_edge(dim, view.shape[axis])}
        axes = [(axis, dim) for axis, dim in axes if axis in edges or dim == self.dim]
        attributes = {
            "in_bounds": tuple(axis not in edges for axis, _ in axes),
            "permutation_map": AffineMap(len(view.dims), 0, tuple(Dim(axis) for axis, _ in axes)),
        }
        return tuple(self.length if dim == self.dim else 1 for _, dim in axes), attributes

    def read(self, build: Builder, view: View) -> Value:
        shape, attributes = self._transfer(view)
        runs = []
        for start in self.starts:
            indices = _indices(build, view, start)
            if shape:
                operands, sizes = [view.value, *indices, zero(build, view.element)], segments(1, len(indices), 1, 0)
                type = VectorType(shape, view.element)
                run = build.value("vector.transfer_read", operands, type, operandSegmentSizes=sizes, **attributes)
                run = build.reshape(run, max(shape))
            else:
                run = build.value("memref.load", [view.value, *indices], view.element)
            runs.append(build.broadcast(run, self.length))
        return build.concatenate(runs)

    def write(self, build: Builder, view: View, vector: Value) -> None:
        shape, attributes = self._transfer(view)
        for number, start in enumerate(self.starts):
            indices = _indices(build, view, start)
            if shape:
                run = build.reshape(build.slice(vector, number * self.length, self.length), *shape)
                sizes = segments(1, 1, len(indices), 0)
                build.op("vector.transfer_write", [run, view.value, *indices], operandSegmentSizes=sizes, **attributes)
            else:
                build.op("memref.store", [build.extract(vector, number), view.value, *indices])

    def positions(self, build: Builder, dim: int) -> Value:
        """Where along a loop each element lies."""
        runs = [build.broadcast(build.index(start[dim]), self.length) for start in self.starts]
        if dim == self.dim and self.length > 1:
            type = VectorType((self.length,), INDEX)
            steps = build.attribute(Dense(tuple(range(self.length)), type), type)
            runs = [build.binary("arith.addi", run, steps) for run in runs]
        return build.concatenate(runs)

    def inside(self, build: Builder, structured: Structured, dims: Sequence[int]) -> Value:
        """Which elements lie within the edges of some loops."""
        mask = None
        for dim in dims:
            if self.has_edge(dim, size := structured.sizes[dim]):
                view = next(view for view in structured.views if dim in view.dims)
                end = size or build.value("memref.dim", [view.value, build.index(view.dims.index(dim))], INDEX)
                within = build.compare("ult", self.positions(build, dim), build.broadcast(build.index(end), self.size))
                mask = within if mask is None else build.binary("arith.andi", mask, within)
        return mask or build.constant(1, VectorType((self.size,), I1))

    def compute(self, build: Builder, structured: Structured, held: Mapping[Value, Value] = {}) -> list[Value]:
        """What a linalg operation yields for this piece. Buffers in `held` are in registers; the rest are read."""
        vectors: dict[Value, Value] = {}

        def vector(scalar: Value) -> Value:
            if scalar not in vectors:
                if view := structured.view_of(scalar):
                    vectors[scalar] = held.get(view.value) or self.read(build, view)
                else:
                    vectors[scalar] = build.broadcast(scalar, self.size)
            return vectors[scalar]

        for op in structured.op.body.ops[:-1]:
            if op.name == "linalg.index":
                vectors[op.result] = self.positions(build, op.attributes["dim"])
                continue
            operands = [vector(operand) for operand in op.operands]
            if op.name in _DIVISIONS:  # padding must not be divided by
                inside = self.inside(build, structured, range(len(structured.sizes)))
                operands[1] = build.select(inside, operands[1], build.constant(1, operands[1].type))
            types = [VectorType((self.size,), result.type) for result in op.results]
            copy = build.into(build.ops, op.line).op(op.name, operands, types, **op.attributes)
            vectors.update(zip(op.results, copy.results))
        return [vector(scalar) for scalar in structured.yielded]

    def accumulate(self, build: Builder, root: Structured, accumulators: Sequence[Value]) -> list[Value]:
        return self.compute(build, root, _held(root, accumulators))

    def begin(self, build: Builder, nest: Nest) -> list[Value]:
        """The accumulators' first values."""
        return self.compute(build, nest.prologue) if nest.prologue else []

    def finish(self, build: Builder, nest: Nest, values: Sequence[Value]) -> None:
        """Takes what the root yields through the epilogue, and into the results."""
        if nest.epilogue:
            values = self.compute(build, nest.epilogue, _held(nest.root, values))
        for view, value in zip(nest.all[-1].outputs, values):
            self.write(build, view, value)


def _held(root: Structured, accumulators: Sequence[Value]) -> dict[Value, Value]:
    return {view.value: value for view, value in zip(root.outputs, accumulators)}


def _indices(build: Builder, view: View, start: Point) -> list[Value]:
    return [build.index(0 if dim is None else start[dim]) for dim in view.dims]


def reduction_ranges(root: Structured, config: Config) -> dict[int, range]:
    return {dim: range(0, root.size(dim), config.tile[dim]) for dim in root.reductions}
