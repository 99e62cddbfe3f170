"""`gpu.printf`."""

import re

from simgpu.frontends.mlir.translator import Translator
from simgpu.ir.core import Op
from simgpu.ops.registry import operation
from simgpu.program.ssa import Value
from simgpu.program.steps import Print
from simgpu.program.types import FloatType, width_of

_CONVERSION = re.compile(r"%([-+ #0]*\d*(?:\.\d*)?)(?:hh|h|ll|l|z|j|t)?(.?)", re.DOTALL)


@operation("gpu.printf")
def printf(op: Op, build: Translator, *values: Value) -> None:
    format = op.attributes["format"]
    kinds = [found[2] for found in _CONVERSION.finditer(format) if found[2] != "%"]
    for kind, value in zip(kinds, values):
        if value.shape or not kind or kind not in ("fFeEgG" if isinstance(value.type, FloatType) else "diuxXoc"):
            raise op.error(f"printing {value.type} with %{kind} is not modelled")
    if len(kinds) > len(values) or re.search(r"%[-+ #0]*(\d*\.)?\d{4}", format):
        raise op.error("its format asks for more values than it is given, or for a field of 1000 characters or more")
    template = _CONVERSION.sub(r"%\1\2", format)

    def number(kind: str, value: Value, held: float) -> float:
        width = width_of(value.type)
        if kind in "di" and width > 1 and held >= 1 << (width - 1):
            return held - (1 << width)
        return held % 256 if kind == "c" else held

    build.add(Print(operands=values, text=lambda *held: template % tuple(map(number, kinds, values, held))))
