"""Buffer descriptors: past a descriptor's end, loads give zero and stores are dropped."""

from simgpu.errors import InputError
from simgpu.fidelity import Level
from simgpu.hardware import pointers
from simgpu.machine.targets import targets_with
from simgpu.program import indices
from simgpu.program.builder import Builder
from simgpu.program.opcodes import Opcode
from simgpu.program.packing import byte_size
from simgpu.program.ssa import Value
from simgpu.program.types import I32, I64, Type, VectorType, element_of, shape_of, width_of
from simgpu.program.values import DESCRIPTOR_SPAN, Descriptor, Pointer

_SWIZZLE_ENABLE = 1 << 15  # in the stride
_ADD_THREAD_ID = 1 << 23  # in the flags
_BOUNDS_CHECK_SHIFT, _UNCHECKED = 28, 2  # from gfx10, two bits of the flags choose the check
_FORMAT_BEFORE_GFX10, _FORMAT = 0xF << 15, 0x3F << 12  # in the flags; a raw access ignores it, unless it is zero
_RAW_FLAGS_BEFORE_GFX10, _RAW_FLAGS = 0x00027000, 0x31027000
_BASE_BITS = 48
_ACCESS_SIZES = (1, 2, 4, 8, 12, 16)


def make(build: Builder, base: Pointer, stride: Value, size: Value, flags: Value) -> Pointer:
    """A raw access has no index, so a stride without swizzling changes no address."""

    def field(word: Value, mask: int) -> Value:
        return indices.combine(build, Opcode.AND, indices.to_index(build, word, is_signed=False), mask)

    unmodelled = indices.combine(build, Opcode.OR, field(flags, _ADD_THREAD_ID), field(stride, _SWIZZLE_ENABLE))
    cause = "a buffer descriptor that swizzles, or adds the thread's id, is not modelled"
    build.refuse(cause, indices.compare(build, "ne", unmodelled, 0))
    size = indices.to_index(build, indices.resize(build, size, I32), is_signed=False)
    format = field(flags, _FORMAT if build.target.major >= 10 else _FORMAT_BEFORE_GFX10)
    if not format.integer:
        unbound = indices.both(build, indices.compare(build, "eq", format, 0), indices.compare(build, "ne", size, 0))
        build.refuse("a buffer descriptor whose flags name no data format is not modelled", unbound)
    if build.target.major >= 10:
        check = indices.combine(build, Opcode.LSHR, field(flags, 3 << _BOUNDS_CHECK_SHIFT), _BOUNDS_CHECK_SHIFT)
        for structured in range(_UNCHECKED):
            cause = f"a buffer descriptor with the structured bounds check {structured} is not modelled"
            build.refuse(cause, indices.compare(build, "eq", check, structured))
        unbounded = indices.multiply(build, indices.combine(build, Opcode.UMIN, size, 1), DESCRIPTOR_SPAN)
        size = indices.select(build, indices.compare(build, "eq", check, _UNCHECKED), unbounded, size)
    return Pointer(base.buffer, build.constant(0), Descriptor(base.offset, size))


def from_words(build: Builder, low: Value, high: Value, size: Value, flags: Value) -> Pointer:
    """The first two words hold the base and then the stride."""
    upper = build.elementwise(Opcode.SHL, indices.resize(build, high, I64), build.constant(32, I64))
    both = build.elementwise(Opcode.OR, upper, indices.resize(build, low, I64))
    address = build.elementwise(Opcode.AND, both, build.constant((1 << _BASE_BITS) - 1, I64))
    stride = build.elementwise(Opcode.LSHR, high, build.constant(_BASE_BITS - 32, I32))
    return make(build, pointers.pointer_at(build, address), stride, size, flags)


def words_of(build: Builder, pointer: Pointer) -> Value:
    """A descriptor that reaches what this one does. Its own flags are not kept, so these are those of any raw one."""
    assert pointer.descriptor
    build.inexact(Level.ASSUMED)
    base = pointers.address_of(build, Pointer(pointer.buffer, pointer.descriptor.start))
    size = indices.resize(build, indices.combine(build, Opcode.UMIN, pointer.descriptor.size, DESCRIPTOR_SPAN - 1), I32)
    flags = build.constant(_RAW_FLAGS if build.target.major >= 10 else _RAW_FLAGS_BEFORE_GFX10, I32)
    return build.move(
        Opcode.CONCATENATE, build.repack(base, VectorType((2,), I32)), size, flags, type=VectorType((4,), I32)
    )


def with_scalar_offset(build: Builder, pointer: Pointer, scalar_offset: Value) -> Pointer:
    """The lane's offset wraps at 32 bits before the scalar one is added; the sum does not."""
    if scalar_offset.integer == 0:
        return pointer
    last = DESCRIPTOR_SPAN - 1
    total = indices.add(
        build, *(indices.combine(build, Opcode.AND, each, last) for each in (pointer.offset, scalar_offset))
    )
    return pointer._replace(offset=indices.combine(build, Opcode.UMIN, total, last))


def require_access(type: Type) -> None:
    if byte_size(type) not in _ACCESS_SIZES:
        raise InputError(f"no buffer instruction moves {type}: they move {', '.join(map(str, _ACCESS_SIZES))} bytes")


def require_atomic(build: Builder, kind: str, type: Type, *, returns: bool) -> None:
    """`kind` is as LLVM's `atomicrmw` names it."""
    what, shape = f"a buffer atomic {kind} of {type}", shape_of(type)
    if kind not in ("fadd", "fmin", "fmax"):
        if shape or width_of(type) > 64:
            raise InputError(f"no target has {what}")
        return
    feature = f"buffer_{'add' if kind == 'fadd' else 'min_max'}_{f'v{shape[0]}' if shape else ''}{element_of(type)}"
    if not targets_with(feature):
        raise InputError(f"no target has {what}")
    build.target.require(feature, what)
    if kind == "fadd" and returns:
        build.target.require("buffer_add_returns", f"{what} that gives the old value")
