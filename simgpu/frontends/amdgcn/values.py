"""Splitting, joining and packing values, as a register file has to. None of it is done twice on one path."""

from collections.abc import Callable, Hashable, Sequence
from functools import partial
from typing import Any, NamedTuple, TypeVar

from simgpu.frontends.amdgcn import masks
from simgpu.frontends.amdgcn.masks import Mask
from simgpu.numerics.dtypes import Array
from simgpu.program.builder import Builder
from simgpu.program.opcodes import Opcode
from simgpu.program.packing import bit_size
from simgpu.program.ssa import Value
from simgpu.program.steps import Elementwise, Repack
from simgpu.program.types import I1, I32, IntegerType, Type, VectorType, width_of

Made = TypeVar("Made")

WORD = 32  # bits in a register
_WORD_OF_BITS = VectorType((WORD,), I1)


class Scope(NamedTuple):
    """A stretch of the program with no way in but its start. Each has a bit of its own."""

    bit: int = 1
    dominators: int = 1  # the bits of those that every path to it goes through, itself included


def words(count: int) -> Type:
    """The type that holds the bits of that many registers."""
    return I32 if count == 1 else VectorType((count,), I32)


class ValueBuilder(Builder):
    def __init__(self, *arguments: Any, **options: Any) -> None:
        super().__init__(*arguments, **options)
        self.scope = Scope()
        self._made: dict[Hashable, list[tuple[Scope, Any]]] = {}
        self._parts: dict[Value, Sequence[Value]] = {}  # of what `concatenate` has made

    def once(self, key: Hashable, make: Callable[[], Made]) -> Made:
        """What `make` has given for that key on every path to here, or else gives now. It is right in all lanes."""
        made = self._made.setdefault(key, [])
        value: Any
        for scope, value in reversed(made):
            if scope.bit & self.scope.dominators or (isinstance(value, Value) and value.invariant):
                return value
        predicate, self.predicate = self.predicate, None
        try:
            made.append((self.scope, value := make()))
        finally:
            self.predicate = predicate
        return value

    def repack(self, value: Value, type: Type) -> Value:
        if value.type == type:
            return value
        source = _before_repacking(value)
        return self.once((source, type), partial(super().repack, source, type))

    def part(self, value: Value, start: int, type: Type) -> Value:
        """The bits from `start` on, as that type. Both are whole bytes."""
        size, whole = bit_size(type), _before_repacking(value)
        if size == bit_size(whole.type):
            return self.repack(whole, type)
        if isinstance(whole.step, Elementwise) and whole.step.opcode in (Opcode.ZEXT, Opcode.SEXT) and not whole.shape:
            (narrow,) = whole.step.operands
            if start + size <= bit_size(narrow.type) and not bit_size(narrow.type) % 8:
                return self.part(narrow, start, type)
        for each in self._parts.get(whole, ()):
            if 0 <= start <= bit_size(each.type) - size:
                return self.part(each, start, type)
            start -= bit_size(each.type)
        start += bit_size(whole.type) * (whole in self._parts)
        return self.repack(self.once((whole, start, size), lambda: self._extract(whole, start, type)), type)

    def concatenate(self, parts: Sequence[Value], type: Type) -> Value:
        """The bits of them all, the first lowest."""
        if len(parts) == 1:
            return self.repack(parts[0], type)
        return self.repack(self.once(tuple(parts), lambda: self._concatenate(parts, type)), type)

    # Lane masks

    def lanes_of(self, mask: Mask) -> Value:
        """The i1 that holds in the mask's lanes."""
        if isinstance(mask, bool):
            return self.constant(int(mask), I1)
        if mask.then is True and mask.otherwise is False:
            return mask.condition
        return self.once(mask, lambda: self._decide(mask))

    def packed(self, mask: Mask, word: int) -> Value:
        """A bit for each of 32 lanes. Bits only move, so each stays as defined as its lane was."""
        if isinstance(mask, bool):
            return self.constant(-mask, I32)
        gather = partial(self.move, Opcode.LANE_BITS, type=_WORD_OF_BITS, immediate=word * WORD, across_lanes=True)
        return self.repack(self.once((mask, word), lambda: gather(self.lanes_of(mask))), I32)

    def unpacked(self, bits: Value) -> Mask:
        """The reverse, of a scalar with a bit for each lane of the wave."""
        bits = self.repack(bits, VectorType((self.wave,), I1))
        return masks.of(self.once((bits,), lambda: self.move(_lanes_of_bits, bits, type=I1, across_lanes=True)))

    def any_lane(self, mask: Mask) -> Value:
        """An i1 that is uniform in the wave."""
        if isinstance(mask, bool):
            return self.lanes_of(mask)
        return self.once(
            (mask, any), lambda: self.reduce(Opcode.ANY_LANE, self.lanes_of(mask), type=I1, across_lanes=True)
        )

    def _decide(self, mask: masks.Decision) -> Value:
        """In a lane where both branches agree, the condition plays no part, so it may be undefined there."""
        condition, then, otherwise = mask
        lanes = self.lanes_of
        if then is False and otherwise is True:
            return self.elementwise(Opcode.XOR, condition, lanes(True))
        held = masks.of(condition)
        terms = [
            lanes(side) if other is True else self.elementwise(Opcode.BOTH, lanes(side), lanes(other))
            for side, other, rival in ((held, then, otherwise), (masks.inverse(held), otherwise, then))
            if not masks.within(other, rival)
        ]
        if (agreed := masks.both(then, otherwise)) is not False:
            terms.append(lanes(agreed))
        result, *others = terms
        for term in others:
            result = self.elementwise(Opcode.OR, result, term)
        return result

    def _extract(self, value: Value, start: int, type: Type) -> Value:
        size = bit_size(type)
        element = _common_element([value.element, *[type] * (not isinstance(type, VectorType))], [start, size])
        width = width_of(element)
        vector = self.repack(value, VectorType((bit_size(value.type) // width,), element))
        if size == width:
            return self.move(Opcode.EXTRACT, vector, type=element, immediate=(start // width,))
        where = slice(start // width, (start + size) // width)
        return self.move(Opcode.EXTRACT, vector, type=VectorType((size // width,), element), immediate=(where,))

    def _concatenate(self, parts: Sequence[Value], type: Type) -> Value:
        sizes = [bit_size(part.type) for part in parts]
        element = _common_element([parts[0].element], sizes)
        width = width_of(element)
        alike = [
            self.repack(part, element if size == width else VectorType((size // width,), element))
            for part, size in zip(parts, sizes)
        ]
        whole = self.move(Opcode.CONCATENATE, *alike, type=VectorType((sum(sizes) // width,), element))
        self._parts[whole] = parts
        return whole


def _before_repacking(value: Value) -> Value:
    return value.step.operands[0] if isinstance(value.step, Repack) else value


def _common_element(wished: Sequence[Type], sizes: Sequence[int]) -> Type:
    """One whose width divides the sizes. Where a wished one does, no repacking is needed."""
    usual = (IntegerType(width) for width in (32, 16, 8))
    return next(
        each for each in (*wished, *usual) if width_of(each) >= 8 and not any(s % width_of(each) for s in sizes)
    )


def _lanes_of_bits(bits: Array) -> Array:
    return bits[:, :, 0]
