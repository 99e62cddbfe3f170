"""Finds the instruction at which wrong machine code parts from the stage before it.

Right code has values that its IR never had too, such as the steps of a division. But those lead to values that it did
have. So the search goes back from a wrong element, through unknown values only, to the one that lies farthest back.
The same search in the IR finds the first value that was lost, and an instruction with the same operands is preferred.
"""

from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import cached_property, partial
from typing import Any, NamedTuple

import numpy as np

from simgpu.errors import InputError
from simgpu.numerics.dtypes import FLOAT_NAMES, Array
from simgpu.program.buffers import Space
from simgpu.program.geometry import Geometry
from simgpu.program.steps import MemoryStep, Move, Pure, Repack, Store
from simgpu.runtime.executable import Executable, Outcome, Settings
from simgpu.trace.journal import Journal
from simgpu.verify.executions import Execution, Executions, TooLong
from simgpu.verify.known_values import KnownValues
from simgpu.verify.switching import Switch, comparisons

_SHOWN = 5  # instructions before the first, and as many after it
_CURED = 1 / 16  # of the gap. The opposite of `<` is not `>`, so some may be left
_OPPOSITE = "If it is made to give the opposite, most of the error goes. So it, or what takes its result, is inverted."


class Launcher(NamedTuple):
    """A stage, ready to run on the inputs at hand."""

    executable: Executable
    settings: Settings
    fresh_arguments: Callable[[], Sequence[Any]]

    def run(self, **changes: Any) -> tuple[Sequence[Any], Outcome]:
        arguments, settings = self.fresh_arguments(), replace(self.settings, check=False, progress=None, **changes)
        return arguments, self.executable.execute(arguments, settings)


class Element(NamedTuple):
    name: str
    argument: int
    offset: int  # in bytes
    array_in: Callable[[Sequence[Any]], Array]  # gives the whole result that it is part of, from the arguments


class Culprit(NamedTuple):
    line: int | None
    reason: str
    feeding: tuple[int, ...] = ()  # the lines of the instructions that gave its operands
    onward: tuple[int, ...] = ()  # and of those that take its result on


def find_culprit(right: Launcher, wrong: Launcher, element: Element, tolerance: float) -> Culprit | None:
    """None if no workgroup writes the element, or if that one does not run alone or is too long to record."""
    with suppress(InputError, TooLong):
        workgroup = _writer(wrong, element)
        workgroup = _writer(right, element) if workgroup is None else workgroup
        if workgroup is not None:
            before, after = Executions(), Executions()
            expected, _ = right.run(only_workgroups=[workgroup], observers=[before])
            got, outcome = wrong.run(only_workgroups=[workgroup], observers=[after])
            if before.all and after.all and len(before.all[0].active) == len(after.all[0].active):
                store = before.writer_of(element.argument, element.offset)
                known = partial(KnownValues, tolerance=tolerance, threads=int(store.active.sum()) if store else 1)
                lost = _Search(before, known(after.all), element).first_unknown()
                clues = known(lost.operands) if lost and lost.operands else None
                search, gap = _Search(after, known(before.all), element, clues), partial(_gap, element, expected)
                for comparison in filter(search.has_operands, comparisons(after)):
                    switch = Switch(comparison.step.location, len(after.all))
                    with suppress(InputError, TooLong):
                        if gap(wrong.run(only_workgroups=[workgroup], observers=[switch])[0]) < _CURED * gap(got):
                            return Culprit(comparison.step.location.line, _OPPOSITE, _feeding(comparison))
                return search.culprit(partial(_who, outcome.launch.geometry, workgroup))
    return None


def _gap(element: Element, expected: Sequence[Any], got: Sequence[Any]) -> float:
    """On a logarithmic scale, so that no one huge element decides it."""
    with np.errstate(all="ignore"):
        ours, theirs = (
            np.arcsinh(np.nan_to_num(element.array_in(each).astype(np.float64))) for each in (got, expected)
        )
    return float(np.abs(ours - theirs).sum())


def _who(geometry: Geometry, workgroup: int, thread: int) -> str:
    return f"{geometry.workgroup_name(workgroup)}, wave {thread // geometry.wave}, lane {thread % geometry.wave}"


def _writer(stage: Launcher, element: Element) -> int | None:
    journal = Journal()
    arguments, _ = stage.run(observers=[journal])
    return journal.writer_of(arguments[element.argument].ctypes.data + element.offset)


class _Suspect(NamedTuple):
    execution: Execution
    is_address: bool = False
    onward: tuple[int, ...] = ()  # the lines of the next few instructions on the way
    distance: int = 0  # how many instructions there are on it
    takes_clue: bool = False

    @property
    def rank(self) -> tuple[bool, int]:
        return self.takes_clue, self.distance

    def through(self, execution: Execution) -> "_Suspect":
        line, lines = execution.step.location.line, (self.execution.step.location.line, *self.onward)
        is_new = len(self.onward) < _SHOWN and line not in lines and _computes(execution)
        return self._replace(onward=self.onward + (line,) * is_new)


class _Search:
    def __init__(
        self, executions: Executions, known: KnownValues, element: Element, clues: KnownValues | None = None
    ) -> None:
        """`clues` are what the other stage makes its first unknown value from."""
        self._executions, self._known, self._element, self._clues = executions, known, element, clues
        self._store = executions.writer_of(element.argument, element.offset)
        self._thread = 0
        if self._store and self._store.offsets is not None:
            within = element.offset - self._store.offsets
            writes = ((within >= 0) & (within < self._store.size)).any(axis=1)
            self._thread = int((writes & self._store.active).argmax())

    def first_unknown(self) -> Execution | None:
        suspect = self._farthest([self._store], self._has_value) if self._store else None
        return suspect and suspect.execution

    def has_operands(self, execution: Execution) -> bool:
        """Whether the stage before had all that it takes, constants apart."""
        return all(map(self._has_value, _varying(execution.operands)))

    def culprit(self, who: Callable[[int], str]) -> Culprit:
        name, store = self._element.name, self._store
        if store is None:
            own = (each for each in self._accesses if each.buffer and each.buffer.argument == self._element.argument)
            stray = next(filter(None, (self._misplaced(each) for each in own if isinstance(each.step, Store))), None)
            if stray is None:
                return Culprit(None, f"No instruction writes {name}, so a mask or a branch has lost its store.")
            return self._described(stray, who, f" No instruction writes {name}.")
        line, suspect = store.step.location.line, self._misplaced(store) or self._farthest([store], self._has_value)
        if suspect is None:
            cause = "So a wrong register, mask or branch has brought it here."
            return Culprit(
                line,
                f"It writes {name} with a value that the stage before had, but not there. {cause}",
                _feeding(store),
            )
        if suspect.execution.buffer and not suspect.is_address:  # what was stored is known, and what is loaded is not
            load = suspect.execution
            misplaced = next(filter(None, map(self._misplaced, (load, *load.writers))), None)
            suspect = misplaced.through(load) if misplaced else suspect
        return self._described(suspect, who, f" That leads to {name}, which line {line} writes.")

    def _described(self, suspect: _Suspect, who: Callable[[int], str], ending: str) -> Culprit:
        made = suspect.execution
        thread = made.thread_like(self._thread)
        if made.buffer and made.offsets is not None and isinstance(made.step, MemoryStep):
            deed = f"{made.step.verb} {made.buffer.element_at(int(made.offsets[thread, 0]))}"
            if suspect.is_address:
                deed += ". No access of the stage before has these addresses"
            else:
                deed += ", and gets values that the stage before never had in those lanes"
        else:
            what = "a part of an address" if suspect.is_address else "a result"
            deed = f"gives {_shown(made.values[thread])}: {what} that the stage before never had in those lanes"
        return Culprit(made.step.location.line, f"In {who(thread)} it {deed}.{ending}", _feeding(made), suspect.onward)

    def _has_value(self, execution: Execution) -> bool:
        return not isinstance(execution.step, Store) and self._known.has_value(execution, self._thread)

    def _takes_clue(self, execution: Execution) -> bool:
        varying = _varying(execution.operands)
        return self._clues is not None and any(self._clues.has_value(each, self._thread) for each in varying)

    @cached_property
    def _accesses(self) -> dict[Execution, bool]:
        """Whether the stage before has the addresses of each. Spills and tables have no counterpart there."""
        return {
            each: self._known.has_address(each, self._thread)
            for each in self._executions.all
            if each.buffer
            and each.active.any()
            and (each.buffer.argument is not None or each.buffer.space is Space.LDS)
        }

    @cached_property
    def _in_right_addresses(self) -> set[Execution]:
        ends = [source for access, is_right in self._accesses.items() if is_right for source in access.address]
        return _reached(ends, lambda each: False)

    def _misplaced(self, access: Execution) -> _Suspect | None:
        """What also goes into an address that is right is not to blame for a wrong one."""
        if self._accesses.get(access, True):
            return None
        found = self._farthest(access.address, lambda each: each in self._in_right_addresses or self._has_value(each))
        return (found or _Suspect(access)).through(access)._replace(is_address=True)

    def _farthest(self, ends: Sequence[Execution], is_known: Callable[[Execution], bool]) -> _Suspect | None:
        suspects: dict[Execution, _Suspect] = {}
        for each in sorted(_reached(ends, is_known), key=lambda each: each.id):
            if sources := [source for source in (*each.operands, *each.writers) if source in suspects]:
                source = max(sources, key=lambda source: (suspects[source].rank, -source.id))
                distance = suspects[source].distance + (source.step.location is not each.step.location)
                suspects[each] = suspects[source].through(each)._replace(distance=distance)
            elif _computes(each) and not isinstance(each.step, Store):
                suspects[each] = _Suspect(each, takes_clue=self._takes_clue(each))
        return max((suspects[each] for each in ends if each in suspects), key=lambda each: each.rank, default=None)


def _reached(ends: Iterable[Execution], stops: Callable[[Execution], bool]) -> set[Execution]:
    seen, reached, pending = set(), set(), list(ends)
    while pending:
        if (each := pending.pop()) not in seen:
            seen.add(each)
            if not stops(each):
                reached.add(each)
                pending += (*each.operands, *each.writers)
    return reached


def _varying(executions: Iterable[Execution]) -> list[Execution]:
    return [each for each in executions if (each.values != each.values[0]).any()]


def _feeding(execution: Execution) -> tuple[int, ...]:
    def is_another(each: Execution) -> bool:
        return _computes(each) and each.step.location is not execution.step.location

    sources = [*execution.operands, *execution.address, *execution.writers]
    sources += (source for each in _reached(sources, is_another) for source in (*each.operands, *each.writers))
    return tuple(sorted({each.step.location.line for each in sources if is_another(each)})[-_SHOWN:])


def _computes(execution: Execution) -> bool:
    """Or else it only puts registers or masks together."""
    step = execution.step
    if not isinstance(step, Pure):
        return execution.buffer is not None
    if isinstance(step, Repack) or all(operand.dtype == bool for operand in step.operands):
        return False
    return not isinstance(step, Move) or step.moved < len(step.operands)


def _shown(values: Array) -> str:
    texts = [f"{float(each):.9g}" if values.dtype in FLOAT_NAMES else f"{int(each):#x}" for each in values[:4]]
    return ", ".join(texts) + ", ..." * (len(values) > 4)
