"""llvm, whether it was read from MLIR or from LLVM IR."""

from math import prod

from simgpu.ir.attributes import Dense, Float
from simgpu.ir.core import Op
from simgpu.ir.enumerations import ATOMIC_KINDS, ORDERINGS
from simgpu.ir.mlir.kinds import tuple_of
from simgpu.ir.types import ArrayType, MemRefType, PointerType, StructType, TensorType
from simgpu.ir.verifier.arith import FAST_FLAGS, narrows, widens
from simgpu.ir.verifier.rules import (
    INTEGER,
    STRING,
    TYPE,
    Invalid,
    Rule,
    attributes,
    between,
    counted,
    element,
    expect,
    expect_element,
    expect_shape,
    is_power_of_two,
    need,
    optional,
    rank,
    rule,
    same_element,
    same_shape,
    sizes,
    types,
)
from simgpu.program.types import (
    I1,
    ComplexType,
    FloatType,
    IndexType,
    IntegerType,
    Type,
    VectorType,
    element_of,
    shape_of,
    width_of,
    with_element,
)


def _intrinsics(names: str, signature: str, *more: Rule) -> None:
    types(" ".join(f"llvm.intr.{name}" for name in names.split()), signature, *more)


def _pair(op: Op, first: Type, second: Type) -> None:
    expect(op.result, StructType((first, second)))


def _with_flag(op: Op) -> None:
    _pair(op, op.operands[0].type, with_element(op.operands[0].type, I1))


def _twice(op: Op) -> None:
    _pair(op, op.operands[0].type, op.operands[0].type)


def _holds(kind: type) -> Rule:
    return lambda op: need(isinstance(element(op.result), kind), f"it does not apply to {element(op.result)}")


@rule("llvm.* rocdl.*")
def _has_llvm_types(op: Op) -> None:
    for value in op.operands + op.results:
        type = value.type
        if isinstance(type, MemRefType | TensorType | ComplexType) or (
            isinstance(type, VectorType) and rank(value) != 1
        ):
            raise Invalid(f"{type} is not one of LLVM's types")


# fmt: off
attributes("llvm.*", fastmathFlags=FAST_FLAGS, alignment=optional(lambda value: value == 0 or is_power_of_two(value)))
attributes("llvm.intr.assume", op_bundle_tags=optional(tuple_of(STRING)))
attributes("llvm.intr.assume", op_bundle_sizes=optional(tuple_of(between(0, 8))))
attributes("llvm.intr.is.fpclass", bit=between(0, 1023))
types("llvm.add sub mul udiv sdiv urem srem and or xor shl lshr ashr", "SIZED SIZED -> SIZED")
types("llvm.fadd fsub fmul fdiv frem", "FLOAT FLOAT -> FLOAT")
types("llvm.fneg", "FLOAT -> FLOAT")
types("llvm.icmp", "SIZED SIZED -> BOOL | POINTERS POINTERS -> BOOL")
types("llvm.fcmp", "FLOAT FLOAT -> BOOL")
types("llvm.select", "i1 ANY ANY -> ANY | bool(ANY) ANY ANY -> ANY")
types("llvm.sext zext", "SIZED -> SIZED2", same_shape, widens)
types("llvm.trunc", "SIZED -> SIZED2", same_shape, narrows)
types("llvm.fpext", "FLOAT -> FLOAT2", same_shape, widens)
types("llvm.fptrunc intr.fptrunc.round", "FLOAT -> FLOAT2", same_shape, narrows)
types("llvm.sitofp uitofp", "SIZED -> FLOAT", same_shape)
types("llvm.fptosi fptoui", "FLOAT -> SIZED", same_shape)
types("llvm.ptrtoint ptrtoaddr", "POINTERS -> SIZED", same_shape)
types("llvm.inttoptr", "SIZED -> POINTERS", same_shape)
types("llvm.addrspacecast", "POINTERS -> POINTERS2", same_shape)
types("llvm.bitcast", "NUMBER -> NUMBER2 | POINTERS -> POINTERS2")
types("llvm.extractelement", "VECTOR COUNT -> ANY")
types("llvm.insertelement", "VECTOR ANY COUNT -> VECTOR")
types("llvm.shufflevector", "VECTOR VECTOR -> VECTOR2", same_element)
types("llvm.getelementptr", "POINTERS SIZED* -> POINTERS2", same_element)
types("llvm.alloca", "COUNT -> POINTER")
types("llvm.load", "POINTER -> ANY")
types("llvm.store", "ANY POINTER")
types("llvm.atomicrmw", "POINTER ANY -> ANY")
types("llvm.cmpxchg", "POINTER COUNT COUNT -> ANY | POINTER POINTER2 POINTER2 -> ANY",
      lambda op: _pair(op, op.operands[1].type, I1))
types("llvm.mlir.addressof", "-> POINTER")
types("llvm.call call_intrinsic inline_asm", "ANY* -> ANY2?")
attributes("llvm.mlir.global", global_type=TYPE)

_intrinsics("acos asin atan canonicalize ceil cos cosh exp exp10 exp2 fabs floor log log10 log2 nearbyint rint round "
            "roundeven sin sinh sqrt tan tanh trunc", "FLOAT -> FLOAT")
_intrinsics("atan2 copysign maximum maximumnum maxnum minimum minimumnum minnum pow", "FLOAT FLOAT -> FLOAT")
_intrinsics("fma fmuladd", "FLOAT FLOAT FLOAT -> FLOAT")
_intrinsics("ldexp", "FLOAT SIZED -> FLOAT", same_shape)
_intrinsics("powi", "FLOAT COUNT -> FLOAT")
_intrinsics("sincos modf", "FLOAT -> ANY", _twice)
_intrinsics("frexp", "FLOAT -> ANY")
_intrinsics("lrint llrint lround llround fptosi.sat fptoui.sat", "FLOAT -> SIZED", same_shape)
_intrinsics("is.fpclass", "FLOAT -> bool(FLOAT)")
_intrinsics("abs bitreverse bswap ctlz ctpop cttz", "SIZED -> SIZED")
_intrinsics("smax smin umax umin sadd.sat ssub.sat uadd.sat usub.sat sshl.sat ushl.sat smulh umulh",
            "SIZED SIZED -> SIZED")
_intrinsics("scmp ucmp", "SIZED SIZED -> SIZED2", same_shape)
_intrinsics("fshl fshr", "SIZED SIZED SIZED -> SIZED")
_intrinsics(" ".join(f"{sign}{name}.with.overflow" for sign in "su" for name in ("add", "sub", "mul")),
            "SIZED SIZED -> ANY", _with_flag)
_intrinsics("vector.reduce.add vector.reduce.mul vector.reduce.and vector.reduce.or vector.reduce.xor "
            "vector.reduce.smax vector.reduce.smin vector.reduce.umax vector.reduce.umin",
            "VECTOR -> element(VECTOR)", _holds(IntegerType))
_intrinsics(" ".join(f"vector.reduce.f{name}{nans}" for name in ("max", "min") for nans in ("", "imum", "imumnum")),
            "VECTOR -> element(VECTOR)", _holds(FloatType))
_intrinsics("vector.reduce.fadd vector.reduce.fmul", "element(VECTOR) VECTOR -> element(VECTOR)", _holds(FloatType))
attributes("llvm.intr.experimental.constrained.fadd intr.experimental.constrained.fsub "
           "intr.experimental.constrained.fmul intr.experimental.constrained.fma", roundingmode=between(0, 7))
_intrinsics("vp.reduce.*", "element(VECTOR) VECTOR bool(VECTOR) i32 -> element(VECTOR)")
_intrinsics("masked.expandload", "POINTER bool(VECTOR) VECTOR -> VECTOR")
_intrinsics("masked.compressstore", "VECTOR POINTER bool(VECTOR)")
_intrinsics("objectsize", "POINTER i1 i1 i1 -> COUNT")
_intrinsics("vector.reverse", "VECTOR -> VECTOR")
_intrinsics("vector.extract", "VECTOR -> VECTOR2", same_element)
_intrinsics("vector.insert", "VECTOR VECTOR2 -> VECTOR")
_intrinsics("vector.interleave2", "VECTOR VECTOR -> VECTOR2", same_element)
_intrinsics("vector.deinterleave2", "VECTOR -> ANY")
_intrinsics("stepvector", "-> SIZED")
_intrinsics("lifetime.start lifetime.end", "POINTER")
_intrinsics("assume", "i1 ANY*")
_intrinsics("is.constant", "ANY -> i1")
_intrinsics("ptrmask", "POINTERS SIZED -> POINTERS", same_shape)
_intrinsics("masked.load", "POINTER bool(VECTOR) VECTOR? -> VECTOR")
_intrinsics("masked.gather", "POINTERS bool(VECTOR) VECTOR? -> VECTOR", same_shape)
_intrinsics("masked.store", "VECTOR POINTER bool(VECTOR)")
_intrinsics("masked.scatter", "VECTOR POINTERS bool(VECTOR)", same_shape)
_intrinsics("memcpy memmove", "POINTER POINTER2 COUNT")
_intrinsics("memset", "POINTER i8 COUNT")
_intrinsics("memcpy.inline", "POINTER POINTER2 COUNT?")
_intrinsics("memset.inline", "POINTER i8 COUNT?")
attributes("llvm.intr.is.fpclass", bit=INTEGER)
attributes("llvm.intr.fptrunc.round", rounding=STRING)
# fmt: on


@rule("llvm.intr.memcpy.inline intr.memset.inline")
def _length(op: Op) -> None:
    need(len(op.operands) == 3 or INTEGER(op.attributes.get("len")), "it needs a length")


@rule("llvm.bitcast")
def _bitcast(op: Op) -> None:
    source, result = op.operands[0], op.result
    if isinstance(element(source), PointerType):
        expect_element(result, source)
        bits = [prod(sizes(each)) for each in (source, result)]
    else:
        bits = [prod(sizes(each)) * width_of(each.type) for each in (source, result)]
    need(bits[0] == bits[1], f"{source.type} and {result.type} differ in size")


@rule("llvm.intr.bswap")
def _swap_bytes(op: Op) -> None:
    need(width_of(op.result.type) % 16 == 0, f"{op.result.type} is not an even number of bytes")


@rule("llvm.intr.frexp")
def _frexp(op: Op) -> None:
    source, fields = op.operands[0], list(getattr(op.result.type, "fields", ()))
    fits = len(fields) == 2 and fields[0] == source.type and isinstance(element_of(fields[1]), IntegerType)
    need(fits and shape_of(fields[1]) == sizes(source), "it gives a fraction and an exponent")


@rule("llvm.shufflevector")
def _shuffle(op: Op) -> None:
    mask, count = op.attributes["mask"], 2 * prod(sizes(op.operands[0]))
    expect_shape(op.result, [len(mask)])
    need(min(mask) >= -1 and max(mask) < count, f"its mask names an element past the {count} that there are")


@rule("llvm.intr.vector.extract intr.vector.insert")
def _subvector(op: Op) -> None:
    whole, part = op.operands[0], (op.operands + op.results)[1]
    expect_element(part, whole)
    need(0 <= op.attributes["pos"] <= prod(sizes(whole)) - prod(sizes(part)), f"its position lies outside {whole.type}")


@rule("llvm.extractvalue insertvalue")
def _member(op: Op) -> None:
    need(op.attributes["position"], "it needs a position")
    type = op.operands[0].type
    for index in op.attributes["position"]:
        if isinstance(type, ArrayType) and 0 <= index < type.count:
            type = type.element
        elif isinstance(type, StructType) and 0 <= index < len(type.fields):
            type = type.fields[index]
        else:
            raise Invalid(f"{type} has no member {index}")
    expect((op.operands + op.results)[1], type)


@rule("llvm.getelementptr")
def _element_pointer(op: Op) -> None:
    shapes = {sizes(operand) for operand in op.operands} - {()}
    need((shapes or {()}) == {sizes(op.result)}, "its vectors must all have the shape of its result")


@rule("llvm.atomicrmw")
def _atomic(op: Op) -> None:
    kind = ATOMIC_KINDS[op.attributes["bin_op"]]
    fits = isinstance(element(op.result), FloatType) if kind[0] == "f" else isinstance(op.result.type, IntegerType)
    need(fits or kind == "xchg", f"{kind} does not apply to {op.result.type}")


@rule("llvm.mlir.constant")
def _constant(op: Op) -> None:
    value, result = op.attributes["value"], op.result
    if isinstance(value, int | Float):
        wanted = IntegerType | IndexType if isinstance(value, int) else FloatType | IntegerType
        need(isinstance(element(result), wanted), f"its value is not one of {result.type}")
    elif isinstance(value, Dense) and isinstance(result.type, VectorType):
        need(prod(getattr(value.type, "shape", ())) == prod(sizes(result)), f"its value is not one of {result.type}")


@rule("llvm.load store atomicrmw cmpxchg fence")
def _ordering(op: Op) -> None:
    ordering = ORDERINGS[op.attributes.get("success_ordering" if op.name == "llvm.cmpxchg" else "ordering", 0)]
    barred = {
        "llvm.load": ("release", "acq_rel"),
        "llvm.store": ("acquire", "acq_rel"),
        "llvm.fence": ("not_atomic", "unordered", "monotonic"),
    }.get(op.name, ("not_atomic", "unordered"))
    need(ordering not in barred, f"its ordering cannot be {ordering}")
    need(optional(is_power_of_two)(op.attributes.get("alignment") or None), "its alignment must be a power of two")


@rule("llvm.inline_asm")
def _assembly(op: Op) -> None:
    constraints = [each for each in op.attributes["constraints"].split(",") if each and each[0] != "~"]
    inputs = sum(each[0] != "=" or "*" in each for each in constraints)
    need(inputs == len(op.operands), f"its constraints are for {counted(inputs, 'operand')}")
