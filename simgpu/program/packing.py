"""A value as the bytes that a register or memory would hold: little-endian, narrow elements packed from bit 0."""

from collections.abc import Callable
from math import prod

import numpy as np

from simgpu.numerics.dtypes import Array
from simgpu.program.types import Type, dtype_of, shape_of, width_of
from simgpu.program.values import THREAD_AXES


def bit_size(type: Type) -> int:
    return prod(shape_of(type)) * width_of(type)


def byte_size(type: Type) -> int:
    return -(-bit_size(type) // 8)


def to_bytes(values: Array, width: int) -> Array:
    """`[workgroup, wave, lane, byte]`, contiguous."""
    threads = values.shape[:THREAD_AXES]
    octets = np.ascontiguousarray(values).reshape(*threads, -1).view(np.uint8)
    if width == 8 * values.itemsize:
        return octets
    bits = np.unpackbits(octets.reshape(*threads, -1, values.itemsize), axis=-1, count=width, bitorder="little")
    return np.packbits(bits.reshape(*threads, -1), axis=-1, bitorder="little")


def from_bytes(type: Type) -> Callable[[Array], Array]:
    """The inverse of `to_bytes`, for one type."""
    dtype, shape, width = dtype_of(type), shape_of(type), width_of(type)
    if width == 8 * dtype.itemsize:
        return lambda octets: octets.view(dtype).reshape(octets.shape[:THREAD_AXES] + shape)

    def unpack(octets: Array) -> Array:
        threads = octets.shape[:THREAD_AXES]
        bits = np.unpackbits(octets, axis=-1, count=bit_size(type), bitorder="little").reshape(*threads, -1, width)
        padded = np.zeros((*bits.shape[:-1], 8 * dtype.itemsize), np.uint8)
        padded[..., :width] = bits
        return np.packbits(padded, axis=-1, bitorder="little").view(dtype).reshape(threads + shape)

    return unpack


def repacker(source: Type, result: Type) -> Callable[[Array], Array]:
    """Reads the bits of one type as another of the same size."""
    width, dtype = width_of(source), dtype_of(result)
    if width == width_of(result) and shape_of(source) == shape_of(result):
        return lambda values: values.view(dtype)
    unpack = from_bytes(result)
    return lambda values: unpack(to_bytes(values, width))
