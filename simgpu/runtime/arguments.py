"""Checks a launch's arguments against the kernel's parameters. Buffers are never copied."""

from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np
from numpy.lib.array_utils import byte_bounds

from simgpu.errors import InputError
from simgpu.frontends.protocol import Parameter
from simgpu.numerics.convert import convert
from simgpu.numerics.dtypes import FLOAT_NAMES, Array, bits_of
from simgpu.numerics.integers import wrap
from simgpu.program.heap import Heap
from simgpu.program.inputs import Argument, Memory, Scalar
from simgpu.program.types import FloatType, Type, dtype_of, element_of, shape_of, width_of
from simgpu.runtime.dlpack import as_numpy


def bind(
    parameters: Sequence[Parameter], given: Sequence[Any], reachable: Sequence[Memory] = (), heap: Heap | None = None
) -> list[Argument]:
    """With a heap, a pointer is given as its address, or as what `memory_at` makes of that."""
    if len(given) not in (len(parameters), sum(not each.is_result for each in parameters)):
        listed = f": {', '.join(map(str, parameters))}" if parameters else ""
        raise InputError(f"{len(given)} arguments are given, but the kernel takes {len(parameters)}{listed}")
    if heap:
        given = [
            memory_at(heap, value, each.name) if each.is_buffer and isinstance(value, int) else value
            for each, value in zip(parameters, given)
        ]
    pairs = zip(parameters, given)
    bound = [_buffer(each, value, reachable) if each.is_buffer else _scalar(each, value) for each, value in pairs]
    counts = {len(each.values) for each in bound if isinstance(each, Scalar) and each.per_thread}
    if len(counts) > 1:
        raise InputError(f"the arguments are for different numbers of threads: {sorted(counts)}")
    return bound


def memory_at(heap: Heap, address: int, name: str) -> Memory | None:
    """A pointer that leads nowhere is no fault until the kernel uses it."""
    if not address:
        return None
    if allocation := heap.at(address):
        return Memory.within(allocation, address)
    return Memory(name, np.empty(0, np.uint8), (), 8, offset=0, address=address)


def bind_reachable(given: Any) -> list[Memory]:
    if not isinstance(given, Iterable) or hasattr(given, "__dlpack__"):
        raise InputError(f"reachable takes a list of arrays, not {type(given).__name__}")
    parameters = ((Parameter(f"reachable{position}", is_buffer=True), value) for position, value in enumerate(given))
    return [memory for parameter, value in parameters if (memory := _buffer(parameter, value, ()))]


def array_of(value: Any, name: str, line: int | None = None, *, in_place: bool = False) -> Array:
    """Another library's array keeps its type and, `in_place`, its memory."""
    try:
        foreign = hasattr(value, "__dlpack__") and not isinstance(value, np.ndarray)
        return as_numpy(value, in_place=in_place) if foreign else np.asarray(value)
    except (BufferError, RuntimeError, TypeError, ValueError) as error:
        raise InputError(f"{name} cannot be taken as an array: {error}", line) from None


def _buffer(parameter: Parameter, value: Any, reachable: Sequence[Memory]) -> Memory | None:
    """An array that lies within a reachable one is a view: the kernel may go anywhere in the larger."""
    if value is None or isinstance(value, Memory):
        return value
    if not isinstance(value, np.ndarray):
        if not hasattr(value, "__dlpack__"):
            raise parameter.error(f"must be an array, not {type(value).__name__}")
        value = array_of(value, str(parameter), parameter.line, in_place=True)
    if value.dtype.hasobject or value.dtype.kind in "SUMm":
        raise parameter.error(f"must hold numbers, not {value.dtype}")
    if not value.dtype.isnative:
        raise parameter.error("is updated in place, so it must have this machine's byte order")
    whole = _allocation_around(value, reachable) if reachable else None
    if not value.flags.c_contiguous and (whole is None or parameter.type is not None):
        raise parameter.error("is updated in place, so it must be C-contiguous: use np.ascontiguousarray")
    if whole is None:
        return parameter.memory_of(np.asarray(value))
    own = parameter.memory_of(np.asarray(value)) if value.flags.c_contiguous else whole
    offset = value.ctypes.data - whole.bytes.ctypes.data
    dtype = None if own.dtype is None else value.dtype
    return whole._replace(
        read_only=parameter.read_only, offset=offset, sizes=own.sizes, strides=own.strides, dtype=dtype
    )


def _allocation_around(array: Array, reachable: Sequence[Memory]) -> Memory | None:
    """The largest that holds all of the array and more."""
    low, high = byte_bounds(array)
    spans = [
        (each.bytes.ctypes.data, each)
        for each in reachable
        if each.bytes.size > array.nbytes * array.flags.c_contiguous
    ]
    around = [each for start, each in spans if start <= low and high <= start + each.bytes.size]
    return max(around, key=lambda each: each.bytes.size, default=None)


def _scalar(parameter: Parameter, value: Any) -> Scalar:
    """One value for all threads or, along an extra first axis, one for each."""
    if isinstance(value, Scalar):
        return value
    type = parameter.type
    assert type is not None
    values, shape = _converted(parameter, type, parameter.interpreted(value)), shape_of(type)
    if values.shape in (shape, ()):
        is_integer = isinstance(value, int | np.signedinteger) and bool(value)
        return Scalar(np.broadcast_to(values, shape) if shape else values, is_integer=is_integer)
    if values.shape[1:] != shape or not len(values):
        raise parameter.error(f"takes the shape {list(shape)}, or one such per thread, not {list(values.shape)}")
    return Scalar(values, per_thread=True)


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
        raise parameter.error(f"must be a number that it can hold, not {value!r:.40}")
    if values.dtype == dtype and dtype.kind != "u":
        return values
    if is_float and typed and values.dtype.kind == "u":
        if values.itemsize != dtype.itemsize or int(values.max(initial=0)) >> width:
            raise parameter.error(f"takes unsigned numbers as its raw bits, which {value!r:.40} cannot be")
        return values.view(dtype)
    if is_float:
        return convert(values.astype(np.float64).reshape(-1), dtype).reshape(values.shape)
    if values.dtype in FLOAT_NAMES:
        if not typed or isinstance(value, float) or 8 * values.itemsize != width:
            advice = "a NumPy float of its width passes its bits"
            raise parameter.error(f"must be an integer, not {value!r:.40} ({advice})")
        return bits_of(values)
    if values.size and not -(2 ** (width - 1)) <= int(values.min()) <= int(values.max()) < 2**width:
        raise parameter.error(f"cannot hold {value!s:.40}")
    return wrap(values.astype(np.int64).reshape(-1), width).reshape(values.shape)


def _is_typed(value: Any) -> bool:
    return all(map(_is_typed, value)) if isinstance(value, list | tuple) else hasattr(value, "dtype")
