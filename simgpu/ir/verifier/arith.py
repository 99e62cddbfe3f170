"""arith, math, index and complex."""

from simgpu.ir.attributes import Dense, Float, Integer, TypedOpaque
from simgpu.ir.core import Op
from simgpu.ir.enumerations import FAST_MATH
from simgpu.ir.mlir.kinds import instance_of, tuple_of
from simgpu.ir.verifier.rules import (
    Invalid,
    attributes,
    element,
    need,
    one_of,
    optional,
    rule,
    same_shape,
    some_of,
    types,
)
from simgpu.program.types import (
    I1,
    I64,
    INDEX,
    width_of,
)


def widens(op: Op) -> None:
    source, result = op.operands[0].type, op.result.type
    if width_of(result) <= width_of(source):
        raise Invalid(f"its result, {result}, must be wider than its operand, {source}")


def narrows(op: Op) -> None:
    source, result = op.operands[0].type, op.result.type
    if width_of(result) >= width_of(source):
        raise Invalid(f"its result, {result}, must be narrower than its operand, {source}")


def _keeps_width(op: Op) -> None:
    source, result = op.operands[0], op.result
    need(INDEX not in (element(source), element(result)), "an index has no fixed width")
    need(width_of(source.type) == width_of(result.type), f"{source.type} and {result.type} differ in width")


def _crosses_index(op: Op) -> None:
    need((element(op.operands[0]) == INDEX) != (element(op.result) == INDEX), "it casts between index and an integer")


FAST_FLAGS = optional(some_of(f"none {' '.join(FAST_MATH)}"))

# fmt: off
attributes("arith.* math.* complex.*", fastmath=FAST_FLAGS, overflowFlags=optional(some_of("none nsw nuw")))
types("arith.addi subi muli divsi divui ceildivsi ceildivui floordivsi remsi remui andi ori xori shli shrsi shrui "
      "maxsi maxui minsi minui math.ipowi", "INT INT -> INT")
types("arith.addui_extended subui_extended", "INT INT -> INT bool(INT)")
types("arith.mulsi_extended mului_extended", "INT INT -> INT INT")
types("arith.cmpi", "INT INT -> BOOL")
types("arith.addf subf mulf divf remf maximumf minimumf maxnumf minnumf maximumnumf minimumnumf math.atan2 "
      "math.copysign math.powf", "FLOAT FLOAT -> FLOAT")
types("arith.negf flush_denormals", "FLOAT -> FLOAT")
types("arith.cmpf", "FLOAT FLOAT -> BOOL")
types("arith.select", "i1 ANY ANY -> ANY | bool(ANY) ANY ANY -> ANY")

types("arith.extsi extui", "SIZED -> SIZED2", same_shape, widens)
types("arith.trunci", "SIZED -> SIZED2", same_shape, narrows)
types("arith.extf", "FLOAT -> FLOAT2", same_shape, widens)
types("arith.truncf", "FLOAT -> FLOAT2", same_shape, narrows)
types("arith.convertf", "FLOAT -> FLOAT2", same_shape, _keeps_width)
types("arith.scaling_extf", "FLOAT FLOAT2 -> FLOAT3", same_shape, widens)
types("arith.scaling_truncf", "FLOAT FLOAT2 -> FLOAT3", same_shape, narrows)
types("arith.sitofp uitofp", "SIZED -> FLOAT", same_shape)
types("arith.fptosi fptoui", "FLOAT -> SIZED", same_shape)
types("arith.bitcast", "NUMBER -> NUMBER2 | MEMREF -> MEMREF2", same_shape, _keeps_width)
types("arith.index_cast index_castui index.casts index.castu", "INT -> INT2 | MEMREF -> MEMREF2", same_shape,
      _crosses_index)

types("math.absf acos acosh asin asinh atan atanh cbrt ceil cos cosh erf erfc exp exp2 expm1 floor log log10 log1p "
      "log2 round roundeven rsqrt sin sinh sqrt tan tanh trunc", "FLOAT -> FLOAT")
types("math.isfinite isinf isnan isnormal", "FLOAT -> BOOL")
types("math.sincos", "FLOAT -> FLOAT FLOAT")
types("math.absi ctlz cttz ctpop", "INT -> INT")
types("math.fpowi", "FLOAT INT -> FLOAT", same_shape)
types("math.fma clampf", "FLOAT FLOAT FLOAT -> FLOAT")

attributes("index.cmp", pred=one_of("eq ne slt sle sgt sge ult ule ugt uge"))

types("complex.add sub mul div pow atan2", "COMPLEX COMPLEX -> COMPLEX")
types("complex.conj cos exp expm1 log log1p neg rsqrt sign sin sqrt tan tanh", "COMPLEX -> COMPLEX")
types("complex.eq neq", "COMPLEX COMPLEX -> i1")
types("complex.bitcast", "COMPLEX -> NUMBER | NUMBER -> COMPLEX | COMPLEX -> COMPLEX", same_shape, _keeps_width)
types("complex.constant", "-> COMPLEX")
attributes("complex.constant", value=lambda value: tuple_of(instance_of(Float))(value) and len(value) == 2)
# fmt: on


@rule("arith.constant")
def _constant(op: Op) -> None:
    value = op.attributes["value"]
    plain = I1 if isinstance(value, bool) else I64 if isinstance(value, int) else None
    type = value.type if isinstance(value, Integer | Float | Dense | TypedOpaque) else plain
    if type is not op.result.type and type != op.result.type:
        raise Invalid(f"its value is not of its result's type, {op.result.type}")
