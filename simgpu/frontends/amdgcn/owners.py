"""Finds, before the kernel runs, which buffer an address belongs to, so that no lane has to look it up.

It follows the high word of each pointer. Adding to a pointer, or masking it for a buffer descriptor, leaves that word
the pointer's; a remainder or an alignment is made of the low one. What it cannot follow is left to the lookup.
"""

from collections import defaultdict
from collections.abc import Sequence
from functools import reduce
from math import prod
from typing import TypeAlias

from simgpu.program.builder import Builder
from simgpu.program.dataflow import sources_of_parameters
from simgpu.program.graphs import reverse_postorder
from simgpu.program.opcodes import Opcode
from simgpu.program.ssa import BasicBlock, Step, Value
from simgpu.program.steps import AddressOf, BufferAt, Elementwise, Indeterminate, Move, Pure, Repack
from simgpu.program.types import width_of

# For each element of a value: the id of the buffer whose pointer it is, or holds the high word of; or one of these.
Owners: TypeAlias = tuple[int, ...]
_NONE, _UNCLEAR, _ANY = 0, -1, -2  # the last is of an undefined value, which gives way to whatever it meets

_BASE_MASK = 0xFFFF  # what a buffer descriptor keeps of a high word


def resolve_buffers(build: Builder, blocks: Sequence[BasicBlock]) -> None:
    """Makes constants of the `BufferAt` steps that it can."""
    sources = sources_of_parameters(blocks)

    def behind(value: Value) -> Sequence[Value]:
        return value.step.operands if isinstance(value.step, Pure) and not value.invariant else sources.get(value, ())

    lookups = [step for block in blocks for step in block.steps if isinstance(step, BufferAt)]
    wanted = set(reverse_postorder([step.operands[0] for step in lookups], behind))
    made = (each for block in blocks for each in (*(block.parameters or ()), *(step.result for step in block.steps)))
    order = [value for value in made if value in wanted]
    owners: dict[Value, Owners] = {value: _all(_NONE, value) for value in wanted.difference(order)}
    users = defaultdict(list)
    for value in order:
        for each in behind(value):
            users[each].append(value)
    stale = set(order)
    while stale:
        for value in filter(stale.__contains__, order):
            stale.remove(value)
            if value.step:
                found = _of_result(value.step, value, [owners.get(each, ()) for each in value.step.operands])
            else:
                known = [owners[each] for each in (value, *sources[value]) if each in owners]
                found = tuple(reduce(_meet, column) for column in zip(*known))
            if owners.get(value) != found:
                owners[value] = found
                stale.update(users[value])
    ids = {step: set(owners[step.operands[0]]) for step in lookups}
    build.settle({step: min(own) for step, own in ids.items() if len(own) == 1 and min(own) > _NONE})


def _all(owner: int, value: Value) -> Owners:
    return (owner,) * prod(value.shape)


def _meet(a: int, b: int) -> int:
    return b if a in (_ANY, b) else a if b == _ANY else _UNCLEAR


def _of_result(step: Step, result: Value, operands: list[Owners]) -> Owners:
    if isinstance(step, AddressOf):
        return _all(step.operands[0].integer or _UNCLEAR, result)
    if isinstance(step, Indeterminate):
        return _all(_ANY, result)
    if isinstance(step, Move):
        return _moved(step, operands[: step.moved])
    if isinstance(step, Repack) and (repacked := _repacked(step, operands[0])):
        return repacked
    is_plain = all(owner in (_NONE, _ANY) for each in operands for owner in each)
    if not isinstance(step, Pure) or is_plain or width_of(result.type) == 1:
        return _all(_NONE, result)
    return (
        (_computed(step, *operands),) if isinstance(step, Elementwise) and not result.shape else _all(_UNCLEAR, result)
    )


def _moved(step: Move, moved: list[Owners]) -> Owners:
    if step.opcode is Opcode.CONCATENATE:
        return sum(moved, ())
    if step.opcode is Opcode.EXTRACT and len(step.operands[0].shape) == 1:
        (where,) = step.immediate
        return moved[0][where] if isinstance(where, slice) else (moved[0][where],)
    if step.opcode is Opcode.SELECT:
        return tuple(map(_meet, *moved))
    return _all(reduce(_meet, sum(moved, ())), step.result)


def _repacked(step: Repack, owners: Owners) -> Owners | None:
    match width_of(step.operands[0].type), width_of(step.result.type):
        case old, new if old == new:
            return owners
        case 32, 64:
            return owners[1::2]
        case 64, 32:
            return tuple(each for owner in owners for each in (_NONE, owner))
    return None


def _computed(step: Elementwise, *operands: Owners) -> int:
    """At least one operand is not a plain number."""
    if step.opcode is Opcode.TRUNC and width_of(step.operands[0].type) == 64:
        return _NONE
    if len(operands) != 2:
        return _UNCLEAR
    (left,), (right,) = operands
    plain = 1 if right in (_NONE, _ANY) else 0 if left in (_NONE, _ANY) else None
    if plain is None:
        return _UNCLEAR
    high_word = (step.operands[plain].integer or 0) >> max(width_of(step.result.type) - 32, 0)
    keeps = {
        Opcode.ADD: True,
        Opcode.OR: True,
        Opcode.SUB: plain == 1,
        Opcode.AND: high_word & _BASE_MASK == _BASE_MASK,
    }
    return (right, left)[plain] if keeps.get(step.opcode) else _UNCLEAR
