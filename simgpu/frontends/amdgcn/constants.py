"""What the hardware reads for an inline constant or a literal, which depends on the operand's type."""

import struct
from collections.abc import Mapping
from functools import cache

from simgpu.machine import isa

LITERAL = 255  # the code that says that one follows
WIDE = ("b64", "i64", "f64", "mask")


def inline_integer(code: int) -> int | None:
    return code - 128 if 128 <= code <= 192 else 192 - code if 192 < code <= 208 else None


@cache
def inline_floats() -> Mapping[int, float]:
    return {int(code): value for code, value in isa.read("encodings/operands")["floats"].items()}


@cache
def inline_constants(type: str) -> Mapping[int, int]:
    """The bits of each, by its code."""
    modulus = 1 << (64 if type in WIDE else 32)
    integers = {code: value % modulus for code in range(128, 256) if (value := inline_integer(code)) is not None}
    return integers | {code: float_bits(value, type) for code, value in inline_floats().items()}


def float_bits(value: float, type: str) -> int:
    """Of an inline float. A 16-bit integer operand gets the f32, and a packed one has nothing in its high half."""
    if type == "splat_f16":  # but RDNA's v_pk_fmac_f16 has it in both
        return float_bits(value, "f16") * 0x1_0001
    if type.endswith("bf16"):
        return float_bits(value, "f32") >> 16
    layout = "<d" if type in WIDE else "<e" if type.endswith("f16") else "<f"
    return int.from_bytes(struct.pack(layout, value), "little")


def literal_bits(literal: int, type: str) -> int:
    if type == "f64":
        return literal << 32
    return literal | 0xFFFF_FFFF << 32 if type == "i64" and literal >> 31 else literal
