"""Applies a formula that is written in `simd` to an array. The native tier applies the same ones to planes."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from simgpu.numerics.codegen import Routine, compiled
from simgpu.numerics.dtypes import Array
from simgpu.numerics.simd import I32, WIDTH, Memory, Value, loop


def mapped(values: Array, dtype: DTypeLike, formula: Callable[..., Value], *parameters: Any) -> Array:
    """The formula takes the 32 bits of each value, and then the parameters."""
    count = -(-values.size // WIDTH) * WIDTH
    operands = np.ascontiguousarray(values) if count == values.size else np.resize(values, count)
    results = np.empty(count, dtype)
    compiled(Routine(_emit, (formula, *parameters)))(operands.ctypes.data, results.ctypes.data, count)
    return results[: values.size].reshape(values.shape)


def _emit(arguments: Sequence[Value], formula: Callable[..., Value], *parameters: Any) -> None:
    operands, results, count = arguments
    with loop(count, WIDTH) as index:
        result = formula(Memory.at(operands, I32).vector(index), *parameters)
        Memory.at(results, result.element)[index] = result
