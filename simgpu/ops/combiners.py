"""The ways in which reductions and atomics combine two values, each by the arith operation that it stands for."""

from math import inf, nan

from simgpu.engine.decoder import Code
from simgpu.engine.steps import Compute
from simgpu.engine.values import Pointer, Register
from simgpu.fidelity import Level
from simgpu.ir.attributes import Attribute
from simgpu.ir.mlir import atomic_kinds
from simgpu.ir.types import FloatType, Type, element_of, width_of
from simgpu.ops.registry import meaning_of

_SPELLINGS = {
    "maxs": "maxsi", "maxu": "maxui", "mins": "minsi", "minu": "minui", "maxf": "maximumf", "minf": "minimumf",
}  # fmt: skip


def kind_named(kind: Attribute) -> str:
    """The kind of an atomic, or of an affine reduction, may be held as its number."""
    return atomic_kinds.NAMES[kind] if isinstance(kind, int) else kind if isinstance(kind, str) else kind.words[0]


def identity(code: Code, kind: str, type: Type) -> Register:
    """What a reduction starts from, as MLIR's lowerings have it."""
    name = _arith_name(kind, type)
    if isinstance(element_of(type), FloatType):
        return code.constant({"addf": 0.0, "mulf": 1.0, "minimumf": inf, "maximumf": -inf}.get(name, nan), type)
    sign = 1 << (width_of(type) - 1)
    return code.constant({"muli": 1, "andi": -1, "minui": -1, "minsi": sign - 1, "maxsi": sign}.get(name, 0), type)


def _arith_name(kind: str, type: Type) -> str:
    name = _SPELLINGS.get(kind, kind)
    return name if meaning_of(f"arith.{name}") else name + ("f" if isinstance(element_of(type), FloatType) else "i")


def combine(code: Code, kind: str, left: Register, right: Register) -> Register:
    """`kind` is as the vector, gpu and memref dialects name it: `add`, `addf`, `maxnumf`, `maxs`, `xor`, ..."""
    if kind == "assign":
        return right
    return code.emit(f"arith.{_arith_name(kind, left.type)}", left, right)


def combiner(code: Code, kind: str, type: Type) -> Compute:
    """The same as a function of arrays, for a step that applies it in an order that the IR leaves open."""
    if isinstance(element_of(type), FloatType) and kind.startswith(("add", "mul")):
        code.inexact(Level.ORDER_DEPENDENT)
    return code.function(lambda left, right: combine(code, kind, left, right), type, type)


def atomic_update(code: Code, pointer: Pointer, kind: str, value: Register) -> Register:
    return code.atomic(pointer, combiner(code, kind, value.type), value)
