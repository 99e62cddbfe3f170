"""vector."""

from collections.abc import Sequence
from math import prod

from simgpu.ir.affine import Dim
from simgpu.ir.attributes import DYNAMIC, Attribute
from simgpu.ir.core import Op, Value
from simgpu.ir.mlir.kinds import tuple_of
from simgpu.ir.mlir.maps import identity_map
from simgpu.ir.types import MemRefType, TensorType
from simgpu.ir.verifier.arith import FAST_FLAGS
from simgpu.ir.verifier.control import combines
from simgpu.ir.verifier.linalg import iterates
from simgpu.ir.verifier.rules import (
    BOOLS,
    INTEGER,
    INTEGERS,
    MAP,
    MAPS,
    Shape,
    attributes,
    body,
    distinct_axes,
    element,
    expect,
    expect_element,
    expect_shape,
    indexes,
    need,
    one_of,
    optional,
    permutes,
    rank,
    rule,
    same_element,
    sizes,
    types,
    types_of,
)
from simgpu.program.types import I1, IndexType, IntegerType, VectorType, shape_of, width_of


def _same_count(op: Op) -> None:
    source, result = op.operands[0], op.result
    need(
        prod(sizes(source)) == prod(sizes(result)),
        f"{source.type} and {result.type} differ in their number of elements",
    )


def _masks(mask: Value, shape: Shape) -> None:
    expect(mask, VectorType(tuple(size or 0 for size in shape), I1))


# fmt: off
types("vector.broadcast", "ANY -> VECTOR", same_element)
types("vector.shape_cast", "VECTOR -> VECTOR2", same_element, _same_count)
types("vector.bitcast", "VECTOR -> VECTOR2")
types("vector.type_cast", "MEMREF -> MEMREF2")
types("vector.step constant_mask", "-> VECTOR")
types("vector.create_mask", "index* -> VECTOR")
types("vector.from_elements", "element(VECTOR)* -> VECTOR")
types("vector.to_elements", "VECTOR -> element(VECTOR)*")
types("vector.extract", "VECTOR index* -> ANY", same_element)
types("vector.insert", "ANY VECTOR index* -> VECTOR", same_element)
types("vector.extract_strided_slice transpose", "VECTOR -> VECTOR2", same_element)
types("vector.insert_strided_slice", "VECTOR VECTOR2 -> VECTOR2", same_element)
types("vector.shuffle", "VECTOR VECTOR2 -> VECTOR3", same_element)
types("vector.interleave", "VECTOR VECTOR -> VECTOR2", same_element)
types("vector.deinterleave", "VECTOR -> VECTOR2 VECTOR2", same_element)
types("vector.fma", "FLOAT FLOAT FLOAT -> FLOAT")
types("vector.reduction", "VECTOR ANY? -> element(VECTOR)")
types("vector.multi_reduction", "VECTOR ANY -> ANY", same_element)
types("vector.scan", "VECTOR VECTOR2 -> VECTOR VECTOR2", same_element)
types("vector.outerproduct", "VECTOR NUMBER VECTOR2? -> VECTOR2", same_element)
types("vector.contract", "VECTOR VECTOR2 NUMBER -> NUMBER")
types("vector.load", "MEMREF index* -> VECTOR")
types("vector.store", "VECTOR MEMREF index*")
types("vector.maskedload expandload", "MEMREF index* VECTOR VECTOR2 -> VECTOR2")
types("vector.maskedstore compressstore", "MEMREF index* VECTOR VECTOR2")
types("vector.gather", "ARRAY index* INT VECTOR VECTOR2 -> VECTOR2")
types("vector.scatter", "MEMREF index* INT VECTOR VECTOR2 | TENSOR index* INT VECTOR VECTOR2 -> TENSOR")
types("vector.transfer_read", "ARRAY ANY* -> VECTOR")
types("vector.transfer_write", "VECTOR MEMREF ANY* | VECTOR TENSOR ANY* -> TENSOR")
types("vector.mask", "BOOL ANY? -> ANY2*")
attributes("vector.extract_strided_slice", offsets=INTEGERS, sizes=INTEGERS, strides=INTEGERS)
attributes("vector.insert_strided_slice", offsets=INTEGERS, strides=INTEGERS)
attributes("vector.scan", reduction_dim=INTEGER, inclusive=INTEGER)
attributes("vector.transfer_read transfer_write", permutation_map=MAP, in_bounds=optional(BOOLS))
attributes("vector.contract", indexing_maps=MAPS, iterator_types=tuple_of(one_of("parallel reduction")))
# fmt: on


@rule("vector.broadcast")
def _broadcast(op: Op) -> None:
    source, result = op.operands[0], op.result
    stretches = all(size in (1, wanted) for size, wanted in zip(sizes(source)[::-1], sizes(result)[::-1]))
    fits = stretches and rank(source) <= rank(result) and not isinstance(source.type, MemRefType | TensorType)
    need(fits, f"{source.type} does not stretch to {result.type}")


@rule("vector.bitcast")
def _bitcast(op: Op) -> None:
    source, result = op.operands[0], op.result
    rows = [(rank(each), sizes(each)[:-1], prod(sizes(each)) * width_of(each.type)) for each in (source, result)]
    need(rows[0] == rows[1], f"the rows of {source.type} and {result.type} differ in number or in bits")


@rule("vector.step")
def _step(op: Op) -> None:
    need(rank(op.result) == 1 and isinstance(element(op.result), IndexType | IntegerType), "it gives a row of integers")


@rule("vector.create_mask constant_mask")
def _mask_sizes(op: Op) -> None:
    _masks(op.result, sizes(op.result))
    given: Attribute = op.operands if op.name == "vector.create_mask" else op.attributes["mask_dim_sizes"]
    need(len(given) == max(rank(op.result), 1), f"it needs a size for each dimension of {op.result.type}")
    if op.name == "vector.constant_mask":
        need(
            all(0 <= size <= most for size, most in zip(given, sizes(op.result) or [1])),
            f"its sizes lie outside {op.result.type}",
        )


@rule("vector.from_elements to_elements")
def _elements(op: Op) -> None:
    (vector,), scalars = (op.results, op.operands) if "from" in op.name else (op.operands, op.results)
    need(prod(sizes(vector)) == len(scalars), f"it needs a scalar for each element of {vector.type}")


@rule("vector.extract insert")
def _position(op: Op) -> None:
    """A position of -1 gives poison."""
    whole, part = (op.operands[0], op.result) if op.name == "vector.extract" else (op.result, op.operands[0])
    position = op.attributes["static_position"]
    inside = all(at == DYNAMIC or -1 <= at < size for at, size in zip(position, sizes(whole)))
    need(inside and len(position) <= rank(whole), f"its position lies outside {whole.type}")
    if len(position) < rank(whole) or sizes(part) != (1,):  # one element may be a vector of one
        expect_shape(part, sizes(whole)[len(position) :])


@rule("vector.extract_strided_slice")
def _extract_slice(op: Op) -> None:
    source, (offsets, lengths, strides) = (
        op.operands[0],
        (op.attributes[name] for name in ("offsets", "sizes", "strides")),
    )
    need(len(offsets) == len(lengths) == len(strides) <= rank(source), "it needs as many offsets as sizes and strides")
    _lies_within(source, offsets, lengths, strides)
    expect_shape(op.result, (*lengths, *sizes(source)[len(lengths) :]))


@rule("vector.insert_strided_slice")
def _insert_slice(op: Op) -> None:
    (part, whole), offsets, strides = op.operands, op.attributes["offsets"], op.attributes["strides"]
    need(len(strides) == rank(part) <= rank(whole) == len(offsets), "its offsets and strides do not fit its vectors")
    _lies_within(whole, offsets, (1,) * (rank(whole) - rank(part)) + sizes(part), strides)


def _lies_within(whole: Value, offsets: Sequence[int], lengths: Sequence[int], strides: Sequence[int]) -> None:
    need(set(strides) <= {1}, "its strides must be 1")
    inside = all(0 <= at < at + length <= size for at, length, size in zip(offsets, lengths, sizes(whole)))
    need(inside, f"its slice lies outside {whole.type}")


@rule("vector.shuffle")
def _shuffle(op: Op) -> None:
    (first, second), mask = op.operands, op.attributes["mask"]
    expect_element(second, first)
    need(rank(first) == rank(second) and sizes(first)[1:] == sizes(second)[1:], "its operands' rows differ")
    rows = prod(sizes(first)[:1]) + prod(sizes(second)[:1])
    need(all(-1 <= at < rows for at in mask), f"its mask names a row past the {rows} that there are")
    expect_shape(op.result, (len(mask), *sizes(first)[1:]))


@rule("vector.interleave deinterleave")
def _interleave(op: Op) -> None:
    half, whole = (op.operands[0], op.result) if op.name == "vector.interleave" else (op.results[0], op.operands[0])
    expect_shape(whole, (*sizes(half)[:-1], 2 * prod(sizes(half)[-1:])))


@rule("vector.transpose")
def _transpose(op: Op) -> None:
    source, order = op.operands[0], op.attributes["permutation"]
    permutes(order, rank(source), "its permutation")
    expect_shape(op.result, [sizes(source)[axis] for axis in order])


@rule("vector.reduction multi_reduction scan outerproduct contract")
def _kind(op: Op) -> None:
    if "kind" in op.attributes:
        combines(op, "kind", op.results[0])


@rule("vector.reduction")
def _reduction(op: Op) -> None:
    need(rank(op.operands[0]) <= 1, "it reduces one dimension at most")


@rule("vector.multi_reduction scan")
def _reduced_shape(op: Op) -> None:
    axes = [op.attributes["reduction_dim"]] if op.name == "vector.scan" else op.attributes["reduction_dims"]
    distinct_axes(axes, rank(op.operands[0]), "what it reduces")
    expect_shape(op.operands[1], [size for axis, size in enumerate(sizes(op.operands[0])) if axis not in axes])


@rule("vector.outerproduct")
def _outer_product(op: Op) -> None:
    left, right = op.operands[:2]
    need(rank(left) == 1 >= rank(right), "it multiplies a row by a row or a scalar")
    expect_element(right, left)
    expect_shape(op.result, sizes(left) + sizes(right))


@rule("vector.contract")
def _contract(op: Op) -> None:
    maps = op.attributes["indexing_maps"]
    iterates(op.operands, maps, len(op.attributes["iterator_types"]))
    for map in maps:
        distinct_axes([getattr(each, "position", -1) for each in map.results], map.dims, "each map")
    need(all(Dim(axis) in maps[0].results + maps[1].results for axis in range(maps[0].dims)), "a loop indexes no input")


@rule("vector.load store")
def _access(op: Op) -> None:
    vector, (memref, *indices) = (op.results or op.operands)[0], op.operands[not op.results :]
    indexes(memref, indices)
    if isinstance(element(memref), VectorType):
        expect(vector, element(memref))
    else:
        expect_element(vector, memref)
        need(rank(vector) <= max(rank(memref), 1), f"{vector.type} has more dimensions than {memref.type}")


@rule("vector.maskedload maskedstore expandload compressstore gather scatter")
def _masked_access(op: Op) -> None:
    array, *indices, mask, vector = op.operands
    if op.name in ("vector.gather", "vector.scatter"):
        expect_shape(indices.pop(), sizes(vector))
    indexes(array, indices)
    expect_element(vector, array)
    _masks(mask, sizes(vector))


@rule("vector.transfer_read transfer_write")
def _transfer(op: Op) -> None:
    groups, map = op.segments(), op.attributes["permutation_map"]
    reads = op.name == "vector.transfer_read"
    (vector,), (array,), indices = (op.results, *groups[:2]) if reads else groups[:3]
    indexes(array, indices)
    own = sizes(vector)[: rank(vector) - len(shape_of(element(array)))]
    need(
        (map.dims, map.symbols, len(map.results)) == (rank(array), 0, len(own)),
        f"its map does not lead from {array.type} to {vector.type}",
    )
    need(len(op.attributes.get("in_bounds", own)) == len(own), "in_bounds needs an entry for each result of its map")
    distinct_axes([getattr(each, "position", -1) for each in map.results if each != 0], rank(array), "its map")
    for mask in groups[3]:
        _masks(mask, _transfer_mask(op))


def _transfer_mask(op: Op) -> Shape:
    """Its dimensions are in the order of memory's, without those that are broadcast."""
    vector = op.result if op.name == "vector.transfer_read" else op.operands[0]
    pairs = zip(op.attributes["permutation_map"].results, sizes(vector))
    return [size for _, size in sorted((each.position, size) for each, size in pairs if each != 0)] or [1]


@rule("vector.mask")
def _mask(op: Op) -> None:
    *masked, _ = body(op, (), "vector.yield", types_of(op.results)).ops
    need(len(masked) <= 1, "it masks one operation")
    for inner in masked:
        if inner.name in ("vector.reduction", "vector.multi_reduction"):
            _masks(op.operands[0], sizes(inner.operands[0]))
        elif inner.name in ("vector.transfer_read", "vector.transfer_write"):
            _masks(op.operands[0], _transfer_mask(inner))
        elif inner.name == "vector.contract":
            iterates(
                [*inner.operands, op.operands[0]],
                [*inner.attributes["indexing_maps"], identity_map(rank(op.operands[0]))],
            )


attributes("vector.reduction", fastmath=FAST_FLAGS)
