"""The integer intrinsics on more than 64 bits, as functions of Python's integers."""

import operator
from collections.abc import Callable
from functools import partial

import numpy as np

from simgpu.frontends.mlir.dialects.llvm.wide import each, signed
from simgpu.frontends.mlir.flags import is_set
from simgpu.frontends.mlir.translator import Translator
from simgpu.ir.core import Op
from simgpu.program.poison import Undefined
from simgpu.program.ssa import Value
from simgpu.program.types import I1, Type, dtype_of, width_of, with_element
from simgpu.program.values import Datum

# Each takes the width, and then its operands as unsigned.
_ON_BITS: dict[str, Callable[..., int]] = {
    "abs": lambda width, a: abs(signed(a, width)),
    "ctpop": lambda width, a: a.bit_count(),
    "ctlz": lambda width, a: width - a.bit_length(),
    "cttz": lambda width, a: (a & -a).bit_length() - 1 if a else width,
    "bswap": lambda width, a: int.from_bytes(a.to_bytes(width // 8, "little"), "big"),
    "bitreverse": lambda width, a: int(f"{a:0{width}b}"[::-1], 2),
    "fshl": lambda width, high, low, by: (high << width | low) << by % width >> width,
    "fshr": lambda width, high, low, by: (high << width | low) >> by % width,
}
# These follow an `s` or a `u`, and are exact.
_ON_NUMBERS: dict[str, Callable[[int, int], int]] = {
    "add": operator.add,
    "sub": operator.sub,
    "mul": operator.mul,
    "min": min,
    "max": max,
    "cmp": lambda a, b: (a > b) - (a < b),
}


def compute(op: Op, build: Translator, *operands: Value) -> Datum:
    name, _, variant = op.name.removeprefix("llvm.intr.").partition(".")
    width, is_signed = width_of(operands[0].type), name[0] == "s"
    least, most = (-(1 << width - 1), (1 << width - 1) - 1) if is_signed else (0, (1 << width) - 1)
    if name not in _ON_BITS and name[1:] not in _ON_NUMBERS:
        raise op.error("it is not modelled on integers of more than 64 bits")

    def exact(*numbers: int) -> int:
        if name in _ON_BITS:
            return _ON_BITS[name](width, *numbers)
        return _ON_NUMBERS[name[1:]](*(signed(number, width) if is_signed else number for number in numbers))

    def step(function: Callable[..., int], type: Type) -> Value:
        wrapped = partial(each, lambda *numbers: function(*numbers) % (1 << width_of(type)), dtype_of(type))
        return build.elementwise(wrapped, *operands, type=type, undefined=_poison(op, width))

    if variant == "with.overflow":
        overflows = step(lambda *numbers: not least <= exact(*numbers) <= most, with_element(operands[0].type, I1))
        return step(exact, operands[0].type), overflows
    if variant == "sat":
        return step(lambda *numbers: min(max(exact(*numbers), least), most), op.result.type)
    return step(exact, op.result.type)


def _poison(op: Op, width: int) -> list[Undefined]:
    cases = {"is_zero_poison": (0, "zero"), "is_int_min_poison": (1 << width - 1, "the least integer")}
    return [
        Undefined(partial(each, partial(operator.eq, number), np.dtype(bool)), f"its operand is {what}")
        for flag, (number, what) in cases.items()
        if is_set(op, flag)
    ]
