"""Checks a launch's arguments against the kernel's parameters. Buffers are never copied."""

from bisect import bisect_right
from collections.abc import Sequence
from math import prod
from operator import le
from typing import Any, NamedTuple

import numpy as np

from simgpu.api.dlpack import as_numpy
from simgpu.api.signature import Parameter
from simgpu.engine.values import dtype_of
from simgpu.errors import InputError
from simgpu.ir.types import BF16, I8, I16, FloatType, MemRefType, Type, element_of, shape_of, width_of
from simgpu.numerics.convert import convert
from simgpu.numerics.dtypes import FLOAT_NAMES, Array, bits_of
from simgpu.numerics.integers import SIGNED, wrap
from simgpu.ops.entry import Argument, Memory, Scalar
from simgpu.ops.layouts import layout_of, least_elements, stored_bits


class Bound(NamedTuple):
    argument: Argument  # for the decoder
    data: Array | None  # for the launch: a buffer's bytes, or each thread's value


def bind(parameters: Sequence[Parameter], given: Sequence[Any]) -> list[Bound]:
    if len(given) not in (len(parameters), sum(not each.is_result for each in parameters)):
        listed = f": {', '.join(map(str, parameters))}" if parameters else ""
        raise InputError(f"{len(given)} arguments are given, but the kernel takes {len(parameters)}{listed}")
    return [(_buffer if each.is_buffer else _scalar)(each, value) for each, value in zip(parameters, given)]


def numpy_dtype(type: Type) -> np.dtype[Any]:
    """How users hold a type: integers signed, unless it says that they are not."""
    dtype = dtype_of(type)
    return SIGNED[dtype.itemsize] if dtype.kind == "u" and not str(element_of(type)).startswith("ui") else dtype


def array_of(value: Any, name: str, line: int | None = None) -> Array:
    """Another library's array keeps its memory and its type."""
    try:
        foreign = hasattr(value, "__dlpack__") and not isinstance(value, np.ndarray)
        return as_numpy(value) if foreign else np.asarray(value)
    except (BufferError, RuntimeError, TypeError, ValueError) as error:
        raise InputError(f"{name} cannot be taken as an array: {error}", line) from None


def _wrong(parameter: Parameter, cause: str) -> InputError:
    return InputError(f"{parameter} {cause}", parameter.line)


def _buffer(parameter: Parameter, value: Any) -> Bound:
    if value is None:
        return Bound(None, None)
    if not isinstance(value, np.ndarray) and not hasattr(value, "__dlpack__"):
        raise _wrong(parameter, f"must be an array, not {type(value).__name__}")
    value = array_of(value, str(parameter), parameter.line)
    if value.dtype.hasobject or value.dtype.kind in "SUMm":
        raise _wrong(parameter, f"must hold numbers, not {value.dtype}")
    if not value.flags.c_contiguous:
        raise _wrong(parameter, "is updated in place, so it must be C-contiguous: use np.ascontiguousarray")
    if not value.dtype.isnative:
        raise _wrong(parameter, "is updated in place, so it must have this machine's byte order")
    memory = Memory(value.nbytes, value.shape, 8 * value.itemsize, parameter.read_only)
    if isinstance(memref := parameter.type, MemRefType):
        _check_contents(parameter, memref, value)
        memory = _as_memref(memory, memref, whole=parameter.size is not None)
    return Bound(memory, value.reshape(-1).view(np.uint8))


def _check_contents(parameter: Parameter, memref: MemRefType, value: Array) -> None:
    elements = [element_of(element) for element in (memref.element, *parameter.also)]
    if I16 in elements:  # compilers hold bf16 as i16
        elements.append(BF16)
    dtypes = [numpy_dtype(element) for element in elements]
    dtypes += [np.dtype(f"V{dtype.itemsize}") for dtype in dtypes if dtype.isbuiltin != 1]  # as NumPy loads them
    raw = value.dtype.kind == "u" or I8 in elements
    if not raw and stored_bits(memref.element) < 8 and value.nbytes != parameter.size:
        raise _wrong(parameter, f"is packed, low bits first: give its bytes as uint8, not an array of {value.dtype}")
    if not raw and value.dtype not in dtypes:
        raise _wrong(parameter, f"is given an array of {value.dtype}: give {dtypes[0]}, or unsigned bits")
    if value.nbytes < parameter.least_size or parameter.size not in (None, value.nbytes):
        least = "at least " * (parameter.size is None)
        packing = ", packed low bits first" if stored_bits(memref.element) < 8 else ""
        given = f"{value.dtype}{list(value.shape)} has {value.nbytes}"
        raise _wrong(parameter, f"takes {least}{parameter.least_size} bytes{packing}, but {given}")


def _as_memref(array: Memory, memref: MemRefType, *, whole: bool) -> Memory:
    """An array of the memref's rank gives it any dynamic sizes and strides. A single size follows from bytes alone."""
    bits, layout, static = stored_bits(memref.element), layout_of(memref), [size or 0 for size in memref.shape]
    if None not in memref.shape and whole:  # a flat array is named by the IR's shape
        return array._replace(shape=tuple(static), element_bits=bits) if len(array.shape) < 2 else array
    elements = 8 * array.size // bits - (layout.offset or 0)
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
    shape = with_size(fitting) if memref.layout is None else (8 * array.size // bits,)
    if len(shape) == 1 < len(array.shape) and array.element_bits == bits:  # a flat memref has no better names
        shape = array.shape
    return array._replace(shape=shape, element_bits=bits, sizes=with_size(fitting), strides=())


def _scalar(parameter: Parameter, value: Any) -> Bound:
    """One value for all threads or, along an extra first axis, one for each."""
    type = parameter.type
    assert type is not None
    values, shape = _converted(parameter, type, value), shape_of(type)
    if values.shape in (shape, ()):
        return Bound(Scalar(type, np.broadcast_to(values, shape).tobytes()), None)
    if values.shape[1:] != shape or not len(values):
        raise _wrong(parameter, f"takes the shape {list(shape)}, or one such per thread, not {list(values.shape)}")
    return Bound(Scalar(type, None, len(values)), values)


def _converted(parameter: Parameter, type: Type, value: Any) -> Array:
    """Python's numbers are values. Only NumPy's own types, which have a width, can stand for bits."""
    dtype, width, is_float = dtype_of(type), width_of(type), isinstance(element_of(type), FloatType)
    values, typed = array_of(value, str(parameter), parameter.line), _is_typed(value)
    values = values.astype(values.dtype.newbyteorder("="), copy=False)
    if is_float and isinstance(value, int) and abs(value) < 2**1023:
        values = np.asarray(float(value))
    if values.dtype.name in ("int4", "uint4"):
        values = values.astype(np.int8)
    if values.dtype.kind not in "biu" and values.dtype not in FLOAT_NAMES:
        raise _wrong(parameter, f"must be a number that it can hold, not {value!r:.40}")
    if values.dtype == dtype and dtype.kind != "u":
        return values
    if is_float and typed and values.dtype.kind == "u":
        if values.itemsize != dtype.itemsize or int(values.max(initial=0)) >> width:
            raise _wrong(parameter, f"takes unsigned numbers as its raw bits, which {value!r:.40} cannot be")
        return values.view(dtype)
    if is_float:
        return convert(values.astype(np.float64).reshape(-1), dtype).reshape(values.shape)
    if values.dtype in FLOAT_NAMES:
        if not typed or isinstance(value, float) or 8 * values.itemsize != width:
            advice = "a NumPy float of its width passes its bits"
            raise _wrong(parameter, f"must be an integer, not {value!r:.40} ({advice})")
        return bits_of(values)
    if values.size and not -(2 ** (width - 1)) <= int(values.min()) <= int(values.max()) < 2**width:
        raise _wrong(parameter, f"cannot hold {value!s:.40}")
    return wrap(values.astype(np.int64).reshape(-1), width).reshape(values.shape)


def _is_typed(value: Any) -> bool:
    return all(map(_is_typed, value)) if isinstance(value, list | tuple) else hasattr(value, "dtype")
