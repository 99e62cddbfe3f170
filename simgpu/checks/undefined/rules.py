"""How undefined bits pass from the operands of a step to its result."""

from collections.abc import Callable, Sequence
from functools import reduce
from typing import Any, TypeAlias

import numpy as np

from simgpu.checks.undefined import bits
from simgpu.checks.undefined.bits import CLEAN
from simgpu.engine.batch import Group
from simgpu.engine.tags import through_move
from simgpu.numerics.dtypes import Array
from simgpu.program.opcodes import Opcode
from simgpu.program.ssa import Value
from simgpu.program.steps import Elementwise, Lookup, Matrix, Move, Pure, Reduce, Repack
from simgpu.program.types import width_of
from simgpu.program.values import THREAD_AXES, UNIFORM

Tags: TypeAlias = Sequence[Array | None]  # by operand; at least one is not None
Rule: TypeAlias = Callable[[Any, Tags, Group], Array | None]


def rule_for(step: Pure | Lookup) -> Rule:
    return _elementwise_rule(step) if isinstance(step, Elementwise) else _BY_KIND.get(type(step), _whole_element)


def greatest(*tags: Array | None) -> Array | None:
    present = [each for each in tags if each is not None]
    return reduce(np.maximum, present) if present else None


def _spread(tags: Tags, step: Pure | Lookup) -> Array | None:
    """Whatever is undefined in these spoils all bits of the result's element."""
    worst = greatest(*tags)
    return None if worst is None else bits.smeared(worst, width_of(step.result.type))


def _whole_element(step: Pure | Lookup, tags: Tags, group: Group) -> Array | None:
    return _spread(tags, step)


# Rearranging and combining


def _move(step: Move, tags: Tags, group: Group) -> Array | None:
    """So a select takes only the side that it chooses, but an undefined condition or index spoils the result."""
    result, shape = through_move(step, tags, group.operands(step)), step.result.shape
    controls = [_under(own, shape) for own in tags[step.moved :] if own is not None]
    steered = _spread(controls, step)
    if steered is None:
        return result
    steered = np.broadcast_to(steered, steered.shape[:THREAD_AXES] + shape)
    return steered if result is None else np.where(steered, steered, result)


def _under(tags: Array, shape: tuple[int, ...]) -> Array:
    """Made to broadcast to a vector shape: the leading axes that agree stay, and the rest are summed up."""
    own = tags.shape[THREAD_AXES:]
    kept = next((axis for axis, (a, b) in enumerate(zip(own, shape)) if a != b), min(len(own), len(shape)))
    tags = tags.max(axis=tuple(range(THREAD_AXES + kept, tags.ndim)), initial=CLEAN)
    return tags.reshape(tags.shape + (1,) * (len(shape) - kept))


def _repack(step: Repack, tags: Tags, group: Group) -> Array:
    (own,), source, result = tags, step.operands[0].type, step.result.type
    assert own is not None
    if width_of(source) == width_of(result):
        return own.reshape(own.shape[:THREAD_AXES] + step.result.shape)
    return bits.repacked(own, source, result)


def _reduce(step: Reduce, tags: Tags, group: Group) -> Array | None:
    worst = _spread([_under(own, step.result.shape) for own in tags if own is not None], step)
    if worst is None or not step.across_lanes:
        return worst
    active = group.mask.reshape(group.mask.shape + (1,) * len(step.result.shape))
    return np.where(active, worst, CLEAN).max(axis=2, keepdims=True)


def _matrix(step: Matrix, tags: Tags, group: Group) -> Array | None:
    """An element of the result takes from its row of A and its column of B, scales included, whatever they meet."""
    results, parts = step.layouts[2], [tags[2]]
    for position, (layout, own) in enumerate(zip(step.layouts, tags)):
        if own is None or position == 2:
            continue
        axis = 1 if position in (0, 3) else 2
        span = max(layout[..., axis].max(), results[..., axis].max()) + 1
        held, wanted = (np.where(at[..., 0] < 0, -1, at[..., 0] * span + at[..., axis]) for at in (layout, results))
        own = np.where(group.mask[..., None], own, CLEAN)
        own = np.broadcast_to(own, own.shape[:2] + held.shape).reshape(*own.shape[:2], -1)
        order = np.argsort(held, axis=None)[np.count_nonzero(held < 0) :]
        numbers, starts = np.unique(held.ravel()[order], return_index=True)
        lines = np.zeros((*own.shape[:2], max(held.max(), wanted.max()) + 2), np.uint64)  # the last is for gaps
        lines[..., numbers] = np.maximum.reduceat(own[..., order], starts, axis=-1)
        parts.append(lines[..., wanted])
    return _spread(parts, step)


_BY_KIND: dict[type, Rule] = {Move: _move, Repack: _repack, Reduce: _reduce, Matrix: _matrix}


# Elementwise operations. Compilers pack narrow values, some of them undefined, with the integer ones.


def _elementwise_rule(step: Elementwise) -> Rule:
    if step.opcode is Opcode.BOTH:
        return _bitwise(_and, heals_poison=True)
    return _bitwise(_BITWISE[step.opcode]) if step.opcode in _BITWISE else _whole_element


# Each takes the step, and its operands' masks and values, all as uint64; and gives the result's mask.
MaskRule: TypeAlias = Callable[[Elementwise, list[Array], list[Array]], Array]


def _bitwise(mask_rule: MaskRule, heals_poison: bool = False) -> Rule:
    def rule(step: Elementwise, tags: Tags, group: Group) -> Array:
        old, new = width_of(step.operands[0].type), width_of(step.result.type)
        own = [_or_clean(each, operand) for each, operand in zip(tags, step.operands)]
        values = [each.astype(np.uint64) for each in group.operands(step)]
        masks = mask_rule(step, [bits.mask_of(each, old) for each in own], values)
        for each in () if heals_poison else own:
            masks = np.where(bits.is_poison(each, old), bits.ones(new), masks)
        return bits.tagged(bits.origin_of(reduce(np.maximum, own)), masks & bits.ones(new), new)

    return rule


def _or_clean(tags: Array | None, register: Value) -> Array:
    return np.zeros(UNIFORM + register.shape, np.uint64) if tags is None else tags


def _and(step: Elementwise, masks: list[Array], values: list[Array]) -> Array:
    return (masks[0] | masks[1]) & (masks[0] | values[0]) & (masks[1] | values[1])


def _or(step: Elementwise, masks: list[Array], values: list[Array]) -> Array:
    return _and(step, masks, [~each for each in values])


def _xor(step: Elementwise, masks: list[Array], values: list[Array]) -> Array:
    return masks[0] | masks[1]


def _carrying(step: Elementwise, masks: list[Array], values: list[Array]) -> Array:
    """A sum or product is undefined from its operands' lowest undefined bit up."""
    either = masks[0] | masks[1]
    return either | np.negative(either)


def _alike(step: Elementwise, masks: list[Array], values: list[Array]) -> Array:
    """A shift or a resize does to the mask what it does to the value."""
    moved = step.compute(*(each.astype(operand.dtype) for each, operand in zip([masks[0], *values[1:]], step.operands)))
    return np.where(masks[1], ~CLEAN, moved) if len(masks) > 1 else moved.astype(np.uint64)


def _field(step: Elementwise, masks: list[Array], values: list[Array]) -> Array:
    return _alike(step, [masks[0], masks[1] | masks[2]], values)


def _insert(step: Elementwise, masks: list[Array], values: list[Array]) -> Array:
    return masks[0] & ~values[2] | masks[1] & values[2] | masks[2]


def _search(step: Elementwise, masks: list[Array], values: list[Array]) -> Array:
    """A count of zeros is defined if it meets a defined one before any undefined bit."""
    undefined, found = (step.compute(each.astype(step.operands[0].dtype)) for each in (masks[0], values[0] & ~masks[0]))
    return np.where(undefined < found, ~CLEAN, CLEAN)


_BITWISE: dict[Opcode, MaskRule] = {
    Opcode.AND: _and,
    Opcode.OR: _or,
    Opcode.XOR: _xor,
    Opcode.BFI: _insert,
    **dict.fromkeys((Opcode.CTLZ, Opcode.CTTZ), _search),
    **dict.fromkeys((Opcode.UBFE, Opcode.SBFE), _field),
    **dict.fromkeys((Opcode.ADD, Opcode.SUB, Opcode.MUL), _carrying),
    **dict.fromkeys((Opcode.SHL, Opcode.LSHR, Opcode.ASHR, Opcode.TRUNC, Opcode.ZEXT, Opcode.SEXT), _alike),
}
