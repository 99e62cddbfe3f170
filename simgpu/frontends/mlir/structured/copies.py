"""Recognises a copy of a view onto itself."""

from collections import defaultdict
from math import prod

from simgpu.frontends.mlir.translator import Translator
from simgpu.frontends.mlir.views import View
from simgpu.ir import core as ir
from simgpu.ir.core import Op
from simgpu.program.ssa import Value

_RESHAPES = ("memref.expand_shape", "memref.collapse_shape", "memref.cast")
_PURE = ("affine.apply", "affine.m", "arith.", "memref.subview", "memref.dim", *_RESHAPES)


def is_onto_itself(op: Op, build: Translator) -> bool:
    """Bufferization leaves copies of a view onto itself, for every thread to run. They touch no memory."""
    source, destination = op.operands
    return _place(build, source) == _place(build, destination) or _are_equal(build, source, destination)


def _place(build: Translator, value: ir.Value) -> tuple[object, ...]:
    """What a view is cut from, the terms of its offset there, and its sizes and strides, however it was cut."""
    view: View = build[value]
    terms: defaultdict[object, int] = defaultdict(int)
    while value.op and value.op.name in ("memref.subview", *_RESHAPES):
        cut, value = value.op, value.op.operands[0]
        starts = () if cut.name in _RESHAPES else build.each(cut.mixed("static_offsets", cut.segments()[1]))
        for factors in zip(starts, build[value].strides):
            unknown = tuple(each for each in factors if each.integer is None)
            terms[unknown] += prod(each.integer for each in factors if each.integer is not None)
    return value, {key: factor for key, factor in terms.items() if factor}, _layout(view)[1:]


def _layout(view: View) -> list[Value | int]:
    return [x if x.integer is None else x.integer for x in (view.offset, *view.sizes, *view.strides)]


def _are_equal(build: Translator, first: ir.Value, second: ir.Value) -> bool:
    """Whether the same operations make both."""
    pending, seen = [(first, second)], set()
    while pending:
        pair = one, other = tuple(_origin(build, value) for value in pending.pop())
        if one is other or pair in seen:
            continue
        seen.add(pair)
        if one.op is None or other.op is None or not one.op.name.startswith(_PURE) or one.op.regions:
            return False
        described = [(x.op.name, x.op.attributes, x.op.results.index(x), x.type, len(x.op.operands)) for x in pair]  # type: ignore[union-attr]
        if described[0] != described[1]:
            return False
        pending += zip(one.op.operands, other.op.operands)
    return True


def _origin(build: Translator, value: ir.Value) -> ir.Value:
    """Looks through subviews that take the whole."""
    while (
        (cut := value.op) and cut.name == "memref.subview" and _layout(build[value]) == _layout(build[cut.operands[0]])
    ):
        value = cut.operands[0]
    return value
