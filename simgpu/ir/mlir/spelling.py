"""Printing types and attributes."""

from __future__ import annotations

import math
import re
from collections.abc import Iterable, Mapping

from simgpu.ir.affine import AffineMap, IntegerSet
from simgpu.ir.attributes import Attribute, Bits, Dense, DenseArray, Float, Integer, Opaque, Symbol, TypedOpaque, Unit
from simgpu.ir.mlir.maps import map_text, set_text
from simgpu.ir.mlir.numbers import nested
from simgpu.ir.mlir.parser import BUILTIN_OPAQUES
from simgpu.ir.mlir.scanner import WORD
from simgpu.ir.types import ArrayType, FunctionType, MemRefType, StructType
from simgpu.program.types import F64, I1, I64, FloatType, Shaped, Type, element_of

_UNPRINTABLE = re.compile(rb'[^ -~]|["\\]')
_INFINITIES = {"f64": 0x7FF0 << 48, "f32": 0x7F80 << 16, "f16": 0x7C00, "bf16": 0x7F80, "f8E5M2": 0x7C}
_NANS = {name: bits | (bits & -bits) >> 1 for name, bits in _INFINITIES.items()}
_NANS |= {"f8E4M3FN": 0x7F, "f8E4M3FNUZ": 0x80, "f8E5M2FNUZ": 0x80, "f8E8M0FNU": 0xFF}


def type_text(type: Type) -> str:
    """As `str`, but with LLVM's aggregates in their short spelling."""
    if isinstance(type, ArrayType):
        return f"!llvm.array<{type.count} x {_inner_text(type.element)}>"
    if isinstance(type, StructType):
        return f"!llvm.struct<{'packed ' * type.packed}({', '.join(map(_inner_text, type.fields))})>"
    if isinstance(type, FunctionType):
        return f"({types_text(type.inputs)}) -> {results_text(type.results)}"
    if isinstance(type, MemRefType) and isinstance(type.layout, AffineMap):
        return str(type).replace(str(type.layout), attribute_text(type.layout))
    return str(type)


def _inner_text(type: Type) -> str:
    return type_text(type).removeprefix("!llvm.")


def llvm_function_text(type: FunctionType) -> str:
    result = _inner_text(type.results[0]) if type.results else "void"
    return f"!llvm.func<{result} ({', '.join(map(_inner_text, type.inputs))})>"


def types_text(types: Iterable[Type]) -> str:
    return ", ".join(map(type_text, types))


def results_text(types: Iterable[Type]) -> str:
    types = list(types)
    return types_text(types) if len(types) == 1 and not isinstance(types[0], FunctionType) else f"({types_text(types)})"


def quoted(text: str) -> str:
    def escaped(found: re.Match[bytes]) -> bytes:
        return b"\\\\" if found[0] == b"\\" else b"\\%02X" % found[0][0]

    return f'"{_UNPRINTABLE.sub(escaped, text.encode(errors="surrogateescape")).decode()}"'


def name_text(name: str) -> str:
    return name if WORD.fullmatch(name) else quoted(name)


def number_text(value: int | float, type: Type) -> str:
    if not isinstance(type, FloatType):
        return str(bool(value)).lower() if type == I1 else str(int(value))
    if isinstance(value, Bits):
        return f"0x{value:0{-(-type.width // 4)}X}"
    if not math.isfinite(value):
        bits = _INFINITIES.get(type.name) if math.isinf(value) else None
        return number_text(Bits(_NANS[type.name] if bits is None else bits | (value < 0) << type.width - 1), type)
    if float(short := f"{value:e}") == value:
        return short
    digits, _, exponent = repr(float(value)).partition("e")
    return f"{digits}E{int(exponent):+}" if exponent else digits


def entries_text(attributes: Mapping[str, Attribute]) -> str:
    return ", ".join(
        name_text(name) if isinstance(value, Unit) else f"{name_text(name)} = {attribute_text(value)}"
        for name, value in sorted(attributes.items())
    )


def attribute_text(value: Attribute, bare: bool = False) -> str:
    """`bare` leaves out the type of an i64 or an f64, as an array does."""
    match value:
        case bool():
            return number_text(value, I1)
        case int() | float() | Float():
            type = value.type if isinstance(value, Integer | Float) else I64 if isinstance(value, int) else F64
            text = number_text(value.value if isinstance(value, Float) else value, type)
            return text if type == I1 or (bare and type in (I64, F64) and "x" not in text) else f"{text} : {type}"
        case str():
            return quoted(value)
        case DenseArray():
            elements = ", ".join(number_text(element, value.element) for element in value)
            return f"array<{value.element}{': ' * bool(value)}{elements}>"
        case tuple() | list():
            return f"[{', '.join(attribute_text(element, bare=True) for element in value)}]"
        case dict():
            return f"{{{entries_text(value)}}}"
        case Dense():
            texts = [number_text(element, element_of(value.type)) for element in value.elements]
            shape = [size or 0 for size in value.type.shape] if isinstance(value.type, Shaped) else []
            return f"dense<{texts[0] if len(texts) == 1 else nested(texts, shape)}> : {value.type}"
        case Symbol():
            return "::".join(f"@{name_text(name)}" for name in (*value.outer, value.name))
        case Opaque():
            text = str(value)[value.name in BUILTIN_OPAQUES :] if value.name else value.body or ""
            return f"{text} : {type_text(value.type)}" if isinstance(value, TypedOpaque) and value.type else text
        case AffineMap():
            return f"affine_map<{map_text(value)}>"
        case IntegerSet():
            return f"affine_set<{set_text(value)}>"
        case Unit():
            return "unit"
        case Type():
            return type_text(value)
    return str(value)
