"""Values that ordinary inputs never reach: NaN, infinities, zeros, subnormals, limits and integers of every width."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from math import frexp, inf, nan, prod
from typing import Any

import numpy as np

from simgpu.ir.attributes import Dense, Float
from simgpu.ir.core import Op
from simgpu.numerics.dtypes import Array, bits_of
from simgpu.program.types import F16, F32, FloatType, IntegerType, Type, element_of, width_of
from simgpu.verify.inputs import Recipe
from simgpu.verify.reference import Slot
from simgpu.verify.reference.floats import literal
from simgpu.verify.reference.intervals import Format, dtype_of, format_of, round_to, widen, wrap
from simgpu.verify.reference.storage import bits_to_values

_CORE = 13  # values of each type that matter most. It is a prime, so that any two inputs can meet in every pair
_ELEMENTS = 1 << 15  # over all the sets of rare inputs, unless one set has more
_MOST_SETS = 32
_SPRINKLED = 13  # rare values that an input of a reduction should get, over all sets
_FEW = 8  # an input of so few elements probably reaches every result
_AT_RANDOM = 64  # values, at least, after those that are listed
_PERIOD = 1 << 17  # a longer input repeats
_EXHAUSTED = 8  # bits of a type whose every value is listed
_TAME = 8.0
_MOST_CONSTANTS = 32
# Halves to round, and where exp overflows and underflows in f16 and f32.
_LANDMARKS = (0.5, 1.5, 2.5, 3.5, 12.0, 20.0, 45.0, 88.0, 89.0, 104.0)
_INTEGER_BITS = (7, 8, 15, 16, 23, 24, 31, 32, 63)
_BF16 = Format(8, 2.0**-126, 2.0**128 - 2.0**120, inf, -0.0)  # spelled out, since ml_dtypes is slow to import
_BLIND_TO_QUIET_NANS = ("maxnum", "minnum", "pow", "clamp", "fmax", "fmin", "med3")


@dataclass
class RareValues:
    """Makes sets of inputs for a function. `terms` is the length of its longest reduction."""

    function: Op
    slots: Sequence[Slot]
    ordinary: Recipe
    random: np.random.Generator
    terms: int = 1
    integers: bool = True  # they are data, not indices

    def __post_init__(self) -> None:
        ops = list(self.function.walk())
        elements = {element_of(value.type) for op in ops for value in op.results} | {F16, F32}
        self.formats = [format_of(dtype_of(each)) for each in sorted(elements, key=str) if isinstance(each, FloatType)]
        self.formats.append(_BF16)
        self.constants = list(_constants(ops))[:_MOST_CONSTANTS]
        # What these make of a signalling NaN is open.
        self.signalling = self.terms == 1 and not any(word in op.name for op in ops for word in _BLIND_TO_QUIET_NANS)
        data = [slot for slot in self.slots if prod(slot.shape) and slot not in self.ordinary.indices]
        self.open = [slot for slot in data if self._takes_rare_values(slot.element)]

    def _takes_rare_values(self, element: Type) -> bool:
        return isinstance(element, FloatType) or (self.integers and isinstance(element, IntegerType))

    def sets(self) -> Iterator[dict[Slot, Array]]:
        """One NaN in a small input may hide all else, so such inputs get their rare values in sets of their own."""
        largest = max((prod(slot.shape) for slot in self.open), default=0)
        small = [slot for slot in self.open if prod(slot.shape) < min(2 * max(self.terms, _FEW), largest)]
        large = [slot for slot in self.open if slot not in small]
        if not large:
            return
        budget = min(max(_ELEMENTS // largest, 1), _MOST_SETS)
        sets = list(self._dense(large, budget) if self.terms == 1 else self._sprinkled(large, budget, _SPRINKLED))
        if small:
            sets += self._sprinkled(small, budget - 1, _CORE, at_least=_FEW // 2)
        for rare in sets:
            yield {slot: rare[slot] if slot in rare else self.ordinary.draw(slot, self.random) for slot in self.slots}

    def tamed(self, inputs: dict[Slot, Array]) -> dict[Slot, Array]:
        """With ordinary values in place of the floats that are large or not finite."""
        with np.errstate(invalid="ignore"):
            wild = {
                slot: ~(np.abs(widen(values)) <= _TAME) & (values.dtype.kind != "i") for slot, values in inputs.items()
            }
        return {slot: np.where(wild[slot], self.ordinary.draw(slot, self.random), inputs[slot]) for slot in inputs}

    def identities(self, folds: Iterable[str]) -> Iterator[dict[Slot, Array]]:
        """A maximum shows what it starts from only if no term is larger. `folds` are the operations that reduce."""
        ends = {"max": 0, "min": 1, "and": 2, "or": 3, "maxui": 3, "minui": 2}
        names = (name.removeprefix("arith.") for name in folds)
        for end in sorted({ends.get(name, ends.get(name[:3], 3)) for name in names}) if self.open else ():
            inputs = {slot: self.ordinary.draw(slot, self.random) for slot in self.slots}
            for slot in self.open:
                inputs[slot] = np.full(slot.shape, _ends(slot.element)[end])
            yield inputs

    def _dense(self, slots: Sequence[Slot], budget: int) -> Iterator[dict[Slot, Array]]:
        listed = [self._listed(slot.element, number) for number, slot in enumerate(slots)]
        largest = max(prod(slot.shape) for slot in slots)
        count = min(-(-(max(map(len, listed)) + _AT_RANDOM) // largest), budget)
        streams = [self._filled(values, slot, count * prod(slot.shape)) for values, slot in zip(listed, slots)]
        for at in range(count):
            yield {slot: stream.reshape(count, *slot.shape)[at, ...] for slot, stream in zip(slots, streams)}

    def _sprinkled(
        self, slots: Sequence[Slot], budget: int, wanted: int, at_least: int = 1
    ) -> Iterator[dict[Slot, Array]]:
        """So few that most reductions meet one rare value, or none."""
        sizes = [(prod(slot.shape), prod(slot.shape) // (2 * max(self.terms, _FEW))) for slot in slots]
        each = [min(max(min(most, wanted), most // 4, at_least), size) for size, most in sizes]
        count = min(-(-wanted // (max(each) if at_least == 1 else min(each))), budget)
        streams = []
        for number, (slot, length) in enumerate(zip(slots, each)):
            listed = np.concatenate([np.roll(self._core(slot.element), -3 * number), self._edges(slot.element)])
            streams.append(self._filled(listed, slot, count * length).reshape(count, length))
        for at in range(count):
            inputs = {slot: np.array(self._background(slot)) for slot in slots}
            for values, stream in zip(inputs.values(), streams):
                values.reshape(-1)[self.random.choice(values.size, stream.shape[1], replace=False)] = stream[at]
            yield inputs

    def _background(self, slot: Slot) -> Array:
        """Values that spoil no sum."""
        element, size = slot.element, prod(slot.shape)
        if isinstance(element, IntegerType):
            return self._filled(self._any(element, _AT_RANDOM), slot, size).reshape(slot.shape)
        return self.ordinary.draw(slot, self.random)

    def _listed(self, element: Type, number: int) -> Array:
        """For the input with this `number`, those that matter most first."""
        core, edges = np.roll(self._core(element), -3 * number), self._edges(element)
        beside = [_beside(edges, element, step) for step in (1, -1) if width_of(element) > _EXHAUSTED]
        first = _distinct(np.concatenate([core, edges]))
        if len(self.open) == 1 or len(first) < _CORE:
            return np.concatenate([first, *beside])
        rows, columns = np.divmod(np.arange(_CORE**2), _CORE)
        pairs = core[(columns + (number - 1) * rows) % _CORE if number else rows]
        # The pairs start at one place in every input, so that they meet.
        start = 2**_EXHAUSTED if any(width_of(slot.element) == _EXHAUSTED for slot in self.open) else _CORE
        return np.concatenate([np.resize(first, start), pairs, first[start:], *beside])

    def _filled(self, listed: Array, slot: Slot, length: int) -> Array:
        """`listed`, then every value of a 16-bit type if there is room, then any."""
        element, room = slot.element, max(min(length, _PERIOD) - len(listed), 0)
        whole = [self._every(element)] if width_of(element) == 16 and room >= 2**16 else []
        rest = np.where(self.random.random(room) < 1 / 8, self.random.choice(listed, room), self._any(element, room))
        values = np.concatenate([listed, *whole, rest])[: min(length, _PERIOD)]
        return np.resize(values if self.signalling else _quiet(values), length)

    def _core(self, element: Type) -> Array:
        if isinstance(element, FloatType):
            format = format_of(dtype_of(element))
            top, tiny = format.largest, format.spacing
            return _floats([nan, inf, -0.0, -inf, top, tiny, 0.0, -top, -tiny, format.normal, 1, -1, 2.5], element)
        top, root = 2 ** (width_of(element) - 1), 2 ** (width_of(element) // 2)
        return _integers([-top, top - 1, -1, 0, 1, 1 - top, top - 2, 2, -2, root, root - 1, -root, 7], element)

    def _edges(self, element: Type) -> Array:
        """The function's own constants, and the limits and ties of every type that a value may pass through."""
        if (width := width_of(element)) <= _EXHAUSTED:
            return self._every(element)
        if not isinstance(element, FloatType):
            numbers: list[Any] = [int(each) for each in self.constants if np.isfinite(each)] + [3, 15, 31, 63]
            numbers += [2**bits for bits in range(3, width)]
            # Halfway between two floats.
            numbers += [
                2**bits + 2 ** (bits - kept)
                for bits in (11, 24, 30, 53, 62)
                for kept in (8, 11, 24, 53)
                if kept <= bits < width
            ]
            return self.random.permutation(_distinct(_integers([*numbers, *(-each for each in numbers)], element)))
        numbers = [*self.constants, *_LANDMARKS, *(2.0**bits for bits in _INTEGER_BITS)]
        for format in self.formats:
            unit, least = format.unit, format.spacing
            numbers += [
                format.largest,
                format.largest + unit * 2.0 ** (frexp(format.largest)[1] - 1),
                format.largest * 2,
            ]
            numbers += [format.normal, least, least / 2, least * 1.5, 1 + unit, 1 + 3 * unit]
        bits = bits_of(_floats([*numbers, *(-each for each in numbers)], element))
        infinity, sign = bits_of(_floats([inf, -0.0], element))
        nans = np.array([infinity + 1, sign - 1, sign | (sign - 1)])  # dropping or rounding low bits makes them numbers
        return np.concatenate([nans, self.random.permutation(_distinct(bits))]).view(dtype_of(element))

    def _every(self, element: Type) -> Array:
        bits = self.random.permutation(2 ** width_of(element)).astype(f"u{dtype_of(element).itemsize}")
        return bits_to_values(bits, element)

    def _any(self, element: Type, length: int) -> Array:
        """Half have any bits at all. The others are of moderate size, or integers of any length."""
        width, dtype, random = width_of(element), dtype_of(element), self.random
        bits = random.integers(2**width, size=length, dtype=f"u{dtype.itemsize}")
        values = bits_to_values(bits, element)
        if width <= _EXHAUSTED:
            return values
        if isinstance(element, FloatType):
            others = _floats(np.ldexp(random.standard_normal(length), random.integers(-12, 13, length)), element)
        else:
            others = values >> random.integers(width, size=length, dtype=dtype)
        return np.where(random.random(length) < 0.5, values, others)


def _constants(ops: Iterable[Op]) -> Iterator[Any]:
    """The scalars and splats that values may be compared with."""
    for op in ops:
        value, element = op.attributes.get("value"), op.results and element_of(op.results[0].type)
        is_single = isinstance(value, Float | int) or (isinstance(value, Dense) and len(value.elements) == 1)
        if (
            op.name.endswith(".constant")
            and is_single
            and isinstance(element, FloatType | IntegerType)
            and width_of(element) <= 64
        ):
            yield widen(literal(value, element).low).item()


def _floats(numbers: Any, element: Type) -> Array:
    with np.errstate(all="ignore"):
        return round_to(np.asarray(numbers, np.float64), dtype_of(element)).astype(dtype_of(element))


def _integers(numbers: Iterable[int], element: Type) -> Array:
    bits = np.array([number % 2**64 for number in numbers], np.uint64)
    return wrap(bits.view(np.int64), width_of(element)).astype(dtype_of(element))


def _ends(element: Type) -> Array:
    """The least value, the greatest, all ones, and zero."""
    if not isinstance(element, FloatType):
        return _integers([-(top := 2 ** (width_of(element) - 1)), top - 1, -1, 0], element)
    format = format_of(dtype_of(element))
    end = inf if format.overflow == inf else format.largest
    return _floats([-end, end, -1, 0], element)


def _beside(values: Array, element: Type, step: int) -> Array:
    bits = bits_of(values)
    return bits_to_values((bits + 1 if step > 0 else bits - 1) & (2 ** width_of(element) - 1), element)


def _quiet(values: Array) -> Array:
    if values.dtype.kind == "i":
        return values
    with np.errstate(invalid="ignore"):
        return np.where(np.isnan(values), np.array(nan).astype(values.dtype), values)


def _distinct(values: Array) -> Array:
    """In their order, told apart by their bits."""
    return np.array(list(dict.fromkeys(bits_of(values).tolist())), bits_of(values).dtype).view(values.dtype)
