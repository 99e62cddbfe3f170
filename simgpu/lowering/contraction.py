"""Recognises a sum of products that matrix instructions can compute."""

from __future__ import annotations

from dataclasses import dataclass, replace

from simgpu.ir.core import Value
from simgpu.lowering.combiners import rounds_its_own_way
from simgpu.lowering.structured import Structured, View
from simgpu.machine.matrix import SCALE_BLOCK, SCALE_TYPE, MatrixInstruction, type_bits
from simgpu.program.types import F32, Type

_PRODUCTS = {"arith.addf": "arith.mulf", "arith.addi": "arith.muli"}


@dataclass(frozen=True)
class Matrix:
    """A value of the root's body that the matrix cores take: an input, or whatever the body computes of inputs."""

    value: Value
    loops: tuple[int, ...]  # those that it depends on, in the order of its inputs' axes
    view: View | None  # if it is just an input, and has no window

    @classmethod
    def of(cls, root: Structured, value: Value) -> Matrix:
        ops, needed = root.needed_for([value])
        loops = [
            dim
            for argument, view in zip(root.op.body.arguments, root.views)
            if argument in needed
            for dim in view.loops
        ]
        loops += [op.attributes["dim"] for op in ops if op.name == "linalg.index"]
        view = root.view_of(value)
        return cls(value, tuple(dict.fromkeys(loops)), view if view and view.is_plain else None)

    @property
    def element(self) -> Type:
        return self.value.type


@dataclass(frozen=True)
class Contraction:
    root: Structured
    a: Matrix
    b: Matrix
    scales: tuple[Matrix, ...] = ()  # of A and of B
    block: int | None = None  # the loop along the 32 elements that share a scale

    @classmethod
    def readings(cls, root: Structured) -> list[Contraction]:
        """With the narrowest factors first. A product that lacks an M, an N or a K, such as a matvec, has none."""
        total = root.yielded[0].op
        accumulator = root.op.body.arguments[-1]
        if len(root.outputs) > 1 or not total or total.name not in _PRODUCTS or accumulator not in total.operands:
            return []
        product = total.operands[total.operands[0] is accumulator].op
        if not product or product.name != _PRODUCTS[total.name] or any(map(rounds_its_own_way, (total, product))):
            return []
        if accumulator in root.needed_for(product.operands)[1]:
            return []
        narrow = [_unextended(factor) for factor in product.operands]
        found = [cls(root, Matrix.of(root, a), Matrix.of(root, b)) for a, b in (narrow, product.operands)]
        match [_scaled(root, factor) for factor in narrow]:
            case [[a, a_scale], [b, b_scale]] if (block := _block(root, a, a_scale)) == _block(root, b, b_scale):
                found[:0] = [cls(root, a, b, (a_scale, b_scale), block)] * (block is not None)
        return [each for each in found if all(each.loops)]

    @property
    def loops(self) -> tuple[list[int], list[int], list[int]]:
        """Those that could be the intrinsic's M, N and K."""
        a, b, reductions = set(self.a.loops), set(self.b.loops), set(self.root.reductions)
        return sorted(a - b - reductions), sorted(b - a - reductions), sorted(a & b & reductions - {self.block})

    @property
    def k_unit(self) -> int:
        """The elements in one trip of the K loop."""
        return SCALE_BLOCK if self.scales else 1

    @property
    def types(self) -> tuple[str, str, str]:
        return str(self.a.element), str(self.b.element), str(self.root.outputs[0].element)

    def __str__(self) -> str:
        a, b, c = self.types
        return f"{'block-scaled ' * bool(self.scales)}{a} x {b} + {c}"

    def swapped(self) -> Contraction:
        return replace(self, a=self.b, b=self.a, scales=self.scales[::-1])

    def fit(self, instruction: MatrixInstruction) -> MatrixInstruction | None:
        """The instruction, set to these formats, if it takes them. An f32 accumulator serves a 16-bit result too."""
        a, b, c = self.types
        if instruction.blocks > 1 or instruction.sparse or instruction.scaled != bool(self.scales):
            return None
        if not self.scales and min(type_bits(name) if name != "index" else 0 for name in (a, b)) < 8:
            return None  # threads would share the bytes of a tile in LDS
        if a in instruction.formats and b in instruction.formats:
            instruction = instruction.with_formats(a, b)
        accumulators = (c, "f32") if c in ("f16", "bf16") else (c,)
        return instruction if (instruction.a, instruction.b) == (a, b) and instruction.c in accumulators else None


def _unextended(value: Value) -> Value:
    while value.op and value.op.name in ("arith.extf", "arith.extsi"):
        value = value.op.operands[0]
    return value


def _scaled(root: Structured, factor: Value) -> list[Matrix]:
    """An input and its scale, if the factor is their product."""
    parts = factor.op.operands if factor.op and factor.op.name == "arith.scaling_extf" and factor.type == F32 else []
    return [matrix for part in parts if (matrix := Matrix.of(root, part)).view]


def _block(root: Structured, operand: Matrix, scale: Matrix) -> int | None:
    """The one loop that an operand has and its scale lacks, if it is what the hardware scales by."""
    match sorted(set(operand.loops) ^ set(scale.loops)):
        case [dim] if dim in operand.loops and dim in root.reductions and root.sizes[dim] == SCALE_BLOCK:
            return dim if str(scale.element) == SCALE_TYPE else None
    return None
