"""What attributes promise of a value, whichever operation gives it. It is poison where one does not hold."""

import re
from collections.abc import Mapping
from functools import partial, reduce
from operator import or_

import numpy as np

from simgpu.ir.attributes import Attribute, Opaque
from simgpu.ir.core import Op
from simgpu.numerics.convert import widen
from simgpu.numerics.dtypes import Array
from simgpu.numerics.exponents import is_of_class
from simgpu.program.builder import Builder
from simgpu.program.poison import Undefined
from simgpu.program.ssa import Value
from simgpu.program.steps import Elementwise
from simgpu.program.types import FloatType, width_of
from simgpu.program.values import Datum

PROMISES = frozenset({"range", "simgpu.range", "simgpu.nofpclass", "res_attrs", "fastmath", "fastmathFlags"})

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


def promised_by(build: Builder, op: Op, outcome: Datum) -> Datum:
    """Compilers' lane ids have ranges that are one short, on both halves of `mbcnt`, and yet they work."""
    if op.name.startswith("rocdl.mbcnt."):
        return outcome
    if isinstance(outcome, list):
        return [promised(build, each, op.attributes) for each in outcome]
    return promised(build, outcome, op.attributes)


def promised(build: Builder, value: Datum, attributes: Mapping[str, Attribute]) -> Datum:
    """`attributes` are an operation's, or an argument's."""
    if not build.observed or not isinstance(value, Value):
        return value
    for own in attributes.get("res_attrs") or ():
        value = promised(build, value, own)
    if isinstance(value.element, FloatType):
        return _of_float(build, value, attributes)
    if (ranges := ranges_of(attributes)) and value.dtype.kind in "ub":
        listed = " or ".join(f"[{start}, {end})" for start, end in ranges)
        outside = partial(_outside, ranges, width_of(value.type))
        return build.promise(value, Undefined(outside, f"it is outside its `range`, {listed}"))
    return value


def _outside(ranges: list[tuple[int, int]], width: int, values: Array) -> Array:
    wide, ones = values.astype(np.uint64), (1 << width) - 1
    return np.all([wide - np.uint64(start & ones) & ones >= end - start & ones for start, end in ranges], axis=0)


def _of_float(build: Builder, value: Value, attributes: Mapping[str, Attribute]) -> Value:
    excluded = attributes.get("simgpu.nofpclass") or ()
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
