"""What a memref is once it is translated, and how its elements are reached."""

from collections.abc import Callable, Sequence
from math import gcd, prod
from typing import Any, NamedTuple, Protocol

import numpy as np

from simgpu.errors import InputError
from simgpu.fidelity import Level
from simgpu.frontends.mlir.calls import in_own_frame, original_of
from simgpu.frontends.mlir.memref_layouts import layout_of, stored_bits
from simgpu.frontends.mlir.translator import Translator
from simgpu.ir.attributes import Attribute, Opaque
from simgpu.ir.core import Op
from simgpu.ir.types import MemRefType
from simgpu.numerics.dtypes import Array
from simgpu.program import indices
from simgpu.program.buffers import Buffer, Discard, Space
from simgpu.program.control import conditional
from simgpu.program.indices import Index
from simgpu.program.opcodes import Opcode
from simgpu.program.packing import bit_size
from simgpu.program.reductions import Combiner
from simgpu.program.ssa import Value
from simgpu.program.steps import Subscript
from simgpu.program.types import (
    I1,
    I8,
    I16,
    INDEX,
    IntegerType,
    Type,
    VectorType,
    dtype_of,
    shape_of,
    vector_of,
    width_of,
)
from simgpu.program.values import Pointer

MAX_PRIVATE_BYTES = 1 << 28  # per workgroup; hardware allows far less, but early stages allocate whole tiles
_SPACES = {"workgroup": Space.LDS, "private": Space.PRIVATE, 3: Space.LDS, 5: Space.PRIVATE}


class Swizzle(Protocol):
    """Permutes a buffer's elements in runs."""

    @property
    def run(self) -> int: ...

    def __call__(self, build: Translator, offset: Value) -> Value:
        """Where the element at that offset really lies."""


class View(NamedTuple):
    """Offset and strides count elements from `base`."""

    base: Pointer
    offset: Value
    sizes: tuple[Value, ...]
    strides: tuple[Value, ...]
    element: Type
    swizzle: Swizzle | None = None
    unpacked: bool = False  # narrow elements have a byte each, as in the simulator's own tensors
    has_rows: bool = True  # an index is meant to stay within its dimension

    @property
    def type(self) -> MemRefType:
        return MemRefType(tuple(size.integer for size in self.sizes), self.element)


def memref_result(op: Op) -> MemRefType:
    if not isinstance(op.result.type, MemRefType):
        raise op.error(f"{op.result.type} is not modelled")
    return op.result.type


def space_of(attribute: Attribute) -> Space:
    if isinstance(attribute, Opaque) and not attribute.words:
        raise InputError(f"{attribute} names no address space")
    return _SPACES.get(attribute.words[-1] if isinstance(attribute, Opaque) else attribute, Space.GLOBAL)


def view_of(
    build: Translator,
    base: Pointer,
    type: MemRefType,
    dynamic_sizes: Sequence[Index] = (),
    strides_given: Sequence[Index] = (),
) -> View:
    """The view that a type describes. A dynamic offset is taken to be in `base`, and an unknown stride to be dense."""
    remaining = list(reversed(dynamic_sizes))
    sizes = tuple(indices.as_value(build, remaining.pop() if size is None else size) for size in type.shape)
    layout = layout_of(type)
    strides, dense = [], build[1]
    for size, stride in zip(sizes[::-1], (strides_given or layout.strides)[::-1], strict=True):
        strides.append(dense if stride is None else indices.as_value(build, stride))
        dense = indices.multiply(build, strides[-1], size)
    return View(base, build[layout.offset or 0], sizes, tuple(strides[::-1]), type.element)


def extent(build: Translator, view: View) -> Value:
    """One past the offset of the last element."""
    spans = [(indices.add(build, size, -1), stride) for size, stride in zip(view.sizes, view.strides)]
    return indices.linear(build, (view.offset,), (1,), *spans)


def allocate(
    build: Translator, name: str, space: Space, type: MemRefType, dynamic_sizes: Sequence[Index] = (), **details: Any
) -> View:
    """A new buffer, with room for the largest size that any lane asks for."""
    buffer = Buffer(name, space, 0, element_bits=stored_bits(type.element), **details)
    if space is Space.PRIVATE and build.workgroup.threads == 1:  # spares the 63 lanes that do not exist
        buffer.space, buffer.scratch = Space.LDS, True
    view = view_of(build, build.allocate(buffer), type, [build.fix(indices.as_value(build, n)) for n in dynamic_sizes])
    elements = extent(build, view).constant
    if elements is None:
        raise InputError("an allocation whose size is known only at run time is not modelled")
    buffer.size = -(-max(int(indices.signed(elements).max()), 0) * buffer.element_bits // 8)
    buffer.shape = tuple(size.integer or 1 for size in view.sizes)
    if space is Space.PRIVATE and (total := buffer.size * build.workgroup.threads) > MAX_PRIVATE_BYTES:
        raise InputError(f"{total:,} bytes of private memory in a workgroup is past the limit of {MAX_PRIVATE_BYTES:,}")
    return view._replace(base=in_own_frame(build, view.base, buffer)) if space is Space.PRIVATE else view


def discard(build: Translator, pointer: Pointer) -> None:
    """An allocation has one buffer however often it runs, but each time that holds nothing."""
    if pointer.buffer.integer is not None:
        buffer = build.buffers[pointer.buffer.integer]
        if buffer.space is Space.PRIVATE or buffer.scratch:
            build.notice(Discard(buffer))
    elif build.observed and (original := original_of(build, pointer)) and original.size:
        nothing = build.undef(VectorType((original.size,), I8), f"nothing has written {original.name}", "uninitialized")
        build.store(pointer._replace(offset=build.constant(0)), nothing)


def promise_alignment(build: Translator, elements: Pointer, mask: Value, alignment: int) -> None:
    """Of a masked vector, given the address of each of its elements."""

    def aligned(offsets: Array, wanted: Array) -> Array:
        return ((offsets[..., :1] % np.uint64(alignment) == 0) | ~wanted).all(axis=-1)

    if alignment > 1 and elements.descriptor is None and len(mask.shape) == 1 and elements.offset.shape == mask.shape:
        message = f"its address breaks its promise of {alignment}-byte alignment"
        build.require(build.reduce(aligned, elements.offset, mask, type=I1), kind="out-of-bounds", message=message)


def pointer_to(build: Translator, view: View, position: Sequence[Index]) -> Pointer:
    """The address of an element or, if the indices are vectors, of each. Packed elements give their byte's."""
    if len(position) != len(view.sizes):
        raise InputError(f"{len(position)} indices are given for {len(view.sizes)} dimensions")
    bits = stored_bits(view.element)
    if bits % 8 == 0 and view.swizzle is None:
        terms = [(index, stride, bits // 8) for index, stride in zip(position, view.strides)]
        return view.base._replace(offset=indices.linear(build, (view.base.offset,), (view.offset, bits // 8), *terms))
    octets = indices.combine(build, Opcode.FLOOR_DIV, _bit_offset(build, view, position), 8)
    return view.base._replace(offset=indices.add(build, view.base.offset, octets))


def subscripts(build: Translator, view: View, position: Sequence[Index], type: Type) -> tuple[Subscript, ...]:
    """The indices of an access to a value of `type` that may be outside their dimensions."""
    id = view.base.buffer.integer
    if not (build.observed and view.has_rows) or (id is not None and build.buffers[id].scratch):
        return ()
    values = [indices.as_value(build, index) for index in position]
    addresses = np.broadcast_shapes(*(index.shape for index in values))
    run = prod(shape_of(type)) // max(prod(addresses) * prod(shape_of(view.element)), 1)
    found = []
    for axis, (index, size) in enumerate(zip(values, view.sizes)):
        length = run if axis == len(values) - 1 and run <= prod(shape_of(type)[-1:]) else 1
        if index.constant is None or size.integer is None or int(index.constant.max()) + length > size.integer:
            found.append(Subscript(axis, indices.spread(build, index, addresses if index.shape else ()), size, length))
    return tuple(found)


def read(
    build: Translator, view: View, position: Sequence[Index], type: Type, mask: Value | None = None, **options: Any
) -> Value:
    """Loads a value of `type`. Vector indices give an address each to its leading axes; the rest is contiguous.

    What masked-off addresses give is unspecified.
    """
    if view.unpacked:
        octets = read(build, _of_bytes(view), position, vector_of(shape_of(type), I8), mask, **options)
        return _from_octets(build, octets, type)
    if view.swizzle:
        position, mask = _in_runs(build, position, shape_of(type), mask, view.swizzle.run)
    pointer = pointer_to(build, view, position)
    options["subscripts"] = subscripts(build, view, position, type)
    if view.element == I1:
        octets = build.load(pointer, vector_of(shape_of(type), I8), mask=mask, **options)
        return _from_octets(build, octets, type)
    return _by_start(
        build,
        view,
        position,
        pointer,
        type,
        lambda: [build.load(pointer, type, mask=mask, **options)],
        lambda: [_read_apart(build, view, position, type, mask, **options)],
    )[0]


def _read_apart(
    build: Translator, view: View, position: Sequence[Index], type: Type, mask: Value | None, **options: Any
) -> Value:
    position, mask = _in_runs(build, position, shape_of(type), mask, 1)
    options["subscripts"] = subscripts(build, view, position, type)
    octets = build.load(pointer_to(build, view, position), vector_of(shape_of(type), I8), mask=mask, **options)
    width, dtype, shifts = width_of(type), dtype_of(type), _shifts(build, view, position)
    if 8 % width == 0:  # as integer operations, so that an unwritten neighbour does not spoil it
        return _from_octets(build, build.elementwise(Opcode.LSHR, octets, shifts), type)
    # An element may end in the next byte.
    ends = indices.combine(
        build, Opcode.FLOOR_DIV, indices.add(build, _bit_offset(build, view, position), width - 1), 8
    )
    last = build.load(
        view.base._replace(offset=indices.add(build, view.base.offset, ends)), octets.type, mask=mask, **options
    )

    def extract(first: Array, last: Array, by: Array) -> Array:
        return ((first >> by | last << (7 - by) << 1) & (1 << width) - 1).view(dtype)

    return build.elementwise(extract, octets, last, shifts, type=type)


def write(
    build: Translator, view: View, position: Sequence[Index], value: Value, mask: Value | None = None, **options: Any
) -> None:
    """The reverse of `read`."""
    if view.unpacked:
        value = _as_octets(build, value)
        view = _of_bytes(view)
    if view.swizzle:
        position, mask = _in_runs(build, position, value.shape, mask, view.swizzle.run)
    pointer = pointer_to(build, view, position)
    if view.element == I1:
        value = _as_octets(build, value)

    def whole() -> tuple[()]:
        build.store(pointer, value, mask=mask, subscripts=subscripts(build, view, position, value.type), **options)
        return ()

    _by_start(
        build, view, position, pointer, value.type, whole, lambda: _write_apart(build, view, position, value, mask)
    )


def _write_apart(
    build: Translator, view: View, position: Sequence[Index], value: Value, mask: Value | None
) -> tuple[()]:
    """Neighbours share the byte, so each element is merged into it atomically, as compilers do."""
    position, mask = _in_runs(build, position, value.shape, mask, 1)
    pointer, shifts, width = pointer_to(build, view, position), _shifts(build, view, position), width_of(value.type)
    pairs = vector_of(value.shape, I16)  # an element may end in the next byte
    ones, shifts = build.constant((1 << width) - 1, pairs), indices.resize(build, shifts, pairs)
    bits = indices.resize(build, _as_octets(build, value), pairs)
    bits, ones = (build.elementwise(Opcode.SHL, each, shifts) for each in (bits, ones))
    for byte in range(2 if 8 % width else 1):
        own = (build.elementwise(Opcode.LSHR, each, build.constant(8 * byte, pairs)) for each in (bits, ones))
        news, fields = (indices.resize(build, each, vector_of(value.shape, I8)) for each in own)
        offsets = indices.add(build, pointer.offset, byte)
        for place in np.ndindex(value.shape):
            offset, new, field, wanted = (_element(build, vector, place) for vector in (offsets, news, fields, mask))
            if byte:
                wanted = indices.both(build, wanted, indices.compare(build, "ne", field, build.constant(0, I8)))
            with build.predicated(wanted):
                build.atomic(pointer._replace(offset=offset), Opcode.BFI, new, field)
    return ()


def note_vector_of_bits(build: Translator, view: View, shape: tuple[int, ...]) -> None:
    """A memref gives each i1 a byte, but a vector of them is lowered to the bits of one."""
    if (
        view.element != I1
        or prod(shape[-1:]) < 2
        or not any(isinstance(each.type, MemRefType) for each in build.op.operands)
    ):
        return
    id = view.base.buffer.integer
    if id is None or build.buffers[id].space is Space.GLOBAL:
        raise InputError(
            "a vector of i1 in global memory is not modelled: lowerings differ on whether each has a bit or a byte"
        )
    build.inexact(Level.ASSUMED)


def read_rows(build: Translator, view: View, corner: Sequence[Index], type: Type, **options: Any) -> Value:
    """Loads an element, or the box that starts at `corner` and spans the view's last dimensions."""
    note_vector_of_bits(build, view, shape_of(type))
    return read(build, view, _rows(build, view, corner, shape_of(type)), type, **options)


def write_rows(build: Translator, view: View, corner: Sequence[Index], value: Value, **options: Any) -> None:
    note_vector_of_bits(build, view, value.shape)
    write(build, view, _rows(build, view, corner, value.shape), value, **options)


def _rows(build: Translator, view: View, corner: Sequence[Index], shape: tuple[int, ...]) -> list[Index]:
    position, outer = list(corner), () if shape_of(view.element) else shape[:-1]
    if not shape_of(view.element) and prod(shape[-1:]) > 1 and view.strides[-1].integer not in (1, None):
        raise InputError("the memref's last dimension must have a stride of 1")
    for axis, size in enumerate(outer):
        if size > 1:
            if (dimension := len(position) - len(shape) + axis) < 0:
                raise InputError("the vector has more dimensions than the memref")
            position[dimension] = indices.add(build, position[dimension], indices.iota(build, outer, axis))
    return position


def _as_octets(build: Translator, narrow: Value) -> Value:
    bits = build.repack(narrow, vector_of(narrow.shape, IntegerType(width_of(narrow.type))))
    return indices.resize(build, bits, vector_of(narrow.shape, I8))


def _from_octets(build: Translator, octets: Value, type: Type) -> Value:
    return build.repack(indices.resize(build, octets, vector_of(octets.shape, IntegerType(width_of(type)))), type)


def _of_bytes(view: View) -> View:
    return view._replace(element=I8, unpacked=False)


def _bit_offset(build: Translator, view: View, position: Sequence[Index]) -> Value:
    offset = indices.linear(build, (view.offset,), *zip(position, view.strides))
    return indices.multiply(build, view.swizzle(build, offset) if view.swizzle else offset, stored_bits(view.element))


def _by_start(
    build: Translator,
    view: View,
    position: Sequence[Index],
    pointer: Pointer,
    type: Type,
    whole: Callable[[], Sequence[Value]],
    apart: Callable[[], Sequence[Value]],
) -> Sequence[Value]:
    """Builds `whole` for the lanes in which each run of elements fills whole bytes, and `apart` for the others."""
    if stored_bits(view.element) >= 8:
        return whole()
    if bit_size(type) // prod(pointer.offset.shape) % 8:
        return apart()

    def inside_a_byte() -> Sequence[Value]:
        if build.op.name.startswith(("vector.", "affine.vector_")):  # MLIR's lowering may round the start down
            build.inexact(Level.ASSUMED)
        return apart()

    start = build.fix(_bit_offset(build, view, position))
    if indices.factor_of_two(start, 8) == 8:
        return whole()
    if start.constant is not None:
        return inside_a_byte()
    bits = indices.reshape(build, indices.combine(build, Opcode.AND, start, 7), (prod(start.shape),))
    stray = build.reduce(Opcode.FOLD, build.constant(0), bits, type=INDEX, immediate=Combiner(Opcode.OR))
    return conditional(build, indices.compare(build, "eq", stray, 0), whole, inside_a_byte)


def _in_runs(
    build: Translator, position: Sequence[Index], shape: tuple[int, ...], mask: Value | None, longest: int
) -> tuple[Sequence[Index], Value | None]:
    """The same access, with a new address at least every `longest` elements."""
    values = [indices.as_value(build, index) for index in position]
    if not values or max(len(index.shape) for index in values) == len(shape):
        return position, mask
    run = gcd(shape[-1], longest)
    shape = (*shape[:-1], shape[-1] // run)

    def widen(value: Value) -> Value:
        padded = value.shape + (1,) * (len(shape) - len(value.shape))
        return indices.spread(build, indices.reshape(build, value, padded), shape)

    wide = [widen(index) for index in values]
    wide[-1] = indices.linear(build, (wide[-1],), (indices.iota(build, shape, len(shape) - 1), run))
    return wide, mask and widen(mask)


def _shifts(build: Translator, view: View, position: Sequence[Index]) -> Value:
    bits = _bit_offset(build, view, position)
    return indices.resize(build, indices.combine(build, Opcode.AND, bits, 7), vector_of(bits.shape, I8))


def _element(build: Translator, vector: Any, place: tuple[int, ...]) -> Any:
    if vector is None or not vector.shape:
        return vector
    return build.move(Opcode.EXTRACT, vector, type=vector.element, immediate=place)
