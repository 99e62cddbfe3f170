"""What attributes promise of a value, whichever operation gives it. It is poison where one does not hold."""

import re
from collections.abc import Mapping
from dataclasses import dataclass
from functools import partial, reduce
from operator import or_

import numpy as np

from simgpu.fidelity import Level
from simgpu.frontends.mlir.pointer_assumptions import is_aligned, is_not_null, is_plain, require_bytes
from simgpu.ir.attributes import Attribute, Opaque
from simgpu.ir.core import Op
from simgpu.ir.mlir import fields
from simgpu.numerics.convert import widen
from simgpu.numerics.dtypes import Array
from simgpu.numerics.exponents import is_of_class
from simgpu.program.builder import Builder
from simgpu.program.conditions import Both, is_false, is_outside
from simgpu.program.poison import Undefined
from simgpu.program.ssa import Value
from simgpu.program.steps import Defined, Elementwise
from simgpu.program.types import FloatType, width_of
from simgpu.program.values import Datum, Pointer, values_in

PROMISES = frozenset({
    "range", "simgpu.range", "simgpu.nofpclass", "res_attrs", "fastmath", "fastmathFlags", "noundef", "llvm.noundef",
    "llvm.nonnull", "llvm.align", "dereferenceable", "llvm.dereferenceable", "llvm.dereferenceable_or_null",
})  # fmt: skip

# The bits of `llvm.is.fpclass` that each word of `nofpclass` stands for.
_CLASSES = {"snan": 1, "qnan": 2, "nan": 3, "all": 1023} | {
    sign + name: bits
    for place, name in enumerate(("inf", "norm", "sub", "zero"))
    for sign, bits in (("n", 4 << place), ("p", 512 >> place), ("", 4 << place | 512 >> place))
}


def ranges_of(attributes: Mapping[str, Attribute]) -> list[tuple[int, int]]:
    """Each has its start and not its end, and may wrap."""
    stated = attributes.get("range") or attributes.get("llvm.range") or attributes.get("simgpu.range")
    text = stated.body if isinstance(stated, Opaque) else stated
    if not isinstance(text, str):
        return []
    numbers = [int(number) for number in re.findall(r"(?<![\w-])-?\d{1,20}\b", text)]
    return list(zip(numbers[::2], numbers[1::2]))


@dataclass
class _LaneIds:
    are_short: bool = False  # one has been outside its stated range


def promised_by(build: Builder, op: Op, outcome: Datum) -> Datum:
    if op.name.startswith("rocdl.mbcnt.") and _counts_every_lane(op):
        return _of_lane_id(build, outcome, op.attributes)
    if op.name.startswith("rocdl.") and isinstance(outcome, Pointer):  # the launch's own packets
        return outcome
    if isinstance(outcome, list):
        return [promised(build, each, op.attributes) for each in outcome]
    return promised(build, outcome, op.attributes)


def promised_to(build: Builder, op: Op, operands: list[Datum]) -> list[Datum]:
    """The operands of a call, with what the call itself says of them. A pointer to the callee comes before them."""
    start = int(op.name == "llvm.call" and "callee" not in op.attributes)
    stated = dict(enumerate(op.attributes["arg_attrs"], start))
    return [promised(build, operand, stated.get(position, {})) for position, operand in enumerate(operands)]


def promised(build: Builder, datum: Datum, attributes: Mapping[str, Attribute]) -> Datum:
    """`attributes` are an operation's, or an argument's."""
    if not build.observed:
        return datum
    for own in attributes.get("res_attrs") or ():
        datum = promised(build, datum, own)
    if is_plain(datum):
        datum = _of_pointer(build, datum, attributes)
    elif isinstance(datum, Value) and isinstance(datum.element, FloatType):
        datum = _of_float(build, datum, attributes)
    elif isinstance(datum, Value):
        datum = _in_ranges(build, datum, ranges_of(attributes))
    if "llvm.noundef" in attributes or "noundef" in attributes:
        promise_defined(build, datum)
    return datum


def promise_defined(build: Builder, datum: Datum) -> None:
    if build.observed and (values := tuple(value for value in values_in(datum) if not value.invariant)):
        build.add(Defined(operands=values))


def doubt_last_lane(build: Builder, comparison: Value) -> None:
    """LLVM may fold a comparison that singles out the lane which a short range says does not exist."""
    lanes = comparison.constant
    if not build.state(_LaneIds).are_short or lanes is None or lanes.shape[2] == 1:
        return
    if (lanes[:, :, :-1] != lanes[:, :, -1:]).all(axis=2).any():
        build.inexact(Level.ASSUMED)


def _counts_every_lane(op: Op) -> bool:
    mask = op.operands[0].op
    return mask is not None and mask.attributes.get("value") == -1


def _of_lane_id(build: Builder, id: Value, attributes: Mapping[str, Attribute]) -> Value:
    """MLIR gives `mbcnt.lo` a range that is one short in wave64, from which LLVM infers the like for `mbcnt.hi`."""
    for own in (attributes, *(attributes.get("res_attrs") or ())):
        for start, end in ranges_of(own)[:1]:
            build.state(_LaneIds).are_short |= id.constant is not None and bool((id.constant == end).any())
            id = _in_ranges(build, id, [(start, end + 1)])
    return id


def _of_pointer(build: Builder, pointer: Pointer, attributes: Mapping[str, Attribute]) -> Pointer:
    def unless(holds: Value, reason: str) -> Pointer:
        if holds.integer:
            return pointer
        return pointer._replace(offset=build.promise(pointer.offset, Undefined(is_false(1), reason), holds))

    for name, or_null in ("llvm.dereferenceable", False), ("llvm.dereferenceable_or_null", True):
        if count := attributes.get(name):
            require_bytes(build, pointer, count, or_null=or_null)
    if isinstance(of_load := attributes.get("dereferenceable"), Opaque):
        stated = fields(of_load)
        require_bytes(build, pointer, stated["bytes"], or_null=bool(stated.get("mayBeNull")))
    if "llvm.nonnull" in attributes:
        pointer = unless(is_not_null(build, pointer), "it is null, despite `nonnull`")
    if alignment := attributes.get("llvm.align"):
        pointer = unless(is_aligned(build, pointer, alignment), f"its address breaks its `align {alignment}`")
    return pointer


def _in_ranges(build: Builder, value: Value, ranges: list[tuple[int, int]]) -> Value:
    if not ranges or value.dtype.kind not in "ub":
        return value
    listed = " or ".join(f"[{start}, {end})" for start, end in ranges)
    outside = reduce(Both, (is_outside(0, *each, width_of(value.type)) for each in ranges))
    return build.promise(value, Undefined(outside, f"it is outside its `range`, {listed}"))


def _of_float(build: Builder, value: Value, attributes: Mapping[str, Attribute]) -> Value:
    excluded = attributes.get("simgpu.nofpclass") or [str(int(attributes.get("llvm.nofpclass", 0)))]
    if mask := reduce(or_, (int(word) if word.isdecimal() else _CLASSES.get(word, 0) for word in excluded), 0):
        reason = f"it is of a class that `nofpclass({' '.join(excluded)})` rules out"
        value = build.promise(value, Undefined(partial(is_of_class, masks=np.array(mask)), reason))
    step, flags = value.step, attributes.get("fastmathFlags") or attributes.get("fastmath")
    is_checked = isinstance(step, Elementwise) and step.location is build.location and step.flags
    for word, test, what in (("nnan", np.isnan, "a NaN"), ("ninf", np.isinf, "infinite")):
        if not is_checked and isinstance(flags, Opaque) and not {word, "fast"}.isdisjoint(flags.words):
            value = build.promise(value, Undefined(partial(_is, test), f"the result is {what}, despite `{word}`"))
    return value


def _is(test: np.ufunc, values: Array) -> Array:
    return test(widen(values))
