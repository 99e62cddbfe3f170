"""lower-transfers: a transfer becomes loads or stores of runs that lie side by side, under masks and conditions."""

import itertools
from collections.abc import Iterator
from functools import partial, reduce
from typing import NamedTuple

from simgpu.ir.affine import Dim
from simgpu.ir.core import Op, Value
from simgpu.ir.types import MemRefType, StridedLayout
from simgpu.lowering.builder import Builder, length_of
from simgpu.lowering.rewriter import Replacement, rewrite
from simgpu.program.types import VectorType, shape_of, width_of

_WHOLE_BYTES = (8, 16, 32, 64)


def lower_transfers(module: Op) -> None:
    rewrite(module, {"vector.transfer_read": read, "vector.transfer_write": write})


class _Run(NamedTuple):
    place: list[Value]  # the memref, and the indices of its first element
    length: int
    condition: Value | None  # that all of it is in bounds; None if it must be
    mask: Value | None  # or else, for each element


def _is_plain(op: Op, memref: Value, mask: list[Value]) -> bool:
    """Others stay as they are."""
    results = op.attributes["permutation_map"].results
    is_of_scalars = isinstance(memref.type, MemRefType) and not isinstance(memref.type.element, VectorType)
    return is_of_scalars and not mask and bool(results) and all(isinstance(result, Dim) for result in results)


def _run_length(type: MemRefType, axis: int, length: int) -> int:
    """Of a vector's last axis, which runs along `axis`. Elements that share their bytes go only as whole rows."""
    strides = type.layout.strides if isinstance(type.layout, StridedLayout) else (*type.shape[1:], 1)
    if axis != len(type.shape) - 1 or strides[-1] != 1:
        return 1
    width = width_of(type)
    is_row = 1 < width < 8 and {type.shape[-1], *strides[-2:-1]} == {length} and length * width % 8 == 0
    return length if width in _WHOLE_BYTES or is_row else 1


def _runs(op: Op, build: Builder, memref: Value, indices: list[Value], shape: tuple[int, ...]) -> Iterator[_Run]:
    assert isinstance(memref.type, MemRefType)
    axes = [result.position for result in op.attributes["permutation_map"].results]
    checked = [axis for axis, safe in itertools.zip_longest(axes, op.attributes.get("in_bounds", ())) if not safe]
    is_ragged = axes[-1] in checked and width_of(memref.type) < 8
    length = 1 if is_ragged else _run_length(memref.type, axes[-1], shape[-1])
    masked = axes[-1] if length > 1 and axes[-1] in checked else None
    both = partial(build.binary, "arith.andi")
    for steps in itertools.product(*map(range, shape[:-1]), range(0, shape[-1], length)):
        moved = dict(zip(axes, steps))
        at = [build.index(build.add(index, moved.get(axis, 0))) for axis, index in enumerate(indices)]
        tests = [build.compare("ult", at[axis], build.dim(memref, axis)) for axis in checked if axis != masked]
        condition, mask = reduce(both, tests) if tests else None, None
        if masked is not None:
            end = build.broadcast(build.index(build.dim(memref, masked)), length)
            mask = build.compare("ult", build.steps(at[masked], length), end)
            condition, mask = None, both(mask, build.broadcast(condition, length)) if condition else mask
        yield _Run([memref, *at], length, condition, mask)


def read(op: Op, build: Builder) -> Replacement:
    (memref,), indices, (padding,), mask = op.segments()
    if not _is_plain(op, memref, mask):
        return None
    shape, parts = shape_of(op.result.type), []
    for run in _runs(op, build, memref, indices, shape):
        name, otherwise = (
            ("vector.load", build.broadcast(padding, run.length)) if run.length > 1 else ("memref.load", padding)
        )
        if run.mask:
            parts.append(build.value("vector.maskedload", [*run.place, run.mask, otherwise], otherwise.type))
        else:
            parts.append(build.choose(run.condition, partial(_load, name, run, otherwise), otherwise))
    return build.reshape(build.concatenate(parts) if shape_of(parts[0].type) else build.gather(parts), *shape)


def _load(name: str, run: _Run, like: Value, build: Builder) -> Value:
    return build.value(name, run.place, like.type)


def write(op: Op, build: Builder) -> Replacement:
    (vector,), (memref,), indices, mask = op.segments()
    if not _is_plain(op, memref, mask):
        return None
    flat = build.reshape(vector, length_of(vector))
    for number, run in enumerate(_runs(op, build, memref, indices, shape_of(vector.type))):
        part = build.slice(flat, number * run.length, run.length) if run.length > 1 else build.extract(flat, number)
        if run.mask:
            build.op("vector.maskedstore", [*run.place, run.mask, part])
        else:
            with build.when(run.condition) as inside:
                inside.op("vector.store" if run.length > 1 else "memref.store", [part, *run.place])
    return []
