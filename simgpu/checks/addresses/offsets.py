"""Follows two things through the arithmetic that makes an offset: that it was put out of range, and that it wrapped.

A kernel masks a buffer access by choosing a fixed offset past the end for the lanes that are to do nothing, or by
adding one that it makes from a condition. What comes of such a choice is `MASKED`; or `MINUS_ONE`, if it chose -1,
which may as well be an index that stands for padding.
"""

from collections import defaultdict
from collections.abc import Sequence
from functools import reduce
from typing import Any, NamedTuple

import numpy as np

from simgpu.engine.tags import through_move, through_repack
from simgpu.numerics.dtypes import Array
from simgpu.program import poison
from simgpu.program.dataflow import behind, flow_among, incoming, moved
from simgpu.program.graphs import reverse_postorder
from simgpu.program.opcodes import Opcode
from simgpu.program.poison import Flag
from simgpu.program.program import Program
from simgpu.program.ssa import Step, Value
from simgpu.program.steps import Elementwise, MemoryStep, Move, Pure, Repack
from simgpu.program.types import I1, I32
from simgpu.program.values import DESCRIPTOR_SPAN, THREAD_AXES, UNIFORM

MASKED, WRAPPED, MINUS_ONE = np.uint8(1), np.uint8(2), np.uint8(4)
LARGE = DESCRIPTOR_SPAN // 2  # bytes that a signed 32-bit offset cannot reach
NO_LIMIT = DESCRIPTOR_SPAN // 4  # a num_records from here up is how a compiler says that it wants no check
NEAR = DESCRIPTOR_SPAN // 4  # a negative offset that is further off is a way of masking

ONE_ELEMENT_BACK = (-1, -2, -4, -8)  # LLVM folds the element's size into the choice
_WRAPPING = (Opcode.ADD, Opcode.SUB, Opcode.MUL, Opcode.SHL, Opcode.TRUNC)
_EXTENDING = (Opcode.ZEXT, Opcode.SEXT)
# A remainder or an `and` is not among these: it brings any number into range on purpose, as a hash does.
_CARRYING = (*_WRAPPING, *_EXTENDING, Opcode.OR, Opcode.UMIN, Opcode.FREEZE)


class Offsets(NamedTuple):
    """The values that offsets are made from, and that may be tagged."""

    followed: dict[Value, None]  # each after its operands
    choices: dict[Value, list[Value]]  # the fixed numbers that a select, or a branch, may give a value
    wraps: bool

    def tags(self, value: Value, shadow: dict[int, Array], values: Sequence[Any]) -> Array | None:
        tags = shadow.get(value.slot)
        for choice in self.choices.get(value, ()):
            fixed = values[choice.slot]
            if fixed.shape[:THREAD_AXES] == UNIFORM and (chosen := (values[value.slot] == fixed) & (fixed != 0)).any():
                own = chosen * (MINUS_ONE if choice.integer in ONE_ELEMENT_BACK else MASKED)
                tags = own if tags is None else tags | own
        return tags

    def follow(self, step: Pure, shadow: dict[int, Array], values: Sequence[Any]) -> None:
        """Tags the result of a step that has run."""
        operands = [values[operand.slot] for operand in step.operands]
        own = [self.tags(operand, shadow, values) for operand in step.operands]
        if isinstance(step, Move):
            own = [through_move(step, own, operands)]
        elif isinstance(step, Repack):
            own = [None if own[0] is None else through_repack(own[0], step.operands[0].type, step.result.type)]
        elif is_condition(step):
            own = [operands[0] * MASKED]
        elif self.wraps and _may_wrap(step):
            as_signed, as_unsigned = poison.cases(
                step.opcode, Flag.NSW | Flag.NUW, step.operands, step.result.type, step.compute
            )
            own.append((as_signed.where(*operands) & as_unsigned.where(*operands)) * WRAPPED)
        if present := [tags for tags in own if tags is not None and tags.any()]:
            tags = reduce(np.bitwise_or, present)
            shadow[step.result.slot] = np.broadcast_to(tags, tags.shape[:THREAD_AXES] + step.result.shape)


def masked_offsets(program: Program) -> Offsets:
    """Those that go through buffer descriptors."""
    steps = [step for step in program.steps if isinstance(step, MemoryStep) and step.pointer.descriptor]
    return _offsets(program, steps, wraps=False)


def all_offsets(program: Program) -> Offsets:
    """For arrays so large that a 32-bit offset can wrap."""
    return _offsets(program, [step for step in program.steps if isinstance(step, MemoryStep)], wraps=True)


def _offsets(program: Program, steps: list[MemoryStep], *, wraps: bool) -> Offsets:
    ahead = behind(program, [step.pointer.offset for step in steps], _carried)[::-1]
    counters = {
        each for block in program.blocks for edge in block.end.edges if edge.repeats for each in edge.parameters
    }
    takers, choices, sources = defaultdict(list), {}, []
    for value in ahead:
        step = value.step
        givers = _carried(step) if step else program.analysis(incoming).get(value, ())
        for giver in givers:
            takers[giver].append(value)
        is_choice = isinstance(step, Move) and step.opcode is Opcode.SELECT if step else value not in counters
        if is_choice and (fixed := [giver for giver in givers if giver.invariant]):
            choices[value] = fixed
        if value in choices or (isinstance(step, Pure) and (is_condition(step) or (wraps and _may_wrap(step)))):
            sources.append(value)
    # A choice is only seen where its value is used, so a block's parameter takes over those of the values that it gets.
    for value, fixed_numbers in flow_among(program, ahead, choices, lambda step: ()).items():
        if fixed_numbers:
            choices[value] = sorted(fixed_numbers, key=lambda each: each.slot)
    tagged = set(reverse_postorder(sources, takers.__getitem__))
    return Offsets({value: None for value in ahead if value in tagged}, choices, wraps)


def _carried(step: Step) -> Sequence[Value]:
    if isinstance(step, Elementwise):
        return step.operands if step.opcode in _CARRYING and not is_condition(step) else ()
    return step.operands if isinstance(step, Repack) else moved(step)


def is_condition(step: Pure) -> bool:
    return step.opcode in _EXTENDING and step.operands[0].element == I1


def _may_wrap(step: Pure) -> bool:
    return step.opcode in _WRAPPING and step.result.element == I32
