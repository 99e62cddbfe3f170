"""Other views of a memref's elements, and questions about a view."""

from collections.abc import Sequence
from functools import partial

from simgpu.errors import InputError
from simgpu.frontends.mlir import views
from simgpu.frontends.mlir.flags import alignment_of
from simgpu.frontends.mlir.slices import slice_of
from simgpu.frontends.mlir.translator import Translator
from simgpu.frontends.mlir.views import View, memref_result
from simgpu.ir.core import Op
from simgpu.ir.types import MemRefType, StridedLayout
from simgpu.ops.registry import operation
from simgpu.program import indices
from simgpu.program.opcodes import Opcode
from simgpu.program.ssa import Value
from simgpu.program.types import I64, INDEX
from simgpu.program.values import Datum


@operation("memref.cast", "memref.memory_space_cast")
def cast(op: Op, build: Translator, view: View) -> View:
    return view


@operation("memref.extract_aligned_pointer_as_index")
def address(op: Op, build: Translator, view: View) -> Value:
    return build.repack(build.emit("llvm.ptrtoint", view.base, type=I64), INDEX)


@operation("memref.distinct_objects")
def distinct_objects(op: Op, build: Translator, *given: View) -> list[View]:
    return list(given)


@operation("memref.assume_alignment")
def assume_alignment(op: Op, build: Translator, view: View) -> View:
    """Buffers themselves are taken to be aligned, as the runtime's are."""
    start = views.pointer_to(build, view._replace(swizzle=None), [0] * len(view.sizes)).offset
    message = f"the memref is not aligned to {alignment_of(op)} bytes, as is promised"
    misalignment = indices.combine(build, Opcode.UREM, start, alignment_of(op))
    build.require(indices.compare(build, "eq", misalignment, 0), kind="out-of-bounds", message=message)
    return view


@operation("memref.dim")
def dimension(op: Op, build: Translator, view: View, axis: Value) -> Value:
    if axis.integer is None:
        picks = [(indices.to_index(build, indices.compare(build, "eq", axis, at), is_signed=False), size)
                 for at, size in enumerate(view.sizes)]  # fmt: skip
        return indices.linear(build, *picks)
    if not 0 <= axis.integer < len(view.sizes):
        return build.undef(INDEX, "the memref has no such dimension")
    return view.sizes[axis.integer]


@operation("memref.rank")
def rank(op: Op, build: Translator, view: View) -> Value:
    return build[len(view.sizes)]


@operation("memref.subview")
def subview(op: Op, build: Translator, view: View, *_: Value) -> View:
    offsets, sizes, steps = slice_of(op, build)
    strides = [indices.multiply(build, *pair) for pair in zip(view.strides, steps, strict=True)]
    kept = kept_axes(op.attributes["static_sizes"], strides, memref_result(op))
    return view._replace(
        offset=indices.linear(build, (view.offset,), *zip(offsets, view.strides)),
        sizes=tuple(sizes[axis] for axis in kept),
        strides=tuple(strides[axis] for axis in kept),
    )


def kept_axes(static_sizes: Sequence[int], strides: Sequence[Value], result: MemRefType) -> list[int]:
    """Which axes a rank-reducing slice keeps. Only those of size 1 are dropped, and strides tell them apart."""
    wanted = result.layout.strides if isinstance(result.layout, StridedLayout) else (None,) * len(result.shape)
    kept: list[int] = []
    for axis, size in enumerate(static_sizes):
        position, spare = len(kept), len(static_sizes) - axis > len(result.shape) - len(kept)
        fits = position < len(result.shape) and result.shape[position] == 1
        if size != 1 or not spare or (fits and wanted[position] in (None, strides[axis].integer)):
            kept.append(axis)
    if len(kept) != len(result.shape):
        raise InputError(f"its sizes do not fit {result}")
    return kept


@operation("memref.reinterpret_cast")
def reinterpret_cast(op: Op, build: Translator, view: View, *_: Value) -> View:
    (offset,), sizes, strides = slice_of(op, build)
    return view._replace(offset=offset, sizes=tuple(sizes), strides=tuple(strides))


@operation("memref.expand_shape")
def expand_shape(op: Op, build: Translator, view: View, *_: Value) -> View:
    return expanded(
        build, view, op.attributes["reassociation"], build.each(op.mixed("static_output_shape", op.operands[1:]))
    )


def expanded(build: Translator, view: View, groups: Sequence[Sequence[int]], sizes: Sequence[Value]) -> View:
    strides = [build[1]] * len(sizes)
    for group, stride in zip(groups, view.strides, strict=True):
        for place, axis in enumerate(group):
            strides[axis] = indices.multiply(build, stride, *(sizes[inner] for inner in group[place + 1 :]))
    return view._replace(sizes=tuple(sizes), strides=tuple(strides))


@operation("memref.collapse_shape")
def collapse_shape(op: Op, build: Translator, view: View) -> View:
    """A group's stride is that of its last axis that is longer than 1."""
    groups = op.attributes["reassociation"]
    innermost = [max((axis for axis in group if view.sizes[axis].integer != 1), default=group[-1]) for group in groups]
    return view._replace(
        sizes=tuple(indices.multiply(build, *(view.sizes[axis] for axis in group)) for group in groups),
        strides=tuple(view.strides[axis] for axis in innermost),
    )


@operation("memref.transpose")
def transpose(op: Op, build: Translator, view: View) -> View:
    order = [result.position for result in op.attributes["permutation"].results]
    sizes, strides = (tuple(values[axis] for axis in order) for values in (view.sizes, view.strides))
    return view._replace(sizes=sizes, strides=strides)


@operation("memref.reshape")
def reshape(op: Op, build: Translator, view: View, shape: View) -> View:
    size = partial(views.read, build, shape, type=shape.element)
    sizes = tuple(indices.to_index(build, size([axis])) for axis in range(len(memref_result(op).shape)))
    return view._replace(sizes=sizes, strides=indices.row_major(build, sizes))


@operation("memref.view")
def view_bytes(op: Op, build: Translator, octets: View, shift: Value, *sizes: Value) -> View:
    return views.view_of(build, views.pointer_to(build, octets, [shift]), memref_result(op), sizes)


@operation("memref.extract_strided_metadata")
def metadata(op: Op, build: Translator, view: View) -> list[Datum]:
    return [view._replace(offset=build[0], sizes=(), strides=()), view.offset, *view.sizes, *view.strides]
