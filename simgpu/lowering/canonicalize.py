"""canonicalize: folds what the other passes leave behind, gathers constants at the top, and drops dead code."""

from simgpu.ir.attributes import Dense
from simgpu.ir.core import Op, Value
from simgpu.lowering.builder import Builder, constant_of, length_of
from simgpu.lowering.rewriter import Pattern, remove_dead_code, rewrite
from simgpu.program.types import I1, element_of, shape_of


def canonicalize(module: Op) -> None:
    rewrite(module, PATTERNS)
    remove_dead_code(module)


def _splat(value: Value) -> object:
    constant = constant_of(value)
    return constant.elements[0] if isinstance(constant, Dense) and len(constant.elements) == 1 else constant


def hoist_constant(op: Op, build: Builder) -> Value:
    return build.attribute(op.attributes["value"], op.result.type)


def fold_casts(op: Op, build: Builder) -> Value | None:
    """A cast to the same type does nothing, and two of a kind are one."""
    (source,) = op.operands
    if source.op and source.op.name == op.name:
        return build.cast(op.name, source.op.operands[0], op.result.type)
    return source if source.type == op.result.type else None


def fold_neutral(neutral: int) -> Pattern:
    def fold(op: Op, build: Builder) -> Value | None:
        left, right = op.operands
        return left if _splat(right) == neutral else right if _splat(left) == neutral else None

    return fold


def fold_select(op: Op, build: Builder) -> Value | None:
    condition, chosen, otherwise = op.operands
    known = _splat(condition)
    return (chosen if known else otherwise) if isinstance(known, int) and element_of(condition.type) == I1 else None


def fold_extract(op: Op, build: Builder) -> Value | None:
    """Every element of a broadcast scalar is that scalar."""
    source = op.operands[0].op
    if source and source.name == "vector.broadcast" and source.operands[0].type == op.result.type:
        return None if shape_of(op.result.type) else source.operands[0]
    return None


def fold_reduction(op: Op, build: Builder) -> Value | None:
    vector, *accumulator = op.operands
    return build.extract(vector, 0) if shape_of(vector.type) and length_of(vector) == 1 and not accumulator else None


PATTERNS: dict[str, Pattern] = {
    "arith.constant": hoist_constant,
    "arith.addi": fold_neutral(0),
    "arith.muli": fold_neutral(1),
    "arith.select": fold_select,
    "arith.bitcast": fold_casts,
    "llvm.bitcast": fold_casts,
    "vector.shape_cast": fold_casts,
    "vector.extract": fold_extract,
    "vector.reduction": fold_reduction,
}
