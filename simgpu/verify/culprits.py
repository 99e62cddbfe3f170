"""Finds the instruction at which wrong machine code parts from the stage before it.

Right code has values that its IR never had too, such as the steps of a division. But those lead to values that it did
have. So the search goes back from a wrong element, through unknown values only, to the one that lies farthest back.
That is a lead. If a small change to an instruction near it cures the workgroup, that instruction is named instead.
"""

from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from simgpu.errors import InputError
from simgpu.numerics.dtypes import FLOAT_NAMES, Array
from simgpu.program.geometry import Geometry
from simgpu.program.steps import MemoryStep, Move, Pure, Repack, Store
from simgpu.runtime.executable import Executable, Outcome, Settings
from simgpu.trace.journal import Journal
from simgpu.verify.changes import Changed
from simgpu.verify.executions import Execution, Executions, TooLong
from simgpu.verify.known_values import KnownValues
from simgpu.verify.losses import Losses
from simgpu.verify.repairs import Repair, Repairs

_SHOWN = 5  # instructions before the first, and as many after it
_TRIED = 24  # of the changes that bring something back
_MAX_STEPS = 1 << 19  # in all the runs with a change
_LEFT = 2**-10  # of the gap, after a cure
_LEFT_BY_OPPOSITE = 2**-4  # that of `<` is not `>`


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
    offset: int  # in bytes, like the size
    size: int
    array_in: Callable[[Sequence[Any]], Array]  # gives the whole result that it is part of, from the arguments


class Culprit(NamedTuple):
    line: int | None
    reason: str
    feeding: tuple[int, ...] = ()  # the lines of the instructions that gave its operands
    onward: tuple[int, ...] = ()  # and of those that take its result on


def find_culprit(right: Launcher, wrong: Launcher, element: Element, tolerance: float) -> Culprit | None:
    """None if no workgroup writes the element, or if that one does not run alone or is too long to record."""
    with suppress(InputError, TooLong), np.errstate(all="ignore"):
        workgroup = _writer(wrong, element)
        workgroup = _writer(right, element) if workgroup is None else workgroup
        if workgroup is None:
            return None
        before, after = Executions(), Executions()
        run = partial(wrong.run, only_workgroups=[workgroup], traced=True)
        expected, _ = right.run(only_workgroups=[workgroup], observers=[before])
        got, outcome = run(observers=[after])
        if not (before.all and after.all and before.shape == after.shape):
            return None
        search = _Search(before, after, _narrowed(element, expected, got), tolerance)
        gap = partial(_gap, element, expected)
        for site, change, score in search.repairs()[: _MAX_STEPS // len(after.all)]:
            with suppress(InputError, TooLong):
                changed, _ = run(observers=[Changed(change, len(after.all))])
                if gap(changed) < (_LEFT if score else _LEFT_BY_OPPOSITE) * gap(got):
                    reason = f"If it {change.words}, the workgroup's error is all but gone."
                    return Culprit(site.step.location.line, reason, _feeding(site))
        return search.culprit(partial(_who, outcome.launch.geometry, workgroup))
    return None


def _narrowed(element: Element, expected: Sequence[Any], got: Sequence[Any]) -> Element:
    """To its first wrong byte, since several stores may have a part in it."""
    ours, theirs = (each[element.argument].ravel().view(np.uint8)[element.offset :] for each in (got, expected))
    first = int((ours[: element.size] != theirs[: element.size]).argmax())
    return element._replace(offset=element.offset + first, size=1)


def _gap(element: Element, expected: Sequence[Any], got: Sequence[Any]) -> float:
    """On a logarithmic scale, so that no one huge element decides it."""
    ours, theirs = (np.arcsinh(np.nan_to_num(element.array_in(each).astype(np.float64))) for each in (got, expected))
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
    onward: tuple[Execution, ...] = ()  # of the next few instructions on the way
    distance: int = 0  # how many instructions there are on it

    def through(self, execution: Execution) -> "_Suspect":
        is_new = execution.step.location.line not in _lines((self.execution, *self.onward)) and _computes(execution)
        return self._replace(onward=(*self.onward, execution)[:_SHOWN]) if is_new else self


class _Search:
    def __init__(self, before: Executions, after: Executions, element: Element, tolerance: float) -> None:
        self._executions, self._element = after, element
        own, self._store = (each.writer_of(element.argument, element.offset) for each in (before, after))
        self._thread = _thread_of(store, element.offset) if (store := self._store or own) else 0
        self._known = KnownValues(before.all, tolerance, threads=int(own.active.sum()) if own else 1)
        self._losses = Losses(before.all, after.all, self._thread, tolerance)
        self._strays = {each: self._losses.strays(each) for each in after.all if each.is_shared_access}
        placed = (access for access, strays in self._strays.items() if access.active.any() and not strays)
        self._in_right_addresses = _reached((each for access in placed for each in access.address), lambda each: False)
        self._suspect = self._lead()

    def repairs(self) -> list[Repair]:
        """The likeliest first. Of equals, that is the earliest whose result does not look right."""
        repairs, suspect = Repairs(self._executions, self._losses), self._suspect
        leads = [suspect.execution, *suspect.onward] if suspect else [*filter(None, [self._store])]
        best = sorted(repairs.near(leads), key=lambda each: (-round(each.score, 1), each.site.id))[:_TRIED]
        best.sort(key=lambda each: (-round(each.score, 1), self._looks_right(each.site)))
        return best + [each for each in repairs.inversions() if all(map(self._has_value, _varying(each.site.operands)))]

    def culprit(self, who: Callable[[int], str]) -> Culprit:
        name, store, suspect = self._element.name, self._store, self._suspect
        if store is None:
            if suspect is None:
                return Culprit(None, f"No instruction writes {name}, so a mask or a branch has lost its store.")
            return self._described(suspect, who, f" No instruction writes {name}.")
        line = store.step.location.line
        if suspect is None:
            cause = "So a wrong register, mask or branch has brought it here."
            reason = f"It writes {name} with a value that the stage before had, but not there. {cause}"
            return Culprit(line, reason, _feeding(store))
        return self._described(suspect, who, f" That leads to {name}, which line {line} writes.")

    def _lead(self) -> _Suspect | None:
        if self._store is None:
            own = (each for each in self._strays if each.buffer and each.buffer.argument == self._element.argument)
            return next(filter(None, (self._misplaced(each) for each in own if isinstance(each.step, Store))), None)
        suspect = self._misplaced(self._store) or self._farthest([self._store])
        if suspect and suspect.execution.buffer and not suspect.is_address:  # what was stored is known, but this is not
            load = suspect.execution
            misplaced = next(filter(None, map(self._misplaced, (load, *load.writers))), None)
            return misplaced.through(load) if misplaced else suspect
        return suspect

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
        reason = f"In {who(thread)} it {deed}.{ending}"
        return Culprit(made.step.location.line, reason, _feeding(made), _lines(suspect.onward))

    def _has_value(self, execution: Execution) -> bool:
        return not isinstance(execution.step, Store) and self._known.has_value(execution, self._thread)

    def _looks_right(self, execution: Execution) -> bool:
        """No value shows that of a comparison, since a compiler may test the opposite."""
        return execution.values.dtype != bool and self._has_value(execution)

    def _misplaced(self, access: Execution) -> _Suspect | None:
        if not self._strays.get(access):
            return None
        return (self._farthest(access.address) or _Suspect(access)).through(access)._replace(is_address=True)

    def _farthest(self, ends: Sequence[Execution]) -> _Suspect | None:
        """What also goes into an address that is right is not to blame."""
        suspects: dict[Execution, _Suspect] = {}
        unknown = _reached(ends, lambda each: each in self._in_right_addresses or self._has_value(each))
        for each in sorted(unknown, key=lambda each: each.id):
            if sources := [source for source in (*each.operands, *each.writers) if source in suspects]:
                source = max(sources, key=lambda source: (suspects[source].distance, -source.id))
                distance = suspects[source].distance + (source.step.location is not each.step.location)
                suspects[each] = suspects[source].through(each)._replace(distance=distance)
            elif _computes(each) and not isinstance(each.step, Store):
                suspects[each] = _Suspect(each)
        return max((suspects[each] for each in ends if each in suspects), key=lambda each: each.distance, default=None)


def _thread_of(store: Execution, offset: int) -> int:
    assert store.offsets is not None
    within = offset - store.offsets
    return int((((within >= 0) & (within < store.size)).any(axis=1) & store.active).argmax())


def _lines(executions: Iterable[Execution]) -> tuple[int, ...]:
    return tuple(each.step.location.line for each in executions)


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
