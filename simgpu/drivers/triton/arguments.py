"""From the Python values of a launch to the arguments of its kernel, as Triton's own launcher packs them."""

import operator
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np
from triton.backends.driver import decompose_descriptor, expand_signature

from simgpu.numerics.dtypes import MLIR_NAMES
from simgpu.program.heap import Heap
from simgpu.program.inputs import Memory
from simgpu.runtime.arguments import memory_at

_FLOATS = {"fp16": np.float16, "fp32": np.float32, "f32": np.float32, "fp64": np.float64}
_INTEGERS = {"bool": "i1"} | {f"{u}int{bits}": f"{u}i{bits}" for u in ("", "u") for bits in (8, 16, 32, 64)}


class Argument(NamedTuple):
    name: str
    type: str  # Triton's: `*fp16`, `i32`
    value: Any


def flattened(names: Sequence[str], types: Sequence[Any], values: Sequence[Any]) -> Iterator[Argument]:
    """Without constants, and with tuples and tensor descriptors taken apart."""
    for name, type, value in zip(names, types, values, strict=True):
        if isinstance(type, tuple):
            fields = [f".{field}" for field in getattr(value, "_fields", ())] or [f"[{i}]" for i in range(len(type))]
            yield from flattened([name + field for field in fields], type, value)
        elif type.startswith("tensordesc"):
            parts = zip(expand_signature([type], None, "tensordesc"), decompose_descriptor(value), strict=True)
            yield from (Argument(name, *part) for part in parts)
        elif type != "constexpr":
            yield Argument(name, type, value)


def packed(argument: Argument, heap: Heap) -> Any:
    """A number is given as its bits, since its type is known here and may not be to the kernel's file."""
    _, type, value = argument
    if type.startswith("*"):
        return _pointer(argument, heap)
    with np.errstate(over="ignore"):
        if type in _FLOATS:
            return _FLOATS[type](value)
        if type == "bf16":
            return np.uint16(np.float32(value).view(np.uint32) >> 16)
    width = int(type[1:])
    return np.dtype(f"u{max(width // 8, 1)}").type(operator.index(value) % 2**width)


def _pointer(argument: Argument, heap: Heap) -> Memory | None:
    name, _, value = argument
    if value is None or isinstance(value, int):
        memory = memory_at(heap, value or 0, name)
        return memory and memory._replace(name=name)
    if not hasattr(value, "data_ptr"):
        raise TypeError(f"Pointer argument {name} must be either uint64 or have data_ptr method")
    memory = memory_at(heap, value.data_ptr(), name)
    if memory is None:
        return None
    tensor: Any = (
        value if hasattr(value, "is_cpu") else getattr(value, "base", None)
    )  # as `triton.reinterpret` wraps it
    is_pageable = getattr(tensor, "is_cpu", False) and not tensor.is_pinned()
    if is_pageable or (memory.allocation is None and not getattr(tensor, "is_cuda", False)):
        raise ValueError(f"Pointer argument {name} cannot be accessed from Triton (cpu tensor?)")
    return _named(memory, name, tensor) if hasattr(tensor, "is_cpu") else memory._replace(name=name)


def _named(memory: Memory, name: str, tensor: Any) -> Memory:
    """Findings count elements from the start of a storage, so they use a tensor's shape only if it is all of that."""
    size = tensor.element_size()
    is_whole = tensor.is_contiguous() and tensor.nbytes == memory.bytes.size
    shape = tuple(tensor.shape) if is_whole else (memory.bytes.size // size,)
    type = str(tensor.dtype).removeprefix("torch.")
    element = MLIR_NAMES.get(type) or _INTEGERS.get(type, "")
    name += ".storage" * bool(memory.offset)
    return memory._replace(name=name, shape=shape, element_bits=8 * size, element=element)
