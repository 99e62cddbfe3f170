"""Buffer resources, and the instructions that go through them."""

import numpy as np

from simgpu.engine.decoder import Code
from simgpu.engine.memory import WINDOW_SPAN
from simgpu.engine.values import Datum, Pointer, Register, Window
from simgpu.errors import InputError
from simgpu.ir.core import Op
from simgpu.ir.types import I16, I32, I64, INDEX, IntegerType, VectorType, width_of
from simgpu.ops import indices
from simgpu.ops.buffer_resources import with_scalar_offset
from simgpu.ops.llvm import atomics, memory
from simgpu.ops.llvm.elements import pick
from simgpu.ops.llvm.layout import GLOBAL
from simgpu.ops.llvm.pointers import pointer_at, resized
from simgpu.ops.registry import operation

_SWIZZLE_ENABLE = 1 << 15  # in the stride
_ADD_THREAD_ID = 1 << 23  # in the flags
_BOUNDS_CHECK_SHIFT, _UNCHECKED, _RAW_CHECK = 28, 2, 3  # from gfx10, two bits of the flags choose the check
_BASE_BITS = 48
_ATOMICS = {
    **{kind: kind for kind in ("add", "sub", "and", "or", "xor", "umin", "umax", "fadd", "fmin", "fmax")},
    **{"swap": "xchg", "smin": "min", "smax": "max", "inc": "uinc_wrap", "dec": "udec_wrap"},
}


def _spellings(*names: str) -> list[str]:
    """Older IR holds the resource as four words."""
    return [f"rocdl.raw{form}.buffer.{name}" for name in names for form in (".ptr", "")]


@operation("rocdl.make.buffer.rsrc")
def make_resource(op: Op, code: Code, base: Pointer, stride: Register, size: Register, flags: Register) -> Pointer:
    """A raw access has no index, so a stride without swizzling changes no address."""
    if flags.integer is None:
        raise InputError("a buffer resource whose flags are not constant is not modelled")
    if flags.integer & _ADD_THREAD_ID or (stride.integer or 0) & _SWIZZLE_ENABLE:
        raise InputError("a buffer resource that swizzles, or adds the thread's id, is not modelled")
    check = flags.integer >> _BOUNDS_CHECK_SHIFT & 3 if code.target.major >= 10 else _RAW_CHECK
    if check not in (_UNCHECKED, _RAW_CHECK):
        raise InputError(f"a buffer resource with the structured bounds check {check} is not modelled")
    size = indices.to_index(code, resized(code, size, I32), is_signed=False)
    if check == _UNCHECKED:
        size = code.elementwise(lambda sizes: np.minimum(sizes, 1) * np.uint64(WINDOW_SPAN), size, type=INDEX)
    return Pointer(base.buffer, code.constant(0), Window(base.offset, size))


@operation("simgpu.buffer_descriptor")
def from_words(op: Op, code: Code, words: Register) -> Pointer:
    """The resource that four words describe: base and stride, size, flags."""
    low, high, size, flags = (pick(code, words, index) for index in range(4))
    address = code.elementwise(
        lambda low, high: (high.astype(np.uint64) << 32 | low) & (1 << _BASE_BITS) - 1, low, high, type=I64
    )
    stride = code.elementwise(lambda high: (high >> _BASE_BITS - 32).astype(np.uint16), high, type=I16)
    return make_resource(op, code, pointer_at(code, address, GLOBAL), stride, size, flags)


@operation(*_spellings("load"))
def load(op: Op, code: Code, resource: Datum, offset: Register, scalar_offset: Register, *_: Register) -> Datum:
    return memory.read(code, located(op, code, resource, offset, scalar_offset), op.result.type)


@operation(*_spellings("store"))
def store(
    op: Op, code: Code, value: Datum, resource: Datum, offset: Register, scalar_offset: Register, *_: Register
) -> None:
    memory.write(code, located(op, code, resource, offset, scalar_offset), value, op.operands[0].type)


@operation(*_spellings(*(f"atomic.{kind}" for kind in _ATOMICS)))
def atomic(
    op: Op, code: Code, value: Register, resource: Datum, offset: Register, scalar_offset: Register, *_: Register
) -> Register | None:
    pointer = located(op, code, resource, offset, scalar_offset)
    old = atomics.update(code, pointer, _ATOMICS[op.name.rpartition(".")[2]], value)
    return old if op.results else None


@operation(*_spellings("atomic.cmpswap"))
def compare_and_swap(
    op: Op, code: Code, new: Register, expected: Register, resource: Datum, *offsets: Register
) -> Register:
    bits = IntegerType(width_of(new.type))
    pointer = located(op, code, resource, *offsets[:2])
    old = atomics.swap_if_equal(code, pointer, code.repack(expected, bits), code.repack(new, bits))
    return code.repack(old, new.type)


def located(op: Op, code: Code, resource: Datum, offset: Register, scalar_offset: Register) -> Pointer:
    if isinstance(resource, Register):
        resource = from_words(op, code, code.repack(resource, VectorType((4,), I32)))
    if resource.window is None:
        raise op.error("it needs a buffer resource, not a plain pointer")
    offset, scalar_offset = (indices.to_index(code, each, is_signed=False) for each in (offset, scalar_offset))
    return with_scalar_offset(code, resource._replace(offset=offset), scalar_offset)
