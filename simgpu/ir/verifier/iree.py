"""IREE's dialects in and around a dispatch."""

import re

from simgpu.ir.affine import Dim
from simgpu.ir.core import Op, Value
from simgpu.ir.mlir import parameters, read_type
from simgpu.ir.mlir.kinds import tuple_of
from simgpu.ir.mlir.maps import identity_map
from simgpu.ir.types import MemRefType, TensorType
from simgpu.ir.verifier.linalg import iterates
from simgpu.ir.verifier.memref import slices
from simgpu.ir.verifier.rules import (
    BOOLS,
    INTEGERS,
    MAP,
    MAPS,
    OPAQUE,
    TYPE,
    attributes,
    between,
    body,
    distinct_axes,
    expect_shape,
    fills_dynamic_sizes,
    indexes,
    need,
    optional,
    rank,
    rule,
    same_element,
    same_shape,
    sizes,
    types,
    types_of,
)
from simgpu.program.types import INDEX

_IDS = " ".join(
    f"{prefix}.workgroup.{what}"
    for prefix in ("hal.interface", "flow.dispatch", "stream.dispatch")
    for what in ("id", "count", "size")
)

types(_IDS, "-> index")
attributes(_IDS, dimension=between(0, 2))
attributes("hal.interface.binding.subspan", binding=between(0, 2**31))
attributes("hal.interface.constant.load", ordinal=between(0, 2**31))
attributes("hal.tensor.import", target_encoding=TYPE)
attributes("hal.tensor.export", source_encoding=TYPE)
types("hal.interface.constant.load", "-> NUMBER")
attributes("util.assume.int", assumptions=tuple_of(tuple_of(OPAQUE)))
types("util.assume.int", "COUNT* -> COUNT*")
types(
    "flow.tensor.empty flow.tensor.alloca", "index* -> TENSOR", lambda op: fills_dynamic_sizes(op.result, op.operands)
)
types("flow.tensor.splat", "ANY index* -> TENSOR", lambda op: fills_dynamic_sizes(op.result, op.operands[1:]))
types("flow.tensor.reshape flow.tensor.bitcast iree_tensor_ext.bitcast", "TENSOR index* -> TENSOR2")
types("iree_tensor_ext.dispatch.tensor.load", "ANY index* -> TENSOR")
types("iree_tensor_ext.dispatch.tensor.store", "TENSOR ANY index*")
types("iree_codegen.load_from_buffer", "MEMREF -> TENSOR", same_shape, same_element)
types("iree_codegen.store_to_buffer", "TENSOR MEMREF", same_shape)
types("iree_codegen.inner_tiled", "SHAPED* SHAPED2 -> SHAPED3*")
attributes("iree_codegen.inner_tiled", indexing_maps=MAPS, kind=OPAQUE, permutations=optional(tuple_of(INTEGERS)))
attributes("iree_codegen.swizzle_hint", swizzle=OPAQUE)
types("iree_tensor_ext.compute_barrier.start compute_barrier.end", "TENSOR index* -> TENSOR")
attributes("iree_gpu.async_dma coalesced_gather_dma", permutation_map=optional(MAP), in_bounds=optional(BOOLS))
attributes("iree_vector_ext.transfer_gather transfer_scatter", indexing_maps=lambda maps: MAPS(maps) and bool(maps))


@rule("util.assume.int")
def _assume(op: Op) -> None:
    need(len(op.attributes["assumptions"]) == len(op.operands), "it needs assumptions for each operand")


@rule("flow.tensor.reshape flow.tensor.bitcast iree_tensor_ext.bitcast")
def _resized(op: Op) -> None:
    fills_dynamic_sizes(op.result, op.segments()[2])


def _bound(value: Value) -> Value:
    """A dispatch tensor, as the tensor that it holds."""
    found = re.fullmatch(r"!iree_tensor_ext\.dispatch\.tensor<\w+:(.*)>", str(value.type), re.DOTALL)
    return Value(read_type(found[1]), value.name) if found else value


@rule("iree_tensor_ext.dispatch.tensor.load dispatch.tensor.store")
def _binding_slice(op: Op) -> None:
    part, binding = (op.result, op.operands[0]) if op.results else op.operands[:2]
    whole = _bound(binding)
    need(whole is not binding, f"{binding.type} is not a dispatch tensor")
    if op.attributes["static_sizes"]:
        slices(op, sizes(whole), part)


@rule("flow.dispatch.workgroups")
def _workgroups(op: Op) -> None:
    given, ties = op.segments()[1], op.attributes.get("tied_operands") or (-1,) * len(op.results)
    need(tuple_of(between(-1, len(given) - 1))(ties) and len(ties) == len(op.results), "its tied_operands do not fit")
    need(op.regions[0].blocks, "it needs a body")
    outer = given + [result for result, tie in zip(op.results, ties) if tie < 0]
    inner = [_bound(argument) for argument in op.body.arguments]
    need(len(inner) == len(outer), "its body takes its arguments, and then each result that is not tied")
    for argument, value in zip(inner, outer):
        expect_shape(argument, sizes(value))
        need(
            isinstance(argument.type, TensorType) == isinstance(value.type, TensorType),
            f"{value.type} is not {argument.type}",
        )


@rule("flow.dispatch.region iree_gpu.barrier_region")
def _region(op: Op) -> None:
    if op.name == "flow.dispatch.region":
        need(op.regions[0].blocks, "it needs a body")
        for block in op.regions[0].blocks:
            if block.ops and block.ops[-1].name == "flow.return":
                need(
                    types_of(block.ops[-1].operands) == types_of(op.results), "it returns other types than its results'"
                )
    else:
        body(op, types_of(op.operands), "iree_gpu.yield", types_of(op.results))


@rule("hal.executable.export iree_codegen.dispatch_config")
def _count(op: Op) -> None:
    if op.regions and op.regions[0].blocks:
        body(op, None, "hal.return" if op.name.startswith("hal") else "iree_codegen.yield", [INDEX] * 3)


@rule("iree_gpu.subgroup_scan")
def _scan(op: Op) -> None:
    body(op, [op.operands[0].type] * 2, "iree_gpu.yield", [op.operands[0].type])


@rule("iree_codegen.swizzle_hint")
def _swizzle(op: Op) -> None:
    swizzle = op.attributes["swizzle"]
    if swizzle.name in ("iree_codegen.rotate_rows", "iree_codegen.xor_shuffle"):
        numbers = parameters(swizzle)
        fits = INTEGERS(numbers) and 2 <= len(numbers) <= 4 and 0 < numbers[1] <= numbers[0]
        need(fits and numbers[0] % numbers[1] == 0, "its swizzle needs a row's width, and a width that divides it")


@rule("iree_gpu.async_dma coalesced_gather_dma")
def _dma(op: Op) -> None:
    source, *_ = op.operands
    if op.name == "iree_gpu.async_dma":
        _, starts, (destination,), corner = op.segments()
        indexes(source, starts)
        indexes(destination, corner)
        map, transfer = op.attributes.get("permutation_map"), Value(op.attributes["transfer_type"])
        axes = [getattr(each, "position", -1) for each in map.results] if map else range(rank(transfer))
        distinct_axes(axes, rank(source), "its map")
        need(len(axes) == rank(transfer), f"its map does not fit {transfer.type}")
    else:
        destination = op.operands[-2]
        need(
            len(op.operands) - 3 <= rank(source) == rank(destination),
            "its source, indices and destination differ in rank",
        )
    need(types_of(op.results) in ([], [destination.type]), "its result must have the type of its destination")


@rule("iree_vector_ext.transfer_gather transfer_scatter")
def _indirect_transfer(op: Op) -> None:
    (array,), *groups = op.segments()
    if op.name == "iree_vector_ext.transfer_gather":
        vector, (corner, lookups, _, masks) = op.result, groups
    else:
        (vector,), corner, lookups, masks = groups
    own, *others = maps = op.attributes["indexing_maps"]
    indexes(array, corner)
    indexes(array, own.results)
    need(own.symbols == len(lookups), "its map needs a symbol for each vector of indices")
    need(all(isinstance(each, Dim) for map in others for each in map.results), "its vectors' maps must name dimensions")
    iterates([vector, *lookups, *masks], [identity_map(own.dims), *maps[1:]])


@rule("iree_codegen.inner_tiled")
def _inner_tiled(op: Op) -> None:
    maps = op.attributes["indexing_maps"]
    need(len(maps) == len(op.operands) >= 3, "it needs two inputs, an output, and an indexing map for each")
    for operand, map in zip(op.operands, maps):
        need(map.dims == maps[0].dims and len(map.results) <= rank(operand), f"a map does not fit {operand.type}")
    need(len({type(each.type) for each in op.operands}) == 1, "it cannot mix vectors, tensors and memrefs")
    outputs = [each.type for each in op.segments()[1] if not isinstance(each.type, MemRefType)]
    need(types_of(op.results) == outputs, "its results must have the types of its outputs")
