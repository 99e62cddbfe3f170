"""The instructions and intrinsics that are an operation of arith or math under another name."""

from simgpu.fidelity import Level
from simgpu.frontends.mlir.assumptions import doubt_last_lane
from simgpu.frontends.mlir.dialects.llvm import wide, wide_intrinsics
from simgpu.frontends.mlir.dialects.llvm.elements import pick, rearrange
from simgpu.frontends.mlir.dialects.llvm.layout import FLAT
from simgpu.frontends.mlir.dialects.llvm.pointers import address_of
from simgpu.frontends.mlir.flags import flags_of
from simgpu.frontends.mlir.resources import Resource
from simgpu.frontends.mlir.translator import Translator
from simgpu.ir.attributes import Attribute, Opaque
from simgpu.ir.core import Op
from simgpu.ops.registry import operation
from simgpu.program import indices
from simgpu.program.ssa import Value
from simgpu.program.values import Datum


def _table(prefix: str, dialect: str, pairs: str) -> dict[str, str]:
    """From `llvm:other` pairs; a name alone is the same in both."""
    names = [pair.split(":") for pair in pairs.split()]
    return {prefix + name[0]: f"{dialect}.{name[-1]}" for name in names}


_SAME = {
    **_table("llvm.", "arith", "add:addi sub:subi mul:muli udiv:divui sdiv:divsi urem:remui srem:remsi"),
    **_table("llvm.", "arith", "and:andi or:ori xor:xori shl:shli lshr:shrui ashr:shrsi icmp:cmpi"),
    **_table("llvm.", "arith", "fadd:addf fsub:subf fmul:mulf fdiv:divf frem:remf fneg:negf fcmp:cmpf"),
    **_table("llvm.", "arith", "trunc:trunci zext:extui sext:extsi fptrunc:truncf fpext:extf"),
    **_table("llvm.", "arith", "sitofp uitofp fptosi fptoui"),
    **_table("llvm.intr.", "arith", "smax:maxsi smin:minsi umax:maxui umin:minui maxnum:maxnumf minnum:minnumf"),
    **_table("llvm.intr.", "arith", "maximum:maximumf minimum:minimumf maximumnum:maxnumf minimumnum:minnumf"),
    **_table("llvm.intr.", "math", "fabs:absf copysign fma sqrt floor ceil trunc round roundeven ctpop"),
    **_table("llvm.intr.", "math", "rint:roundeven nearbyint:roundeven pow:powf exp exp2 log log2 log10"),
    **_table("llvm.intr.", "math", "sin cos tan sinh cosh tanh asin acos atan atan2"),
}
_REDUCTIONS = {
    **_table("llvm.intr.vector.reduce.", "llvm", "add mul and or xor"),
    **_table("llvm.intr.vector.reduce.", "llvm.intr", "smax smin umax umin fmax:maxnum fmin:minnum"),
    **_table("llvm.intr.vector.reduce.", "llvm.intr", "fmaximum:maximum fminimum:minimum"),
    **_table("llvm.intr.vector.reduce.", "llvm.intr", "fmaximumnum:maximumnum fminimumnum:minimumnum"),
}
_IN_ORDER = _table("llvm.intr.vector.reduce.", "llvm", "fadd fmul")
_OVERFLOW_FLAGS = {
    bits: Opaque("arith.overflow", words) for bits, words in enumerate(("none", "nsw", "nuw", "nsw, nuw"))
}
_KEPT = ("isExact", "isDisjoint", "nonNeg", "simgpu.samesign", "simgpu.fpmath", "predicate")


@operation(*_SAME)
def same(op: Op, build: Translator, *operands: Datum) -> Value:
    if op.name == "llvm.icmp" and not isinstance(operands[0], Value):
        pointers = (each.raw if isinstance(each, Resource) else each for each in operands)
        operands = tuple(address_of(build, pointer, FLAT) for pointer in pointers)
    if op.name.startswith("llvm.intr.") and wide.is_wide(op.result.type):
        return wide_intrinsics.compute(op, build, *operands)
    if wide.is_wide(op.result.type) or wide.is_wide(operands[0].type):
        return wide.compute(op, build, flags_of(Op(op.name, attributes=in_arith(op))), *operands)
    if "simgpu.fpmath" in op.attributes:  # LLVM's metadata, which allows an error of some ulps
        build.inexact(Level.APPROXIMATE)
    result = build.emit(_SAME[op.name], *operands, type=op.result.type, **in_arith(op))
    if op.name == "llvm.icmp":
        doubt_last_lane(build, result)
    return result


@operation(*_REDUCTIONS)
def reduce_in_any_order(op: Op, build: Translator, vector: Value) -> Value:
    """The order cannot show in these, so halving serves."""
    (count,) = vector.shape
    odd_ones = []
    while count > 1:
        half = count // 2
        odd_ones += [pick(build, vector, count - 1)] if count % 2 else []
        halves = (rearrange(build, range(start, start + half), vector) for start in (0, half))
        vector, count = build.emit(_REDUCTIONS[op.name], *halves, **op.attributes), half
    result = pick(build, vector, 0)
    for element in odd_ones:
        result = build.emit(_REDUCTIONS[op.name], result, element, **op.attributes)
    return result


@operation(*_IN_ORDER)
def reduce_in_order(op: Op, build: Translator, total: Value, vector: Value) -> Value:
    for index in range(vector.shape[0]):
        total = build.emit(_IN_ORDER[op.name], total, pick(build, vector, index), **op.attributes)
    return total


@operation(*(name.replace(".vector.", ".vp.") for name in (*_REDUCTIONS, *_IN_ORDER)))
def reduce_some(op: Op, build: Translator, total: Value, vector: Value, mask: Value, length: Value) -> Value:
    """Of the elements below `length` that the mask keeps, in order."""
    name = op.name.replace(".vp.", ".vector.")
    for index in range(vector.shape[0]):
        is_within = indices.compare(build, "ugt", length, build.constant(index, length.type))
        joined = build.emit((_REDUCTIONS | _IN_ORDER)[name], total, pick(build, vector, index), **op.attributes)
        total = indices.select(build, indices.both(build, is_within, pick(build, mask, index)), joined, total)
    return total


def in_arith(op: Op) -> dict[str, Attribute]:
    """The operation's flags, as arith spells them."""
    attributes = op.attributes
    flags = {name: attributes[name] for name in _KEPT if name in attributes}
    if overflow := attributes.get("overflowFlags"):
        flags["overflowFlags"] = _OVERFLOW_FLAGS.get(overflow, overflow)
    if fast_math := attributes.get("fastmathFlags"):
        flags["fastmath"] = fast_math
    return flags
