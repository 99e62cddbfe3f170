"""IREE's util dialect."""

import re

import numpy as np

from simgpu.frontends.mlir.dialects import func
from simgpu.frontends.mlir.translator import Translator
from simgpu.ir.core import Op
from simgpu.numerics.dtypes import Array
from simgpu.ops.registry import operation
from simgpu.program.ssa import Value
from simgpu.program.types import I1, with_element
from simgpu.program.values import Datum

_UNCONSTRAINED = ("umin", 0), ("umax", 2**64 - 1), ("udiv", 1)
operation("util.call")(func.call)


@operation("util.optimization_barrier")
def optimization_barrier(op: Op, build: Translator, *values: Datum) -> list[Datum]:
    return list(values)


@operation("util.assume.int")
def assume_int(op: Op, build: Translator, *values: Value) -> list[Value]:
    for value, cases in zip(values, op.attributes["assumptions"], strict=True):
        ranges = [dict(re.findall(r"(\w+) = (\d+)", case.body or "")) for case in cases]

        def holds(actual: Array, ranges: list[dict[str, str]] = ranges) -> Array:
            actual, fits = actual.astype(np.uint64), np.zeros(actual.shape, bool)
            for limits in ranges:
                least, most, divisor = (int(limits.get(name, default)) for name, default in _UNCONSTRAINED)
                fits |= (actual >= least) & (actual <= most) & (actual % np.uint64(divisor) == 0)
            return fits

        assumed = " or ".join(case.body or "" for case in cases)
        build.require(
            build.elementwise(holds, value, type=with_element(value.type, I1)),
            kind="poison",
            message=f"the compiler's assumption does not hold: {assumed}",
        )
    return list(values)
