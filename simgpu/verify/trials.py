"""Inputs to try a kernel on, with what the source says that it may give."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import cache, cached_property
from itertools import chain, islice
from math import prod
from typing import Any

import numpy as np

from simgpu.errors import Finding, InputError
from simgpu.numerics.dtypes import Array
from simgpu.program.types import FloatType, IntegerType, element_of
from simgpu.verify.inputs import WHOLE_NUMBERS, Recipe, as_stored, index_recipes, meant_slots
from simgpu.verify.rare import RareValues
from simgpu.verify.reference import Interval, Slot, Source, Tolerance
from simgpu.verify.reference.evaluator import Seen
from simgpu.verify.reference.intervals import dtype_of, widen
from simgpu.verify.reference.shapes import StrayIndex
from simgpu.verify.reference.storage import from_bytes, to_bytes

_MILD = Recipe(3)  # for exp and its kind, which larger numbers would saturate
_MOSTLY, _ENOUGH = 0.99, 0.25  # of the results are finite
RARE = "NaN, infinities, zeros, subnormals, limits, wide integers"


@dataclass(frozen=True)
class Trial:
    kind: str  # "exact", "small" (whole numbers, but the results round), "random", "rare" or "given"
    description: str
    inputs: dict[Slot, Array]
    expected: dict[Slot, Interval]
    constants: Sequence[Any] = ()  # arguments that follow the buffers
    seen: Seen = field(default_factory=Seen)  # as the source was evaluated
    tolerance: Tolerance = Tolerance()  # noqa: RUF009
    within: Callable[[Tolerance], dict[Slot, Interval]] | None = None  # what is expected under a wider tolerance
    checked: bool = False  # it runs under the checks, which otherwise only the first trial does

    def __str__(self) -> str:
        return f"{self.kind} inputs ({self.description})"

    def open(self, slot: Slot) -> Array:
        """A mask of the results that may be anything."""
        return self.expected[slot].is_anything(slot.element)

    @cached_property
    def unchecked(self) -> int:
        return sum(int(self.open(slot).sum()) for slot in self.expected)

    def excuses(self, finding: Finding) -> bool:
        """Whether the source is as much to blame for it as any pass."""
        if self.kind == "rare" and self.seen.undefined:
            return True
        return finding.kind in ("poison", "uninitialized") and (self.seen.undefined or self.unchecked > 0)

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


def trial_of(source: Source, kind: str, description: str, inputs: dict[Slot, Array], tolerance: Tolerance) -> Trial:
    expected, seen = source.evaluate(inputs, tolerance)
    within = cache(lambda wider: source.evaluate(inputs, wider).results)
    return Trial(kind, description, inputs, expected, source.constants, seen, tolerance, within)


def all_trials(source: Source, tolerance: Tolerance, seed: int) -> list[Trial]:
    ordinary, recipe = _ordinary_trials(source, tolerance, seed)
    return [*ordinary, *_rare_trials(source, ordinary, recipe, seed)]


def seeded_trials(source: Source, tolerance: Tolerance, seed: int = 0) -> list[Trial]:
    """Whole numbers whose sums are exact in any order, then random values."""
    return _ordinary_trials(source, tolerance, seed)[0]


def _ordinary_trials(source: Source, tolerance: Tolerance, seed: int) -> tuple[list[Trial], Recipe]:
    """With the recipe of the random one."""
    slots = meant_slots(source)

    def attempt(kind: str, recipe: Recipe) -> Trial:
        random = np.random.default_rng([seed, kind == "exact"])
        inputs = as_stored({slot: recipe.draw(slot, random) for slot in slots}, slots)
        return trial_of(source, kind, str(recipe), inputs, tolerance)

    *wider, last = index_recipes(source)
    for plain in wider:
        with suppress(StrayIndex):
            return _trials_like(plain, attempt, tolerance)
    return _trials_like(last, attempt, tolerance)


def _trials_like(
    plain: Recipe, attempt: Callable[[str, Recipe], Trial], tolerance: Tolerance
) -> tuple[list[Trial], Recipe]:
    random = attempt("random", plain)
    if _informative(random) < _MOSTLY:  # a logarithm or a root of the inputs, say
        other = attempt("random", replace(plain, positive=True))
        if _informative(other) > _informative(random):
            random, plain = other, replace(plain, positive=True)
    positive = plain.positive or bool(tolerance.target and tolerance.cores(*[np.dtype(np.float16)] * 2).signs_matter)

    best = None
    for whole in WHOLE_NUMBERS[WHOLE_NUMBERS.index(_MILD) if random.seen.approximates else 0 :]:
        recipe = replace(plain, limit=whole.limit, density=whole.density, positive=positive)
        trial = attempt("exact", recipe)
        if trial.seen.undefined and not positive:  # a shift, say
            trial = attempt("exact", replace(recipe, positive=True))
        if (
            not trial.seen.reorders
            and not trial.seen.undefined
            and _informative(trial) >= min(_informative(random), _MOSTLY)
        ):
            return [replace(trial, kind="small") if trial.seen.approximates else trial, random], plain
        best = trial if best is None or whole == _MILD else best
    return [replace(best, kind="small"), random] if best else [random], plain


def _rare_trials(source: Source, ordinary: Sequence[Trial], recipe: Recipe, seed: int) -> Iterator[Trial]:
    """They ignore the source's fast-math flags at first, so that a stage that needs those is reported."""
    seen, slots = ordinary[-1].seen, meant_slots(source)
    tolerance = replace(ordinary[-1].tolerance, signed_zeros=True, own_flags=False)
    # A scalar that is cast to an index may be a size.
    sizes = any(slot.scalar for slot in slots) and any("index_cast" in op.name for op in source.function.body.ops)
    integers = not recipe.indices_below and not sizes
    rare = RareValues(source.function, list(slots), recipe, np.random.default_rng([seed, 2]), seen.terms, integers)
    shares: list[float] = []

    def mild() -> Iterator[dict[Slot, Array]]:
        """In attention or a whole model, one NaN or one huge value reaches every result."""
        if seen.terms > 1 and max(shares, default=1) < _ENOUGH:
            yield from map(rare.tamed, islice(rare.sets(), 1))

    for drawn in chain(rare.sets(), mild(), rare.identities(seen.folds)):
        try:
            trial = trial_of(source, "rare", RARE, as_stored(drawn, slots), tolerance)
            trial = _defined(source, trial, ordinary[0].inputs)
        except InputError:  # the source does not take them: they make an index that leaves its tensor, say
            continue
        shares.append(_informative(trial))
        yield replace(trial, checked=seen.terms == 1 and not trial.seen.undefined and _may_be_poison(source))


def _may_be_poison(source: Source) -> bool:
    """Only integers can become poison that no value shows."""
    values = (value for op in source.function.walk() if op.name.startswith("arith.") for value in op.results)
    return any(isinstance(element_of(value.type), IntegerType) for value in values)


def _defined(source: Source, trial: Trial, ordinary: dict[Slot, Array]) -> Trial:
    """Where an elementwise source gives poison, ordinary values come back, so that a pass's own poison can show."""
    for slot in reversed(trial.inputs):
        masks = [trial.open(result) for result in trial.expected if result.shape == slot.shape]
        shares_bytes = sum(other.argument == slot.argument for other in trial.inputs) > 1
        if trial.seen.undefined and (mask := np.any(masks, axis=0)).any() and not shares_bytes:
            inputs = trial.inputs | {slot: np.where(mask, ordinary[slot], trial.inputs[slot])}
            trial = trial_of(source, trial.kind, trial.description, inputs, trial.tolerance)
    return trial


def given_trial(source: Source, tolerance: Tolerance, arguments: Sequence[Any], description: str = "--arg") -> Trial:
    inputs = {}
    for slot in source.inputs:
        value = arguments[slot.argument]
        if not slot.scalar and (value is None or value.nbytes < slot.offset + slot.size):
            raise InputError(f"arg{slot.argument} must hold at least {slot.offset + slot.size} bytes")
        inputs[slot] = np.array(value).astype(dtype_of(slot.element)) if slot.scalar else contents(slot, value)
    return trial_of(source, "given", description, inputs, tolerance)


def _informative(trial: Trial) -> float:
    """The share of results that are finite."""
    intervals = [interval for interval in trial.expected.values() if not interval.is_integer]
    finite = sum(
        int((np.isfinite(widen(interval.low)) & np.isfinite(widen(interval.high))).sum()) for interval in intervals
    )
    return finite / total if (total := sum(interval.low.size for interval in intervals)) else 1.0
