"""A parameter that is a struct or an array passed by value. The launch gives an array of its bytes."""

from dataclasses import dataclass

from simgpu.frontends.protocol import Parameter
from simgpu.numerics.dtypes import Array
from simgpu.program.inputs import Memory


@dataclass(frozen=True, kw_only=True)
class StructParameter(Parameter):
    def __str__(self) -> str:
        return f"{self.name} (a struct of {self.size} bytes)"

    def memory_of(self, array: Array) -> Memory:
        if array.nbytes != self.size:
            given = f"{array.dtype}{list(array.shape)} has {array.nbytes}"
            raise self.error(f"is given as an array of its bytes, padding included, but {given}")
        return super().memory_of(array)._replace(dtype=None)
