"""`iree_codegen.inner_tiled` before it is distributed: a contraction whose elements are whole tiles."""

import re
from math import prod
from typing import NamedTuple

import numpy as np

from simgpu.ir.affine import Dim, Expr
from simgpu.ir.core import Op
from simgpu.machine.matrix import SCALE_BLOCK, MatrixInstruction, find_instruction
from simgpu.verify.reference import integers
from simgpu.verify.reference.evaluator import Evaluator, meaning
from simgpu.verify.reference.intervals import Interval, dtype_of, widen
from simgpu.verify.reference.loops import gather, in_blocks, loop_sizes, loops_in, spread
from simgpu.verify.reference.sums import Factor, integer_dot, sum_of_products

_AXES = "mnkb"  # b counts within a block that shares a scale


class Digit(NamedTuple):
    """An axis of a tile as it is stored, and its place value along m, n, k or b."""

    axis: str
    size: int
    stride: int
    threads: bool = False


@meaning("iree_codegen.inner_tiled")
def inner_tiled(evaluator: Evaluator, op: Op, *operands: Interval) -> Interval:
    kind = op.attributes["kind"]
    if "distributed = true" in str(op.attributes.get("semantics")):
        raise op.error("the NumPy reference does not evaluate what is distributed to lanes")
    instruction = find_instruction(re.findall(r"\b[A-Z]*(?:MFMA|WMMA)\w+", kind.body)[0], evaluator.tolerance.target)
    maps = [list[Expr](map.results) for map in op.attributes["indexing_maps"]]
    outer, plain, tiles = op.attributes["indexing_maps"][0].dims, [], []
    for number, (operand, indexing) in enumerate(zip(operands, maps, strict=True)):
        digits = _tile(op, instruction, number, len(operands))
        order = sorted(range(len(digits)), key=lambda at: (_AXES.index(digits[at].axis), -digits[at].stride))
        axes = {axis: prod(d.size for d in digits if d.axis == axis) for axis in _AXES[: 3 + (len(operands) > 3)]}
        rank = len(indexing)
        stored, moved = (
            (*operand.shape[:rank], *(digit.size for digit in digits)),
            [*range(rank), *(rank + np.array(order))],
        )
        axes = {axis: size for axis, size in axes.items() if any(digit.axis == axis for digit in digits)}
        shape = (*operand.shape[:rank], *axes.values())
        plain.append(operand.map(lambda end: end.reshape(stored).transpose(moved).reshape(shape)))  # noqa: B023
        indexing += [Dim(outer + _AXES.index(axis)) for axis in axes]
        tiles.append((stored, moved))

    result = _contract(evaluator, op, plain, maps)
    stored, moved = tiles[-1]
    split = [stored[axis] for axis in moved]
    return result.map(lambda end: end.reshape(split).transpose(np.argsort(moved)).reshape(operands[-1].shape))


def _contract(evaluator: Evaluator, op: Op, operands: list[Interval], maps: list[list[Expr]]) -> Interval:
    sizes, type = loop_sizes(operands, maps), op.result.type
    arrays = [{loop for expr in indexing for loop in loops_in(expr)} for indexing in maps]
    loops = {loop: size for loop, size in enumerate(sizes) if loop not in arrays[-1]}

    def block(box: list[range]) -> list[Interval]:
        a, b, *scales, c = (spread(operand, indexing, box) for operand, indexing in zip(operands, maps))
        if c.is_integer:
            total = Interval.point(integer_dot(a.low, b.low, loops) + c.low)
            return [integers.wrapped(total, type).unless(c.low != c.high, type)]
        factors = [
            Factor(side.narrow(dtype_of(value.type)), widen(scales[number].low) if scales else None)
            for number, (side, value) in enumerate(zip((a, b), op.operands))
        ]
        return [sum_of_products(evaluator, factors, c, loops, dtype_of(type))]

    return gather(in_blocks(block, [range(size) for size in sizes], arrays[-1], arrays)[0], maps[-1], sizes)


def _tile(op: Op, instruction: MatrixInstruction, number: int, operands: int) -> list[Digit]:
    """The digits of an operand's tile, outermost first. The operands are A, B, their scales if any, and C."""
    kind, is_result = op.attributes["kind"], number == operands - 1
    side = "mn"[number % 2]
    if kind.name == "iree_gpu.mma_layout" and instruction.blocks == 1:
        sizes = {"m": instruction.m, "n": instruction.n, "k": instruction.k}
        digits = [Digit(axis, sizes[axis], 1) for axis in ("mk", "kn", "mn")[number]]
        return [digits[axis] for axis in op.attributes.get("permutations", [(0, 1)] * 3)[number]]
    if not kind.name.startswith("iree_gpu.data_tiled") or instruction.blocks > 1 or "unswizzled" in kind.body:
        raise op.error(f"the NumPy reference does not know the tiles of {kind}")

    digits = _result_tile(instruction) if is_result else _input_tile(instruction, side, is_scale=number > 1)
    axes = "nm" if is_result else f"k{side}"
    for level in ("intrinsics", "subgroups"):
        for axis in axes:
            size = int(next(iter(re.findall(rf"\b{level}_{axis} = (\d+)", kind.body)), 1))
            listed = re.findall(rf"interleaving_{level}_{axis} = \[(.*?)\]", kind.body)
            stride = prod(digit.size for digit in digits if digit.axis == axis)
            # A digit goes outermost or, interleaved, just inside those that threads share out.
            inside = 1 + max(at for at, digit in enumerate(digits) if digit.threads)
            interleaved = listed and str(number) in re.findall(r"\d+", listed[0])
            digits.insert(inside if interleaved else 0, Digit(axis, size, stride, level == "subgroups"))
    return digits


def _input_tile(instruction: MatrixInstruction, side: str, is_scale: bool) -> list[Digit]:
    """Each group of lanes holds one run of k, whatever order the hardware takes them in."""
    groups = prod(digit.size for digit in instruction.layout("A").lanes if digit.axis == "col")
    rows = Digit(side, instruction.m, 1, threads=True)
    if instruction.scaled:
        return [Digit("k", groups, 1, threads=True), rows] + [Digit("b", SCALE_BLOCK, 1)] * (not is_scale)
    return [Digit("k", groups, instruction.k // groups, threads=True), rows, Digit("k", instruction.k // groups, 1)]


def _result_tile(instruction: MatrixInstruction) -> list[Digit]:
    """Registers that hold distant rows, then lanes, then registers that hold consecutive rows."""
    layout, axes = instruction.layout("D"), {"row": "m", "col": "n"}
    slots = [Digit(axes[digit.axis], digit.size, digit.stride) for digit in layout.slots if digit.axis in axes]
    lanes = [Digit(axes[digit.axis], digit.size, digit.stride, threads=True) for digit in layout.lanes[::-1]]
    return [digit for digit in slots if digit.stride > 1] + lanes + [digit for digit in slots if digit.stride == 1]
