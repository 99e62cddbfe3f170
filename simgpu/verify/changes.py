"""Small changes to one step of an instruction, and runs with one of them in place."""

import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from functools import partial
from math import prod
from typing import NamedTuple

import numpy as np

from simgpu.engine.batch import Group
from simgpu.engine.launch import Launch
from simgpu.engine.observer import Action, Observer
from simgpu.errors import InputError
from simgpu.numerics.dtypes import Array, bits_of
from simgpu.program.arithmetic import function_of
from simgpu.program.graphs import reverse_postorder
from simgpu.program.opcodes import Compute, Opcode
from simgpu.program.program import Program
from simgpu.program.ssa import Step, Terminator, Value
from simgpu.program.steps import Elementwise, Executed, MemoryStep, Pure
from simgpu.program.types import INDEX
from simgpu.program.values import DWORD, THREAD_AXES
from simgpu.verify.executions import TooLong, Written

_ON_INTEGERS = "ADD SUB MUL AND OR XOR SHL LSHR ASHR UMIN UMAX SMIN SMAX"
_ON_FLOATS = "FADD FSUB FMUL FMINNUM FMAXNUM"
_FAMILIES = [[Opcode[name] for name in family.split()] for family in (_ON_INTEGERS, _ON_FLOATS)]
_POWERS = [sign << power for power in range(24) for sign in (1, -1)]


class Change(NamedTuple):
    """It gives a step another result, or an access another offset."""

    step: Pure | MemoryStep
    words: str  # that follow "If it"
    compute: Compute  # of the step's operands, or of the offset; and last, of what `reads` holds
    reads: Written | None = None

    def result(self, operands: Sequence[Array], latest: Array | None = None) -> Array:
        if self.reads is None:
            return self.compute(*operands)
        return self.compute(*operands, self.reads.contents if latest is None else latest)


def inversion(step: Step) -> Change | None:
    """Of a comparison that the instruction is there to make."""
    if isinstance(step, Elementwise) and step.opcode in (Opcode.ICMP, Opcode.FCMP) and "_cmp" in step.location.name:
        return Change(step, "gives the opposite", lambda *operands: ~step.compute(*operands))
    return None


def changes_to(step: Pure | MemoryStep, registers: Sequence[Written]) -> Iterator[Change]:
    """Another opcode, another order of operands, or another number or register for one of them."""
    if isinstance(step, MemoryStep):
        for distance in _POWERS:
            yield Change(
                step, f"adds {_spelled(distance)} to its address", partial(np.add, np.uint64(distance % 2**64))
            )
        yield from _other_registers(step, lambda offset: offset, 0, step.pointer.offset, registers)
        return
    yield from filter(None, [inversion(step)])
    for position, operand in enumerate(step.operands):
        if not operand.literal:
            yield from _other_registers(step, step.compute, position, operand, registers)
        elif operand.constant is not None and operand.constant.size == 1 and operand.dtype != bool:
            yield from _other_numbers(step, position, bits_of(operand.constant))
    if isinstance(step, Elementwise):
        for opcode in next((family for family in _FAMILIES if step.opcode in family), ()):
            with suppress(InputError):
                compute = function_of(opcode, step.operands, step.result.type, mode=step.mode)
                yield Change(step, f"does `{opcode.name.lower()}` in place of `{step.opcode.name.lower()}`", compute)
    if len(step.operands) > 1 and step.operands[0].type == step.operands[1].type:
        yield Change(step, "takes its operands the other way round", lambda a, b, *rest: step.compute(b, a, *rest))


def _other_numbers(step: Pure, position: int, bits: Array) -> Iterator[Change]:
    """Every shift, and what is a power of two away."""
    own, span = int(bits.item()), 256**bits.itemsize
    for number in dict.fromkeys((*range(32), own * 2, own // 2, own * 2 + 1, *(own + each for each in _POWERS))):
        stand_in = np.full_like(bits, number % span).view(step.operands[position].dtype)
        words = f"takes {_spelled(number % span)} in place of {_spelled(own)}"
        yield Change(step, words, partial(_replacing, step.compute, position, stand_in))


def _spelled(number: int) -> str:
    return f"{number:#x}" if abs(number) > 64 else str(number)


def _replacing(compute: Compute, position: int, stand_in: Array, *operands: Array) -> Array:
    return compute(*operands[:position], stand_in, *operands[position + 1 :])


def _other_registers(
    step: Pure | MemoryStep, compute: Compute, position: int, operand: Value, registers: Sequence[Written]
) -> Iterator[Change]:
    """An offset of 64 bits is one register, widened."""
    dtype = np.dtype(np.uint32) if operand.type == INDEX else operand.dtype
    size = dtype.itemsize * prod(operand.shape)

    def reading(start: int, *arrays: Array) -> Array:
        *operands, contents = arrays
        threads = contents.shape[:THREAD_AXES]
        octets = np.ascontiguousarray(contents).reshape(*threads, -1).view(np.uint8)[..., start : start + size]
        stand_in = octets.view(dtype).reshape(threads + operand.shape).astype(operand.dtype)
        if operand.dtype == bool:  # as a mask of active lanes must be
            stand_in = np.broadcast_arrays(stand_in, operands[position])[0]
        return _replacing(compute, position, stand_in, *operands)

    for each in registers:
        if (each.value.dtype == bool) == (dtype.kind == "b"):
            for start in range(0, each.contents[0, 0, 0].nbytes - size + 1, max(size, DWORD)):
                words = f"reads {_part(each, start, size)} in place of one of its operands"
                yield Change(step, words, partial(reading, start), each)


def _part(registers: Written, start: int, size: int) -> str:
    found = re.fullmatch(r"(\w+)\[(\d+):\d+\]", registers.name)
    if not found or registers.value.dtype == bool:
        return registers.name
    first = int(found[2]) + start // DWORD
    return f"{found[1]}{first}" if size <= DWORD else f"{found[1]}[{first}:{first + size // DWORD - 1}]"


class Changed(Observer):
    """Makes the change wherever its step runs. That may make a loop endless, so blocks are counted."""

    def __init__(self, change: Change, most_blocks: int) -> None:
        self._change, self._left = change, most_blocks
        self._latest: Array | None = None  # what the register holds that the change reads

    def start(self, launch: Launch) -> None:
        """Most of an address is worked out before the kernel starts."""
        values = launch.values = list(launch.values)
        changed: set[Value] = set()
        for step in launch.program.analysis(_folded_steps):
            if step is self._change.step or not changed.isdisjoint(step.operands):
                operands = [values[operand.slot] for operand in step.operands]
                values[step.result.slot] = step.compute(*operands) if changed else self._change.result(operands)
                changed.add(step.result)

    def before(self, step: Step) -> Action | None:
        if step is self._change.step and isinstance(step, MemoryStep):
            return partial(self._move, step.pointer.offset.slot)
        return self._count if isinstance(step, Terminator) else None

    def after(self, step: Step) -> Action | None:
        changed, _, _, reads = self._change
        if step is changed:
            return partial(self._compute, changed) if isinstance(changed, Pure) else partial(self._move_back, changed)
        if reads and isinstance(step, Executed) and reads.value in step.data:
            return partial(self._follow, reads.value.slot)
        return None

    def _compute(self, step: Pure, group: Group) -> None:
        operands = [group.values[operand.slot] for operand in step.operands]
        group.values[step.result.slot] = self._change.result(operands, self._latest)

    def _move(self, slot: int, group: Group) -> None:
        self._offset = group.values[slot]
        group.values[slot] = self._change.result([self._offset], self._latest)

    def _move_back(self, step: MemoryStep, group: Group) -> None:
        group.values[step.pointer.offset.slot] = self._offset

    def _follow(self, slot: int, group: Group) -> None:
        self._latest = group.values[slot]

    def _count(self, group: Group) -> None:
        self._left -= 1
        if self._left < 0:
            raise TooLong


def _folded_steps(program: Program) -> list[Pure]:
    """Each after those that give its operands."""

    def behind(value: Value) -> Sequence[Value]:
        return value.step.operands if isinstance(value.step, Pure) else ()

    used = [value for step in program.steps for value in step.uses]
    used += (value for block in program.blocks for edge in block.end.edges for value in edge.sources)
    order = reversed(reverse_postorder((value for value in used if value.invariant), behind))
    return [value.step for value in order if isinstance(value.step, Pure)]
