"""The index dialect, which is arith on 64 bits under other names."""

from simgpu.frontends.mlir.translator import Translator
from simgpu.ir.core import Op
from simgpu.ir.enumerations import INTEGER_PREDICATES
from simgpu.ops.registry import operation
from simgpu.program.ssa import Value
from simgpu.program.types import I1, INDEX

_PLAIN = ("add", "sub", "mul", "shl", "and", "or", "xor")
_SIGNED_OR_NOT = ("div", "ceildiv", "rem", "min", "max", "shr")
_IN_ARITH = {
    f"index.{name}": f"arith.{name}i"
    for name in (*_PLAIN, "floordivs", *(stem + sign for stem in _SIGNED_OR_NOT for sign in "su"))
} | {"index.casts": "arith.index_cast", "index.castu": "arith.index_castui"}


@operation(*_IN_ARITH)
def arithmetic(op: Op, build: Translator, *operands: Value) -> Value:
    return build.emit(_IN_ARITH[op.name], *operands, type=op.result.type)


@operation("index.cmp")
def compare(op: Op, build: Translator, a: Value, b: Value) -> Value:
    (predicate,) = op.flags("pred")
    return build.emit("arith.cmpi", a, b, type=I1, predicate=INTEGER_PREDICATES.index(predicate))


@operation("index.constant", "index.bool.constant")
def constant(op: Op, build: Translator) -> Value:
    return build.constant(int(op.attributes["value"]), op.result.type)


@operation("index.sizeof")
def size(op: Op, build: Translator) -> Value:
    return build.constant(INDEX.width)
