"""Tags as the recorder holds them: one for each byte, with an element's bundled so that moves carry them as one."""

from collections.abc import Sequence

import numpy as np

from simgpu.engine.tags import by_byte, by_element
from simgpu.numerics.dtypes import Array
from simgpu.program.opcodes import Opcode
from simgpu.program.steps import Elementwise
from simgpu.program.types import Type, dtype_of, shape_of, width_of
from simgpu.program.values import THREAD_AXES

TAG = np.dtype(np.int32)


def opened(tags: Array) -> Array:
    """With an axis for the bytes of each element."""
    return np.ascontiguousarray(tags).view(TAG).reshape(*tags.shape, -1)


def closed(tags: Array) -> Array:
    """The reverse of `opened`."""
    return np.ascontiguousarray(tags, TAG).view(f"V{TAG.itemsize * tags.shape[-1]}")[..., 0]


def run_of(tags: Array) -> int:
    """The bytes of an element, if each element was copied whole, so that its ids follow its first. Otherwise 1."""
    own = opened(tags)
    first, size = own[..., :1], own.shape[-1]
    return size if (own == (first + np.arange(size, dtype=TAG)) * (first != 0)).all() else 1


def as_bytes(tags: Array, type: Type) -> Array:
    """`[workgroup, wave, lane, byte]`, as the value would lie in memory."""
    if width_of(type) == 8 * dtype_of(type).itemsize:
        return opened(tags).reshape(*tags.shape[:THREAD_AXES], -1)
    return by_byte(opened(tags).max(axis=-1), type)


def from_bytes(tags: Array, type: Type) -> Array:
    if width_of(type) == 8 * dtype_of(type).itemsize:
        return closed(tags.reshape(*tags.shape[:THREAD_AXES], *shape_of(type), -1))
    return from_elements(by_element(tags, type), type)


def from_elements(tags: Array, type: Type) -> Array:
    elements = tags.reshape(*tags.shape[:THREAD_AXES], *shape_of(type), 1)
    return closed(elements.repeat(dtype_of(type).itemsize, axis=-1))


def through_packing(step: Elementwise, tags: Sequence[Array | None]) -> Array | None:
    """Compilers pack and unpack with integer arithmetic. Where that only moves whole bytes, their tags move too."""
    opcode, size = step.opcode, step.result.dtype.itemsize
    if step.result.dtype.kind != "u" or any(operand.dtype.kind != "u" for operand in step.operands):
        return None
    own = [opened(each) for each in tags if each is not None]
    if opcode is Opcode.OR and len(own) == 2:
        return None if ((own[0] != 0) & (own[1] != 0)).any() else closed(own[0] | own[1])
    if tags[0] is None or len(own) != 1:
        return None
    if opcode in (Opcode.TRUNC, Opcode.ZEXT):
        return _shifted(own[0], 0, size)
    known = step.operands[-1].constant
    if known is None or known.min() != known.max():
        return None
    constant = int(known.min())
    if opcode is Opcode.AND:
        return closed(own[0] * (np.frombuffer(constant.to_bytes(size, "little"), np.uint8) != 0))
    if opcode in (Opcode.SHL, Opcode.LSHR) and constant % 8 == 0:
        return _shifted(own[0], constant // 8 * (-1 if opcode is Opcode.SHL else 1), size)
    return None


def _shifted(tags: Array, down: int, size: int) -> Array:
    sources = np.arange(size) + max(-size, min(down, size))
    return closed(tags.take(sources, axis=-1, mode="clip") * ((sources >= 0) & (sources < tags.shape[-1])))
