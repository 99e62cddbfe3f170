"""The index dialect, which is arith on 64 bits under other names."""

from simgpu.engine.decoder import Code
from simgpu.engine.values import Register
from simgpu.ir.core import Op
from simgpu.ir.enumerations import INTEGER_PREDICATES
from simgpu.ir.types import I1, INDEX
from simgpu.ops.registry import operation

_PLAIN = ("add", "sub", "mul", "shl", "and", "or", "xor")
_SIGNED_OR_NOT = ("div", "ceildiv", "rem", "min", "max", "shr")
_IN_ARITH = {
    f"index.{name}": f"arith.{name}i"
    for name in (*_PLAIN, "floordivs", *(stem + sign for stem in _SIGNED_OR_NOT for sign in "su"))
} | {"index.casts": "arith.index_cast", "index.castu": "arith.index_castui"}


@operation(*_IN_ARITH)
def arithmetic(op: Op, code: Code, *operands: Register) -> Register:
    return code.emit(_IN_ARITH[op.name], *operands, type=op.result.type)


@operation("index.cmp")
def compare(op: Op, code: Code, a: Register, b: Register) -> Register:
    (predicate,) = op.flags("pred")
    return code.emit("arith.cmpi", a, b, type=I1, predicate=INTEGER_PREDICATES.index(predicate))


@operation("index.constant", "index.bool.constant")
def constant(op: Op, code: Code) -> Register:
    return code.constant(int(op.attributes["value"]), op.result.type)


@operation("index.sizeof")
def size(op: Op, code: Code) -> Register:
    return code.constant(INDEX.width)
