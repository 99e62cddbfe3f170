"""What one thread holds of a workgroup's tile, and how it reads, computes and writes that much as one vector."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from simgpu.ir.affine import AffineMap, Dim
from simgpu.ir.attributes import Bits
from simgpu.ir.core import Block, Op, Value
from simgpu.lowering.builder import Builder, Point, Trips, segments
from simgpu.lowering.config import Config, require, set_launch, wave_size
from simgpu.lowering.indexing import Axis, Window, index_at, shifted, stride_along
from simgpu.lowering.rewriter import functions, remove_dead_code, rewrite
from simgpu.lowering.structured import Nest, Structured, View
from simgpu.program.types import FloatType, Type, VectorType

_DIVISIONS = {f"arith.{name}" for name in ("divsi", "divui", "remsi", "remui", "ceildivsi", "ceildivui", "floordivsi")}


def distribute(module: Op, strategy: str, emit: Callable[[Builder, Op, Config, Nest], None]) -> None:
    """Has `emit` write the threads' code in place of the linalg in each function that is configured for `strategy`."""
    for function in _configured_for(module, strategy):
        config = Config.of(function)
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
            return outer.op(forall.name, forall.operands, [], [block], **forall.attributes).results

        rewrite(function, {"scf.forall": workgroup})
        remove_dead_code(function)
        set_launch(function, block=config.block(wave_size(function)))
        Config.remove(function)


def _configured_for(module: Op, strategy: str) -> list[Op]:
    """The other kernels of a program are left to the other passes, but one at least must be this pass's."""
    configured = [function for function in functions(module) if Config.is_on(function)] or functions(module)
    chosen = [function for function in configured if Config.of(function).strategy == strategy]
    if configured and not chosen:
        raise configured[0].error(f"it is configured for distribute-{Config.of(configured[0]).strategy}")
    return chosen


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
        return self.tile[dim] > 1 if size is None else size % self.tile[dim] != 0

    def _transfer(self, view: View) -> tuple[tuple[int, ...], dict[str, Any]]:
        """The vector shape and attributes of a transfer. It checks bounds only on the axes that its vector has."""

        def may_leave(axis: Axis, size: int | None) -> bool:
            if isinstance(axis, Window):
                return any(self.has_edge(dim, None) for dim, _ in axis.strides)
            return self.has_edge(axis, size)

        edges = [may_leave(axis, size) for axis, size in zip(view.dims, view.shape)]
        along = [bool(stride_along(axis, self.dim)) for axis in view.dims]
        axes = [axis for axis in range(len(edges)) if edges[axis] or along[axis]]
        attributes = {
            "in_bounds": tuple(not edges[axis] for axis in axes),
            "permutation_map": AffineMap(len(view.dims), 0, tuple(map(Dim, axes))),
        }
        return tuple(self.length if along[axis] else 1 for axis in axes), attributes

    def read(self, build: Builder, view: View) -> Value:
        if self.dim is not None and sum(stride_along(axis, self.dim) for axis in view.dims) > 1:  # it is no run there
            starts = [shifted(build, start, {self.dim: at}) for start in self.starts for at in range(self.length)]
            return Piece(self.tile, starts).read(build, view)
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
        if dim == self.dim:
            return build.concatenate([build.steps(start[dim], self.length) for start in self.starts])
        return build.concatenate([build.broadcast(build.index(start[dim]), self.length) for start in self.starts])

    def masked(
        self, build: Builder, structured: Structured, values: Value, padding: Value, dims: Iterable[int]
    ) -> Value:
        """Takes `padding` for the elements that lie past the edge of one of some loops."""
        for dim in dims:
            if self.has_edge(dim, structured.sizes[dim]):
                end = build.broadcast(build.index(structured.size(build, dim)), self.size)
                values = build.select(build.compare("ult", self.positions(build, dim), end), values, padding)
        return values

    def compute(
        self, build: Builder, structured: Structured, held: Mapping[Value, Value] = {}, wanted: Sequence[Value] = ()
    ) -> list[Value]:
        """What a linalg operation yields for this piece, or else the `wanted` values of its body.

        Buffers in `held` are in registers, and the rest are read.
        """
        vectors: dict[Value, Value] = {}

        def vector(scalar: Value) -> Value:
            if scalar not in vectors:
                if view := structured.view_of(scalar):
                    vectors[scalar] = held.get(view.value) or self.read(build, view)
                else:
                    vectors[scalar] = build.broadcast(scalar, self.size)
            return vectors[scalar]

        def harmless(scalar: Value, number: int) -> Value:
            """Padding must not be divided by, be taken for an index, or fail an assertion."""
            padding = build.constant(number, vector(scalar).type)
            return self.masked(build, structured, vector(scalar), padding, self.starts[0])

        wanted = wanted or structured.yielded
        for op in structured.needed_for(wanted)[0]:
            inner = build.into(build.ops, op.line)
            if op.name == "linalg.index":
                vectors[op.result] = self.positions(build, op.attributes["dim"])
            elif op.name == "cf.assert":
                conditions = harmless(op.operands[0], True)
                for at in range(self.size):
                    inner.op(op.name, [build.extract(conditions, at)], **op.attributes)
            elif op.name == "memref.load":
                buffer, indices = op.operands[0], [harmless(index, 0) for index in op.operands[1:]]
                points = ([build.extract(index, at) for index in indices] for at in range(self.size))
                vectors[op.result] = build.gather(
                    [inner.value(op.name, [buffer, *at], op.result.type) for at in points]
                )
            else:
                operands = [vector(operand) for operand in op.operands]
                if op.name in _DIVISIONS:
                    operands[1] = harmless(op.operands[1], 1)
                types = [VectorType((self.size,), result.type) for result in op.results]
                vectors.update(zip(op.results, inner.op(op.name, operands, types, **op.attributes).results))
        return [vector(scalar) for scalar in wanted]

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
    return [build.index(index_at(build, axis, start)) for axis in view.dims]


def reduction_trips(build: Builder, root: Structured, config: Config) -> dict[int, Trips]:
    return {dim: Trips(root.size(build, dim), config.tile[dim]) for dim in root.reductions}
