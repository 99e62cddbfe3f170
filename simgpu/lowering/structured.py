"""A linalg operation seen as loops: which loop runs along each axis of each operand, and what one trip computes."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

from simgpu.ir.affine import AffineMap
from simgpu.ir.attributes import Opaque
from simgpu.ir.core import Block, Op, Value
from simgpu.ir.mlir.forms.linalg import IMPLIED_MAPS
from simgpu.ir.types import MemRefType, Shape, TensorType
from simgpu.lowering.builder import Builder, Index, segments
from simgpu.lowering.indexing import Dims, Window, axis_of, expression_of, window_of
from simgpu.program.types import Type, element_of

_ONE_MAP = ("linalg.fill", "linalg.copy", "linalg.map", "linalg.elementwise")  # all operands are indexed alike
_BY_ATTRIBUTE = ("linalg.transpose", "linalg.broadcast", "linalg.reduce")


def is_structured(op: Op) -> bool:
    """Whether it is a `linalg.generic`, or a named operation that stands for one."""
    has_maps = "indexing_maps" in op.attributes or IMPLIED_MAPS in op.attributes
    return op.name.startswith("linalg.") and bool(op.regions) and (has_maps or op.name in _ONE_MAP + _BY_ATTRIBUTE)


def static_shape(value: Value) -> Shape:
    """Of a tensor or a memref. That of a scalar is empty."""
    return value.type.shape if isinstance(value.type, TensorType | MemRefType) else ()


@dataclass(frozen=True)
class View:
    value: Value
    dims: Dims

    @property
    def shape(self) -> Shape:
        return static_shape(self.value)

    @property
    def element(self) -> Type:
        return element_of(self.value.type)

    @property
    def loops(self) -> list[int]:
        return list(dict.fromkeys(dim for axis in self.dims for dim, _ in window_of(axis).strides))

    @property
    def is_plain(self) -> bool:
        """Each loop that it has runs along the whole of one axis."""
        return [axis for axis in self.dims if window_of(axis).strides] == self.loops


@dataclass(frozen=True)
class Structured:
    op: Op
    inputs: list[View]
    outputs: list[View]
    sizes: Shape  # of each loop; None is a dynamic one
    reductions: list[int]

    @classmethod
    def of(cls, op: Op) -> Structured:
        dims = _operand_dims(op)
        views = [View(value, loops) for value, loops in zip(op.operands, dims)]
        split = len(views) - len(op.body.ops[-1].operands)
        inputs, outputs = views[:split], views[split:]
        sizes = _loop_sizes(op, views)
        reductions = [dim for dim in range(len(sizes)) if outputs and dim not in outputs[0].dims]
        if "iterator_types" in op.attributes:
            declared = [dim for dim, kind in enumerate(op.attributes["iterator_types"]) if "reduction" in str(kind)]
            if declared != reductions or len(op.attributes["iterator_types"]) != len(sizes):
                raise op.error("its reduction loops must be exactly those that its result lacks")
        parallel = {dim for dim in range(len(sizes)) if dim not in reductions}
        if not outputs or any(set(view.dims) != parallel or len(view.dims) != len(parallel) for view in outputs):
            raise op.error("each result must be indexed by every parallel loop, and by nothing else")
        return cls(op, inputs, outputs, sizes, reductions)

    @property
    def views(self) -> list[View]:
        return self.inputs + self.outputs

    @property
    def yielded(self) -> list[Value]:
        return self.op.body.ops[-1].operands

    @property
    def parallel(self) -> list[int]:
        return [dim for dim in range(len(self.sizes)) if dim not in self.reductions]

    def size(self, build: Builder, dim: int) -> Index:
        view = next(view for view in self.views if dim in view.dims)
        return self.sizes[dim] or build.dim(view.value, view.dims.index(dim))

    def needed_for(self, values: Sequence[Value]) -> tuple[list[Op], set[Value]]:
        """The operations of the body that compute some values, in order, and all the values that take part.

        An assertion goes with the load that follows it.
        """
        ops, needed, is_loaded = list[Op](), set(values), False
        for op in reversed(self.op.body.ops):
            if op.name == "memref.load":
                is_loaded = op.result in needed
            if needed.intersection(op.results) or (op.name == "cf.assert" and is_loaded):
                ops.append(op)
                needed.update(op.operands)
        return ops[::-1], needed

    def view_of(self, value: Value) -> View | None:
        """The operand that an argument of the body is an element of."""
        return dict(zip(self.op.body.arguments, self.views)).get(value)


def _operand_dims(op: Op) -> Sequence[Dims]:
    if maps := op.attributes.get("indexing_maps", op.attributes.get(IMPLIED_MAPS)):
        return [dims_of(op, map) for map in maps]
    ranks = [len(static_shape(operand)) for operand in op.operands]
    loops = tuple(range(max(ranks)))
    if op.name == "linalg.transpose":
        return loops, tuple(op.attributes["permutation"])
    fewer = tuple(dim for dim in loops if dim not in op.attributes.get("dimensions", loops))
    return [loops if rank == len(loops) else fewer for rank in ranks]


def dims_of(op: Op, map: AffineMap) -> Dims:
    axes = [axis for result in map.results if (axis := axis_of(result)) is not None]
    if len(axes) < len(map.results):
        raise op.error(f"{map} is not compiled: each index must be a sum of loops, with factors that are not negative")
    return tuple(axes)


def _loop_sizes(op: Op, views: list[View]) -> Shape:
    sizes: dict[int, int | None] = {}
    for view in views:
        for dim, size in zip(view.dims, view.shape):
            if not isinstance(dim, Window):
                sizes[dim] = sizes.get(dim) or size
    if sorted(sizes) != list(range(len({dim for view in views for dim in view.loops}))):
        raise op.error("no operand says how long one of its loops is")
    return tuple(sizes[dim] for dim in range(len(sizes)))


def generic(build: Builder, inputs: Sequence[View], outputs: Sequence[View], body: Block) -> Op:
    """A `linalg.generic`, on memrefs or on tensors."""
    views = [*inputs, *outputs]
    rank = len({dim for view in views for dim in view.loops})
    kinds = ("parallel" if dim in outputs[0].dims else "reduction" for dim in range(rank))
    return build.op(
        "linalg.generic",
        [view.value for view in views],
        [view.value.type for view in outputs if isinstance(view.value.type, TensorType)],
        [body],
        indexing_maps=tuple(AffineMap(rank, 0, tuple(map(expression_of, view.dims))) for view in views),
        iterator_types=tuple(Opaque("linalg.iterator_type", kind) for kind in kinds),
        operandSegmentSizes=segments(len(inputs), len(outputs)),
    )


@dataclass(frozen=True)
class Nest:
    """What `bufferize` makes of each kernel. Its operations number their loops alike, the parallel ones first."""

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
