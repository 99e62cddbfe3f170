"""Proposes changes that might mend wrong machine code.

To run the workgroup with every change would take minutes. So all the changes to a step are carried together through
the next few steps that were recorded, as if each were a workgroup. They score by how much they bring back of what
was lost.
"""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from heapq import heappop, heappush
from itertools import chain, zip_longest
from typing import NamedTuple

import numpy as np

from simgpu.numerics.dtypes import Array
from simgpu.program.graphs import breadth_first
from simgpu.program.ssa import Step
from simgpu.program.steps import Matrix, MemoryStep, OffsetAt, Pure, Repack
from simgpu.program.values import THREAD_AXES
from simgpu.verify.changes import Change, changes_to, inversion
from simgpu.verify.executions import Execution, Executions
from simgpu.verify.losses import Losses

_SITES = 128  # steps that are changed
_CARRIED = 32  # executions that a change is carried through
_MOST_ELEMENTS = 1 << 22  # in one of those, for all the changes together
_KEPT = 2  # changes to each step
_LEAST_SCORE = 0.05


class Repair(NamedTuple):
    site: Execution  # the first of the step that is changed
    change: Change
    score: float = 0.0  # about how many values it brings back in all threads


class Repairs:
    def __init__(self, executions: Executions, losses: Losses) -> None:
        self._executions, self._losses = executions, losses
        self._users: dict[Execution, list[Execution]] = defaultdict(list)
        self._first: dict[Step, Execution] = {}
        for each in executions.all:
            self._first.setdefault(each.step, each)
            for source in (*each.operands, *each.address):
                self._users[source].append(each)

    def near(self, leads: Sequence[Execution]) -> Iterator[Repair]:
        """Of the steps that lie nearest before the leads, and before the accesses that may have lost their bytes."""
        accesses = [each for each in self._first.values() if each.is_shared_access and self._losses.may_have_lost(each)]
        accesses.sort(key=lambda each: not self._losses.strays(each))
        before_leads = breadth_first(leads, lambda each: (*each.operands, *each.address, *each.writers))
        before_accesses = (breadth_first([access], lambda each: each.address or each.operands) for access in accesses)
        in_turn = filter(None, chain(*zip_longest(before_leads, dict.fromkeys(chain(*before_accesses)))))
        for step in list(dict.fromkeys(each.step for each in in_turn if self._can_change(each)))[:_SITES]:
            yield from self._best(self._first[step])

    def inversions(self) -> list[Repair]:
        """Of every comparison. What a mask or a branch would bring back, only a run can tell."""
        return [Repair(site, change) for step, site in self._first.items() if (change := inversion(step))]

    def _can_change(self, execution: Execution) -> bool:
        """A number that an instruction makes for its own use, such as a shift's amount, is changed where it is used."""
        step = execution.step
        if not isinstance(step, Pure):
            return execution.is_shared_access
        is_own = step.result.literal and all(user.step.location is step.location for user in self._users[execution])
        return not (is_own or isinstance(step, Matrix | Repack))

    def _best(self, site: Execution) -> list[Repair]:
        assert isinstance(site.step, Pure | MemoryStep)
        registers = {each.name: each for each in self._executions.written if each.time < site.id}
        operands = [each.contents for each in site.taken[: 1 if site.buffer else None]]
        distinct: dict[bytes, tuple[Change, Array]] = {}
        for change in changes_to(site.step, list(registers.values())):
            result = change.result(operands)
            distinct.setdefault(result.tobytes(), (change, result))
        if not distinct:
            return []
        changes, results = zip(*distinct.values())
        stacked = np.empty((len(results), *np.broadcast_shapes(*{each.shape for each in results})[1:]), result.dtype)
        for at, each in enumerate(results):
            stacked[at] = each[0]
        scores = np.zeros(len(changes))
        for is_lost in self._carried(site, stacked):
            scores += (is_lost.mean(axis=1) ** 2).mean(axis=1)  # one thread may find what it has lost by chance
        best = np.argsort(-scores, kind="stable")[:_KEPT]
        return [Repair(site, changes[at], float(scores[at])) for at in best if scores[at] >= _LEAST_SCORE]

    def _carried(self, site: Execution, results: Array) -> Iterator[Array]:
        """For each value or address that follows from those results: which of them were lost."""
        changed: dict[Execution | None, Array] = {}
        pending, seen = [site.id], {site}
        while pending and len(changed) < _CARRIED:
            each = self._executions.all[heappop(pending) - 1]
            step, operands = each.step, [changed.get(source, contents) for contents, source in each.taken]
            if each.is_shared_access and (each is site or any(source in changed for source in each.address)):
                offset, *others = map(self._sampled, (results if each is site else operands[0], *operands[1:]))
                yield self._losses.addresses_among(each, sum(others, offset))
            if each.buffer or not each.taken or len(results) * each.values.size > _MOST_ELEMENTS:
                continue
            if isinstance(step, OffsetAt):
                offsets = each.values.reshape(self._executions.shape + step.result.shape)
                changed[each] = offsets + operands[0] - each.taken[0].contents
            elif isinstance(step, Pure) and not isinstance(step, Matrix):  # which would take too long
                changed[each] = results if each is site else step.compute(*operands)
                if changed[each].dtype != bool:
                    yield self._losses.data_among(self._sampled(changed[each]))
            for user in set(self._users[each]) - seen if each in changed else ():
                seen.add(user)
                heappush(pending, user.id)

    def _sampled(self, values: Array) -> Array:
        wave, lane = np.divmod(self._losses.threads, self._executions.shape[2])
        _, waves, lanes = values.shape[:THREAD_AXES]
        return values[:, wave % waves, lane % lanes].reshape(len(values), len(wave), -1)
