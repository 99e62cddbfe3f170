"""Functions, branches, and the loops and conditions of scf, affine and gpu."""

from collections.abc import Sequence
from math import prod

from simgpu.ir.affine import AffineMap, IntegerSet
from simgpu.ir.attributes import DYNAMIC, Dense
from simgpu.ir.core import Op, Value
from simgpu.ir.mlir.kinds import instance_of, tuple_of
from simgpu.ir.types import FunctionType, OpaqueType, TensorType
from simgpu.ir.verifier.rules import (
    INTEGERS,
    MAP,
    OPAQUE,
    STRING,
    attributes,
    between,
    body,
    counted,
    element,
    expect_element,
    indexes,
    need,
    one_of,
    optional,
    rule,
    types,
    types_of,
)
from simgpu.program.types import I1, INDEX, FloatType

attributes(
    "func.func gpu.func llvm.func util.func",
    sym_name=STRING,
    arg_attrs=optional(tuple_of(instance_of(dict))),
    function_type=instance_of(FunctionType, OpaqueType),
)


@rule("func.func gpu.func llvm.func util.func")
def _function(op: Op) -> None:
    need(op.regions, "it needs a region")
    type = op.attributes["function_type"]
    if op.regions[0].blocks:
        need(isinstance(type, FunctionType), f"a function of type {type} is not modelled")
        taken = types_of(op.body.arguments)
        own = taken[: len(type.inputs)] if op.name == "gpu.func" else taken  # its buffers follow
        need(own == list(type.inputs), f"the arguments of its body are not those of its type, {type}")
        need(len(op.attributes.get("arg_attrs") or own) == len(own), "arg_attrs needs an entry for each argument")


types("cf.switch llvm.switch", "COUNT ANY*")
attributes("cf.switch llvm.switch", case_operand_segments=INTEGERS, case_values=optional(instance_of(Dense)))


@rule("cf.switch llvm.switch")
def _switch(op: Op) -> None:
    counts, values = op.attributes["case_operand_segments"], op.attributes.get("case_values")
    cases = prod(values.type.shape) if values else 0
    need(len(op.successors) - 1 == len(counts) == cases, "it needs a default, and a value and a block for each case")
    need(sum(counts) == len(op.segments()[2]), "case_operand_segments does not fit its operands")


# scf

types("scf.for", "COUNT COUNT COUNT ANY* -> ANY*")


@rule("scf.for")
def _for(op: Op) -> None:
    body(op, types_of([op.operands[0], *op.results]), "scf.yield", types_of(op.results))


@rule("scf.if affine.if")
def _if(op: Op) -> None:
    need(len(op.regions) == 2, "it needs two regions")
    for region in range(2 if op.results or op.regions[1].blocks else 1):
        body(op, (), op.name.replace(".if", ".yield"), types_of(op.results), region)


@rule("scf.while")
def _while(op: Op) -> None:
    body(op, types_of(op.operands), "scf.condition", [I1, *types_of(op.results)])
    body(op, types_of(op.results), "scf.yield", types_of(op.operands), region=1)


attributes("scf.index_switch", cases=INTEGERS)


@rule("scf.index_switch")
def _index_switch(op: Op) -> None:
    cases = op.attributes["cases"]
    need(len(op.regions) - 1 == len(cases) == len(set(cases)), "it needs a default, and one region for each case")
    for region in range(len(op.regions)):
        body(op, (), "scf.yield", types_of(op.results), region)


@rule("scf.execute_region memref.alloca_scope")
def _scope(op: Op) -> None:
    need(op.regions[0].blocks and not op.body.arguments, "it needs a region that takes no arguments")


_BOUNDS = "staticLowerBound", "staticUpperBound", "staticStep"
attributes("scf.forall", **dict.fromkeys(_BOUNDS, INTEGERS), mapping=optional(tuple_of(OPAQUE)))


@rule("scf.forall")
def _forall(op: Op) -> None:
    count = len(op.attributes["staticUpperBound"])
    for name, operands in zip(_BOUNDS, op.segments()):
        fits = len(op.attributes[name]) == count and op.attributes[name].count(DYNAMIC) == len(operands)
        need(fits, "it needs two bounds and a step for each counter")
    need(len(op.attributes.get("mapping") or range(count)) == count, "its mapping needs an entry for each counter")
    need(all(isinstance(result.type, TensorType) for result in op.results), "its results must be tensors")
    body(op, [INDEX] * count + types_of(op.results), "scf.forall.in_parallel")


@rule("scf.forall.in_parallel")
def _in_parallel(op: Op) -> None:
    need(len(op.regions[0].blocks) == 1, "it needs a region of one block")


@rule("scf.parallel")
def _parallel(op: Op) -> None:
    lower, upper, steps, _ = op.segments()
    need(len(lower) == len(upper) == len(steps) > 0, "it needs two bounds and a step for each counter")
    body(op, [INDEX] * len(steps), "scf.reduce", types_of(op.results))


@rule("scf.reduce")
def _reduce(op: Op) -> None:
    for region, value in enumerate(op.operands):
        body(op, [value.type] * 2, "scf.reduce.return", [value.type], region)


# affine


def applies(map: AffineMap | IntegerSet, operands: Sequence[Value]) -> None:
    need(map.dims + map.symbols == len(operands), "it needs an operand for each dimension and symbol of its map")


attributes("affine.apply min max load store vector_load vector_store", map=MAP)
attributes("affine.if", condition=instance_of(IntegerSet))
attributes("affine.for", lowerBoundMap=MAP, upperBoundMap=MAP, step=between(1, 2**63))
attributes("affine.parallel", lowerBoundsMap=MAP, upperBoundsMap=MAP, steps=INTEGERS, reductions=instance_of(tuple))
attributes("affine.parallel", lowerBoundsGroups=instance_of(Dense), upperBoundsGroups=instance_of(Dense))
types("affine.load vector_load", "MEMREF index* -> ANY")
types("affine.store vector_store", "ANY MEMREF index*")
types("affine.delinearize_index", "INT index* -> INT2*")
types("affine.linearize_index", "INT2* -> INT")


@rule("affine.apply min max")
def _apply(op: Op) -> None:
    applies(op.attributes["map"], op.operands)
    count = len(op.attributes["map"].results)
    need(count == 1 if op.name == "affine.apply" else count, f"its map cannot have {counted(count, 'result')}")


@rule("affine.load store vector_load vector_store")
def _access(op: Op) -> None:
    memref, *operands = op.operands[not op.results :]
    applies(op.attributes["map"], operands)
    indexes(memref, op.attributes["map"].results)
    if "vector" in op.name:
        expect_element((op.results or op.operands)[0], memref)


@rule("affine.if")
def _condition(op: Op) -> None:
    applies(op.attributes["condition"], op.operands)


@rule("affine.for")
def _affine_for(op: Op) -> None:
    for name, operands in zip(("lowerBoundMap", "upperBoundMap"), op.segments()):
        applies(op.attributes[name], operands)
        need(op.attributes[name].results, f"{name} needs a result")
    body(op, [INDEX, *types_of(op.results)], "affine.yield", types_of(op.results))


@rule("affine.parallel")
def _affine_parallel(op: Op) -> None:
    maps, count = [op.attributes[f"{side}BoundsMap"] for side in ("lower", "upper")], len(op.attributes["steps"])
    need(sum(map.dims + map.symbols for map in maps) == len(op.operands), "its operands are not those of its maps")
    for side, map in zip(("lower", "upper"), maps):
        groups = op.attributes[f"{side}BoundsGroups"].elements
        groups *= count if len(groups) == 1 else 1
        fits = tuple_of(between(1, 2**31))(groups) and len(groups) == count and sum(groups) == len(map.results)
        need(fits, "it needs two bounds and a step for each counter")
    need(len(op.attributes["reductions"]) == len(op.results), "it needs a reduction for each result")
    body(op, [INDEX] * count, "affine.yield", types_of(op.results))


@rule("affine.delinearize_index linearize_index")
def _basis(op: Op) -> None:
    basis = op.attributes["static_basis"]
    count = len(op.results if op.name == "affine.delinearize_index" else op.segments()[0])
    need(count and count - len(basis) in (0, 1), "its basis needs a size for each index, or for each but the first")
    need(all(size > 0 or size == DYNAMIC for size in basis), "the sizes of its basis must be positive")


# gpu

attributes("gpu.thread_id block_id block_dim grid_dim global_id", dimension=one_of("x y z"))
attributes("gpu.shuffle", mode=one_of("xor up down idx"))
attributes("gpu.barrier", address_spaces=optional(instance_of(tuple)))
attributes("gpu.subgroup_broadcast", broadcast_type=one_of("first_active_lane specific_lane any_lane"))
attributes("gpu.subgroup_reduce", cluster_size=optional(between(1, 2**31)), cluster_stride=optional(between(1, 2**31)))
types("gpu.printf", "NUMBER*")
types("gpu.subgroup_id num_subgroups subgroup_size", "-> index")
types("gpu.shuffle", "NUMBER i32 i32 -> NUMBER i1")
types("gpu.rotate", "NUMBER -> NUMBER i1")
types("gpu.ballot", "i1 -> COUNT")
types("gpu.subgroup_reduce all_reduce", "NUMBER -> NUMBER")
types("gpu.dynamic_shared_memory", "-> MEMREF")

_ON_INTEGERS, _ON_FLOATS = "minui minsi maxui maxsi and or xor", "minnumf maxnumf minimumf maximumf"


def combines(op: Op, attribute: str, value: Value) -> None:
    """The kind of a reduction suits the type."""
    older = "minf maxf"
    kinds = f"add mul {f'{_ON_FLOATS} {older}' if isinstance(element(value), FloatType) else _ON_INTEGERS}"
    need(one_of(kinds)(op.attributes.get(attribute)), f"its {attribute} is not a way to combine {element(value)}")


@rule("gpu.subgroup_reduce all_reduce")
def _group_reduce(op: Op) -> None:
    if "op" in op.attributes:
        combines(op, "op", op.result)
    else:
        body(op, [op.result.type] * 2, "gpu.yield", [op.result.type])


@rule("gpu.subgroup_broadcast")
def _broadcast(op: Op) -> None:
    names_lane = op.flags("broadcast_type") == ["specific_lane"]
    need(names_lane == (len(op.operands) == 2), "it takes a lane if, and only if, it is of a specific lane")


@rule("gpu.launch")
def _launch(op: Op) -> None:
    need(op.regions[0].blocks and types_of(op.body.arguments[:12]) == [INDEX] * 12, "its body needs its ids and sizes")
