"""Writes slices, padding and concatenation as generics, which fetch each element with `tensor.extract`."""

from collections.abc import Callable, Sequence
from functools import reduce
from typing import NamedTuple

from simgpu.ir.core import Op, Value
from simgpu.lowering.builder import Builder, Index
from simgpu.lowering.formulas import Term
from simgpu.lowering.kernels.generics import empty_tensor, generic_of, inlined
from simgpu.lowering.structured import View, static_shape
from simgpu.program.types import INDEX, element_of


def _indices(build: Builder, rank: int) -> list[Term]:
    return [Term(build, build.value("linalg.index", [], INDEX, dim=dim)) for dim in range(rank)]


def _gather(op: Op, build: Builder, shape: Sequence[Index], formula: Callable[[Builder, list[Term]], Term]) -> Value:
    """The operation's result, from a formula of the indices of each element."""
    sizes = [static or build.index(size) for static, size in zip(static_shape(op.result), shape)]
    output = View(empty_tensor(build, sizes, element_of(op.result.type)), tuple(range(len(shape))))
    return generic_of(build, [], output, lambda out: formula(out.build, _indices(out.build, len(shape))))


def _extract(build: Builder, tensor: Value, indices: Sequence[Index]) -> Term:
    return Term(build, build.value("tensor.extract", [tensor, *map(build.index, indices)], element_of(tensor.type)))


def _shape(build: Builder, tensor: Value) -> list[Index]:
    return [build.dim(tensor, axis) for axis in range(len(static_shape(tensor)))]


class _Slice(NamedTuple):
    """Where a part lies in a whole."""

    offsets: Sequence[Index]
    sizes: Sequence[Index]
    strides: Sequence[Index]

    @classmethod
    def of(cls, op: Op, build: Builder, whole: Value) -> "_Slice":
        """A launch will check that it lies within the whole, unless only a kernel knows where it starts."""
        own = cls(*map(op.mixed, ("static_offsets", "static_sizes", "static_strides"), op.segments()[-3:]))
        for offset, size, stride, end in zip(*own, _shape(build, whole)):
            if isinstance(offset, int) and isinstance(stride, int):
                last = build.add(offset, build.multiply(build.subtract(size, 1), stride))
                _check(build, last, "slt", end, "the slice goes past the end of its tensor")
        return own

    def axes_of(self, part: Value) -> list[int]:
        """It may lack some whose size is 1."""
        shape, kept = static_shape(part), list[int]()
        for axis, size in enumerate(self.sizes):
            if shape[len(kept) : len(kept) + 1] == (size if isinstance(size, int) else None,):
                kept.append(axis)
        return kept

    def overlay(self, part: Value, indices: Sequence[Term], otherwise: Term) -> Term:
        """The part's element, if the indices of the whole fall on one."""
        build, tests, within = otherwise.build, list[Term](), list[Value]()
        for index, offset, size, stride in zip(indices, *self):
            distance = build.subtract(index.value, offset)
            step = Term(build, build.index(build.divide(distance, stride)))
            tests.append(Term(build, build.compare("ult", step.value, size)))
            within.append(tests[-1].choose(step, 0).value)
            if stride != 1:
                tests.append(Term(build, build.compare("eq", build.remainder(distance, stride), 0)))
        inside = _extract(build, part, [within[axis] for axis in self.axes_of(part)])
        return reduce(Term.__and__, tests).choose(inside, otherwise) if tests else inside


def _check(build: Builder, size: Index, predicate: str, other: Index, message: str) -> None:
    if isinstance(size, Value) or isinstance(other, Value):
        build.op("cf.assert", [build.compare(predicate, size, other)], msg=message)


def _check_result(op: Op, build: Builder, shape: Sequence[Index]) -> None:
    for stated, size in zip(static_shape(op.result), shape):
        if stated:
            _check(build, size, "eq", stated, f"its result must have a size of {stated}")


def _whole_of(build: Builder, part: Value, offsets: Sequence[Index]) -> _Slice:
    return _Slice(offsets, _shape(build, part), [1] * len(offsets))


def extract_slice(op: Op, build: Builder) -> Value:
    source = op.operands[0]
    place = _Slice.of(op, build, source)
    kept = place.axes_of(op.result)

    def element(inner: Builder, indices: list[Term]) -> Term:
        steps = {axis: inner.multiply(index.value, place.strides[axis]) for axis, index in zip(kept, indices)}
        return _extract(inner, source, [inner.add(at, steps.get(axis, 0)) for axis, at in enumerate(place.offsets)])

    return _gather(op, build, [place.sizes[axis] for axis in kept], element)


def insert_slice(op: Op, build: Builder) -> Value:
    part, whole = op.operands[:2]
    place, rank = _Slice.of(op, build, whole), len(static_shape(whole))
    is_blank = whole.op and whole.op.name == "tensor.empty"

    def element(out: Term) -> Term:
        return place.overlay(part, _indices(out.build, rank), out.like(0) if is_blank else out)

    return generic_of(build, [], View(whole, tuple(range(rank))), element)


def pad(op: Op, build: Builder) -> Value:
    (source,), low, high = op.segments()
    place = _whole_of(build, source, op.mixed("static_low", low))
    if not place.sizes:
        return source
    shape = [build.total(each) for each in zip(place.offsets, place.sizes, op.mixed("static_high", high))]
    if not low + high:  # or else only a kernel may know them
        _check_result(op, build, shape)
    return _gather(op, build, shape, lambda _, indices: place.overlay(source, indices, inlined(op.body, *indices)))


def concat(op: Op, build: Builder) -> Value:
    along, shape, places = op.attributes["dim"], _shape(build, op.operands[0]), []
    shape[along] = 0
    for part in op.operands:
        places.append(_whole_of(build, part, [size if axis == along else 0 for axis, size in enumerate(shape)]))
        for axis, size in enumerate(places[-1].sizes):
            if axis == along:
                shape[axis] = build.add(shape[axis], size)
            else:
                _check(build, size, "eq", shape[axis], f"the parts differ in size along axis {axis}")

    def element(inner: Builder, indices: list[Term]) -> Term:
        result = Term(inner, inner.constant(0, element_of(op.result.type)))
        for part, place in zip(op.operands, places):
            result = place.overlay(part, indices, result)
        return result

    _check_result(op, build, shape)
    return _gather(op, build, shape, element)
