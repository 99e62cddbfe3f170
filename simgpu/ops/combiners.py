"""The ways in which reductions and atomics combine two values, each by the arith operation that it stands for."""

from simgpu.engine.decoder import Code
from simgpu.engine.steps import Compute
from simgpu.engine.values import Pointer, Register
from simgpu.fidelity import Level
from simgpu.ir.types import FloatType, Type, element_of
from simgpu.ops.registry import meaning_of

_SPELLINGS = {
    "maxs": "maxsi", "maxu": "maxui", "mins": "minsi", "minu": "minui", "maxf": "maximumf", "minf": "minimumf",
}  # fmt: skip


def combine(code: Code, kind: str, left: Register, right: Register) -> Register:
    """`kind` is as the vector, gpu and memref dialects name it: `add`, `addf`, `maxnumf`, `maxs`, `xor`, ..."""
    if kind == "assign":
        return right
    name = f"arith.{_SPELLINGS.get(kind, kind)}"
    if meaning_of(name) is None:
        name += "f" if isinstance(left.element, FloatType) else "i"
    return code.emit(name, left, right)


def combiner(code: Code, kind: str, type: Type) -> Compute:
    """The same as a function of arrays, for a step that applies it in an order that the IR leaves open."""
    if isinstance(element_of(type), FloatType) and kind.startswith(("add", "mul")):
        code.inexact(Level.ORDER_DEPENDENT)
    return code.function(lambda left, right: combine(code, kind, left, right), type, type)


def atomic_update(code: Code, pointer: Pointer, kind: str, value: Register) -> Register:
    return code.atomic(pointer, combiner(code, kind, value.type), value)
