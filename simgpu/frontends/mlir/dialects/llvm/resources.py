"""Buffer resources, and the instructions that go through them."""

import numpy as np

from simgpu.frontends.mlir.dialects.buffer_resources import with_scalar_offset
from simgpu.frontends.mlir.dialects.llvm import atomics, memory
from simgpu.frontends.mlir.dialects.llvm.elements import pick
from simgpu.frontends.mlir.dialects.llvm.layout import GLOBAL
from simgpu.frontends.mlir.dialects.llvm.pointers import pointer_at, resize
from simgpu.frontends.mlir.translator import Translator
from simgpu.ir.core import Op
from simgpu.ops.registry import operation
from simgpu.program import indices
from simgpu.program.opcodes import Opcode
from simgpu.program.ssa import Value
from simgpu.program.types import I16, I32, I64, IntegerType, VectorType, width_of
from simgpu.program.values import DESCRIPTOR_SPAN, Datum, Descriptor, Pointer

_SWIZZLE_ENABLE = 1 << 15  # in the stride
_ADD_THREAD_ID = 1 << 23  # in the flags
_BOUNDS_CHECK_SHIFT, _UNCHECKED = 28, 2  # from gfx10, two bits of the flags choose the check
_BASE_BITS = 48
_ATOMICS = {
    **{kind: kind for kind in ("add", "sub", "and", "or", "xor", "umin", "umax", "fadd", "fmin", "fmax")},
    **{"swap": "xchg", "smin": "min", "smax": "max", "inc": "uinc_wrap", "dec": "udec_wrap"},
}


def _spellings(*names: str) -> list[str]:
    """Older IR holds the resource as four words."""
    return [f"rocdl.raw{form}.buffer.{name}" for name in names for form in (".ptr", "")]


@operation("rocdl.make.buffer.rsrc")
def make_resource(op: Op, build: Translator, base: Pointer, stride: Value, size: Value, flags: Value) -> Pointer:
    """A raw access has no index, so a stride without swizzling changes no address."""

    def field(word: Value, mask: int) -> Value:
        return indices.combine(build, Opcode.AND, indices.to_index(build, word, is_signed=False), mask)

    unmodelled = indices.combine(build, Opcode.OR, field(flags, _ADD_THREAD_ID), field(stride, _SWIZZLE_ENABLE))
    cause = "a buffer resource that swizzles, or adds the thread's id, is not modelled"
    build.refuse(cause, indices.compare(build, "ne", unmodelled, 0))
    size = indices.to_index(build, resize(build, size, I32), is_signed=False)
    if build.target.major >= 10:
        check = indices.combine(build, Opcode.LSHR, field(flags, 3 << _BOUNDS_CHECK_SHIFT), _BOUNDS_CHECK_SHIFT)
        for structured in range(_UNCHECKED):
            cause = f"a buffer resource with the structured bounds check {structured} is not modelled"
            build.refuse(cause, indices.compare(build, "eq", check, structured))
        unbounded = indices.multiply(build, indices.combine(build, Opcode.UMIN, size, 1), DESCRIPTOR_SPAN)
        size = indices.select(build, indices.compare(build, "eq", check, _UNCHECKED), unbounded, size)
    return Pointer(base.buffer, build.constant(0), Descriptor(base.offset, size))


@operation("simgpu.buffer_descriptor")
def from_words(op: Op, build: Translator, words: Value) -> Pointer:
    """The resource that four words describe: base and stride, size, flags."""
    low, high, size, flags = (pick(build, words, index) for index in range(4))
    address = build.elementwise(
        lambda low, high: (high.astype(np.uint64) << 32 | low) & (1 << _BASE_BITS) - 1, low, high, type=I64
    )
    stride = build.elementwise(lambda high: (high >> _BASE_BITS - 32).astype(np.uint16), high, type=I16)
    return make_resource(op, build, pointer_at(build, address, GLOBAL), stride, size, flags)


@operation(*_spellings("load"))
def load(op: Op, build: Translator, resource: Datum, offset: Value, scalar_offset: Value, *_: Value) -> Datum:
    return memory.read(build, located(op, build, resource, offset, scalar_offset), op.result.type)


@operation(*_spellings("store"))
def store(
    op: Op, build: Translator, value: Datum, resource: Datum, offset: Value, scalar_offset: Value, *_: Value
) -> None:
    memory.write(build, located(op, build, resource, offset, scalar_offset), value, op.operands[0].type)


@operation(*_spellings(*(f"atomic.{kind}" for kind in _ATOMICS)))
def atomic(
    op: Op, build: Translator, value: Value, resource: Datum, offset: Value, scalar_offset: Value, *_: Value
) -> Value | None:
    pointer = located(op, build, resource, offset, scalar_offset)
    old = atomics.update(build, pointer, _ATOMICS[op.name.rpartition(".")[2]], value)
    return old if op.results else None


@operation(*_spellings("atomic.cmpswap"))
def compare_and_swap(op: Op, build: Translator, new: Value, expected: Value, resource: Datum, *offsets: Value) -> Value:
    bits = IntegerType(width_of(new.type))
    pointer = located(op, build, resource, *offsets[:2])
    old = atomics.swap_if_equal(build, pointer, build.repack(expected, bits), build.repack(new, bits))
    return build.repack(old, new.type)


def located(op: Op, build: Translator, resource: Datum, offset: Value, scalar_offset: Value) -> Pointer:
    if isinstance(resource, Value):
        resource = from_words(op, build, build.repack(resource, VectorType((4,), I32)))
    if resource.descriptor is None:
        raise op.error("it needs a buffer resource, not a plain pointer")
    offset, scalar_offset = (indices.to_index(build, each, is_signed=False) for each in (offset, scalar_offset))
    return with_scalar_offset(build, resource._replace(offset=offset), scalar_offset)
