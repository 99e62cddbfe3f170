"""Seeded values for a kernel's inputs."""

from dataclasses import dataclass, replace
from itertools import combinations
from math import prod

import numpy as np

from simgpu.numerics.dtypes import Array
from simgpu.program.types import FloatType, IndexType, IntegerType, Type, width_of
from simgpu.verify.reference import Slot, Source
from simgpu.verify.reference.intervals import dtype_of, format_of, round_to
from simgpu.verify.reference.storage import from_bytes, to_bytes

_POOL = 1 << 16  # values are picked from this many, which is far quicker than drawing and narrowing each
_WIDE_INTEGERS = 1000  # past 8 bits the whole range would overflow where real data does not: rare inputs try that


@dataclass(frozen=True)
class Recipe:
    """Floats are standard normal or, with a `limit`, whole numbers up to it, of which `density` are not 0."""

    limit: int | None = None
    density: float = 1.0
    positive: bool = False
    indices_below: int | None = None  # integers serve as indices
    distinct: bool = False  # they are indices that must not repeat

    def __str__(self) -> str:
        indices = "; indices that all differ" if self.distinct else f"; indices below {self.indices_below}"
        return self._values + indices * bool(self.distinct or self.indices_below)

    @property
    def _values(self) -> str:
        if self.limit is None:
            return f"{'magnitudes of ' * self.positive}standard normal floats, uniform integers"
        sparse = f", one in {round(1 / self.density)} not 0" * (self.density < 1)
        return f"{'positive ' * self.positive}whole numbers up to {self.limit}{sparse}"

    def draw(self, slot: Slot, random: np.random.Generator) -> Array:
        if self.distinct and isinstance(slot.element, IntegerType | IndexType) and slot.element.width > 8:
            return random.permutation(prod(slot.shape)).astype(dtype_of(slot.element)).reshape(slot.shape)
        pool = self._floats(slot, random) if isinstance(slot.element, FloatType) else self._integers(slot, random)
        picks = random.integers(_POOL, size=prod(slot.shape), dtype=np.uint16)
        return pool.astype(dtype_of(slot.element))[picks].reshape(slot.shape)

    def _floats(self, slot: Slot, random: np.random.Generator) -> Array:
        dtype = dtype_of(slot.element)
        if str(slot.element) == "f8E8M0FNU":
            return 2.0 ** random.integers(*((-4, 5) if self.limit is None else (-1, 2)), _POOL)
        if self.limit is None:
            values = random.standard_normal(_POOL) * (2 if width_of(slot.element) < 8 else 1)
        else:
            values = self._whole(min(self.limit, int(format_of(dtype).largest)), random).astype(np.float64)
        return round_to(np.abs(values) if self.positive else values, dtype)

    def _integers(self, slot: Slot, random: np.random.Generator) -> Array:
        width = width_of(slot.element)
        if self.indices_below and width > 8:
            return random.integers(self.indices_below, size=_POOL)
        half = 2 ** (width - 1) if width <= 8 else _WIDE_INTEGERS
        if self.limit is None or self.limit >= half:
            return random.integers(0 if self.positive and width > 8 else -half, half, _POOL)
        values = self._whole(self.limit, random)
        return np.abs(values) if self.positive else values

    def _whole(self, limit: int, random: np.random.Generator) -> Array:
        """A 0 would hide whatever it multiplies, so there are none unless sums need them to stay small."""
        values = random.integers(1, limit + 1, _POOL) * random.choice((-1, 1), _POOL)
        return np.asarray(values * (random.random(_POOL) < self.density))


def meant_slots(source: Source) -> dict[Slot, Slot]:
    """Each input, by a slot of the type that its bits are taken as."""
    return {_meant(slot, source.meaning_of(slot)): slot for slot in source.inputs}


def _meant(slot: Slot, element: Type) -> Slot:
    if element == slot.element:
        return slot
    return replace(slot, element=element, shape=(-(-8 * slot.size // width_of(element)),))


def as_stored(drawn: dict[Slot, Array], slots: dict[Slot, Slot]) -> dict[Slot, Array]:
    """Values for the keys of `slots`, as the inputs that they stand for. Views of the same bytes agree."""
    inputs = {
        slot: drawn[meant]
        if meant == slot
        else from_bytes(to_bytes(drawn[meant], meant.element), slot.shape, slot.element)
        for meant, slot in slots.items()
    }
    for first, second in combinations(inputs, 2):
        start, end = max(first.offset, second.offset), min(first.offset + first.size, second.offset + second.size)
        if first.argument == second.argument and start < end:
            known, octets = (to_bytes(inputs[slot], slot.element).copy() for slot in (first, second))
            octets[start - second.offset : end - second.offset] = known[start - first.offset : end - first.offset]
            inputs[second] = from_bytes(octets, second.shape, second.element)
    return inputs


# From the one that shows most to the one whose sums are smallest.
WHOLE_NUMBERS = (Recipe(31), Recipe(7), Recipe(3), Recipe(2), *(Recipe(2, 2.0**-power) for power in range(1, 8)))
