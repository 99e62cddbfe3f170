"""Seeded values for a kernel's inputs."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, replace
from itertools import combinations
from math import prod
from typing import NamedTuple

import numpy as np

from simgpu.ir.types import TensorType
from simgpu.numerics.dtypes import Array
from simgpu.program.types import FloatType, IndexType, IntegerType, Type, width_of
from simgpu.verify.reference import Slot, Source, Tolerance
from simgpu.verify.reference.intervals import dtype_of, format_of, round_to
from simgpu.verify.reference.storage import from_bytes, to_bytes

_POOL = 1 << 16  # values are picked from this many, which is far quicker than drawing and narrowing each
_WIDE_INTEGERS = 1000  # past 8 bits the whole range would overflow where real data does not: rare inputs try that


class Indices(NamedTuple):
    """An input that a gather or a scatter takes as it is."""

    extents: tuple[int, ...]  # of the axes that each of its rows indexes
    distinct: bool  # no row may repeat

    def draw(self, slot: Slot, random: np.random.Generator) -> Array:
        extents = [min(extent, 2 ** (width_of(slot.element) - 1)) for extent in self.extents]
        count = prod(slot.shape) // len(extents)
        places = random.choice(prod(extents), count, replace=not self.distinct or count > prod(extents))
        return np.stack(np.unravel_index(places, extents), -1).astype(dtype_of(slot.element)).reshape(slot.shape)


@dataclass(frozen=True)
class Recipe:
    """Floats are standard normal or, with a `limit`, whole numbers up to it, of which `density` are not 0."""

    limit: int | None = None
    density: float = 1.0
    positive: bool = False
    indices_below: int | None = None  # integers serve as indices
    distinct: bool = False  # they are indices that must not repeat
    indices: Mapping[Slot, Indices] = field(default_factory=dict)  # the inputs that are known to be indices

    def __str__(self) -> str:
        indices = "; indices that all differ" if self.distinct else f"; indices below {self.indices_below}"
        known = "".join(f"; indices in {slot}" for slot in self.indices)
        return self._values + indices * bool(self.distinct or self.indices_below) + known

    @property
    def _values(self) -> str:
        if self.limit is None:
            return f"{'magnitudes of ' * self.positive}standard normal floats, uniform integers"
        sparse = f", one in {round(1 / self.density)} not 0" * (self.density < 1)
        return f"{'positive ' * self.positive}whole numbers up to {self.limit}{sparse}"

    def draw(self, slot: Slot, random: np.random.Generator) -> Array:
        if slot in self.indices:
            return self.indices[slot].draw(slot, random)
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


def index_recipes(source: Source) -> Iterator[Recipe]:
    """Recipes whose integers may be valid indices for a source. The first is the most varied."""
    ops = list(source.function.walk())
    dynamic = min((size for slot in source.dynamic for size in slot.shape if size > 1), default=2)
    tables = [op.operands[0].type for op in ops if op.name == "tensor.extract"]
    loose = [size or dynamic for type in tables if isinstance(type, TensorType) for size in type.shape]
    known: dict[Slot, Indices] = {}
    is_indirect = any(op.name.endswith((".gather", ".scatter")) for op in (source.module or source.function).walk())
    for op, extents in source.check_sizes(Tolerance()).extents.items() if is_indirect else ():
        slot, distinct = source.slot_behind(op.operands[1]), op.attributes.get("unique_indices", "scatter" in op.name)
        if slot and not isinstance(slot.element, FloatType) and all(extents) and prod(slot.shape) % len(extents) == 0:
            if slot in known:
                extents, distinct = tuple(map(min, extents, known[slot].extents)), distinct or known[slot].distinct
            known[slot] = Indices(extents, distinct)
        else:
            loose += extents
    yield Recipe(indices_below=min((size for size in loose if size > 1), default=None), indices=known)
    # An index may be computed from an input, as a position plus a count is.
    below = min((size for size in (*loose, *(min(each.extents) for each in known.values())) if size > 1), default=0)
    yield from (Recipe(indices_below=below >> shift) for shift in range(not known, below.bit_length()))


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
