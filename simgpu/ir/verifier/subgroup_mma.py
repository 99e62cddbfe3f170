"""`gpu.subgroup_mma_*`."""

from simgpu.ir.core import Op, Value
from simgpu.ir.mma_matrix import MmaMatrix, mma_matrix
from simgpu.ir.verifier.rules import Invalid, attributes, between, expect, indexes, need, one_of, rule, types
from simgpu.program.types import FloatType, width_of

_OF_FLOATS, _OF_INTEGERS = "addf subf mulf divf maxf minf negatef extf truncf", "addi subi muli divs divu negates"
_UNARY = ("negatef", "negates", "extf", "truncf")

types("gpu.subgroup_mma_load_matrix", "MEMREF index* -> ANY")
types("gpu.subgroup_mma_store_matrix", "ANY MEMREF index*")
types("gpu.subgroup_mma_compute", "ANY ANY2 ANY3 -> ANY3")
types("gpu.subgroup_mma_constant_matrix", "NUMBER -> ANY")
types("gpu.subgroup_mma_elementwise", "ANY ANY? -> ANY2")
types("gpu.subgroup_mma_extract_thread_local", "ANY index* -> NUMBER")
types("gpu.subgroup_mma_insert_thread_local", "NUMBER ANY index* -> ANY")
attributes("gpu.subgroup_mma_load_matrix subgroup_mma_store_matrix", leadDimension=between(0, 2**63 - 1))
attributes("gpu.subgroup_mma_elementwise", opType=one_of(f"{_OF_FLOATS} {_OF_INTEGERS}"))


def _matrix(value: Value, operands: str = "ABC") -> MmaMatrix:
    matrix = mma_matrix(value.type)
    if matrix is None:
        raise Invalid(f"{value.type} is not a !gpu.mma_matrix of si8, ui8, i32, f16, f32 or f64")
    need(matrix.operand in operands, f'{value.name or "a value"} is {value.type}, where "{operands}Op" belongs')
    return matrix


@rule("gpu.subgroup_mma_load_matrix")
def _load(op: Op) -> None:
    _matrix(op.result)
    indexes(op.operands[0], op.operands[1:])


@rule("gpu.subgroup_mma_store_matrix")
def _store(op: Op) -> None:
    _matrix(op.operands[0], "C")
    indexes(op.operands[1], op.operands[2:])


@rule("gpu.subgroup_mma_compute")
def _compute(op: Op) -> None:
    a, b, c = map(_matrix, op.operands, "ABC")
    need((a.rows, a.columns, b.columns) == (c.rows, b.rows, c.columns), "its shapes are not those of a product")
    need(len({isinstance(each.element, FloatType) for each in (a, b, c)}) == 1, "it mixes integers and floats")


@rule("gpu.subgroup_mma_constant_matrix subgroup_mma_insert_thread_local")
def _takes_an_element(op: Op) -> None:
    expect(op.operands[0], _matrix(op.result).element)


@rule("gpu.subgroup_mma_extract_thread_local")
def _gives_an_element(op: Op) -> None:
    expect(op.result, _matrix(op.operands[0]).element)


@rule("gpu.subgroup_mma_elementwise")
def _elementwise(op: Op) -> None:
    (kind,), source, result = op.flags("opType"), _matrix(op.operands[0]), _matrix(op.result)
    need(len(op.operands) == (1 if kind in _UNARY else 2), f"{kind} takes {'one matrix' if kind in _UNARY else 'two'}")
    for matrix in source, result:
        need(
            isinstance(matrix.element, FloatType) == (kind in _OF_FLOATS.split()), f"{kind} is not for {matrix.element}"
        )
    growth = width_of(result.element) - width_of(source.element)
    fits = growth > 0 if kind == "extf" else growth < 0 if kind == "truncf" else growth == 0
    need(fits and source[:2] == result[:2], f"{kind} cannot make {op.result.type} of {op.operands[0].type}")
