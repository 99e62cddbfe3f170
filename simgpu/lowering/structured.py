"""A linalg operation seen as loops: which loop runs along each axis of each operand, and what one trip computes."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import TypeAlias

from simgpu.ir.affine import AffineMap, Dim
from simgpu.ir.attributes import Opaque
from simgpu.ir.core import Block, Op, Value
from simgpu.ir.types import MemRefType, Shape, TensorType
from simgpu.lowering.builder import Builder, segments
from simgpu.program.types import Type, element_of

Dims: TypeAlias = tuple[int | None, ...]  # a loop for each axis; None where the index is always 0

# The loops of A, B and C, where the operation has no `indexing_maps` to say otherwise.
CONTRACTIONS: dict[str, tuple[Dims, ...]] = {
    "linalg.matmul": ((0, 2), (2, 1), (0, 1)),
    "linalg.batch_matmul": ((0, 1, 3), (0, 3, 2), (0, 1, 2)),
    "linalg.matvec": ((0, 1), (1,), (0,)),
    "linalg.vecmat": ((1,), (1, 0), (0,)),
    "linalg.batch_matvec": ((0, 1, 2), (0, 2), (0, 1)),
    "linalg.dot": ((0,), (0,), ()),
}
NAMES = ("linalg.generic", "linalg.fill", *CONTRACTIONS)


@dataclass(frozen=True)
class View:
    value: Value
    dims: Dims

    @property
    def shape(self) -> Shape:
        type = self.value.type
        return type.shape if isinstance(type, TensorType | MemRefType) else ()

    @property
    def element(self) -> Type:
        return element_of(self.value.type)

    @property
    def loops(self) -> list[int]:
        return [dim for dim in self.dims if dim is not None]


@dataclass(frozen=True)
class Structured:
    op: Op
    inputs: list[View]
    outputs: list[View]
    sizes: Shape  # of each loop
    reductions: list[int]

    @classmethod
    def of(cls, op: Op) -> Structured:
        dims = _operand_dims(op)
        if len(dims) != len(op.operands) or len(op.body.arguments) != len(dims):
            raise op.error("it needs one indexing map, and one argument of its body, for each operand")
        views = [View(value, loops) for value, loops in zip(op.operands, dims)]
        split = op.attributes["operandSegmentSizes"][0]
        inputs, outputs = views[:split], views[split:]
        sizes = _loop_sizes(op, views)
        reductions = [dim for dim in range(len(sizes)) if outputs and dim not in outputs[0].dims]
        if "iterator_types" in op.attributes:
            declared = [dim for dim, kind in enumerate(op.attributes["iterator_types"]) if "reduction" in str(kind)]
            if declared != reductions or len(op.attributes["iterator_types"]) != len(sizes):
                raise op.error("its reduction loops must be exactly those that its result lacks")
        if not outputs or any(None in view.dims or len(view.dims) + len(reductions) != len(sizes) for view in outputs):
            raise op.error("each result must be indexed by every parallel loop, and by nothing else")
        return cls(op, inputs, outputs, sizes, reductions)

    @property
    def views(self) -> list[View]:
        return self.inputs + self.outputs

    @property
    def yielded(self) -> list[Value]:
        return self.op.body.ops[-1].operands

    def size(self, dim: int) -> int:
        """Of a loop that has not been tiled: only the tiles at an edge have sizes that are not known."""
        size = self.sizes[dim]
        if size is None:
            raise self.op.error("dynamic shapes are not compiled")
        return size

    def view_of(self, value: Value) -> View | None:
        """The operand that an argument of the body is an element of."""
        return dict(zip(self.op.body.arguments, self.views)).get(value)


def _operand_dims(op: Op) -> Sequence[Dims]:
    if op.name == "linalg.fill":
        return (), tuple(range(len(View(op.operands[-1], ()).shape)))
    if "indexing_maps" not in op.attributes:
        return CONTRACTIONS.get(op.name, ())
    return [_dims(op, map) for map in op.attributes["indexing_maps"]]


def _dims(op: Op, map: AffineMap) -> Dims:
    loops = [result.position for result in map.results if isinstance(result, Dim)]
    if len(set(loops)) + map.results.count(0) != len(map.results):
        raise op.error(f"{map} is not compiled: each index must be 0, or a loop that appears once")
    return tuple(result.position if isinstance(result, Dim) else None for result in map.results)


def _loop_sizes(op: Op, views: list[View]) -> Shape:
    sizes: dict[int, int | None] = {}
    for view in views:
        if len(view.dims) != len(view.shape):
            raise op.error(f"{view.value.type} is given {len(view.dims)} indices")
        for dim, size in zip(view.dims, view.shape):
            if dim is not None and sizes.setdefault(dim, size) != size:
                raise op.error(f"its operands disagree on the size of loop d{dim}: {sizes[dim]} and {size}")
    if sorted(sizes) != list(range(len(sizes))):
        raise op.error("one of its loops indexes no operand")
    return tuple(sizes[dim] for dim in range(len(sizes)))


def generic(build: Builder, inputs: Sequence[View], outputs: Sequence[View], rank: int, body: Block) -> Op:
    """A `linalg.generic` on memrefs."""
    views = [*inputs, *outputs]
    maps = (AffineMap(rank, 0, tuple(0 if dim is None else Dim(dim) for dim in view.dims)) for view in views)
    kinds = ("parallel" if dim in outputs[0].dims else "reduction" for dim in range(rank))
    return build.op(
        "linalg.generic",
        [view.value for view in views],
        [],
        [body],
        indexing_maps=tuple(maps),
        iterator_types=tuple(Opaque("linalg.iterator_type", kind) for kind in kinds),
        operandSegmentSizes=segments(len(inputs), len(outputs)),
    )


@dataclass(frozen=True)
class Nest:
    """What `bufferize` makes of any function. Its operations number their loops alike, the parallel ones first."""

    prologue: Structured | None  # starts the root's accumulators
    root: Structured  # the reduction; or all that there is, in an elementwise function
    epilogue: Structured | None  # turns the accumulators into the results

    @classmethod
    def within(cls, owner: Op) -> Nest:
        found = [Structured.of(op) for op in owner.body.ops if op.name == "linalg.generic"]
        if not any(structured.op.results for structured in found):
            match found:
                case [root] if not root.reductions:
                    return cls(None, root, None)
                case [prologue, root, *rest] if root.reductions and len(rest) < 2:
                    return cls(prologue, root, rest[0] if rest else None)
        raise owner.error("it does not hold what `bufferize` leaves: run that pass first")

    @property
    def all(self) -> list[Structured]:
        return [structured for structured in (self.prologue, self.root, self.epilogue) if structured]

    @property
    def parallel(self) -> range:
        return range(len(self.root.sizes) - len(self.root.reductions))
