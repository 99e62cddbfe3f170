"""The arith dialect on integers and indices."""

from simgpu.frontends.mlir.flags import flags_of
from simgpu.frontends.mlir.translator import Translator
from simgpu.ir.core import Op
from simgpu.ir.enumerations import INTEGER_PREDICATES
from simgpu.ops.registry import operation
from simgpu.program import indices
from simgpu.program.arithmetic import integer_width
from simgpu.program.opcodes import Opcode
from simgpu.program.poison import Flag
from simgpu.program.ssa import Value
from simgpu.program.types import I1, with_element

_WRAPS = Flag.NSW | Flag.NUW
_DIVIDES = Flag.IN_RANGE | Flag.EXACT
# Each with the flags that can apply to it.
_BINARY = {
    "arith.addi": (Opcode.ADD, _WRAPS),
    "arith.subi": (Opcode.SUB, _WRAPS),
    "arith.muli": (Opcode.MUL, _WRAPS),
    "arith.andi": (Opcode.AND, Flag.NONE),
    "arith.ori": (Opcode.OR, Flag.DISJOINT),
    "arith.xori": (Opcode.XOR, Flag.NONE),
    "arith.minui": (Opcode.UMIN, Flag.NONE),
    "arith.maxui": (Opcode.UMAX, Flag.NONE),
    "arith.minsi": (Opcode.SMIN, Flag.NONE),
    "arith.maxsi": (Opcode.SMAX, Flag.NONE),
    "arith.divui": (Opcode.UDIV, _DIVIDES),
    "arith.remui": (Opcode.UREM, Flag.IN_RANGE),
    "arith.ceildivui": (Opcode.CEIL_UDIV, Flag.IN_RANGE),
    "arith.divsi": (Opcode.SDIV, _DIVIDES),
    "arith.remsi": (Opcode.SREM, Flag.IN_RANGE),
    "arith.ceildivsi": (Opcode.CEIL_SDIV, Flag.IN_RANGE),
    "arith.floordivsi": (Opcode.FLOOR_DIV, Flag.IN_RANGE),
    "arith.shli": (Opcode.SHL, Flag.IN_RANGE | _WRAPS),
    "arith.shrui": (Opcode.LSHR, _DIVIDES),
    "arith.shrsi": (Opcode.ASHR, _DIVIDES),
}


@operation(*_BINARY)
def binary(op: Op, build: Translator, a: Value, b: Value) -> Value:
    """Shifting by the width or more is poison. Its bits are the hardware's, which wraps the amount."""
    opcode, possible = _BINARY[op.name]
    return build.elementwise(opcode, a, b, flags=possible and flags_of(op) & possible)


@operation("arith.cmpi")
def compare(op: Op, build: Translator, a: Value, b: Value) -> Value:
    predicate = INTEGER_PREDICATES[op.attributes["predicate"]]
    flags = Flag.SAMESIGN if "simgpu.samesign" in op.attributes else Flag.NONE
    return build.elementwise(Opcode.ICMP, a, b, type=with_element(a.type, I1), immediate=predicate, flags=flags)


@operation("arith.addui_extended", "arith.subui_extended")
def add_extended(op: Op, build: Translator, a: Value, b: Value) -> list[Value]:
    adds = op.name == "arith.addui_extended"
    result = build.elementwise(Opcode.ADD if adds else Opcode.SUB, a, b)
    return [result, indices.compare(build, "ult", result if adds else a, b)]


@operation("arith.mulsi_extended", "arith.mului_extended")
def multiply_extended(op: Op, build: Translator, a: Value, b: Value) -> list[Value]:
    high = build.elementwise(Opcode.SMULH if op.name == "arith.mulsi_extended" else Opcode.UMULH, a, b)
    return [build.elementwise(Opcode.MUL, a, b), high]


@operation("arith.extsi", "arith.extui", "arith.trunci", "arith.index_cast", "arith.index_castui")
def resize(op: Op, build: Translator, value: Value) -> Value:
    if integer_width(op.result.type) <= integer_width(value.type):
        opcode, possible = Opcode.TRUNC, _WRAPS | Flag.NNEG
    else:
        opcode, possible = Opcode.SEXT if op.name in ("arith.extsi", "arith.index_cast") else Opcode.ZEXT, Flag.NNEG
    return build.elementwise(opcode, value, type=op.result.type, flags=flags_of(op) & possible)
