"""Proves that waiting will never end although its state never recurs, because the waves count their tries.

Such a state *drifts*: in each period the lanes take the same steps, and every value grows by the same amount as in the
period before. That goes on for ever if drifting values are only added up, moved and compared, and if each comparison
moves away from its other outcome. Only a count that overflowed could then end the wait.
"""

from collections.abc import Collection, Iterator, Sequence
from typing import NamedTuple

import numpy as np

from simgpu.engine.batch import Group
from simgpu.engine.observer import Action, Observer
from simgpu.numerics.dtypes import Array
from simgpu.numerics.integers import signed
from simgpu.program.opcodes import Opcode
from simgpu.program.ssa import Step, Value
from simgpu.program.steps import Atomic, Move, Pure, Repack, Store
from simgpu.program.types import FloatType, width_of
from simgpu.program.values import THREAD_AXES

_LONGEST_PERIOD = 8  # rounds
_PERIODS = 3  # are compared, to see that two differences agree
_LEAST_WIDTH = 32  # a narrower count does come round
_SUMS = (Opcode.ADD, Opcode.SUB)
_LINEAR = (*_SUMS, Opcode.ZEXT, Opcode.SEXT, Opcode.TRUNC, Opcode.FREEZE)


class _Turn(NamedTuple):
    """One group's, at one step."""

    step: Step
    lanes: tuple[int, bytes]  # their batch's first workgroup, and their mask
    values: list[Array]  # of those lanes: the operands, and then any result


class Drift(Observer):
    """Watches the steps that can sway the end of a wait, for a few rounds."""

    def __init__(self, steps: Collection[Step]) -> None:
        self._steps = steps
        self._rounds: list[list[_Turn]] = [[]]

    @property
    def is_spent(self) -> bool:
        return len(self._rounds) > _PERIODS * _LONGEST_PERIOD

    def holds(self) -> bool:
        """Call it after each round."""
        length, rest = divmod(len(self._rounds), _PERIODS)
        rounds = iter(self._rounds)
        periods = [[turn for _ in range(length) for turn in next(rounds)] for _ in range(_PERIODS)]
        self._rounds.append([])
        if rest or not periods[0] or len(set(map(len, periods))) > 1:
            return False
        return all(_goes_on(*turns) for turns in zip(*periods))

    def before(self, step: Step) -> Action | None:
        return None if step.result else self._recorder(step, step.operands)

    def after(self, step: Step) -> Action | None:
        return self._recorder(step, (*step.operands, step.result)) if step.result else None

    def _recorder(self, step: Step, values: Sequence[Value]) -> Action | None:
        def record(group: Group) -> None:
            shape, arrays = group.batch.shape, (group.values[value.slot] for value in values)
            lanes = np.broadcast_to(group.mask, shape)
            own = [np.broadcast_to(each, shape + each.shape[THREAD_AXES:])[lanes] for each in arrays]
            self._rounds[-1].append(_Turn(step, (group.batch.workgroups.item(0), np.packbits(lanes).tobytes()), own))

        return record if step in self._steps else None


def _goes_on(first: _Turn, second: _Turn, third: _Turn) -> bool:
    """Whether a turn will be the same in every later period, but for its drift."""
    step = first.step
    if not first[:2] == second[:2] == third[:2]:
        return False
    values, rates = (*step.operands, *([step.result] if step.result else [])), []
    for value, *seen in zip(values, first.values, second.values, third.values):
        if (rate := _rate(value, *seen)) is None:
            return False
        rates.append(rate)
    drifting = {position for position, rate in enumerate(rates) if rate.any()}
    if not drifting or drifting <= set(_linear_in(step)):
        return True
    if not isinstance(step, Pure) or len(step.operands) != 2 or 2 in drifting:
        return False
    if step.opcode is Opcode.ICMP:
        gap = signed(third.values[0] - third.values[1], width_of(values[0].type))
        return bool((np.sign(gap) == np.sign(rates[0] - rates[1]))[rates[0] != rates[1]].all())
    # The remainder of a count comes round, and has done so if it is steady.
    if step.opcode is Opcode.AND and len(drifting) == 1:
        (count,) = drifting
        return bool((third.values[1 - count] < (rates[count] & -rates[count]))[rates[count] != 0].all())
    return step.opcode in (Opcode.UREM, Opcode.SREM) and drifting == {0}


def _rate(value: Value, first: Array, second: Array, third: Array) -> Array | None:
    """By how much it grows in a period. None unless that is steady, and it is far from overflowing."""
    if first.tobytes() == second.tobytes() == third.tobytes():
        return np.zeros(first.shape, np.int8)
    width = width_of(value.type)
    if isinstance(value.element, FloatType) or width < _LEAST_WIDTH or (second - first != third - second).any():
        return None
    rate, half = signed(third - second, width), 1 << width - 1
    passed = np.where(rate < 0, ~third, third) % half  # of the way to where it wraps, signed or unsigned
    return rate if (passed < half - half // 4)[rate != 0].all() else None


def _linear_in(step: Step) -> Iterator[int]:
    """The positions, among its operands and its result, at which a drift passes through the step unchanged in kind."""
    result = len(step.operands)
    if isinstance(step, Move):
        yield from (*range(step.moved), result)
    elif isinstance(step, Repack) or (isinstance(step, Pure) and step.opcode in _LINEAR):
        yield from range(result + 1)
    elif isinstance(step, Store):
        yield 0
    elif isinstance(step, Atomic):
        yield from [result] if step.opcode in (*_SUMS, Opcode.KEEP) else []
    elif not isinstance(step, Pure):
        yield result
