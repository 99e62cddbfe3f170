"""The form between steps and threaded code: instructions on planes.

A *plane* is one element of a value, in every lane of a workgroup. So a vector of four is four planes, and to shuffle
its elements costs nothing. A plane holds bare bits. One of width 1 is a mask.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import reduce
from typing import Any

import numpy as np

from simgpu.engine.launch import Launch
from simgpu.engine.native.routines import control, integers, lanes
from simgpu.engine.native.routines.calls import Status, routine
from simgpu.engine.native.routines.elementwise import Formula, elementwise
from simgpu.numerics.codegen import Routine
from simgpu.numerics.dtypes import Array, integer_dtype
from simgpu.numerics.simd import WIDTH
from simgpu.program.geometry import Workgroup
from simgpu.program.opcodes import Opcode

ALIGNMENT = 64  # bytes, of all that has a place
MAX_INSTRUCTIONS = 200_000


class Unsupported(Exception):
    """The program is one for the interpreter."""


@dataclass(eq=False, slots=True)
class Plane:
    width: int  # 1, 8, 16, 32 or 64
    is_varying: bool  # if not, all lanes hold the same
    constant: Array | None = None  # one number, or one for each lane
    origin: Instruction | None = None  # a variable has none, since many instructions assign it
    place: int | None = None  # see `routines.calls`
    is_invariant: bool = False  # the same in all workgroups of a launch, and at all times
    is_zero: bool = False
    is_ones: bool = False


@dataclass(eq=False, slots=True)
class Instruction:
    routine: Routine | None  # a label has none
    outputs: Sequence[Plane] = ()
    inputs: Sequence[Plane] = ()
    immediates: Sequence[int | Instruction] = ()
    has_effect: bool = True  # besides its outputs
    span: int | None = None  # its place, if it covers only the waves that are in a masked block
    formula: tuple[Any, ...] = ()  # with its parameters, if it is elementwise


def container(bits: int) -> int:
    """The width of the plane that holds so many."""
    if bits > 64:
        raise Unsupported(f"values of {bits} bits")
    return 1 if bits == 1 else 8 * integer_dtype(bits).itemsize


def is_uniform(values: Array) -> bool:
    """Of bits, by lane."""
    return values.size == 1 or bool((values == values.flat[0]).all())


class Emitter:
    """Gathers instructions. It folds what is constant, and computes nothing twice between labels."""

    def __init__(self, workgroup: Workgroup) -> None:
        self.wave, self.lanes = workgroup.wave, workgroup.waves * workgroup.wave
        self.instructions: list[Instruction] = []
        self.prologue: list[Instruction] = []  # those that give invariant planes, which run once for each arena
        self.constants: dict[tuple[int, bytes], Plane] = {}
        self.late: list[tuple[Plane, Callable[[Launch], Any]]] = []
        self.reserved = 0  # bytes of each frame
        self.flags = 0  # bytes of the arena, which start at zero
        self.meetings = 0
        self.work = 0  # vectors read and written since the last basic block ended. Each takes from 0.2 to 50 ns
        self.span: int | None = None  # of the instructions that are being added
        self.kept: list[object] = []  # what immediates point to
        self._numbers: dict[tuple[int, int], Plane] = {}
        self._known: dict[tuple[Any, ...], Plane] = {}
        self._invariants: dict[tuple[Any, ...], Plane] = {}

    # Planes

    def constant(self, bits: Array, width: int) -> Plane:
        """From a flat array."""
        bits = bits[:1] if is_uniform(bits) else bits
        return self._constant(bits.astype(integer_dtype(width), copy=False), width)

    def number(self, number: int, width: int) -> Plane:
        if (number, width) not in self._numbers:
            self._numbers[number, width] = self.constant(np.array([number % (1 << width)], np.uint64), width)
        return self._numbers[number, width]

    def bound_late(self, width: int, contents: Callable[[Launch], Any], *, is_varying: bool = False) -> Plane:
        self.late.append((plane := Plane(width, is_varying, is_invariant=True), contents))
        return plane

    def spread(self, plane: Plane) -> Plane:
        """The same, but varying."""
        if plane.is_varying:
            return plane
        if plane.constant is not None:
            return self._constant(plane.constant.repeat(self.lanes), plane.width)
        return self.pure(_elementwise(integers.copy, (plane,), plane.width, ()), plane.width, plane, is_varying=True)

    def reserve(self, size: int) -> int:
        """The place of memory in the frame, which is zero before the first workgroup."""
        self.reserved += -(-size // ALIGNMENT) * ALIGNMENT
        return -self.reserved

    # Instructions

    def add(self, instruction: Instruction) -> Instruction:
        if len(self.instructions) > MAX_INSTRUCTIONS:
            raise Unsupported("so many instructions")
        planes = *instruction.outputs, *instruction.inputs
        self.work += len(planes) * (self.lanes // WIDTH if any(each.is_varying for each in planes) else 1)
        instruction.span = self.span
        self.instructions.append(instruction)
        return instruction

    def effect(self, routine: Routine, *inputs: Plane, immediates: Sequence[int | Instruction] = ()) -> None:
        self.add(Instruction(routine, (), inputs, immediates))

    def pure(
        self, routine: Routine, width: int, *inputs: Plane, immediates: tuple[int, ...] = (), is_varying: bool = False
    ) -> Plane:
        """The routine reads nothing but those planes, and what lasts for the launch."""
        key, is_invariant = (routine, inputs, immediates, is_varying), all(each.is_invariant for each in inputs)
        known = self._invariants if is_invariant else self._known
        if (plane := known.get(key)) is None:
            plane = known[key] = Plane(width, is_varying or any(each.is_varying for each in inputs))
            plane.origin, plane.is_invariant = Instruction(routine, (plane,), inputs, immediates, False), is_invariant
            self.prologue.append(plane.origin) if is_invariant else self.add(plane.origin)
        return plane

    def fresh(self, routine: Routine, width: int, *inputs: Plane, is_varying: bool, has_effect: bool = False) -> Plane:
        """Of a routine that must run just here."""
        plane = Plane(width, is_varying)
        plane.origin = self.add(Instruction(routine, (plane,), inputs, (), has_effect))
        return plane

    def compute(self, formula: Formula, width: int, inputs: Sequence[Plane], *parameters: Any) -> Plane:
        plane = self.pure(_elementwise(formula, inputs, width, parameters), width, *inputs)
        assert plane.origin
        plane.origin.formula = formula, *parameters
        return plane

    def checked(self, formula: Formula, width: int, inputs: Sequence[Plane], *parameters: Any) -> Plane:
        """Of a formula that can meet a fault, and so runs even if its result is not used."""
        code, is_varying = _elementwise(formula, inputs, width, parameters), any(each.is_varying for each in inputs)
        return self.fresh(code, width, *inputs, is_varying=is_varying, has_effect=True)

    def check(self, formula: Formula, inputs: Sequence[Plane], *parameters: Any) -> None:
        self.effect(_elementwise(formula, inputs, 0, parameters), *inputs)

    def assign(self, variable: Plane, source: Plane, mask: Plane | None = None) -> None:
        assert variable.is_varying or not (source.is_varying or mask)
        inputs = (source,) if mask is None else (source, variable, mask)
        code = _elementwise(integers.copy if mask is None else integers.select, inputs, variable.width, ())
        self.add(Instruction(code, (variable,), inputs, has_effect=False))
        self.forget()

    def forget(self) -> None:
        self._known.clear()

    # Control

    def place(self, label: Instruction) -> None:
        self.add(label)
        self.forget()

    def jump_unless_any(self, mask: Plane, label: Instruction) -> None:
        """A wider plane counts where it is negative."""
        self.effect(routine(control.jump_unless_any, mask.width), mask, immediates=[label])

    @contextmanager
    def if_any(self, mask: Plane) -> Iterator[None]:
        """What is computed within must not be used afterwards."""
        after, known = Instruction(None), dict(self._known)
        self.jump_unless_any(mask, after)
        yield
        self.add(after)
        self._known = known

    def stop_if_any(self, mask: Plane, status: Status = Status.LEFT) -> None:
        if not mask.is_zero:
            self.effect(routine(control.stop_if_any, status), mask)

    def meet(self) -> None:
        """All the workgroups of a batch that come here do so before any goes on."""
        self.meetings += 1
        self.effect(MEET)

    def flag(self) -> int:
        self.flags += 1
        return self.flags - 1

    # Bits

    def integer(self, opcode: Opcode, *inputs: Plane) -> Plane:
        return self.compute(integers.integer, inputs[0].width, inputs, opcode)

    def both(self, a: Plane, b: Plane) -> Plane:
        if a.is_zero or b.is_ones or a is b:
            return a
        if b.is_zero or a.is_ones:
            return b
        if a.constant is not None and b.constant is not None:
            return self.constant(a.constant & b.constant, a.width)
        return self.integer(Opcode.AND, a, b)

    def either(self, a: Plane, b: Plane) -> Plane:
        if a.is_ones or b.is_zero or a is b:
            return a
        if b.is_ones or a.is_zero:
            return b
        if a.constant is not None and b.constant is not None:
            return self.constant(a.constant | b.constant, a.width)
        return self.integer(Opcode.OR, a, b)

    def invert(self, plane: Plane) -> Plane:
        if plane.constant is not None:
            return self.constant(~plane.constant, plane.width)
        return self.compute(integers.invert, plane.width, [plane])

    def select(self, mask: Plane, chosen: Plane, otherwise: Plane) -> Plane:
        if mask.is_ones or chosen is otherwise:
            return chosen
        if mask.is_zero:
            return otherwise
        if mask.constant is not None and chosen.constant is not None and otherwise.constant is not None:
            return self.constant(np.where(mask.constant, chosen.constant, otherwise.constant), chosen.width)
        return self.compute(integers.select, chosen.width, [chosen, otherwise, mask])

    def compare(self, predicate: str, a: Plane, b: Plane | int) -> Plane:
        return self.compute(integers.compare, 1, [a, self.number(b, a.width) if isinstance(b, int) else b], predicate)

    def nonzero(self, planes: Sequence[Plane]) -> Plane:
        """Where any of them has a bit set."""
        masks = [self.number(0, 1)]
        for width in sorted({plane.width for plane in planes}):
            bits = reduce(self.either, (plane for plane in planes if plane.width == width))
            if bits.constant is not None:
                masks.append(self.constant(bits.constant != 0, 1))
            else:
                masks.append(bits if width == 1 else self.compare("ne", bits, 0))
        return reduce(self.either, masks)

    def resize(self, plane: Plane, width: int, *, is_signed: bool = False) -> Plane:
        if width < plane.width:
            return self.field(plane, 0, width)
        if plane.constant is not None and (plane.width == 1 or not is_signed):
            bits = plane.constant.astype(integer_dtype(width))
            return self.constant(-bits if is_signed and width > 1 else bits, width)
        return plane if width == plane.width else self.compute(integers.resize, width, [plane], width, is_signed)

    def field(self, plane: Plane, start: int, bits: int) -> Plane:
        width, origin = container(bits), plane.origin
        if bits == plane.width:
            return plane
        if plane.constant is not None:
            return self.constant(plane.constant >> start & (1 << bits) - 1, width)
        if origin and origin.formula[:2] == (integers.join, bits) and not start % bits:
            return origin.inputs[start // bits] if start // bits < len(origin.inputs) else self.number(0, width)
        if origin and origin.formula[:1] == (integers.resize,) and (start, bits) == (0, origin.inputs[0].width):
            return origin.inputs[0]
        return self.compute(integers.field, width, [plane], start, bits, width)

    def join(self, parts: Sequence[Plane], bits: int) -> Plane:
        """Of parts of so many bits each, the lowest first."""
        width = container(bits * len(parts))
        if len(parts) == 1:
            return parts[0]
        if all(part.constant is not None for part in parts):
            wide = (np.asarray(part.constant, np.uint64) << bits * position for position, part in enumerate(parts))
            return self.constant(reduce(np.bitwise_or, wide), width)
        whole = parts[0].origin.inputs[0] if parts[0].origin and parts[0].origin.inputs else None
        is_cut_up = all(_is_field(part, whole, bits * position, bits) for position, part in enumerate(parts))
        if whole and whole.width == bits * len(parts) and is_cut_up:
            return whole
        return self.compute(integers.join, width, parts, bits, width)

    # Across lanes

    def any(self, mask: Plane) -> Plane:
        """In the workgroup."""
        if mask.constant is not None:
            return self.number(int(mask.constant.any()), 1)
        if not mask.is_varying:
            return mask
        return self.fresh(routine(control.any_of), 1, mask, is_varying=False)

    def any_in_wave(self, mask: Plane) -> Plane:
        if mask.is_varying and mask.constant is not None:
            return self.constant(mask.constant.reshape(-1, self.wave).any(axis=1).repeat(self.wave), 1)
        return self.pure(routine(lanes.any_in_wave, self.wave), 1, mask) if mask.is_varying else mask

    def permute(self, plane: Plane, sources: Array) -> Plane:
        """`sources` is `[wave, lane]`, with one row or all. They wrap, but a negative one gives zero."""
        sources = np.where(sources < 0, -1, sources % self.wave)
        everywhere = np.broadcast_to(sources, (self.lanes // self.wave, self.wave))
        if plane.is_varying and plane.constant is not None:
            moved = np.take_along_axis(plane.constant.reshape(-1, self.wave), everywhere, axis=1)
            plane = self.constant(moved.ravel(), plane.width)
        elif plane.is_varying and (sources == sources[:1]).all():
            return self.pure(routine(lanes.permute, plane.width, tuple(sources[0].tolist())), plane.width, plane)
        else:
            plane = self.gather(plane, self.constant(everywhere.ravel(), 32))
        return self.select(self.constant(everywhere.ravel() >= 0, 1), plane, self.number(0, plane.width))

    def gather(self, plane: Plane, sources: Plane) -> Plane:
        """They wrap."""
        if not plane.is_varying:
            return plane
        return self.pure(routine(lanes.gather, plane.width, self.wave), plane.width, plane, sources)

    def _constant(self, bits: Array, width: int) -> Plane:
        key = width, bits.tobytes()
        if key not in self.constants:
            is_one = bits.size == 1
            is_zero, is_ones = is_one and not bits[0], is_one and int(bits[0]) == (1 << width) - 1
            self.constants[key] = Plane(width, not is_one, bits, is_invariant=True, is_zero=is_zero, is_ones=is_ones)
        return self.constants[key]


MEET, END = routine(control.meet), routine(control.end)


def _elementwise(formula: Formula, inputs: Sequence[Plane], width: int, parameters: Sequence[Any]) -> Routine:
    return routine(elementwise, formula, tuple([each.width for each in inputs]), width, *parameters)


def _is_field(part: Plane, whole: Plane | None, start: int, bits: int) -> bool:
    origin = part.origin
    return bool(origin and origin.formula[:3] == (integers.field, start, bits) and origin.inputs[0] is whole)
