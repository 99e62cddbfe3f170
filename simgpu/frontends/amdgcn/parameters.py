"""What a kernel's metadata says about its arguments: a size for each, and which are pointers, but no types."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from simgpu.errors import InputError
from simgpu.frontends.amdgcn.module import Argument, Kernel
from simgpu.frontends.protocol import Parameter
from simgpu.program.types import I8, IntegerType, Type, VectorType, dtype_of, shape_of

MAX_KERNARG_BYTES = 1 << 20
_SCALAR_SIZES = (1, 2, 4, 8)
_FLOATS = {4: np.float32, 8: np.float64}
_POINTER_BYTES = 8


@dataclass(frozen=True, kw_only=True)
class ByValue(Parameter):
    """A number, a vector or a struct. What is given says which."""

    def __str__(self) -> str:
        return f"{self.name} ({self.size} bytes by value)"

    def interpreted(self, value: Any) -> Any:
        assert self.type and self.size
        is_plain = isinstance(value, int | float) and not isinstance(value, np.generic)
        if is_plain and isinstance(value, float):
            if self.size not in _FLOATS:
                raise self.error("has no type in the file: give a NumPy number, such as np.float16(1.5)")
            with np.errstate(over="ignore"):
                value = _FLOATS[self.size](value)
        elif (is_plain or isinstance(value, np.integer)) and self.size in _SCALAR_SIZES:
            return value
        elif is_plain and not value:  # as padding is
            value = bytes(self.size)
        octets = np.frombuffer(value, np.uint8) if isinstance(value, bytes) else value
        if not isinstance(octets, np.ndarray | np.generic) or octets.dtype.hasobject or octets.nbytes != self.size:
            raise self.error(f"takes a number or an array of just that size, not {value!r:.40}")
        octets = np.asarray(octets, octets.dtype.newbyteorder("="))
        return np.frombuffer(octets.tobytes(), dtype_of(self.type)).reshape(shape_of(self.type))


def parameters_of(kernel: Kernel, line: int) -> list[Parameter]:
    for argument in kernel.arguments or ():
        sizes = _SCALAR_SIZES if argument.is_hidden and argument.kind != "hidden_none" else range(1, MAX_KERNARG_BYTES)
        if argument.size not in sizes or argument.offset > MAX_KERNARG_BYTES:
            raise InputError(f"the metadata has an argument of {argument.size} bytes at {argument.offset}", line)
    explicit = (each for each in kernel.arguments or () if not each.is_hidden)
    return [_parameter(f"arg{position}", argument, line) for position, argument in enumerate(explicit)]


def type_of(argument: Argument) -> Type:
    """That holds its bits."""
    return IntegerType(8 * argument.size) if argument.size in _SCALAR_SIZES else VectorType((argument.size,), I8)


def _parameter(name: str, argument: Argument, line: int) -> Parameter:
    if argument.kind == "by_value":
        return ByValue(name, False, type_of(argument), size=argument.size, line=line)
    if argument.kind == "global_buffer" and argument.size == _POINTER_BYTES:
        return Parameter(name, True, read_only=argument.read_only, line=line)
    raise InputError(f"{name} is a {argument.kind:.40} of {argument.size} bytes, which is not modelled", line)
