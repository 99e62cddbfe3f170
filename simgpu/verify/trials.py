"""Inputs to try a kernel on, with what the source says that it may give."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from math import prod
from typing import Any

import numpy as np

from simgpu.errors import Finding, InputError
from simgpu.ir.types import TensorType
from simgpu.numerics.dtypes import Array
from simgpu.program.types import FloatType
from simgpu.verify.inputs import WHOLE_NUMBERS, Recipe
from simgpu.verify.reference import Interval, Outcome, Slot, Source, Tolerance
from simgpu.verify.reference.intervals import dtype_of, widen
from simgpu.verify.reference.source import open_size
from simgpu.verify.reference.storage import from_bytes, to_bytes

_MILD = Recipe(3)  # for exp and its kind, which larger numbers would saturate
_MOSTLY = 0.99


@dataclass(frozen=True)
class Trial:
    kind: str  # "exact", "small" (whole numbers, but the results round), "random" or "given"
    description: str
    inputs: dict[Slot, Array]
    expected: dict[Slot, Interval]
    constants: Sequence[Any] = ()  # arguments that follow the buffers
    undefined: bool = False  # the source itself computes poison on them

    def __str__(self) -> str:
        return f"{self.kind} inputs ({self.description})"

    @cached_property
    def unchecked(self) -> int:
        """How many results may be anything."""
        pairs = [(interval, Interval.anything(slot.element)) for slot, interval in self.expected.items()]
        return sum(int(((interval.low == any.low) & (interval.high == any.high)).sum()) for interval, any in pairs)

    def excuses(self, finding: Finding) -> bool:
        """Whether the source is as much to blame for it as any pass."""
        return finding.kind in ("poison", "uninitialized") and (self.undefined or self.unchecked > 0)

    @cached_property
    def buffers(self) -> dict[int, Array]:
        """By argument: its bytes before the launch. What is yet to be written holds a mark."""
        slots = [slot for slot in (*self.expected, *self.inputs) if not slot.scalar]
        buffers = {}
        for argument in dict.fromkeys(slot.argument for slot in slots):
            own = [slot for slot in slots if slot.argument == argument]
            if len(own) == 1 and own[0] in self.inputs and not own[0].offset:
                buffers[argument] = to_bytes(self.inputs[own[0]], own[0].element)
                continue
            octets = buffers[argument] = np.zeros(max(slot.offset + slot.size for slot in own), np.uint8)
            for slot in own:
                given = to_bytes(self.inputs[slot], slot.element) if slot in self.inputs else _mark(slot)
                octets[slot.offset : slot.offset + slot.size] = given
        return buffers

    def arguments(self, count: int) -> list[Any]:
        """Fresh ones for a kernel that takes `count`. A buffer that the source does not use is null."""
        arguments: list[Any] = [None] * (count - len(self.constants))
        for argument, octets in self.buffers.items():
            arguments[argument] = octets.copy()
        for slot in (*self.inputs, *self.expected):
            if slot.scalar:
                arguments[slot.argument] = self.inputs[slot]
                continue
            whole, width = arguments[slot.argument], dtype_of(slot.element).itemsize
            if whole.nbytes == slot.size == width * prod(slot.shape) > 0:  # so that a finding names elements, not bytes
                arguments[slot.argument] = whole.reshape(-1).view(f"u{width}").reshape(slot.shape)
        return [*arguments, *self.constants]


def contents(slot: Slot, buffer: Array) -> Array:
    return from_bytes(
        buffer.reshape(-1).view(np.uint8)[slot.offset : slot.offset + slot.size], slot.shape, slot.element
    )


def _mark(slot: Slot) -> int:
    """A byte that makes a NaN of most floats, and an unlikely integer."""
    return 0xFF if isinstance(slot.element, FloatType) else 0x5A


def seeded_trials(source: Source, tolerance: Tolerance, seed: int = 0) -> list[Trial]:
    """Whole numbers whose sums are exact in any order, then random values."""
    indices_below = _least_extent(source)

    def attempt(kind: str, recipe: Recipe) -> tuple[Trial, Outcome]:
        random = np.random.default_rng([seed, kind == "exact"])
        recipe = replace(recipe, indices_below=indices_below)
        inputs = {slot: recipe.draw_as(source.meaning_of(slot), slot, random) for slot in source.inputs}
        outcome = source.evaluate(inputs, tolerance)
        return Trial(kind, str(recipe), inputs, outcome.results, source.constants, outcome.undefined), outcome

    random, outcome = attempt("random", Recipe())
    positive = False
    if _informative(random) < _MOSTLY:  # a logarithm or a root of the inputs, say
        other, _ = attempt("random", Recipe(positive=True))
        if positive := _informative(other) > _informative(random):
            random = other
    positive |= bool(tolerance.target and tolerance.cores(*[np.dtype(np.float16)] * 2).signs_matter)

    best = None
    for recipe in WHOLE_NUMBERS[WHOLE_NUMBERS.index(_MILD) if outcome.approximates else 0 :]:
        trial, outcome = attempt("exact", replace(recipe, positive=positive))
        if trial.undefined and not positive:  # a shift, say
            trial, outcome = attempt("exact", replace(recipe, positive=True))
        if not outcome.reorders and not trial.undefined and _informative(trial) >= min(_informative(random), _MOSTLY):
            return [replace(trial, kind="small") if outcome.approximates else trial, random]
        best = trial if best is None or recipe == _MILD else best
    return [replace(best, kind="small"), random] if best else [random]


def given_trial(source: Source, tolerance: Tolerance, arguments: Sequence[Any], description: str = "--arg") -> Trial:
    inputs = {}
    for slot in source.inputs:
        value = arguments[slot.argument]
        if not slot.scalar and (value is None or value.nbytes < slot.offset + slot.size):
            raise InputError(f"arg{slot.argument} must hold at least {slot.offset + slot.size} bytes")
        inputs[slot] = np.array(value).astype(dtype_of(slot.element)) if slot.scalar else contents(slot, value)
    outcome = source.evaluate(inputs, tolerance)
    return Trial("given", description, inputs, outcome.results, source.constants, outcome.undefined)


def _informative(trial: Trial) -> float:
    """The share of results that are finite."""
    intervals = [interval for interval in trial.expected.values() if not interval.is_integer]
    finite = sum(
        int((np.isfinite(widen(interval.low)) & np.isfinite(widen(interval.high))).sum()) for interval in intervals
    )
    return finite / total if (total := sum(interval.low.size for interval in intervals)) else 1.0


def _least_extent(source: Source) -> int | None:
    """Of the tensors that are gathered from: integer inputs below it are valid indices."""
    extents = [
        size or open_size(2)
        for op in source.function.walk()
        if op.name == "tensor.extract" and isinstance(type := op.operands[0].type, TensorType)
        for size in type.shape
    ]
    return min((size for size in extents if size > 1), default=None)
