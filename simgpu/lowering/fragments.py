"""What a wave does with matrix instructions, wherever its operands come from.

A fragment is what one lane holds of one operand of one intrinsic. A wave's share of the tile is a grid of intrinsics,
`unroll[0]` by `unroll[1]`, and it keeps a fragment of the accumulator for each.
"""

from __future__ import annotations

import itertools
import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from simgpu.ir.attributes import Attribute
from simgpu.ir.core import Op, Value
from simgpu.lowering.builder import Builder, Index, Point, i32, length_of
from simgpu.lowering.config import Config, choose_target, require, wave_size
from simgpu.lowering.contraction import Contraction, Matrix
from simgpu.lowering.indexing import shifted
from simgpu.lowering.pieces import Piece
from simgpu.lowering.select_config import MAX_INTRINSICS
from simgpu.lowering.structured import Nest
from simgpu.machine.layouts import Digit
from simgpu.machine.matrix import SCALE_BLOCK, find_instruction
from simgpu.program.types import FloatType, element_of


class Factor(NamedTuple):
    """A digit of some number, which moves along a loop by `stride` times its value."""

    dim: int | None  # None: lanes that differ only in this digit hold the same elements
    size: int
    stride: int = 1


@dataclass(frozen=True)
class Fragment:
    """A register layout, in terms of loops. Digits come most significant first."""

    lanes: list[Factor]
    slots: list[Factor]  # those that hold something

    def origin(self, build: Builder, lane: Index) -> dict[int, Index]:
        """Where a lane's first element lies in the intrinsic's tile."""
        digits = build.delinearize(lane, [factor.size for factor in self.lanes])
        return _moved(build, {}, self.lanes, digits)

    def piece(self, build: Builder, tile: Sequence[int], origin: Point) -> Piece:
        contiguous = bool(self.slots) and self.slots[-1].stride == 1
        outer, run = (self.slots[:-1], self.slots[-1]) if contiguous else (self.slots, Factor(None, 1))
        numbers = itertools.product(*(range(factor.size) for factor in outer))
        return Piece(tile, [_moved(build, origin, outer, digits) for digits in numbers], run.dim, run.size)


def _moved(build: Builder, start: Point, factors: Sequence[Factor], digits: Sequence[Index]) -> dict[int, Index]:
    point = dict(start)
    for factor, digit in zip(factors, digits):
        if factor.dim is not None:
            point[factor.dim] = build.add(point.get(factor.dim, 0), build.multiply(digit, factor.stride))
    return point


@dataclass(frozen=True)
class Operand:
    """A, B, or the scales of one of them."""

    matrix: Matrix
    side: int  # 0 along M, 1 along N
    fragment: Fragment


class Wave:
    def __init__(self, build: Builder, function: Op, config: Config, nest: Nest) -> None:
        self.config, self.nest, self.size = config, nest, wave_size(function)
        require(function, (len(config.dims), len(config.waves)) == (3, 2), "three `dims` and two `waves`")
        wanted = find_instruction(config.intrinsic, choose_target(function))
        readings = Contraction.readings(nest.root)
        readings = [each if config.dims[0] in each.a.loops else each.swapped() for each in readings]
        fits = [(each, fitted) for each in readings if (fitted := each.fit(wanted))]
        if not fits:
            raise nest.root.op.error(f"its simgpu.config names {config.intrinsic}, which does not compute this")
        found, instruction = fits[0]
        self.contraction, self.instruction = found, instruction
        m, n, k = config.dims
        self.steps = instruction.m, instruction.n, instruction.k // found.k_unit
        least = {dim: step * waves for dim, step, waves in zip(config.dims, self.steps, (*config.waves, 1))}
        require(function, all(dim in dims for dim, dims in zip(config.dims, found.loops)), "an M, N and K in `dims`")
        self.unroll = [config.tile[dim] // size for dim, size in least.items()]
        tile = {found.block: SCALE_BLOCK} | {dim: least[dim] * count for dim, count in zip(least, self.unroll)}
        whole = config.tile == tuple(tile.get(dim, 1) for dim in range(len(config.tile)))
        require(function, whole, "a tile of whole intrinsics for each wave, and of 1 along other loops")
        require(function, math.prod(self.unroll) <= MAX_INTRINSICS, f"at most {MAX_INTRINSICS} intrinsics for a wave")
        self.thread = build.thread_id()
        *self.position, self.lane = build.delinearize(self.thread, [*config.waves, self.size])
        self.result = self._fragment("D", m, n)
        self.operands = [
            Operand(found.a, 0, self._fragment("A", m, k, found.block)),
            Operand(found.b, 1, self._fragment("B", k, n, found.block)),
        ]
        if found.scales:
            self.operands += [
                Operand(found.scales[0], 0, self._fragment("scale_A", m, k)),
                Operand(found.scales[1], 1, self._fragment("scale_B", k, n)),
            ]

    def _fragment(self, operand: str, row: int, col: int, block: int | None = None) -> Fragment:
        def factors(digits: Sequence[Digit]) -> list[Factor]:
            loops = {"row": row, "col": col, "copy": None}
            plain = [Factor(loops[digit.axis], digit.size, digit.stride) for digit in digits if digit.axis != "gap"]
            return [part for factor in reversed(plain) for part in _split(factor, self.config.dims[2], block)]

        layout = self.instruction.layout(operand, self.size)
        return Fragment(factors(layout.lanes), factors(layout.slots))

    def origins(self, build: Builder, side: int) -> list[Point]:
        """Where this wave's intrinsics start, along M or along N."""
        step, unroll = self.steps[side], self.unroll[side]
        first = build.multiply(self.position[side], step * unroll)
        return [{self.config.dims[side]: build.add(first, step * number)} for number in range(unroll)]

    def result_pieces(self, build: Builder) -> list[Piece]:
        origin = dict.fromkeys(self.nest.parallel, 0) | self.result.origin(build, self.lane)
        return [
            self.result.piece(build, self.config.tile, shifted(build, origin, {**row, **col}))
            for row, col in itertools.product(self.origins(build, 0), self.origins(build, 1))
        ]

    @property
    def _spacing(self) -> int:
        """RDNA3 keeps a 16-bit accumulator in every other slot."""
        slots = self.instruction.layout("D", self.size).slots
        return slots[0].size if slots and slots[0].axis == "gap" else 1

    def begin(self, build: Builder) -> list[Value]:
        accumulators = []
        for piece in self.result_pieces(build):
            (start,) = piece.begin(build, self.nest)
            if str(element_of(start.type)) != self.instruction.c:
                start = build.resize(start, FloatType(self.instruction.c))
            accumulators.append(
                build.shuffle(start, [slot // self._spacing for slot in range(piece.size * self._spacing)])
            )
        return accumulators

    def finish(self, build: Builder, accumulators: Sequence[Value]) -> None:
        for piece, accumulator in zip(self.result_pieces(build), accumulators):
            total = build.shuffle(accumulator, range(0, length_of(accumulator), self._spacing))
            piece.finish(build, self.nest, [build.resize(total, self.nest.root.outputs[0].element)])

    def multiply(
        self, build: Builder, fragments: Sequence[Sequence[Value]], accumulators: Sequence[Value]
    ) -> list[Value]:
        """One step along K. For each operand, `fragments` has one for each intrinsic along that operand's side."""
        registers = [[build.extract(one, 0) if length_of(one) == 1 else one for one in each] for each in fragments]
        results = []
        for place, accumulator in zip(itertools.product(*map(range, self.unroll[:2])), accumulators):
            a, b, *scales = (each[place[operand.side]] for operand, each in zip(self.operands, registers))
            name = "amdgpu.scaled_mfma" if scales else f"amdgpu.{self.instruction.family}"
            results.append(build.value(name, [a, b, accumulator, *scales], accumulator.type, **self._attributes))
        return results

    @property
    def _attributes(self) -> Mapping[str, Attribute]:
        shape = {"m": i32(self.instruction.m), "n": i32(self.instruction.n), "k": i32(self.instruction.k)}
        return shape | ({"scalesIdxA": i32(0), "scalesIdxB": i32(0)} if self.instruction.scaled else {})


def _split(factor: Factor, k: int, block: int | None) -> list[Factor]:
    """A block-scaled operand has two loops for the hardware's k: the block, and the place within it."""
    if block is None or factor.dim != k:
        return [factor]
    within = min(factor.size, max(1, SCALE_BLOCK // factor.stride))
    parts = (
        Factor(k, factor.size // within, factor.stride * within // SCALE_BLOCK),
        Factor(block, within, factor.stride),
    )
    return [part for part in parts if part.size > 1]
