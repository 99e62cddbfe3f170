"""`simgpu.layout`."""

from typing import Any

from simgpu.errors import InputError
from simgpu.machine.layouts import Layout
from simgpu.machine.matrix import find_instruction
from simgpu.machine.targets import find_target

_SHORT_NAMES = {"fp8": "f8E4M3FN", "bf8": "f8E5M2", "fp6": "f6E2M3FN", "bf6": "f6E3M2FN", "fp4": "f4E2M1FN"}


def layout(instruction: str, operand: str, *, target: str, wave: int | None = None, dtype: Any = None) -> Layout:
    """Where an operand of a matrix instruction lies: `.coords[lane, slot]` is (block, row, col), or -1 if empty.

    Row and column are (i, k) for "A", (k, j) for "B", (i, j) for "C" and "D", (i, k / 32) for "scale_A" and
    (k / 32, j) for "scale_B". The k of a sparse "A", and of its "index", counts the elements that are kept.

    `dtype` is the operand's format in an f8f6f4 instruction: a dtype, or a name such as "float4_e2m1fn", "f4E2M1FN"
    or "fp4".
    """
    found = find_instruction(instruction, find_target(target))
    if dtype is not None and found.formats and operand in ("A", "B"):
        found = found.with_formats(format_name(dtype), format_name(dtype))
    own = found.type_of(operand)
    if dtype is not None and not found.formats and format_name(dtype) not in (own, own.removeprefix("x")):
        raise InputError(f"{operand} of {found} is {own}, not {format_name(dtype)}")
    return found.layout(operand, wave)


def format_name(dtype: Any) -> str:
    """MLIR's name for a type, however it was given."""
    import numpy as np

    from simgpu.numerics.dtypes import FLOAT_DTYPES, FLOAT_NAMES, MLIR_NAMES

    aliases = MLIR_NAMES | _SHORT_NAMES | {"int4": "i4", "uint4": "i4"}
    if isinstance(dtype, str) and dtype in (*FLOAT_DTYPES, "xf32", "i4", "i8", "i32", *aliases):
        return aliases.get(dtype, dtype)
    try:
        known = np.dtype(dtype)
    except TypeError:
        raise InputError(f"unknown type {dtype!r}") from None
    return FLOAT_NAMES.get(known) or known.name.removeprefix("u").replace("int", "i")
