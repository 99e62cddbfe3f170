"""A parameter that is a memref: which arrays fit it, and the sizes and strides that they give it."""

from __future__ import annotations

from bisect import bisect_right
from dataclasses import dataclass
from math import prod
from operator import le

import numpy as np

from simgpu.frontends.mlir.memref_layouts import layout_of, least_elements, stored_bits
from simgpu.frontends.protocol import Parameter
from simgpu.ir.types import MemRefType
from simgpu.numerics.dtypes import Array
from simgpu.program.inputs import Memory
from simgpu.program.types import BF16, I8, I16, Type, element_of, numpy_dtype


@dataclass(frozen=True, kw_only=True)
class MemRefParameter(Parameter):
    type: MemRefType
    also: tuple[Type, ...] = ()  # further element types that the buffer is used as
    sized_by_array: bool = False  # else the kernel works its dynamic sizes out by itself

    def __str__(self) -> str:
        return f"{self.name} ({str(MemRefType(self.type.shape, self.type.element))[len('memref<') : -1]})"

    def memory_of(self, array: Array) -> Memory:
        _check_contents(self, self.type, array)
        memory = _as_memref(super().memory_of(array)._replace(dtype=None), self.type, whole=self.size is not None)
        if self.sized_by_array and None in self.type.shape and memory.sizes is None:
            raise self.error(f"takes its dynamic sizes from the array, whose shape {list(memory.shape)} does not fit")
        return memory


def _check_contents(parameter: MemRefParameter, memref: MemRefType, value: Array) -> None:
    elements = [element_of(element) for element in (memref.element, *parameter.also)]
    if I16 in elements:  # compilers hold bf16 as i16
        elements.append(BF16)
    dtypes = [numpy_dtype(element) for element in elements]
    dtypes += [np.dtype(f"V{dtype.itemsize}") for dtype in dtypes if dtype.isbuiltin != 1]  # as NumPy loads them
    raw = value.dtype.kind == "u" or I8 in elements
    if not raw and stored_bits(memref.element) < 8 and value.nbytes != parameter.size:
        raise parameter.error(f"is packed, low bits first: give its bytes as uint8, not an array of {value.dtype}")
    if not raw and value.dtype not in dtypes:
        raise parameter.error(f"is given an array of {value.dtype}: give {dtypes[0]}, or unsigned bits")
    if value.nbytes < parameter.least_size or parameter.size not in (None, value.nbytes):
        least = "at least " * (parameter.size is None)
        packing = ", packed low bits first" if stored_bits(memref.element) < 8 else ""
        given = f"{value.dtype}{list(value.shape)} has {value.nbytes}"
        raise parameter.error(f"takes {least}{parameter.least_size} bytes{packing}, but {given}")


def _as_memref(array: Memory, memref: MemRefType, *, whole: bool) -> Memory:
    """An array of the memref's rank gives it any dynamic sizes and strides. A single size follows from bytes alone."""
    bits, layout, static = stored_bits(memref.element), layout_of(memref), [size or 0 for size in memref.shape]
    if None not in memref.shape and whole:  # a flat array is named by the IR's shape
        return array._replace(shape=tuple(static), element_bits=bits) if len(array.shape) < 2 else array
    elements = 8 * array.bytes.size // bits - (layout.offset or 0)
    if (len(array.shape), array.element_bits) == (len(static), bits):
        sizes = [actual if size is None else size for size, actual in zip(memref.shape, array.shape)]
        own = tuple(prod(array.shape[axis + 1 :]) for axis in range(len(sizes)))
        alike = all(stride in (None, actual) for stride, actual in zip(layout.strides, own))
        if memref.layout is not None and alike and all(map(le, sizes, array.shape)):  # its leading corner
            array = array._replace(strides=own)
        if (array.strides or tuple(sizes) == array.shape) and least_elements(memref, sizes) <= max(elements, 0):
            return array._replace(sizes=tuple(sizes))
    if memref.shape.count(None) != 1:
        return array

    def with_size(missing: int) -> tuple[int, ...]:
        return tuple(missing if size is None else size for size in memref.shape)

    fitting = bisect_right(range(1, elements + 1), elements, key=lambda size: least_elements(memref, with_size(size)))
    shape = with_size(fitting) if memref.layout is None else (8 * array.bytes.size // bits,)
    if len(shape) == 1 < len(array.shape) and array.element_bits == bits:  # a flat memref has no better names
        shape = array.shape
    return array._replace(shape=shape, element_bits=bits, sizes=with_size(fitting), strides=None)
