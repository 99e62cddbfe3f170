"""Tensors as the bytes of a buffer: little-endian, with elements narrower than a byte packed from bit 0."""

from collections.abc import Sequence
from math import prod

import numpy as np

from simgpu.numerics.dtypes import Array, bits_of
from simgpu.program.types import Type, width_of
from simgpu.verify.reference.intervals import dtype_of


def stored_width(type: Type) -> int:
    """An i1 takes a byte."""
    return 8 if width_of(type) == 1 else width_of(type)


def byte_size(shape: Sequence[int], type: Type) -> int:
    return -(-prod(shape) * stored_width(type) // 8)


def values_to_bits(values: Array, type: Type) -> Array:
    bits = bits_of(values.astype(dtype_of(type), copy=False))
    return bits if width_of(type) == 8 * bits.itemsize else np.asarray(bits & (2 ** width_of(type) - 1))


def bits_to_values(bits: Array, type: Type) -> Array:
    values = bits.view(dtype_of(type))
    spare = 8 * values.itemsize - width_of(type)
    return np.asarray(values << spare >> spare) if spare and values.dtype.kind == "i" else values


def to_bytes(values: Array, type: Type) -> Array:
    bits, width = np.ascontiguousarray(values_to_bits(values, type)).reshape(-1), stored_width(type)
    if width == 8 * bits.itemsize:
        return bits.view(np.uint8)
    spread = np.unpackbits(bits.view(np.uint8).reshape(-1, bits.itemsize), axis=1, count=width, bitorder="little")
    return np.packbits(spread, bitorder="little")


def from_bytes(octets: Array, shape: Sequence[int], type: Type) -> Array:
    size, width, count = dtype_of(type).itemsize, stored_width(type), prod(shape)
    if width != 8 * size:
        spread = np.zeros((count, 8 * size), np.uint8)
        spread[:, :width] = np.unpackbits(octets, count=count * width, bitorder="little").reshape(count, width)
        octets = np.packbits(spread, bitorder="little")
    return bits_to_values(octets[: count * size].view(f"u{size}"), type).reshape(shape)
