"""Estimates how far a kernel's results can move, by running it again with the results of some operations nudged.

This serves where there is no source to derive a bound from. Each nudge is several times what the operation may be off
by. Runs come in pairs of opposite sign: all one way, and then at random.
"""

from __future__ import annotations

from collections.abc import Callable, Collection, Iterator, Sequence
from dataclasses import replace
from math import prod, sqrt
from typing import Any

import numpy as np

from simgpu.engine.batch import Group
from simgpu.engine.launch import Launch
from simgpu.engine.observer import Action, Observer
from simgpu.fidelity import Inexact, Level
from simgpu.numerics.dtypes import FLOAT_NAMES, Array, bits_of
from simgpu.program.arithmetic import APPROXIMATIONS, ROUNDED
from simgpu.program.opcodes import Opcode
from simgpu.program.ssa import Step
from simgpu.program.steps import Atomic, Elementwise, Matrix, Pure, Reduce
from simgpu.runtime.executable import Executable, Settings
from simgpu.verify.compensation import Compensator, is_long_fold
from simgpu.verify.reference.intervals import format_of, widen

_ROUNDING_ULPS = 2  # four times one rounding
_APPROXIMATION_ULPS = 8  # in f32 and f64; narrower types hide all but the last rounding
_WAVE = 64  # lanes, at most
_HEADROOM = 16  # terms of the size of a result, which another order might add before they cancel
_MIX = np.uint64(0x9E3779B97F4A7C15)


class Nudger(Observer):
    """Nudges the operations in `inexact` and, with `everything`, all float arithmetic."""

    def __init__(self, inexact: Collection[Inexact], everything: bool, pattern: int, sign: int) -> None:
        self.levels = {(record.line, record.operation): record.level for record in sorted(inexact, reverse=True)}
        self.everything, self.pattern, self.sign = everything, pattern, sign
        self.reached: set[tuple[int, str]] = set()
        self.is_narrow = False  # some result of less than 32 bits was nudged

    def start(self, launch: Launch) -> None:
        self.threads = len(launch.workgroups) * launch.geometry.threads

    def before(self, step: Step) -> Action | None:
        """The error of adding n terms in another order grows with n^1.5 at most, so each takes its share of that."""
        if not isinstance(step, Atomic) or step.result.dtype not in FLOAT_NAMES or self._level(step) is None:
            return None
        self.reached.add((step.location.line, step.location.name))
        slot, ulps = step.values[0].slot, _ROUNDING_ULPS * sqrt(self.threads)

        def nudge(group: Group) -> None:
            group.values[slot] = self._nudged(group.values[slot], ulps, 0.0, step)

        return nudge

    def after(self, step: Step) -> Action | None:
        if not isinstance(step, Elementwise | Reduce | Matrix) or step.result.dtype not in FLOAT_NAMES:
            return None
        sums, level = not isinstance(step, Elementwise), self._level(step)
        if step.opcode in APPROXIMATIONS and (level or self.everything):  # another stage may approximate in another way
            level = Level.APPROXIMATE
        converts = not sums and step.result.dtype not in (operand.dtype for operand in step.operands)
        rounds = sums or step.opcode in ROUNDED
        if not (level is Level.APPROXIMATE or (level and not converts) or (self.everything and rounds)):
            return None
        self.reached.add((step.location.line, step.location.name))
        wide = step.result.dtype.itemsize >= 4
        ulps = _APPROXIMATION_ULPS if level is Level.APPROXIMATE and wide else _ROUNDING_ULPS
        slot, share = step.result.slot, _share_of_magnitude(step) if sums else 0.0

        def nudge(group: Group) -> None:
            error: Any = 0.0
            if self.pattern and is_long_fold(step):  # so many errors mostly cancel, as another order shows
                error = _ROUNDING_ULPS * np.abs(self._shuffled(step, group) - widen(group.values[slot]))
            elif sums:  # where terms cancel, the error is still that of their magnitudes
                magnitudes = [np.abs(each) if each.dtype in FLOAT_NAMES else each for each in group.operands(step)]
                error = share * widen(step.compute(*magnitudes))
            group.values[slot] = self._nudged(group.values[slot], ulps, error, step)

        return nudge

    def _shuffled(self, step: Pure, group: Group) -> Array:
        rank, random = 3 + len(step.result.shape), [self.pattern, self.sign + 1]

        def shuffled(terms: Array) -> Array:
            flat = terms.reshape(*terms.shape[:rank], -1)
            return flat[..., np.random.default_rng(random).permutation(flat.shape[-1])].reshape(terms.shape)

        return widen(step.compute(*map(shuffled, group.operands(step))))

    def _level(self, step: Step) -> Level | None:
        return self.levels.get((step.location.line, step.location.name))

    def _nudged(self, values: Array, ulps: float, error: Any, step: Step) -> Array:
        """The sign depends on the value alone, so lanes that agree go on agreeing."""
        format, wide = format_of(values.dtype), widen(values)
        self.is_narrow |= values.itemsize < 4
        spacing = np.maximum(np.ldexp(1.0, np.frexp(wide)[1] - format.precision), format.spacing) * (wide != 0)
        signs: Any = self.sign
        if self.pattern:
            hashed = (bits_of(values) + np.uint64(self.pattern * 0x51ED270B + step.location.line)) * _MIX
            signs = np.where((hashed ^ hashed >> np.uint64(32)) * _MIX >> np.uint64(63), self.sign, -self.sign)
        moved = np.clip(wide + signs * (ulps * spacing + error), -format.largest, format.largest)
        return np.where(np.isfinite(wide + error), moved.astype(values.dtype), values)


def _share_of_magnitude(step: Pure) -> float:
    """Roundings add up like a random walk."""
    unit = format_of(step.result.dtype).unit
    if isinstance(step, Matrix):
        return float(
            _ROUNDING_ULPS * (unit * sqrt(step.instruction.k) + 2.0**-step.instruction.arithmetic.fraction_bits)
        )
    terms = max(prod(operand.shape) for operand in step.operands) // prod(step.result.shape)
    return _ROUNDING_ULPS * unit * sqrt(terms * (_WAVE if isinstance(step, Reduce) and step.across_lanes else 1))


class RangeMarker(Observer):
    """Replaces with `mark` each result that may stay in range or not, by the order of operations and their types."""

    def __init__(self, mark: float) -> None:
        self.mark = mark

    def before(self, step: Step) -> Action | None:
        if not isinstance(step, Atomic) or step.result.dtype not in FLOAT_NAMES:
            return None

        def mark(group: Group) -> None:
            values = group.values[step.values[0].slot]
            group.values[step.values[0].slot] = self._marked(values, np.isfinite(values) & _is_huge(values))

        return mark

    def after(self, step: Step) -> Action | None:
        sums = isinstance(step, Reduce | Matrix)
        if not isinstance(step, Pure) or not (sums or step.opcode in ROUNDED) or step.result.dtype not in FLOAT_NAMES:
            return None

        def mark(group: Group) -> None:
            finite = [np.where(np.isfinite(each), each, np.ones_like(each)) for each in group.operands(step)]
            sizes = [np.abs(each) if sums and each.dtype in FLOAT_NAMES else each for each in finite]
            result = step.compute(*sizes)
            where = _is_huge(result)
            if step.opcode in (Opcode.FMUL, Opcode.FDIV):
                tiny = np.abs(widen(result)) < format_of(result.dtype).normal
                where = where | tiny & (finite[0] != 0) & (finite[1] != 0)
            group.values[step.result.slot] = self._marked(group.values[step.result.slot], where)

        return mark

    def _marked(self, values: Array, where: Array) -> Array:
        return np.where(where, np.array(self.mark).astype(values.dtype), values)


def _is_huge(values: Array) -> Array:
    return ~(np.abs(widen(values)) < format_of(values.dtype).largest / _HEADROOM)


class Reach:
    """How far each element of some results has been seen to move."""

    def __init__(
        self,
        executable: Executable,
        settings: Settings,
        fresh_arguments: Callable[[], Sequence[Any]],
        read: Callable[[Sequence[Any], list[Array]], list[Array]],
        results: Sequence[Array],
    ) -> None:
        """`read` picks the results out of a launch's arguments and returned values; `results` are those unnudged."""
        self.executable, self.fresh_arguments, self.read = executable, fresh_arguments, read
        self.settings = replace(settings, check=False, replayable=False, progress=None)
        with np.errstate(invalid="ignore"):
            self.results = [values.astype(np.float64) for values in results]
        self.distances = [np.zeros(values.shape) for values in results]
        self.likely = [np.zeros(values.shape) for values in results]  # the same, over the runs with random signs
        self.unstable = [np.zeros(values.shape, bool) for values in results]  # finite in some runs only
        self.reached: set[tuple[int, str]] = set()  # the operations that could be nudged
        self.is_narrow = False

    def explore(self, inexact: Collection[Inexact], *, everything: bool, pairs: int) -> Iterator[int]:
        """Yields the number of pairs so far, after each."""
        for pattern in range(pairs):
            for sign in (1, -1):
                nudger = Nudger(inexact, everything, pattern, sign)
                for at, moved in enumerate(self._run(nudger)):
                    with np.errstate(invalid="ignore"):
                        self.unstable[at] |= np.isfinite(moved) != np.isfinite(self.results[at])
                        for farthest in (self.distances[at], self.likely[at])[: 2 if pattern else 1]:
                            np.fmax(farthest, np.abs(moved - self.results[at]), out=farthest)
                self.reached |= nudger.reached
                self.is_narrow |= nudger.is_narrow
            yield pattern + 1

    def compensated(self) -> list[Array]:
        """The results if the sums that could be nudged were nearly exact."""
        return self._run(Compensator(self.reached))

    def near_range_ends(self) -> list[Array]:
        """Masks of the results that depend on arithmetic close to an end of its format's range."""
        runs = [self._run(RangeMarker(mark)) for mark in (np.nan, 1.0)] if self.reached else []
        return [
            np.any([(run[at] != result) & ~(np.isnan(run[at]) & np.isnan(result)) for run in runs], axis=0)
            | self.unstable[at]
            for at, result in enumerate(self.results)
        ]

    def _run(self, observer: Observer) -> list[Array]:
        arguments = self.fresh_arguments()
        outcome = self.executable.execute(arguments, replace(self.settings, observers=[observer]))
        with np.errstate(invalid="ignore"):
            moved = self.read(arguments, outcome.results)
            return [values.astype(np.float64).reshape(result.shape) for values, result in zip(moved, self.results)]
