"""linalg and iree_linalg_ext."""

from collections.abc import Sequence

from simgpu.ir.affine import AffineMap, Dim
from simgpu.ir.attributes import DYNAMIC, Dense
from simgpu.ir.core import Op, Value
from simgpu.ir.mlir.forms.linalg import IMPLIED_MAPS
from simgpu.ir.mlir.kinds import instance_of, tuple_of
from simgpu.ir.mlir.structured import SUBSCRIPTS
from simgpu.ir.types import MemRefType, TensorType
from simgpu.ir.verifier.memref import static
from simgpu.ir.verifier.rules import (
    INTEGERS,
    MAPS,
    Invalid,
    agree,
    attributes,
    between,
    body,
    counted,
    distinct_axes,
    element,
    expect_element,
    expect_shape,
    is_power_of_two,
    need,
    one_of,
    optional,
    permutes,
    rank,
    rule,
    sizes,
    types,
    types_of,
)
from simgpu.program.types import I1, INDEX, IndexType, IntegerType, VectorType


def iterates(operands: Sequence[Value], maps: Sequence[AffineMap], loops: int | None = None) -> None:
    """Each operand has a map from the same loops to its dimensions, and they agree on how long each loop is."""
    need(maps and len(maps) == len(operands), "it needs an indexing map for each operand")
    lengths: dict[Dim, int] = {}
    for operand, map in zip(operands, maps):
        need(map.dims == (maps[0].dims if loops is None else loops), "each of its maps needs a dimension for each loop")
        need(len(map.results) == rank(operand), f"a map needs a result for each dimension of {operand.type}")
        for each, size in zip(map.results, sizes(operand)):
            if isinstance(each, Dim) and size is not None and lengths.setdefault(each, size) != size:
                raise Invalid(f"its operands make {each} both {lengths[each]} and {size} long")


def _updates(op: Op, outputs: Sequence[Value]) -> None:
    """It gives a result for each output that is a tensor."""
    need(
        outputs and all(isinstance(each.type, MemRefType | TensorType) for each in outputs),
        "its outputs must be memrefs or tensors",
    )
    tensors = [output.type for output in outputs if isinstance(output.type, TensorType)]
    need(types_of(op.results) == tensors, "its results must have the types of its output tensors")


def _scalar_body(op: Op, arguments: Sequence[Value], outputs: Sequence[Value]) -> None:
    _updates(op, outputs)
    scalars = [element(each) if isinstance(each.type, MemRefType | TensorType) else each.type for each in arguments]
    block = body(op, scalars, "linalg.yield", [element(output) for output in outputs])
    maps = op.attributes.get("indexing_maps")
    loops = maps[0].dims if MAPS(maps) and maps else max(map(rank, op.operands))
    for inner in block.ops:
        if inner.name == "linalg.index" and inner.attributes["dim"] >= loops:
            raise inner.error(f"invalid IR: there are only {counted(loops, 'loop')} around it")


_NAMED = f"linalg.fill copy contract elementwise {' '.join(SUBSCRIPTS)}"
attributes("linalg.generic", indexing_maps=MAPS, iterator_types=tuple_of(one_of("parallel reduction")))
attributes(_NAMED, **dict.fromkeys(("indexing_maps", IMPLIED_MAPS), optional(MAPS)))
attributes(_NAMED, **dict.fromkeys(("strides", "dilations"), optional(instance_of(Dense))))
attributes("linalg.contract", indexing_maps=MAPS)
attributes("linalg.index iree_linalg_ext.index", dim=between(0, 2**31))
types("linalg.index iree_linalg_ext.index", "-> index")
types(
    "linalg.fill",
    "ANY ARRAY -> TENSOR?",
    lambda op: need(
        not rank(op.operands[0]) or isinstance(op.operands[0].type, VectorType), "it fills with one element"
    ),
)
types("linalg.copy transpose broadcast softmax", "ARRAY ARRAY2 -> TENSOR?")
types("linalg.map reduce", "ARRAY* ARRAY2 -> TENSOR*")
types("linalg.pack unpack", "ARRAY ARRAY2 ANY* -> TENSOR?")


@rule(f"{_NAMED} generic")
def _structured(op: Op) -> None:
    _scalar_body(op, op.operands, op.segments()[1])
    maps = op.attributes.get("indexing_maps", op.attributes.get(IMPLIED_MAPS))
    if maps is not None:
        iterates(op.operands, maps, len(op.attributes["iterator_types"]) if op.name == "linalg.generic" else None)
        plain = {each for map in maps for each in map.results if isinstance(each, Dim)}
        need(len(plain) == maps[0].dims, "no operand says how long one of its loops is")
        need(not any(map.symbols for map in maps), "its maps cannot have symbols")
        if "matmul" in op.name or op.name == "linalg.contract":
            need(all(len(set(map.results)) == len(map.results) for map in maps), "a map cannot name a loop twice")
    if subscripts := SUBSCRIPTS.get(op.name.removeprefix("linalg.")):
        ranks = [len(each.strip("-")) for each in subscripts.split()[1:]]
        need(
            len(ranks) == len(op.operands) and (maps or ranks == [*map(rank, op.operands)]),
            "its operands' ranks do not fit it",
        )


@rule("linalg.copy softmax map")
def _elementwise(op: Op) -> None:
    for operand in op.operands:
        expect_shape(operand, sizes(op.operands[-1]))


@rule("linalg.map")
def _map(op: Op) -> None:
    """Older releases leave the output out of the body's arguments."""
    count = len(body(op, None, "linalg.yield").arguments)
    _scalar_body(op, op.operands if count == len(op.operands) else op.operands[:-1], op.operands[-1:])


@rule("linalg.transpose")
def _transpose(op: Op) -> None:
    (source, output), order = op.operands, op.attributes["permutation"]
    _scalar_body(op, op.operands, [output])
    permutes(order, rank(source), "its permutation")
    expect_shape(output, [sizes(source)[axis] for axis in order])


@rule("linalg.broadcast reduce")
def _adds_or_drops_dimensions(op: Op) -> None:
    axes, half = op.attributes["dimensions"], len(op.operands) // 2
    _scalar_body(op, op.operands, op.operands[half:])
    for source, output in zip(op.operands[:half], op.operands[half:]):
        few, many = (output, source) if op.name == "linalg.reduce" else (source, output)
        distinct_axes(axes, rank(many), "dimensions")
        expect_shape(few, [size for axis, size in enumerate(sizes(many)) if axis not in axes])
        expect_shape(source, sizes(op.operands[0]))


@rule("linalg.softmax")
def _softmax(op: Op) -> None:
    _updates(op, op.operands[1:])
    distinct_axes([op.attributes["dimension"]], rank(op.operands[0]), "dimension")


@rule("linalg.pack unpack")
def _pack(op: Op) -> None:
    source, output = op.operands[:2]
    plain, packed = (source, output) if op.name == "linalg.pack" else (output, source)
    axes, tiles = op.attributes["inner_dims_pos"], static(op.attributes["static_inner_tiles"])
    order = op.attributes.get("outer_dims_perm") or range(rank(plain))
    _updates(op, [output])
    expect_element(source, output)
    distinct_axes(axes, rank(plain), "inner_dims_pos")
    permutes(order, rank(plain), "outer_dims_perm")
    need(
        len(axes) == len(tiles) and all(tile is None or tile > 0 for tile in tiles),
        "it needs a positive tile for each of inner_dims_pos",
    )
    outer = list(sizes(plain))
    for axis, tile in zip(axes, tiles):
        outer[axis] = None if None in (tile, outer[axis]) else -(-outer[axis] // tile)
    # Older releases let the packed side have tiles to spare.
    need(
        all(None in (size, outer[axis]) or size >= outer[axis] for size, axis in zip(sizes(packed), order)),
        f"{packed.type} cannot hold {plain.type}",
    )
    expect_shape(packed, [None if axis in axes else outer[axis] for axis in order] + tiles)


# iree_linalg_ext

_EXT = "iree_linalg_ext."
types(f"{_EXT}scan", "ARRAY ARRAY2 ARRAY3 -> TENSOR*")
types(f"{_EXT}sort topk topk_v2 gather scatter", "ARRAY ARRAY2* -> TENSOR*")
types(f"{_EXT}im2col", "ARRAY ARRAY2 ANY* -> TENSOR?")
types(f"{_EXT}map_load map_gather map_store map_scatter", "SHAPED ARRAY -> TENSOR?")
attributes(f"{_EXT}attention online_attention", indexing_maps=MAPS, decomposition_config=optional(instance_of(dict)))


@rule(f"{_EXT}scan sort topk topk_v2 arg_compare iree_vector_ext.arg_compare")
def _along(op: Op) -> None:
    distinct_axes([op.attributes["dimension"]], rank(op.operands[0]), "dimension")
    scalar = element(op.operands[0])
    pairs = None if op.name == f"{_EXT}sort" else [scalar] * 2
    body(op, pairs, f"{op.name.partition('.')[0]}.yield", [scalar if op.name == f"{_EXT}scan" else I1])


@rule(f"{_EXT}scan")
def _scan(op: Op) -> None:
    source, output, total = op.operands
    _updates(op, [output, total])
    expect_shape(output, sizes(source))
    expect_shape(total, [size for axis, size in enumerate(sizes(source)) if axis != op.attributes["dimension"]])


@rule(f"{_EXT}sort")
def _sort(op: Op) -> None:
    inputs, outputs = op.segments()
    _updates(op, outputs)
    need(len(inputs) == len(outputs), "it needs as many inputs as outputs")
    body(op, [element(output) for output in outputs for _ in range(2)], f"{_EXT}yield")
    for operand in op.operands:
        expect_shape(operand, sizes(outputs[0]))


@rule(f"{_EXT}topk topk_v2")
def _top(op: Op) -> None:
    shape = [None if axis == op.attributes["dimension"] else size for axis, size in enumerate(sizes(op.operands[0]))]
    inputs = len(op.operands) - 2 if op.name == f"{_EXT}topk" else sum(map(len, op.segments()[:2]))
    need(inputs in (1, 2), "it takes values, and perhaps their indices")
    _updates(op, op.operands[inputs:])
    for at, operand in enumerate(op.operands):
        expect_shape(operand, sizes(op.operands[0]) if at < inputs else shape)


@rule(f"{_EXT}arg_compare iree_vector_ext.arg_compare")
def _arg_compare(op: Op) -> None:
    (source,), indices, (best,), (where,), base = op.segments()
    need(
        all(type(each.type) is type(source.type) for each in (*indices, best, where)),
        "its operands must be shaped alike",
    )
    need(all(each.type == INDEX for each in base), "its base must be an index")
    expect_element(best, source)
    for each in indices:
        expect_shape(each, sizes(source))
    for output in best, where:
        expect_shape(output, [size for axis, size in enumerate(sizes(source)) if axis != op.attributes["dimension"]])
    outputs = [each.type for each in (best, where) if not isinstance(each.type, MemRefType)]
    need(types_of(op.results) == outputs, "its results must have the types of its outputs")


@rule(f"{_EXT}fft")
def _fft(op: Op) -> None:
    stage, *_, real, imaginary = op.operands
    _updates(op, [real, imaginary])
    need(stage.type == INDEX and len(op.operands) in (3, 5), "it takes a stage, and two tables or none")
    need(rank(real) and optional(is_power_of_two)(sizes(real)[-1]), "its length must be a power of two")
    expect_shape(imaginary, sizes(real))


@rule(f"{_EXT}im2col")
def _im2col(op: Op) -> None:
    image, output = op.operands[:2]
    _updates(op, [output])
    batch, slid, rest = (op.attributes[name] for name in ("batch_pos", "m_pos", "k_pos"))
    permutes([*batch, *slid, *rest], rank(image), "batch_pos, with m_pos and k_pos,")
    need(
        all(len(op.attributes[name]) == len(slid) for name in ("strides", "dilations", "static_kernel_size")),
        "it needs a stride, a dilation and a kernel size for each of m_pos",
    )
    for name, count in ("input_k_perm", rank(image) - len(batch)), ("output_perm", rank(output)):
        permutes(op.attributes.get(name) or range(count), count, name)
    if "static_m_offset" in op.attributes:
        spelled = len(batch) + len(op.attributes["static_m_offset"]) + len(op.attributes["static_k_offset"])
    else:
        rows, spelled = op.attributes.get("static_output_sizes", ()), len(op.attributes["static_offsets"])
        fits = tuple_of(INTEGERS)(rows) and len(rows) == spelled and sum(map(len, rows)) == rank(image) + len(slid)
        need(
            fits and sum(row.count(DYNAMIC) for row in rows) == len(op.segments()[4]),
            "its output_sizes do not fit its image",
        )
    need(spelled == rank(output), f"it needs an offset for each dimension of {output.type}")


@rule(f"{_EXT}gather scatter")
def _indirect(op: Op) -> None:
    need(len(op.operands) >= 3, "it needs values, indices and an output")
    values, indices, *masks, output = op.operands
    _updates(op, [output])
    expect_element(values, output)
    need(isinstance(element(indices), IntegerType | IndexType) and rank(indices), "its indices must be integers")
    indexed, batched = (values, output) if op.name == f"{_EXT}gather" else (output, values)
    depth = len(op.attributes["dimension_map"])
    distinct_axes(op.attributes["dimension_map"], rank(indexed), "dimension_map")
    batch = rank(batched) - (rank(indexed) - depth)
    fits = batch >= 0 and depth and sizes(indices)[batch:] in ((depth,), ()) and (rank(indices) > batch or depth == 1)
    need(
        fits and agree(sizes(indices)[:batch], sizes(batched)[:batch]), f"{indices.type} does not index {batched.type}"
    )
    for mask in masks:
        expect_shape(mask, sizes(batched)[:batch])
    if op.name == f"{_EXT}scatter":
        body(op, [element(output)] * 2, f"{_EXT}yield", [element(output)])


@rule(f"{_EXT}attention online_attention")
def _attention(op: Op) -> None:
    need(
        len(op.operands) >= (5 if op.name == f"{_EXT}attention" else 7),
        "it needs a query, keys, values, a scale and its outputs",
    )
    _updates(op, op.operands[-1 if op.name == f"{_EXT}attention" else -3 :])
    iterates(op.operands, op.attributes["indexing_maps"])
    need(len(body(op, None, f"{_EXT}yield").arguments) >= 1, "its region takes the score")


@rule(f"{_EXT}map_load map_gather map_store map_scatter")
def _mapped(op: Op) -> None:
    source, output = op.operands
    _updates(op, [output])
    expect_element(source, output)
    loads = op.name in (f"{_EXT}map_load", f"{_EXT}map_gather")
    own, other, last = (output, source, element(source)) if loads else (source, output, I1)
    body(op, [INDEX] * rank(own), f"{_EXT}yield", [*[INDEX] * rank(other), last])
