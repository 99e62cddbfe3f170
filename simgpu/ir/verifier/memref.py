"""memref, tensor and bufferization."""

from collections.abc import Sequence
from math import prod

from simgpu.ir.affine import Dim
from simgpu.ir.attributes import DYNAMIC
from simgpu.ir.core import Op, Value
from simgpu.ir.mlir import atomic_kinds
from simgpu.ir.mlir.kinds import instance_of, tuple_of
from simgpu.ir.types import MemRefType, StridedLayout
from simgpu.ir.verifier.rules import (
    INTEGERS,
    MAP,
    Shape,
    agree,
    attributes,
    body,
    distinct_axes,
    element,
    expect,
    expect_element,
    expect_shape,
    fills_dynamic_sizes,
    indexes,
    is_power_of_two,
    need,
    optional,
    permutes,
    rank,
    rule,
    same_element,
    same_shape,
    sizes,
    types,
)
from simgpu.program.types import I8, INDEX, FloatType, IndexType, IntegerType

_SLICE = "static_offsets", "static_sizes", "static_strides"


def static(entries: Sequence[int]) -> list[int | None]:
    return [None if entry == DYNAMIC else entry for entry in entries]


def slices(op: Op, whole: Shape, part: Value) -> None:
    """The part may leave out dimensions of size 1."""
    need(
        all(len(op.attributes[name]) == len(whole) for name in _SLICE),
        "it needs an offset, a size and a stride for each dimension",
    )
    wanted, left = static(op.attributes["static_sizes"]), list(sizes(part))
    need(all(size is None or size >= 0 for size in wanted), "its sizes cannot be negative")
    need(all(start is None or start >= 0 for start in static(op.attributes["static_offsets"])), "an offset is negative")
    for size in wanted:
        if left and left[0] == size:
            left.pop(0)
        else:
            need(size == 1, f"its sizes are not those of {part.type}")
    need(not left, f"its sizes are not those of {part.type}")


def _dynamic_sizes(op: Op) -> None:
    given = op.segments()[0] if "operandSegmentSizes" in op.attributes else op.operands
    fills_dynamic_sizes(op.result, given)


def _reads(op: Op) -> None:
    indexes(op.operands[0], op.operands[1:])


def _writes(op: Op) -> None:
    indexes(op.operands[1], op.operands[2:])


def _extracts_slice(op: Op) -> None:
    slices(op, sizes(op.operands[0]), op.result)


def _inserts_slice(op: Op) -> None:
    part, whole = op.operands[:2]
    expect_element(part, whole)
    slices(op, sizes(whole), part)


def _regroups(op: Op) -> None:
    """Each dimension of the one with fewer stands for a run of the other's."""
    few, many = (op.result, op.operands[0]) if "collapse" in op.name else (op.operands[0], op.result)
    groups = op.attributes["reassociation"]
    need(tuple_of(INTEGERS)(groups) and all(groups), "its reassociation must be lists of dimensions")
    if not groups:
        need(not rank(few) and set(sizes(many)) <= {1, None}, f"{many.type} has more than one element")
        return
    need(
        [axis for group in groups for axis in group] == list(range(rank(many))),
        f"its reassociation must list each dimension of {many.type} in order",
    )
    runs = [[sizes(many)[axis] for axis in group] for group in groups]
    expect_shape(few, [None if None in run else prod(run) for run in runs])


def _copies(op: Op) -> None:
    source, destination = op.operands
    expect_element(source, destination)
    expect_shape(destination, sizes(source))


# fmt: off
types("memref.alloc alloca", "index* -> MEMREF", _dynamic_sizes)
types("memref.get_global", "-> MEMREF")
types("memref.load generic_atomic_rmw", "MEMREF index* -> ANY", _reads)
types("memref.store", "ANY MEMREF index*", _writes)
types("memref.atomic_rmw", "NUMBER MEMREF index* -> NUMBER", _writes)
types("memref.copy", "MEMREF MEMREF2", _copies)
types("memref.cast memory_space_cast", "MEMREF -> MEMREF2", same_shape, same_element)
types("memref.assume_alignment", "MEMREF -> MEMREF")
types("memref.dim", "MEMREF index -> index")
types("memref.rank extract_aligned_pointer_as_index", "MEMREF -> index")
types("memref.extract_strided_metadata iree_codegen.extract_strided_metadata", "MEMREF -> MEMREF2 index index*")
types("memref.subview", "MEMREF index* -> MEMREF2", same_element, _extracts_slice)
types("memref.collapse_shape expand_shape", "MEMREF index* -> MEMREF2", same_element, _regroups)
types("memref.reinterpret_cast transpose", "MEMREF index* -> MEMREF2", same_element)
types("memref.reshape", "MEMREF MEMREF2 -> MEMREF3", same_element)
types("memref.view", "MEMREF index index* -> MEMREF2", lambda op: fills_dynamic_sizes(op.result, op.operands[2:]))
attributes("memref.assume_alignment", alignment=is_power_of_two)
attributes("memref.load store alloc alloca global vector.*", alignment=optional(is_power_of_two))
attributes("memref.global", type=instance_of(MemRefType))
attributes("memref.transpose", permutation=MAP)

types("tensor.empty generate", "index* -> TENSOR", _dynamic_sizes)
types("tensor.splat", "ANY index* -> TENSOR", lambda op: fills_dynamic_sizes(op.result, op.operands[1:]))
types("tensor.from_elements", "ANY* -> TENSOR")
types("tensor.extract", "TENSOR index* -> ANY", _reads)
types("tensor.insert", "ANY TENSOR index* -> TENSOR", _writes)
types("tensor.cast", "TENSOR -> TENSOR2", same_shape, same_element)
types("tensor.bitcast", "TENSOR -> TENSOR2", same_shape)
types("tensor.dim", "TENSOR index -> index")
types("tensor.extract_slice", "TENSOR index* -> TENSOR2", same_element, _extracts_slice)
types("tensor.insert_slice parallel_insert_slice", "TENSOR TENSOR2 index* -> TENSOR2?", _inserts_slice)
types("tensor.collapse_shape expand_shape", "TENSOR index* -> TENSOR2", same_element, _regroups)
types("tensor.reshape", "TENSOR TENSOR2 -> TENSOR3", same_element)
types("tensor.pad", "TENSOR index* -> TENSOR2", same_element)
types("tensor.concat", "TENSOR TENSOR2* -> TENSOR3")

types("bufferization.alloc_tensor", "ANY* -> TENSOR")
types("bufferization.to_tensor", "MEMREF -> TENSOR", same_shape, same_element)
types("bufferization.to_buffer", "TENSOR -> MEMREF", same_shape, same_element)
types("bufferization.materialize_in_destination", "TENSOR TENSOR2 -> TENSOR2 | TENSOR MEMREF", _copies)
# fmt: on


@rule("memref.atomic_rmw")
def _atomic(op: Op) -> None:
    expect(op.result, element(op.operands[1]))
    kind = atomic_kinds.NAMES[op.attributes["kind"]]
    fits = kind == "assign" or kind.endswith("f") == isinstance(element(op.result), FloatType)
    need(fits, f"{kind} does not apply to {op.result.type}")


@rule("memref.generic_atomic_rmw")
def _generic_atomic(op: Op) -> None:
    body(op, [op.result.type], "memref.atomic_yield", [op.result.type])


@rule("memref.extract_strided_metadata iree_codegen.extract_strided_metadata")
def _metadata(op: Op) -> None:
    need(len(op.results) == 2 + 2 * rank(op.operands[0]), "it gives a base, an offset, and each size and stride")


@rule("memref.reinterpret_cast")
def _reinterpret(op: Op) -> None:
    counts = [len(op.attributes[name]) for name in _SLICE]
    need(
        counts == [1, rank(op.result), rank(op.result)],
        "it needs one offset, and a size and a stride for each dimension",
    )
    expect_shape(op.result, static(op.attributes["static_sizes"]))


@rule("memref.transpose")
def _transpose(op: Op) -> None:
    order = [each.position if isinstance(each, Dim) else -1 for each in op.attributes["permutation"].results]
    permutes(order, rank(op.operands[0]), "its map")
    expect_shape(op.result, [sizes(op.operands[0])[axis] for axis in order])


@rule("memref.expand_shape tensor.expand_shape")
def _expand(op: Op) -> None:
    expect_shape(op.result, static(op.attributes["static_output_shape"]))


@rule("memref.view")
def _view(op: Op) -> None:
    need(rank(op.operands[0]) == 1 and element(op.operands[0]) == I8, "it views a row of bytes")


@rule("memref.subview")
def _subview(op: Op) -> None:
    """Compiled code takes the strides and the offset from the result's type, wherever that states them."""
    whole, stated = _layout(op.operands[0]), _layout(op.result)
    if whole is None or stated is None:
        return
    offsets, lengths, steps = (static(op.attributes[name]) for name in _SLICE)
    strides = [_product(stride, step) for stride, step, length in zip(whole.strides, steps, lengths) if length != 1]
    terms = [whole.offset, *map(_product, whole.strides, offsets)]
    offset = None if None in terms else sum(filter(None, terms))
    kept = [stride for stride, size in zip(stated.strides, sizes(op.result)) if size != 1]
    need(agree([offset, *strides], [stated.offset, *kept]), f"the layout of {op.result.type} is not that of its slice")


def _layout(memref: Value) -> StridedLayout | None:
    assert isinstance(memref.type, MemRefType)
    if memref.type.layout is not None:
        return memref.type.layout if isinstance(memref.type.layout, StridedLayout) else None
    inner = [sizes(memref)[axis + 1 :] for axis in range(rank(memref))]
    return StridedLayout(tuple(None if None in each else prod(each) for each in inner))


def _product(a: int | None, b: int | None) -> int | None:
    return None if a is None or b is None else a * b


@rule("memref.reshape tensor.reshape")
def _reshape(op: Op) -> None:
    need(isinstance(element(op.operands[1]), IntegerType | IndexType), "its shape must hold integers")
    expect_shape(op.operands[1], [rank(op.result)])


@rule("tensor.from_elements")
def _from_elements(op: Op) -> None:
    shape = sizes(op.result)
    need(
        None not in shape and prod(shape) == len(op.operands),
        f"it needs an operand for each element of {op.result.type}",
    )


@rule("tensor.generate pad")
def _generator(op: Op) -> None:
    body(op, [INDEX] * rank(op.result), "tensor.yield", [element(op.result)])


@rule("tensor.pad")
def _pad(op: Op) -> None:
    rows = sizes(op.operands[0]), static(op.attributes["static_low"]), static(op.attributes["static_high"])
    need(len(set(map(len, rows))) == 1, "it needs a low and a high padding for each dimension")
    expect_shape(op.result, [None if None in parts else sum(filter(None, parts)) for parts in zip(*rows)])


@rule("tensor.concat")
def _concat(op: Op) -> None:
    axis = op.attributes["dim"]
    distinct_axes([axis], rank(op.result), "dim")
    for operand in op.operands:
        expect_element(operand, op.result)
        expect_shape(operand, [None if at == axis else size for at, size in enumerate(sizes(op.result))])
    lengths = [sizes(operand)[axis] for operand in op.operands]
    need(
        None in lengths or sizes(op.result)[axis] in (None, sum(lengths)),
        f"its operands do not add up to {op.result.type}",
    )


@rule("bufferization.alloc_tensor")
def _alloc_tensor(op: Op) -> None:
    given, copy, _ = op.segments()
    if not copy:
        fills_dynamic_sizes(op.result, given)
