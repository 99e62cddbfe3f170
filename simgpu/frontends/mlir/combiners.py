"""The ways in which reductions and atomics combine two values, each by the arith operation that it stands for."""

from math import inf, nan
from typing import Any

from simgpu.errors import InputError
from simgpu.fidelity import Level
from simgpu.frontends.mlir.translator import Translator
from simgpu.hardware.mode import float_mode
from simgpu.ir.attributes import Attribute
from simgpu.ir.mlir import atomic_kinds
from simgpu.program.opcodes import Opcode
from simgpu.program.reductions import Combiner
from simgpu.program.ssa import Value
from simgpu.program.types import FloatType, Type, element_of, width_of
from simgpu.program.values import Pointer

_OPCODES = {
    "addi": Opcode.ADD, "muli": Opcode.MUL, "andi": Opcode.AND, "ori": Opcode.OR, "xori": Opcode.XOR,
    "minui": Opcode.UMIN, "maxui": Opcode.UMAX, "minsi": Opcode.SMIN, "maxsi": Opcode.SMAX,
    "addf": Opcode.FADD, "mulf": Opcode.FMUL, "minimumf": Opcode.FMINIMUM, "maximumf": Opcode.FMAXIMUM,
    "minnumf": Opcode.FMINNUM, "maxnumf": Opcode.FMAXNUM, "minimumnumf": Opcode.FMINNUM, "maximumnumf": Opcode.FMAXNUM,
    "assign": Opcode.EXCHANGE,
}  # fmt: skip
_SPELLINGS = {
    "maxs": "maxsi", "maxu": "maxui", "mins": "minsi", "minu": "minui", "maxf": "maximumf", "minf": "minimumf",
}  # fmt: skip


def kind_named(kind: Attribute) -> str:
    """The kind of an atomic, or of an affine reduction, may be held as its number."""
    return atomic_kinds.NAMES[kind] if isinstance(kind, int) else kind if isinstance(kind, str) else kind.words[0]


def identity(build: Translator, kind: str, type: Type) -> Value:
    """What a reduction starts from, as MLIR's lowerings have it."""
    name = _arith_name(kind, type)
    if isinstance(element_of(type), FloatType):
        return build.constant({"addf": 0.0, "mulf": 1.0, "minimumf": inf, "maximumf": -inf}.get(name, nan), type)
    sign = 1 << (width_of(type) - 1)
    return build.constant({"muli": 1, "andi": -1, "minui": -1, "minsi": sign - 1, "maxsi": sign}.get(name, 0), type)


def _arith_name(kind: str, type: Type) -> str:
    name = _SPELLINGS.get(kind, kind)
    name += "" if name in _OPCODES else "f" if isinstance(element_of(type), FloatType) else "i"
    if name not in _OPCODES:
        raise InputError(f"values of {type} cannot be combined by `{kind}`")
    return name


def combine(build: Translator, kind: str, left: Value, right: Value) -> Value:
    """`kind` is as the vector, gpu and memref dialects name it: `add`, `addf`, `maxnumf`, `maxs`, `xor`, ..."""
    if kind == "assign":
        return right
    return build.emit(f"arith.{_arith_name(kind, left.type)}", left, right)


def combiner(build: Translator, kind: str, type: Type) -> Combiner:
    """The same as data, for a step that applies it in an order that the IR leaves open."""
    if isinstance(element_of(type), FloatType) and kind.startswith(("add", "mul")):
        build.inexact(Level.ORDER_DEPENDENT)
    return Combiner(_OPCODES[_arith_name(kind, type)], float_mode(build, type, type))


def atomic_update(build: Translator, pointer: Pointer, kind: str, value: Value, **options: Any) -> Value:
    opcode, mode = combiner(build, kind, value.type)
    return build.atomic(pointer, opcode, value, mode=mode, **options)
